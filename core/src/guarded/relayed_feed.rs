//! Feeds that an adapter relays by itself, with a link to the broker for each bot.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{Broker, Inner};
use crate::stream::{FeedState, FeedStatus};
use crate::{Caller, Fault};

/// One bot's part in a feed of prices that its adapter relays. Drop it when the bot hangs up.
///
/// The feed is down while any bot's part is, and only those bots' entries are paused.
pub struct RelayedFeed {
    inner: Weak<Inner>,
    feed: &'static str,
    number: u64,
}

#[derive(Default)]
pub(super) struct RelayedFeeds {
    /// Held while a change is made and passed on, so that changes arrive in order.
    delivery: Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    feeds: BTreeMap<&'static str, Relayed>,
    next_number: u64,
}

#[derive(Default)]
struct Relayed {
    bots: BTreeMap<u64, Bot>,
    outages: u64,
}

struct Bot {
    service: Option<Arc<str>>,
    down: Option<(Timestamp, Fault)>,
}

impl Broker {
    /// Says that a caller listens to a feed which the adapter relays by itself.
    pub fn relayed_feed(&self, feed: &'static str, caller: &Caller) -> RelayedFeed {
        let number = {
            let mut state = self.inner.relayed.state.lock();
            state.next_number += 1;
            state.next_number
        };
        let handle = RelayedFeed { inner: Arc::downgrade(&self.inner), feed, number };
        let bot = Bot { service: caller.service.clone(), down: None };
        handle.change(|bots, _| drop(bots.insert(number, bot)));
        handle
    }
}

impl RelayedFeed {
    /// Says whether this bot gets its data. A frozen feed's cause is
    /// [`StaleData`](crate::Cause::StaleData).
    pub fn report(&self, health: Result<(), Fault>) {
        self.change(|bots, now| {
            if let Some(bot) = bots.get_mut(&self.number) {
                let since = bot.down.as_ref().map_or(now, |&(since, _)| since);
                bot.down = health.err().map(|fault| (since, fault));
            }
        });
    }

    fn change(&self, change: impl FnOnce(&mut BTreeMap<u64, Bot>, Timestamp)) {
        let Some(inner) = self.inner.upgrade() else { return };
        let _in_order = inner.relayed.delivery.lock();
        let status = {
            let mut state = inner.relayed.state.lock();
            let feed = state.feeds.entry(self.feed).or_default();
            let was_down = feed.is_down();
            change(&mut feed.bots, inner.clock.now());
            feed.outages += u64::from(feed.is_down() && !was_down);
            feed.status(self.feed)
        };
        inner.feed_changed(&status);
    }
}

impl Drop for RelayedFeed {
    fn drop(&mut self) {
        self.change(|bots, _| drop(bots.remove(&self.number)));
    }
}

impl fmt::Debug for RelayedFeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RelayedFeed").field(&self.feed).finish()
    }
}

impl RelayedFeeds {
    pub fn statuses(&self) -> Vec<FeedStatus> {
        self.state.lock().feeds.iter().map(|(name, feed)| feed.status(name)).collect()
    }
}

impl Relayed {
    fn is_down(&self) -> bool {
        self.bots.values().any(|bot| bot.down.is_some())
    }

    fn status(&self, name: &str) -> FeedStatus {
        let failures = self.bots.values().filter_map(|bot| bot.down.clone());
        let state = match failures.min_by_key(|&(since, _)| since) {
            Some((since, fault)) => FeedState::Down { since, fault },
            None if self.bots.is_empty() => FeedState::Idle,
            None => FeedState::Live,
        };
        let is_down = self.is_down();
        let listeners = self.bots.values().filter(|bot| bot.down.is_some() == is_down);
        let mut status = FeedStatus {
            name: name.to_owned(),
            state,
            listeners: listeners.map(|bot| bot.service.clone()).collect(),
            bots: self.bots.len(),
            ..FeedStatus::default()
        };
        status.counts.outages = self.outages;
        status
    }
}
