//! Settings: a TOML file under `MAMORI__` variables, handed out in sections.
//!
//! Every error names the file or variable, the key and the fix, and none quotes a secret.

mod env_file;
mod secret;
mod section;
mod source;
mod values;

pub use mamori_model::ParseError;
pub use mamori_model::duration::{duration, interval, optional_duration, parse_duration};
pub use mamori_model::secrets::redact;

pub use self::env_file::read_env_file;
pub use self::secret::Secret;
pub use self::section::Section;
pub use self::source::{Snapshot, Variables};
pub(crate) use self::values::is_loopback;
pub use self::values::{BaseUrl, SecretUrl, parse_timezone};

/// A setting that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: {}{problem}", if key.is_empty() { String::new() } else { format!("`{key}`: ") })]
#[non_exhaustive]
pub struct ConfigError {
    /// The file or variable that it came from.
    pub origin: String,
    /// Its dotted key; empty if the whole file is at fault.
    pub key: String,
    /// What is wrong, and how to fix it.
    pub problem: String,
}

/// Names the known word closest to `wrong`, or failing that all of them.
pub fn suggest(wrong: &str, known: &[&str]) -> String {
    let wrong = wrong.trim().to_lowercase();
    let distance = |word: &&&str| strsim::damerau_levenshtein(&wrong, word);
    let choices = format!("`{}`", known.join("`, `"));
    match known.iter().min_by_key(distance) {
        None => "nothing is expected here".to_owned(),
        Some(word) if distance(&word) <= 2 => format!("did you mean `{word}`? Known: {choices}"),
        Some(_) => format!("use one of {choices}"),
    }
}

/// Checks a name that goes into URLs, paths, variables or stand-in keys, such as a broker's.
pub fn check_name(name: &str) -> Result<(), ParseError> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    match name.len() {
        1..=64 if name.chars().all(allowed) => Ok(()),
        _ => Err(ParseError::Name),
    }
}
