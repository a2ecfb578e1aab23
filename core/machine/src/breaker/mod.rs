//! The circuit breaker.
//!
//! `now` is any instant that converts to the standard one, as tokio's does.

mod settings;
mod tally;

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub use self::settings::{BreakerSettings, RateWindow};
use self::tally::Tally;

/// Stops calls to something that keeps failing, and lets a few through to see if it is back.
#[derive(Debug)]
pub struct Breaker {
    settings: BreakerSettings,
    state: State,
    /// Counts changes of state, so that a result from an earlier one can be ignored.
    epoch: u64,
    tally: Tally,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Closed { failures: u32 },
    Open { until: Instant },
    HalfOpen { admitted: u32, passed: u32, leased_until: Instant },
}

/// A breaker's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Circuit {
    /// Calls pass.
    Closed,
    /// Calls are refused.
    Open,
    /// A few calls pass, as trials.
    HalfOpen,
}

/// A permit for one try. Hand it back with the result.
#[derive(Clone, Copy, Debug)]
pub struct Permit {
    epoch: u64,
}

impl Permit {
    /// The permit as a number, so that an atomic can hold it.
    #[inline]
    pub fn to_bits(self) -> u64 {
        self.epoch
    }

    /// The permit that [`Self::to_bits`] gave `bits` for.
    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self { epoch: bits }
    }
}

impl Breaker {
    /// A closed breaker.
    pub fn new(settings: BreakerSettings) -> Self {
        Self { settings, state: State::Closed { failures: 0 }, epoch: 0, tally: Tally::default() }
    }

    /// Goes by other settings from now on, and keeps its state.
    pub fn reconfigure(&mut self, settings: BreakerSettings) {
        self.settings = settings;
    }

    /// Makes the results of the tries that are in flight count for nothing.
    pub fn revoke_permits(&mut self) {
        self.epoch += 1;
        if let State::HalfOpen { admitted, passed, .. } = &mut self.state {
            *admitted = *passed;
        }
    }

    /// Its state now.
    pub fn circuit(&self, now: impl Into<Instant>) -> Circuit {
        let now = now.into();
        match self.state {
            State::Closed { .. } => Circuit::Closed,
            State::Open { until } if now < until => Circuit::Open,
            State::Open { .. } | State::HalfOpen { .. } => Circuit::HalfOpen,
        }
    }

    /// Asks for a permit. A trial holds its place for `lease` at most, so one that hangs or is
    /// dropped cannot keep the breaker half-open for ever.
    pub fn admit(&mut self, lease: Duration, now: impl Into<Instant>) -> Option<Permit> {
        let now = now.into();
        match self.state {
            State::Closed { .. } => {}
            State::Open { until } if now < until => return None,
            State::HalfOpen { admitted, passed, leased_until }
                if admitted < self.settings.trials =>
            {
                let leased_until = leased_until.max(now + lease);
                self.state = State::HalfOpen { admitted: admitted + 1, passed, leased_until };
            }
            State::HalfOpen { leased_until, .. } if now < leased_until => return None,
            State::Open { .. } | State::HalfOpen { .. } => {
                self.enter(State::HalfOpen { admitted: 1, passed: 0, leased_until: now + lease });
            }
        }
        Some(Permit { epoch: self.epoch })
    }

    /// Whether `permit` was given in the present state, so that its result counts.
    #[inline]
    pub fn honours(&self, permit: Permit) -> bool {
        permit.epoch == self.epoch
    }

    /// The try succeeded, after `took`.
    pub fn succeeded(&mut self, permit: Permit, took: Duration, now: impl Into<Instant>) {
        let now = now.into();
        let slow = self.settings.slow_rate.is_some() && took >= self.settings.slow_after;
        if !self.honours(permit) {
            return;
        }
        let too_often = self.rate_exceeded(false, slow, now);
        match self.state {
            State::Closed { .. } if too_often => self.trip(now),
            State::Closed { .. } => self.state = State::Closed { failures: 0 },
            _ if slow => self.trip(now),
            State::HalfOpen { admitted, passed, leased_until }
                if passed + 1 < self.settings.trials =>
            {
                self.state = State::HalfOpen { admitted, passed: passed + 1, leased_until };
            }
            _ => self.close(),
        }
    }

    /// The try failed.
    pub fn failed(&mut self, permit: Permit, now: impl Into<Instant>) {
        let now = now.into();
        if !self.honours(permit) {
            return;
        }
        let too_often = self.rate_exceeded(true, false, now);
        match self.state {
            State::Closed { failures } if failures + 1 < self.settings.failures && !too_often => {
                self.state = State::Closed { failures: failures + 1 };
            }
            _ => self.trip(now),
        }
    }

    /// The try said nothing about health, so its place as a trial is free again.
    pub fn release(&mut self, permit: Permit) {
        if self.honours(permit)
            && let State::HalfOpen { admitted, .. } = &mut self.state
        {
            *admitted = admitted.saturating_sub(1);
        }
    }

    /// Opens it now.
    pub fn trip(&mut self, now: impl Into<Instant>) {
        let now = now.into();
        self.enter(State::Open { until: now + self.settings.open_for });
    }

    /// Ends the open period early.
    pub fn half_open(&mut self, now: impl Into<Instant>) {
        let now = now.into();
        if let State::Open { .. } = self.state {
            self.enter(State::HalfOpen { admitted: 0, passed: 0, leased_until: now });
        }
    }

    /// Closes it now.
    pub fn close(&mut self) {
        self.enter(State::Closed { failures: 0 });
    }

    /// A permit that anyone may use, for as long as a success would change nothing.
    #[inline]
    pub fn standing_permit(&self) -> Option<Permit> {
        let healthy = matches!(self.state, State::Closed { failures: 0 });
        (healthy && !self.settings.watches_rates()).then_some(Permit { epoch: self.epoch })
    }

    #[inline]
    fn enter(&mut self, state: State) {
        self.state = state;
        self.epoch += 1;
        self.tally = Tally::default();
    }

    #[inline]
    fn rate_exceeded(&mut self, failed: bool, slow: bool, now: Instant) -> bool {
        if !self.settings.watches_rates() {
            return false;
        }
        let counts = self.tally.add(self.settings.window, failed, slow, now);
        let reaches = |part: u32, rate: Option<f64>| {
            rate.is_some_and(|rate| f64::from(part) / f64::from(counts.calls) >= rate)
        };
        counts.calls >= self.settings.min_calls
            && (reaches(counts.failed, self.settings.failure_rate)
                || reaches(counts.slow, self.settings.slow_rate))
    }
}
