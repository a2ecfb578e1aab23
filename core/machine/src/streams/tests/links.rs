//! Gaps, outages and silence.

use super::*;

fn listening() -> (Rig, BotId) {
    let mut rig = Rig::new(rules(Carries::Prices));
    let bot = rig.listener("trend", "A");
    rig.wait(SECOND * 5);
    (rig, bot)
}

#[test]
fn a_gap_of_almost_five_seconds_is_bridged_and_so_is_the_next() {
    let (mut rig, bot) = listening();
    for round in 0..2 {
        rig.sent();
        rig.cut(SECOND * 9 / 2);
        assert_eq!(rig.state(), "bridging");
        rig.wait(SECOND * 4);
        assert_eq!(rig.sent(), [["9 +A", "18 +A"][round]]);
        rig.publish(item("A", ItemKind::Tick, "price"));
        assert_eq!(rig.read(bot), ["price"]);
    }
    assert_eq!(rig.feed.status("").counts.bridged, 2);
}

#[test]
fn a_longer_gap_closes_the_sockets_and_ends_with_no_bot_there() {
    let (mut rig, bot) = listening();
    rig.publish(item("A", ItemKind::Latest, "stale by then"));
    rig.cut(SECOND * 60);
    assert_eq!(rig.read(bot), ["unavailable: unreachable"]);
    assert!(rig.dials() < 25, "{} tries would draw a rate limit", rig.dials());
    rig.handle(Event::Left(bot));
    let late = rig.join("grid");
    assert!(rig.feed.admission(late).is_err());
    assert_eq!([rig.state(), rig.listeners()], ["down: unreachable", "grid trend"]);

    rig.wait(SECOND * 8);
    assert_eq!([rig.state(), rig.listeners()], ["live", ""]);
    assert_eq!(rig.feed.status("").counts.outages, 1);
}

#[test]
fn a_feed_that_nobody_asks_for_any_more_is_given_up() {
    let (mut rig, _) = listening();
    rig.cut(SECOND * 610);
    assert_eq!([rig.state(), rig.listeners()], ["idle", ""]);
    assert_eq!(rig.feed.next_wake(), None);
}

#[test]
fn links_that_break_at_once_are_one_outage() {
    let (mut rig, _) = listening();
    for _ in 0..600 {
        rig.say(Incoming::Failed(fault(Cause::Disconnected)));
        rig.wait(SECOND / 10);
    }
    assert_eq!(rig.state(), "down: disconnected");
    assert_eq!(rig.feed.status("").counts.outages, 1);
}

#[test]
fn a_feed_that_the_plan_lacks_is_no_outage_but_a_bad_key_is() {
    for (cause, state) in
        [(Cause::Forbidden, "idle"), (Cause::BadCredentials, "down: bad-credentials")]
    {
        let mut rig = Rig::new(rules(Carries::Prices));
        rig.refusal = Some(fault(cause));
        let bot = rig.join("trend");
        assert_eq!(rig.feed.admission(bot), Err(End::Unavailable(fault(cause).into())));
        rig.wait(SECOND * 20);
        assert_eq!((&*rig.state(), rig.dials()), (state, 1));
    }
}

#[test]
fn only_a_link_that_leaves_a_ping_unanswered_is_replaced() {
    let mut rig = Rig::new(FeedRules { answers_pings: true, ..rules(Carries::Prices) });
    rig.listener("trend", "A");
    for _ in 0..10 {
        rig.wait(SECOND * 14);
        rig.handle(Event::Heard);
    }
    assert_eq!(rig.dials(), 1);
    rig.wait(SECOND * 16);
    assert_eq!((&*rig.state(), rig.dials()), ("live", 2));
}

#[test]
fn a_quiet_symbol_and_a_closed_market_cost_no_link() {
    let samples: [fn(u64) -> _; 3] = [
        |_| Some("still".into()),
        |_| None,
        // The closing price and the opening one differ, with a break between them.
        |second| (!(300..600).contains(&second)).then(|| (second < 300).to_string()),
    ];
    for sample in samples {
        let (mut rig, _) = listening();
        rig.sample = sample;
        rig.wait(SECOND * 900);
        assert_eq!((&*rig.state(), rig.dials()), ("live", 1));
    }
}

#[test]
fn a_silent_link_is_replaced_and_a_second_is_an_outage_until_prices_come() {
    let (mut rig, bot) = listening();
    rig.sample = |second| Some(second.to_string());
    rig.wait(SECOND * 25);
    assert_eq!((&*rig.state(), rig.dials()), ("live", 2));
    assert!(rig.read(bot).is_empty());

    rig.wait(SECOND * 300);
    assert_eq!(rig.read(bot), ["unavailable: stale-data"]);
    assert_eq!(rig.feed.status("").counts.outages, 1);
    for _ in 0..6 {
        rig.publish(item("A", ItemKind::Tick, "price"));
        rig.wait(SECOND);
    }
    assert_eq!(rig.state(), "live");
}

#[test]
fn a_link_outlasts_a_bots_restart_and_new_rules_but_not_a_new_account() {
    let (mut rig, bot) = listening();
    rig.handle(Event::Left(bot));
    rig.wait(SECOND * 5);
    let bot = rig.listener("trend", "A");
    rig.feed.set_rules(rules(Carries::Prices));
    rig.wait(SECOND * 60);
    assert_eq!((rig.read(bot).len(), rig.dials()), (0, 1));

    rig.feed.set_rules(FeedRules { identity: "another".into(), ..rules(Carries::Prices) });
    rig.run_effects();
    assert_eq!(rig.read(bot), ["Dropped"]);
    assert!(rig.effects.iter().any(|(_, effect)| *effect == Effect::HangUp));
}
