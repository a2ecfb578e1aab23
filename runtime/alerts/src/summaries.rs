//! Folds the news of one broker's orders into a few messages, during an outage or a burst.
//!
//! The first notice goes at once, and summaries follow as the [`Pace`] allows.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::{after, before, between};
use mamori_core::notice::{Notice, OrderNote, Topic};
use tokio::time::Instant;

use crate::fold::{Fold, StoredFold};
use crate::message::Message;
use crate::moment::{Moment, SteadyClock};
use crate::pace::{PERIOD, Pace};
use crate::settings::AlertSettings;
use crate::store::Batch;

/// With no outage, this many notices in `BURST_WITHIN` go one by one, and the rest are folded.
const BURST: usize = 5;
const BURST_WITHIN: Duration = Duration::from_mins(1);
/// How often lasting trouble is written down.
const NOTE_TROUBLE_EVERY: Duration = Duration::from_mins(1);
/// How long it can take to hear that another daemon has found a broker in trouble.
const HEARD_WITHIN: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Summaries {
    daemon: String,
    clock: SteadyClock,
    /// Someone who wants to hear of outages sooner wants the first summary sooner too.
    wait: Duration,
    /// By broker.
    folds: BTreeMap<String, Fold>,
    /// Each broker's latest notices that went unfolded.
    unfolded: BTreeMap<String, Pace>,
    /// The brokers whose news another daemon folds.
    elsewhere: BTreeSet<String>,
    /// Whether the last run's folds have been read. Until then, any broker may be in an outage.
    is_restored: bool,
}

impl Summaries {
    pub fn new(daemon: &str, settings: &AlertSettings, now: Moment) -> Self {
        Self {
            daemon: daemon.to_owned(),
            clock: SteadyClock::starting(now),
            wait: settings.wait,
            folds: BTreeMap::new(),
            unfolded: BTreeMap::new(),
            elsewhere: BTreeSet::new(),
            is_restored: false,
        }
    }

    pub fn reconfigure(&mut self, settings: &AlertSettings) {
        self.wait = settings.wait;
    }

    /// `now`, by the clock of its paces.
    pub fn time(&self, now: Moment) -> Timestamp {
        self.clock.time(now.steady)
    }

    /// Folds the news of these brokers, which are in one outage, for the next ten minutes at least.
    pub fn begin(&mut self, brokers: &BTreeSet<String>, now: Moment) {
        let now = self.time(now);
        for broker in brokers {
            let fold = self.fold(broker);
            if after(fold.troubled_at, NOTE_TROUBLE_EVERY) <= now {
                fold.troubled_at = now;
                fold.unsaved = true;
            }
            for other in brokers.iter().filter(|other| *other != broker) {
                fold.unsaved |= fold.with.insert(other.clone());
            }
        }
    }

    /// Keeps a notice for a later message, or gives it back to be sent as it is.
    pub fn add(&mut self, broker: &str, notice: Notice, now: Moment) -> Option<Notice> {
        let now = self.time(now);
        if self.is_restored && !self.folds.contains_key(broker) && !self.elsewhere.contains(broker)
        {
            let recent = self.unfolded.entry(broker.to_owned()).or_default();
            *recent = recent.within(BURST_WITHIN, now);
            if recent.len() < BURST {
                recent.record(&notice.id, now);
                return Some(notice);
            }
            // The burst counts as the first message.
            self.fold(broker).record(&format!("before {}", notice.id), now);
        }
        self.fold(broker).add(notice, now);
        None
    }

    /// The broker has accepted `order`, which may be the retry of an exit whose failure waits.
    pub fn accepted(&mut self, order: &OrderNote) {
        if let Some(fold) = self.folds.get_mut(&order.broker) {
            fold.accepted(order);
        }
    }

    /// Takes note of a notice that people are sent, if it is about an outage.
    pub fn told(&mut self, notice: &Notice, now: Moment) {
        let Some(incident) = notice.topic.incident() else { return };
        let time = self.time(now);
        if !matches!(notice.topic, Topic::Recovered { .. }) {
            self.begin(&incident.brokers, now);
        }
        for (_, fold) in self.folds.iter_mut().filter(|(name, _)| incident.brokers.contains(*name))
        {
            match notice.topic {
                Topic::Escalated { .. } => fold.record(&notice.id, time),
                Topic::Recovered { .. } => fold.hurried = true,
                _ => {}
            }
        }
    }

