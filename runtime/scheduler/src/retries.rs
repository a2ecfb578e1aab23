//! Trying a run again.

use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::{after, before, between};

use crate::RunResult;
use crate::timetable::Due;

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A run gives up this long before the next, which it would otherwise make the schedule skip.
const MARGIN: Duration = Duration::from_secs(2);

/// The tries that one run has left.
pub struct Retries {
    left: u32,
    pause: Duration,
    /// No try starts after this.
    until: Timestamp,
}

impl Retries {
    /// They end with the run's grace, or else before the job's `next` run.
    pub fn new(count: u32, due: Due, next: Option<Timestamp>) -> Self {
        let end_of_grace = after(due.at, due.grace);
        let until = next.map_or(end_of_grace, |next| end_of_grace.min(before(next, MARGIN)));
        Self { left: count, pause: FIRST_PAUSE, until }
    }

    /// How long to wait for the next try, if one follows this result.
    pub fn pause_after(&mut self, result: &RunResult, now: Timestamp) -> Option<Duration> {
        let failed = matches!(result, RunResult::Failed { .. } | RunResult::TimedOut { .. });
        if !failed || self.is_too_late(now) {
            return None;
        }
        self.left = self.left.checked_sub(1)?;
        // A short grace still has room for its tries.
        let pause = self.pause.min(between(now, self.until) / 2);
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        Some(pause)
    }

    pub fn is_too_late(&self, now: Timestamp) -> bool {
        now >= self.until
    }
}
