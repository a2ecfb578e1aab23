//! A broker with one symbol, and what can become of a try on its way there and back.

use mamori_machine::orders::Finding;
use mamori_model::{Cause, Fault, Lost, OrderStatus, Position, Price, Receipt, Side};

use crate::broker_kind::BrokerKind;
use crate::script::{Ask, SYMBOL};
use crate::time::{LISTING_LAG, MARGIN, Millis, ORDER_TIMEOUT, SILENCE, moment};

/// What becomes of one try. A *hidden* order is listed just within `listing_lag`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fate {
    /// It is taken, listed and answered at once. This one alone is no fault.
    Prompt,
    /// It waits for its turn in the queue, and then has another fate.
    Queued,
    /// A 504, and it never arrives.
    Lost,
    /// A 504, though it was taken.
    ReplyLost,
    /// A 504, though it was taken, and it is hidden.
    ReplyLostHidden,
    /// A 504, and it arrives a second later.
    ArrivesAfterError,
    /// It is taken and hidden, and answered after the search has begun.
    Slow,
    /// It never arrives, and times out.
    Hung,
    /// It is taken and listed, and times out.
    ReplyHung,
    /// It arrives just before it times out, and is hidden.
    ArrivesLate,
    /// It is turned down.
    Rejected,
    /// It is turned down in words that the adapter does not know, yet taken and hidden.
    TakenDespiteError,
    /// A 504, though it was taken, and it ends with nothing filled.
    EndsUnfilled,
    /// A 504, though it was taken, and it ends after one unit has filled.
    EndsPartlyFilled,
}

/// What comes back from a try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The broker's own answer.
    True,
    GatewayError,
    Timeout,
    Rejection,
    UnlistedError,
}

/// A fate's events, each in milliseconds from the departure.
pub struct Course {
    pub arrives: Option<Millis>,
    pub listed: Millis,
    pub ends: Millis,
    pub reply: Reply,
}

impl Fate {
    /// Every fault of a try.
    pub const ALL: &[Self] = &[
        Self::Queued,
        Self::Lost,
        Self::ReplyLost,
        Self::ReplyLostHidden,
        Self::ArrivesAfterError,
        Self::Slow,
        Self::Hung,
        Self::ReplyHung,
        Self::ArrivesLate,
        Self::Rejected,
        Self::TakenDespiteError,
        Self::EndsUnfilled,
        Self::EndsPartlyFilled,
    ];

    pub(crate) fn course(self) -> Course {
        let (hidden, late) = (LISTING_LAG - MARGIN, ORDER_TIMEOUT - MARGIN);
        let (arrives, listed, ends, reply) = match self {
            Self::Prompt | Self::Queued => (Some(0), 0, 0, Reply::True),
            Self::Lost => (None, 0, 0, Reply::GatewayError),
            Self::ReplyLost | Self::EndsUnfilled | Self::EndsPartlyFilled => {
                (Some(0), 0, 0, Reply::GatewayError)
            }
            Self::ReplyLostHidden => (Some(0), hidden, 0, Reply::GatewayError),
            Self::ArrivesAfterError => (Some(1_000), 1_000, 0, Reply::GatewayError),
            Self::Slow => (Some(0), hidden, SILENCE + 1_000, Reply::True),
            Self::Hung => (None, 0, ORDER_TIMEOUT, Reply::Timeout),
            Self::ReplyHung => (Some(0), 0, ORDER_TIMEOUT, Reply::Timeout),
            Self::ArrivesLate => (Some(late), late + hidden, ORDER_TIMEOUT, Reply::Timeout),
            Self::Rejected => (None, 0, 0, Reply::Rejection),
            Self::TakenDespiteError => (Some(0), hidden, 0, Reply::UnlistedError),
        };
        Course { arrives, listed, ends, reply }
    }
}

impl Reply {
    pub fn fault(self) -> Option<Fault> {
        Some(match self {
            Self::True => return None,
            Self::GatewayError => Fault::maybe_accepted(Cause::ServerError, ""),
            Self::Timeout => Fault::maybe_accepted(Cause::Timeout, ""),
            Self::Rejection => Fault::refused(Cause::Rejected, ""),
            Self::UnlistedError => Fault::refused(Cause::Unrecognised, ""),
        })
    }
}

/// A try as it goes over the wire.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Ticket {
    /// The request whose bytes it carries, by its place in the script.
    pub request: usize,
    pub client_id: Option<String>,
    pub reduce_only: bool,
    pub fate: Fate,
    pub departed: Millis,
}

