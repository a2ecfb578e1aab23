//! A typed order as a native request.

use http::Method;
use mamori_core::transport::Request;
use mamori_core::{Cause, Effect, Fault, OrderRequest, OrderType, Side, kit};
use serde_json::{Value, json};

use crate::symbol;

/// The fields that `options` may set. Any other could change what the order is.
const OPTIONS: [&str; 4] =
    ["time_in_force", "extended_hours", "client_order_id", "advanced_instructions"];

pub fn native(order: &OrderRequest) -> Result<Request, Fault> {
    let mut body = body(order)?;
    if symbol::pair(&order.symbol).is_none() {
        let effect = if order.effect == Effect::Open { "open" } else { "close" };
        body["position_intent"] = format!("{}_to_{effect}", order.side).into();
    }
    kit::request(Method::POST, "/v2/orders", body.to_string())
}

/// The order without its effect.
pub fn body(order: &OrderRequest) -> Result<Value, Fault> {
    let name = symbol::held_as(&order.symbol);
    let pair = symbol::pair(&name);
    let whole_shares = pair.is_none() && !symbol::is_option(&name) && order.quantity.is_integer();
    let exits = usize::from(order.stop_loss.is_some()) + usize::from(order.take_profit.is_some());
    let unsupported = |why: &str| Err(Fault::not_sent(Cause::Unsupported, why));
    if pair.is_some() && (order.side == Side::Buy) != (order.effect == Effect::Open) {
        return unsupported("Alpaca has no short crypto; buy to open, and sell to close");
    }
    if exits > 0 && !(whole_shares && order.effect == Effect::Open) {
        return unsupported(
            "Alpaca holds `stop_loss` and `take_profit` only on an entry in whole shares; \
             place a stop order instead",
        );
    }
    if let Some(key) = order.options.keys().find(|key| !OPTIONS.contains(&key.as_str())) {
        return unsupported(&format!("`options` takes {}, and not {key:?}", OPTIONS.join(", ")));
    }

    // A day order ends at the close, and protection must not. Fractions of a share have no choice.
    let protects =
        exits > 0 || (order.effect, order.order_type) == (Effect::Close, OrderType::Stop);
    let lasting = pair.is_some() || (protects && order.quantity.is_integer());
    let mut body = json!({
        "symbol": pair.unwrap_or(name),
        "side": order.side,
        "qty": order.quantity.normalize(),
        "type": match (order.order_type, order.limit_price) {
            (OrderType::Stop, Some(_)) => json!("stop_limit"),
            (order_type, _) => json!(order_type),
        },
        "time_in_force": if lasting { "gtc" } else { "day" },
    });
    let optional = [
        ("limit_price", order.limit_price.map(|price| json!(price.normalize()))),
        ("stop_price", order.stop_price.map(|price| json!(price.normalize()))),
        ("stop_loss", order.stop_loss.map(|price| json!({ "stop_price": price.normalize() }))),
        ("take_profit", order.take_profit.map(|price| json!({ "limit_price": price.normalize() }))),
        ("order_class", (exits > 0).then(|| json!(if exits == 2 { "bracket" } else { "oto" }))),
    ];
    let options = order.options.iter().map(|(key, value)| (key.as_str(), Some(value.clone())));
    for (key, value) in optional.into_iter().chain(options) {
        if let Some(value) = value {
            body[key] = value;
        }
    }
    Ok(body)
}
