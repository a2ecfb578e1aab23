//! What a native write does, and what its reply says. Typed orders come this way too.

use mamori_core::adapter::{decimal, exact_json};
use mamori_core::kit::canonical_json;
use mamori_core::transport::Verbatim;
use mamori_core::{
    Action, Cause, ClientId, Decimal, Effect, Fault, Intent, OrderStatus, Receipt, Side,
    fingerprint,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::wire::{self, OrderRow, WireSide};
use crate::{Product, codes, envelope};

/// The fields that can amend an order's own price, in the order that they count.
const PRICES: [&str; 4] = ["price", "firstPrice", "limitPrice", "stopPrice"];
/// The fields that price only the way out of a position.
const EXIT_PRICES: [&str; 4] =
    ["secondPrice", "secondLimitPrice", "secondStopPrice", "losscutPrice"];
/// The fields with which an amendment moves a trigger.
const TRIGGERS: [&str; 3] = ["stopPrice", "secondStopPrice", "losscutPrice"];

/// What the search needs beyond the rest of an [`Intent`].
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Clues {
    /// The endpoint, which decides the shape of the reply.
    pub endpoint: String,
    /// Whether the intent's targets are client ids.
    pub by_client_id: bool,
    /// Every price that an amendment sets.
    pub prices: Vec<Decimal>,
}

impl Clues {
    pub fn of(intent: &Intent) -> Self {
        Self::deserialize(&intent.clues).unwrap_or_default()
    }
}

pub(crate) fn action(endpoint: &str) -> Action {
    match endpoint {
        "order" | "speedOrder" | "ifdOrder" | "ifoOrder" | "closeOrder" | "closeBulkOrder" => {
            Action::Place
        }
        "changeOrder" | "changeOcoOrder" | "changeIfdOrder" | "changeIfoOrder"
        | "changeLosscutPrice" => Action::Amend,
        "cancelOrder" | "cancelOrders" | "cancelBulkOrder" => Action::Cancel,
        _ => Action::Other,
    }
}

/// What a POST of `body` to an endpoint does. A malformed one is for GMO to turn down.
pub(crate) fn intent(product: Product, endpoint: &str, body: &[u8]) -> Intent {
    let fields: Value = exact_json(body).unwrap_or_default();
    let mut clues = Clues { endpoint: endpoint.to_owned(), ..Clues::default() };
    let action = action(endpoint);
    let terms = match action {
        Action::Place => placement(product, endpoint, &fields),
        Action::Amend => amendment(&fields, &mut clues),
        Action::Cancel => cancellation(&fields, &mut clues),
        Action::Other => Intent::default(),
    };
    Intent {
        action,
        fingerprint: fingerprint(&[endpoint.as_bytes(), &canonical_json(body)]),
        clues: json!(clues),
        ..terms
    }
}

fn placement(product: Product, endpoint: &str, fields: &Value) -> Intent {
    let symbol = fields["symbol"].as_str();
    // A bot that fills in one template sends fields that this kind of order does not use.
    let (side_field, size_field, price_field) = match (endpoint, product) {
        ("ifdOrder" | "ifoOrder", _) => ("firstSide", "firstSize", "firstPrice"),
        (_, Product::Crypto) => ("side", "size", "price"),
        _ if fields["executionType"] == "STOP" => ("side", "size", "stopPrice"),
        _ => ("side", "size", "limitPrice"),
    };
    let side = side(&fields[side_field]);
    let settled = fields["settlePosition"].as_array().filter(|_| endpoint == "closeOrder");
    let trigger_field = match (endpoint, fields["executionType"].as_str()) {
        ("ifdOrder" | "ifoOrder", _) => {
            (fields["firstExecutionType"] == "STOP").then_some(price_field)
        }
        ("speedOrder", _) => None,
        (_, Some("STOP")) => Some(price_field),
        (_, Some("OCO")) => Some("stopPrice"),
        _ => None,
    };
    let spot = symbol.is_some_and(|symbol| product.is_spot(symbol));
    let effect = match endpoint {
        "closeOrder" | "closeBulkOrder" => Some(Effect::Close),
        // Spot cannot be sold short. Anywhere else, a plain sale opens a short beside any long.
        "order" if spot && side == Some(Side::Sell) => Some(Effect::Close),
        "speedOrder" if fields["isHedgeable"] != true => None,
        _ => Some(Effect::Open),
    };
    let client_id = match fields.get("clientOrderId") {
        Some(Value::String(id)) if !id.is_empty() => ClientId::Own(id.clone()),
        None if symbol.is_some() => ClientId::Wanted,
        _ => ClientId::Unavailable,
    };
    Intent {
        symbol: symbol.map(str::to_owned),
        side,
        quantity: settled
            .and_then(|named| total_size(named))
            .or_else(|| decimal(&fields[size_field])),
        price: decimal(&fields[price_field]),
        rests: match endpoint {
            "speedOrder" => false,
            "ifdOrder" | "ifoOrder" => true,
            _ => fields["executionType"] != "MARKET",
        },
        stop: trigger_field.is_some(),
        trigger: trigger_field.and_then(|name| decimal(&fields[name])),
        effect,
        positions: position_ids(settled.into_iter().flatten()),
        client_id,
        ..Intent::default()
    }
}

fn amendment(fields: &Value, clues: &mut Clues) -> Intent {
    let price = decimals(fields, &PRICES).next();
    clues.prices = decimals(fields, &PRICES).chain(decimals(fields, &EXIT_PRICES)).collect();
    let moves_only_the_exit = price.is_none() && !clues.prices.is_empty();
    let trigger = decimals(fields, &TRIGGERS).next();
    Intent {
        price,
        stop: trigger.is_some(),
        trigger,
        positions: position_ids([fields]),
        effect: moves_only_the_exit.then_some(Effect::Close),
        targets: targets(fields, clues),
        ..Intent::default()
    }
}

fn cancellation(fields: &Value, clues: &mut Clues) -> Intent {
    let symbols = Vec::<String>::deserialize(&fields["symbols"]).unwrap_or_default();
    let effect = match fields["settleType"].as_str() {
        Some("OPEN") => Some(Effect::Open),
        Some("CLOSE") => Some(Effect::Close),
        _ => None,
    };
    Intent {
        symbol: symbols.first().filter(|_| symbols.len() == 1).cloned(),
        symbols,
        side: side(&fields["side"]),
        effect,
        targets: targets(fields, clues),
        ..Intent::default()
    }
}

fn targets(fields: &Value, clues: &mut Clues) -> Vec<String> {
    let values = |names: &'static [&str]| {
        let named = names.iter().map(|&name| &fields[name]);
        named.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
    };
    let ids = values(&["orderId", "orderIds", "rootOrderId", "rootOrderIds"]).filter_map(wire::id);
    let client_ids = values(&["clientOrderId", "clientOrderIds"]).filter_map(Value::as_str);
    clues.by_client_id = client_ids.clone().next().is_some();
    ids.map(|id| id.to_string()).chain(client_ids.map(str::to_owned)).collect()
}

