//! What an order costs, beside the least that a durable one could: one commit and one hop.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use mamori::transport::Network;
use mamori::{Caller, Clock, Effect, Mamori, OrderRequest, Side};
use tokio::time::sleep;

use crate::daemon::Daemon;
use crate::process::{Pinned, Process, fetch, find};
use crate::report::Target::AtMost;
use crate::report::{heading, judge, row};
use crate::timing::latencies;
use crate::upstream::{QUOTE, Upstream, alpaca, order, read};

const COUNTED: u32 = 100;
/// Health checks would be counted as the orders' calls.
const NO_CHECKS: &str = "[breaker]\nprobe_every = 'off'";

pub async fn run(binary: &Path) -> Result<()> {
    added_time(binary).await?;
    syncs_and_calls(binary).await
}

async fn added_time(binary: &Path) -> Result<()> {
    let (upstream, network) = (Upstream::start(0).await?, Network::default());
    let brokers = [("us", upstream.section()?)];
    let (daemon, embedded) =
        (Daemon::new(binary, &brokers, "")?, Daemon::new(binary, &brokers, "")?);
    let (_process, library) =
        (daemon.start_pinned().await?, Mamori::open(embedded.config()).await?);
    let _pinned = Pinned::new()?;

    let folder = crate::scratch()?;
    let sqlite = rusqlite::Connection::open(folder.path().join("bare.db"))?;
    sqlite.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE orders (body TEXT)",
    )?;
    let (mut insert, body) = (sqlite.prepare("INSERT INTO orders VALUES (?)")?, "x".repeat(600));

    let send = async |request| fetch(&network, request).await.map(drop);
    let (direct, port) = (upstream.address, daemon.ports[0]);
    let entry = OrderRequest::market(Effect::Open, Side::Buy, "AAPL", 1);
    let key = || fastrand::u128(..).to_string();
    let [commit, read_direct, read_through, direct, drop_in, unified, embedded] = latencies(
        30,
        100,
        [
            &mut async || Ok(insert.execute([&body]).map(drop)?),
            &mut async || send(read(direct, QUOTE)?).await,
            &mut async || send(read(port, QUOTE)?).await,
            &mut async || send(order(direct)?).await,
            &mut async || send(order(port)?).await,
            &mut async || send(daemon.api.order(key())?).await,
            &mut async || {
                let caller = Caller::default().with_key(key());
                Ok(library.brokers[0].place(&caller, entry.clone()).await.map(drop)?)
            },
        ],
    )
    .await?;
    library.shut_down().await;

    let hop = read_through.beyond(&read_direct);
    heading("Added to an order, µs", ["median", "p99"]);
    row("(one bare SQLite commit)", commit.spread());
    row("(added to a read)", hop);
    let ways =
        [("drop-in port", drop_in), ("unified API, with a key", unified), ("library", embedded)];
    for (way, samples) in &ways {
        row(way, samples.beyond(&direct));
    }
    for (way, samples) in &ways {
        let ratio = samples.beyond(&direct)[0] / (commit.median() + hop[0]);
        judge(&format!("{way}, in commits plus reads"), ratio, AtMost(2.0));
    }
    Ok(())
}

/// Counted from outside: the syncs by strace, and the calls at the simulated broker.
async fn syncs_and_calls(binary: &Path) -> Result<()> {
    let (simulation, network) = (alpaca()?.start(Clock::system()), Network::default());
    let socket = simulation.listen(None).await?;
    let section = alpaca()?.section(&socket.address.to_string());
    let (daemon, folder) = (Daemon::new(binary, &[("us", section)], NO_CHECKS)?, crate::scratch()?);
    let process = daemon.start().await?;
    let mut strace = Command::new(find("strace")?);
    strace.args(["--follow-forks", "--trace=fsync,fdatasync"]);
    strace.args(process.ids()?.iter().map(|id| format!("--attach={id}")));
    let strace = Process::start(&mut strace, folder.path().join("trace"))?;
    // Time for strace to attach.
    sleep(Duration::from_secs(1)).await;

    let calls_before = simulation.counts().calls;
    for _ in 0..COUNTED {
        fetch(&network, order(daemon.ports[0])?).await?;
    }
    sleep(Duration::from_millis(200)).await;
    let (calls, trace) = (simulation.counts().calls - calls_before, strace.log()?);
    let syncs = trace.matches("sync(").count();
    ensure!(syncs > 0, "strace saw no sync; it needs leave to attach (ptrace):\n{trace}");
    heading(&format!("The cost of each of {COUNTED} orders"), []);
    judge("syncs, with the log's checkpoints", syncs as f64 / f64::from(COUNTED), AtMost(1.1));
    judge("calls to the broker", calls as f64 / f64::from(COUNTED), AtMost(1.0));
    Ok(())
}
