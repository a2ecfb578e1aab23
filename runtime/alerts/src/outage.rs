//! One incident as this daemon sees it: which brokers are down, for how long, and with what harm.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mamori_core::clock::between;
use mamori_core::event::Harm;
use mamori_core::notice::{Failure, Incident, Services, Trades};
use tokio::time::Instant;

use crate::documents::StoredIncident;
use crate::lifecycle::{Condition, FORGET_AFTER, Lifecycle, News};
use crate::local::{LocalIncident, LocalStatus};
use crate::member::{Down, Member};
use crate::moment::{Moment, SteadyClock};
use crate::services::MOST_SERVICES;
use crate::settings::AlertSettings;

pub(crate) struct Outage {
    pub settings: AlertSettings,
    pub record: Incident,
    pub members: BTreeMap<String, Member>,
    lifecycle: Lifecycle,
    /// The clock of `lifecycle`.
    clock: SteadyClock,
    /// When it last went from health to failure, or back.
    pub turned: Moment,
    /// The time spent failing, up to `tallied`.
    down: Duration,
    /// The part of that which counts towards `wait`.
    counted: Duration,
    /// The time that no daemon ran. It counts too, if the broker is found to be failing still.
    unwatched: Duration,
    tallied: Moment,
    /// No alert goes before this, unless a new cause needs a person.
    held_until: Instant,
    /// No word that it now needs a person goes before this.
    pub room_at: Instant,
    /// From this time on, health ends it if it is not announced.
    closes: Instant,
    /// The time spent failing when health last returned.
    down_before: Duration,
    /// Its longest spell of failure so far, and what that was.
    longest: Option<(Duration, Failure)>,
    /// When it began, if the broker had been seen to work.
    pub broke: Option<Moment>,
    /// The only endpoint that has failed in it, if there is just one.
    pub suspect: Option<String>,
    /// Until when the broker's next alert waits, if this was called over as the broker's outage and
    /// only then turned out to be one endpoint's.
    pub broker_quiet_until: Option<Instant>,
    /// Whether the store has it as open.
    pub stored_open: bool,
    /// Whether the store has it as announced.
    is_alert_stored: bool,
    store_works: bool,
}

/// The next thing to do about an incident.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Tell,
    /// Its brokers have left the config.
    Forget,
    Close,
}

impl Outage {
    pub fn begin(id: String, broker: &str, down: Down, rules: &AlertSettings, now: Moment) -> Self {
        let record = Incident {
            id,
            brokers: [broker.to_owned()].into(),
            endpoint: None,
            machines: BTreeSet::new(),
            offline: false,
            started_at: now.wall,
            ended_at: None,
            announced_at: None,
            down_seconds: 0,
            relapses: 0,
            failure: down.failure.clone(),
            overran: false,
            untested: false,
            services: Services::default(),
            trades: Trades::default(),
            positions: BTreeMap::new(),
            exits_waiting: None,
        };
        let members = [(broker.to_owned(), Member::Down(down))].into();
        Self::new(record, members, rules, now)
    }

    fn new(
        record: Incident,
        members: BTreeMap<String, Member>,
        settings: &AlertSettings,
        now: Moment,
    ) -> Self {
        Self {
            settings: settings.clone(),
            record,
            members,
            lifecycle: Lifecycle::default(),
            clock: SteadyClock::starting(now),
            turned: now,
            down: Duration::ZERO,
            counted: Duration::ZERO,
            unwatched: Duration::ZERO,
            tallied: now,
            held_until: now.steady,
            room_at: now.steady,
            closes: now.plus(settings.horizon()),
            down_before: Duration::ZERO,
            longest: None,
            broke: None,
            suspect: None,
            broker_quiet_until: None,
            stored_open: false,
            is_alert_stored: false,
            store_works: true,
        }
    }

    /// An incident that an earlier run left open. Its brokers count as down until they speak.
    pub fn restore(stored: StoredIncident, settings: &AlertSettings, now: Moment) -> Self {
        let StoredIncident { incident, told_at, alarms, saved_at, counted } = stored;
        let was_down = incident.ended_at.is_none() || counted.is_some();
        let unwatched = if was_down { between(saved_at, now.wall) } else { Duration::ZERO };
        let members = incident.brokers.iter().map(|name| (name.clone(), Member::Unheard)).collect();
        let announced = told_at.map(|at| Lifecycle::announced(at.min(now.wall), alarms));
        Self {
            lifecycle: announced.unwrap_or_default(),
            down: Duration::from_secs(incident.down_seconds).saturating_add(unwatched),
            counted: counted.unwrap_or_default(),
            unwatched: if incident.failure.expected { Duration::ZERO } else { unwatched },
            stored_open: true,
            ..Self::new(Incident { ended_at: None, ..incident }, members, settings, now)
        }
    }

    pub fn is_announced(&self) -> bool {
        self.lifecycle.is_announced()
    }

