//! Whether a write is new or a repeat, and what stands in its way. Pure, over the [`Ledger`].

use std::time::Duration;

use jiff::Timestamp;
use rust_decimal::Decimal;

use super::book::Book;
use super::ledger::Ledger;
use super::record::{Attendance, OrderRecord, OrderState};
use crate::clock::between;
use crate::{Action, Lost, Refusal};

/// The longest that an unknown exit holds others back, by the clock.
pub const EXITS_HELD_FOR: Duration = Duration::from_secs(120);
/// The most open records. Beyond it entries are refused, and exits still go.
const MOST_OPEN: usize = 10_000;

/// How a write relates to those before it. Each holds the other's id.
#[derive(Debug, PartialEq, Eq)]
pub enum Kinship {
    /// It is new.
    Stranger,
    /// It is new, in the place of an order that lapsed or an exit that can be waited for no longer.
    Successor(String),
    /// It asks again for an earlier write.
    Repeat(String),
    /// It looks like a write whose caller still waits, so it is too soon to tell.
    Twin(String),
    /// It has the key of a different write.
    Conflict(String),
}

impl Ledger {
    /// Only the writes named in `ahead` can be twins, so that twins do not queue behind each other.
    pub fn kinship(&self, new: &OrderRecord, ahead: &[String], now: Timestamp) -> Kinship {
        if new.intent.action == Action::Cancel {
            return Kinship::Stranger;
        }
        let stale = |record: &OrderRecord| {
            record.state == OrderState::Lapsed
                || (record.exit && record.is_unknown() && !is_awaited(record, now))
        };
        if new.key.is_some() {
            let holds_key = |record: &&OrderRecord| {
                record.key == new.key
                    && (record.may_be_live() || record.state == OrderState::Lapsed)
            };
            let same = |first: &OrderRecord| {
                new.same_party(first) && new.intent.fingerprint == first.intent.fingerprint
            };
            // Not simply the newest, since an earlier one can turn up after it gave up the key.
            let standing =
                |record: &&OrderRecord| (record.receipt().is_some(), !stale(record), record.serial);
            return match self.known().filter(holds_key).max_by_key(standing) {
                None => Kinship::Stranger,
                Some(first) if !same(first) => Kinship::Conflict(first.id.clone()),
                Some(first) if stale(first) => Kinship::Successor(first.id.clone()),
                Some(first) => Kinship::Repeat(first.id.clone()),
            };
        }
        let kinship = |first: &OrderRecord| {
            let id = || first.id.clone();
            match (&first.state, first.caller) {
                (_, Attendance::Waiting) => (first.may_be_live() && ahead.contains(&first.id))
                    .then(|| (1, Kinship::Twin(id()))),
                (OrderState::Accepted { .. }, caller) => {
                    let owed = caller == Attendance::Gone || (first.daily && first.day == new.day);
                    (owed && !first.superseded).then(|| (3, Kinship::Repeat(id())))
                }
                (_, Attendance::Told) => None,
                _ if stale(first) => Some((0, Kinship::Successor(id()))),
                _ => first.may_be_live().then(|| (2, Kinship::Repeat(id()))),
            }
        };
        let kin = self.open().iter().filter(|first| new.looks_like(first)).filter_map(kinship);
        kin.max_by_key(|(closeness, _)| *closeness)
            .map_or(Kinship::Stranger, |(_, kinship)| kinship)
    }

    /// The writes whose callers are still waiting.
    pub fn in_flight(&self) -> impl Iterator<Item = &OrderRecord> {
        self.open().iter().filter(|record| record.caller == Attendance::Waiting)
    }

    /// What would stop `new` if it were an entry.
    pub fn bars_entry(&self, new: &OrderRecord) -> Option<Refusal> {
        let alike = || self.open().iter().filter(|other| new.same_holding_and_side(other));
        let had_its_turn = |other: &&OrderRecord| {
            new.daily && other.day == new.day && !other.exit && other.may_be_live()
        };
        let unsettled = alike().find(|other| other.is_unsettled());
        (unsettled.map(|other| Refusal::Unsettled(other.id.clone())))
            .or_else(|| {
                alike().find(had_its_turn).map(|other| Refusal::OncePerDay(other.id.clone()))
            })
            .or_else(|| (self.open().len() >= MOST_OPEN).then_some(Refusal::Busy))
    }

    /// The unknown exit with which the exit `new` could close more than is held.
    pub fn could_overclose(
        &self,
        new: &OrderRecord,
        book: &Book,
        now: Timestamp,
    ) -> Option<String> {
        let holds_back =
            |other: &&OrderRecord| new.same_holding_and_side(other) && is_awaited(other, now);
        let unknown: Vec<_> = self.open().iter().filter(holds_back).collect();
        let first = unknown.first()?;
        let mut quantities = unknown.iter().chain([&new]).map(|exit| exit.intent.quantity);
        let total = quantities.try_fold(Decimal::ZERO, |sum, quantity| sum.checked_add(quantity?));
        let left = book.left_to_close(&new.intent, |id| unknown.iter().any(|exit| exit.id == id));
        total.zip(left).is_none_or(|(total, left)| total > left).then(|| first.id.clone())
    }

    /// Whether `id` would no longer hold back its repeat had it been known for an exit. With the
    /// positions unread, an exit is sent as an entry.
    pub fn may_be_overdue_exit(&self, id: &str, now: Timestamp) -> bool {
        self.get(id).is_some_and(|first| {
            let unmarked = first.intent.action == Action::Place && first.intent.effect.is_none();
            unmarked && !first.exit && first.is_unknown() && !is_awaited(first, now)
        })
    }

    /// The other unknown orders that the adapter might not tell from `lost`, which has no client id.
    pub fn lookalikes(&self, lost: &OrderRecord) -> Vec<Lost> {
        let alike = |other: &&OrderRecord| {
            matches!(other.state, OrderState::Unknown(_))
                && lost.client_id.is_none()
                && lost.same_holding_and_side(other)
                && lost.intent.quantity == other.intent.quantity
                && lost.intent.fingerprint != other.intent.fingerprint
        };
        self.open().iter().filter(alike).map(OrderRecord::lost).collect()
    }

    /// Whether another write could own an order that the search for `lost` turns up.
    pub fn has_rival(&self, lost: &OrderRecord) -> bool {
        self.open().iter().any(|other| {
            let pending = match other.state {
                OrderState::Sending => true,
                // The one whose caller is still owed an outcome has first pick.
                OrderState::Unknown(_) => {
                    lost.state == OrderState::Lapsed
                        || (lost.caller == Attendance::Told && other.caller != Attendance::Told)
                }
                _ => false,
            };
            let confusable = match lost.client_id {
                Some(_) => lost.client_id == other.client_id,
                None => {
                    // Some brokers drop a fraction of a share.
                    let sizes = lost.intent.quantity.zip(other.intent.quantity);
                    lost.same_holding_and_side(other)
                        && sizes.is_none_or(|(ours, theirs)| ours.trunc() == theirs.trunc())
                }
            };
            other.id != lost.id && pending && confusable
        })
    }
}

/// Whether an exit still waits for the search for `record`.
fn is_awaited(record: &OrderRecord, now: Timestamp) -> bool {
    record.is_unknown() && between(record.since, now) < EXITS_HELD_FOR
}
