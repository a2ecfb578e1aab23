//! Carries out what each job's [`Schedule`] decides.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::Clock;
use mamori_core::clock::{after, between};
use mamori_core::event::{Event, Observer};
use mamori_core::notice::{JobNews, Topic};
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::retries::Retries;
use crate::run_store::{Progress, RETRY, RunStore};
use crate::schedule::{LEAD, Schedule, Step};
use crate::timetable::Due;
use crate::{InheritedRun, Job, Run, RunCause, RunResult};

/// No wait is longer, because timers stand still while the machine sleeps and the clock does not.
const TICK: Duration = Duration::from_secs(1);

pub struct Driver {
    pub clock: Clock,
    pub run_store: RunStore,
    pub observer: Arc<dyn Observer>,
    pub is_healthy: Box<dyn Fn(&str) -> bool + Send + Sync>,
    pub slots: Mutex<BTreeMap<String, Arc<Slot>>>,
    /// The runs under way.
    pub runs: TaskTracker,
    /// The runs that go on in a process that has handed over, by job.
    pub inherited: Mutex<BTreeMap<String, InheritedRun>>,
    /// Starts no more runs.
    pub draining: CancellationToken,
    /// Starts no more runs, and stops those under way.
    pub closing: CancellationToken,
    /// Ends every task at once.
    pub killed: CancellationToken,
}

/// A job and its state. A job that changes gets a new slot with the same state.
pub struct Slot {
    pub job: Job,
    pub state: Arc<Mutex<State>>,
    /// The job has been removed, and is kept only until its run ends.
    pub is_removed: bool,
}

pub struct State {
    pub schedule: Schedule,
    pub progress: Progress,
    pub running: Option<Run>,
    pub counts: BTreeMap<String, u64>,
}

impl Slot {
    pub fn new(job: Job, now: Timestamp) -> Self {
        let timetable = job.timetable.fingerprint();
        let state = State {
            schedule: Schedule::new(job.timetable.clone(), job.at_start, now),
            progress: Progress { job: job.name.clone(), timetable, through: now, last: None },
            running: None,
            counts: BTreeMap::new(),
        };
        Self { job, state: Arc::new(Mutex::new(state)), is_removed: false }
    }
}

impl Driver {
    /// The jobs as they are now, by name.
    pub fn slots(&self) -> Vec<Arc<Slot>> {
        self.slots.lock().values().cloned().collect()
    }

    pub fn slot(&self, name: &str) -> Option<Arc<Slot>> {
        self.slots.lock().get(name).cloned()
    }

    /// `work`, to be dropped at once if the scheduler is killed.
    pub fn until_killed<F: Future>(
        &self,
        work: F,
    ) -> impl Future<Output = Option<F::Output>> + use<F> {
        let killed = self.killed.clone();
        async move {
            tokio::select! {
                biased;
                () = killed.cancelled() => None,
                output = work => Some(output),
            }
        }
    }

    /// Polls every schedule until the scheduler closes.
    pub async fn poll_loop(self: Arc<Self>, on_progress: impl Fn()) {
        while !self.closing.is_cancelled() {
            let now = self.clock.now();
            self.forget_removed();
            let wake = self.slots().iter().filter_map(|slot| self.poll(slot, now)).min();
            on_progress();
            sleep(wake.map_or(TICK, |wake| between(self.clock.now(), wake).min(TICK))).await;
        }
    }

    pub fn poll(self: &Arc<Self>, slot: &Arc<Slot>, now: Timestamp) -> Option<Timestamp> {
        if self.draining.is_cancelled() || slot.is_removed {
            return None;
        }
        let needs = slot.job.needs().iter();
        let unhealthy = || needs.filter(|broker| !(self.is_healthy)(broker)).cloned().collect();
        let mut state = slot.state.lock();
        for step in state.schedule.poll(now, unhealthy) {
            self.take(slot, step);
        }
        state.schedule.wake_at()
    }

    fn take(self: &Arc<Self>, slot: &Arc<Slot>, step: Step) {
        let (driver, slot) = (self.clone(), slot.clone());
        self.runs.spawn(self.until_killed(async move {
            match step {
                Step::Start(cause, due) => driver.run(&slot, cause, due).await,
                Step::Skip(cause, due, result) => {
                    driver.skip(&slot, Run::new(&slot.job.name, cause, due), result).await
                }
            }
        }));
    }

    /// Restores each job's progress from before the restart, as soon as the store answers.
    pub async fn restore(self: &Arc<Self>) {
        let (progress, interrupted) = loop {
            match self.run_store.restore().await {
                Ok(recalled) => break recalled,
                Err(_) => sleep(RETRY).await,
            }
        };
        for stored in progress {
            let Some(slot) = &self.slot(&stored.job) else { continue };
            let State { schedule, progress, .. } = &mut *slot.state.lock();
            let is_fresh = progress.last.is_none();
            progress.last = progress.last.take().or(stored.last);
            // Times that a changed timetable adds to the past were never due.
            if stored.timetable != progress.timetable {
                continue;
            }
            let scheduled = |run: &&Run| run.job == stored.job && run.cause == RunCause::Schedule;
            let begun = interrupted.iter().filter(scheduled).map(|run| run.due);
            let through = begun.fold(stored.through, Ord::max);
            if is_fresh {
                progress.through = through;
            }
            schedule.resume(through).into_iter().for_each(|step| self.take(slot, step));
        }
        for run in interrupted.into_iter().filter(|run| !self.run_store.is_inherited(run)) {
            if let Some(slot) = &self.slot(&run.job) {
                self.report(slot, &run.ending(RunResult::Interrupted, self.clock.now()));
            }
        }
        self.slots().iter().for_each(|slot| self.run_store.save(&slot.state.lock().progress));
    }

