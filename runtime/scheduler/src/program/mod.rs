//! A program as a job's task.

mod find;

use std::ffi::OsString;
use std::io::{self, PipeReader};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use mamori_core::config::{ConfigError, Variables, read_env_file};
use mamori_host::ProcessTree;
use tokio::task::spawn_blocking;

use crate::{RunResult, logs};

/// How long a program has between being asked to stop and being killed.
const STOP_GRACE: Duration = Duration::from_secs(5);
/// Without these, Python holds its output back, and on Japanese Windows writes it in cp932.
const DEFAULT_VARIABLES: [(&str, &str); 2] =
    [("PYTHONUNBUFFERED", "1"), ("PYTHONIOENCODING", "utf-8")];
/// What the system says of a file that it cannot run: `ERROR_BAD_EXE_FORMAT`, or `ENOEXEC`.
const NOT_A_PROGRAM: i32 = if cfg!(windows) { 193 } else { 8 };

/// A program, started with no shell and judged by its exit code alone. Whatever it leaves running
/// is killed when it exits.
#[derive(Clone)]
pub struct Program {
    /// A name to find on `PATH`, or a path from `cwd`.
    pub program: PathBuf,
    /// Its arguments.
    pub arguments: Vec<String>,
    /// A command to put before it, which then starts it. It is empty if there is none.
    pub launcher: Vec<OsString>,
    /// The folder that it runs in.
    pub cwd: PathBuf,
    /// Variables to add to the scheduler's own, read afresh for each run.
    pub env_file: Option<PathBuf>,
    /// Variables that win over both.
    pub variables: Variables,
    /// A folder of its own, for one log per run.
    pub log_dir: PathBuf,
}

/// Why a program cannot be started. Each message ends with the fix.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProgramError {
    /// The folder that it runs in is missing.
    #[error("the folder {} is missing; create it or correct `cwd`", .0.display())]
    NoFolder(PathBuf),
    /// Its file of variables cannot be read.
    #[error(transparent)]
    EnvFile(#[from] ConfigError),
    /// There is no such program.
    #[error("{} was not found; {CHECK_COMMAND}", .0.display())]
    NotFound(PathBuf),
    /// This file may not be executed.
    #[error("{} is not executable; {NAME_INTERPRETER}", .0.display())]
    NotExecutable(PathBuf),
    /// The operating system did not start it.
    #[error("{} could not be started: {}; {CHECK_COMMAND}", .0.display(), .1)]
    NotStarted(PathBuf, io::Error),
}

const NAME_INTERPRETER: &str =
    r#"name its interpreter first in `command`, as in ["python", "trade.py"]"#;
const CHECK_COMMAND: &str =
    "check `command`, and give the program's full path if it is not on PATH";

impl Program {
    /// The last of the wait is made on the starting thread, whose timer is finer than tokio's.
    pub(crate) const HEAD_START: Duration = Duration::from_millis(20);

    pub(crate) async fn run(
        self: Arc<Self>,
        due: Timestamp,
        wait: Duration,
        cut_short: impl Future<Output = RunResult>,
    ) -> RunResult {
        let (log_dir, at) = (self.log_dir.clone(), Instant::now() + wait);
        let mut cut_short = pin!(cut_short);
        // Off the runtime, because a folder on a network drive can hang.
        let started = tokio::select! {
            biased;
            result = &mut cut_short => return result,
            started = spawn_blocking(move || self.start(at)) => started,
        };
        let started = match started {
            Ok(started) => started.map_err(|error| error.to_string()),
            Err(panic) => Err(panic.to_string()),
        };
        let (mut tree, output) = match started {
            Ok(started) => started,
            Err(reason) => {
                logs::keep(log_dir, due, io::Cursor::new(format!("mamori: {reason}\n"))).await;
                return RunResult::failed(reason);
            }
        };
        let logged = logs::keep(log_dir, due, output);
        let result = tokio::select! {
            biased;
            status = tree.wait() => {
                drop(tree);
                match status {
                    Ok(status) if status.success() => RunResult::Succeeded,
                    Ok(status) => RunResult::failed(status),
                    Err(error) => RunResult::failed(error),
                }
            }
            result = cut_short => {
                tree.terminate(STOP_GRACE).await;
                result
            }
        };
        logged.await;
        result
    }

    fn start(&self, at: Instant) -> Result<(ProcessTree, PipeReader), ProgramError> {
        let (cwd, from_file) = self.surroundings()?;
        let file = self.file_to_start(&cwd, &from_file);
        std::thread::sleep(at.saturating_duration_since(Instant::now()));
        self.spawn(&file, &cwd, from_file).map_err(|error| match self.find() {
            Err(not_executable @ ProgramError::NotExecutable(_)) => not_executable,
            _ if error.raw_os_error() == Some(NOT_A_PROGRAM) => ProgramError::NotExecutable(file),
            _ => ProgramError::NotStarted(self.program.clone(), error),
        })
    }

    fn file_to_start(&self, cwd: &Path, from_file: &Variables) -> PathBuf {
        // Windows itself looks only for an `.exe`, but the `python` of pyenv is a `.bat`.
        if cfg!(windows)
            && let Ok(file) = self.find_from(cwd, from_file)
        {
            return file;
        }
        // Systems disagree on which folder a relative program is looked for in.
        if self.is_path() { cwd.join(&self.program) } else { self.program.clone() }
    }

    /// The folder that it runs in, and the variables in its `env_file`.
    fn surroundings(&self) -> Result<(PathBuf, Variables), ProgramError> {
        let cwd = std::path::absolute(&self.cwd).ok().filter(|cwd| cwd.is_dir());
        let cwd = cwd.ok_or_else(|| ProgramError::NoFolder(self.cwd.clone()))?;
        let from_file = self.env_file.as_deref().map(read_env_file).transpose()?;
        Ok((cwd, from_file.unwrap_or_default()))
    }

    fn is_path(&self) -> bool {
        self.program.components().count() > 1
    }

    fn spawn(
        &self,
        file: &Path,
        cwd: &Path,
        from_file: Variables,
    ) -> io::Result<(ProcessTree, PipeReader)> {
        let mut command = match self.launcher.split_first() {
            None => Command::new(file),
            Some((launcher, arguments)) => {
                let mut command = Command::new(launcher);
                command.args(arguments).arg(file);
                command
            }
        };
        let unset =
            DEFAULT_VARIABLES.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
        command.args(&self.arguments).current_dir(cwd);
        command.envs(unset).envs(from_file).envs(&self.variables);
        let (output, writer) = io::pipe()?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        Ok((ProcessTree::spawn(command)?, output))
    }
}
