//! The queue for rate limits and places in flight, as callers meet it.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::time::Instant;

use crate::rig::*;

pub async fn limited(calls: u32, seconds: u64, settings: &str) -> Rig {
    let mut fake = Sort::Explicit.fake();
    fake.capabilities.limits = vec![Limit::new("all", calls, Duration::from_secs(seconds))];
    fake.state.get_mut().held.insert("ACME".into(), 100.into());
    Rig::with("us", fake, &format!("{NO_PROBES}{settings}")).await
}

#[tokio::test(start_paused = true)]
async fn exits_go_ahead_of_waiting_entries_and_no_entry_goes_late() {
    let rig = limited(1, 1, "").await;
    let exits = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        join_all([rig.send(sell(1)), rig.send(sell(2))]).await
    };
    let (entries, _) = tokio::join!(join_all((11..=14).map(|size| rig.send(buy(size)))), exits);
    assert_eq!(entries, ["Answered 1", "Answered 4", "RateLimit", "RateLimit"]);
    wait(60).await;
    let state = rig.at_broker();
    let sizes: Vec<_> =
        state.orders.iter().map(|order| order.request.quantity.to_string()).collect();
    assert_eq!(sizes, ["11", "1", "2", "12"]);
    assert!(state.orders.windows(2).all(|pair| (pair[1].at - pair[0].at).as_secs() == 1));
}

#[tokio::test(start_paused = true)]
async fn reads_leave_room_for_orders_and_an_exit_goes_beyond_the_count() {
    let rig = limited(10, 60, "").await;
    let served = join_all((0..20).map(|_| rig.balance(ANYONE))).await;
    assert_eq!(served.iter().flatten().count(), 7);

    let began = Instant::now();
    assert_eq!(rig.send(buy(1)).await, "Answered 1");
    for size in 1..=5 {
        assert_eq!(rig.send(sell(size)).await, format!("Answered {}", size + 1));
    }
    assert_eq!(rig.send(buy(2)).await, "RateLimit");
    assert_eq!((began.elapsed(), rig.held()), (Duration::ZERO, 86));
}

#[tokio::test(start_paused = true)]
async fn where_a_breach_locks_everyone_out_an_exit_waits_as_long_as_its_caller() {
    let mut fake = Sort::Explicit.fake();
    fake.capabilities.limits = vec![Limit::new("all", 1, Duration::from_secs(60)).locking_out()];
    fake.state.get_mut().held.insert("ACME".into(), 100.into());
    let rig = Rig::with("us", fake, NO_PROBES).await;
    rig.positions(ANYONE).await.unwrap();
    wait(60).await;

    let began = Instant::now();
    assert_eq!(rig.send(sell(1)).await, "Answered 1");
    hang_up_after(10, rig.send(sell(2))).await;
    assert_eq!(rig.send(sell(3)).await, "Answered 2");
    assert_eq!((began.elapsed().as_secs(), rig.held()), (60, 96));
}

#[tokio::test(start_paused = true)]
async fn a_read_whose_caller_hangs_up_leaves_the_queue() {
    let rig = limited(1, 2, "").await;
    rig.balance(ANYONE).await.unwrap();
    let began = Instant::now();
    join_all((0..3).map(|_| hang_up_after(1, rig.balance(ANYONE)))).await;
    rig.positions(ANYONE).await.unwrap();
    assert_eq!((began.elapsed().as_secs(), rig.received("")), (2, 2));
}

#[tokio::test(start_paused = true)]
async fn a_canary_that_needs_more_than_the_guards_own_share_is_still_read_on_time() {
    let mut fake = Sort::Explicit.fake();
    fake.capabilities.limits = vec![Limit::new("all", 200, Duration::from_secs(60))];
    let rig = Rig::with("us", fake, "canary = 'ACME'\nstale_after = '4s'").await;
    wait(40).await;
    assert!(rig.received("quote") >= 39);
    rig.at_broker().frozen = true;
    wait(7).await;
    assert_eq!(rig.trouble().map(|trouble| trouble.fault.cause), Some(Cause::StaleData));
}

#[tokio::test(start_paused = true)]
async fn hung_reads_take_no_place_from_an_entry() {
    let rig = limited(1000, 1, "concurrency = 3").await;
    rig.fail(&["balance"], hang());
    let entry = async {
        wait(1).await;
        assert_eq!(rig.send(buy(1)).await, "Answered 1");
        assert_eq!(rig.received("balance"), 3);
    };
    tokio::join!(join_all((0..10).map(|_| rig.balance(ANYONE))), entry);
}

#[tokio::test(start_paused = true)]
async fn the_config_changes_or_lifts_the_limit() {
    for (setting, served) in [("'OFF'", 50), ("'3/m'", 3), ("{ all = '4 / 1m' }", 4)] {
        let rig = limited(1, 60, &format!("rate_limit = {setting}")).await;
        join_all((0..50).map(|_| rig.balance(ANYONE))).await;
        assert_eq!(rig.received(""), served);
    }
}

