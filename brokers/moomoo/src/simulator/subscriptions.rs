//! The simulated OpenD's subscriptions to prices. Of all their kinds it pushes the basic quote.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::between;
use mamori_testkit::Venue;
use prost::Message;

use super::listings::snapshot;
use super::refusals::{self, Words};
use crate::wire::quote::{Connection, List, Security, Subscribe, Subscribed, kind};

const YOUNGEST_ENDED: Duration = Duration::from_secs(60);

/// One connection's subscriptions, by security and kind.
#[derive(Default)]
pub struct Subscriptions(BTreeMap<(Security, i32), Subscription>);

struct Subscription {
    since: Timestamp,
    is_pushed: bool,
    /// It is still listed, and only ending it lets a new one work.
    is_stalled: bool,
    /// The time of the last price that was pushed.
    pushed: Option<f64>,
}

/// The push Qot_UpdateBasicQot.
#[derive(Clone, Message)]
pub struct Quotes {
    #[prost(message, repeated, tag = "1")]
    pub quotes: Vec<Quote>,
}

/// `BasicQot`, with what the SDK needs of it.
#[derive(Clone, Message)]
pub struct Quote {
    #[prost(message, required, tag = "1")]
    security: Security,
    #[prost(string, required, tag = "5")]
    updated: String,
    #[prost(double, required, tag = "9")]
    last: f64,
    #[prost(double, optional, tag = "18")]
    updated_at: Option<f64>,
}

impl Subscriptions {
    pub fn change(&mut self, now: Timestamp, venue: &Venue, asked: Subscribe) -> Result<(), Words> {
        let is_named = |(security, kind): &(Security, i32)| {
            asked.ends_all() || asked.securities.contains(security) && asked.kinds.contains(kind)
        };
        if !asked.adds || asked.ends_all() {
            let mut ended = self.0.iter().filter(|(topic, _)| is_named(topic));
            if ended.any(|(_, it)| between(it.since, now) < YOUNGEST_ENDED) {
                return Err(refusals::INVALID);
            }
            self.0.retain(|topic, _| !is_named(topic));
            return Ok(());
        }
        let prices = asked.securities.iter().map(|each| snapshot(now, venue, each.clone()));
        for prices in prices.map(|each| Ok(each?.basic)).collect::<Result<Vec<_>, Words>>()? {
            for &kind in &asked.kinds {
                let new =
                    Subscription { since: now, is_pushed: false, is_stalled: false, pushed: None };
                let subscription = self.0.entry((prices.security.clone(), kind)).or_insert(new);
                subscription.is_pushed = asked.pushes.unwrap_or(subscription.is_pushed);
                subscription.pushed = prices.updated_at.filter(|_| asked.first_push == Some(false));
            }
        }
        Ok(())
    }

    pub fn listed(&self) -> Subscribed {
        let list = |(security, kind): &(Security, i32)| List {
            kind: *kind,
            securities: vec![security.clone()],
        };
        let own = Connection { lists: self.0.keys().map(list).collect(), is_own: true };
        Subscribed { connections: vec![own] }
    }

    pub fn stall(&mut self) {
        self.0.values_mut().for_each(|subscription| subscription.is_stalled = true);
    }

    /// The quotes that have changed since they were last pushed.
    pub fn due(&mut self, now: Timestamp, venue: &Venue) -> Quotes {
        let due = self.0.iter_mut().filter_map(|((security, kind), it)| {
            let works = *kind == kind::QUOTE && it.is_pushed && !it.is_stalled;
            let prices = snapshot(now, venue, security.clone()).ok().filter(|_| works)?.basic;
            let second = |time: Option<f64>| time.map(f64::floor);
            if second(it.pushed) == second(prices.updated_at) {
                return None;
            }
            it.pushed = prices.updated_at;
            let (updated, updated_at) = (prices.updated, prices.updated_at);
            Some(Quote { security: prices.security, updated, last: prices.last, updated_at })
        });
        Quotes { quotes: due.collect() }
    }
}
