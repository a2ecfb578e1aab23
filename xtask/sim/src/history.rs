//! All that can be seen of one run from outside the daemon. The checks read nothing else.

use std::fmt;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use mamori::{Decimal, Effect, Notice, OrderRequest, OrderStatus, Side};
use mamori_testkit::{Call, Mishap, Target};

/// True time since the run began. It goes on through a sleep, and no clock step moves it.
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
}

/// The config, and what the adapter declares of its broker.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub kind: &'static str,
    /// When the first daemon started.
    pub began: At,
    pub send_within: Duration,
    pub replay_for: Duration,
    /// `None` if an order lapses only on the next trading day, which no run reaches.
    pub lapse_after: Option<Duration>,
    pub order_timeout: Duration,
    pub has_client_ids: bool,
    pub refuses_repeated_id: bool,
    pub nets_positions: bool,
    /// Whether all calls share one connection.
    pub one_connection: bool,
    /// Whether the adapter can read the broker's clock before it has placed any order.
    pub tells_time: bool,
    /// The size of the purchase that was made by hand, ten seconds before the start.
    pub by_hand: Decimal,
    /// What is held at the start.
    pub held: Decimal,
    /// The exits add up to exactly that, so one too many goes through zero.
    pub tight: bool,
}

/// What a bot asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum Deed {
    Quote,
    Positions,
    Order(OrderRequest),
    /// A cancel of the order with this id, side and quantity.
    Cancel(String, Side, Decimal),
}

/// What a bot is left believing.
#[derive(Clone, Debug, PartialEq)]
pub enum Told {
    /// It worked: an order's id, or a count of positions.
    Done(String),
    /// It was not done.
    No(String),
    /// It may have been done.
    Unknown(String),
    /// The bot gave up waiting.
    HungUp,
    /// The daemon went down under it.
    Cut,
}

/// One request of a bot.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// The thing that the bot wants done once, however often it asks.
    pub wish: u32,
    pub service: Option<&'static str>,
    pub typed: bool,
    pub keyed: bool,
    pub deed: Deed,
    pub span: Span,
    pub told: Told,
    /// Whether some call was turned away or lost short of the broker meanwhile.
    pub knocked: bool,
}

impl Attempt {
    pub fn order(&self) -> Option<&OrderRequest> {
        if let Deed::Order(order) = &self.deed { Some(order) } else { None }
    }

    pub fn is_write(&self) -> bool {
        matches!(self.deed, Deed::Order(_) | Deed::Cancel(..))
    }

    pub fn closes(&self) -> bool {
        self.order().is_some_and(|order| order.effect == Effect::Close)
    }

    /// Whether it asks for this side and quantity, at whatever price.
    pub fn asks_for(&self, side: Side, quantity: Decimal) -> bool {
        self.order().is_some_and(|order| (order.side, order.quantity) == (side, quantity))
    }

    /// Whether the bot was left without the outcome.
    pub fn is_unanswered(&self) -> bool {
        !matches!(self.told, Told::Done(_) | Told::No(_))
    }

    pub fn is_refused(&self) -> bool {
        matches!(self.told, Told::No(_))
    }
}

/// A call that reached the broker.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub at: At,
    pub call: Call,
    pub mishap: Option<Mishap>,
}

impl Arrival {
    /// For how long a fault in this call keeps its caller from the truth.
    pub fn trouble(&self) -> Option<Span> {
        let lasts = match self.mishap? {
            Mishap::Slow(delay) | Mishap::SlowAccept(delay) => delay,
            Mishap::Hang | Mishap::RateLimit => Duration::from_secs(30),
            _ => Duration::ZERO,
        };
        Some(Span::new(self.at, self.at + lasts))
    }

    /// Whether the broker's true answer went back, soon or late.
    pub fn was_answered(&self) -> bool {
        matches!(self.mishap, None | Some(Mishap::Slow(_) | Mishap::SlowAccept(_)))
    }
}

