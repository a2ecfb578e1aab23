//! What a trader feels: the same client through mamori and direct, to a broker that is far away.

mod client;
mod remote;
mod wire;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use mamori::{Clock, Effect, OrderRequest, Side};
use mamori_testkit::{Bot, Line, SimulatorPlugin};
use tokio::time::sleep;

use self::client::{Client, Server};
use self::remote::{Files, PAGE_SIZE, Remote};
use self::wire::Wire;
use crate::daemon::Daemon;
use crate::postgres;
use crate::process::{Process, fetch, find, output};
use crate::report::Target::{self, AtLeast, AtMost};
use crate::report::{heading, judge, row};
use crate::timing::Samples;
use crate::upstream::read;

/// The brokers that are reached over the internet, and the path of each one's history.
const BROKERS: [(&str, &str); 3] = [
    ("alpaca", "/v2/stocks/bars"),
    ("gmo-crypto", "/public/v1/klines"),
    ("gmo-fx", "/public/v1/klines"),
];
/// Each broker has this many daemons, so that the samples share one quiet time.
const SAMPLES: usize = 3;
const QUIET: Duration = Duration::from_secs(20);
/// Time for a daemon's first checks, or for its reads after an order.
const SETTLE: Duration = Duration::from_secs(2);
const BURST: usize = 150;
const SHARED_BURST: usize = 100;
const TO_POSTGRES: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
enum Way {
    Direct,
    Through,
}

/// A daemon in front of a remote broker, and a twin of that broker for the bots that go direct.
struct Rig {
    plugin: &'static SimulatorPlugin,
    history: &'static str,
    process: Option<Process>,
    daemon: Daemon,
    /// By [`Way`].
    remotes: [Remote; 2],
    /// By [`Way`]: a bot that keeps its connection.
    bots: [tokio::sync::Mutex<Box<dyn Bot>>; 2],
}

