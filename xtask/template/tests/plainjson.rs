//! The whole conformance suite against the simulator, and what is particular to this broker.

use mamori_broker_plainjson as _;
use mamori_core::{Caller, OrderRequest};
use mamori_testkit::conformance::{Desk, Door};

const KIND: &str = "plainjson";

mamori_testkit::conformance!(KIND);

#[tokio::test(start_paused = true)]
async fn a_stop_loss_that_the_broker_cannot_hold_is_refused() {
    let desk = Desk::open(KIND, Door::Typed).await;
    let order = OrderRequest { stop_loss: Some(desk.below_market(30)), ..desk.entry() };

    let error = desk.broker.place(&Caller::default(), order).await.unwrap_err();

    assert!(error.to_string().contains("`stop_loss`"), "{error}");
    assert_eq!(desk.simulation.counts().writes, 0);
}

#[tokio::test(start_paused = true)]
async fn an_id_that_would_change_the_path_of_a_cancel_is_refused() {
    let desk = Desk::open(KIND, Door::Typed).await;
    for id in ["", "..", "1/2"] {
        assert!(desk.broker.cancel(&Caller::default(), id).await.is_err(), "{id}");
    }
    let counts = desk.simulation.counts();
    assert_eq!((counts.writes, counts.of("other")), (0, 0));
}
