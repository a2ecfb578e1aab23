//! The life cycle of one broker's orders: one wish is one order, and an exit is never swallowed.
//!
//! [`Orders::handle`] is the only way to change anything. A driver runs the effects that it
//! returns, and each comes back as an event. `docs/contributing/protocol.md` has the protocol.
//!
//! A *request* is a caller that waits. A *record* is a write in the journal, which outlives its
//! request. Requests are judged afresh from the records whenever one changes, so no rule depends
//! on the order in which events arrive.

mod admit;
mod answer;
mod copies;
mod deadlines;
mod debts;
mod event;
mod exposure;
mod judge;
mod ledger;
mod merge;
mod observe;
mod outcome;
mod positions;
mod record;
mod reported;
mod request;
mod retries;
mod rules;
mod search;
mod search_progress;
mod search_window;
mod seen;
mod send;
mod shown;
mod state;
mod steps;
mod stored;
mod time;
mod view;
mod waiting;
mod wish;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;

use self::deadlines::Chore;
pub use self::debts::{Manual, ResolveError};
pub use self::event::{
    Claimed, Effect, Event, Finding, RequestId, Searched, Send, Sent, Try, Write,
};
use self::ledger::Ledger;
pub use self::ledger::Serial;
use self::positions::Book;
pub use self::positions::{LONGEST_LAG, Reading};
use self::record::{Record, Reply};
use self::request::Request;
pub use self::rules::{Rules, SharedRules};
pub use self::search_window::Search;
pub use self::state::{KnownBy, OrderState};
pub use self::stored::{Columns, StoredOrder};
pub use self::time::{ASLEEP, Moment, Tick};
pub use self::view::{OrderRecord, Owed};
use crate::queue::Priority;

/// Every order of one broker, as one daemon knows them.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Orders {
    rules: SharedRules,
    started: Timestamp,
    now: Moment,
    ledger: Ledger,
    book: Book,
    requests: BTreeMap<RequestId, Request>,
    reading_positions: bool,
    /// When memory last had all that other daemons had stored.
    caught_up: Option<Moment>,
    /// The orders that were cancelled last, in case a search has yet to turn one of them up.
    cancelled: VecDeque<String>,
    /// The services whose exits failed last, and when.
    failed_exits: VecDeque<(Option<Arc<str>>, Tick)>,
    pending: Pending,
}

/// What one call of `handle` has gathered so far. It is empty between calls.
#[derive(Clone, Debug, Default, PartialEq)]
struct Pending {
    effects: Vec<Effect>,
    /// Something has changed that a waiting request may go by.
    changed: bool,
}

impl std::hash::Hash for Pending {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

impl Orders {
    /// A machine that knows of no order. [`Event::Stored`] tells it of the open ones.
    pub fn new(rules: Rules, now: Moment) -> Self {
        Self {
            rules: rules.into(),
            started: now.wall,
            now,
            ledger: Ledger::default(),
            book: Book::default(),
            requests: BTreeMap::new(),
            reading_positions: false,
            caught_up: None,
            cancelled: VecDeque::new(),
            failed_exits: VecDeque::new(),
            pending: Pending::default(),
        }
    }

    /// Takes one event, and says what is to be done about it.
    pub fn handle(&mut self, now: Moment, event: Event) -> Vec<Effect> {
        let before = std::mem::replace(&mut self.now, now);
        if now.asleep_since(before) > ASLEEP {
            // The timers go by the steady clock, which has missed that time.
            self.schedule_all();
            self.end_waits_that_timed_out();
        }
        match event {
            Event::Request(id, write) => self.on_request(id, *write),
            Event::HungUp(id) => self.with_request(id, Self::on_hung_up),
            Event::Delivered(id) => self.with_request(id, Self::on_delivered),
            Event::Claimed(id, how) => self.with_request(id, |it, asked| it.on_claimed(asked, how)),
            Event::Loaded(id, hazard) => {
                self.with_request(id, |_, asked| asked.loaded(hazard, now))
            }
            Event::Flushed(id) => self.with_request(id, Self::on_flushed),
            Event::Stored(orders) => self.on_stored(orders),
            Event::CaughtUp => self.caught_up = Some(now),
            Event::Conflict { ours, theirs } => self.on_conflict(*ours, *theirs),
            Event::Departed(attempt) => self.on_departed(attempt),
            Event::SendEnded(attempt, sent) => self.on_send_ended(attempt, *sent),
            Event::Searched(searched) => self.on_searched(*searched),
            Event::Positions(reading) => self.on_positions(&reading),
            Event::PositionsEnded { fresh } => self.on_positions_ended(fresh),
            Event::Working(orders, asked) => self.on_working(orders, asked),
            Event::Shown(service, body) => self.on_shown(&service, &body),
            Event::Reported(receipt) => self.on_reported(&receipt),
            Event::Named(client_id) => self.on_named(&client_id),
            Event::Resolved(id, word) => self.on_resolved(&id, word),
            Event::Released(id) => self.on_released(&id),
            Event::OwnerDied(daemon) => self.on_owner_died(&daemon),
            Event::Reconfigured(rules) => {
                self.rules = rules;
                self.schedule_all();
            }
            Event::Stopping => self.on_stopping(),
            Event::Timer => {}
        }
        self.settle();
        let mut effects = std::mem::take(&mut self.pending).effects;
        effects.iter_mut().for_each(|effect| self.complete_notice(effect));
        effects
    }

