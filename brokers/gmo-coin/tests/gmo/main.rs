//! Both adapters against their simulators, on a paused clock.
#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

mod clock;
mod conformance;
mod find;
mod guarded;
mod outages;
mod port;
mod recorded;
mod resends;
mod rig;
mod simulated_streams;
mod socket;
mod stops;
mod stream_gaps;
mod stream_prices;
mod stream_tokens;
mod trading;
mod typed;

use mamori_broker_gmo_coin as _;
