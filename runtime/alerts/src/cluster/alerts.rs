//! What the daemons together have told people, and what they have still to send. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::Notice;
use mamori_core::clock::between;
use mamori_core::lease;
use mamori_core::notice::{Kind, Topic};
use mamori_core::store::{Document, Index, Query};
use serde::{Deserialize, Serialize};

use super::incident::SharedIncident;
use super::orders::SharedOrders;
use super::view::View;
use crate::documents::StoredIncident;
use crate::lifecycle::News;
use crate::local::LocalIncident;
use crate::message::Message;
use crate::summaries::Summaries;

/// The key that the latest version holds. A new version must take it from the last.
const LATEST: &str = "latest";
/// How long a daemon has to deliver a notice before another tries.
const TAKE_OVER_AFTER: Duration = Duration::from_mins(1);
/// The most notices of a kind that wait. The oldest are dropped.
const MOST_WAITING: usize = 20;

/// Its times are the database's.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClusterAlerts {
    pub id: String,
    pub at: Timestamp,
    #[serde(rename = "stories")]
    incidents: Vec<SharedIncident>,
    /// By daemon.
    #[serde(rename = "absences")]
    silences: BTreeMap<String, Silence>,
    #[serde(rename = "bags")]
    queues: BTreeMap<Kind, NoticeQueue>,
    #[serde(default, skip_serializing_if = "SharedOrders::is_empty")]
    pub orders: SharedOrders,
}

/// A silence that has been told.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Silence {
    machine: String,
    since: Timestamp,
    /// When its end was told. It is kept for `window`, to hold the next one back.
    back_at: Option<Timestamp>,
}

/// The notices of one kind that no destination has yet. One daemon sends them, to keep their order.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct NoticeQueue {
    notices: Vec<Notice>,
    #[serde(rename = "carrier")]
    sender: Option<String>,
    /// When it last got a new sender, or a notice left it.
    moved_at: Timestamp,
}

/// What a daemon has to do if its change is written.
pub(crate) struct Outcome {
    /// The new notices, for its log.
    pub raised: Vec<Notice>,
    /// Silent daemons' incidents, to be stored as over.
    pub ended: Vec<StoredIncident>,
}

impl Document for ClusterAlerts {
    const KIND: &'static str = "alert-board";

    fn index(&self) -> Index {
        let key = Some(LATEST.to_owned());
        Index { id: self.id.clone(), key, at: self.at, ..Index::default() }
    }
}

impl ClusterAlerts {
    pub fn latest() -> Query {
        Query { key: Some(LATEST.to_owned()), ..Query::owner("") }
    }

    /// Brings it up to date with what one daemon sees. The same view twice changes nothing more.
    pub fn update(&mut self, view: &View, mut summaries: Summaries) -> Outcome {
        self.orders.count_unfolded(&summaries, view);
        self.orders.inform(&mut summaries, view);
        self.incidents.retain(|shared| !shared.is_expired(view));
        let mut topics = self.check_peers(view);
        let mut ended = Vec::new();
        for local in &view.local_incidents {
            let room_at = summaries.room_at(&local.incident.brokers);
            let room_in = room_at.saturating_duration_since(view.moment.steady);
            topics.extend(self.apply(local, room_in, view));
        }
        topics
            .extend(self.incidents.iter_mut().filter_map(|shared| shared.close(view, &mut ended)));

        let raise = |topic| Notice::new(topic, view.context).cleaned();
        let mut raised: Vec<_> = topics.into_iter().map(raise).collect();
        let mut messages = self.orders.take_due(summaries, &raised, view);
        // One daemon sends each notice, so a kind that this one leaves to another must go apart.
        if ![Kind::Urgent, Kind::Jobs].iter().all(|kind| view.wanted.contains(kind)) {
            messages = messages.into_iter().flat_map(Message::split_by_kind).collect();
        }
        raised.extend(messages.into_iter().map(|message| message.into_notice(view.context)));
        for notice in &raised {
            let empty = NoticeQueue { notices: Vec::new(), sender: None, moved_at: view.now };
            self.queues.entry(notice.topic.kind()).or_insert(empty).notices.push(notice.clone());
        }
        self.queues.retain(|kind, queue| queue.update(view.wanted.contains(kind), view));
        Outcome { raised, ended }
    }

