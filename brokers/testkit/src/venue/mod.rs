//! The market and the account behind every simulator.

mod holdings;
mod order;
mod prices;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::after;
use mamori_core::{Decimal, OrderStatus, Quote, Side};

pub use self::holdings::Holding;
use self::holdings::Holdings;
pub use self::order::{Booking, Denial, Placed, Ticket};
use self::prices::Listing;

/// The most orders that are remembered. The oldest finished one makes way.
const ORDER_LIMIT: usize = 10_000;
/// The most working orders, and the most holdings.
const OPEN_LIMIT: usize = 1_000;
/// The largest price or quantity.
const LARGEST: i64 = 1_000_000_000_000;

/// Prices, orders and holdings. An order fills whole, as soon as the price allows.
///
/// `visible_…` methods give what the broker's lists show, and the others give the truth.
#[derive(Debug, Default)]
pub struct Venue {
    /// The account's money. Fills move it, and it is the simulator that refuses to overspend.
    pub cash: Decimal,
    /// While the market is closed, orders rest and nothing fills.
    pub closed: bool,
    /// When prices stopped moving, if they have.
    pub frozen_at: Option<Timestamp>,
    /// How long the call in hand stays out of the lists.
    pub(crate) lag: Duration,
    listings: BTreeMap<String, Listing>,
    orders: BTreeMap<u64, Placed>,
    working: BTreeSet<u64>,
    /// The working stop orders whose price has been reached.
    triggered: BTreeSet<u64>,
    holdings: Holdings,
    /// The holdings before a late fill, and until when they are shown.
    stale: Option<(Vec<Holding>, Timestamp)>,
    placed: u64,
    revision: u64,
}

impl Venue {
    /// Lists a symbol. Its bid swings between `price` and five ticks more, a tick below its ask.
    pub fn list(&mut self, symbol: &str, price: Decimal, tick: Decimal) {
        self.listings.insert(symbol.to_owned(), Listing { base: price, tick });
    }

    /// Every listed symbol.
    pub fn symbols(&self) -> impl Iterator<Item = &str> {
        self.listings.keys().map(String::as_str)
    }

    /// Moves a symbol's price, which may set off resting orders.
    pub fn set_price(&mut self, symbol: &str, price: Decimal) -> Result<(), Denial> {
        let listing = self.listings.get_mut(symbol).ok_or(Denial::UnknownSymbol)?;
        listing.base = Some(price).filter(|&price| in_range(price)).ok_or(Denial::BadPrice)?;
        Ok(())
    }

    /// A listed symbol's prices, with every field set.
    pub fn quote(&self, now: Timestamp, symbol: &str) -> Option<Quote> {
        Some(self.listings.get(symbol)?.quote(self.frozen_at.unwrap_or(now)))
    }

    /// The price at which a market order would fill.
    pub fn price(&self, now: Timestamp, symbol: &str, side: Side) -> Option<Decimal> {
        let quote = self.quote(now, symbol)?;
        if side == Side::Buy { quote.ask } else { quote.bid }
    }

