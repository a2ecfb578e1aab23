//! Logins by message: a bot's to mamori, and mamori's to Alpaca.

use mamori_core::config::BaseUrl;
use mamori_core::keys::Login;
use mamori_core::stream::{Ask, Message};
use mamori_core::{Cause, Fault, fingerprint};
use serde_json::{Value, json};

use crate::client::Alpaca;
use crate::wire::text;

impl Alpaca {
    pub(super) fn login_message(&self) -> Value {
        json!({ "action": "auth", "key": self.key.expose(), "secret": self.secret.expose() })
    }

    pub(super) fn stream_identity(&self, host: &BaseUrl) -> String {
        fingerprint(
            &[host.url().as_str(), self.key.expose(), self.secret.expose()].map(str::as_bytes),
        )
    }

    /// What a bot's login to the stream at this host and path asks for. `refusal` words a fault.
    pub(super) fn ask_of_login(
        &self,
        login: &Value,
        (host, path): (&BaseUrl, &str),
        refusal: impl FnOnce(&Fault) -> Message,
    ) -> Ask {
        // Most clients still send the trade stream's older form.
        let (key, secret) = match &login["data"] {
            Value::Null => (text(login, "key"), text(login, "secret")),
            older => (text(older, "key_id"), text(older, "secret_key")),
        };
        let asked = match self.keys.check(key, secret) {
            Login::StandIn(stand_in) => Ok(Ask::LogIn(Some(stand_in))),
            Login::Refused(why) => Err(Fault::not_sent(Cause::BadCredentials, why)),
            Login::Other if self.key.matches(key) & self.secret.matches(secret) => {
                Ok(Ask::LogIn(None))
            }
            Login::Other => host.join(path).map(Ask::PassThrough),
        };
        asked.unwrap_or_else(|fault| Ask::Refuse(refusal(&fault)))
    }
}
