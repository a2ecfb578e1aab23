//! What the simulation knows of each kind of broker, from its adapter and its sample bot.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow, ensure};
use mamori::{
    Capabilities, Cause, ClientId, Clock, Context, Decimal, DropIn, Effect, OrderRequest, Side,
};
use mamori_testkit::{Abilities, Interest, Line, SimulatorPlugin};

pub struct Profile {
    pub plugin: &'static SimulatorPlugin,
    pub capabilities: Capabilities,
    pub abilities: Abilities,
    /// Whether its drop-in port takes a service's name and key.
    pub has_headers: bool,
    /// Whether an entry carries a client id that the broker refuses a second time.
    pub refuses_repeated_entry: bool,
    /// The same, of an exit.
    pub refuses_repeated_exit: bool,
    /// Whether the broker stops an exit from going past what is held.
    pub caps_exits: bool,
    /// Whether it has a stream of orders and fills.
    pub streams_orders: bool,
    /// The sub-account that its sample bot trades in.
    pub account: Option<String>,
}

impl Profile {
    pub fn all() -> Result<&'static [Self]> {
        static ALL: OnceLock<Result<Vec<Profile>>> = OnceLock::new();
        let all = ALL.get_or_init(|| {
            let runtime = paused_runtime()?;
            let plugins = SimulatorPlugin::all().into_iter();
            plugins.map(|plugin| runtime.block_on(Self::of(plugin))).collect()
        });
        let all = all.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        ensure!(!all.is_empty(), "no simulator is linked");
        Ok(all)
    }

    async fn of(plugin: &'static SimulatorPlugin) -> Result<Self> {
        let clock = Clock::starting_at(plugin.trading_time);
        let simulation = plugin.start(clock.clone());
        let transport = Arc::new(simulation.clone());
        let context = Context::simulated(transport.clone(), clock.clone(), 0);
        let adapter = plugin.adapter(&address(0), &context)?;
        let capabilities = adapter.api.capabilities();

        let buy = OrderRequest::market(Effect::Open, Side::Buy, plugin.symbol, plugin.quantity);
        let sale = OrderRequest::market(Effect::Close, Side::Sell, plugin.symbol, plugin.quantity);
        let mut bot = (plugin.bot)(Line { transport, address: address(0), clock });
        bot.order(&buy).await?;
        let listened = bot.listen(Interest::Orders).await;
        let entry = adapter.api.intent(&buy)?;
        let exit = adapter.api.intent(&sale)?;
        let is_refused_twice =
            |id: &ClientId| capabilities.refuses_repeated_id && *id != ClientId::Unavailable;
        Ok(Self {
            plugin,
            streams_orders: !listened.is_err_and(|fault| fault.cause == Cause::Unsupported),
            abilities: bot.abilities(),
            has_headers: matches!(adapter.drop_in, Some(DropIn::Http(_))),
            refuses_repeated_entry: is_refused_twice(&entry.client_id),
            refuses_repeated_exit: is_refused_twice(&exit.client_id),
            caps_exits: exit.effect == Some(Effect::Close),
            account: simulation.venue(|venue| venue.holdings().first()?.account.clone()),
            capabilities,
        })
    }

    pub fn symbols(&self) -> Vec<&'static str> {
        [&[self.plugin.symbol], self.abilities.other_symbols].concat()
    }

    /// This many times the usual size of an order.
    pub fn lots(&self, count: u64) -> Decimal {
        self.plugin.quantity * Decimal::from(count)
    }

    pub fn refuses_repeated_id(&self, side: Side) -> bool {
        match side {
            Side::Buy => self.refuses_repeated_entry,
            Side::Sell => self.refuses_repeated_exit,
        }
    }
}

/// Nothing listens here: every call goes straight to the simulator.
pub fn address(broker: usize) -> String {
    format!("127.0.0.1:{}", broker + 1)
}

pub fn paused_runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?)
}
