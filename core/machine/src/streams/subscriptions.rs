//! Keeps the link's subscription equal to what the bots want, one change at a time.
//!
//! A broker's answer names no request. With one change in flight, it has one owner.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use mamori_model::stream::{Change, FeedRules, Topics};
use mamori_model::{Cause, Fault};

use super::bots::{BotId, Bots};
use super::outbox::Outgoing;
use super::pacer::Pacer;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// The wait after the broker has said that a change came too soon.
const TOO_SOON_WAIT: Duration = Duration::from_secs(1);
/// Where changes are slow to make, a topic is kept this long for a bot that may come back.
const KEEP_UNWANTED: Duration = Duration::from_secs(30);
/// The most topics of one bot, and of all the changes that wait.
const MOST_TOPICS: usize = 50_000;
const LONGEST_SYMBOL: usize = 64;

#[derive(Debug)]
struct Request {
    bot: BotId,
    change: Change,
    /// Whether the snapshots that it needs have been asked for.
    has_snapshots: bool,
    /// Whether a link has ended while it was in flight.
    has_lost_link: bool,
}

#[derive(Debug)]
struct Sent {
    change: Change,
    /// Whose request it is for.
    bot: Option<BotId>,
    answer_by: Option<Instant>,
}

#[derive(Debug, Default)]
pub(super) struct Subscriptions {
    /// What the link has been asked for.
    pub on_link: Topics,
    /// What the bots wanted when the feed went down. It is tested with these.
    pub kept: Topics,
    requests: VecDeque<Request>,
    requested_topics: usize,
    /// To be removed and added again, for their snapshots.
    to_restart: Topics,
    last_sent: Option<Sent>,
    /// When to look for a change to make.
    look_at: Option<Instant>,
    unwanted_since: Option<Instant>,
    /// Whether the link had all that was wanted, at the last look.
    has_all: bool,
}

impl Subscriptions {
    /// Takes a bot's change. It is answered once the link has its topics.
    pub fn request(
        &mut self,
        now: Instant,
        bots: &mut Bots,
        rules: &FeedRules,
        bot: BotId,
        change: Change,
    ) {
        let Some(held) = bots.topics(bot) else { return };
        let named = topics_of(&change);
        let flaw = if named.iter().any(|topic| topic.symbol.len() > LONGEST_SYMBOL) {
            Some(format!("a symbol may have {LONGEST_SYMBOL} characters at most"))
        } else {
            let added = if matches!(change, Change::Add(_)) { held.len() } else { 0 };
            (added + self.requested_topics + named.len() >= MOST_TOPICS)
                .then(|| format!("a bot may subscribe to {MOST_TOPICS} symbols at most"))
        };
        if let Some(flaw) = flaw {
            let fault = Fault::not_sent(Cause::Rejected, flaw);
            return bots.send(now, bot, Outgoing::Rejected(fault.into()));
        }
        self.requested_topics += named.len() + 1;
        self.requests.push_back(Request {
            bot,
            change,
            has_snapshots: false,
            has_lost_link: false,
        });
        self.grant(now, bots, rules);
    }

    /// Carries out the requests for which the link needs no change, in their order.
    pub fn grant(&mut self, now: Instant, bots: &mut Bots, rules: &FeedRules) {
        self.look_again(now);
        let is_waiting = self.awaits_answer();
        while let Some(request) = self.requests.front_mut() {
            let bot = request.bot;
            if let Some(held) = bots.topics(bot) {
                let after = applied(held, &request.change);
                let new = &after - held;
                if !std::mem::replace(&mut request.has_snapshots, true) {
                    let running = new.intersection(&self.on_link);
                    let running = running.filter(|it| rules.snapshots.contains(&it.channel));
                    self.to_restart.extend(running.cloned());
                }
                let has_them = !is_waiting
                    && new.is_subset(&self.on_link)
                    && new.is_disjoint(&self.to_restart);
                if rules.acknowledges && !new.is_empty() && !has_them {
                    return;
                }
                bots.set_topics(bot, after.clone());
                bots.send(now, bot, Outgoing::Subscribed(after));
            }
            self.drop_first_request();
        }
    }

    fn drop_first_request(&mut self) {
        let first = self.requests.pop_front();
        self.requested_topics -= first.map_or(0, |first| topics_of(&first.change).len() + 1);
    }

    pub fn look_again(&mut self, now: Instant) {
        self.look_at = Some(now);
    }

    pub fn link_closed(&mut self, now: Instant, bots: &mut Bots, fault: &Fault) {
        // A request that ends two links must not go on to take the feed from the other bots.
        let owner = self.last_sent.take().and_then(|sent| sent.bot);
        if let Some(first) = self.requests.front_mut().filter(|first| Some(first.bot) == owner)
            && std::mem::replace(&mut first.has_lost_link, true)
        {
            bots.send(now, first.bot, Outgoing::Rejected(fault.clone().into()));
            self.drop_first_request();
        }
        self.on_link.clear();
        self.to_restart.clear();
        self.has_all = false;
        self.look_again(now);
    }

    pub fn awaits_answer(&self) -> bool {
        self.answer_by().is_some()
    }

    pub fn answer_by(&self) -> Option<Instant> {
        self.last_sent.as_ref()?.answer_by
    }

