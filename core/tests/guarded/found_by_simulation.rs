//! Cases in which the simulation found a bot worse off through mamori than direct.

use std::sync::Arc;
use std::time::Duration;

use mamori_core::Limit;
use mamori_core::store::MemoryStore;

use crate::rig::*;

fn bot() -> Caller {
    Caller::named("bot")
}

#[tokio::test(start_paused = true)]
async fn a_keyed_exit_under_a_fresh_client_id_is_no_conflict() {
    for (fate, outcome) in [(Fate::Slow(6, true), "Replayed 1"), (Fate::Hangs, "Answered 1")] {
        let rig = Rig::holding_ten(Sort::Careful, "").await;
        rig.next_write(fate);
        hang_up_after(1, rig.send_as(keyed("k"), with_id("a", sell(4)))).await;
        wait(6).await;
        assert_eq!(rig.send_as(keyed("k"), with_id("b", sell(4))).await, outcome);
        assert_eq!(rig.send_as(keyed("k"), with_id("c", sell(3))).await, "Conflict");
        assert_eq!(rig.held(), 6);
    }
}

#[tokio::test(start_paused = true)]
async fn a_sale_does_not_go_twice_when_a_later_buy_turns_out_to_have_filled() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.lose_every_try(bot(), sell(4)).await;
    wait(60).await;
    assert_eq!(rig.send_as(bot(), buy(2).limit(90)).await, "Answered 1");
    rig.at_broker().orders[0].status = OrderStatus::Filled;
    wait(3).await;

    // A search can list the sale before its own reply comes.
    rig.next_write(Fate::Slow(6, false));
    rig.send_as(bot(), sell(4)).await;
    wait(10).await;
    assert_eq!((rig.booked(), rig.held()), (2, 6));
}

#[tokio::test(start_paused = true)]
async fn eager_searches_leave_room_for_the_one_that_ends_a_hold() {
    let mut fake = Sort::Lax.fake();
    fake.capabilities.endpoints.find.allowance = "lists";
    fake.capabilities.limits = vec![Limit::new("lists", 10, Duration::from_secs(30))];
    fake.state.get_mut().held.insert("ACME".into(), 10.into());
    let rig = Rig::with("us", fake, "orders.listing_lag = '15s'").await;
    rig.next_write(Fate::NeverArrives);
    for _ in 0..3 {
        hang_up_after(4, rig.send_as(bot(), sell(4))).await;
    }
    assert_eq!(rig.send_as(bot(), sell(4)).await, "Answered 1");
    assert!(rig.received("find") <= 5, "{} searches", rig.received("find"));
}

#[tokio::test(start_paused = true)]
async fn a_buy_just_after_a_sale_is_still_the_days_entry() {
    let rig = Rig::holding_ten(Sort::Lax, "orders.once_per_day = true").await;
    assert_eq!(rig.send_as(bot(), sell(4)).await, "Answered 1");
    assert_eq!(rig.send_as(bot(), sell(6)).await, "Answered 2");
    wait(1).await;
    assert_eq!(rig.send_as(bot(), buy(4)).await, "Answered 3");
    wait(200).await;
    assert_eq!(rig.send_as(bot(), buy(5)).await, "OncePerDay");
    assert_eq!((&*rig.send_as(bot(), sell(4)).await, rig.held()), ("Answered 4", 0));
}

