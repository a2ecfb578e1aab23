//! One `[jobs.NAME]` section.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

use mamori_core::Context;
use mamori_core::config::{ConfigError, Section};
use mamori_scheduler::Job;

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
    let mamori = OWN_COMMAND.get().map_or_else(|| "mamori".into(), OsString::from);
    let mut launcher = vec![mamori, "exec".into(), format!("--name={name}").into()];
    launcher.extend(config.file.iter().flat_map(|file| ["--config".into(), file.into()]));
    launcher.extend(job.needs().iter().map(|broker| format!("--broker={broker}").into()));
    launcher.push("--".into());
    Ok(job.launched_by(launcher))
}
