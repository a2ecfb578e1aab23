//! The process that runs a bot's relay, for as long as the bot holds a pipe to it open.
//!
//! If it ends too soon, the bot's hook starts another from the same [`Setup`].

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use mamori_gateway::wire::BrokerAccess;
use mamori_gateway::{FindPort, Relay, RelayPlan, RelayPorts};
use mamori_host::{HangUps, in_own_group, own_program, shutdown_signal};
use mamori_store::StateDir;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::environment::Environment;
use crate::cli::client::Client;
use crate::setup::reachable;

/// How long a bot's call may wait while the daemon is asked where a drop-in port is.
const FIND_TIMEOUT: Duration = Duration::from_secs(2);

/// All that it takes to start a bot's relay. The hooks read `program` and the plan's routes.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    program: String,
    plan: RelayPlan,
    directory: Directory,
}

impl Setup {
    pub fn new(plan: RelayPlan, brokers: &[&BrokerAccess], state_dir: PathBuf) -> Result<Self> {
        // Linux marks the path of a file that an upgrade has replaced.
        let program =
            std::env::current_exe()?.to_string_lossy().trim_end_matches(" (deleted)").to_owned();
        let by_port = |it: &&BrokerAccess| Some((reachable(it.port?), it.broker.clone()));
        let brokers = brokers.iter().filter_map(by_port).collect();
        let directory = Directory { service: plan.service.clone(), state_dir, brokers };
        Ok(Self { program, plan, directory })
    }
}

/// How to ask the daemon for a drop-in port that a reload has moved.
#[derive(Clone, Serialize, Deserialize)]
struct Directory {
    service: String,
    state_dir: PathBuf,
    /// Whose each port was when the bot started.
    brokers: BTreeMap<SocketAddr, String>,
}

impl Directory {
    async fn find_port(self, former: SocketAddr) -> Option<SocketAddr> {
        let name = self.brokers.get(&former)?;
        let address = StateDir::read_address(&self.state_dir)?;
        let mut client = Client::at(address, &self.state_dir).ok()?;
        client.timeout = FIND_TIMEOUT;
        let path = format!("/v1/keys/{}", self.service);
        let brokers: Vec<BrokerAccess> = client.get(&path).await.ok()?;
        brokers.into_iter().find(|it| it.broker == *name)?.port.map(reachable)
    }
}

/// Starts the process. It ends when the pipe that is returned has been closed.
pub fn start(setup: &Setup, environment: &Environment) -> Result<(RelayPorts, PipeWriter)> {
    let ((input, mut keep_alive), (answers, output)) = (io::pipe()?, io::pipe()?);
    let mut command = relay_command()?;
    environment.apply_to(in_own_group(command.arg("--detach").stdin(input).stdout(output)));
    command.status().context("the relay cannot be started")?;
    // It holds the relay's ends of the pipes, so the relay's death would not be seen.
    drop(command);
    writeln!(keep_alive, "{}", serde_json::to_string(setup)?)?;
    let ports = serde_json::from_str(&read_line(BufReader::new(answers))?);
    Ok((ports.context("the relay did not start")?, keep_alive))
}

fn relay_command() -> io::Result<Command> {
    // Its own path gives the process its usual name, and fails only after an upgrade.
    let named = std::env::current_exe().ok().filter(|file| file.is_file());
    let mut command = Command::new(named.map_or_else(own_program, Ok)?);
    command.arg("relay");
    Ok(command)
}

fn read_line(mut input: impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    input.read_line(&mut line).map(|_| line)
}

#[derive(Debug, clap::Args)]
pub struct RunRelay {
    /// Start another and exit, so that the bot does not find the relay among its own children
    #[arg(long)]
    detach: bool,
}

impl RunRelay {
    pub async fn run(self) -> Result<()> {
        if self.detach {
            return Ok(relay_command()?.spawn().map(drop)?);
        }
        // A bot that is told to stop may still have a position to close.
        let _ignored = (shutdown_signal()?, HangUps::listen()?);
        mamori_host::raise_limits();
        let Setup { plan, directory, .. } = serde_json::from_str(&read_line(io::stdin().lock())?)?;
        let find_port: FindPort = Arc::new(move |it| Box::pin(directory.clone().find_port(it)));
        let relay = Relay::start(plan, find_port).await?;
        writeln!(io::stdout(), "{}", serde_json::to_string(&relay.ports)?)?;
        spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())).await??;
        Ok(())
    }
}
