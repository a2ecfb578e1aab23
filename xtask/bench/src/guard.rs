//! The guard in process, beside the same job put together from other crates.

use std::future::poll_fn;
use std::hint::black_box;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::Result;
use backon::{ExponentialBuilder, Retryable};
use failsafe::futures::CircuitBreaker;
use failsafe::{backoff, failure_policy};
use futures_util::FutureExt;
use futures_util::future::join_all;
use mamori::trading::Journal;
use mamori::{Broker, Caller, Context, Guard};
use tokio::runtime::{Builder, Runtime};
use tower::{ServiceBuilder, ServiceExt, service_fn};
use tower_resilience_circuitbreaker::CircuitBreakerLayer;
use tower_resilience_retry::RetryLayer;
use tower_resilience_timelimiter::TimeLimiterLayer;

use crate::report::Target::{AtLeast, AtMost};
use crate::report::{heading, judge, row};
use crate::timing::medians;
use crate::upstream::alpaca;

const ROUNDS: usize = 21;
const CALLS: u32 = 40_000;
// The guard's defaults.
const TRIES: usize = 5;
const FIRST_DELAY: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(6);
const OPEN_FOR: Duration = Duration::from_secs(300);

/// A task that makes [`CALLS`] calls, with its own clones of what is named before the `=>`.
macro_rules! calls {
    ($($shared:ident),* => $call:expr) => {{
        $(#[allow(unused_mut)] let mut $shared = $shared.clone();)*
        async move {
            for _ in 0..CALLS {
                assert!($call.is_ok());
            }
        }
    }};
}

pub fn run(one_thread: &Runtime) -> Result<()> {
    let two_threads = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    compare::<false>("ready at once", one_thread, 2.0)?;
    compare::<true>("pends once, one thread", one_thread, 1.0)?;
    compare::<true>("pends once, two threads", &two_threads, 2.0)?;

    heading("Guard: allocations", []);
    let guard = Guard::default();
    let allocations = one_thread.block_on(async {
        let mut calls = pin!(async {
            loop {
                let _ = black_box(guard.call(work::<false>).await);
                let _ = black_box(guard.call(work::<true>).await);
            }
        });
        // Each poll makes one call of each sort, and the first makes this thread's timer.
        let mut poll = || assert_eq!(calls.as_mut().now_or_never(), None::<()>);
        poll();
        allocation_counter::measure(|| (0..CALLS).for_each(|_| poll())).count_total
    });
    judge("in 80,000 calls, ready or pending", allocations as f64, AtMost(0.0));
    guarded_broker(one_thread)
}

/// The call that is guarded. If it pends, it wakes itself: the cheapest wait that there is.
async fn work<const PENDS: bool>() -> Result<u32, io::ErrorKind> {
    let mut waits = PENDS;
    poll_fn(|cx| match std::mem::take(&mut waits) {
        true => {
            cx.waker().wake_by_ref();
            Poll::Pending
        }
        false => Poll::Ready(()),
    })
    .await;
    black_box(Ok(190))
}

fn compare<const PENDS: bool>(case: &str, runtime: &Runtime, target: f64) -> Result<()> {
    let guard = Arc::new(Guard::default());
    let policy = failure_policy::consecutive_failures(5, backoff::constant(OPEN_FOR));
    let breaker = failsafe::Config::new().failure_policy(policy).build();
    let delays = ExponentialBuilder::new().with_max_times(TRIES - 1).with_jitter();
    let stack = ServiceBuilder::new()
        .map_err(drop)
        .layer(RetryLayer::builder().max_attempts(TRIES).exponential_backoff(FIRST_DELAY).build())
        .map_err(drop)
        .layer(CircuitBreakerLayer::builder().consecutive_failures(5).build()?)
        .layer(TimeLimiterLayer::builder().timeout_duration(TIMEOUT).build())
        .service(service_fn(|()| work::<PENDS>()));
    let timed = || async {
        let result = tokio::time::timeout(TIMEOUT, work::<PENDS>()).await;
        result.unwrap_or(Err(io::ErrorKind::TimedOut))
    };

    let floor = || time(runtime, || calls!(=> work::<PENDS>().await));
    let ours = || time(runtime, || calls!(guard => guard.call(work::<PENDS>).await));
    let assembled =
        || time(runtime, || calls!(breaker => (|| breaker.call(timed())).retry(delays).await));
    let tower = || time(runtime, || calls!(stack => (&mut stack).oneshot(()).await));
    let [floor, ours, assembled, tower] = medians(ROUNDS, [&floor, &ours, &assembled, &tower]);
    heading(&format!("Guard: {case}"), ["ns a call"]);
    row("no guard", [floor]);
    row("mamori", [ours]);
    row("failsafe + backon + tokio timeout", [assembled]);
    row("tower-resilience", [tower]);
    judge("times as fast as the best peer", assembled.min(tower) / ours, AtLeast(target));
    Ok(())
}

/// All that a read of a real broker passes through, less the adapter and the network.
fn guarded_broker(runtime: &Runtime) -> Result<()> {
    let simulation = alpaca()?.start(mamori::Clock::system());
    let context = Context::simulated(Arc::new(simulation), mamori::Clock::system(), 0);
    let adapter = alpaca()?.adapter("127.0.0.1:1", &context)?;
    let mut section = mamori::config::Section::from_toml("rate_limit = 'off'")?;
    let settings = mamori::settings::BrokerSettings::take(
        &mut section,
        &mamori::settings::Defaults::default(),
    )?;
    let broker = runtime.block_on(
        Broker::builder("us", adapter, &context)
            .settings(settings)
            .journal(Journal::in_memory())
            .start(),
    );
    let (caller, endpoint) = (Caller::named("bench"), broker.capabilities().endpoints.quote);
    let (ready, pending) = (|| work::<false>().map(Ok), || work::<true>().map(Ok));
    let ready =
        || time(runtime, || calls!(broker, caller => broker.read(&caller, endpoint, ready).await));
    let pending = || {
        time(runtime, || calls!(broker, caller => broker.read(&caller, endpoint, pending).await))
    };
    heading("Guarded broker, ns a read", ["ready", "pends once"]);
    row("with lanes, limiter, bulkhead and metrics", medians(ROUNDS, [&ready, &pending]));
    Ok(())
}

/// The nanoseconds that a call takes, while each of the runtime's threads has a task of [`CALLS`].
fn time<F: Future<Output = ()> + Send + 'static>(runtime: &Runtime, task: impl Fn() -> F) -> f64 {
    let began = Instant::now();
    let tasks = (0..runtime.metrics().num_workers()).map(|_| runtime.spawn(task()));
    let ended = runtime.block_on(join_all(tasks));
    assert!(ended.iter().all(Result::is_ok));
    began.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
}
