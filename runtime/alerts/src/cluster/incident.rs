//! One outage as people have been told it, whichever daemons see it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::Cause;
use mamori_core::clock::{after, between};
use mamori_core::notice::{Failure, Incident, Topic};
use serde::{Deserialize, Serialize};

use super::view::View;
use crate::documents::StoredIncident;
use crate::lifecycle::{Condition, FORGET_AFTER, Lifecycle, NOTICED_WITHIN, News};
use crate::local::{LocalIncident, LocalStatus};

/// Its times are the database's.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct SharedIncident {
    /// The first is the one that announced it.
    #[serde(rename = "witnesses")]
    reports: Vec<DaemonReport>,
    opened_at: Timestamp,
    #[serde(flatten)]
    lifecycle: Lifecycle,
}

/// One daemon's incident. Its counts are as of the last change to the shared incident.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct DaemonReport {
    daemon: String,
    incident: Incident,
    #[serde(rename = "says")]
    status: Status,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Down,
    Over,
    /// Its daemon no longer has the incident.
    #[serde(rename = "nothing")]
    Forgotten,
}

impl SharedIncident {
    pub fn open(local: &LocalIncident, view: &View) -> Self {
        let lifecycle = Lifecycle::announced(view.now, local.alarms.clone());
        let mut shared = Self { reports: Vec::new(), opened_at: view.now, lifecycle };
        shared.note(local, view);
        shared
    }

    pub fn is_open(&self) -> bool {
        self.lifecycle.is_announced()
    }

    pub fn has_report(&self, daemon: &str, incident: &str) -> bool {
        self.is_open() && self.reports.iter().any(|report| report.is(daemon, incident))
    }

    /// Whether `local` is this outage, seen from elsewhere. If its broker worked well after this
    /// began, this may be one machine's own trouble, and must not hide the other.
    pub fn explains(&self, local: &LocalIncident, view: &View) -> bool {
        self.is_open()
            && self.covers(&local.incident)
            && (local.incident.endpoint.is_some()
                || self.began_with(local, view)
                || self.is_answered_like(local, view))
    }

    /// Whether the broker itself gives `local` the answer that it gives a daemon here.
    fn is_answered_like(&self, local: &LocalIncident, view: &View) -> bool {
        let answer = answer_in(&local.incident.failure);
        let mut down = self.reports.iter().filter(|report| report.is_still_down(view));
        answer.is_some() && down.any(|report| answer_in(&report.incident.failure) == answer)
    }

    /// Whether `local` is one endpoint's share of this outage of its whole broker. It is news only
    /// if it outlasts this, or needs a person.
    pub fn includes(&self, local: &LocalIncident, view: &View) -> bool {
        let is_of_the_whole = |report: &DaemonReport| {
            let Incident { endpoint, offline, brokers, .. } = &report.incident;
            endpoint.is_none() && !offline && brokers.is_superset(&local.incident.brokers)
        };
        self.is_open()
            && local.incident.endpoint.is_some()
            && local.alarms.is_empty()
            && self.began_with(local, view)
            && self.reports.iter().any(|it| is_of_the_whole(it) && it.is_still_down(view))
    }

    fn began_with(&self, local: &LocalIncident, view: &View) -> bool {
        let leeway = view.settings.window.max(NOTICED_WITHIN);
        // A daemon that was asleep has not seen the broker work.
        let watched = between(self.opened_at, view.now).min(view.in_touch_for);
        local.age.is_none_or(|age| watched <= age.saturating_add(leeway))
    }

    /// Whether `local` is this outage, come back after its recovery notice.
    pub fn is_relapse(&self, local: &LocalIncident) -> bool {
        !self.is_open() && self.covers(&local.incident)
    }

    /// Whether `local` would get an alert now, after what has been told of this.
    pub fn would_announce(&self, local: &LocalIncident, view: &View) -> bool {
        let condition = condition_of(local, Timestamp::MIN);
        self.lifecycle.due(&condition, view.settings, view.now) == Some(News::Detected)
    }

    fn covers(&self, incident: &Incident) -> bool {
        let alike = self.reports.iter().filter(|one| one.incident.endpoint == incident.endpoint);
        let brokers: BTreeSet<_> = alike.flat_map(|one| &one.incident.brokers).collect();
        incident.brokers.iter().all(|broker| brokers.contains(broker))
    }

    /// Takes a daemon's report, and returns any escalation or reminder. There is room for an
    /// escalation `room_in` from now.
    pub fn apply(
        &mut self,
        local: &LocalIncident,
        room_in: Duration,
        view: &View,
    ) -> Option<Topic> {
        let known = self.reports.iter().find(|one| one.is(view.daemon, &local.incident.id));
        if known.is_none_or(|known| {
            known.status != Status::of(local)
                || known.incident.brokers != local.incident.brokers
                || known.incident.endpoint != local.incident.endpoint
                || answer_in(&known.incident.failure) != answer_in(&local.incident.failure)
        }) {
            self.note(local, view);
        }
        let condition = condition_of(local, after(view.now, room_in));
        let news = self.lifecycle.advance(&condition, view.settings, view.now)?;
        self.note(local, view);
        (!local.told_alone).then(|| news.about(self.summary(&local.incident, Status::Down, view)))
    }

