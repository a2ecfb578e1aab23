//! What saves time on a long link: compressed replies, warm connections, and room for a burst.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use http::{StatusCode, Uri};
use mamori_core::config::Section;
use mamori_core::settings::{BrokerSettings, Defaults};
use mamori_core::trading::Journal;
use mamori_core::transport::{Reply, Request, Stream, Transport, Verbatim};
use mamori_core::{Broker, Clock, Context, Fault, OrderRequest, async_trait};
use mamori_testkit::{Simulation, SimulatorPlugin};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::rig::{Rig, SECOND, hold};

const BARS: &str = "/v2/stocks/bars?symbols=AAPL&timeframe=1Min";
const KLINES: &str = "/public/v1/klines?symbol=BTC&interval=1min&date=20270113";
const HISTORY: [(&str, &str); 3] = [("alpaca", BARS), ("gmo-crypto", KLINES), ("gmo-fx", KLINES)];

/// A simulator behind a server that compresses, and whose connections want a read every 15 s.
struct Edge {
    simulation: Simulation,
    /// The next reply, in place of the simulator's.
    canned: Mutex<Option<Reply>>,
    /// The `Accept-Encoding` of the last request.
    asked: Mutex<Option<String>>,
    wants_reads: AtomicBool,
}

#[async_trait]
impl Transport for Edge {
    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        let asked = request.headers().get("accept-encoding").map(|it| it.to_str().unwrap().into());
        self.asked.lock().clone_from(&asked);
        if let Some(reply) = self.canned.lock().take() {
            return Ok(reply);
        }
        let reply = self.simulation.send(request).await?.whole().await?;
        Ok(if asked.is_some() { compressed(reply.status, &reply.body) } else { reply }.into())
    }

    async fn connect(&self, address: &str) -> Result<Box<dyn Stream>, Fault> {
        self.simulation.connect(address).await
    }

    async fn until_keep_alive(&self, _: &Uri) -> bool {
        sleep(15 * SECOND).await;
        self.wants_reads.load(Ordering::Relaxed)
    }
}

fn compressed(status: StatusCode, body: &[u8]) -> Verbatim {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body).unwrap();
    let mut reply = Verbatim::new(status, "application/json", encoder.finish().unwrap());
    reply.headers.insert("content-encoding", "gzip".parse().unwrap());
    reply
}

async fn start(kind: &str, settings: &str, wants_reads: bool) -> (Broker, Arc<Edge>) {
    let plugin = SimulatorPlugin::find(kind).unwrap();
    let clock = Clock::starting_at(plugin.trading_time);
    let edge = Arc::new(Edge {
        simulation: plugin.start(clock.clone()),
        canned: Mutex::default(),
        asked: Mutex::default(),
        wants_reads: wants_reads.into(),
    });
    let context = Context::simulated(edge.clone(), clock, 1);
    let mut section = Section::from_toml(settings).unwrap();
    let broker = Broker::builder(kind, plugin.adapter("127.0.0.1:1", &context).unwrap(), &context)
        .settings(BrokerSettings::take(&mut section, &Defaults::default()).unwrap())
        .journal(Journal::in_memory())
        .start()
        .await;
    sleep(5 * SECOND).await;
    (broker, edge)
}

