//! What works at a broker and what does not, as a pure state machine.
//!
//! Each lane has a breaker. An endpoint that fails while its neighbours work is set apart, so that
//! it neither takes the lane down nor is cleared by their success.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::guard::{Breaker, BreakerSettings, Circuit, Permit};
use crate::notice::Doing;
use crate::{Cause, Class, Delivery, Endpoint, Fault, Hazard, Impact, Lane, Scope, Verdict};

/// Only a real call can clear an endpoint, so one that nobody calls is forgotten after this.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(3600);
const PERMANENT_FORGOTTEN_AFTER: Duration = Duration::from_secs(2 * 86_400);

/// A fault, and what the policies made of it.
#[derive(Clone, Debug)]
pub struct Failure {
    pub fault: Fault,
    pub verdict: Verdict,
}

/// Leave for one try. It has no permit if it was forced past an open breaker.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub endpoint: Endpoint,
    pub permit: Option<Permit>,
}

pub enum Barred {
    /// The lane is half-open and its trials are out, so the answer will soon change.
    DuringTrial(String),
    Open(String),
}

#[derive(Debug)]
struct LaneHealth {
    breaker: Breaker,
    /// Set from a counted failure until a call or a probe succeeds.
    failure: Option<Failure>,
    failing_since: Option<Instant>,
    /// The one endpoint whose failures opened the lane, until a probe shows who is to blame.
    suspect: Option<Endpoint>,
    /// While the last probe has failed, the end of `open_for` alone does not let entries in.
    probe_failed: bool,
    probe_at: Option<Instant>,
}

#[derive(Debug)]
struct EndpointHealth {
    lane: Lane,
    failure: Failure,
    in_a_row: u32,
    failing_since: Instant,
    last_try: Instant,
    /// Its failures are its own, and no longer count towards the lane.
    apart: bool,
}

#[derive(Debug)]
pub struct Health {
    settings: BreakerSettings,
    lanes: [LaneHealth; 3],
    endpoints: BTreeMap<&'static str, EndpointHealth>,
    /// The canary that has stopped moving.
    pub frozen: Option<(String, Failure)>,
    /// The last trouble ended with no real call to prove it.
    pub untested: bool,
}

impl Health {
    pub fn new(settings: BreakerSettings) -> Self {
        let lanes = Lane::ALL.map(|_| LaneHealth {
            breaker: Breaker::new(settings.clone()),
            failure: None,
            failing_since: None,
            suspect: None,
            probe_failed: false,
            probe_at: None,
        });
        Self { settings, lanes, endpoints: BTreeMap::new(), frozen: None, untested: false }
    }

    pub fn admit(
        &mut self,
        endpoint: Endpoint,
        lease: Duration,
        now: Instant,
    ) -> Result<Ticket, Barred> {
        if let Some(broken) = self.paused(endpoint.name, now) {
            return Err(Barred::Open(broken.failure.fault.to_string()));
        }
        let lane = &mut self.lanes[endpoint.lane as usize];
        // A broker that is not open yet still takes cancels, so no write can overrule this probe.
        if endpoint.lane == Lane::Orders && lane.is_down(now) {
            return Err(Barred::Open(lane.reason()));
        }
        let Some(permit) = lane.breaker.admit(lease, now) else {
            let open = lane.breaker.circuit(now) == Circuit::Open;
            return Err(if open { Barred::Open } else { Barred::DuringTrial }(lane.reason()));
        };
        if let Some(broken) = self.endpoints.get_mut(endpoint.name) {
            broken.last_try = now;
        }
        Ok(Ticket { endpoint, permit: Some(permit) })
    }

    /// Whether another try would be turned away.
    pub fn bars(&self, endpoint: &Endpoint, now: Instant) -> bool {
        self.circuit(endpoint.lane, now) == Circuit::Open
            || self.paused(endpoint.name, now).is_some()
    }

