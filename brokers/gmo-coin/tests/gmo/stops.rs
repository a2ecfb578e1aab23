//! Orders that look like stops, and protect nothing.

use std::time::Duration;

use mamori_core::status::StopCover;
use mamori_core::{Effect, OrderRequest};
use mamori_testkit::conformance::{Desk, Door};
use tokio::time::sleep;

async fn settled_covers(desk: &Desk) -> Vec<StopCover> {
    sleep(Duration::from_secs(70)).await;
    desk.broker.holdings().unwrap().positions.iter().map(|held| held.stop).collect()
}

#[tokio::test(start_paused = true)]
async fn a_stop_that_opens_a_short_does_not_cover_a_long() {
    let mut desk = Desk::open("gmo-fx", Door::Typed).await;
    desk.hold(1).await;
    let short = OrderRequest { effect: Effect::Open, ..desk.exit() };
    desk.place(short.stop(desk.below_market(30))).await;
    assert_eq!(settled_covers(&desk).await, [StopCover::None]);
}

#[tokio::test(start_paused = true)]
async fn the_stop_of_an_ifd_order_counts_once_its_entry_has_filled() {
    let mut desk = Desk::open("gmo-fx", Door::Typed).await;
    desk.hold(1).await;
    let stop_loss = Some(desk.below_market(200));
    desk.place(OrderRequest { stop_loss, ..desk.entry().limit(desk.below_market(20)) }).await;
    assert_eq!(settled_covers(&desk).await, [StopCover::None]);

    let (symbol, lower) = (desk.plugin.symbol, desk.below_market(50));
    desk.simulation.venue(|venue| venue.set_price(symbol, lower)).unwrap();
    assert_eq!(settled_covers(&desk).await, [StopCover::Partial]);
}

#[tokio::test(start_paused = true)]
async fn a_loss_cut_rate_may_be_a_stop() {
    let mut desk = Desk::open("gmo-crypto", Door::Typed).await;
    let entry = OrderRequest { symbol: "BTC_JPY".into(), ..desk.entry() };
    let ask = desk.simulation.venue(|venue| venue.quote(desk.plugin.trading_time, "BTC_JPY"));
    let limit = ask.unwrap().ask.unwrap() + mamori_core::Decimal::from(10_000);
    desk.place(OrderRequest { stop_loss: Some(1000.into()), ..entry.limit(limit) }).await;
    assert_eq!(settled_covers(&desk).await, [StopCover::Unknown]);
}
