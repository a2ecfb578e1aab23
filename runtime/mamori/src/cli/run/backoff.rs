//! How soon a daemon that has ended is started again.

use std::time::Duration;

/// A daemon that has served for this long did not die in a loop.
const STEADY: Duration = Duration::from_secs(60);
/// While it serves between crashes, exits pass. So this many in a row are not waited after.
const CRASHES_WITHOUT_WAIT: u32 = 25;
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Backoff {
    crashes: u32,
    failed_starts: u32,
}

impl Backoff {
    /// The wait after a daemon that `served` for so long has died.
    pub fn after_crash(&mut self, served: Duration) -> Duration {
        self.failed_starts = 0;
        self.crashes = if served >= STEADY { 1 } else { self.crashes.saturating_add(1) };
        wait(self.crashes.saturating_sub(CRASHES_WITHOUT_WAIT))
    }

    /// The wait after one has failed to start.
    pub fn after_failed_start(&mut self) -> Duration {
        self.failed_starts = self.failed_starts.saturating_add(1);
        wait(self.failed_starts)
    }
}

fn wait(failures: u32) -> Duration {
    let Some(doublings) = failures.checked_sub(1) else { return Duration::ZERO };
    FIRST_WAIT.saturating_mul(2u32.saturating_pow(doublings)).min(LONGEST_WAIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_costs_no_wait_until_it_is_a_loop() {
        let mut backoff = Backoff::default();
        let waits: Vec<_> = (0..100).map(|_| backoff.after_crash(Duration::ZERO)).collect();
        assert!(waits[..25].iter().all(Duration::is_zero));
        assert_eq!((waits[25], waits[26], waits[99]), (FIRST_WAIT, FIRST_WAIT * 2, LONGEST_WAIT));
        assert_eq!(backoff.after_crash(STEADY), Duration::ZERO);
    }

    #[test]
    fn failed_starts_wait_longer_each_time_until_one_serves() {
        let mut backoff = Backoff::default();
        let waits: Vec<_> = (0..7).map(|_| backoff.after_failed_start().as_millis()).collect();
        assert_eq!(waits, [250, 500, 1000, 2000, 4000, 5000, 5000]);
        backoff.after_crash(Duration::ZERO);
        assert_eq!(backoff.after_failed_start(), FIRST_WAIT);
    }
}
