//! The exits that were never placed: listing them, and a person's word that one has been seen to.

use jiff::Timestamp;
use mamori_machine::orders::StoredOrder;
use mamori_model::OpenExit;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::guarded::Inner;
use crate::store::{Document, Index, Query, StoreError};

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
        self.failures.lock().note(order, admitted);
    }

    /// The failed exits that need a person, the oldest first.
    pub(in crate::guarded) fn failed_exits(&self) -> Vec<OpenExit> {
        let now = self.moment(Instant::now());
        let holdings = self.holdings.dated_view(now);
        // Positions that may not show an entry yet cannot say that there is nothing to close.
        let shown =
            |symbol: Option<&str>| holdings.as_ref().filter(|_| !self.holdings.may_trail(symbol));
        self.failures.lock().failed_exits(shown, now.wall)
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

    /// Reads which of the failed exits of earlier runs have been seen to.
    pub(in crate::guarded) async fn restore_dismissals(&self) -> Result<(), StoreError> {
        let Some(since) = self.failed_exits().first().map(|exit| exit.since) else { return Ok(()) };
        let query = Query { since: Some(since), ..Query::owner(&self.name) };
        for Dismissal { id, .. } in self.journal.store.load(query).await? {
            self.failures.lock().dismiss(&id);
        }
        Ok(())
    }
}
