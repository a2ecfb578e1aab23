//! Decides what people are told and when, and sees that it arrives.
//!
//! ```text
//! events ─┬─ incidents ────────────────────────┬─ an outbox per destination ─ Notifier
//!         └─ rejections ─ repeats ─ summaries ─┘
//! ```
//!
//! One outage is one alert and one recovery notice, however many services it hits and even if the
//! daemon crashes in between. Nothing here makes a trade wait, and none of it needs the store.
//! Daemons that share a store agree on what is told of outages, and report each other's silence.

mod backlog;
mod cluster;
mod destination;
mod documents;
mod exits;
mod fold;
mod history;
mod incidents;
mod journal;
mod lifecycle;
mod local;
mod member;
mod message;
mod moment;
mod outage;
mod outbox;
mod pace;
mod positions;
mod reconfigure;
mod rejections;
mod repeats;
mod services;
mod settings;
mod state;
mod store;
mod summaries;
mod sync;
mod tasks;
mod unanswered;
mod watch;

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::Context;
use mamori_core::event::{Event, Harm, Observer};
pub use mamori_core::notice::Incident;
use mamori_core::store::{Store, StoreError};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, timeout, timeout_at};

pub use self::destination::{Destination, DestinationState, DestinationStatus};
pub use self::history::{IncidentFilter, IncidentPage, Uptime};
use self::moment::Moment;
use self::outbox::Outbox;
pub use self::settings::AlertSettings;
use self::state::{AlertState, LockedState};
use self::unanswered::SentOrder;
pub use self::watch::Watched;

/// The longest that a start or a stop waits for the store.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);
/// The longest that a stop waits for notices to go out. The rest go after the next start.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
/// The least time between heartbeats, and between signs of life in the store.
const HEARTBEAT_EVERY: Duration = Duration::from_mins(1);

/// The [`Observer`] that tells people. Dropping it is the same as [`Alerts::stop`].
pub struct Alerts {
    inner: Arc<AlertState>,
    /// Nothing once stopped.
    tasks: Mutex<Option<JoinSet<()>>>,
    /// Those of them that deliver, by the destination's name.
    deliveries: Mutex<BTreeMap<String, AbortHandle>>,
    next_heartbeat: Mutex<Instant>,
    heartbeat: Arc<Notify>,
}

impl Alerts {
    /// Starts, and takes up what the last run left in `store`. If the store does not answer, it
    /// works from memory and keeps trying.
    pub async fn start(
        settings: AlertSettings,
        destinations: Vec<Destination>,
        job_names: Vec<String>,
        store: Arc<dyn Store>,
        context: &Context,
    ) -> Arc<Self> {
        let alerts = Arc::new(AlertState::new(&settings, destinations, job_names, store, context));
        let (mut tasks, heartbeat) = (JoinSet::new(), Arc::new(Notify::new()));
        let (tried, first_try) = oneshot::channel();
        tasks.spawn(tasks::persist_task(alerts.clone(), tried));
        tasks.spawn(tasks::timer_task(alerts.clone()));
        if alerts.store.is_shared() {
            tasks.spawn(sync::sync_task(alerts.clone()));
        }
        let mut deliveries = BTreeMap::new();
        reconfigure::match_deliveries(&alerts, &mut tasks, &mut deliveries);
        tasks.spawn(tasks::heartbeat_task(alerts.clone(), heartbeat.clone()));
        let _ = timeout(STORE_TIMEOUT, first_try).await;
        let (tasks, next_heartbeat) = (Mutex::new(Some(tasks)), Mutex::new(Instant::now()));
        Arc::new(Self {
            inner: alerts,
            tasks,
            deliveries: deliveries.into(),
            next_heartbeat,
            heartbeat,
        })
    }

    /// The incidents that began at or after `since` or are not over, newest first, blips included.
    /// While the store fails, these are only the ones in memory.
    pub async fn incidents(
        &self,
        since: impl Into<Option<Timestamp>>,
        limit: usize,
    ) -> Vec<Incident> {
        let filter = IncidentFilter { since: since.into(), after: None, limit: Some(limit) };
        self.history(filter).await.incidents
    }

    /// The same a page at a time, with word of whether the store could be read.
    pub async fn history(&self, filter: IncidentFilter) -> IncidentPage {
        self.inner.incidents(filter, None).await
    }

    /// The incidents that are not over. It asks only memory.
    pub fn lasting_incidents(&self) -> Vec<Incident> {
        let alerts = &self.inner;
        let mut live =
            alerts.with(|state, now, _| state.incidents.live(alerts.known_services(now), now));
        live.retain(|incident| incident.ended_at.is_none());
        live
    }

    /// How well each broker has worked since then, while this daemon watched it.
    pub async fn uptime(&self, since: Timestamp) -> Result<BTreeMap<String, Uptime>, StoreError> {
        self.inner.uptime(since).await
    }

    /// How each destination is doing.
    pub fn destinations(&self) -> Vec<DestinationStatus> {
        self.inner.locked.lock().outboxes.iter().map(Outbox::status).collect()
    }

