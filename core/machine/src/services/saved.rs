//! The stored form of a service.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ServiceCounts;
use super::burst::Habit;
use super::limit::SavedRefusal;
use super::refusals::SavedRun;
use super::sales::SavedSales;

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
    pub(super) sales: SavedSales,
    /// When its last burst was told, and the most entries in one of its slots.
    pub(super) burst: Option<(Timestamp, u32)>,
    /// When the entries that count towards its `max_entries` were sent, the oldest first.
    pub(super) entries: Vec<Timestamp>,
    pub(super) limited: Option<SavedRefusal>,
    pub(super) refusals: Vec<SavedRun>,
    /// Its counts by the minute, the latest first.
    pub(super) minutes: Vec<(Timestamp, ServiceCounts)>,
}
