//! The store as the guard sees it: working or not, with one notice for each change.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::event::{Event, Observer, Unobserved};
use crate::lease::{self, Lease};
use crate::notice::Topic;
use crate::store::{MemoryStore, Query, Store, StoreError};

/// How many entries use a shared store at once. The rest wait here, where an exit can pass them.
const STORE_PERMITS: usize = 64;
/// Stands among the brokers in a journal's troubles. No broker's name has a space.
const STATE_FOLDER: &str = "state folder";

/// Where every broker of one daemon keeps its orders.
#[derive(Clone)]
pub struct Journal {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) daemon: Arc<str>,
    pub(crate) store_permits: Arc<Semaphore>,
    observer: Arc<dyn Observer>,
    /// It is kept by broker, since each has its own changes to save before it may say that the
    /// store works.
    trouble: Arc<Mutex<BTreeMap<Arc<str>, StoreError>>>,
    /// It is held while a change is reported, so that notices keep their order.
    report_order: Arc<Mutex<()>>,
}

impl Journal {
    /// A journal in `store`. `observer` hears when it fails and when it works again.
    pub fn new(store: Arc<dyn Store>, observer: Arc<dyn Observer>) -> Self {
        Self {
            store,
            daemon: "local".into(),
            store_permits: Arc::new(Semaphore::new(STORE_PERMITS)),
            observer,
            trouble: Arc::default(),
            report_order: Arc::default(),
        }
    }

    /// A journal for tests. It forgets every order at a restart.
    pub fn in_memory() -> Self {
        Self::new(Arc::new(MemoryStore::default()), Arc::new(Unobserved))
    }

    /// Names this daemon among those that share the store: give it [`crate::Context::daemon_id`].
    pub fn named(self, daemon: &str) -> Self {
        Self { daemon: daemon.into(), ..self }
    }

    /// Why it cannot be written, if it cannot.
    pub fn trouble(&self) -> Option<StoreError> {
        self.trouble.lock().values().next().cloned()
    }

    /// Says whether the daemon's state folder is in place. While it is not, entries are refused.
    pub fn note_folder(&self, state: Result<(), StoreError>) {
        match state {
            Ok(()) => self.works(STATE_FOLDER),
            Err(error) => self.failed(&STATE_FOLDER.into(), &error),
        }
    }

    pub(crate) fn has_failed_for(&self, broker: &str) -> bool {
        self.trouble.lock().contains_key(broker)
    }

    pub(crate) fn failed(&self, broker: &Arc<str>, error: &StoreError) {
        let _in_order = self.report_order.lock();
        let worked = self.trouble().is_none();
        self.trouble.lock().insert(broker.clone(), error.clone());
        if worked {
            tracing::error!(%error, "the journal cannot be written");
            self.observer.observe(Event::Tell(Topic::JournalDown { error: error.to_string() }));
        }
    }

    pub(crate) fn works(&self, broker: &str) {
        let _in_order = self.report_order.lock();
        let had_failed = self.trouble.lock().remove(broker).is_some();
        if had_failed && self.trouble().is_none() {
            tracing::info!("the journal can be written again");
            self.observer.observe(Event::Tell(Topic::JournalBack));
        }
    }

    /// Renews this daemon's lease, which also shows that the store can be written.
    pub(crate) async fn renew(&self, now: Timestamp) -> Result<(), StoreError> {
        let renewed = self.store.now().await?.unwrap_or(now);
        self.store.save(&[Lease { daemon: self.daemon.to_string(), renewed }]).await
    }

    /// Whether another daemon's lease has run out, by the database's clock.
    pub(crate) async fn is_dead(&self, daemon: &str, now: Timestamp) -> Result<bool, StoreError> {
        let now = self.store.now().await?.unwrap_or(now);
        let lease: Option<Lease> = self.store.load_one(Query::id(daemon)).await?;
        Ok(lease.is_none_or(|lease| lease.age(now) > lease::TERM))
    }
}
