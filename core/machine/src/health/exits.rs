//! Exits that keep ending in doubt.
//!
//! A broker can take entries while every close times out, and no probe shows that. Positions that
//! cannot be closed should not be opened, so entries pause.

use std::time::{Duration, Instant};

use mamori_model::Hazard;

use super::{Failure, Health};

/// This many exits in a row pause entries.
const PAUSE_AFTER: u32 = 2;
/// Only an exit can show that exits work, and there may be none left to send.
const PAUSE_FOR: Duration = Duration::from_mins(5);

/// The exits in a row that have ended in doubt.
#[derive(Debug)]
pub struct DoubtfulExits {
    count: u32,
    latest: Instant,
    failure: Failure,
}

impl DoubtfulExits {
    fn are_recent(&self, now: Instant) -> bool {
        now < self.latest + PAUSE_FOR
    }
}

impl Health {
    /// An exit's caller has been left without its outcome, after this failure.
    pub fn exit_ended_in_doubt(&mut self, failure: Failure, asked: Instant, now: Instant) {
        if self.outage_ended.is_some_and(|ended| asked < ended) {
            return;
        }
        let earlier = self.doubtful_exits.take().filter(|exits| exits.are_recent(now));
        let count = earlier.map_or(0, |exits| exits.count).saturating_add(1);
        self.doubtful_exits = Some(DoubtfulExits { count, latest: now, failure });
    }

    /// The broker has taken an exit. Says whether that ends a pause.
    pub fn exit_succeeded(&mut self) -> bool {
        self.doubtful_exits.take().is_some_and(|exits| exits.count >= PAUSE_AFTER)
    }

    /// The pause of entries, while it lasts. It is no part of [`Self::hazard`], because a job that
    /// waits for a healthy broker may be the one that closes positions.
    pub fn exit_hazard(&self, now: Instant) -> Option<Hazard> {
        self.exit_failure(now).map(|_| Hazard::ExitsInDoubt)
    }

    pub(super) fn exit_failure(&self, now: Instant) -> Option<&Failure> {
        let exits = self.doubtful_exits.as_ref()?;
        (exits.count >= PAUSE_AFTER && exits.are_recent(now)).then_some(&exits.failure)
    }

    /// An outage that probes could see is over. It explains the exits that it struck.
    pub(super) fn excuse_exits(&mut self, now: Instant) {
        self.doubtful_exits = None;
        self.outage_ended = Some(now);
    }

    /// Forgets old doubts. A pause that ends so has proved nothing.
    pub(super) fn forget_old_exits(&mut self, now: Instant) {
        let old = self.doubtful_exits.take_if(|exits| !exits.are_recent(now));
        self.untested |= old.is_some_and(|exits| exits.count >= PAUSE_AFTER);
    }
}
