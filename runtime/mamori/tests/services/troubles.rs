//! Trouble that no probe sees.

use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;
use mamori::notice::ServiceNews::{Refused, WentShort};
use mamori::notice::Topic;
use mamori::status::{Entries, ServiceConcern};
use mamori::trading::{Hazard, Refusal};
use mamori::{CallError, Caller, Effect, Lane, OrderRequest, Side};
use mamori_broker_alpaca::simulator::{KEY, SECRET};
use mamori_testkit::{Mishap, Script, Target};
use serde_json::json;

use crate::rig::*;

const HELD: [&str; 3] = ["AAPL", "MSFT", "SPY"];

fn close(symbol: &str) -> OrderRequest {
    OrderRequest::market(Effect::Close, Side::Sell, symbol, 10)
}

/// A flatten of three positions, during which the broker answers `failing` with 504.
async fn after_a_failed_flatten(failing: Target) -> Rig {
    let rig = HELD.iter().fold(Rig::new("alpaca", ""), |rig, symbol| rig.holding(symbol, None, 10));
    let rig = rig.start().await;
    rig.simulation.inject(Script::new(Mishap::ServerError(504)).on(failing));
    let flatten = Caller::named("flatten");
    for result in join_all(HELD.map(|symbol| rig.broker().place(&flatten, close(symbol)))).await {
        assert!(matches!(result, Err(CallError::Unknown { .. })), "{result:?}");
    }
    wait(30).await;
    rig.simulation.clear();
    wait(30).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn when_every_close_gets_504_entries_pause_until_an_exit_succeeds() {
    let rig = after_a_failed_flatten(Target::Writes).await;
    let writes = rig.writes();
    let paused = Refusal::SafeState(Hazard::ExitsInDoubt).into();
    assert_eq!((rig.enter("trend").await, rig.writes()), (Err(paused), writes));
    assert!(rig.broker().is_healthy(), "a job that needs the broker may be the next flatten");
    let notices = rig.notices().await;
    let alerts = notices.iter().filter(|notice| matches!(notice.topic, Topic::Detected { .. }));
    assert_eq!(alerts.count(), 1);
    let incidents = rig.daemon().alerts.incidents(None, 10).await;
    assert_eq!(incidents.iter().map(|it| it.trades.exits_failed).sum::<u64>(), 3, "{incidents:?}");

    rig.broker().place(&Caller::named("flatten"), close("MSFT")).await.unwrap();
    rig.enter("trend").await.unwrap();
    assert_eq!(rig.writes(), writes + 2);
}

#[tokio::test(start_paused = true)]
async fn with_no_further_exit_the_pause_ends_after_five_minutes() {
    let rig = after_a_failed_flatten(Target::Writes).await;
    wait(230).await;
    assert_eq!(rig.broker().status().entries, Entries::Blocked);
    wait(15).await;
    let writes = rig.writes();
    rig.enter("trend").await.unwrap();
    assert_eq!(rig.writes(), writes + 1);
}

#[tokio::test(start_paused = true)]
async fn exits_that_a_whole_outage_struck_do_not_delay_its_end() {
    let rig = after_a_failed_flatten(Target::Everything).await;
    let writes = rig.writes();
    rig.enter("trend").await.unwrap();
    assert_eq!(rig.writes(), writes + 1);
}

#[tokio::test(start_paused = true)]
async fn when_every_gmo_order_gets_err_5105_one_notice_says_so() {
    let rig = Rig::new("gmo-fx", "").start().await;
    *rig.wire.reply_to_posts.lock() = Some(
        r#"{"status":1,"messages":[{"message_code":"ERR-5105","message_string":"Request parameter includes mismatch type."}]}"#,
    );
    for _ in 0..20 {
        rig.enter("fx").await.unwrap_err();
        wait(30).await;
    }
    let notices = rig.notices().await;
    let [notice] = &notices[..] else { unreachable!("{notices:?}") };
    let Topic::Service { news: Refused { error, .. }, .. } = &notice.topic else { unreachable!() };
    assert!(error.error.contains("ERR-5105") && error.error.contains("mismatch type"));
    assert_eq!(rig.wire.posts.load(Relaxed), 20);
    assert!(matches!(rig.service("fx").concerns[..], [ServiceConcern::Refused { orders: 20, .. }]));

    *rig.wire.reply_to_posts.lock() = None;
    rig.enter("fx").await.unwrap();
    assert_eq!(rig.service("fx").concerns, []);
}

#[tokio::test(start_paused = true)]
async fn refusals_between_accepted_orders_are_no_news() {
    let rig = Rig::new("alpaca", "").start().await;
    for _ in 0..4 {
        rig.simulation.inject(Script::new(Mishap::Rejection).on(Target::Writes).times(2));
        for accepted in [false, false, true] {
            assert_eq!(rig.enter("trend").await.is_ok(), accepted);
        }
    }
    assert_eq!((rig.news().await, rig.writes()), (vec![], 12));
}

#[tokio::test(start_paused = true)]
async fn a_moomoo_sale_from_the_wrong_sub_account_is_one_notice() {
    let (account_in_the_us, account_in_japan) = ("280000000000000001", "280000000000000002");
    let mut rig =
        Rig::new("moomoo", "sub_account = 'general'").holding("AAPL", Some("tokutei"), 10);
    rig.config = rig.config.replace(account_in_the_us, account_in_japan);
    let rig = rig.start().await;
    let mut notices = Vec::new();
    for sales in 1..=4 {
        rig.broker().place(&Caller::named("us"), close("AAPL")).await.unwrap_err();
        wait(40).await;
        notices.extend(rig.notices().await);
        assert_eq!((notices.len(), rig.writes()), (1, sales), "{notices:?}");
    }
    let Topic::Service { news: Refused { held_in, .. }, .. } = &notices[0].topic else {
        unreachable!("{notices:?}")
    };
    assert_eq!(held_in.as_deref(), Some("tokutei"));
    assert_eq!(rig.simulation.venue(|venue| venue.position("AAPL")), 10.into());
}

/// An order that does not say whether it opens or closes, as most Alpaca bots send.
async fn unmarked(rig: &Rig, side: &str, symbol: &str) {
    let order = json!({
        "symbol": symbol, "side": side, "qty": 10, "type": "market", "time_in_force": "day",
    });
    let request = http::Request::post("/~trend/v2/orders")
        .header("apca-api-key-id", KEY)
        .header("apca-api-secret-key", SECRET)
        .body(order.to_string().into());
    assert_eq!(rig.broker().answer(request.unwrap()).await.reply.start.status, 200);
    wait(70).await;
}

#[tokio::test(start_paused = true)]
async fn a_repeated_closing_sale_that_goes_short_is_told_once_a_day() {
    let rig = Rig::new("alpaca", "").holding("AAPL", None, 20).holding("MSFT", None, 10);
    let rig = rig.start().await;
    for symbol in ["AAPL", "AAPL", "SPY", "SPY", "MSFT"] {
        unmarked(&rig, "sell", symbol).await;
    }
    assert_eq!(rig.news().await, [], "neither selling in slices nor a plain short is a mistake");

    unmarked(&rig, "sell", "AAPL").await;
    let news = rig.news().await;
    assert!(matches!(news[..], [(WentShort { .. }, _)]), "{news:?}");
    assert!(news[0].1.contains("You are short 10 AAPL"), "{}", news[0].1);
    assert_eq!(rig.simulation.venue(|venue| venue.position("AAPL")), (-10).into());
    let rig = rig.restart(10).await;
    assert!(matches!(rig.service("trend").concerns[..], [ServiceConcern::WentShort { .. }]));
    unmarked(&rig, "buy", "AAPL").await;
    assert_eq!(rig.service("trend").concerns, []);

    unmarked(&rig, "sell", "MSFT").await;
    assert_eq!((rig.news().await, rig.service("trend").concerns.len()), (vec![], 1));
}

#[tokio::test(start_paused = true)]
async fn while_every_endpoint_answers_503_no_lane_is_ok() {
    let rig = Rig::new("alpaca", "").start().await;
    let ok = || {
        let lanes = rig.broker().status().lanes.into_iter();
        lanes.filter(|it| it.error.is_none() && !it.untested).map(|it| it.lane).collect::<Vec<_>>()
    };
    assert_eq!(ok(), Lane::ALL);
    rig.simulation.inject(Script::new(Mishap::ServerError(503)));
    wait(70).await;
    assert_eq!(ok(), []);
    rig.simulation.clear();
    wait(70).await;
    assert_eq!((ok(), rig.writes()), (Lane::ALL.into(), 0));
}
