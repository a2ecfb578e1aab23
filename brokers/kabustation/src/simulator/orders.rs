//! Orders and cancels, checked as the app and the broker check them.

use jiff::Timestamp;
use mamori_core::{Decimal, OrderStatus, Side};
use mamori_testkit::{Booking, Denial, Placed, Ticket, Venue};
use serde_json::{Value, json};

use super::board::day;
use super::{Code, NO_FUNDS, UNKNOWN_SYMBOL};
use crate::clues::ord_type;
use crate::fields::Fields;
use crate::product::{Product, STOP};
use crate::symbols::is_derivative;

// The venue's sub-accounts. Cash holdings are in none.
pub const MARGIN: &str = "margin";
pub const FUTURES: &str = "future";
pub const OPTIONS: &str = "option";

const NOT_HELD: Code = Code::new(500, 8);
const BAD_LOT: Code = Code::new(500, 15);

pub fn order_id(order: &Placed) -> String {
    format!("{}A01N{:08}", day(order.placed_at), order.id)
}

pub fn hold_id(holding: u64) -> String {
    format!("E{holding:013}")
}

pub fn place(
    now: Timestamp,
    venue: &mut Venue,
    product: Product,
    order: Fields,
) -> Result<Value, Code> {
    let symbol = order.text("Symbol").ok_or(Code::field("Symbol"))?;
    let side = order.side().ok_or(Code::field("Side"))?;
    let quantity = order.integer("Qty").ok_or(Code::field("Qty"))?;
    order.integer("ExpireDay").ok_or(Code::field("ExpireDay"))?;
    let market = venue.price(now, &symbol, side).ok_or(UNKNOWN_SYMBOL)?;
    if is_derivative(&symbol) == (product == Product::Stock) {
        return Err(UNKNOWN_SYMBOL);
    }
    let ticket = Ticket::market(&symbol, side, quantity.into());
    let ticket = match product {
        Product::Stock if quantity % 100 != 0 => return Err(BAD_LOT),
        Product::Stock => stock(ticket, order)?,
        Product::Future => derivative(ticket, order, FUTURES)?,
        Product::Option => derivative(ticket, order, OPTIONS)?,
    };
    let ticket = priced(ticket, order, product, market)?;
    let is_cash_buy = ticket.booking == Booking::Net;
    if is_cash_buy && ticket.quantity.saturating_mul(market) > venue.cash {
        return Err(NO_FUNDS);
    }
    match venue.place(now, ticket) {
        Ok(order) => Ok(json!({ "Result": 0, "OrderId": order_id(&order) })),
        Err(Denial::NotHeld { .. }) => Err(NOT_HELD),
        Err(Denial::BadQuantity) => Err(BAD_LOT),
        Err(Denial::BadPrice) => Err(Code::new(500, 18)),
        Err(_) => Err(NO_FUNDS),
    }
}

fn one_of(order: Fields, name: &'static str, allowed: &[i64]) -> Result<i64, Code> {
    order.integer(name).filter(|value| allowed.contains(value)).ok_or(Code::field(name))
}

fn stock(ticket: Ticket, order: Fields) -> Result<Ticket, Code> {
    one_of(order, "SecurityType", &[1])?;
    let exchange = one_of(order, "Exchange", &[1, 3, 5, 6, 9, 27])?;
    let cash_margin = one_of(order, "CashMargin", &[1, 2, 3])?;
    let (booking, deliveries): (_, &[i64]) = match (cash_margin, ticket.side) {
        (1, _) if exchange == 1 => return Err(Code::new(500, 100378)),
        (2, _) if exchange == 1 => return Err(Code::new(500, 100368)),
        (1, Side::Buy) => match order.text("FundType").as_deref() {
            Some("02" | "AA") => (Booking::Net, &[2, 3]),
            Some(_) => return Err(Code::new(500, 100031)),
            None => return Err(Code::new(500, 1010004)),
        },
        (1, Side::Sell) => (Booking::Close(Vec::new()), &[0]),
        (2, _) => (Booking::Open, &[0]),
        _ => (closing(order)?, &[2, 3]),
    };
    let mut details = json!({
        "Exchange": exchange,
        "AccountType": one_of(order, "AccountType", &[2, 4, 12])?,
        "DelivType": one_of(order, "DelivType", deliveries)?,
        "OrdType": order.integer("FrontOrderType").and_then(ord_type).unwrap_or(1),
    });
    if cash_margin != 1 {
        details["CashMargin"] = cash_margin.into();
        details["MarginTradeType"] = one_of(order, "MarginTradeType", &[1, 2, 3])?.into();
    }
    let account = (cash_margin != 1).then(|| MARGIN.to_owned());
    Ok(Ticket { account, booking, details, ..ticket })
}

