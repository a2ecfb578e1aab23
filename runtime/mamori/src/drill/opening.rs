//! Scenario 1: each trigger opens the breaker when the settings say that it should.

use std::time::Duration;

use mamori_core::guard::{Circuit, RateWindow};
use mamori_core::policy::Class;
use mamori_core::status::Entries;
use mamori_testkit::{Mishap, Script, Target};
use tokio::time::Instant;

use super::checks::RunResult;
use super::rig::{CALLER_TIMEOUT, LANE, Opening, Rig, TICK};
use super::{Received, words};

const BUSY: Duration = Duration::from_secs(1);
const RARE: Duration = Duration::from_mins(10);
/// How far past its trigger a breaker is pushed before it is taken never to open.
const MARGIN: u64 = 10;

/// Server errors from every endpoint of the lane.
pub fn outage() -> Script {
    Script::new(Mishap::ServerError(500)).on(Target::Lane(LANE))
}

pub fn is_open(state: Circuit) -> bool {
    state == Circuit::Open
}

/// Breaks the broker, and calls it until the breaker is open.
pub async fn open(rig: &Rig<'_>) -> Result<Opening, String> {
    open_by_calls(rig, BUSY, CALLER_TIMEOUT).await
}

pub async fn in_a_row(rig: &Rig<'_>) -> RunResult {
    expect_run_of_failures(rig, open(rig).await?);
    Ok(())
}

/// The calls are so far apart that no rate's window holds two, and none waits for a retry.
pub async fn rarely_called(rig: &Rig<'_>) -> RunResult {
    let gap = match rig.subject.settings.breaker.window {
        RateWindow::Time(span) => RARE.max(span * 2),
        RateWindow::Calls(_) => RARE,
    };
    let one_try = (rig.subject.settings.retry.base / 4).clamp(TICK, BUSY);
    expect_run_of_failures(rig, open_by_calls(rig, gap, one_try).await?);
    Ok(())
}

/// Failures come in runs too short for `failures`, and callers do not wait for retries.
pub async fn failure_rate(rig: &Rig<'_>) -> RunResult {
    let breaker = &rig.subject.settings.breaker;
    let (rate, longest) = (breaker.failure_rate.unwrap_or(1.0), breaker.failures - 1);
    let break_even = rate / (1.0 - rate);
    if f64::from(longest) <= break_even {
        // No mix of failures and successes reaches this rate before `failures` does.
        return in_a_row(rig).await;
    }
    let run = longest.min((break_even as u32).saturating_mul(2).saturating_add(1));
    reach_rate(rig, rate, outage().times(run)).await
}

pub async fn slow_rate(rig: &Rig<'_>) -> RunResult {
    let breaker = &rig.subject.settings.breaker;
    if breaker.slow_after >= rig.subject.time_limits().0 {
        return Err(say!(
            rig.language,
            "A try times out before it counts as slow. Make `slow_after` shorter than `timeout` and `deadline`.",
            "遅延と判定される前にタイムアウトします。`slow_after` を `timeout` と `deadline` より短くしてください。"
        ));
    }
    let slow = Script::new(Mishap::Slow(breaker.slow_after)).on(Target::Lane(LANE));
    reach_rate(rig, breaker.slow_rate.unwrap_or(1.0), slow).await
}

async fn open_by_calls(rig: &Rig<'_>, gap: Duration, limit: Duration) -> Result<Opening, String> {
    let failures = u64::from(rig.subject.settings.breaker.failures);
    rig.script(Some(outage()));
    for _ in 0..failures + MARGIN {
        rig.read(limit).await;
        rig.wait_for(is_open, gap.max(rig.subject.pace())).await;
        if let Some((first, _)) = rig.openings().filter(|_| is_open(rig.circuit())) {
            return Ok(first);
        }
    }
    let faulted = rig.faulted();
    Err(say!(
        rig.language,
        "The breaker did not open in {faulted} failed requests, though `failures` is {failures}.",
        "`failures` は {failures} ですが、{faulted} 回失敗してもブレーカーが開きませんでした。"
    ))
}

/// Calls as fast as the rate limit allows, and renews `script` whenever it has run out.
async fn reach_rate(rig: &Rig<'_>, rate: f64, script: Script) -> RunResult {
    let (breaker, pace) = (&rig.subject.settings.breaker, rig.subject.pace());
    let under_way = breaker.slow_after.div_duration_f64(pace) as u64;
    let enough = (u64::from(breaker.min_calls) + MARGIN) * 4 + under_way;
    rig.script(Some(script.clone()));
    for _ in 0..enough {
        let next = Instant::now() + pace;
        if rig.read(pace).await == Received::Answer && script.times.is_some() {
            rig.simulation.inject(script.clone());
        }
        rig.wait_for(is_open, next - Instant::now()).await;
        if let Some((opening, _)) = rig.openings() {
            expect_opening(rig, opening, fewest_for(rig, rate), u64::MAX);
            return Ok(());
        }
    }
    Err(say!(
        rig.language,
        "The breaker did not open in {enough} calls at the rate limit. Lower `min_calls`, or widen `window`.",
        "レート制限いっぱいに {enough} 回呼び出してもブレーカーが開きませんでした。`min_calls` を下げるか、`window` を広げてください。"
    ))
}

/// The fewest bad tries that can make up `rate` of `min_calls`.
fn fewest_for(rig: &Rig<'_>, rate: f64) -> u64 {
    let calls = rig.subject.settings.breaker.min_calls.max(1);
    let near = (rate * f64::from(calls)) as u32;
    u64::from(near) + u64::from(f64::from(near) / f64::from(calls) < rate)
}

fn expect_run_of_failures(rig: &Rig<'_>, opening: Opening) {
    let breaker = &rig.subject.settings.breaker;
    let most = u64::from(breaker.failures);
    let by_rate = breaker.failure_rate.map(|rate| fewest_for(rig, rate));
    expect_opening(rig, opening, by_rate.unwrap_or(most).min(most), most);
    let what = say!(rig.language, "Entries once it is open", "開いた後の新規注文");
    rig.expect_entries(what, Entries::Blocked);
}

fn expect_opening(rig: &Rig<'_>, opening: Opening, fewest: u64, most: u64) {
    let language = rig.language;
    let mut what = say!(
        language,
        "Failed or slow requests until the breaker opened",
        "ブレーカーが開くまでの失敗・遅延の数"
    );
    // A policy may open it at once, or when the failure has outlasted `open_for`.
    let early = opening.class.filter(|&class| class >= Class::SemiPersistent);
    if let Some(class) = early.map(|class| words::class(language, class)) {
        what += &say!(language, " (a policy judged it {class})", "（ポリシーが「{class}」と判定）");
    }
    rig.expect_count(what, if early.is_some() { 1 } else { fewest }..=most, opening.faulted);
}
