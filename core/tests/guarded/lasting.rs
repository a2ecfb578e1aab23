//! What must not turn the page green, and what must not keep it red.

use crate::rig::*;

fn concerns(rig: &Rig) -> Vec<&'static str> {
    rig.attention().iter().map(|concern| concern.kind.name()).collect()
}

async fn reject(rig: &Rig, caller: &str, order: OrderRequest) {
    rig.next_write(Fate::Rejected);
    assert_eq!(rig.send_as(Caller::named(caller), order).await, "Rejected");
}

fn refused() -> Fault {
    Fault::not_sent(Cause::Unreachable, "refused")
}

#[tokio::test(start_paused = true)]
async fn only_its_bots_exits_of_its_size_make_up_for_a_failed_one() {
    for (failed, caller, later, is_made_up) in [
        (sell(8), "trend", vec![sell(1)], false),
        (sell(8), "trend", vec![sell(8).limit(500)], false),
        (sell(8), "other", vec![sell(8)], false),
        (sell(8).stop(90), "trend", vec![sell(1).stop(90)], false),
        (sell(8), "trend", vec![sell(5), sell(3)], true),
        (sell(8).limit(500), "trend", vec![sell(8).limit(499)], true),
        (sell(8).stop(90), "trend", vec![sell(8)], true),
    ] {
        let mut rig = Rig::holding_ten(Sort::Explicit, "").await;
        reject(&rig, "trend", failed).await;
        for order in later.clone() {
            wait(1).await;
            rig.crash_and_restart().await;
            rig.place(&Caller::named(caller), order).await.unwrap();
        }
        wait(1).await;
        assert_eq!(concerns(&rig).is_empty(), is_made_up, "{caller} {later:?}");
        rig.crash_and_restart().await;
        assert_eq!(concerns(&rig).is_empty(), is_made_up, "{caller} {later:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_small_failed_exit_does_not_stand_for_a_large_one() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    reject(&rig, "trend", sell(10)).await;
    reject(&rig, "trend", sell(1)).await;
    rig.place(&Caller::named("trend"), sell(1)).await.unwrap();
    assert_eq!(Vec::from_iter(rig.open_exits().iter().map(|it| it.quantity)), [Some(10.into())]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_exit_does_not_come_back_with_the_next_position() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    reject(&rig, "trend", sell(10)).await;
    rig.at_broker().held.clear();
    wait(120).await;
    rig.place(ANYONE, buy(10)).await.unwrap();
    wait(120).await;
    assert!(concerns(&rig).is_empty());
}

#[tokio::test(start_paused = true)]
async fn failures_outlive_a_restart_however_many_orders_follow() {
    let mut rig = Rig::holding_ten(Sort::Explicit, "").await;
    for order in [sell(10), buy(1), buy(2)] {
        reject(&rig, "trend", order).await;
    }
    rig.halt("loop").await.unwrap();
    for _ in 0..210 {
        wait(1).await;
        rig.place(&Caller::named("other"), buy(1)).await.unwrap_err();
    }
    rig.resume().await.unwrap();
    rig.crash_and_restart().await;
    assert_eq!(concerns(&rig), ["exits-failed", "orders-failing"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_is_missed_although_no_run_lasts_for_two_reads() {
    let mut rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.place(ANYONE, sell(10).stop(90)).await.unwrap();
    wait(300).await;
    rig.at_broker().orders[0].status = OrderStatus::Cancelled;
    for _ in 0..6 {
        rig.crash_and_restart().await;
        wait(20).await;
    }
    assert_eq!((concerns(&rig), rig.notices()), (vec!["stops-lost"], vec!["ExitFollowed".into()]));
}

#[tokio::test(start_paused = true)]
async fn a_failed_cancel_or_move_counts_until_its_order_ends_or_it_is_made_up_for_or_dismissed() {
    let moved = Intent {
        action: Action::Amend,
        targets: vec!["1".into()],
        ..Intent::of(&sell(10).stop(95))
    };
    let cancel_all = Intent { targets: Vec::new(), ..Intent::cancel("1") };
    for (change, kind) in [
        (Intent::cancel("1"), "cancels-failed"),
        (cancel_all, "cancels-failed"),
        (moved, "exits-not-moved"),
    ] {
        for end in ["fills", "is sent again", "is dismissed"] {
            let mut rig = Rig::holding_ten(Sort::Explicit, "").await;
            rig.place(ANYONE, sell(10).stop(90)).await.unwrap();
            wait(30).await;
            for _ in 0..2 {
                rig.send_native(change.clone(), Err(refused())).await;
            }
            assert!(concerns(&rig).contains(&kind), "{kind}");
            wait(300).await;
            rig.crash_and_restart().await;
            wait(300).await;
            assert_eq!((concerns(&rig), rig.open_exits().len()), (vec![kind], 1));
            rig.notices();
            match end {
                "fills" => {
                    rig.at_broker().orders[0].status = OrderStatus::Filled;
                    rig.at_broker().held.clear();
                    wait(40).await;
                }
                "is sent again" => {
                    drop(rig.send_native(change.clone(), Ok(Receipt::default())).await)
                }
                _ => drop(rig.release(&rig.open_exits()[0].id).await.unwrap()),
            }
            assert_eq!((concerns(&rig), rig.notices()), (vec![], vec![]), "{kind} {end}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_of_an_order_that_has_filled_needs_nobody() {
    let rig = Rig::new(Sort::Explicit, "").await;
    rig.place(ANYONE, buy(1)).await.unwrap();
    rig.cancel(ANYONE, "1").await.unwrap_err();
    assert!(concerns(&rig).is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_failures_of_an_outage_and_those_that_are_dismissed_leave_nothing_behind() {
    for fault in [refused(), Fault::refused(Cause::Rejected, "no")] {
        let mut rig = Rig::holding_ten(Sort::Explicit, "").await;
        rig.fail(&["place"], fault.clone());
        for quantity in 1..=3 {
            rig.place(ANYONE, sell(quantity)).await.unwrap_err();
        }
        rig.mend();
        wait(600).await;
        assert_eq!(concerns(&rig).contains(&"orders-failing"), fault.is_rejection());
        for exit in rig.open_exits() {
            rig.release(&exit.id).await.unwrap();
        }
        wait(1).await;
        rig.crash_and_restart().await;
        assert!(concerns(&rig).is_empty(), "{:?}", concerns(&rig));
    }
}

#[tokio::test(start_paused = true)]
async fn a_lapsed_exit_is_urgent_only_while_its_position_is_held() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.lose_every_try(Caller::default(), sell(10)).await;
    wait(900).await;
    assert_eq!(
        rig.attention(),
        [ConcernKind::LapsedOrders { count: 1, has_exit: true }.about("us")]
    );
    rig.at_broker().held.clear();
    wait(120).await;
    assert_eq!(
        rig.attention(),
        [ConcernKind::LapsedOrders { count: 1, has_exit: false }.about("us")]
    );
}

#[tokio::test(start_paused = true)]
async fn an_exit_with_no_answer_counts_from_its_deadline() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.next_write(Fate::Slow(12, true));
    tokio::join!(rig.send(sell(10)), async {
        wait(7).await;
        assert!(concerns(&rig).is_empty());
        wait(2).await;
        assert_eq!(concerns(&rig), ["exits-waiting"]);
    });
    assert!(concerns(&rig).is_empty());
}
