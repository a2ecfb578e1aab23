//! A gap is hidden from the bots only if every fill in it is accounted for.

use mamori_model::stream::{OrderEvent, OrderTerms};
use mamori_model::{Decimal, Receipt, Side};

use super::*;
use crate::streams::Written;

fn rig() -> Rig {
    Rig::new(FeedRules { all_order_events: &["channel"], ..rules(Carries::Orders) })
}

fn listening() -> (Rig, BotId) {
    let mut rig = rig();
    let bot = rig.listener("trend", "A");
    rig.wait(SECOND * 5);
    (rig, bot)
}

fn event_in(item: &Item) -> OrderEvent {
    let ItemKind::Order(event) = &item.kind else { panic!("{item:?}") };
    OrderEvent::clone(event)
}

/// What a list of orders shows of the order whose last fill is this.
fn standing(fill: &Item) -> Item {
    let event = OrderEvent { is_fill: false, at: Timestamp::UNIX_EPOCH, ..event_in(fill) };
    item("A", ItemKind::Order(Arc::new(OrderEvent { key: "standing".into(), ..event })), "")
}

impl Rig {
    /// One more of an order for three trades now, which makes `total`.
    fn trades(&mut self, order: &str, total: u8) -> Item {
        let (key, at) = (format!("{order}{total}"), self.now().time);
        let event = OrderEvent {
            key: key.clone(),
            at,
            order_id: order.into(),
            is_fill: true,
            is_last: total == 3,
            traded: Some(Decimal::ONE),
            receipt: Some(Receipt { filled: Some(total.into()), ..Receipt::default() }),
            terms: Some(OrderTerms { side: Side::Buy, quantity: 3.into(), created: at }),
            ..OrderEvent::default()
        };
        self.wait(SECOND / 10);
        item("A", ItemKind::Order(Arc::new(event)), key)
    }

    fn trades_live(&mut self, order: &str, total: u8) {
        let fill = self.trades(order, total);
        self.publish(fill);
    }

    fn sends(&mut self, outcome: Option<Written>) {
        for news in [Written::Sent { age: Duration::ZERO, rests: false }].into_iter().chain(outcome)
        {
            self.handle(Event::Written("write".into(), news));
        }
    }
}

#[test]
fn later_fills_wait_for_one_that_is_known_of_and_never_pass_it() {
    for clue in ["its write", "a lost write", "its order's total", "the next fill's total"] {
        for is_listed_in_time in [true, false] {
            let (mut rig, bot) = listening();
            let hidden = rig.trades("a", 1);
            match clue {
                "its write" => rig.sends(Some(Written::Placed("a".into()))),
                "a lost write" => rig.sends(None),
                "its order's total" => rig.listed = Some(vec![standing(&hidden)]),
                _ => {}
            }
            rig.cut(SECOND);
            rig.wait(SECOND);
            let later = if clue == "the next fill's total" { ("a", 2) } else { ("b", 1) };
            rig.trades_live(later.0, later.1);
            rig.wait(SECOND * 4);
            assert_eq!(rig.read(bot), [""; 0], "{clue}");

            let mut expected = vec!["Dropped".to_owned()];
            if is_listed_in_time {
                rig.listed = Some(vec![hidden]);
                rig.handle(Event::Written("write".into(), Written::Placed("a".into())));
                expected = vec!["a1".to_owned(), format!("{}{}", later.0, later.1)];
            }
            rig.wait(SECOND * 60);
            assert_eq!(rig.read(bot), expected, "{clue}");
            assert_eq!(rig.feed.status("").counts.outages, 0);

            let next = rig.listener("next", "A");
            rig.trades_live("c", 1);
            assert_eq!(rig.read(next), ["c1"], "{clue}");
        }
    }
}

#[test]
fn a_hold_that_runs_out_in_a_gap_leaves_the_feed_down_and_its_bots_paused() {
    let (mut rig, bot) = listening();
    rig.listed = None;
    rig.cut(SECOND / 10);
    rig.wait(SECOND * 7);
    assert_eq!((rig.state(), rig.read(bot)), ("live".into(), vec![]));
    rig.cut(SECOND * 20);
    assert_eq!((rig.state(), rig.listeners()), ("down: unreachable".into(), "trend".into()));
    assert_eq!(rig.read(bot), ["unavailable: unreachable"]);
}

