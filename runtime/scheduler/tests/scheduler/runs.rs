//! Overlap, needs, timeouts, failures, and runs by hand.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use mamori_core::config::Secret;
use mamori_scheduler::{JobError, JobStatus, RunResult, Scheduler};

use crate::rig::{MINUTE, NOTHING, Rig};

#[tokio::test(start_paused = true)]
async fn a_job_never_overlaps_itself_and_delays_no_other() {
    let rig = Rig::new();
    let cron = "cron = '0,10,20 9 * * *'";
    rig.start([rig.slow_job("slow", cron, 15 * MINUTE), rig.job("other", "cron = '10 9 * * *'")])
        .await;
    rig.until("09:25").await;
    assert_eq!(rig.ran(), ["slow Mon 09:00", "other Mon 09:10", "slow Mon 09:20"]);
    assert_eq!(rig.told(), ["slow Mon 09:10 StillRunning", "slow Mon 09:00 Recovered"]);
}

#[tokio::test(start_paused = true)]
async fn a_long_error_is_cut_before_it_is_stored() {
    let rig = Rig::new();
    let job =
        rig.job("wordy", "cron = '0 9 * * *'").with_task(|_| async { Err("é".repeat(9999)) });
    let run = rig.start([job]).await.run_now("wordy").unwrap().finished().await;
    assert_eq!(run.result, Some(RunResult::Failed { reason: "é".repeat(1000) }));
}

