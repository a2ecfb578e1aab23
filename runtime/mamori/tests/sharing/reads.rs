//! Reads under a rate limit, and reads that are slow.

use std::time::Duration;

use futures_util::future::join_all;
use mamori_core::notice::{Shortage, Topic};
use mamori_core::status::Entries;
use mamori_core::{CallError, Caller, Effect, Lane, OrderRequest, Side};
use mamori_testkit::{Mishap, Script, Target};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::rig::*;

fn shortages(rig: &Rig) -> Vec<Topic> {
    rig.told(|topic| matches!(topic, Topic::LimitReached { .. }))
}

/// Asks for quotes for `minutes`, resting for `gap` after each. It counts the served and the refused.
async fn poll(rig: &Rig, service: &str, gap: Duration, minutes: u32) -> (u64, u64) {
    let (mut bot, end) = (rig.service(service), Instant::now() + 60 * SECOND * minutes);
    let (mut served, mut refused) = (0, 0);
    while Instant::now() < end {
        match bot.quote("AAPL").await {
            Ok(()) => served += 1,
            Err(_) => refused += 1,
        }
        sleep(gap).await;
    }
    (served, refused)
}

async fn alpaca_stating(limits: serde_json::Value, settings: &str) -> Rig {
    Rig::with("alpaca", settings, |alpaca| alpaca.control("rate-limits", &limits).unwrap()).await
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_alpaca_states_beats_the_built_in_one_on_each_host() {
    for (limits, quotes, lists) in [
        (json!({ "data": 10_000, "trading": 200 }), 600, 176),
        (json!({ "data": 200, "trading": 1000 }), 176, 600),
        (json!({ "data": 100, "trading": 100 }), 88, 88),
    ] {
        let rig = alpaca_stating(limits, "").await;
        let before = rig.simulation.counts();
        let (quoted, listed) = tokio::join!(
            join_all((0..600).map(async |_| rig.bot().quote("AAPL").await)),
            join_all((0..600).map(async |_| rig.bot().positions().await)),
        );
        assert_eq!(quoted.iter().flatten().count(), quotes);
        assert_eq!(listed.iter().flatten().count(), lists);
        assert_eq!(rig.simulation.counts().calls - before.calls, (quotes + lists) as u64);
    }
}

#[tokio::test(start_paused = true)]
async fn a_limit_in_the_config_beats_a_stated_one() {
    let rig = alpaca_stating(json!({ "data": 10_000 }), "rate_limit = { data = '5/1m' }").await;
    sleep(60 * SECOND).await;
    let began = rig.simulation.now();
    join_all((0..50).map(async |_| rig.bot().quote("AAPL").await)).await;
    assert!((4..=5).contains(&rig.arrivals("stock-quotes", began).len()));
}

#[tokio::test(start_paused = true)]
async fn eight_services_that_ask_for_too_much_get_fair_shares_and_one_notice() {
    let rig = alpaca_stating(json!({ "data": 200 }), "").await;
    let began = rig.simulation.now();
    // The keenest asks eight times as often as the mildest.
    let service = async |n: u32| poll(&rig, &format!("bot-{n}"), SECOND * n / 8, 10).await.0;
    let served = join_all((1..=8).map(service)).await;

    let (least, most) = (served.iter().min().unwrap(), served.iter().max().unwrap());
    assert!(*least >= 200 && *most <= least * 5 / 4, "{served:?}");
    let received = rig.arrivals("stock-quotes", began).len() as u64;
    assert!(received - served.iter().sum::<u64>() <= 11, "the rest are mamori's own checks");
    assert!(matches!(
        &shortages(&rig)[..],
        [Topic::LimitReached { shortage: Shortage::RateLimit { allowance, calls: 200, .. }, .. }]
            if allowance == "data"
    ));
}

#[tokio::test(start_paused = true)]
async fn a_bot_that_pages_history_takes_no_quote_from_another_and_is_named() {
    // The other bot starts before the pager, or after it has spent the limit.
    for (pager_from, quotes_from) in [(60, 0), (0, 20)] {
        let rig = alpaca_stating(json!({ "data": 200 }), "").await;
        let from = async |seconds: u32, service, gap| {
            sleep(SECOND * seconds).await;
            poll(&rig, service, gap, 4).await
        };
        let (pages, quotes) = tokio::join!(
            from(pager_from, "pager", SECOND / 100),
            from(quotes_from, "trend", SECOND)
        );

        assert!(quotes.0 > 180 && quotes.1 == 0, "from {quotes_from}: {quotes:?}");
        assert!(pages.0 > 450, "{pages:?}");
        assert!(matches!(
            &shortages(&rig)[..],
            [Topic::LimitReached { shortage: Shortage::RateLimit { busiest, .. }, .. }]
                if busiest.as_deref() == Some("pager")
        ));
    }
}

#[tokio::test(start_paused = true)]
async fn searches_for_20_unknown_orders_cost_bots_none_of_120_reads_a_minute() {
    // The orders are lost as the reads begin, or after the reads have gone on for a while.
    for lost_at in [0, 90] {
        let rig = alpaca_stating(json!({ "trading": 200 }), "").await;
        rig.simulation.inject(Script::new(Mishap::NeverArrives).on(Target::Writes));
        let began = rig.simulation.now();
        let enter = async |letter: char| {
            let symbol = format!("S{letter}");
            rig.simulation.venue(|venue| venue.list(&symbol, 10.into(), "0.01".parse().unwrap()));
            sleep(SECOND * lost_at).await;
            let entry = OrderRequest { symbol, ..rig.entry() };
            rig.broker.place(&Caller::default(), entry).await.unwrap_err()
        };
        let read = async |n: u32| {
            sleep(SECOND * n / 2).await;
            rig.bot().positions().await
        };
        let (errors, reads) =
            tokio::join!(join_all(('A'..='T').map(enter)), join_all((0..600).map(read)));

        assert!(errors.iter().all(|error| matches!(error, CallError::Unknown { .. })));
        assert_eq!(reads.iter().flatten().count(), 600, "lost at {lost_at} s");
        let last_minute = began + 240 * SECOND;
        let states = rig.broker.unresolved().into_iter().map(|order| order.state.name());
        assert_eq!(Vec::from_iter(states), ["lapsed"; 20], "the search has run its course");
        assert!(!rig.arrivals("account", last_minute).is_empty(), "the health checks go on");
    }
}

#[tokio::test(start_paused = true)]
async fn reads_that_take_seven_seconds_are_served_and_pause_nothing() {
    for kind in ["alpaca", "gmo-fx", "kabustation"] {
        let rig = Rig::new(kind).await;
        rig.simulation
            .inject(Script::new(Mishap::Slow(7 * SECOND)).on(Target::Lane(Lane::Account)));
        for _ in 0..20 {
            let began = Instant::now();
            let reads = join_all((0..6).map(async |_| rig.bot().positions().await)).await;
            assert!(reads.iter().all(Result::is_ok), "{kind}: {reads:?}");
            assert!(began.elapsed() <= 8 * SECOND);
            assert_eq!(rig.broker.status().entries, Entries::Allowed, "{kind}");
            sleep(2 * SECOND).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_that_hangs_is_answered_by_the_try_beside_it() {
    let rig = Rig::new("alpaca").await;
    rig.simulation.inject(Script::new(Mishap::Hang).on(Target::Lane(Lane::Account)).times(1));
    let began = rig.simulation.now();
    rig.bot().positions().await.unwrap();
    let tries = rig.arrivals("positions", began);
    assert_eq!(tries.iter().map(Duration::as_secs).collect::<Vec<_>>(), [0, 6]);
}

#[tokio::test(start_paused = true)]
async fn with_a_single_attempt_a_read_ends_at_its_timeout() {
    let rig = Rig::with("alpaca", "retry = { attempts = 1, timeout = '2s' }", |_| ()).await;
    rig.simulation.inject(Script::new(Mishap::Slow(7 * SECOND)).on(Target::Lane(Lane::Account)));
    let (began, at_broker) = (Instant::now(), rig.simulation.now());
    rig.bot().positions().await.unwrap_err();
    assert_eq!((began.elapsed().as_secs(), rig.arrivals("positions", at_broker).len()), (2, 1));
}

/// A broker that allows 200 calls a minute, and has just failed 100 exits in this way.
async fn after_failed_exits(mishap: Mishap) -> Rig {
    let rig = alpaca_stating(json!({ "trading": 200 }), "").await;
    rig.simulation.inject(Script::new(mishap));
    let close = async |n: u32| {
        let exit = OrderRequest::market(Effect::Close, Side::Sell, &format!("S{n}"), 10);
        rig.broker.place(&Caller::named("trend"), exit).await.unwrap_err()
    };
    join_all((0..100).map(close)).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_an_outage_has_used_up_is_not_blamed_on_the_bots() {
    let rig = after_failed_exits(Mishap::ServerError(503)).await;
    sleep(120 * SECOND).await;

    assert_eq!(shortages(&rig), []);
}

#[tokio::test(start_paused = true)]
async fn exits_that_got_no_connection_leave_the_limit_to_the_bots() {
    let rig = after_failed_exits(Mishap::Refuse).await;
    rig.simulation.clear();
    sleep(10 * SECOND).await;

    for _ in 0..150 {
        rig.bot().positions().await.unwrap();
    }
}
