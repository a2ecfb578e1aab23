//! The protocol of the stream of the account's orders.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::kit::{self, Bytes};
use mamori_core::stream::{
    Ask, Carries, Change, Codec, Dial, Feed, FeedRules, Incoming, Item, Message, Tell, Topic,
    Topics,
};
use mamori_core::{Cause, Endpoint, Fault, Lane, async_trait};
use serde_json::{Value, json};

use super::codec;
use super::events::{self, TRADE_UPDATES};
use crate::client::Alpaca;
use crate::endpoints::TRADING;
use crate::wire::text;

pub const PATH: &str = "/stream";
const READ_BACK: Endpoint =
    Endpoint::new("stream-read-back", Lane::Account, TRADING).slow(Duration::from_secs(20));

pub struct TradeUpdates(pub Arc<Alpaca>);

#[async_trait]
impl Feed for TradeUpdates {
    fn rules(&self) -> FeedRules {
        let identity = self.0.stream_identity(self.0.trading.url());
        FeedRules {
            acknowledges: true,
            all_order_events: &[TRADE_UPDATES],
            answers_pings: true,
            ..FeedRules::new(Carries::Orders, identity, READ_BACK)
        }
    }

    async fn dial(&self, _: Option<&Fault>) -> Result<Dial, Fault> {
        let mut request = kit::get("/")?;
        *request.uri_mut() = self.0.trading.url().join(PATH)?;
        Ok(Dial { request, login: Some(Message::text(self.0.login_message().to_string())) })
    }

    fn command(&self, change: &Change) -> Option<Message> {
        let wanted = (!matches!(change, Change::Remove(_))).then_some(TRADE_UPDATES);
        let listen = json!({ "action": "listen", "data": { "streams": wanted.as_slice() } });
        Some(Message::text(listen.to_string()))
    }

    fn read(&self, body: &Bytes, incoming: &mut Vec<Incoming>) {
        let message: Value = serde_json::from_slice(body).unwrap_or_default();
        let data = &message["data"];
        incoming.push(match text(&message, "stream") {
            TRADE_UPDATES => Incoming::Item(events::item(data, body.clone())),
            "listening" => Incoming::Accepted,
            "authorization" if data["status"] == "authorized" => Incoming::LoggedIn,
            "authorization" => {
                Incoming::Failed(Fault::refused(Cause::BadCredentials, "unauthorized"))
            }
            _ if message["action"] == "error" => {
                Incoming::Failed(Fault::refused(Cause::ServerError, text(data, "error_message")))
            }
            _ => return,
        });
    }

    fn hear(&self, message: &Bytes, codec: Codec) -> Vec<Ask> {
        let message = codec::decode(message);
        vec![match text(&message, "action") {
            "auth" | "authenticate" => {
                let refusal = |fault: &Fault| encoded(&error_of(fault), codec);
                self.0.ask_of_login(&message, (self.0.trading.url(), PATH), refusal)
            }
            "listen" => {
                let named = message["data"]["streams"].as_array().into_iter().flatten();
                let known = named.filter(|name| *name == TRADE_UPDATES);
                Ask::Change(Change::Replace(known.map(|_| Topic::new(TRADE_UPDATES, "")).collect()))
            }
            _ => Ask::Answer(encoded(&error("send `auth` or `listen` as the action"), codec)),
        }]
    }

    fn say(&self, tell: Tell<'_>, codec: Codec) -> Option<Message> {
        let message = match tell {
            Tell::Connected => return None,
            Tell::LoggedIn | Tell::AlreadyLoggedIn => authorization("authorized", "authenticate"),
            Tell::NotLoggedIn => authorization("unauthorized", "listen"),
            Tell::LoginTimedOut => error("no login came in ten seconds"),
            Tell::TooSlow => error("this client reads too slowly"),
            Tell::Rejected(fault) | Tell::Unavailable(fault) => error_of(fault),
            Tell::Subscribed(topics) => {
                let streams: Vec<_> = topics.iter().map(|topic| topic.channel).collect();
                json!({ "stream": "listening", "data": { "streams": streams } })
            }
        };
        Some(encoded(&message, codec))
    }

    fn convert(&self, body: &Bytes, codec: Codec) -> Option<Bytes> {
        Some(codec::encode(&serde_json::from_slice(body).ok()?, codec))
    }

    fn pack(&self, bodies: &[Bytes], _: Codec) -> Message {
        Message::binary(bodies.first().cloned().unwrap_or_default())
    }

    async fn read_back(
        &self,
        _: &Topics,
        since: Timestamp,
        working: &[String],
    ) -> Result<Vec<Item>, Fault> {
        self.0.events_since(since, working).await
    }
}

/// This stream's frames are binary, even for JSON.
fn encoded(message: &Value, codec: Codec) -> Message {
    Message::binary(codec::encode(message, codec))
}

fn authorization(status: &str, action: &str) -> Value {
    json!({ "stream": "authorization", "data": { "status": status, "action": action } })
}

fn error(words: &str) -> Value {
    json!({ "action": "error", "data": { "error_message": format!("mamori: {words}") } })
}

fn error_of(fault: &Fault) -> Value {
    if fault.cause != Cause::BadCredentials {
        return error(&fault.to_string());
    }
    let mut refusal = authorization("unauthorized", "authenticate");
    refusal["data"]["message"] = format!("mamori: {fault}").into();
    refusal
}
