//! What one daemon knows at the start of a sync.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::Context;
use mamori_core::lease::{self, Lease};
use mamori_core::notice::{Incident, Kind};

use crate::fold::StoredFold;
use crate::local::LocalIncident;
use crate::moment::Moment;
use crate::settings::AlertSettings;

pub(crate) struct View<'a> {
    pub daemon: &'a str,
    pub context: &'a Context,
    pub settings: &'a AlertSettings,
    /// By the database's clock.
    pub now: Timestamp,
    /// By its own clocks.
    pub moment: Moment,
    /// The news of orders that each daemon has stored as waiting.
    pub folds: Vec<StoredFold>,
    /// Every daemon with a lease, this one too.
    pub peers: BTreeMap<String, Peer>,
    /// Whether the store has worked for long enough that a silence is the other's.
    pub judges_others: bool,
    /// How long it has been awake and in touch with the store.
    pub in_touch_for: Duration,
    pub local_incidents: Vec<LocalIncident>,
    /// The brokers that it has heard from.
    pub brokers: BTreeSet<String>,
    /// The brokers, or endpoints of them, that fail here or have only just stopped.
    pub failing: BTreeSet<(String, Option<String>)>,
    /// The kinds of notice that it has a destination for.
    pub wanted: BTreeSet<Kind>,
    /// The ids of the shared notices that it has sent.
    pub delivered: BTreeSet<String>,
}

pub(crate) struct Peer {
    pub lease: Lease,
    /// Its machine's name, unless it stopped cleanly.
    pub running_on: Option<String>,
}

impl View<'_> {
    pub fn others_folds(&self) -> impl Iterator<Item = &StoredFold> {
        self.folds.iter().filter(|stored| stored.daemon != self.daemon)
    }

    /// Whether another daemon has said nothing for `wait`, and for longer than its lease.
    pub fn is_silent(&self, daemon: &str) -> bool {
        let limit = self.settings.wait.max(lease::TERM);
        self.judges_others
            && daemon != self.daemon
            && self.peers.get(daemon).is_none_or(|peer| peer.lease.age(self.now) > limit)
    }

    /// Whether a daemon runs, and its lease does.
    pub fn is_alive(&self, daemon: &str) -> bool {
        let holds = |peer: &Peer| peer.lease.age(self.now) <= lease::TERM;
        daemon == self.daemon
            || self.peers.get(daemon).is_some_and(|peer| peer.running_on.is_some() && holds(peer))
    }

    /// Whether all that failed in `incident` works from here.
    pub fn sees_working(&self, incident: &Incident) -> bool {
        incident.brokers.iter().all(|broker| {
            let is_failing = |endpoint| self.failing.contains(&(broker.clone(), endpoint));
            self.brokers.contains(broker)
                && !is_failing(None)
                && !is_failing(incident.endpoint.clone())
        })
    }
}
