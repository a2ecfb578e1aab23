//! A caller that waits, from its request to its answer.
//!
//! ```text
//! Deciding ─ Admitted ─ Sending ─ Saving ─ Answered ─ Done
//!    └──────── a retry ──┴─────────┘
//! ```

use std::time::Duration;

use mamori_model::{Accepted, Action, CallError, Fault, Hazard, Intent, Refusal};

use super::deadlines::SILENCE;
use super::steps::{Admission, Exit, Tries};
use super::{Effect, Moment, Orders, RequestId, Serial, Tick, Write};
use crate::queue::Priority;

/// Far more stages than one event can take a request through.
const MOST_STEPS: u32 = 64;
/// How long an exit waits for the journal before it goes without.
pub const JOURNAL_WAIT: Duration = Duration::from_millis(250);
/// So soon after a reading, a short that it lacks is too unlikely to go ahead of bots' reads.
const RECENT_READING: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Request {
    pub id: RequestId,
    pub write: Write,
    pub arrived: Moment,
    pub stage: Stage,
    /// Once it has been judged an exit, a fill that comes to light cannot make it an entry.
    pub exit: Option<Exit>,
    pub retry: Option<Retry>,
    /// A later request of its service asks for the same, so nobody is listening for its answer.
    pub abandoned: bool,
    /// The broker turned its try down, which an earlier try may explain.
    pub rejection: Option<Rejection>,
    /// A try of its own may have made an order, so one that is found may be on its terms.
    pub may_have_placed: bool,
    /// The client id of an earlier try has turned out to be another order's.
    pub own_id_only: bool,
    /// The record that the store says holds its key.
    pub key_holder: Option<String>,
    /// The owed exit that has held it back.
    pub held_by: Option<String>,
    /// How many records it has drafted, and the last that was admitted.
    pub records: u32,
    pub made: Option<Serial>,
    pub load: Read,
    /// The store is being read again, for news from another daemon.
    pub polling: bool,
    pub positions: Read,
    /// When it must be looked at again, if nothing happens before.
    pub wake: Option<Tick>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Stage {
    /// It has no record of its own, and may be waiting on another's.
    Deciding,
    /// Its record has not been sent: it is being claimed, or an entry would be refused so.
    Admitted {
        order: Serial,
        admission: Admission,
        until: Tick,
        obstacle: Option<Refusal>,
    },
    Sending(Tries),
    /// Its answer waits a moment for the journal.
    Saving {
        answer: Box<Answer>,
        until: Tick,
    },
    /// It has been given a success, which it may yet hang up on.
    Answered {
        order: Serial,
        holds_reply: bool,
    },
    /// It was forwarded as it came, in observe mode.
    Observed(Serial),
    Done,
}

/// An answer that is ready to be given.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Answer {
    pub order: Serial,
    pub result: Result<Accepted, CallError>,
    /// Whether the record awaits this caller, and is owed again if it hangs up.
    pub holds_reply: bool,
}

/// The earlier wish that a request asks for again.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Retry {
    pub wish: String,
    /// The record of that wish that says most about it.
    pub first: Serial,
    /// When the try that it was first matched with was admitted.
    pub repeats_from: Moment,
    /// It is certainly the same caller, so it shares the outcome even if another request has had it.
    pub pinned: bool,
    /// It was matched before a shared store was read, so the wish may have had its answer elsewhere.
    pub tentative: bool,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Rejection {
    pub fault: Fault,
    /// The request's own record, unless the try was a copy of another's.
    pub own: Option<Serial>,
}

/// Something that a request has asked to have read.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Read {
    Unasked,
    Asked(Tick),
    Ended { at: Tick, fresh: bool },
}

/// What a request does next.
pub enum Next {
    /// Its stage has changed.
    Again,
    /// Nothing, until something changes or this time comes.
    Wait(Option<Tick>),
}

impl Request {
    pub fn intent(&self) -> &Intent {
        &self.write.intent
    }

