//! Keeping the ledger and the store in step: after a start, after an outage, and between daemons.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep, timeout};

use super::{Broker, Inner};
use crate::lease;
use crate::orders::{Halt, OrderRecord, OrderState, Takeover};
use crate::store::{Query, StoreError};

/// An outcome is saved as told only after its reply has had time to leave. A crash before that
/// costs a search; the other way round it could cost a second order.
const FLUSH_DELAY: Duration = Duration::from_millis(1);
const LOCAL_RENEWAL: Duration = Duration::from_secs(30);
const RETRY_EVERY: Duration = Duration::from_secs(1);
/// After an outage of a shared store, the others need time to renew before they are judged dead.
const GRACE_AFTER_OUTAGE: Duration = Duration::from_secs(10);

impl Broker {
    /// Stops entries until [`Self::resume`], across restarts. If the store fails, the halt holds
    /// all the same, and is saved when it can be.
    pub async fn halt(&self, reason: &str) -> Result<(), StoreError> {
        self.inner.set_halt(Some(reason.to_owned())).await
    }

    /// Lifts a halt.
    pub async fn resume(&self) -> Result<(), StoreError> {
        self.inner.set_halt(None).await
    }
}

impl Inner {
    pub(super) fn record(&self, id: &str) -> Option<OrderRecord> {
        self.ledger.lock().get(id).cloned()
    }

    pub(super) fn change<R>(
        &self,
        id: &str,
        change: impl FnOnce(&mut OrderRecord) -> R,
    ) -> Option<R> {
        let result = self.ledger.lock().change(id, self.clock.now(), change);
        self.ledger_moved();
        result
    }

    pub(super) fn ledger_moved(&self) {
        self.ledger_changed.notify_waiters();
        self.flush_wanted.notify_one();
        self.sweep_wanted.notify_one();
    }

    /// Claims a new record in the store. False if another write holds its key.
    pub(super) async fn claim(
        &self,
        record: &OrderRecord,
        mut yielding: Option<String>,
    ) -> Result<bool, StoreError> {
        self.sweep_wanted.notify_one();
        while let Some(holder) = self.journal.store.claim_for(record, yielding.clone()).await? {
            let id = holder.id.clone();
            if id == record.id || yielding.as_ref() == Some(&id) {
                return Err(StoreError(format!("the store refused order {}", record.id)));
            }
            self.take_in(holder);
            // Memory may know that the holder came to nothing before the store does.
            if self.record(&id).is_some_and(|holder| holder.may_be_live()) {
                return Ok(false);
            }
            yielding = Some(id);
        }
        Ok(true)
    }

    /// Reads what memory needs to judge `new`.
    pub(super) async fn catch_up(&self, new: &OrderRecord) -> Result<(), StoreError> {
        let store = &self.journal.store;
        let news = async { if store.is_shared() { self.synchronise().await } else { Ok(()) } };
        let holder = async {
            let Some(key) = new.key.as_deref().map(OrderRecord::claim_of_key) else {
                return Ok(None);
            };
            store
                .load_one::<OrderRecord>(Query { key: Some(key), ..Query::owner(&self.name) })
                .await
        };
        // Asked together, so that they queue for the store once.
        let ((), mut holder) = tokio::try_join!(news, holder)?;
        while let Some(record) = holder.take() {
            // The order may have turned up under a write that had already given up the key.
            let earlier = record.succeeds.clone().filter(|_| record.receipt().is_none());
            self.take_in(record);
            if let Some(earlier) = earlier {
                holder = store.load_one(Query::id(&earlier)).await?;
            }
        }
        Ok(())
    }

    /// Reads the halt and the open records, and what became of those that are open no more.
    pub(super) async fn synchronise(&self) -> Result<(), StoreError> {
        let store = &self.journal.store;
        let held_before = self.halt.lock().clone();
        let (halt, open) = tokio::try_join!(
            store.load_one::<Halt>(Query::id(&self.name)),
            store.load::<OrderRecord>(Query { open: true, ..Query::owner(&self.name) }),
        )?;
        {
            let mut held = self.halt.lock();
            if held.saved && *held == held_before {
                held.halt = halt.unwrap_or_default();
            }
        }
        let vanished: Vec<_> = {
            let ledger = self.ledger.lock();
            let sending_here = |record: &OrderRecord| {
                record.state == OrderState::Sending && self.journal.is_ours(&record.daemon)
            };
            let missing = |record: &&OrderRecord| {
                !sending_here(record) && !open.iter().any(|stored| stored.id == record.id)
            };
            ledger.open().iter().filter(missing).map(|record| record.id.clone()).collect()
        };
        let restored = self.restored.load(Ordering::Acquire);
        for record in open {
            // An open record of ours that memory lacks has closed since the store was read.
            if !(restored
                && self.journal.is_ours(&record.daemon)
                && self.record(&record.id).is_none())
            {
                self.take_in(record);
            }
        }
        let closed = try_join_all(vanished.iter().map(|id| store.load_one(Query::id(id)))).await?;
        closed.into_iter().flatten().for_each(|record| self.take_in(record));
        Ok(())
    }

