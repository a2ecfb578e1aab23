//! The two clocks. The steady one cannot be set and stops while the machine sleeps; the wall clock
//! is the only one that outlives a restart.

use std::ops::Add;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use mamori_model::time::between;

/// A gap between the two clocks that means the machine slept, and is no mere correction.
pub const ASLEEP: Duration = Duration::from_secs(5);

/// A reading of the steady clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tick(SignedDuration);

impl Tick {
    /// The time from `earlier` to this; zero if that is later.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0).try_into().unwrap_or_default()
    }

    /// The reading `time` earlier.
    pub fn minus(self, time: Duration) -> Self {
        Self(self.0.saturating_sub(signed(time)))
    }
}

impl Add<Duration> for Tick {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self(self.0.saturating_add(signed(time)))
    }
}

fn signed(time: Duration) -> SignedDuration {
    time.try_into().unwrap_or(SignedDuration::MAX)
}

/// A reading of both clocks. The wall clock orders those that the steady one cannot: the records of
/// a machine whose clock is ahead all count as made when they were read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment {
    /// The steady clock.
    pub tick: Tick,
    /// The wall clock.
    pub wall: Timestamp,
}

impl Moment {
    /// The time since `earlier`, by whichever clock has moved further.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        self.tick.since(earlier.tick).max(between(earlier.wall, self.wall))
    }

    /// How much of the time since `earlier` the machine spent asleep.
    pub(super) fn asleep_since(self, earlier: Self) -> Duration {
        self.since(earlier).saturating_sub(self.tick.since(earlier.tick))
    }

    /// When `wait` will have passed since `start`, by [`Self::since`].
    pub(super) fn when(self, start: Self, wait: Duration) -> Tick {
        self.tick + wait.saturating_sub(self.since(start))
    }

    /// When the wall clock will say `time`.
    pub(super) fn when_wall(self, time: Timestamp) -> Tick {
        self.tick + between(self.wall, time)
    }

    /// A stored time on both clocks. One that is yet to come shows that the clock was set back.
    pub fn recall(self, wall: Timestamp) -> Self {
        Self { tick: self.tick.minus(between(wall, self.wall)), wall }
    }
}
