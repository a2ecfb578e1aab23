//! Market data.

use bytes::Bytes;
use prost::Message;

use super::{id, without};

/// The US market, which has another number in trading messages.
pub const US: i32 = 11;

/// `SubType`.
pub mod kind {
    #[cfg(any(test, feature = "simulator"))]
    pub const QUOTE: i32 = 1;
    pub const BOOK: i32 = 2;
    pub const BROKERS: i32 = 14;
    pub const ODD_LOT_BOOK: i32 = 22;
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Message)]
pub struct Security {
    #[prost(int32, required, tag = "1")]
    pub market: i32,
    #[prost(string, required, tag = "2")]
    pub code: String,
}

/// The request of Qot_GetSecuritySnapshot.
#[derive(Clone, PartialEq, Message)]
pub struct GetSnapshots {
    #[prost(message, repeated, tag = "1")]
    pub securities: Vec<Security>,
}

/// The reply to Qot_GetSecuritySnapshot.
#[derive(Clone, PartialEq, Message)]
pub struct Snapshots {
    #[prost(message, repeated, tag = "1")]
    pub snapshots: Vec<Snapshot>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Snapshot {
    #[prost(message, required, tag = "1")]
    pub basic: Prices,
}

/// `SnapshotBasicData`.
#[derive(Clone, PartialEq, Message)]
pub struct Prices {
    #[prost(message, required, tag = "1")]
    pub security: Security,
    #[prost(int32, required, tag = "2")]
    pub kind: i32,
    #[prost(bool, required, tag = "3")]
    pub suspended: bool,
    #[prost(string, required, tag = "4")]
    pub listed: String,
    #[prost(int32, required, tag = "5")]
    pub lot: i32,
    #[prost(double, required, tag = "6")]
    pub tick: f64,
    #[prost(string, required, tag = "7")]
    pub updated: String,
    #[prost(double, required, tag = "8")]
    pub high: f64,
    #[prost(double, required, tag = "9")]
    pub open: f64,
    #[prost(double, required, tag = "10")]
    pub low: f64,
    #[prost(double, required, tag = "11")]
    pub previous_close: f64,
    #[prost(double, required, tag = "12")]
    pub last: f64,
    #[prost(int64, required, tag = "13")]
    pub volume: i64,
    #[prost(double, required, tag = "14")]
    pub turnover: f64,
    #[prost(double, required, tag = "15")]
    pub turnover_rate: f64,
    #[prost(double, optional, tag = "17")]
    pub updated_at: Option<f64>,
    #[prost(double, optional, tag = "18")]
    pub ask: Option<f64>,
    #[prost(double, optional, tag = "19")]
    pub bid: Option<f64>,
}

/// The request of Qot_Sub.
#[derive(Clone, PartialEq, Message)]
pub struct Subscribe {
    #[prost(message, repeated, tag = "1")]
    pub securities: Vec<Security>,
    #[prost(int32, repeated, packed = "false", tag = "2")]
    pub kinds: Vec<i32>,
    #[prost(bool, required, tag = "3")]
    pub adds: bool,
    /// Whether the data is pushed. If absent, that stays as it was.
    #[prost(bool, optional, tag = "4")]
    pub pushes: Option<bool>,
    /// Whether what OpenD has already is pushed at once. If absent, it is.
    #[prost(bool, optional, tag = "6")]
    pub first_push: Option<bool>,
    #[prost(bool, optional, tag = "7")]
    pub ends_all: Option<bool>,
}

/// The fields of a Qot_Sub request that [`Subscribe`] lacks.
pub fn options_of(content: &[u8]) -> Option<Bytes> {
    let rest = |rest: Vec<u8>, field| without(field, &rest).ok();
    [1, 2, 3, 4, 6, 7].into_iter().try_fold(content.to_vec(), rest).map(Bytes::from)
}

/// The request of Qot_RegQotPush.
#[derive(Clone, PartialEq, Message)]
pub struct RegisterPushes {
    #[prost(message, repeated, tag = "1")]
    pub securities: Vec<Security>,
    #[prost(int32, repeated, packed = "false", tag = "2")]
    pub kinds: Vec<i32>,
    /// How bars are adjusted for splits and dividends.
    #[prost(int32, repeated, packed = "false", tag = "3")]
    pub adjustments: Vec<i32>,
    #[prost(bool, required, tag = "4")]
    pub adds: bool,
}

impl RegisterPushes {
    /// The options of a Qot_Sub request, with these adjustments.
    pub fn applied_to(&self, options: &[u8]) -> Bytes {
        const ADJUSTMENTS: u32 = 5;
        let mut options = without(ADJUSTMENTS, options).unwrap_or_default();
        prost::encoding::int32::encode_repeated(ADJUSTMENTS, &self.adjustments, &mut options);
        options.into()
    }
}

/// The reply to Qot_GetSubInfo.
#[derive(Clone, PartialEq, Message)]
pub struct Subscribed {
    #[prost(message, repeated, tag = "1")]
    pub connections: Vec<Connection>,
}

/// `ConnSubInfo`.
#[derive(Clone, PartialEq, Message)]
pub struct Connection {
    #[prost(message, repeated, tag = "1")]
    pub lists: Vec<List>,
    #[prost(bool, required, tag = "3")]
    pub is_own: bool,
}

/// `SubInfo`.
#[derive(Clone, PartialEq, Message)]
pub struct List {
    #[prost(int32, required, tag = "1")]
    pub kind: i32,
    #[prost(message, repeated, tag = "2")]
    pub securities: Vec<Security>,
}

/// A `BasicQot`, or a push of minute prices, trades, a book or a queue.
#[derive(Clone, Message)]
struct About {
    #[prost(message, required, tag = "1")]
    security: Security,
}

/// The push Qot_UpdateBasicQot.
#[derive(Clone, Message)]
struct Quotes {
    #[prost(message, repeated, tag = "1")]
    quotes: Vec<About>,
}

/// The push Qot_UpdateKL.
#[derive(Clone, Message)]
struct Bars {
    #[prost(message, required, tag = "3")]
    security: Security,
}

/// The securities in a push of prices with this protocol id.
pub fn pushed(push: u32, content: Bytes) -> Option<Vec<Security>> {
    Some(match push {
        id::QUOTE_PUSH => {
            Quotes::decode(content).ok()?.quotes.into_iter().map(|each| each.security).collect()
        }
        id::BAR_PUSH => vec![Bars::decode(content).ok()?.security],
        _ => vec![About::decode(content).ok()?.security],
    })
}
