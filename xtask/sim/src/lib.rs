//! A seeded simulation of the real daemon under faults, on a paused clock and with no socket.
//!
//! A seed picks a broker's simulator, a few careless bots and some sorts of fault. The run is
//! recorded from outside the daemon, and the seven promises are judged from that record alone.
//! `docs/reliability.md` says what is simulated and what is checked.

mod bots;
mod check;
mod daemon;
mod disk;
mod faults;
mod history;
mod run;
mod tally;
pub mod teeth;
mod world;

use std::thread;

use anyhow::{Context, Result};

pub use self::check::Violation;
pub use self::tally::Tally;

/// How many seeds are played between counts, so that the total does not depend on the threads.
const BATCH: u64 = 40;

/// Plays seeds from `first` on, on every core, until `faults` have struck or there is `enough`.
pub fn campaign(first: u64, faults: u64, enough: impl Fn(&Tally) -> bool) -> Result<Tally> {
    let threads = thread::available_parallelism()?.get();
    let (mut tally, mut next) = (Tally::default(), first);
    while tally.faults() < faults && !enough(&tally) {
        let (seeds, played) =
            (parking_lot::Mutex::new(next..next + BATCH), parking_lot::Mutex::new(Vec::new()));
        let take = || seeds.lock().next();
        thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| {
                    while let Some(seed) = take() {
                        let run =
                            run::play(seed, false).map(|history| (check::judge(&history), history));
                        played.lock().push((seed, run));
                    }
                });
            }
        });
        let mut played = played.into_inner();
        played.sort_by_key(|(seed, _)| *seed);
        for (seed, run) in played {
            let (verdict, history) =
                run.with_context(|| format!("seed {seed} cannot be played"))?;
            tally.add(seed, &history, verdict);
        }
        next += BATCH;
    }
    Ok(tally)
}

/// Plays one seed, and gives its trace and its counts.
pub fn replay(seed: u64) -> Result<(String, Tally)> {
    let (history, mut tally) = (run::play(seed, true)?, Tally::default());
    tally.add(seed, &history, check::judge(&history));
    Ok((history.to_string(), tally))
}
