//! All that can be seen of one play at one broker, from outside the daemon. The checks read
//! nothing else.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use mamori::{Decimal, Notice, OrderRequest, OrderStatus, Side};
use mamori_testkit::{Call, Fate, Mishap, StreamFault, Target};

use crate::scenario::Goal;

/// True time since the play began. It goes on through a sleep, and no clock step moves it.
pub type At = Duration;

/// A stretch of true time, with both its ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub from: At,
    pub to: At,
}

impl Span {
    pub fn new(from: At, to: At) -> Self {
        Self { from, to }
    }

    pub fn moment(at: At) -> Self {
        Self::new(at, at)
    }

    pub fn holds(self, at: At) -> bool {
        self.from <= at && at <= self.to
    }

    pub fn covers(self, other: Self) -> bool {
        self.holds(other.from) && self.holds(other.to)
    }

    pub fn meets(self, other: Self) -> bool {
        self.from <= other.to && other.from <= self.to
    }

    pub fn length(self) -> Duration {
        self.to.saturating_sub(self.from)
    }

    /// The same, begun earlier.
    pub fn reaching_back(self, by: Duration) -> Self {
        Self { from: self.from.saturating_sub(by), ..self }
    }

    /// The same, ended later.
    pub fn extended(self, by: Duration) -> Self {
        Self { to: self.to.saturating_add(by), ..self }
    }
}

/// What a bot asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Quote,
    ReadPosition,
    ReadOrders,
    Order(OrderRequest),
    /// The id of an order, and what it is to become.
    Amend(String, OrderRequest),
    /// The id of an order, and what it is.
    Cancel(String, OrderRequest),
    Close,
    CloseAll,
}

impl Action {
    pub fn is_write(&self) -> bool {
        !matches!(self, Self::Quote | Self::ReadPosition | Self::ReadOrders)
    }

    pub fn order(&self) -> Option<&OrderRequest> {
        if let Self::Order(order) = self { Some(order) } else { None }
    }
}

/// What a success holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Nothing,
    Id(String),
    Position(Decimal),
    /// The ids, sides and sizes of the symbol's working orders.
    Orders(Vec<(String, Side, Decimal)>),
}

/// How a request ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Told {
    Done(Answer),
    /// It was not done.
    No(String),
    /// It may have been done.
    Unknown(String),
    /// The bot closed the connection.
    HungUp,
    /// The daemon went down under it.
    Cut,
    /// The daemon was down.
    Unreachable,
}

/// One request of a bot.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// The wish that it serves, unless it is the simulation's own.
    pub wish: Option<usize>,
    pub symbol: &'static str,
    pub daemon: usize,
    pub typed: bool,
    pub key: Option<String>,
    pub client_id: Option<String>,
    pub action: Action,
    /// Until it was answered or its connection closed.
    pub span: Span,
    /// When the bot stopped listening, if it left the connection open.
    pub abandoned: Option<At>,
    /// Its bot opened a socket and was never greeted, so it sent no more than its handshake.
    pub lacked_session: bool,
    pub told: Told,
}

impl Attempt {
    pub fn is_done(&self) -> bool {
        matches!(self.told, Told::Done(_))
    }

    /// Whether no outcome was given on its connection.
    pub fn is_unanswered(&self) -> bool {
        matches!(self.told, Told::Unknown(_) | Told::HungUp | Told::Cut)
    }
}

/// A call that got as far as the broker's door.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub at: At,
    pub call: Call,
    pub fate: Fate,
    /// For a write, the index of the request that it carries out.
    pub attempt: Option<usize>,
    /// When it made or changed an order, if it did.
    pub landed: Option<At>,
}

impl Arrival {
    /// Whether the broker's true answer went back, soon or late.
    pub fn was_answered(&self) -> bool {
        matches!(self.fate.mishap, None | Some(Mishap::Slow(_) | Mishap::SlowAccept(_)))
    }

    /// How long its reply takes, if one ever comes.
    pub fn delay(&self) -> Option<Duration> {
        match self.fate.mishap {
            Some(Mishap::Slow(delay) | Mishap::SlowAccept(delay)) => Some(delay),
            Some(Mishap::Hang) => None,
            _ => Some(Duration::ZERO),
        }
    }

    /// Whether the broker said no, in so many words.
    pub fn was_rejected(&self) -> bool {
        self.was_answered() && self.landed.is_none()
            || matches!(self.fate.mishap, Some(Mishap::Rejection | Mishap::Unlisted))
    }
}