    /// Says that the daemon is doing its work; call it every few seconds. Once a minute, this pings
    /// the heartbeat and renews the sign of life that dates a crash.
    pub fn progress(&self) {
        let (now, mut next_heartbeat) = (Instant::now(), self.next_heartbeat.lock());
        let tasks = self.tasks.lock();
        if now < *next_heartbeat || tasks.is_none() {
            return;
        }
        *next_heartbeat = now + HEARTBEAT_EVERY;
        self.inner.mark_alive(true);
        // With nobody left to tell, silence makes the dead-man switch tell instead.
        let outboxes = &self.inner.locked.lock().outboxes;
        if outboxes.is_empty() || outboxes.iter().any(|to| to.state() != DestinationState::Dead) {
            self.heartbeat.notify_one();
        }
    }

    /// Sends what it can within a few seconds, stores the rest, and records a clean stop.
    pub async fn shut_down(&self) {
        self.end_run(DRAIN_TIMEOUT, false).await;
    }

    /// The same for a restart, which leaves the next run the news that waits for a summary. No send
    /// begins after `limit`, and one that is under way gets a third as long.
    pub async fn hand_over(&self, limit: Duration) {
        self.end_run(limit, true).await;
    }

    async fn end_run(&self, limit: Duration, is_followed: bool) {
        let Some(mut tasks) = self.tasks.lock().take() else { return };
        let alerts = &self.inner;
        alerts.advance();
        alerts.flush_held(is_followed);
        let (deadline, grace) = (Instant::now() + limit, limit / 3);
        let drained = async {
            self.sync().await;
            while alerts.locked.lock().outboxes.iter().any(Outbox::is_busy) {
                alerts.tried.notified().await;
            }
        };
        let _ = timeout_at(deadline, drained).await;
        // A send that is cut short may have arrived, and would be repeated. The request for the
        // lock outlives its timeout, and so keeps any other from beginning.
        let mut last_sends = pin!(alerts.sending.write());
        let _ended = timeout(grace, &mut last_sends).await;
        let _ = timeout_at(deadline + grace * 2, self.sync()).await;
        tasks.shutdown().await;
        alerts.with(|state, now, batch| {
            let incidents = state.incidents.save_all(alerts.known_services(now), now);
            incidents.iter().for_each(|stored| batch.add(stored));
        });
        alerts.mark_alive(false);
        let _ = timeout(STORE_TIMEOUT, alerts.store.flush()).await;
    }

    async fn sync(&self) {
        if self.inner.store.is_shared() {
            sync::sync(&self.inner, false).await;
        }
    }

    /// Stops at once, as if the process had been killed.
    pub fn stop(&self) {
        self.tasks.lock().take();
    }
}

impl Observer for Alerts {
    fn observe(&self, event: Event<'_>) {
        let alerts = &self.inner;
        #[warn(clippy::wildcard_enum_match_arm)]
        match event {
            Event::Called(service) => {
                return alerts.services.lock().saw(service, alerts.clock.steady_now());
            }
            Event::Sending { broker, service, exit, unanswered } => {
                let (broker, service) = (broker.to_owned(), service.cloned());
                let (at, unanswered) = (Moment::now(&alerts.clock), Arc::downgrade(unanswered));
                let order = SentOrder { broker, service, exit, at, unanswered };
                return alerts.locked.lock().incidents.unanswered.add(order);
            }
            Event::Positions { broker, holdings } => {
                let mut state = alerts.locked.lock();
                state.incidents.positions.update(broker, holdings);
                state.exits.positions(broker, holdings);
                let LockedState { exits, summaries, .. } = &mut *state;
                let has_changed = summaries.revise(|notice| exits.update(notice));
                if !state.rejections.positions(broker, holdings) && !has_changed {
                    return;
                }
            }
            Event::Tell(topic) => return alerts.tell(topic),
            Event::FailedEarlier { topic, at } => return alerts.recall(topic, at),
            Event::Troubled { broker, trouble } => {
                alerts.with(|state, now, _| {
                    state.incidents.troubled(broker, trouble, now);
                    state.summaries.begin(&state.incidents.affecting(broker), now);
                });
            }
            Event::Healthy { broker, untested } => {
                // An alert that is due must not be lost because the timer was slower than health.
                alerts.advance();
                alerts.with(|state, now, _| state.incidents.healthy(broker, untested, now));
            }
            Event::Affected { broker, service, harm } => {
                alerts.services.lock().saw(service, alerts.clock.steady_now());
                let service = service.map(|name| &**name);
                alerts.with(|state, now, _| {
                    state.incidents.affected(broker, service, harm, now);
                    // Orders that hang are the first sign of an outage, before any call has failed.
                    if matches!(harm, Harm::ExitFailed | Harm::OrderUnknown) {
                        state.summaries.begin(&[broker.to_owned()].into(), now);
                    }
                });
            }
            _ => return,
        }
        alerts.timer.notify_one();
    }
}
