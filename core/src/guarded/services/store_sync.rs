//! Keeping what is known of services across restarts, and sharing it between daemons.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use jiff::Timestamp;
use mamori_machine::services::{REVIEW_EVERY, SavedService};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

use super::Shared;
use crate::store::{Document, Index, Query, StoreError, bounded};

/// How often routine changes are saved, unless other daemons wait for them.
const SAVE_EVERY: Duration = Duration::from_mins(1);
/// The longest that a stop waits for the store.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

/// One daemon's services.
#[derive(Serialize, Deserialize)]
struct StoredServices {
    daemon: String,
    at: Timestamp,
    services: Vec<SavedService>,
}

impl Document for StoredServices {
    const KIND: &'static str = "services";

    fn index(&self) -> Index {
        let (id, owner) = (self.daemon.clone(), self.daemon.clone());
        Index { id, owner, at: self.at, ..Index::default() }
    }
}

impl Shared {
    /// A store that fails is the journal's to report, so each step here is simply tried again.
    pub(super) async fn sync_loop(self: Arc<Self>) {
        while bounded(self.restore()).await.is_err() {
            sleep(REVIEW_EVERY).await;
        }
        let is_shared = self.journal.store.is_shared();
        let mut saved = self.machine.lock().saved();
        let mut saved_at = Instant::now();
        loop {
            if is_shared {
                let _ = bounded(self.read_other_daemons()).await;
            }
            sleep(REVIEW_EVERY).await;
            let has_news = self.has_news.swap(false, Ordering::Relaxed);
            if !(has_news || is_shared || saved_at.elapsed() >= SAVE_EVERY) {
                continue;
            }
            let services = self.machine.lock().saved();
            let is_saved = services == saved && !has_news;
            if is_saved || bounded(self.save(services.clone())).await.is_ok() {
                saved = services;
                saved_at = Instant::now();
            }
        }
    }

    pub(super) async fn save_at_stop(&self) {
        let services = self.machine.lock().saved();
        if self.restored.load(Ordering::Acquire) && !services.is_empty() {
            let _ = timeout(STOP_TIMEOUT, self.save(services)).await;
        }
    }

    async fn restore(&self) -> Result<(), StoreError> {
        let query = Query::id(&self.journal.daemon);
        if let Some(stored) = self.journal.store.load_one::<StoredServices>(query).await? {
            let topics = self.machine.lock().restore(stored.services, self.now());
            self.tell(topics);
        }
        self.restored.store(true, Ordering::Release);
        Ok(())
    }

    async fn read_other_daemons(&self) -> Result<(), StoreError> {
        let all = self.journal.store.load::<StoredServices>(Query::default()).await?;
        for theirs in all.iter().filter(|stored| stored.daemon != *self.journal.daemon) {
            let topics = self.machine.lock().heard_elsewhere(&theirs.services);
            self.tell(topics);
        }
        Ok(())
    }

    async fn save(&self, services: Vec<SavedService>) -> Result<(), StoreError> {
        let daemon = self.journal.daemon.to_string();
        self.journal.store.save(&[StoredServices { daemon, at: self.clock.now(), services }]).await
    }
}
