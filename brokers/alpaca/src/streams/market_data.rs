//! The protocol of the market data streams.
//!
//! The link is always in MessagePack, which options need and most clients use.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::HeaderValue;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use mamori_core::calendar::Exchange;
use mamori_core::kit::{self, Bytes, escaped};
use mamori_core::stream::{
    Ask, Carries, Change, Codec, Dial, Feed, FeedRules, Incoming, Item, Message, Tell, Topic,
    Topics,
};
use mamori_core::{Cause, Endpoint, Fault, Lane, async_trait};
use serde::Deserialize;
use serde_json::{Value, json};

use super::codec::{self, Element};
use super::sources::{CHANNELS, Class, Source, channel_of};
use crate::client::Alpaca;
use crate::endpoints::DATA;
use crate::wire::text;

const CHECK: Endpoint = Endpoint::new("stream-check", Lane::Quotes, DATA);
/// How many symbols a check reads.
const MOST_SAMPLED: usize = 30;

pub struct MarketData {
    pub alpaca: Arc<Alpaca>,
    pub source: &'static Source,
}

#[async_trait]
impl Feed for MarketData {
    fn rules(&self) -> FeedRules {
        let carries =
            if self.source.class == Class::News { Carries::News } else { Carries::Prices };
        FeedRules {
            codec: Codec::MessagePack,
            batch: 1000,
            acknowledges: true,
            snapshots: &["orderbooks"],
            answers_pings: true,
            ..FeedRules::new(carries, self.alpaca.stream_identity(&self.alpaca.stream_url), CHECK)
        }
    }

    async fn dial(&self, _: Option<&Fault>) -> Result<Dial, Fault> {
        let mut request = kit::get("/")?;
        *request.uri_mut() = self.alpaca.stream_url.join(self.source.path)?;
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(codec::MESSAGE_PACK));
        Ok(Dial { request, login: Some(packed(&self.alpaca.login_message())) })
    }

    fn command(&self, change: &Change) -> Option<Message> {
        let (action, topics) = match change {
            Change::Add(topics) | Change::Replace(topics) => ("subscribe", topics),
            Change::Remove(topics) => ("unsubscribe", topics),
        };
        let mut command = json!({ "action": action });
        for channel in CHANNELS.into_iter().filter(|it| symbols(topics, it).next().is_some()) {
            command[channel] = symbols(topics, channel).collect();
        }
        Some(packed(&command))
    }

    fn read(&self, message: &Bytes, incoming: &mut Vec<Incoming>) {
        incoming.extend(codec::elements(message).filter_map(|it| incoming_of(&it, message)));
    }

    fn hear(&self, message: &Bytes, codec: Codec) -> Vec<Ask> {
        let message = codec::decode(message);
        let change = match message["action"].as_str() {
            Some("auth") => {
                let stream = (&self.alpaca.stream_url, self.source.path);
                let refusal = |fault: &Fault| control(&error_of(fault), codec);
                return vec![self.alpaca.ask_of_login(&message, stream, refusal)];
            }
            Some("subscribe") => topics_in(&message).map(Change::Add),
            Some("unsubscribe") => topics_in(&message).map(Change::Remove),
            _ => None,
        };
        let invalid = || Ask::Answer(control(&error(400, "invalid syntax"), codec));
        vec![change.map_or_else(invalid, Ask::Change)]
    }

    fn say(&self, tell: Tell<'_>, codec: Codec) -> Option<Message> {
        let message = match tell {
            Tell::Connected => json!({ "T": "success", "msg": "connected" }),
            Tell::LoggedIn => json!({ "T": "success", "msg": "authenticated" }),
            Tell::NotLoggedIn => error(401, "not authenticated"),
            Tell::AlreadyLoggedIn => error(403, "already authenticated"),
            Tell::LoginTimedOut => error(404, "auth timeout"),
            Tell::TooSlow => error(407, "slow client"),
            Tell::Rejected(fault) | Tell::Unavailable(fault) => error_of(fault),
            Tell::Subscribed(topics) => self.subscription(topics),
        };
        Some(control(&message, codec))
    }

    fn convert(&self, body: &Bytes, _: Codec) -> Option<Bytes> {
        codec::to_json(body)
    }

    fn pack(&self, bodies: &[Bytes], codec: Codec) -> Message {
        message_of(bodies, codec)
    }

    async fn sample(&self, topics: &Topics) -> Result<Option<String>, Fault> {
        #[derive(Deserialize)]
        struct Latest {
            #[serde(default, alias = "trades", alias = "bars", alias = "orderbooks")]
            quotes: BTreeMap<String, Dated>,
        }
        #[derive(Deserialize)]
        struct Dated {
            t: Timestamp,
        }
        let Some(target) = self.latest_target(topics) else { return Ok(None) };
        let latest: Latest = self.alpaca.read(&target).await?.parse()?;
        Ok(Some(latest.quotes.values().map(|latest| latest.t.to_string()).collect()))
    }
}

