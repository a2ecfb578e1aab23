//! Exits after an unknown exit.

use crate::desk::*;

#[tokio::test(start_paused = true)]
async fn a_repeat_is_sent_when_the_broker_would_refuse_a_double() {
    for (fate, outcome) in [(Fate::NeverArrives, "Replayed 1"), (Fate::Lost(30), "Unknown")] {
        let desk = Desk::holding_ten(Sort::Careful, "").await;
        desk.next_write(fate);
        assert_eq!([desk.send(sell(4)).await, desk.send(sell(4)).await], ["Unknown", outcome]);
        assert_eq!((desk.received("place"), desk.held()), (2, 6));
    }
}

#[tokio::test(start_paused = true)]
async fn any_other_repeat_waits_for_the_search_two_minutes_at_most() {
    for sort in [Sort::Explicit, Sort::Lax] {
        let desk = Desk::holding_ten(sort, "").await;
        desk.next_write(Fate::NeverArrives);
        desk.fail(&["find"], server_error());
        assert_eq!(desk.send(sell(4)).await, "Unknown");
        wait(100).await;
        assert_eq!((desk.send(sell(4)).await.as_str(), desk.received("place")), ("Unknown", 1));
        wait(5).await;
        assert_eq!((desk.send(sell(4)).await.as_str(), desk.held()), ("Answered 1", 6));
    }
}

#[tokio::test(start_paused = true)]
async fn a_different_exit_goes_unless_it_could_cross_zero() {
    for (sort, too_much) in
        [(Sort::Careful, "Rejected"), (Sort::Explicit, "Rejected"), (Sort::Lax, "CouldOverclose")]
    {
        let desk = Desk::holding_ten(sort, "").await;
        desk.next_write(Fate::Lost(60));
        assert_eq!(desk.send(sell(4)).await, "Unknown");
        // The positions lag, and so cannot be relied on to show the first.
        desk.fail(&["positions"], server_error());
        assert_eq!([desk.send(sell(7)).await, desk.send(sell(6)).await], [too_much, "Answered 2"]);
        assert_eq!((desk.held(), desk.notices()[1].as_str()), (0, "ExitFailed"));
    }
}

