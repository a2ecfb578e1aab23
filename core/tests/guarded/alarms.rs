//! What a person is told of a write, and when.

use mamori_core::event::Harm;
use mamori_core::notice::Topic;

use crate::rig::*;

fn harms(rig: &Rig) -> Vec<Harm> {
    rig.heard.harms.lock().drain(..).filter(|&harm| harm != Harm::Call).collect()
}

#[tokio::test(start_paused = true)]
async fn the_notice_of_an_unknown_order_says_whether_it_holds_exits_back() {
    for (sort, settings, intent, holds) in [
        (Sort::Lax, "", Intent::of(&sell(4)), true),
        (Sort::Lax, "", Intent::of(&buy(4)), false),
        (Sort::Lax, "", Intent::cancel("1"), false),
        (Sort::Lax, "", Intent { whole_position: true, ..Intent::of(&sell(10)) }, false),
        (Sort::Lax, "mode = 'observe'", Intent::of(&sell(4)), false),
        (Sort::Careful, "", Intent::of(&sell(4)), true),
        (Sort::Careful, "", Intent { client_id: ClientId::Wanted, ..Intent::of(&sell(4)) }, false),
    ] {
        let rig = Rig::holding_ten(sort, settings).await;
        assert_eq!(rig.send_native(intent.clone(), Err(server_error())).await, "Unknown");
        let failed_exit = (intent.side == Some(Side::Sell)).then_some(Harm::ExitFailed);
        let expected: Vec<_> = [Harm::OrderUnknown].into_iter().chain(failed_exit).collect();
        assert_eq!(harms(&rig), expected);
        let [Topic::OrderUnknown { holds_exits, .. }] = rig.heard.topics.lock()[..] else {
            panic!("one notice is due");
        };
        assert_eq!(holds_exits, holds, "{sort:?} {settings} {intent:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn when_the_caller_has_gone_a_person_is_told_once_the_search_has_had_its_time() {
    for (hidden_for, notices) in [(3, vec![]), (60, vec!["OrderUnknown"])] {
        let rig = Rig::new(Sort::Explicit, "").await;
        rig.next_write(Fate::Lost(hidden_for));
        hang_up_after(1, rig.send(buy(1))).await;
        wait(6).await;
        assert!(rig.notices().is_empty());
        wait(2).await;
        assert_eq!(rig.notices(), notices);
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_that_was_called_unknown_and_is_then_rejected_is_called_off() {
    let rig = Rig::new(Sort::Explicit, "").await;
    let reject_slowly = |_| async {
        wait(20).await;
        Err(Fault::refused(Cause::Rejected, "no"))
    };
    let first = rig.write(ANYONE, Endpoints::default().place, Intent::of(&buy(1)), reject_slowly);
    hang_up_after(10, first).await;
    assert_eq!(rig.send(buy(1)).await, "Unknown");
    assert_eq!(rig.send(buy(1)).await, "Answered 1", "it waited, and the first came to nothing");
    assert_eq!(rig.notices(), ["OrderUnknown", "NotAccepted"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_is_urgent_only_if_it_was_to_protect() {
    let amend = |target| Intent { action: Action::Amend, ..Intent::cancel(target) };
    let (down, rejected) = (Cause::Unreachable, Cause::Rejected);
    for (intent, cause, urgent, harm) in [
        (Intent::of(&buy(1)), down, false, None),
        (Intent::of(&sell(1)), down, true, Some(Harm::ExitFailed)),
        (Intent::of(&sell(1)), rejected, true, None),
        (Intent::cancel("1"), down, true, Some(Harm::ExitFailed)),
        (Intent::cancel("1"), rejected, false, None),
        (amend("1"), rejected, false, None),
        (amend("2"), rejected, true, None),
        (Intent { effect: Some(Effect::Open), ..amend("2") }, rejected, false, None),
    ] {
        let rig = Rig::holding_ten(Sort::Explicit, "").await;
        rig.send(buy(5).limit(90)).await;
        rig.send(sell(10).stop(80)).await;
        rig.send_native(intent.clone(), Err(Fault::not_sent(cause, "no"))).await;
        assert_eq!(rig.notices() == ["ExitFailed"], urgent, "{cause:?} {intent:?}");
        assert_eq!(harms(&rig), Vec::from_iter(harm), "{cause:?} {intent:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_entries_that_safe_state_stops_count_as_refused_by_an_outage() {
    let rig = Rig::new(Sort::Explicit, "orders.once_per_day = true").await;
    assert_eq!([rig.send(buy(1)).await, rig.send(buy(2)).await], ["Answered 1", "OncePerDay"]);
    rig.take_market_data_down().await;
    assert_eq!(rig.send(buy(2)).await, "SafeState");
    assert_eq!(harms(&rig), [Harm::EntryRefused]);
}

#[tokio::test(start_paused = true)]
async fn placed_orders_unguarded_writes_and_a_persons_word_are_all_told() {
    let rig = Rig::new(Sort::Explicit, "").await;
    rig.send(buy(1).limit(90)).await;
    rig.cancel(ANYONE, "1").await.unwrap();
    rig.send(buy(2)).await;
    rig.next_write(Fate::NeverArrives);
    let Err(CallError::Unknown { id }) = rig.place(ANYONE, buy(1)).await else { panic!() };
    rig.resolve(&id, Manual::NotPlaced).await.unwrap();
    rig.went_unguarded(ANYONE);
    assert_eq!(rig.notices(), ["OrderUnknown", "NotPlacedByHand", "Unguarded"]);
    assert_eq!(*rig.heard.placed.lock(), 2);
}
