//! When a write that is safe to resend goes again, while its caller waits.

use std::collections::BTreeSet;
use std::time::Duration;

use mamori_model::{Action, Cause, Decimal, Delivery, Fault};

use super::deadlines::SILENCE;
use super::ledger::Tag;
use super::record::Record;
use super::request::{Read, Request, Stage};
use super::steps::Tries;
use super::wish::{is_cancelled_in_bulk, is_idempotent, same_holding};
use super::{Orders, Serial, Tick, Try};

/// The pauses before the first copies. The last one is kept up.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(400), Duration::from_secs(1)];
/// When many writes fail together, their later copies must leave some of the rate limit.
const PAUSE_PER_REQUEST: Duration = Duration::from_millis(200);
/// The copies of more writes than this would use up the rate limit that the bots' retries need.
const MOST_RESENDING: usize = 16;
/// Brokers' own clients resend for nine seconds, and an exit must not give up before they would.
const EXIT_OVERTIME: Duration = Duration::from_secs(1);
/// How long the copy of a close waits for a search and the positions.
const LOOK_FIRST: Duration = Duration::from_millis(500);
/// A bot often cancels before it closes, so a cancel must not keep it waiting.
const MOST_CANCEL_TRIES: u32 = 3;

impl Orders {
    /// Whether a try that has waited for its slot may still go. A copy may not once the first has
    /// turned up, or a later write could be hit by it.
    pub fn may_depart(&self, attempt: Try) -> bool {
        let both = self.requests.get(&attempt.request).zip(self.ledger.get(attempt.order));
        let Some((request, record)) = both.filter(|_| attempt.copy) else { return true };
        let is_bots_own = matches!(request.stage, Stage::Sending(tries) if tries.made == 1);
        match record.receipt() {
            Some(_) => !(record.stands() && self.copy_may_linger(record, request)),
            None => is_bots_own || self.is_still_safe(record, request),
        }
    }

    /// When the next copy is due, if there is to be one.
    pub(super) fn next_copy(
        &self,
        request: &Request,
        tries: Tries,
        record: &Record,
    ) -> Option<Tick> {
        let (attempts, now) = (self.rules.attempts, self.now.tick);
        let deadline = self.deadline(request);
        let (most, last) = match request.intent().action {
            Action::Cancel => (attempts.min(MOST_CANCEL_TRIES), deadline),
            _ if request.exit.is_some() && attempts > 1 => (u32::MAX, deadline + EXIT_OVERTIME),
            _ if tries.admission.adds => {
                (attempts, request.arrived.tick + self.rules.settings.send_within)
            }
            _ => (attempts, deadline),
        };
        let spent = tries.made >= most || tries.ended.max(tries.departed) >= Some(last);
        if request.abandoned || request.rejection.is_some() || spent {
            return None;
        }
        let silent = tries.departed.filter(|_| tries.running > 0).map(|at| at + SILENCE);
        let unlisted = silent.is_some() && record.search.found_nothing >= silent;
        let after_silence = (unlisted && self.is_safe_in_flight(record, request)).then_some(now);
        let after_failure =
            tries.next_copy.map(|at| if tries.admission.adds { at } else { at.min(last) });
        let after_failure = after_failure.filter(|_| self.is_still_safe(record, request));
        after_failure.or(after_silence).filter(|&at| at <= last)
    }

    /// When to follow a try that failed, if a second copy cannot act.
    pub(super) fn copy_after(
        &self,
        request: &Request,
        tries: Tries,
        fault: &Fault,
    ) -> Option<Tick> {
        let record = self.ledger.get(tries.order)?;
        let silent = fault.cause == Cause::Timeout
            && fault.delivery == Delivery::MaybeAccepted
            && fault.status.is_none();
        let safe = match silent || tries.running > 0 {
            true => self.is_safe_in_flight(record, request),
            false => self.is_safe_to_resend(record, request),
        };
        let pause = PAUSES.get(tries.made as usize - 1).or(PAUSES.last()).copied();
        let others = self.requests.values().filter(|other| other.is_resending()).count();
        let shared =
            (tries.made > 1).then(|| PAUSE_PER_REQUEST * u32::try_from(others).unwrap_or(u32::MAX));
        safe.then(|| self.now.tick + pause.max(shared).max(fault.wait).unwrap_or_default())
    }

