//! What a change of settings or credentials means for a broker's health. It proves no recovery, so
//! every failure stands until a call or a probe succeeds.

use std::time::{Duration, Instant};

use super::Health;
use super::caller_probes::CallerProbes;
use super::lane::probe_interval;
use crate::breaker::BreakerSettings;

impl Health {
    /// Goes by other settings from now on. `caller_probes` is as in [`Self::probed_by_callers`].
    pub fn reconfigure(
        &mut self,
        settings: BreakerSettings,
        caller_probes: Option<Duration>,
        now: Instant,
    ) {
        for lane in &mut self.lanes {
            lane.breaker.reconfigure(settings.clone());
            if settings.probe_every.is_none() {
                // No probe will come to take these back, so the lane's next trial decides.
                lane.probe_at = None;
                lane.probe_failed = false;
                lane.suspect = None;
            } else if let Some(failure) = &lane.failure {
                let latest = probe_interval(failure, &settings).map(|interval| now + interval);
                lane.probe_at = lane.probe_at.or(latest).min(latest);
            }
        }
        if self.caller_probes.as_ref().map(|probes| probes.every) != caller_probes {
            self.caller_probes = caller_probes.map(CallerProbes::new);
        }
        self.settings = settings;
    }

    /// The credentials or the address have changed. What is failing is tried again at once, and a
    /// try that is still in flight says nothing about the new ones.
    pub fn adapter_replaced(&mut self, now: Instant) {
        for lane in &mut self.lanes {
            lane.breaker.revoke_permits();
            match &mut lane.probe_at {
                Some(at) => *at = now,
                None => lane.breaker.half_open(now),
            }
        }
        for broken in self.endpoints.values_mut() {
            broken.in_a_row = 0;
        }
    }
}
