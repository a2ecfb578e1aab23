//! A row of a broker's list of orders, in terms that no broker owns.

use jiff::Timestamp;
use mamori_model::{Price, Stage};

use crate::transport::Verbatim;
use crate::{Decimal, Effect, Order, OrderStatus, Receipt, Side};

/// Where a listed order stands, whatever part of it has filled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It can fill. A state that the adapter does not know is this.
    #[default]
    Working,
    /// The broker has taken a cancel of it, and it can still fill.
    Cancelling,
    /// All of it has traded.
    Filled,
    /// A cancel has ended it.
    Cancelled,
    /// Another order has taken its place.
    Replaced,
    /// Its time ran out.
    Expired,
    /// It was turned down after it was received.
    Rejected,
    /// The broker itself does not know yet whether it was placed.
    InDoubt,
}

impl State {
    /// Whether the order can still fill.
    pub fn is_working(self) -> bool {
        matches!(self, Self::Working | Self::Cancelling | Self::InDoubt)
    }

    /// Whether a cancel has reached the order, even if it has not ended it yet.
    pub fn is_cancelled(self) -> bool {
        matches!(self, Self::Cancelling | Self::Cancelled)
    }
}

/// An order as the broker lists it. Leave out what the broker does not say: but for `client_id`,
/// a field that is `None` never keeps the [`Matcher`](super::Matcher) from choosing it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listed {
    /// The broker's id, as a cancel names it.
    pub id: String,
    /// The client id that it was sent with.
    pub client_id: Option<String>,
    /// What it trades, spelled as in [`Intent::symbol`](crate::Intent::symbol).
    pub symbol: Option<String>,
    /// The sub-account, as in [`Intent::account`](crate::Intent::account).
    pub account: Option<String>,
    /// Buying or selling.
    pub side: Option<Side>,
    /// Whether it opens or closes.
    pub effect: Option<Effect>,
    /// How much was ordered.
    pub quantity: Option<Decimal>,
    /// How much has traded.
    pub filled: Option<Decimal>,
    /// Whether it is a market order.
    pub at_market: bool,
    /// Its limit.
    pub limit_price: Option<Decimal>,
    /// Its trigger.
    pub stop_price: Option<Decimal>,
    /// When the broker received it, by the broker's clock.
    pub created: Option<Timestamp>,
    /// Where it stands.
    pub state: State,
    /// How far it has got, if it is working.
    pub stage: Stage,
}

impl Listed {
    /// Its status. Any fill counts for more than how the rest ended.
    pub fn status(&self) -> OrderStatus {
        match self.state {
            State::Filled => OrderStatus::Filled,
            _ if self.filled.is_some_and(|filled| !filled.is_zero()) => OrderStatus::PartlyFilled,
            State::Cancelled | State::Replaced => OrderStatus::Cancelled,
            State::Expired => OrderStatus::Expired,
            State::Rejected => OrderStatus::Rejected,
            State::Working | State::Cancelling | State::InDoubt => OrderStatus::Open,
        }
    }

    /// Its limit, or else its trigger.
    pub fn price(&self) -> Option<Price> {
        if self.at_market {
            return Some(Price::Market);
        }
        self.limit_price.or(self.stop_price).map(|price| Price::At(price.normalize()))
    }

    /// The receipt for placing it. `reply` is what the broker answers to such an order.
    pub fn receipt(&self, reply: Verbatim) -> Receipt {
        let status = self.status();
        Receipt {
            order_id: Some(self.id.clone()),
            status,
            filled: self.filled.map(|filled| filled.normalize()),
            rest_ended: status == OrderStatus::PartlyFilled && !self.state.is_working(),
            stage: self.stage,
            price: self.price(),
            reply,
        }
    }

    /// It as a row of the typed API's list, if it is working and has a symbol and a side.
    pub fn working(self) -> Option<Order> {
        if !self.state.is_working() {
            return None;
        }
        Some(Order {
            status: self.status(),
            id: self.id,
            client_id: self.client_id,
            symbol: self.symbol?,
            account: self.account,
            side: self.side?,
            quantity: self.quantity,
            filled: self.filled.unwrap_or_default(),
            limit_price: self.limit_price,
            stop_price: self.stop_price,
        })
    }
}
