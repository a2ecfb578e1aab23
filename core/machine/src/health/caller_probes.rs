//! Callers' own calls as probes, where there is no other way to learn of a recovery.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mamori_model::Endpoint;

/// Each endpoint has a turn of its own, so a caller that keeps failing cannot take everyone's.
#[derive(Debug)]
pub struct CallerProbes {
    pub every: Duration,
    last_admitted: BTreeMap<&'static str, Instant>,
}

impl CallerProbes {
    pub fn new(every: Duration) -> Self {
        Self { every, last_admitted: BTreeMap::new() }
    }

    /// Whether this call may go past the open breaker.
    pub fn admit(&mut self, endpoint: &Endpoint, now: Instant) -> bool {
        let is_due = self.last_admitted.get(endpoint.name).is_none_or(|&at| now >= at + self.every);
        if is_due {
            self.last_admitted.insert(endpoint.name, now);
        }
        is_due
    }

    pub fn clear(&mut self) {
        self.last_admitted.clear();
    }
}
