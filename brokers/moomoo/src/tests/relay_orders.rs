//! Bots' orders through the relay, counted at OpenD.

use prost::Message;

use super::sdk::{HEADER, Relayed};
use super::*;
use crate::simulator::{JAPAN, PAPER};
use crate::wire::account::{Filter, GetPositions, Header, Unlock};
use crate::wire::order::{Modify, PACKET_FIELD, Place, operation};
use crate::wire::{self, id};

const FIRST: &str = "FS0000000000000001";

fn hide_orders(relayed: &Relayed, seconds: u64) {
    let late = Mishap::LateVisibility(Duration::from_secs(seconds));
    relayed.opend.inject(Script::new(late).on(Target::Writes).times(1));
}

#[tokio::test(start_paused = true)]
async fn an_order_gains_a_remark_and_loses_nothing() {
    let relayed = Relayed::new().await;
    let mut bot = relayed.bot().await;
    let mut content = bot.request(&buy(1)).encode_to_vec();
    prost::encoding::string::encode(77, &"a field from the future".into(), &mut content);
    bot.call(id::PLACE, content.clone()).await.unwrap();

    let arrived = wire::content(relayed.tap.last(id::PLACE).body).unwrap();
    let fields = |content| wire::without(PACKET_FIELD, content).unwrap();
    assert!(fields(&arrived).starts_with(&fields(&content)));
    assert_eq!(Place::decode(arrived).unwrap().remark().len(), 20);

    bot.submit(Place { remark: Some("mine".into()), ..bot.request(&buy(1)) }).await.unwrap();
    bot.submit(Place { remark: Some("mine".into()), ..bot.request(&buy(1)) }).await.unwrap();
    assert_eq!(relayed.opend.venue(|venue| venue.named("mine").unwrap().id), 3);
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_becomes_the_ordinary_success() {
    let errors = [500, 502, 503, 504].map(Mishap::ServerError);
    for mishap in errors.into_iter().chain([Mishap::Reset, Mishap::Hang, Mishap::Garbage]) {
        for remark in [None, Some(String::new()), Some("mine".into())] {
            let relayed = Relayed::new().await;
            let mut bot = relayed.bot().await;
            relayed.lose_reply(mishap);
            let outcome = bot.submit(Place { remark, ..bot.request(&buy(1)) }).await;
            assert_eq!((outcome.as_deref(), relayed.placed()), (Ok(FIRST), 1), "{mishap:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_order_is_told_from_its_twin_with_the_same_remark() {
    let relayed = Relayed::new().await;
    let mut bot = relayed.bot().await;
    bot.submit(Place { remark: Some("mine".into()), ..bot.request(&buy(1)) }).await.unwrap();
    relayed.lose_reply(Mishap::Reset);
    let second = bot.submit(Place { remark: Some("mine".into()), ..bot.request(&buy(1)) }).await;
    assert_eq!((second.as_deref(), relayed.placed()), (Ok("FS0000000000000002"), 2));
}

#[tokio::test(start_paused = true)]
async fn retries_of_an_unknown_order_leave_one_order_and_keep_to_the_allowance() {
    // With no health checks, every list that OpenD is asked for is a search.
    let relayed = Relayed::start(Rig::new(), "breaker.probe_every = 'off'").await;
    let mut bot = relayed.bot().await;
    let order = buy(1).limit(150);
    hide_orders(&relayed, 90);
    relayed.lose_reply(Mishap::ServerError(504));
    assert_says(bot.place(&order).await, "mamori: unknown");
    assert_says(bot.place(&order).await, "mamori: unknown");
    assert_says(relayed.bot().await.place(&buy(1).limit(151)).await, "mamori: unknown");
    assert_says(relayed.bot().await.place(&buy(2).limit(150)).await, "mamori: refused");

    wait(120).await;
    assert_eq!(relayed.bot().await.place(&order).await.as_deref(), Ok(FIRST));
    assert_eq!(relayed.opend.counts().writes, 1);
    let received = relayed.opend.received();
    let lists: Vec<_> = received.iter().filter(|call| call.call.endpoint == "orders").collect();
    assert!(lists.len() > 5);
    assert!(lists.windows(11).all(|run| run[10].at.duration_since(run[0].at).as_secs() >= 30));
}

#[tokio::test(start_paused = true)]
async fn an_order_in_status_4_is_unknown_and_never_lapses() {
    let relayed = Relayed::new().await;
    relayed.set("order-status", 4);
    relayed.lose_reply(Mishap::ServerError(504));
    assert_says(relayed.bot().await.place(&buy(1)).await, "mamori: unknown");
    wait(600).await;
    assert_says(relayed.bot().await.place(&buy(1)).await, "mamori: unknown");
    let unrelated = OrderRequest { symbol: "MSFT".into(), ..buy(1) };
    relayed.bot().await.place(&unrelated).await.unwrap();

    relayed.set("order-status", None::<i32>);
    wait(120).await;
    assert_eq!(relayed.bot().await.place(&buy(1)).await.as_deref(), Ok(FIRST));
    assert_eq!(relayed.placed(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_bot_is_answered_in_time_whatever_the_deadline_and_its_retry_is_a_repeat() {
    let relayed = Relayed::start(Rig::new(), "retry.deadline = '60s'").await;
    hide_orders(&relayed, 20);
    relayed.lose_reply(Mishap::Hang);
    assert_says(relayed.bot().await.place(&buy(1)).await, "mamori: unknown");
    wait(40).await;
    assert_eq!(relayed.bot().await.place(&buy(1)).await.as_deref(), Ok(FIRST));
    assert_eq!(relayed.placed(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_hangs_up_on_a_slow_order_gets_it_back_when_it_retries() {
    let relayed = Relayed::new().await;
    let slow = Mishap::SlowAccept(Duration::from_secs(4));
    relayed.opend.inject(Script::new(slow).on(Target::Writes).times(1));
    let mut bot = relayed.bot().await;
    bot.send(id::PLACE, bot.request(&buy(1)).encode_to_vec()).await;
    wait(1).await;
    drop(bot);
    wait(6).await;
    assert_eq!(relayed.bot().await.place(&buy(1)).await.as_deref(), Ok(FIRST));
    assert_eq!(relayed.placed(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_order_whose_bot_hung_up_before_the_send_never_lands() {
    let relayed = Relayed::new().await;
    relayed.hold(None, 100);
    relayed.broker.positions(&Default::default()).await.unwrap();
    let mut bot = relayed.bot().await;
    // After a notice, mamori asks OpenD how it is before it sends anything.
    relayed.set("trading-down", false);
    relayed.opend.inject(Script::new(Mishap::Slow(Duration::from_secs(3))).on(at("state")));
    wait(1).await;
    bot.send(id::PLACE, bot.request(&sell(1)).encode_to_vec()).await;
    wait(1).await;
    drop(bot);
    wait(60).await;
    assert_eq!(relayed.opend.counts().writes, 0);
}

#[tokio::test(start_paused = true)]
async fn in_safe_state_a_sale_beyond_the_holding_is_an_entry() {
    let relayed = Relayed::new().await;
    relayed.hold(None, 10);
    let mut bot = relayed.bot().await;
    let resting = bot.place(&sell(10).stop(150)).await.unwrap();
    relayed.broker.halt("a test").await.unwrap();

    let (operation, id) = (operation::CANCEL, Some(resting));
    let cancel =
        Modify { packet: bot.packet(), header: HEADER, operation, id, ..Modify::default() };
    bot.call(id::MODIFY, cancel.encode_to_vec()).await.unwrap();
    assert_says(bot.place(&buy(1)).await, "mamori: refused");
    assert_says(bot.place(&sell(11)).await, "mamori: refused");
    bot.place(&sell(10)).await.unwrap();
    assert_says(bot.place(&sell(1)).await, "mamori: refused");
    assert_eq!(
        relayed.opend.venue(|venue| (venue.position("AAPL"), venue.working().count())),
        (0.into(), 0)
    );
}

#[tokio::test(start_paused = true)]
async fn with_positions_unreadable_the_last_whole_list_that_a_bot_read_decides() {
    let relayed = Relayed::new().await;
    let mut bot = relayed.bot().await;
    wait(1).await;
    relayed.hold(None, 10);
    let one_symbol = Filter { codes: vec!["MSFT".into()], ..Filter::default() };
    for filter in [Filter { market: Some(0), ..Filter::default() }, one_symbol] {
        let request = GetPositions { header: HEADER, filter: Some(filter), ..Default::default() };
        bot.call(id::POSITIONS, request.encode_to_vec()).await.unwrap();
    }
    relayed.opend.inject(Script::new(Mishap::ServerError(504)).on(at("positions")));
    relayed.broker.halt("a test").await.unwrap();
    assert_says(bot.place(&sell(11)).await, "mamori: refused");
    bot.place(&sell(10)).await.unwrap();
    assert_eq!(relayed.placed(), 1);
}

#[tokio::test(start_paused = true)]
async fn in_japan_an_exit_is_judged_within_its_sub_account() {
    let relayed = Relayed::start(Rig::with(&format!("account = {JAPAN}")), "").await;
    relayed.set("unlocked", true);
    relayed.hold(Some("general"), 10);
    relayed.hold(Some("tokutei-short"), -4);
    relayed.broker.halt("a test").await.unwrap();
    let mut bot = relayed.bot().await;
    let mut place = async |side, sub_account, quantity| {
        let header = Header { account: JAPAN, sub_account: Some(sub_account), ..HEADER };
        bot.submit(Place { header, side, ..bot.request(&buy(quantity)) }).await
    };
    assert_says(place(3, 6, 5).await, "mamori: refused");
    place(4, 6, 4).await.unwrap();
    place(2, 1, 10).await.unwrap();
    assert_eq!(relayed.opend.venue(|venue| venue.holdings().len()), 0);
}

#[tokio::test(start_paused = true)]
async fn a_rejection_reaches_the_bot_in_opends_words() {
    let relayed = Relayed::new().await;
    relayed.set("chinese", true);
    assert_says(relayed.bot().await.place(&buy(1_000_000)).await, "购买力不足");
}

#[tokio::test(start_paused = true)]
async fn a_write_of_an_unknown_kind_is_an_entry() {
    let relayed = Relayed::new().await;
    relayed.broker.halt("a test").await.unwrap();
    let mut bot = relayed.bot().await;
    assert_says(bot.call(2299, bot.request(&sell(1)).encode_to_vec()).await, "mamori: refused");
    assert_eq!(relayed.calls("unknown"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_packet_that_opend_would_ignore_is_not_given_new_life() {
    let relayed = Relayed::new().await;
    let (old, mut bot) = (relayed.bot().await, relayed.bot().await);
    assert_says(bot.submit(old.request(&buy(1))).await, "mamori: refused");
    let request = bot.request(&buy(1));
    bot.submit(request.clone()).await.unwrap();
    assert_says(bot.submit(request).await, "mamori: refused");
    assert_eq!(relayed.opend.counts().writes, 1);
}

#[tokio::test(start_paused = true)]
async fn a_halt_stops_another_accounts_entries_and_not_its_exits() {
    let relayed = Relayed::new().await;
    let mut bot = relayed.bot().await;
    let paper = || Header { environment: 0, account: PAPER, ..HEADER };
    bot.submit(Place { header: paper(), ..bot.request(&buy(5)) }).await.unwrap();
    relayed.broker.halt("a test").await.unwrap();

    for entry in [buy(1), sell(6)] {
        assert_says(
            bot.submit(Place { header: paper(), ..bot.request(&entry) }).await,
            "mamori: refused",
        );
    }
    assert_eq!(relayed.calls("place"), 1);
    bot.submit(Place { header: paper(), ..bot.request(&sell(5)) }).await.unwrap();
    assert_eq!(relayed.opend.venue(|venue| venue.position("AAPL")), 0.into());
}

#[tokio::test(start_paused = true)]
async fn another_accounts_order_goes_untouched_and_is_reported() {
    let relayed = Relayed::new().await;
    let mut bot = relayed.bot().await;
    let header = Header { environment: 0, account: PAPER, ..HEADER };
    let sent = bot.send(id::PLACE, Place { header, ..bot.request(&buy(1)) }.encode_to_vec()).await;
    assert_eq!(bot.reply().await.unwrap().result, Some(0));
    assert_eq!((relayed.tap.last(id::PLACE), relayed.unguarded()), (sent, true));
}

#[tokio::test(start_paused = true)]
async fn observe_mode_sends_an_order_once_and_unchanged() {
    let relayed = Relayed::start(Rig::new(), "mode = 'observe'").await;
    relayed.lose_reply(Mishap::ServerError(504));
    let mut bot = relayed.bot().await;
    let sent = bot.send(id::PLACE, bot.request(&buy(1)).encode_to_vec()).await;
    assert_eq!(bot.reply().await.unwrap().result, Some(-100));
    assert_eq!((relayed.tap.last(id::PLACE), relayed.placed()), (sent, 1));
    assert!(!relayed.unguarded());

    // The guard would have stopped waiting for this one.
    relayed.opend.inject(Script::new(Mishap::Slow(Duration::from_secs(9))).on(Target::Writes));
    bot.place(&buy(1)).await.unwrap();
    assert_eq!(relayed.broker.history(Default::default()).await.unwrap().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_password_is_used_only_for_a_bot_that_has_shown_it() {
    let relayed = Relayed::start(Rig::new(), "").await;
    let (mut stranger, mut owner) = (relayed.bot().await, relayed.bot().await);
    assert_says(stranger.unlock("a-guess").await, "The trade password is wrong");
    for _ in 0..8 {
        assert_says(stranger.place(&buy(1)).await, "Trade is locked");
    }
    assert_eq!((relayed.calls("unlock"), relayed.placed()), (1, 0));

    owner.unlock(PASSWORD).await.unwrap();
    relayed.set("unlocked", false);
    owner.place(&buy(1)).await.unwrap();
    assert_eq!((relayed.calls("unlock"), relayed.placed()), (3, 1));

    owner.call(id::UNLOCK, Unlock::default().encode_to_vec()).await.unwrap();
    assert_says(owner.place(&buy(1)).await, "Trade is locked");
}

#[tokio::test(start_paused = true)]
async fn a_password_that_works_for_a_bot_is_trusted_again() {
    let relayed = Relayed::start(Rig::new(), "").await;
    relayed.opend.inject(Script::new(Mishap::Rejection).on(at("unlock")).times(1));
    relayed.place(&buy(1)).await.unwrap_err();
    relayed.bot().await.unlock(PASSWORD).await.unwrap();
    relayed.set("unlocked", false);
    relayed.place(&buy(1)).await.unwrap();
    assert_eq!(relayed.placed(), 1);
}
