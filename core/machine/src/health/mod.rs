//! What works at a broker and what does not.
//!
//! Each lane has a breaker. An endpoint that fails while its neighbours work is isolated, so that
//! it neither takes the lane down nor is cleared by their success.

mod caller_probes;
mod exits;
mod lane;
mod probes;
mod reconfigure;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mamori_model::notice::Doing;
use mamori_model::{Cause, Class, Delivery, Endpoint, Fault, Hazard, Impact, Lane, Scope, Verdict};

use self::caller_probes::CallerProbes;
use self::exits::DoubtfulExits;
use self::lane::{LaneHealth, probe_interval};
use crate::breaker::{BreakerSettings, Circuit, Permit};

/// Only a real call can clear an endpoint, so one that nobody calls is forgotten after this.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(3600);
const PERMANENT_FORGOTTEN_AFTER: Duration = Duration::from_secs(2 * 86_400);

/// A fault, and the policies' verdict on it.
#[derive(Clone, Debug)]
pub struct Failure {
    /// What happened.
    pub fault: Fault,
    /// What it means.
    pub verdict: Verdict,
}

impl Failure {
    /// A copy to keep, without the broker's reply.
    pub fn without_reply(&self) -> Self {
        Self { fault: Fault { reply: None, ..self.fault.clone() }, verdict: self.verdict }
    }

    /// Whether it counts against the broker's health.
    pub fn counts(&self) -> bool {
        matches!(self.verdict.impact, Impact::Count | Impact::Trip)
    }
}

/// A permit for one try of an endpoint.
#[derive(Clone, Copy, Debug)]
pub struct EndpointPermit {
    /// What is tried.
    pub endpoint: Endpoint,
    /// The permit of its lane's breaker. A try that was forced past an open breaker has none.
    pub permit: Option<Permit>,
}

/// Why a try gets no permit. Each holds the last fault, in words.
#[derive(Clone, Debug)]
pub enum Denied {
    /// The lane is half-open and its trials are in flight, so its state will soon change.
    DuringTrial(String),
    /// The lane is down, or the endpoint is paused.
    Open(String),
}

#[derive(Debug)]
struct EndpointHealth {
    lane: Lane,
    failure: Failure,
    in_a_row: u32,
    failing_since: Instant,
    last_try: Instant,
    /// Its failures are its own, and no longer count towards the lane.
    isolated: bool,
}

/// The health of one broker's lanes and endpoints.
#[derive(Debug)]
pub struct Health {
    settings: BreakerSettings,
    lanes: [LaneHealth; 3],
    endpoints: BTreeMap<&'static str, EndpointHealth>,
    caller_probes: Option<CallerProbes>,
    doubtful_exits: Option<DoubtfulExits>,
    /// When a probe last showed that an outage of orders or of the account was over.
    outage_ended: Option<Instant>,
    /// The canary that has stopped moving.
    pub frozen: Option<(String, Failure)>,
    /// The last trouble ended with no real call to prove it.
    pub untested: bool,
}

impl Health {
    /// The health of a broker that has not failed yet.
    pub fn new(settings: BreakerSettings) -> Self {
        let lanes = Lane::ALL.map(|_| LaneHealth::new(settings.clone()));
        let endpoints = BTreeMap::new();
        Self {
            settings,
            lanes,
            endpoints,
            caller_probes: None,
            doubtful_exits: None,
            outage_ended: None,
            frozen: None,
            untested: false,
        }
    }

    /// For a broker that has no probe. While a lane is down, each endpoint lets one call through
    /// `every` so often, and the first to succeed closes the lane.
    pub fn probed_by_callers(self, every: Option<Duration>) -> Self {
        Self { caller_probes: every.map(CallerProbes::new), ..self }
    }

