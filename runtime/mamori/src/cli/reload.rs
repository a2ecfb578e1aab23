//! `mamori reload`, and what other commands say of a config that waits for one.

use std::path::Path;

use anyhow::{Context, Result};
use mamori_gateway::wire::{ConfigChange, ConfigStatus, Problem, Reloaded};

use super::client::Client;
use super::find_daemon::find_daemon;
use super::output::Output;

pub async fn run(config: &Path, out: Output) -> Result<()> {
    let client = find_daemon(config).context(
        "nothing was reloaded (a daemon with another `state_dir` must be stopped first)",
    )?;
    let reloaded: Reloaded = client.post("/v1/reload", &()).await.map_err(explain_failure)?;
    out.show(&reloaded, || match &reloaded.changes[..] {
        [] => format!(
            "Nothing has changed in {}.\nA variable that mamori was started with overrides the \
             same name in .env.",
            reloaded.file
        ),
        changes => format!("Reloaded {}: {}.", reloaded.file, list(changes)),
    });
    Ok(())
}

fn explain_failure(error: anyhow::Error) -> anyhow::Error {
    if error.is::<Problem>() {
        error.context("nothing was changed, and the old config runs on")
    } else {
        error
    }
}

/// How the daemon's config compares with its file, unless it cannot say.
pub async fn compare(client: &Client) -> Option<ConfigStatus> {
    client.get("/v1/config").await.ok()
}

/// What to tell a person, if the daemon does not run what its file says.
pub fn outdated(status: &ConfigStatus) -> Option<String> {
    let older = format!("The daemon runs an older config than {}", status.file);
    match (&status.error, &status.changes[..]) {
        (Some(error), _) => Some(format!("{older}, which is not valid.\n{error}")),
        (None, []) => None,
        (None, changes) => Some(format!("{older}: {}.\nRun `mamori reload`.", list(changes))),
    }
}

fn list(changes: &[ConfigChange]) -> String {
    let named = |ConfigChange { part, change }: &ConfigChange| format!("{part} {change}");
    changes.iter().map(named).collect::<Vec<_>>().join(", ")
}
