//! The `now` that the state machines take.

use std::time::Duration;

use jiff::Timestamp;
use mamori_core::Clock;
use mamori_core::clock::{after, before, between};
use tokio::time::Instant;

/// Longer than any daemon runs, and short enough to add to any instant.
const FOREVER: Duration = Duration::from_hours(24 * 3650);

/// One moment on both clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    /// Times every wait, so that setting the machine's clock neither raises nor delays a notice.
    pub steady: Instant,
    /// What people read, and what is stored.
    pub wall: Timestamp,
}

impl Moment {
    pub fn now(clock: &Clock) -> Self {
        Self { steady: clock.steady_now(), wall: clock.now() }
    }

    /// The instant that is `wait` later.
    pub fn plus(self, wait: Duration) -> Instant {
        self.steady + wait.min(FOREVER)
    }

    /// How long after `earlier` this is.
    pub fn since(self, earlier: Self) -> Duration {
        self.steady.saturating_duration_since(earlier.steady)
    }
}

/// Steady time in the form of timestamps, for rules that also run on a database's clock or that
/// are stored. It starts level with the wall clock, and no step or sleep moves it.
#[derive(Clone, Copy)]
pub(crate) struct SteadyClock {
    origin: Moment,
}

impl SteadyClock {
    pub fn starting(origin: Moment) -> Self {
        Self { origin }
    }

    pub fn time(self, instant: Instant) -> Timestamp {
        after(self.origin.wall, instant.saturating_duration_since(self.origin.steady))
    }

    /// The instant of `time`, or the start if it is earlier than that.
    pub fn instant(self, time: Timestamp) -> Instant {
        // An instant that fell short of its time would make a step due that cannot be taken.
        let wait = between(self.origin.wall, time);
        self.origin.steady.checked_add(wait).unwrap_or_else(|| self.origin.plus(wait))
    }

    /// A past `time`, as the wall clock would give it `now`.
    pub fn wall_of(self, time: Timestamp, now: Moment) -> Timestamp {
        before(now.wall, between(time, self.time(now.steady)))
    }

    /// The reverse of [`Self::wall_of`].
    pub fn time_of_wall(self, wall: Timestamp, now: Moment) -> Timestamp {
        before(self.time(now.steady), between(wall, now.wall))
    }
}
