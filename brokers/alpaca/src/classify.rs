//! What a reply means. One of Alpaca's codes covers many causes, so this goes by status and words.

use std::ops::RangeInclusive;
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use mamori_core::Cause::*;
use mamori_core::clock::between;
use mamori_core::transport::{Reply, Verbatim};
use mamori_core::{Cause, Clock, Delivery, Endpoint, Fault, Lane, Scope};
use serde::Deserialize;
use serde_json::Value;

use self::When::*;
use crate::endpoints::{ACCOUNT, CANCEL, DO_NOT_EXERCISE, OTHERS, PAID_FEEDS, REPLACE};
use crate::wire::text;

/// The first row that fits decides.
#[rustfmt::skip]
const TABLE: &[(RangeInclusive<u16>, &[When], Cause, Scope)] = &[
    (401..=401, &[At(&OTHERS)], Rejected, Scope::Endpoint),
    (401..=401, &[In(Lane::Quotes)], BadCredentials, Scope::Lane),
    (401..=401, &[], BadCredentials, Scope::Account),
    (403..=403, &[HoldsAny(NOT_SUBSCRIBED), At(&PAID_FEEDS)], Forbidden, Scope::Endpoint),
    // For history it depends on the dates asked for, so it says nothing about the next request.
    (403..=403, &[HoldsAny(NOT_SUBSCRIBED)], Rejected, Scope::Endpoint),
    // A bad key and a missing permission look alike, but every good key may read the account.
    (403..=403, &[Bare, At(&[ACCOUNT])], BadCredentials, Scope::Account),
    (403..=403, &[Uncoded, At(&[ACCOUNT])], BadCredentials, Scope::Account),
    (403..=403, &[Bare, At(&OTHERS)], Rejected, Scope::Endpoint),
    (403..=403, &[Bare, Uncoded], Forbidden, Scope::Endpoint),
    // With a code it is the trading system's word on this request, and not the check of keys.
    (403..=403, &[Bare], Rejected, Scope::Endpoint),
    // These stop orders alone: the account can still be read.
    (403..=403, &[Is("account is not authorized to trade")], Suspended, Scope::Lane),
    (403..=403, &[Is("new orders are rejected by user request")], Restricted, Scope::Lane),
    (403..=403, &[Is("account is restricted to liquidation only")], Restricted, Scope::Lane),
    (408..=408, &[], Timeout, Scope::Lane),
    (410..=410, &[At(&[ACCOUNT])], Retired, Scope::Account),
    (410..=410, &[At(&OTHERS)], Rejected, Scope::Endpoint),
    (410..=410, &[], Retired, Scope::Endpoint),
    (422..=422, &[HoldsAny(&["client_order_id must be unique"])], DuplicateId, Scope::Endpoint),
    (429..=429, &[], RateLimited, Scope::Lane),
    (400..=499, &[HoldsAny(REJECTIONS)], Rejected, Scope::Endpoint),
    // Without Alpaca's own format, it is the proxy in front that turned the request away.
    (400..=499, &[Wordless], Rejected, Scope::Endpoint),
    (400..=400, &[In(Lane::Quotes)], Rejected, Scope::Endpoint),
    (400..=499, &[], Unrecognised, Scope::Lane),
    (504..=504, &[], Timeout, Scope::Lane),
    (500..=599, &[], ServerError, Scope::Lane),
];

/// The plan lacks the data that was asked for.
const NOT_SUBSCRIBED: &[&str] = &["subscription does not permit", "opra agreement is not signed"];

/// The rejections that concern one request, and are known to leave no order behind.
#[rustfmt::skip]
const REJECTIONS: &[&str] = &[
    // Money and holdings.
    "insufficient", "position intent mismatch", "position does not exist", "no available position",
    // The account's rules.
    "wash trade", "cannot open a", "not allowed to short", "pattern day trading",
    "not authorized to trade", "not eligible to trade",
    // The symbol and its market.
    "not found", "is not tradable", "cannot be sold short", "trading halt",
    // The request's form.
    "must be", "is required", "invalid",
    // The order that it cancels or replaces.
    "order is already in", "order pending cancel", "order is not open", "order already replaced",
    "order parameters are not changed",
];

/// The rejections that say that there is nothing to close, cancel or replace. An order that has
/// filled is not among them: whoever tried to cancel it must hear that.
#[rustfmt::skip]
const NOTHING_LEFT: &[&[When]] = &[
    &[HoldsAny(&["position does not exist", "position not found"])],
    &[HoldsAny(&["_to_open, specified: sell_to_close", "_to_open, specified: buy_to_close"])],
    &[At(&[CANCEL]), HoldsAny(&["in \"canceled\" state", "in \"expired\" state", "order pending cancel"])],
    &[At(&[REPLACE]), HoldsAny(&["order already replaced", "order is not open"])],
];

