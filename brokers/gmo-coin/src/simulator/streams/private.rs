//! The account's orders, fills and positions, as the private stream tells them.

use mamori_core::{OrderStatus, Side};
use mamori_testkit::{Change, Fill, LinkContext, OrderEvent, Placed};
use serde_json::{Map, Value, json};

use crate::Product;
use crate::envelope::time;
use crate::simulator::rows::side_of;
use crate::simulator::{Exchange, Handler};
use crate::wire::without_nulls;

const EXECUTIONS: &str = "executionEvents";
const ORDERS: &str = "orderEvents";
const POSITIONS: &str = "positionEvents";
pub const SUMMARIES: &str = "positionSummaryEvents";
pub const CHANNELS: [&str; 4] = [EXECUTIONS, ORDERS, POSITIONS, SUMMARIES];
/// How a subscription to the summaries with the option `PERIODIC` is listed.
pub const PERIODIC_SUMMARIES: &str = "positionSummaryEvents/PERIODIC";
const PERIOD_SECONDS: i64 = 5;

impl Exchange {
    pub(super) fn publish_event(&self, context: &mut LinkContext, event: &OrderEvent) {
        let (order, handler) = (&event.order, self.handler(context));
        let kind = match &event.change {
            Change::Filled(fill) => {
                let execution = execution(&handler, order, fill);
                publish(context, EXECUTIONS, "ER", execution);
                return self.publish_positions(context);
            }
            Change::Placed => "NOR",
            Change::Amended => "ROR",
            Change::Ended if order.status == OrderStatus::Cancelled => "COR",
            Change::Ended => "ER",
        };
        let message = order_message(&handler, order);
        publish(context, ORDERS, kind, message);
    }

    /// Tells how the positions differ from those that the link last saw.
    pub(super) fn publish_positions(&self, context: &mut LinkContext) {
        let handler = self.handler(context);
        let lots = handler.venue.holdings().iter();
        let lots = lots.filter(|lot| !self.product.is_spot(&lot.symbol));
        let rows = Map::from_iter(lots.map(|lot| (lot.id.to_string(), handler.position_row(lot))));
        let before = std::mem::replace(&mut context.link.details["positions"], rows.clone().into());

        let mut changes = Vec::new();
        for (id, row) in before.as_object().into_iter().flatten() {
            match rows.get(id) {
                Some(now) if now["size"] == row["size"] => {}
                Some(now) => changes.push(("UPR", now.clone())),
                None => changes.push(("CPR", row.clone())),
            }
        }
        let opened = rows.into_iter().filter(|(id, _)| before[id].is_null());
        changes.extend(opened.map(|(_, row)| ("OPR", row)));

        for (kind, mut row) in changes {
            // FX spells it properly in its lists, and not here.
            if let Some(ordered) = row.as_object_mut().and_then(|row| row.remove("orderedSize")) {
                row["orderdSize"] = ordered;
            }
            let summary = summary_of(&self.handler(context), &row);
            publish(context, POSITIONS, kind, row);
            if let Some(summary) = summary {
                publish_summary(context, "UPDATE", summary);
            }
        }
    }

    pub(super) fn publish_periodic_summaries(&self, context: &mut LinkContext) {
        let period = context.now.as_second().div_euclid(PERIOD_SECONDS);
        let previous = std::mem::replace(&mut context.link.details["period"], period.into());
        if context.link.wants(PERIODIC_SUMMARIES) && previous != period {
            self.publish_summaries(context, "PERIODIC");
        }
    }

    pub(super) fn publish_summaries(&self, context: &mut LinkContext, kind: &str) {
        for summary in self.handler(context).summaries(None) {
            publish_summary(context, kind, summary);
        }
    }
}

fn publish(context: &mut LinkContext, channel: &str, kind: &str, mut message: Value) {
    if context.link.subscriptions.iter().any(|(held, _)| held.starts_with(channel)) {
        message["channel"] = channel.into();
        message["msgType"] = kind.into();
        context.link.publish(message.to_string());
    }
}

fn publish_summary(context: &mut LinkContext, kind: &str, mut summary: Value) {
    summary["timestamp"] = json!(time(context.now));
    publish(context, SUMMARIES, kind, summary);
}

/// The summary that a position counts towards, which is all zeros once the last has closed.
fn summary_of(handler: &Handler, position: &Value) -> Option<Value> {
    let symbol = position["symbol"].as_str()?;
    let side = if position["side"] == "BUY" { Side::Buy } else { Side::Sell };
    let lots = handler.venue.holdings().iter();
    let lots = lots.filter(|lot| lot.symbol == symbol && side_of(lot) == side);
    Some(handler.summary_row(symbol, side, &Vec::from_iter(lots)))
}

/// The fields of an order that its events and its fills share.
fn order_fields(handler: &Handler, order: &Placed, row: &Value) -> Value {
    let fx = handler.product == Product::Fx;
    json!({
        "orderId": row["orderId"],
        "rootOrderId": fx.then_some(&row["rootOrderId"]),
        // Crypto's manual shows no client id in any event.
        "clientOrderId": fx.then_some(&row["clientOrderId"]),
        "orderType": fx.then_some(&row["orderType"]),
        "symbol": row["symbol"],
        "side": row["side"],
        "settleType": row["settleType"],
        "executionType": row["executionType"],
        "orderPrice": order.ticket.limit_price.or(order.ticket.stop_price).unwrap_or_default(),
        "orderSize": row["size"],
        "orderExecutedSize": row["executedSize"],
        "timeInForce": row["timeInForce"],
        "orderTimestamp": row["timestamp"],
    })
}

fn order_message(handler: &Handler, order: &Placed) -> Value {
    let row = handler.order_row(order);
    let mut message = order_fields(handler, order, &row);
    message["orderStatus"] = row["status"].clone();
    for name in ["cancelType", "losscutPrice", "expiry"] {
        message[name] = row[name].clone();
    }
    without_nulls(message)
}

fn execution(handler: &Handler, order: &Placed, fill: &Fill) -> Value {
    let mut message = order_fields(handler, order, &handler.order_row(order));
    let row = handler.execution_row(order, fill);
    for name in ["executionId", "positionId", "lossGain", "fee", "amount", "settledSwap"] {
        message[name] = row[name].clone();
    }
    message["executionPrice"] = row["price"].clone();
    message["executionSize"] = row["size"].clone();
    message["executionTimestamp"] = row["timestamp"].clone();
    message["orderExecutedSize"] = json!(order.filled());
    without_nulls(message)
}