    /// An open record of ours that only the store knows is left from an earlier run.
    fn take_in(&self, stored: OrderRecord) {
        let (id, ours) = (stored.id.clone(), self.journal.is_ours(&stored.daemon));
        let mut ledger = self.ledger.lock();
        if ledger.merge(stored) && ours {
            ledger.inherit(&id, &self.journal.daemon, self.clock.now(), Instant::now());
            self.sweep_wanted.notify_one();
        }
    }

    /// Saves what has changed.
    pub(super) async fn flush(&self) {
        if let Err(error) = self.save_changes().await {
            self.journal.failed(&error);
        }
    }

    async fn save_changes(&self) -> Result<(), StoreError> {
        // One at a time, so that an older revision never lands on a newer one.
        let _turn = self.saving.lock().await;
        let records: Vec<_> = self.ledger.lock().unsaved().cloned().collect();
        if !records.is_empty() {
            self.journal.store.save(&records).await?;
            self.ledger.lock().saved(&records);
        }
        let held = self.halt.lock().clone();
        if !held.saved {
            self.journal.store.save(std::slice::from_ref(&held.halt)).await?;
            let mut now_held = self.halt.lock();
            now_held.saved |= *now_held == held;
        }
        Ok(())
    }

    async fn set_halt(&self, reason: Option<String>) -> Result<(), StoreError> {
        tracing::warn!(broker = %self.name, reason, "{}", if reason.is_some() { "halted" } else { "resumed" });
        let halt = Halt { broker: self.name.to_string(), reason, at: self.clock.now() };
        *self.halt.lock() = HeldHalt { halt, saved: false };
        self.save_changes().await.inspect_err(|error| self.journal.failed(error))
    }

    pub(super) async fn keep_saving(self: Arc<Self>) {
        loop {
            self.flush_wanted.notified().await;
            sleep(FLUSH_DELAY).await;
            // While the journal is down, `keep_in_touch` saves as soon as it can.
            if self.journal.trouble().is_none() {
                self.flush().await;
            }
        }
    }

    /// Proves that the store can be written, and brings memory and the store level.
    pub(super) async fn touch_store(&self) {
        let touch = async {
            self.journal.renew(self.clock.now()).await?;
            if self.journal.store.is_shared() || !self.restored.load(Ordering::Acquire) {
                self.synchronise().await?;
                self.restored.store(true, Ordering::Release);
            }
            if self.journal.trouble().is_some() {
                self.save_changes().await?;
            }
            Ok(())
        };
        let silent = || Err(StoreError("the store did not answer in time".to_owned()));
        match timeout(GRACE_AFTER_OUTAGE, touch).await.unwrap_or_else(|_| silent()) {
            Ok(()) => self.journal.works(),
            Err(error) => self.journal.failed(&error),
        }
    }

    pub(super) async fn keep_in_touch(self: Arc<Self>) {
        let shared = self.journal.store.is_shared();
        let mut working_since = Instant::now();
        loop {
            let broke = self.journal.broke.notified();
            let down =
                || self.journal.trouble().is_some() || !self.restored.load(Ordering::Acquire);
            if !down() {
                let _ = timeout(if shared { lease::RENEWAL } else { LOCAL_RENEWAL }, broke).await;
            }
            if down() {
                sleep(RETRY_EVERY).await;
                working_since = Instant::now();
            }
            self.touch_store().await;
            if shared && working_since.elapsed() >= GRACE_AFTER_OUTAGE {
                let _ = self.take_over().await;
            }
        }
    }

    /// Takes on the open records of daemons that have died.
    async fn take_over(&self) -> Result<(), StoreError> {
        let theirs = |record: &&OrderRecord| !self.journal.is_ours(&record.daemon);
        let records: Vec<_> = self.ledger.lock().open().iter().filter(theirs).cloned().collect();
        for record in records {
            let (by, at) = (self.journal.daemon.to_string(), self.clock.now());
            if !self.journal.is_dead(&record.daemon, at).await? {
                continue;
            }
            let takeover = Takeover { order: record.id.clone(), revision: record.revision, by, at };
            let winner = self.journal.store.claim_for(&takeover, None).await?.map(|other| other.by);
            let free = match winner {
                None => true,
                Some(other) => other == takeover.by || self.journal.is_dead(&other, at).await?,
            };
            if free {
                tracing::warn!(broker = %self.name, id = record.id, from = record.daemon, "taking over an order");
                self.change(&record.id, |record| record.inherited = true);
                self.ledger.lock().inherit(&record.id, &takeover.by, at, Instant::now());
            }
        }
        Ok(())
    }
}

/// The halt as this daemon has it.
#[derive(Clone, PartialEq)]
pub(super) struct HeldHalt {
    pub halt: Halt,
    pub saved: bool,
}
