//! How the venue judges, fills and ends orders.

use jiff::Timestamp;
use mamori_core::clock::{after, before};
use mamori_core::{Decimal, OrderStatus};

use super::{Booking, Change, Denial, Fill, Placed, Ticket, Venue};

/// The most orders that are remembered. The oldest finished one makes way.
const ORDER_LIMIT: usize = 10_000;
/// The most fills that are remembered.
const FILL_LIMIT: usize = 10_000;
/// The most working orders, and the most holdings.
const OPEN_LIMIT: usize = 1_000;
/// The largest price or quantity.
const LARGEST: i64 = 1_000_000_000_000;

impl Venue {
    pub(super) fn enter(&mut self, now: Timestamp, ticket: Ticket) -> u64 {
        if self.orders.len() >= ORDER_LIMIT
            && let Some(&oldest) = self.orders.keys().find(|id| !self.working.contains(id))
        {
            self.orders.remove(&oldest);
        }
        self.placed += 1;
        self.revision += 1;
        let id = self.placed;
        let order = Placed {
            id,
            ticket,
            status: OrderStatus::Open,
            traded: Decimal::ZERO,
            fill_price: None,
            holding: None,
            replaced_by: None,
            received_at: before(now, self.queued),
            placed_at: now,
            updated_at: now,
            visible_at: after(now, self.lag),
            revision: self.revision,
        };
        self.orders.insert(id, order);
        self.working.insert(id);
        self.record_event(id, Change::Placed);
        if let Some(partial) = self.partial_fill.take().filter(|_| !self.fills_whole) {
            self.partial_fills.insert(id, partial);
        }
        id
    }

    /// An order as it stands once all that can fill has filled.
    pub(super) fn settled(&mut self, now: Timestamp, id: u64) -> Result<Placed, Denial> {
        self.advance(now);
        self.order(id).cloned().ok_or(Denial::UnknownOrder)
    }

    /// Fills the working orders that the prices at `now` allow.
    pub(crate) fn advance(&mut self, now: Timestamp) {
        self.matched_to = now;
        if !self.closed {
            for id in self.working.clone() {
                self.end_partial_wait(now, id);
                self.try_to_fill(now, id);
            }
        }
        self.refresh_shown(now);
    }

    /// Lets the rest of a partly filled order trade, or cancels it, once its wait is over.
    fn end_partial_wait(&mut self, now: Timestamp, id: u64) -> Option<()> {
        let partial = *self.partial_fills.get(&id)?;
        if now >= after(self.order(id)?.placed_at, partial.wait) {
            self.partial_fills.remove(&id);
            if !partial.completes {
                self.end(now, id, OrderStatus::Cancelled);
            }
        }
        Some(())
    }

    pub(super) fn refresh_shown(&mut self, now: Timestamp) {
        self.stale.retain(|_, (_, until)| now < *until);
        if !self.stale.is_empty() {
            let fresh = self.holdings().iter().filter(|lot| !self.stale.contains_key(&lot.symbol));
            let stale = self.stale.values().flat_map(|(lots, _)| lots);
            self.shown = fresh.chain(stale).cloned().collect();
            self.shown.sort_by_key(|lot| lot.id);
        }
    }

    /// Keeps the fill that is about to happen out of the lists for as long as the call in hand.
    fn hide_fill(&mut self, now: Timestamp, symbol: &str) {
        let until = after(now, self.lag);
        let lots = self.holdings.lots.iter().filter(|lot| lot.symbol == symbol);
        let stale = self.stale.entry(symbol.to_owned());
        stale.or_insert_with(|| (lots.cloned().collect(), until)).1 = until;
    }

    fn try_to_fill(&mut self, now: Timestamp, id: u64) -> Option<()> {
        let order = self.working_order(id).ok()?;
        let ticket = &order.ticket;
        let price = self.price(now, &ticket.symbol, ticket.side)?;
        let worse_by = |other| ticket.side.signed(price.saturating_sub(other));
        let reached = ticket.stop_price.is_none_or(|stop| worse_by(stop) >= Decimal::ZERO);
        if self.is_waiting(ticket) || !(reached || self.triggered.contains(&id)) {
            return None;
        }
        if ticket.limit_price.is_some_and(|limit| worse_by(limit) > Decimal::ZERO) {
            self.triggered.insert(id);
            return None;
        }
        let remaining = order.remaining();
        let quantity = match self.partial_fills.get(&id) {
            Some(partial) => remaining.min(partial.quantity.saturating_sub(order.traded)),
            None => remaining,
        };
        if quantity <= Decimal::ZERO {
            return None;
        }
        let ticket = Ticket { quantity, ..ticket.clone() };
        if matches!(ticket.booking, Booking::Close(_))
            && self.holdings.closable(&ticket) < ticket.quantity
        {
            self.end(now, id, OrderStatus::Rejected);
            return None;
        }

        if !self.lag.is_zero() {
            self.hide_fill(now, &ticket.symbol);
        }
        let holding = self.holdings.book(now, &ticket, price);
        let cost = ticket.side.signed(ticket.quantity.saturating_mul(price));
        self.cash = self.cash.saturating_sub(cost);
        self.update(now, id, |order| {
            order.traded = order.traded.saturating_add(quantity);
            order.fill_price = Some(price);
            order.holding = holding;
        });
        self.record_fill(now, id, quantity, price);
        if quantity == remaining {
            self.end(now, id, OrderStatus::Filled);
        }
        Some(())
    }

