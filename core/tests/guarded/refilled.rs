//! Exits beside a position that has grown in a way that mamori did not see at once.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::rig::*;

fn bot() -> Caller {
    Caller::named("bot")
}

fn add_held(rig: &Rig, quantity: i32) {
    *rig.at_broker().held.entry("ACME".into()).or_default() += Decimal::from(quantity);
}

#[tokio::test(start_paused = true)]
async fn a_sale_of_what_a_resting_buy_has_bought_since_is_no_retry_of_a_lost_one() {
    for sort in Sort::ALL {
        let rig = Rig::holding_ten(sort, "").await;
        assert_eq!(rig.send_as(bot(), buy(10).limit(95)).await, "Answered 1");
        rig.next_write(Fate::Slow(50, false));
        hang_up_after(1, rig.send_as(bot(), sell(10))).await;
        rig.at_broker().orders[0].status = OrderStatus::Filled;
        add_held(&rig, 10);
        wait(25).await;
        rig.positions(&bot()).await.unwrap();
        assert_eq!(rig.send_as(bot(), sell(10)).await, "Answered 3", "{sort:?}");
        assert_eq!(rig.held(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_sale_is_not_taken_for_a_copy_that_the_broker_has_yet_to_refuse() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.next_write(Fate::Slow(50, true));
    hang_up_after(1, rig.send_as(bot(), sell(10))).await;
    add_held(&rig, 10);
    wait(8).await;
    rig.positions(&bot()).await.unwrap();
    rig.at_broker().hide_last(0);
    rig.next_write(Fate::Slow(1, false));
    assert_eq!((rig.send_as(bot(), sell(10)).await.as_str(), rig.held()), ("Answered 2", 0));
}

#[tokio::test(start_paused = true)]
async fn a_sale_of_all_that_a_lost_buy_may_have_bought_is_sent_again_at_once() {
    let rig = Rig::new(Sort::Explicit, "").await;
    rig.next_write(Fate::Slow(50, true));
    hang_up_after(1, rig.send_as(bot(), buy(10))).await;
    rig.next_write(Fate::NeverArrives);
    let began = Instant::now();
    assert_eq!((rig.send_as(bot(), sell(10)).await.as_str(), rig.held()), ("Answered 2", 0));
    assert_eq!(began.elapsed().as_secs(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_person_hears_if_both_tries_of_a_close_have_acted() {
    for (by_hand, hidden, notices) in [(10, 1, 1), (10, 4, 1), (0, 0, 0)] {
        let rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '5s'").await;
        add_held(&rig, by_hand);
        rig.next_write(if by_hand > 0 { Fate::Lost(hidden) } else { Fate::NeverArrives });
        rig.send_as(bot(), sell(10)).await;
        wait(300).await;
        assert_eq!((rig.held(), rig.notices()), (0, vec!["Doubled".to_owned(); notices]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_read_its_fill_before_it_hung_up_has_seen_its_exit() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.next_write(Fate::Slow(50, true));
    let reads = async {
        wait(4).await;
        rig.positions(&bot()).await.unwrap();
    };
    tokio::join!(hang_up_after(5, rig.send_as(bot(), sell(5))), reads);
    wait(60).await;
    assert_eq!((rig.send_as(bot(), sell(5)).await.as_str(), rig.held()), ("Answered 2", 0));
}

#[tokio::test(start_paused = true)]
async fn an_equal_slice_is_no_retry_of_one_that_waits_for_its_slot() {
    // With no slice in between, it may be a client that has timed out and left its connection open.
    for (asked_at, held) in [(&[0, 1300, 2600][..], 87), (&[0, 2600], 93)] {
        let rig = crate::limits::limited(1, 2, "").await;
        for _ in 0..2 {
            assert!(rig.send(sell(1)).await.starts_with("Answered"));
        }
        let slices = asked_at.iter().map(async |&millis| {
            sleep(Duration::from_millis(millis)).await;
            rig.send_as(bot(), sell(3)).await
        });
        tokio::join!(biased; rig.send(sell(2)), futures_util::future::join_all(slices));
        assert_eq!(rig.held(), held);
    }
}

#[tokio::test(start_paused = true)]
async fn once_per_day_sees_growth_that_a_later_exit_has_hidden() {
    let rig = Rig::holding_ten(Sort::Explicit, "orders.once_per_day = true").await;
    assert_eq!(rig.send(sell(4)).await, "Answered 1");
    add_held(&rig, 2);
    wait(1).await;
    assert_eq!(rig.send(sell(3)).await, "Answered 2");
    wait(70).await;
    assert_eq!((rig.send(sell(4)).await.as_str(), rig.held()), ("Answered 3", 1));
}

#[tokio::test(start_paused = true)]
async fn a_buy_between_two_old_sales_and_a_reading_leaves_the_next_sale_a_whole_one() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    {
        let mut broker = rig.at_broker();
        (broker.market, broker.replies_omit_fills) = (Some(100), true);
    }
    for order in [sell(5), sell(5), buy(5).limit(110)] {
        assert!(rig.send(order).await.starts_with("Answered"));
    }
    wait(100).await;
    rig.next_write(Fate::NeverArrives);
    assert_eq!((rig.send(sell(5)).await.as_str(), rig.held()), ("Answered 4", 0));
}

#[tokio::test(start_paused = true)]
async fn nobody_is_told_that_both_may_fill_if_the_broker_has_rejected_the_second() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.next_write(Fate::Slow(50, false));
    hang_up_after(1, rig.send_as(bot(), sell(4).limit(200))).await;
    wait(5).await;
    rig.next_write(Fate::Rejected);
    assert_eq!(rig.send_as(bot(), sell(4).limit(199)).await, "Rejected");
    wait(5).await;
    assert!(!rig.notices().contains(&"StillResting".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn a_lost_stop_does_not_keep_a_bot_from_having_seen_its_sale() {
    let rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '60s'").await;
    rig.next_write(Fate::NeverArrives);
    assert_eq!(rig.send_as(bot(), sell(3).stop(90)).await, "Unknown");
    rig.next_write(Fate::Slow(50, true));
    hang_up_after(1, rig.send_as(bot(), sell(3))).await;
    rig.positions(&bot()).await.unwrap();
    wait(90).await;
    assert_eq!((rig.send_as(bot(), sell(3)).await.as_str(), rig.held()), ("Answered 2", 4));
}

#[tokio::test(start_paused = true)]
async fn a_small_limit_sale_beside_a_large_limit_buy_leaves_the_last_sale_a_whole_one() {
    let rig = Rig::new(Sort::Explicit, "").await;
    {
        let mut broker = rig.at_broker();
        (broker.market, broker.replies_omit_fills) = (Some(100), true);
    }
    for order in [buy(6).limit(110), sell(2).limit(90)] {
        assert!(rig.send(order).await.starts_with("Answered"));
    }
    wait(100).await;
    rig.next_write(Fate::NeverArrives);
    assert_eq!((rig.send(sell(4)).await.as_str(), rig.held()), ("Answered 3", 0));
}

#[tokio::test(start_paused = true)]
async fn an_entry_too_small_for_a_second_close_does_not_hold_that_close() {
    for (bought, sent_at_once) in [(&[9][..], true), (&[10], false), (&[5, 5], false)] {
        let rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '60s'").await;
        rig.next_write(Fate::Hangs);
        hang_up_after(1, rig.send_as(bot(), sell(10))).await;
        for &size in bought {
            assert!(rig.send_as(Caller::named("other"), buy(size)).await.starts_with("Answered"));
        }
        let began = Instant::now();
        assert!(rig.send_as(bot(), sell(10)).await.starts_with("Answered"));
        assert_eq!(began.elapsed().as_secs() == 0, sent_at_once, "{bought:?}");
        assert_eq!(rig.held(), i64::from(bought.iter().sum::<i32>()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_reading_between_two_slices_leaves_the_last_sale_a_whole_one() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    assert_eq!(rig.send(sell(4)).await, "Answered 1");
    rig.next_write(Fate::Slow(1, true));
    let reads_before_the_fill = async {
        sleep(Duration::from_millis(500)).await;
        add_held(&rig, 4);
        rig.positions(ANYONE).await.unwrap();
        add_held(&rig, -4);
    };
    tokio::join!(rig.send(sell(4)), reads_before_the_fill);
    rig.next_write(Fate::NeverArrives);
    assert_eq!((rig.send(sell(2)).await.as_str(), rig.held()), ("Answered 3", 0));
}
