//! An outage is six messages at most in its first ten minutes, whatever else happens in them.

use jiff::SignedDuration;
use mamori_core::Cause;
use mamori_core::event::Trouble;
use mamori_core::notice::{OrderNote, Topic};

use crate::rig::*;

fn failed(broker: &str, symbol: &str) -> Topic {
    let order = OrderNote { broker: broker.into(), ..order(symbol) };
    Topic::ExitFailed { order, error: "refused".into() }
}

/// Exits fail at `us` every ten seconds, on each machine.
async fn fail_exits(rigs: &[&Rig], seconds: u64, symbols: &mut Vec<String>) {
    for _ in 0..seconds / 10 {
        for rig in rigs {
            let symbol = format!("S{:03}", symbols.len());
            rig.tell(failed("us", &symbol));
            symbols.push(symbol);
        }
        pass(10).await;
    }
}

/// The messages of the first ten minutes, as `topic@second`.
fn first_ten_minutes(rig: &Rig) -> Vec<String> {
    let early = rig.chat.taken.lock().iter().filter(|(at, _)| *at <= 10 * MINUTE).count();
    let mut timeline = rig.chat.timeline()[..early].to_vec();
    timeline.retain(|it| !it.starts_with("restarted") && !it.starts_with("daemon"));
    timeline
}

fn named(rig: &Rig) -> Vec<String> {
    let notices = rig.chat.notices();
    let orders = notices.iter().flat_map(|it| it.topic.unfolded()).filter_map(Topic::order);
    let mut symbols = Vec::from_iter(orders.filter_map(|it| it.symbol.clone()));
    symbols.sort();
    symbols
}

#[tokio::test(start_paused = true)]
async fn restarts_add_no_message_and_lose_no_position() {
    for (shared, killed) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut rig = if shared { Rig::shared("home", "").await } else { Rig::new("").await };
        let mut symbols = Vec::new();
        for _ in 0..8 {
            rig.fail("us", transient());
            fail_exits(&[&rig], MINUTE, &mut symbols).await;
            if !killed {
                rig.alerts.shut_down().await;
            }
            rig.restart().await;
        }
        rig.heal("us");
        pass(HOUR).await;

        let timeline = first_ten_minutes(&rig);
        assert!(timeline.len() == 6 && timeline.contains(&"recovered@510".into()), "{timeline:?}");
        assert_eq!(named(&rig), symbols);
    }
}

#[tokio::test(start_paused = true)]
async fn two_daemons_share_the_six_and_each_position_is_named_once() {
    for both_see_it in [true, false] {
        let home = Rig::shared("home", "").await;
        let (cloud, mut symbols) = (home.peer("cloud").await, Vec::new());
        home.fail("us", transient());
        if both_see_it {
            cloud.fail("us", transient());
        }
        pass(4).await;
        fail_exits(&[&home, &cloud], 500, &mut symbols).await;
        [&home, &cloud].iter().for_each(|rig| rig.heal("us"));
        pass(HOUR).await;

        let timeline = first_ten_minutes(&home);
        assert_eq!((timeline.len(), &*timeline[4]), (6, "recovered@534"), "{timeline:?}");
        assert!(timeline[0].ends_with("@4"), "{timeline:?}");
        assert_eq!(named(&home), symbols);
    }
}

#[tokio::test(start_paused = true)]
async fn a_survivor_names_the_positions_that_waited_at_a_dead_daemon() {
    let mut home = Rig::shared("home", "").await;
    let (_cloud, mut symbols) = (home.peer("cloud").await, Vec::new());
    home.fail("us", transient());
    fail_exits(&[&home], 100, &mut symbols).await;
    home.alerts.stop();
    pass(2 * MINUTE).await;
    assert_eq!(named(&home), symbols);

    pass(HOUR).await;
    home.restart().await;
    pass(HOUR).await;
    assert_eq!(named(&home), symbols);
}