impl Rig {
    async fn start(
        binary: &Path,
        (kind, history): (&str, &'static str),
        files: &Files,
    ) -> Result<Self> {
        let plugin = SimulatorPlugin::find(kind)?;
        let remote = async || Remote::start(plugin, history, files).await;
        let remotes = [remote().await?, remote().await?];
        let mut daemon = Daemon::new(binary, &[("far", remotes[1].section())], "")?;
        daemon.environment.push(("SSL_CERT_FILE", files.path("certificate")));
        let servers = [remotes[0].trading.clone(), Server { address: daemon.ports[0], tls: None }];
        let bots = servers.map(|server| new_bot(plugin, &server).into());
        Ok(Self { plugin, history, process: Some(daemon.start().await?), daemon, remotes, bots })
    }

    async fn restart(&mut self) -> Result<()> {
        self.process = None;
        self.process = Some(self.daemon.start().await?);
        Ok(())
    }

    fn server(&self, way: Way) -> Server {
        match way {
            Way::Direct => self.remotes[0].trading.clone(),
            Way::Through => Server { address: self.daemon.ports[0], tls: None },
        }
    }

    fn order(&self, effect: Effect, side: Side) -> OrderRequest {
        OrderRequest::market(effect, side, self.plugin.symbol, self.plugin.quantity)
    }

    /// Times an order from the bot that keeps its connection.
    async fn kept_order(&self, way: Way, effect: Effect, side: Side) -> Result<f64> {
        let mut bot = self.bots[way as usize].lock().await;
        timed(bot.order(&self.order(effect, side))).await
    }

    /// Times an entry from a bot that has no connection yet.
    async fn first_order(&self, way: Way) -> Result<f64> {
        let mut bot = new_bot(self.plugin, &self.server(way));
        timed(bot.order(&self.order(Effect::Open, Side::Buy))).await
    }

    /// Times a page that follows another.
    async fn next_page(&self, way: Way) -> Result<f64> {
        let server = self.server(way);
        let client = Client::of(&server);
        let page = async || {
            let page = fetch(&*client, read(server.address, self.history)?).await?;
            ensure!(page.body.len() >= PAGE_SIZE, "the page of history is cut short");
            Ok(())
        };
        page().await?;
        timed(page()).await
    }

    /// Sends entries at once, each on a new connection. It gives the time until the last answer,
    /// and how many the broker has.
    async fn burst(&self, way: Way, count: usize) -> (f64, f64) {
        let simulation = &self.remotes[way as usize].simulation;
        let placed = || simulation.venue(|venue| venue.orders().count());
        let (before, began) = (placed(), Instant::now());
        let answers = join_all((0..count).map(|_| self.first_order(way))).await;
        let took = began.elapsed().as_secs_f64() * 1e3;
        if let Some(error) = answers.into_iter().find_map(Result::err) {
            eprintln!("{}: an order of the burst failed: {error}", self.plugin.kind);
        }
        (took, (placed() - before) as f64)
    }
}

fn new_bot(plugin: &SimulatorPlugin, server: &Server) -> Box<dyn Bot> {
    let (transport, address) = (Client::of(server), server.address.to_string());
    (plugin.bot)(Line { transport, address, clock: Clock::system() })
}

/// The milliseconds that a call takes, which must succeed.
async fn timed<T, E>(call: impl Future<Output = Result<T, E>>) -> Result<f64>
where
    anyhow::Error: From<E>,
{
    let began = Instant::now();
    call.await?;
    Ok(began.elapsed().as_secs_f64() * 1e3)
}

pub async fn run(binary: &Path) -> Result<()> {
    let (files, mut rigs) = (Files::new()?, Vec::new());
    for broker in BROKERS {
        for _ in 0..SAMPLES {
            rigs.push(Rig::start(binary, broker, &files).await?);
        }
    }
    sleep(SETTLE).await;
    let ways = rigs.iter().flat_map(|rig| [(rig, Way::Direct), (rig, Way::Through)]);
    let entries = ways.map(|(rig, way)| rig.kept_order(way, Effect::Open, Side::Buy));
    join_all(entries).await.into_iter().try_for_each(|entry| entry.map(drop))?;

    sleep(QUIET).await;
    let exit = async |rig: &Rig, way| rig.kept_order(way, Effect::Close, Side::Sell).await;
    compare("An exit after 20 s of quiet", &rigs, exit, AtMost(1.05)).await?;
    sleep(QUIET / 2).await;
    compare("The first order of a new process", &rigs, Rig::first_order, AtMost(0.4)).await?;
    compare("A 1 MB page of history", &rigs, Rig::next_page, AtMost(1.05)).await?;
    burst_on_a_slow_disk(&mut rigs, &files).await?;
    burst_on_a_far_database(&mut rigs).await
}

async fn compare(
    title: &str,
    rigs: &[Rig],
    measure: impl AsyncFn(&Rig, Way) -> Result<f64>,
    target: Target,
) -> Result<()> {
    heading(&format!("{title}, ms"), ["direct", "mamori"]);
    for rigs in rigs.chunks(SAMPLES) {
        let (mut direct, mut through) = (Samples::default(), Samples::default());
        for rig in rigs {
            direct.0.push(measure(rig, Way::Direct).await?);
            through.0.push(measure(rig, Way::Through).await?);
        }
        row(rigs[0].plugin.kind, [direct.median(), through.median()]);
        judge("  times direct", through.median() / direct.median(), target);
    }
    Ok(())
}

async fn burst_on_a_slow_disk(rigs: &mut [Rig], files: &Files) -> Result<()> {
    let library = build_slow_sync(files)?;
    for rig in rigs.iter_mut() {
        rig.daemon.environment.push(("LD_PRELOAD", library.clone()));
        rig.restart().await?;
    }
    sleep(SETTLE).await;
    heading(&format!("{BURST} orders at once, 5 ms a sync, ms"), ["direct", "mamori"]);
    for rigs in rigs.chunks(SAMPLES) {
        let [mut direct, mut through, mut placed] = [(); 3].map(|()| Samples::default());
        for rig in rigs {
            direct.0.push(rig.burst(Way::Direct, BURST).await.0);
            let (took, count) = rig.burst(Way::Through, BURST).await;
            through.0.push(took);
            placed.0.push(count);
        }
        row(rigs[0].plugin.kind, [direct.median(), through.median()]);
        judge("  ms later than direct", through.median() - direct.median(), AtMost(50.0));
        judge("  placed, in the worst turn", placed.percentile(0), AtLeast(BURST as f64));
    }
    Ok(())
}

fn build_slow_sync(files: &Files) -> Result<PathBuf> {
    let (source, library) = (files.path("slow_sync.c"), files.path("slow_sync.so"));
    fs::write(&source, include_str!("slow_sync.c"))?;
    output(Command::new(find("cc")?).args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source))?;
    Ok(library)
}

async fn burst_on_a_far_database(rigs: &mut [Rig]) -> Result<()> {
    let server = postgres::Server::start()?;
    let wire = Wire::to(server.address, TO_POSTGRES)?;
    heading(
        &format!("{SHARED_BURST} entries at once, PostgreSQL 10 ms away"),
        ["direct", "mamori"],
    );
    for (number, rig) in rigs.iter_mut().enumerate().step_by(SAMPLES) {
        let name = format!("burst_{number}");
        server.database(&name)?;
        rig.daemon.add_setting(&format!("store = '{}'", postgres::url(wire.address, &name)))?;
        rig.restart().await?;
        sleep(SETTLE).await;
        let (direct, _) = rig.burst(Way::Direct, SHARED_BURST).await;
        let (through, placed) = rig.burst(Way::Through, SHARED_BURST).await;
        row(rig.plugin.kind, [direct, through]);
        judge("  placed", placed, AtLeast(SHARED_BURST as f64));
    }
    Ok(())
}
