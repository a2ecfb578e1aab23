//! The `[breaker]` table.

use std::num::NonZeroU32;
use std::time::Duration;

use mamori_model::ParseError;
use mamori_model::duration::{duration, optional_duration, parse_duration};
use serde::Deserialize;

/// The most calls that a rate's window may count.
const LONGEST_WINDOW: u32 = 100_000;

/// When a breaker opens and closes.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BreakerSettings {
    /// It opens after this many failed tries in a row.
    pub failures: u32,
    /// How long it stays open, unless a probe succeeds sooner.
    #[serde(deserialize_with = "duration")]
    pub open_for: Duration,
    /// How many calls must succeed, half-open, to close it.
    pub trials: u32,
    /// How often a failing broker is probed. `"off"` turns off every probe and health check.
    #[serde(deserialize_with = "optional_duration")]
    pub probe_every: Option<Duration>,
    /// It also opens when this share of the window has failed: above 0, up to 1.
    pub failure_rate: Option<f64>,
    /// It also opens when this share of the window was slow.
    pub slow_rate: Option<f64>,
    /// A try that takes this long is slow.
    #[serde(deserialize_with = "duration")]
    pub slow_after: Duration,
    /// The tries that the rates look at: a time, or a count such as `"20 calls"`.
    pub window: RateWindow,
    /// No rate is judged on fewer tries than this.
    pub min_calls: u32,
}

impl Default for BreakerSettings {
    fn default() -> Self {
        Self {
            failures: 5,
            open_for: Duration::from_secs(300),
            trials: 1,
            probe_every: Some(Duration::from_secs(5)),
            failure_rate: None,
            slow_rate: None,
            slow_after: Duration::from_secs(3),
            window: RateWindow::Time(Duration::from_secs(60)),
            min_calls: 10,
        }
    }
}

impl BreakerSettings {
    /// The first setting that is invalid, and how to fix it.
    pub fn flaw(&self) -> Option<(&'static str, &'static str)> {
        let no_share = |rate: Option<f64>| rate.is_some_and(|rate| !(rate > 0.0 && rate <= 1.0));
        let share = "write a share above 0 and up to 1, like 0.5 for half";
        let too_few =
            matches!(self.window, RateWindow::Calls(calls) if calls.get() < self.min_calls);
        let flaws = [
            (self.failures == 0, "failures", "make it 1 or more"),
            (self.trials == 0, "trials", "make it 1 or more"),
            (self.open_for.is_zero(), "open_for", "make it longer than zero"),
            (
                self.probe_every == Some(Duration::ZERO),
                "probe_every",
                "for no probes, write \"off\"",
            ),
            (no_share(self.failure_rate), "failure_rate", share),
            (no_share(self.slow_rate), "slow_rate", share),
            (too_few, "min_calls", "the window never holds this many; lower it, or widen `window`"),
        ];
        flaws.into_iter().find(|flaw| flaw.0).map(|(_, key, fix)| (key, fix))
    }

    #[inline]
    pub(super) fn watches_rates(&self) -> bool {
        self.failure_rate.is_some() || self.slow_rate.is_some()
    }
}

/// The tries that a rate looks at: `"20 calls"` or `"1m"` in a config.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum RateWindow {
    /// This many of the latest tries.
    Calls(NonZeroU32),
    /// The tries in the latest span of time.
    Time(Duration),
}

impl TryFrom<String> for RateWindow {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        let window = match text.trim().to_lowercase().strip_suffix("calls") {
            Some(count) => {
                let count = count.trim().parse::<NonZeroU32>().ok();
                count.filter(|count| count.get() <= LONGEST_WINDOW).map(Self::Calls)
            }
            None => parse_duration(&text).ok().filter(|span| !span.is_zero()).map(Self::Time),
        };
        window.ok_or(ParseError::RateWindow { most_calls: LONGEST_WINDOW })
    }
}