#[tokio::test(start_paused = true)]
async fn several_exits_after_an_unknown_one_cannot_cross_zero_together() {
    let desk = Desk::holding_ten(Sort::Lax, "").await;
    desk.next_write(Fate::Lost(60));
    assert_eq!(desk.send(sell(4)).await, "Unknown");
    desk.fail(&["positions"], server_error());
    assert_eq!(
        [desk.send(sell(6)).await, desk.send(sell(5)).await],
        ["Answered 2", "CouldOverclose"]
    );
    assert_eq!(desk.held(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_is_always_forwarded() {
    let desk = Desk::new(Sort::Careful, "").await;
    assert_eq!(desk.send(buy(1).limit(90)).await, "Answered 1");
    desk.fail(&["cancel"], server_error());
    for _ in 0..7 {
        assert_eq!(told(desk.cancel(&keyed("k"), "1").await), "Unknown");
    }
    assert_eq!(desk.received("cancel"), 7);
}

#[tokio::test(start_paused = true)]
async fn an_exit_that_is_sent_again_after_an_opposite_order_goes_once() {
    for fate in [None, Some(Fate::Lost(0)), Some(Fate::Slow(3, false))] {
        let desk = Desk::holding_ten(Sort::Careful, "").await;
        desk.next_write(Fate::NeverArrives);
        assert_eq!([desk.send(sell(4)).await, desk.send(buy(1)).await], ["Unknown", "Answered 1"]);
        desk.at_broker().fates.extend(fate);
        assert_eq!((desk.send(sell(4)).await.as_str(), desk.held()), ("Replayed 2", 7));
    }
}

#[tokio::test(start_paused = true)]
async fn an_exit_that_arrived_before_an_opposite_order_is_not_replayed_by_sending_it_again() {
    let desk = Desk::holding_ten(Sort::Careful, "").await;
    desk.next_write(Fate::Lost(10));
    assert_eq!([desk.send(sell(4)).await, desk.send(buy(4)).await], ["Unknown", "Answered 2"]);
    assert_eq!((desk.send(sell(4)).await.as_str(), desk.held()), ("Answered 3", 6));
}

#[tokio::test(start_paused = true)]
async fn a_trail_of_stops_does_not_make_a_buy_look_like_an_exit() {
    let desk = Desk::holding_ten(Sort::Lax, "").await;
    for number in 1..=9 {
        assert_eq!(desk.send(sell(10).stop(80 + number)).await, format!("Answered {number}"));
        wait(10).await;
        desk.cancel(ANYONE, &number.to_string()).await.unwrap();
    }
    desk.halt("test").await.unwrap();
    assert_eq!((desk.send(buy(10)).await.as_str(), desk.booked()), ("SafeState", 9));
}

#[tokio::test(start_paused = true)]
async fn an_exit_sent_before_positions_were_known_holds_its_repeat_no_longer_than_any() {
    for (order, outcome) in [(sell(4), "Answered 1"), (buy(4), "Unknown")] {
        let desk = Desk::holding_ten(Sort::Lax, NO_PROBES).await;
        desk.next_write(Fate::NeverArrives);
        desk.fail(&["find"], server_error());
        assert_eq!(desk.send(order.clone()).await, "Unknown");
        wait(115).await;
        assert_eq!(desk.send(order).await, outcome);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_stop_is_not_given_an_order_that_could_be_another_lost_stops() {
    for (triggers_listed, notices) in [(true, &["Found", "Lapsed"][..]), (false, &[])] {
        let desk = Desk::holding_ten(Sort::Explicit, "").await;
        desk.at_broker().hides_triggers = !triggers_listed;
        desk.next_write(Fate::NeverArrives);
        desk.next_write(Fate::Lost(10));
        assert_eq!(
            [desk.send(sell(4).stop(90)).await, desk.send(sell(4).stop(80)).await],
            ["Unknown"; 2]
        );
        assert_eq!(desk.notices(), ["OrderUnknown"; 2]);
        wait(600).await;
        assert_eq!(desk.notices(), notices);
    }
}

#[tokio::test(start_paused = true)]
async fn an_exit_that_is_sent_again_is_searched_for_afresh() {
    let desk = Desk::holding_ten(Sort::Careful, "").await;
    desk.next_write(Fate::NeverArrives);
    assert_eq!(desk.send(sell(4)).await, "Unknown");
    wait(108).await;
    desk.next_write(Fate::Lost(60));
    assert_eq!(desk.send(sell(4)).await, "Unknown");
    wait(120).await;
    assert_eq!(desk.notices(), ["OrderUnknown", "Found"]);
}

#[tokio::test(start_paused = true)]
async fn an_opposite_order_during_a_resend_does_not_send_it_a_third_time() {
    let desk = Desk::holding_ten(Sort::Careful, "").await;
    desk.next_write(Fate::NeverArrives);
    assert_eq!(desk.send(sell(4)).await, "Unknown");
    desk.next_write(Fate::Slow(3, true));
    let meanwhile = async {
        wait(1).await;
        desk.send(buy(1)).await
    };
    let outcomes = tokio::join!(desk.send(sell(4)), meanwhile);
    assert_eq!((outcomes, desk.held()), (("Replayed 1".into(), "Answered 2".into()), 7));
}

#[tokio::test(start_paused = true)]
async fn a_key_stays_with_the_order_that_landed_when_the_clock_was_set_back() {
    let desk = Desk::holding_ten(Sort::Explicit, "").await;
    desk.next_write(Fate::NeverArrives);
    assert_eq!(desk.send_as(keyed("k"), sell(4)).await, "Unknown");
    wait(130).await;
    desk.context.clock.step(jiff::SignedDuration::from_mins(-10));
    for outcome in ["Answered 1", "Replayed 1"] {
        assert_eq!(desk.send_as(keyed("k"), sell(4)).await, outcome);
    }
}