    /// The ids of one daemon's incidents that would get no notice.
    pub fn no_news(&self, view: &View) -> BTreeSet<String> {
        let mut cluster = self.clone();
        let locals = view.local_incidents.iter();
        let silent = locals.filter(|local| cluster.apply(local, Duration::ZERO, view).is_none());
        silent.map(|local| local.incident.id.clone()).collect()
    }

    pub fn has_report(&self, daemon: &str, incident: &str) -> bool {
        self.incidents.iter().any(|shared| shared.has_report(daemon, incident))
    }

    /// The notices that `daemon` is to send, in order.
    pub fn assigned_to(&self, daemon: &str) -> Vec<&Notice> {
        let own = self.queues.values().filter(|queue| queue.sender.as_deref() == Some(daemon));
        own.flat_map(|queue| &queue.notices).collect()
    }

    fn apply(&mut self, local: &LocalIncident, room_in: Duration, view: &View) -> Option<Topic> {
        let incidents = &mut self.incidents;
        let incident = &local.incident;
        let own = incidents.iter().position(|shared| shared.has_report(view.daemon, &incident.id));
        let same = || incidents.iter().rposition(|shared| shared.explains(local, view));
        if let Some(at) = own.or_else(same) {
            return incidents[at].apply(local, room_in, view);
        }
        let mut finished = incidents.iter().filter(|shared| shared.is_relapse(local));
        let is_news = SharedIncident::default().would_announce(local, view)
            && finished.all(|shared| shared.would_announce(local, view))
            && !incidents.iter().any(|shared| shared.includes(local, view));
        if is_news || local.told_alone {
            incidents.push(SharedIncident::open(local, view));
        }
        (is_news && !local.told_alone).then(|| News::Detected.about(incident.clone()))
    }

    /// Tells of the daemons that have gone silent, and of those that are back.
    fn check_peers(&mut self, view: &View) -> Vec<Topic> {
        self.silences.retain(|daemon, silence| {
            let lately = |at| between(at, view.now) < view.settings.window;
            view.peers.contains_key(daemon) && silence.back_at.is_none_or(lately)
        });
        let mut topics = Vec::new();
        for (daemon, peer) in &view.peers {
            match (self.silences.get_mut(daemon), &peer.running_on) {
                (Some(Silence { machine, since, back_at: back_at @ None }), _)
                    if peer.lease.age(view.now) <= lease::TERM =>
                {
                    *back_at = Some(view.now);
                    topics.push(Topic::DaemonBack { daemon: machine.clone(), since: *since });
                }
                (None, Some(machine)) if view.is_silent(daemon) => {
                    let (machine, since) = (machine.clone(), peer.lease.renewed);
                    topics.push(Topic::DaemonSilent { daemon: machine.clone(), since });
                    self.silences.insert(daemon.clone(), Silence { machine, since, back_at: None });
                }
                _ => {}
            }
        }
        topics
    }
}

impl NoticeQueue {
    /// Takes out what this daemon has sent, and takes the rest over if their sender cannot send
    /// them. False once nothing is left that anyone wants.
    fn update(&mut self, wanted: bool, view: &View) -> bool {
        let waiting = self.notices.len();
        self.notices.retain(|notice| !view.delivered.contains(&notice.id));
        if self.notices.len() < waiting {
            self.moved_at = view.now;
        }
        self.notices.drain(..self.notices.len().saturating_sub(MOST_WAITING));
        let stuck = between(self.moved_at, view.now) >= TAKE_OVER_AFTER;
        let is_free = match self.sender.as_deref() {
            None => true,
            Some(sender) if sender == view.daemon => false,
            Some(sender) => view.judges_others && (stuck || !view.is_alive(sender)),
        };
        if wanted && is_free {
            self.sender = Some(view.daemon.to_owned());
            self.moved_at = view.now;
        }
        !self.notices.is_empty() && (self.sender.is_some() || !stuck)
    }
}
