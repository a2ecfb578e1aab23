//! Who gets what, and what becomes of a slow bot.

use super::*;
use crate::streams::Window;

fn paced(carries: Carries) -> Rig {
    Rig::new(FeedRules { acknowledges: false, spacing: SECOND, ..rules(carries) })
}

#[test]
fn the_link_has_what_any_bot_wants_and_each_gets_its_own_once() {
    let mut rig = Rig::new(rules(Carries::News));
    let bots = ["A B", "B C", "* A"].map(|symbols| rig.listener("bot", symbols));
    rig.publish(Item {
        other_symbols: vec!["A".into(), "B".into()],
        ..item("", ItemKind::Lasting, 1)
    });
    rig.publish(item("C", ItemKind::Lasting, 2));
    rig.publish(item("D", ItemKind::Lasting, 3));
    assert_eq!(bots.map(|bot| rig.read(bot).concat()), ["1", "12", "123"]);

    rig.handle(Event::Left(bots[1]));
    assert_eq!(rig.sent(), ["0 +A B", "0 +C", "0 +*", "0 -C"]);
}

#[test]
fn a_rejection_reaches_only_the_bot_that_asked() {
    let mut rig = Rig::new(rules(Carries::Prices));
    let [greedy, modest] = ["A", "B"].map(|symbol| rig.listener("bot", symbol));
    rig.accepts = false;
    rig.handle(Event::Asked(greedy, Change::Add(topics("X Y"))));
    rig.handle(Event::Asked(modest, Change::Add(topics("X"))));
    rig.say(Incoming::Rejected(fault(Cause::Rejected)));
    rig.say(Incoming::Accepted);
    rig.publish(item("X", ItemKind::Tick, "x"));
    assert_eq!(rig.read(greedy), ["rejected: rejected"]);
    assert_eq!(rig.read(modest), ["has B X", "x"]);
    assert_eq!(rig.sent()[2..], ["0 +X Y", "0 +X"]);
}

#[test]
fn a_request_that_ends_links_does_not_end_the_feed() {
    let mut rig = Rig::new(rules(Carries::Prices));
    let [odd, other] = ["A", "B"].map(|symbol| rig.listener("bot", symbol));
    rig.accepts = false;
    rig.handle(Event::Asked(odd, Change::Add(topics("ODD"))));
    for _ in 0..2 {
        rig.say(Incoming::Failed(fault(Cause::ServerError)));
        rig.wait(SECOND);
        rig.say(Incoming::Accepted);
    }
    rig.wait(SECOND * 60);
    assert_eq!(rig.read(odd), ["rejected: server-error"]);
    assert_eq!((&*rig.state(), rig.read(other).len()), ("live", 0));
}

#[test]
fn a_second_bot_gets_a_snapshot_of_its_own() {
    let mut rig = Rig::new(FeedRules { snapshots: &["channel"], ..rules(Carries::Prices) });
    rig.listener("first", "A");
    rig.listener("second", "A");
    assert_eq!(rig.sent(), ["0 +A", "0 -A", "0 +A"]);
}

#[test]
fn without_acknowledgements_changes_are_spaced_and_an_error_is_of_the_last() {
    let mut rig = paced(Carries::Prices);
    let [first, second] = ["A B", "C"].map(|symbols| rig.listener("bot", symbols));
    rig.say(Incoming::Rejected(fault(Cause::RateLimited)));
    rig.wait(SECOND * 2);
    rig.say(Incoming::Rejected(fault(Cause::Rejected)));
    rig.wait(SECOND * 5);
    assert_eq!([rig.read(first).concat(), rig.read(second).concat()], ["rejected: rejected", ""]);

    rig.handle(Event::Left(second));
    rig.wait(SECOND * 60);
    assert_eq!(rig.sent(), ["0 +A", "1 +A", "2 +B", "3 +C", "37 -C"]);
}

