//! One thing that needs a person.

use mamori_machine::services::ServiceConcern;
use mamori_model::stream::Carries;

/// One thing that needs a person.
#[derive(Clone, Debug, PartialEq)]
pub struct Concern {
    /// The name of the broker, service, job or notifier. It is empty for the journal, and for the
    /// callers that give no name.
    pub subject: String,
    /// What is wrong there.
    pub kind: ConcernKind,
}

/// What can need a person.
#[derive(Clone, Debug, PartialEq)]
pub enum ConcernKind {
    /// Exits were not placed, and their positions may still be held.
    ExitsFailed {
        /// What they were to close. `None` is a close of everything.
        symbols: Vec<Option<String>>,
    },
    /// Exits were accepted, and have left their positions open.
    ExitsNotFilled {
        /// What they were to close.
        symbols: Vec<Option<String>>,
    },
    /// The broker no longer has stops whose positions are still held.
    StopsLost {
        /// What they were to close.
        symbols: Vec<Option<String>>,
    },
    /// Stops or exits work on their old terms, since a change to them did not take effect.
    ExitsNotMoved {
        /// How many.
        count: usize,
    },
    /// Cancels have failed, and their orders may still fill.
    CancelsFailed {
        /// How many.
        count: usize,
    },
    /// Exits have had no answer for longer than `deadline`.
    ExitsWaiting {
        /// How many.
        count: usize,
    },
    /// Orders may be live.
    UnknownOrders {
        /// How many.
        count: usize,
        /// Whether one is an exit whose position may still need it.
        has_exit: bool,
    },
    /// The search has given up on orders.
    LapsedOrders {
        /// How many.
        count: usize,
        /// Whether one is an exit whose position may still need it.
        has_exit: bool,
    },
    /// The journal cannot be written.
    JournalDown,
    /// The broker's trouble has paused entries.
    EntriesPaused,
    /// Feeds that bots listen to have failed or are frozen.
    FeedsDown {
        /// What each is for.
        carries: Vec<Carries>,
        /// Whether those bots' entries are paused, as they are unless the mode is `observe`.
        pauses: bool,
    },
    /// None of a service's latest orders was placed.
    OrdersFailing {
        /// Its name, if it has one.
        service: Option<String>,
    },
    /// A service is silent, or sends what it should not.
    Service(ServiceConcern),
    /// The broker has orders whose bots never got the answer.
    OwedOrders {
        /// How many.
        count: usize,
        /// Whether entries are refused because of one.
        blocks: bool,
    },
    /// Calls to the broker fail, although entries are not paused for it.
    CallsFailing,
    /// A person has halted the broker.
    Halted,
    /// A person has halted the service.
    ServiceHalted,
    /// Notices do not reach the notifier.
    NotifierFailing,
    /// The job's last run failed or was skipped.
    JobFailed,
}

impl ConcernKind {
    /// It as the concern of `subject`.
    pub fn about(self, subject: &str) -> Concern {
        Concern { subject: subject.to_owned(), kind: self }
    }

    /// Its name in the API, such as `unknown-orders`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::ExitsFailed { .. } => "exits-failed",
            Self::ExitsNotFilled { .. } => "exits-not-filled",
            Self::StopsLost { .. } => "stops-lost",
            Self::ExitsNotMoved { .. } => "exits-not-moved",
            Self::CancelsFailed { .. } => "cancels-failed",
            Self::ExitsWaiting { .. } => "exits-waiting",
            Self::UnknownOrders { .. } => "unknown-orders",
            Self::LapsedOrders { .. } => "lapsed-orders",
            Self::JournalDown => "journal-down",
            Self::EntriesPaused => "entries-paused",
            Self::FeedsDown { .. } => "feeds-down",
            Self::OrdersFailing { .. } => "orders-failing",
            Self::Service(_) => "service",
            Self::OwedOrders { .. } => "owed-orders",
            Self::CallsFailing => "calls-failing",
            Self::Halted => "halted",
            Self::ServiceHalted => "service-halted",
            Self::NotifierFailing => "notifier-failing",
            Self::JobFailed => "job-failed",
        }
    }

    /// Its place in a list. What may leave a position unprotected comes first.
    pub fn rank(&self) -> u8 {
        match self {
            Self::ExitsFailed { .. }
            | Self::ExitsNotFilled { .. }
            | Self::StopsLost { .. }
            | Self::ExitsNotMoved { .. }
            | Self::LapsedOrders { has_exit: true, .. } => 0,
            Self::UnknownOrders { .. } | Self::CancelsFailed { .. } => 1,
            Self::JournalDown | Self::EntriesPaused | Self::FeedsDown { .. } => 2,
            Self::Service(_) | Self::OrdersFailing { .. } => 3,
            Self::LapsedOrders { .. } | Self::OwedOrders { .. } | Self::ExitsWaiting { .. } => 4,
            Self::CallsFailing | Self::Halted | Self::ServiceHalted => 5,
            Self::NotifierFailing | Self::JobFailed => 6,
        }
    }

    /// Whether money may be at risk, or trading has stopped without anybody's asking.
    pub fn is_urgent(&self) -> bool {
        self.rank() <= 3
    }
}
