//! Each change to an order, in the order in which a stream tells them.

use mamori_core::OrderStatus;

use super::{Fill, Placed, Venue};

/// The most events that are remembered. A link catches up at least once a second.
const EVENT_LIMIT: usize = 4_096;

/// One change to an order.
#[derive(Clone, Debug, PartialEq)]
pub struct OrderEvent {
    /// Its number, from 1.
    pub number: u64,
    /// What happened.
    pub change: Change,
    /// The order, as that left it.
    pub order: Placed,
}

/// What happened to an order.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// It was taken.
    Placed,
    /// It was changed in place.
    Amended,
    /// Some or all of it traded.
    Filled(Fill),
    /// It was cancelled or turned down.
    Ended,
}

impl Venue {
    /// The number of the latest event, or zero.
    pub(crate) fn last_event(&self) -> u64 {
        self.events.back().map_or(0, |event| event.number)
    }

    pub(crate) fn events_after(&self, number: u64) -> impl Iterator<Item = &OrderEvent> {
        self.events.range(self.events.partition_point(|event| event.number <= number)..)
    }

    pub(super) fn record_event(&mut self, id: u64, change: Change) {
        let Some(mut order) = self.order(id).cloned() else { return };
        match &change {
            // The last fill is one event with the end of its order.
            Change::Filled(fill) if fill.remaining.is_zero() => order.status = OrderStatus::Filled,
            Change::Ended if order.status == OrderStatus::Filled => return,
            _ => {}
        }
        let number = self.last_event() + 1;
        if self.events.len() == EVENT_LIMIT {
            self.events.pop_front();
        }
        self.events.push_back(OrderEvent { number, change, order });
    }
}
