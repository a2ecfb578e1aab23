//! What the trading host tells: the account, its positions and orders, and watchlists.

use std::collections::VecDeque;

use http::Method;
use jiff::{SignedDuration, Timestamp};
use mamori_core::Decimal;
use mamori_core::kit::parameter;
use mamori_core::transport::Request;
use mamori_testkit::{Placed, Venue};
use serde_json::{Value, json};

use super::render::{self, Id};
use super::{Answer, ApiError, Simulated, body, no_content, ok, trading};
use crate::symbol;
use crate::wire::{flag, text};

/// The most watchlists that are remembered.
const RECORD_LIMIT: usize = 100;

impl Simulated {
    pub(super) fn read(
        &self,
        now: Timestamp,
        venue: &Venue,
        request: &Request,
        path: &[&str],
    ) -> Answer {
        let holdings = venue.visible_holdings(now);
        match path {
            ["account"] => ok(self.account(now, venue)),
            ["clock"] => {
                let later = |hours| now.checked_add(SignedDuration::from_hours(hours)).ok();
                let (open, close) = if venue.closed { (1, 7) } else { (24, 6) };
                ok(json!({
                    "timestamp": now,
                    "is_open": !venue.closed,
                    "next_open": later(open),
                    "next_close": later(close),
                }))
            }
            ["assets"] => ok(venue
                .symbols()
                .filter(|s| !symbol::is_option(s))
                .map(|s| asset(venue, s))
                .collect()),
            ["assets", name @ ..] => match render::listed(venue, &name.concat()) {
                Some(symbol) => ok(asset(venue, &symbol)),
                None => Err(ApiError::not_found(format!("asset not found for {}", name.join("/")))),
            },
            ["positions"] => {
                ok(holdings.iter().map(|held| render::position(now, venue, held)).collect())
            }
            ["positions", name] => {
                let symbol = render::listed(venue, name);
                let held = holdings.iter().find(|held| Some(&held.symbol) == symbol.as_ref());
                let held = held.ok_or_else(|| ApiError::not_found("position does not exist"))?;
                ok(render::position(now, venue, held))
            }
            ["orders"] => orders(now, venue, request),
            ["orders", id] => {
                one_order(venue, Some(trading::find(venue, id)?).filter(|o| o.visible_at <= now))
            }
            ["orders:by_client_order_id"] => {
                let id = parameter(request, "client_order_id").unwrap_or_default();
                let generated = Id::ClientOrder.number(&id).and_then(|number| venue.order(number));
                one_order(venue, venue.named(&id).or(generated).filter(|o| o.visible_at <= now))
            }
            _ => Err(ApiError::not_found("endpoint not found")),
        }
    }

    fn account(&self, now: Timestamp, venue: &Venue) -> Value {
        let values = venue.holdings().iter().map(|held| render::market_value(now, venue, held));
        let mut account = json!({
            "id": Id::Record.of(0),
            "account_number": "PA0000000001",
            "status": "ACTIVE",
            "currency": "USD",
            "cash": venue.cash,
            "buying_power": venue.cash,
            "equity": values.fold(venue.cash, Decimal::saturating_add),
        });
        for (&flag, &value) in &self.flags {
            account[flag] = value.into();
        }
        account
    }

    pub(super) fn watchlist(
        &mut self,
        now: Timestamp,
        request: &Request,
        id: Option<&&str>,
    ) -> Answer {
        let place = id.map(|id| self.watchlists.iter().position(|list| list["id"] == **id));
        match (request.method(), place) {
            (&Method::GET, None) => ok(self.watchlists.iter().cloned().collect()),
            (&Method::GET, Some(Some(place))) => ok(json!(self.watchlists.get(place))),
            (&Method::DELETE, Some(Some(place))) => {
                self.watchlists.remove(place);
                no_content()
            }
            (&Method::POST, None) => {
                let list = json!({
                    "id": self.next_id(),
                    "account_id": Id::Record.of(0),
                    "name": text(&body(request)?, "name"),
                    "created_at": now,
                    "updated_at": now,
                });
                keep(&mut self.watchlists, list)
            }
            _ => Err(ApiError::not_found("watchlist not found")),
        }
    }

    fn next_id(&mut self) -> String {
        self.records_made += 1;
        Id::Record.of(self.records_made)
    }
}

fn keep(records: &mut VecDeque<Value>, record: Value) -> Answer {
    records.push_front(record.clone());
    records.truncate(RECORD_LIMIT);
    ok(record)
}

fn asset(venue: &Venue, name: &str) -> Value {
    let pair = symbol::pair(name);
    json!({
        "id": render::asset_id(venue, name),
        "class": render::asset_class(name),
        "exchange": render::exchange(name),
        "status": "active",
        "tradable": true,
        "fractionable": true,
        "marginable": pair.is_none(),
        "shortable": pair.is_none(),
        "easy_to_borrow": pair.is_none(),
        "min_order_size": pair.as_ref().map(|_| "0.0001"),
        "min_trade_increment": pair.as_ref().map(|_| "0.000000001"),
        "price_increment": pair.as_ref().map(|_| "0.01"),
        "symbol": pair.as_deref().unwrap_or(name),
    })
}

fn one_order(venue: &Venue, order: Option<&Placed>) -> Answer {
    ok(render::nested(venue, order.ok_or_else(|| ApiError::not_found("order not found"))?))
}

fn orders(now: Timestamp, venue: &Venue, request: &Request) -> Answer {
    let query = |name| parameter(request, name);
    let time = |name| {
        let time = query(name).map(|time| time.parse::<Timestamp>()).transpose();
        time.map_err(|_| ApiError::invalid(format!("invalid format for {name}")))
    };
    let (after, until) = (time("after")?, time("until")?);
    let [before_id, after_id] =
        ["before_order_id", "after_order_id"].map(|name| Id::Order.number(&query(name)?));
    if after.or(until).is_some() && before_id.or(after_id).is_some() {
        return Err(ApiError::invalid("order ids cannot be combined with after or until"));
    }
    let (status, symbols, side) = (query("status"), query("symbols"), query("side"));
    let nested = flag(request, "nested");
    let shown = |order: &&Placed| {
        let ticket = &order.ticket;
        let in_status = match status.as_deref() {
            Some("all") => true,
            Some("closed") => !order.is_working(),
            _ => order.is_working() && render::status(venue, order) != "held",
        };
        let parent = ticket.details["parent"].as_u64().and_then(|id| venue.order(id));
        let folded =
            parent.is_some_and(|parent| parent.is_working() || status.as_deref() == Some("all"));
        in_status
            && !(nested && folded)
            && after.is_none_or(|after| render::submitted(order) > after)
            && until.is_none_or(|until| render::submitted(order) < until)
            && after_id.is_none_or(|id| order.id > id)
            && before_id.is_none_or(|id| order.id < id)
            && side.as_deref().is_none_or(|side| side == ticket.side.to_string())
            && symbols
                .as_deref()
                .is_none_or(|all| all.split(',').any(|s| symbol::held_as(s) == ticket.symbol))
    };
    let mut orders: Vec<_> = venue.visible_orders(now).filter(shown).collect();
    if query("direction").as_deref() != Some("asc") {
        orders.reverse();
    }
    orders.truncate(query("limit").and_then(|limit| limit.parse().ok()).unwrap_or(50).min(500));
    let render = if nested { render::nested } else { render::order };
    ok(orders.into_iter().map(|order| render(venue, order)).collect())
}
