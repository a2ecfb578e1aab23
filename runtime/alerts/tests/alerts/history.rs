//! Listing incidents a page at a time, and the uptime that follows from them.

use jiff::SignedDuration;
use mamori_alerts::{IncidentFilter, Uptime};
use mamori_core::event::Trouble;

use crate::rig::*;

async fn watching_us() -> Rig {
    let mut rig = Rig::new("").await;
    rig.alerts.shut_down().await;
    rig.context.brokers = vec!["us".to_owned()];
    rig.restart().await;
    rig
}

/// Lets time pass while the daemon shows that it is at work.
async fn work(rig: &Rig, minutes: u64) {
    for _ in 0..minutes {
        pass(MINUTE).await;
        rig.alerts.progress();
    }
}

async fn fail_for(rig: &Rig, trouble: Trouble, minutes: u64) {
    rig.fail("us", trouble);
    work(rig, minutes).await;
    rig.heal("us");
}

async fn uptime_since(rig: &Rig, minutes: i64) -> (u64, u64, usize) {
    let since = start_time() + SignedDuration::from_mins(minutes);
    let Uptime { watched_seconds, down_seconds, incidents, .. } =
        rig.alerts.uptime(since).await.unwrap()["us"];
    (watched_seconds / MINUTE, down_seconds / MINUTE, incidents)
}

#[tokio::test(start_paused = true)]
async fn uptime_leaves_out_the_time_in_which_the_daemon_was_stopped_or_asleep() {
    let mut rig = watching_us().await;
    fail_for(&rig, transient(), 10).await;
    work(&rig, 20).await;
    rig.alerts.stop();
    pass(HOUR).await;
    rig.restart().await;
    work(&rig, 10).await;
    rig.context.clock.step(SignedDuration::from_hours(8));
    work(&rig, 6).await;

    let (watched, down, incidents) = uptime_since(&rig, 0).await;
    assert!((44..=45).contains(&watched), "{watched}");
    assert_eq!((down, incidents), (10, 1));
    assert_eq!(uptime_since(&rig, 6).await.1, 4, "only the part in the period counts");
}

#[tokio::test(start_paused = true)]
async fn maintenance_and_one_failing_endpoint_do_not_count_against_a_broker() {
    let rig = watching_us().await;
    fail_for(&rig, Trouble { expected: true, ..transient() }, 10).await;
    work(&rig, 20).await;
    fail_for(&rig, Trouble { endpoint: Some("news".to_owned()), ..transient() }, 10).await;
    work(&rig, 20).await;
    assert_eq!(rig.incidents().await.len(), 2);
    assert_eq!(uptime_since(&rig, 0).await, (60, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn pages_hold_each_incident_once_and_say_when_the_store_was_not_read() {
    let rig = Rig::new("").await;
    rig.fail("jp", transient());
    for _ in 0..4 {
        rig.outage(MINUTE, HOUR).await;
    }
    let mut filter = IncidentFilter { limit: Some(2), ..IncidentFilter::default() };
    let mut listed = Vec::new();
    for _ in 0..4 {
        listed.extend(rig.alerts.history(filter.clone()).await.incidents);
        filter.after = listed.last().map(|last| (last.started_at, last.id.clone()));
    }
    assert_eq!((listed.len(), &listed), (5, &rig.incidents().await));

    rig.store.rows.set_broken(true);
    assert!(rig.alerts.history(filter).await.store_error.is_some());
    assert!(rig.alerts.uptime(start_time()).await.is_err());
}
