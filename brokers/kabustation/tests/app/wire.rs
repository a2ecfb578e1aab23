use std::time::Duration;

use mamori_broker_kabustation::simulator::{FUTURE, OPTION, PASSWORD};
use mamori_core::config::Section;
use mamori_core::status::Entries;
use mamori_core::transport::Transport;
use mamori_core::{BrokerPlugin, Delivery, Effect, OrderRequest, Side, Stamp};
use mamori_testkit::{Canned, Mishap, Script, Target};
use serde_json::{Value, json};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn the_app_is_always_called_as_localhost() {
    let rig = Rig::open().await;
    let plain =
        request("http://127.0.0.1:1", "POST token", None, &json!({ "APIPassword": PASSWORD }));
    assert_eq!(rig.app.send(plain).await.unwrap().start.status, 400);

    rig.bot("bot").await.get(&rig, "board/7203@1").await.ok();
    let foreign = Bot { name: "foreign".into(), token: Some(rig.steal_token().await) };
    foreign.get(&rig, "positions").await.ok();
    assert!(rig.tap.requests.lock().iter().all(|request| request.headers()["host"] == "localhost"));
}

#[tokio::test(start_paused = true)]
async fn rejections_as_http_500_are_passed_on_and_never_counted() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    for _ in 0..10 {
        let refused = bot.order(&rig, with(buy("7203"), json!({ "Exchange": 1 }))).await;
        assert_eq!((refused.error(), refused.outcome), ((500, 100378), None));
    }
    assert_eq!((rig.app.counts().writes, rig.broker.status().class), (10, None));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_of_one_security_or_product_pauses_no_cash_order() {
    let margin =
        with(buy("7203"), json!({ "CashMargin": 2, "MarginTradeType": 1, "DelivType": 0 }));
    for (code, order) in [
        (100223, buy("7203")),
        (100224, buy("7203")),
        (100226, buy("7203")),
        (100208, margin.clone()),
        (100225, margin),
    ] {
        let rig = Rig::open().await;
        let bot = rig.bot("bot").await;
        for _ in 0..5 {
            rig.app.control("fail-next-order", &json!(code)).unwrap();
            let refused = bot.order(&rig, order.clone()).await;
            assert_eq!((refused.error(), refused.outcome), ((500, code), None));
        }
        bot.order(&rig, buy("6758")).await.ok();
        assert_eq!(rig.placed(), 1, "{code}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_wallet_of_nulls_is_one_callers_error() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    rig.app.control("blank-wallets", &json!(true)).unwrap();
    for _ in 0..10 {
        let error = rig.broker.balance(&mamori_core::Caller::default()).await.unwrap_err();
        assert!(error.to_string().contains("no buying power"), "{error}");
    }
    assert_eq!(bot.get(&rig, "wallet/cash").await.ok()["StockAccountWallet"], Value::Null);
    seconds(600).await;
    bot.order(&rig, buy("7203")).await.ok();
    assert_eq!((rig.broker.status().class, rig.told()), (None, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_body_with_a_byte_order_mark_is_read_and_sent_as_it_came() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    rig.hold("7203", None, 100);
    rig.broker.halt("a test").await.unwrap();
    let body = format!("\u{feff}{}", sell("7203"));
    let sale = request("", "POST sendorder", bot.token.as_deref(), &Value::Null);
    Said::from(rig.broker.answer(sale.map(|_| body.clone().into())).await.reply).ok();

    assert!(rig.tap.requests.lock().iter().any(|sent| sent.body() == &body));
    assert_eq!(rig.app.venue(|venue| venue.position("7203")), 0.into());
}

#[tokio::test(start_paused = true)]
async fn a_price_keeps_its_digits_in_the_journal() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    let price = "2400.0000000000000001";
    let body = limit(buy("7203"), 2400).to_string().replace("2400", price);
    let order = request("", "POST sendorder", bot.token.as_deref(), &Value::Null);
    rig.broker.answer(order.map(|_| body.into())).await;

    let journal = rig.broker.history(Default::default()).await.unwrap();
    assert_eq!(journal[0].intent.price, price.parse().ok());
}

#[tokio::test(start_paused = true)]
async fn a_debit_pauses_entries_alone() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    rig.hold("6758", None, 100);
    seconds(1).await;
    rig.app.control("fail-next-order", &json!(100207)).unwrap();
    assert_eq!(bot.order(&rig, buy("7203")).await.error(), (500, 100207));

    assert_eq!(bot.order(&rig, buy("7203")).await.error(), NOT_PLACED);
    bot.get(&rig, "positions").await.ok();
    bot.order(&rig, sell("6758")).await.ok();
    assert_eq!(rig.app.counts().writes, 2);
}

fn derivative(symbol: &str, trade_type: Value) -> Value {
    json!({
        "Symbol": symbol, "Exchange": 23, "TradeType": trade_type, "TimeInForce": 2, "Side": "2",
        "Qty": 1, "Price": 0, "ExpireDay": 0, "FrontOrderType": 120, "ClosePositionOrder": 0,
    })
}

#[tokio::test(start_paused = true)]
async fn a_barred_product_leaves_the_others_trading() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    rig.app.control("fail-next-order", &json!(100223)).unwrap();
    let barred = bot.send(&rig, "POST sendorder/future", derivative(FUTURE, json!(1))).await;
    assert_eq!(barred.error(), (500, 100223));
    assert_eq!(rig.broker.status().entries, Entries::Allowed);
    bot.order(&rig, buy("7203")).await.ok();
}

#[tokio::test(start_paused = true)]
async fn in_safe_state_every_product_can_close_and_none_can_open() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    rig.hold("7203", None, 100);
    rig.hold("7203", Some("margin"), -100);
    rig.hold(FUTURE, Some("future"), -1);
    rig.hold(OPTION, Some("option"), -1);
    rig.broker.halt("a test").await.unwrap();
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
        assert_eq!(bot.send(&rig, call, entry).await.error(), NOT_PLACED, "{call}");
        bot.send(&rig, call, exit.clone()).await.ok();
        if call != "POST SendOrder/" {
            assert_eq!(rig.last_order(), exit, "bodies pass untouched");
        }
    }
    for call in ["POST sendorder", "POST transfer"] {
        assert_eq!(bot.send(&rig, call, json!(null)).await.error(), NOT_PLACED, "{call}");
    }
    assert_eq!(rig.app.counts().writes, 4);
    assert!(rig.app.venue(|venue| venue.holdings().is_empty()));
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
    let rig = Rig::open().await;
    let slow = Mishap::Slow(Duration::from_secs(7));
    rig.app.inject(Script::new(slow).on(Target::Endpoint("board".into())));
    rig.bot("bot").await.get(&rig, "board/7203@1").await.ok();
    assert_eq!((rig.calls("board"), rig.broker.status().class), (1, None));
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_mamori_does_not_know_goes_once_with_the_real_token() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    assert_eq!(bot.get(&rig, "novelty?x=1").await.error(), (404, 4001012));
    assert_eq!(bot.send(&rig, "POST novelty", json!({})).await.error(), (404, 4001012));
    assert_eq!(rig.calls("other"), 2);
}

#[tokio::test(start_paused = true)]
async fn the_simulator_names_the_field_that_is_wrong() {
    let rig = Rig::open().await;
    let bot = rig.bot("bot").await;
    for field in ["Qty", "AccountType", "ExpireDay"] {
        let mut order = buy("9984");
        order[field] = Value::Null;
        let said = bot.order(&rig, order).await;
        assert_eq!(said.error(), (400, 4001005));
        assert!(said.body["Message"].as_str().unwrap().ends_with(field), "{}", said.body);
    }
}
