//! The supervisor: it starts the daemon, starts it again after a crash, and replaces it on request.
//!
//! It reads no config, opens no store and calls no broker. One daemon at most has the store: the
//! next is told to start only when the last has released it, or has ended.

use std::env;
use std::path::Path;
use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use mamori_host::{HangUps, HeldProgram, shutdown_signal};
use tokio::time::{Instant, sleep_until};

use super::backoff::Backoff;
use super::children::{Answer, Children, Id, News};
use super::control::{Control, Program, Restart, Restarted};
use super::messages::{self, Command, Serving};

/// How long a daemon has to prepare, or to start.
const START_LIMIT: Duration = Duration::from_secs(30);
/// How long it has to hand over, or to say that it cannot. After that it is taken to have hung.
const HANDOVER_LIMIT: Duration = Duration::from_secs(60);
/// With `--force`, how long it has to begin. One that works begins in a second.
const FORCED_LIMIT: Duration = Duration::from_secs(5);
/// How long it has to stop. The service managers wait a little longer.
const STOP_LIMIT: Duration = Duration::from_secs(95);
/// After this long with no daemon, a refusal serves a bot better than a connection that hangs.
const LONGEST_GAP: Duration = Duration::from_secs(5);

struct Supervisor {
    children: Children,
    control: Control,
    /// What the daemon runs.
    program: Program,
    /// That program's file, which an upgrade may have moved aside since.
    held: HeldProgram,
    stop_signal: Pin<Box<dyn Future<Output = ()>>>,
    hang_ups: HangUps,
    reload_wanted: bool,
    /// When the daemon must have ended, once it has been asked to.
    stop_by: Option<Instant>,
    stop_signals: u32,
}

/// What ends a wait.
enum Wake {
    Answer(Id, Answer),
    Ended(Id, String),
    Restart(Restart),
    Timeout,
    Other,
}

/// Supervises until it is asked to stop. It fails if the first daemon does not start.
pub async fn run() -> Result<()> {
    let file = env::current_exe()?;
    let mut supervisor = Supervisor {
        stop_signal: Box::pin(shutdown_signal()?),
        hang_ups: HangUps::listen()?,
        children: Children::new(),
        control: Control::listen().await.context("no port on 127.0.0.1 can be opened")?,
        held: HeldProgram::open(&file),
        program: Program { file, search_path: None },
        reload_wanted: false,
        stop_by: None,
        stop_signals: 0,
    };
    match supervisor.start_afresh().await {
        Ok(_) => supervisor.keep_serving().await,
        Err(reason) if supervisor.stop_by.is_none() => return Err(anyhow!(reason)),
        Err(_) => {}
    }
    supervisor.wait_for_stop().await;
    Ok(())
}

impl Supervisor {
    async fn keep_serving(&mut self) {
        let (mut backoff, mut since) = (Backoff::default(), Instant::now());
        while self.stop_by.is_none() {
            let daemon = self.children.serving();
            if daemon.is_none() {
                self.recover(backoff.after_crash(since.elapsed()), &mut backoff).await;
                since = Instant::now();
                continue;
            }
            match self.next(None, true).await {
                Wake::Restart(restart) => self.answer(restart).await,
                Wake::Ended(id, how) if Some(id) == daemon => {
                    tracing::error!("the daemon ended ({how}); starting it again");
                }
                _ => {}
            }
        }
    }

    /// Starts daemons until one serves, the first of them after `wait`.
    async fn recover(&mut self, mut wait: Duration, backoff: &mut Backoff) {
        let began = Instant::now();
        let mut due = began + wait;
        while self.stop_by.is_none() && self.children.serving().is_none() {
            if due >= began + LONGEST_GAP {
                self.children.close_ports();
            }
            if due > Instant::now() {
                if let Wake::Restart(restart) = self.next(Some(due), true).await {
                    self.answer(restart).await;
                }
            } else if let Err(reason) = self.start_afresh().await {
                wait = backoff.after_failed_start();
                due = Instant::now() + wait;
                tracing::error!(
                    "the daemon did not start, and is tried again in {wait:?}: {reason}"
                );
            }
        }
    }

    async fn start_afresh(&mut self) -> Result<Serving, String> {
        let id = self.spawn(&self.held.path(), &self.program.clone())?;
        let started = self.start(id).await;
        if started.is_err() {
            self.end(id).await;
        }
        started
    }

    async fn answer(&mut self, Restart { program, force, answer }: Restart) {
        let search_path = program.search_path.or_else(|| self.program.search_path.clone());
        let result = self.restart(Program { search_path, ..program }, force).await;
        if let Err(reason) = &result {
            tracing::warn!("a restart failed: {reason}");
        }
        let _ = answer.send(result);
    }

    async fn restart(&mut self, program: Program, force: bool) -> Result<Restarted, String> {
        let unchanged = |reason| format!("nothing was restarted: {reason}");
        let held = HeldProgram::open(&program.file);
        let new = self.spawn(&program.file, &program).map_err(unchanged)?;
        let old = match self.make_way_for(new, force).await {
            Ok(old) => old,
            Err(reason) => {
                self.end(new).await;
                return Err(unchanged(reason));
            }
        };
        match self.start(new).await {
            Ok(serving) => {
                old.inspect(|&old| self.children.tell(old, &Command::Retire));
                self.program = program;
                self.held = held;
                let jobs = self.children.runs().map(|(job, _)| job.clone()).collect();
                Ok(Restarted { program: self.program.file.clone(), serving, jobs })
            }
            Err(reason) => {
                self.end(new).await;
                let sequel = self.bring_back(old).await;
                Err(format!("the new daemon did not start, and {sequel}: {reason}"))
            }
        }
    }

