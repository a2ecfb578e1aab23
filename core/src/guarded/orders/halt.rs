//! A person's word on whether a broker may take entries, from anyone or from one service.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use mamori_machine::services::{MOST_SERVICES, service_key};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::OrderDriver;
use crate::guarded::Broker;
use crate::store::{Document, Index, Query, Row, Store, StoreError, Swap, WriteBehind};

/// The kind of a service's halt. Under [`Halt::KIND`], an older daemon on the same store would
/// take it for the broker's.
pub(super) const SERVICE_HALT: &str = "service-halt";

impl Broker {
    /// Stops entries until [`Self::resume`], across restarts. If the store fails, the halt holds
    /// all the same, and is saved when it can be.
    pub async fn halt(&self, reason: &str) -> Result<(), StoreError> {
        tracing::warn!(broker = self.name(), reason, "halted");
        self.set_halt(None, Some(reason)).await
    }

    /// Lifts a halt. A service that was halted by name stays halted.
    pub async fn resume(&self) -> Result<(), StoreError> {
        tracing::warn!(broker = self.name(), "resumed");
        self.set_halt(None, None).await
    }

    /// [`Self::halt`] for the entries of one service, whose name may be in any letter case.
    pub async fn halt_service(&self, service: &str, reason: &str) -> Result<(), StoreError> {
        tracing::warn!(broker = self.name(), service, reason, "halted");
        self.set_halt(Some(service), Some(reason)).await
    }

    /// Lifts the halt of one service.
    pub async fn resume_service(&self, service: &str) -> Result<(), StoreError> {
        tracing::warn!(broker = self.name(), service, "resumed");
        self.set_halt(Some(service), None).await
    }

    /// Why this service or, given none, the whole broker is halted, if it is.
    pub fn halt_reason(&self, service: Option<&str>) -> Option<String> {
        let orders = &self.inner.orders;
        service.map_or_else(|| orders.halt_reason(), |service| orders.service_halt(service))
    }

    async fn set_halt(
        &self,
        service: Option<&str>,
        reason: Option<&str>,
    ) -> Result<(), StoreError> {
        let inner = &self.inner;
        let halt = Halt {
            broker: self.name().to_owned(),
            service: service.map(|name| service_key(name).into_owned()),
            reason: reason.map(str::to_owned),
            at: inner.clock.now(),
        };
        inner.orders.halt.set(halt, inner.random.bits().cast_signed())?;
        inner.flush().await
    }
}

impl OrderDriver {
    pub fn service_halt(&self, service: &str) -> Option<String> {
        self.halt.services.lock().get(&*service_key(service))?.reason()
    }

