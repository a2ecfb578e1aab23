//! Carrying out a judgement: a new order is claimed in the store before its first byte is sent.

use std::time::Duration;

use mamori_model::notice::Topic;
use mamori_model::{CallError, ClientId, Decimal, Refusal};

use super::exposure::Estimate;
use super::positions::Exposure;
use super::record::{Marks, Record, Reply};
use super::request::{JOURNAL_WAIT, Next, Read, Request, Stage, earliest};
use super::shown::Shown;
use super::steps::{Admission, Exit, Step, Wait};
use super::wish::{covers, id_of_key, own_id};
use super::{Claimed, Effect, OrderState, Orders, Serial, StoredOrder, Tick};

/// Other daemons' changes wake no one here, so a wait on one of them looks again this often.
const POLL: Duration = Duration::from_millis(50);
/// The broker may reject an exit beside one that rests, and then nobody need be told of the two.
const REPLY_WAIT: Duration = Duration::from_secs(1);

impl Orders {
    pub(super) fn decide(&mut self, request: &mut Request) -> Next {
        self.match_retry(request);
        let (step, exit) = self.judge(request);
        request.exit = exit;
        let overdue = request.answer_by().is_some_and(|by| by <= self.now.tick);
        let repeated = request.retry.as_ref().and_then(|retry| self.ledger.get(retry.first));
        let in_doubt = repeated.filter(|first| first.may_be_live()).map(|first| first.id.clone());
        let unsent = in_doubt.map_or(Refusal::TooLate.into(), |id| CallError::Unknown { id });
        match step {
            Step::Replay(order) => self.replay_to(request, order),
            Step::Fail(error) => self.fail(request, error),
            Step::Await(wait) => return self.wait(request, wait),
            _ if overdue => self.fail(request, unsent),
            Step::Admit(_) | Step::Join(_) if request.abandoned => self.fail(request, unsent),
            Step::Admit(admission) => self.admit(request, admission),
            Step::Join(order) => self.join(request, order),
            Step::Pause(until) => return Next::Wait(earliest([until, request.answer_by()])),
            Step::ReadPositions => self.read_positions_for(request),
            Step::Load => {
                request.load = Read::Asked(self.now.tick);
                self.load_for(request);
            }
        }
        Next::Again
    }

    fn wait(&mut self, request: &mut Request, wait: Wait) -> Next {
        let give_up = earliest([wait.give_up, request.answer_by()]);
        if give_up.is_some_and(|at| at <= self.now.tick) {
            self.fail(request, wait.error);
            return Next::Again;
        }
        if let CallError::Refused(Refusal::CouldOverclose(id)) = wait.error {
            request.held_by = Some(id);
        }
        let search = self.search_for(request, wait.on, give_up);
        let foreign = self.ledger.get(wait.on).is_some_and(|it| !self.rules.is_ours(&it.daemon));
        let poll = match request.load {
            Read::Ended { at, .. } if foreign && !request.polling => Some(at + POLL),
            _ => None,
        };
        if poll.is_some_and(|at| at <= self.now.tick) {
            request.polling = true;
            self.load_for(request);
        }
        let later = [wait.recheck, poll].map(|at| at.filter(|&at| at > self.now.tick));
        Next::Wait(earliest(later.into_iter().chain([give_up, search])))
    }

    fn load_for(&mut self, request: &Request) {
        let intent = request.intent();
        self.emit(Effect::Load {
            request: request.id,
            exit: self.estimate(request) != Estimate::Certain(Exposure::Entry),
            key: request.key().cloned(),
            order_id: intent
                .targets
                .first()
                .filter(|_| self.amended(intent).next().is_none())
                .cloned(),
        });
    }

