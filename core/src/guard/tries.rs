//! The one retry loop. A [`Guard`](super::Guard) and a broker's reads differ only in their
//! [`Gate`].

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use futures_util::future::{Either, select};
use tokio::time::{Instant, sleep_until};

use super::retry::Retrier;
use super::timeout::Timeout;

/// Lets each try of a call go, and records how it ended. A try fails with an `E`.
pub(crate) trait Gate<E> {
    /// A permit for one try.
    type Permit;
    /// What the call fails with.
    type Error;

    /// Whether a try that passes its timeout is kept, with the next ones made beside it.
    const KEEPS_SLOW_TRY: bool;

    /// Waits until try `number` may go. Only the first try's refusal reaches the caller.
    async fn admit(&self, number: u32) -> Result<Self::Permit, Self::Error>;

    /// Notes that a try was not ready at once, and has been waiting since `now`.
    fn waiting(&self, _permit: &mut Self::Permit, _now: Instant) {}

    /// Records a try's result, which is `None` if it timed out.
    fn record<T>(
        &self,
        permit: Self::Permit,
        result: Option<Result<T, E>>,
    ) -> Result<T, Failed<Self::Error>>;

    /// Whether it is worth waiting for another try.
    fn allows_retry(&self) -> bool {
        true
    }

    /// What the backoff is cut to, if the caller is in a hurry.
    fn longest_pause(&self) -> Option<Duration> {
        None
    }
}

/// A try that has failed.
pub(crate) struct Failed<E> {
    pub error: E,
    /// Whether another try could end differently.
    pub retry: bool,
    /// How long the other side asked us to wait.
    pub wait: Option<Duration>,
}

/// The tries of one call.
pub(crate) struct Tries<'a, G> {
    gate: &'a G,
    retrier: &'a Retrier,
    timeout: Duration,
    /// It is set late, so that a call which is ready at once never reads the clock.
    deadline: Option<Instant>,
    made: u32,
}

/// How the tries beside a slow one ended.
enum Others<T, Permit, E> {
    Answered(Permit, T),
    /// They have settled that the call fails.
    Failed(E),
    /// No further one could be made, so the slow one decides.
    NotMade,
}

impl<'a, G> Tries<'a, G> {
    /// Tries with the timeout and the deadline of the retrier's settings.
    #[inline]
    pub fn new(gate: &'a G, retrier: &'a Retrier) -> Self {
        Self { gate, retrier, timeout: retrier.settings.timeout, deadline: None, made: 0 }
    }

    /// Replaces the timeout of each try, and the deadline of them all.
    pub fn within(self, timeout: Duration, deadline: Instant) -> Self {
        Self { timeout, deadline: Some(deadline), ..self }
    }

    /// Makes tries until one succeeds or no more may be made.
    pub async fn run<T, E, F>(&mut self, mut send: impl FnMut() -> F) -> Result<T, G::Error>
    where
        G: Gate<E>,
        F: Future<Output = Result<T, E>>,
    {
        let mut last_error = None;
        loop {
            self.made += 1;
            let mut permit = match self.gate.admit(self.made).await {
                Ok(permit) => permit,
                Err(refusal) => return Err(last_error.unwrap_or(refusal)),
            };
            let mut call = pin!(send());
            let result = self.until_timeout(&mut permit, call.as_mut()).await;
            if G::KEEPS_SLOW_TRY && result.is_none() && self.has_tries_and_time_left() {
                // It is boxed so that the future of a call which is answered in time stays small.
                return Box::pin(self.race_slow_try(permit, call, &mut send)).await;
            }
            let failed = match self.gate.record(permit, result) {
                Ok(value) => return Ok(value),
                Err(failed) => failed,
            };
            if !failed.retry || !self.back_off(failed.wait).await {
                return Err(failed.error);
            }
            last_error = Some(failed.error);
        }
    }