    pub fn was_ever_announced(&self) -> bool {
        self.record.announced_at.is_some()
    }

    /// Whether it is about this endpoint of the broker or, with `None`, about all of it.
    pub fn is_about(&self, broker: &str, endpoint: Option<&str>) -> bool {
        self.members.contains_key(broker) && self.record.endpoint.as_deref() == endpoint
    }

    pub fn is_unheard(&self, broker: &str) -> bool {
        matches!(self.members.get(broker), Some(Member::Unheard))
    }

    pub fn failures(&self) -> impl Iterator<Item = &Down> {
        self.members.values().filter_map(Member::down)
    }

    pub fn is_down(&self) -> bool {
        !self.members.values().all(Member::is_up)
    }

    /// Whether time counts: maintenance is silent.
    pub fn is_unexpected(&self) -> bool {
        self.failures().any(|down| !down.failure.expected)
    }

    /// Sets a broker's condition, or with `None` takes it out of this incident.
    pub fn update(&mut self, broker: &str, member: Option<Member>, now: Moment) {
        self.tally(now);
        let was_down = self.is_down();
        let was_expected = self.failures().next().is_some() && !self.is_unexpected();
        if self.is_unheard(broker) && matches!(member, Some(Member::Down(_))) {
            self.counted = self.counted.saturating_add(std::mem::take(&mut self.unwatched));
        }
        match member {
            Some(member) => self.members.insert(broker.to_owned(), member),
            None => self.members.remove(broker),
        };
        if !self.members.is_empty() {
            self.record.brokers.retain(|name| self.members.contains_key(name));
        }
        self.record.overran |= was_expected && self.is_unexpected();
        self.record.untested = self.members.values().any(Member::is_untested);
        if let Some(worst) = self.failures().max_by_key(|down| down.severity()) {
            let cut_off = worst.may_be_cut_off();
            self.record.failure = worst.failure.clone();
            self.record.offline &= cut_off;
        }
        if self.is_down() == was_down {
            return;
        }
        self.turned = now;
        self.record.ended_at = was_down.then_some(now.wall);
        if was_down {
            return self.keep_main_failure();
        }
        self.record.relapses = self.record.relapses.saturating_add(1);
        self.record.offline &= self.is_announced();
        if self.counted.is_zero() {
            self.closes = now.plus(self.settings.horizon());
        }
    }

    /// An outage is remembered by its longest spell, so that a later blip does not rename it.
    fn keep_main_failure(&mut self) {
        let spell = self.down.saturating_sub(self.down_before);
        self.down_before = self.down;
        match &self.longest {
            Some((longest, failure)) if *longest > spell => self.record.failure = failure.clone(),
            _ => self.longest = Some((spell, self.record.failure.clone())),
        }
    }

    pub fn affected(&mut self, service: Option<&str>, harm: Harm) {
        let Incident { services, trades, .. } = &mut self.record;
        match service {
            None => services.unnamed = true,
            Some(name) if services.named.len() < MOST_SERVICES => {
                services.named.insert(name.to_owned());
            }
            Some(_) => {}
        }
        #[warn(clippy::wildcard_enum_match_arm)]
        match harm {
            Harm::EntryRefused => trades.entries_refused += 1,
            Harm::ExitFailed => trades.exits_failed += 1,
            Harm::OrderUnknown => trades.orders_unknown += 1,
            Harm::Call => {}
            _ => {}
        }
    }

    pub fn narrow_to(&mut self, endpoint: &str) {
        self.record.endpoint = Some(endpoint.to_owned());
        let quiet_until = self.lifecycle.quiet_until(&self.settings);
        self.broker_quiet_until = quiet_until.map(|until| self.clock.instant(until));
    }

    pub fn set_store(&mut self, works: bool, is_written: bool) {
        self.store_works = works;
        self.is_alert_stored = self.is_announced() && (self.is_alert_stored || is_written);
    }

    pub fn mark_tested(&mut self, broker: &str) {
        if let Some(Member::Up { untested }) = self.members.get_mut(broker) {
            *untested = false;
            self.record.untested = self.members.values().any(Member::is_untested);
        }
    }

    pub fn mark_offline(&mut self) {
        self.record.offline = true;
    }

    /// Keeps its alert, if that has not gone, from going before `until`.
    pub fn hold_until(&mut self, until: Instant) {
        self.held_until = self.held_until.max(until);
    }

    /// Takes over the brokers of an incident that has turned out to be the same one.
    pub fn absorb(&mut self, other: Self, now: Moment) {
        self.record.add_harm(&other.record);
        for (broker, member) in other.members {
            self.record.brokers.insert(broker.clone());
            self.update(&broker, Some(member), now);
        }
    }

