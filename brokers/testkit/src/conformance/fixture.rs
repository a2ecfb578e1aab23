//! A guarded broker in front of its simulator, and a bot to call it.

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use mamori_core::config::Section;
use mamori_core::event::{Event, Observer};
use mamori_core::notice::Topic;
use mamori_core::policy::Policies;
use mamori_core::status::{Entries, ExitState};
use mamori_core::store::MemoryStore;
use mamori_core::trading::Journal;
use mamori_core::{
    Adapter, Broker, Caller, Capabilities, Cause, Clock, Context, Decimal, Effect, Fault,
    OrderRequest, PolicyPlugin, Side,
};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use {
    mamori_policy_permanent as _, mamori_policy_semi_persistent as _, mamori_policy_transient as _,
};

use crate::{Bot, DropInPort, Line, Simulation, SimulatorPlugin, TypedBot};

pub(super) const ADDRESS: &str = "127.0.0.1:1";
/// The shortest timeout among real bots.
pub(super) const BOT_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause after each step, which keeps within any broker's rate limit.
pub(super) const STEP_PAUSE: Duration = Duration::from_secs(2);

/// How a bot calls the guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Door {
    /// The typed API.
    Typed,
    /// The drop-in port, with the simulator's sample bot.
    DropIn,
}

/// The fixture of one test, with default settings. It needs a paused clock.
pub struct Desk {
    /// The simulator's registration.
    pub plugin: &'static SimulatorPlugin,
    /// The simulated broker.
    pub simulation: Simulation,
    /// The guarded broker.
    pub broker: Broker,
    /// What the adapter was built with.
    pub context: Context,
    /// How the bot calls the guard.
    pub door: Door,
    store: Arc<MemoryStore>,
    notices: Arc<Notices>,
    bot: Option<Box<dyn Bot>>,
}

/// What the guard has had to tell a person, outages apart.
#[derive(Default)]
struct Notices(Mutex<Vec<Topic>>);

impl Observer for Notices {
    fn observe(&self, event: Event<'_>) {
        if let Event::Tell(topic) = event {
            self.0.lock().push(topic);
        }
    }
}

/// One thing that a bot does.
#[derive(Clone, Debug)]
pub(super) enum Operation {
    Quote,
    Positions,
    Order(OrderRequest),
    Cancel(String),
}

impl Desk {
    /// Starts the simulator of this kind and the guard, and lets the first health check pass.
    pub async fn open(kind: &str, door: Door) -> Self {
        let plugin = SimulatorPlugin::find(kind).expect("a registered simulator");
        let clock = Clock::starting_at(plugin.trading_time);
        let simulation = plugin.start(clock.clone());
        let context = Context::simulated(Arc::new(simulation.clone()), clock, 1);
        let store = Arc::new(MemoryStore::default());
        let notices = Arc::new(Notices::default());
        let broker = guard(plugin, &context, store.clone(), notices.clone()).await;
        sleep(STEP_PAUSE * 5).await;
        Self { plugin, simulation, broker, context, door, store, notices, bot: None }
    }

    /// Kills the guard, and starts another on the same journal.
    pub async fn crash_and_restart(&mut self) {
        self.broker.stop();
        self.bot = None;
        self.broker =
            guard(self.plugin, &self.context, self.store.clone(), self.notices.clone()).await;
    }

    /// Starts another guard, on a machine whose clock is this far ahead of the broker's.
    pub async fn restart_with_clock_off_by(&mut self, error: SignedDuration) {
        self.context.clock = Clock::starting_at(self.simulation.now() + error);
        self.crash_and_restart().await;
    }

    /// A new bot that calls the guard in that way.
    pub fn new_bot(&self) -> Box<dyn Bot> {
        let broker = self.broker.clone();
        match self.door {
            Door::Typed => Box::new(TypedBot { broker, caller: Caller::default() }),
            Door::DropIn => (self.plugin.bot)(Line {
                transport: Arc::new(DropInPort(broker)),
                address: ADDRESS.to_owned(),
                clock: self.context.clock.clone(),
            }),
        }
    }

    /// A market order to buy the usual quantity.
    pub fn entry(&self) -> OrderRequest {
        OrderRequest::market(Effect::Open, Side::Buy, self.plugin.symbol, self.plugin.quantity)
    }

    /// A market order to sell it again.
    pub fn exit(&self) -> OrderRequest {
        OrderRequest::market(Effect::Close, Side::Sell, self.plugin.symbol, self.plugin.quantity)
    }

    /// A price this many ticks under the market. From ten on, an order at it rests.
    pub fn below_market(&self, ticks: u8) -> Decimal {
        let (at, symbol) = (self.plugin.trading_time, self.plugin.symbol);
        let quote = self.simulation.venue(|venue| venue.quote(at, symbol));
        let (bid, ask) = quote.and_then(|quote| quote.bid.zip(quote.ask)).expect("a listed symbol");
        bid - (ask - bid) * Decimal::from(ticks)
    }

