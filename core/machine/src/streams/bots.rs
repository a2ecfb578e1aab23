//! The bots on one feed: what each wants, and what waits for each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use mamori_model::stream::{FeedCounts, Item, Topic, Topics};

use super::order_item::fill_of;
use super::outbox::{End, Outbox, Outgoing, SharedItem, TooSlow};

/// How an item came. One that has waited is not for a bot that has been admitted since.
#[derive(Clone, Copy, Debug)]
pub(super) enum Origin {
    Live,
    /// It came on the link at this time, and was held back.
    Held(Timestamp),
    /// It happened at this time, and was read back.
    Missed(Timestamp),
}

impl Origin {
    pub fn was_missed(self) -> bool {
        matches!(self, Self::Missed(_))
    }
}

/// One bot's socket on a feed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BotId(u64);

#[derive(Debug)]
struct Bot {
    service: Option<Arc<str>>,
    /// Since when it has been served. Until then it waits for the link.
    admitted: Option<Timestamp>,
    /// The time of the first fill that it was given. On a slow link that is before its admission.
    first_fill: Option<Timestamp>,
    topics: Topics,
    outbox: Outbox,
    end: Option<End>,
}

impl Bot {
    /// A bot that has had one fill relies on having all that follow it.
    fn is_owed(&self, origin: Origin) -> bool {
        let served_by = |at| self.admitted.into_iter().chain(self.first_fill).any(|it| it <= at);
        match origin {
            Origin::Live => true,
            Origin::Held(at) => self.first_fill.is_some() || served_by(at),
            Origin::Missed(at) => served_by(at),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Bots {
    all: BTreeMap<BotId, Bot>,
    last_id: u64,
    /// By channel and symbol. No entry is empty.
    subscribers: BTreeMap<&'static str, BTreeMap<String, Vec<BotId>>>,
    /// Those that have news, and have yet to be woken.
    pub woken: Vec<BotId>,
    /// Whether a bot has come or gone since this was last cleared.
    pub have_changed: bool,
    pub counts: FeedCounts,
    /// Kept between items, to save an allocation for each.
    recipients: Vec<BotId>,
}

impl Bots {
    pub fn add(&mut self, service: Option<Arc<str>>) -> BotId {
        self.last_id += 1;
        let (topics, outbox) = Default::default();
        let id = BotId(self.last_id);
        let bot = Bot { service, admitted: None, first_fill: None, topics, outbox, end: None };
        self.all.insert(id, bot);
        self.have_changed = true;
        id
    }

    pub fn remove(&mut self, id: BotId) {
        self.set_topics(id, Topics::new());
        self.all.remove(&id);
        self.have_changed = true;
    }

    /// Starts to serve those that wait.
    pub fn admit(&mut self, now: Timestamp) {
        for (id, bot) in &mut self.all {
            if bot.admitted.is_none() && bot.end.is_none() {
                bot.admitted = Some(now);
                self.woken.push(*id);
            }
        }
    }

    /// Whether it is served, or why it never will be.
    pub fn admission(&self, id: BotId) -> Result<bool, End> {
        let bot = self.all.get(&id).ok_or(End::Dropped)?;
        match &bot.end {
            Some(end) if bot.admitted.is_none() => Err(end.clone()),
            _ => Ok(bot.admitted.is_some()),
        }
    }

    pub fn end(&mut self, id: BotId, end: End) {
        self.set_topics(id, Topics::new());
        let Some(bot) = self.all.get_mut(&id).filter(|bot| bot.end.is_none()) else { return };
        self.counts.slow_bots += u64::from(end == End::TooSlow);
        bot.outbox.drop_prices();
        bot.end = Some(end);
        self.woken.push(id);
        self.have_changed = true;
    }

    pub fn end_all(&mut self, end: &End) {
        for id in self.all.keys().copied().collect::<Vec<_>>() {
            self.end(id, end.clone());
        }
    }

    pub fn drop_those_served_by(&mut self, time: Timestamp) {
        let served = self.all.iter().filter(|(_, bot)| bot.is_owed(Origin::Missed(time)));
        for id in Vec::from_iter(served.map(|(id, _)| *id)) {
            self.end(id, End::Dropped);
        }
    }

    /// The service of each bot that is served or waits to be.
    pub fn services(&self) -> impl Iterator<Item = &Option<Arc<str>>> {
        self.all.values().filter(|bot| bot.end.is_none()).map(|bot| &bot.service)
    }

    /// A bot's topics, unless it has ended.
    pub fn topics(&self, id: BotId) -> Option<&Topics> {
        self.all.get(&id).filter(|bot| bot.end.is_none()).map(|bot| &bot.topics)
    }

    pub fn set_topics(&mut self, id: BotId, topics: Topics) {
        let Some(bot) = self.all.get_mut(&id) else { return };
        for Topic { channel, symbol } in bot.topics.difference(&topics) {
            let symbols = self.subscribers.entry(channel).or_default();
            let others = symbols.entry(symbol.clone()).or_default();
            others.retain(|other| *other != id);
            if others.is_empty() {
                symbols.remove(symbol);
            }
        }
        for Topic { channel, symbol } in topics.difference(&bot.topics) {
            self.subscribers
                .entry(channel)
                .or_default()
                .entry(symbol.clone())
                .or_default()
                .push(id);
        }
        bot.topics = topics;
    }

    /// What any of them wants.
    pub fn wanted(&self) -> Topics {
        let channels = self.subscribers.iter();
        channels.flat_map(|(name, symbols)| symbols.keys().map(|it| Topic::new(name, it))).collect()
    }

    pub fn subscribers_of(&self, topic: &Topic) -> Vec<BotId> {
        let symbols = self.subscribers.get(topic.channel);
        symbols.and_then(|symbols| symbols.get(&topic.symbol)).cloned().unwrap_or_default()
    }

    /// Gives an item to its subscribers. One that has waited or was read back goes only to those
    /// that were served by then: a later bot has read the account for itself.
    pub fn deliver(&mut self, now: Instant, item: Item, origin: Origin) {
        let Some(symbols) = self.subscribers.get(item.topic.channel) else { return };
        let named = [&*item.topic.symbol, Topic::EVERY].into_iter();
        let named = named.chain(item.other_symbols.iter().map(String::as_str));
        let mut recipients = std::mem::take(&mut self.recipients);
        recipients.extend(named.filter_map(|symbol| symbols.get(symbol)).flatten());
        recipients.sort_unstable();
        recipients.dedup();
        let fill = fill_of(&item).map(|fill| fill.at);
        let shared = SharedItem::new(item, origin.was_missed());
        for id in recipients.drain(..) {
            if let Some(bot) = self.all.get_mut(&id).filter(|bot| bot.is_owed(origin)) {
                bot.first_fill = bot.first_fill.or(fill);
                self.send(now, id, Outgoing::Item(shared.clone()));
            }
        }
        self.recipients = recipients;
    }

    pub fn send(&mut self, now: Instant, id: BotId, outgoing: Outgoing) {
        let Some(bot) = self.all.get_mut(&id).filter(|bot| bot.end.is_none()) else { return };
        if bot.outbox.is_empty() {
            self.woken.push(id);
        }
        bot.outbox.push(now, outgoing);
        let caught_up = bot.outbox.catch_up(now);
        self.count(id, caught_up);
    }

    /// Takes what waits for a bot, with up to `room` items. The error comes with the last of it.
    pub fn take(
        &mut self,
        now: Instant,
        id: BotId,
        room: usize,
        taken: &mut Vec<Outgoing>,
    ) -> Result<(), End> {
        let caught_up = self.all.get_mut(&id).ok_or(End::Dropped)?.outbox.catch_up(now);
        self.count(id, caught_up);
        let bot = self.all.get_mut(&id).ok_or(End::Dropped)?;
        let before = taken.len();
        bot.outbox.take(if bot.end.is_some() { usize::MAX } else { room }, taken);
        let items = taken.iter().skip(before).filter(|it| matches!(it, Outgoing::Item(_)));
        self.counts.delivered += items.count() as u64;
        bot.end.clone().map_or(Ok(()), Err)
    }

    fn count(&mut self, id: BotId, caught_up: Result<u64, TooSlow>) {
        match caught_up {
            Ok(skipped) => self.counts.skipped += skipped,
            Err(TooSlow) => self.end(id, End::TooSlow),
        }
    }
}
