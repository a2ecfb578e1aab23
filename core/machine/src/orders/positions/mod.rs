//! What is held, as far as is known. Positions lag fills, so the book also follows the orders that
//! its last reading may not show.

mod closable;
mod holding;

use std::collections::{BTreeMap, BTreeSet};

use mamori_model::{Caller, Coverage, Decimal, Intent, Order, Position, Side};

pub use self::closable::{Closable, Exposure};
use self::holding::Holding;
pub use self::holding::{Fill, LAG, LONGEST_LAG, Move};
use super::Tick;
use super::wish::may_be_same;

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Book {
    symbols: BTreeMap<String, Holding>,
    /// When everything was last asked for.
    all_read: Option<Tick>,
}

impl Book {
    pub fn all_read(&self) -> Option<Tick> {
        self.all_read
    }

    pub fn read(&mut self, reading: &Reading) {
        let mut listed = BTreeMap::<&str, Vec<Position>>::new();
        for position in &reading.positions {
            listed.entry(&position.symbol).or_default().push(position.clone());
        }
        let mut covered: BTreeSet<String> = listed.keys().map(|&name| name.to_owned()).collect();
        match &reading.coverage {
            Coverage::All => covered.extend(self.symbols.keys().cloned()),
            Coverage::Symbol(symbol) => drop(covered.insert(symbol.clone())),
            Coverage::Listed => {}
        }
        for symbol in covered {
            let mut lots = listed.remove(&*symbol).unwrap_or_default();
            let holding = self.symbols.entry(symbol).or_default();
            let last_read = holding.read.max(self.all_read);
            if last_read > Some(reading.asked) {
                continue;
            }
            if reading.coverage == Coverage::Listed {
                // A list can be of one side alone, where a long and a short stand side by side.
                let replaces = |new: &Position, old: &Position| {
                    let same_side =
                        new.quantity.is_sign_positive() == old.quantity.is_sign_positive();
                    new.account == old.account
                        && (same_side || new.quantity.is_zero() || old.id.is_none())
                };
                let elsewhere = |old: &&Position| !lots.iter().any(|new| replaces(new, old));
                lots.extend(holding.lots.iter().filter(elsewhere).cloned().collect::<Vec<_>>());
            }
            holding.replace(lots, last_read.is_some(), reading.asked);
        }
        if reading.coverage == Coverage::All {
            self.all_read = self.all_read.max(Some(reading.asked));
            self.symbols.retain(|_, holding| {
                !holding.lots.is_empty()
                    || !holding.moves.is_empty()
                    || holding.read > self.all_read
            });
        }
    }

    /// Takes the working orders. One that has left the list may have only just filled.
    pub fn read_working(&mut self, orders: &[Order], asked: Tick) {
        let moves = self.symbols.values_mut().flat_map(|holding| &mut holding.moves);
        for gone in moves.filter(|known| known.may_rest() && known.at + LAG <= asked) {
            gone.fill = Fill::Ended;
            gone.at = asked;
        }
        for order in orders {
            let holding = self.symbols.entry(order.symbol.clone()).or_default();
            let id = Some(order.id.clone());
            match holding.moves.iter_mut().find(|known| known.order_id == id) {
                Some(known) if known.fill == Fill::Certain => known.at = asked,
                Some(known) => {
                    known.fill = Fill::Resting;
                    known.at = asked;
                }
                None => holding.push(Move {
                    record: None,
                    order_id: id,
                    account: order.account.clone(),
                    side: order.side,
                    effect: None,
                    exit: false,
                    stop: false,
                    quantity: order.quantity.unwrap_or(Decimal::MAX),
                    shown: Decimal::ZERO,
                    sent: asked,
                    shown_at: asked,
                    before: None,
                    fill: Fill::Resting,
                    at: asked,
                    may_be_read: true,
                    shown_by_guess: Decimal::ZERO,
                }),
            }
        }
    }

