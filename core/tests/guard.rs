//! The generic guard and its breaker, on a paused clock.

#![allow(clippy::unwrap_used)]

use std::cell::RefCell;
use std::future::{pending, ready};
use std::num::NonZeroU32;
use std::time::Duration;

use futures_util::FutureExt;
use mamori_core::guard::{
    Breaker, BreakerSettings, Circuit, GuardError, RateWindow, RetrySettings,
};
use mamori_core::{Guard, Verdict};
use proptest::prelude::*;
use tokio::runtime::Builder;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, advance, sleep, timeout};

const SECOND: Duration = Duration::from_secs(1);

fn guard(retry: RetrySettings) -> Guard {
    Guard::new(retry, BreakerSettings::default())
}

fn once() -> RetrySettings {
    RetrySettings { attempts: 1, ..Default::default() }
}

/// Makes one call whose tries all fail, and gives the times of the tries.
async fn fail(guard: &Guard) -> Vec<Instant> {
    let tries = RefCell::new(Vec::new());
    let send = || {
        tries.borrow_mut().push(Instant::now());
        ready(Err::<(), _>("down"))
    };
    assert!(guard.call(send).await.is_err());
    tries.into_inner()
}

#[tokio::test(start_paused = true)]
async fn delays_double_with_jitter_up_to_the_maximum() {
    let settings = RetrySettings {
        attempts: 6,
        max: 8 * SECOND,
        deadline: 600 * SECOND,
        ..Default::default()
    };
    let mut jittered = false;
    for _ in 0..50 {
        let tries = fail(&Guard::new(
            settings.clone(),
            BreakerSettings { failures: 9, ..Default::default() },
        ))
        .await;
        assert_eq!(tries.len(), 6);
        for (pair, ceiling) in tries.windows(2).zip([1.0, 2.0, 4.0, 8.0, 8.0]) {
            let share = (pair[1] - pair[0]).as_secs_f64() / ceiling;
            assert!((0.5..=1.002).contains(&share), "{share} of {ceiling} s");
            jittered |= share < 0.6;
        }
    }
    assert!(jittered);
}

#[tokio::test(start_paused = true)]
async fn a_hang_ends_at_the_timeout_and_the_call_at_the_deadline() {
    let (began, mut tries) = (Instant::now(), 0);
    let send = || {
        tries += 1;
        pending::<Result<(), ()>>()
    };
    let settings = RetrySettings { base: SECOND / 2, ..Default::default() };
    assert_eq!(guard(settings).call(send).await, Err(GuardError::TimedOut));
    assert_eq!((tries, began.elapsed().as_secs()), (2, 8));
}

