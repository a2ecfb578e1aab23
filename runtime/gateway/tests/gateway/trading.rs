//! Quotes and orders through the unified API.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use mamori_core::settings::Mode;
use mamori_core::store::MemoryStore;
use serde_json::json;

use crate::rig::{Rig, TOKEN, entry};

#[tokio::test]
async fn reads_give_decimals_as_strings_and_a_symbol_may_hold_a_slash() {
    let rig = Rig::start().await;
    let quote = rig.api("GET /v1/brokers/a/quotes/BTC/USD").json().await;
    assert_eq!((&quote["bid"], &quote["ask"]), (&json!("100.5"), &json!(null)));
    assert_eq!((&quote["source"], &quote["tradable"]), (&json!("a"), &json!(true)));
    rig.api("GET /v1/brokers/a/quotes/BTC%2FUSD").json().await;
    assert_eq!(rig.api("GET /v1/brokers/a/balance").json().await["buying_power"], "7");
    assert_eq!(rig.api("GET /v1/brokers/a/positions").json().await[0]["quantity"], "3");
    assert_eq!(rig.api("GET /v1/brokers/a/orders").json().await, json!([]));

    let calls = ["quote BTC/USD", "quote BTC/USD", "balance", "positions", "orders"];
    assert_eq!(rig.fake.received(), calls);
}

#[tokio::test]
async fn a_failed_read_is_a_502_and_then_a_refusal() {
    let rig = Rig::start().await;
    rig.fake.down.store(true, SeqCst);
    let read = || rig.api("GET /v1/brokers/a/positions").send();
    for _ in 0..5 {
        assert_eq!(read().await.is_problem(502, "unreachable").outcome(), Some("failed"));
    }
    assert_eq!(read().await.is_problem(503, "circuit is open").outcome(), Some("refused"));
    let entry = rig.buy("k", "X").send().await;
    assert_eq!(entry.is_problem(403, "entries are paused").outcome(), Some("refused"));
    assert_eq!(rig.fake.received(), ["positions"; 5]);
}

#[tokio::test]
async fn a_quantity_that_is_a_json_number_keeps_its_digits() {
    let rig = Rig::start().await;
    let digits = "238038562.123456789";
    let order = entry("X").to_string().replace(r#""1""#, digits);
    rig.api("POST /v1/brokers/a/orders").header("idempotency-key", "k").body(order).json().await;
    assert_eq!(rig.fake.received(), [format!("buy {digits} X")]);
}

#[tokio::test]
async fn a_key_places_one_order() {
    let rig = Rig::start().await;
    let (first, again) = (rig.buy("k", "X").send().await, rig.buy("k", " X ").send().await);
    assert_eq!((first.status, first.outcome()), (200, None));
    assert_eq!((again.status, again.outcome()), (200, Some("replayed")));
    assert_eq!((&first.json()["id"], &again.json()["id"]), (&json!("order-1"), &json!("order-1")));

    let other = rig.buy("k", "Y").send().await;
    assert_eq!(other.is_problem(409, "Key").json()["journal_id"], first.json()["journal_id"]);

    let cancel = rig.api("DELETE /v1/brokers/a/orders/order-1").header("idempotency-key", "k");
    assert_eq!(cancel.json().await["id"], "order-1");
    assert_eq!(rig.fake.received(), ["buy 1 X", "cancel order-1"]);
}

#[tokio::test]
async fn an_unknown_order_is_a_500_that_invites_no_retry() {
    let rig = Rig::start().await;
    let got = rig.lose_an_order("k").await;
    got.is_problem(500, "may be live");
    assert_eq!((got.outcome(), got.header("retry-after")), (Some("unknown"), None));

    let mut larger = entry("lost");
    larger["quantity"] = json!("2");
    let next = rig.buy("another", "lost").body(larger).send().await;
    assert_eq!(next.is_problem(403, "unsettled").json()["journal_id"], got.json()["journal_id"]);
    assert_eq!(rig.fake.received(), ["buy 1 lost"]);
}

#[tokio::test]
async fn a_lost_reply_is_unknown_in_observe_mode_too() {
    let rig = Rig::with(Mode::Observe, Arc::new(MemoryStore::default())).await;
    let got = rig.buy("k", "lost").send().await;
    assert_eq!((got.status, got.outcome()), (500, Some("unknown")));
}

#[tokio::test]
async fn a_rejection_is_a_422_with_the_brokers_code() {
    let rig = Rig::start().await;
    for call in [rig.buy("k", "bad"), rig.api("GET /v1/brokers/a/quotes/bad")] {
        let got = call.send().await;
        assert_eq!(got.is_problem(422, "no such symbol").outcome(), Some("rejected"));
        assert_eq!(got.json()["code"], "E42");
    }
}

#[tokio::test]
async fn a_bad_request_says_what_is_wrong_and_reaches_no_broker() {
    let rig = Rig::start().await;
    let with = |field: &str, value| {
        let mut order = entry("X");
        order[field] = value;
        rig.buy("k", "X").body(order)
    };
    let deep = format!(r#"{{"options":{{"x":{}"#, "[".repeat(5000));
    for (call, status, words) in [
        (rig.api("POST /v1/brokers/a/orders").body(entry("X")), 400, "Idempotency-Key"),
        (rig.buy("", "X"), 400, "Idempotency-Key"),
        (rig.buy("k", "X").body("{"), 400, "JSON"),
        (rig.buy("k", "X").body(""), 400, "missing field"),
        (rig.buy("k", "X").body(deep), 400, "recursion limit"),
        (rig.buy("k", "X").body(" ".repeat(70_000)), 413, "64 KiB"),
        (rig.buy("k", "X\r\nY"), 400, "`symbol`"),
        (rig.buy("k", &"X".repeat(129)), 400, "`symbol`"),
        (with("qty", json!("1")), 400, "unknown field `qty`"),
        (with("side", json!("long")), 400, "`buy` or `sell`"),
        (with("side", json!(TOKEN)), 400, "[secret]"),
        (with("quantity", json!("-1")), 400, "above zero"),
        (with("quantity", json!("1e99")), 400, "quantity"),
        (with("type", json!("limit")), 400, "limit_price"),
        (rig.api("GET /v1/brokers/a/quotes/%FF"), 400, "UTF-8"),
        (rig.api("DELETE /v1/brokers/a/orders/%20"), 400, "id"),
        (rig.api("DELETE /v1/brokers/a/orders/"), 404, "no such path"),
        (rig.api("DELETE /v1/brokers/a/orders"), 405, "DELETE"),
        (rig.api("GET /v1/brokers/c/balance"), 404, r#"["a", "b"]"#),
        (rig.api("GET /v2"), 404, "/openapi.json"),
        (rig.api("POST /healthz"), 405, "POST"),
    ] {
        call.send().await.is_problem(status, words);
    }
    assert!(rig.fake.received().is_empty());
    assert_eq!(rig.api("GET /v1/halt").send().await.header("allow"), Some("POST"));
}
