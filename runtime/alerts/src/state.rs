//! The state machines under one lock, so that an incident and its notices are stored together.

mod orders;

use std::sync::Arc;

use jiff::Timestamp;
use mamori_core::clock::{Random, between};
use mamori_core::notice::{Kind, Notice, Topic, Wording};
use mamori_core::store::{Query, Store, StoreError};
use mamori_core::{Clock, Context};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::cluster::PendingSync;
use crate::destination::{Attempt, Destination};
use crate::documents::{OutboxEntry, RunMarker, StoredIncident};
use crate::exits::TroubledExits;
use crate::fold::StoredFold;
use crate::incidents::Incidents;
use crate::journal::JournalAlerts;
use crate::moment::Moment;
use crate::outbox::Outbox;
use crate::rejections::{Rejections, StoredRejection};
use crate::repeats::RepeatSuppressor;
use crate::services::KnownServices;
use crate::settings::AlertSettings;
use crate::store::{AlertStore, Batch};
use crate::summaries::Summaries;
use crate::watch::StoredWatch;

/// The most restarts that are told within one `window`.
const MOST_RESTARTS: usize = 3;

/// What the observer and the background tasks share.
pub(crate) struct AlertState {
    pub clock: Clock,
    pub random: Random,
    /// What a reload replaces. No other lock is taken while this one is held.
    pub setup: Mutex<Arc<Setup>>,
    pub store: AlertStore,
    /// Apart from the rest, since every call touches it.
    pub services: Mutex<KnownServices>,
    pub locked: Mutex<LockedState>,
    /// Wakes the timer.
    pub timer: Notify,
    /// Wakes every delivery task.
    pub delivery_wanted: Notify,
    /// Wakes whoever waits for the outboxes to empty.
    pub tried: Notify,
    /// Wakes the sync with the other daemons on a shared store.
    pub sync_wanted: Notify,
    /// Held during a sync.
    pub syncing: tokio::sync::Mutex<()>,
    /// Read during each send. A stop writes it, to let those end and no other begin.
    pub sending: tokio::sync::RwLock<()>,
    /// This machine's name, if others share the store.
    machine: Option<String>,
    started_at: Timestamp,
}

/// What comes from the config.
pub(crate) struct Setup {
    pub context: Context,
    pub settings: AlertSettings,
}

/// The part of it that changes together.
pub(crate) struct LockedState {
    pub incidents: Incidents,
    pub outboxes: Vec<Outbox>,
    pub pending: PendingSync,
    /// Whether it decides by itself on its messages about orders: its store is not shared, or the
    /// last sync failed.
    pub alone: bool,
    pub watch: StoredWatch,
    pub summaries: Summaries,
    pub rejections: Rejections,
    pub exits: TroubledExits,
    pub suppressor: RepeatSuppressor,
    pub journal: JournalAlerts,
    /// Set once the last run's mark has been read, which must come before it is overwritten.
    marker: Option<RunMarker>,
    /// Whether an exit has failed since the marker was renewed.
    marker_is_due: bool,
    /// If the last run crashed, up to when it had stored what it was told of failed exits.
    stored_until: Option<Timestamp>,
    /// The last run's failed exits, until its mark has been read.
    recalled: Vec<(Topic, Timestamp)>,
}

impl LockedState {
    pub fn outbox(&mut self, name: &str) -> Option<&mut Outbox> {
        self.outboxes.iter_mut().find(|outbox| outbox.destination.name() == name)
    }
}

