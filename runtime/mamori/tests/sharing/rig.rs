//! A guarded broker with the default settings, 50 ms away from its simulator.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::config::Section;
use mamori_core::event::{Event, Observer};
use mamori_core::notice::Topic;
use mamori_core::policy::Policies;
use mamori_core::settings::{BrokerSettings, Defaults};
use mamori_core::trading::Journal;
use mamori_core::transport::{Reply, Request, Stream, Transport};
use mamori_core::{
    Broker, Clock, Context, Effect, Fault, OrderRequest, PolicyPlugin, Side, async_trait,
};
use mamori_testkit::{Bot, DropInPort, Line, Simulation, SimulatorPlugin};
use parking_lot::Mutex;
use tokio::time::sleep;

const ADDRESS: &str = "127.0.0.1:1";
pub const SECOND: Duration = Duration::from_secs(1);

pub struct Rig {
    pub plugin: &'static SimulatorPlugin,
    pub simulation: Simulation,
    pub broker: Broker,
    clock: Clock,
    told: Arc<Told>,
}

#[derive(Default)]
struct Told(Mutex<Vec<Topic>>);

impl Observer for Told {
    fn observe(&self, event: Event<'_>) {
        if let Event::Tell(topic) = event {
            self.0.lock().push(topic);
        }
    }
}

/// Carries requests after a delay, and with one header replaced.
struct Wire<T> {
    to: T,
    delay: Duration,
    header: Option<(&'static str, String)>,
}

#[async_trait]
impl<T: Transport> Transport for Wire<T> {
    async fn send(&self, mut request: Request) -> Result<Reply, Fault> {
        if let Some((name, value)) = &self.header {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        sleep(self.delay).await;
        self.to.send(request).await
    }

    async fn connect(&self, address: &str) -> Result<Box<dyn Stream>, Fault> {
        self.to.connect(address).await
    }
}

impl Rig {
    pub async fn new(kind: &str) -> Self {
        Self::with(kind, "", |_| ()).await
    }

    /// Prepares the simulator, starts the guard, and lets its first health check pass.
    pub async fn with(kind: &str, settings: &str, prepare: impl FnOnce(&Simulation)) -> Self {
        let plugin = SimulatorPlugin::find(kind).unwrap();
        let clock = Clock::starting_at(plugin.trading_time);
        let simulation = plugin.start(clock.clone());
        prepare(&simulation);
        let wire = Wire { to: simulation.clone(), delay: SECOND / 20, header: None };
        let context = Context::simulated(Arc::new(wire), clock.clone(), 1);
        let policy = |kind| {
            (PolicyPlugin::find(kind).unwrap().build)(&Section::default(), &Default::default())
                .unwrap()
        };
        let mut section = Section::from_toml(settings).unwrap();
        let told = Arc::new(Told::default());
        let broker = Broker::builder(kind, plugin.adapter(ADDRESS, &context).unwrap(), &context)
            .settings(BrokerSettings::take(&mut section, &Defaults::default()).unwrap())
            .policies(Policies(["permanent", "semi-persistent", "transient"].map(policy).into()))
            .observer(told.clone())
            .journal(Journal::in_memory())
            .start()
            .await;
        sleep(5 * SECOND).await;
        Self { plugin, simulation, broker, clock, told }
    }

    /// A bot of the broker's own protocol, at the drop-in port.
    pub fn bot(&self) -> Box<dyn Bot> {
        self.bot_with(None)
    }

    pub fn service(&self, name: &str) -> Box<dyn Bot> {
        self.bot_with(Some(("x-mamori-service", name.to_owned())))
    }

    pub fn bot_with(&self, header: Option<(&'static str, String)>) -> Box<dyn Bot> {
        self.bot_at(Wire { to: DropInPort(self.broker.clone()), delay: Duration::ZERO, header })
    }

    /// A bot that goes past mamori.
    pub fn direct_bot(&self) -> Box<dyn Bot> {
        self.bot_at(self.simulation.clone())
    }

    fn bot_at(&self, transport: impl Transport + 'static) -> Box<dyn Bot> {
        let (transport, address) = (Arc::new(transport), ADDRESS.to_owned());
        (self.plugin.bot)(Line { transport, address, clock: self.clock.clone() })
    }

    pub fn entry(&self) -> OrderRequest {
        OrderRequest::market(Effect::Open, Side::Buy, self.plugin.symbol, self.plugin.quantity)
    }

    pub fn exit(&self) -> OrderRequest {
        OrderRequest::market(Effect::Close, Side::Sell, self.plugin.symbol, self.plugin.quantity)
    }

    /// When the broker received each call to `endpoint` from `since` on, counted from then.
    pub fn arrivals(&self, endpoint: &str, since: Timestamp) -> Vec<Duration> {
        let received = self.simulation.received().into_iter();
        let calls = received.filter(|got| got.call.endpoint == endpoint && got.at >= since);
        calls.map(|got| got.at.duration_since(since).unsigned_abs()).collect()
    }

    pub fn told(&self, pick: impl Fn(&Topic) -> bool) -> Vec<Topic> {
        self.told.0.lock().iter().filter(|topic| pick(topic)).cloned().collect()
    }
}

pub fn hold(simulation: &Simulation, symbol: &str, quantity: i32) {
    let now = simulation.now();
    simulation.venue(|venue| venue.seed(now, symbol, None, quantity.into())).unwrap();
}
