//! The alerts' rows. They are written in the background, so a store that fails stops nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use mamori_core::Context;
use mamori_core::store::{
    Document, Query, Row, Store, StoreError, Swap, WriteBehind, bounded, readable,
};

/// The most rows that wait for a failed store.
const MOST_ROWS: usize = 4096;
/// The owner of the rows in a store that is not shared.
const LOCAL: &str = "local";

pub(crate) struct AlertStore {
    store: Arc<dyn Store>,
    /// Owns the rows, so that daemons that share a store take up only their own.
    pub daemon: String,
    buffer: WriteBehind,
    /// Whether writing has begun.
    open: AtomicBool,
}

/// Rows that are queued for the store in one step.
#[derive(Default)]
pub(crate) struct Batch(Vec<Row>);

impl Batch {
    pub fn add(&mut self, document: &impl Document) {
        match document.to_row() {
            Ok(row) => self.0.push(row),
            Err(error) => tracing::error!(%error, "an alert cannot be stored"),
        }
    }
}

impl AlertStore {
    pub fn new(store: Arc<dyn Store>, context: &Context) -> Self {
        let daemon = if store.is_shared() { context.daemon_id() } else { LOCAL.to_owned() };
        let buffer = WriteBehind::new(store.clone(), MOST_ROWS);
        Self { store, daemon, buffer, open: AtomicBool::new(false) }
    }

    /// Queues rows of this daemon's own. The time is their revision, so that another daemon's
    /// swap notices the change.
    pub fn write(&self, Batch(rows): Batch, now: Timestamp) {
        if !rows.is_empty() {
            let revision = now.as_microsecond();
            self.buffer.put_all(rows.into_iter().map(|row| self.own(Row { revision, ..row })));
        }
    }

    /// Queues a change to another daemon's row, which is dropped if that row has changed.
    pub fn swap(&self, swap: Swap) {
        self.buffer.swap(Swap { row: self.own(swap.row), ..swap });
    }

    fn own(&self, mut row: Row) -> Row {
        row.index.owner.clone_from(&self.daemon);
        row
    }

    /// The matching documents, without any that are damaged.
    pub async fn read<D: Document>(&self, query: Query) -> Result<Vec<D>, StoreError> {
        bounded(self.store.load(query)).await
    }

    /// The row of one document.
    pub async fn row<D: Document>(&self, id: &str) -> Result<Option<Row>, StoreError> {
        Ok(bounded(self.store.list(D::KIND, Query::id(id))).await?.pop())
    }

    /// The open documents that this daemon answers for. In a history that was copied into a shared
    /// store, each goes to the first daemon that asks.
    pub async fn take_own<D: Document>(&self, now: Timestamp) -> Result<Vec<D>, StoreError> {
        let open = Query { open: true, ..Query::default() };
        let mut rows = bounded(self.store.list(D::KIND, open)).await?;
        if self.is_shared() {
            rows.retain(|row| [LOCAL, &self.daemon].contains(&row.index.owner.as_str()));
            let take = |row: &Row| {
                let revision = now.as_microsecond().max(row.revision.saturating_add(1));
                Swap { row: self.own(Row { revision, ..row.clone() }), expected: row.revision }
            };
            let copied = rows.iter().filter(|row| row.index.owner == LOCAL);
            let swaps: Vec<_> = copied.map(take).collect();
            if !swaps.is_empty() {
                let taken = bounded(self.store.swap(swaps)).await?;
                rows.retain(|row| taken.iter().all(|other| other.index.id != row.index.id));
            }
        }
        Ok(readable(&rows))
    }

    /// Writes a document now, apart from the batches.
    pub async fn save(&self, document: impl Document) -> Result<(), StoreError> {
        bounded(self.store.save(&[document])).await
    }

    /// Writes a document that takes its key from the row `last`. False if another has taken it.
    pub async fn replace(&self, new: &impl Document, last: String) -> Result<bool, StoreError> {
        Ok(bounded(self.store.claim_for(new, Some(last))).await?.is_none())
    }

    pub async fn now(&self) -> Result<Option<Timestamp>, StoreError> {
        bounded(self.store.now()).await
    }

    pub fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    /// The documents that the store does not have yet.
    pub fn unwritten<D: Document>(&self) -> Vec<D> {
        readable(&self.buffer.pending(D::KIND))
    }

    /// Whether no change to this document waits for the store.
    pub fn is_written<D: Document>(&self, id: &str) -> bool {
        self.buffer.get(D::KIND, id).is_none()
    }

    /// Lets writing begin.
    pub fn open(&self) {
        self.open.store(true, Ordering::Release);
    }

    pub fn is_open(&self) -> bool {
        self.open.load(Ordering::Acquire)
    }

    pub fn is_failing(&self) -> bool {
        self.buffer.is_failing()
    }

    /// Writes all that waits, and says whether it could.
    pub async fn flush(&self) -> bool {
        if !self.is_open() {
            return false;
        }
        let was_failing = self.is_failing();
        // A conflict needs no answer: the row's owner has written it, and knows best.
        let result = self.buffer.flush().await;
        if let Err(error) = &result
            && !was_failing
        {
            tracing::warn!(%error, "notices are kept in memory until the store works again");
        }
        result.is_ok()
    }

    pub async fn wait_for_work(&self) {
        self.buffer.wait_for_work().await;
    }
}
