//! Which endpoint a request is for, and so which host, lane and allowance.

use std::time::Duration;

use mamori_core::kit::{self, parameter};
use mamori_core::transport::Request;
use mamori_core::{Endpoint, Endpoints, Lane, Limit};

/// The allowance of the trading host, which reads and writes share.
pub const TRADING: &str = "trading";
/// The allowance of the market data host.
pub const DATA: &str = "data";

/// Those of the free plans.
pub const LIMITS: [Limit; 2] = [
    Limit::new(TRADING, 200, Duration::from_secs(60)),
    Limit::new(DATA, 200, Duration::from_secs(60)),
];

/// The extra time for a page of history.
const HISTORY: Duration = Duration::from_secs(30);

pub const ACCOUNT: Endpoint = account("account");
const POSITIONS: Endpoint = account("positions");
const ORDERS: Endpoint = account("orders");
const ORDER: Endpoint = account("order");
const PLACE: Endpoint = write("place");
pub const REPLACE: Endpoint = write("replace");
pub const CANCEL: Endpoint = write("cancel");
/// Its success has no body.
pub const DO_NOT_EXERCISE: Endpoint = write("do-not-exercise");
const STOCK_QUOTES: Endpoint = data("stock-quotes");
pub const CRYPTO: Endpoint = data("crypto");
pub const CRYPTO_HISTORY: Endpoint = data("crypto-history").slow(HISTORY);

/// Whatever is not named here. It may not be JSON, and it spans many products, so the refusal of
/// one request says nothing about the next.
pub const OTHERS: [Endpoint; 3] = [account("other"), write("other-write"), data("other-data")];
/// The latest data from a feed that needs a subscription. Each is an endpoint of its own, so that
/// one bot that asks for it in vain does not pause the free feeds for the rest.
pub const PAID_FEEDS: [Endpoint; 4] = [data("sip"), data("opra"), data("otc"), data("boats")];

pub const TYPED: Endpoints = Endpoints {
    quote: STOCK_QUOTES,
    balance: ACCOUNT,
    positions: POSITIONS,
    orders: ORDERS,
    place: PLACE,
    cancel: CANCEL,
    // Apart from `ORDER`, so that a search that falls short pauses no bot's reads.
    find: account("find"),
};

const fn account(name: &'static str) -> Endpoint {
    Endpoint::new(name, Lane::Account, TRADING)
}

const fn write(name: &'static str) -> Endpoint {
    Endpoint::new(name, Lane::Orders, TRADING)
}

const fn data(name: &'static str) -> Endpoint {
    Endpoint::new(name, Lane::Quotes, DATA)
}

/// What a write does, as far as its method and path tell.
#[derive(Debug)]
pub enum Write {
    Place,
    Replace(String),
    Cancel(String),
    CancelAll,
    /// A close of the position with this symbol or asset id.
    Close(String),
    CloseAll,
    /// An instruction to let this option contract expire unexercised.
    DoNotExercise(String),
    Unrecognised,
}

impl Write {
    pub fn of(request: &Request) -> Self {
        let path = kit::decoded_path(request);
        match (request.method().as_str(), &kit::segments(&path)[..]) {
            ("POST", ["v2", "orders"]) => Self::Place,
            ("POST", ["v2", "positions", contract, "do-not-exercise"]) => {
                Self::DoNotExercise(contract.to_string())
            }
            ("DELETE", ["v2", "orders"]) => Self::CancelAll,
            ("DELETE", ["v2", "orders", id @ ..]) => Self::Cancel(id.join("/")),
            ("DELETE", ["v2", "positions"]) => Self::CloseAll,
            ("DELETE", ["v2", "positions", symbol @ ..]) => Self::Close(symbol.join("/")),
            ("PATCH", ["v2", "orders", id]) => Self::Replace(id.to_string()),
            _ => Self::Unrecognised,
        }
    }
}

pub fn of(request: &Request) -> Endpoint {
    let [other, other_write, other_data] = OTHERS;
    let path = kit::decoded_path(request);
    let mut segments = kit::segments(&path).into_iter();
    let [version, area, item] = [(); 3].map(|()| segments.next().unwrap_or_default());
    // `/v1` and `/v2` exist on both hosts, so it is the area that tells them apart.
    let on_data_host = matches!(version, "v1beta1" | "v1beta3")
        || matches!(area, "stocks" | "crypto" | "corporate-actions");
    match (request.method().as_str(), area, item) {
        ("GET", ..) if on_data_host => market_data(request, &path, area),
        _ if on_data_host && request.method().is_safe() => other_data,
        ("GET", "account", "") if version == "v2" => ACCOUNT,
        ("GET", "account", "activities") => account("activities").slow(HISTORY),
        ("GET", "account", "portfolio") => account("portfolio").slow(HISTORY),
        ("GET", "positions", _) => POSITIONS,
        ("GET", "orders", "") => ORDERS,
        ("GET", "orders" | "orders:by_client_order_id", _) => ORDER,
        ("GET", "clock" | "calendar", _) => account("clock"),
        ("GET", "assets", _) => account("assets").slow(HISTORY),
        ("GET", "options", _) => account("contracts").slow(HISTORY),
        ("HEAD" | "OPTIONS", ..) => other,
        (_, "watchlists" | "watchlists:by_name", _) => account("watchlists"),
        (_, "account", "configurations") => account("configurations"),
        ("GET", ..) => other,
        _ => match Write::of(request) {
            Write::Place => PLACE,
            Write::Replace(_) => REPLACE,
            Write::Cancel(_) | Write::CancelAll => CANCEL,
            Write::Close(_) | Write::CloseAll => write("close"),
            Write::DoNotExercise(_) => DO_NOT_EXERCISE,
            Write::Unrecognised => other_write,
        },
    }
}

fn market_data(request: &Request, path: &str, area: &str) -> Endpoint {
    let latest = path.contains("/latest") || path.contains("/snapshot");
    let feed = latest.then(|| parameter(request, "feed")).flatten();
    if let Some(paid) = PAID_FEEDS.iter().find(|paid| feed.as_deref() == Some(paid.name)) {
        return *paid;
    }
    match (area, latest) {
        ("stocks", true) if path.contains("/quotes") => STOCK_QUOTES,
        ("stocks", true) if path.contains("/trades") => data("stock-trades"),
        ("stocks", true) if path.contains("/bars") => data("stock-bars"),
        ("stocks", true) => data("stock-snapshots"),
        ("stocks", false) => data("stock-history").slow(HISTORY),
        ("crypto", true) => CRYPTO,
        ("crypto", false) => CRYPTO_HISTORY,
        ("options", true) => data("options"),
        ("options", false) => data("option-history").slow(HISTORY),
        ("news", _) => data("news").slow(HISTORY),
        _ => OTHERS[2],
    }
}
