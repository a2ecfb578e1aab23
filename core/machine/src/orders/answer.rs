//! Giving a caller its answer. An outcome counts as given only once the caller has taken it.

use std::time::Duration;

use mamori_model::notice::{Resolution, Topic};
use mamori_model::{Accepted, Action, CallError, Cause, Outcome, Receipt, Refusal};

use super::deadlines::SEEN_GRACE;
use super::judge::is_listed_for;
use super::record::{Debt, Record, Reply};
use super::request::{Answer, JOURNAL_WAIT, Rejection, Request, Retry, Stage};
use super::stored::holds_key;
use super::wish::{is_idempotent, own_id};
use super::{Effect, OrderState, Orders, Serial};

/// Another daemon must not take an order that has been answered for one that has timed out.
const SAVE_FIRST_AFTER: Duration = Duration::from_secs(1);

impl Orders {
    pub(super) fn replay_to(&mut self, request: &mut Request, order: Serial) {
        let Some(record) = self.ledger.get(order) else { return };
        let keyed = self.key_holder(request).is_some();
        let daily = request.retry.is_none() && !keyed;
        // A stream may go direct, and an unnamed caller's reads cannot be told apart.
        let had_time = record.service.is_none() && self.now.since(record.since) >= SEEN_GRACE;
        let may_know =
            record.debt().is_none_or(|it| it.maybe_seen || it.seen.is_some() || had_time);
        // A market order that was last seen unfilled, and cannot be read, may have been cancelled.
        let unread = record.receipt().is_some_and(Receipt::is_working)
            && record.search.unread_since.is_some();
        // Its bot has read the position as it was, and may be closing it anew.
        let may_be_new = record.shown.as_before && !request.may_have_placed;
        let unsure = unread
            || may_be_new
            || self.opposing(record).any(|(_, other)| !is_listed_for(request, other));
        let sized = record.intent.action == Action::Place && !is_idempotent(&record.intent);
        if record.exit && sized && !keyed && (may_know || unsure) && !record.marks.replay_told {
            let topic = Topic::ExitReplayed { order: record.note(&self.rules.broker), daily };
            self.emit(Effect::Notify(topic));
            self.change(order, |record| record.marks.replay_told = true);
        }
        self.answer(request, order, Outcome::Replayed);
    }

    /// Answers with an accepted record. It awaits this caller from now on, so no other can have it.
    pub(super) fn answer(&mut self, request: &mut Request, order: Serial, outcome: Outcome) {
        let Some(record) = self.ledger.get(order) else { return };
        let Some(mut receipt) = record.receipt().cloned() else { return };
        // Its client has timed out during the sleep, so the outcome must stay owed.
        let is_past = |limit| self.now.since(request.arrived) > limit;
        if self.has_slept(request) && request.write.answer_within.is_some_and(is_past) {
            return self.fail(request, CallError::Unknown { id: record.id.clone() });
        }
        if record.marks.cancelled && !record.stands() && !receipt.status.is_void() {
            receipt.status = mamori_model::OrderStatus::Cancelled;
        }
        let result = Ok(Accepted { id: record.id.clone(), outcome, receipt });
        let takes = record.debt().is_some() && !request.abandoned;
        let slow = self.now.tick.since(record.at.tick) >= SAVE_FIRST_AFTER;
        let own = request.own_record() == Some(order) && !request.abandoned;
        if takes {
            let daemon = self.rules.daemon.clone();
            self.change(order, |record| {
                record.set_reply(Reply::Awaited);
                record.daemon = daemon;
            });
        }
        let answer = Answer { order, result, holds_reply: takes || own };
        // A crash must not free the key or the id of a retry that has been answered. On a shared
        // store, one without a key may yet lose the outcome to another daemon's caller.
        let linked =
            takes && (request.key().is_some() || !self.rules.shared) && self.link_retry(request);
        match linked || (self.rules.shared && (takes || (own && slow))) {
            true => self.save_then_give(request, answer),
            false => self.give(request, answer),
        }
    }

