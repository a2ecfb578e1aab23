//! Has each order event delivered once and in order, or else the bots' sockets closed.
//!
//! After a gap, or when an event is known to be outstanding, live events are held while the missed
//! ones are read back. A broker's lists trail its stream, so they are read until they agree with
//! the [`Tally`], and once more a little later. A quiet link is checked in the same way.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mamori_model::stream::{Item, OrderEvent, Topic, Topics};
use mamori_model::time::{after, before};

use super::bots::Origin;
use super::delivered::Delivered;
use super::event::{Now, Written};
use super::hold::Hold;
use super::order_item::{event_of, fill_of, time_of};
use super::tally::{LISTED_WITHIN, Tally};

/// How long the lists get to catch up, before the first read after a gap or a further try of it.
const FIRST_READ: Duration = Duration::from_secs(1);
const SECOND_READ: Duration = Duration::from_secs(5);
const CHECK_AFTER: Duration = Duration::from_secs(30);
/// An event may be on its way while a list shows it already.
const GRACE: Duration = Duration::from_secs(2);
const LONGEST_HOLD: Duration = Duration::from_secs(8);
/// A read reaches back this much further than it must, in case the two clocks differ.
const OVERLAP: Duration = Duration::from_secs(60);
const LEAST_CLOCK_STEP: Duration = Duration::from_secs(2);
const MOST_HELD: usize = 4096;
const MOST_WORKING: usize = 16_384;

/// Why events are read back.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reason {
    Start,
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
    Reading(Now, Reason),
    /// A read that began at `asked` found these. They have been missed, unless they come in time.
    Unseen {
        until: Instant,
        asked: Instant,
        reason: Reason,
        items: Vec<Item>,
    },
}

/// What the feed is to do.
#[derive(Debug)]
pub(super) enum Step {
    RecallWrites,
    ReadBack(Timestamp, Vec<String>),
    Deliver(Item, Origin),
    Silent,
    /// A check has found nothing missing.
    Sound,
    /// What was missed cannot be learned in time, so the bots must not rely on their sockets.
    GaveUp,
    /// A fill of this time has come after later ones, to the bots that were served by then.
    Overtaken(Timestamp),
}

#[derive(Debug, Default)]
pub(super) struct OrderLog {
    phase: Phase,
    /// When a link first had each topic. What happened before that was not missed.
    began: BTreeMap<Topic, Timestamp>,
    /// The same of the fills, if they are wanted.
    fills_began: Option<Timestamp>,
    tells_all: bool,
    /// Until when nothing is known to be missing.
    covered: Option<Timestamp>,
    /// When the last gap ended.
    resumed: Option<Timestamp>,
    last_look: Option<Now>,
    /// The clock has been set, and until this time cannot tell what was missed from what is old.
    clock_doubted: Option<Instant>,
    hold: Option<Hold>,
    tally: Tally,
    delivered: Delivered,
    newest_fill: Option<Timestamp>,
    working: BTreeSet<String>,
    pub steps: VecDeque<Step>,
}

impl OrderLog {
    /// Whether no gap is waiting to be read back.
    pub fn is_current(&self) -> bool {
        !matches!(self.phase, Phase::Off) && self.hold.is_none()
    }

