//! Positions and their stops, as last known.

use std::collections::BTreeMap;

use axum::Json;
use mamori_core::Broker;

use super::daemon::State;
use crate::wire::Positions;

/// What each broker's account holds and whether it has a stop, as last known. No broker is asked,
/// so it answers in an outage too.
#[utoipa::path(
    get, path = "/v1/positions", operation_id = "last_known_positions",
    responses((status = OK, body = BTreeMap<String, Positions>)),
)]
pub async fn list(daemon: State) -> Json<BTreeMap<String, Positions>> {
    let named = |broker: &Broker| {
        let positions = Positions { holdings: broker.holdings(), open_exits: broker.open_exits() };
        (broker.name().to_owned(), positions)
    };
    let trading = daemon.api.brokers.iter().filter(|broker| !broker.capabilities().plain_api);
    Json(trading.map(named).collect())
}
