//! Order events come once, and in order.

use mamori_model::stream::OrderEvent;

use super::*;

fn listening() -> (Rig, BotId) {
    let mut rig = Rig::new(rules(Carries::Orders));
    let bot = rig.listener("trend", "A");
    rig.wait(SECOND * 5);
    (rig, bot)
}

impl Rig {
    /// An event that happens now, as the stream would send it. REST shows it from now on.
    fn happens(&mut self, key: &str) -> Item {
        let (at, order_id) = (self.now().time, format!("order of {key}"));
        let event = OrderEvent { key: key.into(), at, order_id, ..OrderEvent::default() };
        let kind = ItemKind::Order(Arc::new(event));
        // The lists come newest first.
        self.listed
            .iter_mut()
            .for_each(|it| it.insert(0, item("A", kind.clone(), format!("({key})"))));
        self.wait(SECOND / 10);
        item("A", kind, key)
    }

    fn happens_live(&mut self, key: &str) {
        let item = self.happens(key);
        self.publish(item);
    }
}

#[test]
fn what_a_gap_lost_comes_before_what_followed_it() {
    let (mut rig, bot) = listening();
    rig.happens_live("a");
    rig.happens("b");
    rig.happens("c");
    rig.cut(SECOND * 3);
    rig.wait(SECOND);
    rig.happens_live("d");
    let delayed = rig.happens("e");
    assert_eq!(rig.read(bot), ["a"]);

    rig.wait(SECOND);
    rig.publish(delayed);
    rig.wait(SECOND * 120);
    assert_eq!(rig.read(bot), ["(b)", "(c)", "d", "(e)"]);
    let announced = rig.effects.iter().filter(|(_, it)| matches!(it, Effect::Announce(_)));
    assert_eq!((announced.count(), rig.feed.status("").counts.silent_links), (5, 0));
}

#[test]
fn a_fill_that_is_listed_late_is_found_by_the_second_read() {
    let (mut rig, bot) = listening();
    rig.happens("a");
    let late = rig.listed.replace(Vec::new());
    rig.cut(SECOND);
    rig.wait(SECOND * 3);
    rig.listed = late;
    rig.wait(SECOND * 10);
    assert_eq!(rig.read(bot), ["(a)"]);
    assert_eq!(rig.feed.status("").counts.silent_links, 0);
}

#[test]
fn a_fill_that_is_listed_minutes_late_still_comes_and_costs_no_link() {
    let (mut rig, bot) = listening();
    let filled = rig.now().time;
    rig.happens("a");
    let late = rig.listed.replace(Vec::new());
    rig.cut(SECOND);
    rig.wait(SECOND * 200);
    rig.listed = late;
    rig.wait(SECOND * 40);
    let reaches_it =
        |(_, it): &(_, Effect)| matches!(it, Effect::ReadBack(_, since, _) if *since <= filled);
    let mut reads = rig.effects.iter().filter(|(_, it)| matches!(it, Effect::ReadBack(..)));
    assert!(reads.all(reaches_it));
    assert_eq!(rig.read(bot), ["(a)"]);
    assert_eq!(rig.feed.status("").counts.silent_links, 0);
}

#[test]
fn a_bot_is_not_told_of_what_happened_before_it_came() {
    let mut rig = Rig::new(rules(Carries::Orders));
    rig.happens("before anyone");
    let early = rig.listener("early", "A");
    rig.happens("a");
    let late = rig.listener("late", "A");
    rig.wait(SECOND * 60);
    assert_eq!([rig.read(early).concat(), rig.read(late).concat()], ["(a)", ""]);
    let asks_after = |(_, effect): &(_, Effect)| matches!(effect, Effect::ReadBack(.., working) if working == &["order of before anyone"]);
    assert!(rig.effects.iter().any(asks_after), "an older order may yet be cancelled in a gap");
}

#[test]
fn a_suspected_link_is_replaced_only_if_the_event_does_not_come() {
    let (mut rig, bot) = listening();
    let on_its_way = rig.happens("a");
    rig.handle(Event::Suspected);
    rig.wait(SECOND);
    rig.publish(on_its_way);
    rig.wait(SECOND * 5);
    assert_eq!((rig.read(bot).concat(), rig.dials()), ("a".into(), 1));

    rig.happens("b");
    rig.handle(Event::Suspected);
    rig.wait(SECOND * 3);
    assert_eq!((rig.read(bot).concat(), rig.dials()), ("(b)".into(), 2));
}

#[test]
fn a_gap_that_cannot_be_read_back_is_not_hidden_from_the_bots() {
    let (mut rig, bot) = listening();
    rig.listed = None;
    rig.cut(SECOND);
    rig.wait(SECOND);
    rig.happens_live("a");
    rig.wait(SECOND * 8);
    assert_eq!(rig.read(bot), ["Dropped"]);
    assert_eq!(rig.state(), "live");
    assert!(rig.effects.iter().any(|(_, it)| matches!(it, Effect::Announce(_))));
}

#[test]
fn a_frozen_feed_of_orders_recovers_though_no_order_is_placed() {
    let (mut rig, bot) = listening();
    for key in ["a", "b"] {
        rig.happens(key);
        rig.wait(SECOND * 40);
    }
    assert_eq!(rig.read(bot), ["(a)", "(b)", "unavailable: stale-data"]);
    assert_eq!(rig.state(), "down: stale-data");
    rig.wait(SECOND * 30);
    assert_eq!(rig.state(), "live");
}

#[test]
fn two_live_events_with_one_key_both_come() {
    let (mut rig, bot) = listening();
    rig.happens_live("a");
    rig.happens_live("a");
    assert_eq!(rig.read(bot), ["a", "a"]);
}