enum When {
    /// The message is this, but for case and a full stop.
    Is(&'static str),
    /// The message holds one of these.
    HoldsAny(&'static [&'static str]),
    /// It says nothing, or no more than "forbidden".
    Bare,
    Uncoded,
    /// It has neither code nor message.
    Wordless,
    At(&'static [Endpoint]),
    In(Lane),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApiError {
    code: Value,
    message: String,
}

/// Passes a success, and turns anything else into a fault.
pub async fn judge(reply: Reply, endpoint: Endpoint, clock: &Clock) -> Result<Reply, Fault> {
    let status = reply.start.status;
    if !status.is_success() && status != StatusCode::NOT_MODIFIED {
        return Err(failure(reply.whole().await?, endpoint, clock.now()));
    }
    let any_body = OTHERS.contains(&endpoint) || endpoint == DO_NOT_EXERCISE;
    if status != StatusCode::OK || any_body || looks_like_json(&reply) {
        return Ok(reply);
    }
    Err(Fault::maybe_accepted(Unreadable, "the reply is not JSON"))
}

/// A close of everything answers 207 even if nothing closed, so a failed row is a failed exit.
pub fn closed_all(reply: Verbatim) -> Result<Verbatim, Fault> {
    #[derive(Deserialize)]
    struct Row {
        symbol: String,
        status: Value,
        #[serde(default)]
        body: Value,
    }
    let rows: Vec<Row> = reply.parse()?;
    let failed: Vec<_> =
        rows.iter().filter(|row| row.status != 200 && row.status != "200").collect();
    let Some(first) = failed.first() else { return Ok(reply) };
    let left_open: Box<[_]> = failed.iter().map(|row| row.symbol.clone()).collect();
    // A long list would push the reason out of the message.
    let which = match left_open.len() {
        ..=3 => left_open.join(", "),
        many => format!("{many} positions"),
    };
    let why = format!("{which} did not close: {}", text(&first.body, "message"));
    Err(Fault { left_open, ..Fault::refused(Rejected, why).with_reply(reply) })
}

/// Whether it is the refusal that Alpaca has been seen to give for a replacement that it made.
pub fn may_have_replaced(fault: &Fault) -> bool {
    fault.delivery == Delivery::Refused && fault.message.contains("sent to exchange yet")
}

fn looks_like_json(reply: &Reply) -> bool {
    match reply.start.body.trim_ascii() {
        [b'{', .., b'}'] | [b'[', .., b']'] => true,
        [b'{' | b'[', ..] => reply.rest.is_some(),
        _ => false,
    }
}

fn failure(reply: Verbatim, endpoint: Endpoint, now: Timestamp) -> Fault {
    let ApiError { code, message } = reply.parse().unwrap_or_default();
    let words = message.trim().trim_end_matches('.').to_lowercase();
    let fits = |when: &When| match when {
        Is(text) => words == *text,
        HoldsAny(texts) => texts.iter().any(|text| words.contains(text)),
        Bare => words.is_empty() || words == "forbidden",
        Uncoded => code.is_null(),
        Wordless => code.is_null() && words.is_empty(),
        At(endpoints) => endpoints.contains(&endpoint),
        In(lane) => endpoint.lane == *lane,
    };
    let status = reply.status;
    let (cause, scope) = TABLE
        .iter()
        .find(|(statuses, when, ..)| statuses.contains(&status.as_u16()) && when.iter().all(fits))
        .map_or((Unrecognised, Scope::Lane), |&(_, _, cause, scope)| (cause, scope));

    let nothing_left = cause == Rejected && NOTHING_LEFT.iter().any(|when| when.iter().all(fits));
    let refused = status.is_client_error() && cause != Timeout;
    let delivery = if refused { Delivery::Refused } else { Delivery::MaybeAccepted };
    let message = if message.is_empty() { status.to_string() } else { message };
    let mut fault = Fault::new(cause, delivery, message).with_scope(scope);
    fault.nothing_left = nothing_left;
    fault.wait = (cause == RateLimited).then(|| wait(&reply, now)).flatten();
    match code {
        Value::Number(code) => fault.with_code(code),
        Value::String(code) => fault.with_code(code),
        _ => fault,
    }
    .with_reply(reply)
}

/// The time until the allowance is back. It is never over a minute, whatever our clock says.
fn wait(reply: &Verbatim, now: Timestamp) -> Option<Duration> {
    let reset = reply.header("x-ratelimit-reset").and_then(|reset| reset.trim().parse().ok());
    let reset = reset.and_then(|second| Timestamp::from_second(second).ok());
    let wait = reset.map(|reset| between(now, reset)).or_else(|| reply.retry_after())?;
    Some(wait.clamp(Duration::from_secs(1), Duration::from_secs(60)))
}
