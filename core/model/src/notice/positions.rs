//! The positions that an outage's notice lists.

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::holdings::{Holdings, StopCover};

/// The most positions that a notice lists. The least protected come first.
const MOST_LISTED: usize = 500;

/// What one broker's account held when it was last read. It has no price.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PositionsNote {
    /// When it was read.
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub at: Timestamp,
    /// Whether an order has gone out since, so that it may have changed.
    pub orders_since: bool,
    /// The stop of the least protected position; nothing if none is held.
    pub worst: Option<StopCover>,
    /// The positions, unless the broker's terms keep them on this machine.
    pub held: Option<Vec<PositionNote>>,
}

/// One position, as a notice names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PositionNote {
    /// What is held.
    pub symbol: String,
    /// How much: negative for a short.
    pub quantity: Decimal,
    /// Whether a stop at the broker would close it.
    pub stop: StopCover,
}

impl PositionsNote {
    /// What a notice may say of `holdings`.
    pub fn of(holdings: &Holdings) -> Self {
        let held = holdings.positions.iter().take(MOST_LISTED).map(|position| PositionNote {
            symbol: position.symbol.clone(),
            quantity: position.quantity,
            stop: position.stop,
        });
        Self {
            at: holdings.at,
            orders_since: holdings.orders_since,
            worst: holdings.positions.iter().map(|position| position.stop).min(),
            held: Some(held.collect()),
        }
    }

    /// Whether something is held that is not known to have a stop at the broker for all of it.
    pub fn lacks_a_stop(&self) -> bool {
        self.worst.is_some_and(|stop| stop != StopCover::Covered)
    }
}
