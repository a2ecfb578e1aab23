use mamori_model::{Effect, OrderRequest, Side, StopCover};

use super::*;

const LAG: Duration = Duration::from_secs(10);
const REST: Duration = Duration::from_secs(5);

fn at(second: u64) -> Moment {
    let wall = Timestamp::from_second(second as i64).unwrap();
    Moment { tick: Tick::default() + Duration::from_secs(second), wall }
}

fn position(quantity: i32) -> Position {
    Position { symbol: "X".into(), quantity: quantity.into(), ..Position::default() }
}

fn stop(quantity: i32) -> Stop {
    Stop {
        order_id: Some("1".into()),
        symbol: "X".into(),
        account: None,
        side: Side::Sell,
        quantity: Some(quantity.into()),
        trigger: Some(90.into()),
        certain: true,
    }
}

fn suspected(quantity: i32) -> Stop {
    Stop { certain: false, ..stop(quantity) }
}

fn read(known: &mut LastKnown, second: u64, held: &[Position], stops: Option<Vec<Stop>>) {
    known.on_positions(held, &Coverage::All, at(second));
    let held = known.begin_stops();
    known.on_stops(held, stops, at(second));
}

fn knowing(held: &[Position], stops: Vec<Stop>) -> LastKnown {
    let mut known = LastKnown::new(LAG);
    read(&mut known, 0, held, Some(stops));
    known
}

fn covers(known: &LastKnown) -> Vec<StopCover> {
    known.view().unwrap().positions.iter().map(|holding| holding.stop).collect()
}

fn stop_order() -> Intent {
    Intent::of(&OrderRequest::market(Effect::Close, Side::Sell, "X", 10).stop(90))
}

#[test]
fn a_position_is_covered_only_by_what_is_surely_its_stop() {
    for (stops, cover) in [
        (vec![], StopCover::None),
        (vec![stop(10)], StopCover::Covered),
        (vec![stop(4), stop(6)], StopCover::Covered),
        (vec![stop(4)], StopCover::Partial),
        (vec![stop(4), suspected(2)], StopCover::Partial),
        (vec![stop(4), suspected(6)], StopCover::Unknown),
        (vec![suspected(1)], StopCover::Unknown),
        (vec![Stop { quantity: None, ..stop(10) }], StopCover::Unknown),
        (vec![Stop { side: Side::Buy, ..stop(10) }], StopCover::None),
        (vec![Stop { symbol: "Y".into(), ..stop(10) }], StopCover::None),
    ] {
        let known = knowing(&[position(7), position(3)], stops.clone());
        assert_eq!(covers(&known), [cover], "{stops:?}");
    }
}

#[test]
fn sides_and_sub_accounts_are_kept_apart() {
    let hedged = knowing(&[position(10), position(-10)], vec![stop(10)]);
    assert_eq!(covers(&hedged), [StopCover::None, StopCover::Covered]);

    let held = ["a", "b"].map(|name| Position { account: Some(name.into()), ..position(10) });
    let named = Stop { account: Some("a".into()), ..stop(10) };
    assert_eq!(covers(&knowing(&held, vec![named])), [StopCover::None, StopCover::Covered]);
    assert_eq!(covers(&knowing(&held, vec![stop(10)])), [StopCover::Unknown; 2]);
}

#[test]
fn nothing_is_known_until_the_whole_list_has_been_read() {
    let mut known = LastKnown::new(LAG);
    known.on_positions(&[position(10)], &Coverage::Symbol("X".into()), at(0));
    assert_eq!(known.view(), None);
    read(&mut known, 1, &[position(10)], None);
    assert_eq!(covers(&known), [StopCover::Unknown]);
}

#[test]
fn a_list_of_stops_outlives_one_failed_read_under_its_own_time() {
    let mut known = knowing(&[position(10)], vec![stop(10)]);
    read(&mut known, 60, &[position(10)], None);
    assert_eq!((covers(&known), known.view().unwrap().at), (vec![StopCover::Covered], at(0).wall));
    read(&mut known, 120, &[position(10)], None);
    assert_eq!(covers(&known), [StopCover::Unknown]);
}

