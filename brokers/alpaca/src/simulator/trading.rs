//! Orders, replacements, cancels and position closes.

use http::StatusCode;
use jiff::Timestamp;
use mamori_core::adapter::decimal;
use mamori_core::kit::parameter;
use mamori_core::transport::{Request, Verbatim};
use mamori_core::{Decimal, OrderStatus, Side};
use mamori_testkit::{Denial, Placed, Ticket, Venue};
use serde_json::{Value, json};

use super::render::{self, Id};
use super::tickets::{amount, denied};
use super::{Answer, ApiError, ReplaceError, Simulated, no_content, ok};
use crate::wire::text;
use crate::{symbol, wire};

impl Simulated {
    pub(super) fn place(&self, now: Timestamp, venue: &mut Venue, body: &Value) -> Answer {
        let order = self.accept(now, venue, body)?;
        ok(render::nested(venue, &order))
    }

    fn accept(&self, now: Timestamp, venue: &mut Venue, body: &Value) -> Result<Placed, ApiError> {
        self.may_trade()?;
        if !self.late_duplicate_check {
            self.client_id(venue, body)?;
        }
        let mut tickets = self.tickets(now, venue, body)?.into_iter();
        let first = tickets.next().ok_or_else(|| ApiError::invalid("legs are required"))?;
        let first = Ticket { client_id: self.client_id(venue, body)?, ..first };
        // An order that is denied for one of its legs leaves none of the others behind.
        let before = (tickets.len() > 0).then(|| venue.clone());
        let first = venue.place(now, first.clone()).map_err(|denial| denied(denial, &first))?;

        let mut previous = first.id;
        for mut leg in tickets {
            leg.details["parent"] = first.id.into();
            match text(body, "order_class") {
                "oco" => leg.rival = Some(previous),
                "bracket" | "oto" => {
                    (leg.after, leg.rival) =
                        (Some(first.id), Some(previous).filter(|&id| id != first.id));
                }
                _ => {}
            }
            match venue.place(now, leg.clone()) {
                Ok(placed) => previous = placed.id,
                Err(denial) => {
                    before.into_iter().for_each(|before| *venue = before);
                    return Err(denied(denial, &leg));
                }
            }
        }
        Ok(first)
    }

    fn may_trade(&self) -> Result<(), ApiError> {
        if self.is("account_blocked") || self.is("trading_blocked") {
            return Err(ApiError::forbidden("account is not authorized to trade"));
        }
        if self.is("trade_suspended_by_user") {
            return Err(ApiError::forbidden("new orders are rejected by user request"));
        }
        Ok(())
    }

    fn client_id(&self, venue: &Venue, body: &Value) -> Result<Option<String>, ApiError> {
        let repeated = "client_order_id must be unique";
        match text(body, "client_order_id") {
            "" => Ok(None),
            id if id.len() > 128 => {
                Err(ApiError::invalid("client_order_id must be no more than 128 characters"))
            }
            id if venue.named(id).is_none() => Ok(Some(id.to_owned())),
            _ if self.late_duplicate_check => Err(ApiError::unprocessable(repeated)),
            _ => Err(ApiError::invalid(repeated)),
        }
    }

    pub(super) fn replace(
        &self,
        now: Timestamp,
        venue: &mut Venue,
        id: &str,
        body: &Value,
    ) -> Answer {
        self.may_trade()?;
        let client_id = self.client_id(venue, body)?;
        let old = find(venue, id)?;
        let too_soon =
            || ApiError::unprocessable("unable to replace order, order isn't sent to exchange yet");
        if old.replaced_by.is_some() {
            return Err(ApiError::unprocessable("order already replaced"));
        }
        let pending = render::status(venue, old).starts_with("pending");
        if pending || self.replace_error == Some(ReplaceError::Refused) {
            return Err(too_soon());
        }
        let mut ticket = Ticket { client_id, ..old.ticket.clone() };
        ticket.quantity = amount(body, "qty")?.unwrap_or(ticket.quantity);
        ticket.limit_price = amount(body, "limit_price")?.or(ticket.limit_price);
        ticket.stop_price = amount(body, "stop_price")?.or(ticket.stop_price);
        ticket.details["replaces"] = id.into();
        let new = venue.replace(now, old.id, ticket.clone()).map_err(|why| denied(why, &ticket))?;
        if self.replace_error.is_some() { Err(too_soon()) } else { ok(render::order(venue, &new)) }
    }

