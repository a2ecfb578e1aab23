//! Positions and lists that trail the broker's books, or that can be read in two ways.

use std::sync::Arc;

use jiff::SignedDuration;
use mamori_core::store::MemoryStore;

use crate::rig::*;

fn bot() -> Caller {
    Caller::named("bot")
}

fn set_held(rig: &Rig, quantity: i32) {
    rig.at_broker().held.insert("ACME".into(), quantity.into());
}

#[tokio::test(start_paused = true)]
async fn a_sale_that_was_turned_down_does_not_explain_away_a_buy_that_is_not_shown_yet() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.next_write(Fate::Unlisted(None));
    rig.send_as(bot(), sell(10)).await;
    assert_eq!(rig.send_as(bot(), buy(10).limit(200)).await, "Answered 1");
    rig.positions(&bot()).await.unwrap();
    rig.at_broker().orders[0].status = OrderStatus::Filled;
    set_held(&rig, 20);
    rig.fail(&["positions"], server_error());
    rig.next_write(Fate::Lost(30));
    assert_eq!((&*rig.send_as(bot(), sell(10)).await, rig.held()), ("Unknown", 10));
}

#[tokio::test(start_paused = true)]
async fn an_order_that_two_tries_have_been_given_counts_once() {
    let rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '1s'").await;
    rig.next_write(Fate::Slow(10, true));
    hang_up_after(1, rig.send_as(bot(), sell(2))).await;
    rig.next_write(Fate::Hangs);
    hang_up_after(4, rig.send_as(bot(), sell(2))).await;
    // The search for the second try sees the order just before the first one's reply names it.
    rig.at_broker().hide_last(0);
    wait(6).await;
    rig.fail(&["positions"], server_error());
    rig.next_write(Fate::Lost(30));
    assert_eq!((&*rig.send_as(bot(), sell(4)).await, rig.held()), ("Unknown", 4));
}

#[tokio::test(start_paused = true)]
async fn a_position_that_was_read_while_a_close_was_lost_leaves_the_next_one_a_whole_close() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.next_write(Fate::Slow(2, true));
    let stale_read = async {
        wait(1).await;
        set_held(&rig, 10);
        rig.positions(&bot()).await.unwrap();
        set_held(&rig, 0);
    };
    assert_eq!(tokio::join!(rig.send_as(bot(), sell(10)), stale_read).0, "Answered 1");
    assert_eq!(rig.send_as(bot(), buy(10)).await, "Answered 2");
    rig.next_write(Fate::NeverArrives);
    assert_eq!((&*rig.send_as(bot(), sell(10)).await, rig.held()), ("Answered 3", 0));
}

#[tokio::test(start_paused = true)]
async fn a_lost_sale_that_was_taken_for_an_entry_stops_its_retry_no_longer_than_an_exit_would() {
    let rig = Rig::new(Sort::Lax, "orders.listing_lag = '5s'").await;
    rig.next_write(Fate::NeverArrives);
    assert_eq!(rig.send_as(bot(), sell(10)).await, "Unknown");
    set_held(&rig, 10);
    assert_eq!((&*rig.send_as(bot(), sell(10)).await, rig.held()), ("Answered 1", 0));
}

#[tokio::test(start_paused = true)]
async fn a_buy_from_just_before_a_restart_can_be_sold_in_a_halt_before_it_shows() {
    let mut rig = Rig::new(Sort::Lax, "").await;
    assert_eq!(rig.send_as(bot(), buy(10)).await, "Answered 1");
    set_held(&rig, 0);
    rig.halt("a test").await.unwrap();
    wait(1).await;
    rig.crash_and_restart().await;
    wait(1).await;
    assert_eq!(rig.send_as(bot(), sell(10)).await, "Answered 2");
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_fills_while_its_repriced_retry_is_lost_answers_the_next_retry() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.next_write(Fate::Lost(2));
    hang_up_after(1, rig.send_as(bot(), sell(4).limit(200))).await;
    wait(5).await;
    rig.lose_every_try(bot(), sell(4).limit(190)).await;
    rig.at_broker().orders[0].status = OrderStatus::Filled;
    assert_eq!((&*rig.send_as(bot(), sell(4).limit(180)).await, rig.booked()), ("Replayed 1", 1));
}

