//! The daemon's process. It prepares, serves, and then stops or hands over.
//!
//! One that has handed over stays for as long as its jobs and its last requests do. If the next
//! fails to start, it is told to serve again.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use mamori_core::Context;
use mamori_core::config::redact;
use mamori_gateway::{BindError, SocketKeeper, Sockets};
use mamori_host::{HangUps, shutdown_signal};
use mamori_store::StateDir;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::control::NOTE;
use super::messages::{Command, Report, Serving, VERSION};
use super::parent::Parent;
use crate::{Config, Daemon, Plan, Retired, StartError};

/// How long a stop waits for running jobs.
const JOBS_LIMIT: Duration = Duration::from_secs(60);
/// How long a restart waits for a moment with no order in flight.
const PAUSE_LIMIT: Duration = Duration::from_secs(30);
/// A daemon that was just killed may hold the state folder for a moment longer.
const LOCK_WAIT: Duration = Duration::from_secs(1);
const SAVE_NOTES_EVERY: Duration = Duration::from_secs(10);

struct Process {
    parent: Arc<Parent>,
    commands: mpsc::Receiver<Command>,
    hang_ups: HangUps,
    /// What is left to finish from each time that it handed over.
    retired: JoinSet<()>,
}

/// Does as the supervisor says. A failure is the supervisor's to tell of.
pub async fn run(version: u32, load: impl Fn() -> Result<Config>) -> Result<ExitCode> {
    let (hang_ups, signal) = (HangUps::listen()?, shutdown_signal()?);
    let (parent, commands) = Parent::connect().context("only a supervisor passes --supervised")?;
    let told = parent.clone();
    tokio::spawn(async move {
        signal.await;
        told.report(&Report::Signalled);
    });
    let mut process = Process { parent, commands, hang_ups, retired: JoinSet::new() };
    let result = process.obey(version, load).await;
    if let Err(error) = &result {
        process.fail(&format!("{error:#}"));
    }
    while process.retired.join_next().await.is_some() {}
    process.parent.flush().await;
    Ok(if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Process {
    async fn obey(&mut self, version: u32, load: impl Fn() -> Result<Config>) -> Result<()> {
        ensure!(
            version == VERSION,
            "this release cannot run under the older one's supervisor; stop mamori and start it"
        );
        let mut own_config = None;
        loop {
            match next_command(&self.parent, &mut self.commands).await {
                Some(Command::Prepare { force }) => {
                    self.prepare(own_config.insert(load()?), force).await?;
                }
                Some(Command::Start { note, runs, config: last_config }) => {
                    let config = match (own_config.take(), last_config) {
                        (Some(config), _) => config,
                        // This start follows a crash, and the file may be half edited.
                        (None, Some(last)) => Config::restore(&serde_json::from_value(last)?)?,
                        (None, None) => load()?,
                    };
                    let daemon = self.start(&config, note.clone(), runs).await?;
                    let notes = tokio::spawn(keep_notes(config.state_dir.clone(), note));
                    let _notes = AbortOnDropHandle::new(notes);
                    let Some(running) = self.serve(daemon).await else { return Ok(()) };
                    own_config = Some(running);
                }
                _ => return Ok(()),
            }
        }
    }

    fn fail(&self, reason: &str) {
        self.parent.report(&Report::Failed { reason: redact(reason).into_owned() });
    }

    /// Finds what would keep it from serving, while the old daemon still does.
    async fn prepare(&self, config: &Config, force: bool) -> Result<()> {
        let plan = Plan::new(config, Context::system()?)?;
        let ports = plan.brokers.iter().filter_map(|broker| broker.listen).chain([plan.listen]);
        for address in ports.filter(|address| address.port() != 0) {
            self.parent.open(address).await.map_err(|error| BindError { address, error })?;
        }
        // A local store is the old daemon's alone until it has handed over.
        if plan.store.is_shared()
            && !force
            && let Err(error) = mamori_store::open(&plan.store).now().await
        {
            bail!("{error}; to restart without the store, add --force");
        }
        self.parent.report(&Report::Prepared);
        Ok(())
    }

    async fn start(&self, config: &Config, note: String, runs: Vec<Value>) -> Result<Daemon> {
        let (plan, state) = take_state(config).await?;
        save_notes(state.path(), &note);
        let runs = runs.into_iter().map(serde_json::from_value).collect::<Result<_, _>>()?;
        let sockets = Sockets::kept_by(self.parent.clone());
        let mut daemon = Daemon::take_over(plan, state, sockets.clone(), runs).await?;
        let parent = self.parent.clone();
        parent.report_config(config);
        daemon.on_reload = Box::new(move |config| parent.report_config(config));
        self.parent.deliver_to(sockets, daemon.mamori.scheduler.clone());
        self.parent.report(&Report::Serving(Serving {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            journal_error: daemon.mamori.journal.trouble().map(|it| redact(&it.0).into_owned()),
        }));
        Ok(daemon)
    }

    /// Serves until it stops, or hands over. Then it gives the config that it ran last.
    async fn serve(&mut self, mut daemon: Daemon) -> Option<Config> {
        loop {
            let command = next_command(&self.parent, &mut self.commands);
            let Some(Command::HandOver { force }) =
                daemon.reload_until(&mut self.hang_ups, command).await
            else {
                self.stop(daemon).await;
                return None;
            };
            let limit = if force { Duration::from_secs(1) } else { PAUSE_LIMIT };
            let pause = timeout(limit, daemon.pause_between_orders());
            match self.parent.stop.run_until_cancelled(pause).await {
                Some(paused) if paused.is_ok() || force => {
                    return Some(self.hand_over(daemon).await);
                }
                Some(_) => self.fail(&format!(
                    "orders were in flight for all of {limit:?}; try again, or add --force, and \
                     their bots are told that the outcome is unknown"
                )),
                None => self.fail("mamori is stopping"),
            }
        }
    }

    async fn hand_over(&mut self, daemon: Daemon) -> Config {
        let config = daemon.config.clone();
        self.parent.report(&Report::Leaving);
        let retired = daemon.hand_over().await;
        let runs = retired.runs.iter().map(|it| (it.run.job.clone(), serde_json::json!(it)));
        self.parent.report(&Report::Released { runs: runs.collect() });
        self.retired.spawn(finish(retired, self.parent.clone()));
        config
    }

    async fn stop(&mut self, mut daemon: Daemon) {
        let scheduler = daemon.mamori.scheduler.clone();
        let running = scheduler.jobs().into_iter().filter(|job| job.running.is_some());
        for job in running {
            tracing::info!(
                job = job.name,
                "waiting up to {JOBS_LIMIT:?} for a job; a second Ctrl-C or SIGTERM stops it"
            );
        }
        let jobs = async {
            tokio::select! {
                () = scheduler.finish_runs() => {}
                () = time_to_stop_jobs(&self.parent) => {}
            }
        };
        daemon.reload_until(&mut self.hang_ups, jobs).await;
        daemon.shut_down().await;
    }
}

/// `None` once it is to stop.
async fn next_command(parent: &Parent, commands: &mut mpsc::Receiver<Command>) -> Option<Command> {
    parent.stop.run_until_cancelled(commands.recv()).await.flatten()
}

async fn time_to_stop_jobs(parent: &Parent) {
    parent.stop.cancelled().await;
    let _ = timeout(JOBS_LIMIT, parent.stop_now.cancelled()).await;
}

/// Lets what was under way at a handover end, and tells of each job as it does.
async fn finish(retired: Retired, parent: Arc<Parent>) {
    let mut reports = JoinSet::new();
    for handed in &retired.runs {
        let (job, parent) = (handed.run.job.clone(), parent.clone());
        let scheduler = retired.scheduler().clone();
        reports.spawn(async move {
            let outcome = scheduler.outcome_of(&job).await.map(|run| serde_json::json!(run));
            parent.report(&Report::RunEnded { job, outcome });
        });
    }
    retired.finish(time_to_stop_jobs(&parent), parent.stop.cancelled()).await;
    while reports.join_next().await.is_some() {}
}

async fn take_state(config: &Config) -> Result<(Plan, StateDir), StartError> {
    let began = Instant::now();
    loop {
        match Plan::with_state(config) {
            Err(StartError::State(_))
                if config.state_dir.is_dir() && began.elapsed() < LOCK_WAIT =>
            {
                sleep(Duration::from_millis(10)).await;
            }
            result => return result,
        }
    }
}

fn save_notes(folder: &std::path::Path, note: &str) {
    StateDir::save_note(folder, NOTE, note);
    StateDir::save_note(folder, "pid", std::process::id());
}

/// Writes the notes again if they are missing, as after a start on a full disk.
async fn keep_notes(folder: PathBuf, note: String) {
    loop {
        sleep(SAVE_NOTES_EVERY).await;
        if StateDir::read_note(&folder, NOTE).is_none() {
            save_notes(&folder, &note);
        }
    }
}
