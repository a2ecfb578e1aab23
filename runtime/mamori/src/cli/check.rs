//! `mamori check`.

use std::process::ExitCode;

use anyhow::Result;
use mamori_core::Context;

use super::output::Output;
use crate::{Config, Plan};

#[derive(Debug, clap::Args)]
pub struct Check {
    /// Check the config alone, and call nothing
    #[arg(long)]
    offline: bool,
}

impl Check {
    pub async fn run(self, config: &Config, out: Output) -> Result<ExitCode> {
        Plan::new(config, Context::system()?)?;
        out.say("The config is valid.");
        Ok(ExitCode::SUCCESS)
    }
}
