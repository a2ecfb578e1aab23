//! What a client of market data may ask, and Alpaca's answers.

use std::collections::BTreeSet;
use std::time::Duration;

use http::header::AUTHORIZATION;
use mamori_core::clock::between;
use mamori_core::transport::Request;
use mamori_testkit::{Link, LinkContext};
use serde_json::{Value, json};

use super::feed::{Class, Feed};
use super::{codec, prices};
use crate::credentials::{KEY_HEADER, holds};
use crate::simulator::Simulated;

const AUTH_TIMEOUT: Duration = Duration::from_secs(10);
/// The free plan's trades and quotes. A symbol on both counts twice, the stricter reading.
const FREE_LIMIT: usize = 30;
const FREE_OPTION_QUOTES: usize = 200;
const PAID_OPTION_QUOTES: usize = 1_000;
/// Where Alpaca sets no limit, this one bounds the simulator's memory.
const MOST_SUBSCRIPTIONS: usize = 20_000;
const LONGEST_SYMBOL: usize = 32;

type Subscriptions = BTreeSet<(String, String)>;

/// An error's code and words.
#[derive(Clone, Copy, PartialEq)]
struct Error(u16, &'static str);

const INVALID_SYNTAX: Error = Error(400, "invalid syntax");
const NOT_AUTHENTICATED: Error = Error(401, "not authenticated");
const AUTH_FAILED: Error = Error(402, "auth failed");
const ALREADY_AUTHENTICATED: Error = Error(403, "already authenticated");
const TOO_LATE: Error = Error(404, "auth timeout");
const SYMBOL_LIMIT: Error = Error(405, "symbol limit exceeded");
const CONNECTION_LIMIT: Error = Error(406, "connection limit exceeded");
const NOT_IN_PLAN: Error = Error(409, "insufficient subscription");
const NO_SUCH_CHANNEL: Error = Error(410, "invalid subscribe action for this feed");
const MSGPACK_ONLY: Error = Error(412, "option messages are only available in MsgPack format");
const NO_WILDCARD: Error = Error(413, "star subscription is not allowed for option quotes");

impl Simulated {
    pub(super) fn greet(&self, context: &mut LinkContext, feed: Feed, request: &Request) {
        answer(context.link, Ok(success("connected")));
        let headers = request.headers();
        if feed.class == Class::Options && !codec::is_msgpack(context.link) {
            answer(context.link, Err(MSGPACK_ONLY));
        } else if headers.contains_key(KEY_HEADER) || headers.contains_key(AUTHORIZATION) {
            let outcome = self.authenticate(context, feed, holds(headers, &self.key, &self.secret));
            answer(context.link, outcome);
        }
    }

    pub(super) fn data_command(&self, context: &mut LinkContext, feed: Feed, command: &Value) {
        let outcome = match command["action"].as_str() {
            Some("auth") if context.link.authenticated => Err(ALREADY_AUTHENTICATED),
            Some("auth") => {
                self.authenticate(context, feed, self.knows(&command["key"], &command["secret"]))
            }
            Some("subscribe" | "unsubscribe") if !context.link.authenticated => {
                Err(NOT_AUTHENTICATED)
            }
            Some("subscribe") => self.subscribe(context.link, feed.class, command),
            Some("unsubscribe") => unsubscribe(context.link, feed.class, command),
            _ => Err(INVALID_SYNTAX),
        };
        answer(context.link, outcome);
        prices::publish_new_books(context);
    }

    fn authenticate(
        &self,
        context: &mut LinkContext,
        feed: Feed,
        proved: bool,
    ) -> Result<Value, Error> {
        if !proved {
            return Err(AUTH_FAILED);
        }
        if feed.paid && !self.sip {
            return Err(NOT_IN_PLAN);
        }
        if context.rivals().any(|rival| rival.authenticated) {
            return Err(CONNECTION_LIMIT);
        }
        context.link.authenticated = true;
        Ok(success("authenticated"))
    }

    fn subscribe(&self, link: &mut Link, class: Class, command: &Value) -> Result<Value, Error> {
        let wanted = &named(class, command)? | &link.subscriptions;
        self.check_limits(class, &wanted)?;
        link.subscriptions = wanted;
        Ok(subscription(link, class))
    }

    fn check_limits(&self, class: Class, wanted: &Subscriptions) -> Result<(), Error> {
        let (channels, limit): (&[&str], _) = match (class, self.sip) {
            (Class::Options, false) => (&["quotes"], FREE_OPTION_QUOTES),
            (Class::Options, true) => (&["quotes"], PAID_OPTION_QUOTES),
            (_, false) => (&["trades", "quotes"], FREE_LIMIT),
            (_, true) => (&[], 0),
        };
        let counted = wanted.iter().filter(|(channel, _)| channels.contains(&channel.as_str()));
        if counted.clone().any(|(_, symbol)| symbol == "*") {
            return Err(if class == Class::Options { NO_WILDCARD } else { SYMBOL_LIMIT });
        }
        if counted.count() > limit || wanted.len() > MOST_SUBSCRIPTIONS {
            return Err(SYMBOL_LIMIT);
        }
        Ok(())
    }
}

pub fn time_out(context: &mut LinkContext) {
    let link = &mut *context.link;
    if !link.authenticated && between(link.opened_at, context.now) >= AUTH_TIMEOUT {
        answer(link, Err(TOO_LATE));
    }
}

fn unsubscribe(link: &mut Link, class: Class, command: &Value) -> Result<Value, Error> {
    link.subscriptions = &link.subscriptions - &named(class, command)?;
    Ok(subscription(link, class))
}

/// The channels and symbols that a command names. An empty list names nothing, on any feed.
fn named(class: Class, command: &Value) -> Result<Subscriptions, Error> {
    let mut named = Subscriptions::new();
    for channel in Class::ALL.into_iter().flat_map(Class::channels) {
        let symbols = match &command[channel] {
            Value::Null => continue,
            symbols => symbols.as_array().ok_or(INVALID_SYNTAX)?,
        };
        if !symbols.is_empty() && !class.channels().contains(channel) {
            return Err(NO_SUCH_CHANNEL);
        }
        for symbol in symbols {
            let symbol = symbol.as_str().filter(|symbol| is_well_formed(symbol));
            named.insert(((*channel).to_owned(), symbol.ok_or(INVALID_SYNTAX)?.to_owned()));
        }
    }
    Ok(named)
}

fn is_well_formed(symbol: &str) -> bool {
    let allowed = |letter| matches!(letter, b'A'..=b'Z' | b'0'..=b'9' | b'.' | b'/');
    symbol == "*" || ((1..=LONGEST_SYMBOL).contains(&symbol.len()) && symbol.bytes().all(allowed))
}

/// The whole of what a link wants.
fn subscription(link: &Link, class: Class) -> Value {
    let mut reply = json!({ "T": "subscription" });
    for channel in class.channels() {
        reply[channel] = link.symbols(channel).collect();
    }
    if class == Class::Shares {
        reply["corrections"] = reply["trades"].clone();
        reply["cancelErrors"] = reply["trades"].clone();
    }
    reply
}

fn success(words: &str) -> Value {
    json!({ "T": "success", "msg": words })
}

fn answer(link: &mut Link, outcome: Result<Value, Error>) {
    match outcome {
        Ok(reply) => codec::reply(link, reply),
        Err(error @ Error(code, words)) => {
            codec::reply(link, json!({ "T": "error", "code": code, "msg": words }));
            if [AUTH_FAILED, TOO_LATE, NOT_IN_PLAN, MSGPACK_ONLY].contains(&error) {
                link.close();
            }
        }
    }
}
