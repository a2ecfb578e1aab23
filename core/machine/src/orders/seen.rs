//! What each service has been shown of the orders that it is owed.

use std::sync::Arc;

use bytes::Bytes;
use mamori_model::{Action, Caller, Coverage, Decimal};

use super::ledger::Tag;
use super::positions::{LAG, net};
use super::record::Record;
use super::request::Stage;
use super::wish::may_be_same;
use super::{Moment, Orders, Reading, Serial};

/// The most owed orders that one reply is searched for, the newest first.
const MOST_WATCHED: usize = 128;
/// How many replies are kept for an order whose id is not known yet.
const MOST_REPLIES: usize = 8;
/// An id this long does not turn up in a reply by chance.
const DISTINCT_ID: usize = 8;

/// What a reading of positions says of one order.
#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    Filled,
    AsBefore,
    /// The position has moved in a way that this order alone does not explain.
    Unclear,
}

impl Orders {
    pub(super) fn on_positions(&mut self, reading: &Reading) {
        self.book.read(reading);
        self.pending.changed = true;
        if let Some(Caller { service, .. }) = &reading.shown_to {
            self.see_awaited(service, |it| evidence(reading, it) == Some(Evidence::Filled));
        }
        let owed = self.ledger.tagged(Tag::Owed).take(MOST_WATCHED).filter(|(_, it)| it.stands());
        let covered = owed.filter_map(|(serial, it)| Some((serial, evidence(reading, it)?)));
        for (serial, evidence) in covered.collect::<Vec<_>>() {
            self.take_evidence(serial, evidence, reading);
        }
    }

    fn take_evidence(&mut self, serial: Serial, evidence: Evidence, reading: &Reading) {
        let Some(record) = self.ledger.get(serial) else { return };
        let reader = reading.shown_to.as_ref().map(|caller| &caller.service);
        let is_owner = reader == Some(&record.service);
        let as_before = evidence == Evidence::AsBefore && (is_owner || record.shown.as_before);
        // Positions lag, so a fill that they lack counts as undone only once they have had their time.
        let had_time = record.search.first_in_lists.is_some_and(|at| at + LAG <= reading.asked);
        let undone = as_before && record.has_traded() && (record.shown.fill || had_time);
        let may_know = is_owner
            && evidence == Evidence::Unclear
            && (record.has_traded() || record.state.is_pending());
        let sees = reader.filter(|it| evidence == Evidence::Filled && is_news(record, it));
        self.note(serial, |record| {
            record.shown.fill |= evidence == Evidence::Filled;
            record.shown.as_before = as_before;
        });
        if undone {
            self.mark_reversed(serial);
        } else if let Some(service) = sees {
            self.see(serial, service, self.now);
        } else if may_know {
            self.mark_maybe_seen(serial);
        }
    }

    pub(super) fn mark_reversed(&mut self, serial: Serial) {
        if self.ledger.get(serial).is_some_and(|record| !record.marks.reversed) {
            self.change(serial, |record| record.marks.reversed = true);
        }
    }

    /// A person is told if such an exit is replayed.
    pub(super) fn mark_maybe_seen(&mut self, serial: Serial) {
        if self.ledger.get(serial).and_then(Record::debt).is_some_and(|debt| !debt.maybe_seen) {
            self.change(serial, |record| record.change_debt(|debt| debt.maybe_seen = true));
        }
    }

    pub(super) fn on_shown(&mut self, service: &Option<Arc<str>>, body: &Bytes) {
        let now = self.now;
        self.see_awaited(service, |record| names(body, record));
        let owed = self.ledger.tagged(Tag::Owed).take(MOST_WATCHED);
        let unseen = owed.filter(|(_, record)| record.stands() && is_news(record, service));
        for serial in unseen.map(|(serial, _)| serial).collect::<Vec<_>>() {
            let Some(record) = self.ledger.get(serial) else { continue };
            if names(body, record) {
                self.see(serial, service, now);
            } else if record.client_id.is_none() && record.state.is_pending() {
                // The bot may list its order before the search does.
                self.note(serial, |record| {
                    let replies = &mut record.shown.replies;
                    replies.push((service.clone(), body.clone(), now));
                    replies.drain(..replies.len().saturating_sub(MOST_REPLIES));
                });
            }
        }
    }

