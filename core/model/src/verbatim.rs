//! A broker's reply as it came, which can be stored and given again.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use serde::{Deserialize, Serialize};

/// A whole reply, byte for byte. A protocol other than HTTP uses `body` alone.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct Verbatim {
    /// The status.
    pub status: StatusCode,
    /// The headers. Only `Content-Type` is stored.
    pub headers: HeaderMap,
    /// The body.
    pub body: Bytes,
}

impl Verbatim {
    /// A reply with this content type.
    pub fn new(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Self {
        let headers = [(header::CONTENT_TYPE, HeaderValue::from_static(content_type))];
        Self { status, headers: headers.into_iter().collect(), body: body.into() }
    }

    /// A JSON reply.
    pub fn json(status: StatusCode, body: &serde_json::Value) -> Self {
        Self::new(status, "application/json; charset=utf-8", body.to_string())
    }

    /// Copies it out of the connection's buffer, which is many times its size, so it can be kept.
    pub fn detach(&mut self) {
        self.body = Bytes::copy_from_slice(&self.body);
        for value in self.headers.values_mut() {
            if let Ok(copy) = HeaderValue::from_bytes(value.as_bytes()) {
                *value = copy;
            }
        }
    }

    /// A header as text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The wait in a `Retry-After` header that counts seconds.
    pub fn retry_after(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.header("retry-after")?.trim().parse().ok()?).ok()
    }
}

impl Hash for Verbatim {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.status, &self.body).hash(state);
    }
}

impl fmt::Debug for Verbatim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Verbatim({}, {} bytes)", self.status, self.body.len())
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    status: u16,
    content_type: Option<String>,
    base64: String,
}

impl From<Verbatim> for Stored {
    fn from(reply: Verbatim) -> Self {
        Self {
            status: reply.status.as_u16(),
            content_type: reply.header("content-type").map(str::to_owned),
            base64: BASE64_STANDARD.encode(&reply.body),
        }
    }
}

impl TryFrom<Stored> for Verbatim {
    type Error = Box<dyn std::error::Error>;

    fn try_from(stored: Stored) -> Result<Self, Self::Error> {
        let mut headers = HeaderMap::new();
        if let Some(content_type) = stored.content_type {
            headers.insert(header::CONTENT_TYPE, content_type.try_into()?);
        }
        let body = BASE64_STANDARD.decode(stored.base64)?.into();
        Ok(Self { status: stored.status.try_into()?, headers, body })
    }
}
