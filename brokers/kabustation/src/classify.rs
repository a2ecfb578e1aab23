//! Turns a reply into a fault by its `Code`. The status misleads: most rejections are a 500.

use std::time::Duration;

use http::StatusCode;
use mamori_core::transport::{Reply, Verbatim};
use mamori_core::{Cause, Fault, Scope, kit};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::codes;

/// After a 429 the app refuses everything for a second, and each refusal seems to restart it.
pub const SILENCE: Duration = Duration::from_millis(1200);

/// The three names that an outcome goes by.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Outcome {
    code: Option<i64>,
    result: Option<i64>,
    result_code: Option<i64>,
}

/// The reply if it is a success, or else the fault, which keeps the reply.
pub async fn judge(reply: Reply) -> Result<Reply, Fault> {
    kit::judge(reply, fault_in).await
}

fn fault_in(reply: &Verbatim) -> Option<Fault> {
    let code = match reply.body.trim_ascii_start() {
        [b'[', ..] => reply.parse::<IgnoredAny>().map(|_| None),
        _ => reply.parse().map(|Outcome { code, result, result_code }| {
            [code, result, result_code].into_iter().flatten().find(|&code| code != 0)
        }),
    };
    let fault = match (code, reply.status.is_success()) {
        (Ok(None), true) => return None,
        (Ok(Some(code)), _) => by_code(code, reply.status),
        (Err(unreadable), true) => unreadable,
        (_, false) => by_status(reply),
    };
    Some(if fault.cause == Cause::RateLimited { fault.with_wait(SILENCE) } else { fault })
}

/// Whether `fault` carries this code of the app's.
pub fn has_code(fault: &Fault, code: i64) -> bool {
    fault.code.as_ref().is_some_and(|own| own.parse() == Ok(code))
}

fn by_code(code: i64, status: StatusCode) -> Fault {
    let unknown = "the app gave a code that mamori does not know";
    let fault = match codes::meaning(code) {
        Some(known) => Fault::new(known.cause, known.delivery, known.words).with_scope(known.scope),
        None if status == StatusCode::TOO_MANY_REQUESTS => by_code(codes::RATE_LIMIT, status),
        // A code is the broker's own verdict, even under a 500.
        None => Fault::refused(Cause::Unrecognised, unknown),
    };
    Fault { nothing_left: codes::NOTHING_LEFT.contains(&code), ..fault.with_code(code) }
}

/// With no code, it is Windows's HTTP listener that answered, and not the app behind it.
fn by_status(reply: &Verbatim) -> Fault {
    let whole_app = |cause, words| Fault::refused(cause, words).with_scope(Scope::Account);
    match reply.status.as_u16() {
        400 if String::from_utf8_lossy(&reply.body).contains("Invalid Hostname") => whole_app(
            Cause::Misconfigured,
            "the app was not called as `localhost`; point `url` straight at it",
        ),
        401 | 403 => whole_app(Cause::Forbidden, "the app denies access; check its API settings"),
        429 => whole_app(Cause::RateLimited, "too many calls"),
        400..500 => Fault::refused(Cause::Rejected, "the request is malformed"),
        503 => Fault::maybe_accepted(Cause::Maintenance, "the API has stopped; restart the app")
            .with_scope(Scope::Account),
        _ => Fault::maybe_accepted(Cause::ServerError, "the app failed without giving a code"),
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use mamori_core::Cause::*;
    use mamori_core::Delivery::{MaybeAccepted, Refused};

    use super::*;

    fn judged(status: u16, body: &'static str) -> Result<Reply, Fault> {
        let reply = Verbatim::new(status.try_into().unwrap(), "application/json", body);
        judge(reply.into()).now_or_never().unwrap()
    }

    #[test]
    fn the_code_decides_and_the_status_only_stands_in_for_it() {
        for (status, body, cause, delivery) in [
            (500, r#"{"Code":8}"#, Rejected, Refused),
            (500, r#"{"Code":100378}"#, Rejected, Refused),
            (200, r#"{"Result":21,"OrderId":null}"#, Rejected, Refused),
            (500, r#"{"Code":100207}"#, Restricted, Refused),
            (500, r#"{"Code":100202}"#, Forbidden, Refused),
            (500, r#"{"Code":-1}"#, ServerError, MaybeAccepted),
            (400, r#"{"Code":4001001}"#, ServerError, MaybeAccepted),
            (500, r#"{"Code":10016}"#, LoggedOut, MaybeAccepted),
            (401, r#"{"Code":4001007}"#, LoggedOut, Refused),
            (400, r#"{"Code":4001013}"#, BadCredentials, Refused),
            (200, r#"{"ResultCode":4001013}"#, BadCredentials, Refused),
            (429, r#"{"Code":4001006}"#, RateLimited, Refused),
            (429, r#"{"Code":777}"#, RateLimited, Refused),
            (400, r#"{"Code":777}"#, Unrecognised, Refused),
            (500, r#"{"Code":777}"#, Unrecognised, Refused),
            (200, r#"{"Result":777}"#, Unrecognised, Refused),
            (400, "<h2>Bad Request - Invalid Hostname</h2>", Misconfigured, Refused),
            (400, "<h2>Bad Request - Invalid URL</h2>", Rejected, Refused),
            (403, "", Forbidden, Refused),
            (503, "<h2>Service Unavailable</h2>", Maintenance, MaybeAccepted),
            (502, "", ServerError, MaybeAccepted),
            (200, "", Unreadable, MaybeAccepted),
            (200, r#"[{"ID":"#, Unreadable, MaybeAccepted),
        ] {
            let fault = judged(status, body).unwrap_err();
            assert_eq!((fault.cause, fault.delivery), (cause, delivery), "{status} {body}");
            assert_eq!(fault.reply.unwrap().body, body);
        }
    }

    #[test]
    fn successes_pass() {
        for body in ["[]", r#"{"Result":0,"OrderId":"1"}"#, r#"{"CurrentPrice":null}"#] {
            assert!(judged(200, body).is_ok(), "{body}");
        }
    }

    #[test]
    fn a_large_reply_is_judged_by_its_start() {
        let start = Verbatim::new(StatusCode::OK, "application/json", r#"{"TradingPrice":[{"Ti"#);
        let reply = Reply { start, rest: Some(Box::pin(futures_util::stream::pending())) };
        assert!(judge(reply).now_or_never().unwrap().unwrap().rest.is_some());
    }

    #[test]
    fn a_fault_never_repeats_the_apps_words() {
        for body in [r#"{"Code":21,"Message":"2500円"}"#, r#"{"Code":7,"Message":"2500円"}"#] {
            assert!(!judged(500, body).unwrap_err().to_string().contains("2500"));
        }
    }
}
