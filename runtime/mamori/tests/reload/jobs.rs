//! Jobs that are added, changed and removed.

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use mamori::scheduler::{Job, Timetable};
use parking_lot::Mutex;

use crate::rig::{Rig, plan, wait};

/// What the jobs have done, in order.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    /// A version of the job `trade`, which takes `seconds`.
    fn job(&self, version: &'static str, cron: &str, seconds: u64) -> Job {
        let timetable = Timetable::new(TimeZone::UTC).cron(cron, Duration::from_secs(600)).unwrap();
        let log = self.clone();
        Job::new("trade", timetable, move |_| {
            let log = log.clone();
            async move {
                log.0.lock().push(format!("{version} began"));
                wait(seconds).await;
                log.0.lock().push(format!("{version} ended"));
                Ok::<(), String>(())
            }
        })
    }

    fn lines(&self) -> Vec<String> {
        self.0.lock().clone()
    }
}

async fn set_jobs(rig: &mut Rig, jobs: impl IntoIterator<Item = Job>) {
    let mut plan = plan(&rig.config, rig.daemon.context.clone()).unwrap();
    plan.jobs.extend(jobs);
    rig.daemon.reload(plan).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_run_finishes_and_is_not_overlapped_when_its_job_is_removed_and_comes_back() {
    let (mut rig, log) = (Rig::start("alpaca", "").await, Log::default());
    set_jobs(&mut rig, [log.job("old", "* * * * *", 90)]).await;
    wait(60).await;
    set_jobs(&mut rig, []).await;
    wait(10).await;
    assert!(rig.daemon.scheduler.jobs()[0].running.is_some());
    set_jobs(&mut rig, [log.job("new", "* * * * *", 1)]).await;
    wait(120).await;
    assert_eq!(log.lines(), ["old began", "old ended", "new began", "new ended"]);

    set_jobs(&mut rig, []).await;
    wait(120).await;
    assert_eq!(log.lines().len(), 4);
    assert!(rig.daemon.scheduler.jobs().is_empty());
}

#[tokio::test(start_paused = true)]
async fn reloads_neither_repeat_a_run_nor_lose_one() {
    let (rig, log) = (Rig::start("alpaca", "").await, Log::default());
    for _ in 0..1300 {
        let job = log.job("it", "* * * * *", 1).run_at_start(Duration::from_secs(60));
        rig.daemon.scheduler.set_jobs(vec![job]);
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    // One when it was added, and one in each of two minutes.
    assert_eq!(log.lines(), ["it began", "it ended"].repeat(3));
    assert!(rig.told().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_time_that_a_change_puts_in_the_past_was_never_due() {
    let (mut rig, log) = (Rig::start("alpaca", "").await, Log::default());
    set_jobs(&mut rig, [log.job("it", "30 * * * *", 1)]).await;
    wait(300).await;
    set_jobs(&mut rig, [log.job("it", "2 * * * *", 1)]).await;
    wait(3000).await;
    assert!(log.lines().is_empty() && rig.told().is_empty());
    wait(600).await;
    assert_eq!(log.lines(), ["it began", "it ended"]);
}