    fn record_fill(
        &mut self,
        now: Timestamp,
        id: u64,
        quantity: Decimal,
        price: Decimal,
    ) -> Option<()> {
        let order = self.order(id)?;
        let fill = Fill {
            id: self.fills.back().map_or(1, |last| last.id + 1),
            order: id,
            symbol: order.ticket.symbol.clone(),
            side: order.ticket.side,
            quantity,
            price,
            traded: order.traded,
            remaining: order.remaining(),
            position: self.position(&order.ticket.symbol),
            at: now,
            visible_at: order.visible_at.max(now),
        };
        if self.fills.len() == FILL_LIMIT {
            self.fills.pop_front();
        }
        self.fills.push_back(fill.clone());
        self.record_event(id, Change::Filled(fill));
        Some(())
    }

    pub(super) fn end(&mut self, now: Timestamp, id: u64, status: OrderStatus) {
        let mut ending = vec![(id, status)];
        while let Some((id, status)) = ending.pop() {
            if !self.working.remove(&id) {
                continue;
            }
            self.triggered.remove(&id);
            self.partial_fills.remove(&id);
            self.update(now, id, |order| order.status = status);
            self.record_event(id, Change::Ended);
            let rival = self.order(id).and_then(|order| order.ticket.rival);
            let tied = self.working().filter(|other| {
                let orphaned = other.ticket.after == Some(id) && status != OrderStatus::Filled;
                orphaned || other.ticket.rival == Some(id) || rival == Some(other.id)
            });
            ending.extend(tied.map(|other| (other.id, OrderStatus::Cancelled)));
        }
    }

    pub(super) fn update(&mut self, now: Timestamp, id: u64, change: impl FnOnce(&mut Placed)) {
        if let Some(order) = self.orders.get_mut(&id) {
            self.revision += 1;
            change(order);
            (order.updated_at, order.revision) = (now, self.revision);
        }
    }

    pub(super) fn working_order(&self, id: u64) -> Result<&Placed, Denial> {
        let order = self.order(id).ok_or(Denial::UnknownOrder)?;
        if order.is_working() { Ok(order) } else { Err(Denial::Ended(order.status)) }
    }

    /// Judges a new order, or the new form of the order `amended`.
    pub(super) fn judge(&self, ticket: &Ticket, amended: Option<u64>) -> Result<(), Denial> {
        if !self.knows(&ticket.symbol) {
            return Err(Denial::UnknownSymbol);
        }
        if !in_range(ticket.quantity) {
            return Err(Denial::BadQuantity);
        }
        if !ticket.limit_price.into_iter().chain(ticket.stop_price).all(in_range) {
            return Err(Denial::BadPrice);
        }
        let closes = matches!(ticket.booking, Booking::Close(_));
        if self.working.len() >= OPEN_LIMIT || (!closes && self.holdings().len() >= OPEN_LIMIT) {
            return Err(Denial::Full);
        }
        if closes && !self.is_waiting(ticket) {
            let held = self.holdings.closable(ticket);
            let reserved = self.reserved_but_for(ticket, ticket.rival.or(amended));
            if ticket.quantity > held.saturating_sub(reserved) {
                return Err(Denial::NotHeld { held, reserved });
            }
        }
        Ok(())
    }

    pub(super) fn reserved_but_for(&self, ticket: &Ticket, except: Option<u64>) -> Decimal {
        let competes = |other: &Ticket| {
            let same_lots = match (&ticket.booking, &other.booking) {
                (Booking::Close(ours), Booking::Close(theirs)) if !ours.is_empty() => {
                    ours.iter().any(|id| theirs.contains(id))
                }
                (_, booking) => matches!(booking, Booking::Close(_)),
            };
            (&other.symbol, &other.account, other.side)
                == (&ticket.symbol, &ticket.account, ticket.side)
                && same_lots
                && other.rival.is_none()
                && !self.is_waiting(other)
        };
        self.working()
            .filter(|order| Some(order.id) != except && competes(&order.ticket))
            .fold(Decimal::ZERO, |sum, order| sum.saturating_add(order.remaining()))
    }
}

pub(super) fn in_range(number: Decimal) -> bool {
    number > Decimal::ZERO && number <= Decimal::from(LARGEST)
}