    /// When [`Event::Timer`] is next due.
    pub fn next_wake(&self) -> Option<Tick> {
        let requests = self.requests.values().filter_map(|request| request.wake);
        requests.chain(self.ledger.next_timer().map(|(at, _)| at)).min()
    }

    /// Moves every request and record on, until none can move. Requests go first, so that a search
    /// that falls due goes at the priority of whoever waits for it.
    fn settle(&mut self) {
        loop {
            let (changed, now) = (std::mem::take(&mut self.pending.changed), self.now.tick);
            let due = self.requests.values().filter(|request| request.is_due(changed, now));
            let due: Vec<_> = due.map(|request| request.id).collect();
            for &id in &due {
                self.with_request(id, Self::advance);
            }
            match self.ledger.next_timer() {
                _ if !due.is_empty() => {}
                Some((at, serial)) if at <= now => self.do_chore(serial),
                _ => return,
            }
        }
    }

    fn do_chore(&mut self, serial: Serial) {
        let chore = self.ledger.get(serial).and_then(|it| it.next_chore(&self.rules, self.now));
        match chore.filter(|&(at, _)| at <= self.now.tick).map(|(_, chore)| chore) {
            Some(Chore::DropDebt) => self.change(serial, |it| it.set_reply(Reply::Dropped)),
            Some(Chore::Search) => self.start_search(serial, Priority::Internal),
            Some(Chore::EndHold) => self.change(serial, |it| it.marks.hold_over = true),
            Some(Chore::Alert) => self.alert(serial),
            Some(Chore::Close) => self.change(serial, |_| ()),
            None => self.schedule(serial),
        }
    }

    /// Changes what is stored of a record, and saves it.
    fn change(&mut self, serial: Serial, change: impl FnOnce(&mut Record)) {
        let (rules, now) = (self.rules.clone(), self.now);
        let save = self.ledger.update(serial, |record| {
            let (expected, state) = (record.revision, std::mem::discriminant(&record.state));
            change(record);
            record.open = record.closes_at(&rules, now).is_none_or(|at| at > now.tick);
            record.revision = rules.next_revision(expected);
            let order = Box::new(StoredOrder::of(record, &rules.broker));
            Effect::Save { order, expected, moved: state != std::mem::discriminant(&record.state) }
        });
        self.pending.effects.extend(save);
        self.revise_book(serial);
        self.schedule(serial);
    }

    /// Changes what only memory keeps of a record.
    fn note(&mut self, serial: Serial, change: impl FnOnce(&mut Record)) {
        self.ledger.update(serial, change);
        self.schedule(serial);
    }

    /// Moves a record to `state`, if the table of transitions has that.
    fn transition(&mut self, serial: Serial, mut state: OrderState) -> bool {
        let allowed = self.ledger.get(serial).is_some_and(|it| it.state.may_become(&state));
        if allowed {
            let now = self.now;
            state.detach();
            self.change(serial, |record| {
                record.state = state;
                record.since = now;
            });
        }
        allowed
    }

    fn schedule(&mut self, serial: Serial) {
        let chore = self.ledger.get(serial).and_then(|it| it.next_chore(&self.rules, self.now));
        self.ledger.schedule(serial, chore.map(|(at, _)| at));
        self.pending.changed = true;
    }

    fn schedule_all(&mut self) {
        let all: Vec<_> = self.ledger.all().map(|(serial, _)| serial).collect();
        all.into_iter().for_each(|serial| self.schedule(serial));
    }

    fn emit(&mut self, effect: Effect) {
        self.pending.effects.push(effect);
    }
}
