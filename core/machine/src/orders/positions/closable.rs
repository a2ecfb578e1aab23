//! A position as an order would find it, and what that makes of the order.

use mamori_model::{Decimal, Effect, Intent, Side};

use super::holding::{Fill, Holding};
use super::{add, sum};
use crate::orders::Tick;
use crate::orders::wish::may_be_same;

/// What an order does to exposure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    Exit,
    /// It is an exit if recent orders have gone one way, and an entry if the other.
    Doubtful,
    Entry,
}

/// A position as an order on one side would close it. Each amount is positive if there is some.
#[derive(Clone, Copy, Debug, Default)]
pub struct Closable {
    /// As the last reading gave it.
    read: Decimal,
    /// As the last reading and the certain fills since have left it.
    pub filled: Decimal,
    /// What orders on the same side may be about to close.
    pub pending: Decimal,
    /// The part of that which is stops. They are not meant to fill on arrival.
    pub pending_stops: Decimal,
    /// What orders on the other side may have added.
    unsure: Decimal,
    /// The part of that which went as exits, and was not meant to open anything.
    unsure_exits: Decimal,
    /// The part of `unsure` which has had no answer, so that its bot may not count with it.
    pub unanswered: Decimal,
    /// The most, if no recent close has filled and every recent order against it has.
    most: Decimal,
    /// What `filled` lacks if the reading was misread: the closes that it had already, and the
    /// entries that it only seemed to have.
    maybe_misread: Decimal,
}

impl Closable {
    pub(super) fn of(
        holding: &Holding,
        side: Side,
        intent: &Intent,
        except: Option<&str>,
        recent: Tick,
    ) -> Self {
        // Where orders say what they close, a long and a short stand side by side.
        let gross = intent.effect == Some(Effect::Close);
        let lots = holding.lots.iter().filter(|lot| may_be_same(&lot.account, &intent.account));
        let lots = lots.map(|lot| side.opposite().signed(lot.quantity));
        let held = sum(lots.filter(|lot| !gross || lot.is_sign_positive()));
        let mut closable = Closable { read: held, filled: held, most: held, ..Closable::default() };
        let mut resting = Decimal::ZERO;
        for order in &holding.moves {
            let closes = order.side == side;
            let other_position =
                order.effect == Some(if closes { Effect::Open } else { Effect::Close });
            if !may_be_same(&order.account, &intent.account)
                || (except.is_some() && order.record.as_deref() == except)
                || (gross && other_position)
            {
                continue;
            }
            let unshown = order.unshown();
            if closes && order.fill == Fill::Certain && order.may_be_read {
                add(&mut closable.maybe_misread, unshown);
            }
            if !closes {
                add(&mut closable.maybe_misread, order.shown_by_guess);
            }
            if !closes && matches!(order.fill, Fill::Pending | Fill::Unlisted) {
                add(&mut closable.unanswered, unshown);
            }
            if !closes && order.exit && order.fill != Fill::Certain {
                add(&mut closable.unsure_exits, unshown);
            }
            if closes && order.stop && order.fill == Fill::Pending {
                add(&mut closable.pending_stops, unshown);
            }
            match (closes, order.fill) {
                (true, Fill::Certain) => add(&mut closable.filled, -unshown),
                (true, Fill::Pending) => add(&mut closable.pending, unshown),
                (true, Fill::Possible) if order.at > recent => add(&mut closable.pending, unshown),
                (true, _) => {}
                (false, Fill::Certain) => add(&mut closable.filled, unshown),
                (false, _) => add(&mut closable.unsure, unshown),
            }
            match order.fill {
                _ if closes => {}
                // A reading can seem to show an entry that it does not, if a close offsets it.
                Fill::Certain | Fill::Pending | Fill::Unlisted if !order.exit => {
                    add(&mut closable.most, order.quantity)
                }
                Fill::Certain | Fill::Pending | Fill::Overdue => add(&mut closable.most, unshown),
                // A position's stops and targets, old and new, are for the same shares.
                _ if held < Decimal::ZERO => resting = resting.max(unshown),
                _ => add(&mut resting, unshown),
            }
        }
        add(&mut closable.most, resting);
        closable
    }

    /// What closing `quantity` of it would do. Pending exits never make another an entry.
    pub fn exposure(&self, quantity: Option<Decimal>) -> Exposure {
        match quantity {
            _ if self.most <= Decimal::ZERO => Exposure::Entry,
            Some(quantity) if quantity > self.most => Exposure::Entry,
            Some(quantity) if quantity <= self.filled => Exposure::Exit,
            _ => Exposure::Doubtful,
        }
    }

    /// Whether nothing can be held, however recent orders have gone.
    pub fn is_nothing(&self) -> bool {
        self.most <= Decimal::ZERO
    }

    /// Whether `quantity` can be closed beside the pending exits.
    pub fn fits(&self, quantity: Option<Decimal>) -> bool {
        quantity.is_some_and(|quantity| quantity <= self.filled.saturating_sub(self.pending))
    }

    /// Whether `quantity` would fit if every recent entry has filled.
    pub fn may_fit(&self, quantity: Option<Decimal>) -> bool {
        quantity.is_some_and(|quantity| quantity <= self.upper_bound().saturating_sub(self.pending))
    }

    /// Whether `quantity` would fit if the last reading showed every fill.
    pub fn fits_as_read(&self, quantity: Option<Decimal>) -> bool {
        quantity.is_some_and(|quantity| quantity <= self.read)
    }

    /// The most that can be held.
    pub fn upper_bound(&self) -> Decimal {
        self.filled.saturating_add(self.unsure)
    }

    /// The most that can be held, if no exit has gone past zero unseen.
    pub fn most_intended(&self) -> Decimal {
        self.upper_bound().saturating_sub(self.unsure_exits)
    }

    /// The most that can be held, even if the reading has been misread. A second copy of a close is judged by this.
    pub fn sure_upper_bound(&self) -> Decimal {
        self.upper_bound().saturating_add(self.maybe_misread)
    }
}
