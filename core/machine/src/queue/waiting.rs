//! The calls that wait for one allowance, in the order in which they go.

use std::collections::VecDeque;
use std::time::Instant;

use super::{Demand, Priority, Ticket};

/// How many calls of one priority may wait.
const MOST_WAITING: usize = 1024;
/// How many more reads may wait, one for each service, so that none can shut out the rest.
const FIRST_READS: usize = 64;

#[derive(Debug)]
pub struct Waiter {
    pub ticket: Ticket,
    pub demand: Demand,
    pub cost: u32,
    pub since: Instant,
    pub start_by: Instant,
    /// Reads go round by round, with one of each service in a round. It is 0 for other calls.
    pub round: u64,
    /// Whether it is a close, and cancels of its symbol were waiting when it came.
    pub follows_cancels: bool,
}

impl Waiter {
    pub const PRIORITIES: [Priority; 5] =
        [Priority::Exit, Priority::Cancel, Priority::Entry, Priority::Read, Priority::Internal];
}

#[derive(Debug, Default)]
pub struct Waiting {
    by_priority: [VecDeque<Waiter>; 5],
}

impl Waiting {
    pub fn is_empty(&self) -> bool {
        self.by_priority.iter().all(VecDeque::is_empty)
    }

    pub fn of(&self, priority: Priority) -> &VecDeque<Waiter> {
        &self.by_priority[priority as usize]
    }

    /// Adds a call, unless too many wait. `round` is the one that is being served.
    pub fn push(&mut self, mut waiter: Waiter, round: u64) -> bool {
        let line = &mut self.by_priority[waiter.demand.priority as usize];
        let mut most = MOST_WAITING;
        if waiter.demand.priority == Priority::Read {
            let last = line.iter().rfind(|other| other.demand.service == waiter.demand.service);
            waiter.round = last.map_or(round, |last| last.round.max(round)) + 1;
            if last.is_none() {
                most += FIRST_READS;
            }
        }
        if line.len() >= most {
            return false;
        }
        insert(line, waiter);
        true
    }

    pub fn remove(&mut self, ticket: Ticket) -> Option<Waiter> {
        self.by_priority.iter_mut().find_map(|line| {
            let position = line.iter().position(|waiter| waiter.ticket == ticket)?;
            line.remove(position)
        })
    }

    /// Moves the cancels of `symbol` among the exits, and says whether there were any.
    pub fn promote_cancels(&mut self, symbol: &str) -> bool {
        let [exits, cancels, ..] = &mut self.by_priority;
        let is_promoted = |cancel: &Waiter| cancel.demand.symbol.as_deref() == Some(symbol);
        if !cancels.iter().any(is_promoted) {
            return false;
        }
        for mut cancel in std::mem::take(cancels) {
            if is_promoted(&cancel) {
                cancel.demand.priority = Priority::Exit;
                // It must precede the close, even if that is a first try and it is not.
                cancel.demand.is_copy = false;
                insert(exits, cancel);
            } else {
                cancels.push_back(cancel);
            }
        }
        true
    }
}

fn insert(line: &mut VecDeque<Waiter>, waiter: Waiter) {
    let rank = |waiter: &Waiter| (waiter.round, waiter.demand.is_copy);
    let behind = line.partition_point(|other| rank(other) <= rank(&waiter));
    line.insert(behind, waiter);
}
