//! Writes that end in doubt, and a bot's retries of them, counted at GMO.

use std::time::Duration;

use mamori_core::OrderStatus;
use mamori_core::clock::between;
use mamori_testkit::{Mishap, Script, Target};
use serde_json::{Value, json};

use crate::guarded::{Guarded, outcome};
use crate::rig::{CRYPTO, FX, Rig, body, number, wait, with};

/// A guard that has read a holding of one unit, and each request that closes all of it.
async fn whole_closes() -> Vec<(Guarded, &'static str, Value)> {
    let named = json!({ "size": null, "settlePosition": [{ "positionId": 1, "size": "1" }] });
    let mut closes = Vec::new();
    for (kind, symbol, endpoint, fields) in [
        (CRYPTO, "BTC", "order", json!({})),
        (CRYPTO, "BTC_JPY", "closeBulkOrder", json!({})),
        (CRYPTO, "BTC_JPY", "closeOrder", named.clone()),
        (FX, "USD_JPY", "closeOrder", json!({})),
        (FX, "USD_JPY", "closeOrder", named),
    ] {
        let rig = Rig::new(kind);
        rig.hold(symbol, "1");
        let sale = with(rig.market("SELL"), json!({ "symbol": symbol, "size": "1" }));
        closes.push((Guarded::with_settings(rig, "").await, endpoint, with(sale, fields)));
    }
    wait(5).await;
    closes
}

fn is_flat(guard: &Guarded) -> bool {
    guard.gmo.venue(|venue| venue.holdings().is_empty())
}

