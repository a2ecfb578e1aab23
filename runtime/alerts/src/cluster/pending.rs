//! What one daemon holds between syncs: its own news, and the shared notices that it is sending.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use mamori_core::clock::between;
use mamori_core::notice::{Kind, Topic};
use mamori_core::{Notice, lease};

use super::alerts::ClusterAlerts;
use super::view::View;
use crate::local::{LocalIncident, LocalStatus};
use crate::moment::Moment;
use crate::outbox::Outbox;
use crate::store::Batch;

/// The most incidents, and the most messages, that are remembered for a store that is down.
const MOST_TOLD_ALONE: usize = 256;

#[derive(Default)]
pub(crate) struct PendingSync {
    /// What this daemon would have said on its own, and will say if the store fails.
    held: Vec<Topic>,
    /// The last thing that it did say of each incident.
    told_alone: BTreeMap<String, Topic>,
    /// The ids of the messages about orders that it has sent by itself. The write that failed may
    /// have put one of them in the shared queue all the same.
    sent_alone: BTreeSet<String>,
    /// The shared notices that are in its outboxes, by id.
    queued: BTreeMap<String, Kind>,
    /// The first and the last sync since it last slept or lost the store, by the database's clock.
    in_touch: Option<(Timestamp, Timestamp)>,
    last_sync: Option<LastSync>,
}

/// How things stood after the last sync that worked.
pub(crate) struct LastSync {
    pub cluster: ClusterAlerts,
    /// By the database's clock.
    pub now: Timestamp,
    pub at: Moment,
    pub in_touch_for: Duration,
}

impl PendingSync {
    pub fn remember(&mut self, cluster: ClusterAlerts, view: &View) {
        let &View { now, moment: at, in_touch_for, .. } = view;
        self.last_sync = Some(LastSync { cluster, now, at, in_touch_for });
    }

    pub fn last_sync(&self) -> Option<&LastSync> {
        self.last_sync.as_ref()
    }

    pub fn sent_alone(&mut self, id: &str) {
        if self.sent_alone.len() < MOST_TOLD_ALONE {
            self.sent_alone.insert(id.to_owned());
        }
    }

    /// Takes note of a sync, and says for how long this daemon has synced without a break.
    pub fn in_touch_for(&mut self, now: Timestamp) -> Duration {
        let unbroken = self.in_touch.filter(|&(_, last)| between(last, now) <= lease::TERM);
        let since = unbroken.map_or(now, |(since, _)| since);
        self.in_touch = Some((since, now));
        between(since, now)
    }

    pub fn hold(&mut self, topic: Topic) {
        self.held.push(topic);
    }

    pub fn count(&self) -> usize {
        self.held.len()
    }

    /// Gives up waiting for the store, and returns what to say. The alert of an incident that is
    /// `no_news` stays, and so does all that follows from it.
    pub fn take_held(&mut self, no_news: &BTreeSet<String>) -> Vec<Topic> {
        let mut kept = BTreeSet::new();
        let goes = |topic: &mut Topic| {
            let Some(id) = topic.incident().map(|one| &one.id) else { return true };
            let is_alert = matches!(topic, Topic::Detected { .. });
            if is_alert && no_news.contains(id) && !self.told_alone.contains_key(id) {
                kept.insert(id.clone());
            }
            !kept.contains(id)
        };
        let topics: Vec<_> = self.held.extract_if(.., goes).collect();
        for topic in &topics {
            self.told_alone.extend(topic.incident().map(|one| (one.id.clone(), topic.clone())));
        }
        while self.told_alone.len() > MOST_TOLD_ALONE {
            self.told_alone.pop_first();
        }
        topics
    }

    /// Adds the incidents that have ended since the last sync, and what was said alone.
    pub fn complete(&self, mut local_incidents: Vec<LocalIncident>) -> Vec<LocalIncident> {
        let held = self.held.iter().rev().map(|topic| (topic, LocalStatus::Over));
        let told = self.told_alone.values().map(|topic| (topic, LocalStatus::OverAndTold));
        for (topic, status) in held.chain(told) {
            if let Topic::Recovered { incident } = topic
                && !local_incidents.iter().any(|one| one.incident.id == incident.id)
            {
                let (incident, alarms) = (*incident.clone(), Vec::new());
                local_incidents.push(LocalIncident {
                    incident,
                    status,
                    alarms,
                    age: None,
                    told_alone: false,
                });
            }
        }
        for local in &mut local_incidents {
            let last = self.told_alone.get(&local.incident.id);
            local.told_alone = last.is_some_and(|last| !matches!(last, Topic::Recovered { .. }));
        }
        local_incidents
    }

    /// The cluster has taken the first `count` topics. An alert that it holds back is kept, in case
    /// the store fails before the hold ends.
    pub fn synced(&mut self, count: usize, is_shared: impl Fn(&str) -> bool) {
        self.told_alone.clear();
        self.sent_alone.clear();
        let mut untold = BTreeMap::new();
        for topic in self.held.drain(..count) {
            match &topic {
                Topic::Detected { incident } if !is_shared(&incident.id) => {
                    untold.insert(incident.id.clone(), topic)
                }
                Topic::Recovered { incident } => untold.remove(&incident.id),
                _ => None,
            };
        }
        self.held.splice(..0, untold.into_values());
    }

    /// The shared notices that at least one destination is done with.
    pub fn delivered(&self, outboxes: &[Outbox]) -> BTreeSet<String> {
        let is_sent = |(id, kind): &(&String, &Kind)| {
            outboxes.iter().any(|to| to.destination.wants(**kind) && !to.holds(id))
        };
        let sent = self.queued.iter().filter(is_sent).map(|(id, _)| id);
        sent.chain(&self.sent_alone).cloned().collect()
    }

    /// Makes the outboxes hold `assigned`. A notice that has left it is either `delivered`, and now
    /// this daemon's own for its other destinations, or has gone to another daemon.
    pub fn queue_assigned(
        &mut self,
        assigned: Vec<&Notice>,
        delivered: &BTreeSet<String>,
        outboxes: &mut [Outbox],
        batch: &mut Batch,
    ) {
        for (id, _) in self.queued.extract_if(.., |id, _| assigned.iter().all(|one| one.id != *id))
        {
            for outbox in outboxes.iter_mut() {
                match delivered.contains(&id) {
                    true => outbox.adopt(&id, batch),
                    false => outbox.release(&id),
                }
            }
        }
        for notice in assigned {
            let kind = notice.topic.kind();
            if self.queued.insert(notice.id.clone(), kind).is_none() {
                for outbox in outboxes.iter_mut() {
                    if let Some(notice) = notice.only(|kind| outbox.destination.wants(kind)) {
                        outbox.borrow(&notice, batch);
                    }
                }
            }
        }
    }
}