#[tokio::test(start_paused = true)]
async fn a_bot_whose_move_of_a_stop_timed_out_is_told_so_after_one_search() {
    let rig = Rig::holding_ten(Sort::Lax, "").await;
    let amendment = Intent { action: Action::Amend, ..Intent::cancel("1") };
    let timeout = Fault::maybe_accepted(Cause::Timeout, "the gateway gave up");
    let start = tokio::time::Instant::now();
    assert_eq!(rig.send_native(amendment, Err(timeout)).await, "Unknown");
    assert!(start.elapsed() < Duration::from_secs(1), "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_reworded_stop_that_is_found_before_its_reply_comes_is_placed_once() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.lose_every_try(bot(), sell(4).stop(90)).await;
    wait(3).await;
    rig.next_write(Fate::Slow(6, false));
    rig.send_as(bot(), sell(4).stop(89)).await;
    wait(10).await;
    assert_eq!(rig.booked(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_buy_just_after_a_sale_is_no_exit_while_nothing_stops_it() {
    let rig = Rig::holding_ten(Sort::Lax, "").await;
    assert_eq!(rig.send_as(bot(), sell(10)).await, "Answered 1");
    rig.next_write(Fate::Rejected);
    rig.send_as(bot(), buy(4)).await;
    assert_eq!(rig.notices(), [""; 0], "a rejected exit would be told");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_keeps_failing_does_not_wait_for_a_search_that_hangs() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.fail(&["find"], hang());
    let start = tokio::time::Instant::now();
    assert_eq!(rig.send_native(Intent::cancel("1"), Err(server_error())).await, "Unknown");
    assert!(start.elapsed() < Duration::from_secs(2), "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn an_exit_that_another_daemon_has_answered_is_not_replayed_from_old_news() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.stop();
    let store = std::sync::Arc::new(mamori_core::store::MemoryStore::shared());
    let (one, other) = (rig.daemon("one", store.clone()).await, rig.daemon("other", store).await);
    wait(1).await;
    // The other daemon last hears of the first sale while it is on its way.
    rig.next_write(Fate::Slow(3, true));
    let caller = bot();
    let meanwhile = async {
        wait(2).await;
        other.place(&Caller::named("neighbour"), sell(1)).await.unwrap();
    };
    let (first, ()) = tokio::join!(one.place(&caller, sell(4)), meanwhile);
    assert_eq!(told(first), "Answered 1");
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert_eq!((&*told(other.place(&caller, sell(4)).await), rig.held()), ("Answered 3", 1));
}

#[tokio::test(start_paused = true)]
async fn the_brokers_clock_is_read_again_once_ours_has_been_set() {
    let rig = Rig::new(Sort::Explicit, "").await;
    for (reads, order) in [(1, buy(1)), (2, buy(2))] {
        rig.next_write(Fate::Lost(0));
        rig.send(order).await;
        assert_eq!(rig.at_broker().times_told, reads);
        rig.context.clock.step(jiff::SignedDuration::from_mins(3));
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_that_is_found_while_its_second_try_hangs_is_answered_at_once() {
    let rig = Rig::holding_ten(Sort::Lax, "").await;
    rig.next_write(Fate::NotSent);
    rig.next_write(Fate::Slow(30, false));
    assert_eq!((&*rig.send_as(bot(), buy(1)).await, rig.booked()), ("Recovered 1", 1));
}

#[tokio::test(start_paused = true)]
async fn a_retry_whose_own_order_ends_short_is_not_sent_a_second_time() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.lose_every_try(bot(), sell(4)).await;
    rig.next_write(Fate::Slow(20, false));
    let ends_short = async {
        tokio::time::sleep(Duration::from_millis(1)).await;
        let order = &mut rig.at_broker().orders[0];
        order.status = OrderStatus::PartlyFilled;
        order.rest_ended = true;
    };
    let (told, ()) = tokio::join!(rig.send_as(bot(), sell(4)), ends_short);
    assert_eq!((&*told, rig.booked()), ("Answered 1", 1));
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_waits_for_its_slot_is_dropped_once_the_first_turns_up() {
    let mut fake = Sort::Explicit.fake();
    let allowance = fake.capabilities.endpoints.place.allowance;
    fake.capabilities.limits = vec![Limit::new(allowance, 1, Duration::from_secs(1))];
    let rig = Rig::with("fake", fake, "").await;
    rig.at_broker().held.insert("ACME".into(), 10.into());
    rig.positions(&bot()).await.unwrap();
    wait(5).await;
    rig.next_write(Fate::Lost(100));
    let turns_up = async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        rig.at_broker().hide_last(0);
    };
    let (told, ()) = tokio::join!(rig.send_as(bot(), sell(10).limit(200)), turns_up);
    assert_eq!((&*told, rig.received("place")), ("Recovered 1", 1));
}

#[tokio::test(start_paused = true)]
async fn a_close_is_not_taken_for_a_whole_one_because_an_earlier_one_was_counted_twice() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    assert_eq!(rig.send_as(bot(), sell(3)).await, "Answered 1");
    // Three were bought by hand, so the reading seems to lack the sale.
    rig.at_broker().held.insert("ACME".into(), 10.into());
    rig.positions(&bot()).await.unwrap();
    rig.next_write(Fate::Lost(30));
    rig.fail(&["positions"], server_error());
    assert_eq!((&*rig.send_as(bot(), sell(4)).await, rig.held()), ("Unknown", 6));
}

#[tokio::test(start_paused = true)]
async fn a_buy_that_may_be_an_entry_goes_without_the_journal_only_under_the_flag() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    // For all that mamori knows, this sale has filled and left a short.
    assert_eq!(rig.send_as(bot(), sell(15).limit(200)).await, "Answered 1");
    rig.memory.set_broken(true);
    rig.send_as(bot(), buy(4)).await;
    assert_eq!((rig.booked(), rig.held()), (1, 10));
}

#[tokio::test(start_paused = true)]
async fn a_retry_goes_under_the_id_of_the_latest_try_though_an_older_one_was_loaded_after_it() {
    let mut rig = Rig::holding_ten(Sort::Careful, "orders.listing_lag = '1s'").await;
    rig.lose_every_try(bot(), sell(4)).await;
    rig.memory.set_broken(true);
    rig.crash_and_restart().await;
    rig.next_write(Fate::Slow(30, true));
    hang_up_after(1, rig.send_as(bot(), sell(4))).await;
    rig.memory.set_broken(false);
    wait(15).await;
    rig.send_as(bot(), sell(4)).await;
    assert_eq!((rig.booked(), rig.held()), (1, 6));
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_timed_out_in_a_hold_is_not_taken_to_have_a_second_wish() {
    let mut rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '10s'").await;
    rig.broker.stop();
    rig.broker = rig.daemon("a", Arc::new(MemoryStore::shared())).await;
    wait(1).await;
    rig.next_write(Fate::NeverArrives);
    hang_up_after(1, rig.send_as(bot(), sell(4))).await;
    rig.next_write(Fate::Slow(5, true));
    // The first retry is sent as the hold ends, and its client leaves the connection open.
    let second_retry = async {
        wait(10).await;
        rig.send_as(bot(), sell(4)).await
    };
    let (_, told) = tokio::join!(rig.send_as(bot(), sell(4)), second_retry);
    assert_eq!((&*told, rig.held()), ("Replayed 1", 6));
}

#[tokio::test(start_paused = true)]
async fn a_lost_try_of_an_answered_wish_does_not_take_a_later_wishs_order() {
    let rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '60s'").await;
    rig.lose_every_try(bot(), sell(10).limit(90)).await;
    assert_eq!(rig.send_as(bot(), sell(10)).await, "Answered 1");
    rig.at_broker().held.insert("ACME".into(), 20.into());
    rig.positions(&bot()).await.unwrap();
    wait(20).await;
    rig.at_broker().market = Some(100);
    rig.next_write(Fate::Lost(0));
    assert_eq!(rig.send_as(bot(), sell(10).limit(90)).await, "Recovered 2");
}

#[tokio::test(start_paused = true)]
async fn the_hold_on_a_keyed_exit_ends_though_an_opposite_order_has_ended_its_debt() {
    let rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '5s'").await;
    rig.next_write(Fate::Hangs);
    hang_up_after(1, rig.send_as(keyed("k"), sell(4))).await;
    assert_eq!(rig.send(buy(1)).await, "Answered 1");
    let retry = tokio::time::timeout(Duration::from_secs(10), rig.send_as(keyed("k"), sell(4)));
    assert_eq!((retry.await.as_deref(), rig.held()), (Ok("Answered 2"), 7));
}

#[tokio::test(start_paused = true)]
async fn a_keyed_market_exit_that_once_hung_up_is_not_answered_with_a_resting_limit() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.next_write(Fate::Lost(20));
    hang_up_after(1, rig.send_as(keyed("a"), sell(4).limit(200))).await;
    hang_up_after(1, rig.send_as(keyed("b"), sell(4))).await;
    wait(30).await;
    assert_eq!((&*rig.send_as(keyed("b"), sell(4)).await, rig.held()), ("Answered 2", 6));
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_for_the_one_that_another_daemon_has_just_sent_after_a_hold() {
    let mut rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '10s'").await;
    let store = Arc::new(MemoryStore::shared());
    rig.broker.stop();
    rig.broker = rig.daemon("a", store.clone()).await;
    let other = rig.daemon("b", store).await;
    wait(1).await;
    rig.next_write(Fate::NeverArrives);
    hang_up_after(1, rig.send_as(bot(), sell(4))).await;
    rig.next_write(Fate::Slow(5, true));
    let second_retry = async {
        wait(10).await;
        other.place(&bot(), sell(4)).await
    };
    let _ = tokio::join!(rig.send_as(bot(), sell(4)), second_retry);
    assert_eq!((rig.booked(), rig.held()), (1, 6));
}
