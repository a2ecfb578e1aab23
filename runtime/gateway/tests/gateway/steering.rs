//! Status, the journal, halts, jobs and metrics.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use jiff::Timestamp;
use mamori_core::settings::Mode;
use mamori_core::status::Entries;
use mamori_core::store::{Claim, Claimed, Query, Row, Store, StoreError, Swap};
use mamori_core::{Caller, Effect, OrderRequest, Side, async_trait};
use mamori_gateway::wire::{JournalEntry, Status};
use serde_json::{Value, json};

use crate::client::call;
use crate::rig::{Rig, TOKEN, entry};

async fn status(rig: &Rig) -> Status {
    serde_json::from_value(rig.api("GET /v1/status").json().await).unwrap()
}

async fn keys(rig: &Rig, query: &str) -> Vec<String> {
    let list = rig.api(&format!("GET /v1/journal?{query}")).json().await;
    let entries: Vec<JournalEntry> = serde_json::from_value(list).unwrap();
    entries.into_iter().filter_map(|entry| entry.key).collect()
}

#[tokio::test]
async fn a_halt_stops_entries_and_not_exits_until_it_is_lifted() {
    let rig = Rig::start().await;
    let halt = json!({"broker": "a", "reason": format!("leaked {TOKEN}")});
    rig.api("POST /v1/halt").body(halt).json().await;
    let brokers = status(&rig).await.brokers;
    assert_eq!((brokers["a"].entries, brokers["b"].entries), (Entries::Blocked, Entries::Allowed));

    rig.buy("entry", "X").send().await.is_problem(403, "leaked [secret]");
    rig.api("GET /v1/brokers/a/positions").json().await;
    let exit = OrderRequest::market(Effect::Close, Side::Sell, "X", 3);
    rig.buy("exit", "X").body(json!(exit)).json().await;
    assert_eq!(rig.api("POST /v1/halt").json().await["brokers"]["b"]["entries"], "blocked");

    rig.api("POST /v1/resume").body(json!({"brokr": "b"})).send().await.is_problem(400, "brokr");
    rig.api("POST /v1/resume").body(json!({"broker": ""})).send().await.is_problem(404, "broker");
    assert!(rig.a.status().halted);
    rig.api("POST /v1/resume").json().await;
    rig.buy("entry", "X").json().await;
    assert_eq!(rig.fake.received(), ["positions", "sell 3 X", "buy 1 X"]);
}

#[tokio::test]
async fn a_halt_of_all_keeps_an_earlier_reason_and_a_failed_one_says_so() {
    let rig = Rig::start().await;
    for bad in [json!({"brokr": "a"}), json!({"service": " "}), json!({"reason": "two\nlines"})] {
        rig.api("POST /v1/halt").body(bad).send().await.is_problem(400, "nothing was halted");
    }
    assert!(!rig.a.status().halted);

    rig.api("POST /v1/halt").body(json!({"broker": "a", "reason": "earnings"})).json().await;
    let all = rig.api("POST /v1/halt").body(json!({"reason": "panic"})).json().await;
    assert!(all["brokers"]["b"]["reason"].as_str().unwrap().contains("panic"));
    rig.buy("entry", "X").send().await.is_problem(403, "earnings");
    assert!(!rig.fake.received().iter().any(|call| call.starts_with("buy")));
}

#[tokio::test]
async fn a_halt_names_the_brokers_that_it_cannot_stop() {
    let rig = Rig::with(Mode::Observe, Arc::<mamori_core::store::MemoryStore>::default()).await;
    assert_eq!(rig.api("POST /v1/halt").json().await["observing"], json!(["a", "b"]));
    rig.buy("entry", "X").json().await;
    assert!(rig.fake.received().iter().any(|call| call == "buy 1 X"));
}

