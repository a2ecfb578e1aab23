//! The tries of one read, from the queue to its deadline.

use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{Either, select};
use mamori_machine::health::Failure;
use mamori_machine::queue::{Demand, Priority};
use mamori_model::Refusal;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Inner;
use super::gate::{TryPermit, caught, timed_out};
use crate::event::Harm;
use crate::guard::RetrySettings;
use crate::{CallError, Caller, Endpoint, Fault};

/// In observe mode the bot's own timeout rules. This only ends a try that nobody waits for.
const OBSERVED_TIMEOUT: Duration = Duration::from_secs(120);

/// How far a call has come, as both its caller and its own future see it.
#[derive(Default)]
pub(super) struct Progress {
    pub hung_up: AtomicBool,
    /// Whether a try is at the broker, as opposed to waiting in the queue or for a retry.
    pub sending: AtomicBool,
}

/// The tries of one call.
pub(super) struct Tries<'a> {
    inner: &'a Inner,
    caller: &'a Caller,
    endpoint: Endpoint,
    may_retry: bool,
    progress: &'a Progress,
    timeout: Duration,
    deadline: Instant,
    /// How many have been made.
    made: u32,
    last_fault: Option<Fault>,
    /// Whether the last one failed in a way that another would only repeat.
    is_final: bool,
}

/// A try that has begun, and is yet to be recorded.
struct Try<'a> {
    permit: TryPermit<'a>,
    number: u32,
    began: Instant,
}

impl<'a> Tries<'a> {
    pub fn new(
        inner: &'a Inner,
        caller: &'a Caller,
        endpoint: Endpoint,
        may_retry: bool,
        progress: &'a Progress,
    ) -> Self {
        let RetrySettings { timeout, deadline, .. } = inner.retrier.settings;
        let (timeout, deadline) = match inner.observes() {
            true => (OBSERVED_TIMEOUT, OBSERVED_TIMEOUT),
            false => (timeout + endpoint.extra_time, deadline + endpoint.extra_time),
        };
        Self {
            inner,
            caller,
            endpoint,
            may_retry: may_retry && !inner.observes(),
            progress,
            timeout,
            deadline: Instant::now() + deadline,
            made: 0,
            last_fault: None,
            is_final: false,
        }
    }

    pub async fn run<T, F: Future<Output = Result<T, Fault>>>(
        mut self,
        send: impl Fn() -> F,
    ) -> Result<T, CallError> {
        loop {
            let this_try = self.begin().await?;
            self.progress.sending.store(true, Relaxed);
            let mut call = pin!(caught(async { send().await }));
            let result = match timeout_at(self.end_of(&this_try), &mut call).await {
                Ok(result) => result,
                Err(_) if self.has_tries_left() && Instant::now() < self.deadline => {
                    // It is boxed so that calls which are answered in time stay small.
                    return Box::pin(self.outlast(this_try, call, &send)).await;
                }
                Err(_) => Err(timed_out(this_try.began)),
            };
            self.progress.sending.store(false, Relaxed);
            match self.record(this_try, result) {
                Ok(value) => return Ok(value),
                Err(error) if !self.back_off().await => return Err(error),
                Err(_) => {}
            }
        }
    }

    /// Keeps a try that has passed its timeout, and makes the next ones beside it. A broker that
    /// is merely slow answers the first, and after a connection that hangs it answers another.
    async fn outlast<T, F: Future<Output = Result<T, Fault>>>(
        mut self,
        slow: Try<'a>,
        call: impl Future<Output = Result<T, Fault>>,
        send: &impl Fn() -> F,
    ) -> Result<T, CallError> {
        let (inner, caller, began) = (self.inner, self.caller, slow.began);
        let call = pin!(timeout_at(self.deadline, call));
        let others = pin!(self.try_again(send));
        let record = |slow, result| record(inner, caller, slow, result).map_err(failed);
        let (other_try, value) = match select(call, others).await {
            Either::Left((result, others)) => {
                let error = match record(slow, result.unwrap_or_else(|_| Err(timed_out(began)))) {
                    Ok(value) => return Ok(value),
                    Err(error) => error,
                };
                match others.await {
                    Others::Answered(other_try, value) => (other_try, value),
                    Others::Failed(error) => return Err(error),
                    Others::NotMade => return Err(error),
                }
            }
            Either::Right((Others::NotMade, call)) => {
                return record(slow, call.await.unwrap_or_else(|_| Err(timed_out(began))));
            }
            Either::Right((Others::Failed(error), _)) => {
                return record(slow, Err(timed_out(began))).map_err(|_| error);
            }
            Either::Right((Others::Answered(other_try, value), _)) => {
                drop(record(slow, Err(timed_out(began))));
                (other_try, value)
            }
        };
        record(other_try, Ok(value))
    }

