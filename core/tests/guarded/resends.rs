//! What goes to the broker a second time, and under which client id.

use std::future::ready;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use mamori_core::store::MemoryStore;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::rig::*;

/// Makes writes that all meet `fault`. Gives their outcomes, and the ids that were stamped on them.
async fn stamps(rig: &Rig, intents: &[Intent], fault: Fault) -> (Vec<String>, Vec<Option<String>>) {
    let (mut outcomes, stamps) = (Vec::new(), Arc::new(Mutex::new(Vec::new())));
    for intent in intents {
        let (stamps, fault) = (stamps.clone(), fault.clone());
        let send = move |stamp: Stamp| {
            stamps.lock().push(stamp.client_id);
            ready(Err(fault.clone()))
        };
        let endpoint = Endpoints::default().place;
        outcomes.push(told(rig.write(ANYONE, endpoint, intent.clone(), send).await));
    }
    (outcomes, stamps.lock().clone())
}

fn own_id(order: &OrderRequest) -> Intent {
    Intent { client_id: ClientId::Own("mine".into()), ..Intent::of(order) }
}

#[tokio::test(start_paused = true)]
async fn a_client_id_that_a_bot_reuses_is_the_brokers_to_judge() {
    let rig = Rig::new(Sort::Careful, "").await;
    let seen = Fault::refused(Cause::DuplicateId, "seen");
    assert_eq!(stamps(&rig, &[own_id(&buy(1))], seen).await.0, ["DuplicateId"]);
}

#[tokio::test(start_paused = true)]
async fn a_lapsed_orders_client_id_goes_to_each_repeat_until_one_is_accepted() {
    let rig = Rig::new(Sort::Lax, "orders.lapse_after = '10s'").await;
    rig.next_write(Fate::Lost(600));
    assert_eq!(rig.send(buy(1)).await, "Unknown");
    wait(10).await;
    rig.next_write(Fate::Rejected);
    for outcome in ["Rejected", "Answered 2", "Answered 3"] {
        assert_eq!(rig.send(buy(1)).await, outcome);
    }
    let ids = Vec::from_iter(rig.at_broker().orders.iter().map(|order| order.client_id.clone()));
    assert_eq!((ids[1] == ids[0], ids[2] == ids[0]), (true, false));
}

