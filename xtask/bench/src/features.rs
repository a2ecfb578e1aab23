//! Positions, services, the status page, a reload, a restart and a plain API, at a usual size and
//! at ten times that. `history` has what depends on the size of the journal.

use std::path::Path;

use anyhow::Result;
use mamori::transport::{Network, Request, SERVICE_HEADER};
use mamori_testkit::Listening;
use tokio::task::spawn_blocking;

use crate::daemon::Daemon;
use crate::process::{Process, fetch, output};
use crate::report::{heading, row};
use crate::timing::latencies;
use crate::upstream::{BARS, QUOTE, Upstream, alpaca, order, read, simulate};

const POSITIONS: usize = 20;
const SERVICES: usize = 8;
/// The bytes of a plain API's reply, and of an upload to it.
const BODY: usize = 100_000;
const READS: [&str; 4] = ["/v1/status", "/v1/positions", "/v1/brokers/us/positions", "/metrics"];
const COMMANDS: [&str; 5] =
    ["status", "positions", "halt --service bot-0", "resume --service bot-0", "key bot-0"];

/// A daemon in front of a simulated account and a plain API.
struct Rig {
    scale: usize,
    process: Process,
    daemon: Daemon,
    _upstreams: (Listening, Upstream),
}

impl Rig {
    async fn start(binary: &Path, scale: usize, network: &Network) -> Result<Self> {
        let simulation = simulate(alpaca()?);
        for number in 0..POSITIONS * scale {
            let (symbol, now) = (format!("S{number}"), simulation.now());
            let seeded = simulation.venue(|venue| {
                venue.list(&symbol, 10.into(), 1.into());
                venue.seed(now, &symbol, None, 1.into())
            });
            seeded.map_err(|denial| anyhow::anyhow!("{symbol} cannot be held: {denial:?}"))?;
        }
        let (socket, api) = (simulation.listen(None).await?, Upstream::start(BODY * scale).await?);
        let brokers = [
            ("us", alpaca()?.section(&socket.address.to_string())),
            ("plain", format!("kind = 'http'\nurl = 'http://{}'", api.address)),
        ];
        let section = |number| format!("[services.bot-{number}]\nsilent_after = '1h'\n");
        let services: String = (0..SERVICES * scale).map(section).collect();
        let daemon = Daemon::new(binary, &brokers, &services)?;
        let rig = Self { scale, process: daemon.start().await?, daemon, _upstreams: (socket, api) };
        for number in 0..SERVICES * scale {
            fetch(network, named(read(rig.daemon.ports[0], QUOTE)?, number)?).await?;
        }
        Ok(rig)
    }
}

fn named(mut request: Request, number: usize) -> Result<Request> {
    request.headers_mut().insert(SERVICE_HEADER, format!("bot-{number}").parse()?);
    Ok(request)
}

pub async fn run(binary: &Path) -> Result<()> {
    let network = Network::default();
    let rigs = [Rig::start(binary, 1, &network).await?, Rig::start(binary, 10, &network).await?];
    let send = async |request| fetch(&network, request).await.map(drop);
    heading("20 positions and 8 services, µs", ["usual", "tenfold"]);

    let quote = async |rig: &Rig| send(named(read(rig.daemon.ports[0], QUOTE)?, 0)?).await;
    time("a named service's read", &rigs, 100, quote).await?;
    let entry = async |rig: &Rig| send(named(order(rig.daemon.ports[0])?, 0)?).await;
    time("a named service's order", &rigs, 20, entry).await?;
    for target in READS {
        let get = async |rig: &Rig| send(rig.daemon.api.get(target)?).await;
        time(&format!("GET {target}"), &rigs, 20, get).await?;
    }
    let download = async |rig: &Rig| send(read(rig.daemon.ports[1], BARS)?).await;
    time("100 kB from a plain API", &rigs, 20, download).await?;
    let upload = async |rig: &Rig| {
        let request = http::Request::post(format!("http://{}/", rig.daemon.ports[1]));
        send(request.body(vec![b'x'; BODY * rig.scale].into())?).await
    };
    time("100 kB to a plain API", &rigs, 20, upload).await?;

    // The simulators run on this thread, so it must not block.
    let command = async |rig: &Rig, line: &str| {
        let mut command = rig.daemon.command(line.split(' '));
        spawn_blocking(move || output(&mut command)).await?.map(drop)
    };
    for line in COMMANDS {
        time(&format!("mamori {line}"), &rigs, 1, async |rig| command(rig, line).await).await?;
    }
    let reload = async |rig: &Rig| {
        rig.daemon
            .add_setting(&format!("services.new-{}.silent_after = '1h'", fastrand::u64(..)))?;
        command(rig, "reload").await
    };
    time("mamori reload, with one more service", &rigs, 1, reload).await?;
    row("peak memory, MiB", [rigs[0].process.peak_memory()?, rigs[1].process.peak_memory()?]);
    time("mamori restart", &rigs, 1, async |rig| command(rig, "restart").await).await
}

async fn time(
    name: &str,
    [usual, tenfold]: &[Rig; 2],
    batch: usize,
    call: impl AsyncFn(&Rig) -> Result<()>,
) -> Result<()> {
    let (mut usual, mut tenfold) = (async || call(usual).await, async || call(tenfold).await);
    row(name, latencies(5, batch, [&mut usual, &mut tenfold]).await?.map(|all| all.median()));
    Ok(())
}
