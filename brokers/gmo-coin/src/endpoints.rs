//! GMO's endpoints, limits and hours, as data.

use std::time::Duration;

use jiff::civil::time;
use jiff::tz::{self, TimeZone};
use mamori_core::adapter::Market;
use mamori_core::transport::Request;
use mamori_core::{
    Capabilities, Decimal, Effect, Endpoint, Endpoints, Lane, Limit, OrderRequest, Side, kit,
};

use crate::Product;

/// GMO counts calls as they arrive, and two that leave a second apart can arrive closer.
pub(crate) const SECOND: Duration = Duration::from_millis(1100);

/// GMO takes one command a second on its streams, from each address.
pub(crate) const COMMAND_SPACING: Duration = SECOND;

/// How many symbols' orders one listing asks for in a second: a quarter of crypto's allowance is
/// left to the bots.
pub(crate) const SYMBOLS_A_SECOND: usize = 15;

/// Regular maintenance, the pre-open until 11:10, and two minutes for a late opening.
const MAINTENANCE: &str = "sat 09:00-11:12";

pub(crate) const ASSETS: &str = "/private/v1/account/assets";
pub(crate) const STATUS: &str = "/public/v1/status";

const HISTORY: Duration = Duration::from_secs(20);

const fn public(name: &'static str) -> Endpoint {
    Endpoint::new(name, Lane::Quotes, "public")
}

const fn get(name: &'static str) -> Endpoint {
    Endpoint::new(name, Lane::Account, "get")
}

const fn post(name: &'static str) -> Endpoint {
    Endpoint::new(name, Lane::Orders, "post")
}

/// Endpoints by their path under `/v1`. Each has its own name, because each has its own permission.
pub(crate) struct Table {
    known: &'static [Endpoint],
    other: Endpoint,
}

impl Table {
    pub fn get(&self, name: &str) -> Endpoint {
        *self.known.iter().find(|endpoint| endpoint.name == name).unwrap_or(&self.other)
    }
}

pub(crate) const PUBLIC_READS: Table = Table {
    known: &[
        public("status"),
        public("ticker"),
        public("orderbooks"),
        public("trades"),
        public("klines").slow(HISTORY),
        public("symbols"),
    ],
    other: public("other public read"),
};

pub(crate) const PRIVATE_READS: Table = Table {
    known: &[
        get("account/assets"),
        get("account/margin"),
        get("account/tradingVolume"),
        get("account/fiatDeposit/history").slow(HISTORY),
        get("account/fiatWithdrawal/history").slow(HISTORY),
        get("account/deposit/history").slow(HISTORY),
        get("account/withdrawal/history").slow(HISTORY),
        get("account/exchangeFee/history").slow(HISTORY),
        get("orders"),
        get("activeOrders"),
        get("executions"),
        get("latestExecutions"),
        get("openPositions"),
        get("positionSummary"),
    ],
    other: get("other private read"),
};

pub(crate) const WRITES: Table = Table {
    known: &[
        post("order"),
        post("speedOrder"),
        post("ifdOrder"),
        post("ifoOrder"),
        post("closeOrder"),
        post("closeBulkOrder"),
        post("cancelOrder"),
        post("cancelOrders"),
        post("cancelBulkOrder"),
        post("changeOrder"),
        post("changeOcoOrder"),
        post("changeIfdOrder"),
        post("changeIfoOrder"),
        post("changeLosscutPrice"),
        post("account/transfer"),
    ],
    other: post("other write"),
};

/// A stream's token spends a POST, and says nothing of whether orders work.
pub(crate) const STREAM_TOKEN: Endpoint = Endpoint::new("ws-auth", Lane::Account, "post");

/// The path after `/public/v1/` or `/private/v1/`; any other path whole, which names no endpoint.
pub(crate) fn name_in(request: &Request) -> String {
    let path = kit::decoded_path(request);
    match kit::segments(&path).as_slice() {
        ["public" | "private", "v1", name @ ..] => name.join("/"),
        _ => path.clone(),
    }
}

/// Whether a request must be signed.
pub(crate) fn is_private(request: &Request) -> bool {
    request.uri().path().starts_with("/private/")
}

/// How many private GETs and POSTs an account may make in a second.
pub(crate) fn calls_a_second(product: Product) -> (u32, u32) {
    match product {
        Product::Crypto => (20, 20),
        Product::Fx => (6, 1),
    }
}

pub(crate) fn capabilities(product: Product, host: &str) -> Capabilities {
    let shared = Endpoints {
        quote: public("quote"),
        balance: get("balance"),
        positions: get("positions"),
        orders: get("working orders"),
        place: post("place"),
        cancel: post("cancel"),
        find: get("find"),
    };
    let (gets, posts) = calls_a_second(product);
    let endpoints = match product {
        Product::Crypto => {
            let orders = shared.orders.slow(Duration::from_secs(10));
            Endpoints { positions: shared.positions.costing(2), orders, ..shared }
        }
        Product::Fx => Endpoints { find: shared.find.costing(3), ..shared },
    };
    let (symbol, size) = match product {
        Product::Crypto => ("BTC_JPY", Decimal::new(1, 2)),
        Product::Fx => ("USD_JPY", Decimal::from(10_000)),
    };
    Capabilities {
        host: host.to_owned(),
        endpoints,
        limits: vec![Limit::new("get", gets, SECOND), Limit::new("post", posts, SECOND)],
        market: Market {
            timezone: TimeZone::fixed(tz::offset(9)),
            calendar: None,
            day_starts: time(6, 0, 0, 0),
        },
        maintenance: MAINTENANCE.parse().into_iter().collect(),
        // FX refuses an id only while its order is working, so a repeat after a fill trades again.
        refuses_repeated_id: product == Product::Crypto,
        // A `speedOrder` closes opposite positions before it opens one.
        nets_positions: product == Product::Fx,
        // Reads have been seen to trail writes by under two seconds, and no bound is documented.
        listing_lag: Duration::from_secs(5),
        sample_order: Some(OrderRequest::market(Effect::Open, Side::Buy, symbol, size)),
        ..Capabilities::default()
    }
}