#[tokio::test(start_paused = true)]
async fn a_daemon_that_has_lost_the_database_still_names_its_positions() {
    let (home, mut symbols) = (Rig::shared("home", "").await, Vec::new());
    home.fail("us", transient());
    fail_exits(&[&home], 100, &mut symbols).await;
    home.store.rows.set_broken(true);
    fail_exits(&[&home], 100, &mut symbols).await;
    home.store.rows.set_broken(false);
    fail_exits(&[&home], 300, &mut symbols).await;
    pass(HOUR).await;

    assert_eq!((first_ten_minutes(&home).len(), named(&home)), (5, symbols));
}

#[tokio::test(start_paused = true)]
async fn word_that_an_outage_needs_a_person_is_one_of_the_six() {
    for shared in [false, true] {
        for (turns_at, told_at) in [(100, 100), (580, 615)] {
            let rig = if shared { Rig::shared("home", "").await } else { Rig::new("").await };
            let mut symbols = Vec::new();
            rig.fail("us", transient());
            fail_exits(&[&rig], turns_at, &mut symbols).await;
            rig.fail("us", permanent());
            fail_exits(&[&rig], 700 - turns_at, &mut symbols).await;

            let timeline = rig.chat.timeline();
            assert_eq!(first_ten_minutes(&rig).len(), 5, "{timeline:?}");
            assert!(timeline.contains(&format!("escalated@{told_at}")), "{timeline:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn reminders_begin_after_the_ten_minutes() {
    let rig = Rig::new("remind = '1m'").await;
    rig.fail("us", transient());
    pass(700).await;
    assert_eq!(rig.chat.timeline(), ["detected@30", "reminder@630", "reminder@690"]);
}

#[tokio::test(start_paused = true)]
async fn an_offline_machine_is_six_messages_for_all_its_brokers() {
    let (rig, brokers) = (Rig::new("").await, ["fx", "jp", "us"]);
    let offline = |broker| -> Trouble { trouble(Cause::Offline, &format!("{broker}.test")) };
    brokers.iter().for_each(|broker| rig.fail(broker, offline(broker)));
    for round in 0..50 {
        brokers.iter().for_each(|broker| rig.tell(failed(broker, &format!("{broker}{round}"))));
        pass(10).await;
    }
    brokers.iter().for_each(|broker| rig.heal(broker));
    pass(HOUR).await;

    assert_eq!((first_ten_minutes(&rig).len(), named(&rig).len()), (6, 150));
}

#[tokio::test(start_paused = true)]
async fn a_notice_counts_if_its_daemon_had_not_seen_the_outage_but_not_if_it_came_before() {
    for (is_before, messages) in [(false, 5), (true, 6)] {
        let home = Rig::shared("home", "").await;
        let (mut cloud, mut symbols) = (home.peer("cloud").await, Vec::new());
        if !is_before {
            home.fail("us", transient());
            pass(2).await;
        }
        fail_exits(&[&cloud], 10, &mut symbols).await;
        cloud.restart().await;
        home.fail("us", transient());
        pass(15).await;
        fail_exits(&[&home], 600, &mut symbols).await;
        pass(HOUR).await;

        assert_eq!((first_ten_minutes(&home).len(), named(&home)), (messages, symbols));
    }
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_is_wrong_before_or_after_a_restart_frees_no_place() {
    for shared in [false, true] {
        for (before, after) in [(0, 7), (-7, 0), (-9, 9), (7, -7)] {
            let mut rig = if shared { Rig::shared("home", "").await } else { Rig::new("").await };
            let mut symbols = Vec::new();
            rig.fail("us", transient());
            fail_exits(&[&rig], 400, &mut symbols).await;
            rig.context.clock.step(SignedDuration::from_mins(before));
            fail_exits(&[&rig], 10, &mut symbols).await;
            rig.alerts.stop();
            rig.context.clock.step(SignedDuration::from_mins(after - before));
            rig.restart().await;
            rig.fail("us", transient());
            fail_exits(&[&rig], 190, &mut symbols).await;

            let summaries = rig.chat.topics().iter().filter(|it| *it == "order-summary").count();
            assert_eq!(summaries, 3, "{shared} {before} {after}: {:?}", rig.chat.timeline());
            pass(HOUR).await;
            assert_eq!(named(&rig), symbols);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_stop_the_first_notice_waits_only_for_a_free_place() {
    for (outage, stop, waits) in
        [(160, 20, false), (400, 20, false), (580, 20, true), (580, 41, false)]
    {
        let (mut rig, mut symbols) = (Rig::new("").await, Vec::new());
        rig.fail("us", transient());
        fail_exits(&[&rig], outage - 10, &mut symbols).await;
        pass(10).await;
        rig.alerts.shut_down().await;
        pass(stop * MINUTE).await;
        rig.restart().await;
        rig.tell(failed("us", "LATER"));
        pass(1).await;
        assert_eq!(!named(&rig).contains(&"LATER".into()), waits, "{outage} {stop}");
        pass(40).await;
        assert!(named(&rig).contains(&"LATER".into()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_daemon_that_keeps_dying_at_once_does_not_hold_its_news_for_ever() {
    let (mut rig, mut symbols) = (Rig::new("").await, Vec::new());
    rig.fail("us", transient());
    fail_exits(&[&rig], 600, &mut symbols).await;
    for _ in 0..40 {
        rig.alerts.progress();
        pass(1).await;
        rig.alerts.stop();
        pass(MINUTE).await;
        rig.restart().await;
    }
    assert_eq!(named(&rig), symbols);
}

#[tokio::test(start_paused = true)]
async fn what_goes_before_the_store_can_be_read_is_paced_and_counted() {
    let (mut rig, mut symbols) = (Rig::new("").await, Vec::new());
    rig.fail("us", transient());
    fail_exits(&[&rig], 10, &mut symbols).await;
    rig.store.rows.set_broken(true);
    rig.restart().await;
    fail_exits(&[&rig], 50, &mut symbols).await;
    rig.store.rows.set_broken(false);
    rig.fail("us", transient());
    fail_exits(&[&rig], 500, &mut symbols).await;
    pass(HOUR).await;

    let timeline = first_ten_minutes(&rig);
    assert_eq!((timeline.len(), &*timeline[1]), (5, "exit-failed@10"), "{timeline:?}");
    assert_eq!(named(&rig), symbols);
}

#[tokio::test(start_paused = true)]
async fn news_that_leaves_no_position_open_gives_the_store_a_moment_to_open() {
    let (mut rig, mut symbols) = (Rig::new("").await, Vec::new());
    rig.fail("us", transient());
    fail_exits(&[&rig], 400, &mut symbols).await;
    rig.store.rows.set_broken(true);
    rig.restart().await;
    rig.tell(Topic::PassedInDoubt { order: order("AAPL") });
    pass(5).await;
    rig.store.rows.set_broken(false);
    pass(HOUR).await;

    assert_eq!(first_ten_minutes(&rig).len(), 5, "{:?}", rig.chat.timeline());
    assert!(named(&rig).contains(&"AAPL".into()));
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_fails_in_its_brokers_outage_is_news_only_if_it_outlasts_that() {
    let home = Rig::shared("home", "").await;
    let cloud = home.peer("cloud").await;
    home.fail("us", transient());
    pass(MINUTE).await;
    cloud.fail("us", Trouble { endpoint: Some("place".into()), ..transient() });
    pass(3 * MINUTE).await;
    assert_eq!(home.chat.topics(), ["detected"]);

    home.heal("us");
    pass(MINUTE).await;
    let endpoints = Vec::from_iter(home.chat.incidents().into_iter().map(|it| it.endpoint));
    assert_eq!(endpoints.iter().flatten().collect::<Vec<_>>(), ["place"]);
    assert_eq!(endpoints.len(), 3);
}
