//! Credentials, as a config gives them.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::HeaderValue;
use mamori_model::secrets;
use secrecy::zeroize::Zeroizing;
use secrecy::{ExposeSecret, SecretString};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use subtle::ConstantTimeEq;

/// A credential. `Debug` hides it, and [`redact`](super::redact) removes it from any text.
/// It is wiped from memory when its last clone is dropped.
///
/// In a config it is a string, `{ env = "NAME" }` or `{ file = "path" }`.
#[derive(Clone)]
pub struct Secret(Arc<SecretString>);

impl Secret {
    /// Keeps a copy of `text`, and has it redacted for as long as the program runs.
    pub fn new(text: &str) -> Self {
        secrets::register(text);
        Self(Arc::new(text.into()))
    }

    /// 256 bits from the operating system, in hex.
    pub fn generate() -> std::io::Result<Self> {
        let mut bytes = Zeroizing::new([0; 32]);
        getrandom::fill(&mut *bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
        Ok(Self::new(&Zeroizing::new(hex::encode(bytes.as_slice()))))
    }

    /// The secret itself.
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    /// The secret after a prefix such as `"Bearer "`, as a header's value. `Debug` hides it, and it
    /// is wiped when its last clone is dropped. It is `None` unless all of it is visible ASCII.
    pub fn header(&self, prefix: &str) -> Option<HeaderValue> {
        let text = Zeroizing::new([prefix, self.expose()].concat().into_bytes());
        let mut value = HeaderValue::from_maybe_shared(Bytes::from_owner(text)).ok()?;
        value.set_sensitive(true);
        value.to_str().is_ok().then_some(value)
    }

    /// Compares in constant time.
    pub fn matches(&self, offered: impl AsRef<[u8]>) -> bool {
        self.expose().as_bytes().ct_eq(offered.as_ref()).into()
    }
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
        let text = Zeroizing::new(text);
        match text.trim() {
            "" => Err(D::Error::custom("it is empty; give it a value")),
            text if text.contains(char::is_control) => {
                Err(D::Error::custom("it holds a line break or a control character; remove it"))
            }
            text => Ok(Self::new(text)),
        }
    }
}
