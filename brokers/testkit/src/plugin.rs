//! How a simulator registers, with all that a suite needs in order to drive it without naming it.

use jiff::Timestamp;
use mamori_core::config::{ConfigError, Section};
use mamori_core::registry::RegistryError;
use mamori_core::{
    Adapter, BrokerPlugin, Cause, Clock, Context, Decimal, Fault, Order, OrderRequest, Position,
    async_trait,
};

use crate::{Interest, Line, Listen, Simulation, Simulator, Venue};

/// A broker's simulator. Register one with [`inventory::submit!`].
pub struct SimulatorPlugin {
    /// The kind of the adapter that it stands behind.
    pub kind: &'static str,
    /// Lists its symbols at the venue, and builds it.
    pub build: fn(&mut Venue) -> Box<dyn Simulator>,
    /// The adapter's settings for a simulator at this `host:port`, as TOML with no header or
    /// `kind`. They hold the simulator's own credentials, and no address but that one.
    pub config: fn(&str) -> String,
    /// A symbol that trades, spelled as both the venue and the typed API spell it.
    pub symbol: &'static str,
    /// A usual size for an order. Twice and three times as much must be valid too.
    pub quantity: Decimal,
    /// When a simulated clock starts. The market is open then, and stays so for an hour.
    pub trading_time: Timestamp,
    /// Builds a sample bot.
    pub bot: fn(Line) -> Box<dyn Bot>,
}

inventory::collect!(SimulatorPlugin);

impl SimulatorPlugin {
    /// Every linked simulator, sorted by kind.
    pub fn all() -> Vec<&'static Self> {
        let mut plugins: Vec<_> = inventory::iter::<Self>().collect();
        plugins.sort_by_key(|plugin| plugin.kind);
        plugins
    }

    /// The simulator of this kind, in any letter case.
    pub fn find(kind: &str) -> Result<&'static Self, RegistryError> {
        let plugins = Self::all();
        let found = plugins.iter().find(|plugin| plugin.kind.eq_ignore_ascii_case(kind.trim()));
        found.copied().ok_or_else(|| RegistryError::Unknown {
            kind: kind.to_owned(),
            known: plugins.iter().map(|plugin| plugin.kind).collect(),
        })
    }

    /// A fresh simulation on this clock.
    pub fn start(&self, clock: Clock) -> Simulation {
        Simulation::new(clock, self.build)
    }

    /// The body of a `[brokers.NAME]` section for a simulator at `address`.
    pub fn section(&self, address: &str) -> String {
        format!("kind = \"{}\"\n{}\n", self.kind, (self.config)(address).trim())
    }

    /// The real adapter, set up for a simulator at `address`.
    pub fn adapter(&self, address: &str, context: &Context) -> Result<Adapter, ConfigError> {
        let mut section = Section::from_toml(&self.section(address))?;
        (BrokerPlugin::named_in(&mut section)?.build)(&section, context)
    }
}

/// What a [`Bot`] can do beyond the methods that every one has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Abilities {
    /// Further symbols that it trades as it does [`SimulatorPlugin::symbol`].
    pub other_symbols: &'static [&'static str],
    /// Whether it has [`Bot::held`] and [`Bot::working`].
    pub lists: bool,
    /// Whether it has [`Bot::amend`].
    pub amends: bool,
    /// Whether it has [`Bot::close`] and [`Bot::close_all`].
    pub closes: bool,
}

/// A naive client of the broker's own protocol, with the simulator's credentials.
///
/// It logs in or reconnects when it must, sends each call once, and adds no id unasked. Its faults
/// say what an ordinary bot would believe: [`Refused`](mamori_core::Delivery::Refused) for an
/// error that reads as "not placed", and otherwise that the call may have been accepted.
#[async_trait]
pub trait Bot: Send {
    /// Reads a symbol's prices.
    async fn quote(&mut self, symbol: &str) -> Result<(), Fault>;

    /// Reads the positions, and says how many there are.
    async fn positions(&mut self) -> Result<usize, Fault>;

    /// Places a market, limit or stop order with no read before it, and gives the broker's id.
    /// It marks the order's effect only if the protocol makes it.
    async fn order(&mut self, order: &OrderRequest) -> Result<String, Fault>;

    /// Cancels an order.
    async fn cancel(&mut self, order_id: &str) -> Result<(), Fault>;

    /// Which of the methods below it has. The simulation plays only what a bot can do.
    fn abilities(&self) -> Abilities {
        Abilities::default()
    }

    /// Places an order under its own client id, where the protocol has one. If the broker refuses
    /// the id as a repeat, it looks that order up.
    async fn order_as(&mut self, order: &OrderRequest, _client_id: &str) -> Result<String, Fault> {
        self.order(order).await
    }

    /// Reads the positions.
    async fn held(&mut self) -> Result<Vec<Position>, Fault> {
        Err(unable("list positions"))
    }

    /// Reads the working orders.
    async fn working(&mut self) -> Result<Vec<Order>, Fault> {
        Err(unable("list orders"))
    }

    /// Moves a working order to the price of `to`, and gives the id that it then has.
    async fn amend(&mut self, _order_id: &str, _to: &OrderRequest) -> Result<String, Fault> {
        Err(unable("amend an order"))
    }

    /// Closes all of one position, with a call that names no size.
    async fn close(&mut self, _symbol: &str) -> Result<(), Fault> {
        Err(unable("close a position"))
    }

    /// Closes every position with one call.
    async fn close_all(&mut self) -> Result<(), Fault> {
        Err(unable("close all positions"))
    }

    /// Does what must come before a stream is opened, such as fetching a token, and says how to
    /// open it. The fault is `Unsupported` if the broker has no such WebSocket.
    async fn listen(&mut self, _interest: Interest) -> Result<Listen, Fault> {
        Err(unable("listen to that stream"))
    }
}

fn unable(action: &str) -> Fault {
    Fault::not_sent(Cause::Unsupported, format!("this bot cannot {action}"))
}
