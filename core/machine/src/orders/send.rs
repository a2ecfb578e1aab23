//! A try: what goes on it, and what its end means for its record.

use mamori_model::{Action, Cause, Delivery, Fault, Refusal};

use super::deadlines::SILENCE;
use super::exposure::Estimate;
use super::record::{Record, Reply};
use super::request::{Rejection, Request, Stage};
use super::steps::{Admission, Exit, Tries};
use super::wish::own_id;
use super::{Effect, KnownBy, OrderState, Orders, Send, Sent, Serial, Tick, Try};
use crate::queue::{Demand, Priority};

/// How often brokers' own clients try a write.
const USUAL_TRIES: u32 = 4;

impl Tries {
    fn new(order: Serial, own: bool, admission: Admission) -> Self {
        let (departed, ended, next_copy) = (None, None, None);
        Self {
            order,
            own,
            admission,
            made: 0,
            running: 0,
            departed,
            ended,
            next_copy,
            answered: false,
            crowded_out: false,
        }
    }

    /// Whether one is under way, or another is to follow.
    pub fn go_on(&self) -> bool {
        self.running > 0 || self.next_copy.is_some()
    }

    /// Whether it is a first try that has not been silent for long.
    pub fn is_routine(&self, now: Tick) -> bool {
        self.own
            && self.ended.is_none()
            && self.made == 1
            && self.departed.is_none_or(|at| now < at + SILENCE)
    }
}

impl Orders {
    pub(super) fn send_first(
        &mut self,
        request: &mut Request,
        order: Serial,
        admission: Admission,
    ) {
        request.exit = admission.exit;
        self.announce_admission(request, order);
        self.send(request, Tries::new(order, true, admission));
    }

    pub(super) fn join(&mut self, request: &mut Request, order: Serial) {
        let adds = request.exit.is_none() && self.adds_exposure(request.intent());
        self.send(request, Tries::new(order, false, Admission { exit: request.exit, adds }));
    }

    pub(super) fn send(&mut self, request: &mut Request, mut tries: Tries) {
        let Some(record) = self.ledger.get(tries.order) else { return };
        let (intent, Admission { exit, adds }) = (request.intent(), tries.admission);
        let copy = tries.made > 0 || !tries.own;
        let may_open =
            intent.action == Action::Place && intent.effect != Some(mamori_model::Effect::Close);
        // The position may have been closed since the first try, and a copy must not open one.
        let flagged = exit == Some(Exit::Flagged) || (exit.is_some() && copy);
        let priority = match request.priority() {
            Priority::Entry if !adds => Priority::Cancel,
            priority => priority,
        };
        let amended = || self.amended(intent).find_map(|order| order.intent.symbol.clone());
        let send = Send {
            attempt: Try { request: request.id, order: tries.order, copy },
            demand: Demand {
                priority,
                service: request.write.caller.service.clone(),
                symbol: intent.symbol.clone().or_else(amended),
                is_copy: tries.made > 0,
            },
            adds,
            client_id: record.client_id.clone().filter(|id| own_id(intent) != Some(id)),
            reduce_only: flagged && may_open && self.rules.capabilities.reduce_only,
            is_extra: tries.made >= if request.retry.is_some() { 1 } else { USUAL_TRIES },
        };
        self.emit(Effect::Send(Box::new(send)));
        self.note(tries.order, |record| record.flights.running += 1);
        tries.made += 1;
        tries.running += 1;
        tries.departed = None;
        tries.next_copy = None;
        request.stage = Stage::Sending(tries);
    }

    pub(super) fn on_departed(&mut self, attempt: Try) {
        let now = self.now.tick;
        self.note(attempt.order, |record| {
            record.flights.departed = record.flights.departed.or(Some(now));
            record.flights.last_departed = Some(now);
        });
        if !attempt.copy {
            self.outdate_copies(attempt.order);
        }
        self.with_request(attempt.request, |_, request| {
            if let Stage::Sending(tries) = &mut request.stage
                && tries.order == attempt.order
            {
                tries.departed = Some(now);
            }
        });
    }

