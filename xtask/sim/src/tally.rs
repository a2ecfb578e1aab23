//! What a number of runs came to.

use std::collections::BTreeMap;
use std::fmt;

use crate::check::{Allowance, Verdict, Violation};
use crate::history::{Blow, History, Told};

/// Counts over many runs.
#[derive(Debug, Default)]
pub struct Tally {
    runs: BTreeMap<&'static str, u64>,
    faults: BTreeMap<&'static str, u64>,
    traffic: BTreeMap<&'static str, u64>,
    allowances: BTreeMap<Allowance, u64>,
    /// Every broken promise, with the seed of its run.
    pub violations: Vec<(u64, Violation)>,
}

impl Tally {
    /// How many faults struck.
    pub fn faults(&self) -> u64 {
        self.faults.values().sum()
    }

    pub(crate) fn add(&mut self, seed: u64, history: &History, verdict: Verdict) {
        *self.runs.entry(history.terms.kind).or_default() += 1;
        let mut fault = |name| *self.faults.entry(name).or_default() += 1;
        // An outage is one fault, however many reads it fails.
        let in_outage =
            |at| history.blows(|it| matches!(it, Blow::Outage(..))).any(|it| it.holds(at));
        for arrival in history.arrivals.iter().filter(|arrival| arrival.mishap.is_some()) {
            match arrival.call.write {
                true => fault("writes failed, delayed or left unanswered"),
                false if in_outage(arrival.at) => {}
                false => fault("other calls failed or delayed, outside outages"),
            }
        }
        let store_down = |at| history.blows(|it| *it == Blow::StoreDown).any(|it| it.holds(at));
        for (span, blow) in &history.blows {
            fault(match blow {
                Blow::Outage(..) => "outages",
                Blow::Down { killed: true } => "kills",
                Blow::Sleep => "sleeps",
                Blow::WrongClock(_) => "wrong clocks",
                Blow::StoreDown => "outages of the store",
                Blow::StoreFault if !store_down(span.from) => "other store calls failed or delayed",
                Blow::Panic => "panics of the adapter",
                _ => continue,
            });
        }
        history
            .orders
            .iter()
            .filter(|it| it.listed > it.taken)
            .for_each(|_| fault("orders listed late"));
        history
            .attempts
            .iter()
            .filter(|it| it.told == Told::HungUp)
            .for_each(|_| fault("hang-ups"));

        let writes = || history.attempts.iter().filter(|it| it.is_write());
        for (name, count) in [
            ("simulated minutes", history.end.as_secs() as usize / 60),
            ("writes that bots asked for", writes().count()),
            ("of those, left without an outcome", writes().filter(|it| it.is_unanswered()).count()),
            ("calls that reached a broker", history.arrivals.len()),
            ("orders that brokers took", history.orders.len()),
            ("notices", history.chat.len()),
        ] {
            *self.traffic.entry(name).or_default() += count as u64;
        }
        for (allowance, count) in verdict.allowances {
            *self.allowances.entry(allowance).or_default() += count;
        }
        self.violations.extend(verdict.violations.into_iter().map(|violation| (seed, violation)));
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = format!("{} runs", self.runs.values().sum::<u64>());
        let faults = format!("{} faults", self.faults());
        for (title, counts) in
            [(&*runs, &self.runs), (&faults, &self.faults), ("Traffic", &self.traffic)]
        {
            writeln!(f, "{title}")?;
            counts.iter().try_for_each(|(name, count)| writeln!(f, "{count:>12}  {name}"))?;
        }
        writeln!(f, "Allowances used")?;
        self.allowances
            .iter()
            .try_for_each(|(name, count)| writeln!(f, "{count:>12}  {name:?}"))?;
        writeln!(f, "{} violations", self.violations.len())?;
        self.violations
            .iter()
            .try_for_each(|(seed, violation)| writeln!(f, "  seed {seed}: {violation}"))
    }
}