    /// The link has all that is wanted, which is these. A read then shows which orders are working.
    /// The `channels` together tell of all, and the first of the fills.
    pub fn follow(&mut self, now: Now, topics: &Topics, channels: &[&str]) {
        if matches!(self.phase, Phase::Reading(..) | Phase::Unseen { .. }) {
            return;
        }
        let Now { instant: now, time } = now;
        let has_new = topics.iter().any(|topic| !self.began.contains_key(topic));
        if has_new || topics.len() != self.began.len() {
            let began = |topic| self.began.get(topic).copied().unwrap_or(time);
            self.began = topics.iter().map(|topic| (topic.clone(), began(topic))).collect();
            let began = |name: &&str| self.began.iter().find(|(it, _)| it.channel == *name);
            self.tells_all = channels.iter().all(|name| began(name).is_some());
            let fills_began = channels.first().and_then(began).map(|(_, began)| *began);
            match (std::mem::replace(&mut self.fills_began, fills_began), fills_began) {
                (_, None) => self.tally = Tally::default(),
                (None, Some(_)) => self.steps.push_back(Step::RecallWrites),
                (Some(_), Some(_)) => {}
            }
        }
        match self.phase {
            Phase::Off if self.covered.is_none() => {
                self.covered = Some(time);
                self.phase = Phase::Due(now, Reason::Start);
            }
            Phase::Off => {
                self.resumed = Some(time);
                self.phase = Phase::Due(now + FIRST_READ, Reason::Gap);
                let hold = self.hold.get_or_insert_default();
                (hold.needs_read, hold.gap_ended) = (true, Some(now));
                hold.until.get_or_insert(now + LONGEST_HOLD);
            }
            _ if has_new => self.suspect(now),
            _ => {}
        }
    }

    pub fn link_closed(&mut self) {
        self.phase = Phase::Off;
        if self.covered.is_some() {
            self.hold.get_or_insert_default().needs_read = true;
        }
    }

    /// Brings the check of a quiet link forward.
    pub fn suspect(&mut self, now: Instant) {
        if let Phase::Due(at, Reason::Quiet) = &mut self.phase {
            *at = now;
        }
    }

    pub fn written(&mut self, Now { instant: now, time }: Now, id: String, news: Written) {
        let Some(began) = self.fills_began else { return };
        // The events of an earlier write may have come before anybody listened.
        let is_earlier =
            matches!(news, Written::Sent { age, .. } if before(time, age) < began.min(time));
        self.tally.write(now, id, news, !is_earlier);
        self.try_release(now);
    }

    pub fn live(&mut self, Now { instant: now, time }: Now, item: Item) {
        // Other items, such as a periodic summary, do not show that order events come.
        if let Some(event) = event_of(&item) {
            // An order that replaces another can begin with what that one had traded.
            self.note(now, event, !event.is_fill && !event.is_last);
            self.tally.count(event);
            if self.hold.is_none() && (self.lacks_an_event(now) || self.overtakes_unseen(event)) {
                let hold = self.begin_hold(now);
                // The link may have lost more since the check that found these.
                hold.needs_read = !hold.missed.is_empty();
            } else if let (Phase::Due(at, Reason::Quiet), None) = (&mut self.phase, &self.hold)
                && now < *at
            {
                *at = now + CHECK_AFTER;
                self.covered = Some(time);
            }
        }
        let Some(hold) = &mut self.hold else { return self.release(item, Origin::Live) };
        hold.live.push((item, time));
        if hold.live.len() >= MOST_HELD {
            self.give_up(time);
        }
        self.try_release(now);
    }

    /// Takes what was read back, or `None` if the read failed.
    pub fn read(&mut self, now: Instant, items: Option<Vec<Item>>) {
        let Phase::Reading(asked, reason) = self.phase else { return };
        let is_start = reason == Reason::Start;
        let reason = if is_start { Reason::Quiet } else { reason };
        let Some(mut items) = items else {
            let wait = if self.hold.is_some() { FIRST_READ } else { CHECK_AFTER };
            self.phase = Phase::Due(now + wait, reason);
            return;
        };
        // What is listed at the very start came before it, whatever this machine's clock says.
        let is_old = is_start && now < asked.instant + GRACE && !self.tally.has_writes();
        items.sort_by_key(time_of);
        for (item, event) in items.iter().filter_map(|item| Some((item, event_of(item)?))) {
            self.note_working(event);
            self.note(asked.instant, event, is_old);
            self.tally.note_listed(asked.instant, event);
            if is_old {
                self.delivered.admit(&event.key, true);
            }
            if self.delivered.has(&event.key) || self.is_missed(item) {
                self.tally.count(event);
            }
        }
        items.retain(|item| self.is_missed(item));
        if reason == Reason::Gap && self.hold.is_none() && !items.is_empty() {
            self.hold = Some(Hold::until(now + LONGEST_HOLD));
        }
        if let Some(hold) = &mut self.hold {
            hold.live_items().filter_map(event_of).for_each(|event| self.tally.count(event));
            hold.add_missed(items, asked.instant..=now);
            self.phase = Phase::Due(now + FIRST_READ, Reason::Gap);
            self.try_release(now);
        } else if reason == Reason::Gap {
            self.phase = Phase::Due(now + SECOND_READ, Reason::SecondLook);
        } else if !items.is_empty() {
            self.phase = Phase::Unseen { until: now + GRACE, asked: asked.instant, reason, items };
        } else if self.lacks_an_event(now) {
            self.phase = Phase::Due(now + FIRST_READ, Reason::Gap);
            self.hold = Some(Hold::until(now + LONGEST_HOLD));
        } else {
            self.covered = Some(asked.time);
            self.steps.extend((reason == Reason::Quiet).then_some(Step::Sound));
            self.phase = Phase::Due(now + CHECK_AFTER, Reason::Quiet);
        }
    }