#[tokio::test(start_paused = true)]
async fn an_entry_is_not_sent_after_a_sleep_nor_tried_again_after_a_hang_up() {
    let rig = Rig::new(Sort::Explicit, "retry.base = '2200ms'").await;
    rig.next_write(Fate::NotSent);
    hang_up_after(1, rig.send(buy(1))).await;
    wait(2).await;
    rig.next_write(Fate::NotSent);
    let sleep = async {
        wait(1).await;
        rig.context.clock.step(jiff::SignedDuration::from_hours(8));
    };
    assert_eq!(tokio::join!(rig.send(buy(2)), sleep).0, "Unreachable");
    wait(10).await;
    assert_eq!((rig.received("place"), rig.booked()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn observing_records_a_write_as_it_went_and_tries_it_once() {
    let rig = Rig::holding_ten(Sort::Careful, "mode = 'observe'").await;
    rig.next_write(Fate::NotSent);
    assert_eq!((rig.send(buy(1)).await.as_str(), rig.received("place")), ("Unreachable", 1));
    let history = rig.history(HistoryQuery::default()).await.unwrap();
    assert_eq!((&history[0].client_id, history[0].exit), (&None, false));
}

#[tokio::test(start_paused = true)]
async fn an_exit_is_sent_again_in_safe_state_whatever_the_positions_now_say() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.fail(&["find"], server_error());
    rig.lose_every_try(Caller::default(), sell(4)).await;
    rig.halt("test").await.unwrap();
    rig.showed_positions(ANYONE, [], Coverage::All, tokio::time::Instant::now());
    assert_eq!((rig.send(sell(4)).await.as_str(), rig.held()), ("Answered 1", 6));
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_hangs_up_just_after_the_acceptance_is_still_owed_it() {
    let rig = Rig::new(Sort::Explicit, "").await;
    let mut call = Box::pin(rig.send(buy(1)));
    assert_eq!((&mut call).now_or_never(), None);
    wait(1).await;
    drop(call);
    assert_eq!((rig.send(buy(1)).await.as_str(), rig.booked()), ("Replayed 1", 1));
}

#[tokio::test(start_paused = true)]
async fn an_adapter_that_is_slow_to_connect_learns_that_it_is_too_late() {
    for (settings, outcome) in [("", "Timeout"), ("mode = 'observe'", "Answered ")] {
        let rig = Rig::new(Sort::Explicit, settings).await;
        let connect_slowly = |stamp: Stamp| async move {
            wait(4).await;
            stamp.in_time().map(|()| Receipt::default())
        };
        let endpoint = Endpoints::default().place;
        let write = rig.write(ANYONE, endpoint, Intent::of(&buy(1)), connect_slowly);
        assert_eq!(told(write.await), outcome);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_still_finds_an_order_that_turned_up_after_its_place_was_taken() {
    let mut rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.next_write(Fate::Lost(0));
    rig.fail(&["find"], server_error());
    assert_eq!(rig.send_as(keyed("k"), sell(2)).await, "Unknown");
    wait(120).await;
    rig.next_write(Fate::NeverArrives);
    assert_eq!(rig.send_as(keyed("k"), sell(2)).await, "Unknown");
    rig.mend();
    wait(600).await;
    rig.crash_and_restart().await;
    let repeat = rig.send_as(keyed("k"), sell(2)).await;
    assert_eq!((repeat.as_str(), rig.booked()), ("Replayed 1", 1));
}

#[tokio::test(start_paused = true)]
async fn two_orders_under_a_bots_own_id_are_no_match() {
    let rig = Rig::new(Sort::Lax, "").await;
    for _ in 0..2 {
        rig.at_broker().book(&buy(1), Some("mine".into()), 0);
    }
    assert_eq!(rig.send_native(own_id(&buy(1)), Err(server_error())).await, "Unknown");
}

#[tokio::test(start_paused = true)]
async fn of_two_orders_under_our_id_the_one_that_stands_is_replayed() {
    for cancelled in 0..2 {
        let (rig, stop) = (Rig::holding_ten(Sort::Lax, "").await, sell(10).stop(90));
        rig.next_write(Fate::Lost(10));
        assert_eq!(rig.send(stop.clone()).await, "Unknown");
        let id = rig.at_broker().orders[0].client_id.clone();
        rig.at_broker().book(&stop, id, 0);
        rig.at_broker().orders[cancelled].status = OrderStatus::Cancelled;
        rig.fail(&["find"], server_error());
        wait(5).await;
        rig.mend();
        assert_eq!(rig.send(stop).await, format!("Replayed {}", 2 - cancelled));
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_goes_by_its_unknown_repeat_and_not_by_the_order_that_lapsed_before_it() {
    let rig = Rig::new(Sort::Explicit, "").await;
    for _ in 0..2 {
        wait(130).await;
        rig.next_write(Fate::NeverArrives);
        assert_eq!(rig.send_as(keyed("k"), buy(1)).await, "Unknown");
    }
    assert_eq!(rig.send_as(keyed("k"), buy(1)).await, "Unknown");
    assert_eq!(rig.received("place"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_write_is_sent_again_only_if_a_second_copy_cannot_act() {
    let whole = Intent { whole_position: true, ..Intent::of(&sell(10)) };
    let amendment = Intent { action: Action::Amend, ..Intent::cancel("1") };
    for (sort, intent, resent) in [
        (Sort::Explicit, whole, true),
        (Sort::Explicit, Intent::cancel("1"), true),
        (Sort::Explicit, amendment, true),
        (Sort::Explicit, Intent::of(&sell(6)), true),
        (Sort::Explicit, Intent::of(&sell(5)), false),
        (Sort::Explicit, Intent::of(&buy(1)), false),
        (Sort::Careful, own_id(&sell(4)), true),
        (Sort::Careful, own_id(&buy(4)), true),
        (Sort::Careful, Intent::of(&sell(4)), false),
        (Sort::Lax, Intent { effect: None, ..own_id(&sell(10)) }, false),
        (Sort::Careful, Intent::default(), false),
    ] {
        let rig = Rig::holding_ten(sort, "").await;
        let (outcomes, stamps) = stamps(&rig, std::slice::from_ref(&intent), server_error()).await;
        assert_eq!((&*outcomes[0], stamps.len() > 1), ("Unknown", resent), "{sort:?} {intent:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn copies_of_an_entry_stop_at_send_within_and_an_exits_go_on_for_nine_seconds() {
    for (order, last) in [(buy(1), 2), (sell(1), 9)] {
        let (rig, began) = (Rig::holding_ten(Sort::Careful, "").await, Instant::now());
        rig.lose_every_try(Caller::default(), order).await;
        wait(60).await;
        let calls = &rig.at_broker().calls;
        let (_, at) = calls.iter().rfind(|(name, _)| name == "place").unwrap();
        assert_eq!((*at - began).as_secs(), last);
    }
}

#[tokio::test(start_paused = true)]
async fn no_copy_goes_once_its_caller_has_left_or_if_retries_are_off() {
    for (settings, sent) in [("", 3), ("retry.attempts = 1", 1)] {
        let rig = Rig::holding_ten(Sort::Careful, settings).await;
        rig.fail(&["place"], server_error());
        hang_up_after(1, rig.send(sell(4))).await;
        rig.mend();
        wait(600).await;
        assert_eq!((rig.received("place"), rig.held()), (sent, 10));
    }
}

#[tokio::test(start_paused = true)]
async fn after_silence_a_copy_goes_only_under_an_id_that_the_broker_refuses_twice() {
    let (rig, began) = (Rig::holding_ten(Sort::Careful, "").await, Instant::now());
    rig.next_write(Fate::Hangs);
    assert_eq!((rig.send(sell(10)).await.as_str(), began.elapsed().as_secs()), ("Answered 1", 2));

    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.next_write(Fate::Hangs);
    assert_eq!((rig.send(sell(10)).await.as_str(), rig.received("place")), ("Unknown", 1));
}

#[tokio::test(start_paused = true)]
async fn a_refused_copy_leaves_the_write_unknown_until_the_first_is_read_back() {
    for sort in [Sort::Careful, Sort::Explicit] {
        for (hidden, outcome) in [(3, "Recovered 1"), (60, "Unknown")] {
            let rig = Rig::holding_ten(sort, "").await;
            rig.next_write(Fate::Lost(hidden));
            assert_eq!(rig.send(sell(10)).await, outcome);
            assert_eq!((rig.received("place"), rig.held()), (2, 0));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_copy_of_an_exit_cannot_open_a_position() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.next_write(Fate::NeverArrives);
    rig.at_broker().held.clear();
    assert_eq!((rig.send(sell(10)).await.as_str(), rig.held()), ("Unknown", 0));
}

#[tokio::test(start_paused = true)]
async fn a_position_that_was_opened_by_hand_is_read_before_its_close_goes() {
    for (held, outcome, left) in [(4, "Answered 1", 0), (8, "Unknown", 8)] {
        let rig = Rig::new(Sort::Explicit, "").await;
        rig.at_broker().held.insert("ACME".into(), held.into());
        rig.next_write(Fate::NeverArrives);
        assert_eq!((rig.send(sell(4)).await.as_str(), rig.held()), (outcome, left));
    }
}

#[tokio::test(start_paused = true)]
async fn a_keys_client_id_keeps_it_from_going_twice_without_the_journal() {
    for (order, cancelled, outcome) in
        [(sell(4), false, "Replayed 1"), (sell(4).stop(90), true, "Conflict")]
    {
        let rig = Rig::holding_ten(Sort::Careful, "").await;
        assert_eq!(rig.send_as(keyed("k"), order.clone()).await, "Answered 1");
        if cancelled {
            rig.cancel(ANYONE, "1").await.unwrap();
        }
        let elsewhere = rig.daemon("other", Arc::new(MemoryStore::default())).await;
        assert_eq!(told(elsewhere.place(&keyed("k"), order).await), outcome);
        assert_eq!(rig.booked(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_whole_sale_is_not_sent_again_once_another_bot_may_have_added_to_the_position() {
    let rig = Rig::holding_ten(Sort::Explicit, "orders.listing_lag = '60s'").await;
    let [a, b] = ["a", "b"].map(Caller::named);
    rig.next_write(Fate::Lost(30));
    assert_eq!(rig.send_as(a.clone(), sell(10)).await, "Unknown");
    assert_eq!(rig.send_as(b, buy(10)).await, "Answered 2");
    assert_eq!((rig.send_as(a, sell(10)).await.as_str(), rig.held()), ("Replayed 1", 10));
}

#[tokio::test(start_paused = true)]
async fn many_exits_that_fail_together_are_sent_again_less_often() {
    let rig = Rig::new(Sort::Careful, "").await;
    rig.fail(&["place"], server_error());
    let symbols = Vec::from_iter((0..20).map(|number| format!("S{number}")));
    rig.at_broker().held.extend(symbols.iter().map(|symbol| (symbol.clone(), 1.into())));
    rig.positions(ANYONE).await.unwrap();
    join_all(symbols.into_iter().map(|symbol| rig.send(OrderRequest { symbol, ..sell(1) }))).await;
    assert_eq!(rig.received("place"), 16 * 5 + 4, "sixteen are resent, and four are not");
}
