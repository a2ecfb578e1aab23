//! The venue's orders, holdings and prices, as OpenD shows them.

use bytes::Bytes;
use jiff::Timestamp;
use mamori_core::calendar::{Calendar, Exchange};
use mamori_core::{Decimal, OrderStatus, Side};
use mamori_testkit::{Holding, Interval, Placed, Venue};
use prost::Message;

use super::refusals::{self, Words};
use super::{JAPAN, PAPER, REAL};
use crate::sub_account::NAMES;
use crate::wire::account::{Cash, Funds, Header, Position, US, USD};
use crate::wire::order::{self, Order, Orders, PlaceCombo, Taken, kind, side};
use crate::wire::quote::{Prices, Security, Snapshot};
use crate::wire::{self, success};

const WORKING: i32 = 5;
const PARTLY_FILLED: i32 = 10;

/// Whose a holding or an order at the venue is.
pub fn owner(name: &Option<String>) -> Header {
    let sub_account = (1..).zip(NAMES).find(|(_, known)| name.as_deref() == Some(known));
    let account = match (name, sub_account) {
        (None, _) => REAL,
        (_, Some(_)) => JAPAN,
        _ => PAPER,
    };
    let sub_account = sub_account.map(|(number, _)| number);
    Header { environment: (account != PAPER).into(), account, market: US, sub_account }
}

pub fn taken(header: Header, order: Option<&Placed>) -> Bytes {
    success(&Taken { header, number: order.map_or(0, |order| order.id), id: order.map(server_id) })
}

pub fn server_id(order: &Placed) -> String {
    format!("FS{:016X}", order.id)
}

/// The combo order that `order` stands for, if it stands for one.
fn combo_of(order: &Placed) -> Option<PlaceCombo> {
    PlaceCombo::decode(&*hex::decode(order.ticket.details["combo"].as_str()?).ok()?).ok()
}

/// The push that tells of a change to `order`.
pub fn update(order: &Placed) -> Orders {
    Orders { header: owner(&order.ticket.account), orders: vec![listed(order)] }
}

pub fn listed(order: &Placed) -> Order {
    let ticket = &order.ticket;
    let combo = combo_of(order);
    let detail = |name| ticket.details[name].as_i64().and_then(|number| number.try_into().ok());
    Order {
        side: detail("side").unwrap_or(if ticket.side == Side::Buy {
            side::BUY
        } else {
            side::SELL
        }),
        kind: detail("type").unwrap_or(kind::LIMIT),
        status: match order.status {
            OrderStatus::Open if order.is_partly_filled() => PARTLY_FILLED,
            OrderStatus::Cancelled if order.is_partly_filled() => order::status::REST_CANCELLED,
            OrderStatus::Open | OrderStatus::PartlyFilled => WORKING,
            OrderStatus::Filled => order::status::FILLED,
            OrderStatus::Cancelled | OrderStatus::Expired => order::status::CANCELLED,
            OrderStatus::Rejected => order::status::REFUSED,
        },
        number: order.id,
        id: server_id(order),
        code: ticket.symbol.clone(),
        name: ticket.symbol.clone(),
        quantity: combo.as_ref().map_or(double(ticket.quantity), |combo| combo.quantity),
        price: Some(ticket.limit_price.map_or(0.0, double)),
        created: text(order.placed_at),
        updated: text(order.updated_at),
        filled: Some(double(order.filled())),
        market: Some(US),
        created_at: Some(order.placed_at.as_second() as f64),
        remark: ticket.client_id.clone(),
        time_in_force: detail("time_in_force"),
        trigger: ticket.stop_price.map(double),
        sub_account: owner(&ticket.account).sub_account,
        legs: combo.map(|combo| combo.legs).unwrap_or_default(),
    }
}

pub fn position(held: &Holding) -> Position {
    Position {
        id: held.id,
        side: (held.quantity < Decimal::ZERO).into(),
        code: held.symbol.clone(),
        name: held.symbol.clone(),
        quantity: double(held.quantity),
        sellable: double(held.quantity.abs()),
        price: double(held.price),
        value: double(value(held)),
        profit: 0.0,
        market: Some(US),
        average_price: Some(double(held.price)),
        sub_account: owner(&held.account).sub_account,
    }
}

pub fn funds(venue: &Venue) -> Funds {
    let held = venue.holdings().iter().map(value).fold(Decimal::ZERO, Decimal::saturating_add);
    let cash = double(venue.cash);
    Funds {
        power: cash,
        total: double(venue.cash.saturating_add(held)),
        cash,
        market_value: double(held),
        withdrawable: cash,
        currency: Some(USD),
        by_currency: vec![Cash { currency: Some(USD), cash: Some(cash) }],
        ..Funds::default()
    }
}

pub fn snapshot(now: Timestamp, venue: &Venue, security: Security) -> Result<Snapshot, Words> {
    let quote = venue.quote(now, &security.code).ok_or(refusals::UNKNOWN_SYMBOL)?;
    let time = quote.time.unwrap_or(now);
    let zone = Calendar::new(Exchange::Nyse).timezone();
    let today = Interval::Day.periods(zone.to_datetime(time).date(), &zone).pop();
    let today = today.and_then(|day| venue.candle(time, &security.code, &day)).unwrap_or_default();
    let basic = Prices {
        security,
        kind: 3,
        lot: 1,
        tick: 0.01,
        updated: text(time),
        open: double(today.open),
        high: double(today.high),
        low: double(today.low),
        // The simulated market trades through midnight, so a day opens where the last one closed.
        previous_close: double(today.open),
        last: quote.last.map_or(0.0, double),
        updated_at: Some(time.as_millisecond() as f64 / 1e3),
        ask: quote.ask.map(double),
        bid: quote.bid.map(double),
        ..Prices::default()
    };
    Ok(Snapshot { basic })
}

fn value(held: &Holding) -> Decimal {
    held.quantity.saturating_mul(held.price)
}

fn double(number: Decimal) -> f64 {
    number.to_string().parse().unwrap_or_default()
}

fn text(time: Timestamp) -> String {
    wire::time_text(time, &Calendar::new(Exchange::Nyse).timezone())
}