    /// Asks for a permit. A trial holds its place for `lease` at most.
    pub fn admit(
        &mut self,
        endpoint: Endpoint,
        lease: Duration,
        now: Instant,
    ) -> Result<EndpointPermit, Denied> {
        if let Some(broken) = self.paused(endpoint.name, now) {
            return Err(Denied::Open(broken.failure.fault.to_string()));
        }
        let lane = &mut self.lanes[endpoint.lane as usize];
        // A broker that is not open yet still takes cancels, so no write can overrule this probe.
        if endpoint.lane == Lane::Orders && lane.is_down(now) {
            return Err(Denied::Open(lane.reason()));
        }
        let Some(permit) = lane.breaker.admit(lease, now) else {
            if self.caller_probes.as_mut().is_some_and(|probes| probes.admit(&endpoint, now)) {
                return Ok(EndpointPermit { endpoint, permit: None });
            }
            let open = lane.breaker.circuit(now) == Circuit::Open;
            return Err(if open { Denied::Open } else { Denied::DuringTrial }(lane.reason()));
        };
        if let Some(broken) = self.endpoints.get_mut(endpoint.name) {
            broken.last_try = now;
        }
        Ok(EndpointPermit { endpoint, permit: Some(permit) })
    }

    /// Whether another try would be refused.
    pub fn would_deny(&self, endpoint: &Endpoint, now: Instant) -> bool {
        self.circuit(endpoint.lane, now) == Circuit::Open
            || self.paused(endpoint.name, now).is_some()
    }

    /// How long the lane, or this endpoint of it, has been failing.
    pub fn lasted(&self, endpoint: &Endpoint, now: Instant) -> Duration {
        let isolated = self.endpoints.get(endpoint.name).filter(|broken| broken.isolated);
        let since = isolated.map(|broken| broken.failing_since);
        since
            .or(self.lanes[endpoint.lane as usize].failing_since)
            .map_or(Duration::ZERO, |since| now - since)
    }

    /// Records a success, and says whether the broker's health may have changed.
    pub fn succeeded(&mut self, admitted: EndpointPermit, took: Duration, now: Instant) -> bool {
        let lane = &mut self.lanes[admitted.endpoint.lane as usize];
        lane.last_success = Some(now);
        let was_isolated =
            self.endpoints.remove(admitted.endpoint.name).is_some_and(|broken| broken.isolated);
        if let Some(probes) = &mut self.caller_probes
            && admitted.permit.is_none()
            && lane.breaker.circuit(now) != Circuit::Closed
        {
            probes.clear();
            lane.breaker.close();
            lane.clear_failure();
            return true;
        }
        let Some(permit) = admitted.permit.filter(|&permit| lane.breaker.honours(permit)) else {
            return was_isolated;
        };
        let was_failing = lane.failure.is_some();
        lane.breaker.succeeded(permit, took, now);
        match lane.breaker.circuit(now) {
            Circuit::Closed => lane.clear_failure(),
            Circuit::HalfOpen => {}
            Circuit::Open => {
                let fault =
                    Fault::refused(Cause::Timeout, "too many recent calls failed or were slow");
                lane.record_failure(
                    Failure { fault, verdict: Verdict::TRANSIENT },
                    &self.settings,
                    now,
                );
            }
        }
        was_isolated || was_failing || lane.failure.is_some()
    }