impl AlertState {
    pub fn new(
        settings: &AlertSettings,
        destinations: Vec<Destination>,
        jobs: Vec<String>,
        store: Arc<dyn Store>,
        context: &Context,
    ) -> Self {
        let now = Moment::now(&context.clock);
        let machine = store.is_shared().then(|| context.machine.clone());
        let store = AlertStore::new(store, context);
        let state = LockedState {
            watch: StoredWatch::new(&store.daemon, &context.brokers, now.wall),
            incidents: Incidents::new(settings.clone(), context.random.clone(), machine.clone()),
            outboxes: destinations.into_iter().map(|to| Outbox::new(to, now)).collect(),
            pending: PendingSync::default(),
            alone: !store.is_shared(),
            summaries: Summaries::new(&store.daemon, settings, now),
            rejections: Rejections::default(),
            exits: TroubledExits::default(),
            suppressor: RepeatSuppressor::new(settings),
            journal: JournalAlerts::new(settings, now),
            marker: None,
            marker_is_due: false,
            stored_until: None,
            recalled: Vec::new(),
        };
        Self {
            clock: context.clock.clone(),
            random: context.random.clone(),
            setup: Arc::new(Setup { context: context.clone(), settings: settings.clone() }).into(),
            store,
            services: Mutex::new(KnownServices::new(jobs)),
            locked: Mutex::new(state),
            timer: Notify::new(),
            delivery_wanted: Notify::new(),
            tried: Notify::new(),
            sync_wanted: Notify::new(),
            syncing: tokio::sync::Mutex::default(),
            sending: tokio::sync::RwLock::default(),
            machine,
            started_at: now.wall,
        }
    }

    pub fn setup(&self) -> Arc<Setup> {
        self.setup.lock().clone()
    }

    /// Runs `change` under the lock, and hands what it wrote to the store as one batch.
    pub fn with<T>(&self, change: impl FnOnce(&mut LockedState, Moment, &mut Batch) -> T) -> T {
        let (mut state, mut batch) = (self.locked.lock(), Batch::default());
        let now = Moment::now(&self.clock);
        let result = change(&mut state, now, &mut batch);
        self.store.write(batch, now.wall);
        result
    }

    pub fn known_services(&self, now: Moment) -> usize {
        self.services.lock().count(now.steady)
    }

    /// Takes the steps that are due, and says when the next is.
    pub fn advance(&self) -> Option<Instant> {
        self.with(|state, now, batch| {
            state.incidents.set_room(|brokers| state.summaries.room_at(brokers));
            let is_written = |id: &str| self.store.is_written::<StoredIncident>(id);
            state.incidents.set_store(self.can_record(state), is_written);
            for (stored, topic) in state.incidents.advance(self.known_services(now), now) {
                batch.add(&stored);
                match topic {
                    Some(topic) if self.store.is_shared() => {
                        state.pending.hold(topic);
                        self.sync_wanted.notify_one();
                    }
                    Some(topic) => self.tell_of_outage(topic, state, now, batch),
                    None => {}
                }
            }
            self.tell_of_journal(now.steady, state, now, batch);
            for notice in state.rejections.take_due(now, batch) {
                self.raise_unless_repeated(notice, state, now, batch);
            }
            self.send_summaries(state, now, batch);
            // It is stored with the news, so that the next run knows which news a crash has lost.
            if let Some(marker) = &mut state.marker
                && std::mem::take(&mut state.marker_is_due)
            {
                marker.at = now.wall;
                batch.add(marker);
            }
            let times = [
                state.incidents.wake_at(),
                state.journal.wake_at(),
                state.summaries.wake_at(now),
                state.rejections.wake_at(),
            ];
            times.into_iter().flatten().min()
        })
    }

    /// Whether the next run and the other daemons would learn of a notice that went now.
    fn can_record(&self, state: &LockedState) -> bool {
        let is_cut_off = self.store.is_shared() && state.alone;
        !(self.store.is_failing() || state.journal.is_failing() || is_cut_off)
    }

    pub fn tell_of_outage(
        &self,
        topic: Topic,
        state: &mut LockedState,
        now: Moment,
        batch: &mut Batch,
    ) {
        let notice = self.notice(topic);
        state.summaries.told(&notice, now);
        self.raise(state, notice, batch);
    }

