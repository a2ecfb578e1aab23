//! `mamori init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use mamori_core::config::suggest;
use mamori_core::{BrokerPlugin, NotifierPlugin};
use serde_json::json;

use super::output::Output;

const FIRST_PORT: u16 = 7801;
const PREAMBLE: &str = r#"# mamori. Secrets come from the environment, or from .env beside this file.

listen = "127.0.0.1:7800"   # the unified API, the status page and the metrics
language = "en"             # of notices; or "ja"
"#;

#[derive(Debug, clap::Args)]
pub struct Init {
    /// The kinds of broker and notifier to set up; `mamori plugins` lists them
    #[arg(required = true, value_name = "KIND")]
    kinds: Vec<String>,
}

impl Init {
    pub fn run(self, file: &Path, out: Output) -> Result<()> {
        let text = self.config()?;
        if !create(file, &text)? {
            bail!(
                "{} exists already; move it aside, or name another with --config",
                file.display()
            );
        }
        let (env_file, variables) = (file.with_file_name(".env"), variables(&text));
        let blanks: String = variables.iter().map(|name| format!("{name}=\n")).collect();
        if !variables.is_empty() {
            create(&env_file, &blanks)?;
        }
        out.show(&json!({ "config": file, "env_file": env_file, "variables": variables }), || {
            let secrets = format!("Set {} in {}.", variables.join(", "), env_file.display());
            let first = if variables.is_empty() {
                "Read it through, and fill it in.".into()
            } else {
                secrets
            };
            format!(
                "Wrote {}. Next:\n  1. {first}\n  2. mamori check\n  3. mamori run\n  \
                 4. Point each bot at its broker's `listen` address.",
                file.display()
            )
        });
        Ok(())
    }

    fn config(&self) -> Result<String> {
        let (brokers, notifiers) = (BrokerPlugin::all()?, NotifierPlugin::all()?);
        let known: Vec<_> =
            brokers.iter().map(|p| p.kind).chain(notifiers.iter().map(|p| p.kind)).collect();
        let wanted: Vec<_> = self.kinds.iter().map(|kind| kind.trim().to_lowercase()).collect();
        if let Some(wrong) = wanted.iter().find(|kind| !known.contains(&kind.as_str())) {
            bail!("unknown kind \"{wrong}\"; {}", suggest(wrong, &known));
        }
        let is_wanted = |kind: &str| wanted.iter().any(|wanted| wanted == kind);

        let mut text = PREAMBLE.to_owned();
        for (plugin, port) in
            brokers.iter().filter(|plugin| is_wanted(plugin.kind)).zip(FIRST_PORT..)
        {
            let (kind, example) = (plugin.kind, plugin.example.trim());
            text += &format!(
                "\n[brokers.{kind}]\nkind = \"{kind}\"\n\
                 listen = \"127.0.0.1:{port}\"   # point the bot here\n\
                 # mode = \"observe\"          # only watch and alert: the way to try mamori on a live bot\n\
                 {example}\n"
            );
        }
        for plugin in notifiers.iter().filter(|plugin| is_wanted(plugin.kind)) {
            let (kind, example) = (plugin.kind, plugin.example.trim());
            text += &format!("\n[notifiers.{kind}]\nkind = \"{kind}\"\n{example}\n");
        }
        Ok(text)
    }
}

/// The variables that `config` refers to outside its comments.
fn variables(config: &str) -> Vec<&str> {
    let settings = config.lines().filter_map(|line| line.split('#').next());
    settings.filter_map(|line| line.split_once("env = \"")?.1.split('"').next()).collect()
}

/// Writes a new file that only its owner can read. False if there is one already.
fn create(file: &Path, text: &str) -> Result<bool> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options
        .write(true)
        .create_new(true)
        .open(file)
        .and_then(|mut new| new.write_all(text.as_bytes()))
    {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        written => {
            written.map(|()| true).with_context(|| format!("{} cannot be written", file.display()))
        }
    }
}
