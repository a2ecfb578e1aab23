//! What a reply means.

use mamori_core::transport::Verbatim;
use mamori_core::{Cause, Delivery, Fault, Scope, kit};
use serde::de::IgnoredAny;

use crate::wire::ErrorBody;

/// The fault in a reply, unless it is a success.
pub fn classify(reply: &Verbatim) -> Option<Fault> {
    if reply.status.is_success() {
        return reply.parse::<IgnoredAny>().err();
    }
    // Only the broker's own word proves that it did not act. A status can be a proxy's.
    let Ok(ErrorBody { code, message }) = reply.parse() else {
        return Some(kit::fault_by_status(reply));
    };
    let (cause, delivery, scope) = match code.as_str() {
        "rejected" | "not-found" => (Cause::Rejected, Delivery::Refused, Scope::Endpoint),
        "nothing-left" => (Cause::Rejected, Delivery::Refused, Scope::Endpoint),
        "duplicate-id" => (Cause::DuplicateId, Delivery::Refused, Scope::Endpoint),
        "bad-key" => (Cause::BadCredentials, Delivery::Refused, Scope::Account),
        "maintenance" => (Cause::Maintenance, Delivery::Refused, Scope::Account),
        "rate-limit" => (Cause::RateLimited, Delivery::Refused, Scope::Account),
        _ if reply.status.is_server_error() => {
            (Cause::ServerError, Delivery::MaybeAccepted, Scope::Lane)
        }
        _ => (Cause::Unrecognised, Delivery::Refused, Scope::Lane),
    };
    let mut fault = Fault::new(cause, delivery, message).with_scope(scope).with_code(&code);
    fault.wait = reply.retry_after();
    fault.nothing_left = code == "nothing-left";
    Some(fault)
}
