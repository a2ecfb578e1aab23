//! Callers and their errors in HTTP, the same on every port.

use http::{HeaderName, HeaderValue, StatusCode};

use crate::{CallError, Caller, Cause, Delivery, Refusal};

/// The header with which a service names itself.
pub const SERVICE_HEADER: HeaderName = HeaderName::from_static("x-mamori-service");
/// The header with which `mamori exec` says which `host:port` its bot dialled.
pub const DIALLED_HEADER: HeaderName = HeaderName::from_static("x-mamori-dialled");
/// The header that says what mamori did, when it did more than forward.
pub const OUTCOME_HEADER: HeaderName = HeaderName::from_static("x-mamori-outcome");
/// The header that holds a write's key.
pub const KEY_HEADER: HeaderName = HeaderName::from_static("idempotency-key");

impl Caller {
    /// The caller that these headers name.
    pub fn from_headers(headers: &http::HeaderMap) -> Self {
        let text = |name| {
            headers.get(name).map(|value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()))
        };
        let caller = text(SERVICE_HEADER).map(|name| Self::named(&name)).unwrap_or_default();
        Self { key: text(KEY_HEADER).map(|key| key.trim().to_owned()), ..caller }
    }
}

impl CallError {
    /// Its HTTP status and its `X-Mamori-Outcome`. SDKs resend an order on 429, 502, 503 and 504,
    /// and bots read 403 as "not placed", so an unknown order is a 500.
    pub fn in_http(&self, write: bool) -> (StatusCode, &'static str) {
        let refused = if write { StatusCode::FORBIDDEN } else { StatusCode::SERVICE_UNAVAILABLE };
        match self {
            Self::Refused(Refusal::Invalid(_)) => (StatusCode::BAD_REQUEST, "refused"),
            Self::Refused(_) => (refused, "refused"),
            Self::Conflict { .. } => (StatusCode::CONFLICT, "refused"),
            Self::Unknown { .. } => (StatusCode::INTERNAL_SERVER_ERROR, "unknown"),
            Self::Failed(fault) => match (fault.delivery, fault.cause) {
                (Delivery::MaybeAccepted, _) if write => {
                    (StatusCode::INTERNAL_SERVER_ERROR, "unknown")
                }
                _ if write => (refused, "refused"),
                _ if fault.is_rejection() => (StatusCode::BAD_REQUEST, "refused"),
                (_, Cause::Timeout) => (StatusCode::GATEWAY_TIMEOUT, "failed"),
                _ => (StatusCode::BAD_GATEWAY, "failed"),
            },
        }
    }
}
