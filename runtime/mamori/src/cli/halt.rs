//! `mamori halt` and `resume`. They are typed in a hurry, so they work with a config that does not.

use std::path::Path;

use anyhow::{Context, Result, bail};
use mamori_core::status::ServiceStatus;
use mamori_gateway::wire::{self, Problem, Steered};

use super::client::NotRunning;
use super::find_daemon::find_daemon;
use super::output::Output;
use super::{services, status};

#[derive(Debug, clap::Args)]
pub struct Halt {
    /// The broker [default: all of them]
    broker: Option<String>,
    /// Only this service's entries
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// Why, for whoever reads the status
    #[arg(long)]
    reason: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct Resume {
    /// The broker [default: all of them]
    broker: Option<String>,
    /// The halt of this service
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
}

impl Halt {
    pub async fn run(self, config: &Path, out: Output) -> Result<()> {
        let Self { broker, service, reason } = self;
        let client = find_daemon(config).context("nothing was halted")?.worded_for(out);
        let halt = wire::Halt { broker, service: service.clone(), reason };
        let steered: Steered = client.post("/v1/halt", &halt).await.map_err(explain_failure)?;
        show(&steered, service.as_deref(), out);
        let named = service.as_deref().and_then(|name| find(&steered, name));
        if named.is_some_and(|service| service.last_seen.is_none()) {
            out.say("No service has called under that name. Check it against `mamori status`.");
        }
        if !steered.observing.is_empty() {
            let brokers = steered.observing.join(", ");
            let warning =
                format!("entries STILL PASS at {brokers}, in observe mode; stop the bots");
            let trading = steered.brokers.values().filter(|broker| !broker.plain_api);
            if steered.observing.len() == trading.count() {
                bail!("nothing was stopped: {warning}");
            }
            out.say(format!("Warning: {warning}."));
        }
        check_saved(steered)
    }
}

impl Resume {
    pub async fn run(self, config: &Path, out: Output) -> Result<()> {
        let Self { broker, service } = self;
        let resume = wire::Resume { broker, service: service.clone() };
        let steered: Steered =
            find_daemon(config)?.worded_for(out).post("/v1/resume", &resume).await?;
        show(&steered, service.as_deref(), out);
        check_saved(steered)
    }
}

/// Says what a failed request means for the entries.
fn explain_failure(error: anyhow::Error) -> anyhow::Error {
    let is_explained = |problem: &Problem| problem.detail.starts_with("nothing was halted");
    if error.downcast_ref().is_some_and(is_explained) {
        error
    } else if error.is::<Problem>() || error.is::<NotRunning>() {
        error.context("nothing was halted")
    } else {
        error.context("the halt may not have been made; try again, or stop the bots")
    }
}

fn find<'a>(steered: &'a Steered, name: &str) -> Option<&'a ServiceStatus> {
    let name = Some(name.trim().to_lowercase());
    steered.services.iter().find(|it| it.name.as_deref().map(str::to_lowercase) == name)
}

/// Shows the brokers, and then every service that is halted.
fn show(steered: &Steered, service: Option<&str>, out: Output) {
    out.show(steered, || {
        let mut lines = vec![status::brokers(&steered.brokers)];
        for service in &steered.services {
            let name = service.name.as_deref().unwrap_or_default();
            lines.extend(
                services::halts(service).map(|halt| format!("The service {name} is {halt}.")),
            );
        }
        let is_free = |name: &&str| find(steered, name).is_none_or(|it| it.halted.is_empty());
        lines.extend(
            service.filter(is_free).map(|name| format!("The service {name} is not halted.")),
        );
        lines.join("\n")
    });
}

fn check_saved(steered: Steered) -> Result<()> {
    match steered.unsaved {
        Some(error) => bail!("it holds for now, but a restart would undo it: {error}"),
        None => Ok(()),
    }
}