    /// A request's own record was refused or has failed.
    pub(super) fn failed(&mut self, request: &mut Request, order: Serial) {
        let Some(record) = self.ledger.get(order) else { return };
        let first = request.retry.as_ref().and_then(|retry| self.ledger.get(retry.first));
        match &record.state {
            OrderState::Failed(fault)
                if fault.cause == Cause::DuplicateId && record.bears_id_of_key() =>
            {
                let conflict = CallError::Conflict { id: record.id.clone() };
                self.fail(request, conflict);
            }
            // It went under an earlier try's id, and must not fail for what mamori chose.
            OrderState::Failed(fault)
                if fault.cause == Cause::DuplicateId && record.bears_borrowed_id() =>
            {
                request.rejection = None;
                request.stage = Stage::Deciding;
                request.own_id_only = true;
                self.change(order, |record| record.set_reply(Reply::Dropped));
            }
            // An earlier try may be why, and it may then be the answer.
            OrderState::Failed(fault)
                if fault.is_rejection() && first.is_some_and(Record::stands) =>
            {
                request.rejection = Some(Rejection { fault: fault.clone(), own: Some(order) });
                request.stage = Stage::Deciding;
                self.change(order, |record| record.set_reply(Reply::Dropped));
            }
            _ => self.answer_failure(request, order),
        }
    }

    pub(super) fn answer_failure(&mut self, request: &mut Request, order: Serial) {
        let (error, sent) = match self.ledger.get(order).map(|record| &record.state) {
            Some(OrderState::Failed(fault)) => (fault.clone().into(), true),
            Some(OrderState::Refused(refusal)) => (refusal.clone().into(), false),
            // A retry or another daemon has moved the record on while its claim was under way.
            _ => {
                let id = self.ledger.get(order).map_or(&request.write.id, |record| &record.id);
                return self.fail(request, CallError::Unknown { id: id.clone() });
            }
        };
        self.release_record(request);
        self.report_failure(order);
        let answer = Answer { order, result: Err(error), holds_reply: false };
        // After a crash without this, the order would be unknown and hold back the caller's next try.
        match sent && !self.rules.observing {
            true => self.save_then_give(request, answer),
            false => self.give(request, answer),
        }
    }

    /// The broker had an order under the request's client id already, and it has now been read.
    pub(super) fn found_under_id(&mut self, request: &mut Request, order: Serial) {
        let Some(record) = self.ledger.get(order) else { return };
        let wish = record.wish.clone();
        let repeats_from = request.retry.as_ref().map_or(record.at, |retry| retry.repeats_from);
        if record.bears_id_of_key() && record.receipt().is_some() {
            let conflict = CallError::Conflict { id: record.id.clone() };
            return match record.stands() {
                true => self.answer(request, order, Outcome::Replayed),
                false => self.fail(request, conflict),
            };
        }
        self.release_record(request);
        let pinned = request.retry.as_ref().is_none_or(|retry| retry.pinned);
        request.retry = Some(Retry { wish, first: order, repeats_from, pinned, tentative: false });
        request.stage = Stage::Deciding;
    }

    /// Answers with an error, and journals a refusal so that "why was it refused?" has an answer.
    pub(super) fn fail(&mut self, request: &mut Request, error: CallError) {
        match (&error, request.rejection.as_ref().and_then(|rejection| rejection.own)) {
            (CallError::Refused(refusal), _) => {
                self.prolong_debt(refusal);
                let record = self.draft(request);
                let refused = OrderState::Refused(refusal.clone());
                let order = self.journal_only(record, refused, Reply::Given);
                self.report_failure(order);
            }
            (CallError::Unknown { id }, _) => {
                if let Some((order, _)) = self.ledger.find(id) {
                    self.declare_unknown(order);
                }
                self.link_retry(request);
            }
            (CallError::Failed(_), Some(own)) => self.report_failure(own),
            (CallError::Failed(_) | CallError::Conflict { .. }, _) => {}
        }
        self.release_record(request);
        self.emit(Effect::Answer(request.id, Err(error)));
        request.stage = Stage::Done;
    }

    fn save_then_give(&mut self, request: &mut Request, answer: Answer) {
        self.emit(Effect::Flush(request.id));
        let until = self.now.tick + JOURNAL_WAIT;
        request.stage = Stage::Saving { answer: Box::new(answer), until };
    }

    pub(super) fn on_flushed(&mut self, request: &mut Request) {
        let Stage::Saving { answer, .. } = request.stage.clone() else { return };
        let replay = answer.result.as_ref().is_ok_and(|it| it.outcome == Outcome::Replayed);
        let shares = request.key().is_some() || request.retry.as_ref().is_some_and(|it| it.pinned);
        let kept = |it: &Record| it.reply == Reply::Awaited && self.rules.is_ours(&it.daemon);
        // Another daemon has given this outcome to another caller, so this one is a wish of its own.
        match replay && !shares && !self.ledger.get(answer.order).is_some_and(kept) {
            true => request.stage = Stage::Deciding,
            false => self.give(request, *answer),
        }
    }

