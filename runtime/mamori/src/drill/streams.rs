//! Scenario 9: a stream that breaks for a moment, and one that stays down.

use std::time::Duration;

use http::HeaderValue;
use mamori_core::Effect;
use mamori_core::notice::Topic;
use mamori_core::transport::SERVICE_HEADER;
use mamori_testkit::{DropInPort, Heard, Interest, Listener, StreamFault, StreamScript};
use tokio::time::{Instant, timeout};

use super::checks::RunResult;
use super::orders::hold;
use super::recovery::{DELIVERY, expect_alerts, expect_recovery_notices};
use super::rig::{CALLER_TIMEOUT, Rig, SERVICE};
use super::{Happening, Received, words};

/// A gap that mamori bridges, and one after which it has given that up.
const SHORT_GAP: Duration = Duration::from_secs(3);
const LONG_GAP: Duration = Duration::from_secs(10);
/// Time for a subscription to reach the broker, and for what a gap has lost to be read back.
const CAUGHT_UP: Duration = Duration::from_secs(15);
/// The bot tries to connect again this often.
const RECONNECT_EVERY: Duration = Duration::from_mins(5);
/// mamori has a new link within this long of the broker's taking one again.
const RESTORED_WITHIN: Duration = Duration::from_mins(1);
/// The long gap lasts until its alert is due, but no longer than this.
const LONGEST_GAP: Duration = Duration::from_hours(24);

/// The stream of prices is cut, and comes back.
pub async fn cut_prices(rig: &Rig<'_>) -> RunResult {
    let bot = listen(rig, rig.subject.stand_in.prices()).await?;
    cut(rig, async {}).await;
    bot.take();
    rig.wait(SHORT_GAP).await;
    let prices = bot.heard().iter().filter(|it| matches!(it, Heard::Price { .. })).count();
    let what =
        say!(rig.language, "Prices that the bot got afterwards", "その後ボットが受信した価格");
    rig.expect_count(what, 1..=u64::MAX, prices as u64);
    expect_bridged(rig, &bot);
    Ok(())
}

/// The stream of orders is cut, and an order fills meanwhile.
pub async fn cut_orders(rig: &Rig<'_>) -> RunResult {
    let bot = listen(rig, Interest::Orders).await?;
    cut(rig, rig.order(Effect::Open, 1)).await;
    let what = say!(
        rig.language,
        "Times that the bot was told of the fill in the gap",
        "切断中の約定がボットに届いた回数"
    );
    rig.expect(what, 1, bot.fills().len());
    expect_bridged(rig, &bot);
    Ok(())
}

/// The broker takes no link for long, while the bot holds a position.
pub async fn long_gap(rig: &Rig<'_>) -> RunResult {
    let (language, prices) = (rig.language, rig.subject.stand_in.prices());
    let writes = || rig.simulation.counts().writes;
    hold(rig, 1).await;
    let bot = listen(rig, prices.clone()).await?;
    let (began, since) = (rig.simulation.now(), Instant::now());
    rig.note(Happening::StreamFails);
    rig.simulation.inject_stream(StreamScript::new(StreamFault::Refused));
    rig.wait(LONG_GAP).await;
    let what = say!(language, "Bots still connected", "接続したままのボット");
    rig.expect(what, 0, u8::from(bot.is_open()));

    let before = writes();
    rig.order(Effect::Open, 2).await;
    let what = say!(language, "Entries that reached the broker", "ブローカーに届いた新規注文");
    rig.expect(what, 0, writes() - before);
    rig.order(Effect::Close, 1).await;
    rig.expect(say!(language, "Position after the exit", "決済後の建玉"), 0, rig.position());

    let alert_due = LONG_GAP + rig.subject.alerts.wait + DELIVERY;
    let gap = alert_due.min(LONGEST_GAP);
    while since.elapsed() < gap {
        rig.wait(RECONNECT_EVERY.min(gap - since.elapsed())).await;
        let _ = connect(rig, prices.clone()).await;
    }
    if alert_due == gap {
        expect_alerts(rig, began);
    }

    rig.script(None);
    rig.wait(RESTORED_WITHIN).await;
    let bot = listen(rig, prices).await?;
    let what = say!(language, "Bots connected again", "再接続できたボット");
    rig.expect(what, 1, u8::from(bot.is_open()));
    drop(bot);
    // The day's one entry has been made.
    if !rig.subject.settings.orders.once_per_day {
        rig.expect(
            say!(language, "What an entry received afterwards", "その後の新規注文の結果"),
            words::received(language, Received::Answer),
            words::received(language, rig.order(Effect::Open, 3).await),
        );
    }
    expect_recovery_notices(rig).await;
    Ok(())
}

/// Breaks every stream for a moment, in which `meanwhile` happens.
async fn cut<T>(rig: &Rig<'_>, meanwhile: impl Future<Output = T>) {
    rig.note(Happening::StreamFails);
    rig.simulation.inject_stream(StreamScript::new(StreamFault::Cut).lasting(SHORT_GAP));
    let gap = async {
        tokio::time::sleep(SHORT_GAP).await;
        rig.note(Happening::BrokerWell);
    };
    tokio::join!(biased; gap, meanwhile);
    rig.wait(CAUGHT_UP).await;
}

fn expect_bridged(rig: &Rig<'_>, bot: &Listener) {
    let language = rig.language;
    let what = say!(language, "Bots still connected", "接続したままのボット");
    rig.expect(what, 1, u8::from(bot.is_open()));
    let alerts = rig.notices(|topic| matches!(topic, Topic::Detected { .. }));
    rig.expect(say!(language, "Alerts sent", "障害通知の数"), 0, alerts);
}

async fn listen(rig: &Rig<'_>, interest: Interest) -> Result<Listener, String> {
    let bot = connect(rig, interest).await.ok_or_else(|| {
        say!(
            rig.language,
            "A bot could not connect to a healthy stream.",
            "正常なストリームにボットが接続できませんでした。"
        )
    })?;
    rig.wait(CAUGHT_UP).await;
    Ok(bot)
}

/// Connects the simulator's own client to the drop-in port, as the service that the drill trades
/// as.
async fn connect(rig: &Rig<'_>, interest: Interest) -> Option<Listener> {
    let port = DropInPort(rig.broker.clone());
    let (line, mut bot) = rig.subject.stand_in.bot(port, rig.clock.clone())?;
    let opened = async {
        let mut listen = bot.listen(interest).await?;
        listen.request.headers_mut().insert(SERVICE_HEADER, HeaderValue::from_static(SERVICE));
        Listener::open(&line, listen).await
    };
    timeout(CALLER_TIMEOUT, opened).await.ok()?.ok()
}
