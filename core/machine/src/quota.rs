//! A limit on the number of uses in any span of time.
//!
//! It keeps the time of each use rather than a token count, so it is within a broker's limit
//! whether the broker counts in fixed windows, sliding ones or tokens.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The recent uses of one limit.
#[derive(Clone, Debug)]
pub struct Quota {
    /// How many uses it allows.
    pub calls: u32,
    /// In how long.
    pub per: Duration,
    used: VecDeque<Instant>,
}

impl Quota {
    /// A quota that is unused.
    pub fn new(calls: u32, per: Duration) -> Self {
        Self { calls, per, used: VecDeque::new() }
    }

    /// When `cost` more will fit, leaving `spare` unused. A cost too large ever to fit goes alone.
    pub fn free_at(&mut self, cost: u32, spare: u32, now: Instant) -> Instant {
        self.free_under(self.calls.saturating_sub(spare), cost, now)
    }

    /// When `cost` more will fit under `ceiling`, whatever [`Self::calls`] is.
    pub fn free_under(&mut self, ceiling: u32, cost: u32, now: Instant) -> Instant {
        self.keep_latest(u32::MAX, now);
        let may_remain = ceiling.saturating_sub(cost) as usize;
        self.used.iter().nth_back(may_remain).map_or(now, |&used| used + self.per)
    }

    /// How many uses still count.
    pub fn used(&mut self, now: Instant) -> u32 {
        self.keep_latest(u32::MAX, now);
        self.used.len().try_into().unwrap_or(u32::MAX)
    }

    /// Forgets the uses that no longer count, and all but the latest `most` of the rest.
    pub fn keep_latest(&mut self, most: u32, now: Instant) {
        while self.used.front().is_some_and(|&used| used + self.per <= now)
            || self.used.len() > most as usize
        {
            self.used.pop_front();
        }
    }

    /// Counts the uses of `other` in place of its own.
    pub fn copy_uses(&mut self, other: &Self) {
        self.used.clone_from(&other.used);
    }

    /// Forgets one use that was recorded `at`, if it still counts.
    pub fn refund(&mut self, at: Instant) {
        if let Some(index) = self.used.iter().rposition(|&used| used == at) {
            self.used.remove(index);
        }
    }

    /// Records `cost` uses.
    pub fn spend(&mut self, cost: u32, now: Instant) {
        self.used.extend(std::iter::repeat_n(now, cost as usize));
    }
}
