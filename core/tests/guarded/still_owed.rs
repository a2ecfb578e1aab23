//! A retry stays a retry until there is real evidence that its bot means a new order.

use std::time::Duration;

use tokio::time::Instant;

use crate::rig::*;

fn bot() -> Caller {
    Caller::named("bot")
}

fn set_held(rig: &Rig, quantity: i32) {
    rig.at_broker().held.insert("ACME".into(), quantity.into());
}

/// The order is taken, and its caller leaves before the reply. Lists hide it for `hidden` seconds.
async fn miss(rig: &Rig, caller: Caller, order: OrderRequest, hidden: u64) {
    rig.next_write(Fate::Slow(2, false));
    hang_up_after(1, rig.send_as(caller, order)).await;
    rig.at_broker().hide_last(hidden);
    wait(2).await;
}

#[tokio::test(start_paused = true)]
async fn positions_that_lag_for_as_long_as_the_list_do_not_undo_a_fill() {
    for (order, held) in [(sell(4), 6), (buy(4), 14)] {
        let rig = Rig::holding_ten(Sort::Careful, "").await;
        miss(&rig, bot(), order.clone(), 60).await;
        set_held(&rig, 10);
        wait(30).await;
        rig.positions(&bot()).await.unwrap();
        assert_eq!(rig.send_as(bot(), order).await, "Replayed 1");
        set_held(&rig, held);
        assert_eq!(rig.booked(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_dashboard_reads_says_nothing_of_an_unnamed_bot() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    miss(&rig, Caller::default(), sell(4), 0).await;
    assert_eq!(rig.send_as(Caller::named("other"), buy(4)).await, "Answered 2");
    wait(20).await;
    rig.positions(&Caller::named("dashboard")).await.unwrap();
    assert_eq!((&*rig.send(sell(4)).await, rig.held()), ("Replayed 1", 10));
    assert!(rig.notices().contains(&"ExitReplayed".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn the_fill_of_an_earlier_limit_order_is_not_taken_for_a_lost_ones() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.at_broker().market = Some(100);
    assert_eq!(rig.send_as(bot(), sell(2).limit(99)).await, "Answered 1");
    rig.next_write(Fate::Lost(100));
    hang_up_after(1, rig.send_as(bot(), sell(2))).await;
    set_held(&rig, 8);
    rig.positions(&bot()).await.unwrap();
    wait(15).await;
    assert_eq!((&*rig.send_as(bot(), sell(2)).await, rig.booked()), ("Unknown", 2));
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_may_have_placed_the_order_does_not_place_another() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.lose_every_try(Caller::default(), sell(4)).await;
    rig.next_write(Fate::Slow(6, true));
    let buys_meanwhile = async {
        wait(1).await;
        rig.send(buy(1)).await
    };
    let (retry, _) = tokio::join!(rig.send(sell(4)), buys_meanwhile);
    wait(10).await;
    assert_eq!((rig.booked(), rig.held()), (2, 7), "{retry}");
}

#[tokio::test(start_paused = true)]
async fn a_repriced_exit_waits_until_the_broker_lists_the_one_that_it_accepted() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.at_broker().market = Some(100);
    rig.at_broker().replies_omit_fills = true;
    miss(&rig, bot(), sell(4).limit(99), 150).await;
    wait(20).await;
    assert_eq!((&*rig.send_as(bot(), sell(4)).await, rig.held()), ("Replayed 1", 6));
}

#[tokio::test(start_paused = true)]
async fn a_repriced_entry_is_refused_while_the_first_cannot_be_read() {
    let rig = Rig::new(Sort::Careful, "orders.replay_for = '1m'").await;
    miss(&rig, bot(), buy(4).limit(99), 0).await;
    wait(90).await;
    rig.fail(&["find"], server_error());
    assert_eq!((&*rig.send_as(bot(), buy(4).limit(98)).await, rig.booked()), ("Unsettled", 1));
}

#[tokio::test(start_paused = true)]
async fn an_answer_to_either_of_two_threads_with_one_key_ends_the_debt() {
    let rig = Rig::new(Sort::Explicit, "").await;
    rig.next_write(Fate::Slow(20, true));
    let caller = || bot().with_key("first");
    let answers = tokio::join!(rig.send_as(caller(), buy(4)), rig.send_as(caller(), buy(4)));
    assert_eq!((&*answers.0, &*answers.1), ("Answered 1", "Unknown"));
    assert_eq!(rig.send_as(bot().with_key("second"), buy(4)).await, "Answered 2");
}

#[tokio::test(start_paused = true)]
async fn a_try_that_times_out_after_its_caller_left_does_not_prolong_the_hold() {
    let rig = Rig::holding_ten(Sort::Lax, "orders.listing_lag = '70s'").await;
    rig.next_write(Fate::Hangs);
    hang_up_after(1, rig.send_as(bot(), sell(4))).await;
    let left = Instant::now();
    assert_eq!(rig.send_as(bot(), sell(4)).await, "Answered 1");
    assert_eq!(left.elapsed().as_secs(), 70);
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_got_as_far_as_the_broker_is_not_called_rejected() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.lose_every_try(bot(), sell(4)).await;
    wait(30).await;
    rig.next_write(Fate::Lost(60));
    rig.next_write(Fate::Rejected);
    assert_eq!((&*rig.send_as(bot(), sell(4)).await, rig.booked()), ("Unknown", 1));
}

#[tokio::test(start_paused = true)]
async fn a_bot_is_not_answered_while_a_copy_of_its_close_is_on_the_way() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.next_write(Fate::Lost(1));
    rig.next_write(Fate::Slow(5, false));
    let began = Instant::now();
    assert_eq!(rig.send_as(bot(), sell(10)).await, "Recovered 1");
    assert!(began.elapsed() >= Duration::from_secs(5), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_bot_whose_exit_failed_may_read_a_price_through_an_open_circuit() {
    let rig = Rig::holding_ten(Sort::Careful, NO_PROBES).await;
    rig.take_market_data_down().await;
    rig.fail(&["place"], Fault::not_sent(Cause::Unreachable, "refused"));
    assert_eq!(rig.send_as(bot(), sell(4)).await, "Unreachable");
    rig.mend();
    rig.quote(&Caller::named("other"), "ACME").await.unwrap_err();
    rig.quote(&bot(), "ACME").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_a_stale_book_took_for_an_entry_can_be_moved_in_a_halt() {
    for (stop, outcome) in [(sell(10).stop(90), "Answered "), (buy(10).stop(110), "SafeState")] {
        let rig = Rig::new(Sort::Lax, "").await;
        set_held(&rig, 10);
        assert_eq!(rig.send(stop).await, "Answered 1");
        rig.halt("a test").await.unwrap();
        let price = Some(95.into());
        let amendment = Intent { action: Action::Amend, price, ..Intent::cancel("1") };
        assert_eq!(rig.send_native(amendment, Ok(Receipt::default())).await, outcome);
    }
}

#[tokio::test(start_paused = true)]
async fn an_exit_does_not_fail_for_a_client_id_that_mamori_lent_it() {
    let mut fake = Sort::Lax.fake();
    fake.state.get_mut().held.insert("ACME".into(), 10.into());
    fake.state.get_mut().refuses_working_ids = true;
    let rig = Rig::with("us", fake, "").await;
    rig.next_write(Fate::Lost(3600));
    assert_eq!(rig.send_as(bot(), sell(2).limit(110)).await, "Unknown");
    wait(30).await;
    let mut answers = Vec::new();
    while rig.held() == 10 && answers.len() < 3 {
        answers.push(rig.send_as(bot(), sell(2)).await);
    }
    assert_eq!(rig.held(), 8, "{answers:?}");
}

#[tokio::test(start_paused = true)]
async fn copies_of_a_hundred_failing_exits_leave_calls_for_the_bots_own_retries() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.fail(&["place"], server_error());
    let sales = (0..100).map(|it| rig.send(OrderRequest { symbol: format!("S{it}"), ..sell(1) }));
    for number in 0..100 {
        rig.at_broker().held.insert(format!("S{number}"), 1.into());
    }
    rig.positions(ANYONE).await.unwrap();
    assert_eq!(futures_util::future::join_all(sales).await, ["Unknown"; 100]);
    assert!((100..180).contains(&rig.received("place")), "{} tries", rig.received("place"));
}

#[tokio::test(start_paused = true)]
async fn a_lost_buy_that_might_have_covered_a_short_is_owed_as_long_as_an_entry() {
    for sort in [Sort::Careful, Sort::Lax] {
        let rig = Rig::new(sort, "").await;
        assert_eq!(rig.send(sell(5).limit(200)).await, "Answered 1");
        rig.next_write(Fate::Slow(5, true));
        hang_up_after(1, rig.send(buy(5))).await;
        wait(600).await;
        assert_eq!((rig.send(buy(5)).await.as_str(), rig.held()), ("Replayed 2", 5), "{sort:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn under_once_per_day_too_another_bots_sale_ends_no_debt() {
    let rig = Rig::holding_ten(Sort::Explicit, "orders.once_per_day = true").await;
    rig.next_write(Fate::Slow(5, true));
    hang_up_after(1, rig.send(buy(5))).await;
    assert_eq!(rig.send_as(Caller::named("other"), sell(2)).await, "Answered 2");
    wait(10).await;
    assert_eq!((rig.send(buy(5)).await.as_str(), rig.held()), ("Replayed 1", 13));
}

#[tokio::test(start_paused = true)]
async fn a_try_under_a_spent_client_id_holds_no_exit() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.next_write(Fate::Slow(50, false));
    hang_up_after(1, rig.send(with_id("a", sell(4).limit(200)))).await;
    rig.at_broker().orders[0].status = OrderStatus::Cancelled;
    wait(5).await;
    rig.next_write(Fate::Hangs);
    hang_up_after(1, rig.send(with_id("a", sell(4)))).await;
    let began = tokio::time::Instant::now();
    assert_eq!((rig.send(with_id("b", sell(4))).await.as_str(), rig.held()), ("Answered 2", 6));
    assert_eq!(began.elapsed().as_secs(), 0);
}
