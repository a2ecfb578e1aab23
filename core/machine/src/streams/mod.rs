//! One of a broker's feeds: a single link to the broker, and the bots that are served from it.
//!
//! ```text
//! idle → connecting → live ⇄ bridging
//!             ↓        ↑        ↓
//!             └─────→ down ←────┘      after 5 s without a link, or a second silent one
//! ```

mod bots;
mod delivered;
mod delivery;
mod event;
mod hold;
mod link;
mod order_item;
mod order_log;
mod outbox;
mod pacer;
mod price_check;
mod subscriptions;
mod tally;
#[cfg(test)]
mod tests;
mod window;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mamori_model::stream::{FeedRules, FeedState, FeedStatus, Incoming};
use mamori_model::time::before;
use mamori_model::{Cause, Fault};

pub use self::bots::BotId;
use self::bots::Bots;
pub use self::event::{Effect, Event, Now, Written};
use self::link::Link;
use self::order_log::OrderLog;
pub use self::outbox::{End, Outgoing, SharedItem};
pub use self::pacer::Pacer;
use self::price_check::PriceCheck;
use self::subscriptions::Subscriptions;
pub use self::window::Window;

/// How long bots stay connected without a link. Gaps between links that did not last add up.
const LONGEST_GAP: Duration = Duration::from_secs(5);
/// How long a link is kept for a bot that may only be restarting.
const KEEP_UNUSED: Duration = Duration::from_secs(10);
/// How long a service counts as a listener of a feed that is down, after its last try.
const KEEP_LISTENER: Duration = Duration::from_secs(600);

/// One feed.
#[derive(Debug)]
pub struct FeedMachine {
    rules: FeedRules,
    state: FeedState,
    link: Link,
    bots: Bots,
    subscriptions: Subscriptions,
    prices: PriceCheck,
    orders: OrderLog,
    /// While it connects or bridges, when it will be down.
    gap_ends: Option<Instant>,
    gap_left: Duration,
    last_fault: Option<Fault>,
    /// How many links in a row have been found silent.
    silent_links: u32,
    unused_since: Option<Instant>,
    /// While it is down, when each service last wanted it.
    turned_away: BTreeMap<Option<Arc<str>>, Instant>,
    reported: (FeedState, BTreeSet<Option<Arc<str>>>, bool),
    effects: VecDeque<Effect>,
}

impl FeedMachine {
    /// An idle feed.
    pub fn new(rules: FeedRules) -> Self {
        Self {
            rules,
            state: FeedState::Idle,
            link: Link::default(),
            bots: Bots::default(),
            subscriptions: Subscriptions::default(),
            prices: PriceCheck::default(),
            orders: OrderLog::default(),
            gap_ends: None,
            gap_left: LONGEST_GAP,
            last_fault: None,
            silent_links: 0,
            unused_since: None,
            turned_away: BTreeMap::new(),
            reported: Default::default(),
            effects: VecDeque::new(),
        }
    }

    /// Whether it needs no link.
    pub fn is_idle(&self) -> bool {
        self.state == FeedState::Idle
    }

    /// Goes by these rules. If they are for another address or account, it first closes all.
    pub fn set_rules(&mut self, rules: FeedRules) {
        if rules.identity != self.rules.identity {
            self.go_idle(&End::Dropped);
        }
        self.rules = rules;
    }

    /// Adds a bot, which then waits for its [admission](Self::admission).
    pub fn join(&mut self, now: Now, service: Option<Arc<str>>) -> BotId {
        let bot = self.bots.add(service.clone());
        match &self.state {
            FeedState::Idle => {
                self.state = FeedState::Connecting;
                self.gap_ends = Some(now.instant + LONGEST_GAP);
                self.link = Link::wanted(now.instant);
            }
            FeedState::Live => self.bots.admit(now.time),
            FeedState::Connecting | FeedState::Bridging => {}
            FeedState::Down { fault, .. } => {
                self.bots.end(bot, End::Unavailable(fault.clone().into()));
                if self.turned_away.len() < crate::services::MOST_SERVICES
                    || self.turned_away.contains_key(&service)
                {
                    self.turned_away.insert(service, now.instant);
                }
            }
        }
        bot
    }

    /// Whether a bot is served yet, or why it will not be.
    pub fn admission(&self, bot: BotId) -> Result<bool, End> {
        self.bots.admission(bot)
    }

    /// Takes what waits for a bot, with up to `room` items. An error comes with the last of it.
    pub fn take(
        &mut self,
        now: Instant,
        bot: BotId,
        room: usize,
        taken: &mut Vec<Outgoing>,
    ) -> Result<(), End> {
        self.bots.take(now, bot, room, taken)
    }

