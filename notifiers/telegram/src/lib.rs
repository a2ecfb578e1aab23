//! Telegram notices for mamori, sent by a bot of your own.

use std::sync::Arc;
use std::time::Duration;

use mamori_core::config::{BaseUrl, ConfigError, Secret, Section};
use mamori_core::notice::{Hook, Text, Undelivered, Wording, inert};
use mamori_core::transport::Verbatim;
use mamori_core::{Context, Notice, Notifier, NotifierPlugin, async_trait, inventory};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

const API: &str = "https://api.telegram.org";
/// The most UTF-16 units in a message. One more and Telegram refuses it.
const LIMIT: usize = 4096;
/// Telegram allows about one message a second in a chat.
const PACE: Duration = Duration::from_secs(1);
/// The words of a 400 that no other message would get past either.
const WRONG_CHAT: [&str; 4] =
    ["chat not found", "not enough rights", "need administrator rights", "chat_write_forbidden"];

inventory::submit! {
    NotifierPlugin {
        kind: "telegram",
        about: "Telegram, through a bot of your own",
        example: "token = { env = \"TELEGRAM_BOT_TOKEN\" }   # from @BotFather\n\
                  chat = 123456789   # the chat's id; send your bot a message first\n\
                  # mention = \"@you\"   # whom an urgent notice pings\n",
        build,
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    token: Secret,
    chat: Value,
    mention: Option<String>,
    url: Option<BaseUrl>,
}

fn build(section: &Section, context: &Context) -> Result<Arc<dyn Notifier>, ConfigError> {
    let Settings { token, chat, mention, url } = section.extract()?;
    let is_safe_in_path = |c: char| c.is_ascii_alphanumeric() || ":_-".contains(c);
    if !token.expose().chars().all(is_safe_in_path) {
        return Err(section.error("token", "it is no bot's token; copy it again from @BotFather"));
    }
    let is_id = chat.is_i64() || chat.as_str().is_some_and(|id| id.parse::<i64>().is_ok());
    if !is_id && !chat.as_str().is_some_and(is_username) {
        let fix = "write the chat's id, such as 123456789, or a channel's \"@name\"";
        return Err(section.error("chat", fix));
    }
    if !mention.as_deref().is_none_or(is_username) {
        return Err(section.error("mention", "write one username, such as \"@you\""));
    }
    // An error page may echo the secret half of the token without the bot's id.
    drop(token.expose().split_once(':').map(|(_, key)| Secret::new(key)));

    let base = url.as_ref().map_or(API, |url| url.url().as_str()).trim_end_matches('/');
    let url = Url::parse(&format!("{base}/bot{}/sendMessage", token.expose()))
        .map_err(|_| section.error("url", "write it like \"https://host\""))?;
    let (hook, wording) = (Hook::new(url, context), Wording::of(context));
    Ok(Arc::new(Telegram { hook, wording, chat, mention }))
}

fn is_username(text: &str) -> bool {
    text.strip_prefix('@').is_some_and(|name| {
        (1..=32).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    })
}

/// Posts notices to one Telegram chat.
struct Telegram {
    hook: Hook,
    wording: Wording,
    chat: Value,
    mention: Option<String>,
}

/// What Telegram answers.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    ok: bool,
    description: Option<String>,
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
struct Parameters {
    retry_after: Option<u64>,
    migrate_to_chat_id: Option<i64>,
}

impl Telegram {
    async fn post(
        &self,
        text: &Text,
        mention: Option<&str>,
        link: Option<String>,
    ) -> Result<Duration, Undelivered> {
        let after: String =
            mention.into_iter().chain(link.as_deref()).flat_map(|it| ["\n", it]).collect();
        let body = text.fit(LIMIT.saturating_sub(after.encode_utf16().count()), char::len_utf16);
        // No markup is parsed, and Telegram finds no mention, link or command inside `pre`.
        let message = json!({
            "chat_id": self.chat,
            "entities": [{ "type": "pre", "offset": 0, "length": body.encode_utf16().count() }],
            "text": body + &after,
            "link_preview_options": { "is_disabled": true },
        });
        judge(&self.hook.post(&message).await?).map(|()| PACE)
    }
}

#[async_trait]
impl Notifier for Telegram {
    async fn send(&self, notice: &Notice) -> Result<Duration, Undelivered> {
        let mention = self.mention.as_deref().filter(|_| notice.topic.is_urgent());
        let text = self.wording.render_without_link(notice);
        match self.post(&text, mention, self.wording.link(&notice.topic)).await {
            Err(Undelivered::Rejected(_)) => {
                self.post(&self.wording.abridge(notice), mention, None).await
            }
            sent => sent,
        }
    }
}

fn judge(reply: &Verbatim) -> Result<(), Undelivered> {
    let Answer { ok, description, parameters } = reply.parse().unwrap_or_default();
    if let Some(chat) = parameters.migrate_to_chat_id {
        return Err(Undelivered::Dead(format!("the group has a new id; set `chat = {chat}`")));
    }
    let is_wrong_chat =
        |reason: &str| WRONG_CHAT.iter().any(|it| reason.to_lowercase().contains(it));
    match Undelivered::check(reply, description.as_deref().map(inert).as_deref()) {
        Ok(()) if ok => Ok(()),
        Ok(()) => Err(Undelivered::Dead("the answer is not Telegram's; check `url`".to_owned())),
        Err(Undelivered::Retry { reason, wait }) => {
            let wait = parameters.retry_after.map(Duration::from_secs).or(wait);
            Err(Undelivered::Retry { reason, wait })
        }
        Err(Undelivered::Rejected(reason)) if is_wrong_chat(&reason) => Err(Undelivered::Dead(
            format!("{reason}: check `chat`, and that the bot may post there"),
        )),
        Err(other) => Err(other),
    }
}