    pub(super) fn resends_are_full(&self) -> bool {
        self.requests.values().filter(|other| other.is_resending()).count() >= MOST_RESENDING
    }

    /// Whether nothing has happened since the first try that would let a copy act.
    fn is_still_safe(&self, record: &Record, request: &Request) -> bool {
        let twice = request.intent().quantity.map(|it| it.saturating_mul(Decimal::TWO));
        let grown = || self.cap(request).is_some_and(|most| twice <= Some(most));
        match self.only_cap_protects(record, request) {
            true => record.capped && !grown() && !record.search.has_candidate(),
            false => self.id_protects(record, request) || !record.flights.outdated,
        }
    }

    fn only_cap_protects(&self, record: &Record, request: &Request) -> bool {
        !self.id_protects(record, request) && !is_idempotent(request.intent())
    }

    /// Whether a copy could close a position that is opened after it was sent.
    pub(super) fn copy_may_linger(&self, record: &Record, request: &Request) -> bool {
        let has_id = self.rules.capabilities.refuses_repeated_id && record.client_id.is_some();
        request.intent().action == Action::Place && !has_id
    }

    /// A copy that no client id makes safe is best not sent, so the broker's lists get a moment to
    /// show the first try, or that the position has grown by hand. This gives when that moment ends.
    pub(super) fn look_before_copy(&mut self, request: &mut Request, tries: Tries) -> Option<Tick> {
        let (record, failed) = self.ledger.get(tries.order).zip(tries.ended)?;
        if !self.copy_may_linger(record, request) {
            return None;
        }
        let searched = record.search.began_since(failed);
        let needs_positions = tries.made == 1 && self.only_cap_protects(record, request);
        let read =
            !needs_positions || matches!(request.positions, Read::Ended { at, .. } if at >= failed);
        if !searched && record.search.is_resting() && !record.search.hurry {
            self.note(tries.order, |record| record.search.hurry = true);
        }
        if !read && !matches!(request.positions, Read::Asked(_)) {
            self.read_positions_for(request);
        }
        Some(failed + LOOK_FIRST).filter(|&until| !(searched && read) && self.now.tick < until)
    }

    /// Stops the copies that a write has made harmful by leaving: they would close what it opens,
    /// cancel it, or undo its amendment.
    pub(super) fn outdate_copies(&mut self, serial: Serial) {
        let Some(new) = self.ledger.get(serial).filter(|it| it.may_be_live()) else { return };
        let opens = new.intent.action == Action::Place && !new.exit;
        let outdated = |old: &Record| {
            let harmed = match old.intent.action {
                Action::Place if old.closes_everything() => opens,
                Action::Place => {
                    let closes = old.capped || old.intent.whole_position;
                    closes
                        && opens
                        && same_holding(&old.intent, &new.intent)
                        && old.intent.side != new.intent.side
                }
                Action::Cancel => {
                    let places = new.intent.action != Action::Cancel;
                    places
                        && old.intent.targets.is_empty()
                        && is_cancelled_in_bulk(&new.intent, &old.intent)
                }
                Action::Amend => {
                    old.intent.targets.iter().any(|id| new.intent.targets.contains(id))
                }
                Action::Other => false,
            };
            let earlier = old.wish != new.wish && old.at <= new.at;
            harmed && earlier && old.state.is_pending() && !old.flights.outdated
        };
        let tags = BTreeSet::from([Tag::active(&new.intent), Tag::Active(None)]);
        let outdated: Vec<_> =
            tags.into_iter().flat_map(|tag| self.ledger.select(tag, outdated)).collect();
        let added = new.intent.quantity.unwrap_or(Decimal::MAX);
        for old in outdated {
            self.note(old, |Record { flights, .. }| {
                flights.excess = flights.excess.saturating_sub(added);
                flights.outdated = flights.excess <= Decimal::ZERO;
            });
            if self.ledger.get(old).is_some_and(|old| old.capped && old.flights.outdated) {
                self.change(old, |old| old.capped = false);
            }
        }
    }

    /// Whether a copy is harmless even if an earlier try lands long after it.
    fn is_safe_in_flight(&self, record: &Record, request: &Request) -> bool {
        let intent = request.intent();
        self.id_protects(record, request)
            || (intent.action == Action::Cancel && !intent.targets.is_empty())
    }
}
