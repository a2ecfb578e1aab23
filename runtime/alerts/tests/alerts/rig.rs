//! Alerts between a store and a chat service that can both be broken.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::StatusCode;
use jiff::Timestamp;
use mamori_alerts::{AlertSettings, Alerts, Destination};
use mamori_core::clock::between;
use mamori_core::config::Section;
use mamori_core::event::{Event, Harm, Observer, Trouble};
use mamori_core::notice::{Doing, Incident, OrderNote, Topic, Undelivered};
use mamori_core::policy::Class;
use mamori_core::store::{Claim, Claimed, MemoryStore, Query, Row, Store, StoreError, Swap};
use mamori_core::transport::{Reply, Request, Stream, Transport, Verbatim};
use mamori_core::*;
use parking_lot::Mutex;

pub const MINUTE: u64 = 60;
pub const HOUR: u64 = 3600;

pub fn start_time() -> Timestamp {
    "2027-01-04T00:00:00Z".parse().unwrap()
}

pub async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

pub struct Rig {
    pub alerts: Arc<Alerts>,
    pub chat: Arc<Chat>,
    pub store: Arc<Disk>,
    pub network: Arc<Network>,
    pub context: Context,
    settings: AlertSettings,
    destinations: Vec<Destination>,
}

impl Rig {
    /// Alerts with this `[alerts]` table and one destination, `ops`.
    pub async fn new(settings: &str) -> Self {
        Self::with(settings, |_| Vec::new()).await
    }

    pub async fn with(settings: &str, others: impl FnOnce(&Clock) -> Vec<Destination>) -> Self {
        let (network, store) = (Arc::new(Network::default()), Arc::new(Disk::default()));
        let context = Context::simulated(network.clone(), Clock::starting_at(start_time()), 7);
        let settings: AlertSettings = Section::from_toml(settings).unwrap().extract().unwrap();
        let chat = Chat::new(&context.clock);
        let mut destinations = vec![Destination::new("ops", chat.clone())];
        destinations.extend(others(&context.clock));
        let alerts = start(&settings, &destinations, &store, &context).await;
        Self { alerts, chat, store, network, context, settings, destinations }
    }

    /// The first daemon on a shared store.
    pub async fn shared(machine: &str, settings: &str) -> Self {
        let alone = Self::new(settings).await;
        alone.alerts.shut_down().await;
        alone.peer(machine).await
    }

    /// Another daemon with the same store and chat, and a clock and connection of its own.
    pub async fn peer(&self, machine: &str) -> Self {
        self.peer_telling(machine, self.chat.clone()).await
    }

    pub async fn peer_with_own_chat(&self, machine: &str) -> Self {
        self.peer_telling(machine, Chat::new(&self.context.clock)).await
    }

    async fn peer_telling(&self, machine: &str, chat: Arc<Chat>) -> Self {
        let database = self.store.shared_clock.clone().unwrap_or(self.context.clock.clone());
        let (network, clock) = (self.network.clone(), Clock::starting_at(database.now()));
        let context = Context::simulated(network.clone(), clock, self.context.random.bits());
        let context = Context { machine: machine.to_owned(), ..context };
        let rows = self.store.rows.clone();
        let store = Arc::new(Disk { rows, shared_clock: Some(database), ..Disk::default() });
        let (settings, destinations) =
            (self.settings.clone(), vec![Destination::new("ops", chat.clone())]);
        let alerts = start(&settings, &destinations, &store, &context).await;
        Self { alerts, chat, store, network, context, settings, destinations }
    }

    /// Starts again. Unless it was shut down first, that follows a crash.
    pub async fn restart(&mut self) {
        self.alerts.stop();
        self.alerts = start(&self.settings, &self.destinations, &self.store, &self.context).await;
    }

    pub fn fail(&self, broker: &str, trouble: Trouble) {
        self.alerts.observe(Event::Troubled { broker, trouble: &trouble });
    }

    pub fn heal(&self, broker: &str) {
        self.alerts.observe(Event::Healthy { broker, untested: false });
    }

    /// An outage of `us` that lasts for `down` seconds, and then `up` seconds of health.
    pub async fn outage(&self, down: u64, up: u64) {
        self.fail("us", transient());
        pass(down).await;
        self.heal("us");
        pass(up).await;
    }

    pub fn call(&self, service: &str) {
        self.alerts.observe(Event::Called(Caller::named(service).service.as_ref()));
    }

    pub fn harm(&self, broker: &str, service: &str, harm: Harm) {
        let service = Caller::named(service).service;
        self.alerts.observe(Event::Affected { broker, service: service.as_ref(), harm });
    }

    pub fn tell(&self, topic: Topic) {
        self.alerts.observe(Event::Tell(topic));
    }

    pub async fn incidents(&self) -> Vec<Incident> {
        self.alerts.incidents(None, 100).await
    }
}

async fn start(
    settings: &AlertSettings,
    destinations: &[Destination],
    store: &Arc<Disk>,
    context: &Context,
) -> Arc<Alerts> {
    let jobs = vec!["trade".to_owned()];
    Alerts::start(settings.clone(), destinations.to_vec(), jobs, store.clone(), context).await
}

pub fn trouble(cause: Cause, host: &str) -> Trouble {
    Trouble {
        fault: Fault::not_sent(cause, "it broke").with_host(host),
        class: Class::Transient,
        doing: Doing::CircuitOpen,
        fallback: None,
        alert_at_once: false,
        expected: false,
        plain_api: false,
        data_stays_local: false,
        suspect: None,
        endpoint: None,
        others: Vec::new(),
    }
}

pub fn transient() -> Trouble {
    trouble(Cause::ServerError, "api.broker.test")
}

