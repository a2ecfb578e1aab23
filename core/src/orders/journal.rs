//! The store as the guard sees it: working or not, with one notice for each change.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, Semaphore};

use crate::event::{Event, Observer, Unobserved};
use crate::lease::{self, Lease};
use crate::notice::Topic;
use crate::store::{Document, Index, MemoryStore, Query, Store, StoreError};

/// How many entries use a shared store at once: enough to keep its one connection busy.
const TURNS: usize = 2;

/// Where every broker of one daemon keeps its orders.
#[derive(Clone)]
pub struct Journal {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) daemon: Arc<str>,
    /// Wakes its waiters when the journal stops working.
    pub(crate) broke: Arc<Notify>,
    /// The entries' turns at a shared store.
    pub(crate) turns: Arc<Semaphore>,
    observer: Arc<dyn Observer>,
    trouble: Arc<Mutex<Option<StoreError>>>,
}

impl Default for Journal {
    /// A journal in memory, which forgets everything at a restart.
    fn default() -> Self {
        Self::new(Arc::new(MemoryStore::default()), Arc::new(Unobserved))
    }
}

impl Journal {
    /// A journal in `store`. `observer` hears when it fails and when it works again.
    pub fn new(store: Arc<dyn Store>, observer: Arc<dyn Observer>) -> Self {
        Self {
            store,
            daemon: "local".into(),
            broke: Arc::default(),
            turns: Arc::new(Semaphore::new(TURNS)),
            observer,
            trouble: Arc::default(),
        }
    }

    /// Names this daemon among those that share the store: give it [`crate::Context::daemon_id`].
    pub fn named(self, daemon: &str) -> Self {
        Self { daemon: daemon.into(), ..self }
    }

    /// Why it cannot be written, if it cannot.
    pub fn trouble(&self) -> Option<StoreError> {
        self.trouble.lock().clone()
    }

    pub(crate) fn failed(&self, error: &StoreError) {
        let mut trouble = self.trouble.lock();
        if trouble.replace(error.clone()).is_none() {
            self.broke.notify_waiters();
            tracing::error!(%error, "the journal cannot be written");
            self.observer.observe(Event::Tell(Topic::JournalDown { error: error.to_string() }));
        }
    }

    pub(crate) fn works(&self) {
        let mut trouble = self.trouble.lock();
        if trouble.take().is_some() {
            tracing::info!("the journal can be written again");
            self.observer.observe(Event::Tell(Topic::JournalBack));
        }
    }

    /// Whether this daemon answers for what `daemon` wrote. Only a shared store has any others.
    pub(crate) fn is_ours(&self, daemon: &str) -> bool {
        *self.daemon == *daemon || !self.store.is_shared()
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

/// A survivor's claim to one revision of a dead daemon's order.
#[derive(Serialize, Deserialize)]
pub(crate) struct Takeover {
    pub order: String,
    pub revision: u32,
    pub by: String,
    pub at: Timestamp,
}

impl Document for Takeover {
    const KIND: &'static str = "takeover";

    fn index(&self) -> Index {
        Index { id: format!("{}/{}", self.order, self.revision), at: self.at, ..Index::default() }
    }
}

/// A person's word on whether a broker may take entries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Halt {
    pub broker: String,
    /// `None` once it has been resumed.
    pub reason: Option<String>,
    pub at: Timestamp,
}

impl Document for Halt {
    const KIND: &'static str = "halt";

    fn index(&self) -> Index {
        let (id, owner) = (self.broker.clone(), self.broker.clone());
        Index { id, owner, at: self.at, open: self.reason.is_some(), ..Index::default() }
    }
}
