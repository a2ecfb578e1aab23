//! Who calls, and what they can be told.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::stream::Carries;
use crate::{Fault, Lane, Receipt};

/// The most characters in a service's name.
const NAME_LIMIT: usize = 64;

/// Who is calling.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Caller {
    /// The service's name. All callers without one count as one service.
    pub service: Option<Arc<str>>,
    /// The `Idempotency-Key` of a write.
    pub key: Option<String>,
}

impl Caller {
    /// A named service. The name is trimmed and cut to 64 characters, and control characters are
    /// removed.
    pub fn named(name: &str) -> Self {
        let name: String =
            name.trim().chars().filter(|c| !c.is_control()).take(NAME_LIMIT).collect();
        Self { service: (!name.is_empty()).then(|| name.into()), key: None }
    }

    /// The same caller with an idempotency key.
    pub fn with_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }
}

/// A write that the broker accepted.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Accepted {
    /// Its id in the journal, for `mamori orders show`.
    pub id: String,
    /// How the answer was obtained.
    pub outcome: Outcome,
    /// The broker's answer.
    pub receipt: Receipt,
}

/// How a caller came by a success.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The broker answered this request.
    Answered,
    /// The reply was lost, and the order was found.
    Recovered,
    /// This request repeated an earlier one, and gets its outcome.
    Replayed,
}

/// Why a guarded call has no result.
#[derive(Clone, Debug, PartialEq, Hash, thiserror::Error)]
pub enum CallError {
    /// mamori did not send it.
    #[error("not sent: {0}")]
    Refused(Refusal),
    /// It failed or was rejected. A write that ends so was not carried out, except in observe
    /// mode, where the fault's `delivery` tells.
    #[error("{0}")]
    Failed(Box<Fault>),
    /// The write may have been carried out.
    #[error("the outcome is unknown, so the order may be live; see `mamori orders show {id}`")]
    Unknown {
        /// Its id in the journal.
        id: String,
    },
    /// The idempotency key belongs to a different order, or to one that ended with nothing filled.
    #[error(
        "this Idempotency-Key belongs to a different order, or to one that ended unfilled; \
         use a new key for a new order, and see `mamori orders show {id}`"
    )]
    Conflict {
        /// The other order's id in the journal.
        id: String,
    },
}

impl From<Fault> for CallError {
    fn from(fault: Fault) -> Self {
        Self::Failed(Box::new(fault))
    }
}

impl From<Refusal> for CallError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// Why mamori did not send a call.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Refusal {
    /// The breaker is open. It holds the last fault, in words.
    #[error("the circuit is open after {0}")]
    CircuitOpen(String),
    /// The broker is in safe state.
    #[error("entries are paused: {0}")]
    SafeState(Hazard),
    /// No slot in the rate limit came in time.
    #[error("the broker's rate limit has no slot in time")]
    RateLimit,
    /// Too many calls are in flight or waiting.
    #[error("too many calls to this broker are in progress")]
    Busy,
    /// `send_within` ran out, or the machine slept.
    #[error("it could not be sent in time")]
    TooLate,
    /// The guard is stopping, or has stopped.
    #[error("mamori is stopping")]
    Stopping,
    /// The caller hung up first.
    #[error("the caller hung up before it was sent")]
    HungUp,
    /// The order with this journal id, on the same symbol and side, is unsettled.
    #[error(
        "an earlier order on this symbol and side is unsettled, so this one could double it; \
         send the earlier one again to get its outcome, or see `mamori orders show {0}`"
    )]
    Unsettled(String),
    /// With the unknown exit that has this journal id, it could close too much.
    #[error(
        "an earlier exit may be live, and with it this one could close too much; \
         read the position and send what is left to close, or see `mamori orders show {0}`"
    )]
    CouldOverclose(String),
    /// The order with this journal id was today's entry.
    #[error("once_per_day: this symbol and side had its entry; see `mamori orders show {0}`")]
    OncePerDay(String),
    /// Another daemon had taken a related order first, so the request was judged afresh.
    #[error("another machine had taken a related order first, so it was judged afresh")]
    Raced,
    /// The request itself is at fault.
    #[error("{0}")]
    Invalid(String),
}

/// Why a broker is in safe state, for everyone or for one service.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Hazard {
    /// A person halted it, for this reason.
    Halted(String),
    /// The journal cannot be written.
    Journal,
    /// A lane is down after this fault, in words.
    LaneDown(Lane, String),
    /// This canary has stopped moving.
    Frozen(String),
    /// Exits keep ending with no outcome.
    ExitsInDoubt,
    /// A person halted this service alone.
    ServiceHalted {
        /// Its name.
        service: String,
        /// Why.
        reason: String,
    },
    /// This service has used up its `max_entries`.
    EntryLimit {
        /// How many it may send.
        entries: u32,
        /// In how long.
        per: Duration,
    },
    /// A feed that this service listens to is down.
    FeedDown {
        /// Its name.
        feed: String,
        /// What it is for.
        carries: Carries,
    },
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Halted(reason) => write!(f, "halted ({reason}); `mamori resume` lifts it"),
            Self::Journal => write!(f, "the journal cannot be written"),
            Self::LaneDown(lane, fault) => write!(f, "calls for the {lane} are failing ({fault})"),
            Self::Frozen(canary) => write!(f, "market data is frozen: {canary} has stopped moving"),
            Self::FeedDown { feed, .. } => {
                write!(f, "the {feed} feed, which this service listens to, is down")
            }
            Self::ExitsInDoubt => write!(f, "exits keep going unanswered"),
            Self::ServiceHalted { service, reason } => {
                write!(
                    f,
                    "{service} is halted ({reason}); `mamori resume --service {service}` lifts it"
                )
            }
            Self::EntryLimit { entries, per } => {
                write!(f, "this service has used up its max_entries, {entries} in {per:?}")
            }
        }
    }
}