    /// When one more message about these brokers would be within the limit.
    pub fn room_at(&self, brokers: &BTreeSet<String>) -> Instant {
        self.clock.instant(self.pace_of(brokers).room_at())
    }

    /// Takes up the last run's folds. A shared store has a clock of its own to correct them by.
    pub fn restore(&mut self, stored: Vec<StoredFold>, is_shared: bool, now: Moment) {
        for StoredFold { broker, mut fold, saved_at, .. } in stored {
            let unseen = between(saved_at, now.wall);
            let saved = before(self.time(now), if is_shared { unseen } else { fold.doubt(unseen) });
            let mut fold = fold.retimed(|wall| before(saved, between(wall, saved_at)));
            // The store may have opened late, after more news.
            if let Some(newer) = self.folds.remove(&broker) {
                fold.continue_with(newer);
            }
            self.folds.insert(broker, fold);
        }
        self.is_restored = true;
    }

    /// When a message is next due, or a fold ends. What is due already is left out.
    pub fn wake_at(&self, now: Moment) -> Option<Instant> {
        let next = |(broker, fold): (&String, &Fold)| self.due(broker).unwrap_or(ends(fold));
        let times = self.folds.iter().map(next).filter(|&at| at > self.time(now));
        times.min().map(|at| self.clock.instant(at))
    }

    /// The first broker whose message is due.
    pub fn first_due(&self, now: Moment) -> Option<String> {
        let is_due = |broker: &&String| self.due(broker).is_some_and(|at| at <= self.time(now));
        self.folds.keys().find(is_due).cloned()
    }

    /// Takes the messages that are due.
    pub fn take_due(&mut self, now: Moment) -> Vec<Message> {
        std::iter::from_fn(|| self.take_message(&self.first_due(now)?, now)).collect()
    }

    /// Lets what waits go before a stop, as far as the limit allows.
    pub fn hurry(&mut self, now: Moment) {
        let now = self.time(now);
        self.folds.values_mut().for_each(|fold| fold.hurry(now));
    }

    /// The broker that was last in trouble, here or at another daemon, if its news is still folded.
    pub fn latest_in_trouble(&self, now: Moment) -> Option<String> {
        let latest = self.folds.iter().max_by_key(|(_, fold)| fold.troubled_at);
        let own = latest.filter(|(_, fold)| self.time(now) < trouble_ends(fold));
        own.map(|(broker, _)| broker).or(self.elsewhere.first()).cloned()
    }

    /// Whether news of this order waits.
    pub fn holds(&self, order: &OrderNote) -> bool {
        let waiting = self.folds.get(&order.broker).into_iter().flat_map(|fold| &fold.waiting);
        waiting.filter_map(|notice| notice.topic.order()).any(|it| it.is_same(order))
    }

    /// Lets `change` revise each notice that waits, and says whether it did so to any.
    pub fn revise(&mut self, change: impl Fn(&mut Notice) -> bool) -> bool {
        let mut has_changed = false;
        for fold in self.folds.values_mut() {
            for notice in &mut fold.waiting {
                let changed = change(notice);
                fold.unsaved |= changed;
                has_changed |= changed;
            }
        }
        has_changed
    }

    /// Takes all that waits, whatever the limit.
    pub fn take_all(&mut self, now: Moment) -> Vec<Message> {
        let brokers: Vec<_> = self.folds.keys().cloned().collect();
        brokers.iter().filter_map(|broker| self.take_message(broker, now)).collect()
    }

    /// Stores the folds that have changed, and ends those that have gone quiet.
    pub fn save(&mut self, now: Moment, batch: &mut Batch) {
        let Self { daemon, clock, .. } = self;
        let time = clock.time(now.steady);
        self.folds.retain(|broker, fold| {
            fold.pace.forget_old(time);
            let open = time < ends(fold) || !fold.waiting.is_empty();
            if take(&mut fold.unsaved) || !open {
                batch.add(&StoredFold {
                    id: format!("{daemon}/{broker}"),
                    broker: broker.clone(),
                    daemon: daemon.clone(),
                    saved_at: now.wall,
                    open,
                    fold: fold.clone().retimed(|time| clock.wall_of(time, now)),
                });
            }
            open
        });
    }

