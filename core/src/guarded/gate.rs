//! The one path of every try: breaker, limiter, bulkhead, the adapter, and the policies' verdict.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, timeout_at};

use super::Inner;
use super::health::{Barred, Failure, Ticket};
use super::limiter::Priority;
use crate::event::{Event, Harm, Trouble};
use crate::notice::Doing;
use crate::{CallError, Caller, Case, Cause, Endpoint, Fault, Impact, Lane, Refusal};

/// How long a call waits for a half-open lane's trial, which decides its own fate too.
const TRIAL_WAIT: Duration = Duration::from_secs(1);

/// Leave for one try, and its place in flight. Dropped unused, it gives both back.
pub(super) struct Pass<'a> {
    inner: &'a Inner,
    ticket: Ticket,
    _place: Option<SemaphorePermit<'a>>,
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        if self.ticket.permit.is_some() {
            self.inner.health.lock().abandoned(self.ticket);
        }
    }
}

impl Inner {
    /// Waits for leave to make one try that starts by `start_by` and lasts for `lease` at most.
    /// The breaker stops ordinary calls only.
    pub(super) async fn admit(
        &self,
        endpoint: Endpoint,
        priority: Priority,
        start_by: Instant,
        lease: Duration,
    ) -> Result<Pass<'_>, Refusal> {
        let mut trial_wait = None;
        let ticket = loop {
            let trial_over = self.health_changed.notified();
            let now = Instant::now();
            let barred = match self.health.lock().admit(endpoint, lease, now) {
                Ok(ticket) => break ticket,
                Err(barred) => barred,
            };
            match barred {
                _ if priority != Priority::Ordinary || self.observes() => {
                    break Ticket { endpoint, permit: None };
                }
                Barred::Open(reason) => return Err(Refusal::CircuitOpen(reason)),
                Barred::DuringTrial(reason) => {
                    let until = *trial_wait.get_or_insert(start_by.min(now + TRIAL_WAIT));
                    timeout_at(until, trial_over)
                        .await
                        .map_err(|_| Refusal::CircuitOpen(reason))?;
                }
            }
        };
        let mut pass = Pass { inner: self, ticket, _place: None };
        if !self.observes() {
            pass._place = Some(self.throttle.enter(&endpoint, priority, start_by).await?);
        }
        Ok(pass)
    }

    /// Makes try number `attempt`, and records what it says about the broker's health.
    pub(super) async fn send<T>(
        &self,
        mut pass: Pass<'_>,
        attempt: u32,
        until: Instant,
        call: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Box<Failure>> {
        let (result, took) = self.run(&pass.ticket.endpoint, attempt, until, call).await;
        let ticket = Ticket { permit: pass.ticket.permit.take(), ..pass.ticket };
        match &result {
            Ok(_) => {
                let changed = self.health.lock().succeeded(ticket, took, Instant::now());
                if changed || !self.has_reported() {
                    self.report(None);
                }
            }
            Err(failure) => {
                self.health.lock().failed(ticket, failure.without_reply(), Instant::now());
                let of = self.retrier.settings.attempts;
                let retrying =
                    failure.verdict.retry && attempt < of && ticket.endpoint.lane != Lane::Orders;
                self.report(retrying.then_some(Doing::Retrying { attempt, of }));
            }
        }
        if ticket.permit.is_some() {
            self.health_changed.notify_waiters();
        }
        result
    }

    /// A read of the guard's own, which no breaker stops or hears of.
    pub(super) async fn look<T>(
        &self,
        endpoint: Endpoint,
        patience: Duration,
        call: impl Future<Output = Result<T, Fault>>,
    ) -> Result<Result<T, Box<Failure>>, Refusal> {
        let start_by = Instant::now() + patience / 2;
        let _place = self.throttle.enter(&endpoint, Priority::Reserved, start_by).await?;
        Ok(self.run(&endpoint, 1, Instant::now() + patience, call).await.0)
    }

    /// [`Self::look`] with the usual timeout, for when only success matters.
    pub(super) async fn peek<T>(
        &self,
        endpoint: Endpoint,
        call: impl Future<Output = Result<T, Fault>>,
    ) -> Option<T> {
        self.look(endpoint, self.timeout(&endpoint), call).await.ok()?.ok()
    }

    pub(super) fn timeout(&self, endpoint: &Endpoint) -> Duration {
        self.retrier.settings.timeout + endpoint.extra_time
    }

    async fn run<T>(
        &self,
        endpoint: &Endpoint,
        attempt: u32,
        until: Instant,
        call: impl Future<Output = Result<T, Fault>>,
    ) -> (Result<T, Box<Failure>>, Duration) {
        let began = Instant::now();
        let result = match timeout_at(until, AssertUnwindSafe(call).catch_unwind()).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(Fault::maybe_accepted(Cause::Panicked, "the adapter panicked")),
            Err(_) => {
                let waited = (until - began).as_secs_f32();
                Err(Fault::maybe_accepted(Cause::Timeout, format!("no answer in {waited:.1} s")))
            }
        };
        let took = began.elapsed();
        let result = result.map_err(|fault| Box::new(self.judge(endpoint, fault)));
        let failed = result.as_ref().is_err_and(|failure| failure.verdict.impact != Impact::None);
        self.metrics.lock().lane_mut(endpoint.lane).count_try(took, failed, attempt > 1);
        (result, took)
    }

    pub(super) fn judge(&self, endpoint: &Endpoint, mut fault: Fault) -> Failure {
        fault.host.get_or_insert_with(|| self.capabilities.host.clone());
        let case = Case {
            broker: self.name.clone(),
            endpoint: endpoint.name,
            lasted: self.health.lock().lasted(endpoint, Instant::now()),
            open_for: self.settings.breaker.open_for,
        };
        let verdict = self.policies.judge(&fault, &case);
        if verdict.impact == Impact::Throttle {
            self.throttle.pause(endpoint, &fault);
        }
        tracing::debug!(broker = %self.name, endpoint = endpoint.name, class = %verdict.class, %fault, "try failed");
        Failure { fault, verdict }
    }

    /// Tells the observer how the broker is, if that has changed.
    pub(super) fn report(&self, retrying: Option<Doing>) {
        // Held to the end, so that reports arrive in the order in which they were made.
        let mut reported = self.reported.lock();
        let (trouble, untested) = {
            let mut health = self.health.lock();
            let describe = |failure: &Failure, doing| Trouble {
                fault: failure.fault.clone(),
                class: failure.verdict.class,
                endpoint: match &doing {
                    Doing::EndpointPaused(name) => Some(name.clone()),
                    _ => None,
                },
                doing: match doing {
                    _ if self.observes() => Doing::Observing,
                    Doing::Watching => retrying.clone().unwrap_or(Doing::Watching),
                    doing => doing,
                },
                fallback: self.fallback.serving(),
                alert_at_once: failure.verdict.alert_at_once,
                expected: self.is_quiet_time(self.clock.now()),
                others: Vec::new(),
            };
            let trouble = health.gravest(Instant::now()).map(|(failure, doing)| {
                let gravest = describe(failure, doing);
                let others = health
                    .broken_endpoints()
                    .map(|(name, failure)| {
                        describe(failure, Doing::EndpointPaused(name.to_owned()))
                    })
                    .filter(|other| other.endpoint != gravest.endpoint);
                Trouble { others: others.collect(), ..gravest }
            });
            let untested = trouble.is_none() && std::mem::take(&mut health.untested);
            (trouble, untested)
        };
        if reported.as_ref() == Some(&trouble) {
            return;
        }
        let broker = &*self.name;
        match (&trouble, reported.take().flatten()) {
            (Some(trouble), before) => {
                if before.is_none_or(|before| {
                    before.doing != trouble.doing && trouble.doing == Doing::CircuitOpen
                }) {
                    tracing::warn!(broker, fault = %trouble.fault, doing = ?trouble.doing, "broker is failing");
                }
                self.observer.observe(Event::Troubled { broker, trouble });
            }
            (None, _) => {
                tracing::info!(broker, "broker is healthy");
                self.observer.observe(Event::Healthy { broker, untested });
            }
        }
        *reported = Some(trouble);
        self.monitor_wanted.notify_one();
    }

    fn has_reported(&self) -> bool {
        self.reported.lock().is_some()
    }

    pub(super) fn is_quiet_time(&self, time: jiff::Timestamp) -> bool {
        let windows = self.settings.maintenance.as_ref().unwrap_or(&self.capabilities.maintenance);
        windows.iter().any(|window| window.contains(time, &self.capabilities.market))
    }

    pub(super) fn harmed(&self, caller: &Caller, harm: Harm) {
        let service = caller.service.as_ref();
        self.observer.observe(Event::Affected { broker: &self.name, service, harm });
    }

    pub(super) fn refuse(&self, lane: Lane, refusal: Refusal) -> CallError {
        self.metrics.lock().lane_mut(lane).refused += 1;
        refusal.into()
    }
}

impl Failure {
    pub(super) fn without_reply(&self) -> Self {
        Self { fault: Fault { reply: None, ..self.fault.clone() }, verdict: self.verdict }
    }

    /// Whether it counts against the broker's health.
    pub(super) fn counts(&self) -> bool {
        matches!(self.verdict.impact, Impact::Count | Impact::Trip)
    }
}
