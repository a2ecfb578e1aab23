//! A guard in front of the fake, and words to tell stories with.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

pub use mamori_core::adapter::*;
use mamori_core::config::Section;
use mamori_core::event::{Event, Harm, Observer, Trouble};
use mamori_core::notice::Topic;
pub use mamori_core::policy::*;
pub use mamori_core::settings::*;
pub use mamori_core::status::*;
use mamori_core::store::{MemoryStore, Store};
pub use mamori_core::trading::*;
use mamori_core::transport::Network;
pub use mamori_core::*;
use parking_lot::{Mutex, MutexGuard};

pub use crate::fake::{Fake, Fate, State};

pub const ANYONE: &Caller = &Caller { service: None, key: None };
pub const NO_PROBES: &str = "breaker.probe_every = 'off'\n";

pub async fn wait(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

/// Gives up on a call after `seconds`, as a bot with a timeout does.
pub async fn hang_up_after<T>(seconds: u64, call: impl Future<Output = T>) {
    assert!(
        tokio::time::timeout(Duration::from_secs(seconds), call).await.is_err(),
        "it was answered"
    );
}

pub fn buy(quantity: i32) -> OrderRequest {
    OrderRequest::market(Effect::Open, Side::Buy, "ACME", quantity)
}

pub fn sell(quantity: i32) -> OrderRequest {
    OrderRequest::market(Effect::Close, Side::Sell, "ACME", quantity)
}

/// The order under a client id that the bot chose.
pub fn with_id(id: &str, mut order: OrderRequest) -> OrderRequest {
    order.options.insert("id".into(), id.into());
    order
}

pub fn keyed(key: &str) -> Caller {
    Caller::default().with_key(key)
}

pub fn server_error() -> Fault {
    Fault::maybe_accepted(Cause::ServerError, "503")
}

pub fn hang() -> Fault {
    Fault::maybe_accepted(Cause::Timeout, "")
}

/// A result in a word, to compare.
pub fn told(result: Result<Accepted, CallError>) -> String {
    match result {
        Ok(accepted) => {
            format!("{:?} {}", accepted.outcome, accepted.receipt.order_id.unwrap_or_default())
        }
        Err(CallError::Refused(refusal)) => first_word(&refusal),
        Err(CallError::Failed(fault)) => first_word(&fault.cause),
        Err(other) => first_word(&other),
    }
}

fn first_word<T: std::fmt::Debug>(value: &T) -> String {
    format!("{value:?}").chars().take_while(|c| c.is_alphabetic()).collect()
}

/// The sorts of broker.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sort {
    /// Nets positions, refuses a repeated client id, has a reduce-only flag.
    Careful,
    /// Orders say whether they open or close; no client ids.
    Explicit,
    /// Nets positions, takes a client id twice, has no flag.
    Lax,
}

impl Sort {
    pub const ALL: [Self; 3] = [Self::Careful, Self::Explicit, Self::Lax];

    pub fn fake(self) -> Fake {
        let capabilities = Capabilities {
            nets_positions: self != Self::Explicit,
            refuses_repeated_id: self == Self::Careful,
            reduce_only: self == Self::Careful,
            order_timeout: Duration::from_secs(60),
            ..Default::default()
        };
        Fake { capabilities, client_ids: self != Self::Explicit, state: Mutex::default() }
    }
}

#[derive(Default)]
pub struct Heard {
    pub topics: Mutex<Vec<Topic>>,
    pub harms: Mutex<Vec<Harm>>,
    pub placed: Mutex<usize>,
    /// The present trouble, or else whether the recovery was untested.
    pub health: Mutex<Option<Result<bool, Trouble>>>,
}

impl Observer for Heard {
    fn observe(&self, event: Event<'_>) {
        match event {
            Event::Tell(Topic::OrderPlaced { .. }) => *self.placed.lock() += 1,
            Event::Affected { harm, .. } => self.harms.lock().push(harm),
            Event::Tell(topic) => self.topics.lock().push(topic),
            Event::Troubled { trouble, .. } => *self.health.lock() = Some(Err(trouble.clone())),
            Event::Healthy { untested, .. } => *self.health.lock() = Some(Ok(untested)),
            _ => {}
        }
    }
}

struct Usual;

impl Policy for Usual {
    fn judge(&self, fault: &Fault, case: &Case) -> Option<Verdict> {
        match fault.cause {
            Cause::BadCredentials | Cause::Forbidden => Some(Verdict::PERMANENT),
            Cause::Maintenance | Cause::StaleData => Some(Verdict::SEMI_PERSISTENT),
            _ if fault.is_rejection() => None,
            Cause::Unrecognised => panic!("a bug in the policy"),
            _ if case.lasted > case.open_for => Some(Verdict::SEMI_PERSISTENT),
            Cause::RateLimited => Some(Verdict::THROTTLED),
            _ => Some(Verdict::TRANSIENT),
        }
    }
}

