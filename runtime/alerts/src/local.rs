//! One daemon's incident, as it reports it to the others.

use std::time::Duration;

use mamori_core::Cause;
use mamori_core::notice::Incident;

/// An incident that a daemon on its own would have announced.
pub(crate) struct LocalIncident {
    pub incident: Incident,
    pub status: LocalStatus,
    /// Its causes that need a person.
    pub alarms: Vec<Cause>,
    /// How long ago it began, if the daemon had seen the broker work before.
    pub age: Option<Duration>,
    /// Whether the daemon announced it by itself, while the store failed.
    pub told_alone: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LocalStatus {
    Failing,
    /// It is settling, in maintenance, or has not been heard from since a restart.
    Waiting,
    Over,
    /// It is over, and the daemon said so by itself.
    OverAndTold,
}
