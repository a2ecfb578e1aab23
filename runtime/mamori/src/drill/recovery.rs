//! Scenarios 2 to 4: the open breaker, and the two ways in which its trials end.

use std::time::Duration;

use jiff::Timestamp;
use mamori_core::guard::Circuit;
use mamori_core::notice::Topic;
use mamori_core::status::Entries;
use mamori_testkit::{Mishap, Script, Target};
use tokio::time::{Instant, sleep};

use super::checks::RunResult;
use super::opening::{is_open, open};
use super::rig::{CALLER_TIMEOUT, LANE, Rig, TICK};
use super::{Received, words};

const CALLS_WHILE_OPEN: u32 = 10;
/// Time for a notice that is due to reach the chat.
pub const DELIVERY: Duration = Duration::from_secs(10);

pub async fn while_open(rig: &Rig<'_>) -> RunResult {
    let (language, began) = (rig.language, rig.simulation.now());
    let first = open(rig).await?;
    // With no probe to send, one of these calls is let through in its place.
    let caller_probes = rig.subject.caller_probes();
    let let_through = u64::from(caller_probes.is_some());
    let span = (rig.open_until() - Instant::now()).min(caller_probes.unwrap_or(Duration::MAX));
    let gap = span / (CALLS_WHILE_OPEN + 1);
    let gap = Duration::from_millis(gap.min(Duration::from_secs(5)).as_millis() as u64);
    let (mut through, mut refused) = (0, 0);
    for _ in 0..CALLS_WHILE_OPEN {
        let (before, asked) = (rig.faulted(), Instant::now());
        let received = rig.read(CALLER_TIMEOUT).await;
        refused += u64::from(received == Received::Refusal && asked.elapsed().is_zero());
        through += rig.faulted() - before;
        rig.wait(gap).await;
    }
    let calls = u64::from(CALLS_WHILE_OPEN);
    rig.expect_count(
        say!(
            language,
            "Of {calls} calls, requests that reached the broker",
            "{calls} 回の呼び出しのうち、ブローカーに届いた数"
        ),
        0..=let_through,
        through,
    );
    rig.expect_count(
        say!(language, "Callers refused at once", "即座に拒否を受け取った呼び出し"),
        calls - let_through..=calls,
        refused,
    );

    rig.wait((rig.subject.alerts.wait + DELIVERY).saturating_sub(first.at.elapsed())).await;
    expect_alerts(rig, began);
    Ok(())
}

/// Checks that a failure which `began` then has had its one alert, unless it was expected.
pub fn expect_alerts(rig: &Rig<'_>, began: Timestamp) {
    let language = rig.language;
    let (settings, own) = (&rig.subject.settings, &rig.subject.capabilities);
    let windows = settings.maintenance.as_ref().unwrap_or(&own.maintenance);
    let quiet = |time| windows.iter().any(|window| window.contains(time, &own.market));
    let alerts = rig.notices(|topic| matches!(topic, Topic::Detected { .. }));
    if quiet(began) || quiet(rig.simulation.now()) {
        let what = say!(
            language,
            "Alerts sent, in a maintenance window",
            "障害通知の数（メンテナンス時間帯）"
        );
        rig.expect_count(what, 0..=1, alerts);
    } else {
        rig.expect(say!(language, "Alerts sent", "障害通知の数"), 1, alerts);
    }
}

/// One caller at a time until one trial is left, and then a crowd, of which one may pass.
pub async fn trials(rig: &Rig<'_>) -> RunResult {
    let (language, breaker) = (rig.language, &rig.subject.settings.breaker);
    open(rig).await?;
    let announced = rig.subject.alerts.wait + DELIVERY;
    rig.wait(announced.min((rig.open_until() - Instant::now()) / 2)).await;
    rig.script(None);
    // Each answer takes a moment, so that the crowd meets the last trial under way.
    let limit = rig.subject.time_limits().0.min(breaker.slow_after).min(Duration::from_secs(1));
    let delay = Duration::from_millis(limit.as_millis() as u64 / 4);
    rig.simulation.inject(Script::new(Mishap::Slow(delay)).on(Target::Lane(LANE)));
    let (trials, before, mut passed) = (u64::from(breaker.trials), rig.faulted(), 0);
    await_trials(rig, breaker.probe_every.is_some()).await;

    let is_closed = |state| state == Circuit::Closed;
    for _ in 0..trials * 2 {
        if is_closed(rig.circuit()) || (passed + 1 == trials && !delay.is_zero()) {
            break;
        }
        passed += u64::from(rig.read(CALLER_TIMEOUT).await == Received::Answer);
        rig.wait_for(is_closed, rig.subject.pace()).await;
    }
    let caller = async || (rig.read(CALLER_TIMEOUT).await == Received::Answer).then(Instant::now);
    let closing = async {
        // A skip would time out the calls that are under way.
        rig.watch(sleep(CALLER_TIMEOUT), is_closed).await;
        // Those that waited for the trial set out at this very moment, and are no trials.
        let (now, requests) = (rig.simulation.now(), rig.simulation.received());
        let after = requests.iter().filter(|it| it.faulted && it.at >= now && !delay.is_zero());
        (Instant::now(), (rig.faulted() - before).saturating_sub(after.count() as u64))
    };
    let ((closed_at, requests), a, b, c) =
        tokio::join!(biased; closing, caller(), caller(), caller());
    let in_time = [a, b, c].into_iter().flatten().filter(|&at| at <= closed_at && !delay.is_zero());
    passed += in_time.count() as u64;

    let what = say!(
        language,
        "Trial requests at the broker until it closed",
        "閉じるまでにブローカーに届いた試行の数"
    );
    if breaker.probe_every.is_some() {
        rig.expect_count(
            what + &say!(language, ", probes included", "（プローブを含む）"),
            trials..=u64::MAX,
            requests,
        );
        let what = say!(language, "Callers let through as trials", "試行として通した呼び出し");
        rig.expect_count(what, 0..=trials, passed);
    } else {
        let each = u64::from(rig.subject.capabilities.endpoints.balance.cost);
        rig.expect(what, trials * each, requests);
    }
    expect_recovered(rig).await;
    Ok(())
}

