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
mod list_pace;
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
use mamori_core::keys::Keys;
use mamori_core::kit::{self, Upstream};
use mamori_core::{BrokerPlugin, Clock, Context, inventory};

use self::config::Config;
use self::session::Session;
use self::symbols::Symbols;

inventory::submit! {
    BrokerPlugin {
        kind: "kabustation",
        about: "kabu STATION: Japanese stocks, futures and options, through the desktop app",
        example: include_str!("../example.toml"),
        build: |section, context| Kabustation::new(section, context).map(kit::adapter),
    }
}

struct Kabustation {
    config: Config,
    calendar: Calendar,
    clock: Clock,
    /// What bots are given in place of the app's token.
    local_token: Secret,
    /// What bots were given under earlier passwords, and the session's generation at the change.
    former_tokens: Vec<(Secret, u64)>,
    keys: Keys,
    session: Arc<Session>,
    symbols: Arc<Symbols>,
    last_accepted: Arc<parking_lot::Mutex<Option<clock::AcceptedOrder>>>,
}

impl Kabustation {
    fn new(section: &Section, context: &Context) -> Result<Self, ConfigError> {
        let config: Config = section.extract()?;
        let local_token = drop_in::local_token(&context.local_secret, &config.password)
            .map_err(|error| section.error("password", error))?;
        let upstream = Upstream::new(config.url.0.clone(), context);
        let session = Arc::new(Session::new(upstream, config.password.clone()));
        Ok(Self {
            calendar: context.calendars.get(Exchange::Jpx),
            clock: context.clock.clone(),
            symbols: Arc::new(Symbols::new(session.clone())),
            keys: context.keys(section).in_environment(config.url.environment()),
            config,
            local_token,
            former_tokens: Vec::new(),
            session,
            last_accepted: Arc::default(),
        })
    }

    /// `new`, with this one's token and symbols if it is for the same app. A second token would
    /// end the first.
    fn carry_on_as(&self, new: Self) -> Option<Self> {
        if new.config.url.address() != self.config.url.address() {
            return None;
        }
        self.session.set_password(new.config.password.clone());
        let generation = self.session.generation();
        let mut former_tokens = self.former_tokens.clone();
        former_tokens.push((self.local_token.clone(), generation));
        former_tokens
            .retain(|(token, of)| *of == generation && !new.local_token.matches(token.expose()));
        Some(Self {
            former_tokens,
            session: self.session.clone(),
            symbols: self.symbols.clone(),
            last_accepted: self.last_accepted.clone(),
            ..new
        })
    }
}