#[test]
fn a_feed_of_orders_takes_the_next_turn() {
    let (mut pacer, start) = (Pacer::default(), Instant::now());
    let [prices, orders] = [Carries::Prices, Carries::Orders].map(|it| paced(it).feed.rules);
    assert_eq!(pacer.take(start, &prices), Ok(()));
    assert_eq!(pacer.take(start, &orders), Err(start + SECOND));
    assert_eq!(pacer.take(start + SECOND, &prices), Err(start + SECOND * 2));
    assert_eq!(pacer.take(start + SECOND, &orders), Ok(()));
    assert_eq!(pacer.take(start + SECOND * 2, &prices), Ok(()));
}

#[test]
fn a_bot_that_is_behind_skips_quotes_keeps_bars_and_is_cut_off_from_trades() {
    let mut rig = Rig::new(rules(Carries::Prices));
    let [keen, quotes, bars, trades] = ["Q", "Q", "B", "T"].map(|it| rig.listener("bot", it));
    for second in 0..40 {
        for (symbol, kind) in
            [("Q", ItemKind::Latest), ("B", ItemKind::Lasting), ("T", ItemKind::Tick)]
        {
            rig.publish(item(symbol, kind.clone(), second));
            rig.publish(item(symbol, kind, second));
        }
        assert_eq!(rig.read(keen).len(), 2);
        rig.wait(SECOND);
    }
    assert_eq!(rig.read(quotes), ["39"]);
    assert_eq!(rig.read(bars).len(), 80);
    assert_eq!(rig.read(trades), ["TooSlow"]);
}

#[test]
fn a_bot_that_pauses_for_a_slow_order_loses_no_trade() {
    let mut rig = Rig::new(rules(Carries::Prices));
    let bot = rig.listener("bot", "T");
    for second in 0..25 {
        (0..100).for_each(|_| rig.publish(item("T", ItemKind::Tick, second)));
        rig.wait(SECOND);
    }
    assert_eq!(rig.read(bot).len(), 2500);
    assert_eq!(rig.feed.status("").counts.slow_bots, 0);
}

#[test]
fn a_large_backlog_of_trades_ends_a_bot_soon_and_it_still_gets_its_bars() {
    let mut rig = Rig::new(rules(Carries::Prices));
    let bot = rig.listener("bot", "B T");
    rig.publish(item("B", ItemKind::Lasting, "bar"));
    for second in 0..5 {
        (0..2000).for_each(|_| rig.publish(item("T", ItemKind::Tick, second)));
        rig.wait(SECOND);
    }
    assert_eq!(rig.read(bot), ["bar", "TooSlow"]);
}

#[test]
fn no_queue_and_no_subscription_grows_without_bound() {
    let mut rig = Rig::new(rules(Carries::News));
    let bot = rig.listener("bot", "A");
    let many = (0..50_000).map(|number| Topic::new("channel", number.to_string())).collect();
    for topics in [many, topics(&"A".repeat(65))] {
        rig.handle(Event::Asked(bot, Change::Add(topics)));
        assert_eq!(rig.read(bot), ["rejected: rejected"]);
    }
    let story = item("A", ItemKind::Lasting, "x".repeat(1 << 20));
    (0..17).for_each(|_| rig.publish(story.clone()));
    assert_eq!(rig.read(bot), ["TooSlow"]);
}

#[test]
fn the_window_follows_how_fast_a_bot_reads() {
    let (mut window, mut now) = (Window::default(), Instant::now());
    assert!(window.room(now) > 1000, "a client may never answer a ping");
    let mut round = |takes: Duration| {
        let room = window.room(now).min(1000);
        window.wrote(room);
        let mark = window.ping(now).unwrap();
        now += takes;
        window.pong(now, mark);
        window.room(now)
    };
    let quick = SECOND / 100;
    assert_eq!(
        [quick, quick, quick, SECOND * 4, SECOND * 60, quick].map(&mut round),
        [16, 32, 64, 16, 4, 8]
    );
}
