//! The history of exits that the broker accepted and then rejected. Their records still say
//! `accepted`, which is what their bots were told.

use mamori_machine::exits::StoredExit;

use crate::Broker;
use crate::status::{HistoryQuery, OrderRecord};
use crate::store::{Query, StoreError};

const REJECTED: &str = "state rejected";
/// Only this many of the latest are looked at.
const MOST: usize = 10_000;

/// What the store finds such an exit by.
pub(super) fn state_column(exit: &StoredExit) -> Option<String> {
    exit.was_rejected().then(|| REJECTED.to_owned())
}

impl Broker {
    /// [`Self::history`], of the exits that were rejected after they were accepted.
    pub async fn rejected_later(
        &self,
        query: HistoryQuery,
    ) -> Result<Vec<OrderRecord>, StoreError> {
        let (reference, limit) = (Some(REJECTED.to_owned()), Some(MOST));
        let rejected = Query { reference, limit, ..Query::owner(&self.inner.name) };
        let mut found = Vec::new();
        for exit in self.inner.journal.store.load::<StoredExit>(rejected).await? {
            if query.limit.is_some_and(|limit| found.len() >= limit) {
                break;
            }
            let (id, state) = (Some(exit.order.id), Some("accepted"));
            found.extend(self.history(HistoryQuery { id, state, ..query.clone() }).await?);
        }
        Ok(found)
    }
}
