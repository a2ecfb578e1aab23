//! A trader's PC: the app, mamori in front of it, and a chat channel.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use mamori_alerts::{AlertSettings, Alerts, Destination};
use mamori_broker_kabustation::simulator::PASSWORD;
use mamori_core::config::Section;
use mamori_core::notice::{Topic, Undelivered};
use mamori_core::policy::Policies;
use mamori_core::store::{MemoryStore, Store};
use mamori_core::trading::Journal;
use mamori_core::transport::{Reply, Request, Stream, Transport};
use mamori_core::*;
use mamori_testkit::{Simulation, SimulatorPlugin};
use parking_lot::Mutex;
use serde_json::{Value, json};
use {
    mamori_policy_permanent as _, mamori_policy_semi_persistent as _, mamori_policy_transient as _,
};

/// A Wednesday morning, with the market open.
pub const MORNING: &str = "01-13T09:30";

pub struct Rig {
    pub app: Simulation,
    pub broker: Broker,
    pub store: Arc<dyn Store>,
    pub tap: Arc<Tap>,
    alerts: Arc<Alerts>,
    context: Context,
    config: String,
}

/// Records what goes to the app and to the chat.
pub struct Tap {
    app: Simulation,
    pub requests: Mutex<Vec<Request>>,
    pub statuses: Mutex<Vec<u16>>,
    pub notices: Mutex<Vec<Notice>>,
}

#[async_trait]
impl Transport for Tap {
    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        self.requests.lock().push(request.clone());
        // Calls take time, so that those of different bots overlap.
        tokio::time::sleep(Duration::from_millis(5)).await;
        let reply = self.app.send(request).await?;
        self.statuses.lock().push(reply.start.status.as_u16());
        Ok(reply)
    }

    async fn connect(&self, address: &str) -> Result<Box<dyn Stream>, Fault> {
        self.app.connect(address).await
    }
}

#[async_trait]
impl Notifier for Tap {
    async fn send(&self, notice: &Notice) -> Result<Duration, Undelivered> {
        self.notices.lock().push(notice.clone());
        Ok(Duration::ZERO)
    }
}

impl Rig {
    pub async fn open() -> Self {
        Self::at(MORNING).await
    }

    /// `tokyo` is a time in 2027.
    pub async fn at(tokyo: &str) -> Self {
        Self::with(tokyo, &format!("password = '{PASSWORD}'")).await
    }

    pub async fn with(tokyo: &str, config: &str) -> Self {
        let clock = Clock::starting_at(moment(tokyo));
        let app = SimulatorPlugin::find("kabustation").unwrap().start(clock.clone());
        let (requests, statuses, notices) = Default::default();
        let tap = Arc::new(Tap { app: app.clone(), requests, statuses, notices });
        let context = Context::simulated(tap.clone(), clock, 1);
        let store: Arc<dyn Store> = Arc::new(MemoryStore::default());
        let config = format!("url = 'http://127.0.0.1:1'\n{config}");
        let (broker, alerts) = start(&config, &context, &store, &tap).await;
        Self { app, broker, store, tap, alerts, context, config }
    }

    pub async fn kill_and_restart(&mut self) {
        self.broker.stop();
        self.alerts.stop();
        (self.broker, self.alerts) =
            start(&self.config, &self.context, &self.store, &self.tap).await;
    }

    /// Stops the guard, and gives an adapter to call directly.
    pub fn unguarded(&self) -> Adapter {
        self.broker.stop();
        adapter(&self.config, &self.context)
    }

    /// A named bot that has fetched its token.
    pub async fn bot(&self, name: &str) -> Bot {
        let nameless = Bot { name: name.to_owned(), token: None };
        let issued = nameless.send(self, "POST token", json!({ "APIPassword": PASSWORD })).await;
        Bot { token: Some(issued.body["Token"].as_str().unwrap().to_owned()), ..nameless }
    }

    pub fn control(&self, name: &str) {
        self.app.control(name, &Value::Null).unwrap();
    }

    pub fn calls(&self, endpoint: &str) -> u64 {
        self.app.counts().of(endpoint)
    }

    pub fn placed(&self) -> u64 {
        self.app.venue(|venue| venue.placed())
    }

    pub fn hold(&self, symbol: &str, account: Option<&str>, quantity: i64) {
        let now = self.app.now();
        self.app.venue(|venue| venue.seed(now, symbol, account, quantity.into())).unwrap();
    }

    /// The body of the last order that went to the app.
    pub fn last_order(&self) -> Value {
        let requests = self.tap.requests.lock();
        let order = requests.iter().rfind(|request| request.uri().path().contains("sendorder"));
        serde_json::from_slice(order.unwrap().body()).unwrap()
    }

    /// The topics of the notices so far.
    pub fn told(&self) -> Vec<String> {
        let name = |topic: &Topic| json!(topic)["topic"].as_str().unwrap().to_owned();
        self.tap.notices.lock().iter().map(|notice| name(&notice.topic)).collect()
    }

    pub async fn until(&self, tokyo: &str) {
        tokio::time::sleep(clock::between(self.app.now(), moment(tokyo))).await;
    }

