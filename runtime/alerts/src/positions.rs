//! Each broker's positions as last known, for the notices of an outage.

use std::collections::{BTreeMap, BTreeSet};

use mamori_core::notice::{Incident, PositionsNote};
use mamori_core::status::Holdings;

#[derive(Default)]
pub(crate) struct KnownPositions {
    by_broker: BTreeMap<String, PositionsNote>,
    /// The brokers whose terms keep their data on this machine.
    local_only: BTreeSet<String>,
}

impl KnownPositions {
    pub fn update(&mut self, broker: &str, holdings: &Holdings) {
        self.by_broker.insert(broker.to_owned(), PositionsNote::of(holdings));
    }

    pub fn forget(&mut self, broker: &str) {
        self.by_broker.remove(broker);
        self.local_only.remove(broker);
    }

    pub fn keep_local(&mut self, broker: &str) {
        self.local_only.insert(broker.to_owned());
    }

    pub fn add_to(&self, incident: &mut Incident) {
        for broker in &incident.brokers {
            let Some(mut note) = self.by_broker.get(broker).cloned() else { continue };
            note.held.take_if(|_| self.local_only.contains(broker));
            incident.positions.insert(broker.clone(), note);
        }
    }
}
