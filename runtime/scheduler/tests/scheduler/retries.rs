//! Runs that are tried again.

use std::path::Path;
use std::sync::Arc;

use mamori_scheduler::Job;
use parking_lot::Mutex;

use crate::rig::{MINUTE, NOTHING, Rig};

/// The times of day at which a job's tries began.
type Tries = Arc<Mutex<Vec<String>>>;

/// A job whose first `failures` tries fail.
fn flaky(rig: &Rig, settings: &str, failures: usize) -> (Job, Tries) {
    let (tries, context) = (Tries::default(), rig.context.clone());
    let noted = tries.clone();
    let job = rig.job("collect", settings).with_task(move |_| {
        let mut tries = noted.lock();
        tries.push(context.timezone.to_datetime(context.clock.now()).strftime("%T").to_string());
        let count = tries.len();
        async move { if count > failures { Ok(()) } else { Err(format!("try {count}")) } }
    });
    (job, tries)
}

#[tokio::test(start_paused = true)]
async fn a_run_that_succeeds_on_a_retry_is_one_run_and_wakes_nobody() {
    let rig = Rig::new();
    let (job, tries) = flaky(&rig, "cron = '0 9 * * *'\nretries = 5", 2);
    let scheduler = rig.start([job]).await;
    rig.until("09:00:10").await;
    assert!(scheduler.jobs()[0].running.is_some());
    rig.until("09:30").await;
    assert_eq!(*tries.lock(), ["09:00:00", "09:00:05", "09:00:15"]);
    assert_eq!(rig.told(), NOTHING);
    assert_eq!(scheduler.jobs()[0].counts, [("succeeded".to_owned(), 1)].into());
}

#[tokio::test(start_paused = true)]
async fn only_the_last_failure_is_told_and_by_default_that_is_the_first() {
    for (settings, count) in [("", 1), ("retries = 2", 3)] {
        let rig = Rig::new();
        rig.start([flaky(&rig, &format!("cron = '0 9 * * *'\n{settings}"), 99).0]).await;
        rig.until("09:30").await;
        assert_eq!(rig.told(), [format!(r#"collect Mon 09:00 Failed("try {count}")"#)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_try_that_times_out_is_tried_again_but_never_after_the_grace() {
    let rig = Rig::new();
    let settings = "cron = '0 9 * * *'\nretries = 9\ntimeout = '2m'\ngrace = '3m'";
    rig.start([rig.slow_job("slow", settings, 60 * MINUTE)]).await;
    rig.until("09:30").await;
    assert_eq!(rig.ran(), ["slow Mon 09:00", "slow Mon 09:02:05"]);
    assert_eq!(rig.told(), ["slow Mon 09:00 TimedOut(120s)"]);
}

#[tokio::test(start_paused = true)]
async fn a_sleep_or_a_stop_during_the_pause_ends_the_run() {
    for stops in [false, true] {
        let rig = Rig::new();
        let scheduler = rig.start([flaky(&rig, "cron = '0 9 * * *'\nretries = 2", 1).0]).await;
        rig.until("09:00:02").await;
        if stops {
            scheduler.shut_down().await;
        }
        rig.jump_to("11:00");
        rig.until("11:30").await;
        assert_eq!(rig.told(), [r#"collect Mon 09:00 Failed("try 1")"#]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_for_its_brokers_and_gives_way_to_the_next_run() {
    let rig = Rig::new();
    let (job, tries) = flaky(&rig, "cron = '0,2 9 * * *'\nretries = 5\nneeds = ['jp']", 2);
    rig.start([job]).await;
    for (time, down) in
        [("09:00:01", true), ("09:00:29.5", false), ("09:00:31", true), ("09:01:59.5", false)]
    {
        rig.until(time).await;
        rig.set_broker_down(down);
    }
    rig.until("09:30").await;
    assert_eq!(*tries.lock(), ["09:00:00", "09:00:30", "09:02:00"]);
    assert_eq!(rig.told(), [r#"collect Mon 09:00 Failed("try 2")"#, "collect Mon 09:02 Recovered"]);
}

#[tokio::test(start_paused = true)]
async fn another_machine_leaves_a_job_alone_for_as_long_as_its_tries_can_last() {
    let (home, server) = Rig::pair();
    let settings = "retries = 9\ntimeout = '1m'";
    home.start([home.slow_job("slow", &format!("cron = '0 9 * * *'\n{settings}"), 9 * MINUTE)])
        .await;
    server.start([server.job("slow", &format!("cron = '5 9 * * *'\n{settings}"))]).await;
    home.until("09:06").await;
    assert_eq!(server.ran(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_run_by_hand_is_tried_once() {
    let rig = Rig::new();
    let (job, tries) = flaky(&rig, "cron = '0 9 * * *'\nretries = 2", 1);
    rig.start([job]).await.run_now("collect").unwrap().finished().await;
    assert_eq!(*tries.lock(), ["08:50:00"]);
}

#[tokio::test]
async fn too_many_retries_are_refused() {
    let settings = "command = ['x']\ncron = '0 9 * * *'\nretries = 21";
    let error = Rig::new().parse("collect", settings, Path::new("")).unwrap_err().to_string();
    assert!(error.contains("retries") && error.contains("20 or fewer"), "{error}");
}