    fn admit(&mut self, request: &mut Request, admission: Admission) {
        request.exit = admission.exit;
        request.rejection = None;
        let holder = self.key_holder(request).map(|(_, holder)| holder.id.clone());
        let mut record = self.draft(request);
        let first = request.retry.as_ref().and_then(|retry| self.ledger.get(retry.first));
        if let Some(first) = first {
            record.wish.clone_from(&first.wish);
            // Under the first client id, a broker that refuses repeats cannot end up with both.
            if let Some(id) = self.reusable_id(first, request) {
                record.alias = own_id(&record.intent).filter(|&own| own != id).cloned();
                record.client_id = Some(id.clone());
                // The order under that id may be the first try's, which is older.
                if self.id_protects(first, request) {
                    let (theirs, ours) = (&first.sent, &record.sent);
                    record.sent = *theirs.start().min(ours.start())..=*theirs.end().max(ours.end());
                }
            }
        }
        let enforced = record.intent.effect == Some(mamori_model::Effect::Close);
        let twice = record.intent.quantity.map(|it| it.saturating_mul(Decimal::TWO));
        let cap = enforced.then(|| self.cap(request)).flatten();
        let excess = twice.zip(cap).map(|(twice, most)| twice.saturating_sub(most));
        record.capped = excess > Some(Decimal::ZERO);
        record.capped |= enforced && first.is_some_and(|first| first.capped && first.holds());
        if !record.intent.whole_position && !first.is_some_and(|first| first.state.is_pending()) {
            record.flights.excess = excess.unwrap_or_default();
        }
        record.daily = self.is_daily(request);
        let order = Box::new(StoredOrder::of(&record, &self.rules.broker));
        let serial = self.enter(record);
        request.made = Some(serial);
        let yielding = request.key_holder.clone().or(holder);
        self.emit(Effect::Claim { request: request.id, order, yielding });
        // An exit that is waiting for the store already has only the rest of that wait.
        let since = if let Read::Asked(at) = request.load { at } else { self.now.tick };
        let until = since + JOURNAL_WAIT;
        request.stage = Stage::Admitted { order: serial, admission, until, obstacle: None };
    }

    /// A new record for a request, under an id that it has not used yet.
    pub(super) fn draft(&self, request: &mut Request) -> Record {
        let id = match request.records {
            0 => request.write.id.clone(),
            earlier => format!("{}{earlier}", request.write.id),
        };
        request.records += 1;
        let (intent, now) = (request.intent(), self.now);
        let key = request.key().cloned();
        Record {
            client_id: match &intent.client_id {
                ClientId::Unavailable => None,
                ClientId::Own(own) => Some(own.clone()),
                ClientId::Wanted => Some(key.as_deref().map_or_else(|| id.clone(), id_of_key)),
            },
            wish: id.clone(),
            id,
            service: request.write.caller.service.clone(),
            key,
            intent: intent.clone(),
            exit: request.exit.is_some(),
            alias: None,
            at: now,
            day: self.rules.day(now.wall, intent),
            sent: now.wall..=now.wall,
            before: self.net_position(intent),
            capped: false,
            daily: false,
            state: OrderState::Sending,
            since: now,
            reply: Reply::Awaited,
            daemon: self.rules.daemon.clone(),
            handovers: 0,
            marks: Marks::default(),
            opposes_until: None,
            open: true,
            revision: self.rules.next_revision(0),
            flights: Default::default(),
            search: Default::default(),
            shown: Shown::new(self.starting_position(request).unwrap_or_default()),
            news_since: None,
        }
    }

    /// Puts a record in memory.
    pub(super) fn enter(&mut self, record: Record) -> Serial {
        let serial = self.ledger.insert(record);
        self.follow_in_book(serial);
        self.schedule(serial);
        serial
    }

    pub(super) fn on_claimed(&mut self, request: &mut Request, claimed: Claimed) {
        let Stage::Admitted { order, admission, until, obstacle: None } = request.stage else {
            return;
        };
        match claimed {
            Claimed::Won => self.validate(request, order, admission),
            Claimed::Failed(refusal) => {
                request.stage =
                    Stage::Admitted { order, admission, until, obstacle: Some(refusal) };
            }
            Claimed::HeldBy(holder) => {
                // It never reached the store, so memory forgets it too.
                self.note(order, |record| record.state = OrderState::Refused(Refusal::Raced));
                self.revise_book(order);
                self.ledger.remove(order);
                request.stage = Stage::Deciding;
                let known = self.ledger.find(&holder).is_some();
                if request.key_holder.replace(holder.clone()).as_ref() == Some(&holder) || !known {
                    self.fail(request, CallError::Conflict { id: holder });
                }
            }
        }
    }

