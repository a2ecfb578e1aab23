//! No new entries, and every exit gets its try.

use std::future::ready;

use crate::rig::*;

fn short(symbol: &str) -> OrderRequest {
    OrderRequest::market(Effect::Open, Side::Sell, symbol, 1)
}

#[tokio::test(start_paused = true)]
async fn entries_are_refused_and_never_arrive_while_exits_pass() {
    for sort in [Sort::Careful, Sort::Lax] {
        let rig = Rig::holding_ten(sort, "").await;
        rig.take_market_data_down().await;
        for entry in [buy(1), short("OTHER"), sell(15)] {
            assert_eq!(rig.send(entry).await, "SafeState");
        }
        assert_eq!(rig.send(sell(10)).await, "Answered 1");
        rig.mend();
        wait(6).await;
        assert_eq!((rig.received("place"), rig.held()), (1, 0));
        assert_eq!(rig.send(buy(1)).await, "Answered 2");
        assert!(rig.notices().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_position_that_the_book_has_not_seen_can_be_closed() {
    for unreadable in [false, true] {
        let rig = Rig::new(Sort::Careful, "").await;
        rig.take_market_data_down().await;
        rig.at_broker().held.insert("ACME".into(), 10.into());
        if unreadable {
            rig.fail(&["positions"], hang());
        }
        assert_eq!(rig.send(buy(1)).await, "SafeState");
        assert_eq!(rig.send(sell(15)).await, if unreadable { "Rejected" } else { "SafeState" });
        assert_eq!(rig.send(sell(10)).await, "Answered 1");
        assert_eq!(rig.held(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_flag_the_last_known_position_decides() {
    let rig = Rig::holding_ten(Sort::Lax, "").await;
    rig.take_market_data_down().await;
    rig.fail(&["positions"], server_error());
    assert_eq!([rig.send(sell(15)).await, rig.send(sell(10)).await], ["SafeState", "Answered 1"]);
}

#[tokio::test(start_paused = true)]
async fn in_real_doubt_the_order_passes_and_a_person_is_told() {
    let rig = Rig::new(Sort::Lax, NO_PROBES).await;
    rig.halt("test").await.unwrap();
    rig.fail(&["positions"], server_error());
    assert_eq!(rig.send(sell(10)).await, "Answered 1");
    assert_eq!(rig.notices(), ["PassedInDoubt"]);
}

#[tokio::test(start_paused = true)]
async fn a_fill_that_positions_do_not_show_yet_can_be_protected() {
    let rig = Rig::new(Sort::Lax, "").await;
    assert_eq!(rig.send(buy(10)).await, "Answered 1");
    rig.at_broker().held.clear();
    rig.halt("test").await.unwrap();
    assert_eq!(
        [rig.send(sell(11).stop(90)).await, rig.send(sell(10).stop(90)).await],
        ["SafeState", "Answered 2"]
    );
    wait(61).await;
    assert_eq!(rig.send(sell(10)).await, "SafeState", "it never filled");
}

#[tokio::test(start_paused = true)]
async fn a_fill_that_positions_lack_for_most_of_a_minute_can_be_sold_and_a_person_is_told() {
    let rig = Rig::new(Sort::Lax, "").await;
    assert_eq!(rig.send(buy(10)).await, "Answered 1");
    rig.at_broker().held.clear();
    rig.halt("test").await.unwrap();
    wait(50).await;
    assert_eq!((rig.send(sell(10)).await.as_str(), rig.booked()), ("Answered 2", 2));
    assert_eq!(rig.notices(), ["PassedInDoubt"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_reads_nothing_does_not_end_an_outage_of_reads() {
    let rig = Rig::new(Sort::Explicit, "").await;
    rig.fail(&["balance", "positions", "probe account"], server_error());
    while rig.status().entries == Entries::Allowed {
        rig.balance(ANYONE).await.unwrap_err();
    }
    let (token, mut given) = (Endpoint::new("token", Lane::Account, "all"), 0);
    for _ in 0..300 {
        wait(1).await;
        given += rig.once(ANYONE, token, || async { Ok(()) }).await.into_iter().count();
        assert_eq!(rig.send(buy(1)).await, "SafeState");
    }
    assert!(given > 0 && rig.booked() == 0);
}

#[tokio::test(start_paused = true)]
async fn a_short_that_a_resting_order_opened_unseen_can_be_covered() {
    let mut fake = Sort::Careful.fake();
    fake.state.get_mut().book(&sell(10).limit(200), None, 0);
    let rig = Rig::with("us", fake, "").await;
    rig.halt("test").await.unwrap();
    rig.fail(&["positions"], server_error());
    rig.at_broker().held.insert("ACME".into(), (-10).into());
    assert_eq!((rig.send(buy(10)).await.as_str(), rig.held()), ("Answered 2", 0));
}

#[tokio::test(start_paused = true)]
async fn an_exit_gets_a_real_try_with_every_lane_open_and_its_failure_is_urgent() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    rig.fail(&["*"], Fault::refused(Cause::BadCredentials, "no").with_scope(Scope::Account));
    rig.balance(ANYONE).await.unwrap_err();
    assert_eq!([rig.send(buy(1)).await, rig.send(sell(10)).await], ["SafeState", "BadCredentials"]);
    assert_eq!(rig.notices(), ["ExitFailed"]);
    rig.mend();
    assert_eq!(rig.send(sell(10)).await, "Answered 1");
    assert_eq!(told(rig.cancel(ANYONE, "1").await), "Rejected");
    assert_eq!((rig.status().entries, rig.notices()), (Entries::Blocked, vec![]));
}

#[tokio::test(start_paused = true)]
async fn an_amendment_passes_unless_it_enlarges_or_reprices_an_entry() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    assert_eq!(
        [rig.send(buy(5).limit(90)).await, rig.send(sell(10).stop(80)).await],
        ["Answered 1", "Answered 2"]
    );
    rig.halt("test").await.unwrap();
    let amend = async |target: &str, quantity: Option<i32>, price: Option<i32>| {
        let (quantity, price, targets) =
            (quantity.map(Into::into), price.map(Into::into), vec![target.to_owned()]);
        let intent =
            Intent { action: Action::Amend, quantity, price, targets, ..Default::default() };
        let receipt = Receipt { order_id: Some(format!("{target}+")), ..Default::default() };
        told(
            rig.write(ANYONE, Endpoints::default().place, intent, move |_| {
                ready(Ok(receipt.clone()))
            })
            .await,
        )
    };
    assert_eq!(amend("1", Some(6), None).await, "SafeState");
    assert_eq!(amend("1", None, Some(91)).await, "SafeState");
    assert_eq!(amend("1", Some(3), Some(90)).await, "Answered 1+");
    assert_eq!(amend("1+", Some(3), None).await, "Answered 1++");
    assert_eq!(amend("1+", Some(4), None).await, "SafeState");
    assert_eq!(amend("2", None, Some(85)).await, "Answered 2+");
    assert_eq!(amend("unheard-of", Some(99), None).await, "Answered unheard-of+");
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_passed_in_doubt_opens_nothing_when_it_is_sent_again() {
    let mut rig = Rig::new(Sort::Careful, "").await;
    rig.fail(&["positions"], server_error());
    rig.crash_and_restart().await;
    rig.halt("a person said so").await.unwrap();
    rig.next_write(Fate::NeverArrives);
    assert_eq!([rig.send(buy(1)).await, rig.send(buy(1)).await], ["Unknown", "Rejected"]);
    assert_eq!((rig.received("place"), rig.booked()), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn no_entry_slips_through_while_the_first_probe_after_a_bad_key_is_out() {
    let rig = Rig::new(Sort::Explicit, "").await;
    rig.fail(&["place"], Fault::refused(Cause::BadCredentials, "bad key"));
    assert_eq!(rig.send(buy(1)).await, "BadCredentials");
    rig.mend();
    rig.fail(&["probe orders"], hang());
    for _ in 0..400 {
        wait(1).await;
        rig.send(buy(1)).await;
    }
    assert_eq!(rig.booked(), 0);
}