fn side(field: &Value) -> Option<Side> {
    WireSide::deserialize(field).ok()
}

fn decimals(fields: &Value, names: &[&str]) -> impl Iterator<Item = Decimal> {
    names.iter().filter_map(|&name| decimal(&fields[name]))
}

fn total_size(positions: &[Value]) -> Option<Decimal> {
    let add = |sum: Decimal, position: &Value| sum.checked_add(decimal(&position["size"])?);
    positions.iter().try_fold(Decimal::ZERO, add)
}

fn position_ids<'a>(positions: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    let ids = positions.into_iter().filter_map(|position| wire::id(&position["positionId"]));
    let mut ids: Vec<_> = ids.map(|id| id.to_string()).collect();
    ids.sort_unstable();
    ids
}

/// `cancelOrders` answers with a success even when it has cancelled nothing.
fn cancelled_any(reply: &Verbatim) -> Result<(), Fault> {
    let data: Value = envelope::data(reply).unwrap_or_default();
    let is_empty = match &data["success"] {
        Value::Array(cancelled) => cancelled.is_empty(),
        _ => data.is_object(),
    };
    if !is_empty {
        return Ok(());
    }
    let failed = &data["failed"][0];
    let fault = match (failed["message_code"].as_str(), failed["message_string"].as_str()) {
        (Some(code), words) => codes::fault(code, words.unwrap_or_default()),
        _ => Fault {
            nothing_left: true,
            ..Fault::refused(Cause::Rejected, "the order is finished, or does not exist")
        },
    };
    Err(fault.with_reply(reply.clone()))
}

