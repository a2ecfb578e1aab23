//! What a request gets. Nothing here changes anything: it reads the records and names a step.

mod daily;
mod entry;
mod exit;

use mamori_model::{Action, CallError, Cause, Refusal, Side};

use super::deadlines::SILENCE;
use super::exposure::Estimate;
use super::ledger::Tag;
use super::positions::Exposure;
use super::record::{Record, Reply, Standing};
use super::request::{JOURNAL_WAIT, Read, Request};
use super::retries::First;
use super::steps::{Exit, Step, Wait};
use super::wish::{is_idempotent, is_identical_but_for_id};
use super::{ASLEEP, KnownBy, OrderState, Orders, Serial, Tick};

/// The most resting opposite orders that are read back for one retry.
const MOST_OPPOSING: usize = 4;

impl Wait {
    fn unknown(on: Serial, record: &Record) -> Self {
        let error = CallError::Unknown { id: record.id.clone() };
        Self { on, give_up: None, error, recheck: None }
    }

    fn refusing(on: Serial, refusal: Refusal) -> Self {
        Self { on, give_up: None, error: refusal.into(), recheck: None }
    }

    fn until(self, give_up: Tick) -> Step {
        Step::Await(Self { give_up: Some(give_up), ..self })
    }

    fn recheck_at(self, time: Tick) -> Step {
        Step::Await(Self { recheck: Some(time), ..self })
    }
}

impl From<Refusal> for Step {
    fn from(refusal: Refusal) -> Self {
        Self::Fail(refusal.into())
    }
}

impl Orders {
    /// The next step, and how the request was taken if that was for an exit.
    ///
    /// A new order is decided from memory, since its claim reads the store anyway. Any other step
    /// must wait for what only the store knows.
    pub(super) fn judge(&self, request: &Request) -> (Step, Option<Exit>) {
        let (step, exit) = self.judge_from_memory(request);
        // A lapsed order may have yielded its key to one that memory has let go.
        let holder = self.key_holder(request).filter(|(_, it)| it.state != OrderState::Lapsed);
        let unseen_key = request.key().is_some() && holder.is_none();
        // Memory may have kept a key's link, and let go of the order that it names.
        let unseen_order = holder.is_some_and(|(_, link)| match &link.state {
            OrderState::Repeated { of } => self.ledger.find(of).is_none(),
            _ => false,
        });
        let incomplete =
            unseen_order || ((self.rules.shared || unseen_key) && !matches!(step, Step::Admit(_)));
        match self.load_first(request).filter(|_| incomplete) {
            Some(load) => (load, request.exit),
            None => (step, exit),
        }
    }

    fn judge_from_memory(&self, request: &Request) -> (Step, Option<Exit>) {
        let first = self.first_try(request);
        let settled =
            self.judge_key(request, first).or_else(|| self.judge_daily_exit(request, first));
        if let Some(step) = settled {
            return (step, request.exit);
        }
        // An exit's first try was an exit too, even if a stale book took it for an entry. So it is
        // no longer owed once its service has seen it.
        let first_exit = first.filter(|first| {
            let seen = first.record.has_been_seen(self.now) && !request.may_have_placed;
            first.keyed || first.record.exit || !seen
        });
        let as_exit = |exit| (self.judge_exit(request, first_exit, exit), Some(exit));
        // A copy of what went as an exit must be one too, or it would get past what bars entries.
        let repeats_exit = first.is_some_and(|First { record, .. }| {
            record.exit
                && record.stands()
                && (record.state.is_pending() || !record.is_likely_entry())
        });
        let estimate = self.estimate(request);
        // The first may have been an exit only by the benefit of the doubt.
        let doubted = matches!(estimate, Estimate::Guess(Exposure::Doubtful | Exposure::Entry));
        let flagged = doubted && self.rules.capabilities.reduce_only;
        let repeat = if flagged { Exit::Flagged } else { Exit::Plain };
        if let Some(exit) = request.exit.or(repeats_exit.then_some(repeat)) {
            return as_exit(exit);
        }
        if estimate == Estimate::Certain(Exposure::Exit) {
            return as_exit(Exit::Plain);
        }
        // A buy that was taken for an entry does not become an exit because positions are unread.
        let repeats_purchase = request.intent().side == Some(Side::Buy)
            && first.is_some_and(|first| first.record.stands());
        match (estimate, self.judge_entry(request, first)) {
            (Estimate::Certain(_), step)
            | (Estimate::Guess(Exposure::Entry), step @ Step::Admit(_)) => (step, None),
            (_, step @ Step::Admit(_)) if self.is_likely_purchase(request) => (step, None),
            (_, Step::Admit(_)) => as_exit(Exit::Plain),
            (_, step) => match self.confirm_exit(request) {
                Ok(Some(Exit::Doubtful)) if repeats_purchase => (step, None),
                // The broker would reject it for the flag, and nothing stops it as an entry.
                Ok(Some(Exit::Flagged))
                    if repeats_purchase
                        && request.write.hazard.is_none()
                        && self.is_likely_purchase(request) =>
                {
                    (step, None)
                }
                Ok(Some(exit)) => as_exit(exit),
                Ok(None) => (step, None),
                Err(read) => (read, None),
            },
        }
    }

    /// The step that reads the store, unless that has been done. An exit waits only a moment.
    pub(super) fn load_first(&self, request: &Request) -> Option<Step> {
        match request.load {
            Read::Unasked => Some(Step::Load),
            Read::Asked(_) if self.estimate(request) == Estimate::Certain(Exposure::Entry) => {
                Some(Step::Pause(None))
            }
            Read::Asked(at) => {
                (self.now.tick < at + JOURNAL_WAIT).then_some(Step::Pause(Some(at + JOURNAL_WAIT)))
            }
            Read::Ended { .. } => None,
        }
    }

