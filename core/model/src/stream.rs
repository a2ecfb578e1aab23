//! What a broker's streams carry, and how they stand.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Decimal, Endpoint, Fault, Receipt, Side};

/// One thing that can be subscribed to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic {
    /// The kind of message, such as `quotes`.
    pub channel: &'static str,
    /// A symbol, or [`Self::EVERY`], or nothing if the channel has no symbols.
    pub symbol: String,
}

/// A set of topics, ordered by channel and then by symbol.
pub type Topics = BTreeSet<Topic>;

impl Topic {
    /// The symbol that stands for all of a channel's.
    pub const EVERY: &str = "*";

    /// One symbol of a channel.
    pub fn new(channel: &'static str, symbol: impl Into<String>) -> Self {
        Self { channel, symbol: symbol.into() }
    }
}

/// A change of subscription.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// These as well.
    Add(Topics),
    /// These no longer.
    Remove(Topics),
    /// These and no others. Only a bot asks for it.
    Replace(Topics),
}

/// How a stream's messages are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Codec {
    /// As JSON.
    #[default]
    Json,
    /// As MessagePack.
    MessagePack,
}

/// One price, event or story from the broker.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    /// Whose subscribers get it.
    pub topic: Topic,
    /// Further symbols of that channel whose subscribers get it, each bot once.
    pub other_symbols: Vec<String>,
    /// What becomes of it when a bot falls behind.
    pub kind: ItemKind,
    /// The item as the broker wrote it, in the link's codec.
    pub body: Bytes,
}

impl Item {
    /// An item of one topic.
    pub fn new(topic: Topic, kind: ItemKind, body: Bytes) -> Self {
        Self { topic, other_symbols: Vec::new(), kind, body }
    }
}

/// What becomes of an item when a bot falls behind.
#[derive(Clone, Debug, PartialEq)]
pub enum ItemKind {
    /// It replaces the one before on its topic, as a quote does. The bot skips to the latest.
    Latest,
    /// Each one counts and soon goes stale, as with trades. A bot that is far behind is cut off.
    Tick,
    /// Each one counts and stays true, as with bars and news. It waits while there is room.
    Lasting,
    /// It tells of an order. It waits likewise, comes once, and is read back after a gap.
    Order(Arc<OrderEvent>),
}

/// What an item says of an order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OrderEvent {
    /// What tells it from every other event. It is the same when the event is read back.
    pub key: String,
    /// When it happened, by the broker's clock.
    pub at: Timestamp,
    /// The broker's id for the order. It is empty in an event of a position.
    pub order_id: String,
    /// The order's client id, if the event has it.
    pub client_id: Option<String>,
    /// The symbol, as positions name it.
    pub symbol: String,
    /// Whether nothing more will happen to the order.
    pub is_last: bool,
    /// Whether some of the order traded in this event.
    pub is_fill: bool,
    /// How much traded in it, if it says. Its receipt has the order's total up to then.
    pub traded: Option<Decimal>,
    /// The order as a search would give it, if the event says enough.
    pub receipt: Option<Receipt>,
    /// The whole position in the symbol after a fill, negative if short, if the event says.
    pub position: Option<Decimal>,
    /// What was ordered, if the event says. It tells a lost order from an older one with its id.
    pub terms: Option<OrderTerms>,
}

/// What an order asked for, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OrderTerms {
    /// Buying or selling.
    pub side: Side,
    /// How much, in all.
    pub quantity: Decimal,
    /// When the broker received it.
    pub created: Timestamp,
}

/// Something that the broker said on a link.
#[derive(Clone, Debug, PartialEq)]
pub enum Incoming {
    /// It has accepted the login.
    LoggedIn,
    /// It has carried out the last change of subscription.
    Accepted,
    /// It has turned down that change, or the login. A change that is only
    /// [too soon](crate::Cause::RateLimited) is sent again.
    Rejected(Fault),
    /// The link is of no more use. If the cause is [`Forbidden`](crate::Cause::Forbidden) or a
    /// rejection, and no bot had the feed, then the account lacks it, which is no outage.
    Failed(Fault),
    /// Something for the bots.
    Item(Item),
}

