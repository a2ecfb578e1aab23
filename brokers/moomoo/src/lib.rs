//! moomoo for mamori: a client of the OpenD gateway, and a relay for bots on the official SDK.
//!
//! Linking this crate registers the broker kind `moomoo`.

mod api;
mod cipher;
mod client;
mod config;
mod connection;
mod errors;
mod find;
pub mod frame;
mod health;
mod limits;
mod link;
mod lock;
mod order;
mod order_list;
mod positions;
mod relay;
#[cfg(any(test, feature = "simulator"))]
mod simulator;
mod spares;
mod sub_account;
#[cfg(test)]
mod tests;
mod wire;
mod write;

use mamori_core::{BrokerPlugin, inventory};

inventory::submit! {
    BrokerPlugin {
        kind: "moomoo",
        about: "US stocks through moomoo's OpenD gateway, moomoo Japan included",
        example: config::EXAMPLE,
        build: |section, context| {
            Ok(relay::adapter(client::Client::new(config::Config::read(section)?, context)))
        },
    }
}
