//! The handle that starts, queries and stops the jobs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::Context;
use mamori_core::event::{Observer, Unobserved};
use mamori_core::store::{MemoryStore, Store, StoreError};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::driver::{Driver, Slot};
use crate::run_store::RunStore;
use crate::timetable::Due;
use crate::{InheritedRun, Job, JobStatus, Run, RunCause, RunResult};

const NEXT_RUNS_SHOWN: usize = 3;
/// How long the last results may take to reach the store.
const LAST_SAVE_TIMEOUT: Duration = Duration::from_secs(2);
/// A run that a person asked for is dropped if the machine sleeps this long before it starts.
const MANUAL_GRACE: Duration = Duration::from_secs(60);

/// Runs jobs until [`shut_down`](Self::shut_down) or [`stop`](Self::stop). Clones share them.
#[derive(Clone)]
pub struct Scheduler(pub(crate) Arc<Driver>);

/// Sets up a [`Scheduler`].
#[must_use]
pub struct SchedulerBuilder {
    context: Context,
    store: Arc<dyn Store>,
    observer: Arc<dyn Observer>,
    is_healthy: Box<dyn Fn(&str) -> bool + Send + Sync>,
    on_progress: Box<dyn Fn() + Send>,
    jobs: Vec<Job>,
    inherited: Vec<InheritedRun>,
}

