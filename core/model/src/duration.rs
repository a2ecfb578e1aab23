//! Durations as people write them.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::parse_error::{DURATION_HELP, ParseError};

/// It is ten years, so that adding it to a time cannot overflow.
const LONGEST: Duration = Duration::from_secs(3650 * 86_400);
const MOST_DIGITS: usize = 11;

/// Reads a duration such as `30s` or `1h 30m`, in any letter case.
pub fn parse_duration(text: &str) -> Result<Duration, ParseError> {
    // The parser panics when its sum is exactly the largest, which takes a very long number.
    if text.matches(|c: char| c.is_ascii_digit()).count() > MOST_DIGITS {
        return Err(ParseError::TooManyDigits);
    }
    // Lower case also keeps "5M" from meaning five months.
    match humantime::parse_duration(&text.trim().to_lowercase()) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err(ParseError::DurationTooLong(text.to_owned())),
        Err(_) => Err(ParseError::Duration(text.to_owned())),
    }
}

/// For `#[serde(deserialize_with)]` on a `Duration`.
pub fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(deserializer).map_err(|_| D::Error::custom(DURATION_HELP))?;
    parse_duration(&text).map_err(D::Error::custom)
}

/// For `#[serde(deserialize_with)]` on a `Duration` between repeats, which cannot be zero.
pub fn interval<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    Some(duration(deserializer)?)
        .filter(|interval| !interval.is_zero())
        .ok_or_else(|| D::Error::custom(r#"it cannot be zero; write a duration like "30s""#))
}

/// For `#[serde(deserialize_with)]` on an `Option<Duration>`, which is `None` for `"off"`.
pub fn optional_duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    let text = String::deserialize(deserializer).map_err(|_| D::Error::custom(DURATION_HELP))?;
    if text.trim().eq_ignore_ascii_case("off") {
        return Ok(None);
    }
    parse_duration(&text).map(Some).map_err(D::Error::custom)
}
