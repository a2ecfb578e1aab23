//! One table of the config, which knows where it came from.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use figment::Figment;
use figment::error::Kind;
use figment::providers::Serialized;
use figment::value::{Dict, Value};
use secrecy::zeroize::{Zeroize, Zeroizing};
use serde::de::DeserializeOwned;

use super::source::{Snapshot, Source, Variables, read_text};
use super::{ConfigError, read_env_file, redact, suggest};
use crate::fingerprint;

/// A table of settings. Its owner takes the keys that are its own, and hands on the rest.
#[derive(Clone, Default)]
pub struct Section {
    key: String,
    table: Dict,
    /// The keys that earlier owners asked for, to suggest when one is misspelt.
    taken: Vec<&'static str>,
    source: Arc<Source>,
}

/// Any text in it may be a secret.
impl Drop for Section {
    fn drop(&mut self) {
        self.table.values_mut().for_each(wipe);
    }
}

fn wipe(value: &mut Value) {
    match value {
        Value::String(_, text) => text.zeroize(),
        Value::Dict(_, table) => table.values_mut().for_each(wipe),
        Value::Array(_, items) => items.iter_mut().for_each(wipe),
        _ => {}
    }
}

impl Section {
    /// Reads a config file, under the `.env` beside it and then the environment.
    pub fn load(file: &Path) -> Result<Self, ConfigError> {
        let environment = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self::load_under(file, environment.collect())
    }

    /// Reads a config file, under the `.env` beside it and then these variables.
    pub fn load_under(file: &Path, environment: Variables) -> Result<Self, ConfigError> {
        let text = Zeroizing::new(read_text(file)?);
        let env_file = file.with_file_name(".env");
        let mut variables =
            if env_file.is_file() { read_env_file(&env_file)? } else { Variables::new() };
        variables.extend(environment);
        Self::parse(file, &text, variables)
    }

    /// Reads `text` as if it were in `file`, under these variables alone.
    pub fn parse(file: &Path, text: &str, variables: Variables) -> Result<Self, ConfigError> {
        Source::parse(file, text, variables).map(Self::root)
    }

    /// Reads a whole config again, as it was at [`Self::snapshot`].
    pub fn restore(snapshot: &Snapshot) -> Result<Self, ConfigError> {
        Source::restore(snapshot).map(Self::root)
    }

    /// All that has been read so far for the config that this is a part of.
    pub fn snapshot(&self) -> Snapshot {
        self.source.snapshot()
    }