    /// How long the lane, or this endpoint of it, has been failing.
    pub fn lasted(&self, endpoint: &Endpoint, now: Instant) -> Duration {
        let apart = self.endpoints.get(endpoint.name).filter(|broken| broken.apart);
        let since = apart.map(|broken| broken.failing_since);
        since
            .or(self.lanes[endpoint.lane as usize].failing_since)
            .map_or(Duration::ZERO, |since| now - since)
    }

    /// Records a success, and says whether the picture may have changed.
    pub fn succeeded(&mut self, ticket: Ticket, took: Duration, now: Instant) -> bool {
        let lane = &mut self.lanes[ticket.endpoint.lane as usize];
        let was_apart =
            self.endpoints.remove(ticket.endpoint.name).is_some_and(|broken| broken.apart);
        let Some(permit) = ticket.permit.filter(|&permit| lane.breaker.honours(permit)) else {
            return was_apart;
        };
        let was_failing = lane.failure.is_some();
        lane.breaker.succeeded(permit, took, now);
        match lane.breaker.circuit(now) {
            Circuit::Closed => lane.heal(),
            Circuit::HalfOpen => {}
            Circuit::Open => {
                let fault =
                    Fault::refused(Cause::Timeout, "too many recent calls failed or were slow");
                lane.note(Failure { fault, verdict: Verdict::TRANSIENT }, &self.settings, now);
            }
        }
        was_apart || was_failing || lane.failure.is_some()
    }

    pub fn failed(&mut self, ticket: Ticket, failure: Failure, now: Instant) {
        let Ticket { endpoint, permit } = ticket;
        let lane = &mut self.lanes[endpoint.lane as usize];
        let on_trial = lane.breaker.circuit(now) != Circuit::Closed;
        let apart = self.endpoints.get(endpoint.name).is_some_and(|broken| broken.apart);
        let permit = permit.filter(|&permit| lane.breaker.honours(permit));
        match (failure.verdict.impact, failure.fault.scope, permit) {
            // A broker that turns a request down has at least answered it.
            (Impact::None, ..)
                if (on_trial || apart) && failure.fault.delivery == Delivery::Refused =>
            {
                self.succeeded(ticket, Duration::ZERO, now);
            }
            (Impact::None, ..) | (.., None) => self.abandoned(ticket),
            (Impact::Throttle, ..) => {
                lane.failing_since.get_or_insert(now);
                self.abandoned(ticket);
            }
            (Impact::Trip, Scope::Account, _) => self.trip(endpoint.lane, &failure, now),
            (_, scope, _) if apart || scope == Scope::Endpoint => {
                self.blame(endpoint, failure, now).apart = true;
                self.abandoned(ticket);
            }
            (Impact::Trip, ..) => self.trip(endpoint.lane, &failure, now),
            (Impact::Count, _, Some(permit)) => {
                lane.breaker.failed(permit, now);
                lane.note(failure.clone(), &self.settings, now);
                let (opened, limit) =
                    (lane.breaker.circuit(now) == Circuit::Open, self.settings.failures);
                let lane_answers = !opened && !lane.probe_failed;
                let broken = self.blame(endpoint, failure, now);
                let alone = on_trial || broken.in_a_row >= limit;
                broken.apart = alone && lane_answers;
                if opened {
                    self.opened_by(endpoint, alone, now);
                }
            }
        }
    }

    /// The try was never made, or said nothing about health.
    pub fn abandoned(&mut self, ticket: Ticket) {
        if let Some(permit) = ticket.permit {
            self.lanes[ticket.endpoint.lane as usize].breaker.release(permit);
        }
    }

    /// The failing lane that is next to be probed, and when.
    pub fn next_probe(&self) -> Option<(Instant, Lane)> {
        let due = |lane: Lane| Some((self.lanes[lane as usize].probe_at?, lane));
        Lane::ALL.into_iter().filter_map(due).min()
    }