impl MarketData {
    fn subscription(&self, topics: &Topics) -> Value {
        let mut answer = json!({ "T": "subscription" });
        for channel in self.source.channels() {
            answer[channel] = symbols(topics, channel).collect();
        }
        if self.source.corrects_trades() {
            answer["corrections"] = answer["trades"].clone();
            answer["cancelErrors"] = answer["trades"].clone();
        }
        answer
    }

    /// The read of the latest on the busiest of these channels, while the market is open.
    fn latest_target(&self, topics: &Topics) -> Option<String> {
        let Source { name, path, class } = self.source;
        let has = |channel: &&str| symbols(topics, channel).next().is_some();
        let channel = ["quotes", "orderbooks", "trades", "bars"].into_iter().find(has)?;
        let context = &self.alpaca.context;
        let is_open = context.calendars.get(Exchange::Nyse).is_open(context.clock.now());
        let (target, busy_symbol) = match (class, is_open) {
            (Class::Shares, true) | (Class::Overnight, false) => {
                (format!("/v2/stocks/{channel}/latest?feed={name}&"), Some("SPY"))
            }
            (Class::Options, true) => {
                (format!("/v1beta1/options/{channel}/latest?feed={name}&"), None)
            }
            (Class::Crypto, _) => (format!("{path}/latest/{channel}?"), Some("BTC/USD")),
            _ => return None,
        };
        let named = |symbol| if symbol == Topic::EVERY { busy_symbol } else { Some(symbol) };
        let named: Vec<_> = symbols(topics, channel).filter_map(named).take(MOST_SAMPLED).collect();
        (!named.is_empty()).then(|| format!("{target}symbols={}", escaped(&named.join(","))))
    }
}

fn symbols<'a>(topics: &'a Topics, channel: &'a str) -> impl Iterator<Item = &'a str> {
    topics.iter().filter(move |topic| topic.channel == channel).map(|topic| &*topic.symbol)
}

/// Whether the feed has these channels and symbols is for Alpaca to say.
fn topics_in(command: &Value) -> Option<Topics> {
    let mut topics = Topics::new();
    for channel in CHANNELS.into_iter().filter(|channel| !command[channel].is_null()) {
        for symbol in command[channel].as_array()? {
            topics.insert(Topic::new(channel, symbol.as_str()?));
        }
    }
    Some(topics)
}

fn incoming_of(element: &Element<'_>, message: &Bytes) -> Option<Incoming> {
    let fields =
        || -> Option<Value> { serde_json::from_slice(&codec::to_json(element.bytes)?).ok() };
    let Some((channel, kind)) = channel_of(element.tag) else {
        return match element.tag {
            "success" => (fields()?["msg"] == "authenticated").then_some(Incoming::LoggedIn),
            "subscription" => Some(Incoming::Accepted),
            "error" => {
                let error = fields()?;
                Some(incoming_error(error["code"].as_u64().unwrap_or(500), text(&error, "msg")))
            }
            _ => None,
        };
    };
    let mut item =
        Item::new(Topic::new(channel, element.symbol), kind, message.slice_ref(element.bytes));
    if channel == "news" {
        // A story has a list of symbols, which may be empty.
        item.other_symbols = Vec::deserialize(&fields()?["symbols"]).unwrap_or_default();
    }
    Some(Incoming::Item(item))
}

fn incoming_error(code: u64, words: &str) -> Incoming {
    let fault = |cause| Fault::refused(cause, words).with_code(code);
    match code {
        402 => Incoming::Failed(fault(Cause::BadCredentials)),
        406 => Incoming::Failed(fault(Cause::RateLimited)),
        401 | 404 | 407 | 500.. => Incoming::Failed(fault(Cause::ServerError)),
        408 | 409 | 411 => Incoming::Rejected(fault(Cause::Forbidden)),
        _ => Incoming::Rejected(fault(Cause::Rejected)),
    }
}

/// Alpaca's own error is passed on to the letter, since clients act on its words.
fn error_of(fault: &Fault) -> Value {
    if let Some(code) = fault.code.as_deref().and_then(|code| code.parse().ok()) {
        return error(code, &fault.message);
    }
    let code = match fault.cause {
        Cause::BadCredentials => 402,
        Cause::Rejected => 400,
        _ => 500,
    };
    error(code, &format!("mamori: {fault}"))
}

fn error(code: u16, words: &str) -> Value {
    json!({ "T": "error", "code": code, "msg": words })
}

/// It comes alone in its array. `T` is its first key, as Alpaca's Go client needs.
fn control(message: &Value, codec: Codec) -> Message {
    message_of(&[codec::encode(message, codec)], codec)
}

fn message_of(elements: &[Bytes], codec: Codec) -> Message {
    Message { is_binary: codec == Codec::MessagePack, body: codec::array(elements, codec).into() }
}

fn packed(command: &Value) -> Message {
    Message::binary(codec::encode(command, Codec::MessagePack))
}