    /// Reads TOML with no file and no variables.
    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        Self::parse(Path::new("config"), text, Variables::new())
    }

    /// Reads the whole section as a `T`, which should deny unknown fields.
    pub fn extract<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        self.read("", self.table.clone().into())
    }

    /// Removes one key and reads it.
    pub fn take<T: DeserializeOwned>(
        &mut self,
        key: &'static str,
    ) -> Result<Option<T>, ConfigError> {
        self.taken.push(key);
        self.table.remove(key).map(|value| self.read(key, value)).transpose()
    }

    /// Removes these keys, and returns them as a section of their own.
    pub fn split(&mut self, keys: &[&'static str]) -> Self {
        self.taken.extend(keys);
        let table = keys.iter().filter_map(|&key| self.table.remove_entry(key)).collect();
        Self { key: self.key.clone(), table, taken: Vec::new(), source: self.source.clone() }
    }

    /// Removes one table, which is empty if it is missing.
    pub fn take_section(&mut self, key: &'static str) -> Result<Self, ConfigError> {
        self.taken.push(key);
        let value = self.table.remove(key).unwrap_or_else(|| Dict::new().into());
        self.child(key, value)
    }

    /// Each table inside this one, with its name: the brokers of `[brokers]`, say.
    pub fn sections(&self) -> Result<Vec<(String, Self)>, ConfigError> {
        let named =
            |(name, value): (&String, &Value)| Ok((name.clone(), self.child(name, value.clone())?));
        self.table.iter().map(named).collect()
    }

    /// This section, with the keys that it lacks filled in from `defaults`.
    pub fn over(mut self, defaults: &Self) -> Self {
        for (key, value) in &defaults.table {
            self.table.entry(key.clone()).or_insert_with(|| value.clone());
        }
        self
    }

    /// The last part of its key: `us` for `[brokers.us]`.
    pub fn name(&self) -> &str {
        self.key.rsplit('.').next().unwrap_or_default()
    }

    /// The variable that `key` is read from, if it is written `{ env = "NAME" }`.
    pub fn variable_of(&self, key: &str) -> Option<&str> {
        Some(self.table.get(key)?.as_dict()?.get("env")?.as_str()?.trim())
    }

    /// Whether no key is left.
    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    /// Fails if any key is left.
    pub fn finish(&self) -> Result<(), ConfigError> {
        self.table.keys().next().map_or(Ok(()), |key| Err(self.unknown(key, key, &[])))
    }

    /// A digest of its keys and values, and of the text that each `env` or `file` reference stands
    /// for. The order of keys, the layout and the comments do not count.
    pub fn fingerprint(&self) -> String {
        self.fingerprint_of(&self.table)
    }

    /// The same for the value of each key.
    pub fn fingerprints(&self) -> impl Iterator<Item = (&str, String)> {
        self.table.iter().map(|(key, value)| (key.as_str(), self.fingerprint_of_value(value)))
    }

    /// [`Self::fingerprint`], with the contents of the file that each key ending in `_file` names.
    pub fn fingerprint_with_files(&self) -> String {
        let mut digest = self.fingerprint();
        for (_, value) in self.table.iter().filter(|(key, _)| key.ends_with("_file")) {
            let path = self.read::<PathBuf>("file", value.clone()).unwrap_or_default();
            let contents = Zeroizing::new(self.read_file(path).unwrap_or_default());
            digest = fingerprint(&[digest.as_bytes(), contents.as_bytes()]);
        }
        digest
    }

    /// A path from the config, which is relative to its file.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.source.path(relative.as_ref())
    }

    /// The text of a file that a setting names. Unlike a file that a plugin opens for itself, it is
    /// still there for a daemon that starts after a crash.
    pub fn read_file(&self, relative: impl AsRef<Path>) -> Result<String, ConfigError> {
        self.source.named_file(relative.as_ref())
    }

    /// An error about one of this section's keys. `problem` should end with the fix.
    pub fn error(&self, key: &str, problem: impl fmt::Display) -> ConfigError {
        let key = dotted(&self.key, key);
        let origin = self.source.origin(&key);
        ConfigError { origin, key, problem: redact(&problem.to_string()).into_owned() }
    }

    /// The error for a key that must be there, which may have been misspelt.
    pub fn missing(&self, key: &str, fix: impl fmt::Display) -> ConfigError {
        match self.table.keys().find(|other| other.trim().eq_ignore_ascii_case(key)) {
            Some(other) => self.unknown(other, other, &[key]),
            None => self.error(key, format!("missing; {fix}")),
        }
    }

    fn root((source, table): (Source, Dict)) -> Self {
        Self { key: String::new(), table, taken: Vec::new(), source: Arc::new(source) }
    }

    fn fingerprint_of(&self, table: &Dict) -> String {
        table.iter().fold(String::new(), |digest, (key, value)| {
            fingerprint(&[&digest, key, &self.fingerprint_of_value(value)].map(String::as_bytes))
        })
    }

    fn fingerprint_of_value(&self, value: &Value) -> String {
        let text = Zeroizing::new(match value {
            Value::Dict(_, table) => match self.source.follow(table) {
                Some(Ok(text) | Err(text)) => text,
                None => self.fingerprint_of(table),
            },
            other => serde_json::to_string(other).unwrap_or_default(),
        });
        fingerprint(&[text.as_bytes()])
    }

    fn child(&self, name: &str, value: Value) -> Result<Self, ConfigError> {
        let key = dotted(&self.key, name);
        let table = value
            .into_dict()
            .ok_or_else(|| self.error(name, format!("write it as a table, [{key}]")))?;
        Ok(Self { key, table, taken: Vec::new(), source: self.source.clone() })
    }

    fn read<T: DeserializeOwned>(&self, key: &str, mut value: Value) -> Result<T, ConfigError> {
        self.follow_references(key, &mut value)?;
        // The conversion is lossy, because a variable's value is text even where a number is meant.
        let figment = Figment::from(Serialized::default("value", value));
        figment.extract_inner_lossy("value").map_err(|error| {
            let path = error.path.iter().filter(|&part| part != "value");
            let key = path.fold(key.to_owned(), |key, part| dotted(&key, part));
            match &error.kind {
                Kind::UnknownField(found, known) => self.unknown(&key, found, known),
                Kind::UnknownVariant(found, known) => self
                    .error(&key, format!("unknown value \"{found}\"; {}", suggest(found, known))),
                Kind::MissingField(field) => self.missing(&dotted(&key, field), "add it"),
                Kind::InvalidType(_, wanted) | Kind::InvalidValue(_, wanted) => {
                    self.error(&key, format!("expected {}", in_plain_words(wanted)))
                }
                other => self.error(&key, other),
            }
        })
    }

    fn follow_references(&self, key: &str, value: &mut Value) -> Result<(), ConfigError> {
        let Value::Dict(_, table) = value else { return Ok(()) };
        if let Some(text) = self.source.follow(table).filter(|_| !key.is_empty()) {
            *value = text.map_err(|problem| self.error(key, problem))?.into();
            return Ok(());
        }
        table
            .iter_mut()
            .try_for_each(|(name, inner)| self.follow_references(&dotted(key, name), inner))
    }

    fn unknown(&self, key: &str, found: &str, known: &[&str]) -> ConfigError {
        let siblings = if key == found { &self.taken[..] } else { &[] };
        let mut known = [known, siblings].concat();
        known.sort_unstable();
        known.dedup();
        self.error(key, format!("unknown key; {}", suggest(found, &known)))
    }
}

fn dotted(parent: &str, child: &str) -> String {
    let dot = if parent.is_empty() || child.is_empty() { "" } else { "." };
    format!("{parent}{dot}{child}")
}

fn in_plain_words(rust_type: &str) -> &str {
    match rust_type {
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number, not negative or too large",
        "a nonzero u32" | "a nonzero usize" => "a whole number above zero",
        "f64" => "a number",
        "a sequence" => "a list, in square brackets",
        "a string" | "path string" => "text, in quotes",
        "a boolean" => "true or false",
        "socket address" => "an address and port, like \"127.0.0.1:7800\"",
        other if other.starts_with("struct ") => "a table",
        other => other,
    }
}

impl fmt::Debug for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Section").field("key", &self.key).field("keys", &self.table.keys()).finish()
    }
}
