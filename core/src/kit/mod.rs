//! What every adapter for an HTTP broker would otherwise write for itself.
//!
//! An adapter implements [`HttpAdapter`], and [`adapter`] turns that into the typed API and the
//! drop-in port. A typed order is sent as the native request that a bot would make, so both take
//! the same way to the broker.
//!
//! The search for lost orders ([`Matcher`]) and paging ([`pages`]) need no HTTP, and serve any
//! adapter.

mod http_adapter;
mod json;
mod listed;
mod matcher;
mod paging;
mod path;
mod port;
mod request;
mod upstream;

pub use bytes::Bytes;
pub use http;

pub use self::http_adapter::{Access, HttpAdapter};
pub use self::json::{canonical_json, number};
pub use self::listed::{Listed, State};
pub use self::matcher::{Matcher, Trace, agree, is_rounding_of, no_trace, spent_id};
pub use self::paging::{Page, pages};
pub use self::path::{decoded_path, segments};
pub use self::port::adapter;
pub use self::request::{
    escaped, get, parameter, request, request_fingerprint, secret_header, target, without_headers,
};
pub use self::upstream::{Upstream, fault_by_status, judge};
pub use crate::guarded::{Observing, next_slot};
