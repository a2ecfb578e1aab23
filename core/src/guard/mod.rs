//! Retries, a deadline and a circuit breaker around any async call.
//!
//! ```
//! # async fn fetch_price() -> Result<u32, std::io::Error> { Ok(190) }
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let guard = mamori_core::Guard::default();
//! let price = guard.call(|| fetch_price()).await?;
//! # assert_eq!(price, 190); Ok(()) }
//! ```
//!
//! A [`Guard`] repeats its call, so it is for reads. Orders go through a [`Broker`](crate::Broker),
//! which is built from the same parts and sends each at most once.

mod alarm;
pub(crate) mod retry;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Poll;
use std::time::Duration;

pub use mamori_machine::breaker::{Breaker, BreakerSettings, Circuit, Permit, RateWindow};
pub use mamori_machine::retry::RetrySettings;
use mamori_model::Impact;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use self::alarm::Alarm;
use self::retry::Retrier;
use crate::Verdict;
use crate::clock::Random;

/// A try dropped after this long counts as a failure, so impatient callers cannot hide a hang.
const DROPPED_TRY_COUNTS_AFTER: Duration = Duration::from_secs(1);
const NO_STANDING_PERMIT: u64 = u64::MAX;

/// Guards calls to one dependency. Share it between all their callers.
#[derive(Debug)]
pub struct Guard {
    retrier: Retrier,
    breaker: Mutex<Breaker>,
    /// The bits of [`Breaker::standing_permit`], with which a healthy call takes no lock.
    standing: AtomicU64,
}

/// Why [`Guard::call`] gave up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GuardError<E> {
    /// The breaker is open, so the call was not made.
    #[error("the circuit is open")]
    Open,
    /// The last try did not end in time.
    #[error("no answer in time")]
    TimedOut,
    /// The last try failed.
    #[error(transparent)]
    Failed(E),
}

impl Default for Guard {
    fn default() -> Self {
        Self::new(RetrySettings::default(), BreakerSettings::default())
    }
}

impl Guard {
    /// A guard with these settings. It makes no probes.
    pub fn new(retry: RetrySettings, breaker: BreakerSettings) -> Self {
        let guard = Self {
            retrier: Retrier::new(retry, Random::system()),
            breaker: Mutex::new(Breaker::new(breaker)),
            standing: AtomicU64::new(NO_STANDING_PERMIT),
        };
        guard.with_breaker(|_, _| ());
        guard
    }

    /// The state of its breaker.
    pub fn circuit(&self) -> Circuit {
        self.with_breaker(|breaker, now| breaker.circuit(now))
    }

    /// Makes a call, taking every error as transient.
    pub fn call<T, E, F>(
        &self,
        send: impl FnMut() -> F,
    ) -> impl Future<Output = Result<T, GuardError<E>>>
    where
        F: Future<Output = Result<T, E>>,
    {
        self.call_judged(send, |_| Verdict::TRANSIENT)
    }

    /// Makes a call, asking `judge` what each error means.
    pub async fn call_judged<T, E, F>(
        &self,
        mut send: impl FnMut() -> F,
        judge: impl Fn(&E) -> Verdict,
    ) -> Result<T, GuardError<E>>
    where
        F: Future<Output = Result<T, E>>,
    {
        let settings = &self.retrier.settings;
        let (mut attempt, mut first, mut error) = (0, None, GuardError::Open);
        loop {
            attempt += 1;
            let Some(mut this_try) = self.admit() else { return Err(error) };
            let mut future = pin!(send());
            let mut alarm = None;
            let result = poll_fn(|cx| {
                // A call that is ready at once costs no timer, and no look at the clock.
                if let Poll::Ready(result) = future.as_mut().poll(cx) {
                    return Poll::Ready(Some(result));
                }
                let alarm = alarm.get_or_insert_with(|| {
                    let now = *this_try.began.insert(Instant::now());
                    let spent = first.map_or(Duration::ZERO, |first| now - first);
                    first.get_or_insert(now);
                    let left = settings.deadline.saturating_sub(spent);
                    Alarm::set(now + left.min(settings.timeout))
                });
                alarm.poll(cx).map(|()| None)
            })
            .await;
            let verdict;
            (verdict, error) = match result {
                Some(Ok(value)) => {
                    this_try.succeeded();
                    return Ok(value);
                }
                Some(Err(error)) => (judge(&error), GuardError::Failed(error)),
                None => (Verdict::TRANSIENT, GuardError::TimedOut),
            };
            if this_try.failed(verdict.impact) == Circuit::Open || !verdict.retry {
                return Err(error);
            }
            let now = Instant::now();
            let start_by = self.retrier.last_start(*first.get_or_insert(now) + settings.deadline);
            match self.retrier.next_try(attempt, None, start_by, now) {
                Some(then) => sleep_until(then).await,
                None => return Err(error),
            }
        }
    }

    #[inline]
    fn admit(&self) -> Option<Try<'_>> {
        let permit = match self.standing.load(Ordering::Acquire) {
            NO_STANDING_PERMIT => {
                self.with_breaker(|breaker, now| breaker.admit(self.retrier.settings.timeout, now))?
            }
            bits => Permit::from_bits(bits),
        };
        Some(Try { guard: self, permit, began: None })
    }

    fn with_breaker<R>(&self, change: impl FnOnce(&mut Breaker, Instant) -> R) -> R {
        let mut breaker = self.breaker.lock();
        let result = change(&mut breaker, Instant::now());
        let standing = breaker.standing_permit().map_or(NO_STANDING_PERMIT, Permit::to_bits);
        self.standing.store(standing, Ordering::Release);
        result
    }
}

/// A try under way. It reports to the breaker even if it is dropped.
struct Try<'a> {
    guard: &'a Guard,
    permit: Permit,
    began: Option<Instant>,
}

impl Try<'_> {
    fn took(&self, now: Instant) -> Duration {
        self.began.map_or(Duration::ZERO, |began| now - began)
    }

    #[inline]
    fn succeeded(self) {
        if self.guard.standing.load(Ordering::Acquire) == NO_STANDING_PERMIT {
            self.guard
                .with_breaker(|breaker, now| breaker.succeeded(self.permit, self.took(now), now));
        }
        std::mem::forget(self);
    }

    fn failed(self, impact: Impact) -> Circuit {
        let circuit = self.report(impact);
        std::mem::forget(self);
        circuit
    }

    fn report(&self, impact: Impact) -> Circuit {
        self.guard.with_breaker(|breaker, now| {
            match impact {
                Impact::Count => breaker.failed(self.permit, now),
                Impact::Trip if breaker.honours(self.permit) => breaker.trip(now),
                _ => breaker.release(self.permit),
            }
            breaker.circuit(now)
        })
    }
}

impl Drop for Try<'_> {
    fn drop(&mut self) {
        self.report(if self.took(Instant::now()) >= DROPPED_TRY_COUNTS_AFTER {
            Impact::Count
        } else {
            Impact::None
        });
    }
}