/// Reads the successful reply to a write.
pub(crate) fn receipt(
    product: Product,
    intent: &Intent,
    reply: Verbatim,
) -> Result<Receipt, Fault> {
    if Clues::of(intent).endpoint == "cancelOrders" {
        cancelled_any(&reply)?;
    }
    let receipt = match intent.action {
        Action::Place => placed(product, &reply),
        Action::Cancel => Receipt { status: OrderStatus::Cancelled, ..Receipt::default() },
        _ => Receipt::default(),
    };
    Ok(Receipt { reply, ..receipt })
}

/// A success is an acceptance even if its id cannot be read. On FX it can hold a dead order.
fn placed(product: Product, reply: &Verbatim) -> Receipt {
    let data: Value = envelope::data(reply).unwrap_or_default();
    let id = if product == Product::Fx { &data[0]["rootOrderId"] } else { &data };
    let legs = Vec::<OrderRow>::deserialize(&data).unwrap_or_default();
    Receipt { order_id: wire::id(id).map(|id| id.to_string()), ..wire::receipt_of(product, &legs) }
}

#[cfg(test)]
mod tests {
    use Effect::{Close, Open};
    use Product::{Crypto, Fx};

    use super::*;

    fn read(product: Product, endpoint: &str, body: Value) -> Intent {
        intent(product, endpoint, body.to_string().as_bytes())
    }

    #[test]
    fn spot_and_leverage_differ_in_what_is_an_exit() {
        let cases = [
            (Crypto, "order", "BTC", "BUY", Some(Open)),
            (Crypto, "order", "BTC", "SELL", Some(Close)),
            (Crypto, "order", "BTC_JPY", "BUY", Some(Open)),
            (Crypto, "order", "BTC_JPY", "SELL", Some(Open)),
            (Crypto, "closeOrder", "BTC_JPY", "BUY", Some(Close)),
            (Crypto, "closeBulkOrder", "BTC_JPY", "SELL", Some(Close)),
            (Fx, "order", "USD_JPY", "SELL", Some(Open)),
            (Fx, "ifoOrder", "USD_JPY", "SELL", Some(Open)),
            (Fx, "closeOrder", "USD_JPY", "SELL", Some(Close)),
            (Fx, "speedOrder", "USD_JPY", "SELL", None),
        ];
        for (product, endpoint, symbol, side, effect) in cases {
            let intent = read(product, endpoint, json!({ "symbol": symbol, "side": side }));
            assert_eq!(intent.effect, effect, "{endpoint} {side} {symbol}");
        }
        assert_eq!(read(Fx, "speedOrder", json!({ "isHedgeable": true })).effect, Some(Open));
    }

    #[test]
    fn a_close_of_several_positions_is_sized_by_their_sum() {
        let positions =
            json!([{ "positionId": 1, "size": "100" }, { "positionId": 2, "size": "250" }]);
        let close = read(Fx, "closeOrder", json!({ "settlePosition": positions }));
        assert_eq!(close.quantity, Some(350.into()));

        let most = json!({ "size": Decimal::MAX });
        assert_eq!(
            read(Fx, "closeOrder", json!({ "settlePosition": [most, most] })).quantity,
            None
        );
    }