/// Why a request about a job failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// No job has this name.
    #[error("there is no job called {0:?}; `mamori jobs` lists them")]
    Unknown(String),
    /// The job is running already.
    #[error("{0} is running already; try again when it has finished")]
    Running(String),
    /// The scheduler is stopping, or has stopped.
    #[error("mamori is stopping; try again when it is back")]
    Stopped,
    /// The log cannot be read.
    #[error("the log cannot be read: {0}")]
    Log(#[from] std::io::Error),
    /// The history of runs cannot be read.
    #[error("the runs cannot be read: {0}")]
    Store(#[from] StoreError),
}

/// A run that [`Scheduler::run_now`] began. It goes on if this is dropped.
#[derive(Debug)]
pub struct Started {
    /// The run as it begins. Its `due` tells it from others in a [`JobStatus`].
    pub run: Run,
    task: JoinHandle<Option<Run>>,
}

impl Started {
    /// Waits for the run to end, and returns it with its result.
    pub async fn finished(self) -> Run {
        let interrupted = Run { result: Some(RunResult::Interrupted), ..self.run };
        self.task.await.ok().flatten().unwrap_or(interrupted)
    }
}

impl SchedulerBuilder {
    /// Keeps claims and results here, so that they hold across restarts. The default is memory.
    pub fn store(self, store: Arc<dyn Store>) -> Self {
        Self { store, ..self }
    }

    /// Tells this of every failed, skipped and recovered run.
    pub fn observer(self, observer: Arc<dyn Observer>) -> Self {
        Self { observer, ..self }
    }

    /// Asks this whether a broker that a job needs is healthy. It must not wait, or call the
    /// scheduler. By default every broker is.
    pub fn health(self, is_healthy: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { is_healthy: Box::new(is_healthy), ..self }
    }

    /// Calls this after each look at the clock, which is about once a second, to show that the
    /// scheduler is alive.
    pub fn on_progress(self, on_progress: impl Fn() + Send + 'static) -> Self {
        Self { on_progress: Box::new(on_progress), ..self }
    }

    /// Adds a job, in the place of any other with its name.
    pub fn job(mut self, job: Job) -> Self {
        self.jobs.push(job);
        self
    }

    /// Takes on the runs that another process [handed over](Scheduler::hand_over). Their jobs do
    /// not run here until [`Scheduler::end_inherited`].
    pub fn inherit(self, inherited: Vec<InheritedRun>) -> Self {
        Self { inherited, ..self }
    }

    /// Starts the jobs. Runs that came due while no scheduler was up are run or reported.
    pub async fn start(self) -> Scheduler {
        let now = self.context.clock.now();
        let slot = |job: Job| (job.name.clone(), Arc::new(Slot::new(job, now)));
        let killed = CancellationToken::new();
        let closing = killed.child_token();
        let driver = Arc::new(Driver {
            run_store: RunStore::new(self.store, &self.context),
            clock: self.context.clock,
            observer: self.observer,
            is_healthy: self.is_healthy,
            slots: self.jobs.into_iter().map(slot).collect::<BTreeMap<_, _>>().into(),
            runs: TaskTracker::new(),
            inherited: Default::default(),
            draining: closing.child_token(),
            closing,
            killed,
        });
        self.inherited.into_iter().for_each(|run| driver.inherit(run));

        let (recalled, is_recalled) = tokio::sync::oneshot::channel::<()>();
        let keeper = driver.clone();
        tokio::spawn(driver.until_killed(async move {
            keeper.restore().await;
            drop(recalled);
            keeper.run_store.save_loop().await;
        }));
        let _ = timeout(driver.run_store.store_timeout(), is_recalled).await;
        tokio::spawn(driver.until_killed(driver.clone().poll_loop(self.on_progress)));
        Scheduler(driver)
    }
}

impl Scheduler {
    /// Begins setting one up, on the context's clock.
    pub fn builder(context: &Context) -> SchedulerBuilder {
        SchedulerBuilder {
            context: context.clone(),
            store: Arc::new(MemoryStore::default()),
            observer: Arc::new(Unobserved),
            is_healthy: Box::new(|_| true),
            on_progress: Box::new(|| ()),
            jobs: Vec::new(),
            inherited: Vec::new(),
        }
    }

    /// Runs these jobs from now on. One that keeps its name keeps its results, and never overlaps
    /// its own earlier run. A run under way ends on its old terms, even if its job is gone.
    pub fn set_jobs(&self, jobs: Vec<Job>) {
        self.0.set_jobs(jobs);
    }

    /// How every job is doing, by name.
    pub fn jobs(&self) -> Vec<JobStatus> {
        let now = self.0.clock.now();
        let status = |slot: &Arc<Slot>| {
            let shown = if slot.is_removed { 0 } else { NEXT_RUNS_SHOWN };
            let next = slot.job.next_runs(now).take(shown).collect();
            let state = slot.state.lock();
            JobStatus {
                name: slot.job.name.clone(),
                running: state.running.clone(),
                waiting_for: state.schedule.waiting_for().to_vec(),
                last: state.progress.last.clone(),
                next,
                counts: state.counts.clone(),
            }
        };
        self.0.slots().iter().map(status).collect()
    }

    /// Starts a job now, whatever its timetable and the health of the brokers that it needs.
    pub fn run_now(&self, name: &str) -> Result<Started, JobError> {
        let (driver, slot) = (self.0.clone(), self.slot(name)?);
        if driver.draining.is_cancelled() {
            return Err(JobError::Stopped);
        }
        if !slot.state.lock().schedule.mark_running() {
            return Err(JobError::Running(name.to_owned()));
        }
        let due = Due { at: driver.clock.now(), grace: MANUAL_GRACE };
        let work = async move { driver.run(&slot, RunCause::Manual, due).await };
        let task = self.0.runs.spawn(self.0.until_killed(work));
        Ok(Started { run: Run::new(name, RunCause::Manual, due.at), task })
    }

    /// The output of a job's latest run, finished or not. `None` if there is none.
    pub async fn log(&self, name: &str) -> Result<Option<String>, JobError> {
        self.log_of(name, None).await
    }

    /// The same for the run that was `due` at this time, if one is given.
    pub async fn log_of(
        &self,
        name: &str,
        due: Option<Timestamp>,
    ) -> Result<Option<String>, JobError> {
        let slot = self.slot(name)?;
        let read = tokio::task::spawn_blocking(move || slot.job.log_of(due));
        Ok(read.await.map_err(std::io::Error::other)??)
    }

    /// A job's latest runs on any machine, newest first, with those that were skipped.
    pub async fn runs(&self, name: &str, limit: usize) -> Result<Vec<Run>, JobError> {
        self.slot(name)?;
        Ok(self.0.run_store.runs(name, limit).await?)
    }

    /// Stops the runs under way as a timeout would, reports them, and saves the results.
    pub async fn shut_down(&self) {
        let driver = &self.0;
        driver.closing.cancel();
        driver.runs.close();
        driver.runs.wait().await;
        self.save().await;
        self.stop();
    }

    /// Saves what is not in the store yet, if that takes no more than a moment.
    pub async fn save(&self) {
        let _ = self.0.until_killed(timeout(LAST_SAVE_TIMEOUT, self.0.run_store.flush())).await;
    }

    /// Stops as if the process had been killed: nothing more is run, reported or saved.
    pub fn stop(&self) {
        self.0.killed.cancel();
    }

    fn slot(&self, name: &str) -> Result<Arc<Slot>, JobError> {
        self.0.slot(name).ok_or_else(|| JobError::Unknown(name.to_owned()))
    }
}
