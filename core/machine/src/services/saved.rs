//! The stored form of a service.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::burst::Habit;

/// What is kept of a service across restarts. Its JSON is a file format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedService {
    pub(super) name: Option<String>,
    /// Its last call, if that came to the daemon that saved this.
    pub(super) last_seen: Option<Timestamp>,
    pub(super) silent_since: Option<Timestamp>,
    pub(super) habit: Habit,
    pub(super) short_told: Option<Timestamp>,
}
