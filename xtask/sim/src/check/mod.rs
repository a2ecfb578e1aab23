//! The promises, judged from the two plays' histories alone.
//!
//! Where a promise gives way, the check names the [`Limit`] and tests its conditions.

mod alerts;
mod compare;
mod delay;
mod evidence;
mod green;
mod hold;
mod once;
mod safety;
mod streams;
mod tracking;
mod truth;

use std::fmt;

use crate::history::{At, Effort, History};
use crate::run::Run;
use crate::scenario::{Habits, Profile, Scenario};
use crate::{Tally, Violation};

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, promise, at, what } = self;
        write!(f, "seed {seed}: promise {promise} at {at:.3?}: {what}")
    }
}

/// A rule by which a promise gives way. `docs/reliability.md` gives each with its count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// mamori may refuse an entry.
    RefusedEntry,
    /// An exit that is not safe to resend waits for the search for one in doubt.
    Hold,
    /// After a broker has said "too many", or near a limit per second, an exit takes the next slot.
    NextSlot,
    /// When the broker refuses a copy, the write stays unknown until the first is read back.
    RefusedCopy,
    /// A new wish of the same size, from a service that is owed an order, is taken for its retry.
    TakenForRetry,
    /// With `once_per_day`, an identical order is replayed.
    OncePerDay,
    /// The bot sent again what it had been answered, or had read.
    RepeatedWhatItSaw,
    /// An unnamed bot seemed to be listening still: its connection was open, or to a dead daemon.
    LeftOpen,
    /// The bot left the first working, and sent it on other terms. An entry waits out `replay_for`.
    LeftResting,
    /// The bot repeated an exit after `replay_for`.
    AfterReplayFor,
    /// An opposite order of the same service, or of an unnamed one, filled between the two.
    AfterOppositeOrder,
    /// The broker hid the first for longer than `listing_lag`, and does not refuse its id.
    HiddenOrder,
    /// The daemon was down, or died under the request.
    DaemonDown,
    /// mamori could not know, having lost its store or the positions, and did as a bot would.
    CouldNotKnow,
    /// Not a rule of mamori: a fault fell on one play's send, and missed the other's by a moment.
    Chance,
}

pub fn judge(run: &Run) -> Tally {
    let mut tally = Tally::default();
    for (broker, (history, direct)) in run.mamori.iter().zip(&run.direct).enumerate() {
        let scenario = &*run.scenario;
        let profile = scenario.brokers[broker];
        let mut checker = Checker { scenario, broker, profile, history, direct, tally: &mut tally };
        checker.one_wish_is_one_order();
        checker.nothing_is_invented();
        checker.green_means_that_nothing_needs_a_person();
        checker.no_order_is_late();
        checker.safe_state_stops_entries_and_ends();
        checker.one_outage_is_one_alert();
        checker.the_daemon_stays_up();
        checker.a_listener_hears_each_fill_or_is_paused();
        checker.never_worse_than_direct();
    }
    tally.count_run(run);
    tally
}

/// Judges one broker's part of a run.
struct Checker<'a> {
    scenario: &'a Scenario,
    broker: usize,
    profile: &'a Profile,
    /// The play through mamori.
    history: &'a History,
    direct: &'a History,
    tally: &'a mut Tally,
}

impl<'a> Checker<'a> {
    fn broken(&mut self, promise: u8, at: At, what: impl fmt::Display) {
        let what = format!("broker{} ({}): {what}", self.broker, self.profile.plugin.kind);
        self.tally.violations.push(Violation { seed: self.scenario.seed, promise, at, what });
    }

    /// Counts `finding` under its limit, or without one, the promise as broken.
    fn found(
        &mut self,
        promise: u8,
        at: At,
        finding: &str,
        limit: Result<Limit, impl fmt::Display>,
    ) {
        let seed = self.scenario.seed;
        match limit {
            Ok(limit) => self.tally.excuse(format!("{finding}: {limit:?}"), seed, self.broker, at),
            Err(detail) => self.broken(promise, at, format_args!("{finding}: {detail}")),
        }
    }

    fn habits(&self, effort: &Effort) -> &'a Habits {
        &self.scenario.scripts[effort.script].habits
    }

    fn case(&self, effort: &Effort) -> usize {
        self.scenario.scripts[effort.script].case
    }

    fn symbol(&self, effort: &Effort) -> &'static str {
        self.scenario.cases[self.case(effort)].symbol
    }

    /// Whether mamori must take the two wishes for one service's.
    fn same_service(&self, one: &Effort, other: &Effort) -> bool {
        let names = self.habits(one).name.as_ref().zip(self.habits(other).name.as_ref());
        self.case(one) == self.case(other) && names.is_none_or(|(one, other)| one == other)
    }
}

/// The first limit whose conditions hold.
fn first_of<const N: usize>(limits: [(Limit, bool); N]) -> Option<Limit> {
    limits.into_iter().find_map(|(limit, holds)| holds.then_some(limit))
}
