//! What follows when a record's outcome is learnt or lost, and what people are told of it.

use std::sync::Arc;

use mamori_model::event::Harm;
use mamori_model::notice::{Reason, Resolution, Topic};
use mamori_model::{Action, Fault, Receipt, Refusal};

use super::ledger::Tag;
use super::record::{Record, Reply, Standing};
use super::wish::is_idempotent;
use super::{Effect, KnownBy, OrderState, Orders, Serial};

/// For how many services a failed exit is remembered.
const MOST_FAILED_EXITS: usize = 64;

impl Orders {
    /// The broker has the order.
    pub(super) fn accept(&mut self, serial: Serial, receipt: Receipt, known_by: KnownBy) {
        let Some(before) = self.ledger.get(serial).cloned() else { return };
        if let Some(known) = before.receipt() {
            let second = known.order_id.is_some() && known.order_id != receipt.order_id;
            if second && before.stands() && !is_idempotent(&before.intent) {
                self.resolved(&before, Resolution::Doubled);
            }
            // A late reply says less than a list that has shown the same order since.
            if !second && known.order_id.is_some() {
                return;
            }
        }
        let cancelled = receipt.order_id.as_ref().is_some_and(|id| self.cancelled.contains(id));
        if !self.transition(serial, OrderState::Accepted { receipt, known_by }) {
            return;
        }
        if before.is_watched() && !before.exit {
            self.follow_in_book(serial);
        }
        if cancelled {
            self.change(serial, |record| record.marks.cancelled = true);
        }
        if known_by != KnownBy::Reply {
            self.wake_senders(serial);
        }
        self.watch_for_double(serial);
        self.recall_shown(serial);
        self.fold_same_id(serial, before.id_was_taken());
        self.overtake(serial);
        if before.receipt().is_none() {
            self.announce_acceptance(serial, &before, known_by);
        }
    }

    /// A list shows an accepted order as it stands now.
    pub(super) fn refresh(&mut self, serial: Serial, mut listed: Receipt) {
        let known = self.ledger.get(serial).and_then(Record::receipt);
        if known
            .is_none_or(|known| *known == listed || (listed.is_working() && !known.is_working()))
        {
            return self.revise_book(serial);
        }
        listed.reply.detach();
        self.change(serial, |record| {
            if let OrderState::Accepted { receipt, .. } = &mut record.state {
                *receipt = Receipt { price: listed.price.or(receipt.price), ..listed };
            }
        });
        self.overtake(serial);
    }

    /// An exit has filled, although its retry was sent in the belief that it rested.
    pub(super) fn announce_late_fill(&mut self, serial: Serial, retry: &str) {
        let filled = self.ledger.get(serial).filter(|it| it.standing() == Some(Standing::Filled));
        let Some((record, (_, retry))) = filled.cloned().zip(self.ledger.find(retry)) else {
            return;
        };
        if retry.wish == record.wish && retry.receipt().is_some() && retry.stands() {
            self.resolved(&record, Resolution::Doubled);
        }
    }

    /// A try may have arrived, so the searches so far say nothing.
    pub(super) fn doubt(&mut self, serial: Serial, fault: Fault) {
        let now = self.now.tick;
        self.note(serial, |record| {
            record.flights.failed = Some(now);
            record.search.start_over();
        });
        if self.ledger.get(serial).is_some_and(|record| record.state == OrderState::Sending) {
            self.transition(serial, OrderState::Unknown(fault));
            self.overtake(serial);
        }
    }

    /// One client id is one order, so the wish's other tries under it cannot be live by themselves.
    /// And an id that has made an order is no longer another name for an earlier one.
    pub(super) fn fold_same_id(&mut self, serial: Serial, id_was_taken: bool) {
        let Some(record) = self.ledger.get(serial) else { return };
        let Some(id) = record.client_id.clone() else { return };
        let unique = self.rules.capabilities.refuses_repeated_id || id_was_taken;
        let same = self.ledger.of_wish(&record.wish).filter(|(_, other)| {
            unique && other.receipt().is_none() && other.client_id == record.client_id
        });
        let (same, of) = (same.map(|(serial, _)| serial).collect::<Vec<_>>(), record.id.clone());
        for other in same {
            let told =
                self.ledger.get(other).filter(|it| it.marks.alerted && it.state.is_pending());
            let told = told.cloned();
            if self.transition(other, OrderState::Repeated { of: of.clone() })
                && let Some(told) = told
            {
                self.resolved(&told, Resolution::SentAgain);
            }
        }
        for other in self.ledger.select(Tag::Alias(id), |_| true) {
            self.change(other, |record| record.alias = None);
        }
    }

    fn announce_acceptance(&mut self, serial: Serial, before: &Record, known_by: KnownBy) {
        let Some(record) = self.ledger.get(serial).cloned() else { return };
        // Two tries of one wish are both live, and the later one went without knowing of the earlier.
        let doubles = |(other_serial, other): (Serial, &Record)| {
            let (older, newer) =
                if other_serial < serial { (other, &record) } else { (&record, other) };
            let came_to_light = older.reply != Reply::Awaited && older.since.tick > newer.at.tick;
            other.order_id().is_some_and(|id| Some(id) != record.order_id())
                && other.stands()
                && (came_to_light || older.standing() == Some(Standing::Filled))
        };
        let doubled = record.stands()
            && !is_idempotent(&record.intent)
            && (before.reply == Reply::Given || self.ledger.of_wish(&record.wish).any(doubles));
        let resolution = match before.state {
            _ if known_by == KnownBy::Hand => Some(Resolution::PlacedByHand),
            OrderState::Lapsed | OrderState::NotPlaced => Some(Resolution::FoundAfterLapse),
            _ if doubled => Some(Resolution::Doubled),
            OrderState::Failed(_) => record.stands().then_some(Resolution::FoundAfterRejection),
            _ => record.marks.alerted.then_some(Resolution::Found),
        };
        if let Some(resolution) = resolution {
            self.resolved(&record, resolution);
            if !record.marks.alerted {
                self.change(serial, |record| record.marks.alerted = true);
            }
        }
        if record.intent.action == Action::Place {
            self.emit(Effect::Notify(Topic::OrderPlaced {
                order: record.note(&self.rules.broker),
            }));
        }
    }

