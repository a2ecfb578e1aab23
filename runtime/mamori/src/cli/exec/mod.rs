//! `mamori exec`: an unedited Python or Node bot, through the daemon.
//!
//! ```text
//! bot, with a hook → its relay (TLS ends here) → drop-in port → broker
//! ```

mod bot;
mod environment;
mod hooks;
mod own_keys;
mod relay;

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use mamori_core::config::check_name;
use mamori_gateway::RelayPlan;
use mamori_gateway::wire::BrokerAccess;
use mamori_host::become_program;
use mamori_store::StateDir;

use self::bot::Bot;
use self::environment::Environment;
use self::own_keys::OwnKeys;
pub use self::relay::RunRelay;
use super::client::Client;
use super::find_daemon::locate_daemon;
use crate::setup::Routes;

#[derive(Debug, clap::Args)]
pub struct Exec {
    /// The bot's name in the status, in notices and for `halt --service` [default: its script's]
    #[arg(long)]
    name: Option<String>,
    /// The account to use, where several in the config share a host; it can be repeated
    #[arg(long = "broker", value_name = "NAME")]
    brokers: Vec<String>,
    /// The bot's usual command, such as: python bot.py
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Exec {
    /// It returns only if the bot cannot be started.
    pub async fn run(self, config: &Path) -> Result<()> {
        self.start(config).await.context("the bot was not started")
    }

    async fn start(self, config: &Path) -> Result<()> {
        let bot = Bot::new(self.command)?;
        let service = self.name.unwrap_or_else(|| bot.name());
        check_name(&service)
            .with_context(|| format!("give it a --name other than \"{service}\""))?;
        let (address, state_dir) = locate_daemon(config)?;
        let client = Client::at(address, &state_dir)?;
        let brokers: Vec<BrokerAccess> = client.get(&format!("/v1/keys/{service}")).await?;
        let Routes { chosen, relayed, mut direct } =
            Routes::new(&brokers, &self.brokers).map_err(anyhow::Error::msg)?;

        let own_keys = OwnKeys::read(&bot, StateDir::read_token(&state_dir)?);
        own_keys.check_accounts(&chosen, config)?;
        let mut environment = Environment::inherited();
        environment.replace_keys(&own_keys, &brokers, &chosen);
        let plan = RelayPlan { service: service.clone(), routes: relayed };
        let setup = relay::Setup::new(plan, &chosen, state_dir.clone())?;
        let (ports, keep_alive) = relay::start(&setup, &environment)?;
        environment.set("MAMORI_RELAY", serde_json::to_string(&setup)?);
        direct.extend(ports.addresses);
        let hooks = hooks::install(&state_dir)?;
        environment.redirect(&service, &hooks, &direct, &ports.certificate)?;

        let mut command = Command::new(&bot.program);
        environment.apply_to(command.args(&bot.arguments));
        Err(become_program(command, keep_alive))
            .with_context(|| format!("{} cannot be run", bot.program.display()))
    }
}
