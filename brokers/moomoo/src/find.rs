//! The search for a write whose reply was lost.
//!
//! The only mark that a client can leave on an order is its remark. Ours is unique. A bot's own
//! may be on every order that it ever placed, so the rest of the order and its time must fit too.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use mamori_core::adapter::Price;
use mamori_core::{Action, Cause, Decimal, Fault, Lost, OrderStatus, Receipt, Scope};
use serde::Deserialize;

use crate::client::Client;
use crate::errors::verbatim;
use crate::order::{is_cancelled, is_working, status_of};
use crate::order_list::OrderList;
use crate::sub_account::{self, NAMES};
use crate::wire;
use crate::wire::account::Header;
use crate::wire::order::{ComboTaken, Order, Taken, kind, status};
use crate::write::{Clues, combo_name, limit_of, side_of};

/// OpenD drops the digits of a price that are finer than it takes.
const CENT: Decimal = Decimal::from_parts(1, 0, 0, false, 2);

struct Search<'a> {
    lost: &'a Lost,
    clues: Clues,
    header: Header,
    zone: TimeZone,
}

/// Looks for them all in one list of each market that they were sent to.
pub async fn find_all(
    client: &Client,
    all: &[Lost],
) -> Result<Vec<Result<Vec<Receipt>, Fault>>, Fault> {
    let no_trace = Fault::not_sent(Cause::Unsupported, "this call leaves no trace to look for");
    let mut found = vec![Err(no_trace); all.len()];
    let mut by_market = BTreeMap::<_, Vec<_>>::new();
    for (lost, answer) in all.iter().zip(&mut found) {
        if lost.intent.action != Action::Other {
            let clues = Clues::deserialize(&lost.intent.clues).unwrap_or_default();
            by_market.entry(clues.market).or_default().push((lost, clues, answer));
        }
    }
    // A typed cancel names no market, and means the account's own.
    if let Some(mut unnamed) = by_market.remove(&0) {
        let own = client.desk().await?.header().market;
        by_market.entry(own).or_default().append(&mut unnamed);
    }
    for (market, sought) in by_market {
        let desk = client.desk().await?;
        let header = Header { market, ..desk.header() };
        let sent: Vec<_> = sought.iter().map(|(lost, ..)| *lost).collect();
        let list = OrderList::read(client, &desk, &header, &sent).await?;
        for (lost, clues, answer) in sought {
            let (header, zone) = (header.clone(), client.calendar.timezone());
            *answer = Search { lost, clues, header, zone }.within(&list);
        }
    }
    Ok(found)
}

