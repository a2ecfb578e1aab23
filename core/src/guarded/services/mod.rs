//! The driver of [`mamori_machine::services`]. One monitor serves all the brokers of a daemon.

mod settings;
mod store_sync;
mod write;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use mamori_machine::orders::{Moment, Tick};
use mamori_machine::services::{
    REVIEW_EVERY, Service, ServiceSettings, ServiceStatus, Services, service_key,
};
use mamori_model::Hazard;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

pub use self::settings::read_services;
pub(super) use self::write::WriteWatch;
use super::Inner;
use crate::event::{Event, Observer};
use crate::journal::Journal;
use crate::notice::{PositionsNote, ServiceNews, Topic};
use crate::{Caller, Clock, Context, Position};

/// Watches the services that call a daemon's brokers. Give a clone to each broker's builder.
#[derive(Clone)]
pub struct ServiceMonitor {
    shared: Arc<Shared>,
    /// They end with the last clone.
    tasks: Arc<Mutex<JoinSet<()>>>,
}

struct Shared {
    machine: Mutex<Services>,
    brokers: Mutex<Vec<Weak<Inner>>>,
    journal: Journal,
    observer: Arc<dyn Observer>,
    clock: Clock,
    /// The start of the machine's steady clock.
    origin: Instant,
    /// Whether the last run's record has been read. Nothing may replace it before that.
    restored: AtomicBool,
    /// Whether something was told that a restart must not tell again.
    has_news: AtomicBool,
    /// Whether the task that looks for silent services has been started.
    is_reviewing: AtomicBool,
}

impl ServiceMonitor {
    /// Starts to watch. What it learns is kept in the journal's store.
    pub fn start(
        settings: BTreeMap<String, ServiceSettings>,
        journal: &Journal,
        observer: Arc<dyn Observer>,
        context: &Context,
    ) -> Self {
        let watches_silence = watches_silence(&settings);
        let monitor = Self::in_memory(settings, journal, observer, context);
        monitor.tasks.lock().spawn(monitor.shared.clone().sync_loop());
        if watches_silence {
            monitor.start_reviews();
        }
        monitor
    }

    /// Goes by other settings from now on, and keeps what it knows of each service.
    pub fn reconfigure(&self, settings: BTreeMap<String, ServiceSettings>) {
        if watches_silence(&settings) {
            self.start_reviews();
        }
        self.shared.machine.lock().reconfigure(settings, self.shared.now());
    }

    fn start_reviews(&self) {
        if !self.shared.is_reviewing.swap(true, Ordering::Relaxed) {
            self.tasks.lock().spawn(self.shared.clone().review_loop());
        }
    }

    /// A monitor with no tasks, for a broker that is given none.
    pub(super) fn in_memory(
        settings: BTreeMap<String, ServiceSettings>,
        journal: &Journal,
        observer: Arc<dyn Observer>,
        context: &Context,
    ) -> Self {
        let now = Moment { tick: Tick::default(), wall: context.clock.now() };
        let shared = Shared {
            machine: Mutex::new(Services::new(settings, now)),
            brokers: Mutex::default(),
            journal: journal.clone(),
            observer,
            clock: context.clock.clone(),
            origin: context.clock.steady_now(),
            restored: AtomicBool::new(false),
            has_news: AtomicBool::new(false),
            is_reviewing: AtomicBool::new(false),
        };
        Self { shared: Arc::new(shared), tasks: Arc::default() }
    }

    /// How each service is, by name. It includes those that are halted and have not called.
    pub fn statuses(&self) -> Vec<ServiceStatus> {
        let mut statuses = self.shared.machine.lock().statuses(self.shared.now());
        for broker in self.shared.brokers() {
            for (name, reason) in broker.orders.service_halts() {
                let unseen = || ServiceStatus { name: Some(name.clone()), ..Default::default() };
                let status = statuses.entry(service_key(&name).into()).or_insert_with(unseen);
                status.halted.insert(broker.name.to_string(), reason);
            }
        }
        statuses.into_values().collect()
    }

    /// Saves what it knows, and stops.
    pub async fn shut_down(&self) {
        self.stop();
        self.shared.save_at_stop().await;
    }

    /// Stops at once and saves nothing, as a kill would.
    pub fn stop(&self) {
        self.tasks.lock().abort_all();
    }

    pub(super) fn add_broker(&self, broker: &Arc<Inner>) {
        self.shared.brokers.lock().push(Arc::downgrade(broker));
    }

