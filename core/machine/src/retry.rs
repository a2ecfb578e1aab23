//! Whether and when to try again, and the `[retry]` table.

use std::time::{Duration, Instant};

use mamori_model::duration::duration;
use serde::Deserialize;

use crate::quota::Quota;

/// How a call is retried.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetrySettings {
    /// The most tries of one call, the first included.
    pub attempts: u32,
    /// The first delay, which then doubles.
    #[serde(deserialize_with = "duration")]
    pub base: Duration,
    /// The longest delay.
    #[serde(deserialize_with = "duration")]
    pub max: Duration,
    /// How long a try of a read may take before the next one starts.
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
    /// The limit on the whole call, retries included.
    #[serde(deserialize_with = "duration")]
    pub deadline: Duration,
    /// The most retries in any minute, by all callers together.
    pub budget: u32,
}

impl Default for RetrySettings {
    fn default() -> Self {
        Self {
            attempts: 5,
            base: Duration::from_secs(1),
            max: Duration::from_secs(60),
            timeout: Duration::from_secs(6),
            deadline: Duration::from_secs(8),
            budget: 120,
        }
    }
}

impl RetrySettings {
    /// The first setting that is invalid, and how to fix it.
    pub fn flaw(&self) -> Option<(&'static str, &'static str)> {
        let flaws = [
            (self.attempts == 0, "attempts", "it counts the first try, so make it 1 or more"),
            (self.timeout.is_zero(), "timeout", "make it longer than zero"),
            (self.deadline.is_zero(), "deadline", "make it longer than zero"),
        ];
        flaws.into_iter().find(|flaw| flaw.0).map(|(_, key, fix)| (key, fix))
    }

    /// The last moment to start a try that must end by `deadline`. A later try could time out at a
    /// healthy broker, and count against it.
    pub fn last_start(&self, deadline: Instant) -> Instant {
        deadline - (self.deadline / 8).min(Duration::from_secs(1))
    }
}

/// Backoff with jitter, under a budget that all callers share.
#[derive(Debug)]
pub struct Backoff {
    settings: RetrySettings,
    budget: Quota,
}

impl Backoff {
    /// A backoff with its whole budget.
    pub fn new(settings: RetrySettings) -> Self {
        let budget = Quota::new(settings.budget, Duration::from_secs(60));
        Self { settings, budget }
    }

    /// When to follow failed try number `attempt`, if the attempts, the time and the budget allow.
    /// `jitter` gives a random number from 0 up to 1.
    pub fn next_try(
        &mut self,
        attempt: u32,
        asked_to_wait: Option<Duration>,
        jitter: impl FnOnce() -> f64,
        start_by: Instant,
        now: Instant,
    ) -> Option<Instant> {
        let RetrySettings { attempts, base, max, budget, .. } = self.settings;
        if attempt >= attempts || budget == 0 {
            return None;
        }
        let ceiling = base.saturating_mul(2_u32.saturating_pow(attempt.saturating_sub(1))).min(max);
        let delay = ceiling.mul_f64(0.5 + jitter() / 2.0);
        let then = now.checked_add(delay.max(asked_to_wait.unwrap_or_default()))?;
        if then >= start_by || self.budget.free_at(1, 0, now) > now {
            return None;
        }
        self.budget.spend(1, now);
        Some(then)
    }
}