#[tokio::test(start_paused = true)]
async fn a_lost_stop_does_not_keep_a_filled_order_from_the_market_sale_that_made_it() {
    let rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '10s'").await;
    rig.at_broker().hides_triggers = true;
    rig.next_write(Fate::NeverArrives);
    hang_up_after(1, rig.send_as(bot(), sell(2).stop(90))).await;
    rig.next_write(Fate::Lost(2));
    hang_up_after(1, rig.send_as(bot(), sell(2))).await;
    let retry = tokio::time::timeout(std::time::Duration::from_secs(20), async {
        (rig.send_as(bot(), sell(2)).await, rig.send_as(bot(), sell(2).stop(90)).await)
    });
    assert_eq!(retry.await, Ok(("Replayed 1".into(), "Answered 2".into())));
}

#[tokio::test(start_paused = true)]
async fn a_lost_stop_does_not_prolong_the_hold_of_a_sale_that_ended_partly_filled() {
    let rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '10s'").await;
    rig.at_broker().hides_triggers = true;
    rig.next_write(Fate::NeverArrives);
    hang_up_after(1, rig.send_as(bot(), sell(2).stop(90))).await;
    rig.next_write(Fate::Lost(2));
    hang_up_after(1, rig.send_as(bot(), sell(2))).await;
    {
        let order = &mut rig.at_broker().orders[0];
        (order.status, order.rest_ended) = (OrderStatus::PartlyFilled, true);
    }
    let stop = rig.send_as(bot(), sell(2).stop(90));
    let told = tokio::time::timeout(std::time::Duration::from_secs(20), stop).await;
    assert_eq!((told, rig.booked()), (Ok("Answered 2".into()), 2));
}

#[tokio::test(start_paused = true)]
async fn a_lost_stop_that_has_been_cancelled_does_not_prolong_the_hold_of_a_market_sale() {
    let rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '10s'").await;
    rig.at_broker().hides_triggers = true;
    rig.next_write(Fate::NeverArrives);
    hang_up_after(1, rig.send_as(bot(), sell(2))).await;
    rig.next_write(Fate::Lost(2));
    hang_up_after(1, rig.send_as(bot(), sell(2).stop(90))).await;
    rig.at_broker().orders[0].status = OrderStatus::Cancelled;
    let sale =
        tokio::time::timeout(std::time::Duration::from_secs(20), rig.send_as(bot(), sell(2)));
    assert_eq!((sale.await, rig.held()), (Ok("Answered 2".into()), 8));
}

#[tokio::test(start_paused = true)]
async fn a_lost_stop_does_not_keep_an_order_at_another_price_from_the_limit_that_made_it() {
    for (market, held) in [(None, 10), (Some(300), 8)] {
        let rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '60s'").await;
        rig.at_broker().hides_triggers = true;
        rig.at_broker().market = market;
        rig.next_write(Fate::NeverArrives);
        hang_up_after(1, rig.send_as(bot(), sell(2).stop(90))).await;
        rig.next_write(Fate::Lost(2));
        let told = rig.send_as(bot(), sell(2).limit(200)).await;
        assert_eq!((&*told, rig.booked(), rig.held()), ("Recovered 1", 1, held));
    }
}

