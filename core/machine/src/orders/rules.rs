//! What the machine is given, and never changes by itself.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use mamori_model::{Capabilities, Intent, Lapse, OrderSettings};

/// One broker's settings and capabilities, and who this daemon is.
#[derive(Clone, Debug)]
pub struct Rules {
    /// The broker's name.
    pub broker: String,
    /// This daemon's name among those that share the store.
    pub daemon: String,
    /// A random number for this run, so that no two writers choose the same revision.
    pub writer: u32,
    /// Whether other daemons use the store too.
    pub shared: bool,
    /// Whether it only watches.
    pub observing: bool,
    /// The `[orders]` table.
    pub settings: OrderSettings,
    /// For how long a caller waits for a search before it is told "unknown".
    pub deadline: Duration,
    /// The most tries of a write that is not an exit. With 1, nothing is sent again.
    pub attempts: u32,
    /// What the adapter says of the broker.
    pub capabilities: Capabilities,
}

impl Rules {
    /// Whether this run chose that revision.
    pub fn wrote(&self, revision: i64) -> bool {
        revision as u32 == self.writer && revision != 0
    }

    pub(super) fn next_revision(&self, revision: i64) -> i64 {
        (revision >> 32).wrapping_add(1) << 32 | i64::from(self.writer)
    }

    /// Whether this daemon answers for what `daemon` wrote. Only a shared store has any others.
    pub fn is_ours(&self, daemon: &str) -> bool {
        self.daemon == daemon || !self.shared
    }

    /// How long the broker's lists may take to show an order.
    pub fn listing_lag(&self) -> Duration {
        self.settings.listing_lag.unwrap_or(self.capabilities.listing_lag)
    }

    /// Whether the broker allows so few searches that eager ones would leave none to end a hold.
    pub(super) fn searches_are_scarce(&self) -> bool {
        let allowance = self.capabilities.endpoints.find.allowance;
        let mut limits = self.capabilities.limits.iter().filter(|it| it.allowance == allowance);
        limits.any(|limit| limit.per > Duration::from_secs(limit.calls.into()))
    }

    pub(super) fn lapse(&self) -> Lapse {
        self.settings.lapse_after.map_or(self.capabilities.lapse, Lapse::After)
    }

    /// The trading day of an order that arrives at `now`.
    pub(super) fn day(&self, now: Timestamp, intent: &Intent) -> Date {
        let market = &self.capabilities.market;
        match intent.always_open {
            true => market.timezone.to_datetime(now).date(),
            false => market.trading_day(now),
        }
    }

    pub(super) fn day_ends(&self, day: Date, intent: &Intent) -> Timestamp {
        let market = &self.capabilities.market;
        let turns = if intent.always_open { Time::midnight() } else { market.day_starts };
        let end =
            day.tomorrow().and_then(|next| market.timezone.to_timestamp(next.to_datetime(turns)));
        end.unwrap_or(Timestamp::MAX)
    }
}

/// The rules are no part of the state, so two machines are compared without them.
#[derive(Clone, Debug)]
pub struct SharedRules(Arc<Rules>);

impl From<Rules> for SharedRules {
    fn from(rules: Rules) -> Self {
        Self(Arc::new(rules))
    }
}

impl Deref for SharedRules {
    type Target = Rules;

    fn deref(&self) -> &Rules {
        &self.0
    }
}

impl PartialEq for SharedRules {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Hash for SharedRules {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