async fn call(broker: &Broker, method: &str, target: &str, accepts: &str) -> Verbatim {
    let request = http::Request::builder()
        .method(method)
        .uri(target)
        .header("accept-encoding", accepts)
        .header("apca-api-key-id", "PKSIMULATED0000000000")
        .header("apca-api-secret-key", "simulated-alpaca-secret");
    let reply = broker.answer(request.body(Default::default()).unwrap()).await.reply;
    reply.whole().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_compressed_page_reaches_the_bot_as_it_came() {
    let rows: Vec<_> = (0..60_000_u64).map(|n| (n * n * 7919 % 1_000_003).to_string()).collect();
    let page = format!(r#"{{"status":0,"data":[{}]}}"#, rows.join(","));
    for (kind, target) in HISTORY {
        let (broker, edge) = start(kind, "", false).await;
        let sent = compressed(StatusCode::OK, page.as_bytes());
        let mut start = sent.clone();
        let rest = stream::iter([Ok(start.body.split_off(64 << 10))]).boxed();
        for reply in [sent.clone().into(), Reply { start, rest: Some(rest) }] {
            *edge.canned.lock() = Some(reply);
            assert_eq!(call(&broker, "GET", target, "deflate, GZIP;q=0.5").await, sent, "{kind}");
            assert_eq!(edge.asked.lock().as_deref(), Some("gzip"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_compressed_reply_is_judged_like_any_other() {
    let mut cut_short = compressed(StatusCode::OK, br#"{"status":0,"data":[]}"#);
    cut_short.body.truncate(cut_short.body.len() - 4);
    let not_json = compressed(StatusCode::OK, b"<html>Back soon</html>");
    let expands_without_end = compressed(StatusCode::OK, &vec![0; 20 << 20]);
    for (kind, target) in HISTORY {
        for bad in [&cut_short, &not_json, &expands_without_end] {
            let (broker, edge) = start(kind, "", false).await;
            *edge.canned.lock() = Some(bad.clone().into());
            let reply = call(&broker, "GET", target, "gzip").await;
            assert_eq!(reply.header("x-mamori-outcome"), Some("failed"), "{kind}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_compressed_error_reaches_the_bot_in_the_brokers_words() {
    let (broker, _) = start("alpaca", "", false).await;
    let plain = call(&broker, "GET", "/v2/positions/AAPL", "identity").await;
    let reply = call(&broker, "GET", "/v2/positions/AAPL", "gzip").await;
    assert_eq!((reply.status, &reply.body), (StatusCode::NOT_FOUND, &plain.body));
    assert_eq!(reply.header("content-encoding"), None);
}

#[tokio::test(start_paused = true)]
async fn compressed_positions_are_learnt_from() {
    let (broker, edge) = start("alpaca", "", false).await;
    hold(&edge.simulation, "AAPL", 10);
    let listed = call(&broker, "GET", "/v2/positions", "gzip").await;
    assert_eq!(listed.header("content-encoding"), Some("gzip"));
    let reads = edge.simulation.counts().endpoints["positions"];
    sleep(20 * SECOND).await;
    assert_eq!(broker.holdings().unwrap().positions.len(), 1);
    assert_eq!(edge.simulation.counts().endpoints["positions"], reads);
}

#[tokio::test(start_paused = true)]
async fn only_a_read_whose_caller_accepts_gzip_asks_for_it() {
    let (broker, edge) = start("alpaca", "", false).await;
    for (method, accepts) in [("GET", "br"), ("GET", "gzip;q=0"), ("GET", ""), ("DELETE", "gzip")] {
        *edge.asked.lock() = Some("nothing was sent".to_owned());
        call(&broker, method, "/v2/orders", accepts).await;
        assert_eq!(*edge.asked.lock(), None, "{method} {accepts}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_host_is_kept_warm_with_one_read_unless_probes_are_off() {
    let off = "[breaker]\nprobe_every = 'off'";
    for (kind, settings, hosts) in
        [("alpaca", "", 2), ("gmo-crypto", "", 1), ("gmo-fx", "", 1), ("alpaca", off, 0)]
    {
        let mut calls = Vec::new();
        for wants_reads in [false, true] {
            let (_broker, edge) = start(kind, settings, wants_reads).await;
            sleep(Duration::from_secs(600)).await;
            calls.push(edge.simulation.counts().calls);
        }
        assert_eq!(calls[1] - calls[0], 40 * hosts, "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_entries_is_at_the_broker_all_at_once() {
    let rig = Rig::new("alpaca").await;
    let (since, entry) = (rig.simulation.now(), rig.entry());
    let order = async |number: usize| {
        let entry = OrderRequest { quantity: 1.into(), ..entry.clone() };
        rig.service(&format!("bot-{number}")).order(&entry).await.unwrap()
    };
    join_all((0..150).map(order)).await;
    assert_eq!(rig.arrivals("place", since), [SECOND / 20; 150]);
}