pub fn permanent() -> Trouble {
    let trouble = trouble(Cause::BadCredentials, "api.broker.test");
    Trouble { class: Class::Permanent, alert_at_once: true, ..trouble }
}

pub fn order(symbol: &str) -> OrderNote {
    OrderNote {
        id: format!("order-{symbol}"),
        broker: "us".into(),
        service: Some("trend".into()),
        action: Action::Place,
        symbol: Some(symbol.into()),
        side: Some(Side::Sell),
        quantity: Some(10.into()),
        exit: true,
        ..OrderNote::default()
    }
}

pub fn unknown(symbol: &str) -> Topic {
    Topic::OrderUnknown { order: order(symbol), error: "timeout".into(), holds_exits: true }
}

/// How a chat service meets one try.
#[derive(Clone)]
pub enum Act {
    Take {
        pause: u64,
    },
    /// It takes the notice, and is slow to say so.
    Linger(Duration),
    Fail(Undelivered),
    Hang,
    Panic,
}

pub struct Chat {
    clock: Clock,
    /// For the next tries.
    pub script: Mutex<VecDeque<Act>>,
    /// For every try after those.
    pub always: Mutex<Act>,
    pub tries: Mutex<Vec<u64>>,
    pub taken: Mutex<Vec<(u64, Notice)>>,
}

impl Chat {
    pub fn new(clock: &Clock) -> Arc<Self> {
        let (script, tries, taken) = Default::default();
        let always = Mutex::new(Act::Take { pause: 0 });
        Arc::new(Self { clock: clock.clone(), script, always, tries, taken })
    }

    pub fn set_down(&self, down: bool) {
        let failing = Act::Fail(Undelivered::retry("HTTP 503"));
        *self.always.lock() = if down { failing } else { Act::Take { pause: 0 } };
    }

    pub fn notices(&self) -> Vec<Notice> {
        self.taken.lock().iter().map(|(_, notice)| notice.clone()).collect()
    }

    pub fn topics(&self) -> Vec<String> {
        self.notices().iter().map(name).collect()
    }

    /// Each notice as `topic@second`.
    pub fn timeline(&self) -> Vec<String> {
        self.taken.lock().iter().map(|(at, notice)| format!("{}@{at}", name(notice))).collect()
    }

    /// The incident in each notice that has one.
    pub fn incidents(&self) -> Vec<Incident> {
        self.notices().iter().filter_map(|notice| notice.topic.incident().cloned()).collect()
    }
}

pub fn name(notice: &Notice) -> String {
    serde_json::to_value(notice).unwrap()["topic"].as_str().unwrap().to_owned()
}

#[async_trait]
impl Notifier for Chat {
    async fn send(&self, notice: &Notice) -> Result<Duration, Undelivered> {
        let now = between(start_time(), self.clock.now()).as_secs();
        self.tries.lock().push(now);
        let act = self.script.lock().pop_front().unwrap_or_else(|| self.always.lock().clone());
        match act {
            Act::Take { pause } => {
                self.taken.lock().push((now, notice.clone()));
                Ok(Duration::from_secs(pause))
            }
            Act::Linger(time) => {
                self.taken.lock().push((now, notice.clone()));
                tokio::time::sleep(time).await;
                Ok(Duration::ZERO)
            }
            Act::Fail(why) => Err(why),
            Act::Hang => pending().await,
            Act::Panic => panic!("a notifier's bug"),
        }
    }
}

/// A store that can also hang.
#[derive(Default)]
pub struct Disk {
    pub rows: Arc<MemoryStore>,
    pub hung: AtomicBool,
    /// How many of the next claims take effect, and are reported to have failed.
    pub unanswered_claims: Mutex<u32>,
    /// The database's clock, if it is shared.
    pub shared_clock: Option<Clock>,
}

impl Disk {
    async fn reach(&self) -> &MemoryStore {
        if self.hung.load(Ordering::Relaxed) { pending().await } else { &self.rows }
    }
}

#[async_trait]
impl Store for Disk {
    async fn claim(&self, claim: Claim) -> Result<Claimed, StoreError> {
        let claimed = self.reach().await.claim(claim).await;
        let mut unanswered = self.unanswered_claims.lock();
        let Some(fewer) = unanswered.checked_sub(1) else { return claimed };
        *unanswered = fewer;
        Err(StoreError("the connection closed".to_owned()))
    }

    async fn put(&self, rows: Vec<Row>) -> Result<(), StoreError> {
        self.reach().await.put(rows).await
    }

    async fn swap(&self, swaps: Vec<Swap>) -> Result<Vec<Row>, StoreError> {
        self.reach().await.swap(swaps).await
    }

    async fn list(&self, kind: &str, query: Query) -> Result<Vec<Row>, StoreError> {
        self.reach().await.list(kind, query).await
    }

    async fn prune(&self, before: Timestamp) -> Result<u64, StoreError> {
        self.reach().await.prune(before).await
    }

    async fn kinds(&self) -> Result<Vec<String>, StoreError> {
        self.reach().await.kinds().await
    }

    async fn now(&self) -> Result<Option<Timestamp>, StoreError> {
        Ok(self.shared_clock.as_ref().map(Clock::now))
    }

    fn is_shared(&self) -> bool {
        self.shared_clock.is_some()
    }
}

/// Keeps every request, and answers each with a 500.
#[derive(Default)]
pub struct Network(pub Mutex<Vec<Request>>);

#[async_trait]
impl Transport for Network {
    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        self.0.lock().push(request);
        Ok(Verbatim::new(StatusCode::INTERNAL_SERVER_ERROR, "text/plain", "").into())
    }

    async fn connect(&self, _: &str) -> Result<Box<dyn Stream>, Fault> {
        Err(Fault::not_sent(Cause::Unreachable, "alerts open no raw connection"))
    }
}
