//! What a status says of the API's health.

use http::StatusCode;
use mamori_core::transport::Verbatim;
use mamori_core::{Cause, Delivery, Fault};

/// The fault in a reply, if it has one. It quotes nothing, since an API may echo a caller's key.
pub fn fault_in(reply: &Verbatim) -> Option<Fault> {
    let (cause, delivery) = match reply.status {
        StatusCode::TOO_MANY_REQUESTS => (Cause::RateLimited, Delivery::Refused),
        StatusCode::REQUEST_TIMEOUT => (Cause::Timeout, Delivery::MaybeAccepted),
        StatusCode::NOT_IMPLEMENTED => (Cause::Rejected, Delivery::Refused),
        status if status.is_server_error() => (Cause::ServerError, Delivery::MaybeAccepted),
        // A 401 or a 403 is about one caller's credentials, and must not stop the others.
        status if status.is_client_error() => (Cause::Rejected, Delivery::Refused),
        _ => return None,
    };
    let mut fault = Fault::new(cause, delivery, reply.status.canonical_reason().unwrap_or("error"));
    fault.status = Some(reply.status.as_u16());
    fault.wait = reply.retry_after();
    Some(fault)
}
