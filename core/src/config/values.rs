//! Time zones and URLs as people write them.

use http::Uri;
use mamori_model::{ParseError, secrets};
use secrecy::zeroize::Zeroize;
use serde::Deserialize;
use url::{Host, Url};

use super::Secret;
use crate::{Cause, Fault};

/// Finds a zone such as `Asia/Tokyo`, in any letter case.
pub fn parse_timezone(name: &str) -> Result<jiff::tz::TimeZone, ParseError> {
    jiff::tz::TimeZone::get(name.trim()).map_err(|_| ParseError::TimeZone(name.to_owned()))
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
fn parse_url(text: &str) -> Result<Url, ParseError> {
    let url = Url::parse(text.trim()).map_err(|error| ParseError::Url(error.to_string()))?;
    match url.scheme() {
        "https" => Ok(url),
        "http" if is_loopback(&url) => Ok(url),
        "http" => Err(ParseError::PlainHttp),
        _ => Err(ParseError::UrlScheme),
    }
}

/// Where a broker's paths begin: HTTPS, or plain HTTP on loopback.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct BaseUrl(Url);

impl BaseUrl {
    /// Parses the address of a WebSocket, where `wss` stands for `https` and `ws` for `http`.
    pub fn of_stream(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        text.strip_prefix("ws").map_or(text.to_owned(), |rest| format!("http{rest}")).parse()
    }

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
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let url = parse_url(text)?;
        let login = !url.username().is_empty() || url.password().is_some();
        if login || url.query().is_some() || url.fragment().is_some() {
            return Err(ParseError::BaseUrl);
        }
        Ok(Self(url))
    }
}

impl TryFrom<String> for BaseUrl {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

/// A URL that is itself a credential, as a webhook's is. It is wiped when it is dropped.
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
    type Error = ParseError;

    fn try_from(secret: Secret) -> Result<Self, ParseError> {
        let url = parse_url(secret.expose())?;
        // An error page may echo the token without the rest of the URL.
        let parts = url.path().split('/').chain(url.query()).chain(url.password());
        parts.filter(|part| part.len() >= 16).for_each(secrets::register);
        Ok(Self(url))
    }
}

impl Drop for SecretUrl {
    fn drop(&mut self) {
        // A `Url` gives up its text only by value, so another must take its place.
        if let Ok(blank) = Url::parse("about:blank") {
            String::from(std::mem::replace(&mut self.0, blank)).zeroize();
        }
    }
}

impl std::fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("[secret]")
    }
}
