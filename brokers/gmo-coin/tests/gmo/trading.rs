//! A bot's orders through the guarded port, counted at GMO.

use std::time::Duration;

use jiff::SignedDuration;
use mamori_core::OrderStatus;
use mamori_testkit::{Mishap, Script, Target};
use serde_json::json;
use tokio::time::{interval, sleep, timeout};

use crate::guarded::{Guarded, outcome};
use crate::rig::{CRYPTO, FX, KEY, Rig, SECRET, body, code, number, signed, wait, with};

#[tokio::test(start_paused = true)]
async fn a_rejection_in_http_200_reaches_the_bot_as_it_is_and_harms_nothing() {
    for kind in [CRYPTO, FX] {
        let guard = Guarded::new(kind).await;
        let too_large = with(guard.market("BUY"), json!({ "size": "1000000000" }));
        for _ in 0..10 {
            let reply = guard.write("order", &too_large).await;
            assert_eq!((reply.status.as_u16(), code(&reply).as_str()), (200, "ERR-201"));
        }
        guard.lands("order", &guard.market("BUY")).await;
        wait(600).await;
        // Ten orders that are refused alike are news of the bot, and no outage.
        assert_eq!((guard.gmo.counts().writes, guard.told()), (11, vec!["service".to_owned()]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_of_an_unknown_order_gets_gmos_unlisted_code_at_once() {
    let guard = Guarded::new(CRYPTO).await;
    let began = guard.gmo.now();
    for id in 1..=10 {
        let reply = guard.write("cancelOrder", &json!({ "orderId": id })).await;
        assert_eq!((code(&reply).as_str(), outcome(&reply)), ("ERR-151", ""));
    }
    let reply = guard.lands("cancelOrders", &json!({ "orderIds": [11] })).await;
    assert_eq!(body(&reply)["data"]["failed"][0]["message_code"], "ERR-151");
    assert_eq!(guard.gmo.now(), began);

    guard.lands("order", &guard.market("BUY")).await;
    wait(600).await;
    assert_eq!((guard.gmo.counts().writes, guard.told()), (12, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_restriction_pauses_entries_only_if_it_is_the_whole_accounts() {
    let guard = Guarded::new(CRYPTO).await;
    guard.control("fail-next-order", json!(5127));
    assert_eq!(code(&guard.write("order", &guard.market("BUY")).await), "ERR-5127");
    guard.lands("order", &with(guard.market("BUY"), json!({ "symbol": "BTC" }))).await;

    guard.control("restrict", json!(true));
    wait(70).await;
    guard.refuses_an_entry().await;
    assert_eq!(guard.told(), ["detected"]);
}

#[tokio::test(start_paused = true)]
async fn each_try_is_signed_afresh() {
    for kind in [CRYPTO, FX] {
        let guard = Guarded::new(kind).await;
        // GMO would refuse the bot's own signature by the time of the second try.
        let nearly_stale = guard.gmo.now() - SignedDuration::from_millis(29_500);
        let order =
            signed(KEY, SECRET, nearly_stale, "POST", "order", &guard.market("BUY").to_string());
        guard.gmo.inject(Script::new(Mishap::RateLimit).on(Target::Writes).times(1));

        assert_eq!(body(&guard.ask(order).await)["status"], 0);
        let tries = guard.sent().into_iter().filter(|request| request.method() == "POST");
        let signatures = Vec::from_iter(tries.map(|request| request.headers()["api-sign"].clone()));
        assert!(matches!(&signatures[..], [first, second] if first != second));
        assert_eq!(guard.orders().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_captured_or_forged_request_places_nothing_and_pauses_nothing() {
    let guard = Guarded::new(FX).await;
    let order = guard.market("BUY");
    let captured = guard.post("order", &order);
    wait(60).await;
    assert_eq!(code(&guard.ask(captured).await), "ERR-5008");
    for _ in 0..10 {
        let forged = signed(KEY, "guessed", guard.gmo.now(), "POST", "order", &order.to_string());
        assert_eq!(code(&guard.ask(forged).await), "ERR-5010");
    }
    assert!(guard.orders().is_empty());
    guard.lands("order", &order).await;
}

#[tokio::test(start_paused = true)]
async fn an_order_gets_a_client_id_unless_it_has_its_own() {
    for kind in [CRYPTO, FX] {
        let guard = Guarded::new(kind).await;
        guard.lands("order", &guard.market("BUY")).await;
        guard.lands("order", &with(guard.market("BUY"), json!({ "clientOrderId": "mine" }))).await;
        let ids =
            Vec::from_iter(guard.orders().into_iter().filter_map(|order| order.ticket.client_id));
        assert!(matches!(&ids[..], [ours, own] if ours.len() == 20 && own == "mine"), "{ids:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_filled_order_whose_reply_was_lost_gets_the_ordinary_reply() {
    for (kind, id) in [(CRYPTO, "/data"), (FX, "/data/0/orderId")] {
        let guard = Guarded::new(kind).await;
        guard.loses_the_next_reply();
        let reply = guard.lands("order", &guard.market("BUY")).await;
        assert_eq!(outcome(&reply), "recovered");
        assert_eq!(body(&reply).pointer(id).unwrap().to_string().trim_matches('"'), "1");
        assert_eq!(guard.gmo.counts().writes, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn fx_is_not_trusted_to_refuse_a_repeated_id() {
    for endpoint in ["order", "closeOrder"] {
        let guard = Guarded::with_settings(Rig::new(FX), "orders.listing_lag = '40s'").await;
        // With this much held, a second close would pass as well as a second entry.
        guard.hold("USD_JPY", "-20000");
        let order = with(guard.market("BUY"), json!({ "clientOrderId": "mine" }));
        guard.lists_the_next_order_late(35);
        guard.loses_the_next_reply();

        let reply = guard.write(endpoint, &order).await;
        assert_eq!((reply.status.as_u16(), outcome(&reply)), (500, "unknown"));
        // An entry's retry waits for one search, and a close's for as long as its caller does.
        let retry = timeout(Duration::from_secs(15), guard.write(endpoint, &order)).await;
        let expected = (endpoint == "order").then_some("unknown");
        assert_eq!(retry.as_ref().ok().map(outcome), expected);
        wait(60).await;
        assert_eq!(outcome(&guard.lands(endpoint, &order).await), "replayed");
        assert_eq!(guard.gmo.counts().writes, 1);

        // Its caller has the answer now, so the same id is GMO's to judge, and it trades again.
        guard.lands(endpoint, &order).await;
        assert_eq!(guard.position("USD_JPY"), number("0"));
    }
}

#[tokio::test(start_paused = true)]
async fn crypto_refuses_the_id_of_a_repeated_sale_so_the_sale_may_go_again() {
    for (mishap, told) in [(Mishap::Reset, "recovered"), (Mishap::NeverArrives, "")] {
        let guard = Guarded::new(CRYPTO).await;
        guard.hold("BTC", "0.03");
        let sale = with(guard.market("SELL"), json!({ "symbol": "BTC" }));
        guard.lists_the_next_order_late(3);
        guard.gmo.inject(Script::new(mishap).after_accepting().on(Target::Writes).times(1));

        assert_eq!(outcome(&guard.lands("order", &sale).await), told);
        let posts = guard.posts();
        assert_eq!((posts.len(), &posts[0]), (2, &posts[1]), "{mishap:?}");
        assert_eq!(guard.position("BTC"), number("0.02"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_was_unknown_then_cancelled_is_really_placed_again() {
    let by_client_id = ("cancelOrders", json!({ "clientOrderIds": ["stop"] }));
    let in_bulk = ("cancelBulkOrder", json!({ "symbols": ["EUR_JPY", "USD_JPY"] }));
    for (endpoint, cancel) in
        [("cancelOrders", json!({ "rootOrderIds": [1] })), by_client_id, in_bulk]
    {
        let guard = Guarded::new(FX).await;
        guard.hold("USD_JPY", "10000");
        let stop = json!({ "executionType": "STOP", "stopPrice": "140", "clientOrderId": "stop" });
        let stop = with(guard.market("SELL"), stop);
        guard.lists_the_next_order_late(15);
        guard.loses_the_next_reply();
        assert_eq!(outcome(&guard.write("closeOrder", &stop).await), "unknown");
        wait(30).await;

        guard.lands(endpoint, &cancel).await;
        guard.lands("closeOrder", &stop).await;
        let statuses = Vec::from_iter(guard.orders().iter().map(|order| order.status));
        assert_eq!(statuses, [OrderStatus::Cancelled, OrderStatus::Open], "{cancel}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bulk_cancel_that_spared_an_unknown_order_does_not_let_it_go_twice() {
    let of_other_symbols = json!({ "symbols": ["EUR_JPY", "GBP_JPY"] });
    let of_closes = json!({ "symbols": ["USD_JPY"], "settleType": "CLOSE" });
    for cancel in [of_other_symbols, of_closes] {
        let guard = Guarded::new(FX).await;
        guard.lists_the_next_order_late(15);
        guard.loses_the_next_reply();
        assert_eq!(outcome(&guard.write("order", &guard.resting()).await), "unknown");
        wait(30).await;

        guard.lands("cancelBulkOrder", &cancel).await;
        assert_eq!(outcome(&guard.lands("order", &guard.resting()).await), "replayed", "{cancel}");
        assert_eq!(guard.orders().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn in_safe_state_a_spot_sale_passes_and_a_leveraged_one_does_not() {
    let guard = Guarded::new(CRYPTO).await;
    guard.hold("BTC", "0.01");
    guard.hold("BTC_JPY", "0.01");
    guard.broker.halt("a test").await.unwrap();

    assert_eq!(outcome(&guard.write("order", &guard.market("SELL")).await), "refused");
    guard.lands("order", &with(guard.market("SELL"), json!({ "symbol": "BTC" }))).await;
    guard.lands("closeBulkOrder", &guard.market("SELL")).await;
    assert_eq!(guard.gmo.counts().writes, 2);
    assert!(guard.gmo.venue(|venue| venue.holdings().is_empty()));
}

#[tokio::test(start_paused = true)]
async fn in_safe_state_a_speed_order_passes_only_to_reduce_a_position() {
    let guard = Guarded::new(FX).await;
    guard.hold("USD_JPY", "10000");
    guard.broker.halt("a test").await.unwrap();
    let speed = |side, size| json!({ "symbol": "USD_JPY", "side": side, "size": size });

    let hedge = with(speed("SELL", "10000"), json!({ "isHedgeable": true }));
    for entry in [speed("BUY", "10000"), speed("SELL", "20000"), hedge] {
        assert_eq!(outcome(&guard.write("speedOrder", &entry).await), "refused", "{entry}");
    }
    guard.lands("speedOrder", &speed("SELL", "10000")).await;
    assert!(guard.gmo.venue(|venue| venue.holdings().is_empty()));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_in_gmos_own_shape() {
    let guard = Guarded::new(FX).await;
    guard.broker.halt("a test").await.unwrap();
    let reply = guard.refuses_an_entry().await;
    let envelope = body(&reply);
    assert_eq!((reply.status.as_u16(), &envelope["status"]), (200, &json!(5)));
    assert!(
        envelope["messages"][0]["message_string"].as_str().unwrap().starts_with("mamori: not sent")
    );
    assert_eq!(envelope["responsetime"], "2027-01-13T01:00:00.000Z");
}

#[tokio::test(start_paused = true)]
async fn an_order_its_cancel_and_the_same_order_every_three_seconds_all_land() {
    for kind in [CRYPTO, FX] {
        let guard = Guarded::new(kind).await;
        let mut every = interval(Duration::from_secs(3));
        for id in 1..=40 {
            every.tick().await;
            guard.lands("order", &guard.resting()).await;
            let (endpoint, cancel) = guard.cancel_of(id);
            guard.lands(endpoint, &cancel).await;
        }
        let cancelled =
            guard.orders().into_iter().filter(|order| order.status == OrderStatus::Cancelled);
        assert_eq!((cancelled.count(), guard.gmo.counts().writes), (40, 80));
        assert_eq!(guard.told(), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn on_fx_a_cancel_and_a_close_go_ahead_of_waiting_entries() {
    let guard = Guarded::new(FX).await;
    guard.hold("USD_JPY", "10000");
    guard.lands("order", &guard.resting()).await;

    let entry = async |symbol| {
        guard.write("order", &with(guard.market("BUY"), json!({ "symbol": symbol }))).await
    };
    let a_moment_later = async |(endpoint, fields)| {
        sleep(Duration::from_millis(100)).await;
        guard.lands(endpoint, &fields).await
    };
    let (first, second, ..) = tokio::join!(
        entry("EUR_JPY"),
        entry("GBP_JPY"),
        a_moment_later(guard.cancel_of(1)),
        a_moment_later(("closeOrder", guard.market("SELL"))),
    );

    let mut next = Vec::from_iter(guard.posts().into_iter().skip(1).take(2).map(|post| post.0));
    next.sort();
    assert_eq!(next, ["cancelOrders", "closeOrder"]);
    // An entry whose turn came too late was not sent, and its bot knows.
    let landed = [first, second].iter().filter(|reply| outcome(reply) != "refused").count();
    wait(60).await;
    assert_eq!((guard.posts().len(), guard.orders().len()), (3 + landed, 2 + landed));
}

#[tokio::test(start_paused = true)]
async fn on_fx_a_protective_order_right_after_its_entry_waits_for_its_slot() {
    let guard = Guarded::new(FX).await;
    guard.lands("order", &guard.market("BUY")).await;
    let oco = json!({ "executionType": "OCO", "limitPrice": "152", "stopPrice": "148" });
    guard.lands("closeOrder", &with(guard.market("SELL"), oco)).await;

    let orders = guard.orders();
    assert!(
        orders[1].placed_at.duration_since(orders[0].placed_at) >= SignedDuration::from_secs(1)
    );
    assert_eq!((orders.len(), guard.gmo.counts().writes), (3, 2), "no try was turned away");
}
