//! A sleep, whether the timers stand still in it or run on.

use std::time::Duration;

use crate::rig::*;

const NAP: Duration = Duration::from_secs(100);

#[derive(Clone, Copy, Debug)]
enum Timers {
    StandStill,
    RunOn,
}

impl Timers {
    const BOTH: [Self; 2] = [Self::StandStill, Self::RunOn];

    async fn sleep(self, rig: &Rig) {
        match self {
            Self::StandStill => rig.context.clock.step(NAP.try_into().unwrap()),
            Self::RunOn => {
                rig.context.clock.freeze(NAP);
                tokio::time::advance(NAP).await;
            }
        }
    }

    async fn sleep_soon(self, rig: &Rig) {
        wait(1).await;
        self.sleep(rig).await;
    }
}

/// Ten are held, and a sale of four has been lost.
async fn after_a_lost_sale() -> Rig {
    let rig = Rig::holding_ten(Sort::Lax, "orders.listing_lag = '60s'").await;
    rig.next_write(Fate::NeverArrives);
    assert_eq!(rig.send(sell(4)).await, "Unknown");
    rig
}

#[tokio::test(start_paused = true)]
async fn an_exit_that_waited_across_it_is_not_sent() {
    for timers in Timers::BOTH {
        let rig = after_a_lost_sale().await;
        let (answer, ()) = tokio::join!(rig.send(sell(4)), timers.sleep_soon(&rig));
        assert_eq!((answer.as_str(), rig.booked()), ("TooLate", 0), "{timers:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn it_does_not_shorten_a_hold() {
    for timers in Timers::BOTH {
        let rig = after_a_lost_sale().await;
        timers.sleep(&rig).await;
        let count = async {
            wait(30).await;
            rig.booked()
        };
        let (answer, booked_meanwhile) = tokio::join!(rig.send(sell(4)), count);
        assert_eq!((booked_meanwhile, answer.as_str()), (0, "Answered 1"), "{timers:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn it_brings_no_lapse_nearer() {
    let rig = Rig::new(Sort::Explicit, "").await;
    rig.next_write(Fate::NeverArrives);
    assert_eq!(rig.send(buy(1)).await, "Unknown");
    for _ in 0..10 {
        Timers::RunOn.sleep(&rig).await;
        wait(5).await;
    }
    assert_eq!(rig.notices(), ["OrderUnknown"]);
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_may_have_waited_unread_is_refused_and_an_exit_is_not() {
    let rig = Rig::holding_ten(Sort::Explicit, "").await;
    Timers::RunOn.sleep(&rig).await;
    assert_eq!(rig.send(buy(1)).await, "TooLate");
    assert_eq!(rig.send(sell(4)).await, "Answered 1");
    wait(1).await;
    assert_eq!(rig.send(buy(1)).await, "Answered 2");
}

#[tokio::test(start_paused = true)]
async fn the_next_request_of_a_client_that_timed_out_in_it_is_a_retry() {
    for timers in Timers::BOTH {
        let rig = Rig::holding_ten(Sort::Lax, "").await;
        rig.next_write(Fate::Lost(3));
        let (fake, limit) = (rig.fake.clone(), Duration::from_secs(12));
        let send = move |stamp| {
            let fake = fake.clone();
            async move { fake.place(&sell(4), &stamp).await }
        };
        let intent = rig.fake.intent(&sell(4)).unwrap();
        let first = rig.write_within(ANYONE, Endpoints::default().place, intent, limit, send);
        let retry = async {
            timers.sleep_soon(&rig).await;
            rig.send(sell(4)).await
        };
        let (first, retry) = tokio::join!(first, retry);
        assert_eq!(
            (&*told(first), &*retry, rig.held()),
            ("Unknown", "Replayed 1", 6),
            "{timers:?}"
        );
    }
}