#[tokio::test(start_paused = true)]
async fn a_whole_close_that_was_not_taken_is_done_within_a_second() {
    for mishap in [Mishap::ErrorPage(503), Mishap::ServerError(503), Mishap::Reset] {
        for (guard, endpoint, close) in whole_closes().await {
            guard.gmo.inject(Script::new(mishap).on(Target::Writes).times(1));
            let began = guard.gmo.now();
            guard.lands(endpoint, &close).await;
            let took = between(began, guard.gmo.now());
            assert!(
                took < Duration::from_secs(1) && is_flat(&guard),
                "{mishap:?} {close} {took:?}"
            );
            assert_eq!((guard.posts().len(), guard.orders().len()), (2, 1));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_busy_server_a_whole_close_goes_as_soon_as_gmos_own_limit_allows() {
    // If FX counted the first POST, it takes no other for a second.
    for (counted, longest) in [(false, 999), (true, 1500)] {
        for (guard, endpoint, close) in whole_closes().await {
            guard.control("rate-limits", json!(counted));
            guard.control("fail-next-order", json!(626));
            let began = guard.gmo.now();
            guard.lands(endpoint, &close).await;
            let took = between(began, guard.gmo.now());
            assert!(took.as_millis() <= longest && is_flat(&guard), "{counted} {close} {took:?}");
            assert_eq!(guard.orders().len(), 1);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_whole_close_that_was_taken_is_given_to_its_bot_and_not_the_refusal_of_its_copy() {
    for (guard, endpoint, close) in whole_closes().await {
        guard.loses_the_next_reply();
        assert_eq!(outcome(&guard.lands(endpoint, &close).await), "recovered", "{close}");
        assert!(is_flat(&guard) && guard.orders().len() == 1, "{close}");
    }
}

#[tokio::test(start_paused = true)]
async fn on_fx_a_partial_close_is_held_for_the_listing_lag_and_then_sent() {
    let rig = Rig::new(FX);
    rig.hold("USD_JPY", "20000");
    let guard = Guarded::with_settings(rig, "").await;
    wait(5).await;
    guard.gmo.inject(Script::new(Mishap::ErrorPage(503)).on(Target::Writes).times(1));
    let (began, half) = (guard.gmo.now(), guard.market("SELL"));
    let first = tokio::time::timeout(Duration::from_secs(1), guard.write("closeOrder", &half));
    first.await.unwrap_err();

    guard.lands("closeOrder", &half).await;
    let took = between(began, guard.gmo.now()).as_secs();
    assert!((5..10).contains(&took), "{took} s");
    assert_eq!((guard.posts().len(), guard.position("USD_JPY")), (2, number("10000")));
}

#[tokio::test(start_paused = true)]
async fn on_fx_an_entry_that_is_stopped_at_its_slot_leaves_that_slot_to_an_exit() {
    let rig = Rig::new(FX);
    rig.hold("USD_JPY", "20000");
    let guard = Guarded::with_settings(rig, "").await;
    wait(5).await;
    let (buy, sale) = (guard.market("BUY"), guard.market("SELL"));
    guard.lands("closeOrder", &sale).await;
    let halt = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        guard.broker.halt("a test").await.unwrap();
    };
    tokio::join!(guard.write("order", &buy), halt);

    let began = guard.gmo.now();
    guard.lands("closeOrder", &sale).await;
    assert_eq!((guard.gmo.now(), guard.posts().len()), (began, 2));
}

#[tokio::test(start_paused = true)]
async fn on_fx_a_hold_ends_soon_after_its_search_was_refused_as_one_too_many() {
    let rig = Rig::new(FX);
    rig.hold("USD_JPY", "20000");
    let guard = Guarded::with_settings(rig, "").await;
    wait(5).await;
    guard.gmo.inject(Script::new(Mishap::ErrorPage(503)).on(Target::Writes).times(1));
    let (began, half) = (guard.gmo.now(), guard.market("SELL"));
    let first = tokio::time::timeout(Duration::from_secs(1), guard.write("closeOrder", &half));
    first.await.unwrap_err();

    let refuse = async {
        tokio::time::sleep(Duration::from_millis(3990)).await;
        let search = Target::Endpoint("activeOrders".into());
        guard.gmo.inject(Script::new(Mishap::RateLimit).on(search).times(1));
    };
    tokio::join!(guard.lands("closeOrder", &half), refuse);
    assert_eq!(between(began, guard.gmo.now()).as_secs(), 6);
}

/// A guard that has replayed the resting order `first` to its retry, `second`.
async fn after_a_replay(kind: &str) -> Guarded {
    let guard = Guarded::new(kind).await;
    let under = |id| with(guard.resting(), json!({ "clientOrderId": id }));
    guard.gmo.inject(Script::new(Mishap::Slow(Duration::from_secs(6))).on(Target::Writes).times(1));
    let first = under("first");
    tokio::time::timeout(Duration::from_secs(1), guard.write("order", &first)).await.unwrap_err();
    wait(7).await;
    assert_eq!(outcome(&guard.lands("order", &under("second")).await), "replayed");
    guard
}

#[tokio::test(start_paused = true)]
async fn on_crypto_a_replayed_retrys_own_id_finds_the_order() {
    let guard = after_a_replay(CRYPTO).await;
    let listed = body(&guard.ask(guard.get("orders?clientOrderId=other,second")).await);
    assert_eq!(listed["data"]["list"][0]["orderId"], 1, "{listed}");

    guard.gmo.venue(|venue| venue.set_price("BTC_JPY", 50.into())).unwrap();
    let fills = body(&guard.ask(guard.get("executions?clientOrderId=second")).await);
    assert_eq!((&fills["data"]["list"][0]["orderId"], guard.orders().len()), (&json!(1), 1));
}

#[tokio::test(start_paused = true)]
async fn on_fx_a_replayed_retrys_own_id_amends_and_cancels_the_order() {
    let guard = after_a_replay(FX).await;
    guard.lands("changeOrder", &json!({ "clientOrderId": "second", "price": "101" })).await;
    assert_eq!(guard.orders()[0].ticket.limit_price, Some(number("101")));

    guard.lands("cancelOrders", &json!({ "clientOrderIds": ["second"] })).await;
    let statuses = Vec::from_iter(guard.orders().iter().map(|order| order.status));
    assert_eq!(statuses, [OrderStatus::Cancelled]);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_was_taken_is_not_answered_with_its_copys_empty_success() {
    for (kind, cancel, cancelled) in [
        (CRYPTO, json!({ "orderIds": [1] }), "/data/success/0"),
        (FX, json!({ "rootOrderIds": [1] }), "/data/success/0/rootOrderId"),
    ] {
        let guard = Guarded::new(kind).await;
        guard.lands("order", &guard.resting()).await;
        guard.loses_the_next_reply();
        let reply = body(&guard.lands("cancelOrders", &cancel).await);
        assert_eq!(reply.pointer(cancelled), Some(&json!(1)), "{reply}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_has_read_its_position_closes_the_other_half() {
    for (kind, symbol, endpoint, read) in [
        (CRYPTO, "BTC", "order", "account/assets"),
        (CRYPTO, "BTC_JPY", "closeBulkOrder", "positionSummary"),
        (CRYPTO, "BTC_JPY", "closeBulkOrder", "openPositions?symbol=BTC_JPY"),
        (FX, "USD_JPY", "closeOrder", "positionSummary?symbol=USD_JPY"),
        (FX, "USD_JPY", "closeOrder", "openPositions"),
    ] {
        let rig = Rig::new(kind);
        rig.hold(symbol, "2");
        let guard = Guarded::with_settings(rig, "").await;
        let named = async |mut request: mamori_core::transport::Request| {
            request.headers_mut().insert("x-mamori-service", "bot".try_into().unwrap());
            guard.ask(request).await
        };
        let half = with(guard.market("SELL"), json!({ "symbol": symbol, "size": "1" }));
        wait(5).await;
        let slow = Mishap::Slow(Duration::from_secs(6));
        guard.gmo.inject(Script::new(slow).on(Target::Writes).times(1));
        let first = named(guard.post(endpoint, &half));
        tokio::time::timeout(Duration::from_secs(1), first).await.unwrap_err();
        wait(6).await;

        named(guard.get(read)).await;
        wait(11).await;
        assert_eq!(outcome(&named(guard.post(endpoint, &half)).await), "", "{read}");
        assert!(is_flat(&guard), "{read}");
    }
}

#[tokio::test(start_paused = true)]
async fn on_fx_a_stop_that_is_hidden_beyond_the_listing_lag_is_kept_single_by_its_id() {
    let guard = Guarded::new(FX).await;
    guard.hold("USD_JPY", "30000");
    let stop = with(guard.market("SELL"), json!({ "executionType": "STOP", "stopPrice": "140" }));
    guard.lists_the_next_order_late(35);
    guard.loses_the_next_reply();
    for _ in 0..2 {
        assert_eq!(outcome(&guard.write("closeOrder", &stop).await), "unknown");
    }
    wait(60).await;
    assert_eq!((guard.orders().len(), guard.broker.status().unknown_orders), (1, 0));
}
