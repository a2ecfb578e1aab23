//! The spacing of subscription changes, on all of a broker's feeds together.

use std::time::{Duration, Instant};

use mamori_model::stream::{Carries, FeedRules};

/// Gives out the turns. A feed of orders goes first.
#[derive(Debug, Default)]
pub struct Pacer {
    next: Option<Instant>,
    /// A feed of orders is waiting, and the others keep out until then.
    reserved_until: Option<Instant>,
}

impl Pacer {
    /// Takes a turn, or says when to ask again.
    pub(super) fn take(&mut self, now: Instant, rules: &FeedRules) -> Result<(), Instant> {
        if rules.spacing == Duration::ZERO {
            return Ok(());
        }
        let goes_first = rules.carries == Carries::Orders;
        let earliest = if goes_first { self.next } else { self.next.max(self.reserved_until) };
        match earliest.filter(|earliest| now < *earliest) {
            Some(earliest) => {
                if goes_first {
                    self.reserved_until = Some(earliest + rules.spacing);
                }
                Err(earliest)
            }
            None => {
                self.next = Some(now + rules.spacing);
                Ok(())
            }
        }
    }
}