#[test]
fn a_write_that_placed_nothing_holds_nothing_up() {
    let (mut rig, bot) = listening();
    rig.sends(Some(Written::NotPlaced));
    rig.cut(SECOND);
    rig.wait(SECOND * 2);
    rig.trades_live("a", 1);
    assert_eq!(rig.read(bot), ["a1"]);
}

#[test]
fn another_daemons_write_counts_for_five_minutes_from_when_it_left() {
    for (age, told) in [(1, &["Dropped"][..]), (60, &["Dropped"]), (300, &[])] {
        let (mut rig, bot) = listening();
        rig.cut(SECOND);
        rig.wait(SECOND);
        let sent = Written::Sent { age: SECOND * age, rests: false };
        rig.handle(Event::Written("theirs".into(), sent));
        rig.wait(SECOND * 20);
        assert_eq!(rig.read(bot), told);
    }
}

#[test]
fn a_link_that_drops_a_fill_and_speaks_again_is_read_back_first() {
    for is_found_by_a_check in [false, true] {
        let (mut rig, bot) = listening();
        rig.wait(SECOND);
        rig.listed = Some(vec![rig.trades("a", 1)]);
        if is_found_by_a_check {
            rig.handle(Event::Suspected);
        } else {
            rig.sends(Some(Written::Placed("a".into())));
            rig.wait(SECOND * 3);
        }
        rig.trades_live("b", 1);
        assert_eq!(rig.read(bot), ["a1", "b1"]);
    }
}

#[test]
fn a_fill_that_turns_up_after_later_ones_closes_the_sockets_that_missed_it() {
    let (mut rig, bot) = listening();
    let hidden = rig.trades("a", 1);
    rig.cut(SECOND);
    rig.wait(SECOND * 3);
    let newcomer = rig.listener("newcomer", "A");
    rig.trades_live("b", 1);
    rig.listed = Some(vec![hidden]);
    rig.wait(SECOND * 60);
    assert_eq!(rig.read(bot), ["b1", "a1", "Dropped"]);
    assert_eq!(rig.read(newcomer), ["b1"]);
}

#[test]
fn what_is_listed_at_the_start_is_old_though_the_clock_is_behind() {
    let mut rig = rig();
    rig.elapsed = SECOND * 4;
    rig.listed = Some(vec![rig.trades("a", 1)]);
    rig.elapsed = Duration::ZERO;
    let bot = rig.listener("trend", "A");
    rig.wait(SECOND * 60);
    assert_eq!((rig.read(bot), rig.dials()), (vec![], 1));
}

#[test]
fn the_first_gap_after_the_clock_was_set_is_not_hidden() {
    let (mut rig, bot) = listening();
    // The steady clock stays where it is.
    (rig.start, rig.elapsed) = (rig.start + SECOND * 4, rig.elapsed - SECOND * 4);
    rig.trades_live("a", 1);
    rig.cut(SECOND);
    rig.wait(SECOND * 3);
    assert_eq!(rig.read(bot), ["a1", "Dropped"]);

    let bot = rig.listener("trend", "A");
    rig.wait(SECOND * 10);
    rig.listed = Some(vec![rig.trades("b", 1)]);
    rig.cut(SECOND);
    rig.wait(SECOND * 3);
    assert_eq!(rig.read(bot), ["b1"]);
}

#[test]
fn a_write_from_before_anybody_listened_holds_up_a_gap_and_nothing_else() {
    let (mut rig, bot) = listening();
    assert!(rig.effects.iter().any(|(_, effect)| *effect == Effect::RecallWrites));
    for news in [Written::Sent { age: SECOND * 30, rests: false }, Written::Placed("a".into())] {
        rig.handle(Event::Written("slow".into(), news));
    }
    rig.wait(SECOND * 3);
    rig.trades_live("b", 1);
    assert_eq!(rig.read(bot), ["b1"]);

    let hidden = rig.trades("a", 1);
    rig.cut(SECOND);
    rig.wait(SECOND * 3);
    rig.trades_live("c", 1);
    rig.listed = Some(vec![hidden]);
    rig.wait(SECOND * 2);
    assert_eq!(rig.read(bot), ["a1", "c1"]);
}

