//! A policy's verdict on a fault.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The kinds of failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    /// One request was turned down. It says nothing about health.
    Rejection,
    /// No policy claimed it.
    Unclassified,
    /// It should pass in moments.
    Transient,
    /// It lasts minutes to days, and may clear unaided.
    SemiPersistent,
    /// It needs a person.
    Permanent,
}

/// What a fault does to the breaker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Impact {
    /// Nothing.
    None,
    /// Nothing, but the limiter pauses.
    Throttle,
    /// It counts as one failure.
    Count,
    /// It opens at once, which puts the broker in safe state.
    Trip,
}

/// A policy's answer. The constants are the usual response to each class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The kind of failure.
    pub class: Class,
    /// Whether another try is worthwhile.
    pub retry: bool,
    /// What it does to the breaker.
    pub impact: Impact,
    /// How often to probe, if not as often as `breaker.probe_every`.
    pub probe_every: Option<Duration>,
    /// Whether to announce it without waiting.
    pub alert_at_once: bool,
}

impl Verdict {
    /// Pass it on untouched.
    pub const REJECTION: Self = Self {
        class: Class::Rejection,
        retry: false,
        impact: Impact::None,
        probe_every: None,
        alert_at_once: false,
    };
    /// Count it, and do not retry.
    pub const UNCLASSIFIED: Self =
        Self { class: Class::Unclassified, impact: Impact::Count, ..Self::REJECTION };
    /// Count it, and retry with backoff.
    pub const TRANSIENT: Self = Self { class: Class::Transient, retry: true, ..Self::UNCLASSIFIED };
    /// Slow down, then retry.
    pub const THROTTLED: Self = Self { impact: Impact::Throttle, ..Self::TRANSIENT };
    /// Stop entries, and probe every 30 seconds.
    pub const SEMI_PERSISTENT: Self = Self {
        class: Class::SemiPersistent,
        impact: Impact::Trip,
        probe_every: Some(Duration::from_secs(30)),
        ..Self::REJECTION
    };
    /// Stop entries, alert at once, and probe every five minutes.
    pub const PERMANENT: Self = Self {
        class: Class::Permanent,
        probe_every: Some(Duration::from_secs(300)),
        alert_at_once: true,
        ..Self::SEMI_PERSISTENT
    };
}

impl From<Class> for Verdict {
    fn from(class: Class) -> Self {
        match class {
            Class::Rejection => Self::REJECTION,
            Class::Unclassified => Self::UNCLASSIFIED,
            Class::Transient => Self::TRANSIENT,
            Class::SemiPersistent => Self::SEMI_PERSISTENT,
            Class::Permanent => Self::PERMANENT,
        }
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
