//! What every webhook needs: one bounded POST to a secret URL, and the meaning of its status.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use secrecy::zeroize::Zeroizing;
use tokio::time::timeout;
use url::Url;

use super::Undelivered;
use crate::Context;
use crate::config::Secret;
use crate::transport::{Transport, Verbatim};

const TIMEOUT: Duration = Duration::from_secs(10);

/// A URL that takes JSON. It is a credential, so no error names it, and it is wiped on drop.
pub struct Hook {
    transport: Arc<dyn Transport>,
    url: Zeroizing<String>,
    headers: HeaderMap,
}

impl Hook {
    /// A hook at `url`. A login in the URL is sent as Basic authorization.
    pub fn new(mut url: Url, context: &Context) -> Self {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if !url.username().is_empty() || url.password().is_some() {
            let password = url.password().unwrap_or_default();
            let login = Zeroizing::new([url.username(), password].join(":"));
            let login = Zeroizing::new(percent_decode_str(&login).collect::<Vec<_>>());
            let login = Secret::new(&Zeroizing::new(BASE64_STANDARD.encode(&login)));
            headers.extend(login.header("Basic ").map(|value| (AUTHORIZATION, value)));
            // These fail only for a URL with no host, which has no login either.
            let _ = (url.set_username(""), url.set_password(None));
        }
        Self { transport: context.transport.clone(), url: Zeroizing::new(url.into()), headers }
    }

    /// Adds a header to every request.
    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }

    /// Posts `body` once, and returns the start of the reply, whatever its status.
    pub async fn post(&self, body: &serde_json::Value) -> Result<Verbatim, Undelivered> {
        let mut request = http::Request::post(self.url.as_str())
            .body(body.to_string().into())
            .map_err(|_| Undelivered::Dead("the URL is not valid; copy it again".to_owned()))?;
        request.headers_mut().clone_from(&self.headers);
        match timeout(TIMEOUT, self.transport.send(request)).await {
            Ok(Ok(reply)) => Ok(reply.start),
            Ok(Err(fault)) => Err(Undelivered::retry(fault)),
            Err(_) => Err(Undelivered::retry("no answer within 10 seconds")),
        }
    }
}

impl Undelivered {
    /// Try again after the usual backoff.
    pub fn retry(reason: impl ToString) -> Self {
        Self::Retry { reason: reason.to_string(), wait: None }
    }

    /// Judges a reply, without quoting its body. `code` is the service's own short name for the
    /// error.
    pub fn check(reply: &Verbatim, code: Option<&str>) -> Result<(), Self> {
        let status = reply.status.as_u16();
        let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
        let reason = format!("HTTP {status}{code}");
        match status {
            200..=299 if is_web_page(reply) => {
                Err(Self::Dead(format!("{reason}, but the answer is a web page; check the URL")))
            }
            200..=299 if says_not_ok(reply) => {
                Err(Self::Rejected(format!("{reason}, but the answer has \"ok\": false")))
            }
            200..=299 => Ok(()),
            300..=399 => Err(Self::Dead(format!("{reason}: redirects are not followed"))),
            401..=405 | 407 | 410 => Err(Self::Dead(reason)),
            408 | 425 | 429 | 500.. => Err(Self::Retry { reason, wait: reply.retry_after() }),
            _ => Err(Self::Rejected(reason)),
        }
    }
}

/// Many receivers call a plain `OK` HTML, so only the body can tell.
fn is_web_page(reply: &Verbatim) -> bool {
    let body = reply.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&reply.body);
    let begins_with = |tag: &&str| {
        let start = body.trim_ascii_start().get(..tag.len());
        start.is_some_and(|start| start.eq_ignore_ascii_case(tag.as_bytes()))
    };
    ["<!doctype html", "<html", "<head", "<body"].iter().any(begins_with)
}

fn says_not_ok(reply: &Verbatim) -> bool {
    serde_json::from_slice::<serde_json::Value>(&reply.body).is_ok_and(|body| body["ok"] == false)
}
