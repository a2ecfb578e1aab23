//! The market and the account behind every simulator.

mod events;
mod fills;
mod holdings;
mod interval;
mod matching;
mod order;
mod prices;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::{Decimal, OrderStatus, Quote, Side};

pub use self::events::{Change, OrderEvent};
pub use self::fills::Fill;
pub use self::holdings::Holding;
use self::holdings::Holdings;
pub use self::interval::Interval;
use self::matching::in_range;
pub use self::order::{Booking, Denial, PartialFill, Placed, Ticket};
pub use self::prices::{Candle, Listing};

/// The most symbols whose prices can be set.
const LISTING_LIMIT: usize = 10_000;

/// Prices, orders and holdings. An order fills as soon as the price allows, and whole unless
/// [`partial_fill`](Self::partial_fill) was set.
///
/// `visible_…` methods give what the broker's lists show, and the others give the truth.
#[derive(Clone, Debug, Default)]
pub struct Venue {
    /// The account's money. Fills move it, and it is the simulator that refuses to overspend.
    pub cash: Decimal,
    /// While the market is closed, orders rest and nothing fills.
    pub closed: bool,
    /// When prices stopped moving, if they have.
    pub frozen_at: Option<Timestamp>,
    /// How long ago the call in hand arrived: zero, unless it was slow to be accepted.
    pub queued: Duration,
    /// How the next order is to fill, if not whole.
    pub partial_fill: Option<PartialFill>,
    /// Whether the broker deals every order whole, so that `partial_fill` does nothing.
    pub fills_whole: bool,
    /// Gives a price to a symbol that is not listed, if the broker would know it.
    pub unlisted: Option<fn(&str) -> Option<Listing>>,
    /// How long the call in hand stays out of the lists.
    pub(crate) lag: Duration,
    listings: BTreeMap<String, Listing>,
    orders: BTreeMap<u64, Placed>,
    working: BTreeSet<u64>,
    /// The working stop orders whose price has been reached.
    triggered: BTreeSet<u64>,
    holdings: Holdings,
    /// The working orders that fill in two steps.
    partial_fills: BTreeMap<u64, PartialFill>,
    /// Each symbol's holdings before a late fill, and until when they are shown.
    stale: BTreeMap<String, (Vec<Holding>, Timestamp)>,
    /// What the lists show while any symbol is stale.
    shown: Vec<Holding>,
    fills: VecDeque<Fill>,
    events: VecDeque<OrderEvent>,
    /// When each quiet symbol last traded.
    quiet: BTreeMap<String, Timestamp>,
    /// The time up to which orders have been matched.
    matched_to: Timestamp,
    placed: u64,
    revision: u64,
}

impl Venue {
    /// Lists a symbol. Its bid swings between `price` and five ticks more, a tick below its ask.
    pub fn list(&mut self, symbol: &str, price: Decimal, tick: Decimal) {
        self.listings.insert(symbol.to_owned(), Listing::new(price, tick));
    }

    /// Every listed symbol.
    pub fn symbols(&self) -> impl Iterator<Item = &str> {
        self.listings.keys().map(String::as_str)
    }

    /// Whether a symbol is listed, or is priced by [`unlisted`](Self::unlisted).
    pub fn knows(&self, symbol: &str) -> bool {
        self.listing(symbol).is_some()
    }

    /// Moves a symbol's price, which may set off resting orders. Its history stays as it was.
    pub fn set_price(&mut self, symbol: &str, price: Decimal) -> Result<(), Denial> {
        let mut listing = self.listing(symbol).ok_or(Denial::UnknownSymbol)?.into_owned();
        if !in_range(price) {
            return Err(Denial::BadPrice);
        }
        if self.listings.len() >= LISTING_LIMIT && !self.listings.contains_key(symbol) {
            return Err(Denial::Full);
        }
        listing.move_to(self.matched_to, price);
        self.listings.insert(symbol.to_owned(), listing);
        Ok(())
    }

    /// A symbol's prices, with every field set.
    pub fn quote(&self, now: Timestamp, symbol: &str) -> Option<Quote> {
        let stopped_at = self.quiet.get(symbol).copied().or(self.frozen_at);
        Some(self.listing(symbol)?.quote(stopped_at.unwrap_or(now)))
    }

