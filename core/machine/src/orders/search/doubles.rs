//! Looking for a second order after a close was sent again. The book allowed the copy, but the book
//! lacks what was bought by hand a moment ago, and a person must hear if both tries have acted.

use std::time::Duration;

use mamori_model::notice::Resolution;
use mamori_model::{Action, Receipt};

use crate::orders::deadlines::{LONGEST_HOLD, SILENCE};
use crate::orders::record::Record;
use crate::orders::wish::is_idempotent;
use crate::orders::{Orders, Serial, Tick};

/// How soon a look that has failed is made again.
const AGAIN_AFTER: Duration = Duration::from_secs(15);

impl Record {
    /// One look comes soon, and one when the broker has had its time to list every try.
    pub(super) fn next_look_for_double(&self) -> Option<Tick> {
        let listed_by = self.search.double_listed_by?;
        let soon = self.since.tick + SILENCE;
        match self.search.last {
            Some((began, ended)) if began >= listed_by => {
                Some(ended + AGAIN_AFTER).filter(|&at| at < listed_by + LONGEST_HOLD)
            }
            Some((began, _)) if began >= soon => Some(listed_by),
            _ => Some(soon.min(listed_by)),
        }
    }
}

impl Orders {
    /// Begins the looks for a record that has just been accepted, if it needs them.
    pub(in crate::orders) fn watch_for_double(&mut self, serial: Serial) {
        let Some(record) = self.ledger.get(serial) else { return };
        let has_id = self.rules.capabilities.refuses_repeated_id && record.client_id.is_some();
        let is_sized = record.intent.action == Action::Place && !is_idempotent(&record.intent);
        let was_resent = record.flights.last_departed > record.flights.departed;
        let doubted = record.flights.failed.filter(|_| is_sized && was_resent && !has_id);
        if let Some(failed) = doubted {
            let listed_by = failed + self.rules.listing_lag();
            self.note(serial, |record| record.search.double_listed_by = Some(listed_by));
        }
    }

    /// Takes in the orders that fit an accepted record, from a search that `began` then.
    pub(super) fn look_for_double(&mut self, serial: Serial, listed: &[Receipt], began: Tick) {
        let Some(record) = self.ledger.get(serial) else { return };
        let Some(listed_by) = record.search.double_listed_by else { return };
        let is_unowned = |it: &&Receipt| {
            !it.status.is_void() && it.order_id.as_ref().is_some_and(|id| self.owner(id).is_none())
        };
        let unowned = listed.iter().filter(is_unowned).count();
        let is_doubled = record.stands() && unowned > self.rivals(serial, record).count();
        if is_doubled {
            self.resolved(&record.clone(), Resolution::Doubled);
        }
        if is_doubled || began >= listed_by {
            self.note(serial, |record| record.search.double_listed_by = None);
        }
    }
}