    /// Places an order that must succeed, and gives the broker's id for it.
    pub async fn place(&mut self, order: OrderRequest) -> String {
        self.attempt(&Operation::Order(order)).await.expect("the order should be accepted")
    }

    /// Buys this many times the usual quantity.
    pub async fn hold(&mut self, lots: u8) {
        let quantity = self.plugin.quantity * Decimal::from(lots);
        self.place(OrderRequest { quantity, ..self.entry() }).await;
    }

    /// How many times the usual quantity the broker really holds.
    pub fn lots_held(&self) -> Decimal {
        self.simulation.venue(|venue| venue.position(self.plugin.symbol)) / self.plugin.quantity
    }

    /// How many orders the broker has ever taken.
    pub fn placed(&self) -> u64 {
        self.simulation.venue(|venue| venue.placed())
    }

    /// How many orders are resting at the broker.
    pub fn working(&self) -> usize {
        self.simulation.venue(|venue| venue.working().count())
    }

    /// What the adapter says of its broker.
    pub fn capabilities(&self) -> Capabilities {
        self.adapter().api.capabilities()
    }

    /// Another adapter for the same simulator, with no guard in front of it.
    pub fn adapter(&self) -> Adapter {
        self.plugin.adapter(ADDRESS, &self.context).expect("the simulator's own settings")
    }

    /// What the guard has had to tell a person so far, outages apart.
    pub fn told(&self) -> Vec<Topic> {
        self.notices.0.lock().clone()
    }

    /// What each notice about an accepted exit has said of it so far.
    pub fn exits_told(&self) -> Vec<ExitState> {
        let state = |topic| match topic {
            Topic::ExitFollowed { state, .. } => Some(state),
            _ => None,
        };
        self.told().into_iter().filter_map(state).collect()
    }

    /// Ends every fault, and waits out the longest pause and search. Entries must then be allowed.
    pub async fn heal(&mut self) {
        self.simulation.clear();
        self.bot = None;
        sleep(Duration::from_secs(6 * 60)).await;
        let status = self.broker.status();
        assert_eq!(status.entries, Entries::Allowed, "it should recover by itself: {status:?}");
    }

    /// Tries once, as a bot that hangs up after ten seconds. It gives an order's id, or a count.
    pub(super) async fn attempt(&mut self, operation: &Operation) -> Result<String, Fault> {
        self.attempt_within(BOT_TIMEOUT, operation).await
    }

    /// The same, as a bot that hangs up after `wait`.
    pub(super) async fn attempt_within(
        &mut self,
        wait: Duration,
        operation: &Operation,
    ) -> Result<String, Fault> {
        let told = self.attempt_for(wait, operation).await;
        sleep(STEP_PAUSE).await;
        told
    }

    pub(super) async fn attempt_for(
        &mut self,
        wait: Duration,
        operation: &Operation,
    ) -> Result<String, Fault> {
        let mut bot = self.bot.take().unwrap_or_else(|| self.new_bot());
        let call = async {
            match operation {
                Operation::Quote => bot.quote(self.plugin.symbol).await.map(|()| String::new()),
                Operation::Positions => bot.positions().await.map(|count| count.to_string()),
                Operation::Order(order) => bot.order(order).await,
                Operation::Cancel(id) => bot.cancel(id).await.map(|()| String::new()),
            }
        };
        let told = timeout(wait, call).await;
        let told = told.map_err(|_| Fault::maybe_accepted(Cause::Timeout, "the bot gave up"))?;
        self.bot = Some(bot);
        told
    }

    /// Tries up to three times, whatever the error, and gives each answer.
    pub(super) async fn insist(&mut self, operation: &Operation) -> Vec<Result<String, Fault>> {
        let mut answers = Vec::new();
        while answers.len() < 3 && answers.last().is_none_or(Result::is_err) {
            answers.push(self.attempt(operation).await);
        }
        answers
    }

    /// Keeps reading until the broker is in safe state.
    pub(super) async fn read_until_blocked(&mut self, read: &Operation) {
        for _ in 0..60 {
            if self.broker.status().entries == Entries::Blocked {
                return;
            }
            self.attempt(read).await.expect_err("a failed read should be an error");
        }
        panic!("the outage should stop entries: {:?}", self.broker.status());
    }
}

async fn guard(
    plugin: &SimulatorPlugin,
    context: &Context,
    store: Arc<MemoryStore>,
    notices: Arc<Notices>,
) -> Broker {
    let policy = |kind| {
        let plugin = PolicyPlugin::find(kind).expect("a linked policy");
        (plugin.build)(&Section::default(), &Default::default())
            .expect("a policy that needs no settings")
    };
    let adapter = plugin.adapter(ADDRESS, context).expect("the simulator's own settings");
    Broker::builder(plugin.kind, adapter, context)
        .policies(Policies(["permanent", "semi-persistent", "transient"].map(policy).into()))
        .journal(Journal::new(store, notices.clone()))
        .observer(notices)
        .start()
        .await
}
