//! The search for writes whose replies were lost.

use http::StatusCode;
use mamori_core::transport::{Transport, Verbatim};
use mamori_core::{Cause, ClientId, Lost, OrderStatus, Receipt, Route, Stamp};
use mamori_testkit::{Canned, Mishap, Script, Target};
use serde_json::{Value, json};

use crate::rig::{CRYPTO, FX, Rig, body, wait, with};

/// A write as the journal would hold it, with our id if it wants one.
fn journal(rig: &Rig, endpoint: &str, fields: &Value) -> Lost {
    let Route::Write(_, intent) = rig.port().route(&rig.post(endpoint, fields)) else {
        panic!("not a write")
    };
    let client_id = match &intent.client_id {
        ClientId::Wanted => Some(rig.context.random.id(rig.gmo.now())),
        ClientId::Own(id) => Some(id.clone()),
        ClientId::Unavailable => None,
    };
    Lost::new(*intent, client_id, rig.gmo.now()..=rig.gmo.now())
}

/// Sends a write, and gives its journal entry with the receipt that was then "lost".
async fn send(rig: &Rig, endpoint: &str, fields: &Value) -> (Lost, Receipt) {
    let lost = journal(rig, endpoint, fields);
    let client_id = lost.client_id.clone().filter(|_| lost.intent.client_id == ClientId::Wanted);
    let stamp = Stamp { client_id, ..Stamp::default() };
    (lost, rig.port().submit(&rig.post(endpoint, fields), &stamp).await.unwrap())
}

async fn ids(rig: &Rig, lost: &Lost) -> Vec<String> {
    rig.api().find(lost).await.unwrap().into_iter().filter_map(|found| found.order_id).collect()
}

/// The write is found only once it has been sent, and then with the very reply that was lost.
async fn check(rig: &Rig, endpoint: &str, fields: Value) {
    assert_eq!(
        rig.api().find(&journal(rig, endpoint, &fields)).await,
        Ok(Vec::new()),
        "{endpoint}"
    );
    let (lost, receipt) = send(rig, endpoint, &fields).await;
    let found = rig.api().find(&lost).await.unwrap();
    let essence = |receipt: &Receipt| (receipt.order_id.clone(), body(&receipt.reply));
    assert_eq!(Vec::from_iter(found.iter().map(essence)), [essence(&receipt)], "{endpoint}");
}

