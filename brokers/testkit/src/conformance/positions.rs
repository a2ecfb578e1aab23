//! What a person is shown of positions, their stops, and exits that have not closed them.

use std::time::Duration;

use mamori_core::status::{ExitState, HistoryQuery, StopCover};
use mamori_core::{Decimal, OrderRequest};
use tokio::time::sleep;

use super::fixture::{BOT_TIMEOUT, Operation, STEP_PAUSE};
use super::{Desk, for_each, stamp_for};
use crate::{Mishap, Script};

/// Long enough for any broker's lists to catch up, and to be read.
const SETTLED: Duration = Duration::from_secs(150);

/// A take-profit is no stop, a stop covers its own size, and a restart forgets none.
pub fn a_position_is_shown_with_its_stops(kind: &str) {
    for_each(kind, [()], async |desk, ()| {
        let lot = desk.plugin.quantity;
        desk.hold(2).await;
        let take_profit = desk.place(take_profit(desk)).await;
        assert_eq!(settled_cover(desk).await, (StopCover::None, Decimal::ZERO));
        desk.attempt(&Operation::Cancel(take_profit)).await.expect("a cancel");

        let first = desk.place(stop(desk, 30)).await;
        assert_ne!(cover(desk).0, StopCover::None, "a stop that was just placed is not missing");
        assert_eq!(settled_cover(desk).await, (StopCover::Partial, lot));
        desk.place(stop(desk, 40)).await;
        desk.crash_and_restart().await;
        assert_eq!(settled_cover(desk).await, (StopCover::Covered, lot * Decimal::TWO));

        desk.attempt(&Operation::Cancel(first)).await.expect("a cancel");
        assert_ne!(cover(desk).0, StopCover::Covered, "a cancelled stop covers nothing");
        assert_eq!(settled_cover(desk).await, (StopCover::Partial, lot));
    });
}

/// A person may have placed it in the broker's own app.
pub fn a_stop_that_mamori_did_not_send_is_never_called_missing(kind: &str) {
    for_each(kind, [()], async |desk, ()| {
        desk.hold(1).await;
        let (api, order) = (desk.adapter().api, stop(desk, 30));
        let stamp = stamp_for(&api.intent(&order).expect("an intent"));
        api.place(&order, &stamp).await.expect("a stop");
        let (cover, _) = settled_cover(desk).await;
        assert!(matches!(cover, StopCover::Covered | StopCover::Unknown), "{cover:?}");
    });
}

/// The alert of an outage lists what was known before it.
pub fn an_outage_leaves_the_positions_as_last_known(kind: &str) {
    for_each(kind, [()], async |desk, ()| {
        desk.hold(1).await;
        desk.place(stop(desk, 30)).await;
        assert_eq!(settled_cover(desk).await.0, StopCover::Covered);
        let began = desk.simulation.now();
        desk.simulation.inject(Script::new(Mishap::Reset));
        assert_eq!(settled_cover(desk).await.0, StopCover::Covered);
        assert!(desk.broker.holdings().is_some_and(|holdings| holdings.at <= began));

        let known = desk.broker.holdings().filter(|_| !desk.capabilities().data_stays_local);
        desk.crash_and_restart().await;
        sleep(SETTLED).await;
        assert_eq!(desk.broker.holdings(), known, "after a restart");
    });
}

/// An exit that fills or rests is no news, and reading it back stops.
pub fn a_healthy_exit_is_followed_in_silence(kind: &str) {
    for_each(kind, [()], async |desk, ()| {
        desk.hold(1).await;
        let resting = desk.place(stop(desk, 30)).await;
        sleep(SETTLED).await;
        assert_eq!(followed(desk, &resting).await, Some(ExitState::Resting));
        desk.attempt(&Operation::Cancel(resting)).await.expect("a cancel");
        let sold = desk.place(desk.exit()).await;
        sleep(SETTLED).await;
        assert!(matches!(followed(desk, &sold).await, None | Some(ExitState::Filled)));
        assert_eq!((desk.exits_told(), desk.broker.open_exits()), (vec![], vec![]));
        assert_eq!(desk.broker.holdings().map(|holdings| holdings.positions), Some(vec![]));
    });
}

/// Accepted is not filled. It needs a person, across a restart, until the position is closed.
pub fn an_exit_that_is_turned_down_after_its_answer_is_told(kind: &str) {
    for_each(kind, [()], async |desk, ()| {
        desk.hold(1).await;
        let exit = Operation::Order(take_profit(desk));
        let id = desk.attempt_for(BOT_TIMEOUT, &exit).await.expect("an answer");
        let (now, number) = (desk.simulation.now(), desk.placed());
        desk.simulation.venue(|venue| venue.reject(now, number)).expect("a working order");
        sleep(SETTLED).await;
        desk.crash_and_restart().await;
        sleep(SETTLED).await;

        // Some brokers list such an order as cancelled or expired.
        let [state @ (ExitState::Rejected | ExitState::Unfilled)] = desk.exits_told()[..] else {
            panic!("a person should be told once: {:?}", desk.told());
        };
        assert_eq!(followed(desk, &id).await, Some(state));
        assert_eq!(desk.broker.open_exits().len(), 1);
        desk.place(desk.exit()).await;
        sleep(STEP_PAUSE).await;
        assert_eq!((desk.lots_held(), desk.broker.open_exits()), (Decimal::ZERO, vec![]));
    });
}

fn stop(desk: &Desk, ticks: u8) -> OrderRequest {
    desk.exit().stop(desk.below_market(ticks))
}

fn take_profit(desk: &Desk) -> OrderRequest {
    desk.exit().limit(desk.below_market(0) * Decimal::TWO - desk.below_market(30))
}

/// The cover of the one position, and how much its stops would close.
fn cover(desk: &Desk) -> (StopCover, Decimal) {
    let holdings = desk.broker.holdings().expect("the positions should have been read");
    let [held] = &holdings.positions[..] else { panic!("one position: {holdings:?}") };
    assert_eq!(held.quantity, desk.lots_held() * desk.plugin.quantity);
    (held.stop, held.covered)
}

async fn settled_cover(desk: &Desk) -> (StopCover, Decimal) {
    sleep(SETTLED).await;
    cover(desk)
}

/// What the journal says became of the order with this id of the broker's.
async fn followed(desk: &Desk, order_id: &str) -> Option<ExitState> {
    let query = HistoryQuery { order_id: Some(order_id.to_owned()), ..HistoryQuery::default() };
    desk.broker.history(query).await.expect("the journal").pop().expect("a record").followed
}