    fn condition(&self) -> Condition {
        let AlertSettings { wait, settle, window, .. } = self.settings;
        let alarms = self.failures().filter(|down| down.at_once).map(|down| down.failure.cause);
        let alarms: Vec<_> = alarms.collect();
        if !self.is_down() {
            // Whoever finds the alert in the store would repeat a recovery that is not there.
            let awaits_store = self.is_alert_stored && !self.store_works;
            let due = self.turned.plus(if awaits_store { settle.max(window) } else { settle });
            return Condition::Over { due: self.clock.time(due) };
        }
        if alarms.is_empty() && !self.is_unexpected() {
            return Condition::Waiting;
        }
        let left =
            if alarms.is_empty() { wait.saturating_sub(self.counted) } else { Duration::ZERO };
        let due = self.clock.time(self.held_until.max(self.tallied.plus(left)));
        Condition::Failing { alarms, due, room_at: self.clock.time(self.room_at) }
    }

    /// The next step and when it is due, unless an event comes first.
    pub fn next(&self) -> Option<(Instant, Step)> {
        if let Some((at, _)) = self.lifecycle.next(&self.condition(), &self.settings) {
            return Some((self.clock.instant(at), Step::Tell));
        }
        if self.is_down() {
            let unheard = self.failures().next().is_none();
            return unheard.then(|| (self.turned.plus(FORGET_AFTER), Step::Forget));
        }
        // One that has earned an alert, and waits out the hold, is no blip.
        let has_earned = self.counted >= self.settings.wait;
        let settled = self.turned.plus(self.settings.settle);
        Some((if has_earned { self.closes.max(settled) } else { self.closes }, Step::Close))
    }

    /// Takes a step that is due, and returns what to tell. `known` is the number of services.
    pub fn take(&mut self, step: Step, known: usize, now: Moment) -> Option<(News, Incident)> {
        self.tally(now);
        self.record.services.known = self.record.services.known.max(known);
        match step {
            Step::Tell => return self.tell(known, now),
            Step::Forget => {
                self.members.retain(|_, member| member.is_up());
                self.record.ended_at = Some(now.wall);
            }
            Step::Close => self.members.clear(),
        }
        None
    }

    fn tell(&mut self, known: usize, now: Moment) -> Option<(News, Incident)> {
        let condition = self.condition();
        let news =
            self.lifecycle.advance(&condition, &self.settings, self.clock.time(now.steady))?;
        self.record.announced_at.get_or_insert(now.wall);
        let mut incident = self.snapshot(known, now);
        if news == News::Recovered {
            self.counted = Duration::ZERO;
            self.closes = now.plus(self.settings.window);
        } else {
            incident.brokers.retain(|name| self.members.get(name).is_some_and(|one| !one.is_up()));
            incident.offline &= !self.members.values().any(Member::is_up);
        }
        Some((news, incident))
    }

    fn tally(&mut self, now: Moment) {
        let elapsed = now.since(self.tallied);
        if self.is_down() {
            self.down = self.down.saturating_add(elapsed);
        }
        self.counted = self.counted_by(now);
        self.tallied = now;
    }

    fn counted_by(&self, now: Moment) -> Duration {
        let untallied = if self.is_unexpected() { now.since(self.tallied) } else { Duration::ZERO };
        self.counted.saturating_add(untallied)
    }

    /// The incident as it stands.
    pub fn snapshot(&self, known: usize, now: Moment) -> Incident {
        let mut incident = self.record.clone();
        let untallied = if self.is_down() { now.since(self.tallied) } else { Duration::ZERO };
        incident.down_seconds = self.down.saturating_add(untallied).as_secs();
        // A restart forgets the callers, but not how many there were.
        let services = &mut incident.services;
        services.known = known.max(services.known).max(services.affected());
        incident.clean();
        incident
    }

    /// The incident for the other daemons, if it is announced.
    pub fn for_cluster(&self, known: usize, now: Moment) -> Option<LocalIncident> {
        let failing = matches!(self.condition(), Condition::Failing { .. });
        self.is_announced().then(|| LocalIncident {
            incident: self.snapshot(known, now),
            status: if failing { LocalStatus::Failing } else { LocalStatus::Waiting },
            alarms: self.lifecycle.alarms().to_vec(),
            age: self.broke.map(|broke| now.since(broke)),
            told_alone: false,
        })
    }

    /// The incident for the store. One that is not announced is shown as ending here, in case no
    /// later run takes it up.
    pub fn save(&mut self, known: usize, now: Moment) -> StoredIncident {
        let incident = self.snapshot(known, now);
        let told_at = self.lifecycle.announced_at().filter(|_| !self.members.is_empty());
        self.stored_open = told_at.is_some() || self.is_down();
        match told_at {
            Some(told_at) => StoredIncident {
                incident,
                told_at: Some(self.clock.wall_of(told_at, now)),
                alarms: self.lifecycle.alarms().to_vec(),
                saved_at: now.wall,
                counted: None,
            },
            None => StoredIncident {
                counted: self.is_down().then(|| self.counted_by(now)),
                ..StoredIncident::closed(incident, now.wall)
            },
        }
    }
}