    fn note(&mut self, local: &LocalIncident, view: &View) {
        let daemon = view.daemon.to_owned();
        let incident =
            Incident { positions: BTreeMap::new(), exits_waiting: None, ..local.incident.clone() };
        let report = DaemonReport { daemon, incident, status: Status::of(local) };
        match self.reports.iter_mut().find(|one| one.is(view.daemon, &report.incident.id)) {
            Some(earlier) => *earlier = report,
            None => self.reports.push(report),
        }
    }

    /// Ends it if no daemon that still runs calls it down, and one knows that it is over. Returns
    /// the recovery, and adds the incidents that their own daemons cannot close to `ended`.
    pub fn close(&mut self, view: &View, ended: &mut Vec<StoredIncident>) -> Option<Topic> {
        let local_of = |report: &DaemonReport| {
            view.local_incidents.iter().find(|one| report.is(view.daemon, &one.incident.id))
        };
        for report in &mut self.reports {
            if (&*report.daemon, report.status) == (view.daemon, Status::Down)
                && local_of(report).is_none()
            {
                report.status = Status::Forgotten;
            }
        }
        if !self.is_open() || self.reports.iter().any(|report| report.is_still_down(view)) {
            return None;
        }
        let whole = self.summary(&self.reports.first()?.incident, Status::Over, view);
        let over = self.reports.iter().filter(|report| report.status == Status::Over);
        let last = over.map(|report| &report.incident).max_by_key(|incident| incident.ended_at);
        let incident = match last {
            Some(last) if last.brokers == whole.brokers => self.summary(last, Status::Over, view),
            _ if between(self.opened_at, view.now) < NOTICED_WITHIN => return None,
            _ if !view.sees_working(&whole) => return None,
            _ => {
                let (ended_at, machines) = (Some(view.now), [view.context.machine.clone()].into());
                Incident { ended_at, machines, offline: false, untested: true, ..whole }
            }
        };
        let over = Condition::Over { due: view.now };
        let news = self.lifecycle.advance(&over, view.settings, view.now)?;
        for report in self.reports.iter().filter(|report| report.status == Status::Down) {
            let incident = Incident { ended_at: incident.ended_at, ..report.incident.clone() };
            ended.push(StoredIncident::closed(incident, view.now));
        }
        let mut own = self.reports.iter().filter_map(local_of);
        let told = own.any(|local| local.status == LocalStatus::OverAndTold);
        (!told).then(|| news.about(incident))
    }

    /// Whether it no longer bears on any notice.
    pub fn is_expired(&self, view: &View) -> bool {
        let abandoned = |report: &DaemonReport| {
            let peer = view.peers.get(&report.daemon);
            report.status != Status::Down
                || peer.is_none_or(|peer| peer.lease.age(view.now) > FORGET_AFTER)
        };
        match self.lifecycle.announced_at() {
            Some(told_at) => {
                between(told_at, view.now) > FORGET_AFTER && self.reports.iter().all(abandoned)
            }
            None => self.lifecycle.quiet_until(view.settings) <= Some(view.now),
        }
    }

    /// `latest`, with all that was reported, as seen from the machines that report `status`.
    fn summary(&self, latest: &Incident, status: Status, view: &View) -> Incident {
        let mut whole = latest.clone();
        whole.machines.clear();
        for report in &self.reports {
            let seen = &report.incident;
            if report.status == status && (status == Status::Over || report.is_still_down(view)) {
                whole.machines.extend(seen.machines.iter().cloned());
            }
            if seen.id != latest.id {
                whole.add_harm(seen);
                whole.started_at = whole.started_at.min(seen.started_at);
            }
            if status == Status::Over {
                whole.brokers.extend(seen.brokers.iter().cloned());
            }
        }
        if let Some(first) = self.reports.first() {
            whole.id.clone_from(&first.incident.id);
            whole.announced_at = first.incident.announced_at;
        }
        whole
    }
}

impl DaemonReport {
    fn is(&self, daemon: &str, incident: &str) -> bool {
        self.daemon == daemon && self.incident.id == incident
    }

    /// Whether it holds back a recovery notice.
    fn is_still_down(&self, view: &View) -> bool {
        self.status == Status::Down && !view.is_silent(&self.daemon)
    }
}

impl Status {
    fn of(local: &LocalIncident) -> Self {
        match local.status {
            LocalStatus::Failing | LocalStatus::Waiting => Self::Down,
            LocalStatus::Over | LocalStatus::OverAndTold => Self::Over,
        }
    }
}

/// The cause of a failure, if it is the broker's own word that it is down.
fn answer_in(failure: &Failure) -> Option<Cause> {
    let is_answer = matches!(failure.cause, Cause::ServerError | Cause::Maintenance);
    (is_answer && !failure.is_local()).then_some(failure.cause)
}

/// One daemon has already waited out `wait`, and cannot end a shared outage by itself.
fn condition_of(local: &LocalIncident, room_at: Timestamp) -> Condition {
    match local.status {
        LocalStatus::Failing => {
            Condition::Failing { alarms: local.alarms.clone(), due: Timestamp::MIN, room_at }
        }
        LocalStatus::Waiting | LocalStatus::Over | LocalStatus::OverAndTold => Condition::Waiting,
    }
}
