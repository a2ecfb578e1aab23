//! A daemon without its ports, with one simulator as the broker `sim`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use http::{Method, StatusCode};
use mamori::alerts::Destination;
use mamori::config::{ConfigError, Section};
use mamori::notice::{ServiceNews, Topic, Undelivered, Wording};
use mamori::status::ServiceStatus;
use mamori::store::MemoryStore;
use mamori::trading::Accepted;
use mamori::transport::{Reply, Request, Stream, Transport, Verbatim};
use mamori::{
    Broker, CallError, Caller, Clock, Config, Context, Effect, Fault, Mamori, Notice, Notifier,
    OrderRequest, Plan, Side, async_trait,
};
use mamori_testkit::{Simulation, SimulatorPlugin};
use parking_lot::Mutex;

pub async fn wait(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

pub fn plan(text: &str, context: Context) -> Result<Plan, ConfigError> {
    Plan::new(&Config::new(Section::from_toml(text)?)?, context)
}

#[derive(Default)]
struct Chat(Mutex<Vec<Notice>>);

#[async_trait]
impl Notifier for Chat {
    async fn send(&self, notice: &Notice) -> Result<Duration, Undelivered> {
        self.0.lock().push(notice.clone());
        Ok(Duration::ZERO)
    }
}

/// The way to the simulator. It can answer every POST in the simulator's place.
pub struct Wire {
    simulation: Simulation,
    pub reply_to_posts: Mutex<Option<&'static str>>,
    pub posts: AtomicUsize,
}

#[async_trait]
impl Transport for Wire {
    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        let reply = self.reply_to_posts.lock().filter(|_| request.method() == Method::POST);
        let Some(reply) = reply else { return self.simulation.send(request).await };
        self.posts.fetch_add(1, Relaxed);
        Ok(Verbatim::new(StatusCode::OK, "application/json", reply).into())
    }

    async fn connect(&self, address: &str) -> Result<Box<dyn Stream>, Fault> {
        self.simulation.connect(address).await
    }
}

pub struct Rig {
    pub plugin: &'static SimulatorPlugin,
    pub simulation: Simulation,
    pub wire: Arc<Wire>,
    pub clock: Clock,
    pub config: String,
    pub store: Arc<MemoryStore>,
    daemon: Option<Mamori>,
    chat: Arc<Chat>,
    starts: u64,
}

impl Rig {
    /// A rig that has not started. `rest` follows the broker's section.
    pub fn new(kind: &str, rest: &str) -> Self {
        let plugin = SimulatorPlugin::find(kind).unwrap();
        let clock = Clock::starting_at(plugin.trading_time);
        let simulation = plugin.start(clock.clone());
        let wire = Wire {
            simulation: simulation.clone(),
            reply_to_posts: Mutex::default(),
            posts: AtomicUsize::default(),
        };
        Self {
            config: format!("[brokers.sim]\n{}{rest}", plugin.section("127.0.0.1:1")),
            plugin,
            simulation,
            wire: Arc::new(wire),
            clock,
            store: Arc::default(),
            daemon: None,
            chat: Arc::default(),
            starts: 0,
        }
    }

    pub fn holding(self, symbol: &str, account: Option<&str>, quantity: i32) -> Self {
        let now = self.simulation.now();
        self.simulation.venue(|venue| venue.seed(now, symbol, account, quantity.into())).unwrap();
        self
    }

    /// Starts the daemon, and lets its first health check pass.
    pub async fn start(mut self) -> Self {
        self.daemon = Some(self.start_on("first").await);
        wait(3).await;
        self
    }

    /// Starts a daemon on this machine, with the rig's store and chat.
    pub async fn start_on(&mut self, machine: &str) -> Mamori {
        self.starts += 1;
        let mut context = Context::simulated(self.wire.clone(), self.clock.clone(), self.starts);
        machine.clone_into(&mut context.machine);
        let mut plan = plan(&self.config, context).unwrap();
        plan.destinations.push(Destination::new("chat", self.chat.clone()));
        Mamori::start(plan, self.store.clone(), None).await
    }

    /// Kills the daemon, and starts it again after `seconds`.
    pub async fn restart(mut self, seconds: u64) -> Self {
        self.daemon = None;
        wait(seconds).await;
        self.start().await
    }

    pub fn daemon(&self) -> &Mamori {
        self.daemon.as_ref().unwrap()
    }

    pub fn broker(&self) -> &Broker {
        &self.daemon().brokers[0]
    }

    pub fn entry(&self) -> OrderRequest {
        OrderRequest::market(Effect::Open, Side::Buy, self.plugin.symbol, self.plugin.quantity)
    }

    pub fn exit(&self) -> OrderRequest {
        OrderRequest::market(Effect::Close, Side::Sell, self.plugin.symbol, self.plugin.quantity)
    }

    pub async fn enter(&self, service: &str) -> Result<Accepted, CallError> {
        self.broker().place(&Caller::named(service), self.entry()).await
    }

    pub async fn call(&self, service: &str) {
        self.broker().balance(&Caller::named(service)).await.unwrap();
    }

    /// How many writes the broker has received.
    pub fn writes(&self) -> u64 {
        self.simulation.counts().writes
    }

    pub fn service(&self, name: &str) -> ServiceStatus {
        let mut all = self.daemon().services.statuses().into_iter();
        all.find(|service| service.name.as_deref() == Some(name)).unwrap()
    }

    /// The notices since the last look, once those under way have arrived.
    pub async fn notices(&self) -> Vec<Notice> {
        wait(1).await;
        std::mem::take(&mut self.chat.0.lock())
    }

    /// Those of them that are about services, with their words.
    pub async fn news(&self) -> Vec<(ServiceNews, String)> {
        let wording = Wording::of(&self.daemon().context);
        let news = |notice: Notice| match &notice.topic {
            Topic::Service { news, .. } => {
                Some((news.clone(), wording.render(&notice).to_string()))
            }
            _ => None,
        };
        self.notices().await.into_iter().filter_map(news).collect()
    }
}
