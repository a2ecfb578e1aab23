//! Shows whether fills may be missing, from what is known besides the fills themselves: the orders
//! that were sent, and how much of each order is said to have traded.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use mamori_model::Decimal;
use mamori_model::stream::OrderEvent;

use super::event::Written;

/// A link that works tells of an order within this long of its acceptance.
const EVENT_WITHIN: Duration = Duration::from_secs(2);
/// By this time the broker's lists show an order, if it has it.
pub(super) const LISTED_WITHIN: Duration = Duration::from_secs(300);
/// Only the latest are watched, since a read may have to ask for each.
const MOST_WRITES: usize = 64;
const MOST_ORDERS: usize = 16_384;

#[derive(Debug, Default)]
pub(super) struct Tally {
    /// The oldest first.
    writes: VecDeque<Write>,
    orders: BTreeMap<String, Order>,
    orders_by_age: VecDeque<String>,
    /// The orders that have traded more than their fills add up to.
    short: BTreeSet<String>,
}

/// A write whose order may trade.
#[derive(Debug)]
struct Write {
    id: String,
    sent: Instant,
    /// The order's id and when that was learned, unless the outcome is unknown.
    placed: Option<(String, Instant)>,
    rests: bool,
    /// Whether the link must tell of its order. If not, the write only counts when events are
    /// missed, since its order may yet trade.
    expects_event: bool,
}

#[derive(Debug, Default)]
struct Order {
    /// The most that is said to have traded.
    filled: Decimal,
    /// How much of that the fills cover, from the first and with none left out.
    covered: Decimal,
    has_ended: bool,
    /// When it was last shown how it stands.
    shown: Option<Instant>,
    /// When that was last by a list. A live event may have been long on its way.
    listed: Option<Instant>,
}

impl Tally {
    pub fn write(&mut self, now: Instant, id: String, news: Written, expects_event: bool) {
        let place = self.writes.iter().position(|write| write.id == id);
        match (news, place) {
            (Written::Sent { age, rests }, None) if age < LISTED_WITHIN => {
                let sent = now.checked_sub(age).unwrap_or(now);
                let orders = &self.orders;
                self.writes.retain(|write| write.order(orders).is_none_or(|it| !it.has_ended));
                self.writes.drain(..self.writes.len().saturating_sub(MOST_WRITES - 1));
                self.writes.push_back(Write { id, sent, placed: None, rests, expects_event });
            }
            (Written::Placed(order_id), Some(place)) => {
                self.writes[place].placed.get_or_insert((order_id, now));
            }
            (Written::NotPlaced, Some(place)) => drop(self.writes.remove(place)),
            _ => {}
        }
    }

    pub fn has_writes(&self) -> bool {
        self.expecting().next().is_some()
    }

    pub fn has_placed(&self, order_id: &str) -> bool {
        self.expecting().any(|write| write.order_id() == Some(order_id))
    }

    pub fn forget_old_writes(&mut self, now: Instant) {
        self.writes.retain(|write| now < write.sent + LISTED_WITHIN);
    }

    /// Notes how an order stood at `now`. If this is the first word of it, `starts_here` says that
    /// no fill is owed for what has traded so far.
    pub fn show(&mut self, now: Instant, event: &OrderEvent, starts_here: bool) {
        let id = &event.order_id;
        if id.is_empty() {
            return;
        }
        if !self.orders.contains_key(id) {
            let covered = if starts_here { filled(event) } else { Decimal::ZERO };
            self.orders.insert(id.clone(), Order { covered, ..Order::default() });
            self.orders_by_age.push_back(id.clone());
            let too_many = self.orders_by_age.len().saturating_sub(MOST_ORDERS);
            for oldest in self.orders_by_age.drain(..too_many) {
                self.orders.remove(&oldest);
                self.short.remove(&oldest);
            }
        }
        self.change(id, |order| {
            order.filled = order.filled.max(filled(event));
            order.has_ended |= event.is_last;
            order.shown = order.shown.max(Some(now));
        });
    }

    /// Notes that a read which began at `asked` has shown an order.
    pub fn note_listed(&mut self, asked: Instant, event: &OrderEvent) {
        self.change(&event.order_id, |order| order.listed = order.listed.max(Some(asked)));
    }

    /// Counts a fill that the bots have had or will have. To count one twice changes nothing.
    pub fn count(&mut self, event: &OrderEvent) {
        let total = filled(event);
        self.change(&event.order_id, |order| {
            let follows = |traded| total.saturating_sub(traded) <= order.covered;
            if event.is_fill && event.traded.is_none_or(follows) {
                order.covered = order.covered.max(total);
            }
        });
    }

    /// Whether an event is known to be outstanding. An order that rests must have had one only if
    /// the link `tells_all`.
    pub fn lacks_an_event(&self, now: Instant, tells_all: bool) -> bool {
        let is_overdue = |write: &Write| {
            write.placed.as_ref().is_some_and(|(_, at)| *at + EVENT_WITHIN <= now)
                && (tells_all || !write.rests)
                && write.order(&self.orders).is_none()
        };
        !self.short.is_empty() || self.expecting().any(is_overdue)
    }

    /// Whether each order that was sent by `time` has ended, or has been shown since.
    pub fn accounts_for(&self, time: Instant) -> bool {
        self.all_sent_by(time, |order| order.shown >= Some(time))
    }

    /// Whether each order that was sent by the end of `read` has ended, or has been listed since
    /// its start.
    pub fn lists_all(&self, read: &RangeInclusive<Instant>) -> bool {
        self.all_sent_by(*read.end(), |order| order.listed >= Some(*read.start()))
    }

    fn all_sent_by(&self, time: Instant, is_current: impl Fn(&Order) -> bool) -> bool {
        let mut earlier = self.writes.iter().filter(|write| write.sent <= time);
        earlier.all(|it| it.order(&self.orders).is_some_and(|it| it.has_ended || is_current(it)))
    }

    /// The orders that a read must not leave out.
    pub fn open(&self) -> impl Iterator<Item = &str> {
        let is_open = |write: &&Write| write.order(&self.orders).is_none_or(|it| !it.has_ended);
        let placed = self.writes.iter().filter(is_open).filter_map(Write::order_id);
        placed.chain(self.short.iter().map(String::as_str))
    }

    /// No event that is outstanding is waited for any longer.
    pub fn write_off(&mut self) {
        for write in &mut self.writes {
            write.expects_event &= write.order(&self.orders).is_some();
        }
        for id in std::mem::take(&mut self.short) {
            self.change(&id, |order| order.covered = order.filled);
        }
    }

    fn expecting(&self) -> impl Iterator<Item = &Write> {
        self.writes.iter().filter(|write| write.expects_event)
    }

    fn change(&mut self, id: &str, change: impl FnOnce(&mut Order)) {
        let Some(order) = self.orders.get_mut(id) else { return };
        change(order);
        if order.covered < order.filled {
            self.short.insert(id.to_owned());
        } else {
            self.short.remove(id);
        }
    }
}

impl Write {
    fn order_id(&self) -> Option<&str> {
        self.placed.as_ref().map(|(id, _)| id.as_str())
    }

    fn order<'a>(&self, orders: &'a BTreeMap<String, Order>) -> Option<&'a Order> {
        orders.get(self.order_id()?)
    }
}

fn filled(event: &OrderEvent) -> Decimal {
    event.receipt.as_ref().and_then(|receipt| receipt.filled).unwrap_or_default()
}
