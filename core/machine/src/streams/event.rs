//! What a feed is told, and what it asks its driver to do.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mamori_model::Fault;
use mamori_model::stream::{Change, Incoming, Item, OrderEvent, Topics};

use super::bots::BotId;

/// The time, by both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// For waits.
    pub instant: Instant,
    /// To compare with the broker's times.
    pub time: Timestamp,
}

/// Something that has happened to a feed.
#[derive(Debug)]
pub enum Event {
    /// A bot wants a change of its subscription.
    Asked(BotId, Change),
    /// A bot's socket has closed.
    Left(BotId),
    /// The broker has said this. A link that needs no login is [logged in](Incoming::LoggedIn) as
    /// soon as it is open, and one that breaks has [failed](Incoming::Failed).
    Said(Incoming),
    /// The link has carried a frame of any kind.
    Heard,
    /// The end of an [`Effect::Sample`], with `None` if it failed.
    Sampled(Option<Option<String>>),
    /// The end of an [`Effect::ReadBack`], with `None` if it failed.
    ReadBack(Option<Vec<Item>>),
    /// There is news of the write with this id in the journal.
    Written(String, Written),
    /// An order event should have come by now.
    Suspected,
    /// The link and the bots' sockets are to be closed, though nothing has failed.
    Closed,
}

/// How far a write has got that may place an order.
#[derive(Clone, Debug)]
pub enum Written {
    /// It has left for the broker.
    Sent {
        /// How long ago. Another daemon's write is heard of late.
        age: Duration,
        /// Whether its order can rest there.
        rests: bool,
    },
    /// It has placed the order with this id.
    Placed(String),
    /// It has placed none.
    NotPlaced,
}

/// Something for the driver to do.
#[derive(Debug, PartialEq)]
pub enum Effect {
    /// Open a link. The last one failed in this way.
    Dial(Option<Box<Fault>>),
    /// Close the link or stop opening it, and drop the reads that are under way.
    HangUp,
    /// Ask the broker for this change.
    Send(Change),
    /// Ping the broker.
    Ping,
    /// Read what REST shows for these topics.
    Sample(Topics),
    /// Tell of each write whose outcome is not known yet, as an [`Event::Written`].
    RecallWrites,
    /// Read the order events on these topics since this time. These orders were working.
    ReadBack(Topics, Timestamp, Vec<String>),
    /// Tell the rest of the broker of an order event.
    Announce(Arc<OrderEvent>),
    /// Tell the rest of the broker that the state or the listeners have changed.
    Report,
}
