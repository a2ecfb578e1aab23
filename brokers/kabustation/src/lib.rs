//! kabu STATION (Mitsubishi UFJ eSmart Securities) for mamori.
//!
//! The API is an HTTP server inside a desktop app, made for one program: it has one token, one
//! list of 50 symbols and one WebSocket. This adapter owns all three, and shares them among bots.

mod account;
mod adapter;
mod capabilities;
mod classify;
mod clock;
mod clues;
mod codes;
mod config;
mod drop_in;
mod fields;
mod find;
mod intent;
mod positions;
mod product;
mod push;
mod rows;
mod session;
#[cfg(feature = "simulator")]
pub mod simulator;
mod symbols;
mod ticket;

use std::sync::Arc;

use mamori_core::calendar::{Calendar, Exchange};
use mamori_core::config::{ConfigError, Secret, Section};
use mamori_core::kit::{self, Upstream};
use mamori_core::{Adapter, BrokerPlugin, Clock, Context, inventory};

use self::config::Config;
use self::push::Push;
use self::session::Session;
use self::symbols::Symbols;

inventory::submit! {
    BrokerPlugin {
        kind: "kabustation",
        about: "kabu STATION: Japanese stocks, futures and options, through the desktop app",
        example: include_str!("../example.toml"),
        build,
    }
}

struct Kabustation {
    config: Config,
    calendar: Calendar,
    clock: Clock,
    /// What bots are given in place of the app's token.
    local_token: Secret,
    session: Arc<Session>,
    symbols: Symbols,
    push: Arc<Push>,
    last_accepted: parking_lot::Mutex<Option<clock::AcceptedOrder>>,
}

fn build(section: &Section, context: &Context) -> Result<Adapter, ConfigError> {
    let config: Config = section.extract()?;
    let local_token = drop_in::local_token(&context.local_secret, &config.password)
        .map_err(|error| section.error("password", error))?;
    let upstream = Upstream::new(config.url.0.clone(), context);
    let session = Arc::new(Session::new(upstream, config.password.clone()));
    let push = Arc::new(Push::new(config.url.address(), context.transport.clone()));
    Ok(kit::adapter(Kabustation {
        calendar: context.calendars.get(Exchange::Jpx),
        clock: context.clock.clone(),
        symbols: Symbols::new(session.clone(), push.clone()),
        config,
        local_token,
        session,
        push,
        last_accepted: Default::default(),
    }))
}
