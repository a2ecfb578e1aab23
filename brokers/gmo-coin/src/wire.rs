//! The shapes of GMO's data, as far as mamori reads them.

use jiff::Timestamp;
use mamori_core::kit::{Listed, State};
use mamori_core::{Decimal, Effect, OrderStatus, Position, Receipt, Side};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use crate::Product;

/// A side as GMO spells it.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(remote = "Side", rename_all = "UPPERCASE")]
pub(crate) enum WireSide {
    Buy,
    Sell,
}

pub(crate) fn side_name(side: Side) -> &'static str {
    match side {
        Side::Buy => "BUY",
        Side::Sell => "SELL",
    }
}

/// An id, which GMO writes as a number in most places and as a string in some.
pub(crate) fn id(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}

fn any_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    id(&Value::deserialize(deserializer)?).ok_or_else(|| serde::de::Error::custom("not an id"))
}

/// GMO leaves out a field that has no value.
pub(crate) fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// A price, unless it is the zero that stands for none.
pub(crate) fn priced(price: Option<Decimal>) -> Option<Decimal> {
    price.filter(|price| !price.is_zero())
}

/// The `data` of a trading read. With no rows, crypto sends `{}` and FX sends `{"list":[]}`.
#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum List<T> {
    Rows { list: Vec<T> },
    Empty(Nothing),
}

/// Strict, so that rows which do not parse, or come under another name, are not taken for none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Nothing {}

impl<T> List<T> {
    pub fn rows(self) -> Vec<T> {
        match self {
            Self::Rows { list } => list,
            Self::Empty(_) => Vec::new(),
        }
    }
}

/// A row of a list that comes in pages.
pub(crate) trait Row: serde::de::DeserializeOwned {
    /// What tells it from the others, and is FX's cursor.
    fn key(&self) -> u64;
}

/// An order, or on FX one leg of an order. It can be written out again with nothing lost.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OrderRow {
    #[serde(deserialize_with = "any_id")]
    pub root_order_id: u64,
    #[serde(deserialize_with = "any_id")]
    pub order_id: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_order_id: Option<String>,
    pub symbol: String,
    #[serde(with = "WireSide")]
    pub side: Side,
    pub order_type: String,
    pub execution_type: String,
    pub settle_type: String,
    pub size: Decimal,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executed_size: Option<Decimal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<Decimal>,
    pub status: String,
    pub timestamp: String,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl OrderRow {
    pub fn state(&self) -> State {
        match self.status.as_str() {
            "EXECUTED" => State::Filled,
            "CANCELLING" => State::Cancelling,
            "CANCELED" => State::Cancelled,
            "EXPIRED" => State::Expired,
            _ => State::Working,
        }
    }

    /// The id that cancels it: on FX, the one that all its legs share.
    pub fn cancel_id(&self, product: Product) -> u64 {
        match product {
            Product::Crypto => self.order_id,
            Product::Fx => self.root_order_id,
        }
    }

    /// How FX names it in the reply to a cancel.
    pub fn ids(&self) -> Value {
        without_nulls(
            json!({ "rootOrderId": self.root_order_id, "clientOrderId": self.client_order_id }),
        )
    }

    pub fn listed(&self, product: Product) -> Listed {
        let price_if = |kind| priced(self.price).filter(|_| self.execution_type == kind);
        let effect = if self.settle_type == "CLOSE" { Effect::Close } else { Effect::Open };
        // FX lists no filled size, because its orders fill whole.
        let whole = if self.state() == State::Filled { self.size } else { Decimal::ZERO };
        Listed {
            id: self.cancel_id(product).to_string(),
            client_id: self.client_order_id.clone(),
            symbol: Some(self.symbol.clone()),
            side: Some(self.side),
            // A spot order has no position to open or close.
            effect: (!product.is_spot(&self.symbol)).then_some(effect),
            quantity: Some(self.size),
            filled: Some(self.executed_size.unwrap_or(whole)),
            at_market: self.execution_type == "MARKET",
            limit_price: price_if("LIMIT"),
            stop_price: price_if("STOP"),
            created: self.timestamp.parse().ok(),
            state: self.state(),
            ..Listed::default()
        }
    }
}

impl Row for OrderRow {
    fn key(&self) -> u64 {
        self.order_id
    }
}

/// Where an order with these legs stands, with no id or reply yet.
pub(crate) fn receipt_of(product: Product, legs: &[OrderRow]) -> Receipt {
    let Some(first) = legs.iter().min_by_key(|leg| leg.order_id) else { return Receipt::default() };
    // Legs on the other side close what the order opens.
    let own = || legs.iter().filter(|leg| leg.side == first.side).map(|leg| leg.listed(product));
    // A fill of any leg counts, and then any leg that works.
    let precedence = |status: &OrderStatus| (status.is_void(), *status == OrderStatus::Open);
    let status = own().map(|leg| leg.status()).min_by_key(precedence).unwrap_or_default();
    let fills = own().filter_map(|leg| leg.filled);
    Receipt {
        status,
        filled: Some(fills.fold(Decimal::ZERO, Decimal::saturating_add)),
        rest_ended: status == OrderStatus::PartlyFilled && !own().any(|leg| leg.state.is_working()),
        price: own().find(|leg| leg.limit_price.is_some()).unwrap_or(first.listed(product)).price(),
        ..Receipt::default()
    }
}