    /// The bots that have had news since this was last asked.
    pub fn woken(&mut self) -> impl Iterator<Item = BotId> {
        self.bots.woken.drain(..)
    }

    /// Takes an event. [`Self::next_effect`] then says what to do.
    pub fn handle(&mut self, now: Now, event: Event) {
        let (at, rules) = (now.instant, &self.rules);
        match event {
            Event::Asked(bot, change) => {
                self.subscriptions.request(at, &mut self.bots, rules, bot, change);
            }
            Event::Left(bot) => self.bots.remove(bot),
            Event::Heard => self.link.heard(at, false),
            Event::Said(Incoming::LoggedIn) if self.link.is_opening() => self.opened(now),
            Event::Said(Incoming::Failed(fault)) if self.has_link() => self.failed(now, fault),
            Event::Said(Incoming::Rejected(fault)) if self.link.is_opening() => {
                self.failed(now, fault);
            }
            Event::Said(Incoming::Item(item)) if self.link.is_open() => self.received(now, item),
            Event::Said(Incoming::Accepted) => {
                self.subscriptions.accepted(at, &mut self.bots, rules);
            }
            Event::Said(Incoming::Rejected(fault)) => {
                if let Err(fault) = self.subscriptions.rejected(at, &mut self.bots, rules, fault) {
                    self.failed(now, fault);
                }
            }
            Event::Said(_) => {}
            Event::Sampled(sample) => {
                // In a closed market nothing is missed.
                if sample == Some(None) {
                    self.silent_links = 0;
                }
                self.prices.sampled(at, sample);
            }
            Event::ReadBack(items) => self.orders.read(at, items),
            Event::Written(id, news) => self.orders.written(now, id, news),
            Event::Suspected => self.orders.suspect(at),
            Event::Closed => self.go_idle(&End::Dropped),
        }
        self.run_order_steps(now);
    }

    /// The next thing to do. When there is none, ask again at [`Self::next_wake`] or after an event.
    pub fn next_effect(&mut self, now: Now, pacer: &mut Pacer) -> Option<Effect> {
        if self.effects.is_empty() {
            self.advance_link(now, pacer);
            self.advance_checks(now);
            self.advance_state(now);
        }
        self.effects.pop_front()
    }

    /// When it next has something to do.
    pub fn next_wake(&self) -> Option<Instant> {
        let is_open = self.link.is_open();
        let wakes = [
            self.link.next_wake(self.rules.answers_pings),
            self.link.trust_at().filter(|_| !self.subscriptions.awaits_answer()),
            self.subscriptions.next_wake().filter(|_| is_open),
            self.prices.next_wake(),
            self.orders.next_wake(),
            self.gap_ends,
            self.unused_since.map(|since| since + KEEP_UNUSED),
            self.turned_away.values().min().map(|last| *last + KEEP_LISTENER),
        ];
        wakes.into_iter().flatten().min()
    }

    /// How it stands.
    pub fn status(&self, name: &str) -> FeedStatus {
        FeedStatus {
            name: name.to_owned(),
            carries: self.rules.carries,
            state: self.state.clone(),
            listeners: self.listeners(),
            has_all_order_events: self.has_all_order_events(),
            bots: self.bots.services().count(),
            topics: self.bots.wanted().len(),
            counts: self.bots.counts,
        }
    }

    fn listeners(&self) -> BTreeSet<Option<Arc<str>>> {
        self.bots.services().chain(self.turned_away.keys()).cloned().collect()
    }

    fn has_all_order_events(&self) -> bool {
        let (channels, on_link) = (self.rules.all_order_events, &self.subscriptions.on_link);
        self.orders.is_current()
            && !channels.is_empty()
            && channels.iter().all(|channel| on_link.iter().any(|it| it.channel == *channel))
    }

    fn has_link(&self) -> bool {
        self.link.is_open() || self.link.is_opening()
    }

    fn opened(&mut self, now: Now) {
        self.link.opened(now.instant);
        self.subscriptions.grant(now.instant, &mut self.bots, &self.rules);
        if let Some(end) = self.gap_ends.take() {
            self.gap_left = end - now.instant;
            self.bots.counts.bridged += u64::from(self.state == FeedState::Bridging);
            self.state = FeedState::Live;
            self.bots.admit(now.time);
        }
    }

