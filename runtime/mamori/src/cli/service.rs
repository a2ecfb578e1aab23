//! `mamori service install`, `uninstall` and `print`.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use http::StatusCode;
use mamori_core::Context;
use mamori_core::config::{Section, Variables};
use mamori_host::{Os, Service};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::output::Output;
use super::restart::describe;
use super::run::control::{Client, Program};
use crate::setup::reachable;
use crate::{Config, Plan};

/// How long a daemon that was just stopped may go on answering.
const TIME_TO_STOP: Duration = Duration::from_secs(3);
/// How long the new one has to answer.
const TIME_TO_START: Duration = Duration::from_secs(15);

#[derive(Debug, clap::Args)]
pub struct ServiceCommand {
    /// The service's name; give each config on a machine its own
    #[arg(long, global = true, default_value = "mamori")]
    name: String,
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Install the service and wait until it answers; if it is running, hand over to this mamori
    Install,
    /// Stop the service and remove it
    Uninstall,
    /// Print what `install` would write
    Print {
        /// linux, macos or windows [default: this system]
        #[arg(long = "for", value_name = "OS")]
        os: Option<Os>,
    },
}

impl ServiceCommand {
    pub async fn run(self, config: &Path, out: Output) -> Result<()> {
        let config = std::path::absolute(config)?;
        let path = config.to_str().context("the config's path is not Unicode; rename it")?;
        let arguments = ["--config", path, "run"].map(str::to_owned).into();
        let service = Service::of_this_program(Os::CURRENT, &self.name, arguments)?;
        match self.action {
            Action::Install => install(&service, &config, out).await?,
            Action::Uninstall => {
                let removed = service.uninstall()?;
                out.show(&json!({ "removed": removed }), || match removed {
                    true => format!("Stopped and removed the service {}.", self.name),
                    false => format!("No service called {} is installed.", self.name),
                });
            }
            Action::Print { os } => {
                let service = Service { os: os.unwrap_or(Os::CURRENT), ..service };
                let text = service.definition()?;
                let file = service.file().display().to_string();
                out.show(&json!({ "file": file, "definition": text }), || text.trim_end());
            }
        }
        Ok(())
    }
}

async fn install(service: &Service, config: &Path, out: Output) -> Result<()> {
    // Whatever can be refused is refused while the old service still runs.
    service.check()?;
    let plan = plan_without_this_shell(config)?;
    ensure!(plan.listen.port() != 0, "a service needs a fixed port; set one in `listen`");
    let (context, address) = (&plan.context, reachable(plan.listen));

    if service.is_active()
        && let Some(supervisor) = Client::connect(&plan.config.state_dir).await
    {
        return upgrade(service, supervisor, address, out).await;
    }
    service.uninstall()?;
    ensure!(
        wait_for_health(TIME_TO_STOP, context, address, |status| status.is_none()).await,
        "something other than this service already answers on {address}; stop it, or change `listen`"
    );
    let advice = service.install()?;
    let (file, log) = (service.file().display().to_string(), service.log());
    ensure!(
        wait_for_health(TIME_TO_START, context, address, |status| status == Some(StatusCode::OK))
            .await,
        "the service is installed, but no healthy daemon answers on {address}; its log says why: {log}"
    );
    out.show(&json!({ "file": file, "address": address, "log": log, "advice": advice }), || {
        format!("Installed {file}\nThe daemon answers on {address}.\nIts log: {log}")
    });
    advice.iter().for_each(|advice| out.say(advice));
    Ok(())
}

/// Hands a running service over to this program, and only then makes that the one to start.
async fn upgrade(
    service: &Service,
    supervisor: Client,
    address: SocketAddr,
    out: Output,
) -> Result<()> {
    // A task gets the account's own `PATH`.
    let search_path = (service.os != Os::Windows).then(|| service.search_path.clone());
    let program = Program { file: service.program.clone(), search_path };
    let restarted = supervisor.restart(program, false).await?;
    service.update().context("this mamori has taken over, but only until the next boot")?;
    let (file, log) = (service.file().display().to_string(), service.log());
    let shown = json!({ "file": file, "address": address, "log": log, "advice": null, "restarted": restarted });
    out.show(&shown, || {
        let restarted = describe(&restarted);
        format!("Updated {file}\n{restarted}\nThe daemon answers on {address}.\nIts log: {log}")
    });
    Ok(())
}

/// The config as the service will read it.
fn plan_without_this_shell(file: &Path) -> Result<Plan> {
    let why = "a service does not get this shell's variables";
    let mut names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    if let Some(name) = names.find(|name| name.starts_with("MAMORI__")) {
        bail!("{why}; move {name} into the config or the .env beside it, and unset it");
    }
    let context = Context::system()?;
    Plan::new(&Config::load(file)?, context.clone())?;
    let alone = Section::load_under(file, Variables::new()).and_then(Config::new);
    alone.and_then(|config| Plan::new(&config, context)).map_err(|error| anyhow!("{why}: {error}"))
}

/// Whether the status of `/healthz`, or the lack of one, is as `wanted` within `limit`.
async fn wait_for_health(
    limit: Duration,
    context: &Context,
    address: SocketAddr,
    wanted: fn(Option<StatusCode>) -> bool,
) -> bool {
    let status = async || {
        let request = http::Request::get(format!("http://{address}/healthz"));
        let reply = context.transport.send(request.body(Default::default()).ok()?).await.ok()?;
        Some(reply.start.status)
    };
    let watch = async {
        while !wanted(status().await) {
            sleep(Duration::from_millis(200)).await;
        }
    };
    timeout(limit, watch).await.is_ok()
}
