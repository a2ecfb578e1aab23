//! Tells a silent link from a quiet market, by whether REST shows prices that the link did not.

use std::time::{Duration, Instant};

/// How long a link is quiet before the first sample, and between that and the second.
const QUIET: Duration = Duration::from_secs(10);
/// The wait between further samples, which spend the bots' allowance of calls.
const STILL_QUIET: Duration = Duration::from_secs(20);
/// A message may be on its way while REST shows it already.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
enum Phase {
    /// The link does not have its topics.
    #[default]
    Off,
    /// It is to be sampled at this time.
    Quiet(Instant, Option<String>),
    Sampling(Option<String>),
    /// Prices have moved, and it is silent unless something comes by this time.
    Moved(Instant),
}

pub(super) enum Due {
    Sample,
    Silent,
}

#[derive(Debug, Default)]
pub(super) struct PriceCheck(Phase);

impl PriceCheck {
    pub fn is_on(&self) -> bool {
        !matches!(self.0, Phase::Off)
    }

    /// Starts afresh, as after each item.
    pub fn restart(&mut self, now: Instant) {
        self.0 = Phase::Quiet(now + QUIET, None);
    }

    /// Takes a sample, or `None` if the read failed.
    pub fn sampled(&mut self, now: Instant, sample: Option<Option<String>>) {
        let Phase::Sampling(before) = &mut self.0 else { return };
        self.0 = match (before.take(), sample) {
            (Some(before), Some(Some(sample))) if before != sample => Phase::Moved(now + GRACE),
            (None, Some(Some(first))) => Phase::Quiet(now + QUIET, Some(first)),
            (before, sample) => Phase::Quiet(now + STILL_QUIET, sample.unwrap_or(before)),
        };
    }

    pub fn next_wake(&self) -> Option<Instant> {
        match self.0 {
            Phase::Quiet(at, _) | Phase::Moved(at) => Some(at),
            Phase::Off | Phase::Sampling(_) => None,
        }
    }

    pub fn due(&mut self, now: Instant) -> Option<Due> {
        self.next_wake().filter(|wake| *wake <= now)?;
        match std::mem::take(&mut self.0) {
            Phase::Quiet(_, before) => {
                self.0 = Phase::Sampling(before);
                Some(Due::Sample)
            }
            _ => Some(Due::Silent),
        }
    }
}
