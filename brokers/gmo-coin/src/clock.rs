//! GMO's clock, as its replies tell it. GMO refuses a signature that is dated by any other.

use std::ops::RangeInclusive;

use jiff::{SignedDuration, Timestamp};
use mamori_core::Clock;
use parking_lot::Mutex;

/// FX answers a read from a snapshot, whose time has been seen to be 1.7 s old.
pub(crate) const SNAPSHOT_AGE: SignedDuration = SignedDuration::from_secs(2);

/// This machine's clock, and how far GMO's is ahead of it.
pub(crate) struct BrokerClock {
    pub local: Clock,
    lead: Mutex<SignedDuration>,
}

impl BrokerClock {
    pub fn new(local: Clock) -> Self {
        Self { local, lead: Mutex::default() }
    }

    /// Another clock that knows what this one has learned.
    pub fn copy(&self) -> Self {
        Self { local: self.local.clone(), lead: Mutex::new(*self.lead.lock()) }
    }

    /// The time at GMO.
    pub fn now(&self) -> Timestamp {
        let local = self.local.now();
        local.checked_add(*self.lead.lock()).unwrap_or(local)
    }

    /// Corrects the lead, unless `age` and the wait for this reply explain the time that it bears.
    /// `during` is that wait on the local clock.
    pub fn learn(&self, dated: Timestamp, during: RangeInclusive<Timestamp>, age: SignedDuration) {
        let least = dated.duration_since(*during.end());
        let most = dated.duration_since(*during.start()).saturating_add(age);
        let mut lead = self.lead.lock();
        if !(least..=most).contains(&lead) {
            *lead = least;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_time_that_the_wait_cannot_explain_moves_the_clock() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (dated, now) in [(95, 100), (89, 100), (108, 108), (60, 60)] {
            let clock = BrokerClock::new(Clock::starting_at(at(100)));
            clock.learn(at(dated), at(90)..=at(100), SNAPSHOT_AGE);
            assert_eq!(clock.now(), at(now), "{dated}");
        }
    }
}