    /// Each service that is halted, with the reason.
    pub fn service_halts(&self) -> Vec<(String, String)> {
        let switches = self.halt.services.lock();
        switches.iter().filter_map(|(name, it)| Some((name.clone(), it.reason()?))).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Halt {
    broker: String,
    /// The [`service_key`] of the one service that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    service: Option<String>,
    /// `None` once it has been resumed.
    reason: Option<String>,
    at: Timestamp,
}

impl Document for Halt {
    const KIND: &'static str = "halt";

    fn index(&self) -> Index {
        let owner = self.broker.clone();
        let id = self.service.as_ref().map_or(owner.clone(), |name| format!("{owner}/{name}"));
        Index { id, owner, at: self.at, open: self.reason.is_some(), ..Index::default() }
    }
}

/// One broker's halts, as this daemon has them.
pub(super) struct Halts {
    store: Arc<dyn Store>,
    broker: HaltSwitch,
    services: Mutex<BTreeMap<String, Arc<HaltSwitch>>>,
}

impl Halts {
    pub fn new(store: &Arc<dyn Store>) -> Self {
        Self { store: store.clone(), broker: HaltSwitch::new(store), services: Mutex::default() }
    }

    /// Whether a row is a halt.
    pub fn owns(row: &Row) -> bool {
        row.kind == Halt::KIND || row.kind == SERVICE_HALT
    }

    pub fn reason(&self) -> Option<String> {
        self.broker.reason()
    }

    /// The stored halts of a broker.
    pub async fn stored(&self, broker: &str) -> Result<Vec<Row>, StoreError> {
        let mut rows = self.store.list(Halt::KIND, Query::id(broker)).await?;
        let in_force = Query { open: true, ..Query::owner(broker) };
        rows.extend(self.store.list(SERVICE_HALT, in_force).await?);
        Ok(rows)
    }

    pub fn take_in(&self, row: &Row) {
        // The id names the service, even if the body cannot be read.
        let service = row.index.id.strip_prefix(&row.index.owner);
        match service.and_then(|rest| rest.strip_prefix('/')) {
            Some(service) => self.with_service(service, |switch| switch.take_in(row)),
            None => self.broker.take_in(row),
        }
    }

    pub async fn save(&self) -> Result<(), StoreError> {
        self.broker.save().await?;
        let services: Vec<_> = self.services.lock().values().cloned().collect();
        for switch in services {
            switch.save().await?;
        }
        Ok(())
    }

    fn set(&self, halt: Halt, revision: i64) -> Result<(), StoreError> {
        let row = Row { revision, ..halt.to_row()? };
        match &halt.service {
            None => self.broker.set(halt.reason, row),
            Some(service) => {
                let row = Row { kind: SERVICE_HALT.to_owned(), ..row };
                self.with_service(service, |switch| switch.set(halt.reason, row));
            }
        }
        Ok(())
    }

    fn with_service(&self, service: &str, change: impl FnOnce(&HaltSwitch)) {
        let mut switches = self.services.lock();
        if switches.len() >= MOST_SERVICES {
            switches.retain(|_, switch| switch.reason().is_some() || !switch.unsaved.is_empty());
        }
        let new = || Arc::new(HaltSwitch::new(&self.store));
        change(switches.entry(service.to_owned()).or_insert_with(new));
    }
}

/// One halt.
struct HaltSwitch {
    /// The reason, if it is halted, and the revision of the row that says so.
    held: Mutex<(Option<String>, i64)>,
    /// Its own buffer, so that no backlog of orders can push it out.
    unsaved: WriteBehind,
    shared: bool,
    /// A person has halted or resumed it through this daemon.
    was_set: AtomicBool,
}

impl HaltSwitch {
    fn new(store: &Arc<dyn Store>) -> Self {
        let unsaved = WriteBehind::new(store.clone(), 1);
        Self { held: Mutex::default(), unsaved, shared: store.is_shared(), was_set: false.into() }
    }

    fn reason(&self) -> Option<String> {
        self.held.lock().0.clone()
    }

    fn set(&self, reason: Option<String>, row: Row) {
        let mut held = self.held.lock();
        self.was_set.store(true, Ordering::Relaxed);
        let (_, expected) = std::mem::replace(&mut *held, (reason, row.revision));
        self.unsaved.swap(Swap { row, expected });
    }

    /// Takes the stored word, unless a later one of ours waits to be saved.
    fn take_in(&self, row: &Row) {
        // The column says whether it is halted, even if the reason cannot be read.
        let reason = Halt::from_row(row).ok().and_then(|halt| halt.reason);
        let reason =
            row.index.open.then(|| reason.unwrap_or_else(|| "reason unreadable".to_owned()));
        let mut held = self.held.lock();
        // A slow read can bring a row that ours has replaced, and only a shared store is read
        // again.
        let is_replaced = !self.shared && self.was_set.load(Ordering::Relaxed);
        if self.unsaved.is_empty() && !is_replaced {
            *held = (reason, row.revision);
        }
    }

    /// A resume that was kept from the store must not lift a halt that another daemon made later.
    async fn save(&self) -> Result<(), StoreError> {
        while let Some(conflict) = self.unsaved.flush().await?.pop() {
            let (ours, theirs) = (conflict.ours, conflict.theirs);
            if self.shared && !ours.index.open && theirs.index.at > ours.index.at {
                self.take_in(&theirs);
            } else if self.held.lock().1 == ours.revision {
                self.unsaved.swap(Swap { row: ours, expected: theirs.revision });
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::MemoryStore;

    #[tokio::test]
    async fn a_read_that_began_before_a_resume_does_not_bring_the_halt_back() {
        let halts = Halts::new(&(Arc::new(MemoryStore::default()) as Arc<dyn Store>));
        let resumed = Halt { broker: "us".into(), ..Halt::default() };
        let halted = Halt { reason: Some("a drill".into()), ..resumed.clone() };
        halts.set(resumed, 1).unwrap();
        halts.save().await.unwrap();
        halts.take_in(&halted.to_row().unwrap());
        assert_eq!(halts.reason(), None);
    }
}