impl Ticket {
    pub fn listed_at(&self) -> Millis {
        self.departed + self.fate.course().listed
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Order {
    pub ticket: Ticket,
    pub taken: Millis,
    /// The wish that it serves: its request's, unless it has been given to one that looks the same.
    pub wish: u8,
    pub side: Side,
    pub size: u8,
    pub price: Option<u8>,
    pub filled: u8,
    pub filled_at: Option<Millis>,
    pub working: bool,
}

impl Order {
    pub fn is_listed(&self, now: Millis) -> bool {
        self.ticket.listed_at() <= now
    }

    pub fn is_void(&self) -> bool {
        !self.working && self.filled == 0
    }

    pub fn ended_partly_filled(&self) -> bool {
        !self.working && (1..self.size).contains(&self.filled)
    }

    fn receipt(&self, index: usize) -> Receipt {
        let status = match self.filled {
            _ if self.working => OrderStatus::Open,
            0 => OrderStatus::Cancelled,
            filled if filled < self.size => OrderStatus::PartlyFilled,
            _ => OrderStatus::Filled,
        };
        Receipt {
            status,
            filled: Some(self.filled.into()),
            rest_ended: self.ended_partly_filled(),
            price: Some(self.price.map_or(Price::Market, |price| Price::At(price.into()))),
            ..acknowledgement(index)
        }
    }
}

/// The reply to a new order, which says nothing of its fills.
pub fn acknowledgement(index: usize) -> Receipt {
    Receipt { order_id: Some(order_id(index)), ..Receipt::default() }
}

pub fn order_id(index: usize) -> String {
    format!("o{index}")
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Broker {
    pub opening: u8,
    pub orders: Vec<Order>,
}

impl Broker {
    pub fn position(&self) -> i32 {
        self.position_after(|_| true)
    }

    fn position_after(&self, counts: impl Fn(&Order) -> bool) -> i32 {
        let change = |order: &Order| match order.side {
            Side::Buy => i32::from(order.filled),
            Side::Sell => -i32::from(order.filled),
        };
        i32::from(self.opening)
            + self.orders.iter().filter(|it| counts(it)).map(change).sum::<i32>()
    }

    /// A fill shows in the positions when its order shows in the list.
    pub fn listed_positions(&self, now: Millis) -> Vec<Position> {
        let quantity = self.position_after(|order| order.is_listed(now));
        let position = Position {
            symbol: SYMBOL.into(),
            quantity: quantity.into(),
            average_price: None,
            account: None,
            id: None,
        };
        (quantity != 0).then_some(position).into_iter().collect()
    }

    pub fn index_of(&self, receipt: &Receipt) -> Option<usize> {
        (0..self.orders.len()).find(|&index| receipt.order_id == Some(order_id(index)))
    }

    /// Takes an order and gives its index, or turns it down. A limit order rests.
    pub fn take(
        &mut self,
        kind: BrokerKind,
        ask: &Ask,
        ticket: Ticket,
        now: Millis,
    ) -> Result<usize, Box<Fault>> {
        let has_id =
            |it: &Order| ticket.client_id.is_some() && it.ticket.client_id == ticket.client_id;
        if kind.refuses_repeated_id() && self.orders.iter().any(has_id) {
            return Err(Fault::refused(Cause::DuplicateId, "").into());
        }
        let closable = self.closable(ask.side);
        let size = ask.size.unwrap_or(closable);
        let capped = ticket.reduce_only || ask.size.is_none() || (ask.is_exit() && !kind.nets());
        if capped && !(1..=closable).contains(&size) {
            let rejection = Fault::refused(Cause::Rejected, "");
            return Err(Fault { nothing_left: closable == 0, ..rejection }.into());
        }
        let (filled, working) = match ticket.fate {
            Fate::EndsUnfilled => (0, false),
            Fate::EndsPartlyFilled => (1, false),
            _ if ask.price.is_some() => (0, true),
            _ => (size, false),
        };
        let Ask { wish, side, price, .. } = *ask;
        let (taken, filled_at) = (now, (filled > 0).then_some(now));
        self.orders.push(Order {
            ticket,
            taken,
            wish,
            side,
            size,
            price,
            filled,
            filled_at,
            working,
        });
        Ok(self.orders.len() - 1)
    }

    /// What is held, less what working orders have reserved.
    fn closable(&self, side: Side) -> u8 {
        let held = if side == Side::Sell { self.position() } else { -self.position() };
        let working = self.orders.iter().filter(|order| order.working && order.side == side);
        let reserved: i32 = working.map(|order| i32::from(order.size)).sum();
        (held - reserved).try_into().unwrap_or(0)
    }

    /// What an adapter's search gives: by the order's id, else its client id, else its terms.
    pub fn find(&self, kind: BrokerKind, lost: &Lost, now: Millis) -> Finding {
        let intent = &lost.intent;
        let same_size = |order: &Order| {
            intent.side.unwrap_or(Side::Sell) == order.side && intent.has_about(order.size.into())
        };
        let recent = |order: &Order| moment(order.taken).wall >= lost.earliest();
        let listed = || self.orders.iter().enumerate().filter(|(_, order)| order.is_listed(now));
        let fits = |(index, order): &(usize, &Order)| match (&lost.order_id, &lost.client_id) {
            (Some(id), _) => *id == order_id(*index),
            (None, Some(_)) => lost.client_id == order.ticket.client_id && same_size(order),
            (None, None) => {
                same_size(order) && recent(order) && intent.price == order.price.map(Into::into)
            }
        };
        let candidates: Vec<_> =
            listed().filter(fits).map(|(index, order)| order.receipt(index)).collect();
        let id_taken = lost.client_id.is_some()
            && listed().any(|(_, order)| order.ticket.client_id == lost.client_id);
        match candidates.is_empty() && id_taken && kind.refuses_repeated_id() {
            true => Finding::OtherOrder(Fault::refused(Cause::DuplicateId, "")),
            false => Finding::Listed { candidates, owners_known: true },
        }
    }
}
