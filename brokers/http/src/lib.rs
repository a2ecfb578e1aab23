//! Any HTTP API behind mamori. It knows nothing of the API but what HTTP itself says.
//!
//! GET and HEAD are reads, which the guard may retry. Every other request is sent once. Callers
//! bring their own credentials, which pass through unread.

mod api;
mod classify;
mod client;
mod drop_in;
mod endpoints;

use std::sync::Arc;

use mamori_core::{Adapter, BrokerPlugin, DropIn, inventory};

const KIND: &str = "http";

inventory::submit! {
    BrokerPlugin {
        kind: KIND,
        about: "Any HTTP API that takes no orders: GET and HEAD are retried, the rest is sent once",
        example: include_str!("../example.toml"),
        build: |section, context| {
            let client = Arc::new(client::Client::new(section, context)?);
            Ok(Adapter { api: client.clone(), drop_in: Some(DropIn::Http(client)) })
        },
    }
}

#[cfg(feature = "simulator")]
inventory::submit! {
    mamori_testkit::PlainApiPlugin {
        kind: KIND,
        config: |address, section| {
            let has_probe = section.clone().take::<String>("probe")?.is_some();
            let probe = if has_probe { "probe = \"/health\"" } else { "" };
            Ok(format!("url = \"http://{address}\"\n{probe}"))
        },
    }
}
