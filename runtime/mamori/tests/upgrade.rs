//! Today's daemon on what release 0.1.0 stored, seen through its API and at the brokers.
//!
//! The fixtures were written by that release's binary, against its simulators, and end with a
//! `kill -9`. Each key names the case that its order stands for. `checks/test_postgres.py` runs the
//! ignored tests, each on a database that it has restored from the dump.
#![allow(clippy::unwrap_used, clippy::panic)]

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mamori::store::{Query, Row, Store};
use mamori::transport::{Network, Transport};
use mamori::{Clock, Config, Context, Daemon, Effect, OrderRequest, Plan, Side};
use mamori_store::StateDir;
use mamori_testkit::{InProcessNetwork, Line, Simulation, SimulatorPlugin, Webhook};
use serde_json::{Value, json};
use tempfile::TempDir;

const SQLITE: &[u8] = include_bytes!("../../store/tests/fixtures/version-1.db");
/// With the machine's name, it makes this the daemon that wrote the rows.
const TOKEN: &str = "0000000000000000000000000000000000000000000000000000000000000000";
/// A few seconds after the last row of either fixture.
const RESTARTED_AT: &str = "2027-01-02T14:12:30Z";
const BROKERS: [(&str, &str, &str); 4] = [
    ("us", "alpaca", ""),
    ("daily", "alpaca", "orders.once_per_day = true"),
    ("halted", "alpaca", ""),
    ("jp", "kabustation", ""),
];
/// The simulators are in this process, so these addresses name no socket.
const CONFIG: &str = "
    listen = '127.0.0.1:0'
    machine = 'home'
    timezone = 'UTC'
    orders = { lapse_after = '1h', replay_for = '1h', send_within = '1m' }
    notifiers.ops = { kind = 'webhook', url = 'http://127.0.0.1:9/hook' }
    jobs.report = { command = ['true'], cron = '0 9 1 6 *' }
    jobs.broken = { command = ['false'], cron = '0 9 1 6 *' }
    jobs.long = { command = ['sleep', '20'], cron = '0 9 1 6 *' }
";
/// No simulator had given out more order ids than this.
const SPENT_IDS: u64 = 20;
/// The state of the last order under each key, at both `us` and `jp`.
const STATES: [(&str, &str, Option<&str>); 14] = [
    ("answered", "accepted", Some("reply")),
    ("exit", "accepted", Some("reply")),
    ("resting", "accepted", Some("reply")),
    ("gone", "accepted", Some("reply")),
    ("succeeded", "accepted", Some("reply")),
    ("found", "accepted", Some("search")),
    ("by-hand", "accepted", Some("hand")),
    ("rejected", "rejected", None),
    ("failed", "failed", None),
    ("refused", "refused", None),
    ("lapsed", "lapsed", None),
    ("not-placed", "not-placed", None),
    ("unknown", "unknown", None),
    ("sending", "unknown", None),
];

struct Upgraded {
    daemon: Daemon,
    /// The rows as they were before it started, by kind.
    before: BTreeMap<String, Vec<Row>>,
    brokers: BTreeMap<&'static str, Simulation>,
    chat: Webhook,
    clock: Clock,
    _folder: TempDir,
}

fn body(row: &Row) -> Value {
    serde_json::from_str(&row.body).unwrap_or_default()
}

async fn rows_by_kind(store: &dyn Store) -> BTreeMap<String, Vec<Row>> {
    let mut rows = BTreeMap::new();
    for kind in store.kinds().await.unwrap() {
        rows.insert(kind.clone(), store.list(&kind, Query::default()).await.unwrap());
    }
    rows
}

/// The store works in real time, so the clock cannot be paused.
async fn until(what: &str, condition: impl AsyncFn() -> bool) {
    let poll = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let ended = tokio::time::timeout(Duration::from_secs(120), poll).await;
    ended.unwrap_or_else(|_| panic!("gave up waiting for {what}"));
}

