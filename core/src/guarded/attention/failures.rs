//! The failed orders that still matter. A failed order is closed in the journal at once, so the
//! order machine soon forgets it, while the position that it was to close stays open.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use mamori_machine::orders::{OrderState, StoredOrder, Tick};
use mamori_model::time::between;
use mamori_model::{Action, Holdings, OpenExit, Refusal};

use super::failure::{COUNTS_FOR, Exit, Failure, MOST_KEPT};
use super::streaks::Streaks;

/// Positions that were read this long before an exit failed still show whether it was needed.
const FRESH_FOR: Duration = Duration::from_mins(2);

#[derive(Debug, Default)]
pub(in crate::guarded) struct RecentFailures {
    /// The latest failure of each. One that is over stays, in case its record is given again.
    exits: BTreeMap<Exit, Failure>,
    pub(super) streaks: Streaks,
}

impl RecentFailures {
    /// Takes note of a record as it now stands, and saves the failures that it changes. The same
    /// one may be given again.
    pub(super) fn note(&mut self, order: &StoredOrder, admitted: Tick, save: impl Fn(&Failure)) {
        // A failed cancel or amendment is followed with the exits, until its order has ended.
        if order.intent().action != Action::Place {
            return;
        }
        if let Some(receipt) = order.state().receipt().filter(|_| !self.exits.is_empty()) {
            let (columns, parts) = (order.columns(), Exit::all_of(order));
            for failure in self.exits.values_mut().filter(|it| !it.is_over) {
                let is_later = failure.admitted <= admitted || failure.shown.id == columns.id;
                if is_later && parts.iter().any(|part| failure.count(part, order, receipt)) {
                    save(failure);
                }
            }
        } else if order.is_exit() && has_failed(order.state()) {
            for exit in Exit::all_of(order) {
                self.keep(Failure::new(exit, order, admitted)).into_iter().for_each(&save);
            }
        }
    }

    /// Keeps a failure and gives it back, unless it is known or a later one of its exit is.
    pub(super) fn keep(&mut self, failure: Failure) -> Option<&Failure> {
        match self.exits.get(&failure.exit) {
            Some(known) if known.shown.id == failure.shown.id => return None,
            Some(known) if known.admitted > failure.admitted => return None,
            Some(_) => {}
            None => self.make_room(),
        }
        Some(self.exits.entry(failure.exit.clone()).insert_entry(failure).into_mut())
    }

    /// Keeps and saves those of `others` that are new, unless one that is over would replace another.
    pub(super) fn add_unsaved(&mut self, others: Self, save: impl Fn(&Failure)) {
        for (exit, failure) in others.exits {
            if !(failure.is_over && self.exits.contains_key(&exit)) {
                self.keep(failure).into_iter().for_each(&save);
            }
        }
    }

    /// A person has seen to this exit. It says whether that one had failed, and was not dismissed
    /// yet.
    pub(super) fn dismiss(&mut self, id: &str) -> bool {
        let own = self.exits.values_mut().filter(|it| it.shown.id == id && !it.dismissed);
        let needed = own.map(|failure| failure.dismissed = true).count() > 0;
        if needed {
            self.streaks.dismiss(id);
        }
        needed
    }

    /// Marks the failures that the `holdings` which speak for their symbols show not to be needed.
    /// Those come with the time of their read.
    pub(super) fn review<'a>(
        &mut self,
        holdings: impl Fn(Option<&str>) -> Option<&'a (Holdings, Tick)>,
    ) {
        for failure in self.exits.values_mut().filter(|it| !it.is_over) {
            let is_current = |(held, read): &&(Holdings, Tick)| {
                let age = failure.admitted.since(*read).max(between(held.at, failure.shown.since));
                *read >= failure.admitted || (!held.orders_since && age < FRESH_FOR)
            };
            let current = holdings(failure.exit.symbol.as_deref()).filter(is_current);
            failure.is_moot = current.is_some_and(|(held, _)| !failure.exit.is_needed(held));
        }
    }

    /// The exits that failed and need a person as of the last review, the oldest first.
    pub(super) fn failed_exits(&self, now: Timestamp) -> Vec<OpenExit> {
        let open = self.exits.values().filter(|it| !(it.is_over || it.dismissed || it.is_moot));
        let mut exits: Vec<_> = open.map(|failure| failure.shown.clone()).collect();
        exits.retain(|exit| between(exit.since, now) < COUNTS_FOR);
        exits.sort_by_key(|exit| exit.since);
        exits
    }

    /// Forgets the oldest failure that needs nobody, or else the oldest.
    fn make_room(&mut self) {
        if self.exits.len() >= MOST_KEPT {
            let worth = |it: &&Failure| (!(it.is_over || it.dismissed || it.is_moot), it.admitted);
            if let Some(least) = self.exits.values().min_by_key(worth).map(|it| it.exit.clone()) {
                self.exits.remove(&least);
            }
        }
    }
}

fn has_failed(state: &OrderState) -> bool {
    match state {
        OrderState::Failed(fault) => !fault.nothing_left,
        // Its request went on as another record.
        OrderState::Refused(Refusal::Raced) => false,
        OrderState::Refused(_) | OrderState::NotPlaced => true,
        _ => false,
    }
}
