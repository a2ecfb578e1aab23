//! What failed feeds mean: whose entries are paused, and which failures are one outage.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mamori_model::stream::{Carries, FeedState, FeedStatus};
use mamori_model::{Fault, Hazard};

use crate::services::service_key;

/// Feeds that fail this close together have one cause. A silent link takes a minute to notice.
const TOGETHER_WITHIN: Duration = Duration::from_secs(70);
/// A feed that fails again this soon is back in the outage that it had left.
const RELAPSE_WITHIN: Duration = Duration::from_mins(5);

/// How one broker's feeds stand. Their names come from a fixed list, so there are few.
#[derive(Debug, Default)]
pub struct FeedHealth {
    feeds: BTreeMap<String, Watched>,
    /// The last failure ended because no bot wanted its feed any more.
    pub untested: bool,
}

#[derive(Debug, Default)]
struct Watched {
    status: FeedStatus,
    /// The name of its last outage, and when it entered that or, once it has, left it.
    outage: Option<(String, Instant)>,
}

/// What a feed's new status has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeedChange {
    /// Nothing that a person is told of.
    None,
    /// An outage has begun.
    NewOutage,
    /// An outage has other feeds, listeners or faults than before, or is over.
    Outage,
}

/// Feeds that have failed together.
#[derive(Clone, Debug, PartialEq)]
pub struct FeedOutage {
    /// It is named after its first feed, and keeps that name to its end.
    pub name: String,
    /// Those that are still down.
    pub feeds: BTreeMap<String, Carries>,
    /// The last fault of the first of them.
    pub fault: Fault,
    /// When that one went down.
    pub since: Instant,
    /// The services that listen to any of them.
    pub listeners: BTreeSet<Option<Arc<str>>>,
}

impl FeedHealth {
    /// Takes in how a feed stands now.
    pub fn on_status(&mut self, status: FeedStatus, now: Instant) -> FeedChange {
        let joins = self.down().find_map(|(_, outage, since, _)| {
            (now.duration_since(since) < TOGETHER_WITHIN).then(|| outage.to_owned())
        });
        let feed = self.feeds.entry(status.name.clone()).or_default();
        let before = std::mem::replace(&mut feed.status, status);
        let is_same =
            (&before.state, &before.listeners) == (&feed.status.state, &feed.status.listeners);
        match (fault_of(&before).is_some(), fault_of(&feed.status).is_some()) {
            (false, false) => FeedChange::None,
            (true, true) if is_same => FeedChange::None,
            (true, true) => FeedChange::Outage,
            (true, false) => {
                feed.outage.iter_mut().for_each(|(_, left)| *left = now);
                self.untested = feed.status.state == FeedState::Idle;
                FeedChange::Outage
            }
            (false, true) => {
                let last = feed.outage.take();
                let last = last.filter(|&(_, left)| now.duration_since(left) < RELAPSE_WITHIN);
                let known = last.map(|(outage, _)| outage).or(joins);
                let change = known.as_ref().map_or(FeedChange::NewOutage, |_| FeedChange::Outage);
                let own = || format!("{} feed", feed.status.name);
                feed.outage = Some((known.unwrap_or_else(own), now));
                change
            }
        }
    }

    /// Why this service's entries are paused, if a feed that it listens to is down.
    pub fn hazard(&self, service: Option<&str>) -> Option<Hazard> {
        let is_it = |listener: &Option<Arc<str>>| {
            listener.as_deref().map(service_key) == service.map(service_key)
        };
        let (status, ..) = self.down().find(|(status, ..)| status.listeners.iter().any(is_it))?;
        Some(Hazard::FeedDown { feed: status.name.clone(), carries: status.carries })
    }

    /// The outages that last.
    pub fn outages(&self) -> Vec<FeedOutage> {
        let mut down: Vec<_> = self.down().collect();
        down.sort_by_key(|&(_, _, since, _)| since);
        let mut outages = BTreeMap::new();
        for (status, name, since, fault) in down {
            let outage = outages.entry(name).or_insert_with(|| FeedOutage {
                name: name.to_owned(),
                feeds: BTreeMap::new(),
                fault: Fault { reply: None, ..fault.clone() },
                since,
                listeners: BTreeSet::new(),
            });
            outage.feeds.insert(status.name.clone(), status.carries);
            outage.listeners.extend(status.listeners.iter().cloned());
        }
        outages.into_values().collect()
    }

    /// Each feed that is down, with its outage's name, since when, and why.
    fn down(&self) -> impl Iterator<Item = (&FeedStatus, &str, Instant, &Fault)> {
        self.feeds.values().filter_map(|feed| {
            let (outage, since) = feed.outage.as_ref()?;
            Some((&feed.status, outage.as_str(), *since, fault_of(&feed.status)?))
        })
    }
}

fn fault_of(status: &FeedStatus) -> Option<&Fault> {
    match &status.state {
        FeedState::Down { fault, .. } => Some(fault),
        _ => None,
    }
}
