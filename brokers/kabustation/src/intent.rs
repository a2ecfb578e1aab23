//! What an order's body says that it does.

use mamori_core::{Action, Decimal, Effect, Intent, Side, fingerprint};
use serde_json::Value;

use crate::account::{self, Funding};
use crate::clues::Clues;
use crate::fields::{Fields, canonical};
use crate::product::{Product, STOP};
use crate::symbols::code;

/// `FrontOrderType`s that trade at once or not at all, at any price.
const AT_MARKET: [i64; 3] = [10, 17, 120];

/// The intent of an order. One that does not plainly close is an entry.
pub fn of_order(product: Product, body: &Value) -> Intent {
    let order = Fields::of(body);
    let side = order.side();
    let closes = match product {
        Product::Stock => {
            matches!(
                (order.integer("CashMargin"), side),
                (Some(1), Some(Side::Sell)) | (Some(3), _)
            )
        }
        Product::Future | Product::Option => order.integer("TradeType") == Some(2),
    };
    let order_type = order.integer("FrontOrderType");
    let price = |fields: Fields, name| fields.number(name).filter(|&price| price > Decimal::ZERO);
    let stop = order.object("ReverseLimitOrder");
    let is_stop = order_type == Some(STOP);
    let symbol = order.text("Symbol").as_deref().and_then(code);
    let funding = match order.integer("CashMargin") {
        Some(1) => Funding::Cash,
        _ => Funding::Margin(order.integer("MarginTradeType")),
    };
    let account_type = order.integer("AccountType");
    // A bot that fills in one template may name positions in an order that closes none.
    let named = order.list("ClosePositions").into_iter().flatten();
    let named = named.filter(|_| closes && !matches!(funding, Funding::Cash));
    let mut positions: Vec<_> = named.filter_map(|position| position.text("HoldID")).collect();
    positions.sort_unstable();
    Intent {
        action: Action::Place,
        account: symbol.as_ref().and_then(|symbol| account::name(symbol, account_type, funding)),
        symbol,
        side,
        quantity: order.number("Qty"),
        price: match order_type {
            Some(STOP) => price(stop, "AfterHitPrice").or(price(stop, "TriggerPrice")),
            _ => price(order, "Price"),
        },
        rests: !order_type.is_some_and(|order_type| AT_MARKET.contains(&order_type)),
        stop: is_stop,
        trigger: price(stop, "TriggerPrice").filter(|_| is_stop),
        effect: Some(if closes { Effect::Close } else { Effect::Open }),
        positions,
        fingerprint: fingerprint(&[
            product.path().as_bytes(),
            canonical(body).to_string().as_bytes(),
        ]),
        clues: serde_json::to_value(Clues::of(product, order)).unwrap_or_default(),
        ..Intent::default()
    }
}

#[cfg(test)]
mod tests {
    use Effect::{Close, Open};
    use serde_json::json;

    use super::*;

    #[test]
    fn entries_and_exits_are_told_apart_for_every_product() {
        for (product, body, effect) in [
            (Product::Stock, json!({"CashMargin": 1, "Side": "2"}), Open),
            (Product::Stock, json!({"CashMargin": 1, "Side": "1"}), Close),
            (Product::Stock, json!({"CashMargin": 2, "Side": "1"}), Open),
            (Product::Stock, json!({"CashMargin": 2, "Side": "2"}), Open),
            (Product::Stock, json!({"CashMargin": 3, "Side": "1"}), Close),
            (Product::Stock, json!({"CashMargin": 3, "Side": "2"}), Close),
            (Product::Future, json!({"TradeType": 1, "Side": "1"}), Open),
            (Product::Future, json!({"TradeType": 2, "Side": "2"}), Close),
            (Product::Option, json!({"TradeType": 1, "CashMargin": 3}), Open),
            (Product::Option, json!({"TradeType": 2, "CashMargin": 2}), Close),
            // As lenient as the app.
            (Product::Stock, json!({"cashmargin": "1", "SIDE": 1}), Close),
            (Product::Stock, json!({"CashMargin": 3.0}), Close),
            (Product::Future, json!({"tradeType": " 2"}), Close),
            // In doubt, an entry.
            (Product::Stock, json!({"Side": "1", "TradeType": 2}), Open),
            (Product::Stock, json!({"CashMargin": 3, "cashMargin": 2}), Open),
            (Product::Stock, json!({"CashMargin": 3.5}), Open),
            (Product::Stock, json!({"CashMargin": 1e300, "Qty": "1e99"}), Open),
            (Product::Stock, json!([3]), Open),
        ] {
            assert_eq!(of_order(product, &body).effect, Some(effect), "{product:?} {body}");
        }
    }

    #[test]
    fn spelling_and_passwords_do_not_make_an_order_different() {
        let intent = |body| of_order(Product::Stock, &body);
        let plain = intent(json!({"Symbol": "7203", "Side": "2", "Qty": 100}));
        let odd = json!({"qty": 100.0, "SIDE": 2, "symbol": 7203, "Password": "x", "Price": null});
        assert_eq!(intent(odd), plain);
        let larger = intent(json!({"Symbol": "7203", "Side": "2", "Qty": 200}));
        assert_ne!(larger.fingerprint, plain.fingerprint);
    }

    #[test]
    fn a_stop_rests_at_its_trigger() {
        let trigger = json!({"TriggerPrice": 2400.5, "AfterHitPrice": 0});
        let body = json!({"FrontOrderType": 30, "ReverseLimitOrder": trigger});
        let stop = of_order(Product::Stock, &body);
        assert_eq!((stop.rests, stop.price), (true, Some(Decimal::new(24005, 1))));
        assert_eq!((stop.stop, stop.trigger), (true, stop.price));
    }
}
