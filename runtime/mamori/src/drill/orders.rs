//! Scenarios 5 and 6: what becomes of orders.

use std::time::Duration;

use mamori_core::Effect;
use mamori_testkit::{Mishap, Script, Target};
use tokio::time::Instant;

use super::checks::RunResult;
use super::opening::open;
use super::rig::Rig;
use super::{Received, words};

/// How long the late order stays out of the broker's lists.
const LATE_BY: Duration = Duration::from_secs(20);
/// The bot orders again this often, and this many times, until it hears of a success.
pub const REPEAT_AFTER: Duration = Duration::from_secs(5);
const REPEATS: u64 = 30;

pub async fn lost_reply(rig: &Rig<'_>) -> RunResult {
    lose_the_reply(rig, Duration::ZERO).await
}

pub async fn listed_late(rig: &Rig<'_>) -> RunResult {
    lose_the_reply(rig, LATE_BY).await
}

pub async fn safe_state(rig: &Rig<'_>) -> RunResult {
    let (language, lot) = (rig.language, rig.subject.stand_in.lot().normalize());
    let writes = || rig.simulation.counts().writes;
    hold(rig, 1).await;
    rig.expect(say!(language, "Position before the outage", "障害前の建玉"), lot, rig.position());
    open(rig).await?;

    let before = writes();
    // Of another size, so that it cannot be taken for a repeat of the first.
    let entry = rig.order(Effect::Open, 2).await;
    let what = say!(language, "Entries that reached the broker", "ブローカーに届いた新規注文");
    rig.expect(what, 0, writes() - before);
    rig.expect(
        say!(language, "What the entry's caller received", "新規注文の呼び出し元が受け取ったもの"),
        words::received(language, Received::Refusal),
        words::received(language, entry),
    );
    rig.wait(((rig.open_until() - Instant::now()) / 2).min(REPEAT_AFTER)).await;

    let before = writes();
    rig.order(Effect::Close, 1).await;
    let what = say!(language, "Exits that reached the broker", "ブローカーに届いた決済注文");
    rig.expect(what, 1, writes() - before);
    rig.expect(say!(language, "Position after the exit", "決済後の建玉"), 0, rig.position());
    Ok(())
}

/// The broker takes an order and the connection breaks. The bot repeats it, as bots do.
async fn lose_the_reply(rig: &Rig<'_>, late_by: Duration) -> RunResult {
    lose_next_reply(rig, late_by);
    let received = rig.order(Effect::Open, 1).await;
    let (received, _) = repeat_until_done(rig, Effect::Open, received).await;
    let advice =
        say!(rig.language, "Make `lapse_after` longer.", "`lapse_after` を長くしてください。");
    expect_traced(rig, 1, received, &advice)
}

/// Has the broker take the next order, break the connection, and list the order `late_by`.
pub fn lose_next_reply(rig: &Rig<'_>, late_by: Duration) {
    rig.script(Some(Script::new(Mishap::Reset).after_accepting().on(Target::Writes).times(1)));
    rig.simulation.inject(Script::new(Mishap::LateVisibility(late_by)).on(Target::Writes).times(1));
}

/// Sends one lot again until the bot hears of a success. Returns what it heard last, and how many
/// times it sent the order again.
pub async fn repeat_until_done(
    rig: &Rig<'_>,
    effect: Effect,
    mut received: Received,
) -> (Received, u64) {
    let mut repeats = 0;
    while repeats < REPEATS && !matches!(received, Received::Answer | Received::Traced) {
        rig.wait(REPEAT_AFTER).await;
        received = rig.order(effect, 1).await;
        repeats += 1;
    }
    (received, repeats)
}

/// Checks that the broker has `orders` orders and one lot, and that the bot was given its order.
pub fn expect_traced(rig: &Rig<'_>, orders: u64, received: Received, advice: &str) -> RunResult {
    let (language, lot) = (rig.language, rig.subject.stand_in.lot().normalize());
    let placed = rig.simulation.venue(|venue| venue.placed());
    rig.expect(
        say!(language, "Orders at the broker", "ブローカーが受け付けた注文"),
        orders,
        placed,
    );
    rig.expect(say!(language, "Position", "建玉"), lot, rig.position());
    rig.expect(
        say!(language, "What the caller received in the end", "呼び出し元が最後に受け取ったもの"),
        words::received(language, Received::Traced),
        words::received(language, received),
    );
    let unknown = rig.broker.status().unknown_orders;
    rig.expect(say!(language, "Orders still unknown", "結果不明のままの注文"), 0, unknown);
    if placed > orders && !rig.broker.observes() {
        return Err(say!(
            language,
            "The bot's repeat went out as a new order. {advice}",
            "ボットの再送が新しい注文として送信されました。{advice}"
        ));
    }
    Ok(())
}

/// Buys so many lots, and reads the position as a bot does before it closes one.
pub async fn hold(rig: &Rig<'_>, lots: u8) {
    let pause = REPEAT_AFTER.max(rig.subject.pace());
    rig.order(Effect::Open, lots).await;
    rig.wait(pause).await;
    // With probes off, this is all that tells the guard an entry from an exit at a netting broker.
    rig.read_positions().await;
    rig.wait(pause).await;
}