    pub fn next_wake(&self) -> Option<Instant> {
        let phase = match self.phase {
            Phase::Due(at, _) | Phase::Unseen { until: at, .. } => Some(at),
            Phase::Off | Phase::Reading(..) => None,
        };
        phase.into_iter().chain(self.hold.as_ref().and_then(|hold| hold.until)).min()
    }

    pub fn advance(&mut self, both: Now) {
        let (Now { instant: now, time }, Some(covered)) = (both, self.covered) else { return };
        self.watch_clock(both);
        self.tally.forget_old_writes(now);
        if matches!(self.phase, Phase::Unseen { until, .. } if until <= now) {
            self.end_grace(now);
        }
        if let Some(Hold { until: Some(until), .. }) = self.hold
            && (until <= now || self.clock_doubted.is_some())
        {
            self.give_up(time);
        }
        if let Phase::Due(at, reason) = self.phase
            && at <= now
        {
            self.phase = Phase::Reading(both, reason);
            let began = self.began.values().copied().min().unwrap_or(covered);
            let working = self.working.iter().map(String::as_str).chain(self.tally.open());
            let working = BTreeSet::from_iter(working).into_iter().map(str::to_owned).collect();
            // A list can show a gap's events late, so checks go on looking for them.
            let lately = before(time, LISTED_WITHIN);
            let follows_gap = reason == Reason::Quiet && self.resumed >= Some(lately);
            let from = if follows_gap { covered.min(lately) } else { covered.min(time) };
            self.steps.push_back(Step::ReadBack(began.max(before(from, OVERLAP)), working));
        }
    }

    fn watch_clock(&mut self, now: Now) {
        self.clock_doubted.take_if(|until| *until <= now.instant);
        let Some(last) = self.last_look.replace(now) else { return };
        let step = now.time.duration_since(after(last.time, now.instant - last.instant));
        if step.unsigned_abs() >= LEAST_CLOCK_STEP {
            let until = now.instant.checked_add(step.unsigned_abs() + LISTED_WITHIN);
            self.clock_doubted = self.clock_doubted.max(until);
        }
    }

    /// What a check found has had its time to come.
    fn end_grace(&mut self, now: Instant) {
        let Phase::Unseen { reason, items, .. } = &self.phase else { return };
        let newest = items.iter().filter(|item| self.is_missed(item)).map(time_of).max();
        // What happened in a gap says nothing of the link that followed it.
        let is_silent = *reason == Reason::Quiet && newest.flatten() > self.resumed;
        if newest.is_some() || self.lacks_an_event(now) {
            self.begin_hold(now);
            self.try_release(now);
        }
        if self.hold.is_none() {
            self.phase = Phase::Due(now + CHECK_AFTER, Reason::Quiet);
        }
        self.steps.extend(is_silent.then_some(Step::Silent));
    }

    fn lacks_an_event(&self, now: Instant) -> bool {
        self.tally.lacks_an_event(now, self.tells_all)
    }