    /// The same, unless the symbol is [quiet](Self::quiet), and so has nothing for a stream.
    pub fn live_quote(&self, now: Timestamp, symbol: &str) -> Option<Quote> {
        self.quote(now, symbol).filter(|_| !self.quiet.contains_key(symbol))
    }

    /// Stops one symbol's prices at a time, or with `None` lets them move again.
    pub fn quiet(&mut self, symbol: &str, since: Option<Timestamp>) {
        self.quiet.remove(symbol);
        if self.quiet.len() < LISTING_LIMIT {
            self.quiet.extend(since.map(|since| (symbol.to_owned(), since)));
        }
    }

    /// A symbol's prices at an earlier time.
    pub fn past_quote(&self, time: Timestamp, symbol: &str) -> Option<Quote> {
        Some(self.listing(symbol)?.past_quote(time))
    }

    /// A symbol's bids in as much of a period as has passed. `None` if it has not begun.
    pub fn candle(
        &self,
        now: Timestamp,
        symbol: &str,
        period: &Range<Timestamp>,
    ) -> Option<Candle> {
        let end = period.end.as_second().min(now.as_second() + 1);
        self.listing(symbol)?.candle(period.start.as_second()..end)
    }

    fn listing(&self, symbol: &str) -> Option<Cow<'_, Listing>> {
        let listed = self.listings.get(symbol).map(Cow::Borrowed);
        listed.or_else(|| self.unlisted?(symbol).map(Cow::Owned))
    }

    /// The price at which a market order would fill.
    pub fn price(&self, now: Timestamp, symbol: &str, side: Side) -> Option<Decimal> {
        let quote = self.quote(now, symbol)?;
        if side == Side::Buy { quote.ask } else { quote.bid }
    }

    /// Whether it would take an order.
    pub fn check(&self, ticket: &Ticket) -> Result<(), Denial> {
        self.judge(ticket, None)
    }

    /// Takes an order, fills it if it can, and returns it as it then stands.
    pub fn place(&mut self, now: Timestamp, ticket: Ticket) -> Result<Placed, Denial> {
        self.check(&ticket)?;
        let id = self.enter(now, ticket);
        self.settled(now, id)
    }

    /// Cancels a working order for a new one, which takes over its ties to others.
    pub fn replace(&mut self, now: Timestamp, old: u64, ticket: Ticket) -> Result<Placed, Denial> {
        self.working_order(old)?;
        self.judge(&ticket, Some(old))?;
        let new = self.enter(now, ticket);
        for Placed { ticket, .. } in self.orders.values_mut() {
            for tie in [&mut ticket.after, &mut ticket.rival].into_iter().flatten() {
                *tie = if *tie == old { new } else { *tie };
            }
        }
        self.update(now, old, |order| (order.replaced_by, order.ticket.rival) = (Some(new), None));
        self.end(now, old, OrderStatus::Cancelled);
        self.settled(now, new)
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
        self.judge(&ticket, Some(id))?;
        self.update(now, id, |order| order.ticket = ticket);
        self.record_event(id, Change::Amended);
        self.settled(now, id)
    }

    /// Cancels a working order, and those that are tied to it.
    pub fn cancel(&mut self, now: Timestamp, id: u64) -> Result<Placed, Denial> {
        self.working_order(id)?;
        self.end(now, id, OrderStatus::Cancelled);
        self.settled(now, id)
    }

    /// Turns down a working order, as an exchange does after the broker has accepted it.
    pub fn reject(&mut self, now: Timestamp, id: u64) -> Result<Placed, Denial> {
        self.working_order(id)?;
        self.end(now, id, OrderStatus::Rejected);
        self.settled(now, id)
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
        self.check(&ticket)?;
        let price = self.price(now, symbol, side).ok_or(Denial::UnknownSymbol)?;
        self.holdings.book(now, &ticket, price);
        self.refresh_shown(now);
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

    /// The last 10,000 fills, oldest first.
    pub fn fills(&self) -> impl DoubleEndedIterator<Item = &Fill> {
        self.fills.iter()
    }

    /// Everything held, oldest first.
    pub fn holdings(&self) -> &[Holding] {
        &self.holdings.lots
    }

    /// The holdings that the broker's lists show.
    pub fn visible_holdings(&self, now: Timestamp) -> &[Holding] {
        let is_stale = self.stale.values().any(|&(_, until)| now < until);
        if is_stale { &self.shown } else { self.holdings() }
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
}
