//! Option chains: six weekly expiries, with eleven strikes around the price of the share.

use std::collections::BTreeSet;

use jiff::civil::{Date, Weekday};
use jiff::{Timestamp, ToSpan};
use mamori_core::Decimal;
use mamori_core::kit::parameter;
use mamori_core::transport::Request;
use mamori_testkit::Venue;
use serde_json::{Value, json};

use super::query::Query;
use super::{Answer, ApiError, calendar, ok, render};
use crate::symbol;

const WEEKS: usize = 6;
const STRIKE_STEP: i64 = 5;
const DEFAULT_LIMIT: usize = 100;

struct Contract {
    root: String,
    expiry: Date,
    is_call: bool,
    strike: Decimal,
}

impl Contract {
    fn parse(name: &str) -> Option<Self> {
        let (root, terms) = name.split_at_checked(name.len().checked_sub(15)?)?;
        Some(Self {
            root: root.to_owned(),
            expiry: Date::strptime("%y%m%d", terms.get(..6)?).ok()?,
            is_call: terms.get(6..7)? == "C",
            strike: Decimal::new(terms.get(7..)?.parse().ok()?, 3).normalize(),
        })
    }

    fn kind(&self) -> &'static str {
        if self.is_call { "call" } else { "put" }
    }
}

/// One page of the contracts on `roots` that `query` lets through, and the next page's token.
pub fn chain(
    now: Timestamp,
    venue: &Venue,
    query: Query,
    roots: &str,
    usual_last_expiry: Date,
) -> Result<(Vec<String>, Option<String>), ApiError> {
    let kind = query.one_of("type", &["call", "put"])?;
    let (exact, first) = (query.date("expiration_date")?, query.date("expiration_date_gte")?);
    let last = query.date("expiration_date_lte")?.or(exact).unwrap_or(usual_last_expiry);
    let strike = |name| query.read(name, |text| text.parse::<Decimal>().ok());
    let (lowest, highest) = (strike("strike_price_gte")?, strike("strike_price_lte")?);
    let limit = query.count("limit", 10_000)?.unwrap_or(DEFAULT_LIMIT);
    let from = query.read("page_token", |token| Some(token.to_owned()))?.unwrap_or_default();
    let fits = |contract: Contract| {
        kind.is_none_or(|kind| kind == contract.kind())
            && (exact.or(first).unwrap_or(Date::MIN)..=last).contains(&contract.expiry)
            && lowest.is_none_or(|lowest| contract.strike >= lowest)
            && highest.is_none_or(|highest| contract.strike <= highest)
    };

    let roots = roots.split(',').take(DEFAULT_LIMIT);
    let all: BTreeSet<_> = roots.flat_map(|root| contracts_on(now, venue, root)).collect();
    let mut names = all.range(from..).filter(|name| Contract::parse(name).is_some_and(fits));
    Ok((names.by_ref().take(limit).cloned().collect(), names.next().cloned()))
}

fn contracts_on(now: Timestamp, venue: &Venue, root: &str) -> Vec<String> {
    let price = venue.quote(now, root).and_then(|quote| i64::try_from(quote.last?).ok());
    let Some(price) = price else { return Vec::new() };
    let today = calendar::date_of(now);
    let days = calendar::days(today, today.saturating_add(1.year()));
    let mut names = Vec::new();
    for expiry in days.filter(|day| day.weekday() == Weekday::Friday).take(WEEKS) {
        let strikes = (-5..=5).map(|steps| (price / STRIKE_STEP + steps) * STRIKE_STEP);
        for strike in strikes.filter(|&strike| strike > 0) {
            let (expiry, strike) = (expiry.strftime("%y%m%d"), strike * 1_000);
            names.extend(['C', 'P'].map(|kind| format!("{root}{expiry}{kind}{strike:08}")));
        }
    }
    names
}

/// Unless a date is asked for, these are the contracts that expire within a week.
pub fn contracts(now: Timestamp, venue: &Venue, request: &Request) -> Answer {
    let roots = parameter(request, "underlying_symbols").or(parameter(request, "root_symbol"));
    let (query, roots) = (Query::trading(request), roots.as_deref().unwrap_or("SPY"));
    let week = calendar::date_of(now).saturating_add(6.days());
    let (names, token) = chain(now, venue, query, roots, week)?;
    let rows = Vec::from_iter(names.iter().filter_map(|name| row(name)));
    ok(json!({ "option_contracts": rows, "next_page_token": token }))
}

pub fn contract(venue: &Venue, name: &str) -> Answer {
    let found = render::listed(venue, name).filter(|name| symbol::is_option(name));
    let missing = || ApiError::not_found(format!("option contract not found for {name}"));
    ok(found.and_then(|name| row(&name)).ok_or_else(missing)?)
}

fn row(name: &str) -> Option<Value> {
    let contract = Contract::parse(name)?;
    Some(json!({
        "id": render::asset_id(name),
        "symbol": name,
        "name": format!("Simulated {name}"),
        "status": "active",
        "tradable": true,
        "expiration_date": contract.expiry,
        "root_symbol": contract.root,
        "underlying_symbol": contract.root,
        "underlying_asset_id": render::asset_id(&contract.root),
        "type": contract.kind(),
        "style": "american",
        "strike_price": contract.strike,
        "multiplier": "100",
        "size": "100",
    }))
}
