use mamori_broker_kabustation::simulator::{FUTURE, PASSWORD};
use mamori_core::Effect::{Close, Open};
use mamori_core::Side::{Buy, Sell};
use mamori_core::trading::Accepted;
use mamori_core::{CallError, Caller, Decimal, OrderRequest};
use serde_json::{Value, json};

use crate::rig::*;

async fn place(rig: &Rig, order: OrderRequest, options: Value) -> Result<Accepted, CallError> {
    let options = serde_json::from_value(options).unwrap();
    rig.broker.place(&Caller::default(), OrderRequest { options, ..order }).await
}

#[tokio::test(start_paused = true)]
async fn bid_and_ask_are_swapped_in_the_typed_api_alone() {
    let rig = Rig::open().await;
    let now = rig.app.now();
    rig.app.venue(|venue| venue.frozen_at = Some(now));
    let truth = rig.app.venue(|venue| venue.quote(now, "520A")).unwrap();

    assert_eq!(rig.broker.quote(&Caller::default(), " 520a").await.unwrap().quote, truth);
    let board = rig.bot("bot").await.get(&rig, "board/520A%401").await.ok();
    assert_eq!(mamori_core::adapter::decimal(&board["BidPrice"]), truth.ask);
    assert_eq!(board["BidPrice"], board["Sell1"]["Price"]);
    rig.broker.quote(&Caller::default(), FUTURE).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_symbol_cannot_change_the_url() {
    let rig = Rig::open().await;
    for symbol in ["../unregister/all", "7203?x=1", "7203@1/..", "", "７２０３"] {
        let error = rig.broker.quote(&Caller::default(), symbol).await.unwrap_err();
        assert!(error.to_string().contains("like 7203"), "{error}");
    }
    assert_eq!(rig.calls("board"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_cash_round_trip_goes_by_smart_routing() {
    let (rig, caller) = (Rig::open().await, Caller::default());
    place(&rig, OrderRequest::market(Open, Buy, "7203", 100), json!({})).await.unwrap();
    assert_eq!(rig.last_order(), buy("7203"));
    let held = rig.broker.positions(&caller).await.unwrap();
    assert_eq!((&*held[0].symbol, held[0].quantity, &held[0].id), ("7203", 100.into(), &None));
    let cash = rig.app.venue(|venue| venue.cash);
    assert_eq!(rig.broker.balance(&caller).await.unwrap().buying_power, cash);

    let stop = OrderRequest::market(Close, Sell, "7203", 100).stop(Decimal::new(24005, 1));
    let id = place(&rig, stop, json!({})).await.unwrap().receipt.order_id.unwrap();
    let trigger = json!({
        "TriggerSec": 1, "TriggerPrice": 2400.5, "UnderOver": 1,
        "AfterHitOrderType": 1, "AfterHitPrice": 0,
    });
    let stop = json!({ "FrontOrderType": 30, "ReverseLimitOrder": trigger });
    assert_eq!(rig.last_order(), with(sell("7203"), stop));
    let working = rig.broker.orders(&caller).await.unwrap();
    assert_eq!(Vec::from_iter(working.iter().map(|order| (&order.id, order.side))), [(&id, Sell)]);

    rig.broker.cancel(&caller, &id).await.unwrap();
    assert_eq!(rig.broker.orders(&caller).await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn the_config_says_which_account_and_options_override_it() {
    let config =
        format!("password = '{PASSWORD}'\naccount_type = 'general'\nmargin_account = true");
    let rig = Rig::with(MORNING, &config).await;
    let order = OrderRequest::market(Open, Buy, "7203", 100);
    place(&rig, order, json!({ "exchange": 27 })).await.unwrap();
    let changes = json!({ "Exchange": 27, "AccountType": 2, "FundType": "AA" });
    assert_eq!(rig.last_order(), with(buy("7203"), changes));
}

#[tokio::test(start_paused = true)]
async fn a_margin_short_is_closed_by_its_id_or_oldest_first() {
    let rig = Rig::open().await;
    let (short, margin) =
        (OrderRequest::market(Open, Sell, "7203", 200), json!({ "MarginTradeType": 3 }));
    place(&rig, short, margin.clone()).await.unwrap();
    let held = rig.broker.positions(&Caller::default()).await.unwrap().remove(0);
    assert_eq!(held.quantity, (-200).into());

    let cover = OrderRequest::market(Close, Buy, "7203", 100);
    let named = json!({ "ClosePositions": [{ "HoldID": held.id, "Qty": 100 }] });
    place(&rig, cover.clone(), with(margin.clone(), named)).await.unwrap();
    place(&rig, cover, margin).await.unwrap();
    assert_eq!(rig.last_order()["ClosePositionOrder"], 0);
    assert!(rig.app.venue(|venue| venue.holdings().is_empty()));
}

#[tokio::test(start_paused = true)]
async fn a_future_goes_to_the_session_that_can_take_it() {
    let market = OrderRequest::market(Open, Buy, FUTURE, 1);
    for (tokyo, order, expected) in [
        (MORNING, market.clone(), [23, 2, 120]),
        ("01-13T20:00", market.clone(), [24, 2, 120]),
        ("01-13T20:00", market.clone().stop(39000), [24, 2, 30]),
        (MORNING, market.limit(37000), [2, 1, 20]),
    ] {
        let rig = Rig::at(tokyo).await;
        place(&rig, order, json!({ "Product": "Future" })).await.unwrap();
        let sent = rig.last_order();
        assert_eq!(
            json!([sent["Exchange"], sent["TimeInForce"], sent["FrontOrderType"]]),
            json!(expected)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_that_the_app_cannot_take_is_answered_with_the_fix() {
    let rig = Rig::open().await;
    let order = |side, symbol| OrderRequest::market(Open, side, symbol, 100);
    let plain = order(Buy, "7203");
    for (order, options, fix) in [
        (order(Sell, "7203"), json!({}), "options.MarginTradeType"),
        (order(Buy, FUTURE), json!({}), "options.Product"),
        (order(Buy, "7203@1"), json!({}), "options.Exchange"),
        (plain.clone(), json!({ "CashMargin": 3 }), "MarginTradeType, TimeInForce"),
        (plain.clone().stop(2600), json!({ "FrontOrderType": 10 }), "remove it"),
        (
            OrderRequest { quantity: Decimal::new(15, 1), ..plain.clone() },
            json!({}),
            "whole number",
        ),
        (OrderRequest { stop_loss: Some(2400.into()), ..plain }, json!({}), "place a stop order"),
    ] {
        let error = place(&rig, order, options).await.unwrap_err().to_string();
        assert!(error.contains(fix), "{error}");
    }
    assert_eq!(rig.app.counts().writes, 0);
}