pub struct Rig {
    pub broker: Broker,
    pub fake: Arc<Fake>,
    pub memory: Arc<MemoryStore>,
    pub heard: Arc<Heard>,
    pub context: Context,
    pub settings: BrokerSettings,
}

impl Deref for Rig {
    type Target = Broker;

    fn deref(&self) -> &Broker {
        &self.broker
    }
}

impl Rig {
    pub async fn new(sort: Sort, settings: &str) -> Self {
        Self::with("us", sort.fake(), settings).await
    }

    /// With ten held, and the first health check done.
    pub async fn holding_ten(sort: Sort, settings: &str) -> Self {
        let mut fake = sort.fake();
        fake.state.get_mut().held.insert("ACME".into(), 10.into());
        Self::with("us", fake, settings).await
    }

    pub async fn with(name: &str, fake: Fake, settings: &str) -> Self {
        let mut section = Section::from_toml(settings).unwrap();
        let settings = BrokerSettings::take(&mut section, &Defaults::default()).unwrap();
        section.finish().unwrap();
        let monday = Clock::starting_at("2027-01-04T15:00:00Z".parse().unwrap());
        let context = Context::simulated(Arc::new(Network::default()), monday, 7);
        let (fake, memory, heard) =
            (Arc::new(fake), Arc::<MemoryStore>::default(), Arc::<Heard>::default());
        let journal = Journal::new(memory.clone(), heard.clone());
        let broker = start(name, &fake, &context, &settings, journal, &heard).await;
        wait(1).await;
        fake.state.lock().calls.clear();
        Self { broker, fake, memory, heard, context, settings }
    }

    /// Another daemon in front of the same broker.
    pub async fn daemon(&self, name: &str, store: Arc<dyn Store>) -> Broker {
        let journal = Journal::new(store, self.heard.clone()).named(name);
        start("us", &self.fake, &self.context, &self.settings, journal, &self.heard).await
    }

    pub async fn crash_and_restart(&mut self) {
        self.broker.stop();
        self.broker = self.daemon("local", self.memory.clone()).await;
    }

    pub fn at_broker(&self) -> MutexGuard<'_, State> {
        self.fake.state.lock()
    }

    pub fn next_write(&self, fate: Fate) {
        self.at_broker().fates.push_back(fate);
    }

    pub fn fail(&self, calls: &[&str], fault: Fault) {
        self.at_broker().faults.extend(calls.iter().map(|&call| (call.to_owned(), fault.clone())));
    }

    pub fn mend(&self) {
        self.at_broker().faults.clear();
    }

    pub async fn take_market_data_down(&self) {
        self.fail(&["quote", "probe quotes"], server_error());
        while self.status().entries == Entries::Allowed {
            self.quote(ANYONE, "ACME").await.unwrap_err();
        }
        wait(1).await;
    }

    /// Every try of `order` fails before it arrives, and its caller is told "unknown".
    pub async fn lose_every_try(&self, caller: Caller, order: OrderRequest) {
        self.fail(&["place"], server_error());
        assert_eq!(self.send_as(caller, order).await, "Unknown");
        self.at_broker().faults.remove("place");
    }

    pub async fn send(&self, order: OrderRequest) -> String {
        told(self.place(ANYONE, order).await)
    }

    pub async fn send_as(&self, caller: Caller, order: OrderRequest) -> String {
        told(self.place(&caller, order).await)
    }

    /// Makes a write that the fake never sees, and that gets this reply.
    pub async fn send_native(&self, intent: Intent, reply: Result<Receipt, Fault>) -> String {
        let send = move |_| std::future::ready(reply.clone());
        told(self.write(ANYONE, Endpoints::default().place, intent, send).await)
    }

    pub fn received(&self, prefix: &str) -> usize {
        self.at_broker().calls.iter().filter(|(name, _)| name.starts_with(prefix)).count()
    }

    pub fn booked(&self) -> usize {
        self.at_broker().orders.len()
    }

    pub fn held(&self) -> i64 {
        self.at_broker().held.get("ACME").copied().unwrap_or_default().try_into().unwrap()
    }

    pub fn trouble(&self) -> Option<Trouble> {
        self.heard.health.lock().clone()?.err()
    }

    /// The notices since the last look, each in a word.
    pub fn notices(&self) -> Vec<String> {
        let word = |topic| match topic {
            Topic::OrderResolved { resolution, .. } => first_word(&resolution),
            other => first_word(&other),
        };
        self.heard.topics.lock().drain(..).map(word).collect()
    }
}

async fn start(
    name: &str,
    fake: &Arc<Fake>,
    context: &Context,
    settings: &BrokerSettings,
    journal: Journal,
    heard: &Arc<Heard>,
) -> Broker {
    Broker::builder(name, Adapter { api: fake.clone(), drop_in: None }, context)
        .settings(settings.clone())
        .policies(Policies(vec![Arc::new(Usual)]))
        .journal(journal)
        .observer(heard.clone())
        .start()
        .await
}
