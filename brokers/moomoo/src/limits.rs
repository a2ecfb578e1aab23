//! OpenD's rate limits, which every program that uses the account shares.

use std::time::Duration;

use mamori_core::{Endpoint, Endpoints, Lane, Limit};

const WINDOW: Duration = Duration::from_secs(30);

pub const SNAPSHOTS: Endpoint = Endpoint::new("snapshot", Lane::Quotes, "snapshots");
pub const FUNDS: Endpoint = Endpoint::new("funds", Lane::Account, "funds");
pub const POSITIONS: Endpoint = Endpoint::new("positions", Lane::Account, "positions");
pub const ORDERS: Endpoint = Endpoint::new("orders", Lane::Account, "orders");
pub const HISTORY: Endpoint =
    Endpoint::new("history", Lane::Account, "history").slow(Duration::from_secs(3));
pub const PLACE: Endpoint = Endpoint::new("place", Lane::Orders, "place");
pub const MODIFY: Endpoint = Endpoint::new("modify", Lane::Orders, "modify");

/// A read that OpenD answers from its cache is not counted.
pub const fn cached(endpoint: Endpoint) -> Endpoint {
    Endpoint { allowance: "cached", ..endpoint }
}

pub const ENDPOINTS: Endpoints = Endpoints {
    quote: SNAPSHOTS,
    balance: FUNDS,
    positions: POSITIONS,
    // The allowance of refreshed lists is left for the search for lost orders.
    orders: cached(ORDERS),
    place: PLACE,
    cancel: MODIFY,
    find: Endpoint { name: "find", ..ORDERS },
};

pub const LIMITS: [Limit; 9] = [
    limit(SNAPSHOTS, 60, WINDOW),
    limit(FUNDS, 10, WINDOW),
    limit(POSITIONS, 10, WINDOW),
    limit(ORDERS, 10, WINDOW),
    limit(HISTORY, 10, WINDOW),
    limit(PLACE, 15, WINDOW),
    limit(PLACE, 1, Duration::from_millis(20)),
    limit(MODIFY, 20, WINDOW),
    limit(MODIFY, 1, Duration::from_millis(40)),
];

const fn limit(endpoint: Endpoint, calls: u32, per: Duration) -> Limit {
    Limit::new(endpoint.allowance, calls, per)
}
