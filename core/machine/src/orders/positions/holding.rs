//! One symbol in the book: its last reading, and which of the orders since that reading shows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mamori_model::{Decimal, Effect, Position, Side};

use super::{add, net, sum};
use crate::orders::Tick;

/// How long a fill may be missing from the positions.
pub const LAG: Duration = Duration::from_secs(15);
/// Any reading of positions shows what an order did longer ago than this.
pub const LONGEST_LAG: Duration = Duration::from_secs(60);
/// How long a resting order is followed, unless a list of working orders shows it again.
const LONGEST_REST: Duration = Duration::from_secs(86_400);
/// The most orders that are followed on one symbol between two readings.
const MOST_MOVES: usize = 256;

/// How likely an order is to have traded, the likeliest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fill {
    Certain,
    /// It is on its way, or unknown.
    Pending,
    /// It is an unknown entry that the broker has had its time to list. It may yet turn up.
    Unlisted,
    /// It was accepted with a limit, which the market may have met at once.
    Possible,
    /// It is an entry that has filled, and that readings have lacked for longer than is usual.
    Overdue,
    /// It can fill no more, but may have.
    Ended,
    /// It is known to rest. Bots exit with their stops in place, so it holds no exit back.
    Resting,
}

/// An order that may have changed a position since it was read, or may yet.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Move {
    /// Its id in the journal, unless it is known only from the broker's list.
    pub record: Option<String>,
    pub order_id: Option<String>,
    pub account: Option<String>,
    pub side: Side,
    pub effect: Option<Effect>,
    pub exit: bool,
    pub stop: bool,
    /// [`Decimal::MAX`] if it is not known.
    pub quantity: Decimal,
    /// How much of that a reading has shown.
    pub shown: Decimal,
    /// When it was sent, and when the last reading that showed more of it was asked for.
    pub sent: Tick,
    pub shown_at: Tick,
    /// The net position before it, for when the book has no reading of its own.
    pub before: Option<Decimal>,
    pub fill: Fill,
    pub at: Tick,
    /// A reading has come since it was sent, and may include it without seeming to.
    pub may_be_read: bool,
    /// How much of it counts as shown only on the guess that orders on the other side have filled.
    pub shown_by_guess: Decimal,
}

impl Move {
    pub fn unshown(&self) -> Decimal {
        self.quantity.saturating_sub(self.shown).max(Decimal::ZERO)
    }

    pub fn may_rest(&self) -> bool {
        matches!(self.fill, Fill::Possible | Fill::Resting)
    }

    fn show(&mut self, amount: Decimal, asked: Tick) {
        if !amount.is_zero() {
            add(&mut self.shown, amount);
            self.shown_at = asked;
        }
    }

