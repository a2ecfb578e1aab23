//! What needs a person, and when it stops needing one.

use crate::rig::*;

fn concerns(rig: &Rig) -> Vec<&'static str> {
    rig.attention().iter().map(|concern| concern.kind.name()).collect()
}

fn stop() -> OrderRequest {
    OrderRequest { order_type: OrderType::Stop, stop_price: Some(90.into()), ..sell(10) }
}

async fn reject(rig: &Rig, caller: &str, order: OrderRequest) {
    rig.next_write(Fate::Rejected);
    assert_eq!(rig.send_as(Caller::named(caller), order).await, "Rejected");
}

#[tokio::test(start_paused = true)]
async fn a_failed_close_counts_across_a_restart_until_the_position_is_gone() {
    let mut rig = Rig::holding_ten(Sort::Explicit, "").await;
    assert!(concerns(&rig).is_empty());
    reject(&rig, "trend", sell(10)).await;
    rig.place(ANYONE, stop()).await.unwrap();
    wait(600).await;
    assert_eq!(concerns(&rig), ["exits-failed"], "a stop closes nothing");
    rig.crash_and_restart().await;
    assert_eq!(concerns(&rig), ["exits-failed"]);

    rig.at_broker().held.clear();
    wait(120).await;
    assert!(concerns(&rig).is_empty(), "a person closed it at the broker");
}

#[tokio::test(start_paused = true)]
async fn a_failed_close_that_is_dismissed_stays_so_until_another_fails() {
    let mut rig = Rig::holding_ten(Sort::Explicit, "").await;
    reject(&rig, "trend", sell(10)).await;
    let [failed] = &rig.open_exits()[..] else { panic!("{:?}", rig.open_exits()) };
    rig.release(&failed.id).await.unwrap();
    wait(1).await;
    assert!(concerns(&rig).is_empty());
    rig.crash_and_restart().await;
    assert!(concerns(&rig).is_empty());

    reject(&rig, "trend", sell(10)).await;
    assert_eq!(concerns(&rig), ["exits-failed"]);
}

#[tokio::test(start_paused = true)]
async fn a_close_that_comes_during_a_stop_is_told() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.shut_down().await;
    for order in [buy(1), sell(10)] {
        rig.place(ANYONE, order).await.unwrap_err();
    }
    assert_eq!(rig.notices(), ["ExitFailed"]);
}

#[tokio::test(start_paused = true)]
async fn a_search_that_hangs_is_trouble_before_the_next_check() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.fail(&["place", "find", "probe account", "probe orders", "probe quotes"], hang());
    hang_up_after(10, rig.send(sell(10))).await;
    wait(15).await;
    assert_eq!(rig.trouble().map(|it| it.fault.cause), Some(Cause::Timeout));
}

#[tokio::test(start_paused = true)]
async fn a_rejected_close_has_the_positions_read_at_once() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    wait(15).await;
    rig.at_broker().held.clear();
    reject(&rig, "trend", sell(10)).await;
    wait(3).await;
    assert!(concerns(&rig).is_empty(), "its stop had closed it");
}