    /// The search took a look-alike for this order, whose own reply now says that it failed.
    pub(super) fn announce_mistaken(&mut self, serial: Serial, state: &OrderState) {
        let Some(record) = self.ledger.get(serial).cloned() else { return };
        if !is_idempotent(&record.intent) && !record.capped {
            self.resolved(&record, Resolution::NotAccepted);
            self.report(&record, state);
        }
    }

    /// Counts a write that did not go through, and raises the alarm if it was to protect.
    pub(super) fn report_failure(&mut self, serial: Serial) {
        let Some(record) = self.ledger.get(serial).cloned() else { return };
        if record.marks.alerted {
            self.resolved(&record, Resolution::NotAccepted);
        }
        self.report(&record, &record.state);
    }

    fn report(&mut self, record: &Record, state: &OrderState) {
        let (error, rejected) = match state {
            OrderState::Failed(fault) if fault.nothing_left => return,
            OrderState::Failed(fault) => {
                (Reason::of_fault(fault, &self.rules.capabilities), fault.is_rejection())
            }
            OrderState::Refused(refusal) => (Reason::of_refusal(refusal), false),
            _ => return,
        };
        let by_outage =
            matches!(state, OrderState::Refused(Refusal::SafeState(_) | Refusal::CircuitOpen(_)));
        if by_outage && !record.exit {
            self.emit(Effect::Affected(record.service.clone(), Harm::EntryRefused));
        }
        if record.exit {
            self.note_failed_exit(record.service.clone());
        }
        // An order that has filled cannot be cancelled, and bots meet that every day.
        if !record.exit || (rejected && record.intent.action == Action::Cancel) {
            return;
        }
        if !rejected {
            self.emit(Effect::Affected(record.service.clone(), Harm::ExitFailed));
        }
        self.emit(Effect::Notify(Topic::ExitFailed {
            order: record.note(&self.rules.broker),
            error,
        }));
    }

    /// Its service may have to read the account before it tries again.
    pub(super) fn note_failed_exit(&mut self, service: Option<Arc<str>>) {
        self.failed_exits.retain(|(other, _)| *other != service);
        self.failed_exits.push_front((service, self.now.tick));
        self.failed_exits.truncate(MOST_FAILED_EXITS);
    }

    /// Tells a person of an order that has been unknown or owed for too long.
    pub(super) fn alert(&mut self, serial: Serial) {
        let Some(record) = self.ledger.get(serial) else { return };
        let Some(end) =
            record.block_ends(&self.rules, self.now).filter(|_| !record.state.is_pending())
        else {
            return self.declare_unknown(serial);
        };
        let until = mamori_model::time::after(self.now.wall, end.since(self.now.tick));
        self.emit(Effect::Notify(Topic::OrderOwed {
            order: record.note(&self.rules.broker),
            until,
        }));
        self.change(serial, |record| record.marks.alerted = true);
    }

    /// Tells a person, once, that an order may be live.
    pub(super) fn declare_unknown(&mut self, serial: Serial) {
        let untold = |record: &&Record| !record.marks.alerted && record.reply != Reply::Given;
        let Some(record) = self.ledger.get(serial).filter(untold) else { return };
        let error = match &record.state {
            OrderState::Unknown(fault) => Reason::of_fault(fault, &self.rules.capabilities),
            OrderState::Sending => Reason::no_answer_yet(),
            _ => return,
        };
        let has_id = record.client_id.is_some() && self.rules.capabilities.refuses_repeated_id;
        let safe = has_id || record.capped || is_idempotent(&record.intent);
        let holds_exits = record.exit && record.holds() && !safe && !self.rules.observing;
        let topic =
            Topic::OrderUnknown { order: record.note(&self.rules.broker), error, holds_exits };
        self.emit(Effect::Affected(record.service.clone(), Harm::OrderUnknown));
        self.emit(Effect::Notify(topic));
        self.change(serial, |record| record.marks.alerted = true);
    }

    /// Adds what a notice's record cannot say by itself: the order that a cancel or an amendment
    /// is for, and whether this event has ended with its bot being answered.
    pub(super) fn complete_notice(&self, effect: &mut Effect) {
        let Effect::Notify(
            Topic::OrderUnknown { order, .. }
            | Topic::OrderResolved { order, .. }
            | Topic::ExitFailed { order, .. },
        ) = effect
        else {
            return;
        };
        let Some((_, record)) = self.ledger.find(&order.id) else { return };
        order.answered = record.receipt().is_some() && record.reply == Reply::Awaited;
        if record.intent.targets.len() == 1 {
            self.amended(&record.intent).for_each(|target| order.complete_from(&target.intent));
        }
    }

    pub(super) fn resolved(&mut self, record: &Record, resolution: Resolution) {
        let order = record.note(&self.rules.broker);
        self.emit(Effect::Notify(Topic::OrderResolved { order, resolution }));
    }
}
