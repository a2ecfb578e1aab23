//! Keys that have come to stand for more than one record.

use crate::rig::*;

fn bot(key: &str) -> Caller {
    Caller::named("bot").with_key(key)
}

/// A limit sale under the key `first` rests, and its bot has hung up.
async fn with_an_owed_sale() -> Rig {
    let rig = Rig::holding_ten(Sort::Lax, "").await;
    rig.next_write(Fate::Lost(5));
    hang_up_after(1, rig.send_as(bot("first"), sell(4).limit(105))).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn a_key_that_never_got_the_earlier_order_is_free_once_that_has_ended_unfilled() {
    let rig = with_an_owed_sale().await;
    hang_up_after(1, rig.send_as(bot("second"), sell(4).limit(105))).await;
    rig.at_broker().orders[0].status = OrderStatus::Cancelled;
    wait(10).await;
    assert_eq!(rig.send_as(bot("second"), sell(4).limit(105)).await, "Answered 2");
    assert_eq!(rig.send_as(bot("second"), sell(4).limit(105)).await, "Replayed 2");
    assert_eq!(rig.booked(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_got_the_earlier_order_keeps_it_through_a_cancel_and_a_restart() {
    let mut rig = with_an_owed_sale().await;
    assert_eq!(rig.send_as(bot("second"), sell(4).limit(105)).await, "Replayed 1");
    rig.at_broker().orders[0].status = OrderStatus::Cancelled;
    wait(10).await;
    rig.crash_and_restart().await;
    assert_eq!(rig.send_as(bot("second"), sell(4).limit(105)).await, "Replayed 1");
    assert_eq!(rig.booked(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_try_from_before_a_crash_is_not_owed_once_its_key_has_been_answered() {
    for sort in [Sort::Careful, Sort::Explicit] {
        let mut rig = Rig::holding_ten(sort, "").await;
        rig.next_write(Fate::Hangs);
        hang_up_after(1, rig.send_as(bot("first"), sell(4))).await;
        rig.memory.set_broken(true);
        rig.crash_and_restart().await;
        assert_eq!(rig.send_as(bot("first"), sell(4)).await, "Answered 1");
        rig.memory.set_broken(false);
        wait(5).await;
        assert_eq!(rig.send_as(bot("first"), sell(4)).await, "Replayed 1", "{sort:?}");
        assert_eq!((&*rig.send_as(bot("next"), sell(4)).await, rig.held()), ("Answered 2", 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_finds_the_order_of_a_later_try_that_memory_has_let_go() {
    let mut rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '1s'").await;
    rig.next_write(Fate::NeverArrives);
    hang_up_after(1, rig.send_as(Caller::named("bot"), sell(2))).await;
    wait(5).await;
    rig.next_write(Fate::Lost(3));
    hang_up_after(1, rig.send_as(Caller::named("bot"), sell(2))).await;
    wait(10).await;
    assert_eq!(rig.send_as(bot("third"), sell(2)).await, "Replayed 1");
    wait(2 * 86_400).await;
    rig.crash_and_restart().await;
    assert_eq!((&*rig.send_as(bot("third"), sell(2)).await, rig.held()), ("Replayed 1", 8));
}

#[tokio::test(start_paused = true)]
async fn the_latest_keys_hold_through_a_restart_and_then_a_failing_store() {
    let mut rig = with_an_owed_sale().await;
    assert_eq!(rig.send_as(bot("second"), sell(4).limit(105)).await, "Replayed 1");
    wait(600).await;
    rig.crash_and_restart().await;
    rig.memory.set_broken(true);
    for key in ["first", "second"] {
        assert_eq!(rig.send_as(bot(key), sell(4).limit(105)).await, "Replayed 1");
    }
    assert_eq!(rig.booked(), 1);
}
