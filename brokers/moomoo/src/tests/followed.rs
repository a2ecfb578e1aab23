//! Exits that OpenD takes, and moomoo then does not.

use std::time::Duration;

use mamori_core::status::ExitState;
use mamori_testkit::conformance::{Desk, Door};
use tokio::time::sleep;

use crate::wire::order::status;

#[tokio::test(start_paused = true)]
async fn an_exit_that_is_submitted_and_then_lists_as_failed_is_told() {
    for failed in [status::SUBMIT_FAILED, status::REFUSED] {
        let mut desk = Desk::open("moomoo", Door::DropIn).await;
        desk.hold(1).await;
        desk.simulation.venue(|venue| venue.closed = true);
        desk.simulation.control("order-status", &status::SUBMITTING.into()).unwrap();
        desk.place(desk.exit()).await;
        sleep(Duration::from_secs(3)).await;
        assert_eq!(desk.exits_told(), []);

        desk.simulation.control("order-status", &failed.into()).unwrap();
        sleep(Duration::from_secs(30)).await;
        assert_eq!(desk.exits_told(), [ExitState::Rejected]);
        assert_eq!(desk.broker.open_exits().len(), 1);
        let journal = desk.broker.history(Default::default()).await.unwrap();
        assert_eq!(journal[0].followed, Some(ExitState::Rejected));
    }
}
