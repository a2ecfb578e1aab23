//! Runs the simulation.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use mamori_sim::{Tally, campaign, replay, teeth};

/// Runs the real daemon against every simulated broker under faults, and checks its promises.
#[derive(Parser)]
struct Arguments {
    /// Go on until this many faults have struck
    #[arg(long, default_value_t = 1_000_000)]
    faults: u64,
    /// The seed of the first run
    #[arg(long, default_value_t = 0)]
    from: u32,
    /// Stop early only when this promise is broken
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=7))]
    promise: Option<u8>,
    /// Replay one run, and print its trace
    #[arg(long, conflicts_with_all = ["faults", "from", "promise", "teeth"])]
    seed: Option<u64>,
    /// Break each promise in a copy of the code, and see it caught
    #[arg(long, conflicts_with_all = ["faults", "from", "promise"])]
    teeth: bool,
    /// Keep the copy's build in this folder
    #[arg(long, requires = "teeth")]
    build_dir: Option<PathBuf>,
}

/// Enough violations to show a pattern.
const MOST_VIOLATIONS: usize = 50;

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    if arguments.teeth {
        let caught = teeth::bite(arguments.build_dir.as_deref())?;
        return Ok(if caught { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let enough = |tally: &Tally| match arguments.promise {
        Some(promise) => tally.violations.iter().any(|(_, broken)| broken.promise == promise),
        None => tally.violations.len() >= MOST_VIOLATIONS,
    };
    let (trace, tally) = match arguments.seed {
        Some(seed) => replay(seed)?,
        None => (String::new(), campaign(arguments.from.into(), arguments.faults, enough)?),
    };
    print!("{trace}{tally}");
    let Some((seed, _)) = tally.violations.first() else { return Ok(ExitCode::SUCCESS) };
    println!("To see one: cargo xtask sim --seed {seed}");
    Ok(ExitCode::FAILURE)
}