#[test]
fn an_open_link_that_has_lost_one_fill_may_have_lost_that_of_an_unknown_write() {
    let (mut rig, bot) = listening();
    rig.sends(None);
    let (hidden, listed) = (rig.trades("a", 1), rig.trades("b", 1));
    rig.listed = Some(vec![listed.clone()]);
    rig.trades_live("b", 2);
    rig.wait(SECOND * 3);
    assert_eq!(rig.read(bot), [""; 0]);

    rig.listed = Some(vec![hidden, listed]);
    rig.handle(Event::Written("write".into(), Written::Placed("a".into())));
    rig.wait(SECOND * 2);
    assert_eq!(rig.read(bot), ["a1", "b1", "b2"]);
}

#[test]
fn a_fill_that_is_read_back_waits_for_an_earlier_one_that_came_late() {
    let (mut rig, bot) = listening();
    let fills = [rig.trades("a", 1), rig.trades("b", 1)];
    let cancel = OrderEvent { key: "cancel".into(), at: rig.now().time, ..OrderEvent::default() };
    rig.listed = None;
    rig.cut(SECOND);
    rig.wait(SECOND * 2);
    rig.publish(item("A", ItemKind::Order(Arc::new(cancel)), "cancel"));
    rig.publish(fills[0].clone());
    rig.listed = Some(fills.to_vec());
    rig.wait(SECOND * 2);
    assert_eq!(rig.read(bot), ["cancel", "a1", "b1"]);
}

#[test]
fn a_bot_that_comes_during_a_hold_gets_nothing_from_before_it_came() {
    let (mut rig, bot) = listening();
    rig.listed = None;
    rig.cut(SECOND);
    rig.wait(SECOND * 2);
    rig.trades_live("a", 1);
    rig.wait(SECOND / 10);
    let late = rig.listener("late", "A");
    rig.trades_live("b", 1);
    rig.listed = Some(Vec::new());
    rig.wait(SECOND * 2);
    assert_eq!(
        (rig.read(bot), rig.read(late)),
        (vec!["a1".into(), "b1".into()], vec!["b1".into()])
    );
}

#[test]
fn a_late_word_of_an_order_on_a_slow_link_does_not_show_that_it_has_not_filled() {
    let (mut rig, bot) = listening();
    rig.sends(Some(Written::Placed("a".into())));
    rig.trades("a", 1);
    let listed = rig.trades("b", 1);
    rig.listed = Some(vec![listed]);
    rig.wait(SECOND * 3);
    rig.trades_live("c", 1);
    rig.wait(SECOND * 2);
    let new = OrderEvent { key: "new".into(), order_id: "a".into(), ..OrderEvent::default() };
    rig.publish(item("A", ItemKind::Order(Arc::new(new)), "new"));
    assert_eq!(rig.read(bot), [""; 0]);
}

#[test]
fn a_fill_that_is_read_back_waits_for_an_earlier_one_that_came_late_and_is_not_listed() {
    let (mut rig, bot) = listening();
    let [hidden, listed] = [rig.trades("a", 1), rig.trades("b", 1)];
    let cancel = OrderEvent { key: "cancel".into(), at: rig.now().time, ..OrderEvent::default() };
    rig.listed = None;
    rig.cut(SECOND);
    rig.wait(SECOND * 2);
    rig.publish(item("A", ItemKind::Order(Arc::new(cancel)), "cancel"));
    rig.publish(hidden);
    rig.listed = Some(vec![listed]);
    rig.wait(SECOND * 2);
    assert_eq!(rig.read(bot), ["cancel", "a1", "b1"]);
}

#[test]
fn a_bot_that_was_given_a_fill_from_before_it_came_gets_those_that_follow() {
    let (mut rig, _) = listening();
    let (late, lost) = (rig.trades("a", 1), rig.trades("a", 2));
    let newcomer = rig.listener("newcomer", "A");
    rig.publish(late);
    rig.listed = Some(vec![lost]);
    rig.trades_live("a", 3);
    rig.wait(SECOND * 10);
    assert_eq!(rig.read(newcomer), ["a1", "a2", "a3"]);
}
