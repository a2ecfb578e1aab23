//! The orders that wait for a broker's answer. When every call hangs, they are an outage's harm
//! before any of them has failed.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mamori_core::notice::{Incident, inert};

use crate::moment::Moment;
use crate::services::MOST_SERVICES;

/// An order that has waited for less than this is not late.
const LATE_AFTER: Duration = Duration::from_secs(5);
/// Past this many, the oldest is forgotten.
const MOST_ORDERS: usize = 4096;

#[derive(Default)]
pub(crate) struct Unanswered(VecDeque<SentOrder>);

pub(crate) struct SentOrder {
    pub broker: String,
    pub service: Option<Arc<str>>,
    pub exit: bool,
    pub at: Moment,
    /// It dies when the order has its answer.
    pub unanswered: Weak<()>,
}

impl Unanswered {
    pub fn add(&mut self, order: SentOrder) {
        self.0.retain(|earlier| earlier.unanswered.strong_count() > 0);
        if self.0.len() >= MOST_ORDERS {
            self.0.pop_front();
        }
        self.0.push_back(order);
    }

    /// Adds the late orders of an outage's brokers, and their services.
    pub fn add_to(&self, incident: &mut Incident, now: Moment) {
        let Incident { brokers, endpoint: None, services, exits_waiting, .. } = incident else {
            return;
        };
        let is_late = |order: &&SentOrder| {
            order.unanswered.strong_count() > 0
                && now.since(order.at) >= LATE_AFTER
                && brokers.contains(&order.broker)
        };
        for order in self.0.iter().filter(is_late) {
            match &order.service {
                None => services.unnamed = true,
                Some(name) if services.named.len() < MOST_SERVICES => {
                    services.named.insert(inert(name));
                }
                Some(_) => {}
            }
            if order.exit {
                *exits_waiting.get_or_insert(0) += 1;
            }
        }
        services.known = services.known.max(services.affected());
    }
}
