//! Positions as last known, and whether each has a stop at the broker.

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::{Order, Side};

/// What one broker's account held when it was last read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Holdings {
    /// When it was read.
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub at: Timestamp,
    /// Whether an order has gone out since, so that it may have changed.
    pub orders_since: bool,
    /// What is held, the least protected first.
    pub positions: Vec<Holding>,
}

/// All that is held of one symbol, on one side, in one sub-account.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Holding {
    /// What is held.
    pub symbol: String,
    /// The sub-account, where the broker keeps several apart.
    pub account: Option<String>,
    /// How much: negative for a short.
    pub quantity: Decimal,
    /// Whether a stop at the broker would close it.
    pub stop: StopCover,
    /// How much of it the stops that mamori can see would close. It is never negative.
    pub covered: Decimal,
    /// The triggers of those stops, as far as they are known, lowest first.
    pub stop_prices: Vec<Decimal>,
}

/// How much of a position has a stop at the broker. The least protected sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
pub enum StopCover {
    /// The broker lists no stop for it.
    None,
    /// Its stops would close only part of it.
    Partial,
    /// It may have a stop that mamori cannot see.
    Unknown,
    /// Its stops would close all of it.
    Covered,
}

/// A stop that works at the broker, or something that may be one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    /// The broker's id of its order, if that is listed.
    pub order_id: Option<String>,
    /// What it trades, spelled as in [`Position::symbol`](crate::Position::symbol).
    pub symbol: String,
    /// The sub-account, if the broker names one.
    pub account: Option<String>,
    /// Buying or selling.
    pub side: Side,
    /// How much of it has yet to trade, if that is known.
    pub quantity: Option<Decimal>,
    /// Its trigger, if that is listed.
    pub trigger: Option<Decimal>,
    /// Whether it is surely a stop. If not, its position's stop is "not known".
    pub certain: bool,
}

impl Stop {
    /// A working order that is a stop.
    pub fn of(order: Order) -> Self {
        Self {
            order_id: Some(order.id),
            symbol: order.symbol,
            account: order.account,
            side: order.side,
            quantity: order.quantity.map(|all| all.saturating_sub(order.filled)),
            trigger: order.stop_price,
            certain: true,
        }
    }

    /// The orders among these working ones that have a trigger.
    pub fn among(working: Vec<Order>) -> Vec<Self> {
        working.into_iter().filter(|order| order.stop_price.is_some()).map(Self::of).collect()
    }

    /// A working order that may be a stop, or may hide one.
    pub fn suspected(order: Order) -> Self {
        Self { certain: false, ..Self::of(order) }
    }
}
