//! The parts of Alpaca's messages that the adapter reads.

use jiff::Timestamp;
use mamori_core::adapter::{Stage, spread_name};
use mamori_core::kit::{Listed, State, parameter};
use mamori_core::transport::{Request, Verbatim};
use mamori_core::{Decimal, Receipt, Side};
use serde::Deserialize;
use serde_json::Value;

use crate::symbol;

/// Whether a query sets a flag, however the client's language spells "true".
pub fn flag(request: &Request, name: &str) -> bool {
    parameter(request, name).is_some_and(|value| value.starts_with(['t', 'T', '1']))
}

pub fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}

pub fn side(text: &str) -> Option<Side> {
    [Side::Buy, Side::Sell].into_iter().find(|side| text.eq_ignore_ascii_case(&side.to_string()))
}

#[derive(Deserialize)]
pub struct Account {
    pub status: String,
    pub currency: Option<String>,
    pub buying_power: Option<Decimal>,
    pub cash: Option<Decimal>,
    pub equity: Option<Decimal>,
    pub account_blocked: Option<bool>,
    pub trading_blocked: Option<bool>,
    pub trade_suspended_by_user: Option<bool>,
}

#[derive(Deserialize)]
pub struct Clock {
    pub timestamp: Timestamp,
    pub is_open: bool,
}

#[derive(Deserialize)]
pub struct Quote {
    #[serde(rename = "t")]
    time: Timestamp,
    #[serde(rename = "bp")]
    bid: Option<Decimal>,
    #[serde(rename = "ap")]
    ask: Option<Decimal>,
}

impl From<Quote> for mamori_core::Quote {
    fn from(Quote { time, bid, ask }: Quote) -> Self {
        // Alpaca writes zero for a side with no offer.
        let real = |price: Option<Decimal>| price.filter(|price| *price > Decimal::ZERO);
        Self { bid: real(bid), ask: real(ask), last: None, time: Some(time) }
    }
}

#[derive(Deserialize)]
pub struct Position {
    pub asset_id: String,
    pub symbol: String,
    qty: Decimal,
    side: String,
    avg_entry_price: Option<Decimal>,
}

impl From<Position> for mamori_core::Position {
    fn from(position: Position) -> Self {
        Self {
            symbol: symbol::held_as(&position.symbol),
            quantity: if position.side == "short" { -position.qty.abs() } else { position.qty },
            average_price: position.avg_entry_price,
            ..Self::default()
        }
    }
}

/// An order. One with several legs has neither symbol nor side.
#[derive(Deserialize)]
pub struct Order {
    pub id: String,
    client_order_id: Option<String>,
    pub asset_id: Option<String>,
    symbol: Option<String>,
    side: Option<String>,
    qty: Option<Decimal>,
    pub notional: Option<Decimal>,
    filled_qty: Option<Decimal>,
    #[serde(rename = "type")]
    pub order_type: Option<String>,
    pub order_class: Option<String>,
    time_in_force: Option<String>,
    limit_price: Option<Decimal>,
    stop_price: Option<Decimal>,
    pub position_intent: Option<String>,
    pub status: String,
    created_at: Option<Timestamp>,
    /// For an order that was queued while the market was closed, this moves to its release.
    submitted_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    pub replaces: Option<String>,
    pub replaced_by: Option<String>,
    pub legs: Option<Vec<Order>>,
}

impl Order {
    pub fn symbol(&self) -> Option<String> {
        self.symbol.as_deref().filter(|symbol| !symbol.is_empty()).map(symbol::held_as)
    }

    fn side(&self) -> Option<Side> {
        side(self.side.as_deref()?)
    }

    /// The name of the spread that its legs make.
    fn spread_name(&self) -> Option<String> {
        let legs = self.legs.as_ref().filter(|legs| !legs.is_empty())?;
        let legs: Option<Vec<_>> = legs.iter().map(|leg| leg.symbol().zip(leg.side())).collect();
        Some(spread_name(legs?))
    }

    pub fn listed(&self) -> Listed {
        Listed {
            id: self.id.clone(),
            client_id: self.client_order_id.clone(),
            symbol: self.symbol().or_else(|| self.spread_name()),
            side: self.side(),
            quantity: self.qty,
            filled: self.filled_qty,
            at_market: self.order_type.as_deref() == Some("market"),
            limit_price: self.limit_price,
            stop_price: self.stop_price,
            created: self.created_at.or(self.submitted_at),
            state: match self.status.as_str() {
                "filled" => State::Filled,
                "pending_cancel" => State::Cancelling,
                "canceled" => State::Cancelled,
                "replaced" => State::Replaced,
                "expired" => State::Expired,
                "rejected" => State::Rejected,
                _ => State::Working,
            },
            stage: self.stage(),
            ..Listed::default()
        }
    }

    fn stage(&self) -> Stage {
        match (self.time_in_force.as_deref(), &*self.status) {
            (Some("opg" | "cls"), _) => Stage::AwaitingAuction,
            (_, "accepted" | "pending_new" | "accepted_for_bidding" | "pending_review") => {
                Stage::Submitting
            }
            _ => Stage::Live,
        }
    }

    /// The time by which Alpaca sorts and filters its list.
    pub fn submitted(&self) -> Option<Timestamp> {
        self.submitted_at.or(self.created_at)
    }

    pub fn has_client_id(&self, id: &str) -> bool {
        self.client_order_id.as_deref() == Some(id)
    }

    /// Whether it was sent without a client id, in which case Alpaca gives it one.
    pub fn is_unnamed(&self) -> bool {
        self.client_order_id.as_deref().is_none_or(symbol::is_uuid)
    }

    /// Whether a replacement of it is under way.
    pub fn is_being_replaced(&self) -> bool {
        self.status == "pending_replace"
    }

    /// This order and its legs, as far as they are working.
    pub fn working(mut self) -> Vec<mamori_core::Order> {
        let legs = self.legs.take().into_iter().flatten().flat_map(Self::working);
        if self.symbol().is_some() {
            return self.listed().working().into_iter().chain(legs).collect();
        }
        // A spread is cancelled and replaced as a whole, so its legs go by its ids.
        let under_parent = |leg| mamori_core::Order {
            id: self.id.clone(),
            client_id: self.client_order_id.clone(),
            ..leg
        };
        legs.map(under_parent).collect()
    }

    pub fn receipt(&self, reply: Verbatim) -> Receipt {
        let mut receipt = self.listed().receipt(reply);
        // A trailing stop's trigger is Alpaca's doing, not the bot's.
        receipt.price.take_if(|_| self.order_type.as_deref() == Some("trailing_stop"));
        receipt
    }
}

/// The receipt of a write that makes no single order.
pub fn plain(reply: Verbatim) -> Receipt {
    Receipt { reply, ..Receipt::default() }
}