    pub(super) fn close(
        &self,
        now: Timestamp,
        venue: &mut Venue,
        name: &str,
        request: &Request,
    ) -> Answer {
        if name.contains('/') || name.to_ascii_lowercase().contains("%2f") {
            return Ok(Verbatim::new(StatusCode::NOT_FOUND, "text/plain", "Not Found"));
        }
        let symbol = render::listed(venue, name).filter(|symbol| !venue.position(symbol).is_zero());
        let symbol =
            symbol.ok_or_else(|| ApiError::not_found(format!("position not found: {name}")))?;
        let held = venue.position(&symbol).abs();
        let number =
            |key| parameter(request, key).map(|text| decimal(&text.into()).unwrap_or_default());
        let share = |percent| held.saturating_mul(percent).checked_div(Decimal::ONE_HUNDRED);
        let quantity = number("qty").or_else(|| number("percentage").and_then(share));
        ok(self.liquidate(now, venue, &symbol, quantity.unwrap_or(held))?)
    }

    pub(super) fn close_all(&self, now: Timestamp, venue: &mut Venue, request: &Request) -> Answer {
        if wire::flag(request, "cancel_orders") {
            cancel_all(now, venue)?;
        }
        let rows = venue.holdings().to_vec().into_iter().map(|held| {
            let (status, body) = match self.liquidate(now, venue, &held.symbol, held.quantity.abs())
            {
                Ok(order) => (StatusCode::OK, order),
                Err(ApiError(status, error)) => (status, error),
            };
            json!({ "symbol": held.symbol, "status": status.as_u16(), "body": body })
        });
        Ok(Verbatim::json(StatusCode::MULTI_STATUS, &rows.collect()))
    }

    fn liquidate(
        &self,
        now: Timestamp,
        venue: &mut Venue,
        symbol: &str,
        quantity: Decimal,
    ) -> Result<Value, ApiError> {
        let body = json!({
            "symbol": symbol,
            "side": if venue.position(symbol) > Decimal::ZERO { Side::Sell } else { Side::Buy },
            "qty": quantity,
            "type": "market",
            "time_in_force": if symbol::pair(symbol).is_some() { "gtc" } else { "day" },
        });
        self.accept(now, venue, &body).map(|order| render::order(venue, &order))
    }
}

pub(super) fn find<'a>(venue: &'a Venue, id: &str) -> Result<&'a Placed, ApiError> {
    if !symbol::is_uuid(id) {
        return Err(ApiError::invalid("order_id is missing"));
    }
    let order = Id::Order.number(id).and_then(|number| venue.order(number));
    order.ok_or_else(|| ApiError::not_found(format!("order not found for {id}")))
}

pub(super) fn cancel(now: Timestamp, venue: &mut Venue, id: &str) -> Answer {
    if Id::Leg.number(id).is_some() {
        return Err(ApiError::unprocessable("cannot cancel one leg of a multi-leg order"));
    }
    let order = find(venue, id)?;
    let (number, status) = (order.id, render::status(venue, order));
    if status.starts_with("pending") {
        return Err(ApiError::unprocessable(format!("order {}", status.replace('_', " "))));
    }
    let is_leg = |leg: &&Placed| {
        leg.ticket.details["parent"] == number && leg.ticket.details["order_class"] == "mleg"
    };
    for leg in venue.working().filter(is_leg).map(|leg| leg.id).collect::<Vec<_>>() {
        let _ = venue.cancel(now, leg);
    }
    match venue.cancel(now, number) {
        Ok(_) => no_content(),
        Err(Denial::Ended(OrderStatus::Cancelled)) if status == "canceled" => no_content(),
        Err(_) => Err(ApiError::unprocessable(format!("order is already in {status:?} state"))),
    }
}

pub(super) fn cancel_all(now: Timestamp, venue: &mut Venue) -> Answer {
    let working: Vec<_> = venue.working().map(|order| order.id).collect();
    let rows = working.into_iter().map(|id| {
        // A leg may have gone with the order before it, which is as good.
        let _ = venue.cancel(now, id);
        json!({ "id": Id::Order.of(id), "status": 200 })
    });
    Ok(Verbatim::json(StatusCode::MULTI_STATUS, &rows.collect()))
}

pub(super) fn do_not_exercise(venue: &Venue, contract: &str) -> Answer {
    match render::listed(venue, contract).filter(|symbol| symbol::is_option(symbol)) {
        Some(symbol) if venue.position(&symbol) > Decimal::ZERO => Ok(Verbatim::default()),
        _ => Err(ApiError::forbidden("no available position for the specified contract")),
    }
}

/// Marks every working order as having this change under way.
pub(super) fn show_pending(
    now: Timestamp,
    venue: &mut Venue,
    change: &Value,
) -> Result<(), String> {
    if !(change.is_null() || change == "cancel" || change == "replace") {
        return Err(r#"the value must be "cancel", "replace" or null"#.into());
    }
    for id in venue.working().map(|order| order.id).collect::<Vec<_>>() {
        let marked = venue.amend(now, id, |ticket| ticket.details["pending"] = change.clone());
        marked.map_err(|denial| denial.to_string())?;
    }
    Ok(())
}
