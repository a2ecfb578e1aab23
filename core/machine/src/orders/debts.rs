//! What ends a debt other than a replay: its service has cancelled or reversed the order, or a
//! person has spoken.

use mamori_model::notice::Resolution;
use mamori_model::time::after;
use mamori_model::{Action, Receipt, Refusal};

use super::ledger::Tag;
use super::record::{Record, Reply, Standing};
use super::wish::is_cancelled_in_bulk;
use super::{KnownBy, OrderState, Orders, Serial};

/// How many cancelled ids are remembered.
const MOST_CANCELLED: usize = 256;

/// A person's word on an unknown order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Manual {
    /// The broker has it.
    Placed {
        /// The broker's id for it, if known.
        order_id: Option<String>,
    },
    /// The broker does not have it.
    NotPlaced,
}

/// Why an order cannot be settled or released by hand.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResolveError {
    /// No open record has that id.
    #[error("no unresolved order has this id; `mamori orders` lists them")]
    NotFound,
    /// It is in this state, which is not in doubt.
    #[error("this order is {0}, so there is nothing to resolve")]
    NotInDoubt(&'static str),
    /// No caller is owed its outcome.
    #[error("nothing is owed on this order, so there is nothing to release")]
    NotOwed,
}

impl Orders {
    /// Whether [`Event::Resolved`](super::Event::Resolved) would settle this order.
    pub fn can_resolve(&self, id: &str) -> Result<(), ResolveError> {
        match &self.ledger.find(id).ok_or(ResolveError::NotFound)?.1.state {
            OrderState::Unknown(_) | OrderState::Lapsed => Ok(()),
            state => Err(ResolveError::NotInDoubt(state.name())),
        }
    }

    /// Whether [`Event::Released`](super::Event::Released) would end a debt.
    pub fn can_release(&self, id: &str) -> Result<(), ResolveError> {
        let (_, record) = self.ledger.find(id).ok_or(ResolveError::NotFound)?;
        record.debt().map(drop).ok_or(ResolveError::NotOwed)
    }

    pub(super) fn on_resolved(&mut self, id: &str, word: Manual) {
        let found = self.ledger.find(id).filter(|_| self.can_resolve(id).is_ok());
        let Some((serial, record)) = found.map(|(serial, record)| (serial, record.clone())) else {
            return;
        };
        match word {
            Manual::Placed { order_id } => {
                self.accept(serial, Receipt { order_id, ..Receipt::default() }, KnownBy::Hand);
            }
            Manual::NotPlaced => {
                self.transition(serial, OrderState::NotPlaced);
                self.resolved(&record, Resolution::NotPlacedByHand);
            }
        }
    }

    /// Every record of the wish is let go, and an unknown one holds nothing back any more.
    pub(super) fn on_released(&mut self, id: &str) {
        let Some((_, record)) = self.ledger.find(id) else { return };
        let owed = self.ledger.of_wish(&record.wish).filter(|(_, other)| other.debt().is_some());
        for serial in owed.map(|(serial, _)| serial).collect::<Vec<_>>() {
            self.change(serial, |record| {
                record.set_reply(Reply::Dropped);
                record.marks.hold_over = true;
            });
        }
    }

    /// A bot that keeps retrying has not learnt of its order, so the debt runs from now.
    pub(super) fn prolong_debt(&mut self, refusal: &Refusal) {
        let (Refusal::Unsettled(id) | Refusal::CouldOverclose(id)) = refusal else { return };
        let owed = self.ledger.find(id).filter(|(_, record)| record.debt().is_some());
        let now = self.now;
        if let Some((serial, _)) = owed {
            self.change(serial, |record| record.change_debt(|debt| debt.refused = Some(now)));
        }
    }

    /// Marks what a write that has reached the broker has cancelled or reversed. A bot must not be
    /// left believing in an order or a position that is gone.
    pub(super) fn overtake(&mut self, serial: Serial) {
        let Some(by) = self.ledger.get(serial).cloned() else { return };
        match by.intent.action {
            Action::Cancel => self.overtake_by_cancel(&by),
            Action::Place if by.receipt().is_some() && by.closes_everything() => {
                let closed = |it: &Record| {
                    !it.exit
                        && it.intent.action == Action::Place
                        && it.at <= by.at
                        && it.may_belong_to(&by.service)
                };
                for entry in self.ledger.select(Tag::Owed, closed) {
                    self.change(entry, |entry| entry.marks.reversed = true);
                }
            }
            Action::Place if by.receipt().is_some() => self.overtake_by_order(serial, &by),
            _ => {}
        }
    }

    fn overtake_by_cancel(&mut self, by: &Record) {
        let targets = &by.intent.targets;
        let covered = |record: &Record| {
            let named = || record.client_id.as_ref().is_some_and(|id| targets.contains(id));
            let covers = match targets.is_empty() {
                true => is_cancelled_in_bulk(&record.intent, &by.intent),
                false => {
                    named() || record.order_id().is_some_and(|id| targets.iter().any(|it| it == id))
                }
            };
            let earlier = record.at <= by.at && record.intent.action != Action::Cancel;
            covers && earlier && record.rests() && record.stands() && !record.marks.cancelled
        };
        let by_id =
            targets.iter().flat_map(|id| self.ledger.select(Tag::Order(id.clone()), covered));
        let mut cancelled: Vec<_> = by_id.chain(self.ledger.select(Tag::Owed, covered)).collect();
        cancelled.sort();
        cancelled.dedup();
        for serial in cancelled {
            self.change(serial, |record| {
                record.marks.cancelled = true;
                // A bot that names the order knows of it. And a stop must be placed again at once,
                // since it does not fill on arrival as a limit order may.
                let known = record.order_id().is_some_and(|id| targets.iter().any(|it| it == id));
                let unlisted_stop = record.intent.stop && record.state.is_pending();
                if record.debt().is_some()
                    && record.may_belong_to(&by.service)
                    && (known || unlisted_stop)
                {
                    record.set_reply(Reply::Dropped);
                    record.marks.hold_over = true;
                }
            });
        }
        self.cancelled.extend(targets.iter().take(MOST_CANCELLED).cloned());
        self.cancelled.drain(..self.cancelled.len().saturating_sub(MOST_CANCELLED));
    }

    fn overtake_by_order(&mut self, serial: Serial, by: &Record) {
        let opposed = |record: &Record| by.opposes(record) && !record.marks.reversed;
        let owed = |record: &Record| record.debt().is_some() && opposed(record);
        let active = Tag::active(&by.intent);
        // A service with a name and one without are two bots, so one's fill ends no debt to the other.
        let mut earlier =
            self.ledger.select(active.clone(), |it| owed(it) && it.service == by.service);
        let others = self.ledger.select(active, |it| owed(it) && it.service != by.service);
        let days_entries = self.ledger.select(Tag::DayEntry(by.intent.symbol.clone()), opposed);
        earlier.extend(days_entries.into_iter().filter(|entry| !others.contains(entry)));
        if by.has_traded() {
            earlier.into_iter().for_each(|other| self.mark_reversed(other));
            others.into_iter().for_each(|other| self.mark_maybe_seen(other));
        } else if !earlier.is_empty() && by.standing() == Some(Standing::Working) {
            // It is read back if the earlier order is asked for again, so it stays open as long.
            let day_ends = self.rules.day_ends(by.day, &by.intent);
            let until = Some(after(day_ends.max(self.now.wall), self.rules.settings.replay_for));
            if by.opposes_until.is_none() {
                self.change(serial, |record| record.opposes_until = until);
            }
        }
    }
}