    #[test]
    fn a_close_names_its_positions_in_any_order() {
        let named = json!([{ "positionId": 2, "size": "1" }, { "positionId": "1", "size": "1" }]);
        let fields = json!({ "settlePosition": named });
        assert_eq!(read(Fx, "closeOrder", fields.clone()).positions, ["1", "2"]);
        assert_eq!(read(Crypto, "closeBulkOrder", fields).positions, [""; 0]);
    }

    #[test]
    fn whatever_waits_for_a_trigger_is_a_stop() {
        for (product, endpoint, kind, trigger) in [
            (Crypto, "order", "STOP", Some(1)),
            (Crypto, "order", "LIMIT", None),
            (Fx, "closeOrder", "STOP", Some(2)),
            (Fx, "closeOrder", "OCO", Some(2)),
            (Fx, "closeOrder", "LIMIT", None),
            (Fx, "ifdOrder", "STOP", Some(3)),
            (Fx, "speedOrder", "STOP", None),
        ] {
            let fields = json!({
                "executionType": kind, "firstExecutionType": kind,
                "price": "1", "stopPrice": "2", "firstPrice": "3", "limitPrice": "4",
            });
            let intent = read(product, endpoint, fields);
            let expected = (trigger.is_some(), trigger.map(Decimal::from));
            assert_eq!((intent.stop, intent.trigger), expected, "{endpoint} {kind}");
        }
    }

    #[test]
    fn a_size_that_is_written_as_a_number_keeps_its_digits() {
        let intent = intent(Crypto, "order", br#"{"size":238038562.24708402}"#);
        assert_eq!(intent.quantity, "238038562.24708402".parse().ok());
    }

    #[test]
    fn moving_only_the_protective_legs_is_an_exit() {
        let stop =
            read(Fx, "changeIfoOrder", json!({ "rootOrderId": 7, "secondStopPrice": "149" }));
        assert_eq!(
            (stop.action, stop.effect, stop.targets),
            (Action::Amend, Some(Close), vec!["7".to_owned()])
        );
        let entry = read(Fx, "changeIfoOrder", json!({ "rootOrderId": 7, "firstPrice": "150" }));
        assert_eq!((entry.effect, entry.price), (None, Some(150.into())));
        let losscut = json!({ "positionId": 7, "losscutPrice": "1" });
        assert_eq!(read(Crypto, "changeLosscutPrice", losscut).effect, Some(Close));
    }

    #[test]
    fn a_transfer_or_an_unknown_write_counts_as_an_entry() {
        for endpoint in ["account/transfer", "newOrder"] {
            let intent = read(Crypto, endpoint, json!({ "symbol": "BTC", "side": "SELL" }));
            assert_eq!(
                (intent.action, intent.effect, intent.client_id),
                (Action::Other, None, ClientId::Unavailable)
            );
        }
    }

    #[test]
    fn spacing_and_the_order_of_fields_do_not_make_another_order() {
        let print = |body: &str| intent(Fx, "order", body.as_bytes()).fingerprint;
        assert_eq!(
            print(r#"{"size":"1","side":"BUY"}"#),
            print(r#"{ "side": "BUY", "size": "1" }"#)
        );
        assert_ne!(print(r#"{"size":"1","side":"BUY"}"#), print(r#"{"size":"2","side":"BUY"}"#));
        assert_ne!(print("not json"), print("nor this"));
    }

    #[test]
    fn a_client_id_is_added_only_where_the_field_is_free() {
        let id = |body| read(Fx, "order", body).client_id;
        assert_eq!(id(json!({ "symbol": "USD_JPY" })), ClientId::Wanted);
        assert_eq!(
            id(json!({ "symbol": "USD_JPY", "clientOrderId": "a" })),
            ClientId::Own("a".into())
        );
        assert_eq!(
            id(json!({ "symbol": "USD_JPY", "clientOrderId": null })),
            ClientId::Unavailable
        );
        assert_eq!(id(json!({})), ClientId::Unavailable);
    }
}
