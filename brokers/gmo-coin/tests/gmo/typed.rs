//! The typed API and the probes.

use mamori_core::Effect::{Close, Open};
use mamori_core::Side::{Buy, Sell};
use mamori_core::{Cause, Delivery, Lane, OrderRequest, OrderStatus, Scope, Stamp};
use mamori_testkit::{Mishap, Script, Ticket};
use serde_json::{Value, json};

use crate::rig::{CRYPTO, FX, Rig, number};

fn protected(
    order: OrderRequest,
    stop_loss: Option<i64>,
    take_profit: Option<i64>,
) -> OrderRequest {
    OrderRequest {
        stop_loss: stop_loss.map(Into::into),
        take_profit: take_profit.map(Into::into),
        ..order
    }
}

fn with_options(order: OrderRequest, options: Value) -> OrderRequest {
    OrderRequest { options: options.as_object().unwrap().clone(), ..order }
}

/// Places an order that GMO must accept, and gives the endpoint and body that it received.
async fn place(rig: &Rig, order: OrderRequest) -> (String, Value) {
    let receipt = rig.api().place(&order, &Stamp::default()).await.unwrap();
    assert!(receipt.order_id.is_some());
    rig.posts().pop().unwrap()
}

#[tokio::test(start_paused = true)]
async fn spot_closes_with_a_sale_and_leverage_with_a_close() {
    let rig = Rig::unlimited(CRYPTO);
    let size = number("0.0100");
    for (effect, side, symbol, endpoint) in [
        (Open, Buy, "BTC", "order"),
        (Close, Sell, "BTC", "order"),
        (Open, Sell, "BTC_JPY", "order"),
        (Close, Buy, "BTC_JPY", "closeBulkOrder"),
    ] {
        let order = OrderRequest::market(effect, side, symbol, size);
        assert_eq!(rig.api().intent(&order).unwrap().effect, Some(effect));
        let (sent_to, body) = place(&rig, order).await;
        assert_eq!((sent_to.as_str(), &body["size"]), (endpoint, &json!("0.01")));
    }
    assert!(rig.gmo.venue(|venue| venue.holdings().is_empty()));
}

