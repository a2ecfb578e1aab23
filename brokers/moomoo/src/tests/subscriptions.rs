//! Subscriptions that OpenD loses while the bot's connection stays open.

use futures_util::StreamExt;
use prost::Message;
use tokio::time::{Instant, timeout_at};

use super::sdk::{Relayed, Sdk};
use super::*;
use crate::cipher::Cipher;
use crate::wire::quote::{Security, Subscribe, US, kind};
use crate::wire::session::{KeepAlive, algorithm};
use crate::wire::{self, id};

fn quotes(adds: bool, codes: &[&str]) -> Vec<u8> {
    let securities = codes.iter().map(|&code| Security { market: US, code: code.into() });
    let (securities, kinds) = (securities.collect(), vec![kind::QUOTE]);
    Subscribe { securities, kinds, adds, pushes: Some(adds), ..Subscribe::default() }
        .encode_to_vec()
}

async fn named(relayed: &Relayed, name: &str) -> Sdk {
    relayed.dial().greet(&format!("~{name}"), None, algorithm::NONE).await.unwrap()
}

async fn subscriber(relayed: &Relayed, name: &str) -> Sdk {
    let mut bot = named(relayed, name).await;
    bot.call(id::SUBSCRIBE, quotes(true, &["AAPL", "MSFT"])).await.unwrap();
    bot
}

/// Keeps the connection alive as the SDK does, and counts the pushes, which are all that may come.
async fn listen(bot: &mut Sdk, seconds: u64) -> usize {
    for _ in 0..seconds / 5 {
        bot.call(id::KEEP_ALIVE, KeepAlive::default().encode_to_vec()).await.unwrap();
        let until = Instant::now() + Duration::from_secs(5);
        while let Ok(frame) = timeout_at(until, bot.socket.next()).await {
            bot.pushes.push(frame.expect("an open socket").unwrap());
        }
    }
    let pushes = std::mem::take(&mut bot.pushes);
    assert!(pushes.iter().all(|push| matches!(push.id, id::QUOTE_PUSH | id::ORDER_PUSH)));
    pushes.len()
}

async fn is_served(bot: &mut Sdk) -> bool {
    listen(bot, 5).await;
    listen(bot, 5).await > 0
}

