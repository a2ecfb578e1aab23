//! Accounts, their money and their positions.

use prost::Message;

/// The US market, as `trdMarket` and as `secMarket`.
pub const US: i32 = 2;
/// `trdEnv` of a paper account.
pub const PAPER: i32 = 0;
/// `trdEnv` of a real account.
pub const REAL: i32 = 1;
/// `securityFirm` of moomoo Japan.
pub const JAPAN: i32 = 7;
/// `accType` of a cash account.
pub const CASH: i32 = 1;
/// `accStatus` of an account that cannot trade.
pub const DISABLED: i32 = 1;
/// `assetCategory` of what is not Japanese.
pub const FOREIGN: i32 = 2;
/// `positionSide` of a short.
pub const SHORT: i32 = 1;
/// `currency` of the US dollar.
pub const USD: i32 = 2;

/// `TrdHeader`: whose request this is.
#[derive(Clone, PartialEq, Message)]
pub struct Header {
    #[prost(int32, required, tag = "1")]
    pub environment: i32,
    #[prost(uint64, required, tag = "2")]
    pub account: u64,
    #[prost(int32, required, tag = "3")]
    pub market: i32,
    /// `jpAccType`.
    #[prost(int32, optional, tag = "4")]
    pub sub_account: Option<i32>,
}

/// `TrdFilterConditions`.
#[derive(Clone, PartialEq, Message)]
pub struct Filter {
    #[prost(string, repeated, tag = "1")]
    pub codes: Vec<String>,
    #[prost(uint64, repeated, packed = "false", tag = "2")]
    pub numbers: Vec<u64>,
    #[prost(string, optional, tag = "3")]
    pub from: Option<String>,
    #[prost(string, optional, tag = "4")]
    pub until: Option<String>,
    #[prost(string, repeated, tag = "5")]
    pub ids: Vec<String>,
    #[prost(int32, optional, tag = "6")]
    pub market: Option<i32>,
}

/// The request of Trd_GetAccList.
#[derive(Clone, PartialEq, Message)]
pub struct GetAccounts {
    /// Obsolete: always 0.
    #[prost(uint64, required, tag = "1")]
    pub user: u64,
    #[prost(bool, optional, tag = "3")]
    pub universal_too: Option<bool>,
}

/// The reply to Trd_GetAccList.
#[derive(Clone, PartialEq, Message)]
pub struct Accounts {
    #[prost(message, repeated, tag = "1")]
    pub accounts: Vec<Account>,
}

/// `TrdAcc`.
#[derive(Clone, PartialEq, Message)]
pub struct Account {
    #[prost(int32, required, tag = "1")]
    pub environment: i32,
    #[prost(uint64, required, tag = "2")]
    pub id: u64,
    #[prost(int32, repeated, packed = "false", tag = "3")]
    pub markets: Vec<i32>,
    #[prost(int32, optional, tag = "4")]
    pub kind: Option<i32>,
    #[prost(int32, optional, tag = "6")]
    pub firm: Option<i32>,
    #[prost(int32, optional, tag = "9")]
    pub status: Option<i32>,
    #[prost(int32, repeated, packed = "false", tag = "11")]
    pub sub_accounts: Vec<i32>,
}

/// The request of Trd_UnlockTrade.
#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub struct Unlock {
    #[prost(bool, required, tag = "1")]
    pub unlock: bool,
    #[prost(string, optional, tag = "2")]
    pub password_md5: Option<String>,
    #[prost(int32, optional, tag = "3")]
    pub firm: Option<i32>,
}

/// The request of Trd_GetFunds.
#[derive(Clone, PartialEq, Message)]
pub struct GetFunds {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(bool, optional, tag = "2")]
    pub refresh: Option<bool>,
    #[prost(int32, optional, tag = "3")]
    pub currency: Option<i32>,
    #[prost(int32, optional, tag = "4")]
    pub assets: Option<i32>,
}

/// The reply to Trd_GetFunds.
#[derive(Clone, PartialEq, Message)]
pub struct FundsReply {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, optional, tag = "2")]
    pub funds: Option<Funds>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Funds {
    #[prost(double, required, tag = "1")]
    pub power: f64,
    #[prost(double, required, tag = "2")]
    pub total: f64,
    /// Superseded by `by_currency`, where that is sent.
    #[prost(double, required, tag = "3")]
    pub cash: f64,
    #[prost(double, required, tag = "4")]
    pub market_value: f64,
    #[prost(double, required, tag = "5")]
    pub frozen: f64,
    #[prost(double, required, tag = "6")]
    pub debt: f64,
    #[prost(double, required, tag = "7")]
    pub withdrawable: f64,
    #[prost(int32, optional, tag = "8")]
    pub currency: Option<i32>,
    #[prost(message, repeated, tag = "15")]
    pub by_currency: Vec<Cash>,
}

/// `AccCashInfo`.
#[derive(Clone, PartialEq, Message)]
pub struct Cash {
    #[prost(int32, optional, tag = "1")]
    pub currency: Option<i32>,
    #[prost(double, optional, tag = "2")]
    pub cash: Option<f64>,
}

/// The request of Trd_GetPositionList.
#[derive(Clone, PartialEq, Message)]
pub struct GetPositions {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, optional, tag = "2")]
    pub filter: Option<Filter>,
    #[prost(double, optional, tag = "3")]
    pub least_profit: Option<f64>,
    #[prost(double, optional, tag = "4")]
    pub most_profit: Option<f64>,
    #[prost(bool, optional, tag = "5")]
    pub refresh: Option<bool>,
    #[prost(int32, optional, tag = "6")]
    pub assets: Option<i32>,
    #[prost(bool, optional, tag = "8")]
    pub by_strategy: Option<bool>,
}

/// The reply to Trd_GetPositionList.
#[derive(Clone, PartialEq, Message)]
pub struct Positions {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, repeated, tag = "2")]
    pub positions: Vec<Position>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Position {
    #[prost(uint64, required, tag = "1")]
    pub id: u64,
    #[prost(int32, required, tag = "2")]
    pub side: i32,
    #[prost(string, required, tag = "3")]
    pub code: String,
    #[prost(string, required, tag = "4")]
    pub name: String,
    #[prost(double, required, tag = "5")]
    pub quantity: f64,
    #[prost(double, required, tag = "6")]
    pub sellable: f64,
    #[prost(double, required, tag = "7")]
    pub price: f64,
    #[prost(double, required, tag = "9")]
    pub value: f64,
    #[prost(double, required, tag = "10")]
    pub profit: f64,
    #[prost(int32, optional, tag = "12")]
    pub market: Option<i32>,
    #[prost(double, optional, tag = "33")]
    pub average_price: Option<f64>,
    #[prost(int32, optional, tag = "39")]
    pub sub_account: Option<i32>,
}
