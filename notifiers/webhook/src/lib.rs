//! mamori's notices as JSON, posted to any URL.

use std::sync::Arc;
use std::time::Duration;

use http::header::AUTHORIZATION;
use mamori_core::config::{ConfigError, Secret, SecretUrl, Section};
use mamori_core::notice::{Hook, Kind, Undelivered, Wording};
use mamori_core::{Context, Notice, Notifier, NotifierPlugin, async_trait, inventory};
use serde::{Deserialize, Serialize};

inventory::submit! {
    NotifierPlugin {
        kind: "webhook",
        about: "Each notice as JSON, posted to any URL",
        example: "url = { env = \"WEBHOOK_URL\" }\n\
                  # token = { env = \"WEBHOOK_TOKEN\" }   # sent as a Bearer token\n",
        build,
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    url: SecretUrl,
    token: Option<Secret>,
}

fn build(section: &Section, context: &Context) -> Result<Arc<dyn Notifier>, ConfigError> {
    let Settings { url, token } = section.extract()?;
    let mut webhook = Webhook::new(&url, context);
    if let Some(token) = token {
        let bearer = token
            .header("Bearer ")
            .ok_or_else(|| section.error("token", "it cannot go in a header; copy it again"))?;
        webhook.hook = webhook.hook.with_header(AUTHORIZATION, bearer);
    }
    Ok(Arc::new(webhook))
}

/// Posts each notice to one URL, as data and in words.
pub struct Webhook {
    hook: Hook,
    wording: Wording,
}

#[derive(Serialize)]
struct Body {
    #[serde(flatten)]
    notice: Notice,
    kind: Kind,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    urgent: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<String>,
    title: String,
    lines: Vec<String>,
}

impl Webhook {
    /// A notifier for `url`.
    pub fn new(url: &SecretUrl, context: &Context) -> Self {
        Self { hook: Hook::new(url.expose().clone(), context), wording: Wording::of(context) }
    }
}

#[async_trait]
impl Notifier for Webhook {
    async fn send(&self, notice: &Notice) -> Result<Duration, Undelivered> {
        let text = self.wording.render(notice);
        let body = Body {
            notice: notice.clone().cleaned(),
            kind: notice.topic.kind(),
            urgent: notice.topic.is_urgent(),
            link: self.wording.link(&notice.topic),
            title: text.title,
            lines: text.lines,
        };
        let body = serde_json::to_value(body).map_err(|e| Undelivered::Rejected(e.to_string()))?;
        Undelivered::check(&self.hook.post(&body).await?, None).map(|()| Duration::ZERO)
    }
}