/// Every Qot_Sub that OpenD has had.
fn changes(relayed: &Relayed) -> Vec<Subscribe> {
    let sent = relayed.tap.to_opend.lock().clone();
    let sent = sent.iter().filter(|frame| frame.id == id::SUBSCRIBE);
    let content = |frame| wire::content(Cipher::Plain.open(frame).unwrap()).unwrap();
    sent.map(|frame| Subscribe::decode(content(frame)).unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_dropped_subscription_is_renewed_with_the_bots_options_and_no_old_price() {
    let relayed = Relayed::new().await;
    let mut bot = named(&relayed, "trend").await;
    let mut session = Vec::new();
    prost::encoding::int32::encode(10, &3, &mut session);
    bot.call(id::SUBSCRIBE, [quotes(true, &["AAPL"]), session.clone()].concat()).await.unwrap();
    relayed.set("drop-subscriptions", ());
    assert!(!is_served(&mut bot).await);
    assert!(is_served(&mut bot).await);

    assert!(relayed.tap.last(id::SUBSCRIBE).body.ends_with(&session));
    assert_eq!(changes(&relayed)[1].first_push, Some(false));
    bot.place(&buy(1)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_encrypted_subscription_is_renewed_too() {
    let relayed = Relayed::start(Rig::encrypted(&KEY), "").await;
    let mut bot = relayed.dial().greet("bot", Some(&KEY), algorithm::CBC).await.unwrap();
    bot.call(id::SUBSCRIBE, quotes(true, &["AAPL"])).await.unwrap();
    relayed.set("drop-subscriptions", ());
    listen(&mut bot, 15).await;
    assert!(is_served(&mut bot).await);
}

#[tokio::test(start_paused = true)]
async fn one_that_is_listed_and_silent_is_replaced_within_a_minute() {
    let relayed = Relayed::new().await;
    let mut bot = subscriber(&relayed, "trend").await;
    listen(&mut bot, 60).await;
    relayed.set("stall-subscriptions", ());
    assert!(!is_served(&mut bot).await);
    listen(&mut bot, 40).await;
    assert!(is_served(&mut bot).await);
    assert_eq!(Vec::from_iter(changes(&relayed).iter().map(|it| it.adds)), [true, false, true]);
    bot.place(&buy(1)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn one_that_cannot_be_renewed_pauses_that_bots_entries_until_it_is_back() {
    for trouble in ["no-quote-right", "no-pushes"] {
        let relayed = Relayed::new().await;
        relayed.hold(None, 5);
        let mut bot = subscriber(&relayed, "trend").await;
        relayed.set(trouble, true);
        relayed.set("drop-subscriptions", ());
        listen(&mut bot, 90).await;
        assert_says(bot.place(&buy(1)).await, "mamori: refused");
        bot.place(&sell(5)).await.unwrap();
        named(&relayed, "other").await.place(&buy(2)).await.unwrap();
        assert_eq!(relayed.placed(), 2, "{trouble}");

        relayed.set(trouble, false);
        listen(&mut bot, 30).await;
        assert!(is_served(&mut bot).await);
        bot.place(&buy(1)).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn quiet_symbols_and_a_closed_market_raise_nothing() {
    let relayed = Relayed::start(Rig::new(), "breaker.probe_every = 'off'").await;
    relayed.set("unlocked", true);
    let mut bot = subscriber(&relayed, "trend").await;
    let now = relayed.opend.now();
    relayed.opend.venue(|venue| venue.frozen_at = Some(now));
    listen(&mut bot, 300).await;
    assert!(relayed.calls("snapshot") <= 20);
    bot.place(&buy(1)).await.unwrap();
    drop(bot);

    wait(7 * 3600).await;
    let snapshots = relayed.calls("snapshot");
    listen(&mut subscriber(&relayed, "trend").await, 300).await;
    assert_eq!((relayed.calls("snapshot"), changes(&relayed).len()), (snapshots, 2));
}

#[tokio::test(start_paused = true)]
async fn what_the_bot_has_ended_or_was_refused_is_not_renewed() {
    let relayed = Relayed::new().await;
    let mut bot = subscriber(&relayed, "trend").await;
    bot.call(id::SUBSCRIBE, quotes(true, &["SPY", "NOSUCH"])).await.unwrap_err();
    bot.call(id::SUBSCRIBE, quotes(false, &["AAPL"])).await.unwrap_err();
    listen(&mut bot, 60).await;
    bot.call(id::SUBSCRIBE, quotes(false, &["MSFT"])).await.unwrap();
    relayed.set("drop-subscriptions", ());
    listen(&mut bot, 60).await;
    let renewals = changes(&relayed).split_off(4);
    let codes = renewals.iter().flat_map(|it| &it.securities).map(|it| &it.code);
    assert_eq!(Vec::from_iter(codes), ["AAPL"]);
}

#[tokio::test(start_paused = true)]
async fn an_order_with_no_push_renews_the_order_pushes() {
    let relayed = Relayed::new().await;
    let mut bot = relayed.bot().await;
    let mut accounts = Vec::new();
    prost::encoding::uint64::encode(1, &REAL, &mut accounts);
    bot.call(id::ACCOUNT_PUSHES, accounts).await.unwrap();
    let mut pushes = Vec::new();
    for quantity in 1..=3 {
        if quantity == 2 {
            relayed.set("drop-subscriptions", ());
        }
        bot.place(&buy(quantity)).await.unwrap();
        pushes.push(listen(&mut bot, 30).await);
    }
    assert_eq!((pushes, relayed.calls("subscribe")), (vec![1, 0, 1], 2));
}

#[tokio::test(start_paused = true)]
async fn observe_mode_renews_nothing() {
    let relayed = Relayed::start(Rig::new(), "mode = 'observe'").await;
    let mut bot = subscriber(&relayed, "trend").await;
    relayed.set("drop-subscriptions", ());
    listen(&mut bot, 60).await;
    assert_eq!(changes(&relayed).len(), 1);
}
