//! One destination's queue: what goes next and when, and what a failure means.

use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::{Random, between};
use mamori_core::notice::{Kind, Notice, Topic, Undelivered, inert};
use tokio::time::Instant;

use crate::backlog::condense;
use crate::destination::{Attempt, Destination, DestinationState, DestinationStatus, Panicked};
use crate::documents::OutboxEntry;
use crate::moment::Moment;
use crate::store::Batch;

/// The most entries that wait.
const CAPACITY: usize = 200;
/// More entries than this, once the oldest is `STALE`, would be a flood.
const FEW: usize = 4;
const STALE: Duration = Duration::from_mins(10);
const FIRST_BACKOFF: Duration = Duration::from_secs(2);
const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
/// The longest wait that a service may ask for, and how often one that is gone is tried.
const LONGEST_WAIT: Duration = Duration::from_hours(1);
/// A destination that fails for this long counts as dead.
const DEAD_AFTER: Duration = Duration::from_mins(30);
/// An entry is given up after this many panics, and a destination after this many such entries.
const MOST_FAILURES: u32 = 3;

pub(crate) struct Outbox {
    pub destination: Destination,
    entries: Vec<OutboxEntry>,
    serial: i64,
    /// Nothing is sent before this.
    ready_at: Instant,
    streak: Option<Streak>,
    delivered_at: Option<Timestamp>,
}

/// The failures since the last success.
struct Streak {
    began: Moment,
    error: String,
    tries: u32,
    panics: u32,
    given_up: u32,
    dead: bool,
}

impl Outbox {
    pub fn new(destination: Destination, now: Moment) -> Self {
        let (entries, ready_at) = (Vec::new(), now.steady);
        Self { destination, entries, serial: 0, ready_at, streak: None, delivered_at: None }
    }

    /// The same entries, for this destination. A new address need not wait out the old one's pause.
    pub fn moved_to(self, destination: Destination, now: Moment) -> Self {
        let is_same = self.destination.has_notifier_of(&destination);
        Self { destination, ready_at: if is_same { self.ready_at } else { now.steady }, ..self }
    }

    /// Gives up its entries, since its destination has left the config.
    pub fn discard(self, batch: &mut Batch) {
        let own = self.entries.into_iter().filter(|entry| entry.waiting);
        own.for_each(|entry| batch.add(&entry.done()));
    }

    pub fn push(&mut self, notice: &Notice, batch: &mut Batch) {
        // Whoever never heard that a destination was dead need not hear that it is back.
        if let Topic::DestinationBack { destination: back } = &notice.topic
            && self.streak.is_some()
            && let Some(unsent) = self.entries.iter().position(|one| one.reports_dead(back))
        {
            return batch.add(&self.entries.remove(unsent).done());
        }
        self.queue(notice, true, batch);
    }

    /// Queues a notice that the cluster keeps, and that may yet go to another daemon. It has no
    /// row until it is adopted or sent, since that row may be the other daemon's.
    pub fn borrow(&mut self, notice: &Notice, batch: &mut Batch) {
        self.queue(notice, false, batch);
    }

