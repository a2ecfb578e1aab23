//! What the machine is told, and what it asks for.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use mamori_model::event::Harm;
use mamori_model::notice::Topic;
use mamori_model::{
    Accepted, CallError, Caller, Delivery, Fault, Hazard, Intent, Order, Receipt, Refusal,
};

use super::deadlines::SILENCE;
use super::rules::SharedRules;
use super::{Manual, Reading, Search, Serial, StoredOrder, Tick};
use crate::queue::{Demand, Priority};

/// Names one request, for as long as its caller waits. The driver counts them up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub u64);

/// A write that has just arrived.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Write {
    /// A fresh id for the journal.
    pub id: String,
    /// Who sends it.
    pub caller: Caller,
    /// What it does.
    pub intent: Intent,
    /// Why the broker is in safe state, if it is.
    pub hazard: Option<Hazard>,
    /// The caller's client drops an answer that takes longer than this, without hanging up.
    pub answer_within: Option<Duration>,
}

/// Something that happened.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Event {
    /// A caller asks for a write.
    Request(RequestId, Box<Write>),
    /// The caller has gone without its answer.
    HungUp(RequestId),
    /// The caller has taken its [`Effect::Answer`].
    Delivered(RequestId),
    /// An [`Effect::Claim`] has ended. What it read has come before, as [`Self::Stored`].
    Claimed(RequestId, Claimed),
    /// An [`Effect::Load`] has ended, well or not. What it read has come before.
    Loaded(RequestId, Option<Hazard>),
    /// An [`Effect::Flush`] has ended, well or not. Its conflicts have come before.
    Flushed(RequestId),
    /// The store holds these.
    Stored(Vec<StoredOrder>),
    /// All that other daemons have stored so far has come as [`Self::Stored`].
    CaughtUp,
    /// An [`Effect::Save`] was not made, because another daemon had changed the record.
    Conflict {
        /// What was to be saved.
        ours: Box<StoredOrder>,
        /// What the store holds.
        theirs: Box<StoredOrder>,
    },
    /// A try has had its turn in the queue, and is on its way to the broker.
    Departed(Try),
    /// An [`Effect::Send`] has ended.
    SendEnded(Try, Box<Sent>),
    /// An [`Effect::Search`] has ended.
    Searched(Box<Searched>),
    /// Positions were read, by anyone.
    Positions(Box<Reading>),
    /// An [`Effect::ReadPositions`] has ended. If it succeeded, its reading has come before.
    PositionsEnded {
        /// Whether it succeeded.
        fresh: bool,
    },
    /// These orders were working when they were asked for, just before the positions.
    Working(Vec<Order>, Tick),
    /// A service was given this reply or stream event.
    Shown(Option<Arc<str>>, Bytes),
    /// A feed, or the read that follows an exit, says that an order stands so.
    Reported(Box<Receipt>),
    /// A feed has told of an order with this client id.
    Named(String),
    /// A person has looked at the broker for the order with this id.
    Resolved(String, Manual),
    /// A person says that nothing is owed for the order with this id.
    Released(String),
    /// The daemon with this name has died, so its open records are ours.
    OwnerDied(String),
    /// The settings have changed. Every record and request stays, and goes by the new ones.
    Reconfigured(SharedRules),
    /// The daemon is about to stop, and can wait for nothing more.
    Stopping,
    /// [`Orders::next_wake`](super::Orders::next_wake) has come.
    Timer,
}

