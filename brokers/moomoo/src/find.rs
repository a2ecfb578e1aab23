//! The search for a write whose reply was lost.
//!
//! The only mark that a client can leave on an order is its remark. Ours is unique. A bot's own
//! may be on every order that it ever placed, so the rest of the order and its time must fit too.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use mamori_core::adapter::Price;
use mamori_core::kit::{self, Listed, Matcher, is_rounding_of};
use mamori_core::{Action, Fault, Lost, OrderStatus, Receipt};
use serde::Deserialize;

use crate::client::Client;
use crate::errors::verbatim;
use crate::order::standing;
use crate::order_list::OrderList;
use crate::sub_account::{self, NAMES};
use crate::wire;
use crate::wire::account::Header;
use crate::wire::order::{ComboTaken, Order, Taken, kind};
use crate::write::{Clues, combo_name, limit_of, side_of};

struct Search<'a> {
    lost: &'a Lost,
    matcher: Matcher<'a>,
    clues: Clues,
    header: Header,
    zone: TimeZone,
}

/// Looks for them all in one list of each market that they were sent to.
pub async fn find_all(
    client: &Client,
    all: &[Lost],
) -> Result<Vec<Result<Vec<Receipt>, Fault>>, Fault> {
    let mut found = vec![Err(kit::no_trace()); all.len()];
    let mut by_market = BTreeMap::<_, Vec<_>>::new();
    for (lost, answer) in all.iter().zip(&mut found) {
        if lost.intent.action != Action::Other {
            let clues = Clues::deserialize(&lost.intent.clues).unwrap_or_default();
            by_market.entry(clues.market).or_default().push((lost, clues, answer));
        }
    }
    // A typed cancel names no market, and means the account's own.
    if let Some(mut unnamed) = by_market.remove(&0) {
        let own = client.trading().await?.header().market;
        by_market.entry(own).or_default().append(&mut unnamed);
    }
    for (market, sought) in by_market {
        let trading = client.trading().await?;
        let header = Header { market, ..trading.header() };
        let sent: Vec<_> = sought.iter().map(|(lost, ..)| *lost).collect();
        let list = OrderList::read(client, &trading, &header, &sent).await?;
        for (lost, clues, answer) in sought {
            let (header, zone) = (header.clone(), client.calendar.timezone());
            // OpenD drops the digits of a price or a size that are finer than it takes.
            let matcher = Matcher::new(lost, client.clock.now()).with_rounding();
            *answer = Search { lost, matcher, clues, header, zone }.within(&list);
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
        if self.is_cancel_all() {
            let done = self.matcher.all_cancelled(orders.iter().map(|order| self.listed(order)));
            return Ok(Vec::from_iter(done.then(|| self.receipt(None))));
        }
        let Lost { intent, client_id, order_id, .. } = self.lost;
        let by_terms = intent.action == Action::Place && client_id.is_none() && order_id.is_none();
        let (orders, listed): (Vec<_>, Vec<_>) = match by_terms {
            true => orders.iter().filter_map(|order| Some((order, self.if_alike(order)?))).unzip(),
            false => orders.iter().map(|order| (order, self.listed(order))).unzip(),
        };
        let chosen = self.matcher.choose(&listed)?;
        Ok(chosen.into_iter().map(|index| self.receipt(Some(orders[index]))).collect())
    }

    fn listed(&self, order: &Order) -> Listed {
        let (symbol, side) = match combo_name(&order.legs) {
            Some(spread) => (spread, None),
            None => (order.code.to_ascii_uppercase(), side_of(order.side)),
        };
        // A cancel or an amendment may name the order by its number.
        let by_number = self.lost.intent.targets.iter().find(|id| id.parse() == Ok(order.number));
        Listed {
            id: by_number.unwrap_or(&order.id).clone(),
            client_id: order.remark.clone(),
            symbol: Some(symbol),
            side,
            quantity: wire::decimal(order.quantity).ok(),
            at_market: order.kind == kind::MARKET,
            limit_price: limit_of(order.kind, order.price),
            stop_price: wire::price(order.trigger),
            created: wire::time(order.created_at, &order.created, &self.zone),
            ..standing(order)
        }
    }

    /// The order for the matcher, if it has the lost one's remark, type and sub-account.
    fn if_alike(&self, order: &Order) -> Option<Listed> {
        // An order that names no sub-account is in the general one.
        let account = self.lost.intent.account.as_deref().unwrap_or(NAMES[0]);
        let is_alike = order.remark() == self.clues.remark.as_deref().unwrap_or_default()
            && order.kind == self.clues.kind
            && sub_account::name(order.sub_account).is_none_or(|listed| listed == account);
        // The bot's own remark is no client id, because other orders may share it.
        let mut listed = is_alike.then(|| Listed { client_id: None, ..self.listed(order) })?;
        if self.clues.adjustable {
            listed.limit_price = None;
            listed.stop_price = None;
        }
        Some(listed)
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
        let reply = verbatim(reply);
        match order {
            Some(order) if self.lost.intent.action == Action::Place => {
                Receipt { price: self.price(order), ..self.listed(order).receipt(reply) }
            }
            _ => {
                let status = order.map_or(OrderStatus::Cancelled, |order| standing(order).status());
                Receipt { status, reply, ..Receipt::default() }
            }
        }
    }

    /// Its price, unless that is OpenD's doing: a retry must not seem to be on other terms
    /// because OpenD has rounded, adjusted or trailed the price that was sent.
    fn price(&self, order: &Order) -> Option<Price> {
        if matches!(order.kind, kind::TRAILING_STOP | kind::TRAILING_STOP_LIMIT) {
            return None;
        }
        let is_changed = |sent, listed| {
            sent != listed && (self.clues.adjustable || is_rounding_of(sent, listed))
        };
        match (self.lost.intent.price, self.listed(order).price()?) {
            (Some(sent), Price::At(listed)) if is_changed(sent, listed) => None,
            (_, price) => Some(price),
        }
    }
}