    /// Tells what has been held back, since there may be no later run. News that would pass the
    /// limit on messages is left in the store for the next run or another daemon, if it can be.
    pub fn flush_held(&self, is_followed: bool) {
        self.with(|state, now, batch| {
            for notice in state.rejections.take_all(now, batch) {
                self.raise_unless_repeated(notice, state, now, batch);
            }
            if !self.store.is_open() || self.store.is_failing() {
                let messages = state.summaries.take_all(now);
                self.send(messages, state, batch);
            }
            if !is_followed {
                state.summaries.hurry(now);
            }
            self.send_summaries(state, now, batch);
            if let Some(due) = state.journal.wake_at() {
                self.tell_of_journal(due, state, now, batch);
            }
        });
    }

    fn tell_of_journal(
        &self,
        due: Instant,
        state: &mut LockedState,
        now: Moment,
        batch: &mut Batch,
    ) {
        if let Some((topic, repeats)) = state.journal.take(due, now) {
            self.raise(state, Notice { repeats, ..self.notice(topic) }, batch);
        }
    }

    pub fn tell(&self, mut topic: Topic) {
        self.with(|state, now, batch| {
            state.exits.name_positions(&mut topic);
            if let Topic::OrderPlaced { order } = &topic {
                state.accepted(order, batch);
            }
            if matches!(topic, Topic::ExitFailed { .. }) {
                state.marker_is_due = true;
                self.timer.notify_one();
            }
            if topic.kind() == Kind::Orders && !state.wants(Kind::Orders) {
                return;
            }
            match topic {
                Topic::JournalDown { error } => state.journal.failed(error),
                Topic::JournalBack => state.journal.works(now),
                topic => {
                    match state.rejections.add(self.notice(topic), now, batch) {
                        Some(notice) => self.raise_unless_repeated(notice, state, now, batch),
                        None => self.timer.notify_one(),
                    }
                    return;
                }
            }
            self.tell_of_journal(now.steady, state, now, batch);
            self.timer.notify_one();
        });
    }

    fn raise_unless_repeated(
        &self,
        notice: Notice,
        state: &mut LockedState,
        now: Moment,
        batch: &mut Batch,
    ) {
        if let Some(repeats) = state.suppressor.admit(&notice.topic, now) {
            self.raise_or_fold(Notice { repeats, ..notice }, state, now, batch);
        }
    }

    /// A notice from this daemon. One about an outage names its machines by itself.
    pub fn notice(&self, topic: Topic) -> Notice {
        let machine = self.machine.clone().filter(|_| topic.incident().is_none());
        Notice { machine, ..Notice::new(topic, &self.setup().context) }
    }

    /// Takes note of a try to send the notice `id` to one destination.
    pub fn record(&self, destination: &Destination, id: &str, attempt: Attempt) {
        self.with(|state, now, batch| {
            let Some(outbox) = state.outbox(destination.name()) else { return };
            // The failure of an address that has been replaced says nothing of the new one.
            if !matches!(attempt, Ok(Ok(_))) && !outbox.destination.has_notifier_of(destination) {
                return;
            }
            let change = outbox.tried(id, attempt, &self.random, now, batch);
            if let Some(error) = outbox.status().error {
                let destination = outbox.destination.name();
                tracing::warn!(destination, notice = id, error, "a notice was not delivered");
            }
            if let Some(topic) = change {
                self.raise(state, self.notice(topic), batch);
            }
        });
        self.tried.notify_one();
        self.sync_wanted.notify_one();
    }

    pub fn raise(&self, state: &mut LockedState, notice: Notice, batch: &mut Batch) {
        let notice = notice.cleaned();
        self.log(&notice);
        let about = match &notice.topic {
            Topic::DestinationDead { destination, .. } | Topic::DestinationBack { destination } => {
                Some(destination.as_str())
            }
            _ => None,
        };
        for outbox in &mut state.outboxes {
            let destination = &outbox.destination;
            if about != Some(destination.name())
                && let Some(notice) = notice.only(|kind| destination.wants(kind))
            {
                outbox.push(&notice, batch);
                self.delivery_wanted.notify_waiters();
            }
        }
    }

