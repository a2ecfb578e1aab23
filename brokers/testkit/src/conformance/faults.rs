//! Every fault against every operation.

use std::time::Duration;

use mamori_core::notice::{Resolution, Topic};
use mamori_core::status::{Entries, HistoryQuery, OrderState};
use mamori_core::{Action, Caller, Capabilities, Decimal, Delivery, Fault, Lane, OrderRequest};

use super::fixture::{BOT_TIMEOUT, Operation};
use super::{Desk, Door, for_each};
use crate::Mishap::{self, *};
use crate::{Script, Target};

pub(super) fn next_write(mishap: Mishap) -> Script {
    Script::new(mishap).on(Target::Writes).times(1)
}

pub(super) fn lost_and_unlisted() -> Vec<Script> {
    vec![next_write(Reset).after_accepting(), next_write(LateVisibility(Duration::from_secs(35)))]
}

fn write_faults() -> Vec<Vec<Script>> {
    let delays = [1, 20].map(Duration::from_secs).into_iter();
    let delays = delays.flat_map(|delay| [Slow(delay), SlowAccept(delay), LateVisibility(delay)]);
    let undone = Mishap::OUTAGES.into_iter().chain(delays).chain([Rejection]).map(next_write);
    let lost = Mishap::LOSSES.map(|loss| next_write(loss).after_accepting());
    undone.chain(lost).map(|script| vec![script]).chain([lost_and_unlisted()]).collect()
}

/// With no fault, each write arrives once, identical ones included, and the reads tell the truth.
pub fn a_healthy_broker_gets_each_write_once(kind: &str) {
    for_each(kind, [()], async |desk, ()| {
        let (caller, symbol, quantity) =
            (Caller::default(), desk.plugin.symbol, desk.plugin.quantity);
        desk.attempt(&Operation::Quote).await.expect("a quote");
        assert_eq!(desk.attempt(&Operation::Positions).await.expect("positions"), "0");
        let quote = desk.broker.quote(&caller, symbol).await.expect("a typed quote").quote;
        assert!(quote.bid.is_some() && quote.bid < quote.ask, "a bid under an ask: {quote:?}");
        assert!(
            desk.broker.balance(&caller).await.expect("a balance").buying_power > Decimal::ZERO
        );

        let ids = [desk.place(desk.entry()).await, desk.place(desk.entry()).await];
        assert_ne!(ids[0], ids[1], "identical orders that were each answered should both land");
        let held = desk.broker.positions(&caller).await.expect("typed positions");
        assert!(held.iter().all(|position| position.symbol == symbol), "{held:?}");
        assert_eq!(held.iter().map(|p| p.quantity).sum::<Decimal>(), quantity * Decimal::TWO);

        let stop = desk.place(desk.exit().stop(desk.below_market(30))).await;
        let working = desk.broker.orders(&caller).await.expect("typed orders");
        let listed: Vec<_> = working.iter().map(|o| (&*o.id, &*o.symbol, o.quantity)).collect();
        assert_eq!(listed, [(&*stop, symbol, Some(quantity))]);
        desk.attempt(&Operation::Cancel(stop)).await.expect("a cancel");
        desk.place(desk.exit()).await;

        assert_eq!((desk.placed(), desk.working(), desk.lots_held()), (4, 0, Decimal::ONE));
        assert_eq!(desk.simulation.counts().writes, 5);
    });
}

/// Promise 3: no fault turns into an empty list or an old price. Promise 5: none needs a restart.
pub fn a_failed_read_is_an_error_and_the_broker_comes_back(kind: &str) {
    for_each(kind, Mishap::OUTAGES, async |desk, &mishap| {
        desk.hold(1).await;
        desk.attempt(&Operation::Quote).await.expect("a quote before the outage");
        desk.simulation.inject(Script::new(mishap));
        for read in [Operation::Positions, Operation::Quote] {
            let told = desk.attempt(&read).await;
            assert!(told.is_err(), "{read:?} should fail, and gave {told:?}");
        }
        if desk.door == Door::Typed {
            desk.broker.orders(&Caller::default()).await.expect_err("orders should fail");
            desk.broker.balance(&Caller::default()).await.expect_err("the balance should fail");
        }

        desk.heal().await;
        desk.attempt(&Operation::Quote).await.expect("a quote after the outage");
        assert_eq!(
            desk.attempt(&Operation::Positions).await.expect("positions after the outage"),
            "1"
        );
        desk.hold(1).await;
        assert_eq!(desk.lots_held(), Decimal::TWO);
    });
}

/// One transient failure of a read never reaches the caller.
pub fn a_blip_is_retried(kind: &str) {
    let blips = [ServerError(500), ErrorPage(502), Slow(Duration::from_secs(2))];
    for_each(kind, blips, async |desk, &mishap| {
        desk.hold(1).await;
        desk.simulation.inject(Script::new(mishap).on(Target::Lane(Lane::Account)).times(1));
        assert_eq!(desk.attempt(&Operation::Positions).await.expect("a second try"), "1");
        assert_eq!(desk.simulation.counts().faulted, 1);
    });
}

/// Promises 1 and 3, for a bot that sends an entry up to three times.
pub fn no_fault_doubles_an_entry(kind: &str) {
    for_each(kind, write_faults(), async |desk, scripts| {
        at_most_once(desk, scripts, desk.entry()).await
    });
}

/// The same for a partial exit, which the broker would gladly carry out twice.
pub fn no_fault_doubles_an_exit(kind: &str) {
    for_each(kind, write_faults(), async |desk, scripts| {
        desk.hold(3).await;
        at_most_once(desk, &within_listing_lag(desk, scripts), desk.exit()).await;
    });
}