    /// Records a failure, against the endpoint or its lane.
    pub fn failed(&mut self, admitted: EndpointPermit, failure: Failure, now: Instant) {
        let EndpointPermit { endpoint, permit } = admitted;
        let lane = &mut self.lanes[endpoint.lane as usize];
        let on_trial = lane.breaker.circuit(now) != Circuit::Closed;
        let isolated = self.endpoints.get(endpoint.name).is_some_and(|broken| broken.isolated);
        let permit = permit.filter(|&permit| lane.breaker.honours(permit));
        // A rejection shows that the broker answers. An unknown error does not, since it may be the
        // same error that fails the probe.
        let answered = failure.fault.delivery == Delivery::Refused
            && !(failure.fault.is_unlisted() && lane.probe_failed);
        match (failure.verdict.impact, failure.fault.scope, permit) {
            (Impact::None, ..) if (on_trial || isolated) && answered => {
                self.succeeded(admitted, Duration::ZERO, now);
            }
            (Impact::None, ..) | (.., None) => self.abandoned(admitted),
            (Impact::Throttle, ..) => {
                lane.failing_since.get_or_insert(now);
                self.abandoned(admitted);
            }
            (Impact::Trip, Scope::Account, _) => self.trip(endpoint.lane, &failure, now),
            (_, scope, _) if isolated || scope == Scope::Endpoint => {
                self.count_against(endpoint, failure, now).isolated = true;
                self.abandoned(admitted);
            }
            (Impact::Trip, ..) => self.trip(endpoint.lane, &failure, now),
            (Impact::Count, _, Some(permit)) => {
                lane.breaker.failed(permit, now);
                let only_one = lane.failure.is_none() || lane.failed_by == Some(endpoint.name);
                lane.record_failure(failure.clone(), &self.settings, now);
                lane.failed_by = only_one.then_some(endpoint.name);
                let opened = lane.breaker.circuit(now) == Circuit::Open;
                let limit = self.settings.failures;
                let lane_answers = !opened && !lane.probe_failed;
                let broken = self.count_against(endpoint, failure, now);
                let alone = on_trial || broken.in_a_row >= limit;
                broken.isolated = alone && lane_answers;
                if opened {
                    self.opened_by(endpoint, alone, now);
                }
            }
        }
    }

    /// The try was never made, or said nothing about health.
    pub fn abandoned(&mut self, admitted: EndpointPermit) {
        if let Some(permit) = admitted.permit {
            self.lanes[admitted.endpoint.lane as usize].breaker.release(permit);
        }
    }

    /// Forgets the broken endpoints that nobody calls any more.
    pub fn forget_idle(&mut self, now: Instant) {
        self.forget_old_exits(now);
        self.endpoints.retain(|_, broken| {
            let limit = match (broken.failure.verdict.class, broken.lane) {
                (Class::Permanent, _) => PERMANENT_FORGOTTEN_AFTER,
                (_, Lane::Orders) if broken.isolated => self.settings.open_for,
                _ => FORGOTTEN_AFTER,
            };
            let keep = !broken.isolated || now - broken.last_try < limit;
            self.untested |= !keep;
            keep
        });
    }

    /// The state of a lane's breaker.
    pub fn circuit(&self, lane: Lane, now: Instant) -> Circuit {
        self.lanes[lane as usize].breaker.circuit(now)
    }

    /// Whether a lane's latest probe failed.
    pub fn last_probe_failed(&self, lane: Lane) -> bool {
        self.lanes[lane as usize].probe_failed
    }

    /// Whether a lane that seems well has not worked yet, or not since another began to fail.
    pub fn is_untested(&self, lane: Lane) -> bool {
        let lane = &self.lanes[lane as usize];
        let failing = self.lanes.iter().filter(|other| other.failure.is_some());
        let failing_since = failing.filter_map(|other| other.failing_since).max();
        lane.failure.is_none() && lane.last_success <= failing_since
    }

    /// The fault that a lane has not yet recovered from.
    pub fn lane_fault(&self, lane: Lane) -> Option<&Fault> {
        self.lanes[lane as usize].failure.as_ref().map(|failure| &failure.fault)
    }

    /// The endpoints that fail while their lanes work.
    pub fn broken_endpoints(&self) -> impl Iterator<Item = (&'static str, &Failure)> {
        self.endpoints
            .iter()
            .filter(|(_, broken)| broken.isolated)
            .map(|(&name, broken)| (name, &broken.failure))
    }

