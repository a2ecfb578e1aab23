//! Each of Alpaca's errors, and what the probes make of the account.

use std::time::Duration;

use mamori_core::Cause::*;
use mamori_core::Delivery::*;
use mamori_core::status::Entries;
use mamori_core::{Caller, Fault, Lane, Scope};
use tokio::time::sleep;

use crate::*;

async fn fault(line: &str, reply: Verbatim) -> Fault {
    Rig::new([reply]).port.forward(&native(line, ""), &Caller::default()).await.unwrap_err()
}

#[tokio::test]
async fn every_known_error_has_its_cause_scope_and_delivery() {
    let coded = |code: u32, message| json!({ "code": code, "message": message }).to_string();
    let bare = |message| json!({ "message": message }).to_string();
    let page = || "<html><title>error</title></html>".to_owned();
    let (order, account) = ("POST /v2/orders", "GET /v2/account");
    let (sip, bars) = ("GET /v2/stocks/quotes/latest?feed=sip", "GET /v2/stocks/bars?feed=sip");
    let no_sip = "subscription does not permit querying recent SIP data";
    let (all, lane, one) = (Scope::Account, Scope::Lane, Scope::Endpoint);
    #[rustfmt::skip]
    let cases = [
        (order, 500, coded(50010000, "internal server error occurred"), ServerError, lane, MaybeAccepted),
        (order, 502, page(), ServerError, lane, MaybeAccepted),
        (order, 504, coded(50410000, "request timed out"), Timeout, lane, MaybeAccepted),
        (order, 408, page(), Timeout, lane, MaybeAccepted),
        (order, 307, String::new(), Unrecognised, lane, MaybeAccepted),
        (account, 200, String::new(), Unreadable, lane, MaybeAccepted),
        (order, 200, page(), Unreadable, lane, MaybeAccepted),
        (account, 200, r#"{"status":"ACT"#.to_owned(), Unreadable, lane, MaybeAccepted),
        (order, 429, bare("too many requests."), RateLimited, lane, Refused),
        (order, 401, bare("unauthorized."), BadCredentials, all, Refused),
        (bars, 401, page(), BadCredentials, lane, Refused),
        ("GET /v1/accounts", 401, bare("unauthorized."), Rejected, one, Refused),
        (account, 403, bare("forbidden."), BadCredentials, all, Refused),
        (account, 403, coded(40310000, "Forbidden"), BadCredentials, all, Refused),
        ("GET /v2/wallets", 403, coded(40310000, "forbidden"), Rejected, one, Refused),
        ("GET /v1beta1/logos/AAPL", 403, bare("forbidden."), Rejected, one, Refused),
        (order, 403, bare("forbidden."), Forbidden, one, Refused),
        (order, 403, page(), Forbidden, one, Refused),
        (order, 403, coded(40310000, "forbidden"), Rejected, one, Refused),
        (bars, 403, bare("a message that nobody has seen"), Unrecognised, lane, Refused),
        ("GET /v1beta1/options/bars", 403, bare("OPRA agreement is not signed"), Rejected, one, Refused),
        ("GET /v1beta1/options/snapshots?feed=opra", 403, bare("OPRA agreement is not signed"), Forbidden, one, Refused),
        ("POST /v2/wallets/transfers", 410, page(), Rejected, one, Refused),
        (sip, 403, coded(42210000, no_sip), Forbidden, one, Refused),
        (bars, 403, bare(no_sip), Rejected, one, Refused),
        (order, 403, coded(40310000, "account is not authorized to trade"), Suspended, lane, Refused),
        (order, 403, coded(40310000, "account is not authorized to trade crypto"), Rejected, one, Refused),
        (order, 403, coded(40310000, "new orders are rejected by user request"), Restricted, lane, Refused),
        (order, 403, coded(40310000, "account is restricted to liquidation only"), Restricted, lane, Refused),
        (order, 403, coded(40310000, "insufficient buying power"), Rejected, one, Refused),
        (order, 403, coded(40310100, "a message that nobody has seen"), Unrecognised, lane, Refused),
        (order, 422, coded(40010001, "client_order_id must be unique"), DuplicateId, one, Refused),
        (order, 422, coded(42210000, "client_order_id must be unique"), DuplicateId, one, Refused),
        (order, 422, coded(40010001, "client_order_id must be no more than 128 characters"), Rejected, one, Refused),
        ("DELETE /v2/positions/BTC%2FUSD", 404, "Not Found".to_owned(), Rejected, one, Refused),
        (account, 410, page(), Retired, all, Refused),
    ];
    for (line, status, body, cause, scope, delivery) in cases {
        let fault = fault(line, reply(status, &body)).await;
        assert_eq!((fault.cause, fault.scope, fault.delivery), (cause, scope, delivery), "{body}");
        assert!(!fault.message.contains("<html>"), "a body must not reach a notice");
    }
}

#[tokio::test]
async fn a_rejection_says_whether_nothing_is_left_to_do() {
    let (cancel, replace) = ("DELETE /v2/orders/1", "PATCH /v2/orders/1");
    let mismatch = "position intent mismatch, inferred: sell_to_open, specified: sell_to_close";
    let other_way = "position intent mismatch, inferred: sell_to_close, specified: sell_to_open";
    let reserved = "insufficient qty available for order (requested: 3, available: 0)";
    for (line, status, message, nothing_left) in [
        ("DELETE /v2/positions/AAPL", 404, "position not found: AAPL", true),
        ("DELETE /v2/positions/AAPL", 403, reserved, false),
        ("POST /v2/orders", 422, mismatch, true),
        ("POST /v2/orders", 422, other_way, false),
        (cancel, 422, r#"order is already in "canceled" state"#, true),
        (cancel, 422, "order pending cancel", true),
        (cancel, 422, r#"order is already in "filled" state"#, false),
        (cancel, 422, r#"order is already in "replaced" state"#, false),
        (cancel, 404, "order not found", false),
        (replace, 422, "order already replaced", true),
    ] {
        let fault = fault(line, reply(status, json!({ "code": 1, "message": message }))).await;
        assert_eq!((fault.cause, fault.nothing_left), (Rejected, nothing_left), "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_waits_for_the_reset_and_no_more_than_a_minute() {
    for (reset, wait) in [("17", Some(17)), ("-5", Some(1)), ("99999", Some(60)), ("soon", None)] {
        let limited = Canned::reply(429, &[("X-Ratelimit-Reset", reset)], "");
        assert_eq!(fault("GET /v2/account", limited).await.wait, wait.map(Duration::from_secs));
    }
}

#[tokio::test(start_paused = true)]
async fn a_blocked_account_stops_entries_and_not_reads_until_it_is_freed() {
    for flag in ["trading_blocked", "account_blocked", "trade_suspended_by_user"] {
        let mut desk = desk_holding(&[]).await;
        desk.simulation.control("account", &json!({ flag: true })).unwrap();
        sleep(Duration::from_secs(70)).await;
        assert_eq!(desk.broker.status().entries, Entries::Blocked, "{flag}");
        assert_eq!(through(&desk, "GET /v2/positions", "").await.status, 200);

        desk.simulation.control("account", &json!({ flag: false })).unwrap();
        desk.heal().await;
    }
}

#[tokio::test(start_paused = true)]
async fn one_broken_data_endpoint_or_missing_feed_does_not_stop_entries() {
    let desk = desk_holding(&[]).await;
    for _ in 0..10 {
        let sip = through(&desk, "GET /v2/stocks/quotes/latest?symbols=AAPL&feed=sip", "").await;
        assert!(!sip.status.is_success());
        assert_eq!(
            through(&desk, "GET /v2/stocks/quotes/latest?symbols=AAPL", "").await.status,
            200
        );
    }
    let quotes = Target::Endpoint("stock-quotes".to_owned());
    desk.simulation.inject(Script::new(Mishap::ServerError(500)).on(quotes));
    for _ in 0..600 {
        sleep(Duration::from_secs(1)).await;
        assert_eq!(desk.broker.status().entries, Entries::Allowed);
    }
}

#[tokio::test]
async fn a_probe_of_the_wrong_server_names_the_setting() {
    for lane in Lane::ALL {
        let fault = Rig::new([reply(404, "Not Found")]).api.probe(lane).await.unwrap_err();
        assert_eq!(fault.cause, Misconfigured);
        assert!(fault.message.contains("`url`"));
    }
}
