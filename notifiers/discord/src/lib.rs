//! Discord notices for mamori, through a channel's webhook.

mod mention;

use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use http::header::USER_AGENT;
use mamori_core::config::{ConfigError, SecretUrl, Section};
use mamori_core::notice::{Hook, Text, Undelivered, Wording, clip};
use mamori_core::transport::Verbatim;
use mamori_core::{Context, Notice, Notifier, NotifierPlugin, async_trait, inventory};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use self::mention::Mention;

/// The most code points in a message, and in an embed's text. One more and Discord refuses it.
const CONTENT_LIMIT: usize = 2000;
const EMBED_LIMIT: usize = 4096;
const FENCE: usize = "```\n\n```".len();
/// The most of a title that is repeated above an embed, for a phone's preview.
const PREVIEW_LIMIT: usize = 300;
const SUPPRESS_EMBEDS: u32 = 4;
const AGENT: &str = concat!("DiscordBot (mamori, ", env!("CARGO_PKG_VERSION"), ")");
/// An unknown channel, or a `thread_id` that is missing or out of place: no message will ever pass.
const WRONG_CHANNEL: [u64; 4] = [10_003, 220_001, 220_002, 220_003];

inventory::submit! {
    NotifierPlugin {
        kind: "discord",
        about: "Discord, through a channel's webhook",
        example: "url = { env = \"DISCORD_WEBHOOK_URL\" }   # add ?thread_id=ID for a thread\n\
                  # mention = \"80351110224678912\"   # the user ID that an urgent notice pings\n",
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
    let fix = "write one user ID in quotes, a role as \"<@&ID>\", or \"@here\"";
    let parse = |text: String| Mention::parse(&text).ok_or_else(|| section.error("mention", fix));
    Ok(Arc::new(Discord {
        mention: mention.map(parse).transpose()?,
        ..Discord::new(&url, context)
    }))
}

/// Posts notices to one Discord channel or thread.
pub struct Discord {
    hook: Hook,
    wording: Wording,
    mention: Option<Mention>,
}

/// What Discord says of an error.
#[derive(Default, Deserialize)]
struct Problem {
    code: Option<u64>,
    retry_after: Option<f64>,
}

impl Discord {
    /// A notifier for the webhook at `url`, as the app copies it.
    pub fn new(url: &SecretUrl, context: &Context) -> Self {
        let hook = Hook::new(endpoint(url.expose()), context)
            .with_header(USER_AGENT, HeaderValue::from_static(AGENT));
        Self { hook, wording: Wording::of(context), mention: None }
    }

    async fn post(
        &self,
        text: &Text,
        mention: Option<&Mention>,
        link: Option<String>,
    ) -> Result<Duration, Undelivered> {
        // Brackets keep Discord from fetching a preview of the page.
        let ours =
            mention.map(Mention::markup).into_iter().chain(link.map(|url| format!("<{url}>")));
        let ours: String = ours.map(|part| "\n".to_owned() + &part).collect();
        let allowed = mention.map_or_else(Mention::nobody, Mention::allowed);
        let content = fenced(&text.to_string()) + &ours;
        let message = if content.chars().count() <= CONTENT_LIMIT {
            json!({ "content": content, "allowed_mentions": allowed, "flags": SUPPRESS_EMBEDS })
        } else {
            json!({
                "content": fenced(&clip(&text.title, PREVIEW_LIMIT, |_| 1)) + &ours,
                "embeds": [{ "description": fenced(&text.fit(EMBED_LIMIT - FENCE, |_| 1)) }],
                "allowed_mentions": allowed,
            })
        };
        judge(&self.hook.post(&message).await?)
    }
}

#[async_trait]
impl Notifier for Discord {
    async fn send(&self, notice: &Notice) -> Result<Duration, Undelivered> {
        let mention = self.mention.as_ref().filter(|_| notice.topic.is_urgent());
        let text = self.wording.render_without_link(notice);
        match self.post(&text, mention, self.wording.link(&notice.topic)).await {
            Err(Undelivered::Rejected(_)) => {
                self.post(&self.wording.abridge(notice), mention, None).await
            }
            sent => sent,
        }
    }
}

/// Nothing is live inside a code fence, and with no backtick nothing can close it. A full-width
/// sign makes sure of that where `@here` is allowed.
fn fenced(text: &str) -> String {
    format!("```\n{}\n```", text.replace('`', "'").replace('@', "＠"))
}

/// Only a versioned path has waits in a known unit, and only `wait=true` reports a lost message.
fn endpoint(copied: &Url) -> Url {
    let mut url = copied.clone();
    if let Some((base, webhook)) = copied.path().split_once("/webhooks/")
        && base.starts_with("/api")
    {
        url.set_path(&format!("/api/v10/webhooks/{}", webhook.trim_end_matches('/')));
    }
    let others = copied.query_pairs().filter(|(name, _)| name != "wait");
    url.query_pairs_mut().clear().extend_pairs(others).append_pair("wait", "true");
    url
}

fn judge(reply: &Verbatim) -> Result<Duration, Undelivered> {
    let Problem { code, retry_after } = reply.parse().unwrap_or_default();
    let named = code.map(|code| format!("code {code}"));
    match Undelivered::check(reply, named.as_deref()) {
        Ok(()) => Ok(pause(reply).unwrap_or_default()),
        Err(Undelivered::Retry { reason, wait }) => {
            Err(Undelivered::Retry { reason, wait: retry_after.and_then(seconds).or(wait) })
        }
        Err(Undelivered::Rejected(reason)) if code.is_some_and(|c| WRONG_CHANNEL.contains(&c)) => {
            Err(Undelivered::Dead(format!("{reason}: check the channel, and the URL's thread_id")))
        }
        Err(other) => Err(other),
    }
}

/// The time until the allowance is renewed, if this message used the last of it.
fn pause(reply: &Verbatim) -> Option<Duration> {
    reply.header("x-ratelimit-remaining").filter(|&left| left == "0")?;
    seconds(reply.header("x-ratelimit-reset-after")?.parse().ok()?)
}

fn seconds(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok()
}
