//! What people are told, and in what words.

mod clean;
mod incident;
mod kind;
mod order;
mod positions;
mod service;
mod text;

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

pub use self::clean::inert;
pub use self::incident::{Doing, Failure, Incident, Services, Trades};
pub use self::kind::Kind;
pub use self::order::{OrderNote, Reason, Resolution};
pub use self::positions::{PositionNote, PositionsNote};
pub use self::service::ServiceNews;
pub use self::text::{Text, Wording};
pub use crate::clip::clip;

/// The language of notices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    /// English.
    #[default]
    En,
    /// Japanese.
    Ja,
}

/// What it takes to raise a notice and to word it. A plugin's `Context` is one.
pub trait NoticeContext {
    /// The time now.
    fn now(&self) -> Timestamp;
    /// An id for a notice that is raised `at`.
    fn new_id(&self, at: Timestamp) -> String;
    /// The language of notices.
    fn language(&self) -> Language;
    /// The zone of times in notices.
    fn timezone(&self) -> TimeZone;
    /// Where a phone reaches the status page, without a slash at the end.
    fn public_url(&self) -> Option<String>;
}

/// One message for people. It holds no secret or response body.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// Its id, the same on every try to send it.
    pub id: String,
    /// When it was raised.
    pub at: Timestamp,
    /// How many like it were held back since the last one.
    pub repeats: u32,
    /// The machine that it is about, if several share a store and it is about one alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// What it says.
    #[serde(flatten)]
    pub topic: Topic,
}

impl Notice {
    /// A notice raised now.
    pub fn new(topic: Topic, context: &impl NoticeContext) -> Self {
        let at = context.now();
        Self { id: context.new_id(at), at, repeats: 0, machine: None, topic }
    }
}

/// What a notice is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "topic", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Topic {
    /// An outage has outlasted `wait`, or needs a person.
    Detected {
        /// The outage.
        incident: Box<Incident>,
    },
    /// An announced outage has turned into one that needs a person.
    Escalated {
        /// The outage.
        incident: Box<Incident>,
    },
    /// An announced outage goes on.
    Reminder {
        /// The outage.
        incident: Box<Incident>,
    },
    /// An announced outage is over.
    Recovered {
        /// The outage.
        incident: Box<Incident>,
    },
    /// An order may be live.
    OrderUnknown {
        /// The order.
        order: OrderNote,
        /// The fault that lost its reply.
        #[serde(flatten)]
        error: Reason,
        /// Whether other exits on its symbol may be held back, until `listing_lag` has passed.
        holds_exits: bool,
    },
    /// An unknown order was settled.
    OrderResolved {
        /// The order.
        order: OrderNote,
        /// How.
        resolution: Resolution,
    },
    /// The broker has an order, but its bot never got the answer and has not asked again.
    OrderOwed {
        /// The order.
        order: OrderNote,
        /// Until when it bears on that service's other orders on its symbol and side.
        until: Timestamp,
    },
    /// An exit's reply was lost, the broker does not list it, and no bot waits to send it again.
    ExitNotFound {
        /// The exit.
        order: OrderNote,
    },
    /// An exit was answered with an earlier order and not sent, though it may have meant a second.
    ExitReplayed {
        /// The earlier order.
        order: OrderNote,
        /// Whether `once_per_day` was the reason.
        daily: bool,
    },
    /// A retried exit was sent on new terms, while its first try still rests at the broker.
    StillResting {
        /// The retry.
        order: OrderNote,
        /// The broker's id of the first try.
        resting: String,
    },
    /// An exit failed or was rejected, so the position is still open.
    ExitFailed {
        /// The exit.
        order: OrderNote,
        /// Why.
        #[serde(flatten)]
        error: Reason,
    },
    /// An exit that the broker had accepted has not filled or come to rest; or it has after all.
    ExitFollowed {
        /// The exit.
        order: OrderNote,
        /// Whether it is a stop, or moves one.
        stop: bool,
        /// What became of it.
        state: crate::ExitState,
    },
    /// An order that would not have gone as an entry was let through, because it might be an exit.
    PassedInDoubt {
        /// The order.
        order: OrderNote,
    },
    /// News of several orders at one broker, in place of a notice for each. During an outage it
    /// also holds the news of jobs and services.
    OrderSummary {
        /// The broker's name.
        broker: String,
        /// The last word on each order.
        news: Vec<Topic>,
        /// How many more there was no room for.
        omitted: u32,
    },
    /// The broker accepted an order.
    OrderPlaced {
        /// The order.
        order: OrderNote,
    },
    /// A write with other credentials went through unguarded.
    Unguarded {
        /// The broker's name.
        broker: String,
        /// Who sent it.
        service: Option<String>,
    },
    /// Calls keep being refused, because the bots ask for more than a limit allows.
    LimitReached {
        /// The broker's name.
        broker: String,
        /// Which limit.
        shortage: Shortage,
        /// Whether it is an API that takes no orders.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        plain_api: bool,
    },
    /// Something befell a service.
    Service {
        /// Its name; nothing for the unnamed callers.
        service: Option<String>,
        /// What.
        news: ServiceNews,
    },
    /// The journal cannot be written, so entries are refused.
    JournalDown {
        /// Why.
        error: String,
    },
    /// The journal can be written again.
    JournalBack,
    /// Something befell a job.
    Job {
        /// The job's name.
        job: String,
        /// When the run was due.
        due: Timestamp,
        /// What.
        news: JobNews,
    },
    /// The daemon started after a crash.
    Restarted {
        /// When it was last known to be running.
        down_since: Timestamp,
    },
    /// A signal asked for a reload, and the config was refused.
    ReloadRefused {
        /// Why.
        error: String,
    },
    /// Another daemon on the shared store has gone silent, without a clean stop.
    DaemonSilent {
        /// Its machine's name.
        daemon: String,
        /// When it was last heard.
        since: Timestamp,
    },
    /// A daemon that had gone silent is heard again.
    DaemonBack {
        /// Its machine's name.
        daemon: String,
        /// When its silence began.
        since: Timestamp,
    },
    /// Another destination takes no notices.
    DestinationDead {
        /// Its name.
        destination: String,
        /// Why.
        error: String,
    },
    /// Another destination takes notices again.
    DestinationBack {
        /// Its name.
        destination: String,
    },
    /// Notices piled up, and the outdated ones were left out.
    Skipped {
        /// How many.
        count: u64,
        /// When the oldest was raised.
        since: Timestamp,
    },
    /// A test of the destination.
    Test,
}