    /// Makes the tries that follow a slow one.
    async fn try_again<T, F: Future<Output = Result<T, Fault>>>(
        &mut self,
        send: &impl Fn() -> F,
    ) -> Others<'a, T> {
        self.last_fault = Some(timed_out(Instant::now() - self.timeout));
        self.is_final = false;
        while self.back_off().await {
            let Ok(this_try) = self.begin().await else { break };
            let call = timeout_at(self.end_of(&this_try), caught(async { send().await }));
            let fault = match call.await {
                Ok(Ok(value)) => return Others::Answered(this_try, value),
                Ok(Err(fault)) => fault,
                Err(_) => timed_out(this_try.began),
            };
            if let Err(error) = self.record::<T>(this_try, Err(fault))
                && (self.is_final || !self.has_tries_left())
            {
                return Others::Failed(error);
            }
        }
        Others::NotMade
    }

    /// Waits for the breaker and the queue to let the next try go.
    async fn begin(&mut self) -> Result<Try<'a>, CallError> {
        let Self { inner, endpoint, .. } = *self;
        let demand = Demand { service: self.caller.service.clone(), ..Priority::Read.into() };
        let start_by = inner.retrier.last_start(self.deadline);
        let lease = self.deadline.saturating_duration_since(Instant::now());
        match inner.admit(endpoint, demand, start_by, lease).await {
            Ok(permit) => {
                self.made += 1;
                Ok(Try { permit, number: self.made, began: Instant::now() })
            }
            Err(refusal) => {
                Err(self.last_fault.take().map_or_else(|| self.refuse(refusal), Into::into))
            }
        }
    }

    fn refuse(&self, refusal: Refusal) -> CallError {
        if matches!(refusal, Refusal::CircuitOpen(_)) {
            self.inner.harmed(self.caller, Harm::Call);
        }
        self.inner.refuse(self.endpoint.lane, refusal)
    }

    fn end_of(&self, this_try: &Try<'_>) -> Instant {
        self.deadline.min(this_try.began + self.timeout)
    }

    fn has_tries_left(&self) -> bool {
        self.made < self.inner.retrier.settings.attempts
    }

    fn record<T>(&mut self, this_try: Try<'a>, result: Result<T, Fault>) -> Result<T, CallError> {
        record(self.inner, self.caller, this_try, result).map_err(|failure| {
            self.is_final = !failure.verdict.retry;
            self.last_fault = Some(failure.fault.clone());
            failed(failure)
        })
    }

    /// Waits until the next try is due. It is false at once if there is to be none.
    async fn back_off(&mut self) -> bool {
        let (inner, now) = (self.inner, Instant::now());
        let hung_up = || self.progress.hung_up.load(Relaxed);
        let worthwhile = self.may_retry
            && !self.is_final
            && !hung_up()
            && !inner.health.lock().would_deny(&self.endpoint, now.into());
        if !worthwhile {
            return false;
        }
        let wait = self.last_fault.as_ref().and_then(|fault| fault.wait);
        let start_by = inner.retrier.last_start(self.deadline);
        let Some(then) = inner.retrier.next_try(self.made, wait, start_by, now) else {
            return false;
        };
        sleep_until(then).await;
        !hung_up()
    }
}

/// How the tries beside a slow one ended.
enum Others<'a, T> {
    Answered(Try<'a>, T),
    /// They have settled that the call fails.
    Failed(CallError),
    /// No further one could be made, so it is up to the slow one.
    NotMade,
}

fn record<T>(
    inner: &Inner,
    caller: &Caller,
    Try { permit, number, began }: Try<'_>,
    result: Result<T, Fault>,
) -> Result<T, Box<Failure>> {
    inner.record_try(permit, number, began, result).inspect_err(|failure| {
        if failure.counts() {
            inner.harmed(caller, Harm::Call);
        }
    })
}

#[expect(clippy::boxed_local, reason = "it is passed to `map_err`")]
fn failed(failure: Box<Failure>) -> CallError {
    failure.fault.into()
}