impl Upgraded {
    /// Starts on `store`, after cutting short the body of the order with the key `garbled`.
    async fn start(store: &str, garbled: Option<&str>) -> Self {
        let folder = TempDir::new().unwrap();
        let state = folder.path().join("state");
        std::fs::create_dir(&state).unwrap();
        std::fs::write(state.join("token"), TOKEN).unwrap();
        std::fs::write(StateDir::database(&state), SQLITE).unwrap();

        let clock = Clock::starting_at(RESTARTED_AT.parse::<Timestamp>().unwrap());
        let (network, chat) = (InProcessNetwork::default(), Webhook::new(clock.clone()));
        network.plug("127.0.0.1:9", chat.simulation.clone());
        let (mut config, mut brokers) = (format!("store = '{store}'{CONFIG}"), BTreeMap::new());
        for (port, (name, kind, more)) in (1..).zip(BROKERS) {
            let (plugin, address) =
                (SimulatorPlugin::find(kind).unwrap(), format!("127.0.0.1:{port}"));
            let simulation = plugin.start(clock.clone());
            network.plug(&address, simulation.clone());
            brokers.insert(name, simulation);
            let section = plugin.section(&address);
            writeln!(config, "[brokers.{name}]\nmaintenance = []\n{more}\n{section}").unwrap();
        }
        let file = folder.path().join("mamori.toml");
        std::fs::write(&file, config).unwrap();

        let state = StateDir::open(state).unwrap();
        let context = Context::simulated(Arc::new(network), clock.clone(), 1);
        let context = Context { local_secret: state.token().clone(), ..context };
        let plan = Plan::new(&Config::load(file).unwrap(), context).unwrap();
        let store = mamori_store::open(&plan.store);
        if let Some(key) = garbled {
            let orders = store.list("order", Query::default()).await.unwrap();
            let mut row = orders.into_iter().find(|row| body(row)["key"] == key).unwrap();
            row.body.truncate(100);
            store.put(vec![row]).await.unwrap();
        }
        let before = rows_by_kind(&*store).await;
        drop(store);
        let daemon = Daemon::start(plan, state).await.unwrap();
        Self { daemon, before, brokers, chat, clock, _folder: folder }
    }

    async fn call(&self, request: http::request::Builder, path: &str, body: String) -> Value {
        let request = request
            .uri(format!("http://{}{path}", self.daemon.address))
            .header("Authorization", format!("Bearer {TOKEN}"))
            .header("X-Mamori-Service", "trend");
        let reply = Network::default().send(request.body(body.into()).unwrap()).await.unwrap();
        reply.whole().await.unwrap().parse().unwrap()
    }

    async fn get(&self, path: &str) -> Value {
        self.call(http::Request::builder(), path, String::new()).await
    }

    async fn list(&self, path: &str) -> Vec<Value> {
        let list = self.get(path).await;
        list.as_array().unwrap_or_else(|| panic!("{path}: {list}")).clone()
    }

    async fn buy(&self, broker: &str, key: &str, symbol: &str, quantity: u32) -> Value {
        let order = json!({
            "symbol": symbol, "side": "buy", "effect": "open", "type": "market",
            "quantity": quantity.to_string(),
        });
        let request = http::Request::builder().method("POST").header("Idempotency-Key", key);
        self.call(request, &format!("/v1/brokers/{broker}/orders"), order.to_string()).await
    }

    /// The last order under this key, as the release stored it.
    fn stored(&self, key: &str) -> &Row {
        self.before["order"].iter().find(|row| body(row)["key"] == key).unwrap()
    }

    fn writes(&self) -> u64 {
        self.brokers.values().map(|broker| broker.counts().writes).sum()
    }

