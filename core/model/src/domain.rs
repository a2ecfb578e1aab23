//! Quotes, positions and orders, the same for every broker. Money and quantities are decimals.

use std::fmt;

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

/// Buying or selling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Side {
    /// Buying.
    Buy,
    /// Selling.
    Sell,
}

impl Side {
    /// The other side.
    pub fn opposite(self) -> Self {
        match self {
            Self::Buy => Self::Sell,
            Self::Sell => Self::Buy,
        }
    }

    /// `quantity` as a change of position: negative for a sale.
    pub fn signed(self, quantity: Decimal) -> Decimal {
        match self {
            Self::Buy => quantity,
            Self::Sell => -quantity,
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What an order does to exposure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    /// Opens or adds to a position: an entry.
    Open,
    /// Reduces a position: an exit.
    Close,
}

/// How an order is priced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum OrderType {
    /// At once, at the going price.
    Market,
    /// At `limit_price` or better.
    Limit,
    /// When the market reaches `stop_price`; with a `limit_price` too, as a limit order.
    Stop,
}

/// A symbol's latest prices. A price that the broker does not have is `None`, never zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Quote {
    /// The best price that a buyer offers.
    pub bid: Option<Decimal>,
    /// The best price that a seller asks.
    pub ask: Option<Decimal>,
    /// The price of the last trade.
    pub last: Option<Decimal>,
    /// The broker's time for these prices.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, format = DateTime))]
    pub time: Option<Timestamp>,
}

/// An account's money.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Balance {
    /// The currency of the amounts, such as `USD`.
    pub currency: String,
    /// What can be spent on new positions.
    pub buying_power: Decimal,
    /// Cash, if the broker reports it.
    pub cash: Option<Decimal>,
    /// Cash plus positions, if the broker reports it.
    pub equity: Option<Decimal>,
}

/// Something held.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Position {
    /// What is held.
    pub symbol: String,
    /// How much: negative for a short.
    pub quantity: Decimal,
    /// The average price paid.
    pub average_price: Option<Decimal>,
    /// The sub-account, where the broker keeps several apart.
    pub account: Option<String>,
    /// The broker's id, where a close can name one position.
    pub id: Option<String>,
}

/// What a list of positions covers. Whatever it covers and leaves out is not held.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Coverage {
    /// Everything that is held.
    All,
    /// This symbol.
    Symbol(String),
    /// Only the symbols that it lists, in the sub-accounts that it lists them in.
    Listed,
}

/// Where an order stands at the broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
pub enum OrderStatus {
    /// Received or working, with nothing filled. A status that the adapter does not know is this.
    #[default]
    Open,
    /// Some of it has traded, whether or not the rest is still working.
    PartlyFilled,
    /// All of it has traded.
    Filled,
    /// Cancelled or replaced, with nothing filled. While that is only pending, it is still open.
    Cancelled,
    /// Expired with nothing filled.
    Expired,
    /// Turned down after it was received.
    Rejected,
}

impl OrderStatus {
    /// Whether it ended without trading.
    pub fn is_void(self) -> bool {
        matches!(self, Self::Cancelled | Self::Expired | Self::Rejected)
    }
}

/// An order as the broker lists it.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Order {
    /// The broker's id.
    pub id: String,
    /// The client id, if it has one.
    pub client_id: Option<String>,
    /// What it trades, spelled as in [`Position::symbol`].
    pub symbol: String,
    /// The sub-account, as in [`Position::account`].
    pub account: Option<String>,
    /// Buying or selling.
    pub side: Side,
    /// How much, unless it was sized in money.
    pub quantity: Option<Decimal>,
    /// How much has traded.
    pub filled: Decimal,
    /// Its limit.
    pub limit_price: Option<Decimal>,
    /// Its trigger.
    pub stop_price: Option<Decimal>,
    /// Where it stands.
    pub status: OrderStatus,
}

/// An order to place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct OrderRequest {
    /// What to trade, as the broker spells it.
    pub symbol: String,
    /// Buying or selling.
    pub side: Side,
    /// Whether it is an entry or an exit.
    pub effect: Effect,
    /// How much.
    pub quantity: Decimal,
    /// How it is priced.
    #[serde(rename = "type")]
    pub order_type: OrderType,
    /// The limit of a limit or stop-limit order.
    pub limit_price: Option<Decimal>,
    /// The trigger of a stop order.
    pub stop_price: Option<Decimal>,
    /// A protective stop for the broker to hold. Refused where it cannot.
    pub stop_loss: Option<Decimal>,
    /// A profit target for the broker to hold. Refused where it cannot.
    pub take_profit: Option<Decimal>,
    /// Fields that only this broker has.
    #[serde(default)]
    #[cfg_attr(feature = "openapi", schema(value_type = Object))]
    pub options: serde_json::Map<String, serde_json::Value>,
}

impl OrderRequest {
    /// A market order.
    pub fn market(effect: Effect, side: Side, symbol: &str, quantity: impl Into<Decimal>) -> Self {
        Self {
            symbol: symbol.to_owned(),
            side,
            effect,
            quantity: quantity.into(),
            order_type: OrderType::Market,
            limit_price: None,
            stop_price: None,
            stop_loss: None,
            take_profit: None,
            options: serde_json::Map::new(),
        }
    }

    /// Makes it a limit order.
    pub fn limit(self, price: impl Into<Decimal>) -> Self {
        Self { order_type: OrderType::Limit, limit_price: Some(price.into()), ..self }
    }

    /// Makes it a stop order.
    pub fn stop(self, trigger: impl Into<Decimal>) -> Self {
        Self { order_type: OrderType::Stop, stop_price: Some(trigger.into()), ..self }
    }

    /// Why no broker could take it, if it is invalid.
    pub fn flaw(&self) -> Option<&'static str> {
        let prices = [self.limit_price, self.stop_price, self.stop_loss, self.take_profit];
        if self.symbol.trim().is_empty() {
            return Some("`symbol` is empty");
        }
        if self.quantity <= Decimal::ZERO {
            return Some("`quantity` must be above zero");
        }
        if prices.into_iter().flatten().any(|price| price <= Decimal::ZERO) {
            return Some("prices must be above zero");
        }
        match (self.order_type, self.limit_price, self.stop_price) {
            (OrderType::Market, None, None)
            | (OrderType::Limit, Some(_), None)
            | (OrderType::Stop, _, Some(_)) => None,
            (OrderType::Market, ..) => {
                Some("a market order takes no `limit_price` or `stop_price`")
            }
            (OrderType::Limit, ..) => {
                Some("a limit order needs `limit_price`, and no `stop_price`")
            }
            (OrderType::Stop, ..) => Some("a stop order needs `stop_price`"),
        }
    }
}