    fn give(&mut self, request: &mut Request, answer: Answer) {
        let Answer { order, result, holds_reply } = answer;
        request.stage = match result {
            Ok(_) => {
                self.link_retry(request);
                Stage::Answered { order, holds_reply }
            }
            Err(_) => Stage::Done,
        };
        self.emit(Effect::Answer(request.id, result));
    }

    /// The wish has had its answer, so none of its records is owed any longer.
    pub(super) fn on_delivered(&mut self, request: &mut Request) {
        let Stage::Answered { order, .. } = std::mem::replace(&mut request.stage, Stage::Done)
        else {
            return;
        };
        let Some(record) = self.ledger.get(order).filter(|_| !request.abandoned) else { return };
        let holder = self.key_holder(request).map(|(serial, _)| serial);
        let unanswered = self.ledger.of_wish(&record.wish).filter(|&(serial, other)| {
            let is_link = Some(serial) == holder && other.reply == Reply::Dropped;
            other.debt().is_some() || is_link || (serial == order && other.reply != Reply::Given)
        });
        let called_off = |other: &Record| other.marks.alerted && other.state.is_pending();
        let unanswered: Vec<_> = unanswered
            .map(|(serial, other)| {
                (serial, called_off(other).then(|| other.note(&self.rules.broker)))
            })
            .collect();
        for (serial, called_off) in unanswered {
            self.change(serial, |record| record.set_reply(Reply::Given));
            let resolved =
                |order| Topic::OrderResolved { order, resolution: Resolution::SentAgain };
            self.pending.effects.extend(called_off.map(resolved).map(Effect::Notify));
        }
    }

    pub(super) fn on_hung_up(&mut self, request: &mut Request) {
        match &request.stage {
            &Stage::Admitted { order, .. } => {
                self.transition(order, OrderState::Refused(Refusal::HungUp));
                self.report_failure(order);
            }
            &Stage::Answered { order, holds_reply: true } => self.owe(order),
            Stage::Saving { answer, .. } if answer.holds_reply => self.owe(answer.order),
            _ => {}
        }
        if !matches!(request.stage, Stage::Answered { .. }) {
            self.link_retry(request);
        }
        self.release_record(request);
        request.stage = Stage::Done;
    }

    /// A request leaves its own record without a success.
    fn release_record(&mut self, request: &Request) {
        if let Some(order) = request.own_record().filter(|_| !request.abandoned) {
            self.owe(order);
        }
    }

    /// An outcome that was awaited is owed. One that can never be live is dropped at once.
    fn owe(&mut self, order: Serial) {
        let Some(record) = self.ledger.get(order).filter(|it| it.reply == Reply::Awaited) else {
            return;
        };
        let seen = record.shown.while_awaited.then_some(self.now);
        let debt = Debt { seen, maybe_seen: seen.is_some(), ..Debt::new(self.now) };
        self.change(order, |record| record.set_reply(Reply::Owed(debt)));
    }

    /// Journals a retry that made no order but brought its own key or client id, so that they name
    /// the first one's order from now on. Says whether it did.
    fn link_retry(&mut self, request: &mut Request) -> bool {
        let made = request.made.and_then(|serial| self.ledger.get(serial));
        let speaks_for_itself = made.is_some_and(|record| holds_key(&record.state));
        let retry = request.retry.as_ref().filter(|_| !speaks_for_itself);
        let first = retry.and_then(|retry| self.ledger.get(retry.first));
        let Some(first) = first.filter(|first| first.may_be_live()) else { return false };
        let known = |own: &&String| {
            first.client_id.is_none()
                || first.client_id.as_ref() == Some(own)
                || self.client_id_for(own) == first.client_id.as_deref()
        };
        let alias = own_id(request.intent()).filter(|own| !known(own)).cloned();
        let new_key = request.key().is_some() && self.key_holder(request).is_none();
        if alias.is_none() && !new_key {
            return false;
        }
        let (of, wish, client_id) = (first.id.clone(), first.wish.clone(), first.client_id.clone());
        let link = Record { wish, client_id, alias, ..self.draft(request) };
        self.journal_only(link, OrderState::Repeated { of }, Reply::Dropped);
        true
    }

    /// Journals a request that sent nothing.
    fn journal_only(&mut self, record: Record, state: OrderState, reply: Reply) -> Serial {
        let serial = self.ledger.insert(record);
        self.transition(serial, state);
        self.change(serial, |record| record.set_reply(reply));
        serial
    }
}
