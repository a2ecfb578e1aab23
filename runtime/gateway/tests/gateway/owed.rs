//! Orders whose caller never got the answer.

use std::sync::Arc;

use jiff::SignedDuration;
use mamori_core::settings::Mode;
use mamori_core::store::MemoryStore;
use mamori_gateway::wire::{JournalEntry, Status};
use serde_json::json;

use crate::client::Call;
use crate::rig::{Rig, entry, skip, until};

async fn unresolved(rig: &Rig) -> Vec<JournalEntry> {
    serde_json::from_value::<Status>(rig.api("GET /v1/status").json().await).unwrap().unresolved
}

/// `bot` buys one under the key `first` and hangs up. Then the broker accepts it.
async fn rig_that_owes_an_order() -> Rig {
    let rig = Rig::start().await;
    let caller = tokio::spawn(buy(&rig, "bot", "first", 1).send());
    until(|| !rig.fake.received().is_empty()).await;
    caller.abort();
    until(|| rig.a.status().unknown_orders == 1).await;
    rig.fake.gate.add_permits(9);
    until(|| rig.a.status().unknown_orders == 0).await;
    rig
}

fn buy(rig: &Rig, service: &str, key: &str, quantity: u8) -> Call {
    let mut order = entry("held");
    order["quantity"] = json!(quantity.to_string());
    rig.buy(key, "held").body(order).header("x-mamori-service", service)
}

#[tokio::test]
async fn an_owed_order_is_listed_with_whom_it_blocks_until_it_is_released() {
    let rig = rig_that_owes_an_order().await;
    assert_eq!(unresolved(&rig).await, [], "its bot has 30 s to ask again");
    skip(31).await;
    let [order] = &unresolved(&rig).await[..] else { panic!("one order is owed") };
    let owed = order.owed.as_ref().unwrap();
    assert_eq!((&*order.state, &*owed.whom), ("accepted", "bot and unnamed callers"));
    let lasts = owed.until.unwrap().duration_since(order.since);
    assert!(owed.blocks && (lasts - SignedDuration::from_mins(5)).abs().as_secs() == 0, "{owed:?}");

    buy(&rig, "bot", "more", 2).send().await.is_problem(403, &order.id);
    buy(&rig, "other", "its own", 3).json().await;

    let released = rig.api("POST /v1/journal/order-1/release").json().await;
    assert_eq!((&released["id"], &released["owed"]), (&json!(order.id), &json!(null)));
    assert_eq!(unresolved(&rig).await, []);
    rig.api("POST /v1/journal/first/release").send().await.is_problem(409, "release");
    assert_eq!(buy(&rig, "bot", "again", 1).json().await["outcome"], "answered");
    assert_eq!(rig.fake.received(), ["buy 1 held", "buy 3 held", "buy 1 held"]);
}

#[tokio::test]
async fn after_replay_for_it_blocks_nothing_and_still_answers_the_same_order() {
    let rig = rig_that_owes_an_order().await;
    skip(301).await;
    let [order] = &unresolved(&rig).await[..] else { panic!("one order is owed") };
    assert!(!order.owed.as_ref().unwrap().blocks);

    assert_eq!(buy(&rig, "bot", "late", 1).json().await["outcome"], "replayed");
    assert_eq!(rig.fake.received(), ["buy 1 held"]);
}

#[tokio::test]
async fn a_retry_under_a_new_key_is_journalled_as_a_repeat_of_the_first() {
    let rig = rig_that_owes_an_order().await;
    let retry = buy(&rig, "bot", "second", 1).json().await;
    assert_eq!((&retry["id"], &retry["outcome"]), (&json!("order-1"), &json!("replayed")));

    let first = rig.api("GET /v1/journal/first").json().await;
    let repeats = rig.api("GET /v1/journal?state=repeated").json().await;
    assert_eq!((&repeats[0]["key"], &repeats[0]["repeat_of"]), (&json!("second"), &first["id"]));
    assert_eq!(rig.api("GET /v1/journal/order-1").json().await["id"], first["id"]);
    assert_eq!(buy(&rig, "bot", "second", 1).json().await["id"], "order-1");
    assert_eq!(rig.fake.received(), ["buy 1 held"]);
}

#[tokio::test]
async fn an_order_that_was_answered_has_nothing_to_release() {
    let rig = Rig::start().await;
    rig.buy("k", "X").json().await;
    rig.api("POST /v1/journal/k/release").send().await.is_problem(409, "release");
    rig.api("POST /v1/journal/nothing/release").send().await.is_problem(404, "mamori orders");
}

#[tokio::test]
async fn in_observe_mode_no_order_is_said_to_block() {
    let rig = Rig::with(Mode::Observe, Arc::new(MemoryStore::default())).await;
    let caller = tokio::spawn(buy(&rig, "bot", "missed", 1).send());
    until(|| !rig.fake.received().is_empty()).await;
    caller.abort();
    rig.settle().await;
    rig.fake.gate.add_permits(1);
    rig.buy("unknown", "lost").send().await;
    skip(31).await;

    let [order] = &unresolved(&rig).await[..] else { panic!("only the lost one is listed") };
    assert_eq!((order.terms.symbol.as_deref(), &order.owed), (Some("lost"), &None));
}
