//! One list serves many background searches, and calls an order absent only if it would show it.

use std::time::Duration;

use futures_util::future::join_all;
use jiff::SignedDuration;
use tokio::time::sleep;

use crate::*;

const MANY: u32 = 40;

/// Sends many resting exits that get no reply, while every read fails too.
async fn lose_many(desk: &Desk, writes: Script) {
    through(desk, "GET /v2/positions", "").await;
    desk.simulation.inject(writes.on(Target::Writes));
    desk.simulation.inject(Script::new(Mishap::ServerError(503)));
    let sell = |number: u32| {
        let order = with(market("sell", 1, "AAPL"), json!({ "type": "limit" }));
        through(desk, "POST /v2/orders", with(order, json!({ "limit_price": 900 + number })))
    };
    join_all((0..MANY).map(sell)).await;
    sleep(Duration::from_secs(30)).await;
    assert_eq!(desk.broker.status().unknown_orders, MANY as usize);
    desk.simulation.clear();
}

async fn fill_a_page(desk: &Desk) {
    for _ in 0..510 {
        directly(desk, "POST /v2/orders", market("buy", 1, "SPY")).await;
    }
}

fn lapsed(desk: &Desk) -> usize {
    desk.broker.unresolved().iter().filter(|record| record.state.name() == "lapsed").count()
}

#[tokio::test(start_paused = true)]
async fn many_orders_that_never_arrived_lapse_together() {
    for has_long_history in [false, true] {
        let desk = desk_holding(&[("AAPL", 100)]).await;
        if has_long_history {
            fill_a_page(&desk).await;
            sleep(Duration::from_secs(120)).await;
        }
        lose_many(&desk, Script::new(Mishap::Reset)).await;
        sleep(Duration::from_secs(200)).await;
        assert_eq!((desk.broker.status().unknown_orders, lapsed(&desk)), (0, MANY as usize));
    }
}

#[tokio::test(start_paused = true)]
async fn many_orders_that_arrived_are_found_together() {
    let desk = desk_holding(&[("AAPL", 100)]).await;
    lose_many(&desk, Script::new(Mishap::Reset).after_accepting()).await;
    sleep(Duration::from_secs(60)).await;
    assert_eq!((desk.broker.status().unknown_orders, lapsed(&desk)), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn orders_behind_a_full_page_are_not_called_absent_whatever_the_clock_says() {
    for (hours_ahead, is_put_right) in [(0, false), (3, false), (3, true)] {
        let mut desk = desk_holding(&[("AAPL", 100)]).await;
        desk.restart_with_clock_off_by(SignedDuration::from_hours(hours_ahead)).await;
        sleep(Duration::from_secs(10)).await;
        lose_many(&desk, Script::new(Mishap::Reset).after_accepting()).await;
        fill_a_page(&desk).await;
        if is_put_right {
            desk.restart_with_clock_off_by(SignedDuration::ZERO).await;
        }
        for _ in 0..90 {
            sleep(Duration::from_secs(10)).await;
            assert_eq!(lapsed(&desk), 0);
        }
        assert_eq!(desk.broker.status().unknown_orders, 0);
    }
}
