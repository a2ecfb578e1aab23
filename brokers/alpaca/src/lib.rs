//! Alpaca for mamori: trading and market data, typed and behind one drop-in port with the streams.
//!
//! It sends and classifies; retrying is the guard's job. Alpaca refuses a client id that it has
//! seen, so a lost order can be found exactly, and a repeat of it cannot be placed twice.

mod adapter;
mod classify;
mod client;
mod credentials;
mod endpoints;
mod find;
mod intent;
mod latest;
mod limits;
mod lists;
mod order;
mod positions;
mod probe;
mod redirect;
mod reduce_only;
mod replace;
#[cfg(feature = "simulator")]
pub mod simulator;
mod stops;
mod streams;
mod symbol;
mod wire;

use mamori_core::{BrokerPlugin, inventory, kit};

inventory::submit! {
    BrokerPlugin {
        kind: "alpaca",
        about: "Alpaca: US stocks, options and crypto",
        example: include_str!("../example.toml"),
        build: |section, context| client::Alpaca::new(section, context).map(kit::adapter),
    }
}
