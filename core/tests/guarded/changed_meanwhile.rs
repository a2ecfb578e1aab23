//! A replay or a copy must fit the account as it is now, and not as it was at the first try.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::rig::*;

fn bot() -> Caller {
    Caller::named("bot")
}

/// Ten were held, and the bot left before `order` was answered. mamori has had the answer since.
async fn after_missing(sort: Sort, order: OrderRequest) -> Rig {
    let rig = Rig::holding_ten(sort, "").await;
    rig.next_write(Fate::Slow(2, true));
    hang_up_after(1, rig.send_as(bot(), order)).await;
    wait(2).await;
    rig
}

fn set_held(rig: &Rig, quantity: i32) {
    rig.at_broker().held.insert("ACME".into(), quantity.into());
}

#[tokio::test(start_paused = true)]
async fn an_exit_is_sent_if_its_service_has_seen_the_position_come_back() {
    for (sort, by_hand, pause) in
        Sort::ALL.into_iter().flat_map(|sort| [(sort, true, 1), (sort, true, 20), (sort, false, 1)])
    {
        let rig = after_missing(sort, sell(10)).await;
        match by_hand {
            true => set_held(&rig, 10),
            false => assert_eq!(rig.send_as(Caller::named("other"), buy(10)).await, "Answered 2"),
        }
        rig.positions(&bot()).await.unwrap();
        wait(pause).await;
        assert!(
            rig.send_as(bot(), sell(10)).await.starts_with("Answered"),
            "{sort:?} {by_hand} {pause}"
        );
        assert_eq!(rig.held(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn positions_that_only_lag_do_not_make_a_retry_a_new_exit() {
    for sort in Sort::ALL {
        let rig = after_missing(sort, sell(5)).await;
        set_held(&rig, 10);
        rig.positions(&bot()).await.unwrap();
        let catch_up = async {
            wait(7).await;
            set_held(&rig, 5);
        };
        assert_eq!(tokio::join!(rig.send_as(bot(), sell(5)), catch_up).0, "Replayed 1");
        assert_eq!(rig.booked(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_entry_is_not_replayed_once_its_position_has_been_closed() {
    let close_all =
        Intent { whole_position: true, symbol: None, side: None, ..Intent::of(&sell(1)) };
    for by_hand in [true, false] {
        let rig = after_missing(Sort::Careful, buy(5)).await;
        rig.positions(&bot()).await.unwrap();
        set_held(&rig, 0);
        match by_hand {
            true => drop(rig.positions(&bot()).await),
            false => drop(rig.send_native(close_all.clone(), Ok(Receipt::default())).await),
        }
        assert_eq!((rig.send_as(bot(), buy(5)).await.as_str(), rig.held()), ("Answered 2", 5));
    }
}

#[tokio::test(start_paused = true)]
async fn a_copy_does_not_close_cancel_or_undo_what_came_after_the_first_try() {
    let cancel_all = Intent { action: Action::Cancel, ..Intent::default() };
    let whole = Intent { whole_position: true, ..Intent::of(&sell(10)) };
    let close_all = Intent { symbol: None, side: None, ..whole.clone() };
    let amend = |price: i32| Intent {
        action: Action::Amend,
        price: Some(price.into()),
        fingerprint: price.to_string(),
        ..Intent::cancel("1")
    };
    let elsewhere = Intent::of(&OrderRequest { symbol: "OTHER".into(), ..buy(1) });
    for (first, later, resent) in [
        (cancel_all, Intent::of(&sell(1).stop(90)), false),
        (close_all, elsewhere.clone(), false),
        (whole.clone(), Intent::of(&buy(1)), false),
        (whole, elsewhere, true),
        (amend(91), amend(95), false),
    ] {
        let (rig, tries) =
            (Rig::holding_ten(Sort::Explicit, "").await, Arc::new(AtomicU32::new(0)));
        let counted = tries.clone();
        let fail_slowly = move |_| {
            counted.fetch_add(1, Relaxed);
            async {
                sleep(Duration::from_millis(1500)).await;
                Err(server_error())
            }
        };
        let meanwhile = async {
            wait(1).await;
            rig.send_native(later.clone(), Ok(Receipt::default())).await
        };
        let write = rig.write(ANYONE, Endpoints::default().place, first.clone(), fail_slowly);
        assert_eq!(told(tokio::join!(write, meanwhile).0), "Unknown");
        assert_eq!(tries.load(Relaxed) > 1, resent, "{first:?} {later:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_exit_that_cannot_be_read_back_is_not_given_as_a_success() {
    for (sort, size, seconds) in [
        (Sort::Careful, 10, 0),
        (Sort::Explicit, 10, 0),
        (Sort::Explicit, 4, 120),
        (Sort::Lax, 10, 120),
    ] {
        let order = sell(size).limit(110);
        let rig = after_missing(sort, order.clone()).await;
        rig.at_broker().orders[0].status = OrderStatus::Cancelled;
        rig.fail(&["find"], server_error());
        wait(20).await;
        let began = Instant::now();
        assert_eq!(rig.send_as(bot(), order).await, "Answered 2", "{sort:?} {size}");
        assert_eq!(began.elapsed().as_secs(), seconds, "{sort:?} {size}");
    }
}

#[tokio::test(start_paused = true)]
async fn retries_that_time_out_share_the_wait_for_an_exit_that_cannot_be_read_back() {
    let order = sell(10).limit(110);
    let rig = after_missing(Sort::Lax, order.clone()).await;
    rig.fail(&["find"], server_error());
    wait(20).await;
    hang_up_after(6, rig.send_as(bot(), order.clone())).await;
    let began = Instant::now();
    assert_eq!(rig.send_as(bot(), order).await, "Answered 2");
    assert_eq!(began.elapsed().as_secs(), 114);
}

#[tokio::test(start_paused = true)]
async fn a_person_hears_of_the_replay_of_a_market_exit_whose_fill_cannot_be_checked() {
    let rig = Rig::holding_ten(Sort::Lax, "").await;
    rig.next_write(Fate::Lost(2));
    hang_up_after(1, rig.send_as(bot(), sell(4))).await;
    rig.at_broker().orders[0].status = OrderStatus::Open;
    wait(6).await;
    rig.fail(&["find"], server_error());
    assert_eq!(rig.send_as(bot(), sell(4)).await, "Replayed 1");
    assert_eq!(rig.notices(), ["ExitReplayed"]);
}

#[tokio::test(start_paused = true)]
async fn a_close_is_not_sent_again_if_the_holding_has_grown_by_hand() {
    for (fate, outcome) in [(Fate::Lost(0), "Recovered 1"), (Fate::NeverArrives, "Unknown")] {
        let rig = Rig::holding_ten(Sort::Explicit, "").await;
        set_held(&rig, 20);
        rig.next_write(fate);
        assert_eq!((rig.send(sell(10)).await.as_str(), rig.received("place")), (outcome, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_has_closed_a_position_does_not_make_the_next_buy_an_exit() {
    let rig = Rig::holding_ten(Sort::Lax, "").await;
    assert_eq!(rig.send(sell(10).stop(90)).await, "Answered 1");
    rig.at_broker().orders[0].status = OrderStatus::Filled;
    set_held(&rig, 0);
    rig.halt("test").await.unwrap();
    assert_eq!((rig.send(buy(10)).await.as_str(), rig.booked()), ("SafeState", 1));
}

#[tokio::test(start_paused = true)]
async fn another_bots_fill_is_not_taken_for_the_unknown_exits() {
    let rig = Rig::holding_ten(Sort::Lax, "").await;
    rig.next_write(Fate::NeverArrives);
    assert_eq!(rig.send_as(bot(), sell(5)).await, "Unknown");
    assert_eq!(rig.send_as(Caller::named("other"), sell(5)).await, "Answered 1");
    assert_eq!((rig.send_as(bot(), sell(5)).await.as_str(), rig.held()), ("Answered 2", 0));
}

#[tokio::test(start_paused = true)]
async fn a_retry_does_not_go_under_a_client_id_that_an_older_order_has() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    assert_eq!(rig.send_as(bot(), with_id("a", sell(4))).await, "Answered 1");
    rig.next_write(Fate::NeverArrives);
    assert_eq!(rig.send_as(bot(), with_id("a", sell(4))).await, "DuplicateId");
    assert_eq!(
        (rig.send_as(bot(), with_id("b", sell(4))).await.as_str(), rig.held()),
        ("Answered 2", 2)
    );
}

#[tokio::test(start_paused = true)]
async fn of_an_unnamed_bots_retries_that_were_left_open_only_the_last_is_sent() {
    let rig = Rig::holding_ten(Sort::Lax, "orders.listing_lag = '15s'").await;
    rig.next_write(Fate::NeverArrives);
    assert_eq!(rig.send(sell(4)).await, "Unknown");
    let retry = async |after| {
        wait(after).await;
        rig.send(sell(4)).await
    };
    let outcomes = <[_; 3]>::from(tokio::join!(retry(0), retry(3), retry(6)));
    assert_eq!((outcomes, rig.held()), (["Unknown", "Unknown", "Answered 1"].map(String::from), 6));
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_is_owed_an_exit_can_read_its_positions_through_an_open_circuit() {
    let rig = after_missing(Sort::Careful, sell(4)).await;
    rig.fail(&["balance", "probe account"], Fault::refused(Cause::Maintenance, "closed"));
    rig.balance(ANYONE).await.unwrap_err();
    assert!(rig.positions(&Caller::named("other")).await.is_err());
    assert_eq!(rig.positions(&bot()).await.unwrap()[0].quantity, 6.into());
}

#[tokio::test(start_paused = true)]
async fn a_crash_straight_after_a_replay_does_not_free_the_retrys_key() {
    let mut rig = after_missing(Sort::Lax, sell(4)).await;
    assert_eq!(rig.send_as(keyed("fresh"), sell(4)).await, "Replayed 1");
    rig.crash_and_restart().await;
    wait(400).await;
    assert_eq!(rig.send_as(keyed("fresh"), sell(4)).await, "Replayed 1");
    assert_eq!(rig.held(), 6);
}

#[tokio::test(start_paused = true)]
async fn an_earlier_sale_whose_reply_hangs_does_not_prolong_the_hold_of_a_later_one() {
    let rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '10s'").await;
    rig.next_write(Fate::Slow(59, false));
    hang_up_after(1, rig.send_as(bot(), sell(4))).await;
    rig.send_as(bot(), buy(4)).await;
    rig.next_write(Fate::NeverArrives);
    hang_up_after(1, rig.send_as(bot(), sell(4))).await;

    let began = Instant::now();
    assert_eq!(rig.send_as(bot(), sell(4)).await, "Answered 3");
    assert!(began.elapsed() < Duration::from_secs(20));
}

#[tokio::test(start_paused = true)]
async fn nobody_hears_that_a_position_is_open_once_a_sale_has_replaced_its_lost_stop() {
    for sort in [Sort::Careful, Sort::Lax] {
        let rig = Rig::holding_ten(sort, "").await;
        rig.next_write(Fate::Hangs);
        hang_up_after(1, rig.send_as(bot(), sell(10).stop(90))).await;
        assert_eq!(rig.send_as(bot(), sell(10)).await, "Answered 1");
        wait(200).await;
        assert!(!rig.notices().contains(&"ExitNotFound".to_owned()), "{sort:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn positions_that_lag_do_not_double_an_exit_from_a_holding_larger_than_was_known() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    set_held(&rig, 20);
    rig.next_write(Fate::Lost(6));
    hang_up_after(1, rig.send_as(bot(), sell(4))).await;
    set_held(&rig, 20);
    rig.positions(&bot()).await.unwrap();
    set_held(&rig, 16);
    assert_eq!((rig.send_as(bot(), sell(4)).await.as_str(), rig.held()), ("Replayed 1", 16));
}

#[tokio::test(start_paused = true)]
async fn a_close_is_not_resent_while_a_lost_entry_may_leave_room_for_two() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.next_write(Fate::Lost(100));
    hang_up_after(1, rig.send_as(bot(), buy(10))).await;
    set_held(&rig, 10);
    wait(30).await;
    rig.positions(&bot()).await.unwrap();
    rig.next_write(Fate::NeverArrives);
    assert_eq!(
        (rig.send_as(bot(), sell(10)).await.as_str(), rig.received("place")),
        ("Unknown", 2)
    );
}
