//! The real daemon in front of every simulated broker, under faults, kills and endless names.
//!
//! The kills come in the first quarter. The daemon then has one long life, whose last third must
//! hold no more memory, descriptors, threads, tasks or metrics than its middle third.

mod traffic;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::TryStreamExt;
use http::StatusCode;
use mamori::Clock;
use mamori::transport::{Network, Transport};
use mamori_testkit::{SimulatorPlugin, Webhook};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use self::traffic::Tally;
use crate::daemon::Daemon;
use crate::process::{Process, fetch, word_after};
use crate::report::Target::{AtLeast, AtMost};
use crate::report::{heading, judge, row};
use crate::timing::Samples;
use crate::upstream::{BARS, Upstream, read, simulate};

const SERVICES: usize = 80;
const KILLS: u32 = 5;
const LARGE_REPLY: usize = 50_000_000;
const CUT_OFF_WITHIN: Duration = Duration::from_secs(15);
/// One lost order would otherwise keep a broker's entries out for much of the soak.
const SHORT_BLOCKS: &str = "[orders]\nlapse_after = '5s'\nreplay_for = '5s'";
/// What is watched, and how much it may grow: with the calls in flight, counts come and go.
const GAUGES: [(&str, f64); 5] = [
    ("memory", 1.05),
    ("descriptors", 1.2),
    ("threads", 1.2),
    ("tasks", 1.2),
    ("lines of metrics", 1.01),
];

pub async fn run(binary: &Path, minutes: u32) -> Result<()> {
    let (plugins, length) = (SimulatorPlugin::all(), Duration::from_secs(60) * minutes);
    let (mut simulations, mut sockets, mut brokers) = (Vec::new(), Vec::new(), Vec::new());
    for plugin in &plugins {
        let simulation = simulate(plugin);
        let socket = simulation.listen(None).await?;
        let section = plugin.section(&socket.address.to_string());
        brokers.push((plugin.kind, section + "fallback = ['last-known']"));
        simulations.push(simulation);
        sockets.push(socket);
    }
    let (upstream, chat) = (Upstream::start(LARGE_REPLY).await?, Webhook::new(Clock::system()));
    brokers.push(("bulk", upstream.section()?));
    let chat_socket = chat.simulation.listen(None).await?;
    let more = format!(
        "{SHORT_BLOCKS}\n[notifiers.chat]\nkind = 'webhook'\nurl = 'http://{}/hook'
        [jobs.tick]\ncommand = ['true']\ncron = '* * * * *'",
        chat_socket.address
    );
    let daemon = Daemon::new(binary, &brokers, &more)?;
    let (mut process, bulk) = (daemon.start().await?, daemon.ports[plugins.len()]);

    let tallies: Vec<_> = plugins.iter().map(|_| Arc::<Tally>::default()).collect();
    let mut actors = JoinSet::new();
    for (number, which) in (0..plugins.len()).cycle().take(SERVICES).enumerate() {
        let (port, tally) = (daemon.ports[which], tallies[which].clone());
        actors.spawn(traffic::service(number, plugins[which], port, tally));
    }
    for (which, simulation) in simulations.iter().enumerate() {
        let (api, port, tally) = (daemon.api.clone(), daemon.ports[which], tallies[which].clone());
        actors.spawn(traffic::endless_names(api, plugins[which].kind, port, tally));
        actors.spawn(traffic::faults(simulation.clone()));
    }

    println!("\nSoaking for {minutes} minutes.");
    for _ in 0..KILLS {
        sleep(length / 4 / KILLS).await;
        ensure!(!process.has_ended(), "the daemon ended by itself:\n{}", process.log()?);
        drop(process);
        process = daemon.start().await?;
    }
    tallies.iter().for_each(|tally| tally.reset());
    let end = Instant::now() + length * 3 / 4;
    let (readings, ()) = tokio::try_join!(watch(&daemon, &process, end), test_limits(bulk, end))?;
    ensure!(actors.try_join_next().is_none(), "a part of the traffic stopped early");

    heading("Since the last kill", ["answered", "failed", "orders", "new names"]);
    let mut sound = true;
    for (plugin, tally) in plugins.iter().zip(&tallies) {
        let counts = [&tally.answered, &tally.failed, &tally.orders, &tally.names];
        row(plugin.kind, counts.map(|count| count.load(Relaxed) as f64));
    }
    let faults = simulations.iter().map(|simulation| simulation.counts().faulted).sum::<u64>();
    row("calls hit by a fault, in all", [faults as f64]);
    row("notices, in all", [chat.posts().len() as f64]);
    let fewest = tallies.iter().map(|tally| tally.orders.load(Relaxed)).min().unwrap_or_default();
    sound &= judge("the fewest orders at a broker", fewest as f64, AtLeast(1.0));
    sound &= judge("panics", process.log()?.matches("panicked").count() as f64, AtMost(0.0));
    row("peak memory, MiB", [process.peak_memory()?]);

    heading("The median in each third of the last life", ["first", "middle", "last"]);
    for ((name, growth), Samples(readings)) in GAUGES.into_iter().zip(readings) {
        let third =
            |which| Samples(readings[readings.len() * which / 3..][..readings.len() / 3].to_vec());
        let thirds = [0, 1, 2].map(|which| third(which).median());
        row(name, thirds);
        sound &= judge("  last to middle", thirds[2] / thirds[1], AtMost(growth));
    }
    ensure!(sound, "the soak failed");
    Ok(())
}

/// Reads the [`GAUGES`] every second.
async fn watch(daemon: &Daemon, process: &Process, end: Instant) -> Result<[Samples; 5]> {
    let (network, mut all) = (Network::default(), GAUGES.map(|_| Samples::default()));
    while Instant::now() < end {
        let metrics = fetch(&network, daemon.api.get("/metrics")?).await?;
        let metrics = str::from_utf8(&metrics.body)?;
        let readings = [
            process.memory()?,
            process.descriptors()?,
            process.count("Threads")?,
            word_after(metrics, "mamori_tasks ")?.parse()?,
            metrics.lines().count() as f64,
        ];
        all.iter_mut().zip(readings).for_each(|(samples, reading)| samples.0.push(reading));
        sleep(Duration::from_secs(1)).await;
    }
    Ok(all)
}

/// Over and over: a large reply streams through, and a large request and a slow one are cut off.
async fn test_limits(port: SocketAddr, end: Instant) -> Result<()> {
    let network = Network::default();
    while Instant::now() < end {
        let reply = network.send(read(port, BARS)?).await?;
        let mut size = reply.start.body.len();
        if let Some(rest) = reply.rest {
            size = rest.try_fold(size, async |size, chunk| Ok(size + chunk.len())).await?;
        }
        ensure!(size >= LARGE_REPLY, "a large reply was cut short at {size} bytes");

        let head = "POST /v2/orders HTTP/1.1\r\nhost: localhost\r\n";
        let answer = send_only(port, &format!("{head}content-length: 50000000\r\n\r\n")).await?;
        ensure!(
            answer.contains(StatusCode::PAYLOAD_TOO_LARGE.as_str()),
            "too large, yet: {answer}"
        );
        send_only(port, head).await?;
    }
    Ok(())
}

/// Sends the start of a request, and gives all that comes back before the daemon hangs up.
async fn send_only(port: SocketAddr, start: &str) -> Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(port).await?, String::new());
    stream.write_all(start.as_bytes()).await?;
    let hung_up = timeout(CUT_OFF_WITHIN, stream.read_to_string(&mut answer)).await.is_ok();
    ensure!(hung_up, "an unfinished request was not cut off");
    Ok(answer)
}