#[tokio::test(start_paused = true)]
async fn a_failed_stop_counts_until_another_is_placed() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    reject(&rig, "trend", stop()).await;
    assert_eq!(concerns(&rig), ["exits-failed"]);
    rig.place(ANYONE, stop()).await.unwrap();
    assert!(concerns(&rig).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_failed_close_of_what_is_not_held_needs_nobody() {
    let rig = Rig::new(Sort::Explicit, "").await;
    wait(120).await;
    reject(&rig, "trend", sell(10)).await;
    assert!(concerns(&rig).is_empty());
}

#[tokio::test(start_paused = true)]
async fn one_services_failures_are_not_hidden_by_anothers_success() {
    let rig = Rig::new(Sort::Explicit, "").await;
    for _ in 0..3 {
        assert!(concerns(&rig).is_empty());
        reject(&rig, "trend", buy(1)).await;
        rig.place(&Caller::named("swing"), buy(2)).await.unwrap();
    }
    let failing = ConcernKind::OrdersFailing { service: Some("trend".to_owned()) };
    assert_eq!(rig.attention(), [failing.about("us")]);
    wait(12 * 3600).await;
    assert!(concerns(&rig).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_halt_hides_no_outage_and_leaves_nothing_behind() {
    let rig = Rig::new(Sort::Explicit, "").await;
    rig.take_market_data_down().await;
    rig.halt("earnings").await.unwrap();
    for _ in 0..3 {
        rig.place(ANYONE, buy(1)).await.unwrap_err();
    }
    assert_eq!(concerns(&rig), ["entries-paused", "halted"]);
    rig.mend();
    rig.resume().await.unwrap();
    wait(120).await;
    assert!(concerns(&rig).is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_owed_order_is_told_after_a_sleep_that_outlasts_its_block() {
    for order in [buy(1), sell(4)] {
        let rig = Rig::holding_ten(Sort::Explicit, "").await;
        rig.next_write(Fate::Slow(6, true));
        hang_up_after(5, rig.send(order)).await;
        wait(10).await;
        assert_eq!((rig.booked(), rig.notices()), (1, vec![]));
        rig.context.clock.step(jiff::SignedDuration::from_hours(1));
        wait(60).await;
        assert_eq!(rig.notices(), ["OrderOwed"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_close_counts_while_the_positions_may_not_show_its_entry() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.place(ANYONE, buy(1)).await.unwrap();
    rig.at_broker().held.clear();
    reject(&rig, "trend", sell(1)).await;
    wait(120).await;
    assert!(rig.holdings().unwrap().positions.is_empty());
    assert_eq!(concerns(&rig), ["exits-failed"]);
    wait(300).await;
    assert!(concerns(&rig).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_the_broker_cancels_is_told_once_and_counts_until_there_is_another() {
    for by_bot in [false, true] {
        let mut rig = Rig::holding_ten(Sort::Explicit, "").await;
        rig.place(ANYONE, stop()).await.unwrap();
        wait(300).await;
        if by_bot {
            rig.cancel(ANYONE, "1").await.unwrap();
        }
        rig.at_broker().orders[0].status = OrderStatus::Cancelled;
        wait(150).await;
        let lost = usize::from(!by_bot);
        assert_eq!((rig.notices().len(), rig.open_exits().len()), (lost, lost));
        rig.crash_and_restart().await;
        wait(600).await;
        assert_eq!((rig.notices().len(), rig.open_exits().len()), (0, lost));

        rig.place(ANYONE, stop()).await.unwrap();
        wait(60).await;
        assert!(concerns(&rig).is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_goes_between_two_runs_is_told_unless_it_filled_or_its_bot_cancelled_it() {
    for (end, by_bot, lost) in [
        (OrderStatus::Expired, false, 1),
        (OrderStatus::Cancelled, false, 1),
        (OrderStatus::Cancelled, true, 0),
        (OrderStatus::Filled, false, 0),
        (OrderStatus::Open, false, 0),
    ] {
        let mut rig = Rig::holding_ten(Sort::Explicit, "").await;
        rig.place(ANYONE, stop()).await.unwrap();
        wait(300).await;
        if by_bot {
            rig.cancel(ANYONE, "1").await.unwrap();
        }
        wait(1).await;
        rig.stop();
        rig.at_broker().orders[0].status = end;
        rig.at_broker().held.retain(|_, _| end != OrderStatus::Filled);
        wait(8 * 3600).await;
        for told in [lost, 0] {
            rig.crash_and_restart().await;
            wait(150).await;
            assert_eq!(rig.notices(), ["ExitFollowed"].repeat(told), "{end:?} {by_bot}");
            assert_eq!(concerns(&rig), ["stops-lost"].repeat(lost), "{end:?} {by_bot}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn positions_from_before_the_clock_was_set_back_do_not_speak_for_a_later_exit() {
    let rig = Rig::new(Sort::Explicit, "").await;
    wait(15).await;
    rig.context.clock.step(jiff::SignedDuration::from_mins(-10));
    rig.place(ANYONE, OrderRequest { symbol: "OTHER".into(), ..buy(1) }).await.unwrap();
    rig.at_broker().held.insert("ACME".into(), 10.into());
    reject(&rig, "trend", sell(10)).await;
    assert_eq!(concerns(&rig), ["exits-failed"]);
}
