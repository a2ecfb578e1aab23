//! The `[alerts]` table.

use std::time::Duration;

use mamori_core::config::{SecretUrl, duration, optional_duration};
use serde::Deserialize;

/// When people are told.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlertSettings {
    /// How long a broker must fail before it is announced.
    #[serde(deserialize_with = "duration")]
    pub wait: Duration,
    /// How long failures keep joining one incident, and the least time from a recovery notice to
    /// the same broker's next alert.
    #[serde(deserialize_with = "duration")]
    pub window: Duration,
    /// How long a broker must be healthy before its recovery is announced.
    #[serde(deserialize_with = "duration")]
    pub settle: Duration,
    /// How often a lasting outage is repeated, if at all. It is never more than once a minute.
    #[serde(deserialize_with = "optional_duration")]
    pub remind: Option<Duration>,
    /// A dead-man switch, pinged once a minute while the daemon makes progress.
    pub heartbeat: Option<SecretUrl>,
}

impl Default for AlertSettings {
    fn default() -> Self {
        Self {
            wait: Duration::from_secs(30),
            window: Duration::from_mins(5),
            settle: Duration::from_secs(30),
            remind: Some(Duration::from_hours(4)),
            heartbeat: None,
        }
    }
}

impl AlertSettings {
    /// How long an unannounced incident adds up its time down. Brief recoveries must not keep it
    /// from ever reaching `wait`.
    pub(crate) fn horizon(&self) -> Duration {
        self.window.max(self.wait.saturating_mul(4))
    }
}
