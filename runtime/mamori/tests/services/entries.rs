//! `max_entries`, and bursts.

use futures_util::future::join_all;
use mamori::Caller;
use mamori::notice::ServiceNews::{Burst, Limited};
use mamori::status::{ServiceConcern, ServiceCounts};
use mamori::trading::Outcome;

use crate::rig::*;

const LIMITED: &str = "[services.loop]\nmax_entries = ' 3 / 1M '";

#[tokio::test(start_paused = true)]
async fn beyond_max_entries_only_that_services_entries_are_refused() {
    for kind in ["alpaca", "gmo-fx", "kabustation", "moomoo"] {
        let rig = Rig::new(kind, LIMITED).start().await;
        let opening = rig.writes();
        let results = join_all((0..10).map(|_| rig.enter("Loop"))).await;
        let refusals: Vec<_> = results.into_iter().filter_map(Result::err).collect();
        assert_eq!((refusals.len(), rig.writes() - opening), (7, 3), "{kind}: {refusals:?}");
        assert!(refusals.iter().all(|error| error.to_string().contains("max_entries")), "{kind}");

        rig.broker().place(&Caller::named("loop"), rig.exit()).await.unwrap();
        rig.enter("other").await.unwrap();
        assert_eq!(rig.writes() - opening, 5, "{kind}");
        let status = rig.service("loop");
        assert_eq!(
            status.last_hour,
            ServiceCounts { calls: 11, entries: 3, exits: 1, refusals: 7 }
        );
        assert_eq!(status.concerns, [ServiceConcern::Limited { entries: 3, seconds: 60 }]);

        wait(60).await;
        join_all((0..10).map(|_| rig.enter("loop"))).await;
        assert_eq!(rig.writes() - opening, 8, "{kind}");
        assert!(matches!(rig.news().await[..], [(Limited { entries: 3, .. }, _)]), "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_gives_a_service_no_fresh_entries() {
    let rig = Rig::new("alpaca", "[services.loop]\nmax_entries = '3/1h'").start().await;
    join_all((0..2).map(|_| rig.enter("loop"))).await;
    wait(600).await;
    let rig = rig.restart(10).await;
    wait(1).await;
    join_all((0..5).map(|_| rig.enter("loop"))).await;
    assert_eq!(rig.writes(), 3);

    wait(3000).await;
    join_all((0..5).map(|_| rig.enter("loop"))).await;
    assert_eq!(rig.writes(), 5, "only the two entries of an hour ago have left the count");
}

#[tokio::test(start_paused = true)]
async fn a_replayed_retry_is_not_a_new_entry() {
    let rig = Rig::new("alpaca", LIMITED).start().await;
    let keyed = Caller::named("loop").with_key("once");
    rig.broker().place(&keyed, rig.entry()).await.unwrap();
    for _ in 0..2 {
        rig.broker().place(&keyed, rig.entry()).await.unwrap();
        rig.enter("loop").await.unwrap();
    }
    let at_the_limit = rig.broker().place(&keyed, rig.entry()).await.unwrap();
    assert_eq!((at_the_limit.outcome, rig.writes()), (Outcome::Replayed, 3));
    assert_eq!(rig.news().await, []);
}

#[tokio::test(start_paused = true)]
async fn observe_mode_enforces_no_limit() {
    let rig = Rig::new("alpaca", &format!("mode = 'observe'\n{LIMITED}")).start().await;
    join_all((0..5).map(|_| rig.enter("loop"))).await;
    assert_eq!((rig.writes(), rig.service("loop").last_hour.entries), (5, 5));
}

/// Sends entries that rest, two a second.
async fn send(rig: &Rig, entries: u32) {
    for number in 0..entries {
        rig.broker().place(&Caller::named("busy"), rig.entry().limit(1)).await.unwrap();
        wait((number % 2).into()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_told_once_and_not_refused_and_a_habit_outlives_a_restart() {
    let rig = Rig::new("alpaca", "").start().await;
    send(&rig, 20).await;
    wait(900).await;
    send(&rig, 60).await;
    assert_eq!(rig.news().await, [], "three times its habit is no burst");

    wait(900).await;
    let rig = rig.restart(0).await;
    send(&rig, 400).await;
    let news = rig.news().await;
    assert!(matches!(news[..], [(Burst { entries: 300, habit: 60, .. }, _)]), "{news:?}");
    assert_eq!(rig.service("busy").concerns, [ServiceConcern::Burst { entries: 400 }]);
    assert_eq!(rig.writes(), 480);
    wait(3600).await;
    assert_eq!(rig.service("busy").concerns, []);
}

#[tokio::test(start_paused = true)]
async fn a_burst_a_limit_and_the_last_hours_counts_outlive_a_restart() {
    let rig = Rig::new("alpaca", LIMITED).start().await;
    send(&rig, 55).await;
    join_all((0..5).map(|_| rig.enter("loop"))).await;
    wait(70).await;
    let before = [rig.service("busy"), rig.service("loop")];
    assert!(before.iter().all(|it| it.concerns.len() == 1 && it.last_hour.calls > 0));
    let rig = rig.restart(10).await;
    assert_eq!([rig.service("busy"), rig.service("loop")], before);
    wait(3600).await;
    assert!(rig.service("busy").concerns.is_empty() && rig.service("loop").concerns.is_empty());
}