    fn failed(&mut self, now: Now, fault: Fault) {
        let is_lacking = fault.cause == Cause::Forbidden || fault.is_rejection();
        let is_first = self.state == FeedState::Connecting;
        let is_unused = self.listeners().is_empty();
        if is_unused || (is_first && is_lacking) {
            return self.go_idle(&End::Unavailable(fault.into()));
        }
        self.effects.push_back(Effect::HangUp);
        self.subscriptions.link_closed(now.instant, &mut self.bots, &fault);
        self.prices = PriceCheck::default();
        self.orders.link_closed();
        match &mut self.state {
            FeedState::Live => {
                self.state = FeedState::Bridging;
                self.gap_ends = Some(now.instant + self.gap_left);
            }
            FeedState::Down { fault: last, .. } => *last = fault.clone(),
            _ => {}
        }
        if self.silent_links > 1 || (is_first && fault.cause == Cause::BadCredentials) {
            self.go_down(now, fault.clone());
        }
        self.link.failed(now.instant, &fault, self.gap_ends);
        self.last_fault = Some(fault);
    }

    fn end_gap(&mut self, now: Now) {
        let late = || Fault::not_sent(Cause::Timeout, "the stream did not open in time");
        self.go_down(now, self.last_fault.clone().unwrap_or_else(late));
    }

    fn go_down(&mut self, now: Now, fault: Fault) {
        let Some(gap_ends) = self.gap_ends.take() else { return };
        let since = before(now.time, LONGEST_GAP.saturating_sub(gap_ends - now.instant));
        self.turned_away = self.bots.services().map(|it| (it.clone(), now.instant)).collect();
        self.subscriptions.kept = self.bots.wanted();
        self.bots.end_all(&End::Unavailable(fault.clone().into()));
        self.bots.counts.outages += 1;
        self.state = FeedState::Down { since, fault };
    }

    fn go_idle(&mut self, end: &End) {
        self.bots.end_all(end);
        let bots = std::mem::take(&mut self.bots);
        let reported = std::mem::take(&mut self.reported);
        let mut effects = std::mem::take(&mut self.effects);
        effects.retain(|effect| matches!(effect, Effect::Announce(_) | Effect::Report));
        effects.push_back(Effect::HangUp);
        *self = Self { bots, reported, effects, ..Self::new(self.rules.clone()) };
    }

    fn advance_link(&mut self, now: Now, pacer: &mut Pacer) {
        let at = now.instant;
        if std::mem::take(&mut self.bots.have_changed) {
            self.subscriptions.grant(at, &mut self.bots, &self.rules);
        }
        match self.link.due(at, self.rules.answers_pings) {
            Some(link::Due::Dial) => {
                self.effects.push_back(Effect::Dial(self.last_fault.clone().map(Box::new)));
            }
            Some(link::Due::Ping) => self.effects.push_back(Effect::Ping),
            Some(link::Due::GiveUp(fault)) => self.failed(now, fault),
            None => {}
        }
        if self.subscriptions.answer_by().is_some_and(|deadline| deadline <= at) {
            self.failed(now, Fault::not_sent(Cause::Timeout, "a subscription got no answer"));
        }
        if self.link.is_open()
            && let Some(change) = self.subscriptions.next_change(at, &self.bots, &self.rules, pacer)
        {
            // A sample of other topics cannot be compared.
            self.prices = PriceCheck::default();
            self.effects.push_back(Effect::Send(change));
        }
        if !self.subscriptions.awaits_answer() && self.link.trust_at().is_some_and(|it| it <= at) {
            self.link.trust();
            self.gap_left = LONGEST_GAP;
        }
    }

    fn advance_state(&mut self, now: Now) {
        let at = now.instant;
        if self.gap_ends.is_some_and(|end| end <= at) && self.bots.services().next().is_some() {
            self.end_gap(now);
        }
        self.turned_away.retain(|_, last| at < *last + KEEP_LISTENER);
        let is_down = matches!(self.state, FeedState::Down { .. });
        if is_down && self.link.is_trusted() && self.silent_links < 2 {
            self.state = FeedState::Live;
            self.turned_away.clear();
            self.subscriptions.kept.clear();
            self.subscriptions.look_again(at);
        }
        if self.is_idle() || self.bots.services().next().is_some() || !self.turned_away.is_empty() {
            self.unused_since = None;
        } else if self.state != FeedState::Live
            || *self.unused_since.get_or_insert(at) + KEEP_UNUSED <= at
        {
            self.go_idle(&End::Dropped);
        }
        self.report_changes();
    }

    fn report_changes(&mut self) {
        let (state, listeners, has_all_order_events) = &self.reported;
        let now_listening = || self.bots.services().chain(self.turned_away.keys());
        let is_same = *state == self.state
            && *has_all_order_events == self.has_all_order_events()
            && now_listening().all(|service| listeners.contains(service))
            && listeners.iter().all(|service| now_listening().any(|it| it == service));
        if !is_same {
            self.reported = (self.state.clone(), self.listeners(), self.has_all_order_events());
            self.effects.push_back(Effect::Report);
        }
    }
}
