//! The state machines under one lock, so that an incident and its notices are stored together.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::destination::Attempt;
use super::documents::{Alive, Kept, Letter};
use super::folds::Folds;
use super::incidents::Incidents;
use super::ledger::{Batch, Ledger};
use super::moment::Moment;
use super::outbox::Outbox;
use super::roster::Roster;
use super::{AlertSettings, Destination};
use crate::Context;
use crate::clock::between;
use crate::notice::{Kind, Notice, Topic, Wording};
use crate::store::{Query, Store, StoreError};

/// The most restarts that are told within one `window`.
const MOST_RESTARTS: usize = 3;

pub(super) struct Desk {
    pub context: Context,
    pub ledger: Ledger,
    /// Apart from the rest, since every call touches it.
    pub roster: Mutex<Roster>,
    pub state: Mutex<State>,
    /// Wakes the timer.
    pub timer: Notify,
    /// Wakes each destination's courier.
    pub couriers: Vec<Notify>,
    /// Wakes whoever waits for the outboxes to empty.
    pub tried: Notify,
    wording: Wording,
    window: Duration,
    started_at: Timestamp,
}

pub(super) struct State {
    pub incidents: Incidents,
    pub outboxes: Vec<Outbox>,
    folds: Folds,
    /// Set once the last run's mark has been read, which must come before it is overwritten.
    alive: Option<Alive>,
}

impl Desk {
    pub fn new(
        settings: &AlertSettings,
        destinations: Vec<Destination>,
        jobs: Vec<String>,
        store: Arc<dyn Store>,
        context: &Context,
    ) -> Self {
        let now = Moment::now(&context.clock);
        let couriers = destinations.iter().map(|_| Notify::new()).collect();
        let state = State {
            incidents: Incidents::new(settings.clone(), context.random.clone()),
            outboxes: destinations.into_iter().map(|to| Outbox::new(to, now)).collect(),
            folds: Folds::new(settings),
            alive: None,
        };
        Self {
            context: context.clone(),
            ledger: Ledger::new(store, context),
            roster: Mutex::new(Roster::new(jobs)),
            state: Mutex::new(state),
            timer: Notify::new(),
            couriers,
            tried: Notify::new(),
            wording: Wording::of(context),
            window: settings.window,
            started_at: now.wall,
        }
    }

    /// Runs `change` under the lock, and hands what it wrote to the ledger as one batch.
    pub fn with<T>(&self, change: impl FnOnce(&mut State, Moment, &mut Batch) -> T) -> T {
        let (mut state, mut batch) = (self.state.lock(), Batch::default());
        let result = change(&mut state, Moment::now(&self.context.clock), &mut batch);
        self.ledger.write(batch);
        result
    }

    pub fn known_services(&self, now: Moment) -> usize {
        self.roster.lock().count(now.steady)
    }

    /// Takes the steps that are due, and says when the next is.
    pub fn advance(&self) -> Option<Instant> {
        self.with(|state, now, batch| {
            for (kept, topic) in state.incidents.advance(self.known_services(now), now) {
                batch.add(&kept);
                if let Some(topic) = topic {
                    self.raise(state, Notice::new(topic, &self.context), batch);
                }
            }
            state.incidents.wake_at()
        })
    }

    pub fn tell(&self, topic: Topic) {
        self.with(|state, now, batch| {
            let wanted = |outbox: &Outbox| outbox.destination.wants(Kind::Orders);
            if topic.kind() == Kind::Orders && !state.outboxes.iter().any(wanted) {
                return;
            }
            if let Some(repeats) = state.folds.admit(&topic, now) {
                self.raise(state, Notice { repeats, ..Notice::new(topic, &self.context) }, batch);
            }
        });
    }