/// A fill.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Execution {
    #[serde(deserialize_with = "any_id")]
    pub execution_id: u64,
    #[serde(deserialize_with = "any_id")]
    pub order_id: u64,
    pub client_order_id: Option<String>,
    pub timestamp: Timestamp,
}

impl Row for Execution {
    fn key(&self) -> u64 {
        self.execution_id
    }
}

/// One leveraged crypto or FX position.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OpenPosition {
    #[serde(deserialize_with = "any_id")]
    pub position_id: u64,
    pub symbol: String,
    #[serde(with = "WireSide")]
    pub side: Side,
    pub size: Decimal,
    pub price: Decimal,
    pub losscut_price: Option<Decimal>,
}

impl OpenPosition {
    pub fn typed(self) -> Position {
        Position {
            symbol: self.symbol,
            quantity: self.side.signed(self.size),
            average_price: Some(self.price),
            account: None,
            id: Some(self.position_id.to_string()),
        }
    }
}

impl Row for OpenPosition {
    fn key(&self) -> u64 {
        self.position_id
    }
}

/// The leveraged crypto or FX positions of one symbol and side.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Summary {
    pub symbol: String,
    #[serde(with = "WireSide")]
    pub side: Side,
    #[serde(alias = "sumPositionSize")]
    pub sum_position_quantity: Decimal,
    pub average_position_rate: Decimal,
}

impl Summary {
    pub fn typed(self) -> Position {
        Position {
            symbol: self.symbol,
            quantity: self.side.signed(self.sum_position_quantity),
            average_price: Some(self.average_position_rate),
            ..Position::default()
        }
    }
}

/// A coin, or yen, in a crypto account.
#[derive(Deserialize)]
pub(crate) struct Asset {
    pub symbol: String,
    pub amount: Decimal,
    pub available: Decimal,
}

/// An FX account's money: an array of one in GMO's manual, and a bare object in practice.
#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum FxAssets {
    Listed([Funds; 1]),
    Bare(Funds),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Funds {
    pub available_amount: Decimal,
    pub balance: Decimal,
    pub equity: Decimal,
}

#[derive(Deserialize)]
pub(crate) struct Ticker {
    pub symbol: String,
    pub bid: Option<Decimal>,
    pub ask: Option<Decimal>,
    pub last: Option<Decimal>,
    pub timestamp: Option<Timestamp>,
    /// Only FX has it.
    pub status: Option<String>,
}

#[cfg(test)]
mod tests {
    use mamori_core::adapter::Price;

    use super::*;
    use crate::envelope;

    fn fills(data: Value) -> Option<usize> {
        let reply = envelope::success(data, Timestamp::UNIX_EPOCH);
        envelope::data::<List<Execution>>(&reply).ok().map(|list| list.rows().len())
    }

    #[test]
    fn an_empty_result_has_two_shapes_and_nothing_else_is_one() {
        assert_eq!(fills(json!({})), Some(0));
        assert_eq!(fills(json!({ "list": [] })), Some(0));
        let others = [
            Value::Null,
            json!({ "list": null }),
            json!({ "list": [{ "orderId": 1 }] }),
            json!({ "rows": [] }),
        ];
        for data in others {
            assert_eq!(fills(data.clone()), None, "{data}");
        }
    }

    fn leg(id: u64, side: &str, kind: &str, status: &str, more: Value) -> OrderRow {
        let mut row = json!({
            "rootOrderId": 1, "orderId": id, "symbol": "X", "side": side, "orderType": "NORMAL",
            "executionType": kind, "settleType": "OPEN", "size": "10", "price": id.to_string(),
            "status": status, "timestamp": "",
        });
        row.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        OrderRow::deserialize(row).unwrap()
    }

    #[test]
    fn an_order_works_until_its_cancel_has_taken_effect() {
        for (status, executed, works) in [
            ("CANCELLING", "0", true),
            ("CANCELLING", "4", true),
            ("CANCELED", "0", false),
            ("CANCELED", "4", false),
            ("EXPIRED", "4", false),
        ] {
            let receipt = receipt_of(
                Product::Fx,
                &[leg(1, "BUY", "LIMIT", status, json!({ "executedSize": executed }))],
            );
            assert_eq!((receipt.is_working(), receipt.filled), (works, executed.parse().ok()));
        }
    }

    #[test]
    fn the_closes_of_a_bracket_are_no_part_of_its_fill_or_price() {
        let receipt = receipt_of(
            Product::Fx,
            &[
                leg(2, "SELL", "LIMIT", "EXECUTED", Value::Null),
                leg(1, "BUY", "STOP", "EXECUTED", Value::Null),
            ],
        );
        assert_eq!((receipt.filled, receipt.price), (Some(10.into()), Some(Price::At(1.into()))));
    }

    #[test]
    fn ids_may_be_numbers_or_strings() {
        let time = "2026-08-08T04:42:49.180Z";
        let fill = json!({ "executionId": 1, "orderId": "2", "timestamp": time });
        assert_eq!(fills(json!({ "pagination": {}, "list": [fill] })), Some(1));
    }

    #[test]
    fn fx_assets_may_be_listed_or_bare() {
        let funds = json!({ "availableAmount": "1", "balance": "2", "equity": "3" });
        assert!(FxAssets::deserialize(json!([funds])).is_ok());
        assert!(FxAssets::deserialize(funds).is_ok());
    }
}
