//! A seeded simulation of the real daemon under faults, on a paused clock and with no socket.
//!
//! A seed picks brokers, bots with their scripts, and faults. The scripts are played through mamori
//! and then direct. Both plays are recorded from outside, and judged from those records alone.
//! `docs/reliability.md` says what is simulated and what is checked.

mod bots;
mod check;
mod climate;
mod daemon;
mod dice;
mod disk;
mod faults;
mod history;
mod market;
mod planted;
mod run;
mod scenario;
mod status_page;
mod store;
mod tally;
mod trace;
mod world;

use std::ops::RangeInclusive;
use std::thread;

use anyhow::{Context, Result};
use parking_lot::Mutex;

pub use self::planted::PlantedBug;
use self::run::Run;
pub use self::tally::{Tally, Violation};

/// How many seeds are played between counts, so that the total does not depend on the threads.
/// A batch is as large as all before it, within this range.
const BATCH: RangeInclusive<u64> = 5..=100;

/// Plays seeds from `first` on, on every core, until there is `enough`.
pub fn campaign(
    first: u64,
    bug: Option<PlantedBug>,
    enough: impl Fn(&Tally) -> bool,
) -> Result<Tally> {
    let threads = thread::available_parallelism()?.get();
    let mut tally = Tally::default();
    let mut next = first;
    while !enough(&tally) {
        let batch = (next - first).clamp(*BATCH.start(), *BATCH.end());
        let seeds = Mutex::new(next..next + batch);
        let played = Mutex::new(Vec::new());
        let take = || seeds.lock().next();
        thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| {
                    while let Some(seed) = take() {
                        let counts = Run::play(seed, bug, false).map(|run| check::judge(&run));
                        played.lock().push((seed, counts));
                    }
                });
            }
        });
        let mut played = played.into_inner();
        played.sort_by_key(|(seed, _)| *seed);
        for (seed, counts) in played {
            tally.add(counts.with_context(|| format!("seed {seed} cannot be played"))?);
        }
        next += batch;
    }
    Ok(tally)
}

/// Plays one seed, and gives the trace of both plays, and the counts.
pub fn replay(seed: u64) -> Result<(String, Tally)> {
    let run = Run::play(seed, None, true)?;
    Ok((run.to_string(), check::judge(&run)))
}

/// The first violation of `promise` that `bug` causes within `faults`, if there is one.
pub fn catch(bug: PlantedBug, promise: u8, faults: u64) -> Result<Option<Violation>> {
    let found = |tally: &Tally| tally.violations.iter().find(|it| it.promise == promise).cloned();
    let tally = campaign(0, Some(bug), |tally| found(tally).is_some() || tally.faults() >= faults)?;
    Ok(found(&tally))
}
