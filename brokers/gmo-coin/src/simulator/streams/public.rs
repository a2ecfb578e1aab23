//! The prices that each tick brings.

use mamori_testkit::LinkContext;
use serde_json::{Value, json};

use crate::Product;
use crate::envelope::time;
use crate::simulator::Exchange;

/// How a subscription to `trades` with the option `TAKER_ONLY` is listed.
pub const TAKER_TRADES: &str = "trades/TAKER_ONLY";

impl Exchange {
    pub(super) fn publish_prices(&self, context: &mut LinkContext, tick: u64) {
        for (channel, symbol) in context.link.subscriptions.clone() {
            for message in self.prices(context, &channel, &symbol, tick) {
                context.link.publish(message.to_string());
            }
        }
    }

    fn prices(
        &self,
        context: &mut LinkContext,
        channel: &str,
        symbol: &str,
        tick: u64,
    ) -> Vec<Value> {
        let Some(quote) = context.venue.live_quote(context.now, symbol) else { return Vec::new() };
        let timestamp = time(context.now);
        let trade = |side| {
            json!({
                "channel": "trades", "symbol": symbol, "side": side,
                "price": quote.last, "size": "0.01", "timestamp": timestamp,
            })
        };
        let (taker, maker) = if tick.is_multiple_of(2) { ("BUY", "SELL") } else { ("SELL", "BUY") };
        match channel {
            "ticker" => {
                let mut ticker = self.handler(context).ticker(symbol);
                // The FX message names no channel.
                if self.product == Product::Crypto {
                    ticker["channel"] = channel.into();
                }
                vec![ticker]
            }
            "orderbooks" => {
                let level = |price| json!([{ "price": price, "size": "10" }]);
                vec![json!({
                    "channel": channel, "symbol": symbol, "timestamp": timestamp,
                    "asks": level(quote.ask), "bids": level(quote.bid),
                })]
            }
            TAKER_TRADES => vec![trade(taker)],
            _ => vec![trade(taker), trade(maker)],
        }
    }
}
