//! Names for the API's paths, so that one that fails alone is paused alone.

use std::collections::BTreeSet;

use mamori_core::transport::Request;
use mamori_core::{Endpoint, Lane};
use parking_lot::Mutex;

/// An endpoint's name is never freed, so only this many are made.
const MOST_NAMES: usize = 256;
const MOST_SEGMENTS: usize = 4;
const LONGEST_WORD: usize = 24;

static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());

pub const fn named(name: &'static str) -> Endpoint {
    Endpoint::new(name, Lane::Account, "all")
}

/// The endpoint of a request, such as `GET /v1/prices/*`.
pub fn of(request: &Request) -> Endpoint {
    let segments = request.uri().path().split('/').filter(|segment| !segment.is_empty());
    let shown: Vec<_> = segments.take(MOST_SEGMENTS).map(masked).collect();
    let method = request.method().as_str();
    let method = if method.len() <= LONGEST_WORD { method } else { "*" };
    let name = format!("{method} /{}", shown.join("/"));

    let mut names = NAMES.lock();
    if let Some(known) = names.get(name.as_str()) {
        return named(known);
    }
    if names.len() == MOST_NAMES {
        return named("other paths");
    }
    let name: &'static str = name.leak();
    names.insert(name);
    named(name)
}

/// Names reach logs and notices, so all that could be an id or a key becomes `*`.
fn masked(segment: &str) -> &str {
    let is_word = segment.len() <= LONGEST_WORD
        && segment.bytes().all(|byte| byte.is_ascii_lowercase() || b"-_".contains(&byte));
    let is_version = matches!(segment.as_bytes(), [b'v', b'0'..=b'9']);
    if is_word || is_version { segment } else { "*" }
}
