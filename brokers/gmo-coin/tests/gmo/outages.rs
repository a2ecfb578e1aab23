//! Maintenance, the weekend and permissions: what is paused, and who is told.

use jiff::Timestamp;
use mamori_core::clock::between;
use mamori_core::{Caller, OrderStatus};
use serde_json::json;

use crate::guarded::Guarded;
use crate::rig::{CRYPTO, FX, Rig, body, code, wait};

const NOTHING: [&str; 0] = [];

/// A time in Tokyo in January 2027, whose 16th is a Saturday.
fn tokyo(day_and_time: &str) -> Timestamp {
    format!("2027-01-{day_and_time}+09:00").parse().unwrap()
}

impl Guarded {
    async fn until(&self, day_and_time: &str) {
        tokio::time::sleep(between(self.gmo.now(), tokyo(day_and_time))).await;
    }

    async fn status_from(&self, day_and_time: &str, status: &str) {
        self.until(day_and_time).await;
        self.control("status", json!(status));
    }

    async fn assets(&self) -> String {
        code(&self.ask(self.get("account/assets")).await)
    }
}

/// The bot has two resting orders when Saturday's maintenance begins.
async fn in_saturday_maintenance(settings: &str) -> Guarded {
    let guard = Guarded::with_settings(Rig::at(CRYPTO, tokyo("16T08:50")), settings).await;
    guard.lands("order", &guard.resting()).await;
    guard.lands("order", &guard.resting()).await;
    guard.status_from("16T09:00", "MAINTENANCE").await;
    assert_eq!(guard.assets().await, "ERR-5201");
    guard
}

