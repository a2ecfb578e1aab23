//! For the author of a broker's adapter: what it needs besides the names at the root.
//!
//! An adapter implements [`BrokerApi`](crate::BrokerApi). It says what happened, and never
//! retries, sleeps or alerts.

pub use mamori_model::{
    Coverage, Environment, Lapse, Leg, Market, Price, Stage, Stop, Window, decimal, exact_json,
    quote_long_numbers, spread_name, with_json_field,
};

pub use crate::broker::SendDeadline;
pub use crate::guarded::{Handover, Suspended};