#[tokio::test(start_paused = true)]
async fn the_budget_bounds_the_retries_of_all_callers() {
    let retry = RetrySettings { budget: 3, base: SECOND / 100, ..Default::default() };
    let guard = Guard::new(retry, BreakerSettings { failures: 100, ..Default::default() });
    assert_eq!([fail(&guard).await.len(), fail(&guard).await.len()], [4, 1]);
    sleep(61 * SECOND).await;
    assert_eq!(fail(&guard).await.len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_rejection_is_neither_retried_nor_counted() {
    let (guard, mut tries) = (Guard::default(), 0);
    for _ in 0..20 {
        let send = || {
            tries += 1;
            ready(Err::<(), _>("no"))
        };
        assert_eq!(
            guard.call_judged(send, |_| Verdict::REJECTION).await,
            Err(GuardError::Failed("no"))
        );
    }
    assert_eq!((tries, guard.circuit()), (20, Circuit::Closed));
}

#[tokio::test(start_paused = true)]
async fn a_success_resets_the_count_and_a_trial_closes_the_circuit() {
    let guard = guard(once());
    for _ in 0..2 {
        for _ in 0..4 {
            fail(&guard).await;
        }
        guard.call(|| ready(Ok::<_, ()>(()))).await.unwrap();
    }
    guard.call_judged(|| ready(Err::<(), _>(())), |_| Verdict::PERMANENT).await.unwrap_err();
    assert_eq!(guard.call(|| ready(Ok::<_, ()>(()))).await, Err(GuardError::Open));
    sleep(300 * SECOND).await;
    guard.call(|| ready(Ok::<_, ()>(()))).await.unwrap();
    assert_eq!(guard.circuit(), Circuit::Closed);
}

#[tokio::test(start_paused = true)]
async fn callers_that_give_up_do_not_hide_a_hang() {
    let guard = guard(once());
    for (patience, circuit) in [(SECOND / 10, Circuit::Closed), (2 * SECOND, Circuit::Open)] {
        for _ in 0..5 {
            timeout(patience, guard.call(pending::<Result<(), ()>>)).await.unwrap_err();
        }
        assert_eq!(guard.circuit(), circuit);
    }
}

/// Makes a call that waits for a second, and so leaves its timer for the next.
async fn leave_a_timer(guard: &Guard) {
    guard.call(|| sleep(SECOND).map(Ok::<_, ()>)).await.unwrap();
}

/// How long a call that hangs is waited for.
async fn patience(guard: &Guard) -> Duration {
    let began = Instant::now();
    let hang = timeout(60 * SECOND, guard.call(pending::<Result<(), ()>>)).await;
    assert_eq!(hang, Ok(Err(GuardError::TimedOut)));
    began.elapsed()
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_exact_whatever_the_calls_before_and_beside_it_waited_for() {
    let (long, short) = (guard(once()), guard(RetrySettings { timeout: 2 * SECOND, ..once() }));
    for (earlier, later, expected) in [(&long, &long, 6), (&long, &short, 2), (&short, &long, 6)] {
        leave_a_timer(earlier).await;
        assert_eq!(patience(later).await, expected * SECOND);
    }
    leave_a_timer(&long).await;
    let in_another_task = tokio::spawn(async { patience(&guard(once())).await });
    assert_eq!(in_another_task.await.unwrap(), 6 * SECOND);
    leave_a_timer(&long).await;
    assert_eq!(tokio::join!(patience(&short), patience(&long)), (2 * SECOND, 6 * SECOND));
}

#[test]
fn one_guard_times_out_on_each_of_several_runtimes_even_after_one_has_ended() {
    let runtime = || Builder::new_current_thread().enable_time().start_paused(true).build();
    let (guard, first, second) = (guard(once()), runtime().unwrap(), runtime().unwrap());
    first.block_on(leave_a_timer(&guard));
    assert_eq!(second.block_on(patience(&guard)), 6 * SECOND);
    second.block_on(leave_a_timer(&guard));
    drop(second);
    assert_eq!(first.block_on(patience(&guard)), 6 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_try_that_is_always_busy_still_times_out() {
    let busy = || async {
        for _ in 0..100_000 {
            tokio::task::coop::consume_budget().await;
        }
        Ok::<_, ()>(())
    };
    let guard = guard(once());
    let (result, ()) = tokio::join!(guard.call(busy), unconstrained(advance(7 * SECOND)));
    assert_eq!(result, Err(GuardError::TimedOut));
}

/// Plays tries `gap` apart: `.` succeeds, `s` is slow and `x` fails. Gives the one that opens it.
fn opens_at(settings: BreakerSettings, gap: Duration, tries: &str) -> Option<usize> {
    let (mut breaker, mut now) = (Breaker::new(settings), Instant::now());
    tries.chars().position(|outcome| {
        now += gap;
        let permit = breaker.admit(SECOND, now).unwrap();
        match outcome {
            'x' => breaker.failed(permit, now),
            's' => breaker.succeeded(permit, 3 * SECOND, now),
            _ => breaker.succeeded(permit, SECOND, now),
        }
        breaker.circuit(now) == Circuit::Open
    })
}

#[test]
fn rates_open_it_over_a_count_or_a_time_once_there_are_enough_calls() {
    let by_time = BreakerSettings { failure_rate: Some(0.5), min_calls: 4, ..Default::default() };
    let by_count = BreakerSettings {
        window: RateWindow::Calls(NonZeroU32::new(4).unwrap()),
        ..by_time.clone()
    };
    let slow = BreakerSettings { failure_rate: None, slow_rate: Some(0.75), ..by_count.clone() };

    assert_eq!(opens_at(by_count.clone(), SECOND, "xx.."), Some(3));
    assert_eq!(opens_at(by_count.clone(), SECOND, "x...x...x...ssss"), None);
    assert_eq!(opens_at(by_count, SECOND, "........x.x"), Some(10));
    assert_eq!(opens_at(by_time.clone(), SECOND, "........x.x"), None);
    assert_eq!(opens_at(by_time.clone(), 20 * SECOND, "........x.x"), Some(10));
    assert_eq!(opens_at(by_time, 25 * SECOND, "x.x.x.x.x."), None, "too few in any minute");
    assert_eq!(opens_at(slow, SECOND, "..ss..s.ss"), Some(9));
    assert_eq!(opens_at(BreakerSettings::default(), SECOND, "ssssssssssssxxxx.xxxxx"), Some(21));
}

#[test]
fn every_trial_must_pass_and_old_results_are_ignored() {
    let settings = BreakerSettings { trials: 2, slow_rate: Some(1.0), ..Default::default() };
    let (mut breaker, start) = (Breaker::new(settings), Instant::now());
    let old = breaker.admit(SECOND, start).unwrap();
    breaker.trip(start);
    assert!(breaker.admit(SECOND, start + 299 * SECOND).is_none());

    let now = start + 300 * SECOND;
    let [first, second] = [(); 2].map(|()| breaker.admit(SECOND, now).unwrap());
    breaker.failed(old, now);
    breaker.succeeded(old, SECOND, now);
    breaker.release(old);
    assert!(breaker.admit(SECOND, now).is_none());
    breaker.release(second);
    let second = breaker.admit(SECOND, now).unwrap();
    breaker.succeeded(first, SECOND, now);
    assert_eq!(breaker.circuit(now), Circuit::HalfOpen);
    breaker.succeeded(second, SECOND, now);
    assert_eq!(breaker.circuit(now), Circuit::Closed);

    breaker.trip(now);
    breaker.half_open(now);
    let trial = breaker.admit(SECOND, now).unwrap();
    breaker.succeeded(trial, 3 * SECOND, now);
    assert_eq!(breaker.circuit(now), Circuit::Open, "a slow trial has failed");
}

#[test]
fn a_lost_trial_holds_its_place_for_its_lease_alone() {
    let (mut breaker, now) = (Breaker::new(BreakerSettings::default()), Instant::now());
    breaker.trip(now);
    breaker.half_open(now);
    breaker.admit(6 * SECOND, now).unwrap();
    assert!(breaker.admit(SECOND, now + 5 * SECOND).is_none());
    assert!(breaker.admit(SECOND, now + 6 * SECOND).is_some());
}

#[test]
fn the_first_trial_after_the_open_period_holds_its_place_too() {
    let (mut breaker, start) = (Breaker::new(BreakerSettings::default()), Instant::now());
    breaker.trip(start);
    breaker.admit(6 * SECOND, start + 300 * SECOND).unwrap();
    assert!(breaker.admit(SECOND, start + 305 * SECOND).is_none());
}

#[tokio::test(start_paused = true)]
async fn a_guard_counts_every_success_towards_a_rate() {
    let settings = BreakerSettings { failure_rate: Some(0.5), min_calls: 4, ..Default::default() };
    let guard = Guard::new(once(), settings);
    for _ in 0..2 {
        guard.call(|| ready(Ok::<_, ()>(()))).await.unwrap();
    }
    for circuit in [Circuit::Closed, Circuit::Open] {
        fail(&guard).await;
        assert_eq!(guard.circuit(), circuit);
    }
}

proptest! {
    #[test]
    fn no_order_of_results_drops_and_clock_steps_wedges_the_breaker(
        failures in 1..6_u32,
        trials in 1..4_u32,
        rate in proptest::option::of(0.1..1.0),
        steps in proptest::collection::vec((0..9_u8, any::<usize>(), 0..400_u64), 0..200),
    ) {
        let settings = BreakerSettings { failures, trials, failure_rate: rate, slow_rate: rate, ..Default::default() };
        let (mut breaker, mut now, mut out) = (Breaker::new(settings), Instant::now(), Vec::new());
        for (step, which, seconds) in steps {
            let mut take = || (!out.is_empty()).then(|| out.swap_remove(which % out.len()));
            let time = Duration::from_secs(seconds);
            match step {
                0 => take().into_iter().for_each(|permit| breaker.succeeded(permit, time, now)),
                1 => take().into_iter().for_each(|permit| breaker.failed(permit, now)),
                2 => take().into_iter().for_each(|permit| breaker.release(permit)),
                3 => drop(take()),
                4 => now += time,
                5 => breaker.half_open(now),
                _ => out.extend(breaker.admit(6 * SECOND, now)),
            }
        }
        // Old failures in a rate's window may open it once more, and then it starts afresh.
        for _ in 0..=2 * trials {
            now += 300 * SECOND;
            let permit = breaker.admit(6 * SECOND, now);
            prop_assert!(permit.is_some());
            breaker.succeeded(permit.unwrap(), Duration::ZERO, now);
        }
        prop_assert_eq!(breaker.circuit(now), Circuit::Closed);
    }
}
