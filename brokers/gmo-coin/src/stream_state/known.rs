//! What the private stream has told of orders and positions.
//!
//! Only fills have ids. Other events are told apart, and found missing, by the state that they lead
//! to: each gets a key that is the same whether it was heard or rebuilt.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::Decimal;
use mamori_core::adapter::decimal;
use mamori_core::clock::between;
use serde_json::Value;

use crate::channels::{EXECUTIONS, ORDERS, POSITIONS, has_ended};
use crate::wire::{self, OrderRow, priced};

/// For this long after a message, REST may still show what was before it.
const REST_LAG: Duration = Duration::from_secs(3);
/// The most orders, and the most positions.
const MOST_KEPT: usize = 4096;

#[derive(Default)]
pub(crate) struct Known {
    /// Since when each channel has been wanted, through any gaps.
    listening: BTreeMap<&'static str, Timestamp>,
    orders: BTreeMap<u64, Order>,
    positions: BTreeMap<u64, Position>,
    /// It numbers the changes, so that a return to an earlier price or size is no repeat.
    changes: u64,
}

#[derive(Default)]
struct Order {
    /// Its price and its loss-cut price, which are all that can be amended.
    terms: Option<[Option<Decimal>; 2]>,
    /// The number of the change that gave it those terms.
    change: u64,
    heard: Option<Timestamp>,
    /// Whether the stream has told of its end.
    has_ended: bool,
    /// When REST first showed those terms, if the stream has not told of them since.
    found_amended: Option<Timestamp>,
    found_ended: Option<Timestamp>,
}

struct Position {
    last_message: Value,
    heard: Timestamp,
    /// The number of the change that gave it that size.
    change: u64,
}

pub(crate) fn fill_key(execution_id: u64) -> String {
    format!("fill {execution_id}")
}

fn ended_key(order_id: u64) -> String {
    format!("order {order_id} ended")
}

/// A position's size, which is zero once it is closed.
fn size_in(message: &Value) -> Decimal {
    decimal(&message["size"]).filter(|_| message["msgType"] != "CPR").unwrap_or_default()
}

impl Known {
    /// What was heard before a channel was last wanted may be out of date.
    pub fn listen(&mut self, channel: &'static str, now: Timestamp) {
        let Entry::Vacant(began) = self.listening.entry(channel) else { return };
        began.insert(now);
        match channel {
            ORDERS => self.orders.clear(),
            POSITIONS => self.positions.clear(),
            _ => {}
        }
    }

    pub fn stop_listening(&mut self, channel: &str) {
        self.listening.remove(channel);
    }

    pub fn listening_since(&self, channel: &str) -> Option<Timestamp> {
        self.listening.get(channel).copied()
    }

    /// Notes a message, and gives its key if it is one that could also be read back.
    pub fn hear(&mut self, channel: &str, message: &Value, now: Timestamp) -> Option<String> {
        match channel {
            EXECUTIONS => {
                if let Some(id) = wire::id(&message["orderId"]) {
                    self.order(id).has_ended |= has_ended(message);
                }
                Some(fill_key(wire::id(&message["executionId"])?))
            }
            ORDERS => self.hear_of_order(message, now),
            POSITIONS => self.hear_of_position(message, now),
            _ => None,
        }
    }

    fn hear_of_order(&mut self, message: &Value, now: Timestamp) -> Option<String> {
        let (id, change) = (wire::id(&message["orderId"])?, self.next_change());
        let order = self.order(id);
        let is_first = order.heard.replace(now).is_none();
        if has_ended(message) {
            order.has_ended = true;
            return Some(ended_key(id));
        }
        let terms = ["orderPrice", "losscutPrice"].map(|name| priced(decimal(&message[name])));
        let is_changed = order.terms.replace(terms) != Some(terms);
        let was_found = order.found_amended.take().is_some();
        let is_read_back_too = match message["msgType"].as_str() {
            Some("NOR") => is_first,
            Some("ROR") => was_found,
            _ => false,
        };
        if is_changed || !is_read_back_too {
            order.change = change;
        }
        Some(order.key(id))
    }

