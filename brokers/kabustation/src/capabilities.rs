//! The app's endpoints, limits and hours.

use std::time::Duration;

use jiff::civil::time;
use mamori_core::adapter::{Lapse, Market};
use mamori_core::calendar::Calendar;
use mamori_core::{Capabilities, Effect, Endpoint, Endpoints, Lane, Limit, OrderRequest, Side};

/// The app waits up to five seconds for the first prices of a symbol.
const FIRST_PRICES: Duration = Duration::from_secs(5);

pub const BOARD: Endpoint = Endpoint::new("board", Lane::Quotes, "info").slow(FIRST_PRICES);
pub const SYMBOL: Endpoint = Endpoint::new("symbol", Lane::Quotes, "info").slow(FIRST_PRICES);
pub const TIME_AND_SALES: Endpoint =
    Endpoint::new("timeandsales", Lane::Quotes, "timeandsales").slow(Duration::from_secs(10));
pub const WALLET: Endpoint = Endpoint::new("wallet", Lane::Account, "wallet");
pub const ORDERS: Endpoint = Endpoint::new("orders", Lane::Account, "info");
pub const POSITIONS: Endpoint = Endpoint::new("positions", Lane::Account, "info");
pub const REGISTER: Endpoint = Endpoint::new("register", Lane::Quotes, "register");
pub const UNREGISTER: Endpoint = Endpoint::new("unregister", Lane::Quotes, "register");
pub const CANCEL: Endpoint = write("cancelorder");
pub const OTHER_WRITE: Endpoint = write("other write");

pub const fn write(name: &'static str) -> Endpoint {
    Endpoint::new(name, Lane::Orders, "order")
}

/// The endpoint of a `GET`, by the first part of its path after `/kabusapi/`.
pub fn read(name: &str) -> Endpoint {
    let info = |name| Endpoint::new(name, Lane::Quotes, "info");
    match name {
        "board" => BOARD,
        "symbol" => SYMBOL,
        "timeandsales" => TIME_AND_SALES,
        "wallet" => WALLET,
        "orders" => ORDERS,
        "positions" => POSITIONS,
        "apisoftlimit" => info("apisoftlimit"),
        "exchange" => info("exchange"),
        "margin" => info("marginpremium"),
        "primaryexchange" => info("primaryexchange"),
        "ranking" => info("ranking"),
        "regulations" => info("regulations"),
        "symbolname" => info("symbolname"),
        _ => info("other read"),
    }
}

pub const REGISTER_RATE: u32 = 10;
/// Calls a second, by allowance.
const RATES: [(&str, u32); 5] =
    [("order", 5), ("wallet", 10), ("info", 10), ("register", REGISTER_RATE), ("timeandsales", 2)];
/// Calls can bunch up on their way, and one too many costs every bot a second.
pub const LONG_SECOND: Duration = Duration::from_millis(1100);

/// The broker logs the app out at about 06:00, and nobody needs it until shortly before the open.
/// A closed day runs from 06:00 to 06:00, as futures trade through the night before it.
const QUIET_TIMES: [&str; 2] = ["daily 05:55-08:30", "closed 06:00-06:00"];

pub fn capabilities(host: String, calendar: Calendar) -> Capabilities {
    Capabilities {
        host,
        single_session: true,
        data_stays_local: true,
        endpoints: Endpoints {
            quote: BOARD,
            balance: WALLET,
            positions: POSITIONS,
            orders: ORDERS,
            place: write("sendorder"),
            cancel: CANCEL,
            find: ORDERS,
        },
        limits: RATES
            .map(|(allowance, calls)| Limit::new(allowance, calls, LONG_SECOND).locking_out())
            .into(),
        // The app's day ends with the forced logout, so a new day's order list is a fresh one.
        market: Market { day_starts: time(6, 15, 0, 0), ..Market::of(calendar) },
        maintenance: QUIET_TIMES.iter().filter_map(|window| window.parse().ok()).collect(),
        // The app waits 60 seconds for the broker, and its late reply is the only exact answer.
        order_timeout: Duration::from_secs(90),
        // The app's list is a local copy, which has been seen to lag by over 30 seconds.
        listing_lag: Duration::from_secs(60),
        finds_together: true,
        lapse: Lapse::NextTradingDay,
        sample_order: Some(OrderRequest::market(Effect::Open, Side::Buy, "7203", 100)),
        ..Capabilities::default()
    }
}

#[cfg(test)]
mod tests {
    use mamori_core::calendar::Exchange;

    use super::*;

    #[test]
    fn quiet_times_end_at_half_past_eight_on_a_trading_day() {
        let app = capabilities(String::new(), Calendar::new(Exchange::Jpx));
        for (tokyo, quiet, why) in [
            ("01-08T06:00", true, "the daily logout"),
            ("01-08T08:29", true, "there is still time to log in"),
            ("01-08T08:30", false, "the open is near"),
            ("01-08T20:00", false, "the night session"),
            ("01-09T02:00", false, "Friday's night session"),
            ("01-09T08:30", true, "Saturday"),
            ("01-11T10:00", true, "a holiday Monday"),
            ("01-12T00:30", true, "the night after a holiday"),
            ("01-12T05:57", true, "no gap between the windows"),
            ("01-12T08:30", false, "the first trading day after it"),
        ] {
            let now = format!("2027-{tokyo}+09:00").parse().unwrap();
            let inside = app.maintenance.iter().any(|window| window.contains(now, &app.market));
            assert_eq!(inside, quiet, "{why}");
        }
    }
}
