//! Where settings come from: the file, the `.env` beside it, and the environment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use figment::value::{Dict, Value};

use super::ConfigError;

const PREFIX: &str = "MAMORI__";

/// Environment variables by name.
pub type Variables = BTreeMap<String, String>;

/// What every section of one config shares.
#[derive(Default)]
pub(super) struct Source {
    pub file: PathBuf,
    pub variables: Variables,
    /// The variable that set each overridden key.
    pub overridden: BTreeMap<String, String>,
}

impl Source {
    pub fn parse(
        file: &Path,
        text: &str,
        variables: Variables,
    ) -> Result<(Self, Dict), ConfigError> {
        // The parser's own display quotes the line, which may hold a secret.
        let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            file_error(file, format!("line {line} is not valid TOML: {}", error.message()))
        })?;
        let mut root = dict(table);
        let mut overridden = BTreeMap::new();
        for (name, value) in &variables {
            let Some(key) = name.strip_prefix(PREFIX) else { continue };
            let key = set(&mut root, &key.to_lowercase(), variable(value));
            overridden.insert(key, name.clone());
        }
        Ok((Self { file: file.to_owned(), variables, overridden }, root))
    }

    pub fn path(&self, relative: &Path) -> PathBuf {
        self.file.parent().unwrap_or(Path::new("")).join(relative)
    }

    /// The text that `{ env = "NAME" }` or `{ file = "path" }` stands for, if `table` is either.
    pub fn follow(&self, table: &Dict) -> Option<Result<String, String>> {
        let (how, name) = table.first_key_value().filter(|_| table.len() == 1)?;
        let name = name.as_str()?.trim();
        match how.as_str() {
            "env" => Some(self.variables.get(name).cloned().ok_or_else(|| {
                format!(
                    "the variable {name} is not set; set it, or add it to .env beside the config"
                )
            })),
            "file" => Some(read_text(&self.path(Path::new(name))).map_err(|e| e.to_string())),
            _ => None,
        }
    }
}

/// Reads `NAME=value` lines, in the usual `.env` syntax.
pub fn read_env_file(file: &Path) -> Result<Variables, ConfigError> {
    let text = read_text(file)?;
    let mut variables = Variables::new();
    let mut last = "the start".to_owned();
    for entry in dotenvy::from_read_iter(text.as_bytes()) {
        // The parser's own error quotes the line.
        let (name, value) = entry.map_err(|_| {
            let fix = "write NAME=value, in single quotes if it holds a space, $, # or backslash";
            file_error(file, format!("the entry after {last} cannot be read; {fix}"))
        })?;
        last.clone_from(&name);
        variables.insert(name, value);
    }
    Ok(variables)
}

pub(super) fn read_text(file: &Path) -> Result<String, ConfigError> {
    match std::fs::read_to_string(file) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
            Err(file_error(file, "its encoding is not UTF-8; save it as UTF-8".to_owned()))
        }
        Err(error) => Err(file_error(file, format!("cannot be read: {error}"))),
    }
}

fn file_error(file: &Path, problem: String) -> ConfigError {
    ConfigError { origin: file.display().to_string(), key: String::new(), problem }
}

/// A list or table is TOML. The rest stays text, so that a password keeps its leading zeros.
fn variable(text: &str) -> Value {
    let structured = text.trim().starts_with(['[', '{']).then(|| text.trim().parse().ok());
    structured.flatten().map_or_else(|| text.trim().into(), value)
}

/// Sets `a__b__c`, and returns the dotted key that it met: `my_fx` finds `[brokers.My-FX]`.
fn set(table: &mut Dict, key: &str, new: Value) -> String {
    let (first, rest) = key.split_once("__").map_or((key, None), |(a, b)| (a, Some(b)));
    let existing = table.keys().find(|name| name.to_lowercase().replace('-', "_") == first);
    let name = existing.cloned().unwrap_or_else(|| first.to_owned());
    let Some(rest) = rest else {
        table.insert(name.clone(), new);
        return name;
    };
    let mut inner = table.remove(&name).and_then(Value::into_dict).unwrap_or_default();
    let key = format!("{name}.{}", set(&mut inner, rest, new));
    table.insert(name, inner.into());
    key
}

fn dict(table: toml::Table) -> Dict {
    table.into_iter().map(|(key, item)| (key, value(item))).collect()
}

fn value(item: toml::Value) -> Value {
    match item {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(value).collect::<Vec<_>>().into(),
        toml::Value::Table(table) => dict(table).into(),
    }
}
