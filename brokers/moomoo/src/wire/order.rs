//! Orders: placing, changing and listing them.

use prost::Message;

use super::account::{Filter, Header};
use super::quote::Security;

/// The field of every write that holds its [`PacketId`].
pub const PACKET_FIELD: u32 = 1;
/// The field of [`Place`] that holds its remark.
pub const REMARK_FIELD: u32 = 11;
/// The field of [`PlaceCombo`] that holds its remark.
pub const COMBO_REMARK_FIELD: u32 = 9;

/// `trdSide`.
pub mod side {
    pub const BUY: i32 = 1;
    pub const SELL: i32 = 2;
    pub const SELL_SHORT: i32 = 3;
    pub const BUY_BACK: i32 = 4;
}

/// `orderType`.
pub mod kind {
    pub const LIMIT: i32 = 1;
    pub const MARKET: i32 = 2;
    pub const STOP: i32 = 10;
    pub const STOP_LIMIT: i32 = 11;
    pub const MARKET_IF_TOUCHED: i32 = 12;
    pub const LIMIT_IF_TOUCHED: i32 = 13;
    pub const TRAILING_STOP: i32 = 14;
    pub const TRAILING_STOP_LIMIT: i32 = 15;
}

/// `modifyOrderOp`.
pub mod operation {
    pub const CHANGE: i32 = 1;
    pub const CANCEL: i32 = 2;
    pub const DISABLE: i32 = 3;
    pub const DELETE: i32 = 5;
}

/// `orderStatus`. Those left out are working.
pub mod status {
    pub const UNKNOWN: i32 = -1;
    pub const UNSUBMITTED: i32 = 0;
    pub const QUEUED: i32 = 1;
    pub const SUBMITTING: i32 = 2;
    pub const SUBMIT_FAILED: i32 = 3;
    pub const TIMED_OUT: i32 = 4;
    pub const FILLED: i32 = 11;
    pub const CANCELLING_REST: i32 = 12;
    pub const CANCELLING: i32 = 13;
    pub const REST_CANCELLED: i32 = 14;
    pub const CANCELLED: i32 = 15;
    pub const REFUSED: i32 = 21;
    pub const DISABLED: i32 = 22;
    pub const DELETED: i32 = 23;
    pub const FILL_UNDONE: i32 = 24;
}

/// OpenD's defence against replays: the connection, and a serial that must rise.
#[derive(Clone, PartialEq, Message)]
pub struct PacketId {
    #[prost(uint64, required, tag = "1")]
    pub connection: u64,
    #[prost(uint32, required, tag = "2")]
    pub serial: u32,
}

/// How every write begins, whatever follows.
#[derive(Clone, PartialEq, Message)]
pub struct Write {
    #[prost(message, required, tag = "1")]
    pub packet: PacketId,
    #[prost(message, required, tag = "2")]
    pub header: Header,
}

/// The request of Trd_PlaceOrder.
#[derive(Clone, PartialEq, Message)]
pub struct Place {
    #[prost(message, optional, tag = "1")]
    pub packet: Option<PacketId>,
    #[prost(message, required, tag = "2")]
    pub header: Header,
    #[prost(int32, required, tag = "3")]
    pub side: i32,
    #[prost(int32, required, tag = "4")]
    pub kind: i32,
    #[prost(string, required, tag = "5")]
    pub code: String,
    #[prost(double, required, tag = "6")]
    pub quantity: f64,
    #[prost(double, optional, tag = "7")]
    pub price: Option<f64>,
    #[prost(bool, optional, tag = "8")]
    pub adjust_price: Option<bool>,
    #[prost(int32, optional, tag = "10")]
    pub market: Option<i32>,
    #[prost(string, optional, tag = "11")]
    pub remark: Option<String>,
    #[prost(int32, optional, tag = "12")]
    pub time_in_force: Option<i32>,
    #[prost(double, optional, tag = "14")]
    pub trigger: Option<f64>,
    #[prost(int32, optional, tag = "18")]
    pub session: Option<i32>,
    #[prost(uint64, optional, tag = "19")]
    pub position: Option<u64>,
}

