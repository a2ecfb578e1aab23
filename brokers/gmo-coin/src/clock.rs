//! GMO's clock, as its replies tell it. GMO refuses a signature that is dated by any other.

use std::ops::RangeInclusive;

use jiff::{SignedDuration, Timestamp};
use mamori_core::Clock;
use mamori_core::clock::after;
use parking_lot::Mutex;
use tokio::time::Instant;

/// FX answers a read from a snapshot, whose time has been seen to be 1.7 s old.
pub(crate) const SNAPSHOT_AGE: SignedDuration = SignedDuration::from_secs(2);

/// This machine's clock, and how far GMO's is ahead of it.
pub(crate) struct BrokerClock {
    pub local: Clock,
    lead: Mutex<Option<Lead>>,
}

#[derive(Clone, Copy)]
struct Lead {
    by: SignedDuration,
    /// When it was learnt, on the steady clock and on the local one.
    learnt: (Instant, Timestamp),
}

impl Lead {
    /// If the local clock has jumped since, it was set or the machine slept, and only the first
    /// changes the lead. A clock is usually set right, so the smaller lead is the likelier.
    fn at(self, local: Timestamp) -> SignedDuration {
        let jump = local.duration_since(after(self.learnt.1, self.learnt.0.elapsed()));
        std::cmp::min_by_key(self.by, self.by.saturating_sub(jump), |lead| lead.unsigned_abs())
    }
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
        local.checked_add(self.lead_at(local)).unwrap_or(local)
    }

    /// Corrects the lead, unless `age` and the wait for this reply explain the time that it bears.
    /// `during` is that wait on the local clock.
    pub fn learn(&self, dated: Timestamp, during: RangeInclusive<Timestamp>, age: SignedDuration) {
        let least = dated.duration_since(*during.end());
        let most = dated.duration_since(*during.start()).saturating_add(age);
        let local = self.local.now();
        if !(least..=most).contains(&self.lead_at(local)) {
            *self.lead.lock() = Some(Lead { by: least, learnt: (Instant::now(), local) });
        }
    }

    fn lead_at(&self, local: Timestamp) -> SignedDuration {
        self.lead.lock().map(|lead| lead.at(local)).unwrap_or_default()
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

    #[tokio::test(start_paused = true)]
    async fn a_clock_that_is_put_right_needs_no_refusal_first_and_a_sleep_keeps_the_lead() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (local, step, now) in [(1600, -600, 1000), (400, 600, 1000), (940, 3600, 4600)] {
            let clock = BrokerClock::new(Clock::starting_at(at(local)));
            clock.learn(at(1000), at(local)..=at(local), SignedDuration::ZERO);
            clock.local.step(SignedDuration::from_secs(step));
            assert_eq!(clock.now(), at(now), "{local}");
        }
    }
}
