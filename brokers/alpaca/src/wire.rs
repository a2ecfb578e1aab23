//! The parts of Alpaca's messages that the adapter reads.

use std::borrow::Cow;

use jiff::Timestamp;
use mamori_core::adapter::{Price, spread_name};
use mamori_core::transport::{Request, Verbatim};
use mamori_core::{Decimal, Fault, OrderStatus, Receipt, Side};
use percent_encoding::{NON_ALPHANUMERIC, PercentEncode, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;

use crate::symbol;

/// One parameter of a request's query.
pub fn parameter<'a>(request: &'a Request, name: &str) -> Option<Cow<'a, str>> {
    let mut pairs = url::form_urlencoded::parse(request.uri().query()?.as_bytes());
    pairs.find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value)
}

/// Whether a query sets a flag, however the client's language spells "true".
pub fn flag(request: &Request, name: &str) -> bool {
    parameter(request, name).is_some_and(|value| value.starts_with(['t', 'T', '1']))
}

/// Text as one segment of a path, or one value of a query.
pub fn escaped(text: &str) -> PercentEncode<'_> {
    const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-');
    utf8_percent_encode(text, RESERVED)
}

/// The text that a segment of a path stands for.
pub fn unescaped(segment: &str) -> String {
    percent_decode_str(segment).decode_utf8_lossy().into_owned()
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
    pub client_order_id: Option<String>,
    pub asset_id: Option<String>,
    symbol: Option<String>,
    side: Option<String>,
    pub qty: Option<Decimal>,
    pub notional: Option<Decimal>,
    filled_qty: Option<Decimal>,
    #[serde(rename = "type")]
    pub order_type: Option<String>,
    limit_price: Option<Decimal>,
    pub stop_price: Option<Decimal>,
    pub position_intent: Option<String>,
    status: String,
    pub created_at: Option<Timestamp>,
    /// For an order that was queued while the market was closed, this moves to its release.
    pub submitted_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    pub replaces: Option<String>,
    pub replaced_by: Option<String>,
    legs: Option<Vec<Order>>,
}

impl Order {
    pub fn symbol(&self) -> Option<String> {
        self.symbol.as_deref().filter(|symbol| !symbol.is_empty()).map(symbol::held_as)
    }

    pub fn side(&self) -> Option<Side> {
        side(self.side.as_deref()?)
    }

    /// Its symbol, or the name of the spread that its legs make.
    pub fn name(&self) -> Option<String> {
        self.symbol().or_else(|| {
            let legs = self.legs.as_ref().filter(|legs| !legs.is_empty())?;
            let legs: Option<Vec<_>> =
                legs.iter().map(|leg| leg.symbol().zip(leg.side())).collect();
            Some(spread_name(legs?))
        })
    }

    /// When Alpaca took it.
    pub fn created(&self) -> Option<Timestamp> {
        self.created_at.or(self.submitted_at)
    }

    /// Its limit, or else its trigger. A trailing stop's trigger is Alpaca's doing, not the bot's.
    pub fn price(&self) -> Option<Price> {
        match self.order_type.as_deref() {
            Some("market") => Some(Price::Market),
            Some("trailing_stop") => None,
            _ => self.limit_price.or(self.stop_price).map(|price| Price::At(price.normalize())),
        }
    }

    pub fn status(&self) -> OrderStatus {
        match self.status.as_str() {
            "filled" => OrderStatus::Filled,
            _ if self.filled_qty.is_some_and(|qty| !qty.is_zero()) => OrderStatus::PartlyFilled,
            "canceled" | "replaced" => OrderStatus::Cancelled,
            "expired" => OrderStatus::Expired,
            "rejected" => OrderStatus::Rejected,
            _ => OrderStatus::Open,
        }
    }

    /// Whether it can still fill.
    pub fn is_working(&self) -> bool {
        !matches!(&*self.status, "filled" | "canceled" | "expired" | "rejected" | "replaced")
    }

    /// Whether a cancel has reached it, even if part of it had filled.
    pub fn is_cancelled(&self) -> bool {
        matches!(&*self.status, "canceled" | "pending_cancel")
    }

    /// Whether a replacement of it is under way.
    pub fn is_being_replaced(&self) -> bool {
        self.status == "pending_replace"
    }

    /// This order and its legs, as far as they are working.
    pub fn working(mut self) -> Vec<mamori_core::Order> {
        let legs = self.legs.take().into_iter().flatten().flat_map(Self::working);
        if self.symbol().is_none() {
            // A spread is cancelled and replaced as a whole, so its legs go by its ids.
            let under_parent = |leg| mamori_core::Order {
                id: self.id.clone(),
                client_id: self.client_order_id.clone(),
                ..leg
            };
            return legs.map(under_parent).collect();
        }
        let own = self.symbol().zip(self.side()).filter(|_| self.is_working());
        let own = own.map(|(symbol, side)| mamori_core::Order {
            status: self.status(),
            id: self.id,
            client_id: self.client_order_id,
            symbol,
            account: None,
            side,
            quantity: self.qty,
            filled: self.filled_qty.unwrap_or_default(),
            limit_price: self.limit_price,
            stop_price: self.stop_price,
        });
        own.into_iter().chain(legs).collect()
    }

    pub fn receipt(self, reply: Verbatim) -> Receipt {
        let status = self.status();
        Receipt {
            status,
            filled: self.filled_qty.map(|filled| filled.normalize()),
            rest_ended: status == OrderStatus::PartlyFilled && !self.is_working(),
            price: self.price(),
            order_id: Some(self.id),
            reply,
        }
    }
}

/// The receipt for a reply that is one order.
pub fn receipt(reply: Verbatim) -> Result<Receipt, Fault> {
    Ok(reply.parse::<Order>()?.receipt(reply))
}