    /// Looks for the id of an order that has just been found, in what its service was given before.
    pub(super) fn recall_shown(&mut self, serial: Serial) {
        let record = self.ledger.get(serial).filter(|record| !record.shown.replies.is_empty());
        let Some(record) = record else { return };
        let shown = record.shown.replies.iter().find(|(_, body, _)| names(body, record)).cloned();
        self.note(serial, |record| record.shown.replies = Vec::new());
        if let Some((service, _, at)) = shown {
            self.see(serial, &service, at);
        }
    }

    /// The records whose callers have waited for long enough to have turned to the broker's lists.
    pub(super) fn long_awaited(&self) -> impl Iterator<Item = Serial> {
        self.requests.values().filter_map(|request| match request.stage {
            Stage::Sending(tries) if tries.own && !tries.is_routine(self.now.tick) => {
                Some(tries.order)
            }
            _ => None,
        })
    }

    /// A client that has timed out may leave its connection open until it has read the outcome.
    fn see_awaited(&mut self, service: &Option<Arc<str>>, shows: impl Fn(&Record) -> bool) {
        let is_seen = |it: &Record| service.is_some() && it.service == *service && shows(it);
        let seen = self.long_awaited().filter(|&it| self.ledger.get(it).is_some_and(is_seen));
        for serial in seen.collect::<Vec<_>>() {
            self.note(serial, |record| record.shown.while_awaited = true);
        }
    }

    /// An unnamed caller's reads prove nothing, since it may be another bot.
    fn see(&mut self, serial: Serial, service: &Option<Arc<str>>, at: Moment) {
        self.change(serial, |record| {
            let proves = service.is_some() && *service == record.service;
            record.change_debt(|debt| {
                debt.maybe_seen = true;
                debt.seen = debt.seen.or(proves.then_some(at));
            });
        });
    }
}

/// Whether being shown to this service would change an owed record.
fn is_news(record: &Record, service: &Option<Arc<str>>) -> bool {
    let proves = service.is_some() && *service == record.service;
    let unseen = record.debt().is_some_and(|it| it.seen.is_none() && (proves || !it.maybe_seen));
    unseen && record.may_belong_to(service)
}

/// `None` if the reading is older than the order, or does not cover its symbol.
fn evidence(reading: &Reading, record: &Record) -> Option<Evidence> {
    let intent = &record.intent;
    let symbol = intent.symbol.as_ref().filter(|_| intent.action == Action::Place)?;
    let lots = || reading.positions.iter().filter(|lot| lot.symbol == *symbol);
    let covered = match &reading.coverage {
        Coverage::All => intent.legs.is_empty(),
        Coverage::Symbol(covered) => covered == symbol,
        Coverage::Listed => lots().any(|lot| may_be_same(&lot.account, &intent.account)),
    };
    if !covered || reading.asked < record.at.tick {
        return None;
    }
    let Some((before, side)) = record.before.zip(intent.side) else {
        // Without the position from before, only a fill that the broker has listed is evidence.
        let listed = record.search.first_listed.is_some_and(|at| at <= reading.asked);
        return (listed && record.has_traded()).then_some(Evidence::Filled);
    };
    let moved = side.signed(net(lots(), &intent.account).saturating_sub(before));
    let by_itself = moved.saturating_sub(record.shown.earlier_orders);
    // While the broker has not confirmed the order, only its exact size will do.
    let fits = record.receipt().is_some() || intent.quantity.is_none_or(|size| size == by_itself);
    Some(match moved {
        _ if by_itself > Decimal::ZERO && fits => Evidence::Filled,
        _ if moved <= Decimal::ZERO && record.shown.fill => Evidence::AsBefore,
        _ if moved.is_zero() && !record.shown.may_be_offset => Evidence::AsBefore,
        _ => Evidence::Unclear,
    })
}

/// Whether a reply holds one of an order's ids.
fn names(body: &[u8], record: &Record) -> bool {
    let is_word =
        |at: Option<usize>| at.and_then(|at| body.get(at)).is_some_and(u8::is_ascii_alphanumeric);
    let holds = |id: &str| {
        memchr::memmem::find_iter(body, id).any(|at| {
            id.len() >= DISTINCT_ID || !(is_word(at.checked_sub(1)) || is_word(Some(at + id.len())))
        })
    };
    record.order_id().into_iter().chain(record.client_id.as_deref()).any(holds)
}
