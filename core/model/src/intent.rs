//! A write as the journal sees it, whatever the broker and whichever way it came in.

use std::ops::{Not, RangeInclusive};
use std::time::Duration;

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::time::{after, before};
use crate::{Effect, OrderRequest, OrderStatus, OrderType, Side, Verbatim};

/// How far the clocks may differ unnoticed.
const SKEW: Duration = Duration::from_secs(5);

/// What a write does. It is stored, so it holds no secret.
///
/// The default is a write that the adapter does not recognise: sent once, and treated as an entry.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Intent {
    /// The kind of write.
    pub action: Action,
    /// What it trades, spelled as in [`Position::symbol`](crate::Position::symbol).
    pub symbol: Option<String>,
    /// The sub-account, as in [`Position::account`](crate::Position::account).
    pub account: Option<String>,
    /// Buying or selling.
    pub side: Option<Side>,
    /// How much; for an amendment, the new total if it changes.
    pub quantity: Option<Decimal>,
    /// Its size where that is no quantity, such as `$100` or `50%`. Equal sizes are equal texts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_size: Option<String>,
    /// Its limit, or else its trigger; for an amendment, the new one if it changes.
    pub price: Option<Decimal>,
    /// Whether it can rest at the broker and fill later, as anything but a market order can.
    pub rests: bool,
    /// Whether it waits for a trigger, as stops, stop-limits and trailing stops do.
    #[serde(skip_serializing_if = "Not::not")]
    pub stop: bool,
    /// The trigger of a stop, if the request gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Decimal>,
    /// `Open` if the request says so. `Close` only if the broker also enforces it, so that it
    /// cannot cross zero.
    pub effect: Option<Effect>,
    /// It closes all of a position, and the broker refuses to close what is not held.
    pub whole_position: bool,
    /// The positions that it closes by name, sorted, as in [`Position::id`](crate::Position::id).
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub positions: Vec<String>,
    /// The legs of a spread. `symbol` then names the spread as a whole.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub legs: Vec<Leg>,
    /// Its market never closes, although the broker has a calendar, so its days are calendar days.
    #[serde(skip_serializing_if = "Not::not")]
    pub always_open: bool,
    /// Its client id.
    pub client_id: ClientId,
    /// The broker's ids of the orders that it amends or cancels. A cancel with none cancels all
    /// that match `symbol`, `symbols`, `side` and `effect`.
    pub targets: Vec<String>,
    /// The symbols that a cancel is confined to, where it can name several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub symbols: Vec<String>,
    /// Equal for requests that differ only in timestamps, signatures and tokens: see
    /// [`fingerprint`].
    pub fingerprint: String,
    /// Whatever else the adapter needs to find it again and to word its reply.
    pub clues: serde_json::Value,
}

/// One leg of a spread.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct Leg {
    /// What it trades, spelled as in [`Position::symbol`](crate::Position::symbol).
    pub symbol: String,
    /// Buying or selling.
    pub side: Side,
    /// How much of the symbol: the leg's ratio times the number of spreads.
    pub quantity: Option<Decimal>,
}

/// One name for the legs of a spread, whatever their order, for [`Intent::symbol`].
pub fn spread_name(legs: impl IntoIterator<Item = (String, Side)>) -> String {
    let sign = |side| if side == Side::Sell { '-' } else { '+' };
    let mut names: Vec<_> =
        legs.into_iter().map(|(symbol, side)| format!("{}{symbol}", sign(side))).collect();
    names.sort();
    names.concat()
}

/// The kinds of write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// A new order, position closes included.
    Place,
    /// A change to a working order or to a position's stop.
    Amend,
    /// A cancel of one order or many.
    Cancel,
    /// A transfer, or anything unrecognised.
    #[default]
    Other,
}

/// The client id of a write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ClientId {
    /// It can carry none of ours, and has none that identifies it.
    #[default]
    Unavailable,
    /// It has none yet, so the guard supplies one.
    Wanted,
    /// The bot chose this one.
    Own(String),
}

impl Intent {
    /// A typed order at a broker that enforces its effect and takes no client id. Adapters
    /// override what differs.
    pub fn of(order: &OrderRequest) -> Self {
        let mut same = order.clone();
        same.quantity.normalize_assign();
        [&mut same.limit_price, &mut same.stop_price, &mut same.stop_loss, &mut same.take_profit]
            .into_iter()
            .flatten()
            .for_each(Decimal::normalize_assign);
        Self {
            action: Action::Place,
            symbol: Some(order.symbol.clone()),
            side: Some(order.side),
            quantity: Some(order.quantity),
            price: order.limit_price.or(order.stop_price),
            rests: order.order_type != OrderType::Market,
            stop: order.order_type == OrderType::Stop,
            trigger: order.stop_price,
            effect: Some(order.effect),
            fingerprint: fingerprint(&[&serde_json::to_vec(&same).unwrap_or_default()]),
            ..Self::default()
        }
    }

