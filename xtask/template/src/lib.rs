//! plainjson for mamori. It sends and classifies; retrying is the guard's job.
//!
//! As generated, it speaks to an invented broker that takes JSON and a bearer key.
//! `docs/plugins.md` says how to fit it to a real one.

mod api;
mod classify;
mod client;
mod drop_in;
#[cfg(feature = "simulator")]
mod simulator;
mod wire;

use std::sync::Arc;

use mamori_core::{Adapter, BrokerPlugin, DropIn, inventory};

const KIND: &str = "plainjson";

inventory::submit! {
    BrokerPlugin {
        kind: KIND,
        about: "A broker with a plain JSON API",
        example: include_str!("../example.toml"),
        build: |section, context| {
            let client = Arc::new(client::Client::new(section, context)?);
            Ok(Adapter { api: client.clone(), drop_in: Some(DropIn::Http(client)) })
        },
    }
}
