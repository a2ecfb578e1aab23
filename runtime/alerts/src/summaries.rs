//! Folds the news of one broker's orders into a few messages, during an outage or a burst.
//!
//! The first notice goes at once, and summaries follow at growing intervals. That makes four
//! messages in ten minutes at most, or six with the outage's alert and its recovery notice.

use std::collections::{BTreeMap, VecDeque};
use std::mem::{discriminant, take};
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::{after, between};
use mamori_core::notice::{Notice, OrderNote, Resolution, Topic};
use mamori_core::store::{Document, Index};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::backlog::outdates;
use crate::moment::{Moment, SteadyClock};
use crate::settings::AlertSettings;
use crate::store::Batch;

/// The time in which messages are counted. Folding also ends after this long without one.
const PERIOD: Duration = Duration::from_mins(10);
const MOST_IN_PERIOD: u32 = 4;
/// The least time after the first message, the second, the third, and each later one.
const GAPS: [Duration; 4] = [
    Duration::from_secs(30),
    Duration::from_mins(2),
    Duration::from_mins(4),
    Duration::from_mins(5),
];
/// How long news waits for more of its kind, or for the bot's retry.
const GATHER: Duration = Duration::from_secs(10);
/// With no outage, this many notices in `BURST_WITHIN` go one by one, and the rest are folded.
const BURST: usize = 5;
const BURST_WITHIN: Duration = Duration::from_mins(1);
/// Past this many waiting notices, a new one replaces its like on the same symbol.
const MANY: usize = 300;
/// Past this many, new ones are only counted.
const MOST_WAITING: usize = 1000;

pub(crate) struct Summaries {
    daemon: String,
    clock: SteadyClock,
    /// Someone who wants to hear of outages sooner wants the first summary sooner too.
    wait: Duration,
    /// By broker.
    folds: BTreeMap<String, Fold>,
    /// When each broker's latest notices went unfolded.
    unfolded: BTreeMap<String, VecDeque<Timestamp>>,
}

/// One broker's messages so far, and the news that waits for the next.
#[derive(Clone, Serialize, Deserialize)]
struct Fold {
    sent: u32,
    /// How many may go within `PERIOD` of the first.
    allowed: u32,
    first_at: Timestamp,
    last_at: Timestamp,
    waiting: Vec<Notice>,
    waiting_since: Timestamp,
    omitted: u32,
    /// The outage is over, so what waits should follow its recovery notice.
    #[serde(skip)]
    hurried: bool,
    #[serde(skip)]
    unsaved: bool,
}

/// A [`Fold`] in the store, so that a crash neither loses its news nor starts its count again.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredFold {
    id: String,
    broker: String,
    open: bool,
    fold: Fold,
}

impl Document for StoredFold {
    const KIND: &'static str = "order-summary";

    fn index(&self) -> Index {
        Index { id: self.id.clone(), at: self.fold.last_at, open: self.open, ..Index::default() }
    }
}

/// A message that is due.
pub(crate) enum Message {
    /// A notice that has no other to be folded with.
    Alone(Box<Notice>),
    Summary(Box<Topic>),
}

impl Summaries {
    pub fn new(daemon: &str, settings: &AlertSettings, now: Moment) -> Self {
        Self {
            daemon: daemon.to_owned(),
            clock: SteadyClock::starting(now),
            wait: settings.wait,
            folds: BTreeMap::new(),
            unfolded: BTreeMap::new(),
        }
    }

    pub fn reconfigure(&mut self, settings: &AlertSettings) {
        self.wait = settings.wait;
    }

    /// Folds the news of this broker's orders from now on.
    pub fn begin(&mut self, broker: &str, now: Moment) {
        let now = self.clock.time(now.steady);
        self.folds.entry(broker.to_owned()).or_insert_with(|| Fold::new(now));
    }

    /// Keeps a notice about an order for a later message, or gives it back to be sent as it is.
    pub fn add(&mut self, broker: &str, notice: Notice, now: Moment) -> Option<Notice> {
        let now = self.clock.time(now.steady);
        if !self.folds.contains_key(broker) {
            let recent = self.unfolded.entry(broker.to_owned()).or_default();
            recent.retain(|&at| between(at, now) < BURST_WITHIN);
            if recent.len() < BURST {
                recent.push_back(now);
                return Some(notice);
            }
        }
        let after_burst = || Fold { sent: 1, ..Fold::new(now) };
        self.folds.entry(broker.to_owned()).or_insert_with(after_burst).add(notice, now);
        None
    }

    /// The broker has accepted `order`, which may be the retry of an exit whose failure waits.
    pub fn accepted(&mut self, order: &OrderNote) {
        let Some(fold) = self.folds.get_mut(&order.broker) else { return };
        for Notice { topic, .. } in &mut fold.waiting {
            // One that may yet fill is not settled by another.
            let failed = match topic {
                Topic::ExitFailed { .. } | Topic::ExitNotFound { .. } => true,
                Topic::OrderResolved { .. } => topic.leaves_position_open(),
                _ => false,
            };
            if let Some(first) = topic.order().filter(|first| failed && retries(order, first)) {
                let (order, resolution) = (first.clone(), Resolution::SentAgain);
                *topic = Topic::OrderResolved { order, resolution };
                fold.unsaved = true;
            }
        }
    }

