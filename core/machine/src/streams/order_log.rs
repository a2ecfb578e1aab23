//! Has each order event delivered once and in order, across gaps and silent links.
//!
//! After a gap, live events are held while the missed ones are read back. They are read once more a
//! little later, since a broker's lists trail its stream. A quiet link is checked in the same way.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mamori_model::stream::{Item, ItemKind, OrderEvent, Topic, Topics};
use mamori_model::time::before;

/// How long the lists get to catch up, before the first read after a gap or a further try of it.
const FIRST_READ: Duration = Duration::from_secs(1);
const SECOND_READ: Duration = Duration::from_secs(5);
const CHECK_AFTER: Duration = Duration::from_secs(30);
/// An event may be on its way while a list shows it already.
const GRACE: Duration = Duration::from_secs(2);
const LONGEST_HOLD: Duration = Duration::from_secs(8);
/// A read reaches back this much further than it must, in case the two clocks differ.
const OVERLAP: Duration = Duration::from_secs(60);
/// For this long after a gap, checks look for its events still, since a list can show one late.
const LISTED_WITHIN: Duration = Duration::from_secs(300);
const MOST_HELD: usize = 4096;
/// The most keys and working orders that are remembered.
const MOST_REMEMBERED: usize = 16_384;

/// Why events are read back.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reason {
    Gap,
    SecondLook,
    Quiet,
}

#[derive(Debug, Default)]
enum Phase {
    /// The link does not have its topics.
    #[default]
    Off,
    Due(Instant, Reason),
    Reading(Timestamp, Reason),
    /// These have been missed, unless they come by this time.
    Unseen(Instant, Reason, Vec<Item>),
}

/// What the feed is to do.
#[derive(Debug)]
pub(super) enum Step {
    ReadBack(Timestamp, Vec<String>),
    /// With the time of its event, if it was missed.
    Deliver(Item, Option<Timestamp>),
    Silent,
    /// A check has found nothing missing.
    Sound,
    /// What the gap held cannot be learned in time, so the bots must not rely on their sockets.
    GaveUp,
}

#[derive(Debug, Default)]
pub(super) struct OrderLog {
    phase: Phase,
    /// When a link first had each topic. What happened before that was not missed.
    began: BTreeMap<Topic, Timestamp>,
    /// Until when nothing is known to be missing.
    covered: Option<Timestamp>,
    /// When the last gap ended.
    resumed: Option<Timestamp>,
    held: Option<Vec<Item>>,
    hold_until: Option<Instant>,
    /// Each key that has been delivered, and whether it has come live.
    seen: BTreeMap<String, bool>,
    seen_in_order: VecDeque<String>,
    working: BTreeSet<String>,
    pub steps: VecDeque<Step>,
}

impl OrderLog {
    /// Whether no gap is waiting to be read back.
    pub fn is_current(&self) -> bool {
        !matches!(self.phase, Phase::Off) && self.held.is_none()
    }

    /// The link has all that is wanted, which is these. A read then shows which orders are working.
    pub fn follow(&mut self, now: Instant, time: Timestamp, topics: &Topics) {
        if matches!(self.phase, Phase::Reading(..) | Phase::Unseen(..)) {
            return;
        }
        let has_new = topics.iter().any(|topic| !self.began.contains_key(topic));
        if has_new || topics.len() != self.began.len() {
            let began = |topic| self.began.get(topic).copied().unwrap_or(time);
            self.began = topics.iter().map(|topic| (topic.clone(), began(topic))).collect();
        }
        self.covered.get_or_insert(time);
        match self.phase {
            Phase::Off if self.held.is_some() => {
                self.resumed = Some(time);
                self.hold_until.get_or_insert(now + LONGEST_HOLD);
                self.phase = Phase::Due(now + FIRST_READ, Reason::Gap);
            }
            Phase::Off => self.phase = Phase::Due(now, Reason::Quiet),
            _ if has_new => self.suspect(now),
            _ => {}
        }
    }

    pub fn link_closed(&mut self) {
        self.phase = Phase::Off;
        if self.covered.is_some() {
            self.held.get_or_insert_default();
        }
    }

    /// Brings the check of a quiet link forward.
    pub fn suspect(&mut self, now: Instant) {
        if let Phase::Due(at, Reason::Quiet) = &mut self.phase {
            *at = now;
        }
    }

    pub fn live(&mut self, now: Instant, time: Timestamp, item: Item) {
        let Some(held) = &mut self.held else {
            // Other items, such as a periodic summary, do not show that order events come.
            if event_of(&item).is_some()
                && let Phase::Due(at, Reason::Quiet) = &mut self.phase
                && now < *at
            {
                *at = now + CHECK_AFTER;
                self.covered = Some(time);
            }
            return self.release(item, false);
        };
        held.push(item);
        if held.len() >= MOST_HELD {
            self.give_up();
        }
    }

