//! The handshake, the keep-alive, and OpenD's account of itself.

use std::fmt;

use prost::Message;

/// `packetEncAlgo`.
pub mod algorithm {
    pub const NONE: i32 = -1;
    pub const FUTU: i32 = 0;
    pub const ECB: i32 = 1;
    pub const CBC: i32 = 2;
}

/// `ProgramStatus.type`, of which `health` knows the rest.
pub mod program {
    pub const READY: i32 = 10;
}

/// `QotMarketState`.
pub mod market_state {
    pub const MORNING: i32 = 3;
    pub const AFTERNOON: i32 = 5;
}

/// The request of InitConnect.
#[derive(Clone, PartialEq, Message)]
pub struct Hello {
    #[prost(int32, required, tag = "1")]
    pub client_version: i32,
    #[prost(string, required, tag = "2")]
    pub client_id: String,
    #[prost(bool, optional, tag = "3")]
    pub wants_notices: Option<bool>,
    #[prost(int32, optional, tag = "4")]
    pub algorithm: Option<i32>,
}

/// The reply to InitConnect.
#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub struct Welcome {
    #[prost(int32, required, tag = "1")]
    pub server_version: i32,
    #[prost(uint64, required, tag = "2")]
    pub user: u64,
    #[prost(uint64, required, tag = "3")]
    pub connection: u64,
    #[prost(string, required, tag = "4")]
    pub key: String,
    /// In seconds.
    #[prost(int32, required, tag = "5")]
    pub keep_alive: i32,
    #[prost(string, optional, tag = "6")]
    pub iv: Option<String>,
}

/// The request of GetGlobalState.
#[derive(Clone, PartialEq, Message)]
pub struct GetState {
    /// Obsolete: always 0.
    #[prost(uint64, required, tag = "1")]
    pub user: u64,
}

/// The reply to GetGlobalState.
#[derive(Clone, PartialEq, Message)]
pub struct State {
    #[prost(int32, required, tag = "1")]
    pub market_hk: i32,
    #[prost(int32, required, tag = "2")]
    pub market_us: i32,
    #[prost(int32, required, tag = "3")]
    pub market_sh: i32,
    #[prost(int32, required, tag = "4")]
    pub market_sz: i32,
    #[prost(int32, required, tag = "5")]
    pub market_hk_futures: i32,
    #[prost(bool, required, tag = "6")]
    pub quotes_linked: bool,
    #[prost(bool, required, tag = "7")]
    pub trading_linked: bool,
    #[prost(int32, required, tag = "8")]
    pub server_version: i32,
    #[prost(int32, required, tag = "9")]
    pub server_build: i32,
    /// The broker's clock, in Unix seconds.
    #[prost(int64, required, tag = "10")]
    pub time: i64,
    #[prost(message, optional, tag = "12")]
    pub program: Option<Program>,
}

/// How far OpenD has got with logging in.
#[derive(Clone, PartialEq, Message)]
pub struct Program {
    #[prost(int32, required, tag = "1")]
    pub status: i32,
}

/// KeepAlive, both ways.
#[derive(Clone, PartialEq, Message)]
pub struct KeepAlive {
    #[prost(int64, required, tag = "1")]
    pub time: i64,
}

impl fmt::Debug for Welcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Welcome").field("connection", &self.connection).finish_non_exhaustive()
    }
}
