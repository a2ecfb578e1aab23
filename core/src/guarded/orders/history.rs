//! Listing the journal: what the store has, under what memory knows better.

use mamori_machine::orders::{OrderRecord, StoredOrder};

use super::rows::{key_column, state_column};
use crate::guarded::{Broker, Inner};
use crate::store::{Document, Query, StoreError, readable};

/// The most records that are read at a time.
const PAGE: usize = 200;

/// Which of the journal's records to list.
#[derive(Clone, Debug, Default)]
pub struct HistoryQuery {
    /// This one.
    pub id: Option<String>,
    /// The one with this `Idempotency-Key`.
    pub key: Option<String>,
    /// The one that created the order with this id at the broker.
    pub order_id: Option<String>,
    /// Only those whose state has this
    /// [`OrderState::name`](mamori_machine::orders::OrderState::name).
    pub state: Option<&'static str>,
    /// Only those that still bear on other orders, or are still searched for.
    pub open: bool,
    /// Only those that arrived at or after this time.
    pub since: Option<jiff::Timestamp>,
    /// Only those listed after the record with this `at` and `id`: the next page.
    pub after: Option<(jiff::Timestamp, String)>,
    /// At most this many.
    pub limit: Option<usize>,
}

impl Broker {
    /// The orders that are unknown, lapsed or long owed, newest first. It asks only memory.
    pub fn unresolved(&self) -> Vec<OrderRecord> {
        self.inner.orders.ask(|orders| orders.unresolved(self.inner.now()))
    }

    /// Records from the journal, newest first. While the store cannot be read it fails, unless
    /// memory has the whole answer, as it has for the open records.
    pub async fn history(&self, mut query: HistoryQuery) -> Result<Vec<OrderRecord>, StoreError> {
        query.open |= matches!(query.state, Some("sending" | "unknown"));
        let limit = query.limit.unwrap_or(usize::MAX);
        let (mut found, mut size) = (Vec::new(), limit.clamp(1, PAGE));
        loop {
            let page = self.inner.page(&query, size).await?;
            query.after = page.get(size - 1).map(|last| (last.at, last.id.clone()));
            found.extend(page.into_iter().filter(|record| {
                (record.open || !query.open)
                    && query.state.is_none_or(|state| record.state.name() == state)
            }));
            if query.after.is_none() || found.len() >= limit {
                found.truncate(limit);
                self.inner.add_exit_states(&mut found).await;
                return Ok(found);
            }
            size = PAGE;
        }
    }
}

impl Inner {
    /// The next records that may match. Memory may know that one has closed, or changed its state.
    async fn page(
        &self,
        query: &HistoryQuery,
        size: usize,
    ) -> Result<Vec<OrderRecord>, StoreError> {
        let HistoryQuery { id, key, order_id, state, open, since, after, .. } = query;
        let stored = Query {
            id: id.clone(),
            key: key.as_deref().map(key_column),
            reference: order_id.clone().or_else(|| state_column((*state)?)),
            open: *open,
            since: *since,
            after: after.clone(),
            limit: Some(size),
            ..Query::owner(&self.name)
        };
        let (stored, failure) = match self.journal.store.load::<StoredOrder>(stored).await {
            Ok(stored) => (stored, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        let unsaved = readable(&self.orders.unsaved.pending(StoredOrder::KIND));
        let in_range = |found: &str, at| {
            id.as_ref().is_none_or(|id| id == found)
                && Some(at) >= *since
                && after.as_ref().is_none_or(|(last_at, last)| (at, found) < (*last_at, last))
        };
        let now = self.now();
        let mut records = self.orders.ask(|orders| {
            let view = |order| orders.view_stored(order, now);
            let mut known = orders.records(now, in_range);
            known.extend(unsaved.into_iter().map(view).filter(|it| in_range(&it.id, it.at)));
            known.retain(|record| {
                (key.is_none() || *key == record.key)
                    && (order_id.is_none() || order_id.as_deref() == record.order_id())
            });
            known.extend(stored.into_iter().map(view));
            known
        });
        // The sort is stable, so of two copies the one from memory stays.
        records.sort_by(|a, b| (b.at, &b.id).cmp(&(a.at, &a.id)));
        records.dedup_by(|older, newer| older.id == newer.id);
        records.truncate(size);
        let whole = records.len() == size || (*open && self.orders.is_restored());
        failure.filter(|_| !whole).map_or(Ok(records), Err)
    }
}
