//! Runs async closures and programs by the wall clock: never twice, never late, and never skipped
//! without a report.
//!
//! A [`Timetable`] says when, a [`Job`] says what, and a [`Scheduler`] runs the jobs. It follows
//! the clock through sleep, corrections and daylight saving, and through restarts if it is given
//! a store.
//!
//! ```no_run
#![doc = include_str!("../examples/closures.rs")]
//! ```

mod config;
mod driver;
mod handover;
mod job;
mod logs;
mod program;
mod reconfigure;
mod retries;
mod run_store;
mod schedule;
mod scheduler;
mod status;
mod timetable;

pub use self::job::Job;
pub use self::program::{Program, ProgramError};
pub use self::scheduler::{JobError, Scheduler, SchedulerBuilder, Started};
pub use self::status::{InheritedRun, JobStatus, Run, RunCause, RunResult};
pub use self::timetable::{CronError, Timetable};