    /// Takes what was read back, or `None` if the read failed.
    pub fn read(&mut self, now: Instant, items: Option<Vec<Item>>) {
        let Phase::Reading(asked, reason) = self.phase else { return };
        let Some(mut items) = items else {
            let wait = if self.held.is_some() { FIRST_READ } else { CHECK_AFTER };
            self.phase = Phase::Due(now + wait, reason);
            return;
        };
        items.sort_by_key(|item| event_of(item).map(|event| event.at));
        items.iter().filter_map(event_of).for_each(|event| self.note_working(event));
        items.retain(|item| self.is_missed(item));
        self.phase = if reason == Reason::Gap {
            self.merge(items);
            Phase::Due(now + SECOND_READ, Reason::SecondLook)
        } else if items.is_empty() {
            self.covered = Some(asked);
            self.steps.extend((reason == Reason::Quiet).then_some(Step::Sound));
            Phase::Due(now + CHECK_AFTER, Reason::Quiet)
        } else {
            Phase::Unseen(now + GRACE, reason, items)
        };
    }

    pub fn next_wake(&self) -> Option<Instant> {
        let phase = match self.phase {
            Phase::Due(at, _) | Phase::Unseen(at, ..) => Some(at),
            Phase::Off | Phase::Reading(..) => None,
        };
        phase.into_iter().chain(self.hold_until).min()
    }

    pub fn advance(&mut self, now: Instant, time: Timestamp) {
        if self.hold_until.is_some_and(|until| until <= now) {
            self.give_up();
        }
        match (&mut self.phase, self.covered) {
            (&mut Phase::Due(at, reason), Some(covered)) if at <= now => {
                let began = self.began.values().copied().min().unwrap_or(covered);
                self.phase = Phase::Reading(time, reason);
                let working = self.working.iter().cloned().collect();
                let lately = before(time, LISTED_WITHIN);
                let follows_gap = reason == Reason::Quiet && self.resumed >= Some(lately);
                let from = if follows_gap { covered.min(lately) } else { covered };
                self.steps.push_back(Step::ReadBack(began.max(before(from, OVERLAP)), working));
            }
            (Phase::Unseen(at, reason, items), _) if *at <= now => {
                let (reason, items) = (*reason, std::mem::take(items));
                self.phase = Phase::Due(now + CHECK_AFTER, Reason::Quiet);
                // What happened in a gap says nothing of the link that followed it.
                let shows_silence =
                    |it: &Item| self.is_missed(it) && event_of(it).map(|it| it.at) > self.resumed;
                let is_silent = reason == Reason::Quiet && items.iter().any(shows_silence);
                items.into_iter().for_each(|item| self.release(item, true));
                self.steps.extend(is_silent.then_some(Step::Silent));
            }
            _ => {}
        }
    }

    fn give_up(&mut self) {
        self.merge(Vec::new());
        self.steps.push_back(Step::GaveUp);
    }

    /// Ends the hold. The live events keep their order, and one that is in both goes as it came.
    fn merge(&mut self, mut missed: Vec<Item>) {
        self.hold_until = None;
        let held = self.held.take().unwrap_or_default();
        let keys: BTreeSet<_> = held.iter().filter_map(event_of).map(|event| &event.key).collect();
        missed.retain(|item| event_of(item).is_some_and(|event| !keys.contains(&event.key)));
        let mut missed = VecDeque::from(missed);
        for live in held {
            let at = event_of(&live).map_or(Timestamp::MAX, |event| event.at);
            let is_earlier = |item: &mut Item| event_of(item).is_some_and(|it| it.at <= at);
            while let Some(item) = missed.pop_front_if(is_earlier) {
                self.release(item, true);
            }
            self.release(live, false);
        }
        missed.into_iter().for_each(|item| self.release(item, true));
    }

    fn is_missed(&self, item: &Item) -> bool {
        let both = event_of(item).zip(self.began.get(&item.topic));
        both.is_some_and(|(event, began)| *began <= event.at && !self.seen.contains_key(&event.key))
    }

    fn note_working(&mut self, event: &OrderEvent) {
        if event.is_last {
            self.working.remove(&event.order_id);
        } else if !event.order_id.is_empty() && self.working.len() < MOST_REMEMBERED {
            self.working.insert(event.order_id.clone());
        }
    }

    fn release(&mut self, item: Item, was_missed: bool) {
        let Some(event) = event_of(&item) else {
            return self.steps.push_back(Step::Deliver(item, None));
        };
        match self.seen.get_mut(&event.key) {
            Some(_) if was_missed => return,
            // Some brokers' events have no ids, so two live ones can share a key.
            Some(true) => {}
            Some(has_come_live) => {
                *has_come_live = true;
                return;
            }
            None => self.remember(&event.key, !was_missed),
        }
        self.note_working(event);
        let missed_at = was_missed.then_some(event.at);
        self.steps.push_back(Step::Deliver(item, missed_at));
    }

    fn remember(&mut self, key: &str, has_come_live: bool) {
        self.seen.insert(key.to_owned(), has_come_live);
        self.seen_in_order.push_back(key.to_owned());
        if self.seen_in_order.len() > MOST_REMEMBERED
            && let Some(oldest) = self.seen_in_order.pop_front()
        {
            self.seen.remove(&oldest);
        }
    }
}

fn event_of(item: &Item) -> Option<&OrderEvent> {
    match &item.kind {
        ItemKind::Order(event) => Some(event),
        _ => None,
    }
}
