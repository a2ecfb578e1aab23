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
    let desk = Guarded::with_settings(Rig::at(CRYPTO, tokyo("16T08:50")), settings).await;
    desk.lands("order", &desk.resting()).await;
    desk.lands("order", &desk.resting()).await;
    desk.status_from("16T09:00", "MAINTENANCE").await;
    assert_eq!(desk.assets().await, "ERR-5201");
    desk
}

#[tokio::test(start_paused = true)]
async fn saturday_maintenance_and_the_pre_open_raise_no_alert_and_cancels_pass() {
    let desk = in_saturday_maintenance("").await;
    desk.until("16T10:00").await;
    desk.refuses_an_entry().await;

    desk.status_from("16T11:00", "PREOPEN").await;
    desk.lands("cancelOrder", &json!({ "orderId": 1 })).await;
    desk.until("16T11:05").await;
    assert_eq!(desk.assets().await, "", "reads work");
    desk.lands("cancelOrder", &json!({ "orderId": 2 })).await;
    desk.refuses_an_entry().await;
    assert!(desk.orders().iter().all(|order| order.status == OrderStatus::Cancelled));

    desk.status_from("16T11:10", "OPEN").await;
    desk.until("16T11:11").await;
    desk.lands("order", &desk.market("BUY")).await;
    desk.until("16T12:00").await;
    assert_eq!(desk.told(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn an_opening_a_few_seconds_late_is_no_overrun() {
    for (settings, seconds) in [("", 50), (r#"maintenance = ["sat 09:00-11:10"]"#, 1)] {
        let desk = in_saturday_maintenance(settings).await;
        desk.status_from("16T11:00", "PREOPEN").await;
        desk.status_from(&format!("16T11:10:{seconds:02}"), "OPEN").await;
        desk.until("16T12:00").await;
        assert_eq!(desk.told(), NOTHING, "{seconds} s late");
    }
}

#[tokio::test(start_paused = true)]
async fn an_overrun_raises_one_alert_and_entries_wait_for_open_and_not_for_the_clock() {
    let desk = in_saturday_maintenance("").await;
    desk.until("16T11:09").await;
    assert_eq!(desk.told(), NOTHING);
    desk.until("16T11:15").await;
    assert_eq!(desk.told(), ["detected"]);
    desk.refuses_an_entry().await;

    desk.status_from("16T11:30", "PREOPEN").await;
    for _ in 0..30 {
        wait(20).await;
        desk.refuses_an_entry().await;
    }
    desk.status_from("16T11:40", "OPEN").await;
    desk.until("16T11:41").await;
    desk.lands("order", &desk.market("BUY")).await;
    desk.until("16T12:00").await;
    assert_eq!(desk.told(), ["detected", "recovered"]);
}

#[tokio::test(start_paused = true)]
async fn entries_resume_on_an_open_that_comes_before_the_window_ends() {
    let desk = in_saturday_maintenance("").await;
    desk.status_from("16T10:00", "OPEN").await;
    desk.until("16T10:01").await;
    desk.lands("order", &desk.market("BUY")).await;
    assert_eq!(desk.told(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn maintenance_on_a_weekday_is_announced() {
    for kind in [CRYPTO, FX] {
        let desk = Guarded::new(kind).await;
        desk.control("status", json!("MAINTENANCE"));
        wait(180).await;
        desk.refuses_an_entry().await;
        assert_eq!(desk.told(), ["detected"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_fx_weekend_is_a_closed_market_and_not_an_outage() {
    let desk = Guarded::with_settings(Rig::at(FX, tokyo("16T05:50")), "canary = \"USD_JPY\"").await;
    desk.status_from("16T06:00", "CLOSE").await;
    desk.gmo.venue(|venue| venue.frozen_at = Some(tokyo("16T06:00")));
    desk.status_from("16T09:00", "MAINTENANCE").await;
    desk.status_from("16T11:00", "CLOSE").await;

    desk.until("17T12:00").await;
    for _ in 0..10 {
        assert_eq!(code(&desk.write("order", &desk.market("BUY")).await), "ERR-5218");
    }
    assert_eq!(desk.assets().await, "");
    assert!(desk.broker.quote(&Caller::default(), "USD_JPY").await.is_ok());

    desk.status_from("18T07:00", "OPEN").await;
    desk.gmo.venue(|venue| venue.frozen_at = None);
    desk.lands("order", &desk.market("BUY")).await;
    wait(600).await;
    assert_eq!(desk.told(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn one_missing_permission_disables_that_endpoint_and_not_the_broker() {
    for (kind, read) in [(CRYPTO, "account/assets"), (FX, "account/assets"), (FX, "openPositions")]
    {
        let desk = Guarded::new(kind).await;
        desk.control("forbid", json!([read]));
        for _ in 0..20 {
            assert_ne!(body(&desk.ask(desk.get(read)).await)["status"], 0);
            assert_eq!(code(&desk.ask(desk.get("positionSummary")).await), "");
            desk.lands("order", &desk.market("BUY")).await;
            wait(60).await;
        }
        assert_eq!(desk.told(), ["detected"], "{kind} {read}");

        desk.control("forbid", json!([]));
        wait(360).await;
        assert_eq!(code(&desk.ask(desk.get(read)).await), "");
        wait(360).await;
        assert_eq!(desk.told(), ["detected", "recovered"], "{kind} {read}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_without_its_permission_leaves_the_other_writes_alone() {
    let desk = Guarded::new(FX).await;
    desk.control("forbid", json!(["speedOrder"]));
    for _ in 0..10 {
        assert_ne!(body(&desk.write("speedOrder", &desk.market("BUY")).await)["status"], 0);
        desk.lands("order", &desk.market("BUY")).await;
    }
    assert_eq!(desk.orders().len(), 10);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_can_do_nothing_is_the_accounts_fault() {
    for kind in [CRYPTO, FX] {
        let desk = Guarded::new(kind).await;
        desk.control("revoke-key", json!(true));
        wait(90).await;
        for _ in 0..20 {
            desk.refuses_an_entry().await;
            wait(60).await;
        }
        assert_eq!(desk.told(), ["detected"]);

        desk.control("revoke-key", json!(false));
        wait(330).await;
        desk.lands("order", &desk.market("BUY")).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_margin_call_is_one_alert_and_pauses_entries_until_it_is_settled() {
    let desk = Guarded::new(CRYPTO).await;
    desk.hold("BTC_JPY", "0.01");
    wait(1).await;
    desk.control("margin-call", json!(true));
    assert_eq!(code(&desk.write("order", &desk.market("BUY")).await), "ERR-682");
    for _ in 0..30 {
        wait(61).await;
        desk.refuses_an_entry().await;
    }
    desk.lands("closeBulkOrder", &desk.market("SELL")).await;
    assert_eq!(desk.told(), ["detected"]);

    desk.control("margin-call", json!(false));
    wait(40).await;
    desk.lands("order", &desk.market("BUY")).await;
}
