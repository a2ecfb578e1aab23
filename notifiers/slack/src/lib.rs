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
/// Slack allows a webhook about one message a second.
const PACE: Duration = Duration::from_secs(1);

inventory::submit! {
    NotifierPlugin {
        kind: "slack",
        about: "Slack, through an incoming webhook",
        example: "url = { env = \"SLACK_WEBHOOK_URL\" }   # the incoming webhook's URL\n",
        build,
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    url: SecretUrl,
}

fn build(section: &Section, context: &Context) -> Result<Arc<dyn Notifier>, ConfigError> {
    Ok(Arc::new(Slack::new(&section.extract::<Settings>()?.url, context)))
}

/// Posts notices to one Slack channel.
pub struct Slack {
    hook: Hook,
    wording: Wording,
}

impl Slack {
    /// A notifier for the incoming webhook at `url`.
    pub fn new(url: &SecretUrl, context: &Context) -> Self {
        Self { hook: Hook::new(url.expose().clone(), context), wording: Wording::of(context) }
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
        match self.post(&with_block(bare(&self.wording.render(notice)))).await {
            Err(Undelivered::Rejected(_)) => self.post(&bare(&self.wording.abridge(notice))).await,
            sent => sent,
        }
    }
}

fn bare(text: &Text) -> Value {
    json!({ "text": escaped(text), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false })
}

/// Only a `plain_text` block is sure to show markup and emoji codes as they are. `text` is then
/// the preview.
fn with_block(mut message: Value) -> Value {
    let text = json!({ "type": "plain_text", "text": message["text"], "emoji": false });
    message["blocks"] = json!([{ "type": "section", "text": text }]);
    message
}

/// Disarms mentions and links, and the emoji codes that a preview would show as our two marks.
fn escaped(text: &Text) -> String {
    let text = text.to_string().replace(":x:", "(x)").replace(":white_check_mark:", "(check)");
    // Cut first, by the width that escaping will give, so that no entity is cut in half.
    let width = |c| match c {
        '&' => "&amp;".len(),
        '<' | '>' => "&lt;".len(),
        _ => c.len_utf16(),
    };
    clip(&text, LIMIT, width).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