    fn hear_of_position(&mut self, message: &Value, now: Timestamp) -> Option<String> {
        let id = wire::id(&message["positionId"])?;
        let key = self.position_key(id, size_in(message));
        let change = self.next_change();
        self.positions.insert(id, Position { last_message: message.clone(), heard: now, change });
        if self.positions.len() > MOST_KEPT {
            self.positions.pop_first();
        }
        key
    }

    /// The key of the message that gives a position this size, unless it has been heard to have it.
    pub fn position_key(&self, id: u64, size: Decimal) -> Option<String> {
        let earlier = self.positions.get(&id);
        let after = (self.listening.get(POSITIONS), earlier.map(|earlier| earlier.change));
        let is_news = earlier.is_none_or(|earlier| size_in(&earlier.last_message) != size);
        is_news.then(|| format!("position {id} {} after {after:?}", size.normalize()))
    }

    /// The orders whose end could have been missed since then.
    pub fn working(&self, since: Timestamp) -> Vec<u64> {
        let may_be_open = |order: &Order| {
            !order.has_ended && order.found_ended.is_none_or(|found| found >= since)
        };
        self.orders.iter().filter(|(_, order)| may_be_open(order)).map(|(&id, _)| id).collect()
    }

    /// Compares an order, as REST showed it when `asked`, with what was heard. It gives the key and
    /// the `msgType` of the last message that must have been sent about it since then.
    pub fn compare(
        &mut self,
        row: &OrderRow,
        since: Timestamp,
        asked: Timestamp,
    ) -> Option<(String, &'static str)> {
        let change = self.next_change();
        let order = Some(self.order(row.order_id)).filter(|order| !order.has_ended)?;
        let kind = match row.status.as_str() {
            "CANCELED" => Some("COR"),
            "EXPIRED" => Some("ER"),
            // Its fills tell of that.
            "EXECUTED" => None,
            "WAITING" | "ORDERED" if row.execution_type != "MARKET" => {
                let kind = order.compare_terms(row, change, since, asked)?;
                return Some((order.key(row.order_id), kind));
            }
            _ => return None,
        };
        let is_news = *order.found_ended.get_or_insert(asked) >= since;
        Some((ended_key(row.order_id), kind.filter(|_| is_news)?))
    }

    /// The last message about a position.
    pub fn position(&self, id: u64) -> Option<&Value> {
        self.positions.get(&id).map(|position| &position.last_message)
    }

    /// Whether the stream may be ahead of what REST showed of a position when `asked`.
    pub fn is_ahead_on_position(&self, id: u64, size: Decimal, asked: Timestamp) -> bool {
        self.positions.get(&id).is_some_and(|position| {
            let is_recent = between(position.heard, asked) < REST_LAG;
            position.last_message["msgType"] == "CPR" || is_recent && !size.is_zero()
        })
    }

    fn next_change(&mut self) -> u64 {
        self.changes += 1;
        self.changes
    }

    fn order(&mut self, id: u64) -> &mut Order {
        if self.orders.len() >= MOST_KEPT && !self.orders.contains_key(&id) {
            // The oldest order of all may be a stop that still rests.
            let ended = |order: &Order| order.has_ended || order.found_ended.is_some();
            let oldest = self.orders.iter().find(|(_, order)| ended(order));
            if let Some((&oldest, _)) = oldest.or(self.orders.first_key_value()) {
                self.orders.remove(&oldest);
            }
        }
        self.orders.entry(id).or_default()
    }
}

impl Order {
    fn key(&self, id: u64) -> String {
        format!("order {id} change {}", self.change)
    }

    fn compare_terms(
        &mut self,
        row: &OrderRow,
        change: u64,
        since: Timestamp,
        asked: Timestamp,
    ) -> Option<&'static str> {
        if self.heard.is_some_and(|heard| between(heard, asked) < REST_LAG) {
            return None;
        }
        let terms = [row.price, row.rest.get("losscutPrice").and_then(decimal)].map(priced);
        if self.terms != Some(terms) {
            self.found_amended = self.terms.replace(terms).map(|_| asked);
            self.change = change;
        }
        let is_new = row.timestamp.parse().is_ok_and(|created: Timestamp| created >= since);
        match self.found_amended {
            Some(found) => (found >= since).then_some("ROR"),
            None => (is_new && self.heard.is_none()).then_some("NOR"),
        }
    }
}