    /// A key gets its first outcome, whatever has happened since.
    fn judge_key(&self, request: &Request, first: Option<First<'_>>) -> Option<Step> {
        let (_, holder) = self.key_holder(request)?;
        let same = holder.may_belong_to(&request.write.caller.service)
            && is_identical_but_for_id(request.intent(), &holder.intent);
        if !same {
            return Some(Step::Fail(CallError::Conflict { id: holder.id.clone() }));
        }
        let First { serial, record, .. } = first?;
        // A key that was only tied to an earlier order is not bound to one that is no answer to it.
        let only_linked = matches!(holder.state, OrderState::Repeated { .. });
        let intent = request.intent();
        let other_terms = record.is_resting() && !intent.stop && !record.has_terms_of(intent);
        let came_to_nothing =
            holder.reply != Reply::Given && record.standing() == Some(Standing::EndedUnfilled);
        if only_linked && (other_terms || came_to_nothing) {
            return None;
        }
        if record.receipt().is_some() {
            return Some(self.read_back(request, serial, record).unwrap_or(Step::Replay(serial)));
        }
        (record.state.is_pending() && record.reply == Reply::Awaited).then(|| {
            let recheck = Some(record.at.tick + SILENCE);
            Wait { recheck, ..Wait::unknown(serial, record) }.until(self.deadline(request))
        })
    }

    /// The wait for an accepted order to be read as it stands now, unless that has been tried.
    fn read_back(&self, request: &Request, serial: Serial, record: &Record) -> Option<Step> {
        let OrderState::Accepted { receipt, known_by } = &record.state else { return None };
        let may_have_changed = receipt.is_working() || *known_by == KnownBy::Hand;
        let from = request.arrived.tick.max(record.since.tick);
        let read = is_listed_for(request, record) || record.search.began_since(from);
        (may_have_changed && record.order_id().is_some() && !read)
            .then(|| Step::Await(Wait::unknown(serial, record)))
    }

    /// [`Self::read_back`] for an owed order, and for the resting orders that may have reversed it.
    fn read_back_owed(&self, request: &Request, serial: Serial, record: &Record) -> Option<Step> {
        self.read_back(request, serial, record).or_else(|| self.read_back_opposing(request, record))
    }

    /// This must come before a copy is sent: afterwards, the order that is found may be the copy.
    fn read_back_opposing(&self, request: &Request, record: &Record) -> Option<Step> {
        let mut opposing = self.opposing(record).take(MOST_OPPOSING);
        opposing.find_map(|(serial, other)| self.read_back(request, serial, other))
    }

    /// The later orders that rest against an owed one, and may have filled.
    pub(super) fn opposing(&self, owed: &Record) -> impl Iterator<Item = (Serial, &Record)> {
        self.ledger.tagged(Tag::active(&owed.intent)).filter(move |(_, other)| {
            other.standing() == Some(Standing::Working) && other.opposes(owed)
        })
    }

    /// A replay, unless there is no reply of the broker's to give. None may be made up.
    fn replay(&self, serial: Serial, record: &Record) -> Step {
        let by_hand = matches!(record.state, OrderState::Accepted { known_by: KnownBy::Hand, .. });
        match by_hand && record.search.listed.is_none() {
            true => Refusal::Unsettled(record.id.clone()).into(),
            false => Step::Replay(serial),
        }
    }

    /// A whole close, a cancel or an amendment is always forwarded. It is replayed only if the
    /// broker then says that its first try has left nothing to do.
    fn judge_idempotent(&self, request: &Request, first: Option<First<'_>>) -> Option<Step> {
        let First { serial, record, .. } = first.filter(|_| is_idempotent(request.intent()))?;
        let Some(rejection) = &request.rejection else {
            let joins = record.state.is_pending() && self.can_join(record, request);
            return joins.then_some(Step::Join(serial));
        };
        let fault = &rejection.fault;
        if let Some(wait) = self.await_first_try(request, serial, record) {
            return Some(wait);
        }
        if let Some(read) = self.read_back(request, serial, record) {
            return Some(read);
        }
        let closing = request.intent().action == Action::Place
            && record.order_id().is_some()
            && record.receipt().is_some_and(|receipt| receipt.is_working());
        let explained = fault.nothing_left || fault.cause == Cause::DuplicateId || closing;
        Some(match record.receipt().is_some() && record.stands() && explained {
            true => self.replay(serial, record),
            false => Step::Fail(fault.clone().into()),
        })
    }

    /// After its own try was turned down, a request is unknown until the first one is read back.
    fn await_first_try(&self, request: &Request, serial: Serial, first: &Record) -> Option<Step> {
        let in_doubt = request.rejection.is_some() && first.state.is_pending() && first.holds();
        in_doubt.then(|| Wait::unknown(serial, first).until(self.deadline(request)))
    }

    /// The answer of a request whose own record was rejected, once no first try explains that.
    fn own_rejection(&self, request: &Request) -> Option<Step> {
        let rejection = request.rejection.as_ref().filter(|rejection| rejection.own.is_some())?;
        Some(Step::Fail(rejection.fault.clone().into()))
    }

    /// When a caller that waits for a search is told "unknown".
    pub(super) fn deadline(&self, request: &Request) -> Tick {
        request.arrived.tick + self.rules.deadline
    }

    pub(super) fn has_slept(&self, request: &Request) -> bool {
        self.now.asleep_since(request.arrived) > ASLEEP
    }
}

/// Whether the broker has listed a record since a request came.
pub fn is_listed_for(request: &Request, record: &Record) -> bool {
    record.search.listed >= Some(request.arrived.tick)
}
