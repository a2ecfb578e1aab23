//! One stream shared by eight bots, beside a fan-out in Python and beside nginx with one stream.

mod source;

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;

use self::source::{Bot, Burst, PATH, SYMBOLS, Source};
use crate::daemon::Daemon;
use crate::peers::nginx;
use crate::process::{MEASURED_CORE, Pinned, Process, find, free_address, on_core, output};
use crate::report::Target::{AtLeast, AtMost};
use crate::report::{heading, judge, row};
use crate::timing::Samples;
use crate::upstream::Upstream;

const ROUNDS: usize = 5;
const TURN: Duration = Duration::from_secs(1);
/// How many trades a burst has. Two are under way at a time, so that no bot falls behind.
const BURST: usize = 2000;
const PACE: Duration = Duration::from_micros(200);
const TIMEOUT: Duration = Duration::from_secs(10);

pub async fn run(binary: &Path) -> Result<()> {
    let python = find("python3")?;
    output(Command::new(&python).args(["-c", "import msgpack, websockets.asyncio"]))
        .context("a package is missing; to install: python3 -m pip install msgpack websockets")?;
    let (folder, rest) = (crate::scratch()?, Upstream::start(0).await?);
    let _pinned = Pinned::new()?;
    let daemon = |source: &Source| {
        let section = format!("{}\nstream_url = 'ws://{}'", rest.section()?, source.address);
        Daemon::new(binary, &[("us", section)], "")
    };

    let (ours, theirs) = (Source::start().await?, Source::start().await?);
    let (mamori, address) = (daemon(&ours)?, free_address()?);
    let mut fan_out = on_core(MEASURED_CORE, &python)?;
    fan_out.args(["-c", include_str!("fan_out.py"), &format!("ws://{}{PATH}", theirs.address)]);
    let fan_out =
        Process::start(fan_out.arg(address.port().to_string()), folder.path().join("py"))?;
    let processes = [mamori.start_pinned().await?, fan_out.serving(address).await?];
    // Each symbol has two bots.
    let pairs = Vec::from_iter((0..8).map(|bot| vec![SYMBOLS[bot], SYMBOLS[(bot + 1) % 8]]));
    let runs =
        [Run::new(ours, mamori.ports[0], &pairs).await?, Run::new(theirs, address, &pairs).await?];
    throughput(runs, &processes).await?;
    drop(processes);

    let (ours, theirs, direct) =
        (Source::start().await?, Source::start().await?, Source::start().await?);
    let (mamori, address) = (daemon(&ours)?, free_address()?);
    let site = format!(
        "server {{
            listen {address};
            location = /healthz {{ return 200; }}
            location / {{
                proxy_pass http://{};
                proxy_http_version 1.1;
                proxy_set_header Upgrade $http_upgrade;
                proxy_set_header Connection upgrade;
            }}
        }}",
        theirs.address
    );
    let _nginx = nginx(MEASURED_CORE, folder.path(), &site)?.serving(address).await?;
    let _mamori = mamori.start_pinned().await?;
    let (all, one_each) = ([SYMBOLS.to_vec()], SYMBOLS.map(|symbol| vec![symbol]));
    let source_address = direct.address;
    latency([
        Run::new(direct, source_address, &all).await?,
        Run::new(ours, mamori.ports[0], &one_each).await?,
        Run::new(theirs, address, &all).await?,
    ])
    .await
}

