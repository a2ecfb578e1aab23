//! Both ports, in front of the brokers `a` and `b`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use mamori_alerts::{AlertSettings, Alerts, Destination};
use mamori_core::config::Secret;
use mamori_core::settings::{BrokerSettings, Mode};
use mamori_core::status::ServiceMonitor;
use mamori_core::store::{MemoryStore, Store};
use mamori_core::trading::Journal;
use mamori_core::transport::Network;
use mamori_core::{Adapter, Broker, Clock, Context, DropIn, MockNotifier};
use mamori_gateway::{Api, Listener, bind, serve_api, serve_drop_in};
use mamori_scheduler::{Job, Scheduler, Timetable};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::client::{Call, call};
use crate::fake::{Echo, Fake};

pub const TOKEN: &str = "the-token-of-the-rig";
pub const PUBLIC_URL: &str = "https://pc.example.net";
pub const ODD_JOB: &str = "odd \"job\"\\\n";

pub struct Rig {
    /// What is behind `a`.
    pub fake: Arc<Fake>,
    pub a: Broker,
    pub clock: Clock,
    /// The HTTP drop-in port of `a`.
    pub port: SocketAddr,
    /// The raw drop-in port of `b`.
    pub raw_port: SocketAddr,
    pub api_port: SocketAddr,
    pub stop: CancellationToken,
    pub servers: Vec<JoinHandle<()>>,
}

impl Rig {
    pub async fn start() -> Self {
        Self::with(Mode::Guard, Arc::new(MemoryStore::default())).await
    }

    pub async fn with(mode: Mode, store: Arc<dyn Store>) -> Self {
        let clock = Clock::starting_at("2027-01-04T00:30:00Z".parse().unwrap());
        let mut context = Context::simulated(Arc::new(Network::default()), clock.clone(), 1);
        context.public_url = Some(PUBLIC_URL.to_owned());
        let mut notifier = MockNotifier::new();
        notifier.expect_send().returning(|_| Ok(Duration::ZERO));
        let to = vec![Destination::new("ops", Arc::new(notifier))];
        let alerts =
            Alerts::start(AlertSettings::default(), to, Vec::new(), store.clone(), &context).await;
        let journal = Journal::new(store, alerts.clone());

        let mut settings = BrokerSettings { mode, ..BrokerSettings::default() };
        settings.breaker.probe_every = None;
        settings.retry.deadline = Duration::from_secs(60);
        settings.retry.timeout = Duration::from_secs(60);
        let services = ServiceMonitor::start([].into(), &journal, alerts.clone(), &context);
        let guard = |name, api: Arc<Fake>, drop_in| {
            let builder = Broker::builder(name, Adapter { api, drop_in: Some(drop_in) }, &context);
            builder
                .services(services.clone())
                .settings(settings.clone())
                .journal(journal.clone())
                .observer(alerts.clone())
        };
        let fake = Fake::new();
        let a = guard("a", fake.clone(), DropIn::Http(fake.clone())).start().await;
        let b = guard("b", Fake::new(), DropIn::Stream(Arc::new(Echo))).start().await;

        let daily = || Timetable::new(TimeZone::UTC).cron("0 9 * * *", Duration::MAX).unwrap();
        let scheduler = Scheduler::builder(&context)
            .job(Job::new("leaky", daily(), |_| async { Err(format!("bad key {TOKEN}")) }))
            .job(Job::new(ODD_JOB, daily(), |_| std::future::pending::<Result<(), String>>()))
            .start()
            .await;

        let (brokers, token) = (vec![a.clone(), b.clone()], Secret::new(TOKEN));
        let api = Api {
            brokers,
            services,
            journal,
            alerts,
            scheduler,
            token,
            context,
            logins_file: None,
            keys: Default::default(),
            config: None,
        };
        let stop = CancellationToken::new();
        let ((http, port), (raw, raw_port), (own, api_port)) =
            (listen().await, listen().await, listen().await);
        let servers = vec![
            tokio::spawn(serve_drop_in(http, a.clone(), stop.clone())),
            tokio::spawn(serve_drop_in(raw, b, stop.clone())),
            tokio::spawn(serve_api(own, tokio::sync::watch::channel(api).1, stop.clone())),
        ];
        Self { fake, a, clock, port, raw_port, api_port, stop, servers }
    }

    /// A call to the unified API, with the token.
    pub fn api(&self, line: &str) -> Call {
        call(self.api_port, line).bearer(TOKEN)
    }

    /// An entry at `a`.
    pub fn buy(&self, key: &str, symbol: &str) -> Call {
        self.api("POST /v1/brokers/a/orders").header("idempotency-key", key).body(entry(symbol))
    }

    /// Leaves an order at `a` unknown, and returns what its caller was told.
    pub async fn lose_an_order(&self, key: &str) -> crate::client::Got {
        let before = self.fake.received().len();
        let caller = tokio::spawn(self.buy(key, "lost").header("x-mamori-service", "bot").send());
        until(|| self.fake.received().len() > before).await;
        skip(61).await;
        caller.await.unwrap()
    }

    /// Returns once the ports have taken in what was sent to them before.
    pub async fn settle(&self) {
        for _ in 0..3 {
            call(self.api_port, "GET /healthz").json().await;
        }
    }
}

pub fn entry(symbol: &str) -> Value {
    json!({"symbol": symbol, "side": "buy", "effect": "open", "quantity": "1", "type": "market"})
}

pub async fn listen() -> (Listener, SocketAddr) {
    let listener = bind(([127, 0, 0, 1], 0).into()).await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Jumps the clock. It cannot stay paused, because it would race ahead of the sockets.
pub async fn skip(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

pub async fn until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(20), "it never happened");
        tokio::task::yield_now().await;
    }
}
