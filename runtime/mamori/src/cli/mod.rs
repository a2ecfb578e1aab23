//! The command line.

mod check;
mod client;
#[cfg(feature = "drill")]
mod demo;
mod exec;
mod find_daemon;
mod halt;
mod incidents;
mod init;
mod jobs;
mod key;
mod listing;
mod log;
mod logins;
mod order_text;
mod orders;
mod output;
mod plugins;
mod positions;
mod reload;
mod restart;
mod run;
mod service;
mod services;
mod settle;
mod spreadsheet;
mod status;
mod store;
mod waiting;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{CommandFactory, Parser, Subcommand};
use mamori_core::config::redact;
#[cfg(feature = "drill")]
use mamori_host::shutdown_signal;
#[cfg(feature = "drill")]
use mamori_testkit::Simulate;

use self::client::Client;
use self::output::{Output, Times};
use crate::Config;
use crate::setup::OWN_COMMAND;

/// Keeps unattended trading bots running through broker API failures.
#[derive(Debug, Parser)]
#[command(name = "mamori", version)]
pub struct Cli {
    /// The config file
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "MAMORI_CONFIG",
        default_value = "mamori.toml"
    )]
    config: PathBuf,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Watch eight simulated bots ride out an outage; needs no account or config
    #[cfg(feature = "drill")]
    Demo(demo::Demo),
    /// Write a starter config
    Init(init::Init),
    /// Check the config, then each credential, permission, clock, job and webhook; places no order
    Check(check::Check),
    /// Run the daemon
    Run(run::Run),
    /// Run an unedited Python or Node bot through the daemon
    Exec(exec::Exec),
    /// Print stand-in keys, which only this daemon accepts and which name a service
    Key(key::Key),
    /// Serve one bot of `mamori exec`
    #[command(hide = true)]
    Relay(exec::RunRelay),
    /// Make the daemon take up a changed config and .env, with no dropped connection
    Reload,
    /// Hand over to a new process or a new binary; no bot is refused, and running jobs finish
    Restart(restart::Restart),
    /// Show whether each broker may trade and why not, and a link to the status page
    Status,
    /// List the browsers that are logged in to the status page, or log them out
    Logins(logins::Logins),
    /// List what is held, as last known, and what has no stop at the broker
    Positions,
    /// List outages, newest first, of the last 7 days unless --since or --csv is given
    Incidents(incidents::Incidents),
    /// List orders, with those that are unresolved and why any was refused
    Orders(orders::Orders),
    /// Stop entries until `mamori resume`; exits still pass
    Halt(halt::Halt),
    /// Lift a halt
    Resume(halt::Resume),
    /// List the jobs, with their last results and next runs
    Jobs {
        #[command(subcommand)]
        command: Option<jobs::Jobs>,
    },
    /// Test this config against the simulators, and write a report; reaches no broker or chat
    #[cfg(feature = "drill")]
    Drill {
        /// The folder for report.html and report.json
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Run a simulated broker on this machine, to try a bot against
    #[cfg(feature = "drill")]
    Simulate {
        /// The broker's kind
        kind: String,
        /// Where the broker listens [default: a free port]
        #[arg(long, value_name = "ADDRESS")]
        listen: Option<std::net::SocketAddr>,
        /// Where its controls listen [default: a free port]
        #[arg(long, value_name = "ADDRESS")]
        control: Option<std::net::SocketAddr>,
    },
    /// Start the daemon with the machine
    Service(service::ServiceCommand),
    /// Move the history between SQLite and PostgreSQL
    #[command(subcommand)]
    Store(store::Store),
    /// List the brokers, notifiers and policies that are linked in
    Plugins,
    /// Print a shell's completions
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the command that this program was given.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    if let Ok(program) = mamori_host::own_program() {
        OWN_COMMAND.get_or_init(|| program);
    }
    // One thread serves every bot faster than several do, and in less memory.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(cli.run());
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        eprintln!("error: {}", redact(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

impl Cli {
    async fn run(self) -> Result<ExitCode> {
        let out = Output { json: self.json };
        let config = || {
            if !self.config.exists() {
                bail!(
                    "there is no {}; write one with `mamori init`, or name it with --config",
                    self.config.display()
                );
            }
            Ok(Config::load(&self.config)?)
        };
        let client = || Client::new(&config()?);
        let times = || config().map(|config| Times(config.timezone));
        match self.command {
            #[cfg(feature = "drill")]
            Command::Demo(demo) => return demo.run(out).await,
            Command::Init(init) => init.run(&self.config, out)?,
            Command::Check(check) => return check.run(&config()?, out).await,
            Command::Run(run) => return run.run(config, self.json).await,
            Command::Exec(exec) => exec.run(&self.config).await?,
            Command::Key(key) => key.run(&self.config, out).await?,
            Command::Relay(relay) => relay.run().await?,
            Command::Restart(restart) => {
                let config = config().context("nothing was restarted")?;
                restart.run(&config.state_dir, out).await?;
            }
            Command::Reload => reload::run(&self.config, out).await?,
            Command::Status => status::run(&self.config, config(), out).await?,
            Command::Logins(logins) => logins.run(&client()?, &times()?, out).await?,
            Command::Positions => positions::show(&client()?, &times()?, out).await?,
            Command::Incidents(incidents) => incidents.run(&client()?, &times()?, out).await?,
            Command::Orders(orders) => orders.run(&client()?, &times()?, out).await?,
            Command::Halt(halt) => halt.run(&self.config, out).await?,
            Command::Resume(resume) => resume.run(&self.config, out).await?,
            Command::Jobs { command: None } => jobs::list(&config()?, &times()?, out).await?,
            Command::Jobs { command: Some(command) } => return command.run(client()?, out).await,
            #[cfg(feature = "drill")]
            Command::Drill { out: folder } => {
                let title = self.config.file_name().unwrap_or_default().to_string_lossy();
                let report = crate::drill::run(&config()?, &title)?;
                report.save(&folder)?;
                out.show(&report, || report.summary(&folder));
                return Ok(if report.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE });
            }
            #[cfg(feature = "drill")]
            Command::Simulate { kind, listen, control } => {
                let simulator = Simulate { kind, listen, control, json: self.json };
                tokio::select! {
                    () = shutdown_signal()? => {}
                    ended = simulator.run(std::io::stdout()) => ended?,
                }
            }
            Command::Service(service) => service.run(&self.config, out).await?,
            Command::Store(store) => store.run(&config()?, out).await?,
            Command::Plugins => plugins::list(out)?,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "mamori", &mut script);
                out.line(String::from_utf8_lossy(&script));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
