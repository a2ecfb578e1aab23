//! The market data host: quotes, trades, bars and snapshots, for shares, crypto and options.

use http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use mamori_core::kit::parameter;
use mamori_core::transport::Request;
use mamori_core::{Decimal, Quote};
use mamori_testkit::Venue;
use serde_json::{Map, Number, Value, json};

use super::{Answer, ApiError, Simulated, ok};
use crate::symbol;

/// How many minutes a page of history goes back, whatever was asked for.
const HISTORY: i64 = 5;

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
            [symbol, kind] => (Some(symbol), kind, false),
            [kind] => (None, kind, kind == "snapshots"),
            _ => (None, "", false),
        };
        let word: fn(Quote) -> Value = match kind {
            "quotes" => quote,
            "trades" => trade,
            "bars" => bar,
            "snapshots" => snapshot,
            _ => return Err(ApiError::bare(StatusCode::NOT_FOUND, "Not Found")),
        };
        if !self.sip && parameter(request, "feed").as_deref() == Some("sip") {
            let lacking = "subscription does not permit querying recent SIP data";
            return Err(ApiError::bare(StatusCode::FORBIDDEN, lacking));
        }
        let options = request.uri().path().starts_with("/v1beta1/options");
        if !self.sip && options && needs_opra(now, request, latest) {
            return Err(ApiError::bare(StatusCode::FORBIDDEN, "OPRA agreement is not signed"));
        }

        let data = |name: &str| {
            let at = |time| venue.quote(time, &symbol::held_as(name)).map(word);
            let past = |minutes| at(now.checked_sub(SignedDuration::from_mins(minutes)).ok()?);
            if latest { at(now) } else { (1..=HISTORY).rev().map(past).collect() }
        };
        if let Some(name) = one {
            let missing = || ApiError::bare(StatusCode::NOT_FOUND, "no data found");
            let key = if latest { kind.trim_end_matches('s') } else { kind };
            let data = data(name).ok_or_else(missing)?;
            return ok(if kind == "snapshots" {
                data
            } else {
                json!({ "symbol": name, key: data })
            });
        }
        let symbols = parameter(request, "symbols");
        let symbols = symbols
            .ok_or_else(|| ApiError::bare(StatusCode::BAD_REQUEST, "symbols is required"))?;
        let known = symbols.split(',').filter_map(|name| Some((name.to_owned(), data(name)?)));
        let known: Map<_, _> = known.collect();
        ok(match kind {
            // Only the snapshots of shares come with no wrapper.
            "snapshots" if request.uri().path().starts_with("/v2/") => known.into(),
            _ if latest => json!({ kind: known }),
            _ => json!({ kind: known, "next_page_token": null }),
        })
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
fn number(price: Option<Decimal>) -> Option<Number> {
    price?.to_string().parse().ok()
}

fn quote(prices: Quote) -> Value {
    let (bid, ask) = (number(prices.bid), number(prices.ask));
    json!({ "t": prices.time, "bp": bid, "bs": 100, "bx": "V", "ap": ask, "as": 100, "ax": "V" })
}

fn trade(prices: Quote) -> Value {
    json!({ "t": prices.time, "p": number(prices.last), "s": 100, "x": "V", "i": 1 })
}

fn bar(prices: Quote) -> Value {
    let (low, high) = (number(prices.bid), number(prices.ask));
    json!({ "t": prices.time, "o": low, "h": high, "l": low, "c": low, "v": 100, "n": 1, "vw": low })
}

fn snapshot(prices: Quote) -> Value {
    json!({
        "latestQuote": quote(prices.clone()),
        "latestTrade": trade(prices.clone()),
        "minuteBar": bar(prices),
    })
}
