//! What became of an exit after the broker accepted it.

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::Side;

/// Where an exit, or an amendment of one, stands after the broker's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
pub enum ExitState {
    /// It has not yet been seen to fill or rest.
    Following,
    /// It has filled.
    Filled,
    /// It waits at the market for its price, its trigger or its auction.
    Resting,
    /// A bot or a person cancelled or replaced it.
    Withdrawn,
    /// The broker turned it down after accepting it.
    Rejected,
    /// It expired, or the broker cancelled it, before all of it had filled.
    Unfilled,
    /// The market is open, and it has neither filled nor come to rest.
    Stuck,
    /// The market is closed, and it waits for the next session.
    Queued,
    /// The broker's list does not say what became of it.
    Unlisted,
    /// An amendment did not take effect, and the order works on its old terms.
    NotMoved,
    /// An amendment did not take effect, and the order that it was to change has ended.
    Gone,
    /// A cancel failed, and the order that it was to end may still work.
    NotCancelled,
    /// It was never placed: the broker or mamori refused it, or it did not arrive.
    Failed,
}

impl ExitState {
    /// Whether it has left a position otherwise than its bot meant.
    pub fn is_trouble(self) -> bool {
        !matches!(self, Self::Following | Self::Filled | Self::Resting | Self::Withdrawn)
    }
}

/// An exit that needs a person, because its position is still open, or a cancel that failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct OpenExit {
    /// Its id in the journal.
    pub id: String,
    /// The service that sent it.
    pub service: Option<String>,
    /// What it trades; for a close of everything, what is left.
    pub symbol: Option<String>,
    /// Buying or selling.
    pub side: Option<Side>,
    /// Its size, if it states one.
    pub quantity: Option<Decimal>,
    /// Whether it is a stop, or moves or cancels one.
    pub stop: bool,
    /// A stop's trigger, if that is known.
    #[serde(default)]
    pub trigger: Option<Decimal>,
    /// What became of it.
    pub state: ExitState,
    /// Since when.
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub since: Timestamp,
}

impl OpenExit {
    /// Whether it is a stop that the broker had, and has no longer.
    pub fn is_lost_stop(&self) -> bool {
        self.stop
            && matches!(self.state, ExitState::Rejected | ExitState::Unfilled | ExitState::Gone)
    }
}