fn derivative(ticket: Ticket, order: Fields, account: &str) -> Result<Ticket, Code> {
    let trade_type = one_of(order, "TradeType", &[1, 2])?;
    let exchange = one_of(order, "Exchange", &[2, 23, 24, 32, 33, 34])?;
    let time_in_force = one_of(order, "TimeInForce", &[1, 2, 3])?;
    // Only an order that rests (FAS) may span both sessions, and a market order cannot rest.
    let rests = time_in_force == 1;
    if (matches!(exchange, 2 | 32) && !rests)
        || (rests && order.integer("FrontOrderType") == Some(120))
    {
        return Err(Code::field("TimeInForce"));
    }
    let details = json!({
        "Exchange": exchange,
        "AccountType": 2,
        "CashMargin": trade_type + 1,
        "TimeInForce": time_in_force,
        "OrdType": 1,
    });
    let booking = if trade_type == 1 { Booking::Open } else { closing(order)? };
    Ok(Ticket { account: Some(account.to_owned()), booking, details, ..ticket })
}

/// A close says which positions it means in exactly one of two ways.
fn closing(order: Fields) -> Result<Booking, Code> {
    let holding = |position: Fields| position.text("HoldID")?.strip_prefix('E')?.parse().ok();
    match (order.integer("ClosePositionOrder"), order.list("ClosePositions")) {
        (Some(0..=7), None) => Ok(Booking::Close(Vec::new())),
        (None, Some(named)) => {
            named.map(holding).collect::<Option<_>>().map(Booking::Close).ok_or(NOT_HELD)
        }
        _ => Err(Code::field("ClosePositionOrder, ClosePositions")),
    }
}

fn priced(
    ticket: Ticket,
    order: Fields,
    product: Product,
    market: Decimal,
) -> Result<Ticket, Code> {
    let above_zero =
        |fields: Fields, name| fields.number(name).filter(|&price| price > Decimal::ZERO);
    let is_stock = product == Product::Stock;
    match (is_stock, order.integer("FrontOrderType"), above_zero(order, "Price")) {
        (true, Some(10 | 13..=17), None) | (false, Some(18 | 120), None) => Ok(ticket),
        (true, Some(20..=27), limit_price @ Some(_))
        | (false, Some(20 | 28), limit_price @ Some(_)) => Ok(Ticket { limit_price, ..ticket }),
        (_, Some(STOP), _) => {
            let stop = order.object("ReverseLimitOrder");
            if is_stock {
                one_of(stop, "TriggerSec", &[1, 2, 3])?;
            }
            let trigger = above_zero(stop, "TriggerPrice").ok_or(Code::field("TriggerPrice"))?;
            let limit_price = above_zero(stop, "AfterHitPrice");
            one_of(stop, "AfterHitOrderType", if limit_price.is_some() { &[2, 3] } else { &[1] })?;
            let at_or_below = one_of(stop, "UnderOver", &[1, 2])? == 1;
            if market == trigger || (market < trigger) == at_or_below {
                return Err(Code::new(500, 100217));
            }
            Ok(Ticket { stop_price: Some(trigger), limit_price, ..ticket })
        }
        _ => Err(Code::field("FrontOrderType, Price")),
    }
}

pub fn cancel(now: Timestamp, venue: &mut Venue, body: Fields) -> Result<Value, Code> {
    let id = body.text("OrderId").ok_or(Code::field("OrderId"))?;
    let order =
        venue.orders().rfind(|order| order_id(order) == id).ok_or(Code::new(400, 4004001))?;
    match venue.cancel(now, order.id) {
        Ok(_) => Ok(json!({ "Result": 0, "OrderId": id })),
        Err(Denial::Ended(OrderStatus::Filled)) => Err(Code::new(500, 43)),
        Err(_) => Err(Code::new(500, 47)),
    }
}