    /// Every readable order is listed, in pages of any size, and says what it said before.
    async fn assert_orders_are_listed(&self) {
        let readable = || self.before["order"].iter().map(body).filter(Value::is_object);
        let listed = self.list("/v1/journal?limit=1000").await;
        assert_eq!(listed.len(), readable().count());
        for (entry, stored) in listed.iter().zip(readable()) {
            for field in ["id", "broker", "service", "key", "exit", "at"] {
                assert_eq!(entry[field], stored[field], "{field} of {entry}");
            }
            for field in ["action", "symbol", "side", "quantity"] {
                assert_eq!(entry[field], stored["intent"][field], "{field} of {entry}");
            }
            if stored["state"]["accepted"].is_object() {
                assert_eq!(entry["state"], "accepted", "{entry}");
            }
        }
        let at_us: Vec<_> = listed.into_iter().filter(|entry| entry["broker"] == "us").collect();
        for limit in 1..=at_us.len() {
            let page = self.list(&format!("/v1/journal?broker=us&limit={limit}")).await;
            let ids =
                |entries: &[Value]| Value::from_iter(entries.iter().map(|one| one["id"].clone()));
            assert_eq!(ids(&page), ids(&at_us[..limit]));
        }
    }

    async fn assert_states_are_kept(&self) {
        for broker in ["us", "jp"] {
            for (case, state, known_by) in STATES {
                let id = &self.stored(&format!("{broker}-{case}")).index.id;
                let entry = self.get(&format!("/v1/journal/{id}")).await;
                let found = (entry["state"].as_str(), entry["known_by"].as_str());
                assert_eq!(found, (Some(state), known_by), "{entry}");
            }
        }
    }

    async fn assert_incidents_and_runs_are_listed(&self) {
        let incidents = self.list("/v1/incidents?limit=1000").await;
        for row in &self.before["incident"] {
            assert!(incidents.iter().any(|one| one["id"] == *row.index.id), "{}", row.body);
        }
        let jobs = self.get("/v1/jobs").await.to_string();
        for result in ["succeeded", "failed", "interrupted"] {
            assert!(jobs.contains(result), "no run is {result} in {jobs}");
        }
    }

    async fn assert_keys_are_replayed(&self) {
        for (broker, case, symbol, quantity) in [
            ("us", "answered", "AAPL", 10),
            ("us", "found", "AAPL", 10),
            ("us", "succeeded", "MSFT", 10),
            ("us", "gone", "MSFT", 20),
            ("jp", "answered", "7203", 100),
            ("jp", "gone", "6758", 200),
            ("daily", "other", "MSFT", 10),
        ] {
            let key = format!("{broker}-{case}");
            let reply = self.buy(broker, &key, symbol, quantity).await;
            assert_eq!(reply["outcome"], "replayed", "{key}: {reply}");
            assert_eq!(reply["id"].as_str(), self.stored(&key).index.reference.as_deref());
        }
        assert_eq!(self.buy("us", "us-answered", "AAPL", 11).await["status"], 409);
    }

    async fn assert_entries_are_still_blocked(&self) {
        let id = |key| self.stored(key).index.id.as_str();
        for (broker, symbol, quantity, reason) in [
            ("us", "AAPL", 50, id("us-unknown")),
            ("us", "SPY", 50, id("us-sending")),
            ("jp", "7203", 500, id("jp-unknown")),
            ("jp", "1304", 500, id("jp-sending")),
            ("daily", "MSFT", 50, "once_per_day"),
            ("daily", "SPY", 50, "once_per_day"),
            ("halted", "AAPL", 50, "決算 week"),
        ] {
            let reply = self.buy(broker, &format!("new-{symbol}"), symbol, quantity).await;
            assert_eq!(reply["outcome"], "refused", "{broker} {symbol}: {reply}");
            assert!(reply["detail"].as_str().unwrap().contains(reason), "{reason}: {reply}");
        }
    }

