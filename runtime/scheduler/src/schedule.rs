//! One job's schedule, as a pure state machine: given the time, it says what to start and skip.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::{before, between};

use crate::timetable::{Due, Timetable};
use crate::{RunCause, RunResult};

/// A run is handed out this long before its time, so that claiming it does not make it late.
pub const LEAD: Duration = Duration::from_millis(250);
/// A clock that goes back further than this was wrong, and waiting for it would silence the job.
const LONGEST_CORRECTION: Duration = Duration::from_secs(3600);
/// Missed runs are counted up to here, so that years of them cost no time.
const COUNT_LIMIT: u32 = 1000;

/// What to do about a due run.
#[derive(Debug, PartialEq)]
pub enum Step {
    Start(RunCause, Due),
    Skip(RunCause, Timestamp, RunResult),
}

#[derive(Debug)]
pub struct Schedule {
    timetable: Arc<Timetable>,
    began: Timestamp,
    /// Every time up to this one has been taken from the timetable.
    through: Timestamp,
    next: Option<Timestamp>,
    waiting: Option<(RunCause, Due)>,
    /// The unhealthy brokers that hold the waiting run back.
    waiting_for: Vec<String>,
    running: bool,
}

impl Schedule {
    /// `at_start` is the grace of a run that is due now.
    pub fn new(timetable: Arc<Timetable>, at_start: Option<Duration>, now: Timestamp) -> Self {
        let next = timetable.after(now).next().map(|due| due.at);
        let waiting = at_start.map(|grace| (RunCause::Start, Due { at: now, grace }));
        let waiting_for = Vec::new();
        Self { timetable, began: now, through: now, next, waiting, waiting_for, running: false }
    }

    /// Records that every time up to `through` was dealt with before a restart.
    pub fn resume(&mut self, through: Timestamp) -> Option<Step> {
        if self.through == self.began {
            self.move_to(through);
            return None;
        }
        // The store answered late and newer runs have gone ahead, so those in between are missed.
        let gap = self.timetable.after(through).take_while(|due| due.at <= self.began);
        gap.zip(1..=COUNT_LIMIT).last().map(missed)
    }

    /// Takes its times from `timetable`, but none up to `after` and none that it has taken.
    pub fn set_timetable(&mut self, timetable: Arc<Timetable>, after: Option<Timestamp>) {
        self.timetable = timetable;
        self.move_to(after.map_or(self.through, |after| after.max(self.through)));
    }

    /// When `poll` next has something to do, unless a broker's health or the clock changes first.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.next.map(|next| before(next, LEAD))
    }

    /// `unhealthy` names the brokers that the job needs and cannot have.
    pub fn poll(&mut self, now: Timestamp, unhealthy: impl FnOnce() -> Vec<String>) -> Vec<Step> {
        if self.through > now && between(now, self.through) > LONGEST_CORRECTION {
            self.move_to(now);
        }
        let mut steps = Vec::new();
        if self.waiting.is_some_and(|(_, due)| due.is_missed(now)) {
            steps.extend(self.give_up_waiting());
        }
        let (skipped, fresh) = self.take_due(now);
        steps.extend(skipped);
        if let Some(due) = fresh {
            // It replaces the run that waits. That is reported only if a broker was holding that
            // run back.
            if !self.waiting_for.is_empty() {
                steps.extend(self.give_up_waiting());
            }
            self.waiting = Some((RunCause::Schedule, due));
        }
        if let Some((cause, due)) = self.waiting {
            self.waiting_for = unhealthy();
            if self.waiting_for.is_empty() {
                self.waiting = None;
                steps.push(match self.mark_running() {
                    true => Step::Start(cause, due),
                    false => Step::Skip(cause, due.at, RunResult::StillRunning),
                });
            }
        }
        steps
    }

    /// Marks the job as running, unless it is already.
    pub fn mark_running(&mut self) -> bool {
        !std::mem::replace(&mut self.running, true)
    }

    /// Marks the job as running since before a restart, which then does not start it again.
    pub fn inherit_run(&mut self) {
        self.running = true;
        self.waiting = None;
    }

    pub fn is_running(&self) -> bool {
        self.running
    }

    /// Marks the run as over.
    pub fn mark_idle(&mut self) {
        self.running = false;
    }

    pub fn waiting_for(&self) -> &[String] {
        &self.waiting_for
    }

    fn move_to(&mut self, time: Timestamp) {
        self.through = time;
        self.next = self.timetable.after(time).next().map(|due| due.at);
    }

    fn give_up_waiting(&mut self) -> Option<Step> {
        let (cause, due) = self.waiting.take()?;
        let result = match std::mem::take(&mut self.waiting_for) {
            brokers if brokers.is_empty() => RunResult::Missed { runs: 1 },
            brokers => RunResult::NeedsUnmet { brokers },
        };
        Some(Step::Skip(cause, due.at, result))
    }

    /// Takes every time that has come: one step for all that are too late, and the newest that is
    /// not.
    fn take_due(&mut self, now: Timestamp) -> (Option<Step>, Option<Due>) {
        let (mut late, mut runs, mut fresh) = (None, 0u32, None);
        while self.wake_at().is_some_and(|wake| wake <= now) {
            let Some(due) = self.timetable.after(self.through).next() else { break };
            let mut through = due.at;
            if due.is_missed(now) {
                late = Some(due);
                runs = runs.saturating_add(1);
                if runs == COUNT_LIMIT {
                    let reach = self.timetable.longest_grace().saturating_add(LEAD);
                    through = through.max(before(now, reach));
                }
            } else {
                fresh = Some(due);
            }
            self.move_to(through);
        }
        (late.map(|due| missed((due, runs))), fresh)
    }
}

fn missed((last, runs): (Due, u32)) -> Step {
    Step::Skip(RunCause::Schedule, last.at, RunResult::Missed { runs })
}