    pub(super) fn on_send_ended(&mut self, attempt: Try, sent: Sent) {
        let order = attempt.order;
        self.note(order, |record| {
            record.flights.running = record.flights.running.saturating_sub(1)
        });
        let mut handled = false;
        self.with_request(attempt.request, |orders, request| match request.stage {
            Stage::Sending(tries) if tries.order == order => {
                handled = true;
                orders.try_ended(request, tries, attempt, sent.clone());
            }
            _ => {}
        });
        // A failure is reported when its caller is answered, unless that caller has gone.
        let awaited = self.ledger.get(order).is_some_and(|record| record.reply == Reply::Awaited);
        if !handled && self.record_try(attempt, sent) && !awaited {
            self.report_failure(order);
        }
    }

    fn try_ended(&mut self, request: &mut Request, mut tries: Tries, attempt: Try, mut sent: Sent) {
        let now = self.now.tick;
        tries.running = tries.running.saturating_sub(1);
        tries.ended = Some(now);
        let guessed = tries.admission.adds && matches!(self.estimate(request), Estimate::Guess(_));
        match &mut sent {
            // Fresh positions may show that it is an exit after all, which nothing here stops.
            Sent::Refused(refusal) if guessed && !attempt.copy && *refusal != Refusal::HungUp => {
                let (order, admission, obstacle) =
                    (tries.order, tries.admission, Some(refusal.clone()));
                request.stage = Stage::Admitted { order, admission, until: now, obstacle };
                return;
            }
            Sent::Refused(refusal) => {
                tries.crowded_out = attempt.copy && *refusal == Refusal::RateLimit;
            }
            Sent::Accepted(receipt) => {
                tries.answered = true;
                if !tries.own {
                    receipt.price = receipt.price.or(request.intent().listed_price());
                }
            }
            Sent::Failed(fault)
                if fault.is_rejection() && fault.delivery != Delivery::MaybeAccepted =>
            {
                request.rejection = Some(Rejection { fault: fault.clone(), own: None });
            }
            Sent::Failed(fault) => {
                request.may_have_placed |= fault.delivery == Delivery::MaybeAccepted;
                let copy = self.copy_after(request, tries, fault);
                tries.crowded_out = copy.is_some() && tries.made == 1 && self.resends_are_full();
                tries.next_copy = copy.filter(|_| !tries.crowded_out);
            }
        }
        request.stage = Stage::Sending(tries);
        self.record_try(attempt, sent);
    }

    /// Puts the end of a try in its record, and says whether that has thereby failed.
    fn record_try(&mut self, attempt: Try, sent: Sent) -> bool {
        let order = attempt.order;
        let Some(record) = self.ledger.get(order) else { return false };
        let alone = record.flights.running == 0 && self.rules.is_ours(&record.daemon);
        let state = match sent {
            Sent::Accepted(receipt) => {
                self.accept(order, receipt, KnownBy::Reply);
                return false;
            }
            Sent::Failed(fault)
                if fault.delivery == Delivery::MaybeAccepted
                    || self.took_our_id(record, attempt, &fault) =>
            {
                self.doubt(order, fault);
                return false;
            }
            // It may be live all the same, and the refusal of another try must not hide that.
            Sent::Failed(fault) if fault.is_unlisted() && !alone && record.state.is_pending() => {
                self.doubt(order, fault);
                return false;
            }
            Sent::Failed(fault) => OrderState::Failed(fault),
            Sent::Refused(refusal) => OrderState::Refused(refusal),
        };
        match &record.state {
            OrderState::Sending if alone => return self.transition(order, state),
            // Any refusal of a copy leaves the write unknown until the first is read back.
            OrderState::Sending | OrderState::Unknown(_) => {
                let rejected = matches!(&state, OrderState::Failed(fault) if fault.is_rejection());
                self.note(order, |record| record.search.hurry |= rejected);
            }
            OrderState::Accepted { known_by: KnownBy::Search, .. }
                if !attempt.copy && record.client_id.is_none() =>
            {
                self.announce_mistaken(order, &state);
            }
            _ => {}
        }
        false
    }

    /// Whether the broker has an order under this record's id that is the same wish: the id is
    /// ours, comes from its key, or is an earlier try's.
    fn took_our_id(&self, record: &Record, attempt: Try, fault: &Fault) -> bool {
        let shares_id = |(_, other): (Serial, &Record)| {
            other.id != record.id
                && other.client_id == record.client_id
                && other.receipt().is_none()
        };
        let ours = record.client_id.as_ref() != own_id(&record.intent)
            || self.ledger.of_wish(&record.wish).any(shares_id);
        fault.cause == Cause::DuplicateId && !attempt.copy && ours && !self.rules.observing
    }
}
