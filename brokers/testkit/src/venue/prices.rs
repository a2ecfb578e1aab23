//! Prices that depend on the time alone, so that a run replays exactly.

use std::collections::VecDeque;
use std::ops::Range;

use jiff::Timestamp;
use mamori_core::{Decimal, Quote};

/// Seconds from one low to the next. It is prime, so that polls at round intervals see movement.
const PERIOD: i64 = 11;
/// The most moves of one price that are remembered.
const MOVE_LIMIT: usize = 100;

/// A symbol's price, which swings up to five ticks above its base.
#[derive(Clone, Debug)]
pub struct Listing {
    base: Decimal,
    tick: Decimal,
    /// The second in which each earlier base ended, and that base. The oldest is first.
    earlier: VecDeque<(i64, Decimal)>,
}

/// The prices of one period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Candle {
    /// The first.
    pub open: Decimal,
    /// The highest.
    pub high: Decimal,
    /// The lowest.
    pub low: Decimal,
    /// The last.
    pub close: Decimal,
}

impl Listing {
    /// Its bid swings between `price` and five ticks more, a tick below its ask.
    pub fn new(price: Decimal, tick: Decimal) -> Self {
        Self { base: price, tick, earlier: VecDeque::new() }
    }

    /// A price of 20 to 499 units that follows from the symbol, and so is the same in every run.
    pub fn invented(symbol: &str, unit: Decimal, tick: Decimal) -> Self {
        let units = symbol.bytes().fold(0, |sum, byte| (sum * 31 + u32::from(byte)) % 480) + 20;
        Self::new(unit.saturating_mul(units.into()), tick)
    }

    /// An [`invented`](Self::invented) price for any ticker of a US share's form, such as `BRK.B`.
    pub fn of_us_share(ticker: &str) -> Option<Self> {
        let has_letters = |text: &str, most| {
            (1..=most).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_uppercase())
        };
        let (root, class) = ticker.split_once('.').unwrap_or((ticker, "A"));
        (has_letters(root, 5) && has_letters(class, 3))
            .then(|| Self::invented(ticker, Decimal::ONE, Decimal::new(1, 2)))
    }

    pub(super) fn move_to(&mut self, now: Timestamp, price: Decimal) {
        if self.earlier.len() == MOVE_LIMIT {
            self.earlier.pop_front();
        }
        self.earlier.push_back((now.as_second(), self.base));
        self.base = price;
    }

    /// The latest quote, with the swing that it has at `time`.
    pub(super) fn quote(&self, time: Timestamp) -> Quote {
        self.quote_around(self.base, time)
    }

    pub(super) fn past_quote(&self, time: Timestamp) -> Quote {
        self.quote_around(self.base_at(time.as_second()), time)
    }

    /// The bids of the seconds in a period.
    pub(super) fn candle(&self, seconds: Range<i64>) -> Option<Candle> {
        let bid = |second| self.bid(self.base_at(second), second);
        let (open, close) = (bid(seconds.start), bid(seconds.clone().next_back()?));
        // One swing at each base has every price that the period has.
        let moves = self.earlier.iter().map(|&(end, _)| end).filter(|end| seconds.contains(end));
        let swings = moves.chain([seconds.start]).flat_map(|at| at..seconds.end.min(at + PERIOD));
        let (low, high) =
            swings.map(bid).fold((open, open), |(low, high), bid| (low.min(bid), high.max(bid)));
        Some(Candle { open, high, low, close })
    }

    fn base_at(&self, second: i64) -> Decimal {
        let index = self.earlier.partition_point(|&(end, _)| end <= second);
        self.earlier.get(index).map_or(self.base, |&(_, base)| base)
    }

    fn bid(&self, base: Decimal, second: i64) -> Decimal {
        let phase = second.rem_euclid(PERIOD);
        base.saturating_add(self.tick.saturating_mul(phase.min(PERIOD - phase).into()))
    }

    fn quote_around(&self, base: Decimal, time: Timestamp) -> Quote {
        let bid = self.bid(base, time.as_second());
        let ask = bid.saturating_add(self.tick);
        Quote { bid: Some(bid), ask: Some(ask), last: Some(bid), time: Some(time) }
    }
}
