//! Reads the body of an order, and checks it as Alpaca does.

use jiff::Timestamp;
use mamori_core::adapter::decimal;
use mamori_core::{Decimal, Side};
use mamori_testkit::{Booking, Denial, Ticket, Venue};
use serde_json::{Value, json};

use super::{ApiError, Simulated, render};
use crate::wire::text;
use crate::{symbol, wire};

const TIMES_IN_FORCE: [&str; 6] = ["day", "gtc", "opg", "cls", "ioc", "fok"];

impl Simulated {
    /// The order, and then its legs.
    pub(super) fn tickets(
        &self,
        now: Timestamp,
        venue: &Venue,
        body: &Value,
    ) -> Result<Vec<Ticket>, ApiError> {
        let class = text(body, "order_class");
        if class == "mleg" {
            return self.spread(now, venue, body);
        }
        let target = amount(body, "take_profit.limit_price")?;
        let stop = amount(body, "stop_loss.stop_price")?;
        let limit_price = amount(body, "stop_loss.limit_price")?;
        let missing = match (class, target, stop) {
            ("bracket" | "oco", None, _) => Some("take_profit.limit_price"),
            ("bracket" | "oco", _, None) => Some("stop_loss.stop_price"),
            _ => None,
        };
        if let Some(field) = missing {
            return Err(ApiError::invalid(format!("{class} orders require {field}")));
        }
        let mut body = body.clone();
        if class == "oco" {
            body["limit_price"] = json!(target);
        }
        let first = self.ticket(now, venue, &body)?;
        let closes = first.booking != Booking::Net;
        let exit = Ticket {
            side: if closes { first.side } else { first.side.opposite() },
            booking: Booking::Close(Vec::new()),
            limit_price: None,
            stop_price: None,
            ..first.clone()
        };
        let target = target.map(|price| Ticket { limit_price: Some(price), ..exit.clone() });
        let stop = stop.map(|price| Ticket { stop_price: Some(price), limit_price, ..exit });
        match (class, closes, target, stop) {
            ("" | "simple", ..) => Ok(vec![first]),
            ("oco", true, Some(_), Some(stop)) => Ok(vec![first, stop]),
            ("bracket", false, Some(target), Some(stop)) => Ok(vec![first, target, stop]),
            ("oto", false, Some(leg), None) | ("oto", false, None, Some(leg)) => {
                Ok(vec![first, leg])
            }
            ("oco", false, ..) => Err(ApiError::unprocessable("oco orders must be exit orders")),
            ("bracket" | "oto", true, ..) => {
                Err(ApiError::unprocessable(format!("{class} orders must be entry orders")))
            }
            ("oto", ..) => Err(ApiError::invalid(
                "oto orders require either take_profit.limit_price or stop_loss.stop_price",
            )),
            _ => Err(ApiError::invalid("invalid order_class")),
        }
    }

    fn spread(&self, now: Timestamp, venue: &Venue, body: &Value) -> Result<Vec<Ticket>, ApiError> {
        let legs = body["legs"].as_array().filter(|legs| (2..=4).contains(&legs.len()));
        let legs = legs.ok_or_else(|| ApiError::invalid("mleg orders must have 2 to 4 legs"))?;
        let spreads = required(body, "qty")?;
        let ticket = |leg: &Value| {
            let ratio = required(leg, "ratio_qty")?;
            let order = json!({
                "symbol": leg["symbol"],
                "side": leg["side"],
                "position_intent": leg["position_intent"],
                "qty": ratio.saturating_mul(spreads),
                "type": "market",
                "order_class": "mleg",
                "time_in_force": body["time_in_force"],
            });
            let mut ticket = self.ticket(now, venue, &order)?;
            ticket.details["spread_qty"] = json!(spreads);
            ticket.details["ratio_qty"] = json!(ratio);
            Ok(ticket)
        };
        legs.iter().map(ticket).collect()
    }

