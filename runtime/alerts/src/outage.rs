//! The life of one incident: when it is announced, repeated, called over and closed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::Cause;
use mamori_core::clock::between;
use mamori_core::event::Harm;
use mamori_core::notice::{Incident, Services, Topic, Trades};
use tokio::time::Instant;

use crate::AlertSettings;
use crate::cluster::{LocalIncident, LocalStatus};
use crate::documents::StoredIncident;
use crate::member::{Down, Member};
use crate::moment::Moment;
use crate::services::MOST_SERVICES;

pub(crate) const SHORTEST_REMINDER: Duration = Duration::from_mins(1);
/// A restored incident whose broker says nothing for this long has left the config.
pub(crate) const FORGET_AFTER: Duration = Duration::from_hours(24);

pub(crate) struct Outage {
    settings: AlertSettings,
    pub record: Incident,
    pub members: BTreeMap<String, Member>,
    phase: Phase,
    /// When it last went from health to failure, or back.
    pub turned: Moment,
    /// The time spent failing, up to `tallied`.
    down: Duration,
    tallied: Moment,
    /// The causes that needed a person and have been told.
    alarms: Vec<Cause>,
    /// When it began, if the broker had been seen to work.
    pub broke: Option<Moment>,
}

#[derive(Clone, Copy)]
enum Phase {
    /// People believe that all is well.
    Quiet {
        /// The time down that counts towards `wait`.
        counted: Duration,
        /// No alert goes before this, because a recovery notice has just gone.
        hold: Instant,
        /// From this time on, health ends the incident.
        closes: Instant,
    },
    /// People believe that it is down, and are owed a recovery notice.
    Announced { told_at: Timestamp, remind: Option<Instant> },
}

