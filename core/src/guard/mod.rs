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

#[cfg(feature = "tower")]
mod layer;
pub(crate) mod retry;
mod timeout;
pub(crate) mod tries;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::TryFutureExt;
pub use mamori_machine::breaker::{Breaker, BreakerSettings, Circuit, Permit, RateWindow};
pub use mamori_machine::retry::RetrySettings;
use mamori_model::Impact;
use parking_lot::Mutex;
use tokio::time::Instant;

#[cfg(feature = "tower")]
pub use self::layer::{GuardLayer, GuardService};
use self::retry::Retrier;
use self::tries::{Failed, Gate, Tries};
use crate::Verdict;
use crate::clock::Random;

/// A try dropped after this long counts as a failure, so that a caller's own short timeout cannot
/// hide a hang.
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
#[non_exhaustive]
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
        let with_verdict = |error| (judge(&error), error);
        Tries::new(&self, &self.retrier).run(|| send().map_err(with_verdict)).await
    }

    fn with_breaker<R>(&self, change: impl FnOnce(&mut Breaker, Instant) -> R) -> R {
        let mut breaker = self.breaker.lock();
        let result = change(&mut breaker, Instant::now());
        let standing = breaker.standing_permit().map_or(NO_STANDING_PERMIT, Permit::to_bits);
        self.standing.store(standing, Ordering::Release);
        result
    }
}

impl<'a, E> Gate<(Verdict, E)> for &'a Guard {
    type Permit = Try<'a>;
    type Error = GuardError<E>;

    /// A try that hangs may hold a lock or a connection that the next one needs.
    const KEEPS_SLOW_TRY: bool = false;

    #[inline]
    async fn admit(&self, _number: u32) -> Result<Try<'a>, GuardError<E>> {
        let permit = match self.standing.load(Ordering::Acquire) {
            NO_STANDING_PERMIT => self
                .with_breaker(|breaker, now| breaker.admit(self.retrier.settings.timeout, now))
                .ok_or(GuardError::Open)?,
            bits => Permit::from_bits(bits),
        };
        Ok(Try { guard: self, permit, began: None })
    }

    #[inline]
    fn waiting(&self, this_try: &mut Try<'a>, now: Instant) {
        this_try.began = Some(now);
    }

    #[inline]
    fn record<T>(
        &self,
        this_try: Try<'a>,
        result: Option<Result<T, (Verdict, E)>>,
    ) -> Result<T, Failed<GuardError<E>>> {
        let (verdict, error) = match result {
            Some(Ok(value)) => {
                this_try.succeeded();
                return Ok(value);
            }
            Some(Err((verdict, error))) => (verdict, GuardError::Failed(error)),
            None => (Verdict::TRANSIENT, GuardError::TimedOut),
        };
        let circuit = this_try.failed(verdict.impact);
        Err(Failed { error, retry: verdict.retry && circuit != Circuit::Open, wait: None })
    }
}

/// A try under way. It reports to the breaker even if it is dropped.
pub(crate) struct Try<'a> {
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
