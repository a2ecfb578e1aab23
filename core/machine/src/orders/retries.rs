//! Which earlier write a request asks for again.

use std::time::Duration;

use mamori_model::{Cause, ClientId, Effect};

use super::deadlines::SILENCE;
use super::ledger::Tag;
use super::record::{Debt, Record, Reply, Standing};
use super::request::{Request, Retry, Stage};
use super::stored::holds_key;
use super::wish::{is_idempotent, is_identical, may_retry, own_id, same_wish};
use super::{OrderState, Orders, Serial, Tick};

/// A longer wait for a slot, with its [`SILENCE`], outlasts the timeouts that clients often have.
const LONGEST_EXCUSED_QUEUE: Duration = Duration::from_secs(3);

/// The record that says most about the wish of a request.
#[derive(Clone, Copy)]
pub struct First<'a> {
    pub serial: Serial,
    pub record: &'a Record,
    /// The request has its key, so it gets this outcome whatever that is.
    pub keyed: bool,
}

impl Orders {
    /// The record that holds a request's key.
    pub(super) fn key_holder(&self, request: &Request) -> Option<(Serial, &Record)> {
        let holders = self.ledger.tagged(Tag::Key(request.key()?.clone()));
        holders
            .filter(|(serial, _)| request.own_record() != Some(*serial))
            .find(|(_, record)| holds_key(&record.state))
    }