#[tokio::test(start_paused = true)]
async fn every_crypto_write_that_leaves_a_trace_is_found_with_its_reply() {
    let rig = Rig::unlimited(CRYPTO);
    check(&rig, "order", rig.resting()).await;
    check(&rig, "order", rig.resting()).await;
    check(&rig, "changeOrder", json!({ "orderId": 1, "price": "101", "losscutPrice": "90" })).await;
    check(&rig, "cancelOrder", json!({ "orderId": 1 })).await;
    check(&rig, "cancelOrders", json!({ "orderIds": [2] })).await;
    check(&rig, "order", with(rig.market("BUY"), json!({ "size": "0.02" }))).await;
    check(&rig, "closeBulkOrder", rig.market("SELL")).await;
    let position = json!({ "size": null, "settlePosition": [{ "positionId": 1, "size": "0.01" }] });
    check(&rig, "closeOrder", with(rig.market("SELL"), position)).await;
    check(&rig, "order", with(rig.market("BUY"), json!({ "symbol": "BTC", "clientOrderId": "a" })))
        .await;
    check(
        &rig,
        "order",
        with(rig.market("SELL"), json!({ "symbol": "BTC", "clientOrderId": "b" })),
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn every_fx_write_that_leaves_a_trace_is_found_with_its_reply() {
    let rig = Rig::unlimited(FX);
    check(&rig, "order", with(rig.resting(), json!({ "clientOrderId": "mine" }))).await;
    check(&rig, "changeOrder", json!({ "orderId": 1, "price": "101" })).await;
    check(&rig, "changeOrder", json!({ "clientOrderId": "mine", "price": "102" })).await;
    check(&rig, "cancelOrders", json!({ "rootOrderIds": [1] })).await;

    let entry = json!({
        "symbol": "USD_JPY", "firstSide": "BUY", "firstExecutionType": "LIMIT",
        "firstSize": "10000", "firstPrice": "149", "secondSize": "10000",
    });
    let exits = json!({ "secondLimitPrice": "152", "secondStopPrice": "147" });
    check(&rig, "ifoOrder", with(entry.clone(), exits)).await;
    check(&rig, "changeIfoOrder", json!({ "rootOrderId": 2, "secondStopPrice": "148" })).await;
    check(&rig, "cancelOrders", json!({ "rootOrderIds": [2] })).await;
    check(
        &rig,
        "ifdOrder",
        with(entry, json!({ "secondExecutionType": "STOP", "secondPrice": "147" })),
    )
    .await;

    check(&rig, "order", with(rig.market("BUY"), json!({ "size": "25000" }))).await;
    check(&rig, "closeOrder", rig.market("SELL")).await;
    check(&rig, "speedOrder", json!({ "symbol": "USD_JPY", "side": "SELL", "size": "20000" }))
        .await;
    let oco =
        json!({ "size": "5000", "executionType": "OCO", "limitPrice": "147", "stopPrice": "152" });
    check(&rig, "closeOrder", with(rig.market("BUY"), oco)).await;
}

#[tokio::test(start_paused = true)]
async fn an_oco_whose_second_leg_filled_is_found_filled_under_its_root() {
    let rig = Rig::unlimited(FX);
    rig.hold("USD_JPY", "10000");
    let oco = json!({ "executionType": "OCO", "limitPrice": "152", "stopPrice": "147" });
    let (lost, _) = send(&rig, "closeOrder", &with(rig.market("SELL"), oco)).await;
    rig.gmo.venue(|venue| venue.set_price("USD_JPY", 146.into())).unwrap();

    let found = rig.api().find(&lost).await.unwrap().remove(0);
    assert_eq!((found.order_id.as_deref(), found.status), (Some("1"), OrderStatus::Filled));
}

#[tokio::test(start_paused = true)]
async fn crypto_finds_an_order_that_expired_at_once() {
    let rig = Rig::unlimited(CRYPTO);
    let (lost, _) =
        send(&rig, "order", &with(rig.resting(), json!({ "timeInForce": "FOK" }))).await;
    assert_eq!(rig.api().find(&lost).await.unwrap()[0].status, OrderStatus::Expired);
}

#[tokio::test(start_paused = true)]
async fn an_earlier_order_with_the_bots_own_id_is_not_the_lost_one() {
    // Crypto refuses an id that it has seen, so there the lost order cannot exist.
    for (kind, expected) in [(CRYPTO, Err(Cause::DuplicateId)), (FX, Ok(Vec::new()))] {
        let rig = Rig::unlimited(kind);
        let search = async |order| {
            rig.api().find(&journal(&rig, "order", order)).await.map_err(|fault| fault.cause)
        };
        let order = with(rig.market("BUY"), json!({ "clientOrderId": "daily" }));
        send(&rig, "order", &order).await;
        let other_side = with(order.clone(), json!({ "side": "SELL" }));
        assert_eq!(search(&other_side).await, expected);
        wait(10).await;
        assert_eq!(search(&order).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn without_an_id_every_recent_order_on_the_same_terms_is_a_candidate() {
    for kind in [CRYPTO, FX] {
        let rig = Rig::unlimited(kind);
        let order = with(rig.market("BUY"), json!({ "clientOrderId": null }));
        send(&rig, "order", &order).await;
        wait(10).await;
        let (lost, _) = send(&rig, "order", &order).await;
        send(&rig, "order", &with(order.clone(), json!({ "size": "1" }))).await;
        send(&rig, "order", &with(rig.resting(), json!({ "clientOrderId": null }))).await;
        send(&rig, "order", &rig.market("BUY")).await;
        assert_eq!(ids(&rig, &lost).await, ["2"]);

        send(&rig, "order", &order).await;
        assert_eq!(ids(&rig, &lost).await, ["2", "6"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_search_that_could_not_read_everything_is_not_empty() {
    let rig = Rig::unlimited(FX);
    let (lost, _) = send(&rig, "order", &rig.market("BUY")).await;
    rig.gmo.inject(
        Script::new(Mishap::RateLimit).on(Target::Endpoint("latestExecutions".into())).times(1),
    );
    assert_eq!(rig.api().find(&lost).await.unwrap_err().cause, Cause::RateLimited);

    for _ in 0..100 {
        rig.gmo.send(rig.post("order", &rig.market("BUY"))).await.unwrap();
    }
    assert_eq!(rig.api().find(&lost).await.unwrap_err().cause, Cause::StaleData, "100 later fills");
    wait(25 * 3600).await;
    assert_eq!(rig.api().find(&lost).await.unwrap_err().cause, Cause::StaleData, "a day later");
}

#[tokio::test(start_paused = true)]
async fn a_fill_whose_order_is_not_listed_yet_is_not_nothing() {
    let rig = Rig::new(FX);
    let lost = journal(&rig, "order", &rig.market("BUY"));
    let fill = json!({
        "executionId": 1, "orderId": 1, "clientOrderId": lost.client_id, "timestamp": lost.sent.start(),
    });
    let list =
        |rows| Verbatim::json(StatusCode::OK, &json!({ "status": 0, "data": { "list": rows } }));
    let gmo = Canned::new([json!([]), json!([fill]), json!([])].map(list));
    let adapter = rig.plugin.adapter("127.0.0.1:1", &gmo.context()).unwrap();
    assert_eq!(adapter.api.find(&lost).await.unwrap_err().cause, Cause::StaleData);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_leaves_no_trace_is_not_reported_missing() {
    for (kind, endpoint, fields) in [
        (CRYPTO, "account/transfer", json!({ "amount": "1", "transferType": "DEPOSIT" })),
        (CRYPTO, "changeLosscutPrice", json!({ "positionId": 1, "losscutPrice": "1" })),
        (CRYPTO, "cancelBulkOrder", json!({ "symbols": ["BTC"] })),
        (FX, "cancelOrders", json!({ "clientOrderIds": ["mine"] })),
    ] {
        let rig = Rig::new(kind);
        let fault = rig.api().find(&journal(&rig, endpoint, &fields)).await.unwrap_err();
        assert_eq!(fault.cause, Cause::Unsupported, "{endpoint}");
    }
}

#[tokio::test(start_paused = true)]
async fn fields_that_an_order_does_not_use_do_not_hide_it_from_the_search() {
    let crypto = Rig::unlimited(CRYPTO);
    send(&crypto, "order", &with(crypto.market("BUY"), json!({ "size": "0.02" }))).await;
    let close = json!({
        "clientOrderId": "a", "size": "0.02", "settlePosition": [{ "positionId": 1, "size": "0.01" }],
    });
    check(&crypto, "closeOrder", with(crypto.market("SELL"), close)).await;

    let fx = Rig::unlimited(FX);
    let stop = json!({
        "clientOrderId": "b", "executionType": "STOP", "stopPrice": "140", "limitPrice": "160",
    });
    check(&fx, "order", with(fx.market("SELL"), stop)).await;
    let bracket = json!({
        "clientOrderId": "c", "price": "1",
        "firstSide": "BUY", "firstExecutionType": "LIMIT", "firstSize": "20000", "firstPrice": "140",
        "secondExecutionType": "LIMIT", "secondSize": "20000", "secondPrice": "160",
    });
    check(&fx, "ifdOrder", with(fx.market("SELL"), bracket)).await;
}

#[tokio::test(start_paused = true)]
async fn an_order_that_is_rejected_for_its_last_leg_leaves_no_other_behind() {
    let rig = Rig::unlimited(FX);
    let bracket = json!({
        "symbol": "USD_JPY", "firstSide": "BUY", "firstExecutionType": "LIMIT",
        "firstSize": "10000", "firstPrice": "140", "secondSize": "10000",
        "secondLimitPrice": "160", "secondStopPrice": "79228162514264337593543950335",
    });
    let fault = rig.port().submit(&rig.post("ifoOrder", &bracket), &Stamp::default()).await;
    assert_eq!((fault.unwrap_err().cause, rig.orders()), (Cause::Rejected, Vec::new()));
}
