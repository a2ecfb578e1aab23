//! Runs the simulation.

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use mamori_sim::{PlantedBug, Tally, campaign, catch, replay};

/// Plays bots through the real daemon and direct, under the same faults, and checks the promises.
#[derive(Parser)]
struct Arguments {
    /// Go on until this many faults have struck
    #[arg(long, default_value_t = 1_000_000)]
    faults: u64,
    /// The seed of the first run
    #[arg(long, default_value_t = 0)]
    from: u32,
    /// Stop early at this many violations
    #[arg(long, default_value_t = 50)]
    violations: usize,
    /// Replay one run, and print the trace of both plays
    #[arg(long, conflicts_with_all = ["faults", "from", "violations", "planted"])]
    seed: Option<u64>,
    /// Also list each case that is counted under a limit whose name holds this text
    #[arg(long, value_name = "TEXT")]
    limit: Vec<String>,
    /// Plant bugs in the daemon, and see each one caught
    #[arg(long, conflicts_with_all = ["from", "violations", "limit"])]
    planted: bool,
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    let passed = if arguments.planted { plant(arguments.faults)? } else { check(&arguments)? };
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn check(arguments: &Arguments) -> Result<bool> {
    let enough = |tally: &Tally| {
        tally.faults() >= arguments.faults || tally.violations.len() >= arguments.violations
    };
    let (trace, tally) = match arguments.seed {
        Some(seed) => replay(seed)?,
        None => (String::new(), campaign(arguments.from.into(), None, enough)?),
    };
    print!("{trace}{tally}");
    for text in &arguments.limit {
        println!("Within limits, with \"{text}\"");
        tally.excused(text).for_each(|case| println!("  {case}"));
    }
    if let Some(first) = tally.violations.first() {
        println!("To see one: cargo xtask sim --seed {}", first.seed);
    }
    Ok(tally.violations.is_empty())
}

fn plant(faults: u64) -> Result<bool> {
    let mut all_caught = true;
    for (bug, promise) in PlantedBug::ALL {
        let caught = catch(bug, promise, faults)?;
        all_caught &= caught.is_some();
        match caught {
            Some(violation) => println!("{bug:?} is caught: {violation}"),
            None => println!("{bug:?} is NOT caught breaking promise {promise}"),
        }
    }
    Ok(all_caught)
}
