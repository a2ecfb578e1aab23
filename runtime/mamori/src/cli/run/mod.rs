//! `mamori run` is two processes: a supervisor, which holds the ports, and the daemon, its child.
//!
//! ```text
//! mamori restart ─ control ─ supervisor ─ messages ─ daemon (and, for a while, the one before)
//! ```

mod backoff;
mod child;
mod children;
pub mod control;
mod held_ports;
mod messages;
mod parent;
mod supervisor;

use std::process::ExitCode;

use anyhow::Result;

use super::log;
use crate::Config;

#[derive(Debug, clap::Args)]
pub struct Run {
    /// How much to log: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", env = "MAMORI_LOG", default_value = "info")]
    log: tracing::Level,
    /// Be the daemon of the supervisor that started this, which speaks this version of the messages
    #[arg(long, hide = true, value_name = "VERSION")]
    supervised: Option<u32>,
}

impl Run {
    pub async fn run(self, config: impl Fn() -> Result<Config>, json: bool) -> Result<ExitCode> {
        let _log = log::start(self.log, json);
        mamori_host::raise_limits();
        let Some(version) = self.supervised else {
            return supervisor::run().await.map(|()| ExitCode::SUCCESS);
        };
        child::run(version, config).await
    }
}
