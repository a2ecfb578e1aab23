//! Making native requests, and reading a bot's.

use std::borrow::Cow;
use std::fmt::Display;

use bytes::Bytes;
use http::{HeaderValue, Method, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::json::canonical_json;
use crate::config::{ConfigError, Secret, Section};
use crate::transport::Request;
use crate::{Cause, Fault, fingerprint};

/// A request with no host or credentials yet. `target` is a path and query, already [`escaped`].
/// A body is sent as JSON.
pub fn request(method: Method, target: &str, body: impl Into<Bytes>) -> Result<Request, Fault> {
    let body = body.into();
    let mut request = http::Request::builder().method(method).uri(target);
    if !body.is_empty() {
        request = request.header(header::CONTENT_TYPE, "application/json");
    }
    request
        .body(body)
        .map_err(|_| Fault::not_sent(Cause::Rejected, "the path is not valid in a URL"))
}

/// A [`request`] that reads `target`.
pub fn get(target: &str) -> Result<Request, Fault> {
    request(Method::GET, target, Bytes::new())
}

/// A bot's request as a new [`request`], for a broker that must see none of the bot's headers.
pub fn without_headers(original: &Request) -> Result<Request, Fault> {
    let mut bare = request(original.method().clone(), target(original), original.body().clone())?;
    bare.extensions_mut().clone_from(original.extensions());
    Ok(bare)
}

/// The path and query of a request, as they were written.
pub fn target(request: &Request) -> &str {
    request.uri().path_and_query().map_or("/", |target| target.as_str())
}

/// The first value that a request's query gives to `name`, if one is not empty.
pub fn parameter<'a>(request: &'a Request, name: &str) -> Option<Cow<'a, str>> {
    let mut pairs = url::form_urlencoded::parse(request.uri().query()?.as_bytes());
    pairs.find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value)
}

/// Text as one segment of a path, or one value of a query.
pub fn escaped(text: &str) -> impl Display + Send {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}

/// A header's value of `prefix` and a secret, which is hidden from logs. `key` names the secret's
/// setting in the error.
pub fn secret_header(
    section: &Section,
    key: &str,
    prefix: &str,
    secret: &Secret,
) -> Result<HeaderValue, ConfigError> {
    let unfit = || section.error(key, "it holds a character that no key has; copy it again");
    secret.header(prefix).ok_or_else(unfit)
}

/// The fingerprint of a request's method, path, query and [canonical](canonical_json) body.
pub fn request_fingerprint(request: &Request) -> String {
    let (method, uri) = (request.method().as_str(), request.uri().to_string());
    fingerprint(&[method.as_bytes(), uri.as_bytes(), &canonical_json(request.body())])
}
