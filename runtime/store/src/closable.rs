//! A store that a daemon can give up while parts of it still run.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::async_trait;
use mamori_core::store::{Changes, Claim, Claimed, Feed, Query, Row, Store, StoreError, Swap};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::Result;

const LOOK_EVERY: Duration = Duration::from_millis(1);

/// Another store, until it is closed. From then on every call fails.
pub struct ClosableStore {
    open: Mutex<Option<Arc<dyn Store>>>,
    is_shared: bool,
}

impl ClosableStore {
    /// Wraps a store that nothing else holds.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { is_shared: store.is_shared(), open: Mutex::new(Some(store)) }
    }

    /// Begins no more calls. It waits up to `limit` for those under way, and for the file or the
    /// connection to close.
    pub async fn close(&self, limit: Duration) {
        let Some(store) = self.open.lock().take() else { return };
        let closing = tokio::spawn(async move {
            while Arc::strong_count(&store) > 1 {
                sleep(LOOK_EVERY).await;
            }
            // Dropping a store blocks until its queued writes are made.
            let _ = spawn_blocking(move || drop(store)).await;
        });
        let _ = timeout(limit, closing).await;
    }

    fn store(&self) -> Result<Arc<dyn Store>> {
        let closed = || StoreError("this process has handed the store to a newer one".to_owned());
        self.open.lock().clone().ok_or_else(closed)
    }
}

#[async_trait]
impl Store for ClosableStore {
    async fn claim(&self, claim: Claim) -> Result<Claimed> {
        self.store()?.claim(claim).await
    }

    async fn put(&self, rows: Vec<Row>) -> Result<()> {
        self.store()?.put(rows).await
    }

    async fn swap(&self, swaps: Vec<Swap>) -> Result<Vec<Row>> {
        self.store()?.swap(swaps).await
    }

    async fn list(&self, kind: &str, query: Query) -> Result<Vec<Row>> {
        self.store()?.list(kind, query).await
    }

    async fn prune(&self, before: Timestamp) -> Result<u64> {
        self.store()?.prune(before).await
    }

    async fn kinds(&self) -> Result<Vec<String>> {
        self.store()?.kinds().await
    }

    async fn changes(&self, feed: Feed) -> Result<Changes> {
        self.store()?.changes(feed).await
    }

    async fn cursor(&self) -> Result<i64> {
        self.store()?.cursor().await
    }

    async fn now(&self) -> Result<Option<Timestamp>> {
        self.store()?.now().await
    }

    fn is_shared(&self) -> bool {
        self.is_shared
    }
}

#[cfg(test)]
mod tests {
    use mamori_core::store::MemoryStore;

    use super::*;

    #[tokio::test]
    async fn a_closed_store_is_let_go_and_takes_no_call() {
        let inner = Arc::new(MemoryStore::default());
        let held = Arc::downgrade(&inner);
        let store = ClosableStore::new(inner);
        assert_eq!(store.put(Vec::new()).await, Ok(()));
        store.close(Duration::from_secs(60)).await;
        assert!(held.upgrade().is_none());
        assert!(store.put(Vec::new()).await.is_err());
    }
}
