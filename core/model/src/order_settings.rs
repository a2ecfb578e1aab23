//! The `[orders]` table.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use crate::duration::duration;

/// How orders are kept from going twice, or late.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OrderSettings {
    /// No send starts later than this after its request.
    #[serde(deserialize_with = "duration")]
    pub send_within: Duration,
    /// How long searches may succeed and find nothing before an order lapses. Unset, it is the
    /// broker's own: two minutes, or the next trading day where its lists can lose updates.
    #[serde(deserialize_with = "some_duration")]
    pub lapse_after: Option<Duration>,
    /// How long the broker may take to list an order that it has accepted. Unset, it is the
    /// broker's own.
    #[serde(deserialize_with = "some_duration")]
    pub listing_lag: Option<Duration>,
    /// How long an outcome waits for the repeat of a caller that missed it.
    #[serde(deserialize_with = "duration")]
    pub replay_for: Duration,
    /// Whether to allow only one entry per trading day, symbol and side.
    pub once_per_day: bool,
}

impl Default for OrderSettings {
    fn default() -> Self {
        Self {
            send_within: Duration::from_secs(3),
            lapse_after: None,
            listing_lag: None,
            replay_for: Duration::from_secs(300),
            once_per_day: false,
        }
    }
}

impl OrderSettings {
    /// The first setting that is invalid, and how to fix it.
    pub fn flaw(&self) -> Option<(&'static str, &'static str)> {
        let durations = [
            ("send_within", Some(self.send_within)),
            ("lapse_after", self.lapse_after),
            ("listing_lag", self.listing_lag),
            ("replay_for", Some(self.replay_for)),
        ];
        let (key, _) = durations.into_iter().find(|(_, time)| *time == Some(Duration::ZERO))?;
        Some((key, "make it longer than zero"))
    }
}

fn some_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    duration(deserializer).map(Some)
}
