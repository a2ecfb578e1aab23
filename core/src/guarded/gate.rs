//! The one path of every try: the breaker, the queue, the adapter, and the policies' verdict.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use mamori_machine::health::{Denied, EndpointPermit, Failure};
use mamori_machine::queue::{Demand, Priority};
use mamori_model::{Impact, Refusal};
use tokio::time::{Instant, sleep, timeout_at};

use super::pacing::Pacer;
use super::queue::InFlight;
use super::{Inner, unpanicked};
use crate::event::{Event, Harm};
use crate::notice::{Doing, Shortage, Topic};
use crate::{CallError, Caller, Case, Cause, Delivery, Endpoint, Fault, Lane};

/// How long a call waits for a half-open lane's trial, whose result decides whether this call may
/// go.
const TRIAL_WAIT: Duration = Duration::from_secs(1);
/// How long a call of mamori's own waits before it asks for the one slot that orders have. After a
/// sleep or a restart, exits come at the moment when a stream needs its token, and are still being
/// journalled.
const ORDERS_HEAD_START: Duration = Duration::from_millis(500);

/// A permit for one try, with its slot and its place in flight. Dropped unused, it gives all back.
pub(super) struct TryPermit<'a> {
    inner: &'a Inner,
    admitted: EndpointPermit,
    place: Option<InFlight<'a>>,
    is_used: bool,
}

impl TryPermit<'_> {
    /// The try begins, so its slot is spent whatever comes of it.
    pub fn spend(mut self) -> Self {
        self.is_used = true;
        self
    }

    /// Its result is to count for its endpoint alone, and not for the lane.
    pub fn leave_breaker(&mut self) {
        if self.admitted.permit.is_some() {
            self.inner.health.lock().abandoned(self.admitted);
            self.admitted.permit = None;
            self.inner.health_changed.notify_waiters();
        }
    }
}

impl Drop for TryPermit<'_> {
    fn drop(&mut self) {
        if let Some(place) = self.place.take_if(|_| !self.is_used) {
            place.give_back();
        }
        if self.admitted.permit.is_some() {
            self.inner.health.lock().abandoned(self.admitted);
        }
    }
}

