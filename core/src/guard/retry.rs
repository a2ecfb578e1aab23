//! One retry budget, shared by every caller.

use std::time::Duration;

use mamori_machine::retry::{Backoff, RetrySettings};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::clock::Random;

/// A [`Backoff`] behind a lock, with its source of jitter.
#[derive(Debug)]
pub struct Retrier {
    pub settings: RetrySettings,
    random: Random,
    backoff: Mutex<Backoff>,
}

impl Retrier {
    pub fn new(settings: RetrySettings, random: Random) -> Self {
        let backoff = Mutex::new(Backoff::new(settings.clone()));
        Self { settings, random, backoff }
    }

    /// See [`RetrySettings::last_start`].
    pub fn last_start(&self, deadline: Instant) -> Instant {
        self.settings.last_start(deadline.into()).into()
    }

    /// See [`Backoff::next_try`].
    pub fn next_try(
        &self,
        attempt: u32,
        asked_to_wait: Option<Duration>,
        start_by: Instant,
        now: Instant,
    ) -> Option<Instant> {
        let jitter = || self.random.fraction();
        let mut backoff = self.backoff.lock();
        let then = backoff.next_try(attempt, asked_to_wait, jitter, start_by.into(), now.into());
        then.map(Instant::from)
    }
}