#[tokio::test]
async fn an_unknown_order_is_listed_until_a_person_resolves_it() {
    let rig = Rig::start().await;
    let id = rig.lose_an_order("k").await.json()["journal_id"].clone();
    let [order] = &status(&rig).await.unresolved[..] else { panic!("one order is unresolved") };
    assert_eq!((json!(order.id), order.service.as_deref()), (id, Some("bot")));
    assert!(order.unsettled && !order.exit && order.state == "unknown");
    assert_eq!(order.reason.as_deref(), Some("disconnected: the line broke"));

    let resolve = |word: Value| rig.api("POST /v1/journal/k/resolve").body(word);
    resolve(json!({})).send().await.is_problem(400, "placed");
    resolve(json!({"placed": false, "order_id": "7"})).send().await.is_problem(400, "order_id");
    let settled = resolve(json!({"placed": true, "order_id": "7"})).json().await;
    assert_eq!((&settled["state"], &settled["known_by"]), (&json!("accepted"), &json!("hand")));
    resolve(json!({"placed": false})).send().await.is_problem(409, "accepted");

    assert_eq!(rig.buy("k", "lost").json().await["id"], "7");
    assert_eq!(status(&rig).await.unresolved, []);
    assert_eq!(rig.fake.received(), ["buy 1 lost"]);
}

#[tokio::test]
async fn an_entry_is_found_by_any_of_its_names_and_holds_no_reply() {
    let rig = Rig::start().await;
    let placed = rig.buy("mon/1", "X").json().await;
    for name in [placed["journal_id"].as_str().unwrap(), "mon%2F1", "order-1"] {
        let got = rig.api(&format!("GET /v1/journal/{name}")).send().await;
        assert_eq!(got.json()["id"], placed["journal_id"]);
        assert!(!got.text.contains("reply-bytes") && !got.text.contains("base64"));
    }
    rig.api("GET /v1/journal/nothing").send().await.is_problem(404, "mamori orders");

    let at_b = rig.api("POST /v1/brokers/b/orders").header("idempotency-key", "mon/1");
    at_b.body(entry("X")).json().await;
    rig.api("GET /v1/journal/mon%2F1").send().await.is_problem(409, "several");
}

#[tokio::test]
async fn a_search_by_state_looks_past_any_number_of_newer_orders() {
    let rig = Rig::start().await;
    rig.buy("old", "bad").send().await;
    for number in 0..450 {
        let order = OrderRequest::market(Effect::Open, Side::Buy, "X", 1);
        rig.a.place(&Caller::default().with_key(number.to_string()), order).await.unwrap();
    }

    assert_eq!(keys(&rig, "state=Rejected").await, ["old"]);
    assert_eq!(keys(&rig, "limit=2").await, ["449", "448"]);
    assert_eq!(keys(&rig, "limit=1000&broker=a").await.len(), 451);
    assert_eq!(keys(&rig, "").await.len(), 50);
    assert_eq!(keys(&rig, "broker=b").await, [""; 0]);
    assert_eq!(keys(&rig, "open=true").await, [""; 0]);
    for (query, words) in [("state=gone", "lapsed"), ("limit=1001", "1000"), ("limt=1", "limit")] {
        rig.api(&format!("GET /v1/journal?{query}")).send().await.is_problem(400, words);
    }
}

#[tokio::test]
async fn an_outage_shows_in_incidents_and_metrics_and_the_metrics_hold_nothing_private() {
    let rig = Rig::start().await;
    rig.fake.down.store(true, SeqCst);
    for number in 0..7 {
        let read = rig.api(&format!("GET /v1/brokers/a/quotes/PRIVATE{number}"));
        read.header("x-mamori-service", "private-bot").send().await;
    }
    rig.api("POST /v1/jobs/leaky/run?wait=true").json().await;

    let incidents = rig.api("GET /v1/incidents?since=2027-01-01T00:00:00Z&limit=5").json().await;
    assert_eq!(incidents[0]["services"]["named"], json!(["private-bot"]));
    rig.api("GET /v1/incidents?since=today").send().await.is_problem(400, "since");

    let metrics = call(rig.api_port, "GET /metrics").send().await.text;
    for line in [
        r#"mamori_calls_sent_total{broker="a",lane="quotes"} 5"#,
        r#"mamori_calls_refused_total{broker="a",lane="quotes"} 2"#,
        r#"mamori_call_duration_seconds_bucket{broker="a",lane="quotes",le="+Inf"} 5"#,
        r#"mamori_breaker_state{broker="a",lane="quotes",state="open"} 1"#,
        r#"mamori_entries_blocked{broker="a"} 1"#,
        r#"mamori_entries_blocked{broker="b"} 0"#,
        r#"mamori_outbox_depth{notifier="ops"} 0"#,
        r#"mamori_job_runs_total{name="leaky",result="failed"} 1"#,
        r#"mamori_job_running{name="odd \"job\"\\\n"} 0"#,
    ] {
        assert!(metrics.lines().any(|one| one == line), "{line} is not in:\n{metrics}");
    }
    assert!(metrics.lines().all(|line| line.starts_with("mamori_") || line.starts_with("# ")));
    assert!(!metrics.to_lowercase().contains("private"));
    assert_eq!(call(rig.api_port, "GET /healthz").json().await, json!({"status": "ok"}));
}

