//! The status of jobs and their runs.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use jiff::{Timestamp, ZonedDateTime};
use mamori_core::config::redact;
use mamori_core::notice::JobNews;
use serde::{Deserialize, Serialize};

/// The most characters that are kept of why a run failed.
const REASON_LIMIT: usize = 1000;

/// How a job is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct JobStatus {
    /// Its name.
    pub name: String,
    /// The run that is under way.
    pub running: Option<Run>,
    /// The brokers that a due run is waiting for.
    pub waiting_for: Vec<String>,
    /// The run that ended, or was skipped, last.
    pub last: Option<Run>,
    /// Its next few times, in its own zone: `2027-01-04T09:00:00+09:00[Asia/Tokyo]`.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<String>))]
    pub next: Vec<ZonedDateTime>,
    /// How many runs have had each kind of result since the scheduler started.
    pub counts: BTreeMap<String, u64>,
}

/// One run of a job, or one that was skipped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Run {
    /// The job's name.
    pub job: String,
    /// Why it was due.
    pub cause: RunCause,
    /// When it was due.
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub due: Timestamp,
    /// When it started, if it did.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, format = DateTime))]
    pub started: Option<Timestamp>,
    /// When its result became known.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, format = DateTime))]
    pub ended: Option<Timestamp>,
    /// How it ended, if it has.
    pub result: Option<RunResult>,
}

impl Run {
    pub(crate) fn new(job: &str, cause: RunCause, due: Timestamp) -> Self {
        Self { job: job.to_owned(), cause, due, started: None, ended: None, result: None }
    }

    pub(crate) fn ending(self, result: RunResult, now: Timestamp) -> Self {
        Self { ended: Some(now), result: Some(result), ..self }
    }
}

/// A run that is under way in a process that has handed over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InheritedRun {
    /// The run.
    pub run: Run,
    /// Which start of mamori claimed it.
    pub(crate) start_id: String,
}

/// Why a run was due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RunCause {
    /// Its timetable said so.
    Schedule,
    /// The scheduler started.
    Start,
    /// A person asked.
    Manual,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RunResult {
    /// It exited with code 0, or its closure returned `Ok`.
    Succeeded,
    /// It could not start, or ended badly.
    Failed {
        /// Why. It holds none of a program's output.
        reason: String,
    },
    /// It was stopped at its timeout.
    TimedOut {
        /// The timeout.
        seconds: u64,
    },
    /// The scheduler stopped or crashed under it, so it may have done part of its work.
    Interrupted,
    /// It was later than its grace.
    Missed {
        /// How many runs were, this being the last. Counting stops at about a thousand.
        runs: u32,
    },
    /// It was skipped because the run before was still going.
    StillRunning,
    /// It was skipped because brokers that it needs were not healthy within its grace.
    NeedsUnmet {
        /// Their names.
        brokers: Vec<String>,
    },
    /// It was skipped because the shared store could not grant it.
    Unclaimed {
        /// Why.
        reason: String,
    },
    /// Another machine took it. This is never reported or counted.
    Elsewhere,
}

impl RunResult {
    /// Its `kind` in JSON, and its key in [`JobStatus::counts`].
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed { .. } => "failed",
            Self::TimedOut { .. } => "timed-out",
            Self::Interrupted => "interrupted",
            Self::Missed { .. } => "missed",
            Self::StillRunning => "still-running",
            Self::NeedsUnmet { .. } => "needs-unmet",
            Self::Unclaimed { .. } => "unclaimed",
            Self::Elsewhere => "elsewhere",
        }
    }

    pub(crate) fn failed(reason: impl fmt::Display) -> Self {
        Self::Failed { reason: redact(&reason.to_string()).chars().take(REASON_LIMIT).collect() }
    }

    /// What a person should hear, if this is trouble.
    pub(crate) fn trouble(&self) -> Option<JobNews> {
        Some(match self {
            Self::Succeeded | Self::Elsewhere => return None,
            Self::Failed { reason } => JobNews::Failed(reason.clone()),
            Self::TimedOut { seconds } => JobNews::TimedOut(Duration::from_secs(*seconds)),
            Self::Interrupted => JobNews::Failed(self.to_string()),
            Self::Missed { runs } => JobNews::Missed(*runs),
            Self::StillRunning => JobNews::StillRunning,
            Self::NeedsUnmet { brokers } => JobNews::NeedsUnmet(brokers.clone()),
            Self::Unclaimed { reason } => JobNews::Unclaimed(reason.clone()),
        })
    }
}

impl fmt::Display for RunResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Succeeded => write!(f, "succeeded"),
            Self::Failed { reason } => write!(f, "failed: {reason}"),
            Self::TimedOut { seconds } => write!(f, "timed out after {seconds} s"),
            Self::Interrupted => write!(f, "interrupted when mamori stopped; it is not run again"),
            Self::Missed { runs: 1 } => write!(f, "missed"),
            Self::Missed { runs } => write!(f, "missed {runs} runs"),
            Self::StillRunning => write!(f, "skipped: the run before was still going"),
            Self::NeedsUnmet { brokers } => {
                write!(f, "skipped: {} not healthy", brokers.join(", "))
            }
            Self::Unclaimed { reason } => write!(f, "skipped: {reason}"),
            Self::Elsewhere => write!(f, "taken by another machine"),
        }
    }
}
