//! Alpaca's streams: market data, and trade updates.

mod codec;
mod feed;
mod market_data;
mod prices;
mod sample;
mod trade_updates;

use mamori_core::transport::Request;
use mamori_testkit::{LinkContext, OrderEvent, WebSocketFace};
use serde_json::Value;

use self::feed::Feed;
pub use self::sample::listen;
use super::Simulated;

const TRADE_UPDATES: &str = "trade_updates";

impl Simulated {
    fn knows(&self, key: &Value, secret: &Value) -> bool {
        let given = key.as_str().zip(secret.as_str());
        given.is_some_and(|(key, secret)| {
            self.key.matches(key.as_bytes()) && self.secret.matches(secret.as_bytes())
        })
    }
}

impl WebSocketFace for Simulated {
    fn feed(&self, request: &Request) -> Option<&'static str> {
        match request.uri().path() {
            "/stream" | "/stream/" => Some(TRADE_UPDATES),
            path => Feed::at(path).map(|feed| feed.name),
        }
    }

    fn opened(&mut self, context: &mut LinkContext, request: &Request) {
        codec::choose(context.link, request);
        if let Some(feed) = Feed::named(context.link.feed) {
            self.greet(context, feed, request);
        }
    }

    fn receive(&mut self, context: &mut LinkContext, message: &[u8]) {
        let command = codec::decode(context.link, message);
        match Feed::named(context.link.feed) {
            Some(feed) => self.data_command(context, feed, &command),
            None => self.trade_command(context.link, &command),
        }
    }

    fn poll(&mut self, context: &mut LinkContext) {
        if context.link.feed != TRADE_UPDATES {
            market_data::time_out(context);
        }
    }

    fn tick(&mut self, context: &mut LinkContext, number: u64) {
        if let Some(feed) = Feed::named(context.link.feed) {
            prices::publish(context, feed, number);
        }
    }

    fn order_event(&mut self, context: &mut LinkContext, event: &OrderEvent) {
        if context.link.wants(TRADE_UPDATES) {
            trade_updates::publish(context, event);
        }
    }
}