    /// Calls the app as a program that goes past mamori.
    pub async fn directly(&self, call: &str, token: Option<&str>, body: Value) -> Said {
        let mut request = request("", call, token, &body);
        request.headers_mut().insert("host", "localhost".try_into().unwrap());
        Said::from(self.app.send(request).await.unwrap())
    }

    pub async fn steal_token(&self) -> String {
        let issued = self.directly("POST token", None, json!({ "APIPassword": PASSWORD })).await;
        issued.body["Token"].as_str().unwrap().to_owned()
    }
}

async fn start(
    config: &str,
    context: &Context,
    store: &Arc<dyn Store>,
    tap: &Arc<Tap>,
) -> (Broker, Arc<Alerts>) {
    let chat = vec![Destination::new("chat", tap.clone())];
    let alerts =
        Alerts::start(AlertSettings::default(), chat, vec![], store.clone(), context).await;
    let policy =
        |kind| (PolicyPlugin::find(kind).unwrap().build)(&Section::default(), &Default::default());
    let policies = ["permanent", "semi-persistent", "transient"].map(|kind| policy(kind).unwrap());
    let broker = Broker::builder("jp", adapter(config, context), context)
        .policies(Policies(policies.into()))
        .journal(Journal::new(store.clone(), alerts.clone()))
        .observer(alerts.clone());
    (broker.start().await, alerts)
}

fn adapter(config: &str, context: &Context) -> Adapter {
    let build = BrokerPlugin::find("kabustation").unwrap().build;
    build(&Section::from_toml(config).unwrap(), context).unwrap()
}

fn moment(tokyo: &str) -> jiff::Timestamp {
    format!("2027-{tokyo}+09:00").parse().unwrap()
}

pub async fn seconds(count: u64) {
    tokio::time::sleep(Duration::from_secs(count)).await;
}

/// `call` is a method and a path after `/kabusapi/`.
pub fn request(prefix: &str, call: &str, token: Option<&str>, body: &Value) -> Request {
    let (method, path) = call.split_once(' ').unwrap();
    let mut request =
        Request::new(if body.is_null() { String::new() } else { body.to_string() }.into());
    *request.method_mut() = method.parse::<Method>().unwrap();
    *request.uri_mut() = format!("{prefix}/kabusapi/{path}").parse().unwrap();
    request.headers_mut().extend(
        token.map(|token| {
            ("x-api-key".parse::<http::HeaderName>().unwrap(), token.parse().unwrap())
        }),
    );
    request
}

/// A bot on the drop-in port. It never fetches a second token.
pub struct Bot {
    pub name: String,
    pub token: Option<String>,
}

impl Bot {
    pub async fn send(&self, rig: &Rig, call: &str, body: Value) -> Said {
        let request = request(&format!("/~{}", self.name), call, self.token.as_deref(), &body);
        Said::from(rig.broker.answer(request).await.reply)
    }

    pub async fn get(&self, rig: &Rig, path: &str) -> Said {
        self.send(rig, &format!("GET {path}"), Value::Null).await
    }

    pub async fn order(&self, rig: &Rig, order: Value) -> Said {
        self.send(rig, "POST sendorder", order).await
    }

    pub async fn list(&self, rig: &Rig, verb: &str, codes: impl IntoIterator<Item = u32>) -> Said {
        let symbol = |code: u32| json!({ "Symbol": code.to_string(), "Exchange": 1 });
        let symbols: Vec<_> = codes.into_iter().map(symbol).collect();
        self.send(rig, &format!("PUT {verb}"), json!({ "Symbols": symbols })).await
    }
}

/// A reply.
#[derive(Debug)]
pub struct Said {
    pub status: u16,
    pub outcome: Option<String>,
    pub body: Value,
}

impl Said {
    /// The status and the `Code`.
    pub fn error(&self) -> (u16, i64) {
        (self.status, self.body["Code"].as_i64().unwrap_or_default())
    }

    /// The body of a success.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        self.body
    }
}

impl From<Reply> for Said {
    fn from(Reply { start, .. }: Reply) -> Self {
        let outcome = start.header("x-mamori-outcome").map(str::to_owned);
        Self { status: start.status.as_u16(), outcome, body: start.parse().unwrap_or_default() }
    }
}

pub const NOT_PLACED: (u16, i64) = (403, 9000001);
pub const UNKNOWN: (u16, i64) = (500, 9000002);

/// A cash buy of 100 at the market.
pub fn buy(symbol: &str) -> Value {
    json!({
        "Symbol": symbol, "Exchange": 9, "SecurityType": 1, "Side": "2", "CashMargin": 1,
        "DelivType": 2, "FundType": "02", "AccountType": 4, "Qty": 100, "FrontOrderType": 10,
        "Price": 0, "ExpireDay": 0,
    })
}

pub fn sell(symbol: &str) -> Value {
    with(buy(symbol), json!({ "Side": "1", "DelivType": 0, "FundType": "  " }))
}

pub fn limit(order: Value, price: u32) -> Value {
    with(order, json!({ "FrontOrderType": 20, "Price": price }))
}

pub fn with(mut order: Value, changes: Value) -> Value {
    order.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    order
}
