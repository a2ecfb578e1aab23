//! The venue's orders and holdings in Alpaca's words.

use jiff::Timestamp;
use mamori_core::{Decimal, OrderStatus, Side};
use mamori_testkit::{Booking, Holding, Placed, Ticket, Venue};
use serde_json::{Value, json};

use super::calendar;
use crate::symbol;
use crate::wire::text;

/// The sorts of thing that have an id.
#[derive(Clone, Copy)]
pub enum Id {
    Order = 1,
    ClientOrder,
    Execution,
    Record,
    Leg,
}

impl Id {
    pub fn of(self, number: u64) -> String {
        format!("{:08x}-0000-4000-8000-{number:012x}", self as u8)
    }

    pub fn number(self, id: &str) -> Option<u64> {
        let number = u64::from_str_radix(id.rsplit('-').next()?, 16).ok()?;
        self.of(number).eq_ignore_ascii_case(id).then_some(number)
    }
}

/// The digits of an asset's id. The first is a zero, which no symbol has.
const SYMBOL_DIGITS: &[u8] = b" .0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const SYMBOL_BASE: u128 = SYMBOL_DIGITS.len() as u128;

/// The id is the symbol read as a number, so that any symbol has one and none need be remembered.
pub fn asset_id(symbol: &str) -> String {
    let digit = |byte| SYMBOL_DIGITS.iter().position(|&digit| digit == byte).unwrap_or(0) as u128;
    let digits = symbol.bytes().rev().map(digit);
    let number =
        digits.fold(0_u128, |sum, digit| sum.wrapping_mul(SYMBOL_BASE).wrapping_add(digit));
    let mut id = format!("{number:032x}");
    for place in [8, 13, 18, 23] {
        id.insert(place, '-');
    }
    id
}

fn symbol_of_asset(id: &str) -> Option<String> {
    let number = u128::from_str_radix(&id.replace('-', ""), 16).ok()?;
    let rests = std::iter::successors(Some(number), |rest| Some(rest / SYMBOL_BASE));
    let digit = |rest| SYMBOL_DIGITS.get((rest % SYMBOL_BASE) as usize).copied().map(char::from);
    rests.take_while(|&rest| rest > 0).map(digit).collect()
}

/// The known symbol that a request means by a symbol in any spelling, or by an asset id.
pub fn listed(venue: &Venue, name: &str) -> Option<String> {
    let symbol = if symbol::is_uuid(name) { symbol_of_asset(name)? } else { symbol::held_as(name) };
    venue.knows(&symbol).then_some(symbol)
}

/// A symbol as orders spell it: `BTC/USD`.
pub fn spelled(symbol: &str) -> String {
    symbol::pair(symbol).unwrap_or_else(|| symbol.to_owned())
}

pub fn asset_class(symbol: &str) -> &'static str {
    match symbol::pair(symbol) {
        Some(_) => "crypto",
        None if symbol::is_option(symbol) => "us_option",
        None => "us_equity",
    }
}

pub fn exchange(symbol: &str) -> &'static str {
    match asset_class(symbol) {
        "crypto" => "CRYPTO",
        "us_option" => "",
        _ => "NASDAQ",
    }
}

pub fn position_intent(ticket: &Ticket) -> String {
    let effect = if matches!(ticket.booking, Booking::Close(_)) { "close" } else { "open" };
    format!("{}_to_{effect}", ticket.side)
}

pub fn status(venue: &Venue, order: &Placed) -> &'static str {
    match order.status {
        OrderStatus::Open if order.ticket.details["pending"] == "cancel" => "pending_cancel",
        OrderStatus::Open if order.ticket.details["pending"] == "replace" => "pending_replace",
        OrderStatus::Open if venue.is_waiting(&order.ticket) || order.ticket.rival.is_some() => {
            "held"
        }
        OrderStatus::Open if order.is_partly_filled() => "partially_filled",
        OrderStatus::Open if venue.closed => "accepted",
        OrderStatus::Open => "new",
        OrderStatus::Cancelled if order.replaced_by.is_some() => "replaced",
        OrderStatus::Cancelled => "canceled",
        OrderStatus::PartlyFilled => "partially_filled",
        OrderStatus::Filled => "filled",
        OrderStatus::Expired => "expired",
        OrderStatus::Rejected => "rejected",
    }
}

/// An order that came while the market was closed counts as submitted when it is released.
pub fn submitted(order: &Placed) -> Timestamp {
    let released = order.ticket.details["queued"] == true && !order.filled().is_zero();
    if released { order.updated_at } else { order.placed_at }
}

pub fn client_id(order: &Placed) -> String {
    order.ticket.client_id.clone().unwrap_or_else(|| Id::ClientOrder.of(order.id))
}

