//! The exit column of the table: an exit goes unless a second send could do harm.

use std::time::Duration;

use mamori_model::{Action, CallError, ClientId, Decimal, Effect, Refusal};

use super::{Step, Wait};
use crate::orders::deadlines::{LONGEST_HOLD, Owing, SILENCE};
use crate::orders::exposure::legs;
use crate::orders::ledger::Tag;
use crate::orders::positions::{Closable, LAG};
use crate::orders::record::{Record, Reply, Standing};
use crate::orders::request::{Read, Request};
use crate::orders::retries::First;
use crate::orders::steps::{Admission, Exit};
use crate::orders::wish::{is_idempotent, same_side, same_wish};
use crate::orders::{OrderState, Orders, Serial, Tick};

/// How long a close waits to learn what is held, when the book cannot be right.
const POSITION_WAIT: Duration = Duration::from_millis(250);

impl Orders {
    pub(super) fn judge_exit(
        &self,
        request: &Request,
        first: Option<First<'_>>,
        exit: Exit,
    ) -> Step {
        let repeated = match is_idempotent(request.intent()) {
            true => self.judge_idempotent(request, first),
            false => first
                .and_then(|first| self.retry_exit(request, first))
                .or_else(|| self.await_other_daemon(request)),
        };
        let step = repeated.or_else(|| self.own_rejection(request));
        let step = step.or_else(|| self.learn_position(request)).unwrap_or_else(|| {
            match self.keep_from_crossing_zero(request, first, exit) {
                Ok(exit) => Step::Admit(Admission { exit: Some(exit), adds: false }),
                Err(step) => step,
            }
        });
        match step {
            Step::Admit(_) | Step::Join(_) if self.has_slept(request) => Refusal::TooLate.into(),
            step => step,
        }
    }

    /// What the same wish gets. `None` leaves it to be sent as a new order.
    fn retry_exit(&self, request: &Request, first: First<'_>) -> Option<Step> {
        let First { serial, record, .. } = first;
        if record.state.is_pending() {
            // An earlier try that rested may have filled since, and is then the answer.
            let rested = self.ledger.of_wish(&record.wish).find(|(_, it)| it.is_resting());
            let read = rested.and_then(|(serial, it)| self.read_back(request, serial, it));
            if let Some(read) = read.or_else(|| self.read_back_opposing(request, record)) {
                return Some(read);
            }
            return match request.rejection {
                Some(_) => self.await_first_try(request, serial, record),
                None if self.can_join(record, request) => Some(Step::Join(serial)),
                None if self.is_safe_to_resend(record, request) || self.cannot_land(record) => None,
                None => record.holds().then(|| Step::Await(Wait::unknown(serial, record))),
            };
        }
        if let Some(read) = self.read_back_owed(request, serial, record) {
            return Some(read);
        }
        match record.standing()? {
            Standing::Filled => Some(self.replay_filled(request, serial, record)),
            Standing::Working if record.has_terms_of(request.intent()) => {
                self.replay_working(request, serial, record)
            }
            // Lists do not show which try's trigger a stop has, and it may be this request's.
            Standing::Working if request.may_have_placed && request.intent().stop => {
                Some(self.replay(serial, record))
            }
            // A limit order that the broker has never listed may well have filled.
            Standing::Working if record.search.first_listed.is_none() => {
                self.await_listing(request, serial, record, record.since.tick)
            }
            // That order may be this request's own, and only its bot may ask for it a second time.
            Standing::EndedPartlyFilled if request.may_have_placed => {
                Some(Step::Fail(CallError::Unknown { id: record.id.clone() }))
            }
            Standing::Working | Standing::EndedPartlyFilled | Standing::EndedUnfilled => None,
        }
    }

    /// A service that has been shown the position without the fill may mean a new exit. Positions
    /// lag, so it waits until they show the fill, or have had their time to.
    fn replay_filled(&self, request: &Request, serial: Serial, first: &Record) -> Step {
        if !first.shown.as_before || request.may_have_placed {
            return self.replay(serial, first);
        }
        let Some(listed) = first.search.first_in_lists else {
            let looked = first.search.began_since(request.arrived.tick.max(first.since.tick));
            return match looked || first.order_id().is_none() {
                true => self.replay(serial, first),
                false => Step::Await(Wait::unknown(serial, first)),
            };
        };
        match request.positions {
            Read::Unasked => Step::ReadPositions,
            Read::Asked(_) => Step::Pause(None),
            Read::Ended { at, fresh } if !fresh || at > listed + LAG + SILENCE => {
                self.replay(serial, first)
            }
            Read::Ended { at, .. } if self.now.tick < at + SILENCE => {
                Step::Pause(Some(at + SILENCE))
            }
            Read::Ended { .. } => Step::ReadPositions,
        }
    }

    /// An order that cannot be read may have been cancelled, and must not be given as a success.
    fn replay_working(&self, request: &Request, serial: Serial, first: &Record) -> Option<Step> {
        let (lag, now) = (self.rules.listing_lag(), self.now.tick);
        let confirmed = first.search.listed.map_or(first.since.tick, |at| at.max(first.since.tick));
        let too_new_to_list =
            first.search.read >= Some(request.arrived.tick) && now < first.since.tick + lag;
        if request.arrived.tick <= confirmed + SILENCE
            || too_new_to_list
            || request.rejection.is_some()
        {
            return Some(self.replay(serial, first));
        }
        self.await_listing(request, serial, first, request.arrived.tick)
    }