    /// Takes note of a notice about an outage.
    pub fn outage_told(&mut self, topic: &Topic, now: Moment) {
        for broker in topic.incident().iter().flat_map(|incident| &incident.brokers) {
            if let Topic::Escalated { .. } = topic {
                self.begin(broker, now);
            }
            match (topic, self.folds.get_mut(broker)) {
                (Topic::Escalated { .. }, Some(fold)) => fold.allowed = MOST_IN_PERIOD - 1,
                (Topic::Recovered { .. }, Some(fold)) => fold.hurried = !fold.waiting.is_empty(),
                _ => {}
            }
        }
    }

    pub fn restore(&mut self, stored: StoredFold, now: Moment) {
        let StoredFold { broker, fold, .. } = stored;
        let mut fold = fold.retimed(|wall| self.clock.time_of_wall(wall, now));
        // The store may have opened late, after more news.
        if let Some(newer) = self.folds.remove(&broker) {
            newer.waiting.into_iter().for_each(|notice| fold.add(notice, newer.waiting_since));
            fold.sent = fold.sent.saturating_add(newer.sent);
            fold.last_at = fold.last_at.max(newer.last_at);
        }
        self.folds.insert(broker, fold);
    }

    /// When a message is next due, or a fold ends.
    pub fn wake_at(&self) -> Option<Instant> {
        let next = |fold: &Fold| fold.due(self.wait).unwrap_or(after(fold.last_at, PERIOD));
        self.folds.values().map(next).min().map(|at| self.clock.instant(at))
    }

    /// Takes the messages that are due.
    pub fn take_due(&mut self, now: Moment) -> Vec<Message> {
        let (wait, now) = (self.wait, self.clock.time(now.steady));
        let is_due = |fold: &Fold| fold.due(wait).is_some_and(|at| at <= now);
        let due = self.folds.iter_mut().filter(|(_, fold)| is_due(fold));
        due.map(|(broker, fold)| fold.take_message(broker, now)).collect()
    }

    /// Takes all that waits, because the daemon is stopping.
    pub fn take_all(&mut self, now: Moment) -> Vec<Message> {
        let now = self.clock.time(now.steady);
        let due = self.folds.iter_mut().filter(|(_, fold)| !fold.waiting.is_empty());
        due.map(|(broker, fold)| fold.take_message(broker, now)).collect()
    }

    /// Stores the folds that have changed, and ends those that have gone quiet.
    pub fn save(&mut self, now: Moment, batch: &mut Batch) {
        let Self { daemon, clock, .. } = self;
        self.folds.retain(|broker, fold| {
            let is_recent = clock.time(now.steady) < after(fold.last_at, PERIOD);
            let open = is_recent || !fold.waiting.is_empty();
            if take(&mut fold.unsaved) || !open {
                let fold = fold.clone().retimed(|time| clock.wall_of(time, now));
                let id = format!("{daemon}/{broker}");
                batch.add(&StoredFold { id, broker: broker.clone(), open, fold });
            }
            open
        });
    }
}

impl Fold {
    fn new(now: Timestamp) -> Self {
        Self {
            sent: 0,
            allowed: MOST_IN_PERIOD,
            first_at: now,
            last_at: now,
            waiting: Vec::new(),
            waiting_since: now,
            omitted: 0,
            hurried: false,
            unsaved: false,
        }
    }

    /// The same, with its times on another clock.
    fn retimed(self, convert: impl Fn(Timestamp) -> Timestamp) -> Self {
        Self {
            first_at: convert(self.first_at),
            last_at: convert(self.last_at),
            waiting_since: convert(self.waiting_since),
            ..self
        }
    }

    fn add(&mut self, notice: Notice, now: Timestamp) {
        if self.waiting.is_empty() {
            self.waiting_since = now;
        }
        self.unsaved = true;
        self.waiting.retain(|earlier| !outdates(&notice.topic, &earlier.topic));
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

    /// When the next message may go, if there is anything to say.
    fn due(&self, wait: Duration) -> Option<Timestamp> {
        let latest = self.waiting.last()?;
        let gathered = after(self.waiting_since, GATHER.min(wait));
        let has_room = self.sent < self.allowed;
        let gap = match self.sent as usize {
            // The bot may only just have been told "unknown", and be about to try again.
            0 if matches!(latest.topic, Topic::ExitNotFound { .. }) => return Some(gathered),
            0 => return Some(self.waiting_since),
            _ if self.hurried && has_room => return Some(self.waiting_since),
            1 => GAPS[0].min(wait),
            sent => GAPS[sent.min(GAPS.len()) - 1],
        };
        let paced = after(self.last_at, gap).max(gathered);
        Some(if has_room { paced } else { paced.max(after(self.first_at, PERIOD)) })
    }

    fn take_message(&mut self, broker: &str, now: Timestamp) -> Message {
        if self.sent == 0 {
            self.first_at = now;
        }
        self.sent = self.sent.saturating_add(1);
        self.last_at = now;
        self.hurried = false;
        self.unsaved = true;
        let omitted = take(&mut self.omitted);
        match <[Notice; 1]>::try_from(take(&mut self.waiting)) {
            Ok([notice]) => Message::Alone(Box::new(notice)),
            Err(notices) => {
                let news = notices.into_iter().map(|notice| notice.topic).collect();
                let broker = broker.to_owned();
                Message::Summary(Box::new(Topic::OrderSummary { broker, news, omitted }))
            }
        }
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

/// Whether two topics say the same of one symbol.
fn is_alike(one: &Topic, other: &Topic) -> bool {
    let symbol = |topic: &Topic| topic.order().map(|order| order.symbol.clone());
    discriminant(one) == discriminant(other)
        && one.leaves_position_open() == other.leaves_position_open()
        && symbol(one) == symbol(other)
}