impl Inner {
    /// Waits for a permit to make one try that starts by `start_by` and lasts for `lease` at most.
    /// The breaker stops only entries and reads. Dropping the future leaves the queue.
    pub(super) async fn admit(
        &self,
        endpoint: Endpoint,
        demand: Demand,
        start_by: Instant,
        lease: Duration,
    ) -> Result<TryPermit<'_>, Refusal> {
        // A bot that reads its position or a price before it retries an exit must not be kept from
        // that exit.
        let reconciles =
            || demand.priority == Priority::Read && self.may_reconcile(&demand.service);
        let mut trial_wait = None;
        let admitted = loop {
            let trial_over = self.health_changed.notified();
            let now = Instant::now();
            let denied = match self.health.lock().admit(endpoint, lease, now.into()) {
                Ok(admitted) => break admitted,
                Err(denied) => denied,
            };
            match denied {
                _ if !demand.priority.obeys_breaker() || self.observes() || reconciles() => {
                    break EndpointPermit { endpoint, permit: None };
                }
                Denied::Open(reason) => return Err(Refusal::CircuitOpen(reason)),
                Denied::DuringTrial(reason) => {
                    let until = *trial_wait.get_or_insert(start_by.min(now + TRIAL_WAIT));
                    timeout_at(until, trial_over)
                        .await
                        .map_err(|_| Refusal::CircuitOpen(reason))?;
                }
            }
        };
        let mut permit = TryPermit { inner: self, admitted, place: None, is_used: false };
        if !self.observes() {
            permit.place = Some(self.enter_queue(&endpoint, demand, start_by).await?);
        }
        Ok(permit)
    }

    /// A permit for a try that goes even though the queue has refused it.
    pub(super) fn force(&self, endpoint: Endpoint) -> TryPermit<'_> {
        let admitted = EndpointPermit { endpoint, permit: None };
        TryPermit { inner: self, admitted, place: None, is_used: false }
    }

    /// Makes try number `attempt`, and records what it says about the broker's health.
    pub(super) async fn send<T>(
        &self,
        permit: TryPermit<'_>,
        attempt: u32,
        until: Instant,
        call: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Box<Failure>> {
        let (permit, began) = (permit.spend(), Instant::now());
        let result = timeout_at(until, caught(call)).await;
        self.record_try(permit, attempt, began, result.unwrap_or_else(|_| Err(timed_out(began))))
    }

    /// Records what a try that has ended says about the broker's health.
    pub(super) fn record_try<T>(
        &self,
        mut permit: TryPermit<'_>,
        attempt: u32,
        began: Instant,
        result: Result<T, Fault>,
    ) -> Result<T, Box<Failure>> {
        let took = began.elapsed();
        let result = self.judge_try(&permit.admitted.endpoint, attempt, took, result);
        let admitted = EndpointPermit { permit: permit.admitted.permit.take(), ..permit.admitted };
        match &result {
            Ok(_) => {
                let changed = self.health.lock().succeeded(admitted, took, Instant::now().into());
                if changed || !self.has_reported() {
                    self.report(None);
                }
            }
            Err(failure) => {
                if let Some(place) = &permit.place
                    && failure.fault.cause.is_passing()
                    && failure.fault.delivery != Delivery::Refused
                {
                    place.free_slot_of_exit();
                }
                if let Some(place) = &permit.place
                    && failure.fault.delivery == Delivery::NotSent
                {
                    place.note_unsent();
                }
                self.health.lock().failed(admitted, failure.without_reply(), Instant::now().into());
                let of = self.settings().retry.attempts;
                let retrying =
                    failure.verdict.retry && attempt < of && admitted.endpoint.lane != Lane::Orders;
                self.report(retrying.then_some(Doing::Retrying { attempt, of }));
            }
        }
        if admitted.permit.is_some() {
            self.health_changed.notify_waiters();
        }
        result
    }

    /// Makes a read of the guard's own, which no breaker stops or counts. If a caller waits for it,
    /// `priority` is that caller's.
    pub(super) async fn internal_read<T>(
        &self,
        endpoint: Endpoint,
        priority: Priority,
        timeout: Duration,
        call: impl Future<Output = Result<T, Fault>>,
    ) -> Result<Result<T, Box<Failure>>, Refusal> {
        if self.takes_only_slot_of_orders(&endpoint) {
            sleep(ORDERS_HEAD_START).await;
        }
        let start_by = Instant::now() + timeout / 2;
        let _place = self.enter_queue(&endpoint, priority.into(), start_by).await?;
        let began = Instant::now();
        let call = Pacer::new(&self.queue, endpoint, priority.into()).run(call);
        let result = timeout_at(began + timeout, caught(call)).await;
        let result = result.unwrap_or_else(|_| Err(timed_out(began)));
        Ok(self.judge_try(&endpoint, 1, began.elapsed(), result))
    }

    fn takes_only_slot_of_orders(&self, endpoint: &Endpoint) -> bool {
        let capabilities = self.capabilities();
        let mut limits = capabilities.limits.iter();
        endpoint.allowance == capabilities.endpoints.place.allowance
            && limits.any(|limit| limit.allowance == endpoint.allowance && limit.calls == 1)
    }

    /// [`Self::internal_read`] with the usual timeout, for when only success matters.
    pub(super) async fn try_internal_read<T>(
        &self,
        endpoint: Endpoint,
        priority: Priority,
        call: impl Future<Output = Result<T, Fault>>,
    ) -> Option<T> {
        self.internal_read(endpoint, priority, self.timeout(&endpoint), call).await.ok()?.ok()
    }

    /// The usual timeout of the guard's own reads. They are tried once, so they get longer than one
    /// try of a bot's read: a broker that serves bots slowly must not fail its probes.
    pub(super) fn timeout(&self, endpoint: &Endpoint) -> Duration {
        let settings = &self.settings().retry;
        settings.deadline.clamp(settings.timeout, settings.timeout * 2) + endpoint.extra_time
    }

    pub(super) async fn run_queue_timer(self: Arc<Self>) {
        self.queue.run_timer().await;
    }

    async fn enter_queue(
        &self,
        endpoint: &Endpoint,
        demand: Demand,
        start_by: Instant,
    ) -> Result<InFlight<'_>, Refusal> {
        let stopped = async { self.stopped.cancelled().await };
        let entered = self.queue.enter(endpoint, demand, start_by, stopped).await;
        if entered.is_err()
            && let Some(shortage) = self.queue.take_shortage()
            // Calls pile up in an outage, and that has an alert of its own.
            && !(matches!(shortage, Shortage::Concurrency { .. }) && self.has_reported_trouble())
            // So do tries, which use up the limit through no fault of the bots.
            && self.health.lock().lane_fault(endpoint.lane).is_none()
        {
            let plain_api = self.capabilities().plain_api;
            self.tell(Topic::LimitReached { broker: self.name.to_string(), shortage, plain_api });
        }
        entered
    }

    fn judge_try<T>(
        &self,
        endpoint: &Endpoint,
        attempt: u32,
        took: Duration,
        result: Result<T, Fault>,
    ) -> Result<T, Box<Failure>> {
        self.follow_stated_limit(endpoint.allowance);
        let result = result.map_err(|fault| Box::new(self.judge(endpoint, fault)));
        let failed = result.as_ref().is_err_and(|failure| failure.verdict.impact != Impact::None);
        self.metrics.lock().lane_mut(endpoint.lane).count_try(took, failed, attempt > 1);
        result
    }

    /// A limit that the broker states replaces the built-in one, but not one that the user has set.
    fn follow_stated_limit(&self, allowance: &'static str) {
        let is_built_in =
            self.capabilities().limits.iter().any(|limit| limit.allowance == allowance)
                && self.settings().rate_limit.of(allowance).is_none();
        if is_built_in
            && let Ok(Some(stated)) = unpanicked(|| self.api().stated_limit(allowance))
            && stated.allowance == allowance
            && stated.calls > 0
        {
            self.queue.restate(stated);
        }
    }

    pub(super) fn judge(&self, endpoint: &Endpoint, mut fault: Fault) -> Failure {
        fault.host.get_or_insert_with(|| self.capabilities().host.clone());
        let case = Case {
            broker: self.name.clone(),
            endpoint: endpoint.name,
            lasted: self.health.lock().lasted(endpoint, Instant::now().into()),
            open_for: self.settings().breaker.open_for,
        };
        let verdict = self.policies().judge(&fault, &case);
        // The callers of a plain API have their own keys, and so their own limits.
        if verdict.impact == Impact::Throttle && !self.capabilities().plain_api {
            self.queue.pause(endpoint, &fault);
        }
        tracing::debug!(broker = %self.name, endpoint = endpoint.name, class = %verdict.class, %fault, "try failed");
        Failure { fault, verdict }
    }

    pub(super) fn is_quiet_time(&self, time: jiff::Timestamp) -> bool {
        let (settings, capabilities) = (self.settings(), self.capabilities());
        let windows = settings.maintenance.as_ref().unwrap_or(&capabilities.maintenance);
        windows.iter().any(|window| window.contains(time, &capabilities.market))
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

/// Runs an adapter's call, and turns its panic into a fault.
pub(super) fn caught<T>(
    call: impl Future<Output = Result<T, Fault>>,
) -> impl Future<Output = Result<T, Fault>> {
    let panicked = |_| Err(Fault::maybe_accepted(Cause::Panicked, "the adapter panicked"));
    AssertUnwindSafe(call).catch_unwind().map(move |result| result.unwrap_or_else(panicked))
}

/// The fault of a try that is given up now.
pub(super) fn timed_out(began: Instant) -> Fault {
    let waited = began.elapsed().as_secs_f32();
    Fault::maybe_accepted(Cause::Timeout, format!("no answer in {waited:.1} s"))
}