/// The next thing to do about an incident.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Detect,
    Escalate,
    Remind,
    Recover,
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
        };
        let closes = now.plus(horizon(rules));
        Self {
            settings: rules.clone(),
            record,
            members: [(broker.to_owned(), Member::Down(down))].into(),
            phase: Phase::Quiet { counted: Duration::ZERO, hold: now.steady, closes },
            turned: now,
            down: Duration::ZERO,
            tallied: now,
            alarms: Vec::new(),
            broke: None,
        }
    }

    /// An incident that an earlier run announced. Its brokers count as down until they speak.
    pub fn restore(stored: StoredIncident, settings: &AlertSettings, now: Moment) -> Self {
        let StoredIncident { incident, told_at, alarms, saved_at } = stored;
        let told_at = told_at.unwrap_or(saved_at);
        let unseen = incident.ended_at.map_or(between(saved_at, now.wall), |_| Duration::ZERO);
        Self {
            settings: settings.clone(),
            members: incident.brokers.iter().map(|name| (name.clone(), Member::Unheard)).collect(),
            phase: announced(told_at, settings, now),
            turned: now,
            down: Duration::from_secs(incident.down_seconds).saturating_add(unseen),
            tallied: now,
            alarms,
            broke: None,
            record: Incident { ended_at: None, ..incident },
        }
    }

    pub fn is_announced(&self) -> bool {
        matches!(self.phase, Phase::Announced { .. })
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
    fn is_unexpected(&self) -> bool {
        self.failures().any(|down| !down.failure.expected)
    }

    /// Sets a broker's condition, or with `None` takes it out of this incident.
    pub fn update(&mut self, broker: &str, member: Option<Member>, now: Moment) {
        self.tally(now);
        let was_down = self.is_down();
        let was_expected = self.failures().next().is_some() && !self.is_unexpected();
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
        if !was_down {
            self.record.relapses = self.record.relapses.saturating_add(1);
            self.record.offline &= self.is_announced();
            if let Phase::Quiet { counted: Duration::ZERO, closes, .. } = &mut self.phase {
                *closes = now.plus(horizon(&self.settings));
            }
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
        match harm {
            Harm::Call => {}
            Harm::EntryRefused => trades.entries_refused += 1,
            Harm::ExitFailed => trades.exits_failed += 1,
            Harm::OrderUnknown => trades.orders_unknown += 1,
        }
    }

    pub fn mark_offline(&mut self) {
        self.record.offline = true;
    }

    /// Keeps its alert, if that has not gone, from going before `until`.
    pub fn hold_until(&mut self, until: Instant) {
        if let Phase::Quiet { hold, .. } = &mut self.phase {
            *hold = until.max(*hold);
        }
    }

    /// Takes over the brokers of an incident that has turned out to be the same one.
    pub fn absorb(&mut self, other: Self, now: Moment) {
        self.record.add_harm(&other.record);
        for (broker, member) in other.members {
            self.record.brokers.insert(broker.clone());
            self.update(&broker, Some(member), now);
        }
    }

    /// The next step and when it is due, unless an event comes first.
    pub fn next(&self) -> Option<(Instant, Step)> {
        let AlertSettings { wait, settle, .. } = self.settings;
        let alarms = || self.failures().filter(|down| down.at_once);
        let fresh_alarm = alarms().any(|down| !self.alarms.contains(&down.failure.cause));
        let (at_once, settled) = (self.tallied.steady, self.turned.plus(settle));
        match self.phase {
            Phase::Quiet { counted, closes, .. } if !self.is_down() => {
                // One that has earned an alert, and waits out the hold, is no blip.
                Some((if counted >= wait { closes.max(settled) } else { closes }, Step::Close))
            }
            Phase::Quiet { .. } if fresh_alarm => Some((at_once, Step::Detect)),
            Phase::Quiet { hold, .. } if alarms().next().is_some() => Some((hold, Step::Detect)),
            Phase::Quiet { counted, hold, .. } => self
                .is_unexpected()
                .then(|| (hold.max(self.tallied.plus(wait.saturating_sub(counted))), Step::Detect)),
            Phase::Announced { .. } if !self.is_down() => Some((settled, Step::Recover)),
            Phase::Announced { .. } if fresh_alarm => Some((at_once, Step::Escalate)),
            Phase::Announced { .. } if self.failures().next().is_none() => {
                Some((self.turned.plus(FORGET_AFTER), Step::Forget))
            }
            Phase::Announced { remind, .. } => {
                let worth_it = self.is_unexpected() || alarms().next().is_some();
                remind.filter(|_| worth_it).map(|at| (at, Step::Remind))
            }
        }
    }

    /// Takes a step that is due, and returns what to tell. `known` is the number of services.
    pub fn take(&mut self, step: Step, known: usize, now: Moment) -> Option<Topic> {
        self.tally(now);
        self.record.services.known = self.record.services.known.max(known);
        match step {
            Step::Detect => {
                self.alarms.clear();
                self.record.announced_at.get_or_insert(now.wall);
                Some(Topic::Detected { incident: self.announce(known, now) })
            }
            Step::Escalate => Some(Topic::Escalated { incident: self.announce(known, now) }),
            Step::Remind => Some(Topic::Reminder { incident: self.announce(known, now) }),
            Step::Recover => {
                let hold = now.plus(self.settings.window);
                self.phase = Phase::Quiet { counted: Duration::ZERO, hold, closes: hold };
                Some(Topic::Recovered { incident: self.snapshot(known, now).into() })
            }
            Step::Forget => {
                self.members.retain(|_, member| member.is_up());
                self.record.ended_at = Some(now.wall);
                None
            }
            Step::Close => {
                self.members.clear();
                None
            }
        }
    }

    fn announce(&mut self, known: usize, now: Moment) -> Box<Incident> {
        self.phase = announced(now.wall, &self.settings, now);
        for down in self.members.values().filter_map(Member::down) {
            if down.at_once && !self.alarms.contains(&down.failure.cause) {
                self.alarms.push(down.failure.cause);
            }
        }
        let mut incident = self.snapshot(known, now);
        incident.brokers.retain(|name| self.members.get(name).is_some_and(|one| !one.is_up()));
        incident.offline &= !self.members.values().any(Member::is_up);
        incident.into()
    }

    fn tally(&mut self, now: Moment) {
        let (elapsed, unexpected) = (now.since(self.tallied), self.is_unexpected());
        if self.is_down() {
            self.down = self.down.saturating_add(elapsed);
        }
        if let Phase::Quiet { counted, .. } = &mut self.phase
            && unexpected
        {
            *counted += elapsed;
        }
        self.tallied = now;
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
        let failing = self.is_unexpected() || self.failures().any(|down| down.at_once);
        self.is_announced().then(|| LocalIncident {
            incident: self.snapshot(known, now),
            status: if failing { LocalStatus::Failing } else { LocalStatus::Waiting },
            alarms: self.alarms.clone(),
            age: self.broke.map(|broke| now.since(broke)),
            told_alone: false,
        })
    }

    /// The incident for the store. One that is not open will not be watched again, so it ends here.
    pub fn to_stored(&self, known: usize, now: Moment) -> StoredIncident {
        let mut incident = self.snapshot(known, now);
        let told_at = match self.phase {
            Phase::Announced { told_at, .. } if !self.members.is_empty() => Some(told_at),
            _ => None,
        };
        if told_at.is_none() {
            incident.ended_at.get_or_insert(now.wall);
        }
        StoredIncident { incident, told_at, alarms: self.alarms.clone(), saved_at: now.wall }
    }
}

/// How long an unannounced incident adds up its time down. Brief recoveries must not keep it from
/// ever reaching `wait`.
fn horizon(settings: &AlertSettings) -> Duration {
    settings.window.max(settings.wait.saturating_mul(4))
}

fn announced(told_at: Timestamp, settings: &AlertSettings, now: Moment) -> Phase {
    let left = |every: Duration| every.saturating_sub(between(told_at, now.wall));
    let remind = settings.remind.map(|every| now.plus(left(every.max(SHORTEST_REMINDER))));
    Phase::Announced { told_at, remind }
}
