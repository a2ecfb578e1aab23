//! What the account holds.

use jiff::Timestamp;
use mamori_core::Decimal;
use serde::Serialize;

use super::{Booking, Ticket};

/// A position, or one lot of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Holding {
    /// Its number, from 1.
    pub id: u64,
    /// What is held.
    pub symbol: String,
    /// The sub-account.
    pub account: Option<String>,
    /// How much: negative for a short, and never zero.
    pub quantity: Decimal,
    /// The average price paid.
    pub price: Decimal,
    /// When it was opened.
    pub opened_at: Timestamp,
}

impl Holding {
    fn is_traded_by(&self, ticket: &Ticket) -> bool {
        self.symbol == ticket.symbol && self.account == ticket.account
    }

    fn is_reduced_by(&self, ticket: &Ticket) -> bool {
        let named = match &ticket.booking {
            Booking::Close(ids) => ids.is_empty() || ids.contains(&self.id),
            Booking::Net => true,
            Booking::Open => false,
        };
        named && self.is_traded_by(ticket) && ticket.side.signed(self.quantity) < Decimal::ZERO
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Holdings {
    pub lots: Vec<Holding>,
    last_id: u64,
}

impl Holdings {
    /// How much `ticket` could close.
    pub fn closable(&self, ticket: &Ticket) -> Decimal {
        let lots = self.lots.iter().filter(|lot| lot.is_reduced_by(ticket));
        lots.fold(Decimal::ZERO, |sum, lot| sum.saturating_add(lot.quantity.abs()))
    }

    /// Books a fill, and names the holding that it opened or added to.
    pub fn book(&mut self, now: Timestamp, ticket: &Ticket, price: Decimal) -> Option<u64> {
        let mut left = ticket.quantity;
        for lot in self.lots.iter_mut().filter(|lot| lot.is_reduced_by(ticket)) {
            let closed = left.min(lot.quantity.abs());
            lot.quantity = lot.quantity.saturating_add(ticket.side.signed(closed));
            left = left.saturating_sub(closed);
        }
        self.lots.retain(|lot| !lot.quantity.is_zero());
        if left.is_zero() {
            return None;
        }

        let added = ticket.side.signed(left);
        let nets = ticket.booking == Booking::Net;
        if let Some(lot) = self.lots.iter_mut().find(|lot| nets && lot.is_traded_by(ticket)) {
            let cost = lot.price.saturating_mul(lot.quantity);
            lot.quantity = lot.quantity.saturating_add(added);
            let cost = cost.saturating_add(price.saturating_mul(added));
            lot.price = cost.checked_div(lot.quantity).unwrap_or(price).round_dp(9);
            return Some(lot.id);
        }
        self.last_id += 1;
        self.lots.push(Holding {
            id: self.last_id,
            symbol: ticket.symbol.clone(),
            account: ticket.account.clone(),
            quantity: added,
            price,
            opened_at: now,
        });
        Some(self.last_id)
    }
}