/// An order on the broker's books. Bots only buy to open and sell to close.
#[derive(Clone, Debug)]
pub struct Booked {
    pub number: u64,
    pub side: Side,
    pub quantity: Decimal,
    pub price: Option<Decimal>,
    pub arrived: At,
    pub taken: At,
    pub listed: At,
    pub status: OrderStatus,
    pub changed: At,
}

impl Booked {
    pub fn is_exit(&self) -> bool {
        self.side == Side::Sell
    }

    pub fn is_void_at(&self, at: At) -> bool {
        self.status.is_void() && self.changed <= at
    }
}

/// Something done to the daemon or its broker.
#[derive(Clone, Debug, PartialEq)]
pub enum Blow {
    Outage(Target, Mishap),
    /// From a kill, or the start of a clean stop, until it serves again.
    Down {
        killed: bool,
    },
    Sleep,
    /// The machine's clock is this far off.
    WrongClock(SignedDuration),
    /// Every call to the store fails.
    StoreDown,
    /// One call to the store failed or was slow.
    StoreFault,
    /// The adapter panicked in a call.
    Panic,
    /// A person stopped entries, and was told that this is saved.
    Halt,
    /// A person cancelled this order at the broker.
    CancelByHand(u64),
}

/// One run.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub terms: Terms,
    pub attempts: Vec<Attempt>,
    pub arrivals: Vec<Arrival>,
    pub orders: Vec<Booked>,
    pub blows: Vec<(Span, Blow)>,
    pub chat: Vec<(At, Notice)>,
    /// When the job of every minute ran, and when that run was due.
    pub runs: Vec<(At, Timestamp)>,
    /// Panics that nobody asked for.
    pub panics: u32,
    /// When the last fault had ended.
    pub calm: At,
    pub end: At,
    /// The daemon's log, in a replay. It is for people: no check reads it.
    pub log: Vec<(At, String)>,
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines: Vec<(At, &str, String)> = Vec::new();
        for (span, blow) in &self.blows {
            lines.push((span.from, "fault", format!("{blow:?} for {:.3?}", span.length())));
        }
        for attempt in &self.attempts {
            let Attempt { wish, service, typed, keyed, deed, span, told, .. } = attempt;
            let door = if *typed { "typed" } else { "drop-in" };
            let (service, key) = (service.unwrap_or("unnamed"), if *keyed { ", key" } else { "" });
            lines.push((span.from, "bot", format!("wish {wish} ({service}, {door}{key}): {deed}")));
            lines.push((span.to, "told", format!("wish {wish}: {told:?}")));
        }
        for Arrival { at, call, mishap } in &self.arrivals {
            let fate = mishap.map(|mishap| format!(" meets {mishap:?}")).unwrap_or_default();
            lines.push((*at, "broker", format!("{}{fate}", call.endpoint)));
        }
        for order in &self.orders {
            let Booked { number, side, quantity, status, listed, changed, .. } = order;
            let fate = format!("listed at {listed:.3?}, {status:?} at {changed:.3?}");
            lines.push((order.taken, "BOOKED", format!("#{number} {side} {quantity}, {fate}")));
        }
        for (at, notice) in &self.chat {
            let topic: String = format!("{:?}", notice.topic).chars().take(100).collect();
            lines.push((*at, "chat", topic));
        }
        lines.extend(self.runs.iter().map(|(at, due)| (*at, "job", format!("due {due}"))));
        lines.extend(self.log.iter().map(|(at, line)| (*at, "log", line.clone())));
        lines.sort_by_key(|&(at, who, _)| (at, who != "bot", who == "told"));

        writeln!(f, "{:?}", self.terms)?;
        lines
            .iter()
            .try_for_each(|(at, who, what)| writeln!(f, "{:9.3} {who:6} {what}", at.as_secs_f64()))
    }
}

impl fmt::Display for Deed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Quote => write!(f, "quote"),
            Self::Positions => write!(f, "positions"),
            Self::Order(order) => {
                write!(f, "{} {} {:?}", order.side, order.quantity, order.order_type)?;
                order.limit_price.or(order.stop_price).map_or(Ok(()), |price| write!(f, " {price}"))
            }
            Self::Cancel(id, side, quantity) => write!(f, "cancel {id} ({side} {quantity})"),
        }
    }
}
