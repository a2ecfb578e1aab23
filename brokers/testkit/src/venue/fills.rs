//! The trades that orders have made.

use jiff::Timestamp;
use mamori_core::{Decimal, Side};

/// One trade of an order.
#[derive(Clone, Debug, PartialEq)]
pub struct Fill {
    /// Its number, from 1.
    pub id: u64,
    /// The order's number.
    pub order: u64,
    /// What was traded.
    pub symbol: String,
    /// Bought or sold.
    pub side: Side,
    /// How much this trade was for.
    pub quantity: Decimal,
    /// Its price.
    pub price: Decimal,
    /// How much of the order had traded, this included.
    pub traded: Decimal,
    /// How much of the order was left.
    pub remaining: Decimal,
    /// The net position in the symbol afterwards.
    pub position: Decimal,
    /// When it happened.
    pub at: Timestamp,
    /// When the broker's lists begin to show it.
    pub visible_at: Timestamp,
}
