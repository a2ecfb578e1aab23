//! The keys of `[brokers.NAME]` that every broker has.

use std::collections::BTreeMap;
use std::time::Duration;

use mamori_model::{OrderSettings, Window};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Limit;
use crate::config::{ConfigError, Section, duration, parse_duration, suggest};
use crate::guard::{BreakerSettings, RetrySettings};

/// The name in `fallback` for the last quote that was seen.
pub const LAST_KNOWN: &str = "last-known";

/// The allowance that `rate_limit` sets for a broker with no limits of its own.
const ALL_CALLS: &str = "all";

/// How one broker is guarded.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default)]
pub struct BrokerSettings {
    /// `"guard"` to act, or `"observe"` only to watch.
    pub mode: Mode,
    /// How calls are retried.
    pub retry: RetrySettings,
    /// When lanes open and close.
    pub breaker: BreakerSettings,
    /// How orders are kept from going twice.
    pub orders: OrderSettings,
    /// The most reads in flight, and the most entries. Exits and searches have room of their own.
    pub concurrency: u16,
    /// In place of the broker's own limits: `"off"`, a rate such as `"200/1m"`, or a table of
    /// either by allowance.
    pub rate_limit: RateLimit,
    /// Quiet times, in place of the broker's own.
    pub maintenance: Option<Vec<Window>>,
    /// Where the unified API's quotes come from when this broker fails: other brokers, or `last-known`.
    pub fallback: Vec<String>,
    /// A liquid symbol, whose standing still means that market data is frozen.
    pub canary: Option<String>,
    /// How long the canary may stand still in an open market.
    #[serde(deserialize_with = "duration")]
    pub stale_after: Duration,
}

impl Default for BrokerSettings {
    fn default() -> Self {
        Self {
            mode: Mode::Guard,
            retry: RetrySettings::default(),
            breaker: BreakerSettings::default(),
            orders: OrderSettings::default(),
            concurrency: 256,
            rate_limit: RateLimit::default(),
            maintenance: None,
            fallback: Vec::new(),
            canary: None,
            stale_after: Duration::from_secs(60),
        }
    }
}

/// Whether mamori acts on what it sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// It retries, refuses and recovers.
    Guard,
    /// It forwards everything once and unchanged, and only records and alerts.
    Observe,
}

/// The top-level `[retry]`, `[breaker]` and `[orders]`, which a broker's own override key by key.
#[derive(Clone, Debug, Default)]
pub struct Defaults {
    retry: Section,
    breaker: Section,
    orders: Section,
}

impl Defaults {
    /// Takes the three tables from a section, and checks them.
    pub fn take(section: &mut Section) -> Result<Self, ConfigError> {
        let tables = Self::take_over(section, &Self::default())?;
        tables.read().map(|_| tables)
    }

    /// Whether these, or a broker's own section, give `retry` a `timeout` or a `deadline`.
    pub fn sets_time_limit(&self, broker: &Section) -> Result<bool, ConfigError> {
        let mut retry = Self::take_over(&mut broker.clone(), self)?.retry;
        Ok(!retry.split(&["timeout", "deadline"]).is_empty())
    }

    fn take_over(section: &mut Section, under: &Self) -> Result<Self, ConfigError> {
        Ok(Self {
            retry: section.take_section("retry")?.over(&under.retry),
            breaker: section.take_section("breaker")?.over(&under.breaker),
            orders: section.take_section("orders")?.over(&under.orders),
        })
    }

    fn read(&self) -> Result<(RetrySettings, BreakerSettings, OrderSettings), ConfigError> {
        Ok((
            checked(&self.retry, RetrySettings::flaw)?,
            checked(&self.breaker, BreakerSettings::flaw)?,
            checked(&self.orders, OrderSettings::flaw)?,
        ))
    }
}

fn checked<T: DeserializeOwned>(
    section: &Section,
    flaw: fn(&T) -> Option<(&'static str, &'static str)>,
) -> Result<T, ConfigError> {
    let settings = section.extract()?;
    flaw(&settings).map_or(Ok(settings), |(key, fix)| Err(section.error(key, fix)))
}

impl BrokerSettings {
    /// Takes the common keys from a broker's section, and leaves the plugin's own.
    pub fn take(section: &mut Section, defaults: &Defaults) -> Result<Self, ConfigError> {
        let (retry, breaker, orders) = Defaults::take_over(section, defaults)?.read()?;
        let keys = [
            "mode",
            "concurrency",
            "rate_limit",
            "maintenance",
            "fallback",
            "canary",
            "stale_after",
        ];
        let mut settings = checked(&section.split(&keys), Self::flaw)?;
        settings.canary = settings.canary.map(|symbol| symbol.trim().to_owned());
        Ok(Self { retry, breaker, orders, ..settings })
    }

    fn flaw(&self) -> Option<(&'static str, &'static str)> {
        if self.concurrency == 0 {
            return Some(("concurrency", "make it 1 or more"));
        }
        self.stale_after.is_zero().then_some(("stale_after", "make it longer than zero"))
    }
}

/// `"off"`, one rate for every allowance (`"200/1m"`), or a table of either by allowance.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "write \"off\", a rate like \"200/1m\", or a table of them")]
pub enum RateLimit {
    /// The same for every allowance.
    All(Rate),
    /// By allowance. Those left out keep the broker's own.
    Each(BTreeMap<String, Rate>),
}

impl Default for RateLimit {
    fn default() -> Self {
        Self::Each(BTreeMap::new())
    }
}

/// A limit as a config gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Rate {
    /// No limit.
    Off,
    /// So many calls in so long.
    Calls(u32, Duration),
}

impl TryFrom<String> for Rate {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let rate = text.split_once('/').and_then(|(calls, per)| {
            let per = parse_duration(per).or_else(|_| parse_duration(&format!("1{}", per.trim())));
            let calls = calls.trim().parse().ok().filter(|calls| (1..=1_000_000).contains(calls));
            Some(Self::Calls(calls?, per.ok()?))
        });
        rate.or(text.trim().eq_ignore_ascii_case("off").then_some(Self::Off)).ok_or("not a rate")
    }
}

impl RateLimit {
    /// What is wrong with it for a broker that has these limits.
    pub fn flaw(&self, own: &[Limit]) -> Option<String> {
        let Self::Each(rates) = self else { return None };
        let mut known: Vec<_> = own.iter().map(|limit| limit.allowance).collect();
        known.dedup();
        if known.is_empty() {
            known.push(ALL_CALLS);
        }
        let wrong = rates.keys().find(|name| !known.contains(&name.as_str()))?;
        Some(format!("this broker has no allowance \"{wrong}\"; {}", suggest(wrong, &known)))
    }

    /// What it sets for this allowance, if anything.
    pub fn of(&self, allowance: &str) -> Option<Rate> {
        match self {
            Self::All(rate) => Some(*rate),
            Self::Each(rates) => rates.get(allowance).copied(),
        }
    }

    /// The broker's own limits, with these changes.
    pub fn applied_to(&self, own: &[Limit]) -> Vec<Limit> {
        if let ([], Some(Rate::Calls(calls, per))) = (own, self.of(ALL_CALLS)) {
            return vec![Limit::new(ALL_CALLS, calls, per)];
        }
        let changed = |limit: &Limit| match self.of(limit.allowance) {
            None => Some(*limit),
            Some(Rate::Off) => None,
            Some(Rate::Calls(calls, per)) => Some(Limit { calls, per, ..*limit }),
        };
        own.iter().filter_map(changed).collect()
    }
}