    /// Waits for one try. The result is `None` if its timeout or the deadline comes first.
    #[inline]
    fn until_timeout<E, F: Future>(
        &mut self,
        permit: &mut G::Permit,
        mut call: Pin<&mut F>,
    ) -> impl Future<Output = Option<F::Output>>
    where
        G: Gate<E>,
    {
        let mut timeout = None;
        poll_fn(move |cx| {
            if let Poll::Ready(result) = call.as_mut().poll(cx) {
                return Poll::Ready(Some(result));
            }
            let timeout = timeout.get_or_insert_with(|| {
                let now = Instant::now();
                self.gate.waiting(permit, now);
                Timeout::set(self.deadline(now).min(now + self.timeout))
            });
            timeout.poll(cx).map(|()| None)
        })
    }

    /// Keeps a try that has passed its timeout, and makes the next ones beside it. A server that
    /// is only slow answers the first, and after a connection that hangs it answers another.
    async fn race_slow_try<T, E, F>(
        &mut self,
        slow: G::Permit,
        call: Pin<&mut F>,
        send: &mut impl FnMut() -> F,
    ) -> Result<T, G::Error>
    where
        G: Gate<E>,
        F: Future<Output = Result<T, E>>,
    {
        let gate = self.gate;
        let record = |permit, result| gate.record(permit, result).map_err(|failed| failed.error);
        let call = pin!(tokio::time::timeout_at(self.deadline(Instant::now()), call));
        let others = pin!(self.try_beside_slow(send));
        let (permit, value) = match select(call, others).await {
            Either::Left((result, others)) => {
                let error = match record(slow, result.ok()) {
                    Ok(value) => return Ok(value),
                    Err(error) => error,
                };
                match others.await {
                    Others::Answered(permit, value) => (permit, value),
                    Others::Failed(error) => return Err(error),
                    Others::NotMade => return Err(error),
                }
            }
            Either::Right((Others::NotMade, call)) => return record(slow, call.await.ok()),
            Either::Right((Others::Failed(error), _)) => {
                return record(slow, None).map_err(|_| error);
            }
            Either::Right((Others::Answered(permit, value), _)) => {
                drop(record(slow, None));
                (permit, value)
            }
        };
        record(permit, Some(Ok(value)))
    }

    /// Makes the tries that follow a slow one. A success is recorded later, after the slow try's
    /// timeout, so that the breaker ends on the success.
    async fn try_beside_slow<T, E, F>(
        &mut self,
        send: &mut impl FnMut() -> F,
    ) -> Others<T, G::Permit, G::Error>
    where
        G: Gate<E>,
        F: Future<Output = Result<T, E>>,
    {
        let mut wait = None;
        while self.back_off(wait).await {
            self.made += 1;
            let Ok(mut permit) = self.gate.admit(self.made).await else { break };
            let result = match self.until_timeout(&mut permit, pin!(send())).await {
                Some(Ok(value)) => return Others::Answered(permit, value),
                failure => failure,
            };
            if let Err(failed) = self.gate.record(permit, result) {
                if !failed.retry || !self.has_tries_left() {
                    return Others::Failed(failed.error);
                }
                wait = failed.wait;
            }
        }
        Others::NotMade
    }

    /// Waits until the next try is due. It returns false at once if there is to be none.
    async fn back_off<E>(&mut self, asked_to_wait: Option<Duration>) -> bool
    where
        G: Gate<E>,
    {
        if !self.gate.allows_retry() {
            return false;
        }
        let now = Instant::now();
        let start_by = self.retrier.last_start(self.deadline(now));
        let Some(then) = self.retrier.next_try(self.made, asked_to_wait, start_by, now) else {
            return false;
        };
        let longest = self.gate.longest_pause().filter(|&longest| asked_to_wait < Some(longest));
        sleep_until(longest.map_or(then, |longest| then.min(now + longest))).await;
        true
    }

    fn deadline(&mut self, now: Instant) -> Instant {
        *self.deadline.get_or_insert_with(|| now + self.retrier.settings.deadline)
    }

    fn has_tries_left(&self) -> bool {
        self.made < self.retrier.settings.attempts
    }

    fn has_tries_and_time_left(&self) -> bool {
        self.has_tries_left() && self.deadline.is_none_or(|deadline| Instant::now() < deadline)
    }
}
