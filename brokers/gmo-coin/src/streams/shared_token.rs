//! The calls about GMO's token, which the private link shares with every bot that has the real key.
//!
//! Such a bot may take its token to GMO's own host, so it needs a real one. GMO keeps five for an
//! account, so they all get the same.

use http::Method;
use mamori_core::config::Secret;
use mamori_core::kit::{self, Observing};
use mamori_core::transport::{Reply, Request};
use mamori_core::{Caller, Cause, Fault};
use serde_json::{Value, json};

use crate::client::Gmo;
use crate::envelope;

const PATH: &str = "/private/v1/ws-auth";

/// The token that a PUT or a DELETE is about.
pub(super) fn token_in(request: &Request) -> Option<String> {
    let body: Value = serde_json::from_slice(request.body()).ok()?;
    body["token"].as_str().map(str::to_owned)
}

/// Whether this answer to an extension means that the token will not last.
pub(super) fn ends_token(fault: &Fault) -> bool {
    fault.is_rejection() || fault.cause == Cause::Forbidden
}

impl Gmo {
    /// A bot's call to `ws-auth`. A stand-in key's POST is answered before it gets here.
    pub async fn token_call(&self, request: Request, caller: &Caller) -> Result<Reply, Fault> {
        let held = &self.streams.token;
        let success = |data| Ok(envelope::success(data, self.clock.now()).into());
        let observing = request.extensions().get::<Observing>().is_some();
        match (request.method().clone(), token_in(&request)) {
            (Method::POST, _) if !observing => {
                let token = self.token_for_an_hour().await?;
                held.note_holder(&token, caller);
                success(token.expose().into())
            }
            (Method::PUT, Some(token)) if !observing => {
                let reply = self.send_extension(request, &token).await?;
                held.note_holder(&Secret::new(&token), caller);
                Ok(reply)
            }
            // Any token may be one that was shared before a restart, so each is left to expire.
            (Method::DELETE, Some(token))
                if !observing || held.is(&token, self.clock.local.now()) =>
            {
                success(Value::Null)
            }
            _ => self.sign_and_send(request).await,
        }
    }

    /// A bot counts on a whole lifetime from now, and the extension also proves the token alive.
    async fn token_for_an_hour(&self) -> Result<Secret, Fault> {
        if let Some(token) = self.streams.token.live(self.clock.local.now()) {
            match self.extend_token(&token).await {
                Err(fault) if ends_token(&fault) => kit::next_slot().await,
                outcome => return outcome.map(|()| token),
            }
        }
        self.ask_for_token().await
    }

    /// Of several callers at once, the first asks GMO and the others get its token.
    pub(super) async fn ask_for_token(&self) -> Result<Secret, Fault> {
        let held = &self.streams.token;
        let _turn = held.asking.lock().await;
        if let Some(token) = held.live(self.clock.local.now()) {
            return Ok(token);
        }
        let reply = self.sign_and_send(kit::request(Method::POST, PATH, "{}")?).await?;
        let token = Secret::new(&envelope::data::<String>(&reply.whole().await?)?);
        held.keep(&token, self.clock.local.now());
        Ok(token)
    }

    pub(super) async fn extend_token(&self, token: &Secret) -> Result<(), Fault> {
        let body = json!({ "token": token.expose() }).to_string();
        self.send_extension(kit::request(Method::PUT, PATH, body)?, token.expose()).await.map(drop)
    }

    /// A token that GMO will not extend is forgotten. One that it does extend is kept if there is
    /// no other, which is how the shared token comes back after a restart.
    async fn send_extension(&self, request: Request, token: &str) -> Result<Reply, Fault> {
        let (held, outcome) = (&self.streams.token, self.sign_and_send(request).await);
        match &outcome {
            Ok(_) => held.keep(&Secret::new(token), self.clock.local.now()),
            Err(fault) if ends_token(fault) => held.forget(token),
            Err(_) => {}
        }
        outcome
    }
}
