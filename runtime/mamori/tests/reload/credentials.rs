//! Rotating a key or a password.

use std::future::pending;
use std::time::Duration;

use mamori::Cause;
use mamori::status::Entries;
use mamori_broker_alpaca::simulator::KEY;
use mamori_broker_kabustation::simulator::PASSWORD;
use mamori_testkit::{Mishap, Script, Target};
use serde_json::json;
use tokio::time::timeout;

use crate::rig::{BROKER, Rig, wait};

const NEW_KEY: &str = "PKROTATED000000000000";
const TRADE_PASSWORD: &str = "simulated-trade-password";

#[tokio::test(start_paused = true)]
async fn a_new_key_ends_the_outage_of_the_old_one_at_once() {
    let mut rig = Rig::start("alpaca", "").await;
    rig.simulation.control("key", &json!(NEW_KEY)).unwrap();
    rig.read().await.unwrap_err();
    wait(20).await;
    assert_eq!(rig.broker().status().entries, Entries::Blocked);

    rig.edit(KEY, NEW_KEY).await;
    wait(1).await;
    rig.enter().await.unwrap();
    wait(600).await;
    assert_eq!(rig.told(), ["detected", "recovered"]);
}

#[tokio::test(start_paused = true)]
async fn a_late_refusal_of_the_old_key_is_no_outage() {
    let mut rig = Rig::start("alpaca", "").await;
    rig.simulation.control("key", &json!(NEW_KEY)).unwrap();
    rig.simulation.inject(Script::new(Mishap::Slow(Duration::from_secs(2))).times(1));
    let broker = rig.broker();
    let (read, ()) = tokio::join!(async { broker.balance(&Default::default()).await }, async {
        wait(1).await;
        rig.edit(KEY, NEW_KEY).await;
    });
    read.unwrap_err();
    rig.enter().await.unwrap();
    wait(600).await;
    assert!(rig.told().is_empty(), "{:?}", rig.told());
}

#[tokio::test(start_paused = true)]
async fn a_bot_with_the_old_key_gets_what_the_broker_says_of_that_key() {
    let mut rig = Rig::start("alpaca", "").await;
    let (mut bot, entry) = (rig.bot(), rig.entry());
    rig.edit(KEY, NEW_KEY).await;
    wait(1).await;
    bot.order(&entry).await.unwrap();

    // The new key may be another account's, so the bot's order is never signed with it.
    rig.simulation.control("key", &json!(NEW_KEY)).unwrap();
    bot.order(&entry).await.unwrap_err();
    assert_eq!((rig.writes(), rig.simulation.venue(|venue| venue.placed())), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_retry_with_the_old_key_does_not_double_an_order_from_before_the_reload() {
    let mut rig = Rig::start("alpaca", "").await;
    let (mut bot, entry) = (rig.bot(), rig.entry());
    rig.simulation.inject(Script::new(Mishap::Hang).after_accepting().on(Target::Writes).times(1));
    timeout(Duration::from_secs(1), bot.order(&entry)).await.unwrap_err();
    wait(5).await;
    rig.edit(KEY, "PKMISTYPED00000000000").await;
    rig.edit("PKMISTYPED00000000000", NEW_KEY).await;
    bot.order(&entry).await.unwrap();
    assert_eq!(rig.simulation.venue(|venue| venue.placed()), 1);

    // The bot has its answer, so this is a new order.
    bot.order(&entry).await.unwrap();
    assert_eq!(rig.simulation.venue(|venue| venue.placed()), 2);
}

#[tokio::test(start_paused = true)]
async fn a_retry_with_a_revoked_key_pauses_nobody() {
    let mut rig = Rig::start("alpaca", "").await;
    let (mut bot, entry) = (rig.bot(), rig.entry());
    rig.simulation.inject(Script::new(Mishap::Hang).on(Target::Writes).times(1));
    timeout(Duration::from_secs(1), bot.order(&entry)).await.unwrap_err();
    rig.simulation.control("key", &json!(NEW_KEY)).unwrap();
    rig.edit(KEY, NEW_KEY).await;
    wait(1).await;
    bot.order(&entry).await.unwrap_err();
    assert_eq!((rig.writes(), rig.simulation.venue(|venue| venue.placed())), (2, 0));
    assert_ne!(rig.broker().status().entries, Entries::Blocked);
}

#[tokio::test(start_paused = true)]
async fn kabu_stations_token_and_its_bots_outlast_a_new_password() {
    let mut rig = Rig::start("kabustation", "").await;
    let mut bot = rig.bot();
    bot.positions().await.unwrap();
    rig.edit(PASSWORD, "the-next-password").await;
    wait(5).await;

    let lose_a_reply = Script::new(Mishap::Reset).after_accepting().on(Target::Writes).times(1);
    rig.simulation.inject(lose_a_reply);
    bot.order(&rig.entry()).await.unwrap();
    assert_eq!((rig.writes(), rig.simulation.counts().of("token")), (1, 1));

    // The app has not been given the new password, so it is refused when it is first used.
    rig.simulation.control("restart", &json!(null)).unwrap();
    let refused = rig.read().await.unwrap_err();
    assert!(matches!(refused, mamori::CallError::Failed(it) if it.cause == Cause::BadCredentials));
}

#[tokio::test(start_paused = true)]
async fn a_trade_password_that_opend_refused_can_be_corrected() {
    let mut rig = Rig::start("moomoo", "").await;
    rig.simulation.control("unlocked", &json!(false)).unwrap();
    rig.edit(TRADE_PASSWORD, "a-mistyped-password").await;
    rig.enter().await.unwrap_err();
    assert_eq!(rig.broker().status().entries, Entries::Blocked);

    rig.edit("a-mistyped-password", TRADE_PASSWORD).await;
    wait(1).await;
    rig.enter().await.unwrap();
    assert_eq!(rig.simulation.venue(|venue| venue.placed()), 1);
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_closed_only_when_its_broker_moves() {
    for (kind, password) in [("moomoo", TRADE_PASSWORD), ("kabustation", PASSWORD)] {
        let mut rig = Rig::start(kind, "").await;
        let broker = rig.broker();
        let stream = tokio::spawn(async move { broker.while_adapter_lasts(pending()).await });
        wait(1).await;
        rig.edit(password, "the-next-password").await;
        wait(1).await;
        assert!(!stream.is_finished(), "{kind}");
        rig.edit(BROKER, "127.0.0.1:3").await;
        wait(1).await;
        assert!(stream.is_finished(), "{kind}");
    }
}
