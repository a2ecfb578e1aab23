use std::time::Duration;

use mamori_broker_kabustation::simulator::{FUTURE, OPTION, PASSWORD};
use mamori_core::config::Section;
use mamori_core::transport::Transport;
use mamori_core::{BrokerPlugin, Delivery, Effect, Entries, OrderRequest, Side, Stamp};
use mamori_testkit::{Canned, Mishap, Script, Target};
use serde_json::{Value, json};

use crate::desk::*;

#[tokio::test(start_paused = true)]
async fn the_app_is_always_called_as_localhost() {
    let desk = Desk::open().await;
    let plain =
        request("http://127.0.0.1:1", "POST token", None, &json!({ "APIPassword": PASSWORD }));
    assert_eq!(desk.app.send(plain).await.unwrap().start.status, 400);

    desk.bot("bot").await.get(&desk, "board/7203@1").await.ok();
    let foreign = Bot { name: "foreign".into(), token: Some(desk.steal_token().await) };
    foreign.get(&desk, "positions").await.ok();
    assert!(
        desk.tap.requests.lock().iter().all(|request| request.headers()["host"] == "localhost")
    );
}

#[tokio::test(start_paused = true)]
async fn rejections_as_http_500_are_passed_on_and_never_counted() {
    let desk = Desk::open().await;
    let bot = desk.bot("bot").await;
    for _ in 0..10 {
        let refused = bot.order(&desk, with(buy("7203"), json!({ "Exchange": 1 }))).await;
        assert_eq!((refused.error(), refused.outcome), ((500, 100378), None));
    }
    assert_eq!((desk.app.counts().writes, desk.broker.status().class), (10, None));
}

#[tokio::test(start_paused = true)]
async fn a_code_that_is_not_documented_leaves_an_order_unknown() {
    let desk = Desk::open().await;
    desk.app.control("fail-next-order", &json!(123456)).unwrap();
    assert_eq!(desk.bot("bot").await.order(&desk, buy("7203")).await.error(), UNKNOWN);
    assert_eq!(desk.app.counts().writes, 1);
}

#[tokio::test(start_paused = true)]
async fn a_margin_call_pauses_entries_alone() {
    let desk = Desk::open().await;
    let bot = desk.bot("bot").await;
    desk.hold("6758", None, 100);
    seconds(1).await;
    desk.app.control("fail-next-order", &json!(100208)).unwrap();
    assert_eq!(bot.order(&desk, buy("7203")).await.error(), (500, 100208));

    assert_eq!(bot.order(&desk, buy("7203")).await.error(), NOT_PLACED);
    bot.get(&desk, "positions").await.ok();
    bot.order(&desk, sell("6758")).await.ok();
    assert_eq!(desk.app.counts().writes, 2);
}

fn derivative(symbol: &str, trade_type: Value) -> Value {
    json!({
        "Symbol": symbol, "Exchange": 23, "TradeType": trade_type, "TimeInForce": 2, "Side": "2",
        "Qty": 1, "Price": 0, "ExpireDay": 0, "FrontOrderType": 120, "ClosePositionOrder": 0,
    })
}

#[tokio::test(start_paused = true)]
async fn a_barred_product_leaves_the_others_trading() {
    let desk = Desk::open().await;
    let bot = desk.bot("bot").await;
    desk.app.control("fail-next-order", &json!(100223)).unwrap();
    let barred = bot.send(&desk, "POST sendorder/future", derivative(FUTURE, json!(1))).await;
    assert_eq!(barred.error(), (500, 100223));
    assert_eq!(desk.broker.status().entries, Entries::Allowed);
    bot.order(&desk, buy("7203")).await.ok();
}

#[tokio::test(start_paused = true)]
async fn in_safe_state_every_product_can_close_and_none_can_open() {
    let desk = Desk::open().await;
    let bot = desk.bot("bot").await;
    desk.hold("7203", None, 100);
    desk.hold("7203", Some("margin"), -100);
    desk.hold(FUTURE, Some("future"), -1);
    desk.hold(OPTION, Some("option"), -1);
    desk.broker.halt("a test").await.unwrap();
    let margin = |changes| with(with(buy("7203"), json!({ "MarginTradeType": "1" })), changes);

    for (call, entry, exit) in [
        ("POST sendorder", buy("7203"), with(sell("7203"), json!({ "Side": 1, "Qty": 100.0 }))),
        (
            "POST SendOrder/",
            margin(json!({ "CashMargin": 2, "Side": "1", "DelivType": 0 })),
            margin(json!({ "CashMargin": "3", "closePositionOrder": 0 })),
        ),
        ("POST sendorder/future", derivative(FUTURE, json!(1)), derivative(FUTURE, json!(2))),
        ("POST sendorder/option", derivative(OPTION, json!("?")), derivative(OPTION, json!("2"))),
    ] {
        assert_eq!(bot.send(&desk, call, entry).await.error(), NOT_PLACED, "{call}");
        bot.send(&desk, call, exit.clone()).await.ok();
        if call != "POST SendOrder/" {
            assert_eq!(desk.last_order(), exit, "bodies pass untouched");
        }
    }
    for call in ["POST sendorder", "POST transfer"] {
        assert_eq!(bot.send(&desk, call, json!(null)).await.error(), NOT_PLACED, "{call}");
    }
    assert_eq!(desk.app.counts().writes, 4);
    assert!(desk.app.venue(|venue| venue.holdings().is_empty()));
}

#[tokio::test(start_paused = true)]
async fn an_order_with_no_id_is_a_success_on_the_test_port_alone() {
    for (port, expected) in [(18081, Ok(None)), (18080, Err(Delivery::MaybeAccepted))] {
        let replies = [r#"{"ResultCode":0,"Token":"t"}"#, r#"{"Result":0,"OrderId":null}"#];
        let app = Canned::new(replies.map(|body| Canned::reply(200, &[], body)));
        let config = format!("url = 'http://localhost:{port}'\npassword = '{PASSWORD}'");
        let build = BrokerPlugin::find("kabustation").unwrap().build;
        let adapter = build(&Section::from_toml(&config).unwrap(), &app.context()).unwrap();
        let order = OrderRequest::market(Effect::Open, Side::Buy, "7203", 100);
        let placed = adapter.api.place(&order, &Stamp::default()).await;
        assert_eq!(
            placed.map(|receipt| receipt.order_id).map_err(|fault| fault.delivery),
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_symbols_slow_first_board_is_no_timeout() {
    let desk = Desk::open().await;
    let slow = Mishap::Slow(Duration::from_secs(7));
    desk.app.inject(Script::new(slow).on(Target::Endpoint("board".into())));
    desk.bot("bot").await.get(&desk, "board/7203@1").await.ok();
    assert_eq!((desk.calls("board"), desk.broker.status().class), (1, None));
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_mamori_does_not_know_goes_once_with_the_real_token() {
    let desk = Desk::open().await;
    let bot = desk.bot("bot").await;
    assert_eq!(bot.get(&desk, "novelty?x=1").await.error(), (404, 4001012));
    assert_eq!(bot.send(&desk, "POST novelty", json!({})).await.error(), (404, 4001012));
    assert_eq!(desk.calls("other"), 2);
}
