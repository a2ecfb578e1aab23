//! One service.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use mamori_model::Hazard;
use mamori_model::notice::{ServiceNews, Topic};
use mamori_model::time::{before, between};

use super::ServiceSettings;
use super::burst::Bursts;
use super::limit::EntryLimit;
use super::refusals::{Refusals, Refused};
use super::sales::{Sale, Sales};
use super::saved::SavedService;
use super::status::{ServiceConcern, ServiceStatus};
use super::tally::Tally;
use crate::orders::{Moment, Tick};

/// A service with no section in the config is listed for this long after its last call.
const LISTED_FOR: Duration = Duration::from_hours(7 * 24);

/// What one service has done lately. Its methods give the news that a person should hear.
#[derive(Debug)]
pub struct Service {
    name: Option<String>,
    settings: Option<ServiceSettings>,
    last_seen: Option<Timestamp>,
    presence: Presence,
    tally: Tally,
    limit: Option<EntryLimit>,
    bursts: Bursts,
    refusals: Refusals,
    pub(super) sales: Sales,
    could_bypass: bool,
}

#[derive(Clone, Copy, Debug)]
enum Presence {
    /// Its silence counts from this time.
    Expected(Tick),
    /// A person has been told that it has not called since this time.
    Silent(Timestamp),
    /// Its last call went to another daemon, which watches it.
    Elsewhere,
}

impl Service {
    pub(super) fn new(name: Option<&str>, settings: Option<ServiceSettings>, now: Moment) -> Self {
        Self {
            name: name.map(|name| name.trim().to_owned()),
            limit: settings.as_ref().and_then(|it| it.max_entries).map(EntryLimit::new),
            settings,
            last_seen: None,
            presence: Presence::Expected(now.tick),
            tally: Tally::default(),
            bursts: Bursts::default(),
            refusals: Refusals::default(),
            sales: Sales::default(),
            could_bypass: false,
        }
    }

    /// Goes by other settings from now on. The entries that it has sent still count.
    pub(super) fn reconfigure(&mut self, settings: Option<ServiceSettings>, now: Moment) {
        let is_watched = |it: &ServiceSettings| it.silent_after.is_some();
        if self.settings.as_ref().is_some_and(is_watched)
            != settings.as_ref().is_some_and(is_watched)
        {
            self.presence = Presence::Expected(now.tick);
        }
        let max_entries = settings.as_ref().and_then(|it| it.max_entries);
        self.limit = max_entries.map(|most| match self.limit.take() {
            Some(limit) => limit.changed_to(most),
            None => EntryLimit::new(most),
        });
        self.settings = settings;
    }

    /// It has made a call of any kind.
    pub fn called(&mut self, now: Moment) -> Option<ServiceNews> {
        self.tally.at(now).calls += 1;
        self.last_seen = Some(now.wall);
        self.now_is(Presence::Expected(now.tick))
    }

    /// It has called from under `mamori exec`, with a real key or with a stand-in.
    pub fn showed_key(&mut self, is_real: bool) {
        self.could_bypass = is_real;
    }

    /// Why it may send no more entries just now, if it may not.
    pub fn hazard(&self, now: Moment) -> Option<Hazard> {
        self.limit.as_ref()?.hazard(now)
    }

    /// A new entry of its is on its way to a broker.
    pub fn sent_entry(&mut self, now: Moment) -> Option<ServiceNews> {
        self.tally.at(now).entries += 1;
        match &mut self.limit {
            Some(limit) => {
                limit.count(now);
                None
            }
            // A person who has set a limit has said how many entries are too many.
            None => self.bursts.count(now),
        }
    }

    /// A close or a stop of its is on its way to a broker.
    pub fn sent_exit(&mut self, now: Moment) {
        self.tally.at(now).exits += 1;
    }

    /// A broker has taken a new order of its. `sale` is that order, if it sells a stated quantity.
    pub fn accepted(&mut self, broker: &str, sale: Option<Sale>, now: Moment) {
        self.refusals.accepted(broker);
        if let Some(sale) = sale {
            self.sales.sold(broker, sale, now);
        }
    }

    /// A broker has taken its order to buy `symbol`, so that its next sale repeats nothing.
    pub fn bought(&mut self, broker: &str, symbol: &str) {
        self.sales.bought(broker, symbol);
    }

    /// A write of its was refused, by mamori or by a broker.
    pub fn count_refusal(&mut self, now: Moment) {
        self.tally.at(now).refusals += 1;
    }

    /// An entry of its was refused for `max_entries`.
    pub fn was_limited(&mut self, now: Moment) -> Option<ServiceNews> {
        self.limit.as_mut()?.refused(now)
    }

    /// An order of its was turned down, and no other notice says so.
    pub fn was_refused(&mut self, refused: Refused, now: Moment) -> Option<ServiceNews> {
        self.refusals.refused(refused, now)
    }