impl Search<'_> {
    /// A list that falls short can show an order, but not its absence.
    fn within(&self, list: &OrderList) -> Result<Vec<Receipt>, Fault> {
        let found = self.among(&list.orders)?;
        match list.gap_for(self.lost) {
            Some(fault) if found.is_empty() || self.is_cancel_all() => Err(fault.clone()),
            _ => Ok(found),
        }
    }

    fn is_cancel_all(&self) -> bool {
        self.lost.intent.action == Action::Cancel && self.lost.intent.targets.is_empty()
    }

    fn among(&self, orders: &[Order]) -> Result<Vec<Receipt>, Fault> {
        let intent = &self.lost.intent;
        if self.is_cancel_all() {
            let spared = |order: &Order| {
                is_working(order)
                    && !is_cancelled(order)
                    && self.created(order).is_none_or(|time| time <= *self.lost.sent.end())
            };
            let done = !orders.iter().any(spared);
            return Ok(done.then(|| self.receipt(None)).into_iter().collect());
        }
        let fits = |order: &&Order| match intent.action {
            Action::Place => self.is_placed(order),
            Action::Cancel => self.is_target(order) && is_cancelled(order),
            Action::Amend | Action::Other => self.is_target(order) && self.is_amended(order),
        };
        let settled = |order: &Order| match order.status {
            // Neither found nor absent: the search must go on, and the order must not lapse.
            status::TIMED_OUT | status::UNKNOWN => {
                let doubt = "the broker lists the order, but does not know its outcome yet";
                Err(Fault::maybe_accepted(Cause::Timeout, doubt).with_scope(Scope::Endpoint))
            }
            _ => Ok(self.receipt(Some(order))),
        };
        orders.iter().filter(fits).map(settled).collect()
    }

    fn is_placed(&self, order: &Order) -> bool {
        let Lost { intent, client_id, order_id, .. } = self.lost;
        if let Some(order_id) = order_id {
            return order.id == *order_id;
        }
        if let Some(client_id) = client_id {
            return order.remark() == client_id;
        }
        let quantity = wire::decimal(order.quantity).ok();
        let price = limit_of(order.kind, order.price).or(wire::price(order.trigger));
        let (symbol, side) = match combo_name(&order.legs) {
            Some(spread) => (spread, None),
            None => (order.code.to_ascii_uppercase(), side_of(order.side)),
        };
        // An order that names no sub-account is in the general one.
        let account = intent.account.as_deref().unwrap_or(NAMES[0]);
        order.remark() == self.clues.remark.as_deref().unwrap_or_default()
            && intent.symbol == Some(symbol)
            && intent.side == side
            && self.clues.kind == order.kind
            && sub_account::name(order.sub_account).is_none_or(|listed| listed == account)
            && (quantity == intent.quantity || quantity == intent.quantity.map(|all| all.trunc()))
            && (self.clues.adjustable || is_near(intent.price, price))
            && self.created(order).is_none_or(|time| time >= self.lost.earliest())
    }

    fn is_target(&self, order: &Order) -> bool {
        let names = |target: &String| *target == order.id || target.parse() == Ok(order.number);
        self.lost.intent.targets.iter().any(names)
    }

    fn is_amended(&self, order: &Order) -> bool {
        let intent = &self.lost.intent;
        let is = |wanted: Option<Decimal>, listed: Option<Decimal>| {
            wanted.is_none_or(|wanted| listed.is_some_and(|listed| is_listed_as(wanted, listed)))
        };
        let limit = limit_of(order.kind, order.price);
        is(intent.quantity, wire::decimal(order.quantity).ok())
            && is(self.clues.trigger, wire::price(order.trigger))
            && (limit.is_none() || is(intent.price, limit))
    }

    fn created(&self, order: &Order) -> Option<Timestamp> {
        wire::time(order.created_at, &order.created, &self.zone)
    }

    /// The reply that the write would have had.
    fn receipt(&self, order: Option<&Order>) -> Receipt {
        let id = order.map(|order| order.id.clone());
        let header = Header { sub_account: order.and_then(|o| o.sub_account), ..self.header };
        let reply = if self.lost.intent.legs.is_empty() {
            wire::success(&Taken { header, number: order.map_or(0, |order| order.number), id })
        } else {
            wire::success(&ComboTaken { header, id })
        };
        let status = order.map_or(OrderStatus::Cancelled, status_of);
        let receipt = Receipt { status, reply: verbatim(reply), ..Receipt::default() };
        let Some(order) = order.filter(|_| self.lost.intent.action == Action::Place) else {
            return receipt;
        };
        let filled = if status.is_void() { Some(0.0) } else { order.filled };
        Receipt {
            order_id: Some(order.id.clone()),
            filled: filled.and_then(|filled| wire::decimal(filled).ok()),
            rest_ended: status == OrderStatus::PartlyFilled && !is_working(order),
            price: self.price(order),
            ..receipt
        }
    }

    /// Its price, unless that is OpenD's doing: a retry must not seem to be on other terms
    /// because OpenD has rounded, adjusted or trailed the price that was sent.
    fn price(&self, order: &Order) -> Option<Price> {
        match order.kind {
            kind::MARKET => return Some(Price::Market),
            kind::TRAILING_STOP | kind::TRAILING_STOP_LIMIT => return None,
            _ => {}
        }
        let listed = limit_of(order.kind, order.price).or(wire::price(order.trigger))?;
        let is_from =
            |sent| sent != listed && (self.clues.adjustable || is_listed_as(sent, listed));
        (!self.lost.intent.price.is_some_and(is_from)).then_some(Price::At(listed))
    }
}

/// Whether `listed` is `sent`, whole or rounded to the cent or finer.
fn is_listed_as(sent: Decimal, listed: Decimal) -> bool {
    // Beyond this, a double's digits are the noise of the bot's arithmetic.
    let meant = sent.round_dp(9);
    let decimals = listed.scale().max(if listed < Decimal::ONE { 4 } else { 2 });
    [sent, meant.round_dp(decimals), meant.trunc_with_scale(decimals)].contains(&listed)
}

fn is_near(sent: Option<Decimal>, listed: Option<Decimal>) -> bool {
    sent.zip(listed).is_none_or(|(sent, listed)| sent.saturating_sub(listed).abs() < CENT)
}
