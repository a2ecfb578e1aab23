//! The process that runs a bot's relay, for as long as the bot holds a pipe to it open.

use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::process::Command;

use anyhow::{Context, Result};
use mamori_gateway::{Relay, RelayPlan, RelayPorts};
use mamori_host::{in_own_group, own_program, shutdown_signal};
use tokio::task::spawn_blocking;

use super::environment::Environment;

/// Starts the process. It ends when the pipe that is returned has been closed.
pub fn start(plan: &RelayPlan, environment: &Environment) -> Result<(RelayPorts, PipeWriter)> {
    let ((input, mut keep_alive), (answers, output)) = (io::pipe()?, io::pipe()?);
    let mut command = relay_command()?;
    environment.apply_to(in_own_group(command.arg("--detach").stdin(input).stdout(output)));
    command.status().context("the relay cannot be started")?;
    // It holds the relay's ends of the pipes, so the relay's death would not be seen.
    drop(command);
    writeln!(keep_alive, "{}", serde_json::to_string(plan)?)?;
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
        let _ignored = shutdown_signal()?;
        mamori_host::raise_limits();
        let relay = Relay::start(serde_json::from_str(&read_line(io::stdin().lock())?)?).await?;
        writeln!(io::stdout(), "{}", serde_json::to_string(&relay.ports)?)?;
        spawn_blocking(|| io::copy(&mut io::stdin(), &mut io::sink())).await??;
        Ok(())
    }
}