    /// The brokers come to list the orders: one is known by its client id, and one by its terms.
    async fn assert_unknown_orders_are_found(&self) {
        for (broker, kind, symbol, quantity, other) in
            [("us", "alpaca", "AAPL", 10, "ETHUSD"), ("jp", "kabustation", "7203", 100, "1400")]
        {
            let id = &self.stored(&format!("{broker}-unknown")).index.id;
            let transport = Arc::new(self.brokers[broker].clone());
            let line = Line { transport, address: "127.0.0.1:1".into(), clock: self.clock.clone() };
            let order = OrderRequest::market(Effect::Open, Side::Buy, symbol, quantity);
            let mut bot = (SimulatorPlugin::find(kind).unwrap().bot)(line);
            // A new simulator counts from 1, and those ids are in the journal already.
            let _ = self.brokers[broker].control("rate-limits", &false.into());
            for _ in 0..SPENT_IDS {
                bot.order(&OrderRequest::market(Effect::Open, Side::Buy, other, quantity))
                    .await
                    .unwrap();
            }
            let order_id = bot.order_as(&order, id).await.unwrap();

            let entry = async || self.get(&format!("/v1/journal/{id}")).await;
            until("the search", async || entry().await["known_by"] == "search").await;
            assert_eq!(entry().await["order_id"], order_id);
        }
    }

    async fn assert_unsent_notices_are_delivered(&self) {
        let unsent = self.before["notice"].iter().filter(|row| row.index.open).map(body);
        let about_orders: Vec<_> =
            unsent.filter(|row| row["notice"]["order"].is_object()).collect();
        assert_eq!(about_orders.len(), 2);
        for row in about_orders {
            let id = row["notice"]["id"].as_str().unwrap();
            until(id, async || self.chat.posts().iter().any(|post| post.body.contains(id))).await;
        }
    }
}

async fn it_opens_whole(store: &str) {
    let upgraded = Upgraded::start(store, None).await;
    upgraded.assert_orders_are_listed().await;
    upgraded.assert_states_are_kept().await;
    upgraded.assert_incidents_and_runs_are_listed().await;
    upgraded.assert_unsent_notices_are_delivered().await;
    upgraded.assert_keys_are_replayed().await;
    upgraded.assert_entries_are_still_blocked().await;
    assert_eq!(upgraded.writes(), 0);
    upgraded.assert_unknown_orders_are_found().await;
    assert_eq!(upgraded.writes(), 2 * (SPENT_IDS + 1), "only the bots themselves wrote");
}

async fn a_garbled_order_stops_nothing_else(store: &str) {
    let upgraded = Upgraded::start(store, Some("us-gone")).await;
    upgraded.assert_orders_are_listed().await;
    upgraded.assert_entries_are_still_blocked().await;
    assert_eq!(upgraded.get("/healthz").await["status"], "ok");
    assert_ne!(upgraded.buy("us", "us-gone", "MSFT", 20).await["outcome"], "answered");
    assert_eq!(upgraded.writes(), 0, "its key is still spent");

    assert_eq!(upgraded.buy("us", "fresh", "MSFT", 1).await["outcome"], "answered");
    assert_eq!(upgraded.brokers["us"].venue(|venue| venue.position("MSFT")), 1.into());
}

#[tokio::test]
async fn sqlite_opens_whole() {
    it_opens_whole("sqlite").await;
}

#[tokio::test]
async fn sqlite_with_a_garbled_order() {
    a_garbled_order_stops_nothing_else("sqlite").await;
}

fn restored_database() -> String {
    std::env::var("MAMORI_TEST_POSTGRES").unwrap()
}

#[tokio::test]
#[ignore = "needs a database that is restored from the dump"]
async fn postgres_opens_whole() {
    it_opens_whole(&restored_database()).await;
}

#[tokio::test]
#[ignore = "needs a database that is restored from the dump"]
async fn postgres_with_a_garbled_order() {
    a_garbled_order_stops_nothing_else(&restored_database()).await;
}
