//! The broker's clock. The app can tell only the PC's, but the broker dates each order it takes.

use std::ops::RangeInclusive;

use jiff::{SignedDuration, Timestamp};
use mamori_core::clock::after;
use tokio::time::Instant;

/// How far our two clocks may drift apart before one must have been set, or have slept.
const DRIFT: SignedDuration = SignedDuration::from_secs(2);

/// An order that the broker took.
#[derive(Clone)]
pub struct AcceptedOrder {
    pub id: String,
    /// From the request to its reply, on our clock.
    during: RangeInclusive<Timestamp>,
    answered: Instant,
}

impl AcceptedOrder {
    pub fn new(id: String, during: RangeInclusive<Timestamp>) -> Self {
        Self { id, during, answered: Instant::now() }
    }

    /// What the broker's clock shows `now`, if it dated this order `received`, and ours has run on
    /// undisturbed.
    pub fn brokers_time(&self, received: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let (sent, answered) = self.during.clone().into_inner();
        let lead = received.duration_since(received.max(sent).min(answered));
        let drift = after(answered, self.answered.elapsed()).duration_since(now);
        now.checked_add(lead).ok().filter(|_| drift.abs() <= DRIFT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_lead_is_what_the_wait_for_the_reply_cannot_explain() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let order = AcceptedOrder::new("1".into(), at(100)..=at(140));
        assert_eq!(order.brokers_time(at(120), at(140)), Some(at(140)));
        assert_eq!(order.brokers_time(at(70), at(140)), Some(at(110)));
        assert_eq!(order.brokers_time(at(170), at(140)), Some(at(170)));
        assert_eq!(order.brokers_time(at(70), at(110)), None, "our clock has been set since");
    }
}
