//! Which listed order is a lost one's. Taking another's order would answer a wish with a success
//! that is not its own, so any doubt leaves it unknown.

use mamori_model::{Action, Cause, Fault, OrderStatus, Price, Receipt};

use crate::orders::ledger::Tag;
use crate::orders::record::{Record, Reply, created_by};
use crate::orders::search_progress::Sighting;
use crate::orders::wish::{is_identical, same_side};
use crate::orders::{OrderState, Orders, Serial, Tick};
use crate::queue::Priority;

impl Orders {
    /// Adopts the order that is this record's, if one is. Says whether the list held nothing for it.
    pub(super) fn consider(
        &mut self,
        serial: Serial,
        mut candidates: Vec<Receipt>,
        owners_known: bool,
        began: Tick,
        priority: Priority,
    ) -> bool {
        let Some(record) = self.ledger.get(serial) else { return false };
        if !record.may_be_live() && record.state != OrderState::Lapsed && !record.is_watched() {
            return false;
        }
        // One key is one order, whichever record or daemon placed it.
        let shared = record.bears_id_of_key() && self.rules.capabilities.refuses_repeated_id;
        let unique = self.rules.capabilities.refuses_repeated_id && record.client_id.is_some();
        let owners = candidates.iter().filter_map(|it| self.owner(created_by(&record.intent, it)?));
        let owners: Vec<_> = owners.collect();
        let anothers = match unique {
            true => !shared && owners.iter().any(|owner| owner.wish != record.wish),
            false => {
                record.id_was_taken() && owners.iter().any(|it| it.client_id == record.client_id)
            }
        };
        if anothers {
            let spent =
                Fault::refused(Cause::DuplicateId, "the client id belongs to another order");
            self.id_is_anothers(serial, spent);
            return false;
        }
        candidates.retain(|it| {
            shared || created_by(&record.intent, it).is_none_or(|id| self.owner(id).is_none())
        });
        let waiting = self.rivals(serial, record).filter(|(_, rival)| {
            candidates.is_empty() && rival.search.has_candidate() && !has_looked(record, rival)
        });
        let waiting: Vec<_> = waiting.map(|(other, _)| other).collect();
        self.sight(serial, &candidates, owners_known, began);
        waiting.into_iter().for_each(|other| self.reconsider(other, priority));
        let Some(record) = self.ledger.get(serial) else { return false };
        let count = candidates.len();
        let Some(found) = candidates.into_iter().rev().max_by_key(|it| !it.status.is_void()) else {
            return true;
        };
        // Without the store, only a client id shows that an order is not an earlier run's.
        let this_run = record.exit && record.lost().earliest() >= self.started;
        if !owners_known && record.client_id.is_none() && !this_run {
            return false;
        }
        let rivals: Vec<_> =
            self.rivals(serial, record).filter(|_| found.order_id.is_some()).collect();
        let twins = rivals.iter().filter(|(_, rival)| {
            rival.wish != record.wish && is_identical(&rival.intent, &record.intent)
        });
        let other_tries = self.ledger.of_wish(&record.wish).filter(|&(other, it)| {
            let unfound = it.state.is_pending() || it.state == OrderState::Lapsed;
            other != serial && (unfound || it.is_watched())
        });
        if count > 1 + twins.count() + other_tries.count() && !record.bears_our_id() {
            return false;
        }
        let ahead = rivals.into_iter().filter(|&(other, rival)| {
            self.goes_first(rival, record, other < serial)
                && may_own(rival, record, &found)
                && !is_ruled_out_by_price(rival, record, &found)
                && !self.is_ruled_out_by_type(rival, record, &found, began)
        });
        let ahead: Vec<_> =
            ahead.map(|(other, rival)| (other, needs_a_look(rival, record))).collect();
        if ahead.is_empty() {
            self.found(serial, found, began);
        }
        for (other, _) in ahead.into_iter().filter(|&(_, unseen)| unseen) {
            self.start_search(other, priority);
        }
        false
    }

    pub(super) fn owner(&self, order_id: &str) -> Option<&Record> {
        let named = self.ledger.tagged(Tag::Order(order_id.to_owned()));
        named.map(|(_, record)| record).find(|record| record.order_id() == Some(order_id))
    }

    fn sight(&mut self, serial: Serial, orders: &[Receipt], owners_known: bool, began: Tick) {
        let mut seen =
            Sighting { orders: orders.to_vec(), owners_known, began, first_shown: self.now.tick };
        seen.orders.iter_mut().for_each(|order| order.reply.detach());
        self.note(serial, |record| {
            let same = record.search.sighted.take().filter(|before| before.ids().eq(seen.ids()));
            seen.first_shown = same.map_or(seen.first_shown, |before| before.first_shown);
            record.search.sighted = Some(seen);
        });
    }

    /// A rival has just been ruled out. Its hold may end with that, so what this record's last
    /// list showed must not wait for another search.
    fn reconsider(&mut self, serial: Serial, priority: Priority) {
        let seen = self.ledger.get(serial).and_then(|record| record.search.sighted.clone());
        if let Some(Sighting { orders, owners_known, began, .. }) = seen {
            self.consider(serial, orders, owners_known, began, priority);
        }
    }

