//! The typed API, and the settings.

use mamori_core::Effect::{Close, Open};
use mamori_core::Side::{Buy, Sell};
use mamori_core::{Caller, Cause, OrderRequest, Stamp};

use crate::*;

#[tokio::test]
async fn a_quote_goes_to_its_market_and_zero_is_no_price() {
    for (symbol, key, target) in [
        (" brk.b", "BRK.B", "/v2/stocks/quotes/latest?symbols=BRK%2EB"),
        ("BTCUSD", "BTC/USD", "/v1beta3/crypto/us/latest/quotes?symbols=BTC%2FUSD"),
        (
            "F300118P00010000",
            "F300118P00010000",
            "/v1beta1/options/quotes/latest?symbols=F300118P00010000",
        ),
        ("A&feed=sip", "A&FEED=SIP", "/v2/stocks/quotes/latest?symbols=A%26FEED%3DSIP"),
    ] {
        let quotes = json!({ "quotes": { key: { "t": "2027-01-13T15:00:00.123456789Z", "bp": 190.07, "ap": 0 } } });
        let rig = Rig::new([reply(200, quotes)]);
        let quote = rig.api.quote(symbol).await.unwrap();
        assert_eq!((quote.bid, quote.ask), (Some(Decimal::new(19007, 2)), None));
        assert_eq!(rig.urls(), [format!("http://127.0.0.1:2{target}")]);
    }
    let unknown = Rig::new([reply(200, json!({ "quotes": {} }))]).api.quote("NOPE").await;
    assert_eq!(unknown.unwrap_err().cause, Cause::Rejected);
}

#[tokio::test]
async fn an_order_carries_its_effect_and_protection_outlasts_the_day() {
    let entry = OrderRequest::market(Open, Buy, "AAPL", 10);
    let exit = OrderRequest::market(Close, Sell, "AAPL", 10);
    let protected = OrderRequest { stop_loss: Some(90.into()), ..entry.clone() };
    let options = json!({ "time_in_force": "ioc" }).as_object().unwrap().clone();
    #[rustfmt::skip]
    let cases = [
        (entry.clone(), json!({ "qty": "10", "type": "market", "time_in_force": "day", "position_intent": "buy_to_open" })),
        (exit.clone().stop(90), json!({ "type": "stop", "stop_price": "90", "time_in_force": "gtc", "position_intent": "sell_to_close" })),
        (exit.clone().limit(89).stop(90), json!({ "type": "stop_limit", "limit_price": "89" })),
        (OrderRequest { quantity: Decimal::new(15, 1), ..exit.stop(90) }, json!({ "time_in_force": "day" })),
        (protected.clone(), json!({ "order_class": "oto", "stop_loss": { "stop_price": "90" }, "time_in_force": "gtc" })),
        (OrderRequest { take_profit: Some(300.into()), ..protected }, json!({ "order_class": "bracket" })),
        (OrderRequest::market(Close, Sell, "BTCUSD", 1), json!({ "symbol": "BTC/USD", "time_in_force": "gtc", "position_intent": null })),
        (OrderRequest { options, ..entry }, json!({ "time_in_force": "ioc" })),
    ];
    for (order, fields) in cases {
        let rig = Rig::new([reply(200, json!({ "id": "1", "status": "a_new_status" }))]);
        rig.api.place(&order, &Stamp::default()).await.unwrap();
        for (key, value) in fields.as_object().unwrap() {
            assert_eq!(&rig.wire.bodies()[0][key], value, "{key} of {order:?}");
        }
    }
}

#[tokio::test]
async fn what_alpaca_cannot_do_is_refused_unsent() {
    let rig = Rig::new([]);
    let protected = |order| OrderRequest { stop_loss: Some(90.into()), ..order };
    let options = json!({ "side": "sell" }).as_object().unwrap().clone();
    for order in [
        OrderRequest::market(Open, Sell, "BTC/USD", 1),
        protected(OrderRequest::market(Open, Buy, "BTC/USD", 1)),
        protected(OrderRequest::market(Close, Sell, "AAPL", 1)),
        OrderRequest { options, ..OrderRequest::market(Open, Buy, "AAPL", 1) },
    ] {
        assert_eq!(rig.api.intent(&order).unwrap_err().cause, Cause::Unsupported);
    }
    for id in ["", "/", "../positions"] {
        assert_eq!(
            rig.api.cancel(id, &Default::default()).await.unwrap_err().cause,
            Cause::Rejected
        );
    }
    assert!(rig.urls().is_empty());
}

#[tokio::test(start_paused = true)]
async fn shorts_are_negative_and_orders_are_read_past_one_page() {
    let desk = desk_holding(&[("MSFT", -3), ("BTCUSD", 1)]).await;
    for _ in 0..501 {
        directly(&desk, "POST /v2/orders", resting_buy()).await;
    }
    let positions = desk.broker.positions(&Caller::default()).await.unwrap();
    let positions: Vec<_> = positions.iter().map(|held| (&*held.symbol, held.quantity)).collect();
    assert_eq!(positions, [("MSFT", (-3).into()), ("BTCUSD", 1.into())]);
    assert_eq!(desk.broker.orders(&Caller::default()).await.unwrap().len(), 501);
}

#[tokio::test]
async fn the_clock_tells_the_time_and_the_hours_of_shares_alone() {
    let clock = reply(200, json!({ "timestamp": "2025-06-24T14:15:22-04:00", "is_open": false }));
    let rig = Rig::new([clock.clone(), clock]);
    assert_eq!(rig.api.time().await.unwrap().unwrap().to_string(), "2025-06-24T18:15:22Z");
    assert_eq!(rig.api.market_open("SPY").await, Ok(Some(false)));
    assert_eq!(rig.api.market_open("BTC/USD").await, Ok(Some(true)));
}

#[tokio::test]
async fn settings_default_to_paper_and_take_the_address_as_the_dashboard_shows_it() {
    let wire = Canned::new([reply(200, "[]")]);
    assert_eq!(build("", &wire).unwrap().api.capabilities().host, "paper-api.alpaca.markets");
    build("url = ' http://127.0.0.1:1/v2/ '", &wire).unwrap().api.positions().await.unwrap();
    assert_eq!(wire.requests()[0].uri(), "http://127.0.0.1:1/v2/positions");
    assert!(!format!("{:?}", wire.requests()).contains(SECRET));

    assert!(build("data_url = 'nonsense'", &wire).err().unwrap().contains("`data_url`: not a URL"));
    assert!(build("data-url = 'x'", &wire).err().unwrap().contains("did you mean `data_url`"));
}
