//! What the guard must know about a broker, as plain data.

use std::fmt;
use std::time::Duration;

use jiff::civil::Time;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::{Market, OrderRequest, Redirect, Window};

/// A group of endpoints that fail together, and share a breaker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Lane {
    /// Market data.
    Quotes,
    /// Reads of the account, its positions and its orders.
    Account,
    /// Writes: orders, amendments and cancels.
    Orders,
}

impl Lane {
    /// Every lane.
    pub const ALL: [Self; 3] = [Self::Quotes, Self::Account, Self::Orders];
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A kind of call. The names are static, so no stream of odd paths can grow the guard's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// Its name in logs, notices and the status.
    pub name: &'static str,
    /// Its lane.
    pub lane: Lane,
    /// The [`Limit::allowance`] that it spends. One with no limit is free.
    pub allowance: &'static str,
    /// How many requests one call makes.
    pub cost: u32,
    /// What is added to `timeout` and `deadline` because it is known to be slow.
    pub extra_time: Duration,
}

impl Endpoint {
    /// An endpoint of ordinary speed that makes one request.
    pub const fn new(name: &'static str, lane: Lane, allowance: &'static str) -> Self {
        Self { name, lane, allowance, cost: 1, extra_time: Duration::ZERO }
    }

    /// Gives it longer.
    pub const fn slow(self, extra_time: Duration) -> Self {
        Self { extra_time, ..self }
    }

    /// Says that one call makes several requests.
    pub const fn costing(self, cost: u32) -> Self {
        Self { cost, ..self }
    }
}

/// The endpoint behind each method of `BrokerApi`.
#[derive(Clone, Copy, Debug)]
pub struct Endpoints {
    /// For `quote`, `market_open` and the probe of the quotes lane.
    pub quote: Endpoint,
    /// For `balance`, and the probes of the other lanes.
    pub balance: Endpoint,
    /// For `positions`.
    pub positions: Endpoint,
    /// For `orders`.
    pub orders: Endpoint,
    /// For `place`.
    pub place: Endpoint,
    /// For `cancel`.
    pub cancel: Endpoint,
    /// For `find`.
    pub find: Endpoint,
}

impl Default for Endpoints {
    fn default() -> Self {
        Self {
            quote: Endpoint::new("quote", Lane::Quotes, "all"),
            balance: Endpoint::new("balance", Lane::Account, "all"),
            positions: Endpoint::new("positions", Lane::Account, "all"),
            orders: Endpoint::new("orders", Lane::Account, "all"),
            place: Endpoint::new("place", Lane::Orders, "all"),
            cancel: Endpoint::new("cancel", Lane::Orders, "all"),
            find: Endpoint::new("find", Lane::Account, "all"),
        }
    }
}

/// At most `calls` in any span of `per`. An allowance may have several, and keeps to them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    /// The name that endpoints and the `rate_limit` setting know it by.
    pub allowance: &'static str,
    /// How many calls.
    pub calls: u32,
    /// In how long.
    pub per: Duration,
    /// Whether one call too many makes the broker refuse everyone for a while. Not even an exit
    /// then goes beyond it.
    pub locks_out: bool,
}

impl Limit {
    /// A limit whose breach fails only the call that breaches it.
    pub const fn new(allowance: &'static str, calls: u32, per: Duration) -> Self {
        Self { allowance, calls, per, locks_out: false }
    }

    /// Says that a breach locks everyone out.
    pub const fn locking_out(self) -> Self {
        Self { locks_out: true, ..self }
    }
}

/// Whether an account trades real money.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Environment {
    /// No order moves real money.
    Paper,
    /// Orders move real money.
    Live,
}

impl fmt::Display for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// When an order that cannot be found stops blocking others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lapse {
    /// After this much successful searching.
    After(Duration),
    /// At the first successful search of the next trading day, for lists that can lose updates.
    NextTradingDay,
}

/// What the guard must know about a broker.
#[derive(Clone, Debug)]
pub struct Capabilities {
    /// The host to name in a notice when a fault names none.
    pub host: String,
    /// The endpoint behind each typed call.
    pub endpoints: Endpoints,
    /// Its rate limits.
    pub limits: Vec<Limit>,
    /// Its days and hours.
    pub market: Market,
    /// The times when an outage is expected, and raises no alert.
    pub maintenance: Vec<Window>,
    /// Whether it refuses a client id that it has seen, even after that order has finished.
    pub refuses_repeated_id: bool,
    /// Whether an order can leave out [`Intent::effect`](crate::Intent::effect), so that the guard
    /// must follow positions to tell an exit from an entry.
    pub nets_positions: bool,
    /// Whether it honours `Stamp::reduce_only`.
    pub reduce_only: bool,
    /// Whether a second login ends the first, so that nothing may log in beside the daemon.
    pub single_session: bool,
    /// How long a write that was sent may go unanswered before the connection is given up.
    pub order_timeout: Duration,
    /// The default for `orders.listing_lag`.
    pub listing_lag: Duration,
    /// Whether one list shows every order, so that `find_all` costs no more than one `find`.
    pub finds_together: bool,
    /// Whether `find_in_latest` can look for many orders, each of which `find` asks for by itself.
    pub finds_in_latest: bool,
    /// The default for `orders.lapse_after`.
    pub lapse: Lapse,
    /// An order that it could take. It is never sent: `mamori check` searches for it, to test the
    /// permissions that the search for a lost order needs.
    pub sample_order: Option<OrderRequest>,
    /// Whether it is no broker but an API that takes no orders. It has the account lane alone,
    /// and what is not a read is sent once and never refused.
    pub plain_api: bool,
    /// Whether its terms keep its data on this machine, so that no notice may quote its words or
    /// list its positions.
    pub data_stays_local: bool,
    /// Whether it can be probed. If not, its callers' own calls show when it is back.
    pub has_probe: bool,
    /// What `mamori exec` and `mamori key` need to know.
    pub redirect: Redirect,
}

impl Default for Capabilities {
    fn default() -> Self {
        Self {
            host: String::new(),
            endpoints: Endpoints::default(),
            limits: Vec::new(),
            market: Market {
                timezone: TimeZone::UTC,
                calendar: None,
                day_starts: Time::midnight(),
            },
            maintenance: Vec::new(),
            refuses_repeated_id: false,
            nets_positions: false,
            reduce_only: false,
            single_session: false,
            order_timeout: Duration::from_secs(30),
            listing_lag: Duration::from_secs(10),
            finds_together: false,
            finds_in_latest: false,
            lapse: Lapse::After(Duration::from_secs(120)),
            sample_order: None,
            plain_api: false,
            data_stays_local: false,
            has_probe: true,
            redirect: Redirect::default(),
        }
    }
}
