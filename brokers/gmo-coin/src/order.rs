//! A typed order as the native request that places it.

use mamori_core::adapter::decimal;
use mamori_core::{Cause, Decimal, Effect, Fault, OrderRequest, OrderType, Side};
use serde_json::{Value, json};

use crate::{Product, wire};

/// The endpoint and body that place `order`, or a rejection that says what GMO can take instead.
pub(crate) fn native(
    product: Product,
    order: &OrderRequest,
) -> Result<(&'static str, Value), Fault> {
    let build = || {
        if order.limit_price.is_some() && order.stop_price.is_some() {
            return Err("GMO Coin has no stop-limit order; leave out `limit_price`".to_owned());
        }
        let (endpoint, mut body) = match product {
            Product::Crypto => crypto(order)?,
            Product::Fx => fx(order)?,
        };
        let endpoint = with_options(product, order, endpoint, &mut body)?;
        Ok((endpoint, wire::without_nulls(body)))
    };
    build().map_err(|problem| Fault::not_sent(Cause::Rejected, problem))
}

fn crypto(order: &OrderRequest) -> Result<(&'static str, Value), &'static str> {
    let spot = Product::Crypto.is_spot(&order.symbol);
    let opens = order.effect == Effect::Open;
    if spot && opens != (order.side == Side::Buy) {
        return Err(
            "on spot a buy opens and a sale closes; to go short, trade a symbol like BTC_JPY",
        );
    }
    if order.take_profit.is_some() {
        return Err("GMO crypto cannot hold a `take_profit`; place a limit close after the fill");
    }
    if order.stop_loss.is_some() && (spot || !opens || order.order_type == OrderType::Market) {
        return Err("GMO crypto holds a `stop_loss` only on a leveraged limit or stop entry; \
                    place a stop close after the fill");
    }
    let body = json!({
        "symbol": order.symbol,
        "side": wire::side_name(order.side),
        "executionType": execution_type(order.order_type),
        "size": text(order.quantity),
        "price": order.limit_price.or(order.stop_price).map(text),
        "losscutPrice": order.stop_loss.map(text),
    });
    Ok((if spot || opens { "order" } else { "closeBulkOrder" }, body))
}

fn fx(order: &OrderRequest) -> Result<(&'static str, Value), &'static str> {
    let single = |execution_type, limit: Option<Decimal>, stop: Option<Decimal>| {
        json!({
            "symbol": order.symbol,
            "side": wire::side_name(order.side),
            "executionType": execution_type,
            "size": text(order.quantity),
            "limitPrice": limit.map(text),
            "stopPrice": stop.map(text),
        })
    };
    let plain = || single(execution_type(order.order_type), order.limit_price, order.stop_price);
    match (order.effect, order.order_type, order.stop_loss, order.take_profit) {
        (Effect::Open, _, None, None) => Ok(("order", plain())),
        (Effect::Close, _, None, None) => Ok(("closeOrder", plain())),
        (Effect::Open, OrderType::Market, ..) => {
            Err("GMO FX holds `stop_loss` and `take_profit` only on a limit or stop entry; \
                 place a close after the fill")
        }
        (Effect::Open, ..) => Ok(bracket(order)),
        (Effect::Close, OrderType::Limit, stop, None) => {
            Ok(("closeOrder", single("OCO", order.limit_price, stop)))
        }
        (Effect::Close, OrderType::Stop, None, limit) => {
            Ok(("closeOrder", single("OCO", limit, order.stop_price)))
        }
        (Effect::Close, ..) => Err(
            "on a close, GMO FX pairs a limit with a `stop_loss`, or a stop with a `take_profit`",
        ),
    }
}

/// An FX entry whose fill sets one close working (IFD), or two that cancel each other (IFDOCO).
fn bracket(order: &OrderRequest) -> (&'static str, Value) {
    let mut body = json!({
        "symbol": order.symbol,
        "firstSide": wire::side_name(order.side),
        "firstExecutionType": execution_type(order.order_type),
        "firstSize": text(order.quantity),
        "firstPrice": order.limit_price.or(order.stop_price).map(text),
        "secondSize": text(order.quantity),
    });
    if let (Some(stop), Some(limit)) = (order.stop_loss, order.take_profit) {
        body["secondStopPrice"] = text(stop);
        body["secondLimitPrice"] = text(limit);
        return ("ifoOrder", body);
    }
    body["secondExecutionType"] = json!(if order.stop_loss.is_some() { "STOP" } else { "LIMIT" });
    body["secondPrice"] = json!(order.stop_loss.or(order.take_profit).map(text));
    ("ifdOrder", body)
}

/// Adds the order's options to `body`. Naming a position can change the endpoint.
fn with_options(
    product: Product,
    order: &OrderRequest,
    mut endpoint: &'static str,
    body: &mut Value,
) -> Result<&'static str, String> {
    let known: &[&str] = match product {
        Product::Crypto => &["cancelBefore", "clientOrderId", "positionId", "timeInForce"],
        Product::Fx => &["clientOrderId", "lowerBound", "positionId", "upperBound"],
    };
    for (name, value) in &order.options {
        match name.as_str() {
            name if !known.contains(&name) => {
                return Err(format!("use only the options {}, and not `{name}`", known.join(", ")));
            }
            "positionId" if !endpoint.starts_with("close") => {
                return Err("`positionId` is for closing a leveraged or FX position".to_owned());
            }
            "positionId" => {
                let id = wire::id(value).ok_or("`positionId` must be a whole number")?;
                body["settlePosition"] = json!([{ "positionId": id, "size": body["size"].take() }]);
                endpoint = "closeOrder";
            }
            "lowerBound" | "upperBound" => {
                body[name] =
                    text(decimal(value).ok_or_else(|| format!("`{name}` must be a price"))?);
            }
            _ => body[name] = value.clone(),
        }
    }
    Ok(endpoint)
}

fn execution_type(order_type: OrderType) -> &'static str {
    match order_type {
        OrderType::Market => "MARKET",
        OrderType::Limit => "LIMIT",
        OrderType::Stop => "STOP",
    }
}

/// GMO takes numbers as strings, and counts trailing zeros as decimals.
fn text(number: Decimal) -> Value {
    number.normalize().to_string().into()
}