    pub(super) fn remove_broker(&self, broker: &Arc<Inner>) {
        self.shared.brokers.lock().retain(|other| other.as_ptr() != Arc::as_ptr(broker));
    }

    /// Takes in all of a broker's positions, as they were at `asked`.
    pub(super) fn positions_read(&self, broker: &str, positions: &[Position], asked: Instant) {
        let (shared, asked) = (&self.shared, self.shared.tick(asked));
        let topics = shared.machine.lock().positions_read(broker, positions, asked, shared.now());
        shared.tell(topics);
    }

    /// Takes note of a sign of life.
    pub(super) fn called(&self, caller: &Caller) {
        self.update(caller, Service::called);
    }

    /// Takes note of the key of a service that runs under `mamori exec`.
    pub(super) fn showed_key(&self, caller: &Caller, is_real: bool) {
        self.update(caller, |service, _| {
            service.showed_key(is_real);
            None
        });
    }

    /// Changes one service, and tells what comes of it.
    fn update(
        &self,
        caller: &Caller,
        change: impl FnOnce(&mut Service, Moment) -> Option<ServiceNews>,
    ) {
        let now = self.shared.now();
        let mut machine = self.shared.machine.lock();
        let service = machine.service(caller.service.as_deref(), now);
        let topic = change(service, now).map(|news| service.topic(news));
        // An observer may ask for the statuses, which takes the lock.
        drop(machine);
        self.shared.tell(topic);
    }
}

fn watches_silence(settings: &BTreeMap<String, ServiceSettings>) -> bool {
    settings.values().any(|service| service.silent_after.is_some())
}

impl Shared {
    fn now(&self) -> Moment {
        Moment { tick: self.tick(Instant::now()), wall: self.clock.now() }
    }

    fn tick(&self, instant: Instant) -> Tick {
        Tick::default() + self.clock.steady_at(instant).saturating_duration_since(self.origin)
    }

    fn brokers(&self) -> Vec<Arc<Inner>> {
        self.brokers.lock().iter().filter_map(Weak::upgrade).collect()
    }

    fn tell(&self, topics: impl IntoIterator<Item = Topic>) {
        for topic in topics {
            self.has_news.store(true, Ordering::Relaxed);
            self.observer.observe(Event::Tell(topic));
        }
    }

    async fn review_loop(self: Arc<Self>) {
        loop {
            sleep(REVIEW_EVERY).await;
            let mut topics = self.machine.lock().review(self.now());
            for topic in &mut topics {
                if let Topic::Service { news: ServiceNews::Silent { held, .. }, .. } = topic {
                    *held = self.held();
                }
            }
            self.tell(topics);
        }
    }

    /// What each account holds. Positions do not say which service opened them.
    fn held(&self) -> BTreeMap<String, Option<PositionsNote>> {
        let mut brokers = self.brokers();
        brokers.retain(|broker| !broker.capabilities().plain_api);
        let held = |broker: &Arc<Inner>| {
            let mut note = broker.holdings.view().as_ref().map(PositionsNote::of);
            if let Some(note) = note.as_mut().filter(|_| broker.capabilities().data_stays_local) {
                note.held = None;
            }
            (broker.name.to_string(), note)
        };
        brokers.iter().map(held).collect()
    }
}

impl Inner {
    /// Takes note of a call of any kind.
    pub(super) fn called(&self, caller: &Caller) {
        self.observer.observe(Event::Called(caller.service.as_ref()));
        self.services.called(caller);
    }

    /// Why this caller's entries are refused, if a person has halted it or the broker.
    pub(super) fn halt_of(&self, caller: &Caller) -> Option<Hazard> {
        let of_service = || {
            let service = caller.service.as_deref()?;
            let reason = self.orders.service_halt(service)?;
            Some(Hazard::ServiceHalted { service: service.to_owned(), reason })
        };
        self.orders.halt_reason().map(Hazard::Halted).or_else(of_service)
    }

    /// Why no entry of this caller's may be sent, not even a copy of one that has been counted.
    pub(super) fn hazard_for(&self, caller: &Caller) -> Option<Hazard> {
        let feed = || self.feed_health.lock().hazard(caller.service.as_deref());
        self.halt_of(caller).or_else(|| self.hazard()).or_else(feed)
    }

    fn entry_limit_of(&self, caller: &Caller) -> Option<Hazard> {
        let shared = &self.services.shared;
        shared.machine.lock().hazard(caller.service.as_deref(), shared.now())
    }
}