#[tokio::test(start_paused = true)]
async fn saturday_maintenance_and_the_pre_open_raise_no_alert_and_cancels_pass() {
    let guard = in_saturday_maintenance("").await;
    guard.until("16T10:00").await;
    guard.refuses_an_entry().await;

    guard.status_from("16T11:00", "PREOPEN").await;
    guard.lands("cancelOrder", &json!({ "orderId": 1 })).await;
    guard.until("16T11:05").await;
    assert_eq!(guard.assets().await, "", "reads work");
    guard.lands("cancelOrder", &json!({ "orderId": 2 })).await;
    guard.refuses_an_entry().await;
    assert!(guard.orders().iter().all(|order| order.status == OrderStatus::Cancelled));

    guard.status_from("16T11:10", "OPEN").await;
    guard.until("16T11:11").await;
    guard.lands("order", &guard.market("BUY")).await;
    guard.until("16T12:00").await;
    assert_eq!(guard.told(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn an_opening_a_few_seconds_late_is_no_overrun() {
    for (settings, seconds) in [("", 50), (r#"maintenance = ["sat 09:00-11:10"]"#, 1)] {
        let guard = in_saturday_maintenance(settings).await;
        guard.status_from("16T11:00", "PREOPEN").await;
        guard.status_from(&format!("16T11:10:{seconds:02}"), "OPEN").await;
        guard.until("16T12:00").await;
        assert_eq!(guard.told(), NOTHING, "{seconds} s late");
    }
}

#[tokio::test(start_paused = true)]
async fn an_overrun_raises_one_alert_and_entries_wait_for_open_and_not_for_the_clock() {
    let guard = in_saturday_maintenance("").await;
    guard.until("16T11:09").await;
    assert_eq!(guard.told(), NOTHING);
    guard.until("16T11:15").await;
    assert_eq!(guard.told(), ["detected"]);
    guard.refuses_an_entry().await;

    guard.status_from("16T11:30", "PREOPEN").await;
    for _ in 0..30 {
        wait(20).await;
        guard.refuses_an_entry().await;
    }
    guard.status_from("16T11:40", "OPEN").await;
    guard.until("16T11:41").await;
    guard.lands("order", &guard.market("BUY")).await;
    guard.until("16T12:00").await;
    assert_eq!(guard.told(), ["detected", "recovered"]);
}

#[tokio::test(start_paused = true)]
async fn entries_resume_on_an_open_that_comes_before_the_window_ends() {
    let guard = in_saturday_maintenance("").await;
    guard.status_from("16T10:00", "OPEN").await;
    guard.until("16T10:01").await;
    guard.lands("order", &guard.market("BUY")).await;
    assert_eq!(guard.told(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn maintenance_on_a_weekday_is_announced() {
    for kind in [CRYPTO, FX] {
        let guard = Guarded::new(kind).await;
        guard.control("status", json!("MAINTENANCE"));
        wait(180).await;
        guard.refuses_an_entry().await;
        assert_eq!(guard.told(), ["detected"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_fx_weekend_is_a_closed_market_and_not_an_outage() {
    let guard =
        Guarded::with_settings(Rig::at(FX, tokyo("16T05:50")), "canary = \"USD_JPY\"").await;
    guard.status_from("16T06:00", "CLOSE").await;
    guard.gmo.venue(|venue| venue.frozen_at = Some(tokyo("16T06:00")));
    guard.status_from("16T09:00", "MAINTENANCE").await;
    guard.status_from("16T11:00", "CLOSE").await;

    guard.until("17T12:00").await;
    for _ in 0..10 {
        assert_eq!(code(&guard.write("order", &guard.market("BUY")).await), "ERR-5218");
    }
    assert_eq!(guard.assets().await, "");
    assert!(guard.broker.quote(&Caller::default(), "USD_JPY").await.is_ok());

    guard.status_from("18T07:00", "OPEN").await;
    guard.gmo.venue(|venue| venue.frozen_at = None);
    guard.lands("order", &guard.market("BUY")).await;
    wait(600).await;
    assert_eq!(guard.told(), ["service"], "only the bot's ten refused orders are news");
}

#[tokio::test(start_paused = true)]
async fn one_missing_permission_disables_that_endpoint_and_not_the_broker() {
    for (kind, read) in [(CRYPTO, "account/assets"), (FX, "account/assets"), (FX, "openPositions")]
    {
        let guard = Guarded::new(kind).await;
        guard.control("forbid", json!([read]));
        for _ in 0..20 {
            assert_ne!(body(&guard.ask(guard.get(read)).await)["status"], 0);
            assert_eq!(code(&guard.ask(guard.get("positionSummary")).await), "");
            guard.lands("order", &guard.market("BUY")).await;
            wait(60).await;
        }
        assert_eq!(guard.told(), ["detected"], "{kind} {read}");

        guard.control("forbid", json!([]));
        wait(360).await;
        assert_eq!(code(&guard.ask(guard.get(read)).await), "");
        wait(360).await;
        assert_eq!(guard.told(), ["detected", "recovered"], "{kind} {read}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_without_its_permission_leaves_the_other_writes_alone() {
    let guard = Guarded::new(FX).await;
    guard.control("forbid", json!(["speedOrder"]));
    for _ in 0..10 {
        assert_ne!(body(&guard.write("speedOrder", &guard.market("BUY")).await)["status"], 0);
        guard.lands("order", &guard.market("BUY")).await;
    }
    assert_eq!(guard.orders().len(), 10);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_can_do_nothing_is_the_accounts_fault() {
    for kind in [CRYPTO, FX] {
        let guard = Guarded::new(kind).await;
        guard.control("revoke-key", json!(true));
        wait(90).await;
        for _ in 0..20 {
            guard.refuses_an_entry().await;
            wait(60).await;
        }
        assert_eq!(guard.told(), ["detected"]);

        guard.control("revoke-key", json!(false));
        wait(330).await;
        guard.lands("order", &guard.market("BUY")).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_margin_call_is_one_alert_and_pauses_entries_until_it_is_settled() {
    let guard = Guarded::new(CRYPTO).await;
    guard.hold("BTC_JPY", "0.01");
    wait(1).await;
    guard.control("margin-call", json!(true));
    assert_eq!(code(&guard.write("order", &guard.market("BUY")).await), "ERR-682");
    for _ in 0..30 {
        wait(61).await;
        guard.refuses_an_entry().await;
    }
    guard.lands("closeBulkOrder", &guard.market("SELL")).await;
    assert_eq!(guard.told(), ["detected"]);

    guard.control("margin-call", json!(false));
    wait(40).await;
    guard.lands("order", &guard.market("BUY")).await;
}