    /// A cancel is always forwarded, even under its order's own key.
    pub fn key(&self) -> Option<&String> {
        self.write.caller.key.as_ref().filter(|_| self.intent().action != Action::Cancel)
    }

    pub fn priority(&self) -> Priority {
        match self.intent().action {
            Action::Cancel => Priority::Cancel,
            _ if self.exit.is_some() => Priority::Exit,
            _ => Priority::Entry,
        }
    }

    /// When its client stops listening without hanging up.
    pub fn answer_by(&self) -> Option<Tick> {
        self.write.answer_within.map(|limit| self.arrived.tick + limit)
    }

    /// Ends its wait, so that it is told what is known.
    pub fn answer_now(&mut self, now: Tick) {
        self.write.answer_within = Some(Duration::ZERO);
        self.wake = Some(now);
    }

    /// The record that it made, while that has not ended.
    pub fn own_record(&self) -> Option<Serial> {
        match self.stage {
            Stage::Admitted { order, .. }
            | Stage::Sending(Tries { order, own: true, .. })
            | Stage::Observed(order) => Some(order),
            _ => None,
        }
    }

    /// Whether the store has been read for it, or has had its time.
    pub fn has_loaded(&self, now: Tick) -> bool {
        match self.load {
            Read::Unasked => false,
            Read::Asked(at) => now >= at + JOURNAL_WAIT,
            Read::Ended { .. } => true,
        }
    }

    /// Whether this record is its own, and may not be in the store yet.
    pub fn is_claiming(&self, record: Serial) -> bool {
        matches!(self.stage, Stage::Admitted { order, .. } if order == record)
    }

    /// Whether its answer is the success of this record, and waits for the journal.
    pub fn is_saving(&self, record: &str) -> bool {
        let Stage::Saving { answer, .. } = &self.stage else { return false };
        answer.result.as_ref().is_ok_and(|accepted| accepted.id == record)
    }

    /// Whether a try of it is under way, or another is to follow.
    pub fn is_trying(&self) -> bool {
        matches!(&self.stage, Stage::Sending(tries) if tries.go_on())
    }

    pub fn is_resending(&self) -> bool {
        self.is_trying() && matches!(&self.stage, Stage::Sending(tries) if tries.ended.is_some())
    }

    /// A try that is simply on its way goes by its own events, so a burst of them costs little.
    pub fn is_due(&self, changed: bool, now: Tick) -> bool {
        let watching = match &self.stage {
            Stage::Deciding | Stage::Observed(_) => true,
            Stage::Sending(tries) => !tries.is_routine(now),
            _ => false,
        };
        (changed && watching) || self.wake.is_some_and(|wake| wake <= now)
    }

    pub fn loaded(&mut self, hazard: Option<Hazard>, now: Moment) {
        self.write.hazard = hazard;
        self.polling = false;
        self.load = Read::Ended { at: now.tick, fresh: true };
    }
}

impl Orders {
    pub(super) fn on_request(&mut self, id: RequestId, mut write: Write) {
        self.complete_side(&mut write.intent);
        let mut request = Request {
            id,
            write,
            arrived: self.now,
            stage: Stage::Deciding,
            exit: None,
            retry: None,
            abandoned: false,
            rejection: None,
            may_have_placed: false,
            own_id_only: false,
            key_holder: None,
            held_by: None,
            records: 0,
            made: None,
            load: Read::Unasked,
            polling: false,
            positions: Read::Unasked,
            wake: Some(self.now.tick),
        };
        if self.rules.observing {
            self.forward_observed(&mut request);
        }
        self.requests.insert(id, request);
    }

    /// Lets `act` change a request, which is then due to be moved on unless `act` says otherwise.
    pub(super) fn with_request(
        &mut self,
        id: RequestId,
        act: impl FnOnce(&mut Self, &mut Request),
    ) {
        let Some(mut request) = self.requests.remove(&id) else { return };
        request.wake = Some(self.now.tick);
        act(self, &mut request);
        if request.stage != Stage::Done {
            self.requests.insert(id, request);
        }
    }

