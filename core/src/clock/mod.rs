//! Time and randomness, injected so that tests and drills can replace them.
//!
//! Waits and intervals use tokio's clock, which a test pauses. [`Clock`] adds the wall clock, and
//! a steady one that stops while the machine sleeps, on every system.

mod sleeps;

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
pub use mamori_model::time::{after, before, between};
use parking_lot::Mutex;
use tokio::time::Instant;

use self::sleeps::Sleeps;

/// How long it may take, after a sleep, to read the requests that came during it.
const CATCH_UP: Duration = Duration::from_secs(1);

/// The wall clock, and the steady one.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    simulated: Option<Arc<Mutex<Simulated>>>,
}

#[derive(Debug)]
struct Simulated {
    origin: Instant,
    /// The wall clock at `origin`.
    wall: Timestamp,
    sleeps: Sleeps,
}

impl Clock {
    /// The machine's clock.
    pub fn system() -> Self {
        Self::default()
    }

    /// A clock that starts at `start` and moves with tokio's, paused or not.
    pub fn starting_at(start: Timestamp) -> Self {
        let clock = Simulated { origin: Instant::now(), wall: start, sleeps: Sleeps::default() };
        Self { simulated: Some(Arc::new(Mutex::new(clock))) }
    }

    /// The time now.
    pub fn now(&self) -> Timestamp {
        match &self.simulated {
            None => Timestamp::now(),
            Some(simulated) => {
                let simulated = simulated.lock();
                after(simulated.wall, simulated.origin.elapsed())
            }
        }
    }

    /// Moves a simulated wall clock alone, as a correction does, or a suspend on Linux or macOS.
    pub fn step(&self, by: SignedDuration) {
        if let Some(simulated) = &self.simulated {
            let wall = &mut simulated.lock().wall;
            *wall = wall.checked_add(by).unwrap_or(*wall);
        }
    }

    /// Tells a simulated clock that nothing runs for the next `time`, as in a suspend on Windows.
    /// Advance tokio's clock by as much.
    pub fn freeze(&self, time: Duration) {
        if let Some(simulated) = &self.simulated {
            let now = Instant::now();
            simulated.lock().sleeps.note_gap(now..now + time);
        }
    }

    /// The steady clock now.
    pub fn steady_now(&self) -> Instant {
        self.steady_at(Instant::now())
    }

    /// What the steady clock said at `instant` of tokio's.
    pub fn steady_at(&self, instant: Instant) -> Instant {
        instant.checked_sub(self.asleep_before(instant)).unwrap_or(instant)
    }

    /// What to set a timer to, for when the steady clock says `steady`. A sleep can make it early.
    pub fn timer_for(&self, steady: Instant) -> Instant {
        steady.checked_add(self.asleep_before(Instant::now())).unwrap_or(steady)
    }

    /// The length of a sleep that has only just ended, for which a new request may have waited
    /// unread.
    pub(crate) fn just_slept(&self) -> Duration {
        let last = self.read_sleeps(Sleeps::last).filter(|sleep| sleep.end.elapsed() < CATCH_UP);
        last.map_or(Duration::ZERO, |sleep| sleep.end - sleep.start)
    }

    fn asleep_before(&self, instant: Instant) -> Duration {
        self.read_sleeps(|sleeps| sleeps.total_before(instant))
    }

    fn read_sleeps<T>(&self, read: impl FnOnce(&Sleeps) -> T) -> T {
        match &self.simulated {
            None => sleeps::of_system(read),
            Some(simulated) => read(&simulated.lock().sleeps),
        }
    }

    /// Starts timing on both clocks.
    pub fn stopwatch(&self) -> Stopwatch {
        let instant = Instant::now();
        let steady = self.steady_at(instant);
        Stopwatch { clock: self.clone(), instant, steady, wall: self.now() }
    }
}

/// Time since a start. A suspend can stop one clock and a correction rewinds the other, so this
/// uses whichever has moved further.
#[derive(Clone, Debug)]
pub struct Stopwatch {
    clock: Clock,
    instant: Instant,
    steady: Instant,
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
        self.elapsed().saturating_sub(self.clock.steady_now() - self.steady)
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
