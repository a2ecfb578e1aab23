//! What OpenD's replies mean. It has no table of codes, only text in English or Chinese.

use bytes::Bytes;
use mamori_core::transport::Verbatim;
use mamori_core::{Cause, Delivery, Fault, Scope};
use prost::Message;

use crate::wire::{Response, id, result, unreadable};

/// The code of the fault that says that trading is locked.
pub const LOCKED: &str = "locked";
/// The code of the fault that says that only a person can unlock this OpenD.
pub const UNLOCK_BY_HAND: &str = "unlock-by-hand";
/// The code of the fault that says that OpenD does not have the call.
pub const UNKNOWN_CALL: &str = "unknown-call";
/// The code of the fault that says that OpenD does not know a security.
pub const UNKNOWN_SYMBOL: &str = "symbol";

struct Rule {
    /// The fault's code, by which a user's policy can pick it out.
    code: &'static str,
    /// Any one of these in the text is a match. They are in lower case.
    fragments: &'static [&'static str],
    cause: Cause,
    delivery: Delivery,
    scope: Scope,
}

const fn refusal(code: &'static str, cause: Cause, fragments: &'static [&'static str]) -> Rule {
    Rule { code, fragments, cause, delivery: Delivery::Refused, scope: Scope::Lane }
}

const fn doubt(code: &'static str, cause: Cause, fragments: &'static [&'static str]) -> Rule {
    Rule { delivery: Delivery::MaybeAccepted, ..refusal(code, cause, fragments) }
}

impl Rule {
    const fn of(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }
}

/// The first match wins, so those that leave the outcome open come first.
#[rustfmt::skip]
const RULES: &[Rule] = &[
    doubt("timeout", Cause::Timeout, &["nn_protoret_timeout", "timed out", "timeout", "超时"]),
    doubt("disconnected", Cause::Disconnected, &["nn_protoret_bydisconn"]),
    doubt("server-failed", Cause::ServerError, &["nn_protoret_svrfailed", "an error occurred"]),
    refusal("too-frequent", Cause::RateLimited, &["high frequency", "频率太高", "operating too fast", "操作过快"]),
    refusal("not-ready", Cause::ServerError, &["暂时还未准备好"]),
    refusal(UNLOCK_BY_HAND, Cause::LoggedOut, &["disabled in the gui version"]),
    refusal(LOCKED, Cause::LoggedOut, &["unlock needed", "没有解锁交易"]),
    refusal("needs-encryption", Cause::Misconfigured, &["must be encrypted", "需要加密"]),
    refusal("needs-code", Cause::LoggedOut, &["验证码"]).of(Scope::Account),
    refusal("disclaimer", Cause::Suspended, &["agreed to the disclaimer"]),
    // These concern one kind of call or one product, which shares its endpoint with others.
    refusal(UNKNOWN_CALL, Cause::Rejected, &["未知的协议id"]).of(Scope::Endpoint),
    refusal("no-quote-right", Cause::Rejected, &["no right to", "行情权限不足"]).of(Scope::Endpoint),
    refusal("session", Cause::Rejected, &["can only place rth"]),
    refusal("buying-power", Cause::Rejected, &["insufficient buying power", "购买力不足"]),
    refusal("position", Cause::Rejected, &["insufficient positions", "持仓不足"]),
    refusal("price", Cause::Rejected, &["minimum tick size", "precision of price"]),
    refusal(UNKNOWN_SYMBOL, Cause::Rejected, &["unknown stock", "未知股票"]),
    refusal("not-supported", Cause::Rejected, &["does not support", "模拟交易不支持"]),
];

/// The `errCode`s of Trd_PlaceOrder for a product that needs a margin account or a signed notice
/// of its risks. Other products still trade, so these say nothing about the account's health.
const NOT_ELIGIBLE: &[i32] = &[2, 3, 7, 8, 9, 11];

/// A successful reply.
pub struct Success {
    /// All of it, for a bot.
    pub body: Bytes,
    content: Option<Bytes>,
}

impl Success {
    /// Its message. One that is missing is an error, never an empty list.
    pub fn parse<T: Message + Default>(&self) -> Result<T, Fault> {
        let content = self.content.clone().ok_or_else(|| unreadable("has no content"))?;
        T::decode(content).map_err(|_| unreadable("is not the expected message"))
    }
}

/// A reply's body, kept for the bot that the relay will pass it to.
pub fn verbatim(body: Bytes) -> Verbatim {
    Verbatim { body, ..Verbatim::default() }
}

/// Reads the reply to the call with this protocol id.
pub fn judge(call: u32, body: Bytes) -> Result<Success, Fault> {
    let response = Response::decode(body.clone()).map_err(|_| unreadable("is not protobuf"))?;
    if response.result == Some(result::OK) {
        return Ok(Success { body, content: response.content });
    }
    Err(Fault { reply: Some(Box::new(verbatim(body))), ..classify(call, &response) })
}

fn classify(call: u32, response: &Response) -> Fault {
    let result = response.result.unwrap_or(result::UNKNOWN);
    let text = Some(response.text()).filter(|text| !text.is_empty()).unwrap_or("no reason given");
    if result != result::FAILED {
        let cause = match result {
            result::TIMEOUT => Cause::Timeout,
            result::DISCONNECTED => Cause::Disconnected,
            _ => Cause::ServerError,
        };
        return Fault::maybe_accepted(cause, text).with_code(result);
    }
    let lower = text.to_lowercase();
    match RULES.iter().find(|rule| rule.fragments.iter().any(|part| lower.contains(part))) {
        Some(rule) => {
            Fault::new(rule.cause, rule.delivery, text).with_scope(rule.scope).with_code(rule.code)
        }
        None if call == id::PLACE && NOT_ELIGIBLE.contains(&response.code()) => {
            Fault::refused(Cause::Rejected, text).with_code("not-eligible")
        }
        None => Fault::refused(Cause::Unrecognised, text).with_code(result),
    }
}

/// Whether `fault` is the one that a rule gives this code.
pub fn is(fault: &Fault, code: &str) -> bool {
    fault.code.as_deref() == Some(code)
}

/// The fault of a step before a request, as a fault of that request, which never left.
pub fn unsent(fault: Fault) -> Fault {
    Fault { delivery: Delivery::NotSent, reply: None, ..fault }
}
