//! Where a write stands at the broker, and the one table of how that can change.

use mamori_model::{Cause, Fault, Receipt, Refusal};
use serde::{Deserialize, Serialize};

/// Where a write stands.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OrderState {
    /// It is on its way, or about to be.
    Sending,
    /// mamori did not send it.
    Refused(Refusal),
    /// It was not accepted. After a rejection that the adapter does not know, it is watched for.
    Failed(Fault),
    /// The broker has it.
    Accepted {
        /// The broker's answer, or the order as it was last listed.
        receipt: Receipt,
        /// How that is known.
        known_by: KnownBy,
    },
    /// It may be live.
    Unknown(Fault),
    /// The search found nothing. It blocks nothing, and is watched for a day.
    Lapsed,
    /// A person says that it was not placed.
    NotPlaced,
    /// It asked for the same as another record, which stands for both.
    Repeated {
        /// That record's id.
        of: String,
    },
}

/// How it is known that the broker has an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
pub enum KnownBy {
    /// The broker answered.
    Reply,
    /// The reply was lost, and the order was found.
    Search,
    /// A person says so.
    Hand,
}

impl OrderState {
    /// The table of transitions. Nothing leads back to `Sending`, or away from `Accepted`.
    pub(super) fn may_become(&self, next: &Self) -> bool {
        use OrderState::*;
        match (self, next) {
            (Sending, Refused(_) | Failed(_) | Unknown(_) | Accepted { .. } | Repeated { .. })
            | (Unknown(_), Failed(_) | Unknown(_) | Lapsed | NotPlaced)
            | (Unknown(_) | Lapsed, Accepted { .. } | Repeated { .. })
            | (Lapsed, NotPlaced)
            | (NotPlaced | Accepted { .. }, Accepted { .. }) => true,
            (Failed(fault), Accepted { .. } | Repeated { .. }) => fault.is_unlisted(),
            _ => false,
        }
    }

    /// How much it says. Where two daemons disagree, the state that says more is the true one.
    pub(super) fn certainty(&self) -> u8 {
        match self {
            Self::Sending => 0,
            // Another daemon's copy may be what took the id.
            Self::Failed(fault) if fault.cause == Cause::DuplicateId => 1,
            // Another daemon may have sent a copy of what its own daemon never sent.
            Self::Refused(_) => 1,
            Self::Unknown(_) => 2,
            Self::Lapsed => 3,
            Self::Failed(_) | Self::NotPlaced => 4,
            Self::Repeated { .. } => 5,
            Self::Accepted { receipt, .. } if receipt.is_working() => 6,
            Self::Accepted { .. } => 7,
        }
    }

    /// Whether it is on its way or unknown.
    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Sending | Self::Unknown(_))
    }

    /// The broker's answer, if it was accepted.
    pub fn receipt(&self) -> Option<&Receipt> {
        match self {
            Self::Accepted { receipt, .. } => Some(receipt),
            _ => None,
        }
    }

    /// Its name, such as `unknown`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Sending => "sending",
            Self::Refused(_) => "refused",
            Self::Failed(fault) if fault.is_rejection() => "rejected",
            Self::Failed(_) => "failed",
            Self::Accepted { .. } => "accepted",
            Self::Unknown(_) => "unknown",
            Self::Lapsed => "lapsed",
            Self::NotPlaced => "not-placed",
            Self::Repeated { .. } => "repeated",
        }
    }

    /// Why it was refused, why it failed, how its reply was lost, or what it repeated.
    pub fn reason(&self) -> Option<String> {
        match self {
            Self::Refused(refusal) => Some(refusal.to_string()),
            Self::Failed(fault) | Self::Unknown(fault) => Some(fault.to_string()),
            Self::Repeated { of } => Some(format!("it asked for the same as {of}")),
            _ => None,
        }
    }

    /// Copies any reply out of the connection's buffer, which is many times its size.
    pub(super) fn detach(&mut self) {
        match self {
            Self::Accepted { receipt, .. } => receipt.reply.detach(),
            Self::Failed(fault) | Self::Unknown(fault) => {
                fault.reply.iter_mut().for_each(|reply| reply.detach());
            }
            _ => {}
        }
    }
}