    /// Has `new` prepare, and then the daemon that serves release the store. It gives that daemon.
    async fn make_way_for(&mut self, new: Id, force: bool) -> Result<Option<Id>, String> {
        self.ask(new, &Command::Prepare { force }, START_LIMIT).await?;
        let Some(old) = self.children.serving() else { return Ok(None) };
        let limit = if force { FORCED_LIMIT } else { HANDOVER_LIMIT };
        match self.ask(old, &Command::HandOver { force }, limit).await {
            Ok(_) => Ok(Some(old)),
            Err(reason) if self.children.is_alive(old) => Err(reason),
            Err(reason) => {
                tracing::error!("the daemon did not hand over: {reason}");
                Ok(None)
            }
        }
    }

    /// Starts the old daemon again, from the program and the config that it has in memory.
    async fn bring_back(&mut self, old: Option<Id>) -> &'static str {
        let Some(old) = old else { return "none is serving" };
        if self.start(old).await.is_ok() {
            return "the old one is serving again";
        }
        self.children.tell(old, &Command::Retire);
        "neither did the old one"
    }

    /// Starts a program, whose file is now at `path`.
    fn spawn(
        &mut self,
        path: &Path,
        Program { file, search_path }: &Program,
    ) -> Result<Id, String> {
        let mut command = std::process::Command::new(path);
        command.args(env::args_os().skip(1)).arg(format!("--supervised={}", messages::VERSION));
        command.envs(search_path.iter().map(|path| ("PATH", path)));
        let failed = |error| format!("{} cannot be run: {error}", file.display());
        self.children.spawn(command).map_err(failed)
    }

    async fn start(&mut self, id: Id) -> Result<Serving, String> {
        let runs = self.children.runs().map(|(_, run)| run.clone()).collect();
        let start =
            Command::Start { note: self.control.note(), runs, config: self.children.last_config() };
        match self.ask(id, &start, START_LIMIT).await? {
            Answer::Serving(serving) => Ok(serving),
            _ => Err("it gave an answer that makes no sense".to_owned()),
        }
    }

    /// Gives a child a command, and waits for its answer. One that gives none in time is killed.
    async fn ask(
        &mut self,
        id: Id,
        command: &Command,
        mut limit: Duration,
    ) -> Result<Answer, String> {
        self.children.tell(id, command);
        let (began, daemon) = (Instant::now(), self.children.serving());
        while self.children.is_alive(id) {
            // One that has begun to hand over is saving, and must not be hurried.
            if daemon == Some(id) && self.children.serving().is_none() {
                limit = HANDOVER_LIMIT;
            }
            match self.next(Some(began + limit), false).await {
                Wake::Answer(from, Answer::Failed(reason)) if from == id => return Err(reason),
                Wake::Answer(from, answer) if from == id => return Ok(answer),
                Wake::Ended(from, how) if from == id => {
                    return Err(format!("it ended ({how}); the log may say why"));
                }
                // Bots must not wait for a newcomer that may never answer.
                Wake::Ended(from, how) if Some(from) == daemon => {
                    return Err(format!("the daemon ended meanwhile ({how}); try again"));
                }
                Wake::Timeout => {
                    self.end(id).await;
                    return Err(format!("it did not answer in {limit:?}, and was killed"));
                }
                _ => {}
            }
        }
        Err("it has ended; the log may say why".to_owned())
    }

    /// Kills a child, and waits until it can hold nothing.
    async fn end(&mut self, id: Id) {
        self.children.kill(id);
        while self.children.is_alive(id) {
            self.next(None, false).await;
        }
    }

    async fn wait_for_stop(&mut self) {
        // One may have been started since the others were told.
        self.stop();
        while !self.children.alive().is_empty() {
            if self.children.serving().is_none() {
                self.children.close_ports();
            }
            if let Wake::Timeout = self.next(self.stop_by, false).await {
                for id in self.children.alive() {
                    tracing::error!("the daemon did not stop in time, and is killed");
                    self.end(id).await;
                }
            }
        }
    }

    /// A second signal stops the jobs too, and a third kills the daemon.
    fn stop(&mut self) {
        let limit = if self.stop_signals < 3 { STOP_LIMIT } else { Duration::ZERO };
        let deadline = Instant::now() + limit;
        self.stop_by = Some(self.stop_by.map_or(deadline, |earlier| earlier.min(deadline)));
        for id in self.children.alive() {
            self.children.tell(id, &Command::Stop { now: self.stop_signals > 1 });
        }
    }

    /// Waits for one thing to happen, and does whatever needs no decision.
    async fn next(&mut self, deadline: Option<Instant>, takes_restarts: bool) -> Wake {
        let serving = self.children.serving();
        if let Some(daemon) = serving.filter(|_| self.reload_wanted) {
            self.reload_wanted = false;
            self.children.tell(daemon, &Command::Reload);
        }
        tokio::select! {
            event = self.children.next_event() => match self.children.handle(event).await {
                Some(News::Answer(id, answer)) => return Wake::Answer(id, answer),
                Some(News::Ended(id, how)) => return Wake::Ended(id, how),
                Some(News::Signalled(id)) if Some(id) == serving => self.stop(),
                Some(News::Signalled(id)) => self.children.tell(id, &Command::Stop { now: false }),
                None => {}
            },
            () = &mut self.stop_signal => {
                self.stop_signal = match shutdown_signal() {
                    Ok(next) => Box::pin(next),
                    Err(_) => Box::pin(std::future::pending()),
                };
                self.stop_signals += 1;
                self.stop();
            }
            () = self.hang_ups.next() => self.reload_wanted = true,
            Some(restart) = self.control.next(), if takes_restarts => return Wake::Restart(restart),
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                return Wake::Timeout;
            }
        }
        Wake::Other
    }
}
