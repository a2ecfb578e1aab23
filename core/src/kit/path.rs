//! One reading of a request's path for every adapter.
//!
//! A path that the broker reads differently from us could turn a harmless call into an order that
//! is not journalled. So escapes are decoded before routing, empty segments are dropped, and a
//! path that a server could resolve to another one is refused.

use percent_encoding::percent_decode_str;

use crate::transport::Request;

/// The path of a request, with its escapes decoded.
pub fn decoded_path(request: &Request) -> String {
    percent_decode_str(request.uri().path()).decode_utf8_lossy().into_owned()
}

/// The segments of a decoded path, without the empty ones that `//` and a final `/` make.
pub fn segments(path: &str) -> Vec<&str> {
    path.split('/').filter(|segment| !segment.is_empty()).collect()
}

/// Whether a server could resolve this decoded path to another one.
pub(super) fn is_ambiguous(path: &str) -> bool {
    path.contains('\\') || path.split('/').any(|segment| matches!(segment, "." | ".."))
}
