//! Whether market data has stopped.

use std::time::{Duration, Instant};

use mamori_model::Quote;

/// Follows one liquid symbol.
#[derive(Debug, Default)]
pub struct Canary {
    last: Option<Quote>,
    /// Since when its quote has been unchanged in an open market.
    unchanged_since: Option<Instant>,
}

impl Canary {
    /// Takes a new quote, and says whether it is unchanged. One with no price proves nothing.
    pub fn is_unchanged(&mut self, quote: Quote, now: Instant) -> bool {
        let priced =
            [quote.bid, quote.ask, quote.last].iter().flatten().any(|price| !price.is_zero());
        let still = priced && self.last.as_ref() == Some(&quote);
        if !still {
            self.unchanged_since = Some(now).filter(|_| priced && self.last.is_some());
        }
        self.last = Some(quote);
        still
    }

    /// How long its quote has been unchanged while the market was open.
    pub fn unchanged_for(&mut self, market_open: bool, now: Instant) -> Duration {
        self.unchanged_since = self.unchanged_since.or(Some(now)).filter(|_| market_open);
        self.unchanged_since.map_or(Duration::ZERO, |since| now - since)
    }

    /// It could not be read, so nothing is known of what it did meanwhile.
    pub fn read_failed(&mut self) {
        self.unchanged_since = None;
    }
}
