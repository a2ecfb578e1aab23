//! What a number of runs came to.

use std::collections::BTreeMap;
use std::fmt;

use crate::history::{At, Fault, History, Told};
use crate::run::Run;

const RUNS: &str = "Runs";
const FAULTS: &str = "Faults through mamori";
const TRAFFIC: &str = "Traffic through mamori";

/// A broken promise.
#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    /// The seed of its run.
    pub seed: u64,
    /// The promise's number, from 1 to 8.
    pub promise: u8,
    /// When, from the start of the play through mamori.
    pub at: At,
    /// What happened, and at which broker.
    pub what: String,
}

/// A case in which a promise gave way within a limit.
#[derive(Debug)]
struct Excused {
    /// The finding and its limit, as they are counted.
    name: String,
    seed: u64,
    broker: usize,
    at: At,
}

/// Counts over many runs.
#[derive(Debug, Default)]
pub struct Tally {
    /// By heading, and then by name.
    counts: BTreeMap<&'static str, BTreeMap<String, u64>>,
    /// Every broken promise.
    pub violations: Vec<Violation>,
    excused: Vec<Excused>,
}

impl Tally {
    /// How many faults struck. Those of the direct plays are not counted again.
    pub fn faults(&self) -> u64 {
        self.counts.get(FAULTS).map_or(0, |counts| counts.values().sum())
    }

    /// A line for each case that is counted under a limit whose name holds `text`.
    pub fn excused(&self, text: &str) -> impl Iterator<Item = String> {
        let cases = self.excused.iter().filter(move |case| case.name.contains(text));
        cases.map(|Excused { name, seed, broker, at }| {
            format!("seed {seed} at {at:.3?}: broker{broker}: {name}")
        })
    }

    pub(crate) fn excuse(&mut self, name: String, seed: u64, broker: usize, at: At) {
        self.count("Limits", &name, 1);
        self.excused.push(Excused { name, seed, broker, at });
    }

    pub(crate) fn count(&mut self, heading: &'static str, name: impl fmt::Display, count: usize) {
        if count > 0 {
            let counts = self.counts.entry(heading).or_default();
            *counts.entry(name.to_string()).or_default() += count as u64;
        }
    }

    pub(crate) fn add(&mut self, other: Self) {
        for (heading, counts) in other.counts {
            let ours = self.counts.entry(heading).or_default();
            for (name, count) in counts {
                *ours.entry(name).or_default() += count;
            }
        }
        self.violations.extend(other.violations);
        self.excused.extend(other.excused);
    }

    pub(crate) fn count_run(&mut self, run: &Run) {
        let scenario = &run.scenario;
        self.count(RUNS, "all", 1);
        self.count(RUNS, "with two brokers", scenario.brokers.len() - 1);
        self.count(RUNS, "with two daemons", scenario.daemons - 1);
        self.count(RUNS, "with once_per_day", scenario.once_per_day.into());
        self.count(TRAFFIC, "simulated minutes", run.mamori[0].end.as_secs() as usize / 60);
        self.count(TRAFFIC, "notices", run.mamori[0].chat.len());
        self.count_common_faults(&run.mamori[0]);
        for (profile, history) in scenario.brokers.iter().zip(&run.mamori) {
            self.count(RUNS, format_args!("accounts at {}", profile.plugin.kind), 1);
            self.count_broker(history);
        }
    }

    fn count_common_faults(&mut self, history: &History) {
        let store_is_down =
            |at| history.faults(|it| *it == Fault::StoreDown).any(|span| span.holds(at));
        for (span, fault) in &history.faults {
            let name = match fault {
                Fault::Down { killed: true, .. } => "kills",
                Fault::Sleep => "sleeps",
                Fault::WrongClock(_) => "wrong clocks",
                Fault::StoreDown => "outages of the store",
                Fault::StoreCall if !store_is_down(span.from) => "other store calls failed or slow",
                Fault::Panic => "panics of an adapter",
                _ => continue,
            };
            self.count(FAULTS, name, 1);
        }
    }

    fn count_broker(&mut self, history: &History) {
        let History { efforts, attempts, arrivals, orders, .. } = history;
        // An outage is one fault, however many reads it fails.
        let hit = |span| history.arrivals_in(span).iter().any(|it| it.fate.mishap.is_some());
        let outages = history.outages().filter(|&span| hit(span));
        self.count(FAULTS, "outages of a broker or a lane", outages.count());
        let of_streams = history.faults(|fault| matches!(fault, Fault::Stream(_)));
        self.count(FAULTS, "faults of a stream", of_streams.count());
        let writes = arrivals.iter().filter(|it| it.call.write && it.fate.mishap.is_some());
        self.count(FAULTS, "writes failed, delayed or left unanswered", writes.count());
        let hidden = orders.iter().filter(|it| it.listed > it.taken);
        self.count(FAULTS, "orders listed late", hidden.count());
        let partial = orders.iter().filter(|it| {
            arrivals[it.arrival].fate.partial_fill.is_some()
                && !it.filled.is_zero()
                && it.changed > it.taken
        });
        self.count(FAULTS, "partial fills", partial.count());
        let timeouts =
            attempts.iter().filter(|it| it.told == Told::HungUp || it.abandoned.is_some());
        self.count(FAULTS, "timeouts of a bot", timeouts.count());

        self.count(TRAFFIC, "wishes", efforts.len());
        self.count(TRAFFIC, "requests", attempts.len());
        self.count(TRAFFIC, "calls that reached a broker", arrivals.len());
        self.count(TRAFFIC, "orders that brokers took", orders.len());
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (heading, counts) in &self.counts {
            writeln!(f, "{heading}")?;
            counts.iter().try_for_each(|(name, count)| writeln!(f, "{count:>12}  {name}"))?;
        }
        writeln!(f, "{} faults, {} violations", self.faults(), self.violations.len())?;
        self.violations.iter().try_for_each(|violation| writeln!(f, "  {violation}"))
    }
}
