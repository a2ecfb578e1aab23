//! Secrets, and their removal from text that leaves the program.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use parking_lot::RwLock;
use secrecy::{ExposeSecret, SecretString};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use subtle::ConstantTimeEq;

/// Shorter ones would blank out ordinary words and numbers, and show themselves by the gaps.
const SHORTEST_REDACTED: usize = 4;

/// Every secret made so far, longest first, so that one inside another leaves no remnant.
static KNOWN: RwLock<Vec<Secret>> = RwLock::new(Vec::new());

/// A credential. `Debug` hides it, and [`redact`] removes it from any text.
///
/// In a config it is a string, `{ env = "NAME" }` or `{ file = "path" }`.
#[derive(Clone)]
pub struct Secret(Arc<SecretString>);

impl Secret {
    /// Marks `text` as secret for as long as the program runs.
    pub fn new(text: &str) -> Self {
        let secret = Self(Arc::new(text.into()));
        let mut known = KNOWN.write();
        if text.len() >= SHORTEST_REDACTED && !known.iter().any(|other| other.expose() == text) {
            let place = known.partition_point(|other| other.expose().len() > text.len());
            known.insert(place, secret.clone());
        }
        secret
    }

    /// 256 bits from the operating system, in hex.
    pub fn generate() -> std::io::Result<Self> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
        Ok(Self::new(&hex::encode(bytes)))
    }

    /// The secret itself.
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    /// Compares in constant time.
    pub fn matches(&self, offered: impl AsRef<[u8]>) -> bool {
        self.expose().as_bytes().ct_eq(offered.as_ref()).into()
    }
}

/// `text` with every [`Secret`] replaced by `[secret]`.
pub fn redact(text: &str) -> Cow<'_, str> {
    KNOWN.read().iter().map(Secret::expose).fold(Cow::Borrowed(text), |text, secret| {
        if text.contains(secret) { text.replace(secret, "[secret]").into() } else { text }
    })
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Asking for a string would quote any other value in the error.
        let serde_json::Value::String(text) = Deserialize::deserialize(deserializer)? else {
            let fix = r#"write a quoted string, { env = "NAME" } or { file = "path" }"#;
            return Err(D::Error::custom(fix));
        };
        match text.trim() {
            "" => Err(D::Error::custom("it is empty; give it a value")),
            text if text.contains(char::is_control) => {
                Err(D::Error::custom("it holds a line break or a control character; remove it"))
            }
            text => Ok(Self::new(text)),
        }
    }
}