#[tokio::test]
async fn a_job_runs_on_request_but_not_twice_at_once() {
    let rig = Rig::start().await;
    let run = rig.api("POST /v1/jobs/leaky/run?wait=true").json().await;
    assert_eq!(run["result"], json!({"kind": "failed", "reason": "bad key [secret]"}));
    assert_eq!(rig.api("GET /v1/jobs").json().await[0]["last"], run);
    assert_eq!(rig.api("GET /v1/jobs/leaky/log").json().await, json!({"text": null}));

    let endless = "POST /v1/jobs/odd%20%22job%22%5C%0A/run";
    assert_eq!(rig.api(endless).send().await.status, 202);
    rig.api(endless).send().await.is_problem(409, "running already");
    rig.api("GET /v1/jobs/..%2Ftoken/log").send().await.is_problem(404, "no job");
}

struct FullDisk;

fn full<T>() -> Result<T, StoreError> {
    Err(StoreError(format!("the disk is full at {TOKEN}")))
}

#[async_trait]
impl Store for FullDisk {
    async fn claim(&self, _: Claim) -> Result<Claimed, StoreError> {
        full()
    }

    async fn put(&self, _: Vec<Row>) -> Result<(), StoreError> {
        full()
    }

    async fn swap(&self, _: Vec<Swap>) -> Result<Vec<Row>, StoreError> {
        full()
    }

    async fn list(&self, _: &str, _: Query) -> Result<Vec<Row>, StoreError> {
        full()
    }

    async fn prune(&self, _: Timestamp) -> Result<u64, StoreError> {
        full()
    }

    async fn kinds(&self) -> Result<Vec<String>, StoreError> {
        full()
    }
}

#[tokio::test]
async fn without_its_store_the_daemon_says_so_and_can_still_be_halted() {
    let rig = Rig::with(Mode::Guard, Arc::new(FullDisk)).await;
    let trouble = "the disk is full at [secret]";
    assert_eq!(status(&rig).await.journal_error.as_deref(), Some(trouble));
    assert_eq!(call(rig.api_port, "GET /healthz").json().await, json!({"status": "degraded"}));
    rig.api("GET /v1/journal/k").send().await.is_problem(503, trouble);

    let halted = rig.api("POST /v1/halt").json().await;
    assert_eq!((&halted["unsaved"], rig.a.status().halted), (&json!(trouble), true));
}

#[tokio::test]
async fn errors_of_the_store_and_of_jobs_are_in_japanese_for_who_asks() {
    let rig = Rig::with(Mode::Guard, Arc::new(FullDisk)).await;
    let in_japanese = |line: &str| rig.api(line).header("accept-language", "ja");
    rig.api("POST /v1/jobs/leaky/run?wait=true").json().await;
    let (quoted, reason) = ("「the disk is full at [secret]」", "「bad key [secret]」");
    let status = in_japanese("GET /v1/status").json().await;
    assert_eq!(status["journal_error"], quoted);
    assert_eq!(status["jobs"][0]["last"]["result"]["reason"], reason);
    assert_eq!(in_japanese("POST /v1/halt").json().await["unsaved"], quoted);
    in_japanese("GET /v1/journal/k").send().await.is_problem(503, "注文の記録を読み込めません。");
    in_japanese("GET /v1/jobs/none/runs").send().await.is_problem(404, "というジョブはありません");
}
