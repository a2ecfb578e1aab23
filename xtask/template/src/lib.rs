//! plainjson for mamori. It sends and classifies; retrying is the guard's job.
//!
//! As generated, it speaks to an invented broker that takes JSON and a bearer key.
//! `docs/contributing/plugins.md` says how to fit it to a real one.

mod adapter;
mod classify;
#[cfg(feature = "simulator")]
mod simulator;
mod wire;

use mamori_core::{BrokerPlugin, inventory, kit};

const KIND: &str = "plainjson";

inventory::submit! {
    BrokerPlugin {
        kind: KIND,
        about: "A broker with a plain JSON API",
        example: include_str!("../example.toml"),
        build: |section, context| adapter::Client::new(section, context).map(kit::adapter),
    }
}
