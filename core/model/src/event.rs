//! What the guard and the scheduler report. Whether and when a person hears of it is decided later.

use std::sync::Arc;

use crate::notice::{Doing, Topic};
use crate::{Class, Fault, Holdings};

/// Receives events. It is called on the trading path, so it must not wait.
pub trait Observer: Send + Sync {
    /// Takes note of one event.
    fn observe(&self, event: Event<'_>);
}

/// An [`Observer`] that ignores everything.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unobserved;

impl Observer for Unobserved {
    fn observe(&self, _: Event<'_>) {}
}

/// Something that happened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A service made a call. `None` stands for all unnamed callers.
    Called(Option<&'a Arc<str>>),
    /// A broker is failing. Sent at the first counted failure, and whenever the trouble changes.
    Troubled {
        /// The broker's name.
        broker: &'a str,
        /// What is wrong now.
        trouble: &'a Trouble,
    },
    /// A broker works: its trouble is over, or it passed its first check after a start.
    Healthy {
        /// The broker's name.
        broker: &'a str,
        /// Only probes say so: what failed has not been tried again.
        untested: bool,
    },
    /// A broker's trouble reached a caller. Sent after the `Troubled` that it belongs to.
    Affected {
        /// The broker's name.
        broker: &'a str,
        /// The caller.
        service: Option<&'a Arc<str>>,
        /// How.
        harm: Harm,
    },
    /// A new order is on its way. If the broker hangs, nothing else is heard of it for a while.
    Sending {
        /// The broker's name.
        broker: &'a str,
        /// The caller.
        service: Option<&'a Arc<str>>,
        /// Whether it is an exit.
        exit: bool,
        /// It lives until the order's first try has ended.
        unanswered: &'a Arc<()>,
    },
    /// What a broker's account holds, as last known. Sent whenever that changes.
    Positions {
        /// The broker's name.
        broker: &'a str,
        /// The positions and their stops.
        holdings: &'a Holdings,
    },
    /// Something to report that is not an outage. The observer suppresses repeats.
    Tell(Topic),
    /// The journal of an earlier run has an exit that failed. A crash may have lost its notice.
    FailedEarlier {
        /// What was to be told of it.
        topic: Topic,
        /// When it failed.
        at: jiff::Timestamp,
    },
}

/// What is wrong with a broker now.
#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    /// The most serious current fault, with its host and without its reply.
    pub fault: Fault,
    /// Its class.
    pub class: Class,
    /// What mamori is doing about it.
    pub doing: Doing,
    /// The source that is serving quotes in its place.
    pub fallback: Option<String>,
    /// Whether the policy wants it announced without waiting.
    pub alert_at_once: bool,
    /// Whether this is a maintenance window, in which the outage is expected.
    pub expected: bool,
    /// Whether it is an API that takes no orders.
    pub plain_api: bool,
    /// Whether the broker's terms keep its data on this machine.
    pub data_stays_local: bool,
    /// The only endpoint that has failed so far, while it is not known whether the rest works.
    pub suspect: Option<String>,
    /// The one endpoint that it is about, if the rest of the broker works.
    pub endpoint: Option<String>,
    /// The other broken endpoints, whose trouble is less serious.
    pub others: Vec<Trouble>,
}

/// How an outage reached a caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Harm {
    /// A try failed or a read was refused.
    Call,
    /// An entry was refused.
    EntryRefused,
    /// An exit failed.
    ExitFailed,
    /// An order's outcome is unknown.
    OrderUnknown,
}
