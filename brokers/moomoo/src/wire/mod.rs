//! The protobuf (proto2) messages, as far as mamori reads them.
//!
//! prost drops the fields that it does not know. So a bot's request is decoded only to look at it:
//! what goes on to OpenD is the bot's own bytes, edited field by field.

pub mod account;
pub mod order;
pub mod quote;
pub mod session;

use bytes::Bytes;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use mamori_core::{Cause, Decimal, Fault};
use prost::encoding::{DecodeContext, decode_key, skip_field};
use prost::{DecodeError, Message};

/// Protocol ids.
pub mod id {
    pub const HELLO: u32 = 1001;
    pub const STATE: u32 = 1002;
    pub const NOTICE: u32 = 1003;
    pub const KEEP_ALIVE: u32 = 1004;
    pub const ACCOUNTS: u32 = 2001;
    pub const UNLOCK: u32 = 2005;
    pub const ACCOUNT_PUSHES: u32 = 2008;
    pub const FUNDS: u32 = 2101;
    pub const POSITIONS: u32 = 2102;
    pub const ORDERS: u32 = 2201;
    pub const PLACE: u32 = 2202;
    pub const MODIFY: u32 = 2205;
    pub const ORDER_PUSH: u32 = 2208;
    pub const FILLS: u32 = 2211;
    pub const FILL_PUSH: u32 = 2218;
    pub const HISTORY: u32 = 2221;
    pub const FILL_HISTORY: u32 = 2222;
    pub const PLACE_COMBO: u32 = 2227;
    pub const SUBSCRIBE: u32 = 3001;
    pub const QUOTE_PUSHES: u32 = 3002;
    pub const SUBSCRIBED: u32 = 3003;
    pub const QUOTE_PUSH: u32 = 3005;
    pub const BAR_PUSH: u32 = 3007;
    pub const SNAPSHOTS: u32 = 3203;
    /// The requests that change what is pushed.
    pub const SUBSCRIBING: [u32; 3] = [ACCOUNT_PUSHES, SUBSCRIBE, QUOTE_PUSHES];
    /// The pushes of quotes, bars, minute prices, trades, books and brokers' queues.
    pub const PRICE_PUSHES: [u32; 6] = [QUOTE_PUSH, BAR_PUSH, 3009, 3011, 3013, 3015];
    /// The replies and pushes that name orders.
    pub const NAMING_ORDERS: [u32; 6] =
        [ORDERS, ORDER_PUSH, FILLS, FILL_PUSH, HISTORY, FILL_HISTORY];
    /// Every trading call.
    pub const TRADING: std::ops::Range<u32> = 2000..3000;
}

/// `retType`. Every other value leaves the outcome open too.
pub mod result {
    pub const OK: i32 = 0;
    pub const FAILED: i32 = -1;
    pub const TIMEOUT: i32 = -100;
    pub const DISCONNECTED: i32 = -200;
    pub const UNKNOWN: i32 = -400;
}

/// The body of every request.
#[derive(Clone, Message)]
#[prost(skip_debug)]
struct Request {
    #[prost(bytes = "bytes", required, tag = "1")]
    content: Bytes,
}

/// The body of every reply and push.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct Response {
    #[prost(int32, optional, tag = "1")]
    pub result: Option<i32>,
    #[prost(string, optional, tag = "2")]
    pub text: Option<String>,
    #[prost(int32, optional, tag = "3")]
    pub code: Option<i32>,
    #[prost(bytes = "bytes", optional, tag = "4")]
    pub content: Option<Bytes>,
}

/// The body of a request with this content.
pub fn request(content: impl Into<Bytes>) -> Bytes {
    Request { content: content.into() }.encode_to_vec().into()
}

/// The content of a request's body.
pub fn content(body: Bytes) -> Option<Bytes> {
    Request::decode(body).ok().map(|request| request.content)
}

/// The body of a successful reply.
pub fn success(content: &impl Message) -> Bytes {
    let content = Some(content.encode_to_vec().into());
    Response { result: Some(result::OK), content, ..Response::default() }.encode_to_vec().into()
}

/// The body of a failed reply.
pub fn failure(result: i32, text: impl Into<String>) -> Bytes {
    let text = Some(text.into());
    Response { result: Some(result), text, ..Response::default() }.encode_to_vec().into()
}

/// An encoded message without one of its fields, and with every other as it was.
pub fn without(field: u32, mut message: &[u8]) -> Result<Vec<u8>, DecodeError> {
    let mut kept = Vec::with_capacity(message.len());
    while !message.is_empty() {
        let start = message;
        let (tag, wire_type) = decode_key(&mut message)?;
        skip_field(wire_type, tag, &mut message, DecodeContext::default())?;
        if tag != field {
            kept.extend_from_slice(&start[..start.len() - message.len()]);
        }
    }
    Ok(kept)
}

/// The fault of a reply that makes no sense.
pub fn unreadable(problem: impl std::fmt::Display) -> Fault {
    Fault::maybe_accepted(Cause::Unreadable, format_args!("OpenD's reply {problem}"))
}

/// The decimal that a double on the wire stands for: the shortest that reads back as that double.
pub fn decimal(number: f64) -> Result<Decimal, Fault> {
    let digits = number.to_string().parse::<Decimal>().map(|digits| digits.normalize());
    digits.map_err(|_| unreadable("holds a number that is out of range"))
}

/// A price, where the wire writes zero for none.
pub fn price(number: Option<f64>) -> Option<Decimal> {
    decimal(number?).ok().filter(|price| *price > Decimal::ZERO)
}

/// A time that comes as optional Unix seconds, and as text in the market's zone.
pub fn time(seconds: Option<f64>, text: &str, zone: &TimeZone) -> Option<Timestamp> {
    match seconds.filter(|&seconds| seconds > 0.0) {
        Some(seconds) => Timestamp::from_millisecond((seconds * 1e3).round() as i64).ok(),
        None => zone.to_timestamp(text.parse::<DateTime>().ok()?).ok(),
    }
}

/// A time as OpenD writes it.
pub fn time_text(time: Timestamp, zone: &TimeZone) -> String {
    zone.to_datetime(time).strftime("%Y-%m-%d %H:%M:%S").to_string()
}