    /// Takes note of a try to send the notice `id` to one destination.
    pub fn record(&self, destination: usize, id: &str, attempt: Attempt) {
        self.with(|state, now, batch| {
            let outbox = &mut state.outboxes[destination];
            let news = outbox.tried(id, attempt, &self.context.random, now, batch);
            if let Some(error) = outbox.status().error {
                let destination = outbox.destination.name();
                tracing::warn!(destination, notice = id, error, "a notice was not delivered");
            }
            if let Some(news) = news {
                self.raise(state, Notice::new(news, &self.context), batch);
            }
        });
        self.tried.notify_one();
    }

    fn raise(&self, state: &mut State, notice: Notice, batch: &mut Batch) {
        let notice = notice.cleaned();
        self.log(&notice);
        let about = match &notice.topic {
            Topic::DestinationDead { destination, .. } | Topic::DestinationBack { destination } => {
                Some(destination.as_str())
            }
            _ => None,
        };
        for (outbox, courier) in state.outboxes.iter_mut().zip(&self.couriers) {
            let destination = &outbox.destination;
            if destination.wants(notice.topic.kind()) && about != Some(destination.name()) {
                outbox.push(&notice, batch);
                courier.notify_one();
            }
        }
    }

    fn log(&self, notice: &Notice) {
        let text = || self.wording.render(notice).to_string().replace('\n', " | ");
        match (&notice.topic, notice.topic.kind()) {
            (Topic::Recovered { .. } | Topic::JournalBack | Topic::DestinationBack { .. }, _)
            | (_, Kind::Orders) => tracing::info!(notice = notice.id, "{}", text()),
            _ => tracing::warn!(notice = notice.id, "{}", text()),
        }
    }

    /// Takes up what the last run left: its announced incidents, its unsent notices and its crash.
    /// Nothing is written until this has worked, so all that it reads is the last run's.
    pub async fn restore(&self) -> Result<(), StoreError> {
        let open = || Query { open: true, ..Query::owner(&self.ledger.daemon) };
        let mark = self.ledger.read::<Alive>(open()).await?.pop();
        let incidents = self.ledger.read::<Kept>(open()).await?;
        let mut letters = self.ledger.read::<Letter>(open()).await?;
        self.with(|state, now, batch| {
            for kept in incidents.into_iter().rev() {
                state.incidents.restore(kept, now);
            }
            for (outbox, courier) in state.outboxes.iter_mut().zip(&self.couriers) {
                let name = outbox.destination.name();
                outbox
                    .restore(letters.extract_if(.., |letter| letter.destination == name).collect());
                courier.notify_one();
            }
            // The rest are for destinations that have left the config.
            letters.into_iter().for_each(|letter| batch.add(&letter.done()));
            let restarts_told = mark.map(|mark| self.tell_of_crash(mark, state, batch));
            let restarts_told = restarts_told.unwrap_or_default();
            let (daemon, at) = (self.ledger.daemon.clone(), now.wall);
            batch.add(state.alive.insert(Alive { daemon, at, running: true, restarts_told }));
        });
        self.ledger.open();
        self.timer.notify_one();
        Ok(())
    }

    /// Tells of the crash, if there was one, and returns when the latest were told.
    fn tell_of_crash(&self, mark: Alive, state: &mut State, batch: &mut Batch) -> Vec<Timestamp> {
        let (mut told, at) = (mark.restarts_told, self.started_at);
        told.retain(|&then| then <= at && between(then, at) < self.window);
        if mark.running {
            let topic = Topic::Restarted { down_since: mark.at };
            let notice = Notice { at, ..Notice::new(topic, &self.context) };
            if told.len() < MOST_RESTARTS {
                told.push(at);
                self.raise(state, notice, batch);
            } else {
                self.log(&notice);
            }
        }
        told
    }

    /// Renews the sign of life or, with `running` off, leaves word of a clean stop.
    pub fn mark_alive(&self, running: bool) {
        self.with(|state, now, batch| {
            if let Some(alive) = &mut state.alive {
                (alive.at, alive.running) = (now.wall, running);
                batch.add(alive);
            }
        });
    }
}
