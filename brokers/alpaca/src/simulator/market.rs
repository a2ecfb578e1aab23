//! The market data host: quotes, trades, bars and snapshots, for shares, crypto and options.

use std::collections::BTreeSet;

use http::StatusCode;
use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};
use mamori_core::kit::parameter;
use mamori_core::transport::Request;
use mamori_core::{Decimal, Quote};
use mamori_testkit::{Candle, Interval, Venue};
use serde_json::{Map, Number, Value, json};

use super::history::{self, History, Period};
use super::query::Query;
use super::{Answer, ApiError, Simulated, ok, options};
use crate::symbol;

const MINUTE: Interval = Interval::Minutes(1);
/// The size of every quote and trade. There is one trade a second.
const SIZE: i64 = 100;

impl Simulated {
    pub(super) fn market_data(
        &self,
        now: Timestamp,
        venue: &Venue,
        request: &Request,
        path: &[&str],
    ) -> Answer {
        let (one, kind, latest) = match *path {
            ["latest", kind] | [kind, "latest"] => (None, kind, true),
            [symbol, kind, "latest"] => (Some(symbol), kind, true),
            [symbol, "snapshot"] => (Some(symbol), "snapshots", true),
            ["snapshots", share] => (Some(share), "chain", true),
            [symbol, kind] => (Some(symbol), kind, false),
            [kind] => (None, kind, kind == "snapshots"),
            _ => (None, "", false),
        };
        if !matches!(kind, "quotes" | "trades" | "bars" | "snapshots" | "orderbooks" | "chain") {
            return Err(ApiError::bare(StatusCode::NOT_FOUND, "Not Found"));
        }
        if !self.sip && parameter(request, "feed").as_deref() == Some("sip") {
            let lacking = "subscription does not permit querying recent SIP data";
            return Err(ApiError::bare(StatusCode::FORBIDDEN, lacking));
        }
        let options = request.uri().path().starts_with("/v1beta1/options");
        if !self.sip && options && needs_opra(now, request, latest) {
            return Err(ApiError::bare(StatusCode::FORBIDDEN, "OPRA agreement is not signed"));
        }

        let query = Query::data(request);
        let symbols = match one {
            Some(name) => name.to_owned(),
            None => query.required("symbols", |names| Some(names.to_owned()))?,
        };
        let symbols: BTreeSet<_> = symbols.split(',').collect();
        let crypto = request.uri().path().starts_with("/v1beta3/crypto");
        let market = Market { now, venue, crypto };
        if let (Some(share), "chain") = (one, kind) {
            let (names, token) = options::chain(now, venue, query, share, Date::MAX)?;
            let snapshots = market.latest("snapshots", &names.iter().map(String::as_str).collect());
            return ok(json!({ "snapshots": snapshots, "next_page_token": token }));
        }
        if !latest {
            let (mut rows, token) = market.page(query, kind, &symbols)?;
            return ok(match one {
                Some(name) => {
                    json!({ "symbol": name, kind: rows.remove(name), "next_page_token": token })
                }
                None => json!({ kind: rows, "next_page_token": token }),
            });
        }
        let mut known = market.latest(kind, &symbols);
        if let Some(name) = one {
            let missing = || ApiError::bare(StatusCode::NOT_FOUND, "no data found");
            let data = known.remove(name).ok_or_else(missing)?;
            return ok(match kind {
                "snapshots" => data,
                _ => json!({ "symbol": name, kind.trim_end_matches('s'): data }),
            });
        }
        ok(match kind {
            // Only the snapshots of shares come with no wrapper.
            "snapshots" if request.uri().path().starts_with("/v2/") => known.into(),
            "snapshots" => json!({ kind: known, "next_page_token": null }),
            _ => json!({ kind: known }),
        })
    }
}

#[derive(Clone, Copy)]
struct Market<'a> {
    now: Timestamp,
    venue: &'a Venue,
    crypto: bool,
}

