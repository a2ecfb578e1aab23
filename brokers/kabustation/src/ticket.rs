//! A typed order as the app's body.

use jiff::civil::{Time, time};
use mamori_core::{Cause, Effect, Fault, OrderRequest, OrderType, Side, kit};
use serde_json::{Map, Value, json};

use crate::config::AccountType;
use crate::fields::{Fields, side_code};
use crate::product::{Product, STOP};
use crate::symbols::{code, is_derivative};

/// The app's fields that `options` may set. The others follow from the order itself.
const OPTIONS: [&str; 11] = [
    "AccountType",
    "ClosePositionOrder",
    "ClosePositions",
    "DelivType",
    "Exchange",
    "ExpireDay",
    "FrontOrderType",
    "FundType",
    "MarginPremiumUnit",
    "MarginTradeType",
    "TimeInForce",
];
/// The one option that is ours: it picks the endpoint of a derivative.
const PRODUCT: &str = "Product";

/// Smart order routing. Tokyo itself (1) no longer takes new orders.
const SOR: u8 = 9;
const ALL_DAY: u8 = 2;
const DAY_SESSION: u8 = 23;
const NIGHT_SESSION: u8 = 24;
/// From the end of the night session to the end of the day's.
const DAYTIME: std::ops::Range<Time> = time(6, 0, 0, 0)..time(15, 45, 0, 0);

/// What an order must say about the account.
#[derive(Clone, Copy, Default)]
pub struct AccountSettings {
    pub account_type: AccountType,
    pub margin_account: bool,
}

pub struct Ticket {
    pub product: Product,
    pub body: Value,
}

impl Ticket {
    /// `tokyo` is the time of day there.
    pub fn new(order: &OrderRequest, account: AccountSettings, tokyo: Time) -> Result<Self, Fault> {
        if order.stop_loss.is_some() || order.take_profit.is_some() {
            let why = "kabu STATION cannot attach `stop_loss` or `take_profit`; place a stop order";
            return Err(Fault::not_sent(Cause::Unsupported, why));
        }
        if !order.quantity.is_integer() {
            return Err(invalid("`quantity` must be a whole number"));
        }
        let symbol = code(&order.symbol).ok_or_else(|| {
            invalid("write `symbol` as a bare code, like 7203; a venue goes in `options.Exchange`")
        })?;
        let mut options = options(order)?;
        let product = product(&symbol, options.remove(PRODUCT))?;
        let mut body = match product {
            Product::Stock => stock(order, account, options.contains_key("MarginTradeType"))?,
            Product::Future | Product::Option => derivative(order, tokyo),
        };
        body["Symbol"] = symbol.into();
        body["Side"] = side_code(order.side).into();
        body["Qty"] = kit::number(order.quantity);
        body["ExpireDay"] = 0.into();
        set_prices(&mut body, order, product);

        let is_cash = Fields::of(&body).integer("CashMargin") == Some(1);
        if order.effect == Effect::Close && !is_cash && !options.contains_key("ClosePositions") {
            // Oldest first.
            body["ClosePositionOrder"] = 0.into();
        }
        options.into_iter().for_each(|(name, value)| body[name] = value);
        Ok(Self { product, body })
    }
}

fn invalid(why: impl std::fmt::Display) -> Fault {
    Fault::not_sent(Cause::Rejected, why)
}

/// The order's options, under the app's spelling of their names.
fn options(order: &OrderRequest) -> Result<Map<String, Value>, Fault> {
    let spelled = |(key, value): (&String, &Value)| match OPTIONS
        .iter()
        .chain([&PRODUCT])
        .find(|name| name.eq_ignore_ascii_case(key.trim()))
    {
        Some(&"FrontOrderType") if order.order_type == OrderType::Stop => {
            Err(invalid("a stop order takes no `options.FrontOrderType`; remove it"))
        }
        Some(&name) => Ok((name.to_owned(), value.clone())),
        None => Err(invalid(format!("`options` takes only {PRODUCT}, {}", OPTIONS.join(", ")))),
    };
    order.options.iter().filter(|(_, value)| !value.is_null()).map(spelled).collect()
}

fn product(symbol: &str, named: Option<Value>) -> Result<Product, Fault> {
    let named = named.map(|name| name.as_str().unwrap_or_default().trim().to_lowercase());
    match named.as_deref() {
        None if !is_derivative(symbol) => Ok(Product::Stock),
        Some("future") => Ok(Product::Future),
        Some("option") => Ok(Product::Option),
        _ => Err(invalid(r#"for a derivative, set `options.Product` to "future" or "option""#)),
    }
}

fn stock(order: &OrderRequest, account: AccountSettings, on_margin: bool) -> Result<Value, Fault> {
    let (cash_margin, deliv_type, fund_type) = match (on_margin, order.effect, order.side) {
        (false, Effect::Open, Side::Buy) => {
            (1, 2, if account.margin_account { "AA" } else { "02" })
        }
        (false, Effect::Close, Side::Sell) => (1, 0, "  "),
        (true, Effect::Open, _) => (2, 0, "11"),
        (true, Effect::Close, _) => (3, 2, "11"),
        (false, ..) => {
            return Err(invalid(
                "a short needs margin; set `options.MarginTradeType` to 1, 2 or 3",
            ));
        }
    };
    Ok(json!({
        "Exchange": SOR,
        "SecurityType": 1,
        "AccountType": account.account_type as u8,
        "CashMargin": cash_margin,
        "DelivType": deliv_type,
        "FundType": fund_type,
    }))
}

fn derivative(order: &OrderRequest, tokyo: Time) -> Value {
    // Only an order with a limit may rest (FAS) and span both sessions. The others are FAK.
    let (exchange, time_in_force) = match order.limit_price {
        Some(_) => (ALL_DAY, 1),
        None if DAYTIME.contains(&tokyo) => (DAY_SESSION, 2),
        None => (NIGHT_SESSION, 2),
    };
    let trade_type = if order.effect == Effect::Open { 1 } else { 2 };
    json!({ "Exchange": exchange, "TimeInForce": time_in_force, "TradeType": trade_type })
}

fn set_prices(body: &mut Value, order: &OrderRequest, product: Product) {
    let limit = kit::number(order.limit_price.unwrap_or_default());
    let (order_type, price) = match order.order_type {
        OrderType::Market => (if product == Product::Stock { 10 } else { 120 }, limit),
        OrderType::Limit => (20, limit),
        OrderType::Stop => {
            let mut stop = json!({
                "TriggerPrice": order.stop_price.map(kit::number),
                "UnderOver": if order.side == Side::Sell { 1 } else { 2 },
                "AfterHitOrderType": if order.limit_price.is_some() { 2 } else { 1 },
                "AfterHitPrice": limit,
            });
            if product == Product::Stock {
                // The stock's own price, not an index.
                stop["TriggerSec"] = 1.into();
            }
            body["ReverseLimitOrder"] = stop;
            (STOP, 0.into())
        }
    };
    body["FrontOrderType"] = order_type.into();
    body["Price"] = price;
}
