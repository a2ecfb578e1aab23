//! The services that call: when each was last seen, what it has done, and what looks wrong.
//!
//! A broker can be well while a bot is dead, or sends orders in a loop. Nothing else would notice.

mod burst;
mod limit;
mod refusals;
mod sales;
mod saved;
mod service;
mod status;
mod tally;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use mamori_model::calendar::Calendar;
use mamori_model::notice::{ServiceNews, Topic};
use mamori_model::{Hazard, Position};

pub use self::refusals::Refused;
pub use self::sales::Sale;
pub use self::saved::SavedService;
pub use self::service::Service;
pub use self::status::{ServiceConcern, ServiceCounts, ServiceStatus};
use crate::orders::{ASLEEP, Moment, Tick};

/// The most services that are kept beside the configured ones, since callers choose their names.
pub const MOST_SERVICES: usize = 256;
/// How often the driver calls [`Services::review`].
pub const REVIEW_EVERY: Duration = Duration::from_secs(5);

/// What is expected of one service.
#[derive(Clone, Debug, Default)]
pub struct ServiceSettings {
    /// How long it may go without a call before a person is told.
    pub silent_after: Option<Duration>,
    /// The market in whose hours alone silence counts.
    pub calendar: Option<Calendar>,
    /// The most entries that it may send, and in how long.
    pub max_entries: Option<(u32, Duration)>,
}

/// The form in which two names are compared: `Trend` in a config is `trend` in a URL.
pub fn service_key(name: &str) -> Cow<'_, str> {
    let name = name.trim();
    if name.contains(char::is_uppercase) { name.to_lowercase().into() } else { name.into() }
}

/// Every service of one daemon, across its brokers.
#[derive(Debug)]
pub struct Services {
    /// By [`service_key`]. The empty key stands for all unnamed callers.
    known: BTreeMap<String, Service>,
    configured: usize,
    reviewed: Moment,
}

impl Services {
    /// The configured services, none of which has called yet.
    pub fn new(settings: BTreeMap<String, ServiceSettings>, now: Moment) -> Self {
        let entry = |(name, settings): (String, _)| {
            (service_key(&name).into_owned(), Service::new(Some(&name), Some(settings), now))
        };
        let known: BTreeMap<_, _> = settings.into_iter().map(entry).collect();
        Self { configured: known.len(), known, reviewed: now }
    }

    /// Goes by other settings from now on, and keeps what it knows of each service.
    pub fn reconfigure(&mut self, settings: BTreeMap<String, ServiceSettings>, now: Moment) {
        let mut configured = BTreeMap::new();
        for (name, settings) in settings {
            let key = service_key(&name).into_owned();
            self.known.entry(key.clone()).or_insert_with(|| Service::new(Some(&name), None, now));
            configured.insert(key, settings);
        }
        self.configured = configured.len();
        for (key, service) in &mut self.known {
            service.reconfigure(configured.remove(key), now);
        }
        self.known.retain(|_, service| service.is_configured() || service.last_seen().is_some());
    }

    /// The service with this name. A new one displaces the one that has been idle longest.
    pub fn service(&mut self, name: Option<&str>, now: Moment) -> &mut Service {
        let key = service_key(name.unwrap_or_default());
        if self.known.len() >= self.configured + MOST_SERVICES && !self.known.contains_key(&*key) {
            let callers = self.known.iter().filter(|(_, service)| !service.is_configured());
            let idlest = callers.min_by_key(|(_, service)| service.last_seen());
            if let Some(idlest) = idlest.map(|(key, _)| key.clone()) {
                self.known.remove(&idlest);
            }
        }
        self.known.entry(key.into_owned()).or_insert_with(|| Service::new(name, None, now))
    }

    /// Why this service may send no more entries just now, if it may not.
    pub fn hazard(&self, name: Option<&str>, now: Moment) -> Option<Hazard> {
        self.known.get(&*service_key(name?))?.hazard(now)
    }

    /// Tells of each service that has just gone silent.
    pub fn review(&mut self, now: Moment) -> Vec<Topic> {
        // A bot cannot call while the machine sleeps or the daemon is frozen.
        let was_away = now.since(self.reviewed) > REVIEW_EVERY + ASLEEP;
        self.reviewed = now;
        self.news(|service| service.review(was_away, now))
    }

    /// Takes in all of a broker's positions, and tells who has gone short by mistake.
    pub fn positions_read(
        &mut self,
        broker: &str,
        positions: &[Position],
        asked: Tick,
        now: Moment,
    ) -> Vec<Topic> {
        self.news(|service| service.sales.positions_read(broker, positions, asked, now))
    }

    /// What should outlive a restart, and what other daemons need to know.
    pub fn saved(&self) -> Vec<SavedService> {
        self.known.values().filter_map(Service::saved).collect()
    }

    /// Takes up what this daemon saved in its last run.
    pub fn restore(&mut self, saved: Vec<SavedService>, now: Moment) -> Vec<Topic> {
        let restore = |saved: SavedService| {
            let service = self.service(saved.name.as_deref(), now);
            service.restore(saved, now).map(|news| service.topic(news))
        };
        saved.into_iter().filter_map(restore).collect()
    }

    /// Takes in what another daemon has saved. A service that calls that one is not silent.
    pub fn heard_elsewhere(&mut self, saved: &[SavedService]) -> Vec<Topic> {
        let hear = |saved: &SavedService| {
            let service = self.known.get_mut(&*service_key(saved.name.as_deref()?))?;
            service.heard_elsewhere(saved.last_seen?).map(|news| service.topic(news))
        };
        saved.iter().filter_map(hear).collect()
    }

    /// How each service is, by [`service_key`]. Halts are the brokers' to add.
    pub fn statuses(&self, now: Moment) -> BTreeMap<String, ServiceStatus> {
        let listed = self.known.iter().filter(|(_, service)| service.is_listed(now));
        listed.map(|(key, service)| (key.clone(), service.status(now))).collect()
    }

    fn news(&mut self, mut ask: impl FnMut(&mut Service) -> Option<ServiceNews>) -> Vec<Topic> {
        let topic = |service: &mut Service| ask(service).map(|news| service.topic(news));
        self.known.values_mut().filter_map(topic).collect()
    }
}
