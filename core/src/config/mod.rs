//! Settings: a TOML file under `MAMORI__` variables, handed out in sections.
//!
//! Every error names the file or variable, the key and the fix, and none quotes a secret.

mod secret;
mod section;
mod source;
mod values;

pub use self::secret::{Secret, redact};
pub use self::section::Section;
pub use self::source::{Variables, read_env_file};
pub use self::values::{BaseUrl, SecretUrl, duration, interval, optional_duration, parse_duration};

/// A setting that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: {}{problem}", if key.is_empty() { String::new() } else { format!("`{key}`: ") })]
pub struct ConfigError {
    /// The file or variable that it came from.
    pub origin: String,
    /// Its dotted key; empty if the whole file is at fault.
    pub key: String,
    /// What is wrong, and how to mend it.
    pub problem: String,
}

/// Names the known word closest to `wrong`, or failing that all of them.
pub(crate) fn suggest(wrong: &str, known: &[&str]) -> String {
    let wrong = wrong.trim().to_lowercase();
    let distance = |word: &&&str| strsim::damerau_levenshtein(&wrong, word);
    let choices = format!("`{}`", known.join("`, `"));
    match known.iter().min_by_key(distance) {
        None => "nothing is expected here".to_owned(),
        Some(word) if distance(&word) <= 2 => format!("did you mean `{word}`? Known: {choices}"),
        Some(_) => format!("use one of {choices}"),
    }
}