    /// A try that is simply on its way does not watch its record, so it is told of a find.
    pub(super) fn wake_senders(&mut self, order: Serial) {
        for request in self.requests.values_mut() {
            if matches!(request.stage, Stage::Sending(tries) if tries.order == order) {
                request.wake = Some(self.now.tick);
            }
        }
    }

    pub(super) fn advance(&mut self, request: &mut Request) {
        let mut steps = 0..MOST_STEPS;
        let wake = loop {
            // A request that went round for ever would stop every other order at this broker.
            if steps.next().is_none() {
                debug_assert!(false, "{request:?} goes round in circles");
                break Some(self.now.tick + SILENCE);
            }
            let next = match request.stage.clone() {
                Stage::Deciding => self.decide(request),
                Stage::Admitted { order, admission, until, obstacle } => {
                    self.await_claim(request, order, admission, until, obstacle)
                }
                Stage::Sending(tries) => self.await_outcome(request, tries),
                Stage::Saving { until, .. } if self.now.tick < until => Next::Wait(Some(until)),
                Stage::Saving { .. } => {
                    self.on_flushed(request);
                    Next::Again
                }
                Stage::Observed(order) => self.await_observed(request, order),
                Stage::Answered { .. } | Stage::Done => Next::Wait(None),
            };
            if let Next::Wait(wake) = next {
                break wake;
            }
        };
        debug_assert!(wake.is_none_or(|wake| wake > self.now.tick), "{request:?} would spin");
        request.wake = wake.filter(|&wake| wake > self.now.tick);
    }

    pub(super) fn read_positions_for(&mut self, request: &mut Request) {
        request.positions = Read::Asked(self.now.tick);
        if !std::mem::replace(&mut self.reading_positions, true) {
            self.emit(Effect::ReadPositions(self.priority_of_positions(request)));
        }
    }

    fn priority_of_positions(&self, request: &Request) -> Priority {
        let is_recent = self.book.all_read().is_some_and(|at| self.now.tick < at + RECENT_READING);
        match request.intent().effect {
            // A close that the broker caps can go without, so its read must not use up its slot.
            Some(mamori_model::Effect::Close) => Priority::Read,
            // A bot that repeats a refused buy must not use up the other bots' reads.
            _ if is_recent && request.exit.is_none() && self.is_plain_buy(request) => {
                Priority::Internal
            }
            _ => request.priority(),
        }
    }

    pub(super) fn on_positions_ended(&mut self, fresh: bool) {
        self.reading_positions = false;
        let now = self.now.tick;
        for request in self.requests.values_mut() {
            if matches!(request.positions, Read::Asked(_)) {
                request.positions = Read::Ended { at: now, fresh };
                request.wake = Some(now);
            }
        }
    }

    /// A client whose time has run out in a sleep listens no more, so its next request is a retry.
    pub(super) fn end_waits_that_timed_out(&mut self) {
        for request in self.requests.values_mut() {
            if request.write.answer_within.is_some_and(|it| self.now.since(request.arrived) > it) {
                request.answer_now(self.now.tick);
            }
        }
    }

    /// Every caller is answered with what is known, and a person is told of what is not.
    pub(super) fn on_stopping(&mut self) {
        for request in self.requests.values_mut() {
            request.answer_now(self.now.tick);
        }
        let pending = self.ledger.all().filter(|(_, record)| record.state.is_pending());
        let sent =
            pending.filter(|(_, record)| record.flights.running > 0 || record.debt().is_some());
        for serial in sent.map(|(serial, _)| serial).collect::<Vec<_>>() {
            self.declare_unknown(serial);
        }
    }
}

/// The earliest of these times.
pub fn earliest(times: impl IntoIterator<Item = Option<Tick>>) -> Option<Tick> {
    times.into_iter().flatten().min()
}
