//! Slack notices for mamori, through an incoming webhook.

use std::sync::Arc;
use std::time::Duration;

use mamori_core::config::{ConfigError, SecretUrl, Section};
use mamori_core::notice::{Hook, Text, Undelivered, Wording, clip};
use mamori_core::{Context, Notice, Notifier, NotifierPlugin, async_trait, inventory};
use serde::Deserialize;
use serde_json::{Value, json};

/// The most UTF-16 units in a section, after escaping. One more and Slack refuses the message.
const LIMIT: usize = 3000;
/// The most in all of a notice's sections.
const WHOLE_LIMIT: usize = 2 * LIMIT;
/// Slack allows a webhook about one message a second.
const PACE: Duration = Duration::from_secs(1);

inventory::submit! {
    NotifierPlugin {
        kind: "slack",
        about: "Slack, through an incoming webhook",
        example: "url = { env = \"SLACK_WEBHOOK_URL\" }   # the incoming webhook's URL\n\
                  # mention = \"U012AB3CD\"   # the member ID that an urgent notice pings\n",
        build,
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    url: SecretUrl,
    mention: Option<String>,
}

fn build(section: &Section, context: &Context) -> Result<Arc<dyn Notifier>, ConfigError> {
    let Settings { url, mention } = section.extract()?;
    let fix = "write one member ID such as \"U012AB3CD\", a user group's ID, or \"@channel\"";
    let mention = mention.map(|text| markup(&text).ok_or_else(|| section.error("mention", fix)));
    Ok(Arc::new(Slack { mention: mention.transpose()?, ..Slack::new(&url, context) }))
}

/// The markup that pings whoever `mention` names.
fn markup(mention: &str) -> Option<String> {
    let name = mention.trim_matches(['<', '>', '@', '!']).trim_start_matches("subteam^");
    let is_name = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let is_id = name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit());
    match name {
        _ if name.is_empty() || !name.chars().all(is_name) => None,
        "here" | "channel" | "everyone" => Some(format!("<!{name}>")),
        _ if is_id && name.starts_with('S') => Some(format!("<!subteam^{name}>")),
        _ if is_id => Some(format!("<@{name}>")),
        _ => {
            tracing::warn!("Slack may not ping a name; set `mention` to a member ID");
            Some(format!("<@{name}>"))
        }
    }
}

/// Posts notices to one Slack channel.
pub struct Slack {
    hook: Hook,
    wording: Wording,
    /// The markup that an urgent notice begins with.
    mention: Option<String>,
}

impl Slack {
    /// A notifier for the incoming webhook at `url`.
    pub fn new(url: &SecretUrl, context: &Context) -> Self {
        let hook = Hook::new(url.expose().clone(), context);
        Self { hook, wording: Wording::of(context), mention: None }
    }

    /// Only a `plain_text` block is sure to show markup and emoji codes as they are. `text` is then
    /// the preview. The one block with markup holds nothing from outside.
    fn with_blocks(&self, notice: &Notice, mention: Option<&str>) -> Value {
        let text = self.wording.render_without_link(notice);
        let plain = |text| json!({ "type": "plain_text", "text": text, "emoji": false });
        let mut parts: Vec<_> = sections(&text).into_iter().map(plain).collect();
        let link = self.wording.link(&notice.topic);
        let link = link.map(|url| format!("<{url}|{}>", self.wording.link_label()));
        let ours: Vec<_> = mention.into_iter().chain(link.as_deref()).collect();
        if !ours.is_empty() {
            parts.push(json!({ "type": "mrkdwn", "text": ours.join(" "), "verbatim": true }));
        }
        let mut message = bare(&text, mention);
        message["blocks"] =
            parts.into_iter().map(|text| json!({ "type": "section", "text": text })).collect();
        message
    }

    async fn post(&self, message: &Value) -> Result<Duration, Undelivered> {
        let reply = self.hook.post(message).await?;
        // Slack's errors are single words. Anything else is some proxy's page.
        let is_word = |body: &&str| {
            (1..=64).contains(&body.len()) && body.chars().all(|c| matches!(c, 'a'..='z' | '_'))
        };
        let word = str::from_utf8(&reply.body).ok().map(str::trim).filter(is_word);
        Undelivered::check(&reply, word).map(|()| PACE)
    }
}

#[async_trait]
impl Notifier for Slack {
    async fn send(&self, notice: &Notice) -> Result<Duration, Undelivered> {
        let mention = self.mention.as_deref().filter(|_| notice.topic.is_urgent());
        match self.post(&self.with_blocks(notice, mention)).await {
            Err(Undelivered::Rejected(_)) => {
                self.post(&bare(&self.wording.abridge(notice), mention)).await
            }
            sent => sent,
        }
    }
}

fn bare(text: &Text, mention: Option<&str>) -> Value {
    let mention = mention.map(|markup| format!("{markup} ")).unwrap_or_default();
    let text = mention + &escaped(&text.fit(LIMIT, width));
    json!({ "text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false })
}

/// The text in as few sections as hold it, split between lines.
fn sections(text: &Text) -> Vec<String> {
    let mut sections = Vec::<String>::new();
    for line in text.fit(WHOLE_LIMIT, width).lines() {
        let line = escaped(&clip(line, LIMIT, width));
        let has_room =
            |last: &&mut String| last.encode_utf16().chain(line.encode_utf16()).count() < LIMIT;
        match sections.last_mut().filter(has_room) {
            Some(last) => last.extend(["\n", &line]),
            None => sections.push(line),
        }
    }
    sections
}

/// The width of a character once it is escaped. Text is cut by this before it is escaped, so that
/// no entity is cut in half.
fn width(c: char) -> usize {
    match c {
        '&' => "&amp;".len(),
        '<' | '>' => "&lt;".len(),
        _ => c.len_utf16(),
    }
}

/// Disarms mentions and links, and the emoji codes that a preview would show as our two marks.
fn escaped(text: &str) -> String {
    let text = text.replace(":x:", "(x)").replace(":white_check_mark:", "(check)");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
