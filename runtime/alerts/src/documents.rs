//! What the alerts keep in the store. Each row is owned by the daemon that wrote it.

use std::time::Duration;

use jiff::Timestamp;
use mamori_core::Cause;
use mamori_core::notice::{Incident, Notice, Topic};
use mamori_core::store::{Document, Index};
use serde::{Deserialize, Serialize};

/// An incident, and what people have been told of it. It is open while it lasts, or while they are
/// owed a recovery.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredIncident {
    pub incident: Incident,
    /// When they last heard that it is down, unless they have since heard that it is over.
    pub told_at: Option<Timestamp>,
    pub alarms: Vec<Cause>,
    pub saved_at: Timestamp,
    /// Its time down that counts towards `wait`, if it lasts and has not been announced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counted: Option<Duration>,
}

impl StoredIncident {
    /// An incident that no run will take up again.
    pub fn closed(mut incident: Incident, now: Timestamp) -> Self {
        incident.ended_at.get_or_insert(now);
        incident.positions.clear();
        Self { incident, told_at: None, alarms: Vec::new(), saved_at: now, counted: None }
    }
}

impl Document for StoredIncident {
    const KIND: &'static str = "incident";

    fn index(&self) -> Index {
        Index {
            id: self.incident.id.clone(),
            at: self.incident.started_at,
            open: self.told_at.is_some() || self.counted.is_some(),
            ..Index::default()
        }
    }
}

/// One notice on its way to one destination.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OutboxEntry {
    pub destination: String,
    /// Its place in the queue, which its time cannot give if the clock is set back.
    pub serial: i64,
    /// Whether this daemon's next run would send it.
    pub waiting: bool,
    pub notice: Notice,
}

impl OutboxEntry {
    /// Whether it says that the destination with this name is dead.
    pub fn reports_dead(&self, name: &str) -> bool {
        matches!(&self.notice.topic, Topic::DestinationDead { destination, .. } if destination == name)
    }

    /// The same entry, delivered or given up on.
    pub fn done(self) -> Self {
        Self { waiting: false, ..self }
    }
}

impl Document for OutboxEntry {
    const KIND: &'static str = "notice";

    fn index(&self) -> Index {
        Index {
            id: format!("{}/{}", self.notice.id, self.destination),
            at: self.notice.at,
            open: self.waiting,
            ..Index::default()
        }
    }
}

/// A daemon's name, and how its run ended. If it still says "running" at the next start, or after
/// the daemon's lease has run out, there was no clean stop.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunMarker {
    pub daemon: String,
    pub machine: String,
    pub at: Timestamp,
    pub running: bool,
    /// When the latest restarts were told, so that a crash loop does not become a flood.
    pub restarts_told: Vec<Timestamp>,
}

impl Document for RunMarker {
    const KIND: &'static str = "alive";

    fn index(&self) -> Index {
        Index { id: self.daemon.clone(), at: self.at, open: self.running, ..Index::default() }
    }
}
