//! When a failing lane is probed, and what the result proves.

use std::time::{Duration, Instant};

use mamori_model::{Class, Impact, Lane, Scope};

use super::lane::{LaneHealth, probe_interval};
use super::{Failure, Health};
use crate::breaker::Circuit;

impl Health {
    /// The failing lane that is next to be probed, and when.
    pub fn next_probe(&self) -> Option<(Instant, Lane)> {
        let due = |lane: Lane| Some((self.lanes[lane as usize].probe_at?, lane));
        Lane::ALL.into_iter().filter_map(due).min()
    }

    /// Records that a probe of a lane succeeded.
    pub fn probe_succeeded(&mut self, which: Lane, now: Instant) {
        if which != Lane::Quotes && self.last_probe_failed(which) {
            self.excuse_exits(now);
        }
        let lane = &mut self.lanes[which as usize];
        lane.last_success = Some(now);
        let suspect = lane.suspect;
        let failure = lane.failure.take();
        let was_down = lane.breaker.circuit(now) != Circuit::Closed;
        lane.clear_failure();
        if let Some((suspect, failure)) = suspect.zip(failure.clone()) {
            lane.breaker.close();
            let limit = self.settings.failures;
            let broken = self.count_against(suspect, failure, now);
            broken.isolated = true;
            broken.in_a_row = limit;
        } else if was_down && failure.is_some() {
            lane.breaker.half_open(now);
            self.untested |= which == Lane::Orders;
            // Only an order can close the orders lane. The others' next probe is their trial.
            lane.probe_at = self
                .settings
                .probe_every
                .filter(|_| which != Lane::Orders)
                .map(|every| now + every);
            self.bring_probes_forward(now);
        } else if which != Lane::Orders || !was_down {
            let permit = lane.breaker.admit(Duration::ZERO, now);
            permit
                .into_iter()
                .for_each(|permit| lane.breaker.succeeded(permit, Duration::ZERO, now));
        }
    }

    /// Records that a probe of a lane failed.
    pub fn probe_failed(&mut self, which: Lane, failure: Failure, now: Instant) {
        let lane = &mut self.lanes[which as usize];
        match (failure.verdict.impact, failure.fault.scope) {
            (Impact::Throttle, _) => self.probe_skipped(which, now),
            // A rejection still shows that the lane answers.
            (Impact::None, _) | (_, Scope::Endpoint) => self.probe_succeeded(which, now),
            (impact, _) => {
                lane.suspect = None;
                lane.probe_failed = true;
                // The whole lane is down, so an endpoint that seemed to fail alone was only the
                // first.
                self.endpoints.retain(|_, broken| {
                    let since_then =
                        lane.failing_since.is_some_and(|since| broken.failing_since >= since);
                    !(broken.isolated
                        && broken.lane == which
                        && since_then
                        && broken.failure.verdict.class != Class::Permanent)
                });
                // A lane that is open already does not reopen those that have recovered.
                if impact == Impact::Trip && lane.breaker.circuit(now) == Circuit::Closed {
                    self.trip(which, &failure, now);
                } else {
                    let permit = lane.breaker.admit(Duration::ZERO, now);
                    permit.into_iter().for_each(|permit| lane.breaker.failed(permit, now));
                    lane.record_failure(failure, &self.settings, now);
                }
                self.space_out_probes(which, now);
            }
        }
    }

    /// The probe found no slot in the rate limit.
    pub fn probe_skipped(&mut self, which: Lane, now: Instant) {
        let lane = &mut self.lanes[which as usize];
        lane.probe_at = lane.probe_at.and(self.settings.probe_every).map(|every| now + every);
    }

    /// A failing broker gets one probe in each interval, and its lanes take turns.
    fn space_out_probes(&mut self, probed: Lane, now: Instant) {
        let failure = self.lanes[probed as usize].failure.as_ref();
        let Some(interval) = failure.and_then(|failure| probe_interval(failure, &self.settings))
        else {
            return;
        };
        for lane in self.lanes.iter_mut().filter(|lane| lane.suspect.is_none()) {
            let own =
                lane.failure.as_ref().and_then(|failure| probe_interval(failure, &self.settings));
            lane.probe_at =
                lane.probe_at.map(|at| at.max(now + interval.min(own.unwrap_or_default())));
        }
        self.lanes[probed as usize].probe_at = Some(now + interval + Duration::from_millis(1));
    }

    /// Probes sooner, since the broker is probably back. A wrong password is not tried any more
    /// often.
    pub fn bring_probes_forward(&mut self, now: Instant) {
        let passing = |lane: &&mut LaneHealth| {
            lane.failure.as_ref().is_some_and(|failure| {
                failure.verdict.class != Class::Permanent || !lane.probe_failed
            })
        };
        for lane in self.lanes.iter_mut().filter(passing) {
            lane.probe_at = lane.probe_at.and(Some(now));
        }
    }
}
