//! Failed feeds behind the real guard: what people are told, and whose entries are paused.

use mamori_core::notice::{Language, Wording};
use mamori_core::status::{FeedCondition, RelayedFeed};
use mamori_core::*;

use crate::guarded::{Guarded, told};
use crate::rig::*;

fn cut() -> Fault {
    Fault::not_sent(Cause::Disconnected, "the link broke").with_host("far.test")
}

fn listen(at: &Guarded, feed: &'static str, service: &str) -> RelayedFeed {
    at.broker.relayed_feed(feed, &Caller::named(service))
}

async fn send(at: &Guarded, service: &str, effect: Effect) -> Result<(), String> {
    let side = if effect == Effect::Open { Side::Buy } else { Side::Sell };
    let order = OrderRequest::market(effect, side, "ACME", 1);
    at.broker.place(&Caller::named(service), order).await.map(drop).map_err(|it| it.to_string())
}

/// The text of each notice of an outage.
fn texts(rig: &Rig, language: Language) -> Vec<String> {
    let wording = Wording::new(language, jiff::tz::TimeZone::UTC);
    let outages = rig.chat.notices().into_iter().filter(|it| it.topic.incident().is_some());
    outages.map(|notice| wording.render(&notice).to_string()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_failed_feed_pauses_its_listeners_alone_and_is_one_alert() {
    let rig = Rig::new("").await;
    let us = Guarded::start("us", &rig, "").await;
    let (trend, _news) = (listen(&us, "iex", "Trend"), listen(&us, "news", "reader"));
    pass(5).await;
    trend.report(Err(cut()));

    let refusal = send(&us, "trend", Effect::Open).await.unwrap_err();
    assert!(refusal.contains("the iex feed, which this service listens to, is down"), "{refusal}");
    assert_eq!(us.fake.orders.lock().len(), 0);
    assert_eq!(send(&us, "trend", Effect::Close).await, Ok(()));
    for other in ["reader", "grid", ""] {
        assert_eq!(send(&us, other, Effect::Open).await, Ok(()), "{other}");
    }
    assert_eq!(us.fake.orders.lock().len(), 4);

    let [concern] = &us.broker.attention()[..] else { panic!("one thing needs a person") };
    let title = "Bots get no live prices from “us”, so their entries are paused";
    assert_eq!((concern.title(Language::En).as_str(), concern.kind.is_urgent()), (title, true));
    let feed = &us.broker.status().feeds[0];
    assert_eq!(
        (feed.state, &feed.listeners[..]),
        (FeedCondition::Down, &[Some("Trend".into())][..])
    );

    pass(20 * MINUTE).await;
    trend.report(Ok(()));
    assert_eq!(send(&us, "trend", Effect::Open).await, Ok(()));
    assert_eq!(us.broker.attention(), []);
    pass(20 * MINUTE).await;
    assert_eq!(told(&rig), ["detected iex feed", "recovered iex feed"]);
    assert_eq!(rig.chat.incidents()[1].trades.entries_refused, 1);

    let [english, japanese] = [Language::En, Language::Ja].map(|language| texts(&rig, language));
    for (text, expected) in [
        (&english[0], "Your bots get no live prices from us (iex)"),
        (&english[0], "Trend"),
        (&english[0], "New entries are paused for the bots that listen to it"),
        (&english[1], "Feed recovered: us"),
        (&english[1], "check that each bot has connected again"),
        (&japanese[0], "リアルタイム価格の配信が停止: us（iex）"),
        (&japanese[1], "配信が復旧: us"),
    ] {
        assert!(text.contains(expected), "{expected} is not in {text}");
    }
}

#[tokio::test(start_paused = true)]
async fn observe_mode_tells_of_it_and_refuses_nothing() {
    let rig = Rig::new("").await;
    let us = Guarded::start("us", &rig, "mode = 'observe'").await;
    let feed = listen(&us, "iex", "trend");
    feed.report(Err(cut()));
    pass(MINUTE).await;
    assert_eq!(send(&us, "trend", Effect::Open).await, Ok(()));
    assert_eq!(us.fake.orders.lock().len(), 1);
    assert_eq!(us.broker.attention()[0].title(Language::En), "Bots get no live prices from “us”");
    assert!(texts(&rig, Language::En)[0].contains("no entry is paused"));
}

#[tokio::test(start_paused = true)]
async fn feeds_that_fail_together_are_one_alert_and_hide_no_later_one() {
    let rig = Rig::new("").await;
    let us = Guarded::start("us", &rig, "").await;
    let [iex, crypto, news] = ["iex", "crypto", "news"].map(|feed| listen(&us, feed, "trend"));
    iex.report(Err(cut()));
    pass(3).await;
    crypto.report(Err(cut()));
    pass(10 * MINUTE).await;
    assert!(texts(&rig, Language::En)[0].contains("us (crypto, iex)"));

    iex.report(Ok(()));
    news.report(Err(cut()));
    pass(10 * MINUTE).await;
    assert_eq!(told(&rig), ["detected iex feed", "detected news feed"]);
    crypto.report(Ok(()));
    pass(10 * MINUTE).await;
    assert_eq!(told(&rig)[2..], ["recovered iex feed"]);
}

#[tokio::test(start_paused = true)]
async fn a_feed_that_flaps_is_one_alert() {
    let rig = Rig::new("").await;
    let us = Guarded::start("us", &rig, "").await;
    let feed = listen(&us, "iex", "trend");
    for _ in 0..100 {
        feed.report(Err(cut()));
        pass(12).await;
        feed.report(Ok(()));
        pass(8).await;
    }
    pass(10 * MINUTE).await;
    assert_eq!(told(&rig), ["detected iex feed", "recovered iex feed"]);
}

#[tokio::test(start_paused = true)]
async fn a_feed_that_fails_with_its_broker_is_part_of_that_outage() {
    for fault in [Cause::ServerError, Cause::Forbidden].map(|cause| Fault::refused(cause, "no")) {
        let rig = Rig::new("").await;
        let us = Guarded::start("us", &rig, "").await;
        let feed = listen(&us, "iex", "trend");
        // No bot calls, and the next check of the broker is most of a minute away.
        pass(2).await;
        us.fail("*", fault.clone());
        feed.report(Err(fault));
        pass(20 * MINUTE).await;
        us.mend("*");
        while us.broker.status().class.is_some() {
            pass(1).await;
        }
        pass(90).await;
        assert!(send(&us, "trend", Effect::Open).await.is_err());
        feed.report(Ok(()));
        pass(20 * MINUTE).await;
        assert_eq!(told(&rig), ["detected us", "recovered us"]);
        assert!(rig.chat.incidents()[0].services.named.contains("trend"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_feed_that_stays_down_after_its_brokers_outage_is_told_of() {
    let rig = Rig::new("").await;
    let us = Guarded::start("us", &rig, "").await;
    let feed = listen(&us, "iex", "trend");
    us.fail("*", cut());
    feed.report(Err(cut()));
    pass(20 * MINUTE).await;
    us.mend("*");
    pass(20 * MINUTE).await;
    assert_eq!(told(&rig), ["detected us", "recovered us", "detected iex feed"]);
    assert!(rig.chat.incidents()[2].services.named.contains("trend"));

    us.fail("*", cut());
    pass(20 * MINUTE).await;
    assert_eq!(told(&rig)[3..], ["detected us"], "a failed feed hides no later outage");
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_is_offline_is_one_alert_for_all_its_feeds() {
    let rig = Rig::new("").await;
    let brokers = [Guarded::start("us", &rig, "").await, Guarded::start("fx", &rig, "").await];
    let feeds = brokers.each_ref().map(|at| listen(at, "prices", "trend"));
    pass(2).await;
    let offline = Fault::not_sent(Cause::Offline, "no route");
    brokers.iter().for_each(|at| at.fail("*", offline.clone()));
    feeds.iter().for_each(|feed| feed.report(Err(offline.clone())));
    pass(20 * MINUTE).await;
    brokers.iter().for_each(|at| at.mend("*"));
    pass(MINUTE).await;
    feeds.iter().for_each(|feed| feed.report(Ok(())));
    pass(20 * MINUTE).await;
    assert_eq!(told(&rig), ["detected fx+us", "recovered fx+us"]);
}

#[tokio::test(start_paused = true)]
async fn a_feed_that_nobody_wants_any_more_is_not_said_to_have_recovered() {
    let rig = Rig::new("").await;
    let us = Guarded::start("us", &rig, "").await;
    let feed = listen(&us, "iex", "trend");
    feed.report(Err(cut()));
    pass(5 * MINUTE).await;
    drop(feed);
    assert_eq!(send(&us, "trend", Effect::Open).await, Ok(()));
    pass(5 * MINUTE).await;
    let ended = &texts(&rig, Language::En)[1];
    assert!(ended.contains("Feed alert ended") && ended.contains("may not work yet"), "{ended}");
}
