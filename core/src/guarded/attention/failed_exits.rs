//! The exits that were never placed: listing them, and a person's word that one has been seen to.

use jiff::Timestamp;
use mamori_machine::orders::StoredOrder;
use mamori_model::OpenExit;
use parking_lot::MutexGuard;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::failure::{COUNTS_FOR, Failure, MOST_KEPT};
use super::failures::RecentFailures;
use super::streaks::Streak;
use crate::clock::before;
use crate::guarded::Inner;
use crate::store::{Document, Index, Query, StoreError};

/// The most rows of each kind that a start reads. Many are of failures that are over.
const MOST_RESTORED: usize = 5 * MOST_KEPT;

/// A failed exit that a person has seen to. It is stored so that a restart does not list it again.
#[derive(Serialize, Deserialize)]
struct Dismissal {
    /// The exit's id in the journal.
    id: String,
    broker: String,
    /// When it was dismissed.
    at: Timestamp,
}

impl Document for Dismissal {
    const KIND: &'static str = "dismissed-exit";

    fn index(&self) -> Index {
        Index { id: self.id.clone(), owner: self.broker.clone(), at: self.at, ..Index::default() }
    }
}

impl Inner {
    /// Takes note of a record as it now stands, in case it has failed or makes up for a failure.
    pub(in crate::guarded) fn note_failure(&self, order: &StoredOrder) {
        let admitted = self.moment(Instant::now()).recall(order.columns().at).tick;
        // Saves are queued under the lock, so that they keep their order.
        let mut failures = self.failures.lock();
        failures.note(order, admitted, |failure| self.save_later(failure));
        if let Some(streak) = failures.streaks.note(order) {
            self.save_later(streak);
        }
    }

    /// The failed exits that need a person, the oldest first.
    pub(in crate::guarded) fn failed_exits(&self) -> Vec<OpenExit> {
        self.review_failures().failed_exits(self.clock.now())
    }

    /// Holds the failed exits against the positions as last known.
    pub(in crate::guarded) fn review_failures(&self) -> MutexGuard<'_, RecentFailures> {
        let holdings = self.holdings.dated_view(self.moment(Instant::now()));
        let mut failures = self.failures.lock();
        // Positions that may not show an entry yet cannot say that there is nothing to close.
        failures.review(|symbol| holdings.as_ref().filter(|_| !self.holdings.may_trail(symbol)));
        failures
    }

    /// Says whether the failed exit with this id needed a person, which it no longer does.
    pub(in crate::guarded) fn dismiss_failed_exit(&self, id: &str) -> bool {
        let needed = self.failures.lock().dismiss(id);
        if needed {
            let (id, broker) = (id.to_owned(), self.name.to_string());
            self.save_later(&Dismissal { id, broker, at: self.clock.now() });
        }
        needed
    }

    /// Takes up the failures of earlier runs. The `latest` orders, the newest first, add what a
    /// kill kept from being saved.
    pub(in crate::guarded) async fn restore_failures(
        &self,
        latest: &[StoredOrder],
    ) -> Result<(), StoreError> {
        let (store, since) = (&self.journal.store, Some(before(self.clock.now(), COUNTS_FOR)));
        let recent = Query { since, limit: Some(MOST_RESTORED), ..Query::owner(&self.name) };
        let exits: Vec<Failure> = store.load(recent.clone()).await?;
        let streaks: Vec<Streak> = store.load(recent.clone()).await?;
        let dismissals: Vec<Dismissal> = store.load(recent).await?;
        let now = self.moment(Instant::now());
        let admitted = |at| now.recall(at).tick;
        let mut failures = self.failures.lock();
        for mut failure in exits.into_iter().rev() {
            failure.admitted = admitted(failure.shown.since);
            failures.keep(failure);
        }
        streaks.into_iter().for_each(|streak| failures.streaks.restore(streak));
        // Only the clock gives these their order, and it may have been set. So they are kept apart,
        // and end no failure that was saved.
        let mut replayed = RecentFailures::default();
        for order in latest.iter().rev() {
            replayed.note(order, admitted(order.columns().at), |_| ());
            failures.streaks.note(order).into_iter().for_each(|streak| self.save_later(streak));
        }
        failures.add_unsaved(replayed, |failure| self.save_later(failure));
        for Dismissal { id, .. } in dismissals {
            failures.dismiss(&id);
        }
        Ok(())
    }
}
