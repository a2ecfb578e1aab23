//! Prices that depend on the time alone, so that a run replays exactly.

use jiff::Timestamp;
use mamori_core::{Decimal, Quote};

/// Seconds from one low to the next. It is prime, so that polls at round intervals see movement.
const PERIOD: i64 = 11;

/// A symbol's price, which swings up to five ticks above `base`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Listing {
    pub base: Decimal,
    pub tick: Decimal,
}

impl Listing {
    pub fn quote(self, time: Timestamp) -> Quote {
        let phase = time.as_second().rem_euclid(PERIOD);
        let swing = Decimal::from(phase.min(PERIOD - phase));
        let bid = self.base.saturating_add(self.tick.saturating_mul(swing));
        let ask = bid.saturating_add(self.tick);
        Quote { bid: Some(bid), ask: Some(ask), last: Some(bid), time: Some(time) }
    }
}
