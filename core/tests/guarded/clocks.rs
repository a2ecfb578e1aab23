//! Lost orders on a machine whose clock is wrong, or is set.

use jiff::SignedDuration;

use crate::rig::*;

const ERRORS: [SignedDuration; 2] = [SignedDuration::from_mins(8), SignedDuration::from_mins(-8)];

/// The broker keeps true time, and its orders have no client id.
async fn with_clock_off_by(error: SignedDuration) -> Rig {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.at_broker().clock = Some(Clock::starting_at(rig.context.clock.now()));
    rig.context.clock.step(error);
    rig
}

#[tokio::test(start_paused = true)]
async fn the_search_goes_by_the_brokers_clock() {
    for error in ERRORS {
        let rig = with_clock_off_by(error).await;
        rig.next_write(Fate::Lost(0));
        assert_eq!(rig.send(sell(1)).await, "Recovered 1", "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_is_put_right_during_the_search_hides_nothing() {
    for error in ERRORS {
        let mut rig = with_clock_off_by(error).await;
        rig.fail(&["find"], server_error());
        rig.next_write(Fate::Lost(0));
        assert_eq!(rig.send(buy(1)).await, "Unknown");
        rig.context.clock.step(-error);
        wait(10).await;
        rig.crash_and_restart().await;
        rig.mend();
        assert_eq!((rig.send(buy(1)).await, rig.booked()), ("Replayed 1".into(), 1), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn whatever_our_clock_says_an_earlier_order_is_not_taken_for_the_lost_one() {
    for error in ERRORS.into_iter().chain([SignedDuration::ZERO]) {
        let rig = with_clock_off_by(error).await;
        rig.at_broker().book(&buy(1), None, 0);
        wait(10).await;
        rig.next_write(Fate::NeverArrives);
        assert_eq!(rig.send(buy(1)).await, "Unknown", "{error}");
        wait(130).await;
        assert_eq!(rig.notices(), ["OrderUnknown", "Lapsed"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_from_before_the_clock_was_set_back_overtakes_no_later_one() {
    let rig = Rig::holding_ten(Sort::Lax, "").await;
    rig.next_write(Fate::Lost(60));
    assert_eq!(rig.send(buy(1).limit(90)).await, "Unknown");
    rig.context.clock.step(SignedDuration::from_mins(-8));
    rig.next_write(Fate::Lost(10));
    let stop = sell(10).stop(90);
    assert_eq!(rig.send(stop.clone()).await, "Unknown");
    wait(60).await;
    assert_eq!((rig.send(stop).await, rig.booked()), ("Replayed 2".into(), 2));
}

#[tokio::test(start_paused = true)]
async fn a_clock_set_back_holds_neither_an_alert_nor_entries_for_longer() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.next_write(Fate::Lost(2));
    hang_up_after(1, rig.send(buy(1))).await;
    wait(5).await;
    rig.fail(&["find"], server_error());
    rig.next_write(Fate::NeverArrives);
    hang_up_after(1, rig.send(sell(1))).await;
    rig.context.clock.step(SignedDuration::from_hours(-9));
    wait(10).await;
    assert_eq!(rig.notices(), ["OrderUnknown"]);

    wait(270).await;
    assert!(rig.unresolved().iter().any(|order| !order.exit && order.is_unsettled()));
    wait(25).await;
    assert_eq!(rig.send_as(Caller::named("other"), buy(2)).await, "Answered 2");
}

#[tokio::test(start_paused = true)]
async fn a_clock_set_back_does_not_hold_the_repeat_of_an_exit_past_two_minutes() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.fail(&["find"], server_error());
    rig.next_write(Fate::NeverArrives);
    assert_eq!(rig.send(sell(1)).await, "Unknown");
    rig.context.clock.step(SignedDuration::from_hours(-9));
    wait(113).await;
    assert_eq!(rig.send(sell(1)).await, "Answered 1");
}

#[tokio::test(start_paused = true)]
async fn an_exit_whose_reply_hangs_across_a_sleep_is_found_before_its_repeat_may_go() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.next_write(Fate::Slow(59, false));
    hang_up_after(1, rig.send(sell(1))).await;
    rig.context.clock.step(SignedDuration::from_secs(90));
    wait(5).await;
    assert_eq!((rig.send(sell(1)).await, rig.held()), ("Replayed 1".into(), 9));
}

#[tokio::test(start_paused = true)]
async fn the_brokers_clock_is_read_now_and_then_and_only_for_an_order_with_no_id() {
    for (sort, reads) in [(Sort::Explicit, 7..=9), (Sort::Lax, 0..=0)] {
        let rig = Rig::new(sort, "").await;
        rig.next_write(Fate::NeverArrives);
        rig.send(buy(1)).await;
        wait(600).await;
        assert!(reads.contains(&rig.at_broker().times_told), "{sort:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_goes_wrong_during_the_search_hides_nothing() {
    for error in ERRORS {
        let rig = Rig::new(Sort::Explicit, "").await;
        rig.fail(&["find"], server_error());
        let truth = Clock::starting_at(rig.context.clock.now());
        rig.next_write(Fate::Lost(0));
        assert_eq!(rig.send_as(keyed("k"), buy(1)).await, "Unknown");
        rig.context.clock.step(error);
        wait(20).await;
        rig.at_broker().clock = Some(truth);
        rig.mend();
        assert_eq!(rig.send_as(keyed("k"), buy(1)).await, "Replayed 1", "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_is_not_called_anothers_by_a_clock_that_could_not_be_checked() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.at_broker().clock = Some(Clock::starting_at(rig.context.clock.now()));
    rig.context.clock.step(SignedDuration::from_secs(30));
    rig.fail(&["time"], server_error());
    rig.next_write(Fate::Lost(0));
    assert_eq!(rig.send(with_id("a", sell(4))).await, "Unknown");
    rig.mend();
    wait(20).await;
    assert_eq!((&*rig.send(with_id("b", sell(4))).await, rig.held()), ("Replayed 1", 6));
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_could_not_be_checked_is_tried_again_before_a_hold_ends() {
    let rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '5s'").await;
    rig.at_broker().clock = Some(Clock::starting_at(rig.context.clock.now()));
    rig.context.clock.step(SignedDuration::from_secs(30));
    rig.fail(&["time"], server_error());
    rig.next_write(Fate::Lost(0));
    hang_up_after(1, rig.send(sell(4))).await;
    rig.mend();
    assert_eq!((&*rig.send(sell(4)).await, rig.held()), ("Replayed 1", 6));
}

#[tokio::test(start_paused = true)]
async fn an_unknown_order_that_is_found_stays_listed_though_the_clock_was_set_back() {
    let mut rig = Rig::new(Sort::Careful, "").await;
    rig.next_write(Fate::Lost(40));
    assert_eq!(rig.send(buy(4)).await, "Unknown");
    wait(25).await;
    rig.context.clock.step(SignedDuration::from_secs(-25));
    rig.crash_and_restart().await;
    wait(15).await;
    assert_eq!(rig.notices(), ["OrderUnknown", "Found"]);
    assert!(!rig.attention().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_earlier_sale_that_a_fast_clock_dated_does_not_make_up_for_a_failed_exit() {
    for error in [SignedDuration::from_secs(20), SignedDuration::from_mins(8)] {
        let mut rig = Rig::holding_ten(Sort::Explicit, "").await;
        rig.context.clock.step(error);
        wait(10).await;
        assert_eq!(rig.send(sell(4)).await, "Answered 1");
        rig.context.clock.step(-error);
        wait(10).await;
        rig.next_write(Fate::Rejected);
        assert_eq!(rig.send(sell(4)).await, "Rejected");
        wait(30).await;
        rig.crash_and_restart().await;
        wait(10).await;
        assert_eq!(rig.status().open_exits.len(), 1, "{error}");
    }
}

/// The broker refuses a repeated client id, and keeps true time.
async fn careful_with_a_clock() -> Rig {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.at_broker().clock = Some(Clock::starting_at(rig.context.clock.now()));
    rig
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_is_set_while_the_brokers_is_read_does_not_make_an_order_anothers() {
    let rig = careful_with_a_clock().await;
    rig.at_broker().tells_time_in = 1;
    rig.next_write(Fate::Lost(0));
    let is_set = async {
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        rig.context.clock.step(SignedDuration::from_mins(-5));
    };
    let (told, ()) = tokio::join!(rig.send(with_id("a", sell(4))), is_set);
    assert_eq!((&*told, rig.held()), ("Recovered 1", 6));
}

#[tokio::test(start_paused = true)]
async fn nor_does_one_that_was_set_back_by_as_long_as_mamori_was_down() {
    let mut rig = careful_with_a_clock().await;
    rig.next_write(Fate::Slow(50, false));
    let crash = async {
        wait(1).await;
        rig.stop();
    };
    tokio::join!(
        tokio::time::timeout(std::time::Duration::from_secs(12), rig.send(with_id("a", buy(4)))),
        crash
    )
    .0
    .ok();
    wait(11).await;
    let lead = rig.at_broker().orders[0].at.elapsed();
    rig.context.clock.step(-SignedDuration::try_from(lead).unwrap());
    rig.crash_and_restart().await;
    wait(5).await;
    assert_eq!((&*rig.send(with_id("b", buy(4))).await, rig.held()), ("Replayed 1", 14));
}