    /// The one endpoint that has failed, while its failures still count against its lane.
    pub fn sole_suspect(&self) -> Option<&'static str> {
        let mut failing = self.lanes.iter().filter(|lane| lane.failure.is_some());
        let lane = failing.next()?;
        lane.failed_by.filter(|_| failing.next().is_none() && self.frozen.is_none())
    }

    /// What in the broker's health stops entries.
    pub fn hazard(&self, now: Instant) -> Option<Hazard> {
        let down = Lane::ALL.into_iter().find(|&lane| self.lanes[lane as usize].is_down(now));
        let down = down.map(|lane| Hazard::LaneDown(lane, self.lanes[lane as usize].reason()));
        down.or_else(|| Some(Hazard::Frozen(self.frozen.as_ref()?.0.clone())))
    }

    /// The failure that matters most, and what is being done about it.
    pub fn worst_failure(&self, now: Instant) -> Option<(&Failure, Doing)> {
        let lanes = self.lanes.iter().filter_map(|lane| {
            let (rank, doing) =
                if lane.is_down(now) { (3, Doing::CircuitOpen) } else { (1, Doing::Watching) };
            Some((rank, lane.failure.as_ref()?, doing))
        });
        let frozen = self.frozen.iter().map(|(_, failure)| (2, failure, Doing::EntriesPaused));
        let exits = self.exit_failure(now).map(|failure| (2, failure, Doing::EntriesPaused));
        let endpoints = self
            .broken_endpoints()
            .map(|(name, failure)| (0, failure, Doing::EndpointPaused(name.to_owned())));
        let all = lanes.chain(frozen).chain(exits).chain(endpoints);
        let (_, failure, doing) =
            all.max_by_key(|(rank, failure, _)| (*rank, failure.verdict.class))?;
        Some((failure, doing))
    }

    /// A broken endpoint has no probe, so one call passes in each interval to test it.
    fn paused(&self, name: &str, now: Instant) -> Option<&EndpointHealth> {
        self.endpoints.get(name).filter(|broken| {
            let interval = probe_interval(&broken.failure, &self.settings)
                .or(self.caller_probes.as_ref().map(|probes| probes.every))
                .unwrap_or(self.settings.open_for);
            broken.isolated
                && broken.in_a_row >= self.settings.failures
                && now < broken.last_try + interval
        })
    }

    fn count_against(
        &mut self,
        endpoint: Endpoint,
        failure: Failure,
        now: Instant,
    ) -> &mut EndpointHealth {
        let earlier = self.endpoints.remove(endpoint.name);
        self.endpoints.entry(endpoint.name).or_insert(EndpointHealth {
            lane: endpoint.lane,
            failure,
            in_a_row: earlier.as_ref().map_or(0, |earlier| earlier.in_a_row).saturating_add(1),
            failing_since: earlier
                .as_ref()
                .filter(|earlier| earlier.isolated)
                .map_or(now, |earlier| earlier.failing_since),
            last_try: now,
            isolated: earlier.is_some_and(|earlier| earlier.isolated),
        })
    }

    /// Records that a lane has opened. If one endpoint opened it `alone`, a probe goes at once to
    /// see whether the rest of the lane works. The orders lane gets no such probe, since a read
    /// cannot test it.
    fn opened_by(&mut self, endpoint: Endpoint, alone: bool, now: Instant) {
        self.endpoints.retain(|_, broken| broken.isolated || broken.lane != endpoint.lane);
        let lane = &mut self.lanes[endpoint.lane as usize];
        if alone && endpoint.lane != Lane::Orders && !lane.probe_failed && lane.probe_at.is_some() {
            lane.suspect = Some(endpoint);
            lane.probe_at = Some(now);
        }
    }

    fn trip(&mut self, seen_in: Lane, failure: &Failure, now: Instant) {
        // With no probes, a lane that nobody calls would never be cleared.
        let everywhere =
            failure.fault.scope == Scope::Account && self.settings.probe_every.is_some();
        for which in Lane::ALL.into_iter().filter(|&lane| everywhere || lane == seen_in) {
            let lane = &mut self.lanes[which as usize];
            if lane.breaker.circuit(now) != Circuit::Open {
                lane.breaker.trip(now);
                lane.probe_at = None;
            }
            lane.suspect = None;
            lane.record_failure(failure.clone(), &self.settings, now);
        }
    }
}