impl<'a> Market<'a> {
    fn history(self, interval: Interval) -> History<'a> {
        History { now: self.now, venue: self.venue, interval, crypto: self.crypto }
    }

    /// Past quotes and trades come one a minute.
    fn page(
        self,
        query: Query,
        kind: &str,
        symbols: &BTreeSet<&str>,
    ) -> Result<history::Page, ApiError> {
        if kind == "bars" {
            let history = self.history(query.required("timeframe", history::interval)?);
            return history.page(query, symbols, |name, period| self.bar(name, period));
        }
        self.history(MINUTE).page(query, symbols, |name, period| {
            Some(self.tick(kind, &self.venue.past_quote(period.start, &symbol::held_as(name))?))
        })
    }

    fn latest(self, kind: &str, symbols: &BTreeSet<&str>) -> Map<String, Value> {
        let has_bars = matches!(kind, "bars" | "snapshots");
        let newest = |interval, count| {
            Vec::from_iter(self.history(interval).latest().take(if has_bars { count } else { 0 }))
        };
        let (minutes, days) = (newest(MINUTE, 1), newest(Interval::Day, 2));
        let data = |name: &str| {
            let quote = self.venue.quote(self.now, &symbol::held_as(name))?;
            let bar = |period: Option<&Period>| self.bar(name, period?);
            match kind {
                "bars" => bar(minutes.first()),
                "snapshots" => Some(json!({
                    "latestQuote": self.tick("quotes", &quote),
                    "latestTrade": self.tick("trades", &quote),
                    "minuteBar": bar(minutes.first()),
                    "dailyBar": bar(days.first()),
                    "prevDailyBar": bar(days.get(1)),
                })),
                _ => Some(self.tick(kind, &quote)),
            }
        };
        symbols.iter().filter_map(|&name| Some((name.to_owned(), data(name)?))).collect()
    }

    /// One quote, trade or order book.
    fn tick(self, kind: &str, quote: &Quote) -> Value {
        let [bid, ask, last] = [quote.bid, quote.ask, quote.last].map(|price| number(price?));
        let (time, id) = (quote.time, quote.time.map(Timestamp::as_second));
        match (kind, self.crypto) {
            ("quotes", true) => json!({ "t": time, "bp": bid, "bs": SIZE, "ap": ask, "as": SIZE }),
            ("quotes", false) => json!({
                "t": time, "bp": bid, "bs": SIZE, "bx": "V", "ap": ask, "as": SIZE, "ax": "V",
                "c": ["R"], "z": "C",
            }),
            ("trades", true) => json!({ "t": time, "p": last, "s": SIZE, "i": id, "tks": "S" }),
            ("trades", false) => {
                json!({ "t": time, "p": last, "s": SIZE, "i": id, "x": "V", "c": ["@"], "z": "C" })
            }
            _ => {
                json!({ "t": time, "b": [{ "p": bid, "s": SIZE }], "a": [{ "p": ask, "s": SIZE }] })
            }
        }
    }

    fn bar(self, name: &str, period: &Period) -> Option<Value> {
        let candle = self.venue.candle(self.now, &symbol::held_as(name), period)?;
        let Candle { open, high, low, close } = candle;
        let trades = period.end.min(self.now).duration_since(period.start).as_secs().max(1);
        Some(json!({
            "t": period.start, "o": number(open), "h": number(high), "l": number(low),
            "c": number(close), "v": trades * SIZE, "n": trades,
            "vw": number(low.saturating_add(high) / Decimal::TWO),
        }))
    }
}

/// The free plan has the indicative feed, and history that is 15 minutes old.
fn needs_opra(now: Timestamp, request: &Request, latest: bool) -> bool {
    if latest {
        return parameter(request, "feed").as_deref() == Some("opra");
    }
    let end = parameter(request, "end").and_then(|end| end.parse::<Timestamp>().ok());
    end.is_none_or(|end| now.duration_since(end) < SignedDuration::from_mins(15))
}

/// This host writes prices as JSON numbers.
fn number(price: Decimal) -> Option<Number> {
    price.to_string().parse().ok()
}
