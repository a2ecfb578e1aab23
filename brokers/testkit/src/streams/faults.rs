//! What can go wrong with a stream, while calls go on working.

use std::time::Duration;

use mamori_core::config::{duration, optional_duration};
use serde::Deserialize;

/// What goes wrong with a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StreamFault {
    /// The open links break. New ones work at once, or when the script's duration is over.
    Cut,
    /// The open links break, and every upgrade gets a 503.
    Refused,
    /// The open links break, and so does each new one as soon as it has opened.
    Flapping,
    /// The open links answer pings and commands, and lose all data. A new link works.
    Silent,
    /// As `Silent`, on new links too.
    Frozen,
    /// All that the broker sends comes this late.
    Slow(#[serde(deserialize_with = "duration")] Duration),
    /// The open links carry nothing either way, and the broker takes this long to notice. Until
    /// then they count against its limit of connections.
    Dead(#[serde(deserialize_with = "duration")] Duration),
}

/// A stream's fault, the feed that it hits and for how long.
///
/// As JSON: `{"fault": "cut", "feed": "trade_updates", "for": "3s"}`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StreamScript {
    /// What goes wrong.
    pub fault: StreamFault,
    /// The feed that it hits; `None` for all.
    pub feed: Option<String>,
    /// How long it lasts; `None` until it is cleared.
    #[serde(rename = "for", default, deserialize_with = "optional_duration")]
    pub lasts: Option<Duration>,
}

impl StreamScript {
    /// A fault of every feed, until it is cleared.
    pub fn new(fault: StreamFault) -> Self {
        Self { fault, feed: None, lasts: None }
    }

    /// Aims it at one feed.
    pub fn on(self, feed: &str) -> Self {
        Self { feed: Some(feed.to_owned()), ..self }
    }

    /// Ends it after this long.
    pub fn lasting(self, duration: Duration) -> Self {
        Self { lasts: Some(duration), ..self }
    }

    pub(super) fn hits(&self, feed: &str) -> bool {
        self.feed.as_deref().is_none_or(|name| name == feed)
    }

    pub(super) fn refuses_upgrades(&self) -> bool {
        self.fault == StreamFault::Refused
            || (self.fault == StreamFault::Cut && self.lasts.is_some())
    }
}
