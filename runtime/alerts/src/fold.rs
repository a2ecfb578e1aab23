//! The news that waits for one broker's next message.

use std::collections::BTreeSet;
use std::mem::discriminant;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::{after, before};
use mamori_core::notice::{Notice, OrderNote, Resolution, Topic};
use mamori_core::store::{Document, Index};
use serde::{Deserialize, Serialize};

use crate::backlog::outdates;
use crate::pace::{PERIOD, Pace};

/// How long news waits for more of its kind, or for the bot's retry.
const GATHER: Duration = Duration::from_secs(10);
/// A burst of news is over when there has been none for this long.
const LULL: Duration = Duration::from_secs(15);
/// Past this many waiting notices, a new one replaces its like on the same symbol.
const MANY: usize = 300;
/// Past this many, new ones are only counted.
const MOST_WAITING: usize = 1000;
/// The most time between runs that may be a clock's error. A longer stop frees places again.
const MOST_DOUBTED: Duration = Duration::from_mins(30);

/// One broker's messages so far, and the news that waits for the next.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Fold {
    pub pace: Pace,
    /// When the broker was last known to be in trouble, to within a minute.
    pub troubled_at: Timestamp,
    /// The brokers that share its outage, and so its messages.
    pub with: BTreeSet<String>,
    pub waiting: Vec<Notice>,
    pub waiting_since: Timestamp,
    /// When the latest of it came.
    pub latest_at: Timestamp,
    /// When a stop last cut a wait short.
    cut_short_at: Option<Timestamp>,
    pub omitted: u32,
    /// The time since the last message that no run saw pass, and that `pace` leaves out.
    doubted: Duration,
    /// The outage is over or the daemon is stopping, so what waits should go as soon as it may.
    #[serde(skip)]
    pub hurried: bool,
    #[serde(skip)]
    pub unsaved: bool,
}

/// A [`Fold`] in the store, so that a restart neither loses its news nor starts its count again.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredFold {
    pub id: String,
    pub broker: String,
    #[serde(default)]
    pub daemon: String,
    #[serde(default)]
    pub saved_at: Timestamp,
    pub open: bool,
    pub fold: Fold,
}

impl Document for StoredFold {
    const KIND: &'static str = "order-summary";

    fn index(&self) -> Index {
        Index { id: self.id.clone(), at: self.saved_at, open: self.open, ..Index::default() }
    }
}

impl Fold {
    /// The same, with its times on another clock.
    pub fn retimed(self, convert: impl Fn(Timestamp) -> Timestamp) -> Self {
        Self {
            pace: self.pace.retimed(&convert),
            troubled_at: convert(self.troubled_at),
            waiting_since: convert(self.waiting_since),
            latest_at: convert(self.latest_at),
            cut_short_at: self.cut_short_at.map(&convert),
            ..self
        }
    }

    /// Takes note that the wall clock moved on by `unseen` between two runs, and returns how much
    /// of that to count. One of them may have had it wrong, which must not free a place.
    pub fn doubt(&mut self, unseen: Duration) -> Duration {
        let doubted = unseen.min(MOST_DOUBTED.saturating_sub(self.doubted));
        self.doubted += doubted;
        unseen - doubted
    }

    /// Lets what waits go before a stop, in case no run follows. If a stop did so a moment ago and
    /// a run did follow, these are restarts, which must not use up the places.
    pub fn hurry(&mut self, now: Timestamp) {
        let is_recent = |at| now < after(before(at, self.doubted), PERIOD);
        if !self.waiting.is_empty() && !self.cut_short_at.is_some_and(is_recent) {
            self.cut_short_at = Some(now);
            self.hurried = true;
            self.unsaved = true;
        }
    }

    /// Counts a message that goes `now`.
    pub fn record(&mut self, id: &str, now: Timestamp) {
        self.pace.record(id, now);
        self.doubted = Duration::ZERO;
        self.unsaved = true;
    }

    /// Adds what this run has folded and sent before it could read the last run's fold.
    pub fn continue_with(&mut self, newer: Self) {
        newer.waiting.into_iter().for_each(|notice| self.add(notice, newer.waiting_since));
        if self.pace.merge(&newer.pace) {
            self.doubted = Duration::ZERO;
        }
        self.with.extend(newer.with);
        self.troubled_at = self.troubled_at.max(newer.troubled_at);
        self.unsaved = true;
    }

