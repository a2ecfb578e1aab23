//! Start-up, the lookup of a key and every command, on no history, a year's, and ten times that.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use mamori::status::StoredOrder;
use mamori::store::{Document, Query, Row, Store};
use mamori::transport::{Network, Transport};
use mamori_store::SqliteStore;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::daemon::Daemon;
use crate::process::{fetch, output};
use crate::report::Target::AtMost;
use crate::report::{heading, judge, row};
use crate::timing::{Samples, latencies};
use crate::upstream::{BROKEN, QUOTE, Upstream, read};

const SCALES: [i32; 3] = [0, 1, 10];
/// The rows of a busy year: 400 orders a trading day, eight hourly jobs, three outages a day.
const YEAR: [(&str, i32); 3] = [("order", 100_000), ("job-run", 70_000), ("incident", 1_000)];
/// The short waits let an incident begin and end in a moment.
const CONFIG: &str = "
    [retry]
    attempts = 1
    [alerts]
    wait = '100ms'
    settle = '100ms'
    window = '100ms'
    [jobs.report]
    command = ['true']
    cron = '0 0 1 1 *'";
const MOMENT: Duration = Duration::from_millis(500);
/// The key of the order that the others are copied from.
const KEY: &str = "first-order";
const COMMANDS: [&str; 16] = [
    "status",
    "incidents",
    "incidents --since 365d --limit 1000",
    "orders",
    "orders --limit 1000",
    "orders --since 3d --csv",
    "orders --unresolved",
    "orders --state refused",
    "orders --state lapsed",
    "orders show first-order",
    "halt",
    "resume",
    "jobs",
    "jobs run report",
    "jobs logs report",
    "check --offline",
];
/// What the status page reads of the history.
const PAGE_READS: [&str; 4] = ["/v1/uptime", "/v1/incidents", "/v1/journal", "/v1/jobs"];

pub async fn run(binary: &Path) -> Result<()> {
    let (upstream, network) = (Upstream::start(0).await?, Network::default());
    let mut daemons = Vec::new();
    for scale in SCALES {
        let daemon = Daemon::new(binary, &[("us", upstream.section()?)], CONFIG)?;
        live_a_little(&daemon, &network).await?;
        multiply(&SqliteStore::open(daemon.database()), scale).await?;
        daemons.push(daemon);
    }
    heading("With this many orders, ms", ["none", "100,000", "1,000,000"]);

    let starts = timed(&daemons, 20, 1, async |daemon| daemon.start().await.map(drop)).await?;
    row("start-up after a kill, and the kill", starts);
    let mut running = Vec::new();
    for daemon in &daemons {
        running.push(daemon.start().await?);
    }
    let new_key = timed(&daemons, 20, 50, async |daemon| {
        fetch(&network, daemon.api.order(key(fastrand::i32(..0)))?).await.map(drop)
    });
    let new_key = new_key.await?;
    row("100 orders, each under a new key", new_key.map(|time| time * 100.0));
    let lookups = timed(&daemons, 20, 50, async |daemon| {
        // With no history the key is missing; with a year's, nine in ten are.
        let target = format!("/v1/journal/{}", key(fastrand::i32(0..YEAR[0].1 * SCALES[2])));
        Ok(network.send(daemon.api.get(target)?).await.map(drop)?)
    });
    let lookups = lookups.await?;
    row("100 lookups of a key", lookups.map(|time| time * 100.0));
    for target in PAGE_READS {
        let get = async |daemon: &Daemon| fetch(&network, daemon.api.get(target)?).await.map(drop);
        row(&format!("GET {target}"), timed(&daemons, 5, 1, get).await?);
    }
    for command in COMMANDS {
        let run = async |daemon: &Daemon| output(&mut daemon.command(command.split(' '))).map(drop);
        row(&format!("mamori {command}"), timed(&daemons, 5, 1, run).await?);
    }
    let memory: Vec<_> = running.iter().map(|it| it.peak_memory()).collect::<Result<_>>()?;
    row::<3>("the daemon's peak memory, MiB", memory.as_slice().try_into()?);
    let restart = async |daemon: &Daemon| output(&mut daemon.command(["restart"])).map(drop);
    row("mamori restart", timed(&daemons, 3, 1, restart).await?);
    for (what, [none, _, million]) in
        [("start-up", starts), ("an order under a new key", new_key), ("a lookup", lookups)]
    {
        judge(&format!("{what}, a million to none"), million / none, AtMost(2.0));
    }
    Ok(())
}

/// The median milliseconds that `call` takes with each of the three daemons.
async fn timed(
    daemons: &[Daemon],
    rounds: usize,
    batch: usize,
    call: impl AsyncFn(&Daemon) -> Result<()>,
) -> Result<[f64; 3]> {
    let call = &call;
    let [mut a, mut b, mut c] = [0, 1, 2].map(|which| async move || call(&daemons[which]).await);
    let all: [Samples; 3] = latencies(rounds, batch, [&mut a, &mut b, &mut c]).await?;
    Ok(all.map(|samples| samples.median() / 1e3))
}

/// Has the daemon itself write a row of each kind: an order, a refusal, a run and an incident.
async fn live_a_little(daemon: &Daemon, network: &Network) -> Result<()> {
    let _process = daemon.start().await?;
    fetch(network, daemon.api.order(KEY)?).await?;
    output(&mut daemon.command(["halt"]))?;
    network.send(daemon.api.order("refused-order")?).await?;
    output(&mut daemon.command(["resume"]))?;
    output(&mut daemon.command(["jobs", "run", "report"]))?;
    network.send(read(daemon.ports[0], BROKEN)?).await?;
    sleep(MOMENT).await;
    fetch(network, read(daemon.ports[0], QUOTE)?).await?;
    sleep(MOMENT).await;
    Ok(())
}

/// Spreads copies of those rows over the past year. One order in a thousand was refused.
async fn multiply(store: &dyn Store, scale: i32) -> Result<()> {
    let (now, year) = (Timestamp::now(), SignedDuration::from_hours(365 * 24));
    for (kind, usual) in YEAR {
        let (originals, count) = (store.list(kind, Query::default()).await?, usual * scale);
        let newest = originals.first().with_context(|| format!("the daemon stored no {kind}"))?;
        let mut batch = Vec::new();
        for number in 0..count {
            let at = now - year + year / count * number;
            let id = format!("m{:011x}{number:08x}", at.as_millisecond());
            batch.push(match &originals[..] {
                [refused, placed] if kind == StoredOrder::KIND => {
                    copy_order(if number % 1000 == 0 { refused } else { placed }, id, at, number)?
                }
                _ => {
                    let mut copy = newest.clone();
                    copy.body = copy.body.replace(&copy.index.id, &id);
                    (copy.index.id, copy.index.at, copy.index.open) = (id, at, false);
                    copy
                }
            });
            if batch.len() == 1000 || number == count - 1 {
                store.put(std::mem::take(&mut batch)).await?;
            }
        }
    }
    Ok(())
}

fn copy_order(original: &Row, id: String, at: Timestamp, number: i32) -> Result<Row> {
    let mut order: Value = serde_json::from_str(&original.body)?;
    for (field, value) in [("id", &id), ("wish", &id), ("key", &key(number))] {
        order[field] = json!(value);
    }
    order["at"] = json!(at);
    order["since"] = json!(at);
    if let Some(order_id) = order.pointer_mut("/state/accepted/receipt/order_id") {
        *order_id = json!(format!("{number:032x}"));
    }
    Ok(StoredOrder::parse(&order.to_string(), 0)?.to_row()?)
}

fn key(number: i32) -> String {
    format!("momentum-{number:010}")
}
