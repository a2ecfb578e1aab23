//! GMO Coin for mamori: the kinds `gmo-crypto` and `gmo-fx`.
//!
//! The two are separate products, with their own hosts, keys, limits and fields. They share the
//! signature and the envelope, in which errors and maintenance arrive as HTTP 200.

mod adapter;
mod channels;
mod client;
mod clock;
mod codes;
mod config;
mod drop_in;
mod endpoints;
mod envelope;
mod find;
mod lists;
mod order;
mod positions;
mod probe;
mod signing;
#[cfg(feature = "simulator")]
mod simulator;
mod stops;
mod stream_state;
mod streams;
mod wire;
mod write;

use mamori_core::{BrokerPlugin, inventory, kit};

/// Which of GMO Coin's two APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Product {
    /// Spot and leveraged crypto.
    Crypto,
    /// Foreign exchange.
    Fx,
}

impl Product {
    /// The name that selects it in the config.
    const fn kind(self) -> &'static str {
        match self {
            Self::Crypto => "gmo-crypto",
            Self::Fx => "gmo-fx",
        }
    }

    /// Spot is `BTC`; the same coin on leverage is `BTC_JPY`.
    fn is_spot(self, symbol: &str) -> bool {
        self == Self::Crypto && !symbol.contains('_')
    }

    /// A symbol that will stay listed, for the probes that must name one.
    fn liquid_symbol(self) -> &'static str {
        match self {
            Self::Crypto => "BTC_JPY",
            Self::Fx => "USD_JPY",
        }
    }
}

inventory::submit! {
    BrokerPlugin {
        kind: Product::Crypto.kind(),
        about: "GMO Coin: spot and leveraged crypto",
        example: include_str!("../example-crypto.toml"),
        build: |section, context| config::build(Product::Crypto, section, context).map(kit::adapter),
    }
}

inventory::submit! {
    BrokerPlugin {
        kind: Product::Fx.kind(),
        about: "GMO Coin: foreign exchange",
        example: include_str!("../example-fx.toml"),
        build: |section, context| config::build(Product::Fx, section, context).map(kit::adapter),
    }
}