    pub fn log(&self, notice: &Notice) {
        let text =
            || Wording::of(&self.setup().context).render(notice).to_string().replace('\n', " | ");
        match (&notice.topic, notice.topic.kind()) {
            (Topic::Recovered { .. } | Topic::JournalBack, _)
            | (Topic::DestinationBack { .. } | Topic::DaemonBack { .. }, _)
            | (_, Kind::Orders) => tracing::info!(notice = notice.id, "{}", text()),
            _ => tracing::warn!(notice = notice.id, "{}", text()),
        }
    }

    /// Takes up what the last run left: its open incidents, its unsent notices and its crash.
    /// Nothing is written until this has worked, so all that it reads is the last run's.
    pub async fn restore(&self) -> Result<(), StoreError> {
        let mark = self.store.read::<RunMarker>(Query::id(&self.store.daemon)).await?.pop();
        let incidents = self.store.take_own::<StoredIncident>(self.started_at).await?;
        let mut entries = self.store.take_own::<OutboxEntry>(self.started_at).await?;
        let folds = self.store.take_own::<StoredFold>(self.started_at).await?;
        let rejections = self.store.take_own::<StoredRejection>(self.started_at).await?;
        self.with(|state, now, batch| {
            state.alone = !self.store.is_shared();
            state.summaries.restore(folds, self.store.is_shared(), now);
            for stored in incidents.into_iter().rev() {
                state.incidents.restore(stored, now);
            }
            for outbox in &mut state.outboxes {
                let name = outbox.destination.name();
                outbox.restore(entries.extract_if(.., |entry| entry.destination == name).collect());
                self.delivery_wanted.notify_waiters();
            }
            // The rest are for destinations that have left the config.
            entries.into_iter().for_each(|entry| batch.add(&entry.done()));
            for StoredRejection { notice, .. } in rejections {
                batch.add(&StoredRejection::ended(&notice));
                self.raise_unless_repeated(notice, state, now, batch);
            }
            state.stored_until = mark.as_ref().filter(|mark| mark.running).map(|mark| mark.at);
            let restarts_told = mark.map(|mark| self.tell_of_crash(mark, state, batch));
            let restarts_told = restarts_told.unwrap_or_default();
            let (daemon, machine) =
                (self.store.daemon.clone(), self.setup().context.machine.clone());
            let marker = RunMarker { daemon, machine, at: now.wall, running: true, restarts_told };
            batch.add(state.marker.insert(marker));
        });
        let recalled = std::mem::take(&mut self.locked.lock().recalled);
        recalled.into_iter().for_each(|(topic, at)| self.recall(topic, at));
        self.store.open();
        self.sync_wanted.notify_one();
        self.timer.notify_one();
        Ok(())
    }

    /// Tells of the crash, if there was one, and returns when the latest were told.
    fn tell_of_crash(
        &self,
        mark: RunMarker,
        state: &mut LockedState,
        batch: &mut Batch,
    ) -> Vec<Timestamp> {
        let (mut told, at) = (mark.restarts_told, self.started_at);
        told.retain(|&then| then <= at && between(then, at) < self.setup().settings.window);
        if mark.running {
            let topic = Topic::Restarted { down_since: mark.at };
            let notice = Notice { at, ..self.notice(topic) };
            if told.len() < MOST_RESTARTS {
                told.push(at);
                self.raise(state, notice, batch);
            } else {
                self.log(&notice);
            }
        }
        told
    }

    /// Renews the sign of life or, with `running` off, records a clean stop.
    pub fn mark_alive(&self, running: bool) {
        self.with(|state, now, batch| {
            state.watch.extend_to(now.wall);
            if let Some(marker) = &mut state.marker {
                batch.add(&state.watch);
                state.summaries.save_ages(now, batch);
                marker.at = now.wall;
                marker.running = running;
                batch.add(marker);
            }
        });
    }
}
