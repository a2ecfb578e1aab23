//! Whether and when to try again.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::RetrySettings;
use super::quota::Quota;
use crate::Random;

/// Backoff with jitter, under a budget that all callers share.
#[derive(Debug)]
pub struct Retrier {
    pub settings: RetrySettings,
    random: Random,
    budget: Mutex<Quota>,
}

impl Retrier {
    pub fn new(settings: RetrySettings, random: Random) -> Self {
        let budget = Mutex::new(Quota::new(settings.budget, Duration::from_secs(60)));
        Self { settings, random, budget }
    }

    /// The last moment to start a try that must end by `deadline`. Any later, and a healthy broker
    /// would be blamed for the timeout.
    pub fn last_start(&self, deadline: Instant) -> Instant {
        deadline - (self.settings.deadline / 8).min(Duration::from_secs(1))
    }

    /// When to follow failed try number `attempt`, if the attempts, the time and the budget allow.
    pub fn next_try(
        &self,
        attempt: u32,
        asked_to_wait: Option<Duration>,
        start_by: Instant,
        now: Instant,
    ) -> Option<Instant> {
        let RetrySettings { attempts, base, max, budget: allowed, .. } = self.settings;
        if attempt >= attempts || allowed == 0 {
            return None;
        }
        let ceiling = base.saturating_mul(2_u32.saturating_pow(attempt - 1)).min(max);
        let delay = ceiling.mul_f64(0.5 + self.random.fraction() / 2.0);
        let then = now.checked_add(delay.max(asked_to_wait.unwrap_or_default()))?;
        let mut budget = self.budget.lock();
        if then >= start_by || budget.free_at(1, 0, now) > now {
            return None;
        }
        budget.spend(1, now);
        Some(then)
    }
}