async fn throughput(mut runs: [Run; 2], processes: &[Process; 2]) -> Result<()> {
    for trades_each in [1, 20] {
        let mut all = [(); 2].map(|()| (Samples::default(), Samples::default()));
        for _ in 0..ROUNDS {
            for ((run, process), (rates, costs)) in runs.iter_mut().zip(processes).zip(&mut all) {
                let (began, used) = (Instant::now(), process.processor_time()?);
                let trades = run.flood(trades_each).await? as f64;
                rates.0.push(trades / began.elapsed().as_secs_f64());
                costs.0.push((process.processor_time()? - used) / trades);
            }
        }
        let [ours, theirs] = all.map(|(rates, costs)| [rates.median(), costs.median()]);
        let title = format!("Trades to 8 bots, {trades_each} in each of the broker's frames");
        heading(&title, ["a second", "CPU µs each"]);
        row("mamori", ours);
        row("Python websockets", theirs);
        judge("mamori's rate, times Python's", ours[0] / theirs[0], AtLeast(5.0));
    }
    row("mamori's peak memory, MiB", [processes[0].peak_memory()?]);
    Ok(())
}

async fn latency(mut runs: [Run; 3]) -> Result<()> {
    let mut all = [(); 3].map(|()| Samples::default());
    for round in 0..=ROUNDS * 2 {
        for (run, samples) in runs.iter_mut().zip(&mut all) {
            let ages = run.paced().await?;
            samples.0.extend(ages.iter().filter(|_| round > 0).map(|age| age.as_secs_f64() * 1e6));
        }
    }
    let [direct, ours, theirs] = all;
    let [ours, theirs] = [ours.beyond(&direct), theirs.beyond(&direct)];
    heading("Added to a trade at 5,000 a second, µs", ["median", "p99"]);
    row("(direct, in all)", direct.spread());
    row("mamori, 8 bots", ours);
    row("nginx, one stream", theirs);
    judge("mamori's p99, times nginx's", ours[1] / theirs[1], AtMost(2.0));
    Ok(())
}

/// A source, and the bots that read it by way of one contender.
struct Run {
    source: Source,
    /// How many bots get each trade.
    copies: usize,
    ages: mpsc::UnboundedReceiver<Result<Vec<Duration>>>,
    _bots: JoinSet<()>,
}

impl Run {
    async fn new(source: Source, address: SocketAddr, wanted: &[Vec<&str>]) -> Result<Self> {
        let ((sender, ages), mut bots) = (mpsc::unbounded_channel(), JoinSet::new());
        for symbols in wanted {
            let (mut bot, sender) = (Bot::subscribe(address, symbols).await?, sender.clone());
            bots.spawn(async move {
                let mut is_open = true;
                while is_open {
                    let trades = bot.trades().await;
                    is_open = trades.is_ok() & sender.send(trades).is_ok();
                }
            });
        }
        Ok(Self { source, copies: wanted.concat().len() / SYMBOLS.len(), ages, _bots: bots })
    }

    async fn next_ages(&mut self) -> Result<Vec<Duration>> {
        let ages = timeout(TIMEOUT, self.ages.recv()).await.context("trades were lost")?;
        ages.context("the bots have ended")?
    }

    /// Sends as fast as every copy arrives, and gives the number of trades.
    async fn flood(&mut self, trades_each: usize) -> Result<usize> {
        let (began, mut sent, mut copies) = (Instant::now(), 0, 0);
        loop {
            while sent <= copies / self.copies + BURST && began.elapsed() < TURN {
                self.source.bursts.send(Burst { frames: BURST / trades_each, trades_each })?;
                sent += BURST;
            }
            if copies >= sent * self.copies {
                return Ok(sent);
            }
            copies += self.next_ages().await?.len();
        }
    }

    /// Sends one trade at a time, and gives the age of each on arrival.
    async fn paced(&mut self) -> Result<Vec<Duration>> {
        let (bursts, count) = (self.source.bursts.clone(), TURN.div_duration_f64(PACE) as u32);
        // tokio's timer is too coarse for this pace.
        std::thread::spawn(move || {
            let began = Instant::now();
            for number in 0..count {
                std::thread::sleep((PACE * number).saturating_sub(began.elapsed()));
                let _ = bursts.send(Burst { frames: 1, trades_each: 1 });
            }
        });
        let mut ages = Vec::new();
        while ages.len() < count as usize {
            ages.extend(self.next_ages().await?);
        }
        Ok(ages)
    }
}