/// Something for the driver to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Insert a new record and sync it, reading the other daemons' changes in the same step.
    Claim {
        /// Who waits for it.
        request: RequestId,
        /// The record.
        order: Box<StoredOrder>,
        /// The record that gives up the key, if it holds it.
        yielding: Option<String>,
    },
    /// Read the other daemons' changes, and the records that are named here.
    Load {
        /// Who waits for it.
        request: RequestId,
        /// Whether it goes ahead of the entries.
        exit: bool,
        /// The holder of this key, with the first record of its wish.
        key: Option<String>,
        /// The record that made the broker's order with this id.
        order_id: Option<String>,
    },
    /// Write a record behind, by compare-and-swap.
    Save {
        /// The record.
        order: Box<StoredOrder>,
        /// The revision that it replaces.
        expected: i64,
        /// Whether its state has changed, which is worth a line in the log.
        moved: bool,
    },
    /// Write what waits to be saved, now.
    Flush(RequestId),
    /// Send a request's write, unless its caller has left.
    Send(Box<Send>),
    /// Look for an order at the broker.
    Search(Box<Search>),
    /// Read the positions. One read serves everyone who waits.
    ReadPositions(Priority),
    /// Give a caller its answer.
    Answer(RequestId, Result<Accepted, CallError>),
    /// Tell a person.
    Notify(Topic),
    /// Count this against the broker's present outage.
    Affected(Option<Arc<str>>, Harm),
}

/// How a claim went.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Claimed {
    /// The record is on disk.
    Won,
    /// The record with this id holds its key.
    HeldBy(String),
    /// It may not be on disk, so an entry is refused for this reason.
    Failed(Refusal),
}

/// One try of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Try {
    /// Whose bytes it carries.
    pub request: RequestId,
    /// The record that answers for it.
    pub order: Serial,
    /// Whether an earlier try of that record may have arrived. The driver repeats only a first
    /// try, and only while it provably has not.
    pub copy: bool,
}

/// A try that is to be made.
#[derive(Clone, Debug, PartialEq)]
pub struct Send {
    /// Which it is.
    pub attempt: Try,
    /// Its place in the queue.
    pub demand: Demand,
    /// Whether it may add exposure, so that safe state and `send_within` stop it.
    pub adds: bool,
    /// The client id to put on it.
    pub client_id: Option<String>,
    /// Whether to add the broker's reduce-only flag.
    pub reduce_only: bool,
    /// Whether it is a copy that the bot would not have made: beyond those of a broker's own client,
    /// or of a request that is itself a retry. Such copies get only a part of the rate limit.
    pub is_extra: bool,
}

/// How a try ended.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Sent {
    /// The broker accepted it.
    Accepted(Receipt),
    /// It failed. The fault says whether it may have been accepted.
    Failed(Fault),
    /// It never left.
    Refused(Refusal),
}

impl Sent {
    /// A try that failed after `took`. An unlisted error that is slow to come may be a timeout
    /// inside the broker, so it proves nothing.
    pub fn failed(mut fault: Fault, took: Duration) -> Self {
        if fault.is_unlisted() && took > SILENCE {
            fault.delivery = Delivery::MaybeAccepted;
        }
        Self::Failed(fault)
    }

    /// Whether the broker may have acted on it.
    pub fn may_have_arrived(&self) -> bool {
        match self {
            Self::Accepted(_) => true,
            Self::Failed(fault) => fault.delivery == Delivery::MaybeAccepted,
            Self::Refused(_) => false,
        }
    }
}

/// How a search ended.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Searched {
    /// The record that it was for.
    pub order: Serial,
    /// The priority that it was given.
    pub priority: Priority,
    /// When the broker was asked.
    pub began: Tick,
    /// When the write can have been sent by the broker's clock, if that was worked out afresh.
    pub sent: Option<RangeInclusive<Timestamp>>,
    /// What it showed.
    pub finding: Finding,
    /// A feed's event answered it, so the broker's lists may still lack the order.
    pub by_event: bool,
}

/// What a search showed.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Finding {
    /// The broker's lists were read whole.
    Listed {
        /// The orders that fit.
        candidates: Vec<Receipt>,
        /// Whether the stored records that own any of them have come before.
        owners_known: bool,
    },
    /// The client id belongs to some other order.
    OtherOrder(Fault),
    /// This kind of write leaves no trace.
    NoTrace,
    /// It failed or fell short, which proves nothing.
    Failed,
}
