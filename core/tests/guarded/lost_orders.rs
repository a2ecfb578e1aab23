//! The search, the lapse, and a person's word.

use std::future::ready;
use std::time::Duration;

use mamori_core::calendar::{Calendar, Exchange};

use crate::rig::*;

async fn unknown_id(rig: &Rig, order: OrderRequest) -> String {
    match rig.place(ANYONE, order).await {
        Err(CallError::Unknown { id }) => id,
        other => panic!("{other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_healthy_order_costs_the_broker_one_call() {
    for sort in Sort::ALL {
        let rig = Rig::new(sort, "").await;
        assert_eq!(
            [rig.send(buy(10)).await, rig.send(sell(10)).await],
            ["Answered 1", "Answered 2"]
        );
        assert_eq!(rig.received(""), 2, "nothing else comes before the answers");
        wait(30).await;
        // What is held is read for people just afterwards, and once the lists have caught up.
        assert_eq!(["place", "positions", ""].map(|call| rig.received(call)), [2, 2, 4]);
        assert_eq!(
            rig.history(HistoryQuery { open: true, ..Default::default() }).await.unwrap(),
            []
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_is_recovered_within_the_deadline_and_nobody_is_woken() {
    for sort in Sort::ALL {
        let rig = Rig::new(sort, "").await;
        assert_eq!(rig.send(buy(1)).await, "Answered 1");
        rig.next_write(Fate::Lost(6));
        assert_eq!(rig.send(buy(1)).await, "Recovered 2", "and not its answered twin");
        assert_eq!((rig.booked(), rig.notices()), (2, vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn only_what_provably_did_not_arrive_is_sent_again() {
    let rig = Rig::new(Sort::Lax, "").await;
    rig.next_write(Fate::NotSent);
    assert_eq!((rig.send(buy(1)).await.as_str(), rig.received("place")), ("Answered 1", 2));
    rig.next_write(Fate::NeverArrives);
    assert_eq!(rig.send(buy(1)).await, "Unknown");
    wait(2 * 86_400).await;
    assert_eq!(rig.received("place"), 3);
}

#[tokio::test(start_paused = true)]
async fn a_hanging_reply_is_overtaken_by_the_search_or_waited_for() {
    for (sort, hidden, outcome, seconds) in [
        (Sort::Careful, false, "Recovered 1", 2),
        (Sort::Explicit, false, "Recovered 1", 2),
        (Sort::Explicit, true, "Answered 1", 47),
    ] {
        let (rig, began) = (Rig::new(sort, "").await, tokio::time::Instant::now());
        rig.next_write(Fate::Slow(47, hidden));
        assert_eq!(
            (rig.send(buy(1)).await.as_str(), began.elapsed().as_secs()),
            (outcome, seconds)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_that_never_arrived_lapses_and_is_urgent_if_it_shows_up() {
    for sort in Sort::ALL {
        let rig = Rig::new(sort, "").await;
        rig.next_write(Fate::Lost(3600));
        assert_eq!(rig.send(buy(1)).await, "Unknown");
        assert_eq!(
            (rig.notices(), rig.status().unknown_orders),
            (vec!["OrderUnknown".to_owned()], 1)
        );

        // Searches that fail do not count.
        rig.fail(&["find"], server_error());
        wait(400).await;
        rig.mend();
        wait(105).await;
        assert_eq!(rig.send(buy(2)).await, "Unsettled");
        wait(20).await;
        assert_eq!(rig.notices(), ["Lapsed"]);
        assert_eq!(rig.send(buy(2)).await, "Answered 2");
        wait(3700).await;
        assert_eq!(rig.notices(), ["FoundAfterLapse"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_repeat_of_a_lapsed_order_goes_under_the_first_client_id() {
    for caller in [Caller::default(), keyed("k")] {
        let rig = Rig::new(Sort::Careful, "").await;
        rig.next_write(Fate::Lost(135));
        assert_eq!(rig.send_as(caller.clone(), buy(1)).await, "Unknown");
        wait(124).await;
        assert_eq!(rig.notices(), ["OrderUnknown", "Lapsed"]);
        assert_eq!(rig.send_as(caller, buy(1)).await, "Replayed 1");
        wait(600).await;
        assert_eq!((rig.booked(), rig.status().unknown_orders), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cache_of_orders_is_believed_only_on_the_next_trading_day() {
    let mut fake = Sort::Explicit.fake();
    let closed_tuesday =
        Calendar::new(Exchange::Nyse).with_closures([jiff::civil::date(2027, 1, 5)]);
    (fake.capabilities.lapse, fake.capabilities.market) =
        (Lapse::NextTradingDay, Market::of(closed_tuesday));
    let rig = Rig::with("us", fake, "").await;
    rig.next_write(Fate::NeverArrives);
    assert_eq!(rig.send(buy(1)).await, "Unknown");
    wait(37 * 3600).await;
    assert_eq!(rig.notices(), ["OrderUnknown"]);
    wait(2 * 3600).await;
    assert_eq!(rig.notices(), ["Lapsed"]);
}

#[tokio::test(start_paused = true)]
async fn two_candidates_are_no_match_and_a_person_settles_it() {
    let rig = Rig::new(Sort::Explicit, "").await;
    rig.at_broker().book(&buy(1), None, 0);
    rig.next_write(Fate::Lost(0));
    let id = unknown_id(&rig, buy(1)).await;
    wait(3600).await;
    assert_eq!(rig.notices(), ["OrderUnknown"]);

    let settled = rig.resolve(&id, Manual::Placed { order_id: Some("2".into()) }).await.unwrap();
    assert_eq!(settled.order_id(), Some("2"));
    assert_eq!(rig.notices(), ["PlacedByHand"]);
    rig.fail(&["find"], server_error());
    assert_eq!(rig.send(buy(1)).await, "Unsettled", "no reply of the broker's may be made up");
    rig.mend();
    wait(1).await;
    assert_eq!(rig.send(buy(1)).await, "Replayed 2");
    assert_eq!(
        rig.resolve(&id, Manual::NotPlaced).await,
        Err(ResolveError::NotInDoubt("accepted"))
    );
    assert_eq!(rig.resolve("nonsense", Manual::NotPlaced).await, Err(ResolveError::NotFound));

    rig.next_write(Fate::NeverArrives);
    let other = OrderRequest { symbol: "OTHER".into(), ..buy(1) };
    rig.resolve(&unknown_id(&rig, other.clone()).await, Manual::NotPlaced).await.unwrap();
    assert_eq!(rig.send(other).await, "Answered 3");
}

#[tokio::test(start_paused = true)]
async fn the_search_does_not_take_another_bots_order_that_is_still_in_flight() {
    for (fates, expected) in [
        ([Fate::Slow(5, false), Fate::NeverArrives], ["Answered 1", "Unknown"]),
        ([Fate::Hangs, Fate::Lost(0)], ["Unknown", "Unknown"]),
    ] {
        let rig = Rig::new(Sort::Explicit, "").await;
        rig.at_broker().fates.extend(fates);
        let first =
            tokio::time::timeout(Duration::from_secs(30), rig.send_as(Caller::named("a"), buy(1)));
        let (a, b) = tokio::join!(first, rig.send_as(Caller::named("b"), buy(1)));
        assert_eq!([a.unwrap_or("Unknown".into()), b], expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_transfer_is_never_repeated_until_a_person_says() {
    let rig = Rig::new(Sort::Careful, "").await;
    let transfer = async || {
        let intent = Intent { fingerprint: "transfer".into(), ..Default::default() };
        told(
            rig.write(ANYONE, Endpoints::default().place, intent, |_| ready(Err(server_error())))
                .await,
        )
    };
    assert_eq!(transfer().await, "Unknown");
    wait(86_400).await;
    let sent = rig.metrics().lane(Lane::Orders).failed;
    assert_eq!(
        (transfer().await.as_str(), sent),
        ("Unknown", rig.metrics().lane(Lane::Orders).failed)
    );
    assert_eq!(rig.send(buy(1)).await, "Answered 1");
}

#[tokio::test(start_paused = true)]
async fn time_asleep_brings_no_lapse_nearer() {
    let rig = Rig::new(Sort::Explicit, "").await;
    rig.next_write(Fate::NeverArrives);
    assert_eq!(rig.send(buy(1)).await, "Unknown");
    for _ in 0..10 {
        rig.context.clock.step(jiff::SignedDuration::from_secs(25));
        wait(5).await;
    }
    assert_eq!(rig.notices(), ["OrderUnknown"]);
}