#[tokio::test(start_paused = true)]
async fn of_two_lost_orders_under_one_client_id_the_one_at_the_listed_price_is_found() {
    let rig = Rig::holding_ten(Sort::Lax, "").await;
    rig.next_write(Fate::NeverArrives);
    rig.next_write(Fate::Lost(2));
    let send = |limit| rig.send(with_id("a", sell(2).limit(limit)));
    let told = tokio::join!(send(200), send(199));
    assert_eq!((&*told.0, &*told.1, rig.booked()), ("Unknown", "Recovered 1", 1));
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_rests_no_more_leaves_a_whole_close_safe_to_resend() {
    for (status, expected, held) in
        [(OrderStatus::Expired, "Answered 2", 0), (OrderStatus::Open, "Unknown", 10)]
    {
        let rig = Rig::holding_ten(Sort::Explicit, "").await;
        assert_eq!(rig.send_as(bot(), buy(10).limit(90)).await, "Answered 1");
        rig.at_broker().orders[0].status = status;
        wait(180).await;
        rig.next_write(Fate::NeverArrives);
        assert_eq!((&*rig.send_as(bot(), sell(10)).await, rig.held()), (expected, held));
    }
}

#[tokio::test(start_paused = true)]
async fn a_reading_that_counted_on_a_lost_sale_is_sure_once_that_sale_is_found() {
    let rig = Rig::new(Sort::Explicit, "").await;
    assert_eq!(rig.send_as(bot(), buy(6)).await, "Answered 1");
    rig.next_write(Fate::Lost(0));
    rig.at_broker().lists_in = 1;
    rig.fail(&["place"], server_error());
    rig.at_broker().book(&sell(4), None, 0);
    assert_eq!(rig.send_as(bot(), sell(4)).await, "Recovered 2");
    rig.mend();
    rig.at_broker().fates = [Fate::NeverArrives].into();
    assert_eq!((&*rig.send_as(bot(), sell(2)).await, rig.held()), ("Answered 3", 0));
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_an_unknown_entry_is_not_explained_away_by_the_sale_before_it() {
    let mut rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '60s'").await;
    assert_eq!(rig.send_as(bot(), sell(5)).await, "Answered 1");
    wait(5).await;
    rig.next_write(Fate::Lost(200));
    hang_up_after(1, rig.send_as(bot(), buy(5))).await;
    set_held(&rig, 5);
    rig.crash_and_restart().await;
    wait(20).await;
    rig.positions(&bot()).await.unwrap();
    set_held(&rig, 10);
    rig.fail(&["positions"], server_error());
    rig.next_write(Fate::Lost(30));
    assert_eq!((&*rig.send_as(bot(), sell(5)).await, rig.held()), ("Unknown", 5));
}

/// Puts the rig's daemon on a shared store, beside one whose clock is `seconds` fast.
async fn fast_daemon(rig: &mut Rig, seconds: i64) -> Broker {
    let store = Arc::new(MemoryStore::shared());
    rig.broker.stop();
    rig.at_broker().clock = Some(rig.context.clock.clone());
    rig.broker = rig.daemon("a", store.clone()).await;
    let ahead = rig.context.clock.now() + SignedDuration::from_secs(seconds);
    rig.context.clock = Clock::starting_at(ahead);
    let fast = rig.daemon("b", store).await;
    wait(30).await;
    fast
}

#[tokio::test(start_paused = true)]
async fn a_daemon_whose_clock_is_fast_keeps_to_the_hold_on_another_ones_exit() {
    // The store is read every 2 s, and the loss may come just after one read or just before the next.
    for millis in [100, 600, 1100, 1600] {
        let mut rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '15s'").await;
        let fast = fast_daemon(&mut rig, 22).await;
        tokio::time::sleep(std::time::Duration::from_millis(millis)).await;
        rig.next_write(Fate::Lost(15));
        hang_up_after(1, rig.send_as(bot(), sell(4))).await;
        assert_eq!((&*told(fast.place(&bot(), sell(4)).await), rig.held()), ("Replayed 1", 6));
    }
}

#[tokio::test(start_paused = true)]
async fn a_daemon_whose_clock_is_fast_keeps_to_replay_for_on_another_ones_exit() {
    for (after, expected, held) in [(20, "Replayed 1", 6), (80, "Answered 2", 2)] {
        let mut rig = Rig::holding_ten(Sort::Explicit, "orders.replay_for = '1m'").await;
        let fast = fast_daemon(&mut rig, 420).await;
        // It is accepted between two reads of the store, so the fast daemon never sees it pending.
        let moment = std::time::Duration::from_millis(300);
        tokio::time::sleep(moment).await;
        rig.next_write(Fate::Slow(1, true));
        tokio::time::timeout(moment, rig.send(sell(4))).await.unwrap_err();
        wait(after).await;
        assert_eq!((&*told(fast.place(ANYONE, sell(4)).await), rig.held()), (expected, held));
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_that_one_daemon_gave_while_the_store_was_down_is_not_owed_by_the_other() {
    let mut rig = Rig::holding_ten(Sort::Lax, "").await;
    let store = Arc::new(MemoryStore::shared());
    rig.broker.stop();
    rig.broker = rig.daemon("a", store.clone()).await;
    let other = rig.daemon("b", store.clone()).await;
    wait(5).await;
    store.set_broken(true);
    rig.next_write(Fate::NeverArrives);
    hang_up_after(1, rig.send_as(bot(), with_id("x", sell(2)))).await;
    assert_eq!(told(other.place(&bot(), with_id("x", sell(2))).await), "Answered 1");
    wait(20).await;
    store.set_broken(false);
    wait(20).await;
    assert_eq!((&*rig.send_as(bot(), sell(2)).await, rig.held()), ("Answered 2", 6));
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_never_left_does_not_stop_a_whole_close_from_being_sent_again() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.next_write(Fate::NeverArrives);
    rig.fail(&["find"], hang());
    let refused_entry = async {
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        rig.memory.set_broken(true);
        rig.send_as(Caller::named("other"), buy(10)).await
    };
    let told = tokio::join!(rig.send_as(bot(), sell(10)), refused_entry);
    assert_eq!((&*told.0, &*told.1, rig.held()), ("Answered 1", "SafeState", 0));
}

#[tokio::test(start_paused = true)]
async fn a_bot_whose_entry_is_unknown_may_read_through_an_open_circuit() {
    let rig = Rig::new(Sort::Explicit, "").await;
    rig.next_write(Fate::Lost(60));
    hang_up_after(1, rig.send_as(bot(), buy(4))).await;
    rig.take_market_data_down().await;
    rig.mend();
    assert!(rig.quote(&Caller::named("other"), "ACME").await.is_err());
    assert!(rig.quote(&bot(), "ACME").await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_read_that_an_exit_may_wait_on_is_tried_every_second() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.next_write(Fate::Hangs);
    hang_up_after(1, rig.send_as(bot(), sell(4))).await;
    rig.fail(&["balance"], server_error());
    let (before, began) = (rig.received("balance"), tokio::time::Instant::now());
    rig.balance(&bot()).await.unwrap_err();
    assert_eq!((rig.received("balance") - before, began.elapsed().as_secs()), (4, 2));
}

#[tokio::test(start_paused = true)]
async fn a_bot_whose_exit_was_rejected_may_read_through_an_open_circuit() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.next_write(Fate::Rejected);
    assert_eq!(rig.send_as(bot(), sell(4)).await, "Rejected");
    rig.take_market_data_down().await;
    rig.mend();
    assert!(rig.quote(&bot(), "ACME").await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_has_left_a_silent_exit_open_may_read_through_an_open_circuit() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.next_write(Fate::Slow(50, true));
    let read = async {
        wait(3).await;
        rig.take_market_data_down().await;
        rig.mend();
        rig.quote(&bot(), "ACME").await
    };
    let (told, quote) = tokio::join!(rig.send_as(bot(), sell(4)), read);
    assert_eq!((&*told, quote.is_ok()), ("Answered 1", true));
}

#[tokio::test(start_paused = true)]
async fn a_bot_whose_cancel_was_rejected_may_read_through_an_open_circuit() {
    for is_retry in [false, true] {
        let rig = Rig::holding_ten(Sort::Explicit, "").await;
        assert_eq!(rig.send_as(bot(), sell(4).limit(200)).await, "Answered 1");
        if is_retry {
            rig.fail(&["cancel"], server_error());
            assert_eq!(told(rig.cancel(&bot(), "1").await), "Unknown");
        }
        rig.fail(&["cancel"], Fault::refused(Cause::Rejected, "not now"));
        assert_eq!(told(rig.cancel(&bot(), "1").await), "Rejected");
        rig.take_market_data_down().await;
        rig.mend();
        assert!(rig.quote(&bot(), "ACME").await.is_ok(), "{is_retry}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_gets_the_order_that_has_its_client_id_of_two_that_are_owed() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    let (filled, resting) = (with_id("a", sell(2)), with_id("b", sell(2).limit(200)));
    rig.next_write(Fate::Slow(50, false));
    rig.next_write(Fate::Slow(50, false));
    let sends = [filled, resting.clone()].map(|order| hang_up_after(1, rig.send_as(bot(), order)));
    futures_util::future::join_all(sends).await;
    wait(5).await;
    assert_eq!(rig.send_as(bot(), resting).await, "Replayed 2");
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_waits_five_seconds_gets_an_order_that_was_listed_after_three() {
    let mut fake = Sort::Explicit.fake();
    fake.capabilities.limits = vec![Limit::new("all", 200, std::time::Duration::from_secs(60))];
    let rig = Rig::with("us", fake, "").await;
    let orders = (1..=4).map(|size| {
        rig.next_write(Fate::Lost(3));
        let order = OrderRequest { symbol: format!("S{size}"), ..buy(size) };
        tokio::time::timeout(std::time::Duration::from_secs(5), rig.send(order))
    });
    let answers = futures_util::future::join_all(orders).await;
    assert!(answers.iter().all(|it| it.as_ref().is_ok_and(|it| it.starts_with("Recovered"))));
}

#[tokio::test(start_paused = true)]
async fn a_limit_sale_that_was_read_back_as_filled_leaves_no_doubt_about_the_holding() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.at_broker().market = Some(100);
    rig.at_broker().replies_omit_fills = true;
    assert_eq!(rig.send_as(bot(), sell(10).limit(95)).await, "Answered 1");
    assert_eq!(rig.send_as(bot(), buy(10)).await, "Answered 2");
    wait(12).await;
    rig.next_write(Fate::NeverArrives);
    assert_eq!((&*rig.send_as(bot(), sell(10)).await, rig.held()), ("Answered 3", 0));
}

#[tokio::test(start_paused = true)]
async fn a_buy_that_was_turned_down_is_ruled_out_by_any_read_of_the_positions() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.next_write(Fate::Unlisted(None));
    rig.send_as(bot(), buy(10)).await;
    wait(20).await;
    // An order has the positions read for the status page, long before the next health check.
    rig.send_as(bot(), OrderRequest::market(Effect::Open, Side::Buy, "OTHER", 1)).await;
    wait(15).await;
    rig.next_write(Fate::NeverArrives);
    assert_eq!((&*rig.send_as(bot(), sell(10)).await, rig.held()), ("Answered 2", 0));
}

/// The bot has cancelled its target and sold all, so it is short if the target had filled first.
async fn sold_out_after_a_cancel(settings: &str) -> Rig {
    let rig = Rig::new(Sort::Careful, settings).await;
    assert_eq!(rig.send(buy(10)).await, "Answered 1");
    assert_eq!(rig.send(sell(10).limit(200)).await, "Answered 2");
    rig.cancel(ANYONE, "2").await.unwrap();
    assert_eq!(rig.send(sell(10)).await, "Answered 3");
    rig.next_write(Fate::NeverArrives);
    rig
}

#[tokio::test(start_paused = true)]
async fn the_copy_of_a_buy_after_a_sale_of_everything_is_not_sent_as_a_cover() {
    let rig = sold_out_after_a_cancel("").await;
    assert_eq!((rig.send(buy(5)).await.as_str(), rig.held()), ("Answered 4", 5));
    assert_eq!(rig.notices(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn nor_is_the_bots_own_retry_of_that_buy() {
    let rig = sold_out_after_a_cancel("").await;
    rig.fail(&["place"], server_error());
    hang_up_after(1, rig.send(buy(5))).await;
    rig.mend();
    assert_eq!((rig.send(buy(5)).await.as_str(), rig.held()), ("Answered 4", 5));
}

#[tokio::test(start_paused = true)]
async fn an_entry_rejected_in_unknown_words_leaves_a_whole_close_safe_unless_it_turns_up() {
    for (taken, expected, held) in [(None, "Answered 1", 0), (Some(0), "Unknown", 20)] {
        let rig = Rig::holding_ten(Sort::Explicit, "").await;
        rig.next_write(Fate::Unlisted(taken));
        assert_eq!(rig.send(buy(10)).await, "Unrecognised");
        wait(3).await;
        rig.next_write(Fate::NeverArrives);
        assert_eq!((rig.send(sell(10)).await.as_str(), rig.held()), (expected, held));
    }
}

#[tokio::test(start_paused = true)]
async fn the_retry_of_a_buy_that_passed_only_as_a_cover_opens_nothing() {
    let rig = sold_out_after_a_cancel("orders.once_per_day = true").await;
    for _ in 0..10 {
        assert!(!rig.send(buy(5)).await.starts_with("Answered"));
        wait(10).await;
    }
    assert_eq!(rig.held(), 0);
}
