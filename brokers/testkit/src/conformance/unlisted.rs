//! Errors in the broker's own format, with a code and words that the adapter has never seen.

use std::time::Duration;

use mamori_core::notice::{Resolution, Topic};
use mamori_core::status::Entries;
use mamori_core::{Decimal, Lane};
use tokio::time::sleep;

use super::faults::{is_refusal, next_write};
use super::fixture::Operation;
use super::for_each;
use crate::Mishap::Unlisted;
use crate::{Script, Target, Trouble};

/// Less than any retry, search or hold takes.
const AT_ONCE: Duration = Duration::from_millis(100);
/// More failures in a row than open a breaker.
const MANY: usize = 8;

/// The bot has the broker's own answer at once, nothing else pauses, and the next exit goes.
pub fn an_unlisted_error_is_passed_on_and_pauses_nothing(kind: &str) {
    #[derive(Debug)]
    enum Call {
        Quote,
        Positions,
        Entry,
        Exit,
        Cancel,
    }
    let calls = [Call::Quote, Call::Positions, Call::Entry, Call::Exit, Call::Cancel];
    for_each(kind, calls, async |desk, call| {
        desk.hold(2).await;
        desk.attempt(&Operation::Quote).await.expect("a quote");
        let stop = desk.place(desk.exit().stop(desk.below_market(30))).await;
        // The guard's own reads after these orders would otherwise meet the bot's faults.
        sleep(Duration::from_secs(120)).await;
        let (operation, target, times) = match call {
            Call::Quote => (Operation::Quote, Target::Lane(Lane::Quotes), MANY),
            Call::Positions => (Operation::Positions, Target::Lane(Lane::Account), MANY),
            // The retry of an entry waits until the first would have been listed.
            Call::Entry => (Operation::Order(desk.entry()), Target::Writes, 1),
            Call::Exit => (Operation::Order(desk.exit()), Target::Writes, MANY),
            Call::Cancel => (Operation::Cancel(stop), Target::Writes, MANY),
        };
        for _ in 0..times {
            desk.simulation.inject(Script::new(Unlisted).on(target.clone()).times(1));
            let told = desk.attempt_within(AT_ONCE, &operation).await;
            let words = format!("{told:?}");
            let is_the_brokers = words.contains(Trouble::UNLISTED_TEXT)
                || words.contains(&Trouble::UNLISTED_CODE.to_string());
            assert!(is_the_brokers, "the bot should have the broker's own answer: {words}");
            assert!(target != Target::Writes || is_refusal(&told), "not placed: {words}");
        }
        let status = desk.broker.status();
        assert_eq!((status.entries, status.class), (Entries::Allowed, None), "{status:?}");
        assert!(status.broken_endpoints.is_empty() && status.unknown_orders == 0, "{status:?}");

        for next in [Operation::Order(desk.exit()), Operation::Quote, Operation::Positions] {
            desk.attempt_within(AT_ONCE, &next).await.expect("the next call should go at once");
        }
        desk.heal().await;
        assert_eq!((desk.placed(), desk.working(), desk.lots_held()), (3, 1, Decimal::ONE));
        let is_doubt = |topic: &Topic| {
            matches!(topic, Topic::OrderUnknown { .. } | Topic::OrderResolved { .. })
        };
        assert!(!desk.told().iter().any(is_doubt), "the watch is quiet: {:?}", desk.told());
    });
}

/// An order that the broker took all the same is found, and a person is told.
pub fn an_order_taken_despite_an_unlisted_error_is_reported(kind: &str) {
    for_each(kind, ["entry", "exit"], async |desk, &which| {
        desk.hold(2).await;
        let order = if which == "entry" { desk.entry() } else { desk.exit() };
        desk.simulation.inject(next_write(Unlisted).after_accepting());
        let told = desk.attempt_within(AT_ONCE, &Operation::Order(order)).await;
        assert!(is_refusal(&told), "the bot should have the broker's answer: {told:?}");

        desk.heal().await;
        let is_the_news = |topic: &&Topic| {
            matches!(
                topic,
                Topic::OrderResolved { resolution: Resolution::FoundAfterRejection, .. }
            )
        };
        assert_eq!(desk.told().iter().filter(is_the_news).count(), 1, "{:?}", desk.told());
        assert_eq!(desk.placed(), 2);
    });
}

/// A new code for maintenance must stop entries, however often the bots' own reads get it too.
pub fn a_broker_that_gives_only_unlisted_errors_is_not_healthy(kind: &str) {
    for_each(kind, [()], async |desk, ()| {
        desk.hold(1).await;
        desk.simulation.inject(Script::new(Unlisted));
        sleep(Duration::from_secs(3 * 60)).await;
        for _ in 0..60 {
            desk.attempt(&Operation::Positions).await.expect_err("the broker serves nothing");
            let status = desk.broker.status();
            assert_eq!(status.entries, Entries::Blocked, "{status:?}");
        }
        desk.heal().await;
        desk.hold(1).await;
    });
}
