//! The promises, in the situations that take more than one fault to reach.

use std::time::Duration;

use futures_util::FutureExt;
use jiff::SignedDuration;
use mamori_core::status::Entries;
use mamori_core::{Caller, Decimal, Effect, Lane, OrderRequest};
use tokio::time::sleep;

use super::faults::{is_refusal, lost_and_unlisted, next_write};
use super::fixture::Operation;
use super::for_each;
use crate::Mishap::{self, *};
use crate::{Script, Target};

/// Promise 1, when the guard is killed with an order on its way and the bot then sends it again.
pub fn a_crash_does_not_double_an_order(kind: &str) {
    let faults =
        [next_write(Hang).after_accepting(), next_write(SlowAccept(Duration::from_secs(5)))];
    for_each(kind, faults, async |desk, script| {
        desk.attempt(&Operation::Positions).await.expect("a session");
        desk.simulation.inject(script.clone());
        let entry = Operation::Order(desk.entry());
        desk.attempt_for(Duration::from_secs(2), &entry).await.expect_err("no answer yet");
        assert_eq!(desk.simulation.counts().writes, 1, "the order should be on its way");

        desk.crash_and_restart().await;
        let answers = desk.insist(&entry).await;
        assert!(answers.iter().any(Result::is_ok), "the bot should get its order: {answers:?}");
        desk.heal().await;
        assert_eq!(desk.placed(), 1);
    });
}

/// Promise 1, when the broker dates an order well before or after the machine says it was sent.
pub fn a_wrong_clock_hides_no_lost_order(kind: &str) {
    for_each(kind, [30, 480, -480].map(SignedDuration::from_secs), async |desk, &error| {
        desk.restart_with_clock_off_by(error).await;
        // Some brokers take no order at all from such a machine.
        if desk.attempt(&Operation::Order(desk.entry())).await.is_ok() {
            desk.simulation.inject(next_write(Reset).after_accepting());
            desk.place(desk.exit()).await;
        }
        assert_eq!(desk.lots_held(), Decimal::ZERO);
    });
}

/// Promise 1, for a bot that retries at a fresh price, or with another size. Promise 2: its exits
/// pass meanwhile.
pub fn an_unknown_order_blocks_its_retry_at_another_price(kind: &str) {
    for_each(kind, [()], async |desk, ()| {
        desk.hold(1).await;
        lost_and_unlisted().into_iter().for_each(|script| desk.simulation.inject(script));
        let at = |ticks| Operation::Order(desk.entry().limit(desk.below_market(ticks)));
        let (first, repriced) = (at(20), at(21));
        let larger = OrderRequest { quantity: desk.plugin.quantity * Decimal::TWO, ..desk.entry() };

        for same_wish in [&first, &repriced] {
            let told = desk.attempt(same_wish).await;
            assert!(told.is_err() && !is_refusal(&told), "it should be called unknown: {told:?}");
        }
        let told = desk.attempt(&Operation::Order(larger)).await;
        assert!(is_refusal(&told), "another wish should be refused: {told:?}");
        desk.place(desk.exit()).await;

        desk.heal().await;
        assert_eq!((desk.working(), desk.lots_held()), (1, Decimal::ZERO));
        assert_eq!(desk.broker.status().unknown_orders, 0, "it should have been found");
    });
}

/// Promise 3: a stop that was unknown, then found, then cancelled, is really placed when it is
/// sent again.
pub fn a_cancelled_order_is_never_replayed(kind: &str) {
    for_each(kind, [()], async |desk, ()| {
        desk.hold(1).await;
        lost_and_unlisted().into_iter().for_each(|script| desk.simulation.inject(script));
        let stop = desk.exit().stop(desk.below_market(30));
        desk.attempt(&Operation::Order(stop.clone())).await.expect_err("its reply is lost");
        sleep(Duration::from_secs(60)).await;

        // By hand, at the broker: the guard sees no cancel go by.
        let now = desk.simulation.now();
        desk.simulation.venue(|venue| venue.cancel(now, venue.placed())).expect("a resting stop");
        desk.place(stop).await;
        assert_eq!((desk.placed(), desk.working()), (3, 1));
    });
}