    /// News of this service, as a notice's topic.
    pub fn topic(&self, news: ServiceNews) -> Topic {
        Topic::Service { service: self.name.clone(), news }
    }

    pub(super) fn review(&mut self, was_away: bool, now: Moment) -> Option<ServiceNews> {
        let settings = self.settings.as_ref()?;
        let (Presence::Expected(from), Some(limit)) = (self.presence, settings.silent_after) else {
            return None;
        };
        let is_closed = settings.calendar.as_ref().is_some_and(|it| !it.is_open(now.wall));
        if was_away || is_closed {
            self.presence = Presence::Expected(now.tick);
            return None;
        }
        if now.tick.since(from) < limit {
            return None;
        }
        let watched_since = before(now.wall, now.tick.since(from));
        let since = self.last_seen.unwrap_or(watched_since);
        self.presence = Presence::Silent(since);
        Some(ServiceNews::Silent {
            since,
            has_called: self.last_seen.is_some(),
            held: BTreeMap::new(),
        })
    }

    pub(super) fn heard_elsewhere(&mut self, at: Timestamp) -> Option<ServiceNews> {
        if self.last_seen >= Some(at) {
            return None;
        }
        self.last_seen = Some(at);
        self.now_is(Presence::Elsewhere)
    }

    /// Ends a silence, if there was one.
    fn now_is(&mut self, presence: Presence) -> Option<ServiceNews> {
        match std::mem::replace(&mut self.presence, presence) {
            Presence::Silent(since) => Some(ServiceNews::Back { since }),
            Presence::Expected(_) | Presence::Elsewhere => None,
        }
    }

    pub(super) fn saved(&self) -> Option<SavedService> {
        let is_ours = !matches!(self.presence, Presence::Elsewhere);
        let saved = SavedService {
            name: self.name.clone(),
            last_seen: self.last_seen.filter(|_| is_ours),
            silent_since: self.silent_since(),
            habit: self.bursts.habit_to_save(),
            short_told: self.sales.told_at,
            sales: self.sales.saved(),
            burst: self.bursts.burst_to_save(),
            entries: self.limit.as_ref().map(EntryLimit::sent_to_save).unwrap_or_default(),
            limited: self.limit.as_ref().and_then(EntryLimit::saved),
            refusals: self.refusals.saved(),
            minutes: self.tally.saved(),
        };
        (self.last_seen.is_some() || saved.silent_since.is_some()).then_some(saved)
    }

    /// A store that was slow to open may come after the service's first calls.
    pub(super) fn restore(&mut self, saved: SavedService, now: Moment) -> Option<ServiceNews> {
        // A person who has set a limit since has seen to the burst.
        self.bursts.restore(saved.habit, saved.burst.filter(|_| self.limit.is_none()), now);
        self.refusals.restore(saved.refusals, now);
        self.tally.restore(saved.minutes, now);
        if let Some(limit) = &mut self.limit {
            limit.restore_sent(&saved.entries, now);
        }
        if let Some((limit, refusal)) = self.limit.as_mut().zip(saved.limited) {
            limit.restore(refusal, now);
        }
        self.sales.restore(saved.sales, now);
        self.sales.told_at = self.sales.told_at.max(saved.short_told);
        let has_called = self.last_seen.is_some();
        self.last_seen = self.last_seen.or(saved.last_seen.map(|at| at.min(now.wall)));
        let is_watched = self.settings.as_ref().is_some_and(|it| it.silent_after.is_some());
        let since = saved.silent_since.filter(|_| is_watched)?;
        if has_called {
            return Some(ServiceNews::Back { since });
        }
        self.presence = Presence::Silent(since);
        None
    }

    pub(super) fn status(&self, now: Moment) -> ServiceStatus {
        let silent = self.silent_since().map(|since| ServiceConcern::Silent { since });
        let limited = self.limit.as_ref().and_then(|limit| limit.concern(now));
        let concerns = [silent, limited, self.bursts.concern(now), self.sales.concern()];
        ServiceStatus {
            name: self.name.clone(),
            last_seen: self.last_seen,
            last_hour: self.tally.last_hour(now),
            halted: BTreeMap::new(),
            could_bypass: self.could_bypass,
            concerns: concerns.into_iter().flatten().chain(self.refusals.concerns(now)).collect(),
        }
    }

    pub(super) fn is_listed(&self, now: Moment) -> bool {
        self.is_configured() || self.last_seen.is_some_and(|at| between(at, now.wall) < LISTED_FOR)
    }

    pub(super) fn is_configured(&self) -> bool {
        self.settings.is_some()
    }

    pub(super) fn last_seen(&self) -> Option<Timestamp> {
        self.last_seen
    }

    fn silent_since(&self) -> Option<Timestamp> {
        if let Presence::Silent(since) = self.presence { Some(since) } else { None }
    }
}
