//! Durations and URLs as people write them.

use std::time::Duration;

use http::Uri;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use url::{Host, Url};

use super::Secret;
use crate::{Cause, Fault};

/// Ten years: any time plus this is still a time.
const LONGEST: Duration = Duration::from_secs(3650 * 86_400);
const MOST_DIGITS: usize = 11;
const DURATION_HELP: &str = r#"write a duration with its unit, like "500ms", "30s", "5m" or "4h""#;

/// Reads a duration such as `30s` or `1h 30m`, in any letter case.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    // The parser panics when its sum is exactly the largest, which takes a very long number.
    if text.matches(|c: char| c.is_ascii_digit()).count() > MOST_DIGITS {
        return Err(format!("it has too many digits; {DURATION_HELP}"));
    }
    // Lower case also keeps "5M" from meaning five months.
    match humantime::parse_duration(&text.trim().to_lowercase()) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err(format!("\"{text}\" is over ten years; shorten it")),
        Err(_) => Err(format!("\"{text}\" is not a duration; {DURATION_HELP}")),
    }
}

/// Finds a zone such as `Asia/Tokyo`, in any letter case.
pub fn parse_timezone(name: &str) -> Result<jiff::tz::TimeZone, String> {
    let fix = r#"write one like "Asia/Tokyo" or "America/New_York""#;
    jiff::tz::TimeZone::get(name.trim()).map_err(|_| format!("{name:?} is not a time zone; {fix}"))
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

/// Whether `url` names this machine.
pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Credentials travel to these URLs, so plain HTTP may not leave the machine.
fn parse_url(text: &str) -> Result<Url, String> {
    let help = "write it like \"https://host/path\"";
    let url = Url::parse(text.trim()).map_err(|error| format!("not a URL ({error}); {help}"))?;
    match url.scheme() {
        "https" => Ok(url),
        "http" if is_loopback(&url) => Ok(url),
        "http" => Err("plain http is for loopback only; use https".to_owned()),
        _ => Err(format!("not a web URL; {help}")),
    }
}

/// Where a broker's paths begin: HTTPS, or plain HTTP on loopback.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct BaseUrl(Url);

impl BaseUrl {
    /// The host's name.
    pub fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    /// The parsed URL.
    pub fn url(&self) -> &Url {
        &self.0
    }

    /// The URI of a path and query, which begins with `/` and is already escaped.
    pub fn join(&self, path_and_query: &str) -> Result<Uri, Fault> {
        let uri = [self.0.as_str().trim_end_matches('/'), path_and_query].concat().try_into().ok();
        uri.filter(|uri: &Uri| path_and_query.starts_with('/') && !is_rewritten(uri.path()))
            .ok_or_else(|| Fault::not_sent(Cause::Rejected, "the path is not valid in a URL"))
    }
}

/// Whether a client would resolve `path` to another: `/orders/.` goes out as `/orders/`.
fn is_rewritten(path: &str) -> bool {
    let dots = [".", "..", "%2e", ".%2e", "%2e.", "%2e%2e"];
    let is_dots = |segment: &str| dots.iter().any(|dots| dots.eq_ignore_ascii_case(segment));
    path.contains('\\') || path.split('/').any(is_dots)
}

impl std::str::FromStr for BaseUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = parse_url(text)?;
        let login = !url.username().is_empty() || url.password().is_some();
        if login || url.query().is_some() || url.fragment().is_some() {
            return Err("a base URL takes no login, query or fragment; remove it".to_owned());
        }
        Ok(Self(url))
    }
}

impl TryFrom<String> for BaseUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A URL that is itself a credential, as a webhook's is.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Secret")]
pub struct SecretUrl(Url);

impl SecretUrl {
    /// The URL itself.
    pub fn expose(&self) -> &Url {
        &self.0
    }
}

impl TryFrom<Secret> for SecretUrl {
    type Error = String;

    fn try_from(secret: Secret) -> Result<Self, String> {
        let url = parse_url(secret.expose())?;
        // An error page may echo the token without the rest of the URL.
        let parts = url.path().split('/').chain(url.query()).chain(url.password());
        parts.filter(|part| part.len() >= 16).for_each(|token| drop(Secret::new(token)));
        Ok(Self(url))
    }
}

impl std::fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("[secret]")
    }
}
