//! Changing the jobs while they run.

use std::sync::Arc;

use jiff::Timestamp;

use crate::Job;
use crate::driver::{Driver, Slot};

impl Driver {
    pub fn set_jobs(self: &Arc<Self>, jobs: Vec<Job>) {
        let now = self.clock.now();
        // What is due already is started or reported under the terms that made it due.
        for slot in self.slots() {
            self.poll(&slot, now);
        }
        let mut slots = self.slots.lock();
        let mut former = std::mem::take(&mut *slots);
        for job in jobs {
            let slot = match former.remove(&job.name) {
                Some(former) => self.changed(&former, job, now),
                None => Slot::new(job, now),
            };
            slots.insert(slot.job.name.clone(), Arc::new(slot));
        }
        for (name, slot) in former {
            let (job, state) = (slot.job.clone(), slot.state.clone());
            slots.insert(name, Arc::new(Slot { job, state, is_removed: true }));
        }
        drop(slots);
        self.forget_removed();
    }

    /// Drops the removed jobs that have no run under way.
    pub fn forget_removed(&self) {
        let stays = |slot: &Slot| !slot.is_removed || slot.state.lock().schedule.is_running();
        self.slots.lock().retain(|_, slot| stays(slot));
    }

    /// A slot for `job` with the state of `former`.
    fn changed(&self, former: &Slot, job: Job, now: Timestamp) -> Slot {
        let mut state = former.state.lock();
        let timetable = job.timetable.fingerprint();
        let is_new = former.is_removed || timetable != state.progress.timetable;
        // Times that a new timetable adds to the past were never due.
        state.schedule.set_timetable(job.timetable.clone(), is_new.then_some(now));
        if is_new {
            state.progress.timetable = timetable;
            state.progress.through = state.progress.through.max(now);
            self.run_store.save(&state.progress);
        }
        Slot { job, state: former.state.clone(), is_removed: false }
    }
}
