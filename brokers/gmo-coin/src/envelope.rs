//! The envelope round every reply. It, and not the HTTP status, says whether a call worked.

use http::StatusCode;
use jiff::Timestamp;
use mamori_core::Fault;
use mamori_core::kit::fault_by_status;
use mamori_core::transport::Verbatim;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::codes::{self, RATE_LIMIT_WAIT};
use crate::wire::without_nulls;

#[derive(Deserialize)]
struct Head {
    status: i64,
    #[serde(default)]
    messages: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    message_code: String,
    #[serde(default)]
    message_string: String,
}

/// The fault in a reply, unless it is a success.
pub(crate) fn fault_in(reply: &Verbatim) -> Option<Fault> {
    if reply.status == StatusCode::TOO_MANY_REQUESTS {
        let wait = reply.retry_after().unwrap_or(RATE_LIMIT_WAIT);
        return Some(fault_by_status(reply).with_wait(wait));
    }
    let head = reply.parse::<Head>().ok();
    if reply.status.is_success() && head.as_ref().is_some_and(|head| head.status == 0) {
        return None;
    }
    let messages = head.iter().flat_map(|head| &head.messages);
    let faults = messages.map(|each| codes::fault(&each.message_code, &each.message_string));
    // Of several messages, one that is more than a rejection decides.
    let gravest = faults.min_by_key(|fault| (fault.cause.is_rejection(), fault.is_unlisted()));
    Some(gravest.unwrap_or_else(|| fault_by_status(reply)))
}

/// The `data` of a success. One that has none is unreadable, and never an empty result.
pub(crate) fn data<T: DeserializeOwned>(reply: &Verbatim) -> Result<T, Fault> {
    #[derive(Deserialize)]
    struct Success<T> {
        data: T,
    }
    reply.parse().map(|success: Success<T>| success.data)
}

/// The time on GMO's clock that a reply bears. Some errors bear none.
pub(crate) fn response_time(reply: &Verbatim) -> Option<Timestamp> {
    #[derive(Deserialize)]
    struct Dated {
        responsetime: Timestamp,
    }
    serde_json::from_slice(&reply.body).ok().map(|dated: Dated| dated.responsetime)
}

/// A success as GMO words it. Null `data` is left out, as it is after some writes.
pub(crate) fn success(data: Value, now: Timestamp) -> Verbatim {
    let body = json!({ "status": 0, "data": data, "responsetime": time(now) });
    Verbatim::json(StatusCode::OK, &without_nulls(body))
}

/// The body of an error as GMO words it.
pub(crate) fn failure(code: u16, words: &str, now: Timestamp) -> Value {
    let status = match code {
        5003 => 4,
        5201 | 5202 => 5,
        _ => 1,
    };
    json!({ "status": status, "messages": [message(code, words)], "responsetime": time(now) })
}

pub(crate) fn message(code: u16, words: &str) -> Value {
    json!({ "message_code": format!("ERR-{code}"), "message_string": words })
}

/// Clients parse times with a pattern that needs the fraction.
pub(crate) fn time(now: Timestamp) -> String {
    format!("{now:.3}")
}

#[cfg(test)]
mod tests {
    use mamori_core::Delivery::{self, MaybeAccepted, Refused};
    use mamori_core::transport::Reply;
    use mamori_core::{Cause, kit};

    use super::*;

    fn verdict(status: u16, body: &str) -> Option<(Cause, Delivery)> {
        let reply = Verbatim::new(status.try_into().unwrap(), "text/plain", body.to_owned());
        fault_in(&reply).map(|fault| (fault.cause, fault.delivery))
    }

    fn error(codes: &[&str]) -> String {
        let messages: Vec<_> = codes.iter().map(|code| json!({ "message_code": code })).collect();
        json!({ "status": 5, "messages": messages }).to_string()
    }

    #[test]
    fn errors_and_maintenance_arrive_in_http_200() {
        assert_eq!(verdict(200, r#"{"status":0}"#), None);
        assert_eq!(verdict(200, &error(&["ERR-201"])), Some((Cause::Rejected, Refused)));
        assert_eq!(verdict(200, &error(&["ERR-5201"])), Some((Cause::Maintenance, Refused)));
    }

    #[test]
    fn the_code_counts_under_other_statuses_too() {
        assert_eq!(verdict(503, &error(&["ERR-5202"])), Some((Cause::Maintenance, Refused)));
        assert_eq!(verdict(404, &error(&["ERR-5207"])), Some((Cause::Rejected, Refused)));
        assert_eq!(verdict(429, &error(&["ERR-5201"])), Some((Cause::RateLimited, Refused)));
    }

    #[test]
    fn a_rejection_does_not_hide_a_graver_message() {
        let both = error(&["ERR-5106", "ERR-554"]);
        assert_eq!(verdict(200, &both), Some((Cause::ServerError, MaybeAccepted)));
        let unlisted = error(&["ERR-151", "ERR-554"]);
        assert_eq!(verdict(200, &unlisted), Some((Cause::ServerError, MaybeAccepted)));
    }

    #[tokio::test]
    async fn a_large_reply_is_judged_by_its_start_and_left_to_stream() {
        let judge = |reply| kit::judge(reply, fault_in);
        let large = |start: &'static str| Reply {
            start: Verbatim::new(StatusCode::OK, "application/json", start),
            rest: Some(Box::pin(futures_util::stream::iter([Ok("...".into())]))),
        };
        assert!(judge(large(r#"{"status":0,"data":["#)).await.unwrap().rest.is_some());
        assert_eq!(judge(large("<html>")).await.unwrap_err().cause, Cause::Unreadable);
    }

    #[test]
    fn a_reply_with_no_code_proves_nothing() {
        assert_eq!(verdict(502, "<html>"), Some((Cause::ServerError, MaybeAccepted)));
        assert_eq!(verdict(403, "<html>"), Some((Cause::Unreadable, Refused)));
        assert_eq!(verdict(500, r#"{"status":0}"#), Some((Cause::ServerError, MaybeAccepted)));
        for body in ["<html>", "", "{}", r#"{"status":0,"da"#, &error(&[])] {
            assert_eq!(verdict(200, body), Some((Cause::Unreadable, MaybeAccepted)), "{body}");
        }
    }
}
