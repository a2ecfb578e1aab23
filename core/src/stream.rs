//! For the author of an adapter whose broker has WebSocket streams.
//!
//! The engine holds one link to the broker for each feed, and serves every bot from it. It does all
//! the waiting, reconnecting and queueing. A [`Feed`] only reads and writes the broker's protocol.
//!
//! An adapter routes a bot's upgrade to [`Route::Stream`](crate::Route::Stream), and gives the feed
//! that is named there from [`HttpAdapter::feed`](crate::kit::HttpAdapter::feed).

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use http::Uri;
use jiff::Timestamp;
pub use mamori_model::stream::{
    Carries, Change, Codec, FeedCounts, FeedRules, FeedState, FeedStatus, Incoming, Item, ItemKind,
    OrderEvent, OrderTerms, Topic, Topics,
};

use crate::Fault;
use crate::keys::StandIn;
use crate::transport::Request;

/// One of a broker's streams. No method retries, sleeps or alerts.
#[async_trait]
pub trait Feed: Send + Sync {
    /// How its link behaves.
    fn rules(&self) -> FeedRules;

    /// How to open a link. It is asked before each try, and may get a token. `failed` is why the
    /// last link or try ended, so that a token that was refused can be replaced.
    async fn dial(&self, failed: Option<&Fault>) -> Result<Dial, Fault>;

    /// Whether [`Self::dial`] would now call the broker about a token, and must wait its turn.
    fn needs_token(&self, _failed: Option<&Fault>) -> bool {
        false
    }

    /// Keeps the token alive while a link is open. Unless a fault is a passing one, the link is
    /// replaced.
    async fn renew(&self) -> Result<(), Fault> {
        Ok(())
    }

    /// The message that asks the broker for a change, or `None` if it needs no asking.
    fn command(&self, _change: &Change) -> Option<Message> {
        None
    }

    /// Reads a message from the broker. What is not understood is left out.
    fn read(&self, message: &Bytes, incoming: &mut Vec<Incoming>);

    /// Reads a message from a bot.
    fn hear(&self, _message: &Bytes, _codec: Codec) -> Vec<Ask> {
        Vec::new()
    }

    /// Words something for a bot as the broker would, or gives `None` if it would say nothing.
    fn say(&self, _tell: Tell<'_>, _codec: Codec) -> Option<Message> {
        None
    }

    /// An item's body in a codec other than the link's. It is asked once for all the bots.
    fn convert(&self, _body: &Bytes, _codec: Codec) -> Option<Bytes> {
        None
    }

    /// The message that gives a bot these bodies: at least one, and at most [`FeedRules::batch`].
    fn pack(&self, bodies: &[Bytes], _codec: Codec) -> Message {
        Message::text(bodies.first().cloned().unwrap_or_default())
    }

    /// For a feed of prices that has gone quiet: what REST shows for these topics, as any text that
    /// changes only when the stream must have sent something. It is `None` while the market is
    /// closed, or if there is nothing to compare.
    async fn sample(&self, _topics: &Topics) -> Result<Option<String>, Fault> {
        Ok(None)
    }

    /// For a feed of orders: the events on these topics since a time, rebuilt from REST. Each is an
    /// [`ItemKind::Order`] that the stream must have sent, and the engine drops those that it did.
    /// `working` has the ids of the orders that were working when they were last heard of.
    /// It is first asked on subscribing. Events from before then only tell which orders are
    /// working.
    async fn read_back(
        &self,
        _topics: &Topics,
        _since: Timestamp,
        _working: &[String],
    ) -> Result<Vec<Item>, Fault> {
        Ok(Vec::new())
    }
}

/// One WebSocket message.
#[derive(Clone, PartialEq, Eq)]
pub struct Message {
    /// Whether it goes in a binary frame. If not, the body must be UTF-8.
    pub is_binary: bool,
    /// What it holds.
    pub body: Bytes,
}

impl Message {
    /// A message in a text frame.
    pub fn text(body: impl Into<Bytes>) -> Self {
        Self { is_binary: false, body: body.into() }
    }

    /// A message in a binary frame.
    pub fn binary(body: impl Into<Bytes>) -> Self {
        Self { is_binary: true, body: body.into() }
    }
}

impl fmt::Debug for Message {
    // It can hold a password.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message").finish_non_exhaustive()
    }
}

/// How to open a link.
pub struct Dial {
    /// A `GET` with an absolute `http` or `https` URI. The engine adds the WebSocket's headers.
    pub request: Request,
    /// What to send first. With one, the link is of use only after [`Incoming::LoggedIn`].
    pub login: Option<Message>,
}

/// What a bot's upgrade asks for.
#[derive(Clone, Debug, Default)]
pub struct Opening {
    /// The name of the feed, as people will read it. Names must come from a fixed list.
    pub feed: String,
    /// The codec that the bot wants.
    pub codec: Codec,
    /// Whether the bot has yet to show credentials, and must [log in](Ask::LogIn) by a message.
    pub must_log_in: bool,
    /// What it gets without subscribing.
    pub topics: Topics,
    /// The service that its credentials were given to. It names a bot that gives no name itself.
    pub service: Option<Arc<str>>,
}

/// What a bot's message asks for.
pub enum Ask {
    /// To log in with the configured credentials, or with this stand-in for them.
    LogIn(Option<StandIn>),
    /// To log in with credentials that may not be used. It is told this, and its socket is closed.
    Refuse(Message),
    /// To log in with other credentials. The bot gets a link of its own to this address, and the
    /// message goes there as it is.
    PassThrough(Uri),
    /// To change its subscription.
    Change(Change),
    /// The same, for topics that need the link of the feed with this name.
    ChangeOn(String, Change),
    /// Something that the adapter answers by itself, such as a message that makes no sense.
    Answer(Message),
}

/// What the engine has to tell a bot.
#[derive(Clone, Copy, Debug)]
pub enum Tell<'a> {
    /// Its socket is open.
    Connected,
    /// It is logged in.
    LoggedIn,
    /// It has logged in twice.
    AlreadyLoggedIn,
    /// It has asked for a change before logging in.
    NotLoggedIn,
    /// It has not logged in within ten seconds. Its socket is then closed.
    LoginTimedOut,
    /// Its change is made, and these are all of its topics.
    Subscribed(&'a Topics),
    /// Its change was turned down.
    Rejected(&'a Fault),
    /// The feed cannot be had. Its socket is then closed.
    Unavailable(&'a Fault),
    /// It reads too slowly. Its socket is then closed.
    TooSlow,
}
