//! Which later writes keep an order from being replayed, and which do not.

use crate::rig::*;

/// Ten are held, and `order` has been found since its caller was told "unknown".
async fn after_finding(sort: Sort, order: &OrderRequest) -> Rig {
    let rig = Rig::holding_ten(sort, "").await;
    rig.next_write(Fate::Lost(10));
    assert_eq!(rig.send(order.clone()).await, "Unknown");
    wait(10).await;
    rig
}

fn cancel_all() -> Intent {
    Intent { action: Action::Cancel, ..Intent::default() }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_overtakes_only_the_orders_that_it_covers() {
    let stop = sell(4).stop(90);
    for (cancel, covers) in [
        (cancel_all(), true),
        (Intent { symbol: Some("ACME".into()), ..cancel_all() }, true),
        (Intent { symbol: Some("OTHER".into()), ..cancel_all() }, false),
        (Intent { symbols: vec!["OTHER".into(), "ACME".into()], ..cancel_all() }, true),
        (Intent { symbols: vec!["OTHER".into()], ..cancel_all() }, false),
        (Intent { effect: Some(Effect::Close), ..cancel_all() }, true),
        (Intent { effect: Some(Effect::Open), ..cancel_all() }, false),
        (Intent { side: Some(Side::Sell), ..cancel_all() }, true),
        (Intent { side: Some(Side::Buy), ..cancel_all() }, false),
        (Intent::cancel("7"), false),
    ] {
        let rig = after_finding(Sort::Explicit, &stop).await;
        rig.send_native(cancel.clone(), Ok(Receipt::default())).await;
        let outcome = if covers { "Answered 2" } else { "Replayed 1" };
        assert_eq!(rig.send(stop.clone()).await, outcome, "{cancel:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_by_client_id_counts_unless_it_provably_failed() {
    let stop = sell(4).stop(90);
    for (reply, outcome) in [
        (Ok(Receipt::default()), "Answered 2"),
        (Err(server_error()), "Answered 2"),
        (Err(Fault::refused(Cause::Rejected, "no")), "Replayed 1"),
    ] {
        let rig = after_finding(Sort::Lax, &stop).await;
        let client_id = rig.at_broker().orders[0].client_id.clone().unwrap();
        rig.send_native(Intent::cancel(&client_id), reply).await;
        assert_eq!(rig.send(stop.clone()).await, outcome);
    }
}

#[tokio::test(start_paused = true)]
async fn what_traded_before_its_cancel_is_replayed_and_an_entry_never_goes_twice_on_a_guess() {
    use OrderStatus::*;
    let (entry, exit) = (buy(5).limit(90), sell(5).limit(110));
    for (order, status, outcome) in [
        (&entry, Some(Filled), "Replayed 1"),
        (&entry, Some(PartlyFilled), "Replayed 1"),
        (&entry, Some(Open), "Answered 2"),
        (&entry, None, "Unknown"),
        (&exit, Some(Filled), "Replayed 1"),
        (&exit, Some(PartlyFilled), "Answered 2"),
    ] {
        let rig = after_finding(Sort::Careful, order).await;
        rig.send_native(cancel_all(), Ok(Receipt::default())).await;
        match status {
            Some(status) => rig.at_broker().orders[0].status = status,
            None => rig.fail(&["find"], server_error()),
        }
        assert_eq!(rig.send(order.clone()).await, outcome, "{status:?} {order:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_gets_the_best_known_status_of_its_order() {
    use OrderStatus::*;
    for (cancelled, listed, told) in [
        (false, None, Open),
        (false, Some(Filled), Filled),
        (false, Some(Expired), Expired),
        (true, None, Cancelled),
        (true, Some(Open), Cancelled),
    ] {
        let rig = Rig::new(Sort::Careful, "").await;
        rig.next_write(Fate::Lost(10));
        assert_eq!(rig.send_as(keyed("k"), buy(1).limit(90)).await, "Unknown");
        wait(10).await;
        if cancelled {
            rig.cancel(ANYONE, "1").await.unwrap();
        }
        match listed {
            Some(status) => rig.at_broker().orders[0].status = status,
            None => rig.fail(&["find"], server_error()),
        }
        let again = rig.place(&keyed("k"), buy(1).limit(90)).await.unwrap();
        assert_eq!((again.receipt.status, rig.booked()), (told, 1), "{cancelled} {listed:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_filled_order_outlasts_a_cancel_of_everything_and_orders_that_do_not_reverse_it() {
    let rig = after_finding(Sort::Explicit, &sell(4)).await;
    rig.send_native(cancel_all(), Ok(Receipt::default())).await;
    let elsewhere = OrderRequest { symbol: "OTHER".into(), ..buy(1) };
    assert_eq!([rig.send(elsewhere).await, rig.send(sell(1)).await], ["Answered 2", "Answered 3"]);
    let searches = rig.received("find");
    assert_eq!((rig.send(sell(4)).await.as_str(), rig.held()), ("Replayed 1", 5));
    assert_eq!(rig.received("find"), searches);
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_was_cancelled_while_unknown_is_not_revived_by_a_refused_resend() {
    let (rig, stop) = (Rig::holding_ten(Sort::Careful, "").await, sell(4).stop(90));
    rig.next_write(Fate::Lost(10));
    assert_eq!(rig.send(stop.clone()).await, "Unknown");
    let client_id = rig.at_broker().orders[0].client_id.clone().unwrap();
    rig.send_native(Intent::cancel(&client_id), Ok(Receipt::default())).await;
    assert_eq!(rig.send(stop).await, "Answered 2");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_was_on_its_way_at_a_crash_overtakes() {
    let stop = sell(4).stop(90);
    let mut rig = after_finding(Sort::Explicit, &stop).await;
    rig.fail(&["find"], server_error());
    rig.fail(&["cancel"], hang());
    hang_up_after(1, rig.cancel(ANYONE, "1")).await;
    rig.at_broker().orders[0].status = OrderStatus::Cancelled;
    rig.crash_and_restart().await;
    assert_eq!(rig.send(stop).await, "Answered 2");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_overtakes_an_order_that_a_slow_list_then_shows_as_working() {
    let (rig, stop) = (Rig::holding_ten(Sort::Explicit, "").await, sell(4).stop(90));
    rig.at_broker().lists_in = 4;
    rig.next_write(Fate::Lost(0));
    hang_up_after(1, rig.send(stop.clone())).await;
    rig.cancel(ANYONE, "1").await.unwrap();
    rig.at_broker().lists_in = 0;
    assert_eq!(rig.send(stop).await, "Answered 2");
}

#[tokio::test(start_paused = true)]
async fn neither_a_rejected_cancel_nor_an_unknown_opposite_order_overtakes_later_on() {
    let (mut rig, stop) = (Rig::holding_ten(Sort::Explicit, "").await, sell(4).stop(90));
    rig.next_write(Fate::Lost(20));
    assert_eq!(rig.send(stop.clone()).await, "Unknown");
    rig.send_native(Intent::cancel("1"), Err(Fault::refused(Cause::Rejected, "no"))).await;
    rig.next_write(Fate::NeverArrives);
    assert_eq!(rig.send(buy(1)).await, "Unknown");
    wait(20).await;
    rig.crash_and_restart().await;
    assert_eq!(rig.send(stop).await, "Replayed 1");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_of_everything_from_before_an_order_arrived_does_not_overtake_it_once_found() {
    let (rig, stop) = (Rig::holding_ten(Sort::Explicit, "").await, sell(4).stop(90));
    rig.next_write(Fate::Lost(20));
    let cancel = async {
        wait(1).await;
        rig.send_native(cancel_all(), Ok(Receipt::default())).await
    };
    assert_eq!(tokio::join!(rig.send(stop.clone()), cancel).0, "Unknown");
    wait(20).await;
    assert_eq!(rig.send(stop).await, "Replayed 1");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_is_on_its_way_when_the_order_is_found_and_then_fails_does_not_overtake() {
    let (rig, stop) = (Rig::holding_ten(Sort::Explicit, "").await, sell(4).stop(90));
    rig.next_write(Fate::Lost(10));
    assert_eq!(rig.send(stop.clone()).await, "Unknown");
    let rejected_slowly = async |_| {
        wait(20).await;
        Err(Fault::refused(Cause::Rejected, "no"))
    };
    let cancel =
        rig.write(ANYONE, Endpoints::default().cancel, Intent::cancel("1"), rejected_slowly);
    assert_eq!(told(cancel.await), "Rejected");
    assert_eq!((rig.send(stop).await, rig.booked()), ("Replayed 1".into(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_sale_does_not_reverse_an_entry_that_was_sent_again_after_it() {
    let rig = Rig::holding_ten(Sort::Careful, "").await;
    rig.next_write(Fate::Hangs);
    hang_up_after(1, rig.send(buy(4))).await;
    rig.next_write(Fate::Slow(6, true));
    let retry = async {
        wait(1).await;
        rig.next_write(Fate::Slow(8, true));
        hang_up_after(1, rig.send(buy(4))).await;
    };
    let (sold, ()) = tokio::join!(rig.send(sell(3)), retry);
    assert_eq!(sold, "Answered 1");
    wait(40).await;
    assert_eq!((rig.booked(), rig.unresolved().len()), (2, 1));
    assert_eq!(rig.send(buy(4)).await, "Replayed 2");
}