/// An order on the broker's books, as it stands at the end.
#[derive(Clone, Debug)]
pub struct Booked {
    pub number: u64,
    pub symbol: String,
    pub side: Side,
    pub quantity: Decimal,
    pub filled: Decimal,
    pub price: Option<Decimal>,
    /// The index of the call that made it.
    pub arrival: usize,
    pub taken: At,
    pub listed: At,
    pub status: OrderStatus,
    pub replaced: bool,
    pub changed: At,
}

impl Booked {
    /// Whether it had ended, short of its size, by `at`.
    pub fn is_cancelled_at(&self, at: At) -> bool {
        self.status.is_void() && self.changed <= at
    }

    pub fn is_working_at(&self, at: At) -> bool {
        self.taken <= at && (self.status == OrderStatus::Open || at < self.changed)
    }
}

/// The truth at the broker about one symbol.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Standing {
    pub held: Decimal,
    /// What is held and not promised to working sales.
    pub free: Decimal,
    /// How many orders are working.
    pub working: usize,
}

/// How a bot went about one wish.
#[derive(Clone, Debug)]
pub struct Effort {
    pub wish: usize,
    pub script: usize,
    pub goal: Goal,
    /// The side and size of the order that it makes or changes.
    pub side: Side,
    pub quantity: Decimal,
    pub span: Span,
    /// When it began, leaving out sleeps.
    pub began_awake: Duration,
    pub before: Standing,
    pub after: Standing,
    /// What the bot believed that it held beforehand.
    pub believed: Decimal,
    /// Whether a read made the bot believe that it was done.
    pub done_by_reading: bool,
}

/// Something done to a broker, the daemon or its machine.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    Outage(Target, Mishap),
    /// A fault of the broker's streams, while its calls go on working.
    Stream(StreamFault),
    /// From a kill, or the start of a clean stop, until it serves again.
    Down {
        daemon: usize,
        killed: bool,
    },
    Sleep,
    /// The clock of one machine is this far off.
    WrongClock(SignedDuration),
    /// Every call to the store fails.
    StoreDown,
    /// One call to the store failed or was slow.
    StoreCall,
    /// The adapter panicked in a call.
    Panic,
    /// A person stopped entries, and was told that this is saved.
    Halt,
    /// A person cancelled this order at the broker.
    CancelByHand(u64),
}

/// A look at one daemon's status page that found nothing for a person to do at one broker.
#[derive(Clone, Copy, Debug)]
pub struct GreenPage {
    pub at: At,
    pub daemon: usize,
    pub broker: usize,
}

/// What the bot that listens to the stream of orders went through, if the run has one.
#[derive(Clone, Debug, Default)]
pub struct Listening {
    pub sockets: Vec<Socket>,
    pub gap_entries: Vec<GapEntry>,
    /// The number of every fill at the broker, and the time from it until the lists showed it.
    pub fills: Vec<(u64, Span)>,
}

/// One socket of the listener's.
#[derive(Clone, Debug)]
pub struct Socket {
    /// Until it was last seen open.
    pub span: Span,
    /// The numbers of the fills that came on it. `None` is one that the broker never made.
    pub fills: Vec<Option<u64>>,
}

/// An entry that the listener tried when it had been cut off for long.
#[derive(Clone, Copy, Debug)]
pub struct GapEntry {
    pub at: At,
    pub was_refused: bool,
    /// Whether the status page then found nothing for a person to do.
    pub is_green: bool,
}

/// One play at one broker.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub efforts: Vec<Effort>,
    pub attempts: Vec<Attempt>,
    pub arrivals: Vec<Arrival>,
    pub orders: Vec<Booked>,
    /// The faults of this broker, and those of the daemons, the machines and the store.
    pub faults: Vec<(Span, Fault)>,
    pub chat: Vec<(At, Notice)>,
    pub green_pages: Vec<GreenPage>,
    pub listening: Listening,
    /// When the job of every minute ran, and when that run was due.
    pub job_runs: Vec<(At, Timestamp)>,
    /// Panics that nobody asked for.
    pub panics: u32,
    /// When the last fault had ended.
    pub calm: At,
    pub end: At,
    /// The daemons' log, in a replay. It is for people: no check reads it.
    pub log: Vec<(At, String)>,
}

/// Whether an entry was refused for another order's sake, which is judged after safe state.
pub fn is_out_of_safe_state(refusal: &str) -> bool {
    refusal.contains("once_per_day") || refusal.contains("unsettled")
}