    fn is_over(&self, asked: Tick) -> bool {
        match self.fill {
            Fill::Overdue if self.unshown().is_zero() && self.shown_by_guess.is_zero() => true,
            Fill::Overdue => self.at + LONGEST_LAG <= asked,
            Fill::Certain | Fill::Ended => self.at + LAG <= asked,
            Fill::Possible | Fill::Resting => self.at + LONGEST_REST <= asked,
            Fill::Pending | Fill::Unlisted => false,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Holding {
    pub lots: Vec<Position>,
    /// The sizes of the positions that a close can name. They only ever shrink.
    pub named: BTreeMap<String, Decimal>,
    pub read: Option<Tick>,
    /// Orders have been let go that no reading has shown.
    pub overflowed: bool,
    pub moves: Vec<Move>,
}

impl Holding {
    pub fn push(&mut self, order: Move) {
        if self.moves.len() == MOST_MOVES {
            self.moves.drain(..MOST_MOVES / 8);
            self.overflowed = true;
        }
        // The store gives open records before older closed ones, and readings are explained in turn.
        let place = self.moves.partition_point(|other| other.sent <= order.sent);
        self.moves.insert(place, order);
    }

    /// An order has turned out to have filled. A reading that was explained on that guess alone
    /// was explained rightly.
    pub fn confirm_guesses_on(&mut self, place: usize) {
        let Some(filled) = self.moves.get(place).cloned() else { return };
        let read_with_it =
            |it: &Move| it.account == filled.account && it.shown_at == filled.shown_at;
        let is_unsure = |it: &Move| it.side == filled.side && it.fill != Fill::Certain;
        if self.moves.iter().any(|it| read_with_it(it) && is_unsure(it)) {
            return;
        }
        for other in self.moves.iter_mut().filter(|it| read_with_it(it) && it.side != filled.side) {
            other.shown_by_guess =
                other.shown_by_guess.saturating_sub(filled.shown).max(Decimal::ZERO);
        }
    }

    /// An order has turned out to have filled. What a reading showed of others that may not have
    /// filled is then more likely to be this one's.
    pub fn reassign_to(&mut self, place: usize) {
        let Some(filled) = self.moves.get(place).cloned() else { return };
        let mut left = filled.unshown();
        for other in &mut self.moves {
            let alike = (other.side, &other.account) == (filled.side, &filled.account);
            let lost = matches!(other.fill, Fill::Pending | Fill::Unlisted | Fill::Ended)
                && other.order_id.is_none();
            if alike && lost && other.shown_at >= filled.sent {
                let taken = left.min(other.shown);
                add(&mut other.shown, -taken);
                add(&mut left, -taken);
            }
        }
        self.moves[place].shown = filled.quantity.saturating_sub(left);
    }

    pub fn replace(&mut self, lots: Vec<Position>, was_read: bool, asked: Tick) {
        let accounts: BTreeSet<_> = self.moves.iter().map(|order| order.account.clone()).collect();
        for account in accounts {
            let mut moves: Vec<_> =
                self.moves.iter_mut().filter(|order| order.account == account).collect();
            let before = match was_read && !self.overflowed {
                true => Some(net(&self.lots, &account)),
                false => moves.first().and_then(|oldest| oldest.before),
            };
            let change = before.map(|before| net(&lots, &account).saturating_sub(before));
            // A position that the certain fills account for lacks a pending order, unless another
            // may offset it.
            let certain = moves.iter().filter(|it| it.fill == Fill::Certain);
            let by_fills = sum(certain.map(|it| it.side.signed(it.unshown())));
            let lacks_pending = change.is_some_and(|change| change.is_zero() || change == by_fills)
                && moves.windows(2).all(|pair| pair[0].side == pair[1].side);
            for order in &mut moves {
                order.may_be_read |= !(lacks_pending && order.fill == Fill::Pending);
            }
            match change {
                Some(change) => explain(change, &mut moves, asked),
                None => {
                    moves.retain(|order| order.fill == Fill::Certain);
                    moves.iter_mut().for_each(|order| order.shown = order.quantity);
                }
            }
        }
        // An entry that is still missing may have been closed by hand, or may be very late to show.
        let overdue = |it: &&mut Move| it.fill == Fill::Certain && !it.exit && it.is_over(asked);
        self.moves.iter_mut().filter(overdue).for_each(|entry| entry.fill = Fill::Overdue);
        self.moves.retain(|order| !order.is_over(asked));
        // A summary has no ids, and does not say that the named positions are gone.
        if lots.is_empty() || lots.iter().any(|lot| lot.id.is_some()) {
            let named = |lot: &Position| Some((lot.id.clone()?, lot.quantity.abs()));
            self.named = lots.iter().filter_map(named).collect();
        }
        self.lots = lots;
        self.read = Some(asked);
        self.overflowed = false;
    }
}

/// Marks as shown the orders that account for a change in the position.
fn explain(change: Decimal, moves: &mut [&mut Move], asked: Tick) {
    // Fills that have had their time to show are left out only if nothing else adds up.
    let is_due = |it: &Move| it.fill == Fill::Certain && it.at + LAG <= asked;
    if show_in_turn(change, moves, asked, is_due) || show_in_turn(change, moves, asked, |_| false) {
        return;
    }
    let side = if change.is_sign_positive() { Side::Buy } else { Side::Sell };
    let mut left = change.abs();
    moves.sort_by_key(|order| order.fill);
    for order in moves.iter_mut().filter(|order| order.side == side) {
        let shown = left.min(order.unshown());
        order.show(shown, asked);
        add(&mut left, -shown);
    }
}

/// Orders fill in turn, so the usual case is that the first so many add up to a change exactly.
/// Shows those, if they include each that is `needed`.
fn show_in_turn(
    change: Decimal,
    moves: &mut [&mut Move],
    asked: Tick,
    needed: impl Fn(&Move) -> bool,
) -> bool {
    for least_likely in [Fill::Certain, Fill::Pending, Fill::Possible, Fill::Ended] {
        let unshown = moves.iter_mut().filter(|it| !it.unshown().is_zero());
        let mut likely: Vec<_> = unshown.filter(|it| it.fill <= least_likely).collect();
        let totals = likely.iter().scan(Decimal::ZERO, |total, order| {
            add(total, order.side.signed(order.unshown()));
            Some(*total)
        });
        let last = totals.enumerate().filter(|&(_, total)| total == change).last();
        let Some((last, _)) = last else { continue };
        let (shown, rest) = likely.split_at_mut(last + 1);
        if rest.iter().any(|order| needed(order)) {
            continue;
        }
        let unsure = |side: Side| {
            let unsure = shown.iter().filter(|it| it.fill != Fill::Certain && it.side == side);
            sum(unsure.map(|it| it.unshown()))
        };
        let (buys, sales) = (unsure(Side::Buy), unsure(Side::Sell));
        for order in shown {
            let guessed = order.unshown().min(if order.side == Side::Buy { sales } else { buys });
            add(&mut order.shown_by_guess, guessed);
            order.show(order.unshown(), asked);
        }
        return true;
    }
    false
}
