//! `mamori store copy`.

use anyhow::{Context, Result, anyhow, bail};
use mamori_store::StateDir;
use serde_json::json;

use super::output::Output;
use crate::Config;

#[derive(Debug, clap::Subcommand)]
pub enum Store {
    /// Copy the whole history into an empty store; stop every daemon that uses either first
    ///
    /// A store is `sqlite`, for the file in the state folder, or a postgres:// URL. The side that
    /// is left out is the config's own `store`, which keeps its password off the command line.
    Copy {
        /// The store to read
        #[arg(long, value_name = "STORE", required_unless_present = "to")]
        from: Option<String>,
        /// The store to fill
        #[arg(long, value_name = "STORE")]
        to: Option<String>,
    },
}

impl Store {
    pub async fn run(self, config: &Config, out: Output) -> Result<()> {
        let Self::Copy { from, to } = self;
        let locate = |text: Option<String>| match text {
            Some(text) => config.location(&text).map_err(|problem| anyhow!(problem)),
            None => Ok(config.store()?),
        };
        let (from, to) = (locate(from)?, locate(to)?);
        if !from.is_shared() && !to.is_shared() {
            bail!(
                "both sides are the same SQLite file; set `store` to a postgres:// URL, or give one"
            );
        }
        let file = StateDir::database(&config.state_dir);
        if !from.is_shared() && !file.exists() {
            bail!("there is no history at {}", file.display());
        }
        let _no_daemon_here = StateDir::open(&config.state_dir)?;
        let (from, to) = (mamori_store::open(&from), mamori_store::open(&to));
        let rows = mamori_store::copy(&*from, &*to).await.context("the copy is not complete")?;
        out.show(&json!({ "rows": rows }), || format!("Copied and checked {rows} rows."));
        Ok(())
    }
}