/// Promises 2, 4 and 5, with market data or the account's reads down.
pub fn exits_pass_and_entries_stop_while_a_lane_is_down(kind: &str) {
    let outages = [ServerError(503), ErrorPage(502), Hang];
    let cases = [Lane::Quotes, Lane::Account].map(|lane| outages.map(|mishap| (lane, mishap)));
    for_each(kind, cases.concat(), async |desk, &(lane, mishap)| {
        desk.hold(2).await;
        desk.attempt(&Operation::Positions).await.expect("positions before the outage");
        desk.simulation.inject(Script::new(mishap).on(Target::Lane(lane)));
        desk.read_until_blocked(if lane == Lane::Quotes {
            &Operation::Quote
        } else {
            &Operation::Positions
        })
        .await;

        let told = desk.attempt(&Operation::Order(desk.entry())).await;
        assert!(is_refusal(&told), "an entry should be refused: {told:?}");
        let stop = desk.place(desk.exit().stop(desk.below_market(30))).await;
        desk.attempt(&Operation::Cancel(stop)).await.expect("a cancel should pass");
        desk.place(desk.exit()).await;

        desk.heal().await;
        assert_eq!((desk.placed(), desk.working(), desk.lots_held()), (3, 0, Decimal::ONE));
    });
}

/// Promise 2: the guard may believe that the broker is down, and an exit still gets a real try.
pub fn an_exit_is_tried_while_every_circuit_is_open(kind: &str) {
    let outages = Mishap::OUTAGES.into_iter().filter(|&mishap| mishap != RateLimit);
    for_each(kind, outages, async |desk, &mishap| {
        desk.hold(1).await;
        desk.simulation.inject(Script::new(mishap));
        desk.read_until_blocked(&Operation::Positions).await;
        sleep(Duration::from_secs(100)).await;

        desk.simulation.clear();
        assert_eq!(desk.broker.status().entries, Entries::Blocked);
        desk.place(desk.exit()).await;
        assert_eq!(desk.lots_held(), Decimal::ZERO);
    });
}

/// Promise 8: one failure costs a close a fraction of a second, with no retry by its bot.
pub fn a_whole_close_that_was_not_taken_is_done_within_a_second(kind: &str) {
    for_each(kind, [ServerError(503), ErrorPage(504)], async |desk, &mishap| {
        desk.hold(1).await;
        let close = Operation::Order(desk.exit());
        let is_enforced = desk.adapter().api.intent(&desk.exit()).expect("an intent").effect
            == Some(Effect::Close);
        if is_enforced || desk.capabilities().refuses_repeated_id {
            desk.simulation.inject(next_write(mishap));
            let told = desk.attempt_within(Duration::from_secs(1), &close).await;
            told.expect("it should be sent again");
            assert_eq!((desk.placed(), desk.lots_held()), (2, Decimal::ZERO));
        }
    });
}

/// Promise 4: what could not be sent during an outage is not sent after it.
pub fn no_order_outlives_an_outage(kind: &str) {
    for_each(kind, Mishap::OUTAGES, async |desk, &mishap| {
        desk.hold(1).await;
        desk.simulation.inject(Script::new(mishap));
        for order in [desk.entry(), desk.exit()] {
            desk.attempt(&Operation::Order(order)).await.expect_err("the broker is down");
        }
        desk.heal().await;
        assert_eq!((desk.placed(), desk.lots_held()), (1, Decimal::ONE));
    });
}

/// Promise 4, for an order that the guard has taken in and not yet sent.
pub fn no_order_outlives_its_caller_a_sleep_or_a_restart(kind: &str) {
    #[derive(Debug)]
    enum Meanwhile {
        HangUp,
        Sleep,
        Restart,
    }
    for_each(
        kind,
        [Meanwhile::HangUp, Meanwhile::Sleep, Meanwhile::Restart],
        async |desk, event| {
            let (broker, entry) = (desk.broker.clone(), desk.entry());
            let mut call = async move { broker.place(&Caller::default(), entry).await }.boxed();
            assert!((&mut call).now_or_never().is_none(), "it should be waiting for its turn");
            match event {
                Meanwhile::HangUp => drop(call),
                Meanwhile::Sleep => {
                    desk.context.clock.step(SignedDuration::from_mins(10));
                    call.await.expect_err("it is too late");
                }
                Meanwhile::Restart => desk.crash_and_restart().await,
            }
            desk.heal().await;
            assert_eq!(desk.simulation.counts().writes, 0);
        },
    );
}
