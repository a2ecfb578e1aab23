//! The venue's orders, fills and holdings as GMO lists them.

use std::time::Duration;

use mamori_core::clock::after;
use mamori_core::{Decimal, OrderStatus, Side};
use mamori_testkit::{Booking, Fill, Holding, Placed, Ticket};
use serde_json::{Value, json};

use super::Handler;
use crate::Product::{Crypto, Fx};
use crate::envelope::time;
use crate::wire::{side_name, without_nulls};

const FX_ORDERS_LAST: Duration = Duration::from_hours(30 * 24);

/// The id that an FX order's legs share.
pub(super) fn root(order: &Placed) -> u64 {
    order.ticket.after.or(order.ticket.rival).unwrap_or(order.id)
}

pub(super) fn settle_type(ticket: &Ticket) -> &'static str {
    if matches!(ticket.booking, Booking::Close(_)) { "CLOSE" } else { "OPEN" }
}

pub(super) fn side_of(holding: &Holding) -> Side {
    if holding.quantity.is_sign_negative() { Side::Sell } else { Side::Buy }
}

impl Handler<'_> {
    pub fn order_row(&self, order: &Placed) -> Value {
        let ticket = &order.ticket;
        let expired = &ticket.details["expired"];
        let price = ticket.limit_price.or(ticket.stop_price);
        let (status, cancel_type) = match order.status {
            OrderStatus::Filled => ("EXECUTED", Value::Null),
            OrderStatus::Open if self.venue.is_waiting(ticket) => ("WAITING", Value::Null),
            OrderStatus::Open if self.product == Crypto && ticket.stop_price.is_some() => {
                ("WAITING", Value::Null)
            }
            OrderStatus::Open => ("ORDERED", Value::Null),
            _ if !expired.is_null() => ("EXPIRED", expired.clone()),
            _ => ("CANCELED", json!("USER")),
        };
        let (crypto, fx) = (self.product == Crypto, self.product == Fx);
        let expiry = after(order.placed_at, FX_ORDERS_LAST);
        let usual = if ticket.limit_price.is_some() { "FAS" } else { "FAK" };
        let time_in_force = ticket.details["timeInForce"].as_str().unwrap_or(usual);
        without_nulls(json!({
            "rootOrderId": root(order),
            "orderId": order.id,
            "clientOrderId": ticket.client_id,
            "symbol": ticket.symbol,
            "side": side_name(ticket.side),
            "orderType": ticket.details["orderType"].as_str().unwrap_or("NORMAL"),
            "executionType": match (ticket.limit_price, ticket.stop_price) {
                (Some(_), _) => "LIMIT",
                (_, Some(_)) => "STOP",
                _ => "MARKET",
            },
            "settleType": self.listed_settle_type(ticket),
            "size": ticket.quantity,
            "executedSize": crypto.then(|| order.filled()),
            "price": price,
            "losscutPrice": crypto.then(|| ticket.details["losscutPrice"].as_str().unwrap_or("0")),
            "status": status,
            "cancelType": cancel_type,
            "timeInForce": crypto.then_some(time_in_force),
            "expiry": (fx && price.is_some()).then(|| expiry.strftime("%Y%m%d").to_string()),
            "timestamp": time(order.placed_at),
        }))
    }

    pub fn execution_row(&self, order: &Placed, fill: &Fill) -> Value {
        let ticket = &order.ticket;
        let position = order.holding.or(ticket.details["position"].as_u64()).unwrap_or_default();
        let zero_on_fx = (self.product == Fx).then_some("0");
        without_nulls(json!({
            "executionId": fill.id,
            "orderId": order.id,
            "clientOrderId": ticket.client_id,
            "positionId": (!self.product.is_spot(&ticket.symbol)).then_some(position),
            "symbol": ticket.symbol,
            "side": side_name(ticket.side),
            "settleType": self.listed_settle_type(ticket),
            "size": fill.quantity,
            "price": fill.price,
            "lossGain": "0",
            "fee": "0",
            "amount": zero_on_fx,
            "settledSwap": zero_on_fx,
            "timestamp": time(fill.at),
        }))
    }

    pub fn position_row(&self, holding: &Holding) -> Value {
        let ordered = self.ordered(&holding.symbol, side_of(holding), vec![holding.id]);
        let mut row = json!({
            "positionId": holding.id,
            "symbol": holding.symbol,
            "side": side_name(side_of(holding)),
            "size": holding.quantity.abs(),
            "price": holding.price,
            "lossGain": self.gain(holding),
            "timestamp": time(holding.opened_at),
        });
        match self.product {
            Crypto => {
                row["orderdSize"] = json!(ordered);
                row["leverage"] = json!(self.leverage());
                let opened_by = self.venue.orders().find(|order| order.holding == Some(holding.id));
                let loss_cut =
                    opened_by.and_then(|order| order.ticket.details["losscutPrice"].as_str());
                row["losscutPrice"] = json!(loss_cut.unwrap_or("0"));
            }
            Fx => {
                row["orderedSize"] = json!(ordered);
                row["totalSwap"] = json!("0");
            }
        }
        row
    }

    /// The sum of some holdings of one symbol and side.
    pub fn summary_row(&self, symbol: &str, side: Side, holdings: &[&Holding]) -> Value {
        let size = sum(holdings.iter().map(|lot| lot.quantity.abs()));
        let cost = sum(holdings.iter().map(|lot| lot.quantity.abs().saturating_mul(lot.price)));
        let mut row = json!({
            "symbol": symbol,
            "side": side_name(side),
            "averagePositionRate": cost.checked_div(size).unwrap_or_default().round_dp(3),
            "positionLossGain": sum(holdings.iter().map(|lot| self.gain(lot))),
        });
        let (held, ordered) = match self.product {
            Crypto => ("sumPositionQuantity", "sumOrderQuantity"),
            Fx => {
                row["sumTotalSwap"] = json!("0");
                ("sumPositionSize", "sumOrderedSize")
            }
        };
        row[held] = json!(size);
        row[ordered] = json!(self.ordered(symbol, side, Vec::new()));
        row
    }

    /// How much of these holdings, or of all on this side, working orders would close.
    pub fn ordered(&self, symbol: &str, side: Side, holdings: Vec<u64>) -> Decimal {
        let close = Ticket::market(symbol, side.opposite(), Decimal::ONE);
        self.venue.reserved(&Ticket { booking: Booking::Close(holdings), ..close })
    }

    /// Spot has no positions, so even its sales are listed as `OPEN`.
    fn listed_settle_type(&self, ticket: &Ticket) -> &'static str {
        if self.product.is_spot(&ticket.symbol) { "OPEN" } else { settle_type(ticket) }
    }
}

pub(super) fn sum(amounts: impl Iterator<Item = Decimal>) -> Decimal {
    amounts.fold(Decimal::ZERO, Decimal::saturating_add)
}