/// What a feed is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Carries {
    /// Market data.
    #[default]
    Prices,
    /// Stories.
    News,
    /// The account's orders and fills.
    Orders,
}

/// How a feed's link behaves.
#[derive(Clone, Debug, PartialEq)]
pub struct FeedRules {
    /// What it is for.
    pub carries: Carries,
    /// A digest of its address and credentials. A reload that changes it closes the bots' sockets.
    pub identity: String,
    /// The codec of the link.
    pub codec: Codec,
    /// The most items that one message to a bot may hold.
    pub batch: usize,
    /// Whether each change of subscription is answered. If not, changes go one topic at a time,
    /// and a rejection is of the last one.
    pub acknowledges: bool,
    /// The least time between two changes, on all of this broker's feeds together.
    pub spacing: Duration,
    /// The channels that begin with a snapshot. They are subscribed afresh for each new bot.
    pub snapshots: &'static [&'static str],
    /// The channels that together tell of every change of every order, if any do. The first has
    /// the fills.
    pub all_order_events: &'static [&'static str],
    /// Whether the broker answers pings, so that a missing answer shows a dead link.
    pub answers_pings: bool,
    /// What the reads that check the feed are counted as.
    pub reads: Endpoint,
    /// What getting or renewing its token is counted as, and how often it is renewed.
    pub token: Option<(Endpoint, Duration)>,
}

impl FeedRules {
    /// A link of JSON messages, one item each, with no acknowledgements, pacing, pings or token.
    pub fn new(carries: Carries, identity: String, reads: Endpoint) -> Self {
        Self {
            carries,
            identity,
            codec: Codec::Json,
            batch: 1,
            acknowledges: false,
            spacing: Duration::ZERO,
            snapshots: &[],
            all_order_events: &[],
            answers_pings: false,
            reads,
            token: None,
        }
    }
}

/// How a feed stands.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum FeedState {
    /// No bot wants it, so it has no link. A feed that is down becomes idle, without having
    /// recovered, ten minutes after the last bot asked for it.
    #[default]
    Idle,
    /// Its first link is being opened.
    Connecting,
    /// It works.
    Live,
    /// Its link is being replaced, and the bots are still connected.
    Bridging,
    /// It has failed, and bots are turned away. The cause is
    /// [`StaleData`](crate::Cause::StaleData) if it is frozen.
    Down {
        /// When the gap began.
        since: Timestamp,
        /// The last failure.
        fault: Fault,
    },
}

impl fmt::Display for FeedState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Idle => "idle",
            Self::Connecting => "connecting",
            Self::Live => "live",
            Self::Bridging => "bridging",
            Self::Down { .. } => "down",
        })
    }
}

/// What has happened on a feed since the daemon started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct FeedCounts {
    /// Items from the broker.
    pub received: u64,
    /// Items written to bots.
    pub delivered: u64,
    /// Items that a later one replaced before a bot had taken them.
    pub skipped: u64,
    /// Order events that were missed, and read back.
    pub recovered: u64,
    /// Gaps through which the bots stayed connected.
    pub bridged: u64,
    /// Times that it went down.
    pub outages: u64,
    /// Links that were replaced because they were silent.
    pub silent_links: u64,
    /// Bots that were cut off for reading too slowly.
    pub slow_bots: u64,
}

/// One feed of a broker.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FeedStatus {
    /// The adapter's name for it, such as `iex`.
    pub name: String,
    /// What it is for.
    pub carries: Carries,
    /// How it stands.
    pub state: FeedState,
    /// The services that listen to it. While it is down, they are those that were cut off or turned
    /// away in the last ten minutes. `None` stands for all callers without a name.
    pub listeners: BTreeSet<Option<Arc<str>>>,
    /// Whether it now tells of every change of every order.
    pub has_all_order_events: bool,
    /// How many bots' sockets it serves.
    pub bots: usize,
    /// How many topics they want in all.
    pub topics: usize,
    /// What has happened on it.
    pub counts: FeedCounts,
}
