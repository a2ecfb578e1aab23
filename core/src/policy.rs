//! What a fault means, and what to do about it.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Fault;

/// Gives a fault its class and response. It does no I/O.
///
/// No policy can make the guard resend an order that may have been accepted, or hold up an exit.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait Policy: Send + Sync {
    /// Answers, or passes to the next policy with `None`.
    fn judge(&self, fault: &Fault, case: &Case) -> Option<Verdict>;
}

/// The circumstances of a fault.
#[derive(Clone, Debug, Default)]
pub struct Case {
    /// The broker's name in the config.
    pub broker: Arc<str>,
    /// The adapter's name for the endpoint.
    pub endpoint: &'static str,
    /// How long the lane has been failing.
    pub lasted: Duration,
    /// The breaker's `open_for`: a failure that outlasts it is no longer passing.
    pub open_for: Duration,
}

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

/// Policies in order. The first to answer wins, and one that panics has passed.
#[derive(Clone, Default)]
pub struct Policies(pub Vec<Arc<dyn Policy>>);

impl Policies {
    /// The verdict on a fault. Unclaimed, a rejection is passed on and anything else is counted.
    pub fn judge(&self, fault: &Fault, case: &Case) -> Verdict {
        let ask = |policy: &Arc<dyn Policy>| {
            catch_unwind(AssertUnwindSafe(|| policy.judge(fault, case))).ok().flatten()
        };
        self.0.iter().find_map(ask).unwrap_or(if fault.cause.is_rejection() {
            Verdict::REJECTION
        } else {
            Verdict::UNCLASSIFIED
        })
    }
}

impl fmt::Debug for Policies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Policies({})", self.0.len())
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