    /// Some lists do not tell a stop from another order. Once the rival's own order would have
    /// shown, there is one order for the two: the stop's if it rests or was cancelled, and the
    /// other's if any of it has filled.
    fn is_ruled_out_by_type(
        &self,
        rival: &Record,
        record: &Record,
        found: &Receipt,
        began: Tick,
    ) -> bool {
        let is_market = |it: &Record| !it.intent.stop && !it.intent.rests;
        let is_ours = match found.status {
            OrderStatus::Open | OrderStatus::Cancelled => record.intent.stop && is_market(rival),
            OrderStatus::Filled | OrderStatus::PartlyFilled => {
                rival.intent.stop && !record.intent.stop
            }
            _ => false,
        };
        is_ours && rival.listed_by(&self.rules).is_some_and(|by| by <= began)
    }

    /// The other pending writes that a list may not tell from `record`.
    pub(super) fn rivals<'a>(
        &'a self,
        serial: Serial,
        record: &'a Record,
    ) -> impl Iterator<Item = (Serial, &'a Record)> {
        self.ledger.tagged(Tag::active(&record.intent)).filter(move |&(other, rival)| {
            let queued = rival.state == OrderState::Sending
                && rival.flights.departed.is_none()
                && self.rules.is_ours(&rival.daemon);
            // Some brokers drop a fraction of a share.
            let sizes = record.intent.quantity.zip(rival.intent.quantity);
            let alike = match (&record.client_id, record.intent.action) {
                (Some(_), _) => record.client_id == rival.client_id,
                (None, Action::Place) => {
                    same_side(&record.intent, &rival.intent)
                        && sizes.is_none_or(|(ours, theirs)| ours.trunc() == theirs.trunc())
                }
                (None, _) => is_identical(&record.intent, &rival.intent),
            };
            other != serial && rival.state.is_pending() && !queued && alike
        })
    }

    /// Whether `rival` has the better claim to an order that fits both.
    fn goes_first(&self, rival: &Record, record: &Record, entered_before: bool) -> bool {
        let older = rival.at < record.at || (rival.at == record.at && entered_before);
        let expected = |it: &Record| it.state.is_pending() && it.holds();
        // A reply that no caller awaits gets no longer than a list, or it would prolong a hold.
        let reply_is_due = |it: &Record| {
            it.state == OrderState::Sending
                && (it.reply == Reply::Awaited
                    || self.now.tick < it.at.tick + self.rules.listing_lag())
        };
        match (expected(rival), expected(record)) {
            // Either will do for one wish, and the later one's caller may still be waiting.
            _ if rival.wish == record.wish => !older,
            _ if rival.key.is_some() && rival.key == record.key => !older,
            (true, false) => true,
            (false, true) => false,
            // A reply that is yet to come will tell.
            _ if reply_is_due(rival) || reply_is_due(record) => true,
            _ if rival.flights.running > 0 && expected(rival) => true,
            // The order was made long after the try of a wish that its bot is done with.
            _ if has_taken_over(record, rival) => false,
            _ if has_taken_over(rival, record) => true,
            // The later of two equal orders must not be answered with the earlier one's success.
            _ => older || !is_identical(&rival.intent, &record.intent),
        }
    }
}

/// The search for a stop, or under a bot's own client id, leaves the price out. But an order at this
/// record's limit is not that of another wish, which never named that price.
fn is_ruled_out_by_price(rival: &Record, record: &Record, found: &Receipt) -> bool {
    let limit = record.intent.price.filter(|_| !record.intent.stop && rival.wish != record.wish);
    limit.is_some_and(|limit| {
        found.price == Some(Price::At(limit))
            && ![rival.intent.price, rival.intent.trigger].contains(&Some(limit))
    })
}

fn has_taken_over(later: &Record, earlier: &Record) -> bool {
    let given_up = matches!(earlier.reply, Reply::Dropped | Reply::Given) || earlier.marks.reversed;
    given_up && later.lost().earliest() > *earlier.sent.end()
}

/// A rival is ruled out only by a list that was read after the order showed, and lacked it.
fn may_own(rival: &Record, record: &Record, found: &Receipt) -> bool {
    let lists = |sighting: &Sighting| sighting.ids().any(|id| found.order_id.as_ref() == Some(id));
    !has_looked(rival, record) || rival.search.sighted.as_ref().is_some_and(lists)
}

fn has_looked(rival: &Record, record: &Record) -> bool {
    let both = rival.search.sighted.as_ref().zip(record.search.sighted.as_ref());
    both.is_some_and(|(theirs, ours)| theirs.began >= ours.first_shown)
}

fn needs_a_look(rival: &Record, record: &Record) -> bool {
    let unknown = matches!(rival.state, OrderState::Unknown(_));
    unknown && rival.search.running.is_empty() && !has_looked(rival, record)
}
