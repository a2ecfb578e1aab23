//! What a fault means, and what to do about it.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
pub use mamori_model::{Class, Impact};

use crate::calendar::Calendars;
use crate::{Clock, Context, Fault, Verdict};

/// Gives a fault its class and response. It does no I/O.
///
/// No policy can make the guard resend an order that may have been accepted, or hold up an exit.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait Policy: Send + Sync {
    /// Answers, or passes to the next policy with `None`.
    fn judge(&self, fault: &Fault, case: &Case) -> Option<Verdict>;
}

/// What a policy is built with. It has no way to reach the network, and holds no secret.
#[derive(Clone)]
#[non_exhaustive]
pub struct PolicyContext {
    /// The names of the configured brokers, for a policy whose settings refer to them.
    pub brokers: Vec<String>,
    /// The wall clock.
    pub clock: Clock,
    /// The exchanges' calendars, with the user's extra closures.
    pub calendars: Calendars,
    /// The zone in the config.
    pub timezone: TimeZone,
}

impl Default for PolicyContext {
    /// No brokers, the real clock, and UTC.
    fn default() -> Self {
        Self {
            brokers: Vec::new(),
            clock: Clock::system(),
            calendars: Calendars::default(),
            timezone: TimeZone::UTC,
        }
    }
}

impl From<&Context> for PolicyContext {
    fn from(context: &Context) -> Self {
        Self {
            brokers: context.brokers.clone(),
            clock: context.clock.clone(),
            calendars: context.calendars.clone(),
            timezone: context.timezone.clone(),
        }
    }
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
    /// The breaker's `open_for`: a failure that lasts longer is no longer transient.
    pub open_for: Duration,
}

impl Case {
    /// The `endpoint` of the guard's own checks of a lane.
    pub const PROBE: &str = "probe";
    /// The `endpoint` of a feed that is down. Only the class of its verdict is used.
    pub const FEED: &str = "feed";
}

/// Policies in order. The first to answer wins, and one that panics is skipped.
#[derive(Clone, Default)]
pub struct Policies(pub Vec<Arc<dyn Policy>>);

impl Policies {
    /// The verdict on a fault. If no policy answers, a rejection is passed on and anything else is
    /// counted.
    pub fn judge(&self, fault: &Fault, case: &Case) -> Verdict {
        let ask = |policy: &Arc<dyn Policy>| {
            catch_unwind(AssertUnwindSafe(|| policy.judge(fault, case))).ok().flatten()
        };
        // A probe is a request that a working broker serves, so an unknown error in answer to it
        // counts against the broker. Otherwise a new code for maintenance would never raise an
        // alert.
        let fails_the_probe = fault.is_unlisted() && case.endpoint == Case::PROBE;
        let is_passed_on = fault.is_rejection() && !fails_the_probe;
        let unclaimed = if is_passed_on { Verdict::REJECTION } else { Verdict::UNCLASSIFIED };
        self.0.iter().find_map(ask).unwrap_or(unclaimed)
    }
}

impl fmt::Debug for Policies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Policies({})", self.0.len())
    }
}
