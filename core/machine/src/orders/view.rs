//! What others may read of the records.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use mamori_model::time::after;
use mamori_model::{Intent, Receipt};

use super::deadlines::{LONGEST_HOLD, OWED_TOLD_AFTER, Owing};
use super::ledger::Tag;
use super::record::{Record, Reply, created_by};
use super::wish::is_idempotent;
use super::{Moment, OrderState, Orders, StoredOrder, Tick};

/// A write, as the journal has it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OrderRecord {
    /// Its id in the journal.
    pub id: String,
    /// The broker's name.
    pub broker: String,
    /// The service that sent it.
    pub service: Option<String>,
    /// Its `Idempotency-Key`.
    pub key: Option<String>,
    /// What it does.
    pub intent: Intent,
    /// Whether it was taken for an exit.
    pub exit: bool,
    /// The client id that it went out with.
    pub client_id: Option<String>,
    /// When it was admitted.
    pub at: Timestamp,
    /// Its trading day.
    pub day: Date,
    /// Where it stands.
    pub state: OrderState,
    /// Since when.
    pub since: Timestamp,
    /// Whether it still bears on other orders, or is still searched for.
    pub open: bool,
    /// The daemon that answers for it.
    pub daemon: String,
    /// What its caller is owed, if it may be live and its caller lacks the outcome.
    pub owed: Option<Owed>,
    /// What became of it after the broker's answer, if it is an exit that was followed.
    pub followed: Option<mamori_model::ExitState>,
    awaited: bool,
}

/// An outcome that a caller has not been given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owed {
    /// When its caller hung up, or was told that it is unknown.
    pub since: Timestamp,
    /// When it stops blocking or, once it has, stops being owed. There is no date while it is unknown.
    pub until: Option<Timestamp>,
    /// Whether it bears on its service's other orders. If not, it only waits to be replayed.
    pub blocks: bool,
}

impl OrderRecord {
    /// The broker's id of the order that it created.
    pub fn order_id(&self) -> Option<&str> {
        created_by(&self.intent, self.receipt()?)
    }

    /// The broker's answer, if it was accepted.
    pub fn receipt(&self) -> Option<&Receipt> {
        self.state.receipt()
    }

    /// Whether it may be live while its caller lacks the real outcome.
    pub fn is_unsettled(&self) -> bool {
        self.is_unknown() || self.owed.is_some_and(|owed| owed.blocks)
    }

    /// Whether nobody knows if it is live, and its caller is not simply waiting to hear.
    pub fn is_unknown(&self) -> bool {
        is_unknown(&self.state, self.awaited)
    }
}

fn is_unknown(state: &OrderState, awaited: bool) -> bool {
    matches!(state, OrderState::Unknown(_)) || (*state == OrderState::Sending && !awaited)
}

impl Orders {
    /// The record with this id, if it is in memory.
    pub fn record(&self, id: &str, now: Moment) -> Option<OrderRecord> {
        self.ledger.find(id).map(|(_, record)| self.view(record, now))
    }

    /// Whether the record with this id is in memory.
    pub fn knows(&self, id: &str) -> bool {
        self.ledger.find(id).is_some()
    }

    /// The records in memory that `wanted` picks by their id and time. Every open one is there.
    pub fn records(
        &self,
        now: Moment,
        wanted: impl Fn(&str, Timestamp) -> bool,
    ) -> Vec<OrderRecord> {
        let records = self.ledger.all().filter(|(_, record)| wanted(&record.id, record.at.wall));
        records.map(|(_, record)| self.view(record, now)).collect()
    }

    /// What the order with this id of the broker's does, if its record is in memory.
    pub fn intent_of(&self, order_id: &str) -> Option<&Intent> {
        let own = self.ledger.all().find(|(_, record)| record.order_id() == Some(order_id));
        own.map(|(_, record)| &record.intent)
    }

    /// A stored record as others may read it.
    pub fn view_stored(&self, stored: StoredOrder, now: Moment) -> OrderRecord {
        self.view(&stored.into_record(now), now)
    }

    /// The orders that are unknown, lapsed or long owed, the newest first.
    pub fn unresolved(&self, now: Moment) -> Vec<OrderRecord> {
        let long_owed = |record: &Record| {
            let blocks = record.owing(&self.rules, now).is_some() && !is_idempotent(&record.intent);
            let long = record.debt().is_some_and(|debt| now.since(debt.since) >= OWED_TOLD_AFTER);
            // One that a person was told of stays listed, whatever the clock says since a restart.
            blocks && (long || record.marks.alerted) && record.stands() && !self.rules.observing
        };
        let unresolved = self.ledger.all().filter(|(_, record)| {
            let lapsed = record.state == OrderState::Lapsed && record.reply != Reply::Given;
            let unknown = is_unknown(&record.state, record.reply == Reply::Awaited);
            record.open && (unknown || lapsed || long_owed(record))
        });
        unresolved.map(|(_, record)| self.view(record, now)).collect()
    }

