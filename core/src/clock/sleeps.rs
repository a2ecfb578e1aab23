//! The sleeps that tokio's clock runs on through.
//!
//! It stops in a suspend on Linux and macOS. On Windows it does not, nor anywhere while the process
//! is stopped. Those sleeps show as a gap in the ticks of a thread that does nothing else.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use mamori_machine::orders::ASLEEP;
use parking_lot::Mutex;
use tokio::time::Instant;

const TICK: Duration = Duration::from_secs(1);
/// How many sleeps are remembered one by one. Nothing waits across more.
const SLEEPS_KEPT: usize = 32;

static DETECTOR: LazyLock<Mutex<Detector>> = LazyLock::new(|| {
    let ticker = std::thread::Builder::new().name("mamori-clock".to_owned()).spawn(|| {
        loop {
            std::thread::sleep(TICK);
            of_system(|_| ());
        }
    });
    // Without the ticks, every quiet time would pass for a sleep.
    Mutex::new(Detector { last_seen: ticker.ok().map(|_| real_now()), sleeps: Sleeps::default() })
});

/// Reads this process's sleeps. It looks for a new one first, because after a sleep any thread
/// can run before the one that ticks.
pub fn of_system<T>(read: impl FnOnce(&Sleeps) -> T) -> T {
    let mut detector = DETECTOR.lock();
    detector.tick(real_now());
    read(&detector.sleeps)
}

/// The time, even in a test that has paused tokio's clock.
fn real_now() -> Instant {
    Instant::from_std(std::time::Instant::now())
}

struct Detector {
    last_seen: Option<Instant>,
    sleeps: Sleeps,
}

impl Detector {
    fn tick(&mut self, now: Instant) {
        if let Some(last_seen) = &mut self.last_seen {
            self.sleeps.note_gap(*last_seen..now);
            *last_seen = now;
        }
    }
}

#[derive(Debug, Default)]
pub struct Sleeps {
    latest: VecDeque<Range<Instant>>,
    /// The length of all those before them.
    earlier: Duration,
}

impl Sleeps {
    /// Takes note of a time in which nothing ran.
    pub fn note_gap(&mut self, gap: Range<Instant>) {
        if gap.end - gap.start <= ASLEEP {
            return;
        }
        self.latest.push_back(gap);
        if self.latest.len() > SLEEPS_KEPT
            && let Some(oldest) = self.latest.pop_front()
        {
            self.earlier += oldest.end - oldest.start;
        }
    }

    /// All the time asleep before `instant`.
    pub fn total_before(&self, instant: Instant) -> Duration {
        let part =
            |sleep: &Range<Instant>| instant.min(sleep.end).saturating_duration_since(sleep.start);
        self.earlier + self.latest.iter().map(part).sum::<Duration>()
    }

    pub fn last(&self) -> Option<Range<Instant>> {
        self.latest.back().cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_gap_between_ticks_is_a_sleep_and_a_late_tick_is_not() {
        let start = real_now();
        let at = |second| start + Duration::from_secs(second);
        let mut detector = Detector { last_seen: Some(start), sleeps: Sleeps::default() };
        [1, 2, 6, 7, 37, 38].into_iter().for_each(|second| detector.tick(at(second)));
        let asleep = [7, 10, 37, 38].map(|second| detector.sleeps.total_before(at(second)));
        assert_eq!(asleep, [0, 3, 30, 30].map(Duration::from_secs));
    }

    #[test]
    fn old_sleeps_stay_in_the_total() {
        let start = real_now();
        let at = |minute| start + Duration::from_mins(minute);
        let mut sleeps = Sleeps::default();
        (0..100).for_each(|n| sleeps.note_gap(at(2 * n)..at(2 * n + 1)));
        assert_eq!(sleeps.total_before(at(200)), Duration::from_mins(100));
        assert_eq!(sleeps.latest.len(), SLEEPS_KEPT);
    }
}
