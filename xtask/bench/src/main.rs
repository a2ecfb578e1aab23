//! Times mamori beside its peers: `cargo xtask bench --help`. `docs/performance.md` has the method.

mod daemon;
mod features;
mod guard;
mod history;
mod jobs;
mod link;
mod open_records;
mod orders;
mod peers;
mod postgres;
mod process;
mod reads;
mod report;
mod soak;
mod streams;
mod timing;
mod upstream;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail, ensure};
use clap::{Parser, ValueEnum};

use self::process::output;

/// Times mamori beside its peers. It needs Linux and two idle cores.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// What to measure [default: all but the soak]
    measures: Vec<Measure>,
    /// How long the soak lasts
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(2..=1440))]
    minutes: u32,
    /// Measure this daemon instead of building one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Measure {
    /// Orders and history against going direct, with TLS and 150 ms to the broker
    Link,
    /// The library's `Guard` and a guarded broker, in process
    Guard,
    /// Reads a second through a drop-in port, and the daemon's memory
    Throughput,
    /// The time that a drop-in port and the unified API add to a read
    Latency,
    /// The time that each broker's port adds, in front of its simulator
    Ports,
    /// The time, syncs and calls that an order costs
    Orders,
    /// Messages a second to eight bots on one stream, and the time that is added to each
    Streams,
    /// Positions, services, a reload, a restart and a plain API, at two sizes
    Features,
    /// How late jobs start
    Jobs,
    /// Start-up and every command, on a year of history and on ten times that
    History,
    /// An order and a restart with 10 and with 10,000 records open, on SQLite and PostgreSQL
    OpenRecords,
    /// The daemon under faults, kills and endless names, for `--minutes`
    Soak,
}

fn main() -> Result<()> {
    let Options { mut measures, minutes, binary } = Options::parse();
    ensure!(cfg!(target_os = "linux"), "the benchmarks read /proc, so they need Linux");
    if measures.is_empty() {
        measures.extend(Measure::value_variants().iter().filter(|&&one| one != Measure::Soak));
    }
    let binary = &binary.map_or_else(build, |file| Ok(file.canonicalize()?))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut unfinished = 0;
    for measure in measures {
        let result = match measure {
            Measure::Link => runtime.block_on(link::run(binary)),
            Measure::Guard => guard::run(&runtime),
            Measure::Throughput => runtime.block_on(reads::throughput(binary)),
            Measure::Latency => runtime.block_on(reads::latency(binary)),
            Measure::Ports => runtime.block_on(reads::every_port(binary)),
            Measure::Orders => runtime.block_on(orders::run(binary)),
            Measure::Streams => runtime.block_on(streams::run(binary)),
            Measure::Features => runtime.block_on(features::run(binary)),
            Measure::Jobs => runtime.block_on(jobs::run()),
            Measure::History => runtime.block_on(history::run(binary)),
            Measure::OpenRecords => runtime.block_on(open_records::run()),
            Measure::Soak => runtime.block_on(soak::run(binary, minutes)),
        };
        if let Err(error) = result {
            eprintln!("error: {error:#}");
            unfinished += 1;
        }
    }
    if unfinished > 0 {
        bail!("{unfinished} of the measures failed; see above");
    }
    Ok(())
}

/// Builds the release daemon. Naming this package too lets the two share their dependencies.
fn build() -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).stderr(std::process::Stdio::inherit());
    cargo.args(["build", "--release", "--package", "mamori", "--package", "mamori-bench"]);
    cargo.args(["--bin", "mamori", "--message-format", "json-render-diagnostics"]);
    for line in output(&mut cargo)?.lines() {
        if let Some(file) = serde_json::from_str::<serde_json::Value>(line)?["executable"].as_str()
        {
            return Ok(file.into());
        }
    }
    bail!("cargo built no daemon")
}

/// A folder that goes when it is dropped. It is on a real disk, which `/tmp` may not be.
fn scratch() -> Result<tempfile::TempDir> {
    let program = std::env::current_exe()?;
    Ok(tempfile::tempdir_in(program.parent().unwrap_or(Path::new(".")))?)
}
