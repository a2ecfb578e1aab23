//! The simulator's errors, as they look on the wire.

use std::borrow::Cow;

use http::StatusCode;
use jiff::Timestamp;
use mamori_core::transport::Verbatim;
use mamori_testkit::Denial;
use serde_json::{Value, json};

use crate::envelope;

pub(super) struct Error {
    code: u16,
    words: Cow<'static, str>,
}

impl Error {
    pub const BAD_SIGNATURE: Self = Self::new(5010, "Signature for this request is not valid.");
    pub const FORBIDDEN: Self = Self::new(5012, "Invalid API-KEY, IP, or permissions for action.");
    pub const MAINTENANCE: Self = Self::new(5201, "MAINTENANCE. Please wait for a while");
    pub const NO_MARGIN: Self = Self::new(201, "Trading margin is insufficient.");
    pub const NO_POSITION: Self = Self::new(254, "Not found position.");
    pub const NO_SUCH_PATH: Self = Self::new(5204, "Forbidden");
    pub const TOO_MANY: Self = Self::new(5003, "Requests are too many.");

    pub const fn new(code: u16, words: &'static str) -> Self {
        Self { code, words: Cow::Borrowed(words) }
    }

    pub fn parameter(name: &str) -> Self {
        Self { code: 5106, words: format!("Invalid request parameter. {name}").into() }
    }

    pub fn reply(&self, now: Timestamp) -> Verbatim {
        let mut body = envelope::failure(self.code, &self.words, now);
        if let (5201 | 5207, Some(fields)) = (self.code, body.as_object_mut()) {
            fields.remove("responsetime");
        }
        if self.code == 5207 {
            body["status"] = json!(2);
        }
        let missing = matches!(self.code, 5204 | 5207);
        Verbatim::json(if missing { StatusCode::NOT_FOUND } else { StatusCode::OK }, &body)
    }

    pub fn message(&self) -> Value {
        envelope::message(self.code, &self.words)
    }
}

impl From<Denial> for Error {
    fn from(denial: Denial) -> Self {
        let code = match denial {
            Denial::UnknownSymbol => return Self::parameter("symbol"),
            Denial::BadPrice => return Self::parameter("price"),
            Denial::BadQuantity => 5126,
            Denial::NotHeld { reserved, .. } if reserved.is_zero() => 189,
            Denial::NotHeld { .. } => 200,
            Denial::UnknownOrder => 5123,
            Denial::Ended(_) => 5122,
            Denial::Full => 635,
        };
        Self { code, words: denial.to_string().into() }
    }
}