#[tokio::test(start_paused = true)]
async fn too_many_requests_silences_everyone_and_exits_only_briefly() {
    let rig = limited(1000, 1, "").await;
    rig.fail(
        &["balance"],
        Fault::refused(Cause::RateLimited, "429").with_wait(Duration::from_secs(30)),
    );
    let began = Instant::now();
    rig.balance(ANYONE).await.unwrap_err();
    assert_eq!(rig.positions(ANYONE).await, Err(Refusal::RateLimit.into()));
    assert_eq!(rig.send(sell(1)).await, "Answered 1");
    assert_eq!((began.elapsed().as_secs(), rig.received(""), rig.trouble()), (2, 2, None));
    wait(28).await;
    rig.positions(ANYONE).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn full_places_in_flight_hold_back_reads_and_not_exits() {
    let rig = limited(1000, 1, "concurrency = 3").await;
    rig.fail(&["balance"], hang());
    let meanwhile = async {
        wait(1).await;
        assert_eq!(rig.send(sell(1)).await, "Answered 1");
        assert_eq!(rig.received("balance"), 3);
    };
    let (reads, ()) = tokio::join!(join_all((0..2000).map(|_| rig.balance(ANYONE))), meanwhile);
    assert!(reads.iter().filter(|read| **read == Err(Refusal::Busy.into())).count() > 1990);
}

#[tokio::test(start_paused = true)]
async fn no_order_waits_out_a_sleep_or_a_halt() {
    let rig = limited(1, 2, "").await;
    assert_eq!(rig.send(buy(1)).await, "Answered 1");
    let sleep = async {
        wait(1).await;
        rig.context.clock.step(jiff::SignedDuration::from_hours(8));
    };
    assert_eq!(tokio::join!(rig.send(sell(1)), sleep).0, "TooLate");
    assert_eq!(rig.send(buy(3)).await, "Answered 2");

    let halt = async {
        wait(1).await;
        rig.halt("enough").await.unwrap();
    };
    assert_eq!(tokio::join!(rig.send(buy(2)), halt).0, "SafeState");
    assert_eq!((rig.booked(), rig.notices()), (2, vec!["ExitFailed".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_that_lets_nothing_through_becomes_an_outage() {
    let rig = Rig::new(Sort::Explicit, "").await;
    rig.fail(&["*"], Fault::refused(Cause::RateLimited, "429"));
    let began = Instant::now();
    while rig.trouble().is_none() && began.elapsed().as_secs() < 400 {
        rig.balance(ANYONE).await.unwrap_err();
        wait(5).await;
    }
    assert!((300..330).contains(&began.elapsed().as_secs()));
    rig.mend();
    wait(31).await;
    assert_eq!(rig.trouble(), None);
}

#[tokio::test(start_paused = true)]
async fn a_write_is_not_sent_if_its_caller_hangs_up_while_the_adapter_logs_in() {
    let rig = Rig::new(Sort::Explicit, "").await;
    let fake = rig.fake.clone();
    let log_in_and_send = move |stamp: Stamp| {
        let fake = fake.clone();
        async move {
            wait(2).await;
            stamp.in_time()?;
            fake.place(&buy(1), &stamp).await
        }
    };
    let endpoint = rig.capabilities().endpoints.place;
    hang_up_after(1, rig.write(ANYONE, endpoint, Intent::of(&buy(1)), log_in_and_send)).await;
    wait(5).await;
    assert_eq!((rig.received("place"), rig.trouble()), (0, None));
    let history = rig.history(HistoryQuery::default()).await.unwrap();
    assert_eq!(history[0].state, OrderState::Refused(Refusal::HungUp));
}

#[tokio::test(start_paused = true)]
async fn each_page_of_a_list_waits_for_a_slot() {
    let rig = limited(10, 1, "").await;
    rig.at_broker().further_pages = 20;
    rig.positions(ANYONE).await.unwrap();
    let times: Vec<_> = rig.at_broker().calls.iter().map(|&(_, time)| time).collect();
    assert!(times.len() > 20);
    assert!(times.windows(11).all(|calls| calls[10] - calls[0] >= Duration::from_secs(1)));
}

#[tokio::test(start_paused = true)]
async fn a_list_is_finished_without_a_slot_and_its_pages_are_still_counted() {
    let rig = limited(10, 60, "").await;
    rig.at_broker().further_pages = 7;
    rig.positions(ANYONE).await.unwrap();
    assert_eq!(rig.at_broker().calls.iter().filter(|(name, _)| name == "page").count(), 7);
    assert!(rig.balance(ANYONE).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn an_exit_that_waited_long_for_its_slot_is_still_tried_again() {
    let rig = limited(1, 1, "").await;
    rig.at_broker().fates.extend([(); 4].map(|()| Fate::Slow(0, false)));
    rig.next_write(Fate::NotSent);
    let answers = join_all((1..=5).map(|size| rig.send(sell(size)))).await;
    assert_eq!((answers[4].as_str(), rig.held()), ("Answered 5", 85));
}

#[tokio::test(start_paused = true)]
async fn tries_in_a_long_outage_leave_the_bots_their_reads_and_exits() {
    let mut fake = Sort::Careful.fake();
    fake.capabilities.limits = vec![Limit::new("all", 200, Duration::from_secs(60))];
    fake.state.get_mut().held.insert("ACME".into(), 15.into());
    let (rig, began) = (Rig::with("us", fake, "").await, Instant::now());
    rig.fail(&["place"], server_error());
    let exits = (1..=5).map(async |size| {
        while rig.send_as(Caller::named(&format!("bot{size}")), sell(size)).await == "Unknown" {
            wait(5).await;
        }
    });
    let reads = async {
        while began.elapsed().as_secs() < 70 {
            rig.balance(ANYONE).await.unwrap();
            wait(2).await;
        }
    };
    tokio::join!(join_all(exits), reads, wait(45).map(|()| rig.mend()));
    let in_a_minute =
        rig.at_broker().calls.iter().filter(|it| (it.1 - began).as_secs() < 60).count();
    assert!(in_a_minute < 176 && rig.held() == 0, "{in_a_minute} calls");
}