    /// Stores how long ago the messages went, since the next run counts only time that was seen.
    pub fn save_ages(&mut self, now: Moment, batch: &mut Batch) {
        self.folds.values_mut().for_each(|fold| fold.unsaved |= !fold.pace.is_empty());
        self.save(now, batch);
    }

    /// Each broker's messages.
    pub fn paces(&self) -> impl Iterator<Item = (&String, &Pace)> {
        self.folds.iter().map(|(broker, fold)| (broker, &fold.pace))
    }

    /// Each broker's latest notices that went unfolded.
    pub fn unfolded(&self) -> impl Iterator<Item = (&String, &Pace)> {
        self.unfolded.iter()
    }

    /// Counts messages that any daemon has sent, at these times.
    pub fn count(&mut self, broker: &str, sent: &Pace) {
        if !sent.is_empty() {
            let fold = self.fold(broker);
            fold.unsaved |= fold.pace.correct(sent);
        }
    }

    /// Drops the waiting news that has been told.
    pub fn discard(&mut self, is_told: impl Fn(&Notice) -> bool) {
        for fold in self.folds.values_mut() {
            fold.unsaved |= fold.waiting.extract_if(.., |notice| is_told(notice)).count() > 0;
        }
    }

    /// Folds what the other daemons fold. What went out before word of that came is counted too.
    pub fn folded_elsewhere(&mut self, brokers: BTreeSet<String>, now: Moment) {
        for broker in &brokers {
            let unfolded = self.unfolded.remove(broker).unwrap_or_default();
            self.count(broker, &unfolded.within(HEARD_WITHIN, self.time(now)));
        }
        self.elsewhere = brokers;
    }

    /// Adds the news that waits at another daemon.
    pub fn include(&mut self, theirs: &StoredFold, now: Moment) {
        let since = self.clock.time_of_wall(theirs.fold.waiting_since, now);
        let latest = self.clock.time_of_wall(theirs.fold.latest_at, now);
        let fold = self.fold(&theirs.broker);
        fold.latest_at = fold.latest_at.max(latest);
        if fold.waiting.is_empty() {
            fold.waiting_since = since;
        }
        fold.waiting.extend(theirs.fold.waiting.iter().cloned());
        fold.with.extend(theirs.fold.with.iter().cloned());
    }

    fn fold(&mut self, broker: &str) -> &mut Fold {
        self.folds.entry(broker.to_owned()).or_default()
    }

    /// A broker, and those that share its messages.
    fn group(&self, broker: &str) -> BTreeSet<String> {
        let others = self.folds.get(broker).into_iter().flat_map(|fold| &fold.with);
        others.cloned().chain([broker.to_owned()]).collect()
    }

    fn pace_of(&self, brokers: &BTreeSet<String>) -> Pace {
        let mut pace = Pace::default();
        for fold in brokers.iter().filter_map(|broker| self.folds.get(broker)) {
            pace.merge(&fold.pace);
        }
        pace
    }

    fn due(&self, broker: &str) -> Option<Timestamp> {
        let pace = self.pace_of(&self.group(broker));
        self.folds.get(broker)?.due(&pace, self.wait, !self.is_restored)
    }

    fn take_message(&mut self, broker: &str, now: Moment) -> Option<Message> {
        let (id, now) = (self.folds.get(broker)?.waiting.last()?.id.clone(), self.time(now));
        let mut message = Message { brokers: Vec::new(), news: Vec::new(), omitted: 0 };
        for broker in self.group(broker) {
            let fold = self.fold(&broker);
            message.brokers.extend((!fold.waiting.is_empty()).then_some(broker));
            message.news.append(&mut fold.waiting);
            message.omitted = message.omitted.saturating_add(take(&mut fold.omitted));
            fold.record(&id, now);
            fold.hurried = false;
        }
        Some(message)
    }
}

/// When folding ends, unless there is more trouble or another message.
fn ends(fold: &Fold) -> Timestamp {
    trouble_ends(fold).max(fold.pace.ends())
}

fn trouble_ends(fold: &Fold) -> Timestamp {
    after(fold.troubled_at, PERIOD + NOTE_TROUBLE_EVERY)
}
