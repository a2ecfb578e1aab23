//! One feed's machine, as its link's task and its bots' tasks share it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use mamori_machine::streams::{BotId, End, Event, FeedMachine, Now, Outgoing};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::Clock;
use crate::stream::{Carries, Feed, FeedRules, FeedStatus};

/// A smaller difference is within what a read allows for, and what a reply's delay can cause.
const LEAST_CORRECTION: Duration = Duration::from_secs(5);

pub(super) struct Hub {
    pub name: String,
    pub carries: Carries,
    pub state: Mutex<State>,
    /// Wakes the link's task. It alone runs the effects, and then wakes the bots.
    pub changed: Notify,
    clock: Clock,
    /// How far the broker's clock is ahead of ours. Its events are dated by that one.
    lead: Mutex<SignedDuration>,
}

pub(super) struct State {
    pub machine: FeedMachine,
    /// It is kept only while a link is wanted.
    pub feed: Option<Arc<dyn Feed>>,
    bots: BTreeMap<BotId, Arc<Notify>>,
}

/// A bot's place on a feed, until this is dropped.
pub(super) struct Membership {
    pub hub: Arc<Hub>,
    pub bot: BotId,
}

impl Hub {
    pub fn new(name: &str, rules: FeedRules, clock: Clock) -> Self {
        let (name, carries) = (name.to_owned(), rules.carries);
        let state = State { machine: FeedMachine::new(rules), feed: None, bots: BTreeMap::new() };
        Self {
            name,
            carries,
            state: Mutex::new(state),
            changed: Notify::new(),
            clock,
            lead: Mutex::default(),
        }
    }

    pub fn now(&self) -> Now {
        let ours = self.clock.now();
        Now {
            instant: Instant::now().into(),
            time: ours.checked_add(*self.lead.lock()).unwrap_or(ours),
        }
    }

    /// Goes by this lead of the broker's clock from now on, and says whether that moves the time.
    pub fn correct_clock(&self, lead: SignedDuration) -> bool {
        let mut known = self.lead.lock();
        let is_off = lead.saturating_sub(*known).unsigned_abs() >= LEAST_CORRECTION;
        if is_off {
            *known = lead;
        }
        is_off
    }

    pub fn status(&self) -> FeedStatus {
        self.state.lock().machine.status(&self.name)
    }

    /// Hands the machine an event from outside the link's task.
    pub fn tell(&self, event: Event) {
        self.state.lock().machine.handle(self.now(), event);
        self.changed.notify_one();
    }

    /// Adds a bot, whose task is woken through `news`.
    pub fn join(
        self: &Arc<Self>,
        feed: Arc<dyn Feed>,
        rules: FeedRules,
        service: Option<Arc<str>>,
        news: Arc<Notify>,
    ) -> Membership {
        let mut state = self.state.lock();
        state.machine.set_rules(rules);
        if state.machine.is_idle() {
            state.feed = Some(feed);
        }
        let bot = state.machine.join(self.now(), service);
        state.bots.insert(bot, news);
        self.changed.notify_one();
        Membership { hub: self.clone(), bot }
    }

    pub fn wake_bots(&self) {
        let State { machine, bots, .. } = &mut *self.state.lock();
        machine.woken().filter_map(|bot| bots.get(&bot)).for_each(|news| news.notify_one());
    }
}

impl Membership {
    /// Waits until the feed has a link, or cannot get one.
    pub async fn admitted(&self, news: &Notify) -> Result<(), End> {
        while !{ self.hub.state.lock().machine.admission(self.bot) }? {
            news.notified().await;
        }
        Ok(())
    }

    pub fn take(&self, now: Instant, room: usize, taken: &mut Vec<Outgoing>) -> Result<(), End> {
        self.hub.state.lock().machine.take(now.into(), self.bot, room, taken)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.hub.state.lock().bots.remove(&self.bot);
        self.hub.tell(Event::Left(self.bot));
    }
}
