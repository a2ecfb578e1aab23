//! Stops that Alpaca hides, and exits that it accepts without filling.

use std::time::Duration;

use mamori_core::OrderRequest;
use mamori_core::status::{ExitState, StopCover};
use tokio::time::sleep;

use crate::*;

const SETTLED: Duration = Duration::from_secs(130);

async fn settled_cover(desk: &Desk) -> StopCover {
    sleep(SETTLED).await;
    desk.broker.holdings().unwrap().positions[0].stop
}

fn bracket(desk: &Desk) -> OrderRequest {
    let stop_loss = Some(desk.below_market(100));
    OrderRequest { stop_loss, take_profit: Some(10_000.into()), ..desk.entry() }
}

#[tokio::test(start_paused = true)]
async fn the_stop_of_a_filled_bracket_is_not_known() {
    let mut desk = Desk::open("alpaca", Door::Typed).await;
    desk.place(bracket(&desk)).await;
    assert_eq!(settled_cover(&desk).await, StopCover::Unknown);
}

#[tokio::test(start_paused = true)]
async fn the_stop_of_a_bracket_that_has_not_filled_covers_nothing() {
    let mut desk = Desk::open("alpaca", Door::Typed).await;
    desk.hold(1).await;
    desk.place(bracket(&desk).limit(desk.below_market(20))).await;
    assert_eq!(settled_cover(&desk).await, StopCover::None);
}

#[tokio::test(start_paused = true)]
async fn the_stop_of_an_oco_pair_covers_its_position() {
    let desk = desk_holding(&[("AAPL", 10)]).await;
    let pair = json!({ "type": "limit", "order_class": "oco",
        "take_profit": { "limit_price": "10000" }, "stop_loss": { "stop_price": "1" } });
    let placed = through(&desk, "POST /v2/orders", with(market("sell", 10, "AAPL"), pair)).await;
    assert_eq!(placed.status, 200);
    assert_eq!(settled_cover(&desk).await, StopCover::Covered);
}

#[tokio::test(start_paused = true)]
async fn while_the_orders_cannot_be_listed_a_stop_is_not_known() {
    let desk = desk_holding(&[("AAPL", 10)]).await;
    assert_eq!(settled_cover(&desk).await, StopCover::None);
    let orders = Target::Endpoint(desk.capabilities().endpoints.orders.name.to_owned());
    desk.simulation.inject(Script::new(Mishap::ServerError(500)).on(orders));
    assert_eq!(settled_cover(&desk).await, StopCover::Unknown);
}

#[tokio::test(start_paused = true)]
async fn a_close_after_the_bell_is_told_as_queued_and_then_as_filled() {
    for close in ["DELETE /v2/positions/AAPL", "DELETE /v2/positions"] {
        let desk = desk_holding(&[("AAPL", 10)]).await;
        desk.simulation.venue(|venue| venue.closed = true);
        assert!(through(&desk, close, "").await.status.is_success());
        sleep(Duration::from_secs(45)).await;
        assert_eq!(desk.exits_told(), [ExitState::Queued], "{close}");
        assert_eq!(desk.broker.open_exits()[0].symbol.as_deref(), Some("AAPL"));
        let journal = desk.broker.history(Default::default()).await.unwrap();
        assert_eq!(journal[0].followed, Some(ExitState::Queued));

        sleep(Duration::from_hours(1)).await;
        desk.simulation.venue(|venue| venue.closed = false);
        sleep(Duration::from_secs(310)).await;
        assert_eq!(desk.exits_told(), [ExitState::Queued, ExitState::Filled], "{close}");
        assert_eq!((held(&desk, "AAPL"), desk.broker.open_exits()), (Decimal::ZERO, vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_close_of_everything_whose_orders_are_rejected_is_not_said_to_wait() {
    let desk = desk_holding(&[("AAPL", 10)]).await;
    desk.simulation.venue(|venue| venue.closed = true);
    assert!(through(&desk, "DELETE /v2/positions", "").await.status.is_success());
    let (now, number) = (desk.simulation.now(), desk.placed());
    desk.simulation.venue(|venue| venue.reject(now, number)).unwrap();
    sleep(SETTLED).await;
    assert_eq!(desk.exits_told(), [ExitState::Unfilled]);
}

#[tokio::test(start_paused = true)]
async fn forty_queued_exits_share_their_reads_and_one_can_be_dismissed() {
    let desk = desk_holding(&[("AAPL", 1000)]).await;
    desk.simulation.venue(|venue| venue.closed = true);
    for shares in 1..=40 {
        through(&desk, "POST /v2/orders", market("sell", shares, "AAPL")).await;
    }
    let before = desk.simulation.counts().calls;
    sleep(Duration::from_secs(60)).await;
    let open = desk.broker.open_exits();
    assert_eq!((open.len(), desk.placed()), (40, 40));
    let calls = desk.simulation.counts().calls - before;
    assert!(calls <= 20, "{calls} calls are over a tenth of the limit");

    desk.broker.release(&open[0].id).await.unwrap();
    assert_eq!(desk.broker.open_exits(), open[1..]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_is_lost_with_a_refused_replacement_is_told() {
    for lost in [false, true] {
        let desk = desk_holding(&[("AAPL", 10)]).await;
        let stop = with(market("sell", 10, "AAPL"), json!({ "type": "stop", "stop_price": "1" }));
        let path = path_of(&through(&desk, "POST /v2/orders", stop).await);
        sleep(SETTLED).await;
        desk.simulation.control("replace-error", &json!("refused")).unwrap();
        let moved = through(&desk, &format!("PATCH {path}"), json!({ "stop_price": "2" })).await;
        assert_eq!(moved.status, 422);
        if lost {
            directly(&desk, &format!("DELETE {path}"), "").await;
        }
        sleep(SETTLED).await;
        assert_eq!(desk.exits_told(), Vec::from_iter(lost.then_some(ExitState::Gone)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_bots_own_read_shows_a_position_before_the_next_check() {
    let desk = desk_holding(&[("AAPL", 10)]).await;
    through(&desk, "GET /v2/positions", "").await;
    let reads = desk.simulation.counts().of(desk.capabilities().endpoints.positions.name);
    sleep(Duration::from_secs(20)).await;
    assert_eq!(desk.broker.holdings().unwrap().positions[0].stop, StopCover::None);
    assert_eq!(desk.simulation.counts().of(desk.capabilities().endpoints.positions.name), reads);
}
