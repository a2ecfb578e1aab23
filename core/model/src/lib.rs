//! The plain data of mamori: orders, faults, calendars and notices.
//!
//! Nothing here does I/O or needs a runtime. Plugins use these types through `mamori-core`.

pub mod calendar;
mod call;
mod call_http;
mod capabilities;
mod clip;
mod domain;
pub mod duration;
pub mod event;
mod exit;
mod fault;
mod holdings;
mod intent;
mod json;
mod json_field;
mod market;
pub mod notice;
mod order_settings;
mod parse_error;
mod redirect;
pub mod secrets;
pub mod stream;
pub mod time;
mod verbatim;
mod verdict;
mod window;

pub use rust_decimal::Decimal;

pub use self::call::{Accepted, CallError, Caller, Hazard, Outcome, Refusal};
pub use self::call_http::{DIALLED_HEADER, KEY_HEADER, OUTCOME_HEADER, SERVICE_HEADER};
pub use self::capabilities::{Capabilities, Endpoint, Endpoints, Environment, Lane, Lapse, Limit};
pub use self::domain::{
    Balance, Coverage, Effect, Order, OrderRequest, OrderStatus, OrderType, Position, Quote, Side,
};
pub use self::exit::{ExitState, OpenExit};
pub use self::fault::{Cause, Delivery, Fault, Scope};
pub use self::holdings::{Holding, Holdings, Stop, StopCover};
pub use self::intent::{
    Action, ClientId, Intent, Leg, Lost, Price, Receipt, Stage, fingerprint, spread_name,
};
pub use self::json::{decimal, exact_json, quote_long_numbers};
pub use self::json_field::with_json_field;
pub use self::market::Market;
pub use self::order_settings::OrderSettings;
pub use self::parse_error::ParseError;
pub use self::redirect::{Credential, Redirect};
pub use self::verbatim::Verbatim;
pub use self::verdict::{Class, Impact, Verdict};
pub use self::window::Window;
