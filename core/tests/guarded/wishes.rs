//! One wish is one order, however a bot words its retry.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use crate::rig::*;

fn bot() -> Caller {
    Caller::named("bot")
}

/// Ten are held, the market is at 100, and the bot has left before `order` was answered.
async fn after_hanging_up(sort: Sort, order: OrderRequest) -> Rig {
    let rig = Rig::holding_ten(sort, "").await;
    rig.at_broker().market = Some(100);
    rig.next_write(Fate::Slow(6, true));
    hang_up_after(5, rig.send_as(bot(), order)).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn a_reworded_retry_of_a_sale_that_filled_sells_nothing_more() {
    for (sort, size, pause) in Sort::ALL
        .into_iter()
        .flat_map(|sort| [(sort, 10, 0), (sort, 10, 2), (sort, 5, 0), (sort, 5, 2)])
    {
        let first = with_id("a", sell(size).limit(99));
        for retry in [with_id("a", sell(size).limit(98)), with_id("b", first.clone()), sell(size)] {
            let rig = after_hanging_up(sort, first.clone()).await;
            wait(pause).await;
            let outcome = rig.send_as(bot(), retry.clone()).await;
            assert_eq!(
                (&*outcome, rig.held()),
                ("Replayed 1", i64::from(10 - size)),
                "{sort:?} {retry:?}"
            );
            assert_eq!(rig.notices(), [""; 0]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_on_new_terms_goes_beside_one_that_rests_and_a_person_is_told() {
    for sort in Sort::ALL {
        let rig = after_hanging_up(sort, sell(4).limit(110)).await;
        assert_eq!((rig.send_as(bot(), sell(4)).await.as_str(), rig.held()), ("Answered 2", 6));
        wait(5).await;
        assert_eq!(rig.notices(), ["StillResting"], "{sort:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn what_has_become_of_the_first_decides_what_its_retry_gets() {
    use OrderStatus::*;
    for (status, rest_ended, entry, exit) in [
        (Open, false, "Replayed 1", "Replayed 1"),
        (PartlyFilled, false, "Replayed 1", "Replayed 1"),
        (PartlyFilled, true, "Replayed 1", "Answered 2"),
        (Filled, false, "Replayed 1", "Replayed 1"),
        (Expired, false, "Answered 2", "Answered 2"),
    ] {
        for (order, outcome) in [(buy(4).limit(90), entry), (sell(4).limit(110), exit)] {
            let rig = after_hanging_up(Sort::Careful, order.clone()).await;
            wait(2).await;
            rig.at_broker().orders[0].status = status;
            rig.at_broker().orders[0].rest_ended = rest_ended;
            assert_eq!(rig.send_as(bot(), order).await, outcome, "{status:?} {rest_ended}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_its_service_has_not_seen_is_replayed_until_the_day_ends() {
    for (minutes, sees, outcome) in [
        (10, false, "Replayed 1"),
        (60, false, "Replayed 1"),
        (10, true, "Answered 2"),
        (10 * 60, false, "Answered 2"),
    ] {
        let rig = after_hanging_up(Sort::Careful, with_id("a", buy(1))).await;
        if sees {
            rig.positions(&bot()).await.unwrap();
        }
        wait(minutes * 60).await;
        assert_eq!(rig.send_as(bot(), buy(2)).await, "Answered 2", "it blocks nothing by now");
        let outcome = outcome.replace('2', "3");
        assert_eq!(rig.send_as(bot(), with_id("b", buy(1))).await, outcome, "{minutes} {sees}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_named_service_that_leaves_its_connection_open_and_retries_has_one_order() {
    for (sort, order) in Sort::ALL.into_iter().flat_map(|sort| [(sort, buy(4)), (sort, sell(4))]) {
        let rig = Rig::holding_ten(sort, "").await;
        rig.next_write(Fate::Slow(9, true));
        let retry = async |after| {
            wait(after).await;
            rig.send_as(bot(), order.clone()).await
        };
        let (_, _, last) = tokio::join!(retry(0), retry(3), retry(6));
        assert_eq!((&*last, rig.booked()), ("Replayed 1", 1), "{sort:?} {order:?}");
        assert_eq!(rig.send_as(bot(), order).await, "Answered 2");
    }
}

#[tokio::test(start_paused = true)]
async fn two_unnamed_bots_that_send_the_same_exit_to_a_slow_broker_both_have_theirs() {
    for sort in Sort::ALL {
        let rig = Rig::holding_ten(sort, "").await;
        rig.at_broker().fates.extend([Fate::Slow(4, true); 2]);
        let second = async {
            wait(3).await;
            rig.send(sell(5)).await
        };
        let both = tokio::join!(rig.send(sell(5)), second);
        assert_eq!((both, rig.held()), (("Answered 1".into(), "Answered 2".into()), 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_has_seen_its_fill_can_sell_the_other_half() {
    for sort in Sort::ALL {
        for (reader, pause, outcome, notices) in [
            (bot(), 10, "Answered 2", &[][..]),
            (bot(), 9, "Replayed 1", &["ExitReplayed"]),
            (Caller::default(), 10, "Replayed 1", &["ExitReplayed"]),
            (Caller::named("other"), 10, "Replayed 1", &[]),
        ] {
            let rig = after_hanging_up(sort, sell(5)).await;
            rig.positions(&reader).await.unwrap();
            wait(pause).await;
            assert_eq!(rig.send_as(bot(), sell(5)).await, outcome, "{sort:?} {reader:?} {pause}");
            assert_eq!(rig.notices(), notices);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_is_seen_in_a_list_even_before_the_search_has_found_it() {
    let rig = after_hanging_up(Sort::Explicit, sell(4).limit(110)).await;
    rig.orders(&bot()).await.unwrap();
    wait(10).await;
    assert_eq!(rig.send_as(bot(), sell(4).limit(110)).await, "Answered 2");
}

#[tokio::test(start_paused = true)]
async fn an_exit_after_an_opposite_fill_is_not_given_the_success_of_the_one_before() {
    for (sort, again) in
        Sort::ALL.into_iter().flat_map(|sort| [(sort, buy(10)), (sort, buy(10).limit(101))])
    {
        let rig = Rig::holding_ten(sort, "").await;
        rig.at_broker().market = Some(100);
        rig.next_write(Fate::Lost(9));
        hang_up_after(1, rig.send_as(bot(), sell(10))).await;
        assert_eq!(rig.send_as(bot(), again).await, "Answered 2");
        rig.next_write(Fate::NeverArrives);
        while rig.send_as(bot(), sell(10)).await == "Unknown" {}
        assert_eq!((rig.held(), rig.booked()), (0, 3), "{sort:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_opposite_order_ends_a_debt_only_once_it_has_filled() {
    for (status, outcome) in
        [(OrderStatus::Open, "Replayed 1"), (OrderStatus::Filled, "Answered 3")]
    {
        let rig = after_hanging_up(Sort::Lax, sell(4)).await;
        wait(2).await;
        assert_eq!(rig.send_as(bot(), buy(1).limit(90)).await, "Answered 2");
        rig.at_broker().orders[1].status = status;
        assert_eq!(rig.send_as(bot(), sell(4)).await, outcome);
    }
}

#[tokio::test(start_paused = true)]
async fn a_whole_close_is_always_forwarded_and_replayed_only_if_nothing_is_left() {
    let close_all =
        Intent { whole_position: true, symbol: None, side: None, ..Intent::of(&sell(1)) };
    let closed = |id: &str| Receipt {
        order_id: Some(id.into()),
        status: OrderStatus::Filled,
        ..Receipt::default()
    };
    let rejected = Fault::refused(Cause::Rejected, "no");
    for (reply, outcome) in [
        (Ok(closed("second")), "Answered second"),
        (Err(Fault { nothing_left: true, ..rejected.clone() }), "Replayed first"),
        (Err(rejected), "Rejected"),
    ] {
        let rig = Rig::holding_ten(Sort::Careful, "").await;
        let slowly = move |_| async move {
            wait(2).await;
            Ok(closed("first"))
        };
        hang_up_after(1, rig.write(ANYONE, Endpoints::default().place, close_all.clone(), slowly))
            .await;
        wait(2).await;
        assert_eq!(rig.send_native(close_all.clone(), reply).await, outcome);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_under_a_new_key_keeps_that_key_for_the_first_order() {
    let mut rig = Rig::new(Sort::Lax, "").await;
    rig.next_write(Fate::Lost(10));
    assert_eq!(rig.send_as(keyed("a"), buy(1)).await, "Unknown");
    assert_eq!(rig.send_as(keyed("b"), buy(1)).await, "Replayed 1");
    wait(86_400).await;
    rig.crash_and_restart().await;
    assert_eq!((rig.send_as(keyed("b"), buy(1)).await.as_str(), rig.booked()), ("Replayed 1", 1));
}

#[tokio::test(start_paused = true)]
async fn an_owed_order_is_told_of_listed_and_released() {
    let rig = after_hanging_up(Sort::Careful, buy(1)).await;
    wait(29).await;
    assert_eq!((rig.unresolved(), rig.notices()), (vec![], vec![]));
    wait(2).await;
    let [owed] = &rig.unresolved()[..] else { panic!("one order is owed") };
    assert_eq!((owed.owed.unwrap().blocks, rig.notices()), (true, vec!["OrderOwed".into()]));
    assert_eq!(rig.send_as(Caller::named("other"), buy(2)).await, "Answered 2");
    assert_eq!(rig.send_as(bot(), buy(2)).await, "Unsettled");

    assert_eq!(rig.release(&owed.id).await.unwrap().owed, None);
    assert_eq!(rig.send_as(bot(), buy(1)).await, "Answered 3");
    assert_eq!(rig.release(&owed.id).await, Err(ResolveError::NotOwed));
}

#[tokio::test(start_paused = true)]
async fn once_per_day_replays_an_exit_only_while_the_position_has_not_grown() {
    for sort in Sort::ALL {
        let rig = Rig::holding_ten(sort, "orders.once_per_day = true").await;
        assert_eq!(
            [rig.send(sell(4)).await, rig.send(sell(4)).await],
            ["Answered 1", "Replayed 1"]
        );
        rig.at_broker().held.insert("ACME".into(), 8.into());
        wait(20).await;
        assert_eq!((rig.send(sell(4)).await.as_str(), rig.held()), ("Answered 2", 4), "{sort:?}");

        assert_eq!(rig.send(sell(2).limit(110)).await, "Answered 3");
        rig.at_broker().orders[2].status = OrderStatus::Cancelled;
        assert_eq!(rig.send(sell(2).limit(110)).await, "Answered 4");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unlisted_rejection_comes_at_once_and_holds_back_only_its_own_entry() {
    let (rig, began) = (Rig::holding_ten(Sort::Lax, "").await, Instant::now());
    rig.at_broker().fates.extend([Fate::Unlisted(None); 2]);
    assert_eq!([rig.send(sell(4)).await, rig.send(buy(1)).await], ["Unrecognised"; 2]);
    assert_eq!(rig.send(sell(4).limit(110)).await, "Answered 1");
    assert_eq!(began.elapsed(), Duration::ZERO);
    assert_eq!(rig.send(buy(1)).await, "Unsettled");
    wait(8).await;
    assert_eq!(rig.send(buy(1)).await, "Answered 2");
    wait(600).await;
    assert_eq!((rig.notices(), rig.unresolved()), (vec!["ExitFailed".into()], vec![]));
}

#[tokio::test(start_paused = true)]
async fn an_order_that_was_taken_despite_an_unlisted_rejection_is_found_and_replayed() {
    for sort in Sort::ALL {
        let rig = Rig::new(sort, "").await;
        rig.next_write(Fate::Unlisted(Some(5)));
        assert_eq!(rig.send(buy(1)).await, "Unrecognised");
        wait(15).await;
        assert_eq!(rig.notices(), ["FoundAfterRejection"]);
        assert_eq!((rig.send(buy(1)).await.as_str(), rig.booked()), ("Replayed 1", 1));
    }
}

#[tokio::test(start_paused = true)]
async fn an_unlisted_error_that_is_slow_to_come_is_no_rejection() {
    let rig = Rig::new(Sort::Explicit, "").await;
    let slowly = |_| async {
        wait(3).await;
        Err(Fault::refused(Cause::Unrecognised, "never heard before"))
    };
    let write = rig.write(ANYONE, Endpoints::default().place, Intent::of(&buy(1)), slowly);
    assert_eq!(told(timeout(Duration::from_secs(60), write).await.unwrap()), "Unknown");
}
