//! A bot's orders through the guarded port, counted at GMO.

use std::time::Duration;

use jiff::SignedDuration;
use mamori_core::OrderStatus;
use mamori_testkit::{Mishap, Script, Target};
use serde_json::json;
use tokio::time::{interval, sleep};

use crate::guarded::{Guarded, outcome};
use crate::rig::{CRYPTO, FX, KEY, SECRET, body, code, number, signed, wait, with};

#[tokio::test(start_paused = true)]
async fn a_rejection_in_http_200_reaches_the_bot_as_it_is_and_harms_nothing() {
    for kind in [CRYPTO, FX] {
        let desk = Guarded::new(kind).await;
        let too_large = with(desk.market("BUY"), json!({ "size": "1000000000" }));
        for _ in 0..10 {
            let reply = desk.write("order", &too_large).await;
            assert_eq!((reply.status.as_u16(), code(&reply).as_str()), (200, "ERR-201"));
        }
        desk.lands("order", &desk.market("BUY")).await;
        wait(600).await;
        assert_eq!((desk.gmo.counts().writes, desk.told()), (11, vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn each_try_is_signed_afresh() {
    for kind in [CRYPTO, FX] {
        let desk = Guarded::new(kind).await;
        // GMO would refuse the bot's own signature by the time of the second try.
        let nearly_stale = desk.gmo.now() - SignedDuration::from_millis(29_500);
        let order =
            signed(KEY, SECRET, nearly_stale, "POST", "order", &desk.market("BUY").to_string());
        desk.gmo.inject(Script::new(Mishap::RateLimit).on(Target::Writes).times(1));

        assert_eq!(body(&desk.ask(order).await)["status"], 0);
        let tries = desk.sent().into_iter().filter(|request| request.method() == "POST");
        let signatures = Vec::from_iter(tries.map(|request| request.headers()["api-sign"].clone()));
        assert!(matches!(&signatures[..], [first, second] if first != second));
        assert_eq!(desk.orders().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_captured_or_forged_request_places_nothing_and_pauses_nothing() {
    let desk = Guarded::new(FX).await;
    let order = desk.market("BUY");
    let captured = desk.post("order", &order);
    wait(60).await;
    assert_eq!(code(&desk.ask(captured).await), "ERR-5008");
    for _ in 0..10 {
        let forged = signed(KEY, "guessed", desk.gmo.now(), "POST", "order", &order.to_string());
        assert_eq!(code(&desk.ask(forged).await), "ERR-5010");
    }
    assert!(desk.orders().is_empty());
    desk.lands("order", &order).await;
}

#[tokio::test(start_paused = true)]
async fn an_order_gets_a_client_id_unless_it_has_its_own() {
    for kind in [CRYPTO, FX] {
        let desk = Guarded::new(kind).await;
        desk.lands("order", &desk.market("BUY")).await;
        desk.lands("order", &with(desk.market("BUY"), json!({ "clientOrderId": "mine" }))).await;
        let ids =
            Vec::from_iter(desk.orders().into_iter().filter_map(|order| order.ticket.client_id));
        assert!(matches!(&ids[..], [ours, own] if ours.len() == 20 && own == "mine"), "{ids:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_filled_order_whose_reply_was_lost_gets_the_ordinary_reply() {
    for (kind, id) in [(CRYPTO, "/data"), (FX, "/data/0/orderId")] {
        let desk = Guarded::new(kind).await;
        desk.loses_the_next_reply();
        let reply = desk.lands("order", &desk.market("BUY")).await;
        assert_eq!(outcome(&reply), "recovered");
        assert_eq!(body(&reply).pointer(id).unwrap().to_string().trim_matches('"'), "1");
        assert_eq!(desk.gmo.counts().writes, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn fx_is_not_trusted_to_refuse_a_repeated_id() {
    for endpoint in ["order", "closeOrder"] {
        let desk = Guarded::new(FX).await;
        // With this much held, a second close would pass as well as a second entry.
        desk.hold("USD_JPY", "-20000");
        let order = with(desk.market("BUY"), json!({ "clientOrderId": "mine" }));
        desk.lists_the_next_order_late(35);
        desk.loses_the_next_reply();

        for _ in 0..2 {
            let reply = desk.write(endpoint, &order).await;
            assert_eq!((reply.status.as_u16(), outcome(&reply)), (500, "unknown"));
        }
        wait(60).await;
        assert_eq!(outcome(&desk.lands(endpoint, &order).await), "replayed");
        assert_eq!(desk.gmo.counts().writes, 1);

        // Its caller has the answer now, so the same id is GMO's to judge, and it trades again.
        desk.lands(endpoint, &order).await;
        assert_eq!(desk.position("USD_JPY"), number("0"));
    }
}

#[tokio::test(start_paused = true)]
async fn crypto_refuses_the_id_of_a_repeated_sale_so_the_sale_may_go_again() {
    for mishap in [Mishap::Reset, Mishap::NeverArrives] {
        let desk = Guarded::new(CRYPTO).await;
        desk.hold("BTC", "0.03");
        let sale = with(desk.market("SELL"), json!({ "symbol": "BTC" }));
        desk.lists_the_next_order_late(12);
        desk.gmo.inject(Script::new(mishap).after_accepting().on(Target::Writes).times(1));

        assert_eq!(outcome(&desk.write("order", &sale).await), "unknown");
        desk.lands("order", &sale).await;
        let posts = desk.posts();
        assert_eq!((posts.len(), &posts[0]), (2, &posts[1]), "{mishap:?}");
        assert_eq!(desk.position("BTC"), number("0.02"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_was_unknown_then_cancelled_is_really_placed_again() {
    let by_client_id = ("cancelOrders", json!({ "clientOrderIds": ["stop"] }));
    let in_bulk = ("cancelBulkOrder", json!({ "symbols": ["EUR_JPY", "USD_JPY"] }));
    for (endpoint, cancel) in
        [("cancelOrders", json!({ "rootOrderIds": [1] })), by_client_id, in_bulk]
    {
        let desk = Guarded::new(FX).await;
        desk.hold("USD_JPY", "10000");
        let stop = json!({ "executionType": "STOP", "stopPrice": "140", "clientOrderId": "stop" });
        let stop = with(desk.market("SELL"), stop);
        desk.lists_the_next_order_late(15);
        desk.loses_the_next_reply();
        assert_eq!(outcome(&desk.write("closeOrder", &stop).await), "unknown");
        wait(30).await;

        desk.lands(endpoint, &cancel).await;
        desk.lands("closeOrder", &stop).await;
        let statuses = Vec::from_iter(desk.orders().iter().map(|order| order.status));
        assert_eq!(statuses, [OrderStatus::Cancelled, OrderStatus::Open], "{cancel}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bulk_cancel_that_spared_an_unknown_order_does_not_let_it_go_twice() {
    let of_other_symbols = json!({ "symbols": ["EUR_JPY", "GBP_JPY"] });
    let of_closes = json!({ "symbols": ["USD_JPY"], "settleType": "CLOSE" });
    for cancel in [of_other_symbols, of_closes] {
        let desk = Guarded::new(FX).await;
        desk.lists_the_next_order_late(15);
        desk.loses_the_next_reply();
        assert_eq!(outcome(&desk.write("order", &desk.resting()).await), "unknown");
        wait(30).await;

        desk.lands("cancelBulkOrder", &cancel).await;
        assert_eq!(outcome(&desk.lands("order", &desk.resting()).await), "replayed", "{cancel}");
        assert_eq!(desk.orders().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn in_safe_state_a_spot_sale_passes_and_a_leveraged_one_does_not() {
    let desk = Guarded::new(CRYPTO).await;
    desk.hold("BTC", "0.01");
    desk.hold("BTC_JPY", "0.01");
    desk.broker.halt("a test").await.unwrap();

    assert_eq!(outcome(&desk.write("order", &desk.market("SELL")).await), "refused");
    desk.lands("order", &with(desk.market("SELL"), json!({ "symbol": "BTC" }))).await;
    desk.lands("closeBulkOrder", &desk.market("SELL")).await;
    assert_eq!(desk.gmo.counts().writes, 2);
    assert!(desk.gmo.venue(|venue| venue.holdings().is_empty()));
}

#[tokio::test(start_paused = true)]
async fn in_safe_state_a_speed_order_passes_only_to_reduce_a_position() {
    let desk = Guarded::new(FX).await;
    desk.hold("USD_JPY", "10000");
    desk.broker.halt("a test").await.unwrap();
    let speed = |side, size| json!({ "symbol": "USD_JPY", "side": side, "size": size });

    let hedge = with(speed("SELL", "10000"), json!({ "isHedgeable": true }));
    for entry in [speed("BUY", "10000"), speed("SELL", "20000"), hedge] {
        assert_eq!(outcome(&desk.write("speedOrder", &entry).await), "refused", "{entry}");
    }
    desk.lands("speedOrder", &speed("SELL", "10000")).await;
    assert!(desk.gmo.venue(|venue| venue.holdings().is_empty()));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_in_gmos_own_shape() {
    let desk = Guarded::new(FX).await;
    desk.broker.halt("a test").await.unwrap();
    let reply = desk.refuses_an_entry().await;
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
        let desk = Guarded::new(kind).await;
        let mut every = interval(Duration::from_secs(3));
        for id in 1..=40 {
            every.tick().await;
            desk.lands("order", &desk.resting()).await;
            let (endpoint, cancel) = desk.cancel_of(id);
            desk.lands(endpoint, &cancel).await;
        }
        let cancelled =
            desk.orders().into_iter().filter(|order| order.status == OrderStatus::Cancelled);
        assert_eq!((cancelled.count(), desk.gmo.counts().writes), (40, 80));
        assert_eq!(desk.told(), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn on_fx_a_cancel_and_a_close_go_ahead_of_waiting_entries() {
    let desk = Guarded::new(FX).await;
    desk.hold("USD_JPY", "10000");
    desk.lands("order", &desk.resting()).await;

    let entry = async |symbol| {
        desk.write("order", &with(desk.market("BUY"), json!({ "symbol": symbol }))).await
    };
    let a_moment_later = async |(endpoint, fields)| {
        sleep(Duration::from_millis(100)).await;
        desk.lands(endpoint, &fields).await
    };
    let (first, second, ..) = tokio::join!(
        entry("EUR_JPY"),
        entry("GBP_JPY"),
        a_moment_later(desk.cancel_of(1)),
        a_moment_later(("closeOrder", desk.market("SELL"))),
    );

    let mut next = Vec::from_iter(desk.posts().into_iter().skip(1).take(2).map(|post| post.0));
    next.sort();
    assert_eq!(next, ["cancelOrders", "closeOrder"]);
    // An entry whose turn came too late was not sent, and its bot knows.
    let landed = [first, second].iter().filter(|reply| outcome(reply) != "refused").count();
    wait(60).await;
    assert_eq!((desk.posts().len(), desk.orders().len()), (3 + landed, 2 + landed));
}

#[tokio::test(start_paused = true)]
async fn on_fx_a_protective_order_right_after_its_entry_waits_for_its_slot() {
    let desk = Guarded::new(FX).await;
    desk.lands("order", &desk.market("BUY")).await;
    let oco = json!({ "executionType": "OCO", "limitPrice": "152", "stopPrice": "148" });
    desk.lands("closeOrder", &with(desk.market("SELL"), oco)).await;

    let orders = desk.orders();
    assert!(
        orders[1].placed_at.duration_since(orders[0].placed_at) >= SignedDuration::from_secs(1)
    );
    assert_eq!((orders.len(), desk.gmo.counts().writes), (3, 2), "no try was turned away");
}
