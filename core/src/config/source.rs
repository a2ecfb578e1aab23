//! Where settings come from: the file, the `.env` beside it, and the environment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use figment::value::{Dict, Value};
use parking_lot::Mutex;
use secrecy::zeroize::Zeroize;
use serde::{Deserialize, Serialize};

use super::ConfigError;

const PREFIX: &str = "MAMORI__";
/// The most parts in a variable's key.
const DEEPEST: usize = 16;

/// Environment variables by name.
pub type Variables = BTreeMap<String, String>;

/// All that a config was read from, secrets included. Another process can read the same config
/// from it, whatever has become of the files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Snapshot {
    file: PathBuf,
    text: String,
    variables: Variables,
    named_files: BTreeMap<PathBuf, String>,
}

impl Snapshot {
    /// The config file that it is of.
    pub fn file(&self) -> &Path {
        &self.file
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        self.text.zeroize();
        self.variables.values_mut().chain(self.named_files.values_mut()).for_each(Zeroize::zeroize);
    }
}

/// What every section of one config shares.
#[derive(Default)]
pub(super) struct Source {
    pub file: PathBuf,
    text: String,
    pub variables: Variables,
    /// The files that settings name. Each is read once.
    named_files: Mutex<BTreeMap<PathBuf, String>>,
    /// The variable that set each overridden key, or made each table that the file lacks.
    overridden: BTreeMap<String, String>,
}

/// Any text in it may be a secret.
impl Drop for Source {
    fn drop(&mut self) {
        self.text.zeroize();
        self.variables.values_mut().for_each(Zeroize::zeroize);
        self.named_files.get_mut().values_mut().for_each(Zeroize::zeroize);
    }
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
            let fix = text.lines().nth(line - 1).map_or("", likely_fix);
            file_error(file, format!("line {line} is not valid TOML: {}{fix}", error.message()))
        })?;
        let mut root = dict(table);
        let mut overridden = BTreeMap::new();
        for (name, value) in &variables {
            let Some(key) = name.strip_prefix(PREFIX) else { continue };
            if key.split("__").count() > DEEPEST {
                let problem = "no setting lies this deep; remove the variable".to_owned();
                return Err(ConfigError { origin: name.clone(), key: String::new(), problem });
            }
            for key in set(&mut root, &key.to_lowercase(), variable(value)) {
                overridden.insert(key, name.clone());
            }
        }
        let (file, text) = (file.to_owned(), text.to_owned());
        Ok((Self { file, text, variables, named_files: Mutex::default(), overridden }, root))
    }

    pub fn restore(snapshot: &Snapshot) -> Result<(Self, Dict), ConfigError> {
        let Snapshot { file, text, variables, named_files } = snapshot;
        let (source, root) = Self::parse(file, text, variables.clone())?;
        source.named_files.lock().clone_from(named_files);
        Ok((source, root))
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            file: self.file.clone(),
            text: self.text.clone(),
            variables: self.variables.clone(),
            named_files: self.named_files.lock().clone(),
        }
    }

    /// The text of a file that a setting names, as it was when it was first asked for.
    pub fn named_file(&self, relative: &Path) -> Result<String, ConfigError> {
        let mut files = self.named_files.lock();
        if let Some(text) = files.get(relative) {
            return Ok(text.clone());
        }
        let text = read_text(&self.path(relative))?;
        files.insert(relative.to_owned(), text.clone());
        Ok(text)
    }

    /// The variable or file that a dotted key came from.
    pub fn origin(&self, key: &str) -> String {
        let mut parents = std::iter::successors(Some(key), |key| Some(key.rsplit_once('.')?.0));
        let variable = parents.find_map(|key| self.overridden.get(key)).cloned();
        variable.unwrap_or_else(|| self.file.display().to_string())
    }

    pub fn path(&self, relative: &Path) -> PathBuf {
        self.file.parent().unwrap_or(Path::new("")).join(relative)
    }

    /// The text that `{ env = "NAME" }` or `{ file = "path" }` stands for, if `table` is either.
    pub fn follow(&self, table: &Dict) -> Option<Result<String, String>> {
        let (how, name) = table.first_key_value().filter(|_| table.len() == 1)?;
        let name = name.as_str()?.trim();
        match how.as_str() {
            "env" => Some(match self.variables.get(name) {
                Some(text) if text.trim().is_empty() => {
                    Err(format!("the variable {name} is empty; give it a value"))
                }
                Some(text) => Ok(text.clone()),
                None => Err(format!(
                    "the variable {name} is not set; set it, or add it to .env beside the config"
                )),
            }),
            "file" => Some(self.named_file(Path::new(name)).map_err(|e| e.to_string())),
            _ => None,
        }
    }
}

pub(super) fn read_text(file: &Path) -> Result<String, ConfigError> {
    let bytes = std::fs::read(file);
    let bytes = bytes.map_err(|error| file_error(file, format!("cannot be read: {error}")))?;
    match str::from_utf8(&bytes) {
        // UTF-16 can pass for UTF-8 with a NUL after each letter.
        Ok(text) if !text.contains('\0') => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        _ => Err(file_error(file, "its encoding is not UTF-8; save it as UTF-8".to_owned())),
    }
}

/// The fix for a common mistake in a line of TOML, which the parser's message does not explain.
fn likely_fix(line: &str) -> &'static str {
    if line.contains(['“', '”', '‘', '’']) {
        "; retype its curly quotes as straight ones"
    } else if line.contains(['\u{3000}', '＝', '＂']) {
        "; retype its full-width spaces and signs as ASCII"
    } else if line.contains('\u{a0}') {
        "; retype its no-break spaces, which come with text copied from a page"
    } else if line.starts_with("```") {
        "; remove this line, which is Markdown"
    } else if line.contains('\\') && line.contains('"') {
        "; put a Windows path in single quotes"
    } else {
        ""
    }
}

pub(super) fn file_error(file: &Path, problem: String) -> ConfigError {
    ConfigError { origin: file.display().to_string(), key: String::new(), problem }
}

/// A list or table is TOML. The rest stays text, so that a password keeps its leading zeros.
fn variable(text: &str) -> Value {
    let structured = text.trim().starts_with(['[', '{']).then(|| text.trim().parse().ok());
    structured.flatten().map_or_else(|| text.trim().into(), value)
}

/// Sets `a__b__c`, and returns the dotted keys that it made or replaced. `my_fx` finds `My-FX`.
fn set(table: &mut Dict, key: &str, new: Value) -> Vec<String> {
    let (first, rest) = key.split_once("__").map_or((key, None), |(a, b)| (a, Some(b)));
    let existing = table.keys().find(|name| name.to_lowercase().replace('-', "_") == first);
    let name = existing.cloned().unwrap_or_else(|| first.to_owned());
    let Some(rest) = rest else {
        table.insert(name.clone(), new);
        return vec![name];
    };
    let inner = table.remove(&name).and_then(Value::into_dict);
    let made = inner.is_none().then(|| name.clone());
    let mut inner = inner.unwrap_or_default();
    let below = set(&mut inner, rest, new).into_iter().map(|key| format!("{name}.{key}"));
    let keys = below.chain(made).collect();
    table.insert(name, inner.into());
    keys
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