    /// How many orders are unknown.
    pub fn unknown_orders(&self) -> usize {
        let unknown = |record: &Record| is_unknown(&record.state, record.reply == Reply::Awaited);
        self.ledger.all().filter(|(_, record)| unknown(record)).count()
    }

    /// Whether it matters what callers are shown.
    pub fn is_owed_anything(&self) -> bool {
        self.ledger.tagged(Tag::Owed).next().is_some() || self.long_awaited().next().is_some()
    }

    /// Whether a write could be a bot's retry of one whose outcome that bot has not been given.
    pub fn may_be_retry(&self, intent: &Intent, now: Moment) -> bool {
        self.ledger.all().any(|(_, record)| {
            let is_alike =
                record.intent.symbol == intent.symbol && record.intent.side == intent.side;
            let is_untold = record.reply == Reply::Awaited
                || is_unknown(&record.state, false)
                || record.owing(&self.rules, now).is_some();
            record.open && is_alike && is_untold
        })
    }

    /// Whether a service may have to read the account or a price before it sends an exit again, or
    /// to learn whether an entry has given it a position to protect.
    pub fn may_reconcile(&self, service: &Option<Arc<str>>, now: Moment) -> bool {
        let mut failed = self.failed_exits.iter();
        // A client that has timed out may leave its connection open while it reads.
        let mut awaited = self.long_awaited().filter_map(|serial| self.ledger.get(serial));
        failed.any(|(whose, at)| whose == service && now.tick < *at + LONGEST_HOLD)
            || awaited.any(|record| record.exit && record.service == *service)
            || self.ledger.tagged(Tag::Owed).any(|(_, record)| {
                let owed = record.owing(&self.rules, now).is_some();
                let is_recent = record.caller_left().is_some_and(|at| now.tick < at + LONGEST_HOLD);
                (record.exit || is_recent) && record.may_belong_to(service) && owed
            })
    }

    /// The client id that the broker has for the order that a bot knows by `own`, if it is another.
    pub fn client_id_for(&self, own: &str) -> Option<&str> {
        let named = |(_, record): &(_, &Record)| {
            record.may_be_live() || matches!(record.state, OrderState::Repeated { .. })
        };
        self.ledger.tagged(Tag::Alias(own.to_owned())).find(named)?.1.client_id.as_deref()
    }

    /// Whether [`Self::client_id_for`] can give anything.
    pub fn has_aliases(&self) -> bool {
        self.ledger.has_aliases()
    }

    /// When every position was last asked for.
    pub fn positions_read(&self) -> Option<Tick> {
        self.book.all_read()
    }

    /// The other daemons that answer for an open record.
    pub fn other_daemons(&self) -> Vec<String> {
        let mut daemons = self.ledger.daemons();
        daemons.retain(|daemon| !self.rules.is_ours(daemon));
        daemons
    }

    fn view(&self, record: &Record, now: Moment) -> OrderRecord {
        // In observe mode nothing is refused or replayed, so nothing is owed.
        let applies = record.open && record.stands() && !self.rules.observing;
        let owing = record.owing(&self.rules, now).filter(|_| applies);
        let owed = record.debt().zip(owing).map(|(debt, owing)| {
            let end = match owing {
                Owing::Blocking => record.block_ends(&self.rules, now),
                Owing::Lingering => record.debt_ends(&self.rules, now),
            };
            Owed {
                since: debt.since.wall,
                until: end.map(|end| after(now.wall, end.since(now.tick))),
                blocks: owing == Owing::Blocking && !is_idempotent(&record.intent),
            }
        });
        OrderRecord {
            id: record.id.clone(),
            broker: self.rules.broker.clone(),
            service: record.service.as_deref().map(str::to_owned),
            key: record.key.clone(),
            intent: record.intent.clone(),
            exit: record.exit,
            client_id: record.client_id.clone(),
            at: record.at.wall,
            day: record.day,
            state: record.state.clone(),
            since: record.since.wall,
            open: record.open,
            daemon: record.daemon.clone(),
            owed,
            followed: None,
            awaited: record.reply == Reply::Awaited,
        }
    }
}