/// An order with its legs folded in.
pub fn nested(venue: &Venue, parent: &Placed) -> Value {
    let next = (1..=3).filter_map(|step| venue.order(parent.id + step));
    let legs = next.filter(|leg| leg.ticket.details["parent"] == parent.id);
    let mut legs: Vec<_> = legs.map(|leg| order(venue, leg)).collect();
    let mut json = order(venue, parent);
    if json["order_class"] == "mleg" {
        // The venue has no order for the spread as a whole, so its first leg stands in.
        legs.insert(0, json.clone());
        for (leg, number) in legs.iter_mut().zip(parent.id..) {
            leg["id"] = Id::Leg.of(number).into();
            leg["client_order_id"] = Id::ClientOrder.of(number).into();
        }
        for blank in ["symbol", "side", "asset_id", "asset_class", "position_intent"] {
            json[blank] = "".into();
        }
        json["ratio_qty"] = Value::Null;
        json["qty"] = parent.ticket.details["spread_qty"].clone();
        if parent.status == OrderStatus::Filled {
            json["filled_qty"] = json["qty"].clone();
        }
    }
    if !legs.is_empty() {
        json["legs"] = legs.into();
    }
    json
}

pub fn order(venue: &Venue, order: &Placed) -> Value {
    let (ticket, status) = (&order.ticket, status(venue, order));
    let details = &ticket.details;
    let when = |wanted| (status == wanted).then_some(order.updated_at);
    let order_type = match (ticket.stop_price, ticket.limit_price) {
        _ if text(details, "type") == "trailing_stop" => "trailing_stop",
        (None, None) => "market",
        (None, Some(_)) => "limit",
        (Some(_), None) => "stop",
        (Some(_), Some(_)) => "stop_limit",
    };
    json!({
        "id": Id::Order.of(order.id),
        "client_order_id": client_id(order),
        "created_at": order.placed_at,
        "submitted_at": submitted(order),
        "updated_at": order.updated_at,
        "filled_at": when("filled"),
        "canceled_at": when("canceled"),
        "expired_at": when("expired"),
        "failed_at": when("rejected"),
        "replaced_at": when("replaced"),
        "replaced_by": order.replaced_by.map(|id| Id::Order.of(id)),
        "replaces": details["replaces"],
        "asset_id": asset_id(&ticket.symbol),
        "symbol": spelled(&ticket.symbol),
        "asset_class": asset_class(&ticket.symbol),
        "notional": details["notional"],
        "qty": details["notional"].is_null().then_some(ticket.quantity),
        "filled_qty": order.filled(),
        "filled_avg_price": order.fill_price,
        "order_class": text(details, "order_class"),
        "order_type": order_type,
        "type": order_type,
        "side": ticket.side,
        "position_intent": position_intent(ticket),
        "time_in_force": details["time_in_force"],
        "limit_price": ticket.limit_price,
        "stop_price": ticket.stop_price,
        "trail_price": details["trail_price"],
        "trail_percent": details["trail_percent"],
        "hwm": details["hwm"],
        "ratio_qty": details["ratio_qty"],
        "status": status,
        "extended_hours": details["extended_hours"] == true,
        "legs": null,
    })
}

pub fn market_value(now: Timestamp, venue: &Venue, held: &Holding) -> Decimal {
    held.quantity.saturating_mul(venue.price(now, &held.symbol, Side::Sell).unwrap_or_default())
}

pub fn past_price(time: Timestamp, venue: &Venue, symbol: &str) -> Decimal {
    venue.past_quote(time, symbol).and_then(|quote| quote.last).unwrap_or_default()
}

/// A gain as a fraction of what it was made on, be that a long or a short.
pub fn ratio(gain: Decimal, base: Decimal) -> Decimal {
    gain.checked_div(base.abs()).unwrap_or_default().round_dp(9)
}

pub fn position(now: Timestamp, venue: &Venue, held: &Holding) -> Value {
    let long = held.quantity > Decimal::ZERO;
    let exit = if long { Side::Sell } else { Side::Buy };
    let reserved = venue.reserved(&Ticket::market(&held.symbol, exit, held.quantity.abs()));
    let (cost, value) = (held.quantity.saturating_mul(held.price), market_value(now, venue, held));
    let price = venue.price(now, &held.symbol, Side::Sell).unwrap_or_default();
    let previous_close = calendar::previous_close(now);
    let last_day = past_price(previous_close, venue, &held.symbol);
    let today_base =
        if held.opened_at > previous_close { cost } else { held.quantity.saturating_mul(last_day) };
    json!({
        "asset_id": asset_id(&held.symbol),
        "symbol": held.symbol,
        "exchange": exchange(&held.symbol),
        "asset_class": asset_class(&held.symbol),
        "avg_entry_price": held.price,
        "qty": held.quantity,
        "qty_available": held.quantity.saturating_add(exit.signed(reserved)),
        "side": if long { "long" } else { "short" },
        "cost_basis": cost,
        "market_value": value,
        "unrealized_pl": value.saturating_sub(cost),
        "unrealized_plpc": ratio(value.saturating_sub(cost), cost),
        "unrealized_intraday_pl": value.saturating_sub(today_base),
        "unrealized_intraday_plpc": ratio(value.saturating_sub(today_base), today_base),
        "current_price": price,
        "lastday_price": last_day,
        "change_today": ratio(price.saturating_sub(last_day), last_day),
        "asset_marginable": asset_class(&held.symbol) == "us_equity",
    })
}
