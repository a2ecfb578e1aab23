//! The services whose orders keep failing for a reason of their own.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use mamori_machine::orders::{OrderState, StoredOrder};
use mamori_model::time::between;
use mamori_model::{Action, Refusal, fingerprint};
use serde::{Deserialize, Serialize};

use super::failure::{COUNTS_FOR, MOST_KEPT};
use crate::store::{Document, Index};

/// This many failures in a row show that a service's orders are failing, and not just one of them.
const FAILURES_IN_A_ROW: usize = 3;

#[derive(Debug, Default)]
pub(super) struct Streaks(BTreeMap<Option<String>, Streak>);

/// A service's latest failures since it last had an order placed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Streak {
    broker: String,
    service: Option<String>,
    /// The time of the latest order that changed it.
    at: Timestamp,
    /// Their times and ids.
    failures: BTreeSet<(Timestamp, String)>,
}

impl Document for Streak {
    const KIND: &'static str = "failing-orders";

    fn index(&self) -> Index {
        let service = self.service.as_deref().unwrap_or_default();
        let id = fingerprint(&[self.broker.as_bytes(), service.as_bytes()]);
        Index { id, owner: self.broker.clone(), at: self.at, ..Index::default() }
    }
}

impl Streaks {
    /// Takes note of a record as it now stands, and gives the streak that it has changed.
    pub fn note(&mut self, order: &StoredOrder) -> Option<&Streak> {
        // A cancel or an amendment that comes too late is an everyday failure.
        if order.intent().action != Action::Place {
            return None;
        }
        let (columns, service) = (order.columns(), order.service().map(str::to_owned));
        let has_failed = is_own_failure(order.state());
        if has_failed && !self.0.contains_key(&service) {
            self.make_room();
            let broker = columns.broker.to_owned();
            let streak = Streak { broker, service: service.clone(), ..Streak::default() };
            self.0.insert(service.clone(), streak);
        }
        let streak = self.0.get_mut(&service)?;
        let before = streak.failures.clone();
        if has_failed {
            streak.failures.insert((columns.at, columns.id.to_owned()));
            if streak.failures.len() > FAILURES_IN_A_ROW {
                streak.failures.pop_first();
            }
        } else if order.state().receipt().is_some() {
            streak.failures.retain(|(failed_at, _)| *failed_at > columns.at);
        }
        streak.at = streak.at.max(columns.at);
        (streak.failures != before).then_some(streak)
    }

    /// Takes up a stored streak, unless this run has a newer one.
    pub fn restore(&mut self, stored: Streak) {
        self.0.entry(stored.service.clone()).or_insert(stored);
    }

    /// A person has seen to the failure with this id.
    pub fn dismiss(&mut self, id: &str) {
        self.0.values_mut().for_each(|streak| streak.failures.retain(|(_, own)| own != id));
    }

    /// The services whose latest orders all failed.
    pub fn failing(&self, now: Timestamp) -> impl Iterator<Item = Option<String>> {
        let is_recent = move |(at, _): &(Timestamp, String)| between(*at, now) < COUNTS_FOR;
        let failing = self.0.values().filter(move |Streak { failures, .. }| {
            failures.len() >= FAILURES_IN_A_ROW && failures.last().is_some_and(is_recent)
        });
        failing.map(|streak| streak.service.clone())
    }

    fn make_room(&mut self) {
        if self.0.len() >= MOST_KEPT {
            self.0.retain(|_, streak| streak.failures.len() >= FAILURES_IN_A_ROW);
        }
        if self.0.len() >= MOST_KEPT {
            self.0.pop_last();
        }
    }
}

/// An outage, a halt and an unsettled order are each shown for as long as they last, so what fails
/// because of one does not count. Nor does a refusal that the config asks for.
fn is_own_failure(state: &OrderState) -> bool {
    match state {
        OrderState::Failed(fault) => fault.is_rejection() && !fault.nothing_left,
        OrderState::Refused(refusal) => matches!(refusal, Refusal::RateLimit | Refusal::Invalid(_)),
        _ => false,
    }
}
