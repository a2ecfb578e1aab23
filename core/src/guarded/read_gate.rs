//! A broker's part in the retry loop of a read: the breaker, the queue and the policies.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use mamori_machine::queue::{Demand, Priority};
use mamori_model::Refusal;
use tokio::time::Instant;

use super::Inner;
use super::gate::{TryPermit, caught, timed_out};
use crate::event::Harm;
use crate::guard::RetrySettings;
use crate::guard::tries::{Failed, Gate, Tries};
use crate::{CallError, Caller, Endpoint, Fault};

/// In observe mode the bot's own timeout applies. This one only ends a try that nobody waits for.
const OBSERVED_TIMEOUT: Duration = Duration::from_secs(120);
/// If a plain API asks for a longer wait, its caller is told at once, and decides for itself.
const LONGEST_PLAIN_WAIT: Duration = Duration::from_secs(3);
/// An exit may be waiting on the read, and its bot would ask the broker about this often.
const RECONCILING_PAUSE: Duration = Duration::from_secs(1);

/// How far a call has come, as both its caller and its own future see it.
#[derive(Default)]
pub(super) struct Progress {
    pub hung_up: AtomicBool,
    /// How many tries are at the broker. One that waits in the queue or for a retry is not.
    pub in_flight: AtomicU32,
}

impl Inner {
    /// Makes the tries of one call that moves no money.
    pub(super) async fn run_tries<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        caller: &Caller,
        endpoint: Endpoint,
        is_read: bool,
        progress: &Progress,
        send: impl Fn() -> F,
    ) -> Result<T, CallError> {
        let RetrySettings { timeout, deadline, .. } = self.settings().retry;
        let (timeout, deadline) = match self.observes() {
            true => (OBSERVED_TIMEOUT, OBSERVED_TIMEOUT),
            false => (timeout + endpoint.extra_time, deadline + endpoint.extra_time),
        };
        let deadline = Instant::now() + deadline;
        let gate = ReadGate { inner: self, caller, endpoint, is_read, progress, deadline };
        let retrier = self.retrier();
        let mut tries = Tries::new(&gate, &retrier).within(timeout, deadline);
        // The async block puts the call of `send` inside `caught`, in case that panics too.
        tries.run(|| caught(async { send().await })).await
    }
}

struct ReadGate<'a> {
    inner: &'a Inner,
    caller: &'a Caller,
    endpoint: Endpoint,
    /// Otherwise it changes something, and gets one try.
    is_read: bool,
    progress: &'a Progress,
    deadline: Instant,
}

/// A try that has begun, and is yet to be recorded.
struct Try<'a> {
    permit: TryPermit<'a>,
    number: u32,
    began: Instant,
}

impl ReadGate<'_> {
    /// Counts a call that is refused before any try.
    fn refuse(&self, refusal: Refusal) -> CallError {
        if matches!(refusal, Refusal::CircuitOpen(_)) {
            self.inner.harmed(self.caller, Harm::Call);
        }
        self.inner.refuse(self.endpoint.lane, refusal)
    }
}

impl<'a> Gate<Fault> for ReadGate<'a> {
    type Permit = Try<'a>;
    type Error = CallError;

    const KEEPS_SLOW_TRY: bool = true;

    async fn admit(&self, number: u32) -> Result<Try<'a>, CallError> {
        if self.progress.hung_up.load(Relaxed) {
            return Err(Refusal::HungUp.into());
        }
        let demand = Demand { service: self.caller.service.clone(), ..Priority::Read.into() };
        let start_by = self.inner.retrier().last_start(self.deadline);
        let lease = self.deadline.saturating_duration_since(Instant::now());
        match self.inner.admit(self.endpoint, demand, start_by, lease).await {
            Ok(permit) => {
                self.progress.in_flight.fetch_add(1, Relaxed);
                Ok(Try { permit: permit.spend(), number, began: Instant::now() })
            }
            Err(refusal) if number == 1 => Err(self.refuse(refusal)),
            Err(refusal) => Err(refusal.into()),
        }
    }

    fn record<T>(
        &self,
        Try { mut permit, number, began }: Try<'a>,
        result: Option<Result<T, Fault>>,
    ) -> Result<T, Failed<CallError>> {
        self.progress.in_flight.fetch_sub(1, Relaxed);
        let result = result.unwrap_or_else(|| Err(timed_out(began)));
        // A broker may hand out a stream's token while every read fails, and entries must stay paused.
        if result.is_ok() && !self.is_read {
            permit.leave_breaker();
        }
        self.inner.record_try(permit, number, began, result).map_err(|failure| {
            if failure.counts() {
                self.inner.harmed(self.caller, Harm::Call);
            }
            let wait = failure.fault.wait;
            let is_too_long =
                self.inner.capabilities().plain_api && wait > Some(LONGEST_PLAIN_WAIT);
            let retry = failure.verdict.retry && !is_too_long;
            Failed { error: failure.fault.into(), retry, wait }
        })
    }

    fn allows_retry(&self) -> bool {
        self.is_read
            && !self.inner.observes()
            && !self.progress.hung_up.load(Relaxed)
            && !self.inner.health.lock().would_deny(&self.endpoint, Instant::now().into())
    }

    fn longest_pause(&self) -> Option<Duration> {
        self.inner.may_reconcile(&self.caller.service).then_some(RECONCILING_PAUSE)
    }
}