    /// Whether the link has something, and all that the bots want.
    pub fn is_complete(&self) -> bool {
        self.has_all && !self.awaits_answer() && !self.on_link.is_empty()
    }

    /// Whether the link has nothing, and nothing is wanted of it.
    pub fn is_unused(&self) -> bool {
        self.has_all && self.on_link.is_empty() && self.look_at.is_none()
    }

    pub fn next_wake(&self) -> Option<Instant> {
        self.answer_by().or(self.look_at)
    }

    /// The change to send now, on an open link.
    pub fn next_change(
        &mut self,
        now: Instant,
        bots: &Bots,
        rules: &FeedRules,
        pacer: &mut Pacer,
    ) -> Option<Change> {
        if self.awaits_answer() {
            return None;
        }
        self.look_at.take_if(|at| *at <= now)?;
        let (mut change, bot) = self.needed_change(now, bots, rules)?;
        if let Err(turn) = pacer.take(now, rules) {
            self.look_at = Some(turn);
            return None;
        }
        let (Change::Add(topics) | Change::Remove(topics) | Change::Replace(topics)) = &mut change;
        if !rules.acknowledges {
            *topics = topics.pop_first().into_iter().collect();
        }
        self.to_restart = &self.to_restart - topics;
        self.on_link = applied(&self.on_link, &change);
        let answer_by = rules.acknowledges.then_some(now + ANSWER_TIMEOUT);
        self.last_sent = Some(Sent { change: change.clone(), bot, answer_by });
        self.look_again(now);
        Some(change)
    }

    fn needed_change(
        &mut self,
        now: Instant,
        bots: &Bots,
        rules: &FeedRules,
    ) -> Option<(Change, Option<BotId>)> {
        let wanted = &bots.wanted() | &self.kept;
        let missing = &wanted - &self.on_link;
        self.has_all = missing.is_empty();
        if !missing.is_empty() {
            return Some((Change::Add(missing), None));
        }
        if !self.to_restart.is_empty() {
            return Some((Change::Remove(self.to_restart.clone()), None));
        }
        let first = self.requests.front();
        let requested = first.and_then(|it| Some(applied(bots.topics(it.bot)?, &it.change)));
        let requested = requested.unwrap_or_default();
        // These go before a request, since they count towards the broker's limit of symbols.
        let unwanted = &(&self.on_link - &wanted) - &requested;
        if unwanted.is_empty() {
            self.unwanted_since = None;
        } else {
            let keep = if rules.spacing.is_zero() { Duration::ZERO } else { KEEP_UNWANTED };
            let until = *self.unwanted_since.get_or_insert(now) + keep;
            if until <= now {
                return Some((Change::Remove(unwanted), None));
            }
            self.look_at = Some(until);
        }
        let new = &requested - &self.on_link;
        (!new.is_empty()).then(|| (Change::Add(new), first.map(|request| request.bot)))
    }

    pub fn accepted(&mut self, now: Instant, bots: &mut Bots, rules: &FeedRules) {
        self.last_sent = None;
        self.grant(now, bots, rules);
    }

    /// Takes the rejection of the last change. It is an error if the bots cannot have again what
    /// they were told that they have.
    pub fn rejected(
        &mut self,
        now: Instant,
        bots: &mut Bots,
        rules: &FeedRules,
        fault: Fault,
    ) -> Result<(), Fault> {
        let Some(Sent { change, bot, .. }) = self.last_sent.take() else { return Ok(()) };
        let is_too_soon = fault.cause == Cause::RateLimited;
        match &change {
            Change::Add(topics) => self.on_link = &self.on_link - topics,
            _ if is_too_soon => self.on_link = &self.on_link | topics_of(&change),
            _ => {}
        }
        match change {
            _ if is_too_soon => {
                self.has_all = false;
                self.look_at = Some(now + TOO_SOON_WAIT);
                return Ok(());
            }
            Change::Add(_) if bot.is_some() => {
                if let Some(first) = self.requests.front().filter(|it| Some(it.bot) == bot) {
                    bots.send(now, first.bot, Outgoing::Rejected(fault.into()));
                    self.drop_first_request();
                }
            }
            Change::Add(topics) => {
                self.kept = &self.kept - &topics;
                if rules.acknowledges {
                    return Err(fault);
                }
                let subscribers = topics.iter().flat_map(|topic| bots.subscribers_of(topic));
                for bot in subscribers.collect::<Vec<_>>() {
                    let left = bots.topics(bot).map(|held| held - &topics);
                    bots.set_topics(bot, left.unwrap_or_default());
                    bots.send(now, bot, Outgoing::Rejected(fault.clone().into()));
                }
            }
            Change::Remove(_) | Change::Replace(_) => {}
        }
        self.grant(now, bots, rules);
        Ok(())
    }
}

fn topics_of(change: &Change) -> &Topics {
    let (Change::Add(topics) | Change::Remove(topics) | Change::Replace(topics)) = change;
    topics
}

fn applied(held: &Topics, change: &Change) -> Topics {
    match change {
        Change::Add(topics) => held | topics,
        Change::Remove(topics) => held - topics,
        Change::Replace(topics) => topics.clone(),
    }
}