    pub(super) fn first_try(&self, request: &Request) -> Option<First<'_>> {
        let own = request.own_record();
        // Of two wishes that fit, a request means the one whose client id it has.
        let has_its_id = |record: &Record| {
            let mut tries = self.ledger.of_wish(&record.wish);
            let id = own_id(request.intent());
            id.is_some()
                && tries.any(|(serial, it)| Some(serial) != own && own_id(&it.intent) == id)
        };
        let best = |records: &mut dyn Iterator<Item = (Serial, &'_ Record)>| {
            let others = records.filter(|(serial, _)| Some(*serial) != own);
            let said = others.filter(|(_, it)| !matches!(it.state, OrderState::Repeated { .. }));
            // Older records come into memory after newer ones when the store was down at the start.
            let latest =
                said.max_by_key(|&(serial, it)| (has_its_id(it), weight(it), it.at, serial));
            latest.map(|(serial, _)| serial)
        };
        let holder = self.key_holder(request);
        let serial = match holder {
            Some((_, holder)) => {
                best(&mut self.ledger.of_wish(&holder.wish).filter(|(_, it)| holds_key(&it.state)))
            }
            None => {
                let matched = request.retry.iter().flat_map(|retry| {
                    let records = self.ledger.of_wish(&retry.wish);
                    records.filter(move |&(serial, it)| stays_with(request, retry, serial, it))
                });
                let owed = self.retried(request).filter(|(_, record)| {
                    let owed = record.owing(&self.rules, self.now).is_some();
                    same_wish(request.intent(), &record.intent)
                        && (owed || self.has_timed_out(record, request))
                });
                best(&mut owed.chain(matched))
            }
        }?;
        Some(First { serial, record: self.ledger.get(serial)?, keyed: holder.is_some() })
    }

    /// The records that a request is a retry of, if they are owed.
    pub(super) fn retried<'a>(
        &'a self,
        request: &Request,
    ) -> impl Iterator<Item = (Serial, &'a Record)> {
        self.ledger.tagged(Tag::active(request.intent())).filter(move |&(serial, record)| {
            request.own_record() != Some(serial)
                && record.may_belong_to(&request.write.caller.service)
                && may_retry(request.intent(), &record.intent)
        })
    }

    /// Whether the caller that seems to wait for `first` has given up, since it asks again: its
    /// client left the connection open, or it has turned from a daemon that died.
    fn has_timed_out(&self, first: &Record, request: &Request) -> bool {
        let service = &request.write.caller.service;
        let keyed = request.key().is_some() && request.key() == first.key.as_ref();
        let same_caller = keyed || (service.is_some() && *service == first.service);
        if first.reply != Reply::Awaited || !first.may_be_live() || !same_caller {
            return false;
        }
        let foreign = !self.rules.is_ours(&first.daemon);
        match first.state.is_pending() {
            // What memory has of another daemon's order may be long out of date.
            true if foreign && !request.has_loaded(self.now.tick) => false,
            true if keyed || (foreign && first.exit) => self.now.tick >= first.at.tick + SILENCE,
            true => {
                let excused = self.queued_as_slice(first, request);
                request.arrived.tick > self.asked_at(first) + excused + SILENCE
            }
            false if foreign => self.now.tick >= request.arrived.tick + SILENCE,
            // An answer that still waits for the journal has not reached its caller.
            false => self.requests.values().any(|other| {
                other.is_saving(&first.id) && request.arrived.tick > other.arrived.tick + SILENCE
            }),
        }
    }

    /// How long an exit had waited for its slot when `request` came, if its service is closing in
    /// equal slices: it has sent two together, which a client that times out does not.
    fn queued_as_slice(&self, first: &Record, request: &Request) -> Duration {
        let came_with_first = |(_, other): (Serial, &Record)| {
            let apart = other.at.tick.since(first.at.tick) + first.at.tick.since(other.at.tick);
            other.wish != first.wish
                && other.service == first.service
                && other.reply == Reply::Awaited
                && same_wish(&other.intent, &first.intent)
                && apart <= SILENCE
        };
        if !first.exit || !self.retried(request).any(came_with_first) {
            return Duration::ZERO;
        }
        let left = first.flights.departed.unwrap_or(request.arrived.tick).min(request.arrived.tick);
        left.since(first.at.tick).min(LONGEST_EXCUSED_QUEUE)
    }

    /// When a record's caller began to wait, which after a hold is long before it was admitted.
    fn asked_at(&self, record: &Record) -> Tick {
        let made_it = |request: &&Request| {
            let own = request.own_record().and_then(|serial| self.ledger.get(serial));
            own.is_some_and(|own| own.id == record.id)
        };
        self.requests.values().find(made_it).map_or(record.at, |request| request.arrived).tick
    }

    /// Notes which wish a request repeats, and that whoever asked for it before has stopped listening.
    pub(super) fn match_retry(&mut self, request: &mut Request) {
        let Some(First { serial, record, keyed }) = self.first_try(request) else {
            request.retry = None;
            return;
        };
        let (wish, timed_out) = (record.wish.clone(), self.has_timed_out(record, request));
        let known = request.retry.as_ref().filter(|retry| retry.wish == wish);
        let repeats_from = known.filter(|it| !it.tentative).map_or(record.at, |it| it.repeats_from);
        // A bot that asks again so soon has not understood what it was shown.
        let seen = record.debt().is_some_and(|debt| debt.seen.is_some());
        let asks_despite_seeing = known.is_none() && seen && !record.has_been_seen(self.now);
        let named = keyed || request.write.caller.service.is_some();
        let waiting: Vec<_> = (self.requests.values())
            .filter(|other| other.id < request.id && self.wish_of(other) == Some(&wish))
            .map(|other| {
                let same = keyed || other.write.caller.service == request.write.caller.service;
                (other.id, same && request.arrived.tick > other.arrived.tick + SILENCE)
            })
            .collect();
        // Two requests that come together are two wishes, even from one service.
        let alone = waiting.iter().all(|&(_, superseded)| superseded);
        let pinned = known.map_or(named && (alone || timed_out), |retry| retry.pinned);
        let unread = self.rules.shared && !request.has_loaded(self.now.tick);
        let tentative = unread && !timed_out && known.is_none_or(|retry| retry.tentative);
        if timed_out {
            let debt = Debt { maybe_seen: true, ..Debt::new(self.now) };
            self.change(serial, |first| first.set_reply(Reply::Owed(debt)));
        } else if asks_despite_seeing {
            self.change(serial, |first| first.change_debt(|debt| debt.seen = None));
        }
        for (id, superseded) in waiting {
            let Some(other) = self.requests.get_mut(&id) else { continue };
            // Two that come together under one key are both listened to.
            let creator = timed_out && other.own_record() == Some(serial) && (superseded || !keyed);
            other.abandoned |= creator || (pinned && superseded && other.own_record().is_none());
            // If it is an unnamed bot's and was left open, it must not be sent as well. If it is
            // another bot's, that one can ask again.
            if superseded && !named && other.stage == Stage::Deciding {
                other.answer_now(self.now.tick);
            }
            // Either may now be given the outcome, and the other must then be an order of its own.
            if let Some(retry) = other.retry.as_mut().filter(|_| !keyed && !superseded) {
                retry.pinned = false;
            }
        }
        request.retry = Some(Retry { wish, first: serial, repeats_from, pinned, tentative });
    }

    /// The wish that a request waits on, or has made.
    pub(super) fn wish_of<'a>(&'a self, request: &'a Request) -> Option<&'a String> {
        let own = request.own_record().and_then(|serial| self.ledger.get(serial));
        own.map(|record| &record.wish).or(request.retry.as_ref().map(|retry| &retry.wish))
    }

    /// Whether the broker refuses a second order under the client id of `record`.
    pub(super) fn id_protects(&self, record: &Record, request: &Request) -> bool {
        self.rules.capabilities.refuses_repeated_id && self.reusable_id(record, request).is_some()
    }

    /// The client id of `first`, if a request can go under it and it names no order for certain.
    pub(super) fn reusable_id<'a>(
        &self,
        first: &'a Record,
        request: &Request,
    ) -> Option<&'a String> {
        let spent = match &first.state {
            OrderState::Failed(fault) => fault.cause == Cause::DuplicateId,
            // Where ids are only labels, the order under a taken one may never be found.
            _ if first.id_was_taken() && !first.holds() => {
                !self.rules.capabilities.refuses_repeated_id
            }
            _ => self.id_names_an_order(first),
        };
        let carries = request.intent().client_id != ClientId::Unavailable && !request.own_id_only;
        first.client_id.as_ref().filter(|_| carries && !spent)
    }

    fn id_names_an_order(&self, record: &Record) -> bool {
        let mut tries = self.ledger.of_wish(&record.wish);
        tries.any(|(_, other)| other.client_id == record.client_id && other.receipt().is_some())
    }

    /// Whether the broker is sure to refuse a pending record, since its client id is taken.
    pub(super) fn cannot_land(&self, record: &Record) -> bool {
        let is_unique = self.rules.capabilities.refuses_repeated_id && record.client_id.is_some();
        is_unique && self.id_names_an_order(record)
    }

    /// Whether a second copy cannot act, were the request sent beside `record`.
    pub(super) fn is_safe_to_resend(&self, record: &Record, request: &Request) -> bool {
        self.id_protects(record, request)
            || is_idempotent(request.intent())
            || (record.capped && request.intent().effect == Some(Effect::Close))
    }

    /// Whether a request can go as a copy of the pending `first`, and be found by its search.
    pub(super) fn can_join(&self, first: &Record, request: &Request) -> bool {
        let findable = first.holds() && is_identical(request.intent(), &first.intent);
        self.id_protects(first, request) || (findable && self.is_safe_to_resend(first, request))
    }
}

/// Whether a request that was taken for a retry stays one, although `record` is owed no longer.
fn stays_with(request: &Request, retry: &Retry, serial: Serial, record: &Record) -> bool {
    // The order may be this request's own copy, so it must not go again as a new one.
    let may_be_its_own = request.may_have_placed && serial == retry.first;
    match record.reply {
        Reply::Owed(_) | Reply::Dropped if may_be_its_own => true,
        Reply::Dropped => false,
        // A daemon that had not read of this answer took its bot's next wish for a retry.
        Reply::Given if record.since < retry.repeats_from => false,
        _ => retry.pinned && !retry.tentative && !record.marks.reversed,
    }
}

/// A fill says most, then what may yet turn up, then what is known to stand.
fn weight(record: &Record) -> u8 {
    match record.standing() {
        Some(Standing::Filled) => 3,
        _ if record.state.is_pending() && record.holds() => 2,
        _ => u8::from(record.stands()),
    }
}