#[tokio::test(start_paused = true)]
async fn a_thousand_jobs_each_start_at_their_time() {
    let rig = Rig::at("2027-01-03 23:59", "Asia/Tokyo");
    let job = |n| rig.job(&format!("j{n}"), &format!("cron = '{} {} * * *'", n % 60, n / 60));
    rig.start((0..1000).map(job)).await;
    rig.until("2027-01-04 00:09:30").await;
    assert_eq!(rig.ran(), (0..10).map(|n| format!("j{n} Mon 00:0{n}")).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn a_run_waits_for_its_brokers_within_its_grace_and_no_longer() {
    let rig = Rig::new();
    rig.set_broker_down(true);
    let scheduler = rig.start([rig.job("job", "cron = '0 9,10 * * *'\nneeds = ['jp']")]).await;
    rig.until("09:04").await;
    assert_eq!(scheduler.jobs()[0].waiting_for, ["jp"]);
    rig.set_broker_down(false);
    rig.until("09:05").await;
    assert_eq!(rig.ran(), ["job Mon 09:04:00.75"]);

    rig.set_broker_down(true);
    rig.until("10:10:01").await;
    rig.set_broker_down(false);
    rig.until("10:30").await;
    assert_eq!(rig.ran(), NOTHING);
    assert_eq!(rig.told(), [r#"job Mon 10:00 NeedsUnmet(["jp"])"#]);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_run_gives_way_to_the_next() {
    let rig = Rig::new();
    rig.set_broker_down(true);
    rig.start([rig.job("job", "cron = '0,5 9 * * *'\nneeds = ['jp']")]).await;
    rig.until("09:06").await;
    rig.set_broker_down(false);
    rig.until("09:30").await;
    assert_eq!(rig.ran().len(), 1);
    assert_eq!(rig.told(), [r#"job Mon 09:00 NeedsUnmet(["jp"])"#, "job Mon 09:05 Recovered"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_at_start_and_a_late_run_are_one() {
    let rig = Rig::new();
    let job = rig.job("job", "cron = '0 9 * * *'\nrun_at_start = true");
    let scheduler = rig.start([job.clone()]).await;
    rig.until("08:55").await;
    scheduler.shut_down().await;
    rig.until("09:03").await;
    rig.start([job]).await;
    rig.until("09:30").await;
    assert_eq!(rig.ran(), ["job Mon 08:50", "job Mon 09:03"]);
    assert_eq!(rig.told(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_ends_a_run_and_counts_time_asleep() {
    let rig = Rig::new();
    rig.start([rig.slow_job("job", "cron = '0 9,10 * * *'\ntimeout = '5m'", 20 * MINUTE)]).await;
    rig.until("09:04:59").await;
    assert_eq!(rig.told(), NOTHING);
    rig.until("10:01").await;
    rig.jump_to("12:00");
    rig.until("12:00:02").await;
    assert_eq!(rig.told(), ["job Mon 09:00 TimedOut(300s)", "job Mon 10:00 TimedOut(300s)"]);
}

#[tokio::test(start_paused = true)]
async fn an_error_or_a_panic_fails_one_run_and_shows_no_secret() {
    let rig = Rig::new();
    Secret::new("swordfish");
    let runs = AtomicU32::new(0);
    let job = rig.job("job", "cron = '0-3 9 * * *'").with_task(move |_| {
        let run = runs.fetch_add(1, Ordering::Relaxed);
        assert_ne!(run, 1, "a bug in the job");
        async move { if run == 0 { Err("swordfish was refused") } else { Ok(()) } }
    });
    rig.start([job]).await;
    rig.until("09:10").await;
    let told = [
        r#"job Mon 09:00 Failed("[secret] was refused")"#,
        r#"job Mon 09:01 Failed("it panicked")"#,
        "job Mon 09:02 Recovered",
    ];
    assert_eq!(rig.told(), told);
}

#[tokio::test(start_paused = true)]
async fn a_run_by_hand_returns_its_result_and_leaves_the_schedule_alone() {
    let rig = Rig::new();
    let scheduler = rig.start([rig.slow_job("job", "cron = '0 9 * * *'", MINUTE)]).await;
    assert!(matches!(scheduler.run_now("jib"), Err(JobError::Unknown(_))));
    let started = scheduler.run_now("job").unwrap();
    assert!(matches!(scheduler.run_now("job"), Err(JobError::Running(_))));
    rig.until("08:50:30").await;
    assert_eq!(scheduler.jobs()[0].running.as_ref().unwrap().due, started.run.due);

    let run = started.finished().await;
    assert_eq!(run.result, Some(RunResult::Succeeded));
    let json = serde_json::to_string(&scheduler.jobs()).unwrap();
    assert_eq!(serde_json::from_str::<Vec<JobStatus>>(&json).unwrap()[0].last, Some(run));
    rig.until("09:05").await;
    assert_eq!(rig.ran(), ["job Mon 08:50", "job Mon 09:00"]);
}

#[tokio::test(start_paused = true)]
async fn two_runs_by_hand_in_one_instant_are_two_runs() {
    let rig = Rig::new();
    let job = rig.job("job", "cron = '0 9 * * *'").with_task(|_| async { Ok::<_, String>(()) });
    let scheduler = rig.start([job]).await;
    for _ in 0..2 {
        let run = scheduler.run_now("job").unwrap().finished().await;
        assert_eq!(run.result, Some(RunResult::Succeeded));
    }
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_reports_the_run_that_it_stops_once() {
    let rig = Rig::new();
    let job = rig.slow_job("job", "cron = '0 9 * * *'", 5 * MINUTE);
    let scheduler = rig.start([job.clone()]).await;
    rig.until("09:01").await;
    scheduler.shut_down().await;
    assert!(matches!(scheduler.run_now("job"), Err(JobError::Stopped)));
    assert_eq!(rig.told().len(), 1);

    let scheduler = rig.start([job]).await;
    rig.until("09:30").await;
    assert_eq!(rig.ran(), ["job Mon 09:00"]);
    assert_eq!(rig.told(), NOTHING);
    assert_eq!(scheduler.jobs()[0].last.as_ref().unwrap().result, Some(RunResult::Interrupted));
}

#[tokio::test(start_paused = true)]
async fn it_shows_signs_of_life_until_it_stops() {
    let rig = Rig::new();
    let signs = Arc::new(AtomicU32::new(0));
    let counter = signs.clone();
    let count = move || _ = counter.fetch_add(1, Ordering::Relaxed);
    let scheduler = Scheduler::builder(&rig.context).on_progress(count).start().await;
    rig.until("08:50:09.5").await;
    scheduler.stop();
    rig.until("08:51").await;
    assert_eq!(signs.load(Ordering::Relaxed), 10);
}
