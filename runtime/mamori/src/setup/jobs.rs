//! One `[jobs.NAME]` section.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

use mamori_core::Context;
use mamori_core::config::{ConfigError, Section};
use mamori_gateway::wire::BrokerAccess;
use mamori_scheduler::Job;

use super::routes::Routes;
use super::{BrokerPlan, Config};

/// The `mamori` command, if this program is one. Otherwise it is looked for on `PATH`.
pub(crate) static OWN_COMMAND: OnceLock<PathBuf> = OnceLock::new();

pub(super) fn read_job(
    name: &str,
    mut section: Section,
    brokers: &[BrokerPlan],
    config: &Config,
    context: &Context,
) -> Result<Job, ConfigError> {
    let is_redirected = section.take("exec")?.unwrap_or(false);
    let url = |broker: &BrokerPlan| Some((broker.variable(), broker.url_for(Some(name))?));
    let variables = brokers.iter().filter_map(url).collect();
    let log_dir = config.state_dir.join("logs");
    let job = Job::from_section(name, &section, context, &log_dir, variables)?;
    if !is_redirected {
        return Ok(job);
    }
    // What would stop each run is better found now.
    let access = |BrokerPlan { adapter, section, listen, .. }: &BrokerPlan| {
        let (redirect, drop_in) = (adapter.api.capabilities().redirect, adapter.drop_in.as_ref());
        let environment = adapter.api.environment();
        BrokerAccess::new(name, section, *listen, drop_in, redirect, environment, context)
    };
    let access = brokers.iter().map(access).collect::<Result<Vec<_>, _>>();
    let access = access.map_err(|problem| section.error("", problem))?;
    Routes::new(&access, job.needs()).map_err(|problem| section.error("exec", problem))?;

    let mamori = OWN_COMMAND.get().map_or_else(|| "mamori".into(), OsString::from);
    let mut launcher = vec![mamori, "exec".into(), format!("--name={name}").into()];
    launcher.extend(config.file.iter().flat_map(|file| ["--config".into(), file.into()]));
    launcher.extend(job.needs().iter().map(|broker| format!("--broker={broker}").into()));
    launcher.push("--".into());
    Ok(job.launched_by(launcher))
}
