//! Time and randomness, injected so that tests and drills can replace them.
//!
//! Waits and intervals use tokio's clock, which a test pauses. [`Clock`] adds the wall clock.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
pub use mamori_model::time::{after, before, between};
use parking_lot::Mutex;
use tokio::time::Instant;

/// The wall clock.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    simulated: Option<Arc<Mutex<(Instant, Timestamp)>>>,
}

impl Clock {
    /// The machine's clock.
    pub fn system() -> Self {
        Self::default()
    }

    /// A clock that starts at `start` and moves with tokio's, paused or not.
    pub fn starting_at(start: Timestamp) -> Self {
        Self { simulated: Some(Arc::new(Mutex::new((Instant::now(), start)))) }
    }

    /// The time now.
    pub fn now(&self) -> Timestamp {
        match &self.simulated {
            None => Timestamp::now(),
            Some(origin) => {
                let (instant, wall) = *origin.lock();
                after(wall, instant.elapsed())
            }
        }
    }

    /// Moves a simulated wall clock alone, as a suspend or a time correction does.
    pub fn step(&self, by: SignedDuration) {
        if let Some(origin) = &self.simulated {
            let wall = &mut origin.lock().1;
            *wall = wall.checked_add(by).unwrap_or(*wall);
        }
    }

    /// Starts timing on both clocks.
    pub fn stopwatch(&self) -> Stopwatch {
        Stopwatch { clock: self.clone(), instant: Instant::now(), wall: self.now() }
    }
}

/// Time since a start. A suspend stops one clock and a correction rewinds the other, so this uses
/// whichever has moved further.
#[derive(Clone, Debug)]
pub struct Stopwatch {
    clock: Clock,
    instant: Instant,
    wall: Timestamp,
}

impl Stopwatch {
    /// When it started, on tokio's clock.
    pub fn started(&self) -> Instant {
        self.instant
    }

    /// How long it has run.
    pub fn elapsed(&self) -> Duration {
        self.instant.elapsed().max(between(self.wall, self.clock.now()))
    }

    /// How much of that the machine spent suspended.
    pub fn suspended(&self) -> Duration {
        self.elapsed().saturating_sub(self.instant.elapsed())
    }
}

/// Randomness for jitter and ids. It must not be used for secrets.
#[derive(Clone, Debug)]
pub struct Random(Arc<Mutex<fastrand::Rng>>);

impl Random {
    /// A sequence that differs on every run.
    pub fn system() -> Self {
        Self::seeded(getrandom::u64().unwrap_or_else(|_| fastrand::u64(..)))
    }

    /// A sequence that replays exactly.
    pub fn seeded(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))))
    }

    /// A number from 0 up to 1.
    pub fn fraction(&self) -> f64 {
        self.0.lock().f64()
    }

    /// Any 64 bits.
    pub fn bits(&self) -> u64 {
        self.0.lock().u64(..)
    }

    /// Twenty lower-case letters and digits that sort by `now`, and fit any broker's client id.
    pub fn id(&self, now: Timestamp) -> String {
        format!("m{:011x}{:08x}", now.as_millisecond().max(0), self.0.lock().u32(..))
    }
}
