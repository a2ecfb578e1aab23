//! Market data.

use prost::Message;

/// The US market, which has another number in trading messages.
pub const US: i32 = 11;

#[derive(Clone, PartialEq, Message)]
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
    #[prost(bool, required, tag = "3")]
    pub adds: bool,
    #[prost(bool, optional, tag = "7")]
    pub ends_all: Option<bool>,
}
