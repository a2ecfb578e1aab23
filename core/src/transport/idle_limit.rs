//! How long a server leaves an idle connection open, as far as it has shown.
//!
//! An order that is written just as the server closes is unknown, and brokers do not say when they
//! close. So a write uses an idle connection only if an older one to the same host has stayed open.

use std::time::Duration;

use tokio::time::Instant;

/// What is taken on trust. Common servers close after five seconds at the earliest.
pub(super) const ASSUMED: Duration = Duration::from_secs(4);
/// Room for the write's own way to the server, and for a server's coarse timer.
const MARGIN: Duration = Duration::from_secs(2);
/// How long before its limit a connection is used, to keep it.
const LEAD: Duration = Duration::from_secs(1);
/// The usual time between the reads that keep a quiet host's connection, and the least.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
pub(super) const SHORTEST_KEEP_ALIVE: Duration = Duration::from_secs(10);
/// For this long after a server has closed a connection, nothing else counts as proof.
const DISTRUST: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct IdleLimit {
    /// The longest that a connection has been idle and still open.
    survived: Duration,
    last_close: Option<Instant>,
}

impl IdleLimit {
    /// A connection is open after being idle for this long.
    pub fn note_open(&mut self, idle: Duration, now: Instant) {
        if !self.is_distrusted(now) {
            self.survived = self.survived.max(idle);
        }
    }

    /// An idle connection has closed. It was last seen open after being idle for this long.
    pub fn note_closed(&mut self, idle: Duration, now: Instant) {
        self.survived = self.survived.min(idle);
        self.last_close = Some(now);
    }

    /// A write may use a connection that has been idle for less than this.
    pub fn for_writes(&self) -> Duration {
        self.survived.saturating_sub(MARGIN).max(ASSUMED)
    }

    /// Whether it would help to leave a connection idle, and see how long it lasts.
    pub fn wants_proof(&self, now: Instant) -> bool {
        self.for_writes() < KEEP_ALIVE + LEAD && !self.is_distrusted(now)
    }

    /// After how much quiet a read should keep the connection, unless that would take too many.
    pub fn keep_alive_after(&self, now: Instant) -> Option<Duration> {
        let after = KEEP_ALIVE.min(self.for_writes() - LEAD);
        (after >= SHORTEST_KEEP_ALIVE || self.wants_proof(now)).then_some(after)
    }

    fn is_distrusted(&self, now: Instant) -> bool {
        self.last_close.is_some_and(|closed| now < closed + DISTRUST)
    }
}
