//! What is held, as far as is known: for brokers whose orders do not say whether they open or close.
//!
//! Positions lag fills, so the book also keeps the orders that its last reading may not show.

use std::collections::BTreeMap;
use std::time::Duration;

use rust_decimal::Decimal;
use tokio::time::Instant;

use crate::{Intent, Order, Position, Side};

/// How long a fill may be missing from the positions.
const LAG: Duration = Duration::from_secs(15);
/// The most orders that are followed. The oldest are let go first.
const MOST_MOVES: usize = 2048;

/// What an order does to exposure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Entry,
    Exit,
    /// It is an exit if recent orders have gone one way, and an entry if the other.
    Doubtful,
}

/// A sub-account and a symbol.
type Holding = (Option<String>, String);

/// An order that may have changed a position since it was read, or may yet.
#[derive(Debug)]
struct Move {
    id: String,
    holding: Holding,
    side: Side,
    /// [`Decimal::MAX`] if it is not known.
    quantity: Decimal,
    rests: bool,
    /// It can fill no more, so the next reading after [`LAG`] shows all that it did.
    finished: bool,
    at: Instant,
}

#[derive(Debug, Default)]
pub struct Book {
    /// The last reading, and when it was asked for.
    held: Option<(BTreeMap<Holding, Decimal>, Instant)>,
    moves: Vec<Move>,
}

impl Book {
    pub fn saw_positions(&mut self, positions: &[Position], asked: Instant) {
        if self.is_newer_than(asked) {
            return;
        }
        let mut held = BTreeMap::<Holding, Decimal>::new();
        for position in positions {
            let total =
                held.entry((position.account.clone(), position.symbol.clone())).or_default();
            *total = total.saturating_add(position.quantity);
        }
        self.held = Some((held, asked));
        self.moves.retain(|order| !order.finished || order.at + LAG > asked);
    }

    /// Takes the working orders, read just before the positions. One that has left the list is
    /// followed for a little longer, in case it has only just filled.
    pub fn saw_working(&mut self, orders: &[Order], asked: Instant) {
        self.moves.retain(|known| !orders.iter().any(|order| order.id == known.id));
        for gone in self.moves.iter_mut().filter(|known| !known.finished && known.at + LAG <= asked)
        {
            (gone.finished, gone.at) = (true, asked);
        }
        for order in orders {
            self.follow(Move {
                id: order.id.clone(),
                holding: (order.account.clone(), order.symbol.clone()),
                side: order.side,
                quantity: order.quantity.unwrap_or(Decimal::MAX),
                rests: true,
                finished: false,
                at: asked,
            });
        }
    }

    /// Follows an order that is going out, under its id in the journal.
    pub fn sending(&mut self, id: &str, intent: &Intent, now: Instant) {
        if let Some((holding, side)) = holding(intent).zip(intent.side) {
            let quantity = intent.quantity.unwrap_or(Decimal::MAX);
            self.follow(Move {
                id: id.to_owned(),
                holding,
                side,
                quantity,
                rests: intent.rests,
                finished: !intent.rests,
                at: now,
            });
        }
    }

    /// The broker has the order, and calls it `order_id`.
    pub fn accepted(&mut self, id: &str, order_id: Option<&str>, now: Instant) {
        if let Some(order) = self.moves.iter_mut().rfind(|order| order.id == id) {
            (order.id, order.at) = (order_id.unwrap_or(id).to_owned(), now);
        }
    }

    /// The order was provably not accepted.
    pub fn not_accepted(&mut self, id: &str) {
        self.moves.retain(|order| order.id != id);
    }

    pub fn is_newer_than(&self, asked: Instant) -> bool {
        self.held.as_ref().is_some_and(|(_, read)| *read > asked)
    }

    pub fn has_been_read(&self) -> bool {
        self.held.is_some()
    }

    /// The most that `intent` could close, if every order that adds to the position has filled.
    pub fn closable(&self, intent: &Intent) -> Option<Decimal> {
        let (held, adding, _) = self.exposure(intent, |_| false)?;
        Some(held.saturating_add(adding))
    }

    /// [`Self::closable`], less what recent orders have closed, but for those that are `set_aside`.
    pub fn left_to_close(
        &self,
        intent: &Intent,
        set_aside: impl Fn(&str) -> bool,
    ) -> Option<Decimal> {
        let (held, adding, closing) = self.exposure(intent, set_aside)?;
        Some(held.saturating_add(adding).saturating_sub(closing))
    }

    /// `None` if positions have never been read.
    pub fn role(&self, intent: &Intent) -> Option<Role> {
        let (held, adding, closing) = self.exposure(intent, |_| false)?;
        let (least, most) = (held.saturating_sub(closing), held.saturating_add(adding));
        Some(match intent.quantity {
            _ if most <= Decimal::ZERO => Role::Entry,
            Some(quantity) if quantity > most => Role::Entry,
            Some(quantity) if quantity <= least => Role::Exit,
            _ => Role::Doubtful,
        })
    }

    /// Against the side of `intent`: what was held, what may have been added, what may have been
    /// closed. A resting close is not counted, since bots exit with their stops still in place.
    fn exposure(
        &self,
        intent: &Intent,
        set_aside: impl Fn(&str) -> bool,
    ) -> Option<(Decimal, Decimal, Decimal)> {
        let (holding, side) = holding(intent).zip(intent.side)?;
        let held = self.held.as_ref()?.0.get(&holding).copied().unwrap_or_default();
        let held = side.opposite().signed(held);
        let [mut at_market, mut resting, mut closing] = [Decimal::ZERO; 3];
        for order in self.moves.iter().filter(|order| order.holding == holding) {
            let add_to = |total: Decimal| total.saturating_add(order.quantity);
            match (order.side == side, order.rests) {
                (true, _) if order.finished && !set_aside(&order.id) => closing = add_to(closing),
                (true, _) => {}
                (false, false) => at_market = add_to(at_market),
                // A position's stops and targets, old and new, are for the same shares.
                (false, true) if held < Decimal::ZERO => resting = resting.max(order.quantity),
                (false, true) => resting = add_to(resting),
            }
        }
        Some((held, at_market.saturating_add(resting), closing))
    }

    fn follow(&mut self, order: Move) {
        if self.moves.len() == MOST_MOVES {
            self.moves.drain(..MOST_MOVES / 8);
        }
        self.moves.push(order);
    }
}

fn holding(intent: &Intent) -> Option<Holding> {
    Some((intent.account.clone(), intent.symbol.clone()?))
}
