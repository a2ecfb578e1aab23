//! The services that exist: the N of `n/N`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

/// The most names that are kept, since callers choose their own.
pub(crate) const MOST_SERVICES: usize = 256;
const REMEMBERED: Duration = Duration::from_hours(24);

/// The configured jobs, and the callers of the last day.
pub(crate) struct KnownServices {
    jobs: BTreeSet<String>,
    named: BTreeMap<Arc<str>, Instant>,
    unnamed: Option<Instant>,
}

impl KnownServices {
    pub fn new(jobs: Vec<String>) -> Self {
        Self { jobs: jobs.into_iter().collect(), named: BTreeMap::new(), unnamed: None }
    }

    pub fn set_jobs(&mut self, jobs: Vec<String>) {
        self.jobs = jobs.into_iter().collect();
        self.named.retain(|name, _| !self.jobs.contains(&**name));
    }

    pub fn saw(&mut self, service: Option<&Arc<str>>, now: Instant) {
        let Some(name) = service else {
            self.unnamed = Some(now);
            return;
        };
        if let Some(seen) = self.named.get_mut(name) {
            *seen = now;
        } else if !self.jobs.contains(&**name) {
            make_room(&mut self.named, MOST_SERVICES, |&seen| seen);
            self.named.insert(name.clone(), now);
        }
    }

    pub fn count(&self, now: Instant) -> usize {
        let callers = self.named.values().chain(&self.unnamed);
        self.jobs.len() + callers.filter(|&&seen| now.duration_since(seen) < REMEMBERED).count()
    }
}

/// Drops the oldest entry of a map that is full.
pub(crate) fn make_room<K: Ord + Clone, V>(
    map: &mut BTreeMap<K, V>,
    capacity: usize,
    time: impl Fn(&V) -> Instant,
) {
    if map.len() >= capacity
        && let Some(oldest) = map.iter().min_by_key(|(_, v)| time(v)).map(|(key, _)| key.clone())
    {
        map.remove(&oldest);
    }
}
