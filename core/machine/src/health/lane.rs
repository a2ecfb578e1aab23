//! One lane's breaker, and the failure that it has not yet recovered from.

use std::time::{Duration, Instant};

use mamori_model::Endpoint;

use super::Failure;
use crate::breaker::{Breaker, BreakerSettings, Circuit};

#[derive(Debug)]
pub struct LaneHealth {
    pub breaker: Breaker,
    /// Set from a counted failure until a call or a probe succeeds.
    pub failure: Option<Failure>,
    pub failing_since: Option<Instant>,
    /// The one endpoint whose failures opened the lane, until a probe shows whether the rest works.
    pub suspect: Option<Endpoint>,
    /// The endpoint whose calls caused `failure`, unless another or a probe has failed too.
    pub failed_by: Option<&'static str>,
    /// While the last probe has failed, the end of `open_for` alone does not let entries in.
    pub probe_failed: bool,
    pub probe_at: Option<Instant>,
    /// When a call or a probe last succeeded.
    pub last_success: Option<Instant>,
}

impl LaneHealth {
    pub fn new(settings: BreakerSettings) -> Self {
        Self {
            breaker: Breaker::new(settings),
            failure: None,
            failing_since: None,
            suspect: None,
            failed_by: None,
            probe_failed: false,
            probe_at: None,
            last_success: None,
        }
    }

    pub fn is_down(&self, now: Instant) -> bool {
        match self.breaker.circuit(now) {
            Circuit::Closed => false,
            Circuit::Open => true,
            // A probe that is due may be under way, and about to fail.
            Circuit::HalfOpen => {
                self.probe_failed
                    || (self.failure.is_some() && self.probe_at.is_some_and(|at| at <= now))
            }
        }
    }

    pub fn reason(&self) -> String {
        self.failure
            .as_ref()
            .map_or_else(|| "an outage".to_owned(), |failure| failure.fault.to_string())
    }

    pub fn record_failure(&mut self, failure: Failure, settings: &BreakerSettings, now: Instant) {
        let probe_at = probe_interval(&failure, settings).map(|interval| now + interval);
        self.probe_at = self.probe_at.or(probe_at).min(probe_at);
        self.failing_since.get_or_insert(now);
        self.failure = Some(failure);
        self.failed_by = None;
    }

    pub fn clear_failure(&mut self) {
        self.failure = None;
        self.failing_since = None;
        self.suspect = None;
        self.probe_failed = false;
        self.probe_at = None;
    }
}

pub(super) fn probe_interval(failure: &Failure, settings: &BreakerSettings) -> Option<Duration> {
    settings.probe_every.map(|usual| failure.verdict.probe_every.unwrap_or(usual))
}