    /// Whether a live fill is later than one that a check has found, and that has not come.
    fn overtakes_unseen(&self, live: &OrderEvent) -> bool {
        let Phase::Unseen { items, .. } = &self.phase else { return false };
        let mut missed = items.iter().filter(|item| self.is_missed(item)).filter_map(fill_of);
        live.is_fill && missed.any(|fill| fill.at < live.at)
    }

    /// Holds the events of a link that is open, and has lost some.
    fn begin_hold(&mut self, now: Instant) -> &mut Hold {
        let mut hold = Hold::until(now + LONGEST_HOLD);
        self.phase = match std::mem::take(&mut self.phase) {
            Phase::Off => Phase::Off,
            Phase::Reading(asked, _) => Phase::Reading(asked, Reason::Gap),
            Phase::Due(..) => Phase::Due(now, Reason::Gap),
            Phase::Unseen { asked, items, .. } => {
                hold.add_missed(items, asked..=now);
                Phase::Due(now, Reason::Gap)
            }
        };
        self.hold.insert(hold)
    }

    /// Ends the hold if nothing is missing.
    fn try_release(&mut self, now: Instant) {
        let is_whole = self.hold.as_ref().is_some_and(|hold| {
            self.clock_doubted.is_none()
                && !self.lacks_an_event(now)
                && hold.is_accounted_for(&self.tally)
        });
        let Some(hold) = self.hold.take_if(|_| is_whole) else { return };
        self.merge(hold);
        if let Phase::Due(..) = self.phase {
            self.phase = Phase::Due(now + SECOND_READ, Reason::SecondLook);
        }
    }

    /// The sockets close first, so that none is given what came after a missing fill.
    fn give_up(&mut self, time: Timestamp) {
        self.steps.push_back(Step::GaveUp);
        self.tally.write_off();
        if self.clock_doubted.take().is_some() {
            let times = self.began.values_mut().chain(&mut self.fills_began);
            times.chain(&mut self.covered).for_each(|it| *it = time.min(*it));
        }
        let hold = self.hold.take().unwrap_or_default();
        self.merge(hold);
    }

    fn merge(&mut self, mut hold: Hold) {
        hold.missed.retain(|item| self.is_missed(item));
        let times = hold.lost_fills().map(|fill| fill.at);
        let overtaken = times.filter(|at| Some(*at) < self.newest_fill).max();
        for (item, origin) in hold.in_order() {
            self.release(item, origin);
        }
        self.steps.extend(overtaken.map(Step::Overtaken));
    }

    fn is_missed(&self, item: &Item) -> bool {
        let both = event_of(item).zip(self.began.get(&item.topic));
        both.is_some_and(|(event, began)| *began <= event.at && !self.delivered.has(&event.key))
    }

    /// The fills of an order that is older than the reads reach are counted from its first event.
    fn note(&mut self, now: Instant, event: &OrderEvent, starts_here: bool) {
        let (Some(began), Some(covered)) = (self.fills_began, self.covered) else { return };
        let reach = began.max(before(covered, OVERLAP));
        let is_older = event.terms.is_none_or(|terms| terms.created < reach)
            && !self.tally.has_placed(&event.order_id);
        self.tally.show(now, event, starts_here || is_older);
    }

    fn note_working(&mut self, event: &OrderEvent) {
        if event.is_last {
            self.working.remove(&event.order_id);
        } else if !event.order_id.is_empty() && self.working.len() < MOST_WORKING {
            self.working.insert(event.order_id.clone());
        }
    }

    fn release(&mut self, item: Item, origin: Origin) {
        let Some(event) = event_of(&item) else {
            return self.steps.push_back(Step::Deliver(item, origin));
        };
        if self.delivered.admit(&event.key, !origin.was_missed()) {
            self.note_working(event);
            self.newest_fill = self.newest_fill.max(event.is_fill.then_some(event.at));
            self.steps.push_back(Step::Deliver(item, origin));
        }
    }
}
