//! `mamori init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use mamori_core::config::suggest;
use mamori_core::{BrokerPlugin, NotifierPlugin};
use serde_json::json;

use super::output::Output;
use crate::plugins::USUAL_PORTS;

/// The first port that is no kind's usual one.
const FIRST_SPARE_PORT: u16 = 7806;
const PREAMBLE: &str = r#"# mamori. Secrets come from the environment, or from .env beside this file.

listen = "127.0.0.1:7800"   # the unified API, the status page and the metrics
language = "en"             # of notices; or "ja"
"#;

#[derive(Debug, clap::Args)]
pub struct Init {
    /// The kinds of broker and notifier to set up; `mamori plugins` lists them. Repeat one for two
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
                 4. mamori exec -- python bot.py, or point the bot at its broker's `listen`.",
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

        let (mut broker_sections, mut notifier_sections) = (String::new(), String::new());
        let (mut usual_ports, mut spare_ports) =
            (USUAL_PORTS.to_vec(), FIRST_SPARE_PORT..=u16::MAX);
        for (place, kind) in wanted.iter().enumerate() {
            let number = wanted.iter().take(place + 1).filter(|other| *other == kind).count();
            let name = if number == 1 { kind.clone() } else { format!("{kind}-{number}") };
            if let Some(plugin) = brokers.iter().find(|plugin| plugin.kind == kind) {
                let usual = usual_ports.iter().find(|(owner, _)| owner == kind);
                let port = usual.map(|&(_, port)| port).or_else(|| spare_ports.next());
                let port = port.context("there are more brokers than ports")?;
                usual_ports.retain(|&(_, free)| free != port);
                let example = numbered(plugin.example, number);
                broker_sections += &format!(
                    "\n[brokers.{name}]\nkind = \"{kind}\"\n\
                     listen = \"127.0.0.1:{port}\"   # point the bot here\n\
                     # mode = \"observe\"          # only watch and alert: the way to try mamori on a live bot\n\
                     {example}\n"
                );
            }
            if let Some(plugin) = notifiers.iter().find(|plugin| plugin.kind == kind) {
                let example = numbered(plugin.example, number);
                notifier_sections +=
                    &format!("\n[notifiers.{name}]\nkind = \"{kind}\"\n{example}\n");
            }
        }
        Ok([PREAMBLE, &broker_sections, &notifier_sections].concat())
    }
}

/// An example's settings. A second section of one kind has secrets of its own, such as `KEY_2`.
fn numbered(example: &str, number: usize) -> String {
    let line = |line: &str| match variable(line) {
        Some(name) if number > 1 => line.replacen(name, &format!("{name}_{number}"), 1),
        _ => line.to_owned(),
    };
    Vec::from_iter(example.trim().lines().map(line)).join("\n")
}

fn variable(line: &str) -> Option<&str> {
    line.split_once("env = \"")?.1.split('"').next()
}

/// The variables that `config` refers to outside its comments.
fn variables(config: &str) -> Vec<&str> {
    let settings = config.lines().filter_map(|line| line.split('#').next());
    settings.filter_map(variable).collect()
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
