//! JSON whose numbers keep their digits.
//!
//! `serde_json` reads a fraction through a float, which holds about 15 digits. Its feature that
//! avoids this would change every program that links mamori, so the few numbers that a float would
//! alter are read as strings. [`Decimal`] and [`decimal`] take both forms.

use rust_decimal::Decimal;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::{Cause, Fault, Verbatim};

/// A float holds every number that is written in this many characters without an exponent.
const FLOAT_DIGITS: usize = 15;

/// Reads a decimal from a JSON string or number, exponent or not, as brokers and bots write them.
/// The value must come from [`exact_json`], or a long number has already lost digits.
pub fn decimal(value: &Value) -> Option<Decimal> {
    Deserialize::deserialize(value).ok().map(|number: Decimal| number.normalize())
}

/// Reads JSON, and gives each [`Decimal`] in it every digit that was written.
///
/// In a [`Value`], a number that a float would alter becomes a string. So to pass a part of a
/// message on unchanged, keep its bytes or read it as a `RawValue` with `serde_json` itself.
pub fn exact_json<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    let Some(quoted) = quote_long_numbers(json) else { return serde_json::from_slice(json) };
    // The original text is parsed again for a type that asks for a float, and so that an error has
    // the right position.
    serde_json::from_slice(&quoted).or_else(|_| serde_json::from_slice(json))
}

/// The text that [`exact_json`] parses, for a caller with a parser of its own: it has quotes around
/// each number that a float would alter. `None` if there is none, or if the text is not JSON.
pub fn quote_long_numbers(json: &[u8]) -> Option<Vec<u8>> {
    let mut quoted = Vec::new();
    let mut copied = 0;
    let mut at = 0;
    while at < json.len() {
        let (token, is_number) = next_token(&json[at..]);
        if is_number && float_alters(token) {
            for part in [&json[copied..at], b"\"", token, b"\""] {
                quoted.extend_from_slice(part);
            }
            copied = at + token.len();
        }
        at += token.len();
    }
    // Quotes must not repair a broken message, as they would one with a number for a key.
    let needed = copied > 0 && serde_json::from_slice::<IgnoredAny>(json).is_ok();
    needed.then(|| [&quoted, &json[copied..]].concat())
}

/// The string, number or single other byte that `json` starts with, and whether it is a number.
fn next_token(json: &[u8]) -> (&[u8], bool) {
    match json.first() {
        Some(b'"') => {
            let mut end = 1;
            while json.get(end).is_some_and(|&byte| byte != b'"') {
                end += if json[end] == b'\\' { 2 } else { 1 };
            }
            (json.get(..=end).unwrap_or(json), false)
        }
        Some(b'-' | b'0'..=b'9') => {
            let digits = json.iter().take_while(|byte| b"0123456789+-.eE".contains(byte));
            (&json[..digits.count()], true)
        }
        _ => (json.get(..1).unwrap_or(json), false),
    }
}

fn float_alters(number: &[u8]) -> bool {
    if number.len() <= FLOAT_DIGITS && !number.iter().any(|byte| b"eE".contains(byte)) {
        return false;
    }
    let written = decimal(&String::from_utf8_lossy(number).into());
    let through_float = serde_json::from_slice(number).ok().and_then(|value| decimal(&value));
    written.is_some() && written != through_float
}

impl Verbatim {
    /// Reads the body with [`exact_json`]. The fault says where it went wrong and quotes nothing.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        exact_json(&self.body).map_err(|error| {
            let (line, column) = (error.line(), error.column());
            let message = format!("the reply is not the expected JSON, at {line}:{column}");
            Fault::maybe_accepted(Cause::Unreadable, message)
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_number_keeps_its_digits() {
        for (written, meant) in [
            ("238038562.24708402", "238038562.24708402"),
            ("-0.12345678901234567890123", "-0.12345678901234567890123"),
            ("123456789012345678901234", "123456789012345678901234"),
            ("2.3803856224708402123E+8", "238038562.24708402123"),
            ("1e-05", "0.00001"),
            ("10.0", "10"),
        ] {
            let json = format!(r#"{{"a\"1": [true, {written}], "b": {written}}}"#);
            let value: Value = exact_json(json.as_bytes()).unwrap();
            for read in [&value["a\"1"][1], &value["b"]] {
                assert_eq!(decimal(read).unwrap().to_string(), meant);
            }
            assert_eq!(exact_json(written.as_bytes()).ok(), meant.parse::<Decimal>().ok());
        }
    }

    #[test]
    fn all_else_is_read_as_serde_json_reads_it() {
        let json =
            br#"[1.5, 1e-05, 280000000000000001, 1e300, "\\", "x 0.12345678901234567890123"]"#;
        let read =
            json!([1.5, 1e-5, 280000000000000001_u64, 1e300, "\\", "x 0.12345678901234567890123"]);
        assert_eq!(exact_json::<Value>(json).unwrap(), read);
        assert_eq!(exact_json::<f64>(b"0.750000000000000000001").unwrap().round(), 1.0);
    }

    #[test]
    fn broken_json_stays_broken() {
        let long = "0.12345678901234567890123";
        for broken in [format!("{{{long}: 1}}"), format!("0{long}"), format!("[{long}, \"\\")] {
            assert!(exact_json::<Value>(broken.as_bytes()).is_err(), "{broken}");
        }
    }
}