    /// Takes an order, fills it if it can, and returns it as it then stands.
    pub fn place(&mut self, now: Timestamp, ticket: Ticket) -> Result<Placed, Denial> {
        self.check(&ticket, None)?;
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
            fill_price: None,
            holding: None,
            placed_at: now,
            updated_at: now,
            visible_at: after(now, self.lag),
            revision: self.revision,
        };
        self.orders.insert(id, order);
        self.working.insert(id);
        self.advance(now);
        self.order(id).cloned().ok_or(Denial::UnknownOrder)
    }

    /// Changes a working order in place.
    pub fn amend(
        &mut self,
        now: Timestamp,
        id: u64,
        change: impl FnOnce(&mut Ticket),
    ) -> Result<Placed, Denial> {
        let mut ticket = self.working_order(id)?.ticket.clone();
        change(&mut ticket);
        self.check(&ticket, Some(id))?;
        self.update(now, id, |order| order.ticket = ticket);
        self.advance(now);
        self.order(id).cloned().ok_or(Denial::UnknownOrder)
    }

    /// Cancels a working order, and those that are tied to it.
    pub fn cancel(&mut self, now: Timestamp, id: u64) -> Result<Placed, Denial> {
        self.working_order(id)?;
        self.end(now, id, OrderStatus::Cancelled);
        self.order(id).cloned().ok_or(Denial::UnknownOrder)
    }

    /// Adds to the holdings with no order and at no cost. A negative `quantity` is a short.
    pub fn seed(
        &mut self,
        now: Timestamp,
        symbol: &str,
        account: Option<&str>,
        quantity: Decimal,
    ) -> Result<(), Denial> {
        let side = if quantity < Decimal::ZERO { Side::Sell } else { Side::Buy };
        let account = account.map(str::to_owned);
        let ticket = Ticket { account, ..Ticket::market(symbol, side, quantity.abs()) };
        self.check(&ticket, None)?;
        let price = self.price(now, symbol, side).ok_or(Denial::UnknownSymbol)?;
        self.holdings.book(now, &ticket, price);
        Ok(())
    }

    /// How many orders it has ever taken.
    pub fn placed(&self) -> u64 {
        self.placed
    }

    /// One order.
    pub fn order(&self, id: u64) -> Option<&Placed> {
        self.orders.get(&id)
    }

    /// The latest order with this client id.
    pub fn named(&self, client_id: &str) -> Option<&Placed> {
        self.orders().rfind(|order| order.ticket.client_id.as_deref() == Some(client_id))
    }

    /// The last 10,000 orders, oldest first.
    pub fn orders(&self) -> impl DoubleEndedIterator<Item = &Placed> {
        self.orders.values()
    }

    /// The orders that can still fill, oldest first.
    pub fn working(&self) -> impl DoubleEndedIterator<Item = &Placed> {
        self.working.iter().filter_map(|&id| self.order(id))
    }

    /// The orders that the broker's lists show, oldest first.
    pub fn visible_orders(&self, now: Timestamp) -> impl DoubleEndedIterator<Item = &Placed> {
        self.orders().filter(move |order| order.visible_at <= now)
    }

    /// Whether an order is waiting for the one that it comes [`after`](Ticket::after).
    pub fn is_waiting(&self, ticket: &Ticket) -> bool {
        ticket.after.is_some_and(|id| self.working.contains(&id))
    }

    /// A number that grows with every change to an order.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The orders that have changed since that [`revision`](Self::revision), for pushes.
    pub fn changed_since(&self, revision: u64) -> impl Iterator<Item = &Placed> {
        let searched = if revision < self.revision { usize::MAX } else { 0 };
        self.orders().take(searched).filter(move |order| order.revision > revision)
    }

    /// Everything held, oldest first.
    pub fn holdings(&self) -> &[Holding] {
        &self.holdings.lots
    }

    /// The holdings that the broker's lists show.
    pub fn visible_holdings(&self, now: Timestamp) -> &[Holding] {
        match &self.stale {
            Some((holdings, until)) if now < *until => holdings,
            _ => self.holdings(),
        }
    }

    /// The net position in a symbol, over all sub-accounts.
    pub fn position(&self, symbol: &str) -> Decimal {
        let lots = self.holdings().iter().filter(|lot| lot.symbol == symbol);
        lots.fold(Decimal::ZERO, |sum, lot| sum.saturating_add(lot.quantity))
    }

    /// How much of the holdings that `ticket` would close is spoken for by working closes.
    /// A pair of rivals counts once.
    pub fn reserved(&self, ticket: &Ticket) -> Decimal {
        self.reserved_but_for(ticket, None)
    }

    /// Fills the working orders that the prices at `now` allow.
    pub(crate) fn advance(&mut self, now: Timestamp) {
        if !self.closed {
            for id in self.working.clone() {
                self.try_to_fill(now, id);
            }
        }
    }

    fn try_to_fill(&mut self, now: Timestamp, id: u64) -> Option<()> {
        let ticket = &self.working_order(id).ok()?.ticket;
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
        let ticket = ticket.clone();
        if matches!(ticket.booking, Booking::Close(_))
            && self.holdings.closable(&ticket) < ticket.quantity
        {
            self.end(now, id, OrderStatus::Rejected);
            return None;
        }

        if !self.lag.is_zero() {
            self.stale = Some((self.visible_holdings(now).to_vec(), after(now, self.lag)));
        }
        let holding = self.holdings.book(now, &ticket, price);
        let cost = ticket.side.signed(ticket.quantity.saturating_mul(price));
        self.cash = self.cash.saturating_sub(cost);
        self.update(now, id, |order| (order.fill_price, order.holding) = (Some(price), holding));
        self.end(now, id, OrderStatus::Filled);
        Some(())
    }

    fn end(&mut self, now: Timestamp, id: u64, status: OrderStatus) {
        let mut ending = vec![(id, status)];
        while let Some((id, status)) = ending.pop() {
            if !self.working.remove(&id) {
                continue;
            }
            self.triggered.remove(&id);
            self.update(now, id, |order| order.status = status);
            let rival = self.order(id).and_then(|order| order.ticket.rival);
            let tied = self.working().filter(|other| {
                let orphaned = other.ticket.after == Some(id) && status != OrderStatus::Filled;
                orphaned || other.ticket.rival == Some(id) || rival == Some(other.id)
            });
            ending.extend(tied.map(|other| (other.id, OrderStatus::Cancelled)));
        }
    }

    fn update(&mut self, now: Timestamp, id: u64, change: impl FnOnce(&mut Placed)) {
        if let Some(order) = self.orders.get_mut(&id) {
            self.revision += 1;
            change(order);
            (order.updated_at, order.revision) = (now, self.revision);
        }
    }

    fn working_order(&self, id: u64) -> Result<&Placed, Denial> {
        let order = self.order(id).ok_or(Denial::UnknownOrder)?;
        if order.is_working() { Ok(order) } else { Err(Denial::Ended(order.status)) }
    }

    /// Judges a new order, or the new form of the order `amended`.
    fn check(&self, ticket: &Ticket, amended: Option<u64>) -> Result<(), Denial> {
        if !self.listings.contains_key(&ticket.symbol) {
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

    fn reserved_but_for(&self, ticket: &Ticket, except: Option<u64>) -> Decimal {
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
            .fold(Decimal::ZERO, |sum, order| sum.saturating_add(order.ticket.quantity))
    }
}

fn in_range(number: Decimal) -> bool {
    number > Decimal::ZERO && number <= Decimal::from(LARGEST)
}
