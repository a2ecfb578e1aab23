//! GMO's public and private streams: who may open one, and what a client may ask.

mod private;
mod public;
mod sample;
mod tokens;

use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use mamori_core::clock::between;
use mamori_core::transport::{Request, Verbatim};
use mamori_testkit::{LinkContext, OrderEvent, Pings, WebSocketFace};
use serde_json::{Value, json};

pub(super) use self::sample::{listen_to_orders, listen_to_prices};
pub(super) use self::tokens::Tokens;
use super::{Exchange, Handler};
use crate::Product;

const PUBLIC: &str = "public";
const PRIVATE: &str = "private";
const PUBLIC_PATH: &str = "/ws/public/v1";
const PRIVATE_PATH: &str = "/ws/private/v1/";
/// The least time between two commands, over all links.
const COMMAND_SPACING: Duration = Duration::from_secs(1);

impl Exchange {
    fn channels(&self, feed: &str) -> &'static [&'static str] {
        match (feed, self.product) {
            (PRIVATE, _) => &private::CHANNELS,
            (_, Product::Crypto) => &["ticker", "orderbooks", "trades"],
            (_, Product::Fx) => &["ticker"],
        }
    }

    fn handler<'a>(&self, context: &'a mut LinkContext) -> Handler<'a> {
        let (product, margin_call) = (self.product, self.margin_call);
        Handler { product, now: context.now, venue: context.venue, margin_call }
    }

    /// Acts on a command, which has no answer unless it fails.
    fn command(&mut self, context: &mut LinkContext, command: &Value) -> Result<(), String> {
        let too_soon = |last| between(last, context.now) < COMMAND_SPACING;
        if self.rate_limits && self.last_command.is_some_and(too_soon) {
            return Err("ERR-5003 Request too many.".to_owned());
        }
        self.last_command = Some(context.now);

        let invalid = |field| format!("ERR-5106 Invalid request parameter. {field}");
        let subscribes = match command["command"].as_str() {
            Some("subscribe") => true,
            Some("unsubscribe") => false,
            _ => return Err(invalid("command")),
        };
        let channel = command["channel"].as_str().unwrap_or_default();
        if !self.channels(context.link.feed).contains(&channel) {
            return Err(invalid("channel"));
        }
        if self.forbidden.iter().any(|name| name == channel) {
            return Err("ERR-5012 Invalid permissions for action".to_owned());
        }
        let symbol = match command["symbol"].as_str() {
            _ if context.link.feed == PRIVATE => "",
            Some(symbol) if context.venue.quote(context.now, symbol).is_some() => symbol,
            _ => return Err(invalid("symbol")),
        };
        let name = match (channel, command["option"].as_str()) {
            (_, None) => channel,
            ("trades", Some("TAKER_ONLY")) => public::TAKER_TRADES,
            (private::SUMMARIES, Some("PERIODIC")) => private::PERIODIC_SUMMARIES,
            _ => return Err(invalid("option")),
        };

        // The latest request replaces an earlier one that had another option.
        let subscriptions = &mut context.link.subscriptions;
        subscriptions.retain(|(held, of)| !(held.starts_with(channel) && of == symbol));
        if subscribes {
            subscriptions.insert((name.to_owned(), symbol.to_owned()));
            if channel == private::SUMMARIES {
                self.publish_summaries(context, "INIT");
            }
        }
        Ok(())
    }
}

impl WebSocketFace for Exchange {
    fn feed(&self, request: &Request) -> Option<&'static str> {
        match request.uri().path() {
            PUBLIC_PATH => Some(PUBLIC),
            path => path.starts_with(PRIVATE_PATH).then_some(PRIVATE),
        }
    }

    fn admit(&mut self, now: Timestamp, request: &Request) -> Result<(), Box<Verbatim>> {
        let status = match request.uri().path().strip_prefix(PRIVATE_PATH) {
            _ if self.maintenance => StatusCode::SERVICE_UNAVAILABLE,
            Some(token) if !self.tokens.is_live(now, token) => StatusCode::UNAUTHORIZED,
            _ => return Ok(()),
        };
        Err(Box::new(Verbatim::new(status, "text/plain", status.to_string())))
    }

    fn pings(&self) -> Pings {
        Pings::Sends { every: Duration::from_mins(1), misses: 3 }
    }

    fn opened(&mut self, context: &mut LinkContext, request: &Request) {
        if let Some(token) = request.uri().path().strip_prefix(PRIVATE_PATH) {
            context.link.details["token"] = token.into();
            self.publish_positions(context);
        }
    }

    fn receive(&mut self, context: &mut LinkContext, message: &[u8]) {
        let command = serde_json::from_slice(message).unwrap_or_default();
        if let Err(error) = self.command(context, &command) {
            context.link.reply(json!({ "error": error }).to_string());
        }
    }

    fn poll(&mut self, context: &mut LinkContext) {
        // GMO does not say whether a link outlives its token, so here it does not.
        let token = context.link.details["token"].as_str();
        let lapsed = token.is_some_and(|token| !self.tokens.is_live(context.now, token));
        if self.maintenance || lapsed {
            context.link.close();
        }
        self.publish_periodic_summaries(context);
    }

    fn tick(&mut self, context: &mut LinkContext, number: u64) {
        self.publish_prices(context, number);
    }

    fn order_event(&mut self, context: &mut LinkContext, event: &OrderEvent) {
        if context.link.feed == PRIVATE {
            self.publish_event(context, event);
        }
    }
}