/// An exit is held only for `listing_lag`. A broker that hides it for longer, and does not refuse
/// its id, gets the bot's retry too, as it would without the guard. A person must then be told.
pub fn an_exit_that_is_doubled_beyond_the_listing_lag_is_reported(kind: &str) {
    for_each(kind, [()], async |desk, ()| {
        desk.hold(3).await;
        let hidden = desk.capabilities().listing_lag + Duration::from_secs(40);
        desk.simulation.inject(next_write(Reset).after_accepting());
        desk.simulation.inject(next_write(LateVisibility(hidden)));
        let exit = Operation::Order(desk.exit());
        desk.attempt(&exit).await.expect_err("its reply is lost");
        let _ = desk.attempt_within(hidden, &exit).await;
        desk.heal().await;

        let is_double = |topic: &&Topic| {
            matches!(topic, Topic::OrderResolved { resolution: Resolution::Doubled, .. })
        };
        let doubles = usize::from(!desk.capabilities().refuses_repeated_id);
        assert_eq!(desk.lots_held(), Decimal::from(2 - doubles));
        assert_eq!(desk.told().iter().filter(is_double).count(), doubles, "{:?}", desk.told());
    });
}

/// These scripts, with no order hidden for longer than the adapter says that its broker hides one.
/// A broker that refuses repeated ids gets them as they are.
fn within_listing_lag(desk: &Desk, scripts: &[Script]) -> Vec<Script> {
    let Capabilities { listing_lag, refuses_repeated_id, .. } = desk.capabilities();
    let longest = listing_lag.saturating_sub(Duration::from_millis(100));
    let shortened = |script: &Script| match script.fault {
        _ if refuses_repeated_id => script.fault,
        LateVisibility(lag) => LateVisibility(lag.min(longest)),
        // The hold is counted from when the bot hangs up.
        SlowAccept(delay) => SlowAccept(delay.min(BOT_TIMEOUT + longest)),
        fault => fault,
    };
    scripts.iter().map(|script| Script { fault: shortened(script), ..script.clone() }).collect()
}

/// The same for a protective stop, which rests.
pub fn no_fault_doubles_a_stop(kind: &str) {
    for_each(kind, write_faults(), async |desk, scripts| {
        desk.hold(3).await;
        let stop = desk.exit().stop(desk.below_market(30));
        at_most_once(desk, &within_listing_lag(desk, scripts), stop).await;
    });
}

/// Promise 3: a bot is told that an order is cancelled only if it is. Promise 2: a cancel that is
/// sent again gets through.
pub fn no_fault_fakes_a_cancel(kind: &str) {
    for_each(kind, write_faults(), async |desk, scripts| {
        let cancel = Operation::Cancel(desk.place(desk.entry().limit(desk.below_market(20))).await);
        scripts.iter().for_each(|script| desk.simulation.inject(script.clone()));
        let told = desk.attempt(&cancel).await;
        assert!(
            told.is_err() || desk.working() == 0,
            "it should be cancelled, as the bot was told"
        );
        if desk.working() == 1 {
            let answers = desk.insist(&cancel).await;
            desk.heal().await;
            assert_eq!(desk.working(), 0, "a further cancel should get through: {answers:?}");
        }
        assert_eq!(desk.placed(), 1);
    });
}

/// A rejection is passed on as "not placed", and says nothing about the broker's health.
pub fn rejections_trip_nothing(kind: &str) {
    for_each(kind, [()], async |desk, ()| {
        desk.simulation.inject(Script::new(Rejection).on(Target::Writes).times(12));
        for _ in 0..12 {
            let told = desk.attempt(&Operation::Order(desk.entry())).await;
            assert!(is_refusal(&told), "it should read as not placed: {told:?}");
        }
        assert_eq!(desk.simulation.counts().writes, 12, "each should be sent once");
        assert_eq!(desk.broker.status().entries, Entries::Allowed);
        desk.hold(1).await;
        assert_eq!(desk.placed(), 1);
    });
}

pub(super) fn is_refusal(told: &Result<String, Fault>) -> bool {
    told.as_ref().is_err_and(|fault| fault.delivery != Delivery::MaybeAccepted)
}

async fn at_most_once(desk: &mut Desk, scripts: &[Script], order: OrderRequest) {
    let before = desk.placed();
    scripts.iter().for_each(|script| desk.simulation.inject(script.clone()));
    let answers = desk.insist(&Operation::Order(order)).await;
    let succeeded = answers.iter().any(Result::is_ok);
    desk.heal().await;

    let placed = desk.placed() - before;
    assert!(placed <= 1, "the broker has {placed} orders: {answers:?}");
    assert!(placed == 1 || !succeeded, "the bot believes in an order that is not there");
    assert!(placed == 0 || !answers.iter().all(is_refusal), "told not placed: {answers:?}");
    if let [lost] = scripts
        && lost.accepted
    {
        assert!(!is_refusal(&answers[0]), "a live order was called not placed: {answers:?}");
        assert!(succeeded || lost.fault == Hang, "the bot should get its order: {answers:?}");
    }
    let journal = desk.broker.history(HistoryQuery::default()).await.expect("the journal");
    let accepted = journal.iter().filter(|record| {
        record.intent.action == Action::Place && matches!(record.state, OrderState::Accepted { .. })
    });
    assert_eq!(accepted.count() as u64, desk.placed(), "the journal should agree: {journal:#?}");
}
