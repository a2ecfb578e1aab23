//! The runs that only a plain API has: scenario 8, and scenario 3 where there is no probe.

use mamori_core::guard::Circuit;
use mamori_testkit::{Mishap, Script, Target};
use tokio::time::Instant;

use super::checks::RunResult;
use super::opening::open;
use super::recovery::{DELIVERY, expect_recovered};
use super::rig::{CALLER_TIMEOUT, Rig};
use super::{Received, words};

/// Nothing is sent unasked, so it is a caller who finds that the API is back.
pub async fn recovery_without_probe(rig: &Rig<'_>) -> RunResult {
    let subject = rig.subject;
    open(rig).await?;
    let announced = subject.alerts.wait + DELIVERY;
    rig.wait(announced.min((rig.open_until() - Instant::now()) / 2)).await;
    rig.script(None);
    rig.wait(subject.caller_probes().unwrap_or_default()).await;

    let what = say!(rig.language, "What the first caller received", "最初の呼び出しの結果");
    expect_received(rig, what, Received::Answer, rig.read(CALLER_TIMEOUT).await);
    // If `open_for` has passed meanwhile, it takes all the trials to close the breaker.
    for _ in 1..subject.settings.breaker.trials {
        if rig.circuit() != Circuit::Closed {
            rig.wait(subject.pace()).await;
            rig.read(CALLER_TIMEOUT).await;
        }
    }
    expect_recovered(rig).await;
    Ok(())
}

pub async fn lost_reply(rig: &Rig<'_>) -> RunResult {
    rig.script(Some(Script::new(Mishap::Reset).after_accepting().on(Target::Writes).times(1)));
    expect_one_post(rig, Received::Unknown).await;
    Ok(())
}

pub async fn post_while_open(rig: &Rig<'_>) -> RunResult {
    open(rig).await?;
    expect_one_post(rig, Received::Answer).await;
    Ok(())
}

async fn expect_one_post(rig: &Rig<'_>, expected: Received) {
    let language = rig.language;
    let received = rig.post().await;
    // A second copy would have gone by now.
    rig.wait(rig.subject.time_limits().1).await;
    let what = say!(language, "POSTs that reached the API", "API に届いた POST");
    rig.expect(what, 1, rig.simulation.counts().writes);
    let what = say!(language, "What the caller received", "呼び出し元が受け取ったもの");
    expect_received(rig, what, expected, received);
}

fn expect_received(rig: &Rig<'_>, what: String, expected: Received, found: Received) {
    rig.expect(what, words::received(rig.language, expected), words::received(rig.language, found));
}
