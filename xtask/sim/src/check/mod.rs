//! The seven promises, judged from a [`History`] alone.
//!
//! Where the rules let a promise give way, the check names the [`Allowance`] and its conditions.

mod alerts;
mod evidence;
mod exits;
mod once;
mod safety;
mod truth;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use crate::history::{At, History};

/// A broken promise.
#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    /// Its number, from 1 to 7.
    pub promise: u8,
    /// When, from the start of the run.
    pub at: At,
    /// What happened.
    pub what: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "promise {} at {:.3?}: {}", self.promise, self.at, self.what)
    }
}

/// A stated limit of a promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Allowance {
    /// With no key, an order that has been cancelled is not replayed.
    SecondAfterCancel,
    /// With no key, an outcome waits for its repeat for `replay_for` only.
    SecondAfterReplayFor,
    /// The broker hid the first order for all of `lapse_after`, and a person was told.
    SecondAfterLapse,
    /// With no key, an order is not replayed after an opposite one.
    SecondAfterOpposite,
    /// An exit that cannot be found holds its repeat back for two minutes only.
    SecondExitAfterTwoMinutes,
    /// A different exit goes unless, with the unknown one, it could cross zero.
    SecondExitAtAnotherPrice,
    /// An exit went without the journal, and then the daemon restarted.
    SecondExitWithoutJournal,
    /// It waited for the search for an earlier exit.
    ExitHeldByUnknownExit,
    /// An identical exit was in flight.
    ExitHeldByTwin,
    /// It repeated an unknown order, and with the positions never read it might have been an entry.
    ExitNotKnownForOne,
    /// It was written to the one connection to the broker, which another call's fault had broken.
    ExitLostWithConnection,
    /// The try got no further than the login.
    ExitWithoutSession,
    /// Its caller gave up before the rate limit had a slot.
    ExitWaitedForRateLimit,
    /// Its caller hung up within two seconds, or the machine slept.
    ExitAbandoned,
    /// The clock jumped forward while it waited, which cannot be told from a sleep.
    ExitAcrossClockJump,
    /// It was cancelled by hand or without the journal, and the broker could not be read at the replay.
    ReplayOfUnseenCancel,
    /// The clock was set, so the search reached back to an identical order placed by hand.
    HandOrderAcrossClockStep,
    /// A kill came before it was saved that the caller had its answer.
    ReplayAgainAfterKill,
    /// The positions were never read, so it might have been an exit, and a person was told.
    EntryPassedInDoubt,
    /// Nobody has asked for a quote since the start, and the adapter probes quotes only after that.
    QuotesNeverAsked,
    /// An entry stays unknown until the next trading day, or a person's word.
    EntriesAwaitPerson,
    /// A kill came before the notice or its incident was saved.
    NoticeLostInKill,
    /// A kill came before it was saved that the notice had gone.
    NoticeRepeatedAfterKill,
    /// An endpoint with a permanent fault is not called recovered until a call shows it.
    EndpointAwaitsCall,
    /// A restart forgets the quiet time after a recovery.
    EarlyAlertAfterRestart,
    /// The store failed between two runs for one due time.
    JobRepeatedWithoutStore,
}

/// What the checks made of one run.
#[derive(Debug, Default)]
pub struct Verdict {
    pub violations: Vec<Violation>,
    pub allowances: BTreeMap<Allowance, u64>,
}

pub fn judge(history: &History) -> Verdict {
    let mut court = Court { history, verdict: Verdict::default() };
    court.no_order_goes_twice();
    court.exits_get_a_try();
    court.nothing_is_invented();
    court.no_order_is_late();
    court.safe_state_stops_entries_and_ends();
    court.one_outage_is_one_alert();
    court.the_daemon_stays_up();
    court.verdict
}

struct Court<'a> {
    history: &'a History,
    verdict: Verdict,
}

impl Court<'_> {
    fn broken(&mut self, promise: u8, at: At, what: impl fmt::Display) {
        self.verdict.violations.push(Violation { promise, at, what: what.to_string() });
    }

    /// Counts the allowance, or without one, the promise as broken.
    fn excuse(&mut self, by: Option<Allowance>, promise: u8, at: At, what: impl fmt::Display) {
        match by {
            Some(allowance) => *self.verdict.allowances.entry(allowance).or_default() += 1,
            None => self.broken(promise, at, what),
        }
    }
}

/// The first allowance whose conditions hold.
fn first_of<const N: usize>(allowances: [(Allowance, bool); N]) -> Option<Allowance> {
    allowances.into_iter().find_map(|(allowance, holds)| holds.then_some(allowance))
}

impl Deref for Court<'_> {
    type Target = History;

    fn deref(&self) -> &History {
        self.history
    }
}
