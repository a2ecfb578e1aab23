//! The daemons' messages about orders. They share one count, and each message has the news of all.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use mamori_core::Notice;
use mamori_core::clock::{after, before, between};
use serde::{Deserialize, Serialize};

use super::view::View;
use crate::local::LocalStatus;
use crate::message::Message;
use crate::pace::{PERIOD, Pace};
use crate::summaries::Summaries;

/// Its times are the database's.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SharedOrders {
    /// By broker.
    paces: BTreeMap<String, Pace>,
    /// The notices that went one by one, by broker. They count if an outage had begun by then.
    #[serde(default)]
    unfolded: BTreeMap<String, Pace>,
    /// The news that has gone into a message, by id, until no daemon has it stored as waiting.
    told: BTreeMap<String, Timestamp>,
}

impl SharedOrders {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Takes note of what one daemon has sent unfolded, and counts what any has sent so during
    /// this one's outages. The sender may not have seen the outage, and may be gone by now.
    pub fn count_unfolded(&mut self, summaries: &Summaries, view: &View) {
        let own_now = summaries.time(view.moment);
        for (broker, sent) in summaries.unfolded() {
            let sent = sent.retimed(|at| before(view.now, between(at, own_now)));
            self.unfolded.entry(broker.clone()).or_default().merge(&sent);
        }
        forget_old(&mut self.unfolded, view.now);
        for local in view.local_incidents.iter().filter(|it| it.status == LocalStatus::Failing) {
            let age = between(local.incident.started_at, view.moment.wall);
            for broker in &local.incident.brokers {
                if let Some(sent) = self.unfolded.get(broker) {
                    self.paces
                        .entry(broker.clone())
                        .or_default()
                        .merge(&sent.within(age, view.now));
                }
            }
        }
    }

    /// Lets one daemon's `summaries` know what all have sent, and which brokers the others fold.
    pub fn inform(&self, summaries: &mut Summaries, view: &View) {
        let own_now = summaries.time(view.moment);
        for (broker, pace) in &self.paces {
            let pace = pace.within(PERIOD, view.now);
            summaries.count(broker, &pace.retimed(|at| before(own_now, between(at, view.now))));
        }
        summaries.discard(|notice| self.told.contains_key(&notice.id));
        let ran_lately = |daemon: &str| {
            view.peers.get(daemon).is_some_and(|peer| peer.lease.age(view.now) < PERIOD)
        };
        let theirs = view.others_folds().filter(|stored| ran_lately(&stored.daemon));
        summaries.folded_elsewhere(theirs.map(|it| it.broker.clone()).collect(), view.moment);
    }

    /// Takes the due messages from a copy of one daemon's `summaries` and the others' news.
    /// They follow the notices that have just been `raised`.
    pub fn take_due(
        &mut self,
        mut summaries: Summaries,
        raised: &[Notice],
        view: &View,
    ) -> Vec<Message> {
        // After an outage of the store, another daemon's row may hold news that it has since sent.
        for stored in view.others_folds().filter(|_| view.judges_others) {
            summaries.include(stored, view.moment);
        }
        summaries.discard(|notice| self.told.contains_key(&notice.id));
        raised.iter().for_each(|notice| summaries.told(notice, view.moment));
        let messages = summaries.take_due(view.moment);

        let stored = view.folds.iter().flat_map(|stored| &stored.fold.waiting);
        let stored: BTreeSet<_> = stored.map(|notice| &notice.id).collect();
        self.told.retain(|id, at| stored.contains(id) || view.now < after(*at, PERIOD));
        let news = messages.iter().flat_map(|message| &message.news);
        self.told.extend(news.map(|notice| (notice.id.clone(), view.now)));

        let own_now = summaries.time(view.moment);
        for (broker, pace) in summaries.paces() {
            let pace = pace.retimed(|at| before(view.now, between(at, own_now)));
            self.paces.entry(broker.clone()).or_default().merge(&pace);
        }
        forget_old(&mut self.paces, view.now);
        messages
    }
}

fn forget_old(paces: &mut BTreeMap<String, Pace>, now: Timestamp) {
    paces.retain(|_, pace| {
        *pace = pace.within(PERIOD, now);
        !pace.is_empty()
    });
}
