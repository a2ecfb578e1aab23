//! The suite that every adapter passes, and what only this one can be put to.

use std::time::Duration;

use mamori_broker_kabustation as _;
use mamori_core::status::ExitState;
use mamori_testkit::conformance::{Desk, Door};
use tokio::time::sleep;

mamori_testkit::conformance!("kabustation");

#[tokio::test(start_paused = true)]
async fn an_exit_that_stays_in_state_2_is_told() {
    for rests in [false, true] {
        let mut desk = Desk::open("kabustation", Door::DropIn).await;
        desk.hold(1).await;
        desk.simulation.control("orders-stick", &true.into()).expect("a control");
        desk.simulation.venue(|venue| venue.closed = true);
        let exit = desk.exit();
        desk.place(if rests { exit.limit(desk.below_market(5)) } else { exit }).await;
        sleep(Duration::from_secs(50)).await;
        assert_eq!(desk.exits_told(), [], "the app's list may lag by a minute");
        sleep(Duration::from_secs(20)).await;
        assert_eq!(desk.exits_told(), [ExitState::Stuck]);
        assert_eq!(desk.broker.open_exits().len(), 1);
    }
}