#[test]
fn a_bots_read_that_shows_a_change_makes_the_stop_unknown_until_it_is_read() {
    let mut known = knowing(&[position(10)], vec![stop(10)]);
    known.on_positions(&[position(10)], &Coverage::Listed, at(5));
    assert_eq!(known.next_wake(), None);
    known.on_positions(&[position(20)], &Coverage::Listed, at(6));
    assert_eq!(covers(&known), [StopCover::Unknown]);
    assert_eq!(known.begin_refresh(at(6).tick, REST), Some(Refresh::Stops));
}

#[test]
fn a_stop_that_the_list_may_not_show_yet_is_never_called_missing() {
    let mut known = knowing(&[position(10)], vec![]);
    known.on_write(at(1).tick, &stop_order(), Some("1"));
    assert!(known.view().unwrap().orders_since);
    read(&mut known, 3, &[position(10)], Some(vec![]));
    assert_eq!(covers(&known), [StopCover::Unknown]);
    read(&mut known, 11, &[position(10)], Some(vec![]));
    assert_eq!(covers(&known), [StopCover::None]);
}

#[test]
fn an_order_that_went_out_as_a_stop_is_one_until_it_is_cancelled() {
    let mut known = knowing(&[position(10)], vec![]);
    known.on_write(at(1).tick, &stop_order(), Some("1"));
    read(&mut known, 60, &[position(10)], Some(vec![suspected(10)]));
    assert_eq!(covers(&known), [StopCover::Covered]);
    known.on_write(at(61).tick, &Intent::cancel("1"), None);
    assert_eq!(covers(&known), [StopCover::Unknown]);
}

#[test]
fn an_order_a_second_costs_one_refresh_for_each_rest_and_one_after_the_lag() {
    let mut known = knowing(&[], vec![]);
    let mut refreshes = Vec::new();
    for second in 1..100 {
        if second <= 12 {
            known.on_write(at(second).tick, &stop_order(), None);
        }
        refreshes.extend(known.begin_refresh(at(second).tick, REST).map(|_| second));
    }
    assert_eq!(refreshes, [3, 8, 13, 22]);
}

#[test]
fn a_stop_is_lost_once_and_only_if_nothing_else_explains_it() {
    let naming = |action, id: &str| Intent { action, targets: vec![id.into()], ..stop_order() };
    let other = Stop { order_id: Some("2".into()), ..stop(10) };
    for (seen, write, left, stops, lost) in [
        (stop(10), None, 10, Some(vec![]), 1),
        (stop(10), Some(naming(Action::Cancel, "7")), 10, Some(vec![]), 1),
        (stop(10), Some(naming(Action::Cancel, "1")), 10, Some(vec![]), 0),
        (stop(10), Some(naming(Action::Amend, "1")), 10, Some(vec![]), 0),
        (stop(4), None, 6, Some(vec![]), 0),
        (stop(10), None, 9, Some(vec![]), 1),
        (stop(4), None, 7, Some(vec![]), 1),
        (stop(10), None, 0, Some(vec![]), 0),
        (stop(10), None, 10, Some(vec![other]), 0),
        (stop(10), None, 10, None, 0),
        (suspected(10), None, 10, Some(vec![]), 0),
    ] {
        let mut known = knowing(&[position(10)], vec![seen]);
        assert_eq!(known.take_lost_stops(), []);
        write.iter().for_each(|write| known.on_write(at(30).tick, write, None));
        // The positions trail a fill.
        read(&mut known, 60, &[position(10)], Some(vec![]));
        assert_eq!(known.take_lost_stops(), []);
        for (second, lost) in [(120, lost), (180, 0)] {
            read(&mut known, second, &[position(left)], stops.clone());
            assert_eq!(known.take_lost_stops().len(), lost, "{write:?} {left} {stops:?}");
        }
    }
}

#[test]
fn the_fill_of_one_stop_does_not_explain_the_loss_of_another() {
    let other = Stop { order_id: Some("2".into()), ..stop(5) };
    let mut known = knowing(&[position(10)], vec![stop(5), other]);
    assert_eq!(known.take_lost_stops(), []);
    for (second, lost) in [(60, 0), (120, 1), (180, 0)] {
        read(&mut known, second, &[position(5)], Some(vec![]));
        assert_eq!(known.take_lost_stops().len(), lost);
    }
}