    /// Keeps a borrowed notice for good.
    pub fn adopt(&mut self, id: &str, batch: &mut Batch) {
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.notice.id == id) {
            entry.waiting = true;
            batch.add(entry);
        }
    }

    /// Gives a borrowed notice back unsent.
    pub fn release(&mut self, id: &str) {
        self.entries.retain(|entry| entry.notice.id != id);
    }

    pub fn holds(&self, id: &str) -> bool {
        self.entries.iter().any(|entry| entry.notice.id == id)
    }

    fn queue(&mut self, notice: &Notice, waiting: bool, batch: &mut Batch) {
        self.serial = self.serial.saturating_add(1).max(notice.at.as_microsecond());
        let destination = self.destination.name().to_owned();
        let entry =
            OutboxEntry { destination, serial: self.serial, waiting, notice: notice.clone() };
        if waiting {
            batch.add(&entry);
        }
        self.entries.push(entry);
        if self.entries.len() > CAPACITY {
            condense(&mut self.entries, batch);
        }
    }

    /// Puts entries from an earlier run ahead of this run's.
    pub fn restore(&mut self, mut entries: Vec<OutboxEntry>) {
        entries.sort_by_key(|entry| entry.serial);
        self.serial = entries.iter().map(|entry| entry.serial).fold(self.serial, i64::max);
        self.entries.splice(..0, entries);
    }

    /// When the next entry may go, if there is one.
    pub fn ready_at(&self) -> Option<Instant> {
        (!self.entries.is_empty()).then_some(self.ready_at)
    }

    /// The notice to send now. It stays in the queue until [`Self::tried`] says otherwise.
    pub fn next(&mut self, now: Moment, batch: &mut Batch) -> Option<Notice> {
        if self.entries.len() > FEW && between(self.entries[0].notice.at, now.wall) > STALE {
            condense(&mut self.entries, batch);
        }
        // An outage's notice never waits behind others, except the one that introduces a backlog.
        let notices = || self.entries.iter().map(|entry| &entry.notice);
        let goes_first = |notice: &&Notice| {
            notice.topic.kind() == Kind::Outages || matches!(notice.topic, Topic::Skipped { .. })
        };
        notices().find(goes_first).or(notices().next()).cloned()
    }

    /// Takes note of a try, and returns any news for the other destinations.
    pub fn tried(
        &mut self,
        id: &str,
        attempt: Attempt,
        random: &Random,
        now: Moment,
        batch: &mut Batch,
    ) -> Option<Topic> {
        let destination = self.destination.name().to_owned();
        let failure = match attempt {
            Ok(Ok(pause)) => {
                self.finish(id, batch);
                self.ready_at = now.plus(pause.min(LONGEST_WAIT));
                self.delivered_at = Some(now.wall);
                let was_dead = self.streak.take().is_some_and(|streak| streak.dead);
                return was_dead.then_some(Topic::DestinationBack { destination });
            }
            Ok(Err(failure)) => Some(failure),
            Err(Panicked) => None,
        };
        let mut streak = self.streak.take().unwrap_or_else(|| Streak::new(now));
        let was_dead = streak.dead;
        let failure = failure.unwrap_or_else(|| streak.panicked());
        let backoff = streak.backoff(random);
        streak.error = inert(&failure.to_string());
        let pause = match failure {
            Undelivered::Retry { wait, .. } => wait.unwrap_or_default().max(backoff),
            Undelivered::Rejected(_) => {
                self.finish(id, batch);
                streak.given_up = streak.given_up.saturating_add(1);
                FIRST_BACKOFF
            }
            Undelivered::Dead(_) => {
                streak.dead = true;
                LONGEST_WAIT
            }
        };
        self.ready_at = now.plus(pause.min(LONGEST_WAIT));
        let futile = streak.tries >= MOST_FAILURES && now.since(streak.began) >= DEAD_AFTER;
        streak.dead |= futile || streak.given_up >= MOST_FAILURES;
        let news = (streak.dead && !was_dead)
            .then(|| Topic::DestinationDead { destination, error: streak.error.clone() });
        self.streak = Some(streak);
        news
    }

    fn finish(&mut self, id: &str, batch: &mut Batch) {
        if let Some(at) = self.entries.iter().position(|entry| entry.notice.id == id) {
            batch.add(&self.entries.remove(at).done());
        }
    }

    pub fn state(&self) -> DestinationState {
        match &self.streak {
            None => DestinationState::Working,
            Some(Streak { dead: false, .. }) => DestinationState::Failing,
            Some(Streak { dead: true, .. }) => DestinationState::Dead,
        }
    }

    /// Whether entries wait that are likely to arrive.
    pub fn is_busy(&self) -> bool {
        self.streak.is_none() && !self.entries.is_empty()
    }

    pub fn status(&self) -> DestinationStatus {
        DestinationStatus {
            name: self.destination.name().to_owned(),
            state: self.state(),
            waiting: self.entries.len(),
            error: self.streak.as_ref().map(|streak| streak.error.clone()),
            delivered_at: self.delivered_at,
        }
    }
}

impl Streak {
    fn new(began: Moment) -> Self {
        Self { began, error: String::new(), tries: 0, panics: 0, given_up: 0, dead: false }
    }

    /// One panic may be chance, but an entry that always causes one must not block the rest.
    fn panicked(&mut self) -> Undelivered {
        self.panics = (self.panics + 1) % MOST_FAILURES;
        match self.panics {
            0 => Undelivered::Rejected(Panicked::REASON.to_owned()),
            _ => Undelivered::retry(Panicked::REASON),
        }
    }

    /// Counts a try, and returns the wait before the next.
    fn backoff(&mut self, random: &Random) -> Duration {
        let full = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(self.tries));
        self.tries = self.tries.saturating_add(1);
        full.min(LONGEST_BACKOFF).mul_f64(0.5 + random.fraction() / 2.0)
    }
}
