//! What people hear of orders, from the real guard, and how much of it.

use futures_util::future::join_all;
use mamori_core::event::Harm;
use mamori_core::notice::{Language, OrderNote, Resolution, Topic, Wording};
use mamori_core::*;

use crate::guarded::Guarded;
use crate::rig::*;

pub fn symbols(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("S{number:03}X")).collect()
}

fn close(symbol: &str) -> OrderRequest {
    OrderRequest::market(Effect::Close, Side::Sell, symbol, 10)
}

async fn flatten(us: &Guarded, symbols: &[String]) {
    let trend = Caller::named("trend");
    join_all(symbols.iter().map(|symbol| us.broker.place(&trend, close(symbol)))).await;
}

pub fn texts(rig: &Rig, language: Language) -> Vec<String> {
    let wording = Wording::of(&Context { language, ..rig.context.clone() });
    rig.chat.notices().iter().map(|notice| wording.render(notice).to_string()).collect()
}

pub fn failed(symbol: &str) -> Topic {
    Topic::ExitFailed { order: order(symbol), error: "refused".into() }
}

#[tokio::test(start_paused = true)]
async fn an_outage_with_a_hundred_exits_is_six_messages_that_name_every_position() {
    let lost = Fault::maybe_accepted(Cause::ServerError, "504");
    for fault in [lost, Fault::not_sent(Cause::Unreachable, "refused")] {
        let rig = Rig::new("").await;
        *rig.chat.always.lock() = Act::Take { pause: 1 };
        let (us, symbols) = (Guarded::start("us", &rig, "").await, symbols(100));
        us.fail("*", fault);
        let mend = async {
            pass(MINUTE).await;
            us.mend("*");
        };
        tokio::join!(flatten(&us, &symbols), us.trade_for(10 * MINUTE - 1), mend);

        let timeline = rig.chat.timeline();
        assert!(timeline.len() <= 6, "{timeline:?}");
        assert!(
            timeline.iter().any(|it| it == "detected@30" || it == "detected@31"),
            "{timeline:?}"
        );
        let texts = texts(&rig, Language::En);
        for symbol in &symbols {
            let names_it = |text: &String| text.contains(symbol) && text.contains(" open");
            assert!(texts.iter().any(names_it), "{symbol}: {texts:#?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_failure_goes_at_once_and_the_rest_at_even_intervals() {
    let rig = Rig::new("").await;
    rig.fail("us", transient());
    for symbol in symbols(700) {
        rig.tell(failed(&symbol));
        pass(1).await;
    }
    rig.heal("us");
    pass(HOUR).await;

    let summaries = [190, 380, 570].map(|at| format!("order-summary@{at}"));
    assert_eq!(rig.chat.timeline()[..2], ["exit-failed@0", "detected@30"]);
    assert_eq!(rig.chat.timeline()[2..5], summaries);
    assert_eq!(rig.chat.timeline()[5..], ["recovered@730", "order-summary@730"]);
    let notices = rig.chat.notices();
    let orders = notices.iter().flat_map(|it| it.topic.unfolded()).filter_map(Topic::order);
    assert_eq!(Vec::from_iter(orders.filter_map(|it| it.symbol.clone())), symbols(700));
}

#[tokio::test(start_paused = true)]
async fn an_alert_never_waits_behind_other_notices() {
    let rig = Rig::new("").await;
    *rig.chat.always.lock() = Act::Take { pause: 20 };
    symbols(5).iter().for_each(|symbol| rig.tell(failed(symbol)));
    rig.fail("us", transient());
    pass(MINUTE - 1).await;

    assert_eq!(rig.chat.timeline(), ["exit-failed@0", "exit-failed@20", "detected@40"]);
}

#[tokio::test(start_paused = true)]
async fn a_burst_at_a_healthy_broker_is_folded_too() {
    let rig = Rig::new("").await;
    symbols(100).iter().for_each(|symbol| rig.tell(failed(symbol)));
    pass(HOUR).await;
    rig.tell(failed("LATER"));
    pass(1).await;

    assert_eq!(rig.chat.timeline()[4..], ["exit-failed@0", "order-summary@30", "exit-failed@3600"]);
}

#[tokio::test(start_paused = true)]
async fn what_waits_for_a_summary_survives_a_kill_and_goes_before_a_stop() {
    for (killed, at) in [(true, 30), (false, 5)] {
        let mut rig = Rig::new("").await;
        rig.harm("us", "trend", Harm::OrderUnknown);
        symbols(3).iter().for_each(|symbol| rig.tell(unknown(symbol)));
        pass(5).await;
        if !killed {
            rig.alerts.shut_down().await;
        }
        rig.restart().await;
        pass(HOUR).await;

        let mut timeline = rig.chat.timeline();
        timeline.retain(|it| !it.starts_with("restarted"));
        assert_eq!(timeline, ["order-unknown@0".to_owned(), format!("order-summary@{at}")]);
        assert!(texts(&rig, Language::En).last().unwrap().contains("S001X; sell 10 S002X"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_exit_that_its_bot_sends_again_at_once_is_no_alarm() {
    for retries in [true, false] {
        let rig = Rig::new("").await;
        rig.harm("us", "trend", Harm::OrderUnknown);
        rig.tell(Topic::ExitNotFound { order: order("SPY") });
        pass(2).await;
        if retries {
            rig.tell(Topic::OrderPlaced { order: OrderNote { id: "next".into(), ..order("SPY") } });
        }
        pass(9).await;

        let [notice] = &rig.chat.notices()[..] else { panic!("{:?}", rig.chat.timeline()) };
        assert_eq!(notice.topic.is_urgent(), !retries, "{notice:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_flatten_that_gets_504_is_told_as_open_positions() {
    let rig = Rig::new("").await;
    let us = Guarded::start("us", &rig, "").await;
    us.fail("place", Fault::maybe_accepted(Cause::ServerError, "gateway timeout"));
    flatten(&us, &symbols(3)).await;
    pass(20 * MINUTE).await;

    let mut texts = texts(&rig, Language::En);
    assert!(texts.iter().all(|text| !text.contains("failed tries to exit 0")), "{texts:#?}");
    texts.retain(|text| text.contains("sell 10 S00"));
    let last = texts.pop().unwrap();
    assert!(last.starts_with("ℹ️ Exits that were missing at us have not turned up"), "{last}");
    for text in &texts {
        assert!(text.lines().next().unwrap().contains(" open"), "{text}");
        assert!(text.contains("by hand") && !text.contains("do not send"), "{text}");
    }
    for symbol in symbols(3) {
        assert!(texts.concat().contains(&format!("sell 10 {symbol} (market)")), "{texts:#?}");
    }
}

#[tokio::test(start_paused = true)]
async fn closing_what_is_not_held_is_no_alarm() {
    let rig = Rig::new("").await;
    let us = Guarded::start("us", &rig, "").await;
    let flat = Fault::refused(Cause::Rejected, "position does not exist");
    us.fail("place", Fault { nothing_left: true, ..flat });
    flatten(&us, &symbols(10)).await;
    pass(HOUR).await;

    assert_eq!((us.fake.orders.lock().len(), rig.chat.notices()), (10, Vec::new()));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_in_unlisted_words_is_one_notice_that_quotes_them_if_the_terms_allow() {
    for data_stays_local in [false, true] {
        let rig = Rig::new("").await;
        let fake = crate::fake::Fake { data_stays_local, ..Default::default() };
        let us = Guarded::around(fake, "us", &rig, "").await;
        us.fail("place", Fault::refused(Cause::Unrecognised, "期权权限不足").with_code(-1));
        flatten(&us, &symbols(1)).await;
        pass(HOUR).await;

        let [text] = &texts(&rig, Language::Ja)[..] else { panic!("{:?}", rig.chat.timeline()) };
        assert!(text.contains("エラー: 証券会社からのエラー (-1)"), "{text}");
        assert_eq!(format!("{:?}", rig.chat.notices()).contains("期权权限不足"), !data_stays_local);
        assert_eq!(text.contains("期权权限不足"), !data_stays_local, "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_cancel_names_the_order_that_it_was_for() {
    let rig = Rig::new("").await;
    let (us, trend) = (Guarded::start("us", &rig, "").await, Caller::named("trend"));
    let stop_price = Some(90.into());
    let stop = OrderRequest { order_type: OrderType::Stop, stop_price, ..close("ACME") };
    us.broker.place(&trend, stop).await.unwrap();
    us.fail("cancel", Fault::not_sent(Cause::Unreachable, "refused"));
    us.broker.cancel(&trend, "b1").await.unwrap_err();
    pass(1).await;

    let text = texts(&rig, Language::En).concat();
    assert!(text.contains("Order: cancel order b1: sell 10 ACME (stop), sent by trend"), "{text}");
}

#[tokio::test(start_paused = true)]
async fn an_order_that_is_found_for_its_bots_retry_needs_nobody() {
    for retries in [true, false] {
        let rig = Rig::new("").await;
        let (us, trend) = (Guarded::start("us", &rig, "").await, Caller::named("trend"));
        let buy = || OrderRequest::market(Effect::Open, Side::Buy, "ACME", 10);
        us.fail("place", Fault::maybe_accepted(Cause::Disconnected, "reset"));
        us.broker.place(&trend, buy()).await.unwrap_err();
        us.fake.listed.lock().push(Receipt { order_id: Some("b1".into()), ..Receipt::default() });
        if retries {
            us.broker.place(&trend, buy()).await.unwrap();
        }
        pass(5 * MINUTE).await;

        let is_found =
            |it: &Topic| matches!(it, Topic::OrderResolved { resolution: Resolution::Found, .. });
        let found = rig.chat.notices().into_iter().find(|it| is_found(&it.topic)).unwrap();
        assert_eq!((found.topic.is_urgent(), us.fake.orders.lock().len()), (!retries, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_exit_whose_notice_a_crash_loses_is_told_after_it_and_no_other() {
    let mut rig = Rig::new("").await;
    let us = Guarded::start("us", &rig, "").await;
    // With the positions unknown, a failed exit counts.
    us.fail("*", Fault::not_sent(Cause::Unreachable, "refused"));
    pass(1).await;
    flatten(&us, &["TOLD".to_owned()]).await;
    pass(5).await;
    rig.alerts.stop();
    flatten(&us, &["LOST".to_owned()]).await;
    pass(1).await;
    us.broker.stop();

    for _ in 0..2 {
        rig.restart().await;
        let us = Guarded::start("us", &rig, "").await;
        pass(MINUTE).await;
        us.broker.stop();
    }
    let notices = rig.chat.notices();
    let orders = notices.iter().flat_map(|it| it.topic.unfolded()).filter_map(Topic::order);
    assert_eq!(Vec::from_iter(orders.filter_map(|it| it.symbol.as_deref())), ["TOLD", "LOST"]);
}