    pub fn follow(&mut self, symbol: &str, mut order: Move) {
        let holding = self.symbols.entry(symbol.to_owned()).or_default();
        // Another daemon's fill can come to light after a reading that shows it.
        let read = holding.read.max(self.all_read);
        if order.fill == Fill::Certain && read > Some(order.at) {
            order.shown = order.quantity;
        }
        order.may_be_read = read > Some(order.sent);
        holding.push(order);
    }

    pub fn follows(&self, order: &Order) -> bool {
        let mut moves = self.symbols.get(&order.symbol).into_iter().flat_map(|it| &it.moves);
        moves.any(|it| it.order_id.as_ref() == Some(&order.id))
    }

    pub fn follows_resting_entry(&self) -> bool {
        let mut moves = self.symbols.values().flat_map(|holding| &holding.moves);
        moves.any(|it| it.may_rest() && !it.exit && !it.unshown().is_zero())
    }

    /// Whether the broker's order with this id is followed for a record other than `record`.
    pub fn follows_elsewhere(&self, symbol: &str, order_id: &str, record: &str) -> bool {
        let mut moves = self.symbols.get(symbol).into_iter().flat_map(|holding| &holding.moves);
        moves.any(|it| {
            it.order_id.as_deref() == Some(order_id)
                && it.record.as_deref().is_some_and(|other| other != record)
        })
    }

    /// Changes the move of a record, if it is still followed, and keeps it if `change` says so.
    pub fn revise(&mut self, symbol: &str, record: &str, change: impl FnOnce(&mut Move) -> bool) {
        let Some(holding) = self.symbols.get_mut(symbol) else { return };
        let place = holding.moves.iter().rposition(|it| it.record.as_deref() == Some(record));
        let Some(place) = place else { return };
        let was_certain = holding.moves[place].fill == Fill::Certain;
        if !change(&mut holding.moves[place]) {
            holding.moves.remove(place);
        } else if !was_certain && holding.moves[place].fill == Fill::Certain {
            holding.confirm_guesses_on(place);
            holding.reassign_to(place);
        }
        if *holding == Holding::default() {
            self.symbols.remove(symbol);
        }
    }

    /// The position that an order with this side would close, without the record `except`. A
    /// limit order that was accepted after `recent` counts as pending. `None` if it is unread.
    pub fn closable(
        &self,
        (symbol, side): (&str, Side),
        intent: &Intent,
        except: Option<&str>,
        recent: Tick,
    ) -> Option<Closable> {
        let Some(holding) = self.symbols.get(symbol) else {
            return self.all_read.map(|_| Closable::default());
        };
        holding.read.or(self.all_read).filter(|_| !holding.overflowed)?;
        Some(Closable::of(holding, side, intent, except, recent))
    }

    /// The sum of these named positions, if the book knows them all.
    pub fn named(&self, symbol: &str, ids: &[String]) -> Option<Decimal> {
        let named = &self.symbols.get(symbol).filter(|_| !ids.is_empty())?.named;
        ids.iter().try_fold(Decimal::ZERO, |total, id| total.checked_add(*named.get(id)?))
    }
}

/// The net position in one sub-account.
pub fn net<'a>(lots: impl IntoIterator<Item = &'a Position>, account: &Option<String>) -> Decimal {
    sum(lots.into_iter().filter(|lot| may_be_same(&lot.account, account)).map(|lot| lot.quantity))
}

fn sum(amounts: impl Iterator<Item = Decimal>) -> Decimal {
    amounts.fold(Decimal::ZERO, Decimal::saturating_add)
}

fn add(total: &mut Decimal, amount: Decimal) {
    *total = total.saturating_add(amount);
}

/// A list of positions.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Reading {
    /// What it listed.
    pub positions: Vec<Position>,
    /// What it covers.
    pub coverage: Coverage,
    /// When it was asked for.
    pub asked: Tick,
    /// The caller that was given it, unless mamori read it for itself.
    pub shown_to: Option<Caller>,
}
