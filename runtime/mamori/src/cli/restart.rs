//! `mamori restart`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::output::Output;
use super::run::control::{Client, Program, Restarted};

#[derive(Debug, clap::Args)]
pub struct Restart {
    /// The mamori to hand over to [default: this one]
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    /// Do not wait for orders in flight, or for a shared store that is down
    #[arg(long)]
    force: bool,
}

impl Restart {
    pub async fn run(self, state_dir: &Path, out: Output) -> Result<()> {
        let file = self.program.map_or_else(std::env::current_exe, std::path::absolute)?;
        let supervisor = Client::connect(state_dir).await.with_context(|| {
            format!(
                "nothing was restarted: no `mamori run` of this release is using {}; stop any \
                 other, and start it with `mamori run` or `mamori service install`",
                state_dir.display()
            )
        })?;
        let restarted = supervisor.restart(Program { file, search_path: None }, self.force).await?;
        out.show(&restarted, || describe(&restarted));
        Ok(())
    }
}

pub fn describe(Restarted { program, serving, jobs }: &Restarted) -> String {
    let (version, program) = (&serving.version, program.display());
    let mut lines = vec![format!("mamori {version} ({program}) has taken over.")];
    if !jobs.is_empty() {
        lines.push(format!("Jobs that go on from before: {}.", jobs.join(", ")));
    }
    if let Some(error) = &serving.journal_error {
        lines.push(format!("It refuses entries, because {error}."));
    }
    lines.join("\n")
}
