//! Which stops belong to a position, and how much of it they cover.

use mamori_model::{Decimal, Holding, Position, Side, Stop, StopCover};

/// One symbol, on one side, in one sub-account. No broker lists which lot a stop would close, so
/// lots are added up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub symbol: String,
    pub account: Option<String>,
    pub short: bool,
}

impl Key {
    pub fn of(position: &Position) -> Self {
        Self {
            symbol: position.symbol.clone(),
            account: position.account.clone(),
            short: position.quantity < Decimal::ZERO,
        }
    }

    pub fn position(&self, quantity: Decimal) -> Position {
        let Self { symbol, account, .. } = self.clone();
        Position { symbol, account, quantity, ..Position::default() }
    }

    pub fn may_be_closed_by(&self, stop: &Stop) -> bool {
        let closing_side = if self.short { Side::Buy } else { Side::Sell };
        let same_account =
            self.account.is_none() || stop.account.is_none() || self.account == stop.account;
        stop.side == closing_side && same_account && stop.symbol.eq_ignore_ascii_case(&self.symbol)
    }
}

/// A position with its cover. `stops` is `None` if no list of them speaks for it, and `alone` says
/// that no other sub-account holds the same.
pub fn holding(key: &Key, quantity: Decimal, stops: Option<&[Stop]>, alone: bool) -> Holding {
    let size = quantity.abs();
    let (mut covered, mut at_most) = (Decimal::ZERO, Decimal::ZERO);
    let mut stop_prices = Vec::new();
    for stop in stops.into_iter().flatten().filter(|stop| key.may_be_closed_by(stop)) {
        at_most = at_most.saturating_add(stop.quantity.unwrap_or(size));
        let surely_its_own = alone || stop.account == key.account;
        if let Some(quantity) = stop.quantity.filter(|_| stop.certain && surely_its_own) {
            covered = covered.saturating_add(quantity);
            stop_prices.extend(stop.trigger.map(|price| price.normalize()));
        }
    }
    stop_prices.sort();
    stop_prices.dedup();
    let stop = match stops {
        None => StopCover::Unknown,
        Some(_) if covered >= size => StopCover::Covered,
        Some(_) if at_most.is_zero() => StopCover::None,
        Some(_) if covered.is_zero() || at_most >= size => StopCover::Unknown,
        Some(_) => StopCover::Partial,
    };
    Holding {
        symbol: key.symbol.clone(),
        account: key.account.clone(),
        quantity: quantity.normalize(),
        stop,
        covered: covered.min(size).normalize(),
        stop_prices,
    }
}
