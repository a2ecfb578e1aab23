//! The private stream's messages, and the REST rows that hold the same facts under other names.

use jiff::Timestamp;
use mamori_core::Decimal;
use mamori_core::adapter::decimal;
use mamori_core::stream::{OrderEvent, OrderTerms};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::Product;
use crate::channels::{EXECUTIONS, ORDERS, POSITIONS, has_ended};
use crate::client::Gmo;
use crate::wire::{self, Execution, OrderRow, Row, without_nulls};

/// Fields by their name in a message, and in a row. Each product has only some of them.
type Names = [(&'static str, &'static str)];

/// What fills and order events both say of their order.
const ORDER: &Names = &[
    ("rootOrderId", "rootOrderId"),
    ("orderId", "orderId"),
    ("clientOrderId", "clientOrderId"),
    ("symbol", "symbol"),
    ("settleType", "settleType"),
    ("orderType", "orderType"),
    ("executionType", "executionType"),
    ("side", "side"),
    ("orderTimestamp", "timestamp"),
    ("orderPrice", "price"),
    ("orderSize", "size"),
    ("orderExecutedSize", "executedSize"),
    ("timeInForce", "timeInForce"),
];
const STANDING: &Names = &[
    ("orderStatus", "status"),
    ("cancelType", "cancelType"),
    ("losscutPrice", "losscutPrice"),
    ("expiry", "expiry"),
];
const FILL: &Names = &[
    ("executionId", "executionId"),
    ("positionId", "positionId"),
    ("executionPrice", "price"),
    ("executionSize", "size"),
    ("executionTimestamp", "timestamp"),
    ("amount", "amount"),
    ("lossGain", "lossGain"),
    ("settledSwap", "settledSwap"),
    ("fee", "fee"),
];
/// Crypto's rows have these, and its messages do not.
const FX_ONLY: [&str; 2] = ["rootOrderId", "orderType"];

/// A row as mamori reads it, and as GMO wrote it.
pub(super) struct Whole<T> {
    pub row: T,
    pub fields: Value,
}

impl<'de, T: Row> Deserialize<'de> for Whole<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Value::deserialize(deserializer)?;
        Ok(Self { row: T::deserialize(&fields).map_err(serde::de::Error::custom)?, fields })
    }
}

impl<T: Row> Row for Whole<T> {
    fn key(&self) -> u64 {
        self.row.key()
    }
}

impl Gmo {
    /// The message of a fill, after which `executed` of its order had traded.
    pub(super) fn fill_message(
        &self,
        fill: &Whole<Execution>,
        order: &OrderRow,
        executed: Decimal,
    ) -> Value {
        let mut message = self.message_about(order, &[]);
        for (name, in_row) in FILL {
            message[name] = fill.fields[in_row].clone();
        }
        message["orderExecutedSize"] = executed.to_string().into();
        rebuilt(message, EXECUTIONS, "ER")
    }

    pub(super) fn order_message(&self, order: &OrderRow, kind: &str) -> Value {
        rebuilt(self.message_about(order, STANDING), ORDERS, kind)
    }

    fn message_about(&self, order: &OrderRow, more: &Names) -> Value {
        let row = json!(order);
        let is_sent = |name| self.product == Product::Fx || !FX_ONLY.contains(name);
        let names = ORDER.iter().chain(more).filter(|(name, _)| is_sent(name));
        let mut message: Value = names.map(|(name, in_row)| (*name, row[in_row].clone())).collect();
        // The stream writes a market order's price so, where REST leaves it out.
        if order.price.is_none() {
            message["orderPrice"] = "0".into();
        }
        message
    }

    /// What the engine needs to know of a message. One about a position names no order.
    pub(super) fn order_event(&self, key: String, message: &Value, now: Timestamp) -> OrderEvent {
        let symbol = message["symbol"].as_str().unwrap_or_default().to_owned();
        if !symbol.is_empty() {
            self.streams.activity.note_symbol(&symbol, now);
        }
        let time = |name| message[name].as_str()?.parse().ok();
        let at = match message["msgType"].as_str() {
            Some("NOR") if !has_ended(message) => time("orderTimestamp"),
            _ => time("executionTimestamp"),
        };
        let is_fill = message["channel"] == EXECUTIONS;
        let event =
            OrderEvent { key, at: at.unwrap_or(now), symbol, is_fill, ..OrderEvent::default() };
        let Some(order) = order_in(message) else { return event };
        // One leg of an FX order does not show how the whole of it stands.
        let is_whole = matches!(order.order_type.as_str(), "NORMAL" | "LOSSCUT");
        let terms = |created| OrderTerms { side: order.side, quantity: order.size, created };
        OrderEvent {
            terms: order.timestamp.parse().ok().filter(|_| is_whole).map(terms),
            traded: decimal(&message["executionSize"]),
            order_id: order.cancel_id(self.product).to_string(),
            client_id: order.client_order_id.clone(),
            is_last: is_whole && has_ended(message),
            receipt: is_whole.then(|| self.placement(vec![order])),
            ..event
        }
    }
}

/// The message of a position, from its row or from an earlier message.
pub(super) fn position_message(mut fields: Value, kind: &str) -> Value {
    // FX's rows spell it rightly, and no message does.
    if let Some(size) = fields.as_object_mut().and_then(|fields| fields.remove("orderedSize")) {
        fields["orderdSize"] = size;
    }
    rebuilt(fields, POSITIONS, kind)
}

fn rebuilt(mut message: Value, channel: &str, kind: &str) -> Value {
    message["channel"] = channel.into();
    message["msgType"] = kind.into();
    message["mamori"] = "recovered".into();
    without_nulls(message)
}

/// The order that a fill or an order event is about, as REST would list it.
fn order_in(message: &Value) -> Option<OrderRow> {
    let id = wire::id(&message["orderId"])?;
    let status = if has_ended(message) { "EXECUTED" } else { "ORDERED" };
    let mut row = json!({ "rootOrderId": id, "orderType": "NORMAL", "status": status });
    for (name, in_row) in ORDER.iter().chain(STANDING) {
        if let Some(value) = message.get(name).filter(|value| !value.is_null()) {
            row[in_row] = value.clone();
        }
    }
    OrderRow::deserialize(row).ok()
}
