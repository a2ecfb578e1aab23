//! The one real token, and every request that carries it.
//!
//! Issuing a token kills the one before, so it is issued only when there is none or the app has
//! turned it down, and then once for all callers.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, HOST};
use http::{HeaderValue, Method, StatusCode};
use mamori_core::config::Secret;
use mamori_core::kit::{self, Upstream};
use mamori_core::transport::{Reply, Request, Verbatim};
use mamori_core::{Cause, Delivery, Fault, Scope, Stamp};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, timeout};

use crate::classify::{SILENCE, has_code, judge};
use crate::codes::TOKEN_MISMATCH;
use crate::list_pace::ListPace;

pub const TOKEN_HEADER: &str = "x-api-key";

/// An order that hangs while waiting for a token must end as not sent, not as unknown.
const ISSUE_TIMEOUT: Duration = Duration::from_secs(5);
/// Reads issue at most this many tokens in `CONTEST`, so as not to fight another program for it.
const ISSUES: usize = 3;
const CONTEST: Duration = Duration::from_secs(60);

pub struct Session {
    pub upstream: Upstream,
    password: parking_lot::Mutex<Secret>,
    tokens: tokio::sync::Mutex<Tokens>,
    generation: AtomicU64,
    last_429: parking_lot::Mutex<Option<Instant>>,
    list_pace: ListPace,
}

#[derive(Default)]
struct Tokens {
    live: Option<HeaderValue>,
    /// When the last few were issued, oldest first.
    issued: [Option<Instant>; ISSUES],
}

impl Session {
    pub fn new(upstream: Upstream, password: Secret) -> Self {
        Self {
            upstream,
            password: password.into(),
            tokens: Default::default(),
            generation: AtomicU64::new(0),
            last_429: Default::default(),
            list_pace: ListPace::default(),
        }
    }

    /// Issues the next token with this password. The live one is used for as long as it works.
    pub fn set_password(&self, password: Secret) {
        *self.password.lock() = password;
    }

    /// How many tokens have been issued. When it changes, the app may have been restarted.
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Relaxed)
    }

    /// Whether the app is still refusing calls after a 429.
    pub fn is_silenced(&self) -> bool {
        self.last_429.lock().is_some_and(|refused| refused.elapsed() < SILENCE)
    }

    /// Sends a call that moves no money.
    pub async fn send(&self, call: &Request) -> Result<Reply, Fault> {
        self.authorised(call, None).await
    }

    /// The same, waiting for all of the reply.
    pub async fn fetch(&self, call: &Request) -> Result<Verbatim, Fault> {
        self.send(call).await?.whole().await
    }

    /// Sends an order or a cancel.
    pub async fn write(&self, call: &Request, stamp: &Stamp) -> Result<Verbatim, Fault> {
        self.authorised(call, Some(stamp)).await?.whole().await
    }

    /// Sends a request with its own headers and no token of ours, and does not judge the reply.
    pub async fn exchange(&self, mut request: Request) -> Result<Reply, Fault> {
        let (has_body, length) = (request.method() != Method::GET, request.body().len());
        let headers = request.headers_mut();
        // Windows hands the app only requests for this name, and wants a length even if it is zero.
        headers.insert(HOST, HeaderValue::from_static("localhost"));
        if has_body {
            headers.insert(CONTENT_LENGTH, length.into());
            headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        }
        let reply = self.upstream.send(request).await?;
        if reply.start.status == StatusCode::TOO_MANY_REQUESTS {
            *self.last_429.lock() = Some(Instant::now());
        }
        Ok(reply)
    }

    /// A call turned down for its token was provably not carried out, so it goes once more.
    async fn authorised(&self, call: &Request, write: Option<&Stamp>) -> Result<Reply, Fault> {
        let attempt = async |token: &HeaderValue| {
            write.map_or(Ok(()), Stamp::in_time)?;
            // Apart from a cancel, the app takes a PUT only to change its list of symbols.
            if write.is_none() && call.method() == Method::PUT {
                self.list_pace.take_slot().await;
            }
            let mut request = kit::without_headers(call)?;
            request.headers_mut().insert(TOKEN_HEADER, token.clone());
            judge(self.exchange(request).await?).await
        };
        let token = self.token(None).await?;
        match attempt(&token).await {
            // A write may be an exit, which gets its try however contested the token is.
            Err(fault) if has_code(&fault, TOKEN_MISMATCH) => {
                let give_up = write.is_none().then_some(fault);
                attempt(&self.token(Some(Stale { token, give_up })).await?).await
            }
            outcome => outcome,
        }
    }

    /// The live token, or a new one if there is none or the live one is `stale`.
    async fn token(&self, stale: Option<Stale>) -> Result<HeaderValue, Fault> {
        let obtain = async {
            let mut tokens = self.tokens.lock().await;
            let contested = tokens.issued[0].is_some_and(|oldest| oldest.elapsed() < CONTEST);
            match (&tokens.live, stale) {
                (Some(live), None) => return Ok(live.clone()),
                (Some(live), Some(stale)) if *live != stale.token => return Ok(live.clone()),
                (_, Some(Stale { give_up: Some(fault), .. })) if contested => return Err(fault),
                _ => {}
            }
            let token = self.issue().await?;
            tokens.live = Some(token.clone());
            tokens.issued[0] = Some(Instant::now());
            tokens.issued.rotate_left(1);
            self.generation.fetch_add(1, Ordering::Relaxed);
            Ok(token)
        };
        let late = |_| Err(Fault::not_sent(Cause::Timeout, "the app issued no token in time"));
        let token = timeout(ISSUE_TIMEOUT, obtain).await.unwrap_or_else(late);
        // Whatever befell the request for a token, the call that wanted it was not carried out.
        token.map_err(|fault| Fault { delivery: Delivery::NotSent, ..fault })
    }

    async fn issue(&self) -> Result<HeaderValue, Fault> {
        #[derive(Deserialize)]
        struct Issued {
            #[serde(rename = "Token")]
            token: Secret,
        }

        let login = json!({ "APIPassword": self.password.lock().expose() });
        let request = kit::request(Method::POST, "/kabusapi/token", login.to_string())?;
        let reply = judge(self.exchange(request).await?).await.map_err(not_issued)?;
        let issued: Issued = reply.whole().await?.parse()?;
        issued
            .token
            .header("")
            .ok_or_else(|| Fault::not_sent(Cause::Unreadable, "the app's token is not text"))
    }
}

/// A token that the app turned down.
struct Stale {
    token: HeaderValue,
    /// What to answer, rather than issue another, while the token is contested.
    give_up: Option<Fault>,
}

fn not_issued(fault: Fault) -> Fault {
    match (fault.cause, fault.delivery) {
        // Our own login is never the caller's mistake.
        (Cause::Rejected, _) => Fault {
            cause: Cause::Misconfigured,
            scope: Scope::Account,
            message: "the app would not issue a token; check `url` and `password`".to_owned(),
            ..fault
        },
        // Passed on, this reply would have a bot think that its order may be live.
        (_, Delivery::MaybeAccepted) => Fault { reply: None, ..fault },
        _ => fault,
    }
}
