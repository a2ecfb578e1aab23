use std::time::Duration;

use mamori_broker_kabustation::simulator::{FUTURE, OPTION, PASSWORD};
use mamori_core::status::HistoryQuery;
use mamori_core::store::Query;
use mamori_core::trading::Outcome;
use mamori_core::{Caller, Effect, OrderRequest, Side};
use mamori_testkit::{Mishap, Script, Target};
use serde_json::json;

use crate::rig::*;

fn next_write(rig: &Rig, mishap: Mishap) {
    rig.app.inject(Script::new(mishap).after_accepting().on(Target::Writes).times(1));
}

#[tokio::test(start_paused = true)]
async fn an_order_unlisted_for_35_seconds_survives_resends_and_a_crash() {
    let mut rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    rig.hold("6758", None, 100);
    next_write(&rig, Mishap::Reset);
    next_write(&rig, Mishap::LateVisibility(Duration::from_secs(35)));
    let order = with(limit(buy("7203"), 2400), json!({ "Password": "old-order-password" }));

    assert_eq!(bot.order(&rig, order.clone()).await.error(), UNKNOWN);
    assert_eq!(bot.order(&rig, limit(order.clone(), 2401)).await.error(), UNKNOWN);
    let larger = with(order.clone(), json!({ "Qty": 200 }));
    assert_eq!(bot.order(&rig, larger).await.error(), NOT_PLACED);
    assert_eq!(rig.app.counts().writes, 1);
    bot.order(&rig, sell("6758")).await.ok();

    seconds(1).await;
    rig.kill_and_restart().await;
    assert_eq!(rig.broker.status().unknown_orders, 1);
    seconds(40).await;
    let real_id = "20270113A01N00000001";
    let history = rig.broker.history(HistoryQuery::default()).await.unwrap();
    assert!(history.iter().any(|record| record.order_id() == Some(real_id)));
    let replayed = bot.order(&rig, order).await;
    assert_eq!(replayed.outcome.as_deref(), Some("replayed"));
    assert_eq!(replayed.ok(), json!({ "Result": 0, "OrderId": real_id }));

    let sides =
        rig.app.venue(|venue| Vec::from_iter(venue.orders().map(|order| order.ticket.side)));
    assert_eq!(sides, [Side::Buy, Side::Sell]);
    let told = rig.told();
    assert_eq!(
        Vec::from_iter(told.iter().filter(|topic| topic.starts_with("order-"))),
        ["order-unknown", "order-resolved"]
    );
    let mut kept = format!("{:?}", rig.tap.notices.lock());
    for kind in rig.store.kinds().await.unwrap() {
        kept += &format!("{:?}", rig.store.list(&kind, Query::default()).await.unwrap());
    }
    assert!(kept.contains(real_id));
    for secret in [PASSWORD, "old-order-password", bot.token.as_deref().unwrap()] {
        assert!(!kept.contains(secret), "{secret}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_takes_a_minute_is_waited_for() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    next_write(&rig, Mishap::SlowAccept(Duration::from_secs(61)));
    let answer = bot.order(&rig, buy("7203")).await;
    assert_eq!((answer.status, answer.outcome), (200, None));
    assert_eq!(rig.app.counts().writes, 1);
}

#[tokio::test(start_paused = true)]
async fn every_product_and_order_type_is_found() {
    let stock = |side| OrderRequest::market(Effect::Open, side, "7203", 100);
    let derivative = |symbol| OrderRequest::market(Effect::Open, Side::Sell, symbol, 1);
    for (order, options) in [
        (stock(Side::Buy), json!({})),
        (stock(Side::Buy).limit(2400), json!({ "FrontOrderType": 24 })),
        (stock(Side::Buy).limit(2610).stop(2600), json!({})),
        (stock(Side::Sell), json!({ "MarginTradeType": 3 })),
        (derivative(FUTURE), json!({ "Product": "future" })),
        (derivative(OPTION).limit(300), json!({ "Product": "option" })),
    ] {
        let rig = Rig::open().await;
        next_write(&rig, Mishap::Reset);
        let order = OrderRequest { options: serde_json::from_value(options).unwrap(), ..order };
        let accepted = rig.broker.place(&Caller::default(), order).await.unwrap();
        assert_eq!((accepted.outcome, rig.placed()), (Outcome::Recovered, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_that_is_merely_similar_is_not_adopted() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    let ours = limit(buy("7203"), 2400);
    rig.hold("7203", None, 100);
    let by_hand = async |order| {
        let token = rig.steal_token().await;
        rig.directly("POST sendorder", Some(&token), order).await.ok();
        seconds(30).await;
    };
    by_hand(ours.clone()).await;
    next_write(&rig, Mishap::NeverArrives);
    seconds(60).await;
    assert_eq!(bot.order(&rig, ours.clone()).await.error(), UNKNOWN);

    let margin = json!({ "CashMargin": 2, "MarginTradeType": 1, "DelivType": 0 });
    let others = [json!({ "Price": 2399 }), json!({ "Qty": 200 }), json!({ "AccountType": 2 })];
    for changes in others.into_iter().chain([json!({ "FrontOrderType": 21 }), margin]) {
        by_hand(with(ours.clone(), changes)).await;
    }
    by_hand(limit(sell("7203"), 2400)).await;
    seconds(300).await;
    by_hand(ours).await;
    assert_eq!((rig.placed(), rig.broker.status().unknown_orders), (8, 1));
}

#[tokio::test(start_paused = true)]
async fn an_order_that_was_cancelled_meanwhile_is_still_found() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    next_write(&rig, Mishap::Reset);
    next_write(&rig, Mishap::LateVisibility(Duration::from_secs(20)));
    assert_eq!(bot.order(&rig, limit(buy("7203"), 2400)).await.error(), UNKNOWN);
    let now = rig.app.now();
    rig.app.venue(|venue| venue.cancel(now, 1)).unwrap();
    seconds(30).await;
    assert_eq!(rig.broker.status().unknown_orders, 0);
}

#[tokio::test(start_paused = true)]
async fn a_lost_cancel_is_confirmed() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    let id = bot.order(&rig, limit(buy("7203"), 2400)).await.ok()["OrderId"].clone();
    next_write(&rig, Mishap::Reset);
    let cancelled = bot.send(&rig, "PUT cancelorder", json!({ "OrderID": id })).await;
    assert_eq!(cancelled.ok(), json!({ "Result": 0, "OrderId": id }));
    assert_eq!(rig.app.venue(|venue| venue.working().count()), 0);
}

#[tokio::test(start_paused = true)]
async fn an_order_that_is_never_listed_blocks_until_the_next_trading_day() {
    let rig = Rig::at("01-13T15:00").await;
    let bot = rig.bot("bot").await;
    next_write(&rig, Mishap::NeverArrives);
    assert_eq!(bot.order(&rig, buy("7203")).await.error(), UNKNOWN);

    rig.until("01-14T06:10").await;
    assert_eq!(bot.order(&rig, limit(buy("7203"), 2400)).await.error(), UNKNOWN);
    let larger = with(buy("7203"), json!({ "Qty": 200 }));
    assert_eq!(bot.order(&rig, larger).await.error(), NOT_PLACED);
    rig.until("01-14T06:20").await;
    bot.order(&rig, limit(buy("7203"), 2400)).await.ok();
    assert_eq!(rig.placed(), 1);
    assert!(rig.told().contains(&"order-resolved".to_owned()));
}
