//! The records that one broker's guard holds in memory. It does no I/O.
//!
//! Every decision is made here, under one lock. The store makes it durable, so the rules still
//! work for exits while the store does not.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::record::{Attendance, OrderRecord, OrderState};
use super::rules::EXITS_HELD_FOR;
use crate::clock::{before, between};
use crate::{Action, Cause, Fault, Market};

/// How many closed records are kept, to know a key or an order id without the store.
const RECENT: usize = 256;
/// The most changes that wait for a store that is down. The oldest are let go first.
const BACKLOG: usize = 10_000;

#[derive(Debug)]
pub struct Ledger {
    market: Market,
    replay_for: Duration,
    /// Oldest first.
    open: Vec<OrderRecord>,
    recent: VecDeque<OrderRecord>,
    unsaved: BTreeMap<String, OrderRecord>,
    serial: i64,
}

impl Ledger {
    pub fn new(market: Market, replay_for: Duration) -> Self {
        Self {
            market,
            replay_for,
            open: Vec::new(),
            recent: VecDeque::new(),
            unsaved: BTreeMap::new(),
            serial: 0,
        }
    }

    pub fn open(&self) -> &[OrderRecord] {
        &self.open
    }

    /// Every record in memory, the open ones first, and the newest first among each.
    pub fn known(&self) -> impl Iterator<Item = &OrderRecord> {
        self.open.iter().rev().chain(self.recent.iter().rev()).chain(self.unsaved.values().rev())
    }

    pub fn get(&self, id: &str) -> Option<&OrderRecord> {
        self.known().find(|record| record.id == id)
    }

    /// A number above that of every record seen. It follows the clock where it can, so that it
    /// also compares with those of other daemons.
    pub fn next_serial(&mut self, now: Timestamp) -> i64 {
        self.serial = self.serial.saturating_add(1).max(now.as_microsecond());
        self.serial
    }

    /// Adds a record that is about to be claimed in the store.
    pub fn enter(&mut self, record: OrderRecord) {
        self.open.push(record);
    }

    /// Takes back a record whose claim was lost.
    pub fn withdraw(&mut self, id: &str) {
        self.open.retain(|record| record.id != id);
        self.unsaved.remove(id);
    }

    /// Changes an open record, and queues it to be saved.
    pub fn change<R>(
        &mut self,
        id: &str,
        now: Timestamp,
        change: impl FnOnce(&mut OrderRecord) -> R,
    ) -> Option<R> {
        let place = self.open.iter().rposition(|record| record.id == id)?;
        let record = &mut self.open[place];
        let result = change(record);
        let today = if record.daily { self.market.trading_day(now) } else { record.day };
        record.age(self.replay_for, today, now);
        record.revision += 1;
        let record = record.clone();
        if !record.open {
            let closed = self.open.remove(place);
            self.remember(closed);
        }
        self.unsaved.insert(record.id.clone(), record);
        if self.unsaved.len() > BACKLOG {
            let refusal =
                self.unsaved.values().find(|record| matches!(record.state, OrderState::Refused(_)));
            let least = refusal.or(self.unsaved.values().next()).map(|record| record.id.clone());
            least.map(|id| self.unsaved.remove(&id));
        }
        Some(result)
    }

    /// Changes the search's progress, which is not stored.
    pub fn search_mut(&mut self, id: &str) -> Option<&mut OrderRecord> {
        self.open.iter_mut().find(|record| record.id == id)
    }

    /// Closes the records that time has made moot, among those that `ours` picks.
    pub fn age(&mut self, now: Timestamp, steady: Instant, ours: impl Fn(&OrderRecord) -> bool) {
        // A clock that is set back must not hold exits, or bar entries, for as much longer.
        for record in &mut self.open {
            let lasted = steady - *record.search.entered.get_or_insert(steady);
            let limit = if record.is_unknown() { EXITS_HELD_FOR } else { self.replay_for };
            if lasted >= limit && between(record.since, now) < limit {
                record.since = before(now, lasted);
            }
        }
        let today = self.market.trading_day(now);
        let ripe = |record: &&OrderRecord| {
            let mut aged = (*record).clone();
            aged.age(self.replay_for, today, now);
            (aged.open, aged.caller) != (record.open, record.caller)
        };
        let ripe = self.open.iter().filter(|record| ours(record)).filter(ripe);
        for id in ripe.map(|record| record.id.clone()).collect::<Vec<_>>() {
            self.change(&id, now, |_| ());
        }
    }

