//! The simulator that takes a configured broker's place, and the adapter that calls it.

use std::sync::Arc;

use jiff::Timestamp;
use mamori_core::config::{ConfigError, Section};
use mamori_core::transport::Transport;
use mamori_core::{Adapter, BrokerPlugin, Cause, Clock, Context, Decimal};
use mamori_testkit::{Bot, Interest, Line, PlainApi, PlainApiPlugin, Simulation, SimulatorPlugin};

/// Where an adapter believes its simulator to be. Nothing listens there, and nothing connects.
pub const ADDRESS: &str = "127.0.0.1:1";
/// When a plain API's clock starts: noon UTC on a Wednesday in 2026.
const PLAIN_API_START: Timestamp = Timestamp::constant(1_781_092_800, 0);

pub struct StandIn {
    pub kind: &'static str,
    /// The body of the adapter's `[brokers.NAME]` section.
    pub section: String,
    /// A plain API has none.
    broker: Option<&'static SimulatorPlugin>,
}

impl StandIn {
    /// The stand-in for a broker of this kind and with this section, if there is one.
    pub fn find(kind: &'static str, own: &Section) -> Result<Option<Self>, ConfigError> {
        if let Some(plugin) = PlainApiPlugin::find(kind) {
            let section = format!("kind = \"{kind}\"\n{}\n", (plugin.config)(ADDRESS, own)?);
            return Ok(Some(Self { kind, section, broker: None }));
        }
        let broker = SimulatorPlugin::find(kind).ok();
        Ok(broker.map(|plugin| Self { kind, section: plugin.section(ADDRESS), broker }))
    }

    /// A fresh simulation, and the clock that it runs on.
    pub fn start(&self) -> (Simulation, Clock) {
        let start = self.broker.map_or(PLAIN_API_START, |plugin| plugin.trading_time);
        let clock = Clock::starting_at(start);
        let simulation = match self.broker {
            Some(plugin) => plugin.start(clock.clone()),
            None => PlainApi::start(clock.clone()),
        };
        (simulation, clock)
    }

    pub fn adapter(&self, context: &Context) -> Result<Adapter, ConfigError> {
        let mut section = Section::from_toml(&self.section)?;
        (BrokerPlugin::named_in(&mut section)?.build)(&section, context)
    }

    /// The simulator's own client, and its line over `transport`. A plain API has none.
    pub fn bot(
        &self,
        transport: impl Transport + 'static,
        clock: Clock,
    ) -> Option<(Line, Box<dyn Bot>)> {
        let line = Line { transport: Arc::new(transport), address: ADDRESS.to_owned(), clock };
        Some((line.clone(), (self.broker?.bot)(line)))
    }

    /// Whether the broker has a WebSocket for this.
    pub async fn streams(&self, interest: Interest) -> bool {
        let (simulation, clock) = self.start();
        let Some((_, mut bot)) = self.bot(simulation, clock) else { return false };
        !bot.listen(interest).await.is_err_and(|fault| fault.cause == Cause::Unsupported)
    }

    /// The prices of the drill's symbol.
    pub fn prices(&self) -> Interest {
        Interest::Prices(vec![self.symbol().to_owned()])
    }

    /// The symbol that the drill trades. At a plain API it is empty.
    pub fn symbol(&self) -> &'static str {
        self.broker.map_or("", |plugin| plugin.symbol)
    }

    /// The usual size of an order. At a plain API it is zero.
    pub fn lot(&self) -> Decimal {
        self.broker.map_or(Decimal::ZERO, |plugin| plugin.quantity)
    }
}