/// Checks that the breaker has closed, and that an alert gets its recovery notice.
pub async fn expect_recovered(rig: &Rig<'_>) {
    let language = rig.language;
    let what = say!(language, "The breaker afterwards", "その後のブレーカー");
    expect_state(rig, what, Circuit::Closed);
    rig.expect_entries(say!(language, "Entries afterwards", "その後の新規注文"), Entries::Allowed);

    rig.simulation.clear();
    expect_recovery_notices(rig).await;
}

pub async fn expect_recovery_notices(rig: &Rig<'_>) {
    rig.wait(rig.subject.alerts.settle + DELIVERY).await;
    rig.expect(
        say!(
            rig.language,
            "Recovery notices, one for each alert",
            "復旧通知の数（障害通知 1 件につき 1 件）"
        ),
        rig.notices(|topic| matches!(topic, Topic::Detected { .. })),
        rig.notices(|topic| matches!(topic, Topic::Recovered { .. })),
    );
}

pub async fn failed_trial(rig: &Rig<'_>) -> RunResult {
    let language = rig.language;
    open(rig).await?;
    await_trials(rig, false).await;
    let (before, earlier) = (rig.faulted(), rig.open_until());
    // A probe that is due at this very moment is the trial.
    rig.wait(TICK).await;
    rig.read(CALLER_TIMEOUT).await;
    rig.wait_for(is_open, CALLER_TIMEOUT).await;
    let again = rig.openings().filter(|_| rig.open_until() > earlier);
    rig.expect(
        say!(language, "Failed trials until it opened again", "再び開くまでに失敗した試行の数"),
        1,
        again.map_or(rig.faulted(), |(_, last)| last.faulted) - before,
    );
    expect_state(
        rig,
        say!(language, "The breaker after the trial", "試行後のブレーカー"),
        Circuit::Open,
    );

    rig.wait((rig.open_until() - Instant::now()).saturating_sub(TICK * 2)).await;
    if rig.subject.caller_probes().is_some() {
        // This call goes in place of a probe.
        rig.read(TICK).await;
    }
    let open_for = words::span(language, rig.subject.settings.breaker.open_for);
    rig.expect(
        say!(
            language,
            "A caller just before another {open_for} has passed",
            "さらに {open_for} が経つ直前の呼び出し"
        ),
        words::received(language, Received::Refusal),
        words::received(language, rig.read(CALLER_TIMEOUT).await),
    );
    Ok(())
}

/// Waits for the open period to end, which a `good_probe` may do early.
async fn await_trials(rig: &Rig<'_>, good_probe: bool) {
    let (language, opened) = (rig.language, rig.openings().map(|(_, last)| last.at));
    rig.wait_for(|state| !is_open(state), rig.open_until() - Instant::now()).await;
    let open_for = words::span(language, rig.subject.settings.breaker.open_for);
    let what = if good_probe {
        say!(
            language,
            "The breaker after a good probe, or {open_for} at most",
            "プローブ成功後（最長 {open_for} 後）のブレーカー"
        )
    } else {
        let stayed = words::span(language, opened.map(|at| at.elapsed()).unwrap_or_default());
        rig.expect(say!(language, "How long it stayed open", "開いていた時間"), open_for, stayed);
        say!(language, "The breaker then", "その時点のブレーカー")
    };
    expect_state(rig, what, Circuit::HalfOpen);
}

fn expect_state(rig: &Rig<'_>, what: String, state: Circuit) {
    let language = rig.language;
    rig.expect(what, words::circuit(language, state), words::circuit(language, rig.circuit()));
}