/// The order of a topic, borrowed as the topic is.
macro_rules! order_of {
    ($topic:expr) => {
        match $topic {
            Topic::OrderUnknown { order, .. }
            | Topic::OrderResolved { order, .. }
            | Topic::OrderOwed { order, .. }
            | Topic::ExitNotFound { order }
            | Topic::ExitReplayed { order, .. }
            | Topic::StillResting { order, .. }
            | Topic::ExitFailed { order, .. }
            | Topic::ExitFollowed { order, .. }
            | Topic::PassedInDoubt { order }
            | Topic::OrderPlaced { order } => Some(order),
            _ => None,
        }
    };
}

impl Topic {
    /// The outage that it is about, if it is about one.
    pub fn incident(&self) -> Option<&Incident> {
        match self {
            Self::Detected { incident }
            | Self::Escalated { incident }
            | Self::Reminder { incident }
            | Self::Recovered { incident } => Some(incident),
            _ => None,
        }
    }

    /// The order that it is about, if it is about one alone.
    pub fn order(&self) -> Option<&OrderNote> {
        order_of!(self)
    }

    /// The same, to be changed.
    pub fn order_mut(&mut self) -> Option<&mut OrderNote> {
        order_of!(self)
    }

    /// The topics that a summary stands for, or else this one alone.
    pub fn unfolded(&self) -> &[Self] {
        match self {
            Self::OrderSummary { news, .. } => news,
            _ => std::slice::from_ref(self),
        }
    }

    /// Why its order failed or is unknown.
    pub fn reason(&self) -> Option<&Reason> {
        match self {
            Self::OrderUnknown { error, .. } | Self::ExitFailed { error, .. } => Some(error),
            _ => None,
        }
    }
}

/// A limit that is too low for the bots, by the setting that changes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "setting", rename_all = "snake_case")]
pub enum Shortage {
    /// The rate limit of one allowance.
    RateLimit {
        /// The allowance's name.
        allowance: String,
        /// How many calls it allows.
        calls: u32,
        /// In how long.
        per: Duration,
        /// The service that has had the most reads, if that is known and it has a name.
        busiest: Option<String>,
    },
    /// The number of calls in flight.
    Concurrency {
        /// How many are allowed.
        calls: u32,
    },
}

/// What befell a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobNews {
    /// It could not start, or ended badly, for this reason.
    Failed(String),
    /// It was killed after this long.
    TimedOut(Duration),
    /// This many runs were later than their grace, and skipped.
    Missed(u32),
    /// It was skipped because its last run was still going.
    StillRunning,
    /// It was skipped because these brokers were not healthy within its grace.
    NeedsUnmet(Vec<String>),
    /// It was skipped because the shared store could not grant the run, for this reason.
    Unclaimed(String),
    /// It succeeded after trouble.
    Recovered,
}
