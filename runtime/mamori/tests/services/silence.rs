//! `silent_after`, and who is listed.

use std::sync::Arc;

use jiff::SignedDuration;
use mamori::notice::ServiceNews::{Back, Silent};
use mamori::status::{MOST_SERVICES, ServiceConcern};
use mamori::store::MemoryStore;
use mamori::{Caller, Context};

use crate::rig::*;

const WATCHED: &str = "[services.Trend]\nsilent_after = ' 5M '\n";

#[tokio::test(start_paused = true)]
async fn a_silence_is_told_once_with_what_is_held_and_once_when_it_ends() {
    let rig = Rig::new("alpaca", WATCHED).holding("AAPL", None, 10).start().await;
    rig.call("trend").await;
    wait(290).await;
    assert_eq!(rig.news().await, []);

    wait(3600).await;
    let news = rig.news().await;
    assert!(matches!(news[..], [(Silent { has_called: true, .. }, _)]), "{news:?}");
    assert!(news[0].1.contains("No stop at the broker (1): AAPL 10"), "{}", news[0].1);
    assert!(matches!(rig.service("Trend").concerns[..], [ServiceConcern::Silent { .. }]));

    let rig = rig.restart(10).await;
    wait(600).await;
    assert_eq!(rig.news().await, []);
    rig.call("TREND").await;
    rig.call("trend").await;
    assert!(matches!(rig.news().await[..], [(Back { .. }, _)]));
    assert_eq!((rig.service("Trend").concerns, rig.writes()), (vec![], 0));
}

#[tokio::test(start_paused = true)]
async fn neither_a_restart_nor_a_sleep_is_the_bots_silence() {
    let rig = Rig::new("alpaca", WATCHED).start().await;
    rig.call("trend").await;
    wait(200).await;
    let rig = rig.restart(3600).await;
    assert!(rig.service("Trend").last_seen.is_some());
    wait(200).await;
    rig.clock.step(SignedDuration::from_hours(8));
    wait(280).await;
    assert_eq!(rig.news().await, []);

    wait(30).await;
    assert!(matches!(rig.news().await[..], [(Silent { .. }, _)]));
}

#[tokio::test(start_paused = true)]
async fn with_a_calendar_only_the_markets_hours_count() {
    let config = format!("breaker.probe_every = 'off'\n{WATCHED}calendar = ' NYSE'");
    let rig = Rig::new("alpaca", &config);
    let half_an_hour_before_the_open: jiff::Timestamp = "2027-01-05T14:00:00Z".parse().unwrap();
    rig.clock.step(half_an_hour_before_the_open.duration_since(rig.clock.now()));
    let rig = rig.start().await;
    wait(34 * 60).await;
    assert_eq!(rig.news().await, []);
    wait(2 * 60).await;
    assert!(matches!(rig.news().await[..], [(Silent { has_called: false, .. }, _)]));
}

#[tokio::test(start_paused = true)]
async fn a_service_is_watched_by_the_daemon_that_it_calls() {
    let mut rig = Rig::new("alpaca", WATCHED);
    rig.store = Arc::new(MemoryStore::shared());
    let _idle = rig.start_on("second").await;
    let rig = rig.start().await;
    for _ in 0..8 {
        rig.call("trend").await;
        wait(60).await;
    }
    assert_eq!(rig.news().await, []);
    wait(400).await;
    assert!(matches!(rig.news().await[..], [(Silent { .. }, _)]));
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_names_is_bounded_and_displaces_no_configured_service() {
    let rig = Rig::new("alpaca", &format!("rate_limit = 'off'\n{WATCHED}")).start().await;
    for number in 0..2 * MOST_SERVICES {
        let _ = rig.broker().balance(&Caller::named(&format!("bot-{number}"))).await;
    }
    assert_eq!(rig.daemon().services.statuses().len(), MOST_SERVICES + 1);
    assert_eq!(rig.service("Trend").last_seen, None);
}

#[test]
fn a_setting_that_cannot_work_says_how_to_mend_it() {
    for (section, fix) in [
        ("silent_after = 300", "like \"5m\""),
        ("silent_after = '0s'", "like \"5m\""),
        ("Silent_After = '5m'", "did you mean `silent_after`"),
        ("calendar = 'jpx'", "add `silent_after`"),
        ("calendar = 'tse'\nsilent_after = '5m'", "\"jpx\" or \"nyse\""),
        ("calendar = 'jpx'\nsilent_after = '1d'", "never be told"),
        ("max_entries = 20", "like \"20/1m\""),
        ("max_entries = '0/1m'", "like \"20/1m\""),
        ("max_entries = '5/0s'", "like \"20/1m\""),
        ("[services.' Trend']", "keep one section"),
        ("[services.'']", "no caller can have this name"),
    ] {
        let config = format!("[services.trend]\n{section}");
        let error = plan(&config, Context::system().unwrap()).err().unwrap().to_string();
        assert!(error.contains(fix), "{section}: {error}");
    }
}