#[tokio::test(start_paused = true)]
async fn a_close_can_name_its_position() {
    for kind in [CRYPTO, FX] {
        let rig = Rig::unlimited(kind);
        let order = |effect, side| {
            OrderRequest::market(effect, side, rig.plugin.symbol, rig.plugin.quantity)
        };
        place(&rig, order(Open, Buy)).await;
        place(&rig, order(Open, Buy)).await;
        place(&rig, with_options(order(Close, Sell), json!({ "positionId": "2" }))).await;
        assert_eq!(
            rig.gmo.venue(|venue| Vec::from_iter(venue.holdings().iter().map(|lot| lot.id))),
            [1]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn fx_holds_the_stop_loss_of_a_limit_entry_and_it_closes_the_position() {
    let rig = Rig::unlimited(FX);
    let entry = OrderRequest::market(Open, Buy, "USD_JPY", 10_000).limit(149);
    assert_eq!(place(&rig, protected(entry, Some(147), Some(152))).await.0, "ifoOrder");

    for (price, position) in [(148, 10_000), (146, 0), (153, 0)] {
        rig.gmo.venue(|venue| venue.set_price("USD_JPY", price.into())).unwrap();
        assert_eq!(rig.position("USD_JPY"), position.into());
    }
}

#[tokio::test(start_paused = true)]
async fn each_protection_that_gmo_can_hold_reaches_it() {
    let fx = Rig::unlimited(FX);
    let entry = OrderRequest::market(Open, Buy, "USD_JPY", 10_000).limit(149);
    for (stop_loss, take_profit, second) in
        [(Some(147), None, ["STOP", "147"]), (None, Some(152), ["LIMIT", "152"])]
    {
        let (endpoint, body) = place(&fx, protected(entry.clone(), stop_loss, take_profit)).await;
        assert_eq!(endpoint, "ifdOrder");
        assert_eq!([&body["secondExecutionType"], &body["secondPrice"]], second);
    }

    fx.hold("USD_JPY", "20000");
    let close = OrderRequest::market(Close, Sell, "USD_JPY", 10_000);
    for oco in [
        protected(close.clone().limit(152), Some(147), None),
        protected(close.stop(147), None, Some(152)),
    ] {
        let (_, body) = place(&fx, oco).await;
        assert_eq!(
            [&body["executionType"], &body["limitPrice"], &body["stopPrice"]],
            ["OCO", "152", "147"]
        );
    }

    let crypto = Rig::unlimited(CRYPTO);
    let entry = OrderRequest::market(Open, Buy, "ETH_JPY", 1).limit(400_000);
    assert_eq!(
        place(&crypto, protected(entry, Some(390_000), None)).await.1["losscutPrice"],
        "390000"
    );
}

#[tokio::test(start_paused = true)]
async fn what_gmo_cannot_hold_is_refused_and_never_sent_without_it() {
    let open = |symbol| OrderRequest::market(Open, Buy, symbol, 1);
    let close = |symbol| OrderRequest::market(Close, Sell, symbol, 1);
    let cases = [
        (FX, protected(open("USD_JPY"), Some(1), None), "limit or stop entry"),
        (FX, protected(close("USD_JPY"), Some(1), Some(2)), "on a close"),
        (FX, protected(close("USD_JPY").limit(3), None, Some(2)), "on a close"),
        (FX, open("USD_JPY").limit(1).stop(2), "no stop-limit"),
        (FX, with_options(open("USD_JPY"), json!({ "side": "SELL" })), "lowerBound"),
        (FX, with_options(open("USD_JPY"), json!({ "positionId": 1 })), "for closing"),
        (CRYPTO, protected(open("BTC").limit(2), Some(1), None), "leveraged"),
        (CRYPTO, protected(open("BTC_JPY"), Some(1), None), "limit or stop entry"),
        (CRYPTO, protected(open("BTC_JPY").limit(1), None, Some(2)), "take_profit"),
        (CRYPTO, OrderRequest::market(Open, Sell, "BTC", 1), "BTC_JPY"),
        (CRYPTO, OrderRequest::market(Close, Buy, "BTC", 1), "a sale closes"),
    ];
    for (kind, order, fix) in cases {
        let rig = Rig::new(kind);
        let fault = rig.api().place(&order, &Stamp::default()).await.unwrap_err();
        assert_eq!((fault.cause, fault.delivery), (Cause::Rejected, Delivery::NotSent));
        assert!(fault.message.contains(fix), "{fault}");
        assert_eq!(rig.api().intent(&order), Err(fault));
        assert!(rig.sent().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn an_fx_success_can_hold_an_order_that_died() {
    let rig = Rig::new(FX);
    let order = with_options(
        OrderRequest::market(Open, Buy, "USD_JPY", 10_000),
        json!({ "upperBound": 149.5 }),
    );
    assert_eq!(
        rig.api().place(&order, &Stamp::default()).await.unwrap().status,
        OrderStatus::Expired
    );
    assert_eq!(rig.position("USD_JPY"), 0.into());
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_cancelled_nothing_is_a_rejection() {
    for kind in [CRYPTO, FX] {
        let rig = Rig::unlimited(kind);
        place(&rig, OrderRequest::market(Open, Buy, rig.plugin.symbol, rig.plugin.quantity)).await;
        for id in ["1", "99", "1,2"] {
            let fault = rig.api().cancel(id, &Default::default()).await.unwrap_err();
            assert!(fault.is_rejection(), "{kind} {id}: {fault}");
            assert!(id != "1" || fault.nothing_left, "{kind}: {fault}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn crypto_positions_are_the_coins_and_the_leverage_but_not_the_yen() {
    let rig = Rig::new(CRYPTO);
    rig.hold("BTC", "0.5");
    rig.hold("ETH_JPY", "-2");
    let positions = rig.api().positions().await.unwrap();
    let held = Vec::from_iter(positions.iter().map(|held| (held.symbol.as_str(), held.quantity)));
    assert_eq!(held, [("BTC", number("0.5")), ("ETH_JPY", number("-2"))]);
}

#[tokio::test(start_paused = true)]
async fn an_empty_account_is_empty_in_both_shapes_and_an_error_is_neither() {
    for kind in [CRYPTO, FX] {
        let rig = Rig::unlimited(kind);
        assert_eq!(rig.api().orders().await, Ok(Vec::new()));
        assert_eq!(rig.api().positions().await, Ok(Vec::new()));

        rig.gmo.inject(Script::new(Mishap::Maintenance));
        for fault in
            [rig.api().orders().await.unwrap_err(), rig.api().positions().await.unwrap_err()]
        {
            assert_eq!((fault.cause, fault.status), (Cause::Maintenance, Some(200)));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn working_orders_are_read_past_the_first_page() {
    for kind in [CRYPTO, FX] {
        let rig = Rig::new(kind);
        let ticket = Ticket {
            limit_price: Some(100.into()),
            ..Ticket::market(rig.plugin.symbol, Buy, 1.into())
        };
        let now = rig.gmo.now();
        (0..250).for_each(|_| drop(rig.gmo.venue(|venue| venue.place(now, ticket.clone()))));
        assert_eq!(rig.api().orders().await.unwrap().len(), 250, "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn listing_the_orders_of_forty_coins_keeps_to_the_rate_limit() {
    let rig = Rig::new(CRYPTO);
    let now = rig.gmo.now();
    for coin in (0..40).map(|index| format!("COIN{index}")) {
        let ticket = Ticket { limit_price: Some(1.into()), ..Ticket::market(&coin, Buy, 1.into()) };
        rig.gmo.venue(|venue| {
            venue.list(&coin, 100.into(), 1.into());
            venue.place(now, ticket).unwrap();
        });
    }
    assert_eq!(rig.api().orders().await.unwrap().len(), 40);
}

#[tokio::test(start_paused = true)]
async fn the_time_that_a_listing_has_taken_counts_towards_its_pace() {
    let rig = Rig::new(CRYPTO);
    let each = std::time::Duration::from_millis(100);
    rig.gmo.inject(mamori_testkit::Script::new(mamori_testkit::Mishap::Slow(each)));
    let began = tokio::time::Instant::now();
    rig.api().orders().await.unwrap();
    assert_eq!(began.elapsed(), each * u32::try_from(rig.sent().len()).unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_listing_leaves_reads_to_the_bots_and_none_of_theirs_is_refused() {
    let gmo = crate::guarded::Guarded::new(CRYPTO).await;
    // The guard makes reads of its own as it starts.
    crate::rig::wait(5).await;
    let before = gmo.sent().len();
    let reads = async {
        for burst in [5, 20] {
            let reads = (0..burst).map(|_| gmo.ask(gmo.get("positionSummary")));
            futures_util::future::join_all(reads).await;
            tokio::time::sleep(std::time::Duration::from_millis(1150)).await;
        }
    };
    let caller = mamori_core::Caller::default();
    let (orders, ()) = tokio::join!(gmo.broker.orders(&caller), reads);
    assert!(orders.unwrap().is_empty());
    let paths =
        Vec::from_iter(gmo.sent()[before..].iter().map(|call| call.uri().path().to_owned()));
    let sent = |name| paths.iter().filter(|path| path.ends_with(name)).count();
    // A read that GMO refused would have been sent again.
    assert_eq!((sent("positionSummary"), sent("symbols")), (25, 1), "{paths:?}");
}

#[tokio::test(start_paused = true)]
async fn a_symbol_stays_one_value_in_the_query() {
    let rig = Rig::new(CRYPTO);
    assert_eq!(rig.api().quote("BTC&symbol=ETH#").await.unwrap_err().cause, Cause::Rejected);
    assert_eq!(rig.sent()[0].uri().query(), Some("symbol=BTC%26symbol%3DETH%23"));
}

#[tokio::test(start_paused = true)]
async fn only_the_orders_probe_fails_in_the_pre_open_and_none_on_the_fx_weekend() {
    for (kind, status, orders) in
        [(CRYPTO, "PREOPEN", Err(Cause::Maintenance)), (FX, "CLOSE", Ok(()))]
    {
        let rig = Rig::new(kind);
        assert_eq!(rig.api().market_open(rig.plugin.symbol).await, Ok(Some(true)));
        rig.control("status", json!(status));
        assert_eq!(rig.api().probe(Lane::Quotes).await, Ok(()));
        assert_eq!(rig.api().probe(Lane::Account).await, Ok(()));
        assert_eq!(rig.api().probe(Lane::Orders).await.map_err(|fault| fault.cause), orders);
        assert_eq!(rig.api().market_open(rig.plugin.symbol).await, Ok(Some(false)));
        assert_eq!(rig.api().time().await, Ok(Some(rig.gmo.now())));
    }
}

#[tokio::test(start_paused = true)]
async fn the_probe_tells_a_missing_permission_from_a_bad_key() {
    for kind in [CRYPTO, FX] {
        let rig = Rig::unlimited(kind);
        rig.control("forbid", json!(["account/assets", "activeOrders"]));
        let missing = rig.api().balance().await.unwrap_err();
        assert_eq!((missing.cause, missing.scope), (Cause::Forbidden, Scope::Endpoint));
        assert_eq!(rig.api().probe(Lane::Account).await, Ok(()));

        rig.control("revoke-key", json!(true));
        let bad = rig.api().probe(Lane::Account).await.unwrap_err();
        assert_eq!((bad.cause, bad.scope), (Cause::BadCredentials, Scope::Account));
    }
}

#[tokio::test(start_paused = true)]
async fn a_url_that_leads_elsewhere_fails_the_probe() {
    let rig = Rig::new(FX);
    let adapter = rig.plugin.adapter("127.0.0.1:1/elsewhere", &rig.context).unwrap();
    for lane in Lane::ALL {
        assert_eq!(adapter.api.probe(lane).await.unwrap_err().cause, Cause::Misconfigured);
    }
}
