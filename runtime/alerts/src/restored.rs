//! The last run's messages. Only the wall clock says how long ago they went, and a machine that has
//! just started often has that wrong until it is corrected.

use std::time::Duration;

use mamori_core::clock::{after, between};

use crate::moment::Moment;
use crate::pace::{PERIOD, Pace};

/// The two clocks drift apart by less than this.
const LEAST_STEP: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct RestoredPace {
    pace: Pace,
    at: Moment,
    /// How long it seemed to have lain in the store. No more than this can have been an error.
    stored_for: Duration,
    corrected_by: Duration,
}

impl RestoredPace {
    pub fn new(pace: Pace, stored_for: Duration, at: Moment) -> Self {
        Self { pace, at, stored_for, corrected_by: Duration::ZERO }
    }

    /// Whether any of its messages could still count.
    pub fn matters(&self, now: Moment) -> bool {
        now.since(self.at) < PERIOD
    }

    /// Its messages at their true times, if the clock has just shown that it was ahead.
    pub fn corrected(&mut self, now: Moment) -> Option<Pace> {
        let set_back = between(now.wall, after(self.at.wall, now.since(self.at)));
        let error = set_back.min(self.stored_for);
        (error > self.corrected_by + LEAST_STEP && !self.pace.is_empty()).then(|| {
            self.corrected_by = error;
            self.pace.retimed(|at| after(at, error))
        })
    }
}