    /// Whether an order that is listed with this size can be this one. Brokers round sizes, so only
    /// a difference of over a thousandth counts.
    pub fn has_about(&self, quantity: Decimal) -> bool {
        self.quantity.is_none_or(|own| {
            own.saturating_sub(quantity).abs() <= own.abs() / Decimal::ONE_THOUSAND
        })
    }

    /// How the broker would list its price.
    pub fn listed_price(&self) -> Option<Price> {
        self.price.map(Price::At).or((!self.rests).then_some(Price::Market))
    }

    /// A cancel of one order.
    pub fn cancel(order_id: &str) -> Self {
        Self {
            action: Action::Cancel,
            targets: vec![order_id.to_owned()],
            fingerprint: fingerprint(&[b"cancel", order_id.as_bytes()]),
            ..Self::default()
        }
    }
}

/// A digest of the parts that identify a request, such as its method, path and canonical body.
pub fn fingerprint(parts: &[&[u8]]) -> String {
    let mut digest = Sha256::new();
    for part in parts {
        digest.update((part.len() as u64).to_le_bytes());
        digest.update(part);
    }
    hex::encode(&digest.finalize()[..16])
}

/// A broker's acceptance of a write.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    /// The id of the order that it created, if it created one.
    pub order_id: Option<String>,
    /// Where that order stands.
    pub status: OrderStatus,
    /// How much of it has traded, if the broker says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filled: Option<Decimal>,
    /// It is partly filled, and the rest has been cancelled or has expired.
    #[serde(skip_serializing_if = "Not::not")]
    pub rest_ended: bool,
    /// How far a working order has got.
    #[serde(skip_serializing_if = "Stage::is_live")]
    pub stage: Stage,
    /// How the broker lists it as priced, if it says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<Price>,
    /// The broker's ordinary success reply, for a drop-in port to give its caller.
    pub reply: Verbatim,
}

/// How far a working order has got on its way to the market.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// It is at the market, or waits for its trigger. So is an order of which the broker does not
    /// say.
    #[default]
    Live,
    /// The broker has received it, and has yet to pass it on.
    Submitting,
    /// It waits, as it was meant to, for the opening or closing auction.
    AwaitingAuction,
}

impl Stage {
    fn is_live(&self) -> bool {
        *self == Self::Live
    }
}

/// How a listed order is priced.
#[derive(Clone, Copy, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Price {
    /// It is a market order.
    Market,
    /// Its limit, or else its trigger, as in [`Intent::price`].
    At(Decimal),
}

impl Receipt {
    /// Whether more of the order can fill.
    pub fn is_working(&self) -> bool {
        matches!(self.status, OrderStatus::Open | OrderStatus::PartlyFilled) && !self.rest_ended
    }

    /// Whether it shows its order at a later point than `other` does. An order never goes back.
    pub fn is_further_than(&self, other: &Self) -> bool {
        let has_filled_more = self.filled.zip(other.filled).is_some_and(|(own, its)| own > its);
        has_filled_more || (other.is_working() && !self.is_working())
    }
}

/// A write whose reply was lost.
#[derive(Clone, Debug, PartialEq, Hash)]
#[non_exhaustive]
pub struct Lost {
    /// What it was.
    pub intent: Intent,
    /// The client id that it went out with, the bot's or ours.
    pub client_id: Option<String>,
    /// When it was sent, by the broker's clock. It is one moment unless the clocks disagree, or
    /// the machine's was set or slept.
    pub sent: RangeInclusive<Timestamp>,
    /// The broker's id, if it has been found before and only its present status is wanted.
    pub order_id: Option<String>,
}

impl Lost {
    /// A write that has not been found before.
    pub fn new(intent: Intent, client_id: Option<String>, sent: RangeInclusive<Timestamp>) -> Self {
        Self { intent, client_id, sent, order_id: None }
    }

    /// The same write, with the broker's id for it if that is known.
    pub fn with_order_id(self, order_id: Option<String>) -> Self {
        Self { order_id, ..self }
    }

    /// The earliest time that the broker can have put on it. An older order is somebody else's.
    pub fn earliest(&self) -> Timestamp {
        before(*self.sent.start(), SKEW)
    }

    /// The latest time that the broker can have put on it, if a request takes `way` at most to
    /// arrive.
    pub fn latest(&self, way: Duration) -> Timestamp {
        after(*self.sent.end(), way + SKEW)
    }
}