/// The request of Trd_PlaceComboOrder: a spread of options.
#[derive(Clone, PartialEq, Message)]
pub struct PlaceCombo {
    #[prost(message, optional, tag = "1")]
    pub packet: Option<PacketId>,
    #[prost(message, required, tag = "2")]
    pub header: Header,
    #[prost(message, repeated, tag = "3")]
    pub legs: Vec<ComboLeg>,
    /// How many spreads.
    #[prost(double, required, tag = "4")]
    pub quantity: f64,
    #[prost(double, optional, tag = "5")]
    pub price: Option<f64>,
    #[prost(int32, required, tag = "6")]
    pub kind: i32,
    #[prost(string, optional, tag = "9")]
    pub remark: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ComboLeg {
    #[prost(message, required, tag = "1")]
    pub security: Security,
    #[prost(int32, optional, tag = "2")]
    pub side: Option<i32>,
    #[prost(double, optional, tag = "3")]
    pub ratio: Option<f64>,
}

/// The reply to Trd_PlaceComboOrder.
#[derive(Clone, PartialEq, Message)]
pub struct ComboTaken {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(string, optional, tag = "2")]
    pub id: Option<String>,
}

/// The request of Trd_ModifyOrder.
#[derive(Clone, PartialEq, Message)]
pub struct Modify {
    #[prost(message, optional, tag = "1")]
    pub packet: Option<PacketId>,
    #[prost(message, required, tag = "2")]
    pub header: Header,
    /// 0 when `id` is given.
    #[prost(uint64, required, tag = "3")]
    pub number: u64,
    #[prost(int32, required, tag = "4")]
    pub operation: i32,
    #[prost(bool, optional, tag = "5")]
    pub all: Option<bool>,
    #[prost(double, optional, tag = "8")]
    pub quantity: Option<f64>,
    #[prost(double, optional, tag = "9")]
    pub price: Option<f64>,
    #[prost(double, optional, tag = "12")]
    pub trigger: Option<f64>,
    #[prost(string, optional, tag = "16")]
    pub id: Option<String>,
}

/// The reply to Trd_PlaceOrder and to Trd_ModifyOrder.
#[derive(Clone, PartialEq, Message)]
pub struct Taken {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(uint64, required, tag = "2")]
    pub number: u64,
    #[prost(string, optional, tag = "3")]
    pub id: Option<String>,
}

/// The request of Trd_GetOrderList and, without `refresh`, of Trd_GetHistoryOrderList.
#[derive(Clone, PartialEq, Message)]
pub struct GetOrders {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, optional, tag = "2")]
    pub filter: Option<Filter>,
    #[prost(bool, optional, tag = "4")]
    pub refresh: Option<bool>,
}

/// The reply to both lists of orders. With one order, it is also the push Trd_UpdateOrder.
#[derive(Clone, PartialEq, Message)]
pub struct Orders {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, repeated, tag = "2")]
    pub orders: Vec<Order>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Order {
    #[prost(int32, required, tag = "1")]
    pub side: i32,
    #[prost(int32, required, tag = "2")]
    pub kind: i32,
    #[prost(int32, required, tag = "3")]
    pub status: i32,
    /// `orderID`.
    #[prost(uint64, required, tag = "4")]
    pub number: u64,
    /// `orderIDEx`: the server's id, and the one that mamori keeps.
    #[prost(string, required, tag = "5")]
    pub id: String,
    #[prost(string, required, tag = "6")]
    pub code: String,
    #[prost(string, required, tag = "7")]
    pub name: String,
    #[prost(double, required, tag = "8")]
    pub quantity: f64,
    #[prost(double, optional, tag = "9")]
    pub price: Option<f64>,
    #[prost(string, required, tag = "10")]
    pub created: String,
    #[prost(string, required, tag = "11")]
    pub updated: String,
    #[prost(double, optional, tag = "12")]
    pub filled: Option<f64>,
    #[prost(int32, optional, tag = "15")]
    pub market: Option<i32>,
    #[prost(double, optional, tag = "16")]
    pub created_at: Option<f64>,
    #[prost(string, optional, tag = "18")]
    pub remark: Option<String>,
    #[prost(int32, optional, tag = "19")]
    pub time_in_force: Option<i32>,
    #[prost(double, optional, tag = "21")]
    pub trigger: Option<f64>,
    #[prost(int32, optional, tag = "28")]
    pub sub_account: Option<i32>,
    #[prost(message, repeated, tag = "32")]
    pub legs: Vec<ComboLeg>,
}
