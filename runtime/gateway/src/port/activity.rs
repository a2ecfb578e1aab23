//! What one connection is doing, and so whether it may be closed.
//!
//! An idle connection is kept until its room is needed: closing it on a timer would sooner or later
//! cross with an order that a bot is writing to it. It also spares every request a timer.

use std::time::Duration;

use tokio::time::Instant;

use super::memory::{MemoryShare, OverBudget};

/// How long a request may take to arrive.
const ARRIVAL_LIMIT: Duration = Duration::from_secs(10);
/// How long a caller may leave its reply unread.
const STALL_LIMIT: Duration = Duration::from_secs(60);
/// A request is given this long before its connection can be taken for another.
const EVICTION_GRACE: Duration = Duration::from_millis(250);
/// A raw connection that has been silent for this long is taken to be idle.
const RAW_IDLE_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Nothing has come yet.
    New,
    /// Part of a request has come.
    Arriving,
    /// A request that changes nothing is being answered.
    Reading,
    /// A request that may be an order is being answered.
    Writing,
    /// Between requests.
    Idle,
    /// Upgraded to a feed.
    Listening,
    /// In a broker's own protocol, where all that we know is who spoke last.
    Raw { answered: bool },
}

/// What is lost by closing a connection, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Nothing,
    Read,
    Feed,
}

#[derive(Debug)]
pub struct Activity {
    phase: Phase,
    since: Instant,
    /// Since when the caller has taken none of what we have for it.
    stalled: Option<Instant>,
    /// The port is stopping, so this request is the connection's last.
    pub closing: bool,
    pub memory: MemoryShare,
}

impl Activity {
    pub fn new(now: Instant, memory: MemoryShare) -> Self {
        Self { phase: Phase::New, since: now, stalled: None, closing: false, memory }
    }

    pub fn enter(&mut self, phase: Phase, now: Instant) {
        self.phase = phase;
        self.since = now;
    }

    /// Takes note of the end of a reply.
    pub fn answered(&mut self, now: Instant) {
        self.enter(Phase::Idle, now);
        self.memory.release();
    }

    /// Counts what has come towards the request in progress. A feed has none.
    pub fn count(&mut self, bytes: usize) -> Result<(), OverBudget> {
        if self.is_feed() { Ok(()) } else { self.memory.receive(bytes) }
    }

    pub fn received(&mut self, now: Instant) {
        match self.phase {
            Phase::New | Phase::Idle => self.enter(Phase::Arriving, now),
            Phase::Raw { .. } => self.enter(Phase::Raw { answered: false }, now),
            _ => {}
        }
    }

    pub fn sent(&mut self) {
        self.stalled = None;
        if let Phase::Raw { answered } = &mut self.phase {
            *answered = true;
            self.memory.release();
        }
    }

    pub fn could_not_send(&mut self, now: Instant) {
        self.stalled.get_or_insert(now);
    }

    /// Whether its caller is too slow to be waited for.
    pub fn is_overdue(&self, now: Instant) -> bool {
        (self.phase == Phase::Arriving && now - self.since > ARRIVAL_LIMIT)
            || self.stalled.is_some_and(|since| now - since > STALL_LIMIT)
    }

    /// Whether its caller is waiting for a reply.
    pub fn is_under_way(&self) -> bool {
        match self.phase {
            Phase::Reading | Phase::Writing | Phase::Raw { answered: false } => true,
            Phase::Idle => self.stalled.is_some(),
            _ => false,
        }
    }

    /// Whether every reply has left, and nothing of another request has come.
    pub fn is_between_requests(&self) -> bool {
        matches!(self.phase, Phase::New | Phase::Idle) && self.stalled.is_none()
    }

    pub fn is_feed(&self) -> bool {
        self.phase == Phase::Listening
    }

    /// Its place in the order of eviction, or `None` if it must stay.
    pub fn eviction_rank(&self, now: Instant) -> Option<(Loss, Instant)> {
        let age = now - self.since;
        let loss = match self.phase {
            Phase::Writing => return None,
            Phase::Raw { .. } if age < RAW_IDLE_AFTER => return None,
            Phase::New | Phase::Arriving | Phase::Reading if age < EVICTION_GRACE => return None,
            Phase::Listening => Loss::Feed,
            _ if self.is_under_way() => Loss::Read,
            _ => Loss::Nothing,
        };
        Some((loss, self.since))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::port::memory::MemoryBudget;

    fn in_phase(phase: Phase, since: Instant) -> Activity {
        Activity { phase, ..Activity::new(since, MemoryBudget::default().share()) }
    }

    #[test]
    fn idle_connections_go_first_then_reads_then_feeds_and_never_an_order() {
        let start = Instant::now();
        let loss =
            |phase, age| in_phase(phase, start).eviction_rank(start + age).map(|(loss, _)| loss);
        let second = Duration::from_secs(1);
        assert_eq!(loss(Phase::Idle, Duration::ZERO), Some(Loss::Nothing));
        assert_eq!(loss(Phase::New, Duration::ZERO), None);
        assert_eq!(loss(Phase::New, second), Some(Loss::Nothing));
        assert_eq!(loss(Phase::Reading, second), Some(Loss::Read));
        assert_eq!(loss(Phase::Listening, second), Some(Loss::Feed));
        assert_eq!(loss(Phase::Writing, RAW_IDLE_AFTER * 10), None);
        assert_eq!(loss(Phase::Raw { answered: true }, second), None);
        assert_eq!(loss(Phase::Raw { answered: true }, RAW_IDLE_AFTER), Some(Loss::Nothing));
    }

    #[test]
    fn a_trickle_does_not_renew_a_requests_time() {
        let start = Instant::now();
        let mut activity = in_phase(Phase::Idle, start);
        assert!(!activity.is_overdue(start + RAW_IDLE_AFTER * 1000));
        activity.received(start);
        activity.received(start + ARRIVAL_LIMIT);
        assert!(activity.is_overdue(start + ARRIVAL_LIMIT + EVICTION_GRACE));
    }

    #[test]
    fn a_reply_may_be_read_slowly_but_not_left_unread() {
        let start = Instant::now();
        let mut activity = in_phase(Phase::Idle, start);
        activity.could_not_send(start);
        activity.could_not_send(start + STALL_LIMIT);
        assert!(activity.is_under_way());
        assert!(activity.is_overdue(start + STALL_LIMIT * 2));
        activity.sent();
        assert!(!activity.is_overdue(start + STALL_LIMIT * 2));
    }
}