    /// Takes in a record from the store, unless memory has it as new. Says whether it was unknown.
    pub fn merge(&mut self, stored: OrderRecord) -> bool {
        let known = self.get(&stored.id).map(|known| known.revision);
        if known.is_some_and(|known| known >= stored.revision) {
            return false;
        }
        self.serial = self.serial.max(stored.serial);
        self.withdraw(&stored.id);
        self.recent.retain(|record| record.id != stored.id);
        if stored.open {
            let place = self.open.partition_point(|record| record.serial <= stored.serial);
            self.open.insert(place, stored);
        } else {
            self.remember(stored);
        }
        known.is_none()
    }

    /// Makes `daemon` answer for a record whose own daemon died: its caller is gone, and a send
    /// that was under way may have arrived.
    pub fn inherit(&mut self, id: &str, daemon: &str, now: Timestamp, steady: Instant) {
        self.change(id, now, |record| {
            daemon.clone_into(&mut record.daemon);
            if record.caller == Attendance::Waiting {
                record.caller = Attendance::Gone;
                // The time that mamori was down does not use up the caller's chance to ask again.
                (record.since, record.search.entered) = (now, None);
            }
            if record.state == OrderState::Sending {
                let fault = Fault::maybe_accepted(
                    Cause::Disconnected,
                    "mamori stopped while it was being sent",
                );
                record.enter(OrderState::Unknown(fault), now);
                record.search.on_its_way = Some(steady);
            }
        });
        // Of a cancel that was on its way and the order that it covers, either can be read first.
        self.overtake_late(now, |cancel| cancel.receipt().is_none() && cancel.daemon == daemon);
    }

    /// Marks what a write that reached the broker has overtaken: a bot must not be left believing
    /// in an order that it has since cancelled or reversed.
    pub fn overtake(&mut self, by: &OrderRecord, now: Timestamp) {
        let covers = |record: &OrderRecord| match by.intent.targets.as_slice() {
            [] => {
                let named = |symbol| by.intent.symbols.contains(symbol);
                (by.intent.symbol.is_none() || by.intent.symbol == record.intent.symbol)
                    && (by.intent.symbols.is_empty() || record.intent.symbol.iter().any(named))
                    && (by.intent.effect.is_none() || by.intent.effect == record.intent.effect)
                    && (by.intent.side.is_none() || by.intent.side == record.intent.side)
            }
            targets => targets.iter().any(|target| {
                record.order_id() == Some(target) || record.client_id.as_ref() == Some(target)
            }),
        };
        let is_cancel = by.intent.action == Action::Cancel;
        let overtaken = |record: &&OrderRecord| {
            let opposed = by.same_holding(record)
                && by.intent.side != record.intent.side
                && record.search.resent_as.is_none_or(|resent| resent <= by.serial);
            let cancelled = is_cancel && record.intent.rests && covers(record);
            record.id != by.id
                && record.serial <= by.serial
                && record.caller != Attendance::Waiting
                && (opposed || cancelled)
        };
        for id in
            self.open.iter().filter(overtaken).map(|record| record.id.clone()).collect::<Vec<_>>()
        {
            self.change(&id, now, |record| {
                record.cancelled |= is_cancel;
                record.superseded |= !is_cancel;
                // A bot that has closed the position knows that it had one. A stop proves less.
                if !is_cancel
                    && !by.intent.rests
                    && by.same_party(record)
                    && record.receipt().is_some()
                {
                    record.caller = Attendance::Told;
                }
            });
        }
    }

    /// [`Self::overtake`] for the cancels that `missed` picks, which could not be matched when they went.
    pub fn overtake_late(&mut self, now: Timestamp, missed: impl Fn(&OrderRecord) -> bool) {
        let counts = |by: &&OrderRecord| {
            // One that is still on its way may yet fail, and overtakes when it ends.
            let ended = matches!(by.state, OrderState::Accepted { .. } | OrderState::Unknown(_));
            by.intent.action == Action::Cancel && ended && missed(by)
        };
        for cancel in self.known().filter(counts).cloned().collect::<Vec<_>>() {
            self.overtake(&cancel, now);
        }
    }

    pub fn unsaved(&self) -> impl Iterator<Item = &OrderRecord> {
        self.unsaved.values()
    }

    /// Crosses these off, unless they have changed again meanwhile.
    pub fn saved(&mut self, records: &[OrderRecord]) {
        for record in records {
            if self.unsaved.get(&record.id).is_some_and(|queued| queued.revision == record.revision)
            {
                self.unsaved.remove(&record.id);
            }
        }
    }

    fn remember(&mut self, closed: OrderRecord) {
        if self.recent.len() == RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back(closed);
    }
}
