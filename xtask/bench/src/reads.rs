//! Reads through the daemon, beside the same reads through Traefik and nginx.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use mamori::Clock;
use mamori::transport::{Network, Request};
use mamori_testkit::{Line, SimulatorPlugin};
use tokio::time::sleep;

use crate::daemon::Daemon;
use crate::peers::Proxy;
use crate::process::{OTHER_CORE, Pinned, Process, fetch, find, on_core, output, word_after};
use crate::report::Target::{AtLeast, AtMost};
use crate::report::{heading, judge, row};
use crate::timing::{Samples, latencies};
use crate::upstream::{BARS, CREDENTIALS, POSITIONS, QUOTE, Upstream, read, simulate};

const NAMES: [&str; 4] =
    ["mamori", "Traefik", "Traefik, experimental fastProxy", "nginx, no guard"];
const REPLIES: [(&str, &str); 3] =
    [("a quote", QUOTE), ("20 positions", POSITIONS), ("1 MB of bars", BARS)];
const LOAD_ROUNDS: usize = 3;

/// The daemon and its peers, all in front of one upstream.
struct Field {
    daemon: Daemon,
    mamori: Process,
    peers: [Proxy; 3],
    upstream: Upstream,
}

impl Field {
    async fn start(binary: &Path) -> Result<Self> {
        let upstream = Upstream::start(1_000_000).await?;
        let peers = [
            Proxy::traefik(upstream.address, false).await?,
            Proxy::traefik(upstream.address, true).await?,
            Proxy::nginx(upstream.address).await?,
        ];
        let daemon = Daemon::new(binary, &[("us", upstream.section()?)], "")?;
        Ok(Self { mamori: daemon.start_pinned().await?, daemon, peers, upstream })
    }

    /// In the order of [`NAMES`].
    fn contenders(&self) -> [(SocketAddr, &Process); 4] {
        let [traefik, fast, nginx] = self.peers.each_ref().map(|it| (it.address, &it.process));
        [(self.daemon.ports[0], &self.mamori), traefik, fast, nginx]
    }
}

pub async fn throughput(binary: &Path) -> Result<()> {
    let field = Field::start(binary).await?;
    let contenders = field.contenders();
    sleep(Duration::from_secs(1)).await;
    let mut memory = contenders.map(|_| Vec::new());
    for ((_, process), memory) in contenders.iter().zip(&mut memory) {
        memory.push(process.memory()?);
    }
    for (reply, target) in REPLIES {
        let mut all = contenders.map(|_| (Samples::default(), Samples::default()));
        for _ in 0..LOAD_ROUNDS {
            for (&(address, process), (rates, costs)) in contenders.iter().zip(&mut all) {
                let used = process.processor_time()?;
                let (rate, reads) = load(address, target)?;
                rates.0.push(rate);
                costs.0.push((process.processor_time()? - used) / reads);
            }
        }
        heading(&format!("Reads of {reply}, 32 connections"), ["a second", "CPU µs each"]);
        for (((name, (rates, costs)), (_, process)), memory) in
            NAMES.into_iter().zip(&all).zip(contenders).zip(&mut memory)
        {
            row(name, [rates.median(), costs.median()]);
            memory.push(process.peak_memory()?);
        }
        let [ours, traefik, fast, nginx] = all.map(|(rates, _)| rates.median());
        judge("times Traefik", ours / traefik, AtLeast(2.0));
        row("percent of Traefik with fastProxy", [100.0 * ours / fast]);
        judge("times nginx", ours / nginx, AtLeast(0.7));
    }
    heading("Memory in MiB: idle, then the peak after", ["idle", "quotes", "positions", "bars"]);
    for (name, memory) in NAMES.into_iter().zip(&memory) {
        row::<4>(name, memory.as_slice().try_into()?);
    }
    judge("mamori idle", memory[0][0], AtMost(12.0));
    judge("mamori under load, quotes and positions", memory[0][2], AtMost(20.0));
    judge("mamori under load, 32 replies of 1 MB at once", memory[0][3], AtMost(20.0));
    Ok(())
}

/// Runs wrk, and gives the reads a second and their number.
fn load(address: SocketAddr, target: &str) -> Result<(f64, f64)> {
    let mut wrk = on_core(OTHER_CORE, &find("wrk")?)?;
    wrk.args(["--threads=1", "--connections=32", "--duration=1s"]);
    wrk.args(CREDENTIALS.map(|(name, value)| format!("--header={name}: {value}")));
    let report = output(wrk.arg(format!("http://{address}{target}")))?;
    ensure!(!report.contains("Non-2xx") && !report.contains("errors"), "reads failed:\n{report}");
    let total = report.lines().find(|line| line.contains(" requests in ")).unwrap_or_default();
    Ok((word_after(&report, "Requests/sec:")?.parse()?, word_after(total, "")?.parse()?))
}

pub async fn latency(binary: &Path) -> Result<()> {
    let (field, network, _pinned) =
        (Field::start(binary).await?, Network::default(), Pinned::new()?);
    let repeat = |request: Request| {
        let network = &network;
        async move || fetch(network, request.clone()).await.map(drop)
    };
    for ((reply, target), batch) in REPLIES.into_iter().zip([500, 200, 20]) {
        let via = |address| read(address, target).map(repeat);
        let mut direct = via(field.upstream.address)?;
        let [a, b, c, d] = field.contenders().map(|(address, _)| via(address));
        let [direct, all @ ..] =
            latencies(20, batch, [&mut direct, &mut a?, &mut b?, &mut c?, &mut d?]).await?;
        heading(&format!("Added to a read of {reply}, µs"), ["median", "p99"]);
        row("(the read itself)", direct.spread());
        let added = all.map(|samples| samples.beyond(&direct));
        NAMES.into_iter().zip(added).for_each(|(name, added)| row(name, added));
        judge("p99, as a share of Traefik's", added[0][1] / added[1][1], AtMost(0.5));
    }

    heading("Added by the unified API, µs", ["median", "p99"]);
    for ((reply, native), unified) in REPLIES.into_iter().zip(["quotes/AAPL", "positions"]) {
        let mut direct = repeat(read(field.upstream.address, native)?);
        let mut unified = repeat(field.daemon.api.get(format!("/v1/brokers/us/{unified}"))?);
        let [direct, unified] = latencies(20, 200, [&mut direct, &mut unified]).await?;
        row(reply, unified.beyond(&direct));
    }
    Ok(())
}

/// Each broker's sample bot, straight to its simulator and through its port.
pub async fn every_port(binary: &Path) -> Result<()> {
    let _pinned = Pinned::new()?;
    heading("Added to a simulator's positions, µs", ["median", "p99"]);
    for plugin in SimulatorPlugin::all() {
        // One each, since a login can end another's session.
        let [alone, guarded] = [(); 2].map(|()| simulate(plugin));
        let (alone, guarded) = (alone.listen(None).await?, guarded.listen(None).await?);
        let section = plugin.section(&guarded.address.to_string());
        let daemon = Daemon::new(binary, &[("only", section)], "")?;
        let _process = daemon.start_pinned().await?;
        let [mut direct, mut through] = [alone.address, daemon.ports[0]].map(|address| {
            let (transport, address) = (Arc::new(Network::default()), address.to_string());
            let mut bot = (plugin.bot)(Line { transport, address, clock: Clock::system() });
            async move || Ok(bot.positions().await.map(drop)?)
        });
        let [direct, through] = latencies(20, 100, [&mut direct, &mut through]).await?;
        row(plugin.kind, through.beyond(&direct));
    }
    Ok(())
}
