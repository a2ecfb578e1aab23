//! A daemon without its ports, on a paused clock, with one simulator as the broker `sim`.

use std::sync::Arc;
use std::time::Duration;

use mamori::config::Section;
use mamori::store::MemoryStore;
use mamori::trading::Accepted;
use mamori::{
    Broker, CallError, Caller, Clock, Config, Context, Effect, Mamori, OrderRequest, Plan,
    ReloadError, Side,
};
use mamori_testkit::{
    Bot, DropInPort, InProcessNetwork, Line, Simulation, SimulatorPlugin, Webhook,
};
use serde_json::Value;

pub const BROKER: &str = "127.0.0.1:1";
pub const CHAT: &str = "127.0.0.1:2";

pub async fn wait(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

pub fn plan(text: &str, context: Context) -> Result<Plan, ReloadError> {
    Ok(Plan::new(&Config::new(Section::from_toml(text)?)?, context)?)
}

pub struct Rig {
    pub plugin: &'static SimulatorPlugin,
    pub simulation: Simulation,
    pub chat: Webhook,
    pub store: Arc<MemoryStore>,
    /// The config that runs. It ends in the broker's section.
    pub config: String,
    pub daemon: Mamori,
}

impl Rig {
    /// Starts with `rest` after the broker's section, and lets the first health check pass.
    pub async fn start(kind: &str, rest: &str) -> Self {
        let plugin = SimulatorPlugin::find(kind).unwrap();
        let clock = Clock::starting_at(plugin.trading_time);
        let (simulation, chat) = (plugin.start(clock.clone()), Webhook::new(clock.clone()));
        let network = InProcessNetwork::default();
        network.plug(BROKER, simulation.clone());
        network.plug(CHAT, chat.simulation.clone());
        let config = format!(
            "timezone = 'UTC'\n[notifiers.chat]\nkind = 'webhook'\nurl = 'http://{CHAT}/first'\n\
             [brokers.sim]\n{}{rest}\n",
            plugin.section(BROKER)
        );
        let store = Arc::new(MemoryStore::default());
        let plan = plan(&config, Context::simulated(Arc::new(network), clock, 1)).unwrap();
        let daemon = Mamori::start(plan, store.clone(), None).await;
        wait(3).await;
        Self { plugin, simulation, chat, store, config, daemon }
    }

    pub async fn try_reload(&mut self, config: String) -> Result<(), ReloadError> {
        self.daemon.reload(plan(&config, self.daemon.context.clone())?).await?;
        self.config = config;
        Ok(())
    }

    /// Reloads with `from` replaced by `to`.
    pub async fn edit(&mut self, from: &str, to: &str) {
        assert!(self.config.contains(from), "{from} is not in {}", self.config);
        self.try_reload(self.config.replace(from, to)).await.unwrap();
    }

    /// Reloads with these lines at the end.
    pub async fn append(&mut self, lines: &str) {
        self.try_reload(format!("{}{lines}\n", self.config)).await.unwrap();
    }

    /// The config without its broker.
    pub fn without_broker(&self) -> String {
        self.config.split("[brokers.sim]").next().unwrap().to_owned()
    }

    pub fn broker(&self) -> Broker {
        self.daemon.broker("sim").unwrap().clone()
    }

    /// A native bot with the simulator's first credentials.
    pub fn bot(&self) -> Box<dyn Bot> {
        (self.plugin.bot)(Line {
            transport: Arc::new(DropInPort(self.broker())),
            address: "127.0.0.1:7801".to_owned(),
            clock: self.daemon.context.clock.clone(),
        })
    }

    pub fn entry(&self) -> OrderRequest {
        OrderRequest::market(Effect::Open, Side::Buy, self.plugin.symbol, self.plugin.quantity)
    }

    pub async fn enter(&self) -> Result<Accepted, CallError> {
        self.broker().place(&Caller::named("bot"), self.entry()).await
    }

    pub async fn read(&self) -> Result<(), CallError> {
        self.broker().balance(&Caller::named("bot")).await.map(drop)
    }

    /// How many writes the broker has received.
    pub fn writes(&self) -> u64 {
        self.simulation.counts().writes
    }

    /// The topic of every notice that the chat has been sent.
    pub fn told(&self) -> Vec<String> {
        let topic_of = |body: &str| {
            let notice: Value = serde_json::from_str(body).unwrap();
            notice["topic"].as_str().unwrap().to_owned()
        };
        self.chat.posts().iter().map(|post| topic_of(&post.body)).collect()
    }
}
