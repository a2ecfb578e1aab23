//! Runs that outlast a restart. Each goes on in the process that began it, while the next
//! process's scheduler shows it as running and records its result.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::driver::{Driver, Slot};
use crate::{InheritedRun, Run, RunResult, Scheduler};

const LOOK_EVERY: Duration = Duration::from_millis(50);

impl Scheduler {
    /// Starts no more runs, and waits for those under way, inherited ones included.
    pub async fn finish_runs(&self) {
        self.0.draining.cancel();
        while !self.0.runs.is_empty() || !self.0.inherited.lock().is_empty() {
            sleep(LOOK_EVERY).await;
        }
    }

    /// Whether a run has been taken from the timetable and has not begun. That lasts a moment, in
    /// which it could not be handed over.
    pub fn is_starting_a_run(&self) -> bool {
        self.0.slots().iter().any(|slot| {
            let state = slot.state.lock();
            state.schedule.is_running() && state.running.is_none()
        })
    }

    /// Starts no more runs, and gives those under way for the next process to
    /// [inherit](crate::SchedulerBuilder::inherit). They go on here. Call [`Self::save`] next.
    pub fn hand_over(&self) -> Vec<InheritedRun> {
        self.0.draining.cancel();
        let inherited = std::mem::take(&mut *self.0.inherited.lock());
        let own = |slot: Arc<Slot>| {
            let run = slot.state.lock().running.clone()?;
            let start_id = self.0.run_store.start_id().to_owned();
            (!inherited.contains_key(&run.job)).then_some(InheritedRun { run, start_id })
        };
        self.0.slots().into_iter().filter_map(own).collect()
    }

    /// Waits for the end of a run that was handed over, and gives it with its result.
    pub async fn outcome_of(&self, job: &str) -> Option<Run> {
        let slot = self.0.slot(job)?;
        while slot.state.lock().schedule.is_running() {
            sleep(LOOK_EVERY).await;
        }
        slot.state.lock().progress.last.clone()
    }

    /// Records how an inherited run ended; with no `outcome`, its process died. It returns false
    /// if this scheduler has no such run, as when it has handed over in its turn.
    pub fn end_inherited(&self, job: &str, outcome: Option<Run>) -> bool {
        let driver = &self.0;
        let Some(mut inherited) = driver.inherited.lock().remove(job) else { return false };
        let interrupted =
            || inherited.run.clone().ending(RunResult::Interrupted, driver.clock.now());
        inherited.run = outcome.unwrap_or_else(interrupted);
        driver.run_store.save_inherited(&inherited);
        if let Some(slot) = driver.slot(job) {
            driver.report(&slot, &inherited.run);
            let mut state = slot.state.lock();
            state.running = None;
            state.schedule.mark_idle();
        }
        true
    }
}

impl Driver {
    /// Marks a job as running in another process. Call it before the store is read.
    pub fn inherit(&self, inherited: InheritedRun) {
        if let Some(slot) = self.slot(&inherited.run.job) {
            let mut state = slot.state.lock();
            state.schedule.inherit_run();
            state.running = Some(inherited.run.clone());
        }
        self.run_store.inherit(&inherited.run);
        self.inherited.lock().insert(inherited.run.job.clone(), inherited);
    }
}