    /// Holds a retry until the broker lists the order that it has accepted, if a second could act.
    fn await_listing(
        &self,
        request: &Request,
        serial: Serial,
        first: &Record,
        from: Tick,
    ) -> Option<Step> {
        let flagged_whole = self.rules.capabilities.reduce_only && first.takes_most_of_position();
        if flagged_whole || self.is_safe_to_resend(first, request) {
            return None;
        }
        let wait = Wait::unknown(serial, first);
        let until = match first.search.unread_since {
            Some(since) => since + LONGEST_HOLD,
            // A broker that keeps every client id lists an order for good, so this one is only late.
            None if self.rules.capabilities.refuses_repeated_id && first.client_id.is_some() => {
                return Some(Step::Await(wait));
            }
            None => from + self.rules.listing_lag(),
        };
        (self.now.tick < until).then(|| wait.recheck_at(until))
    }

    /// The same exit is with another daemon. Soon it is answered, or else that daemon has died.
    fn await_other_daemon(&self, request: &Request) -> Option<Step> {
        let service = request.write.caller.service.as_ref()?;
        let (serial, record) = self.retried(request).find(|(_, record)| {
            record.service.as_ref() == Some(service)
                && record.reply == Reply::Awaited
                && record.may_be_live()
                && record.exit
                && !self.rules.is_ours(&record.daemon)
                && same_wish(request.intent(), &record.intent)
        })?;
        let from = if record.state.is_pending() { record.at } else { request.arrived };
        Some(Wait::unknown(serial, record).recheck_at(from.tick + SILENCE))
    }

    /// Only the position before a close shows whether it is safe to resend, since a later reading
    /// may include the close itself. So a book that lacks the position is brought up to date first.
    fn learn_position(&self, request: &Request) -> Option<Step> {
        let intent = request.intent();
        let has_id = self.rules.capabilities.refuses_repeated_id
            && intent.client_id != ClientId::Unavailable;
        let sized =
            intent.action == Action::Place && intent.quantity.is_some() && intent.legs.is_empty();
        let enforced = intent.effect == Some(Effect::Close) && !intent.whole_position;
        if has_id || !sized || !enforced || request.retry.is_some() || self.cap(request).is_some() {
            return None;
        }
        match request.positions {
            _ if request.own_record().is_some() => None,
            Read::Unasked => Some(Step::ReadPositions),
            Read::Asked(at) if self.now.tick < at + POSITION_WAIT => {
                Some(Step::Pause(Some(at + POSITION_WAIT)))
            }
            Read::Asked(_) | Read::Ended { .. } => None,
        }
    }

    /// Beside an owed exit, the broker must cap the next one, or else it must fit in the position.
    fn keep_from_crossing_zero(
        &self,
        request: &Request,
        first: Option<First<'_>>,
        exit: Exit,
    ) -> Result<Exit, Step> {
        let intent = request.intent();
        if intent.action != Action::Place || intent.effect == Some(Effect::Close) {
            return Ok(exit);
        }
        let exits = || {
            let active = self.ledger.tagged(Tag::active(intent));
            let others = active.filter(|(serial, _)| request.own_record() != Some(*serial));
            others.filter(|(_, it)| it.exit && it.stands() && same_side(intent, &it.intent))
        };
        let owed = |record: &Record| {
            let unknown = matches!(record.state, OrderState::Unknown(_)) && record.holds();
            // Its daemon may have died, or have yet to save that its caller has left.
            let elsewhere = record.reply == Reply::Awaited
                && !self.rules.is_ours(&record.daemon)
                && record.may_belong_to(&request.write.caller.service);
            unknown || elsewhere || record.owing(&self.rules, self.now) == Some(Owing::Blocking)
        };
        let beside = exits().map(|(_, record)| record).find(|record| owed(record));
        let beside = beside.or(first.map(|first| first.record).filter(|first| first.stands()));
        // A request that has been held is checked even if the order that held it is owed no more.
        let Some(beside) = beside.map(|record| &record.id).or(request.held_by.as_ref()) else {
            return Ok(exit);
        };
        if self.rules.capabilities.reduce_only {
            return Ok(Exit::Flagged);
        }
        let holder = exits().find(|(_, record)| record.holds());
        let recent = self.now.tick.minus(if holder.is_some() { LAG } else { SILENCE });
        let fits = |recent| {
            let each = legs(intent).into_iter().map(|(traded, quantity)| {
                Some(self.closable(request, traded, recent)?.fits(quantity))
            });
            each.collect::<Option<Vec<_>>>().map(|each| each.into_iter().all(|fits| fits))
        };
        let each_leg = |test: fn(&Closable, Option<Decimal>) -> bool| {
            legs(intent).into_iter().all(|(traded, quantity)| {
                self.closable(request, traded, recent).is_some_and(|held| test(&held, quantity))
            })
        };
        let refusal = Refusal::CouldOverclose(beside.clone());
        match (request.positions, fits(recent), holder) {
            (Read::Unasked, ..) => Err(Step::ReadPositions),
            (Read::Asked(_), ..) => Err(Step::Pause(None)),
            (_, None | Some(false), Some((serial, _))) => {
                Err(Step::Await(Wait::refusing(serial, refusal)))
            }
            (Read::Ended { at, .. }, ..) if self.now.tick >= at + SILENCE => {
                Err(Step::ReadPositions)
            }
            (_, Some(true), _) => Ok(exit),
            // With no position known, it goes as it would have without mamori.
            (_, None, None) => Ok(Exit::Doubtful),
            (Read::Ended { fresh: false, .. }, ..) if each_leg(Closable::may_fit) => {
                Ok(Exit::Doubtful)
            }
            // Only recent orders stand in its way, and a later reading shows what they did.
            (Read::Ended { at, fresh }, ..)
                if fits(self.now.tick) == Some(true)
                    || (each_leg(Closable::fits_as_read)
                        && (fresh || self.now.tick < request.arrived.tick + LAG)) =>
            {
                Err(Step::Pause(Some(at + SILENCE)))
            }
            _ => Err(refusal.into()),
        }
    }
}