    pub fn probe_succeeded(&mut self, which: Lane, now: Instant) {
        let lane = &mut self.lanes[which as usize];
        let (suspect, failure) = (lane.suspect, lane.failure.take());
        let was_down = lane.breaker.circuit(now) != Circuit::Closed;
        lane.heal();
        if let Some((suspect, failure)) = suspect.zip(failure.clone()) {
            lane.breaker.close();
            let limit = self.settings.failures;
            let broken = self.blame(suspect, failure, now);
            (broken.apart, broken.in_a_row) = (true, limit);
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

    pub fn probe_failed(&mut self, which: Lane, failure: Failure, now: Instant) {
        let lane = &mut self.lanes[which as usize];
        match (failure.verdict.impact, failure.fault.scope) {
            (Impact::Throttle, _) => self.probe_skipped(which, now),
            // The lane answered, if only to say no.
            (Impact::None, _) | (_, Scope::Endpoint) => self.probe_succeeded(which, now),
            (impact, _) => {
                (lane.suspect, lane.probe_failed) = (None, true);
                // An endpoint that seemed to fail alone was only the first to meet this.
                self.endpoints.retain(|_, broken| {
                    let since_then =
                        lane.failing_since.is_some_and(|since| broken.failing_since >= since);
                    !(broken.apart
                        && broken.lane == which
                        && since_then
                        && broken.failure.verdict.class != Class::Permanent)
                });
                // A lane that is open already cannot pull down those that have recovered.
                if impact == Impact::Trip && lane.breaker.circuit(now) == Circuit::Closed {
                    self.trip(which, &failure, now);
                } else {
                    let permit = lane.breaker.admit(Duration::ZERO, now);
                    permit.into_iter().for_each(|permit| lane.breaker.failed(permit, now));
                    lane.note(failure, &self.settings, now);
                }
                self.rest_after_probe(which, now);
            }
        }
    }

    /// The probe found no slot in the rate limit.
    pub fn probe_skipped(&mut self, which: Lane, now: Instant) {
        let lane = &mut self.lanes[which as usize];
        lane.probe_at = lane.probe_at.and(self.settings.probe_every).map(|every| now + every);
    }

    /// Forgets the broken endpoints that nobody calls any more.
    pub fn forget_idle(&mut self, now: Instant) {
        self.endpoints.retain(|_, broken| {
            let limit = match (broken.failure.verdict.class, broken.lane) {
                (Class::Permanent, _) => PERMANENT_FORGOTTEN_AFTER,
                (_, Lane::Orders) if broken.apart => self.settings.open_for,
                _ => FORGOTTEN_AFTER,
            };
            let keep = !broken.apart || now - broken.last_try < limit;
            self.untested |= !keep;
            keep
        });
    }

    pub fn circuit(&self, lane: Lane, now: Instant) -> Circuit {
        self.lanes[lane as usize].breaker.circuit(now)
    }

    pub fn last_probe_failed(&self, lane: Lane) -> bool {
        self.lanes[lane as usize].probe_failed
    }

    pub fn lane_fault(&self, lane: Lane) -> Option<&Fault> {
        self.lanes[lane as usize].failure.as_ref().map(|failure| &failure.fault)
    }

    /// The endpoints that fail while their lanes work.
    pub fn broken_endpoints(&self) -> impl Iterator<Item = (&'static str, &Failure)> {
        self.endpoints
            .iter()
            .filter(|(_, broken)| broken.apart)
            .map(|(&name, broken)| (name, &broken.failure))
    }

    /// What in the broker's health stops entries.
    pub fn hazard(&self, now: Instant) -> Option<Hazard> {
        let down = Lane::ALL.into_iter().find(|&lane| self.lanes[lane as usize].is_down(now));
        let down = down.map(|lane| Hazard::LaneDown(lane, self.lanes[lane as usize].reason()));
        down.or_else(|| Some(Hazard::Frozen(self.frozen.as_ref()?.0.clone())))
    }

    /// The failure that matters most, and what is being done about it.
    pub fn gravest(&self, now: Instant) -> Option<(&Failure, Doing)> {
        let lanes = self.lanes.iter().filter_map(|lane| {
            let (rank, doing) =
                if lane.is_down(now) { (3, Doing::CircuitOpen) } else { (1, Doing::Watching) };
            Some((rank, lane.failure.as_ref()?, doing))
        });
        let frozen = self.frozen.iter().map(|(_, failure)| (2, failure, Doing::EntriesPaused));
        let endpoints = self
            .broken_endpoints()
            .map(|(name, failure)| (0, failure, Doing::EndpointPaused(name.to_owned())));
        let all = lanes.chain(frozen).chain(endpoints);
        let (_, failure, doing) =
            all.max_by_key(|(rank, failure, _)| (*rank, failure.verdict.class))?;
        Some((failure, doing))
    }

    /// A broken endpoint is its own probe: one call passes in each interval.
    fn paused(&self, name: &str, now: Instant) -> Option<&EndpointHealth> {
        self.endpoints.get(name).filter(|broken| {
            let interval =
                probe_interval(&broken.failure, &self.settings).unwrap_or(self.settings.open_for);
            broken.apart
                && broken.in_a_row >= self.settings.failures
                && now < broken.last_try + interval
        })
    }

    fn blame(&mut self, endpoint: Endpoint, failure: Failure, now: Instant) -> &mut EndpointHealth {
        let earlier = self.endpoints.remove(endpoint.name);
        self.endpoints.entry(endpoint.name).or_insert(EndpointHealth {
            lane: endpoint.lane,
            failure,
            in_a_row: earlier.as_ref().map_or(0, |earlier| earlier.in_a_row).saturating_add(1),
            failing_since: earlier
                .as_ref()
                .filter(|earlier| earlier.apart)
                .map_or(now, |earlier| earlier.failing_since),
            last_try: now,
            apart: earlier.is_some_and(|earlier| earlier.apart),
        })
    }

    /// The lane now answers for its endpoints. If one of them opened it `alone`, a probe goes at
    /// once to see whether the rest of the lane works. No read can tell that of the orders lane.
    fn opened_by(&mut self, endpoint: Endpoint, alone: bool, now: Instant) {
        self.endpoints.retain(|_, broken| broken.apart || broken.lane != endpoint.lane);
        let lane = &mut self.lanes[endpoint.lane as usize];
        if alone && endpoint.lane != Lane::Orders && !lane.probe_failed && lane.probe_at.is_some() {
            (lane.suspect, lane.probe_at) = (Some(endpoint), Some(now));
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
            lane.note(failure.clone(), &self.settings, now);
        }
    }

    /// A failing broker gets one probe in each interval, and its lanes take turns.
    fn rest_after_probe(&mut self, probed: Lane, now: Instant) {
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

    /// For when the broker is probably back. A wrong password is not tried any more often.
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

fn probe_interval(failure: &Failure, settings: &BreakerSettings) -> Option<Duration> {
    settings.probe_every.map(|usual| failure.verdict.probe_every.unwrap_or(usual))
}

impl LaneHealth {
    fn is_down(&self, now: Instant) -> bool {
        match self.breaker.circuit(now) {
            Circuit::Closed => false,
            Circuit::Open => true,
            // A probe that is due may be under way, and about to fail.
            Circuit::HalfOpen => {
                self.probe_failed
                    || (self.failure.is_some() && self.probe_at.is_some_and(|at| at <= now))
            }
        }
    }

    fn reason(&self) -> String {
        self.failure
            .as_ref()
            .map_or_else(|| "an outage".to_owned(), |failure| failure.fault.to_string())
    }

    fn note(&mut self, failure: Failure, settings: &BreakerSettings, now: Instant) {
        let probe_at = probe_interval(&failure, settings).map(|interval| now + interval);
        self.probe_at = self.probe_at.or(probe_at).min(probe_at);
        self.failing_since.get_or_insert(now);
        self.failure = Some(failure);
    }

    fn heal(&mut self) {
        (self.failure, self.failing_since, self.suspect) = (None, None, None);
        (self.probe_failed, self.probe_at) = (false, None);
    }
}