    pub fn add(&mut self, notice: Notice, now: Timestamp) {
        if self.waiting.is_empty() {
            self.waiting_since = now;
            self.hurried = false;
        }
        self.unsaved = true;
        self.latest_at = self.latest_at.max(now);
        self.waiting.retain(|earlier| !replaces(&notice.topic, &earlier.topic));
        if self.waiting.len() >= MANY
            && let Some(at) = self.waiting.iter().position(|it| is_alike(&it.topic, &notice.topic))
        {
            self.waiting.remove(at);
            self.omitted = self.omitted.saturating_add(1);
        }
        if self.waiting.len() < MOST_WAITING {
            self.waiting.push(notice);
        } else {
            self.omitted = self.omitted.saturating_add(1);
        }
    }

    /// The broker has accepted `order`, which may be the retry of an exit whose failure waits.
    pub fn accepted(&mut self, order: &OrderNote) {
        for Notice { topic, .. } in &mut self.waiting {
            // One that may yet fill is not settled by another.
            let failed = match topic {
                Topic::ExitFailed { .. } | Topic::ExitNotFound { .. } => true,
                Topic::OrderResolved { .. } => topic.leaves_position_open(),
                _ => false,
            };
            if let Some(first) = topic.order().filter(|first| failed && retries(order, first)) {
                let (order, resolution) = (first.clone(), Resolution::SentAgain);
                *topic = Topic::OrderResolved { order, resolution };
                self.unsaved = true;
            }
        }
    }

    /// When the next message may go after those of `pace`, if there is anything to say. While the
    /// count `is_partial`, only an open position is told at once, in case the rest turns up.
    pub fn due(&self, pace: &Pace, wait: Duration, is_partial: bool) -> Option<Timestamp> {
        let latest = self.waiting.last()?;
        let gathered = after(self.waiting_since, GATHER.min(wait));
        // Only the limit doubts the clock. The gaps take its word.
        let by_the_clock = |at| before(at, self.doubted);
        let lull_at = after(self.latest_at, LULL.min(wait).saturating_add(self.doubted));
        let gap_ends = pace.gap_ends(wait, lull_at);
        let gap_ends = gap_ends.filter(|_| self.waiting_since < by_the_clock(pace.ends()));
        let can_wait = || !self.waiting.iter().any(|it| it.topic.leaves_position_open());
        let wanted = match gap_ends.map(by_the_clock) {
            _ if self.hurried => self.waiting_since,
            Some(gap_ends) => gap_ends.max(gathered),
            // The bot may only just have been told "unknown", and be about to try again.
            None if matches!(latest.topic, Topic::ExitNotFound { .. }) => gathered,
            // Jobs and bots fail together, and the first place is better kept for an exit.
            None if self.waiting.iter().all(|it| it.topic.order().is_none()) => gathered,
            None if is_partial && can_wait() => gathered,
            None => self.waiting_since,
        };
        Some(wanted.max(pace.room_at()))
    }
}

/// Whether `later` does what the exit `first` was to do.
pub(crate) fn retries(later: &OrderNote, first: &OrderNote) -> bool {
    later.closes()
        && first.closes()
        && later.id != first.id
        && later.is_stop() == first.is_stop()
        && (&later.symbol, &later.service, later.side)
            == (&first.symbol, &first.service, first.side)
        && (later.quantity, &later.other_size) == (first.quantity, &first.other_size)
}

/// Whether a summary with `later` has no need of `earlier`. A job or a bot that is well again may
/// have missed an exit meanwhile, so its trouble is still told.
fn replaces(later: &Topic, earlier: &Topic) -> bool {
    use Topic::{Job, Service};
    match (later, earlier) {
        (Job { job: new, .. }, Job { job: old, .. }) => new == old && earlier.is_all_clear(),
        (Service { service: new, .. }, Service { service: old, .. }) => {
            new == old && earlier.is_all_clear()
        }
        _ => outdates(later, earlier),
    }
}

/// Whether two topics say the same of one symbol.
fn is_alike(one: &Topic, other: &Topic) -> bool {
    let symbol = |topic: &Topic| topic.order().and_then(|order| order.symbol.clone());
    discriminant(one) == discriminant(other)
        && symbol(one).is_some()
        && one.leaves_position_open() == other.leaves_position_open()
        && symbol(one) == symbol(other)
}
