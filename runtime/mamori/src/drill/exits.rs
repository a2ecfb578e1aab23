//! The runs of scenarios 5 and 7 in which an exit goes wrong.

use std::time::Duration;

use mamori_core::Effect;
use mamori_testkit::{Mishap, Script, Target};
use tokio::time::Instant;

use super::checks::RunResult;
use super::orders::{REPEAT_AFTER, expect_traced, hold, lose_next_reply, repeat_until_done};
use super::rig::Rig;

/// The bot's own timeout, and the longer time that the broker takes to answer.
const GIVES_UP_AFTER: Duration = Duration::from_secs(1);
const ANSWERED_AFTER: Duration = Duration::from_secs(3);
/// How long a bot that has timed out stays away.
const BACKS_OFF_FOR: Duration = Duration::from_secs(10);
/// No exit is held for longer, whatever `listing_lag` is.
const LONGEST_HOLD: Duration = Duration::from_mins(2);

/// Half of the position is sold. A second sale would fit, so only the guard can stop it.
pub async fn answered_late(rig: &Rig<'_>) -> RunResult {
    hold(rig, 2).await;
    rig.script(Some(Script::new(Mishap::Slow(ANSWERED_AFTER)).on(Target::Writes).times(1)));
    let received = rig.order_within(Effect::Close, 1, GIVES_UP_AFTER).await;
    rig.wait(BACKS_OFF_FOR).await;
    let (received, _) = repeat_until_done(rig, Effect::Close, received).await;
    let advice = say!(
        rig.language,
        "Make `replay_for` longer than a bot waits before it retries.",
        "`replay_for` を、ボットが再送するまでの時間より長くしてください。"
    );
    expect_traced(rig, 2, received, &advice)
}

/// The sale of half is listed almost as late as this kind of broker is known to list orders.
pub async fn listed_late(rig: &Rig<'_>) -> RunResult {
    hold(rig, 2).await;
    lose_next_reply(rig, rig.subject.capabilities.listing_lag * 4 / 5);
    let received = rig.order(Effect::Close, 1).await;
    let (received, _) = repeat_until_done(rig, Effect::Close, received).await;
    let advice = say!(
        rig.language,
        "Make `listing_lag`, `lapse_after` and `replay_for` longer, or leave them out.",
        "`listing_lag`・`lapse_after`・`replay_for` を長くするか、設定から外してください。"
    );
    expect_traced(rig, 2, received, &advice)
}

/// The sale of the whole position gets a 504, and the broker has not taken it.
pub async fn one_error(rig: &Rig<'_>) -> RunResult {
    let (language, subject) = (rig.language, rig.subject);
    hold(rig, 1).await;
    rig.script(Some(Script::new(Mishap::ServerError(504)).on(Target::Writes).times(1)));
    let asked = Instant::now();
    let received = rig.order(Effect::Close, 1).await;
    let (_, repeats) = repeat_until_done(rig, Effect::Close, received).await;

    rig.expect(say!(language, "Position after the exit", "決済後の建玉"), 0, rig.position());
    let placed = rig.simulation.venue(|venue| venue.placed());
    rig.expect(say!(language, "Orders at the broker", "ブローカーが受け付けた注文"), 2, placed);
    if subject.caps_exits || subject.capabilities.refuses_repeated_id {
        let what =
            say!(language, "Times that the bot had to send it again", "ボットが再送した回数");
        let one_try_only = subject.settings.retry.attempts == 1;
        rig.expect(what, u8::from(one_try_only), repeats);
    } else {
        // A second copy could open a short here, so the retry is held until the first has had time
        // to be listed. The search and the bot each get one more turn after that.
        let lag = subject.settings.orders.listing_lag.unwrap_or(subject.capabilities.listing_lag);
        let limit = lag.min(LONGEST_HOLD) + REPEAT_AFTER * 2;
        let what = say!(language, "Seconds until the exit was done", "決済が完了するまでの秒数");
        rig.expect_count(what, 0..=limit.as_secs(), asked.elapsed().as_secs());
    }
    Ok(())
}