    /// Claims and performs a run of a job that has been marked as running.
    pub async fn run(&self, slot: &Slot, cause: RunCause, due: Due) -> Run {
        let mut run = Run::new(&slot.job.name, cause, due.at);
        let claimed = self.run_store.claim(&run, slot.job.longest_run(), self.clock.now()).await;
        if let Err(refusal) = claimed {
            slot.state.lock().schedule.mark_idle();
            return self.skip(slot, run, refusal).await;
        }
        let early = between(self.clock.now(), due.at).saturating_sub(slot.job.head_start());
        if !early.is_zero() {
            sleep(early.min(LEAD)).await;
        }
        let now = self.clock.now();
        // The machine may have slept since the schedule looked.
        let result = if due.is_missed(now) {
            RunResult::Missed { runs: 1 }
        } else if self.closing.is_cancelled() {
            RunResult::Interrupted
        } else {
            let wait = between(now, due.at).min(slot.job.head_start());
            run.started = Some(after(now, wait));
            slot.state.lock().running = Some(run.clone());
            self.run_store.save_run(&run);
            self.perform(slot, &run, due, wait).await
        };
        let run = run.ending(result, self.clock.now());
        self.run_store.save_run(&run);
        self.report(slot, &run);
        let mut state = slot.state.lock();
        state.running = None;
        state.schedule.mark_idle();
        run
    }

    /// Does the job's task, and its retries. Only the last try's result counts.
    async fn perform(&self, slot: &Slot, run: &Run, due: Due, wait: Duration) -> RunResult {
        let job = &slot.job;
        // A person who asks for a run is waiting for its result.
        let count = if run.cause == RunCause::Manual { 0 } else { job.retries };
        let mut retries = Retries::new(count, due, slot.state.lock().schedule.wake_at());
        let mut result = job.perform(run, wait, self.cut_short(job.timeout)).await;
        while let Some(pause) = retries.pause_after(&result, self.clock.now()) {
            tracing::info!(job = run.job, due = %run.due, "job {result}; it will be tried again");
            let ready = self.wait_for_retry(job, &retries, pause);
            if self.closing.run_until_cancelled(ready).await != Some(true) {
                break;
            }
            result = job.perform(run, Duration::ZERO, self.cut_short(job.timeout)).await;
        }
        result
    }

    /// Waits for the pause and for the brokers that the job needs, and says whether it is in time.
    async fn wait_for_retry(&self, job: &Job, retries: &Retries, pause: Duration) -> bool {
        sleep(pause).await;
        while !retries.is_too_late(self.clock.now()) {
            if job.needs().iter().all(|broker| (self.is_healthy)(broker)) {
                return true;
            }
            sleep(TICK).await;
        }
        false
    }

    /// Ends when a run that starts now must be stopped. Time asleep counts: a run that woke hours
    /// later would trade on what it knew before.
    fn cut_short(&self, timeout: Duration) -> impl Future<Output = RunResult> {
        let stopwatch = self.clock.stopwatch();
        async move {
            while let Some(left) =
                timeout.checked_sub(stopwatch.elapsed()).filter(|left| !left.is_zero())
            {
                if self.closing.run_until_cancelled(sleep(left.min(TICK))).await.is_none() {
                    return RunResult::Interrupted;
                }
            }
            RunResult::TimedOut { seconds: timeout.as_secs() }
        }
    }

    /// Reports a skipped run. A skip is claimed like a run, so that one machine reports it, once.
    async fn skip(&self, slot: &Slot, run: Run, result: RunResult) -> Run {
        let now = self.clock.now();
        let is_ours = match result {
            RunResult::Elsewhere => false,
            RunResult::Unclaimed { .. } => true,
            _ => {
                let skipped = run.clone().ending(result.clone(), now);
                self.run_store.claim(&skipped, slot.job.longest_run(), now).await
                    != Err(RunResult::Elsewhere)
            }
        };
        if !is_ours {
            return run.ending(RunResult::Elsewhere, now);
        }
        let run = run.ending(result, now);
        self.report(slot, &run);
        run
    }

    pub fn report(&self, slot: &Slot, run: &Run) {
        let Some(result) = &run.result else { return };
        let previous = {
            let State { progress, counts, .. } = &mut *slot.state.lock();
            let runs = if let RunResult::Missed { runs } = result { *runs } else { 1 };
            *counts.entry(result.kind().to_owned()).or_default() += u64::from(runs);
            if run.cause == RunCause::Schedule {
                progress.through = progress_after(progress.through, run);
            }
            let previous = progress.last.replace(run.clone());
            self.run_store.save(progress);
            previous
        };
        tracing::info!(job = run.job, due = %run.due, "job {result}");
        let had_trouble = previous.and_then(|run| run.result?.trouble()).is_some();
        if let Some(news) = result.trouble().or(had_trouble.then_some(JobNews::Recovered)) {
            let topic = Topic::Job { job: run.job.clone(), due: run.due, news };
            self.observer.observe(Event::Tell(topic));
        }
    }
}

/// How far a job has got after `run`. A mark that lies in the future was set by a wrong clock.
fn progress_after(through: Timestamp, run: &Run) -> Timestamp {
    through.min(run.ended.unwrap_or(through)).max(run.due)
}
