//! axum's extractors, failing with a problem document.

use axum::extract::{self, FromRequest, FromRequestParts, Request};
use bytes::Bytes;
use http::request::Parts;
use jiff::Timestamp;
use mamori_core::adapter::quote_long_numbers;
use serde::de::DeserializeOwned;

use crate::wire::Problem;

const USUAL_LIMIT: usize = 50;
const HIGHEST_LIMIT: usize = 1000;

/// The variable parts of the path.
pub struct Path<T>(pub T);

/// The query string.
pub struct Query<T>(pub T);

/// A JSON body, whatever its `Content-Type` says. No body at all is `{}`.
pub struct Body<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|error| Problem::bad_request(error.body_text()))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|error| Problem::bad_request(error.body_text()))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let bytes = Bytes::from_request(request, state).await.map_err(Problem::bad_request)?;
        let bytes = quote_long_numbers(&bytes).map_or(bytes, Bytes::from);
        let json = axum::Json::from_bytes(if bytes.is_empty() { b"{}" } else { &bytes });
        json.map(|json| Self(json.0)).map_err(|error| Problem::bad_request(error.body_text()))
    }
}

/// How many rows a listing may have.
pub fn limit(asked: Option<usize>) -> Result<usize, Problem> {
    match asked.unwrap_or(USUAL_LIMIT) {
        limit @ 1..=HIGHEST_LIMIT => Ok(limit),
        _ => Err(Problem::bad_request(format!("`limit` must be from 1 to {HIGHEST_LIMIT}"))),
    }
}

/// Where a listing goes on from: the time and the id of the last row that the caller has.
pub fn cursor(
    before: Option<Timestamp>,
    id: Option<String>,
) -> Result<Option<(Timestamp, String)>, Problem> {
    match (before, id) {
        (None, Some(_)) => Err(Problem::bad_request("`before_id` needs `before`")),
        (before, id) => Ok(before.map(|before| (before, id.unwrap_or_default()))),
    }
}

/// `text` without the spaces around it, if it is one line of at most `longest` characters.
pub fn line<'a>(what: &str, text: &'a str, longest: usize) -> Result<&'a str, Problem> {
    let text = text.trim();
    if text.is_empty() || text.chars().count() > longest || text.contains(char::is_control) {
        let detail = format!("{what} must be one line of 1 to {longest} characters");
        return Err(Problem::bad_request(detail));
    }
    Ok(text)
}

/// A symbol or an id, fit to give to a broker.
pub fn name<'a>(what: &str, text: &'a str) -> Result<&'a str, Problem> {
    line(what, text, 128)
}
