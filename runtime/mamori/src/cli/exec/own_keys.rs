//! The keys that a bot would have had without mamori: in its variables, and in its `.env`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use mamori_core::config::{Secret, Variables, read_env_file};
use mamori_core::keys::is_stand_in;
use mamori_gateway::wire::{BrokerAccess, IssuedCredential};

use super::bot::Bot;

pub struct OwnKeys {
    /// The entries of each `.env` that would take effect, since no variable has their name.
    files: Vec<(PathBuf, Variables)>,
    token: Secret,
}

impl OwnKeys {
    /// Python's dotenv looks beside the script, and Node's in the current folder.
    pub fn read(bot: &Bot, token: Secret) -> Self {
        let beside_script = bot.script().map(|script| script.with_file_name(".env"));
        let read = |file: PathBuf| {
            let mut entries = read_env_file(&file).ok().or_else(|| plain_entries(&file))?;
            entries.retain(|name, _| std::env::var_os(name).is_none());
            Some((file.canonicalize().ok()?, entries))
        };
        let files = beside_script.into_iter().chain([".env".into()]).filter_map(read).collect();
        Self { files, token }
    }

    /// Whether `value` is what `credential` stands in for.
    pub fn is_real(&self, credential: &IssuedCredential, value: &str) -> bool {
        credential.real_digest == Some(IssuedCredential::digest(&self.token, value))
    }

    /// The names under which the bot's `.env` has what `credential` stands in for.
    pub fn names_in_files(&self, credential: &IssuedCredential) -> impl Iterator<Item = &str> {
        let entries = self.files.iter().flat_map(|(_, entries)| entries);
        entries.filter(|(_, value)| self.is_real(credential, value)).map(|(name, _)| name.as_str())
    }

    /// Fails if a stand-in would take the place of a key that the daemon does not have, since the
    /// bot would then trade an account that it was not meant for.
    pub fn check_accounts(&self, chosen: &[&BrokerAccess], config: &Path) -> Result<()> {
        // The daemon's own file differs only while it waits for a reload.
        let daemons = config.with_file_name(".env").canonicalize().ok();
        let files = || self.files.iter().filter(|(file, _)| Some(file) != daemons.as_ref());
        for BrokerAccess { broker, credentials, .. } in chosen {
            for credential in credentials.iter().filter(|it| it.real_digest.is_some()) {
                let name = &credential.variable;
                let inherited = std::env::var(name).ok().map(|it| ("the environment".into(), it));
                let in_a_file = || {
                    files().find_map(|(file, entries)| {
                        Some((file.display().to_string(), entries.get(name)?.clone()))
                    })
                };
                if let Some((place, value)) = inherited.or_else(in_a_file)
                    && !value.trim().is_empty()
                    && !is_stand_in(&value)
                    && !self.is_real(credential, &value)
                {
                    bail!(
                        "{name} in {place} is not the one that `brokers.{broker}` has, so the bot \
                         could trade another account than its own; add its account to the config \
                         and choose it with --broker, or remove {name} there to use `{broker}`"
                    );
                }
            }
        }
        Ok(())
    }
}

/// The entries of a file that has a mistake. The bot's own reader would skip only that line.
fn plain_entries(file: &Path) -> Option<Variables> {
    let entry = |line: &str| {
        let (name, value) = line.trim_start_matches(['\u{feff}', ' ', '\t']).split_once('=')?;
        let value = value.split(" #").next()?.trim().trim_matches(['"', '\'']);
        let name = name.trim_start_matches("export ").trim();
        let is_name = !name.is_empty() && !name.contains(['#', ' ', '\0']);
        is_name.then(|| (name.to_owned(), value.to_owned()))
    };
    Some(String::from_utf8_lossy(&std::fs::read(file).ok()?).lines().filter_map(entry).collect())
}
