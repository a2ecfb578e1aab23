//! Alpaca's streams: market data, and trade updates.

mod codec;
mod events;
mod login;
mod market_data;
mod sources;
mod trade_updates;

use std::sync::Arc;

use http::StatusCode;
use mamori_core::kit::{self, Access, HttpAdapter};
use mamori_core::stream::{Feed, Opening};
use mamori_core::transport::Request;
use mamori_core::{CallError, Cause, Fault, Route};

use self::events::TRADE_UPDATES;
use self::market_data::MarketData;
use self::sources::Source;
use self::trade_updates::TradeUpdates;
use crate::client::Alpaca;
use crate::credentials::login;

impl Alpaca {
    /// The route of a WebSocket's upgrade.
    pub fn stream_route(&self, request: &Request) -> Route {
        let refuse =
            |fault| Route::Answer(self.error(&CallError::from(fault), StatusCode::NOT_FOUND));
        // alpaca-trade-api adds a slash.
        let path = request.uri().path().trim_end_matches('/');
        let (feed, host) = match Source::at(path) {
            Some(source) => (source.name, &self.stream_url),
            None if path == trade_updates::PATH => (TRADE_UPDATES, self.trading.url()),
            None => return refuse(Fault::not_sent(Cause::Rejected, "no stream has this path")),
        };
        let must_log_in = login(request.headers(), &self.keys).is_none();
        match if must_log_in { Access::Granted } else { self.access(request) } {
            Access::Granted => {
                let (feed, codec) = (feed.to_owned(), codec::of(request));
                Route::Stream(Opening { feed, codec, must_log_in, ..Opening::default() })
            }
            Access::Foreign => {
                host.join(kit::target(request)).map_or_else(refuse, Route::ForeignStream)
            }
            Access::Denied(reply) => Route::Answer(reply),
        }
    }

    pub fn feed_named(self: Arc<Self>, name: &str) -> Option<Arc<dyn Feed>> {
        Some(match name {
            TRADE_UPDATES => Arc::new(TradeUpdates(self)),
            _ => Arc::new(MarketData { source: Source::named(name)?, alpaca: self }),
        })
    }
}