    /// The claim has read what other daemons did before it. Of two that race, the later steps back.
    fn validate(&mut self, request: &mut Request, order: Serial, admission: Admission) {
        if !self.rules.shared {
            return self.send_first(request, order, admission);
        }
        request.load = Read::Ended { at: self.now.tick, fresh: true };
        let same_first = self.first_try(request).map(|first| first.serial)
            == request.retry.as_ref().map(|retry| retry.first);
        // It may have passed as an exit only while an entry would have gone too.
        let is_new = request.retry.is_none() && request.held_by.is_none();
        let doubted = self.estimate(request) == Estimate::Guess(Exposure::Doubtful);
        if is_new && doubted && request.write.hazard.is_some() {
            request.exit = None;
        }
        match self.judge(request).0 {
            Step::Admit(now) if same_first && now.exit.is_some() == admission.exit.is_some() => {
                self.send_first(request, order, now);
            }
            _ => {
                self.transition(order, OrderState::Refused(Refusal::Raced));
                self.change(order, |record| record.set_reply(Reply::Dropped));
                request.key_holder = self.ledger.get(order).map(|record| record.id.clone());
                request.stage = Stage::Deciding;
            }
        }
    }

    /// An entry waits for its claim. If that is slow or fails, anything that may be an exit goes
    /// without, and so does one that was stopped on its way as an entry.
    pub(super) fn await_claim(
        &mut self,
        request: &mut Request,
        order: Serial,
        admission: Admission,
        until: Tick,
        obstacle: Option<Refusal>,
    ) -> Next {
        if request.answer_by().is_some_and(|by| by <= self.now.tick) {
            return self.end_unsent(request, order, Refusal::TooLate);
        }
        if obstacle.is_none() && self.now.tick < until {
            return Next::Wait(earliest([Some(until), request.answer_by()]));
        }
        let doubted = self.estimate(request) == Estimate::Guess(Exposure::Doubtful);
        let confirmed = match admission.adds {
            true => self.confirm_exit(request).map(|exit| exit.map(Admission::exit)),
            // It passed as an exit while an entry would have gone too. Now the broker must decide.
            false if doubted && self.rules.capabilities.reduce_only => {
                Ok(Some(Admission::exit(Exit::Flagged)))
            }
            false => Ok(Some(admission)),
        };
        match (confirmed, obstacle) {
            (Ok(Some(admission)), _) => {
                request.exit = admission.exit;
                self.change(order, |record| record.exit = admission.exit.is_some());
                self.send_first(request, order, admission);
            }
            (Ok(None), Some(refusal)) => return self.end_unsent(request, order, refusal),
            (Err(Step::ReadPositions), _) => self.read_positions_for(request),
            _ => return Next::Wait(request.answer_by()),
        }
        Next::Again
    }

    fn end_unsent(&mut self, request: &mut Request, order: Serial, refusal: Refusal) -> Next {
        self.transition(order, OrderState::Refused(refusal));
        self.answer_failure(request, order);
        Next::Again
    }

    /// Tells a person what they must know of an order that is about to go.
    pub(super) fn announce_admission(&mut self, request: &Request, order: Serial) {
        let Some(record) = self.ledger.get(order) else { return };
        let note = record.note(&self.rules.broker);
        let may_rest = |other: &Record| {
            let owed = other.owing(&self.rules, self.now).is_some() || other.wish == record.wish;
            record.exit
                && other.exit
                && owed
                && other.is_resting()
                && (other.wish == record.wish || !other.has_terms_of(&record.intent))
        };
        let is_replaced = |other: &Record| {
            record.exit && other.wish != record.wish && covers(&record.intent, &other.intent)
        };
        let earlier =
            self.retried(request).map(|(it, other)| (it, may_rest(other), is_replaced(other)));
        let look_at = self.now.tick + REPLY_WAIT;
        for (serial, rests, replaced) in earlier.collect::<Vec<_>>() {
            self.note(serial, |other| {
                other.search.replaced |= replaced;
                if rests {
                    other.search.sent_beside = Some((Box::new(note.clone()), look_at));
                }
            });
        }
        if request.exit == Some(Exit::Doubtful) {
            self.emit(Effect::Notify(Topic::PassedInDoubt { order: note }));
        }
    }
}

impl Admission {
    fn exit(exit: Exit) -> Self {
        Self { exit: Some(exit), adds: false }
    }
}
