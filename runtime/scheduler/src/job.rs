//! What to run, and on what terms.

use std::ffi::OsString;
use std::fmt;
use std::io;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::{Timestamp, ZonedDateTime};

use crate::{Program, ProgramError, Run, RunResult, Timetable};

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// A task and its timetable. Two runs of one job never overlap.
#[derive(Clone)]
pub struct Job {
    pub(crate) name: String,
    pub(crate) timetable: Arc<Timetable>,
    pub(crate) timeout: Duration,
    pub(crate) retries: u32,
    pub(crate) at_start: Option<Duration>,
    needs: Vec<String>,
    task: Task,
}

#[derive(Clone)]
enum Task {
    Closure(Arc<dyn Fn(Run) -> BoxFuture<'static, Result<(), String>> + Send + Sync>),
    Program(Arc<Program>),
}

impl Task {
    fn closure<F, E>(task: impl Fn(Run) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: fmt::Display,
    {
        Self::Closure(Arc::new(move |run| {
            task(run).map(|ended| ended.map_err(|error| error.to_string())).boxed()
        }))
    }
}

impl Job {
    /// A job that awaits a closure, which must not block. An error or a panic fails that run, and
    /// the error's text goes into the notice. At the timeout its future is dropped.
    pub fn new<F, E>(
        name: &str,
        timetable: Timetable,
        task: impl Fn(Run) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: fmt::Display,
    {
        Self::of(name, timetable, Task::closure(task))
    }

    /// A job that starts a program.
    pub fn program(name: &str, timetable: Timetable, program: Program) -> Self {
        Self::of(name, timetable, Task::Program(Arc::new(program)))
    }

    fn of(name: &str, timetable: Timetable, task: Task) -> Self {
        let (name, timetable) = (name.to_owned(), Arc::new(timetable));
        Self {
            name,
            timetable,
            timeout: DEFAULT_TIMEOUT,
            retries: 0,
            at_start: None,
            needs: Vec::new(),
            task,
        }
    }

    /// Puts a closure in the place of its task, to rehearse a config without its programs.
    pub fn with_task<F, E>(self, task: impl Fn(Run) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: fmt::Display,
    {
        Self { task: Task::closure(task), ..self }
    }

    /// Has another command start its program, if it has one: see [`Program::launcher`].
    pub fn launched_by(mut self, launcher: Vec<OsString>) -> Self {
        if let Task::Program(program) = &mut self.task {
            Arc::make_mut(program).launcher = launcher;
        }
        self
    }

    /// Stops a run after this long, instead of 30 minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Tries a run that fails or times out up to this many more times, within its grace.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Also runs when the scheduler starts, on any day, with this grace.
    pub fn run_at_start(self, grace: Duration) -> Self {
        Self { at_start: Some(grace), ..self }
    }

    /// Holds each run, within its grace, until these brokers are healthy.
    pub fn needing(self, brokers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { needs: brokers.into_iter().map(Into::into).collect(), ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The brokers that it waits for.
    pub fn needs(&self) -> &[String] {
        &self.needs
    }

    /// Its times after `now`, in its own zone. They seldom end, so take as many as you need.
    pub fn next_runs(&self, now: Timestamp) -> impl Iterator<Item = ZonedDateTime> {
        self.timetable.after(now).map(|due| due.at.to_zoned_datetime(self.timetable.zone().clone()))
    }

    /// Reads the output of its latest run from disk, if it is a program that has run.
    pub fn log(&self) -> io::Result<Option<String>> {
        self.log_of(None)
    }

    pub(crate) fn log_of(&self, due: Option<Timestamp>) -> io::Result<Option<String>> {
        match &self.task {
            Task::Closure(_) => Ok(None),
            Task::Program(program) => crate::logs::read(&program.log_dir, due),
        }
    }

    /// The file that a run would start now, if it is a program. See [`Program::find`].
    pub fn find_program(&self) -> Result<Option<PathBuf>, ProgramError> {
        match &self.task {
            Task::Closure(_) => Ok(None),
            Task::Program(program) => program.find().map(Some),
        }
    }

    /// The longest that a run can last, with all its tries.
    pub(crate) fn longest_run(&self) -> Duration {
        let grace = self.timetable.longest_grace().max(self.at_start.unwrap_or_default());
        if self.retries == 0 { self.timeout } else { self.timeout.saturating_add(grace) }
    }

    /// How long before its time the task should be called, to get ready.
    pub(crate) fn head_start(&self) -> Duration {
        match self.task {
            Task::Closure(_) => Duration::ZERO,
            Task::Program(_) => Program::HEAD_START,
        }
    }

    /// Does the task, after `wait`: what is left of its head start.
    /// If `cut_short` ends first, the task is stopped and that is the result.
    pub(crate) async fn perform(
        &self,
        run: &Run,
        wait: Duration,
        cut_short: impl Future<Output = RunResult>,
    ) -> RunResult {
        let closure = match &self.task {
            Task::Program(program) => return program.clone().run(run.due, wait, cut_short).await,
            Task::Closure(closure) => closure,
        };
        let work = AssertUnwindSafe(async { closure(run.clone()).await }).catch_unwind();
        tokio::select! {
            biased;
            ended = work => match ended {
                Ok(Ok(())) => RunResult::Succeeded,
                Ok(Err(reason)) => RunResult::failed(reason),
                Err(_) => RunResult::failed("it panicked"),
            },
            result = cut_short => result,
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("name", &self.name).finish_non_exhaustive()
    }
}