    /// One plain order, checked as Alpaca checks it.
    fn ticket(&self, now: Timestamp, venue: &Venue, body: &Value) -> Result<Ticket, ApiError> {
        let name = text(body, "symbol");
        if name.is_empty() {
            return Err(ApiError::invalid("symbol is required"));
        }
        let unlisted = || ApiError::unprocessable(format!("asset {name:?} not found"));
        let symbol = render::listed(venue, name).ok_or_else(unlisted)?;
        let side =
            wire::side(text(body, "side")).ok_or_else(|| ApiError::invalid("invalid side"))?;
        let price = venue.price(now, &symbol, side).ok_or_else(unlisted)?;
        let notional = amount(body, "notional")?;
        let quantity = match (amount(body, "qty")?, notional) {
            (Some(quantity), None) => quantity.trunc_with_scale(9).normalize(),
            (None, Some(money)) => money.checked_div(price).unwrap_or_default().trunc_with_scale(9),
            (None, None) => return Err(ApiError::invalid("qty or notional is required")),
            _ => return Err(ApiError::invalid("only one of qty or notional is accepted")),
        };
        let (limit_price, stop_price) = prices(body, side, price)?;

        let crypto = symbol::pair(&symbol).is_some();
        let time_in_force = text(body, "time_in_force");
        if !TIMES_IN_FORCE.contains(&time_in_force) {
            return Err(ApiError::invalid("invalid time_in_force"));
        }
        if crypto && !matches!(time_in_force, "gtc" | "ioc") {
            return Err(ApiError::unprocessable("invalid crypto time_in_force"));
        }
        if symbol::is_option(&symbol) && !matches!(time_in_force, "day" | "gtc") {
            return Err(ApiError::unprocessable("invalid options time_in_force"));
        }
        if !crypto && !quantity.is_integer() && time_in_force != "day" {
            return Err(ApiError::unprocessable("fractional orders must be DAY orders"));
        }

        let closes =
            side.signed(venue.position(&symbol)) < Decimal::ZERO || (crypto && side == Side::Sell);
        let mut ticket = Ticket {
            limit_price,
            stop_price,
            booking: if closes { Booking::Close(Vec::new()) } else { Booking::Net },
            details: json!({
                "type": body["type"],
                "order_class": text(body, "order_class"),
                "time_in_force": time_in_force,
                "extended_hours": body["extended_hours"] == true,
                "notional": notional,
                "queued": venue.closed,
            }),
            ..Ticket::market(&symbol, side, quantity)
        };
        if text(body, "type") == "trailing_stop" {
            ticket.details["hwm"] = json!(price);
            for field in ["trail_price", "trail_percent"] {
                ticket.details[field] = json!(amount(body, field)?);
            }
        }
        let (inferred, specified) =
            (render::position_intent(&ticket), text(body, "position_intent"));
        if !specified.is_empty() && specified != inferred {
            let both = format!("inferred: {inferred}, specified: {specified}");
            return Err(ApiError::unprocessable(format!("position intent mismatch, {both}")));
        }
        venue.check(&ticket).map_err(|denial| denied(denial, &ticket))?;
        if !closes && side == Side::Sell && !self.is("shorting_enabled") {
            return Err(ApiError::forbidden("account is not allowed to short"));
        }
        if !closes && quantity.saturating_mul(limit_price.unwrap_or(price)) > venue.cash {
            return Err(ApiError::forbidden("insufficient buying power"));
        }
        Ok(ticket)
    }
}

/// A number that may be left out, and must be above zero. A dot in `field` leads into an object.
pub(super) fn amount(body: &Value, field: &str) -> Result<Option<Decimal>, ApiError> {
    let value = field.split('.').fold(body, |object, key| &object[key]);
    match decimal(value) {
        _ if value.is_null() => Ok(None),
        None => Err(ApiError::invalid(format!("{field} must be a number"))),
        Some(number) if number <= Decimal::ZERO => {
            Err(ApiError::invalid(format!("{field} must be > 0")))
        }
        number => Ok(number),
    }
}

fn required(body: &Value, field: &str) -> Result<Decimal, ApiError> {
    amount(body, field)?.ok_or_else(|| ApiError::invalid(format!("{field} is required")))
}

/// An order's limit and trigger.
fn prices(
    body: &Value,
    side: Side,
    market: Decimal,
) -> Result<(Option<Decimal>, Option<Decimal>), ApiError> {
    let required = |key| match required(body, key)? {
        price if price >= Decimal::ONE && price.scale() > 2 => {
            Err(ApiError::unprocessable(format!(
                "invalid {key} {price}. sub-penny increment does not fulfill minimum pricing criteria"
            )))
        }
        price => Ok(Some(price)),
    };
    match text(body, "type") {
        "market" => Ok((None, None)),
        "limit" => Ok((required("limit_price")?, None)),
        "stop" => Ok((None, required("stop_price")?)),
        "stop_limit" => Ok((required("limit_price")?, required("stop_price")?)),
        "trailing_stop" => {
            let share =
                |percent: Decimal| market.saturating_mul(percent).checked_div(Decimal::ONE_HUNDRED);
            let trail = amount(body, "trail_percent")?
                .map_or_else(|| required("trail_price"), |percent| Ok(share(percent)))?;
            Ok((None, trail.map(|trail| market.saturating_add(side.signed(trail)).round_dp(2))))
        }
        _ => Err(ApiError::invalid("invalid order type")),
    }
}

pub(super) fn denied(denial: Denial, ticket: &Ticket) -> ApiError {
    match denial {
        Denial::NotHeld { held, reserved } => {
            let available = held.saturating_sub(reserved);
            let sizes = format!("(requested: {}, available: {available})", ticket.quantity);
            let mut error = ApiError::forbidden(match symbol::pair(&ticket.symbol) {
                Some(pair) => format!(
                    "insufficient balance for {} {sizes}",
                    pair.split('/').next().unwrap_or_default()
                ),
                None => format!("insufficient qty available for order {sizes}"),
            });
            error.1["symbol"] = json!(ticket.symbol);
            error.1["available"] = json!(available);
            error.1["existing_qty"] = json!(held);
            error.1["held_for_orders"] = json!(reserved);
            error
        }
        Denial::BadQuantity => ApiError::invalid("qty must be > 0"),
        Denial::BadPrice => ApiError::invalid("limit_price or stop_price is out of range"),
        Denial::Ended(_) => ApiError::unprocessable("order is not open"),
        other => ApiError::unprocessable(other.to_string()),
    }
}
