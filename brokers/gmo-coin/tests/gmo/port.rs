//! What the drop-in port makes of a request, and whose credentials it then travels with.

use jiff::SignedDuration;
use mamori_core::adapter::Coverage;
use mamori_core::transport::Request;
use mamori_core::{Caller, Lane, Route, Stamp};
use serde_json::json;

use crate::rig::{CRYPTO, FX, KEY, Rig, SECRET, body, code, signed, with};

fn bare(method: &str, path: &str) -> Request {
    http::Request::builder().method(method).uri(path).body(Default::default()).unwrap()
}

fn describe(route: Route) -> String {
    match route {
        Route::Read(endpoint) => format!("read {}", endpoint.name),
        Route::Once(endpoint) => format!("once {}", endpoint.name),
        Route::Write(endpoint, _) => format!("write {}", endpoint.name),
        Route::Foreign { write } => {
            format!("foreign {}", if write.is_some() { "write" } else { "read" })
        }
        Route::Answer(reply) | Route::Upgrade(reply, _) => code(&reply),
        _ => "other".to_owned(),
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_caller_that_just_signed_with_our_secret_acts_with_our_key() {
    let rig = Rig::new(FX);
    let now = rig.gmo.now();
    let minute = SignedDuration::from_mins(1);
    let order = |key, secret, at| signed(key, secret, at, "POST", "order", "{}");
    let cases = [
        (order(KEY, SECRET, now), "write order"),
        (order(KEY, SECRET, now - minute), "ERR-5008"),
        (order(KEY, SECRET, now + minute), "ERR-5009"),
        (order(KEY, "guessed", now), "foreign write"),
        (order("another", SECRET, now), "foreign write"),
        (signed("another", SECRET, now, "GET", "orders", ""), "foreign read"),
        (bare("POST", "/private/v1/order"), "ERR-5011"),
        (bare("GET", "/private/v1/account/assets"), "ERR-5011"),
        (bare("GET", "/public/v1/ticker?symbol=BTC"), "read ticker"),
        (bare("GET", "/public/v1/../../private/v1/account/assets"), "ERR-5106"),
        (bare("GET", "/public/%2e%2e/private/v1/account/assets"), "ERR-5106"),
        (rig.post("%6Frder/", &json!({})), "write order"),
        (bare("GET", "/ws/public/v2"), "ERR-5204"),
        (rig.get("somethingNew?a=1"), "read other private read"),
        (rig.post("somethingNew", &json!({})), "write other write"),
        (signed(KEY, SECRET, now, "PUT", "ws-auth", r#"{"token":"t"}"#), "once ws-auth"),
    ];
    for (request, expected) in cases {
        assert_eq!(describe(rig.port().route(&request)), expected, "{}", request.uri());
    }
    assert!(!rig.port().allows_name_in_path());
}

#[tokio::test(start_paused = true)]
async fn a_token_of_gmos_own_spends_a_post_but_is_no_sign_that_orders_work() {
    let rig = Rig::unlimited(FX);
    for method in ["PUT", "DELETE"] {
        let request = signed(KEY, SECRET, rig.gmo.now(), method, "ws-auth", r#"{"token":"t"}"#);
        let Route::Once(endpoint) = rig.port().route(&request) else { panic!("{method}") };
        assert_eq!((endpoint.lane, endpoint.allowance), (Lane::Account, "post"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_keeps_its_query_and_asks_for_a_reply_that_can_be_judged() {
    let rig = Rig::new(CRYPTO);
    let mut request = rig.get("activeOrders?symbol=BTC&page=1");
    request.headers_mut().insert("accept-encoding", "gzip".try_into().unwrap());
    let reply = rig.port().forward(&request, &Caller::default()).await.unwrap();
    assert_eq!(body(&reply.start)["data"], json!({}));

    let sent = rig.sent().remove(0);
    assert_eq!(sent.uri(), "http://127.0.0.1:1/private/v1/activeOrders?symbol=BTC&page=1");
    assert!(
        sent.headers().contains_key("accept") && !sent.headers().contains_key("accept-encoding")
    );
}

#[tokio::test(start_paused = true)]
async fn another_key_goes_as_it_came() {
    let rig = Rig::new(FX);
    let request = signed(
        "another",
        "its-secret",
        rig.gmo.now(),
        "POST",
        "order",
        &rig.market("BUY").to_string(),
    );
    assert_eq!(code(&rig.port().pass(&request).await.unwrap().start), "ERR-5012");
    let sent = rig.sent().remove(0);
    assert_eq!((sent.headers(), sent.body()), (request.headers(), request.body()));
    assert!(rig.orders().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_senseless_write_is_gmos_to_turn_down() {
    let most = "79228162514264337593543950335";
    let huge = json!({
        "size": most, "firstSize": most, "secondSize": most, "firstSide": "SELL", "price": most,
        "firstExecutionType": "LIMIT", "firstPrice": most, "amount": most, "orderId": u64::MAX,
        "transferType": "WITHDRAWAL", "settlePosition": [{ "positionId": 1, "size": most }, 7],
    });
    let endpoints = "order speedOrder ifdOrder ifoOrder closeOrder closeBulkOrder changeOrder \
                     changeIfoOrder cancelOrder cancelOrders cancelBulkOrder account/transfer";
    for kind in [CRYPTO, FX] {
        let rig = Rig::unlimited(kind);
        let huge = with(rig.market("SELL"), huge.clone()).to_string();
        for endpoint in endpoints.split_whitespace() {
            for text in ["", "{", "[]", "null", r#"{"symbol":{}}"#, &"[".repeat(100_000), &huge] {
                let request = signed(KEY, SECRET, rig.gmo.now(), "POST", endpoint, text);
                assert!(matches!(rig.port().route(&request), Route::Write(..)));
                let fault = rig.port().submit(&request, &Stamp::default()).await.unwrap_err();
                assert!(fault.is_rejection(), "{endpoint} {text:.40}");
            }
        }
        assert!(rig.orders().is_empty());
    }
}

/// What a read covers, and the symbols and sizes that its reply shows.
async fn seen(rig: &Rig, endpoint: &str) -> Option<(Coverage, String)> {
    let request = rig.get(endpoint);
    let coverage = rig.port().lists_positions(&request)?;
    let reply = rig.port().forward(&request, &Caller::default()).await.unwrap();
    let shown = rig.port().positions_in(&request, &reply.start)?;
    let shown = shown.iter().map(|held| format!("{} {}", held.symbol, held.quantity));
    Some((coverage, Vec::from_iter(shown).join(", ")))
}

#[tokio::test(start_paused = true)]
async fn every_read_of_positions_says_what_it_covers() {
    let (crypto, fx) = (Rig::unlimited(CRYPTO), Rig::unlimited(FX));
    crypto.hold("BTC", "1");
    crypto.hold("BTC_JPY", "-2");
    fx.hold("USD_JPY", "-3");
    let coins = "ADA 0, ATOM 0, BCH 0, BTC 1, DOGE 0, DOT 0, ETH 0, LINK 0, LTC 0, SOL 0, XRP 0";
    let one = |symbol: &str| Coverage::Symbol(symbol.to_owned());
    for (rig, endpoint, expected) in [
        (&crypto, "account/assets", Some((Coverage::Listed, coins))),
        (&crypto, "positionSummary", Some((Coverage::Listed, "BTC_JPY -2"))),
        (&crypto, "positionSummary?symbol=ETH_JPY", Some((one("ETH_JPY"), ""))),
        (&crypto, "positionSummary?symbol=BTC", None),
        (&crypto, "openPositions?symbol=BTC_JPY&page=1", Some((one("BTC_JPY"), "BTC_JPY -2"))),
        (&crypto, "openPositions?symbol=BTC_JPY&page=2", None),
        (&fx, "openPositions", Some((Coverage::All, "USD_JPY -3"))),
        (&fx, "openPositions?symbol=EUR_JPY", Some((one("EUR_JPY"), ""))),
        (&fx, "openPositions?count=1", None),
        (&fx, "openPositions?prevId=1", None),
        (&fx, "positionSummary", Some((Coverage::All, "USD_JPY -3"))),
        (&fx, "account/assets", None),
    ] {
        let expected = expected.map(|(coverage, shown)| (coverage, shown.to_owned()));
        assert_eq!(seen(rig, endpoint).await, expected, "{endpoint}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_page_of_positions_may_not_be_all() {
    let rig = Rig::unlimited(FX);
    for _ in 0..101 {
        rig.port().submit(&rig.post("order", &rig.market("BUY")), &Stamp::default()).await.unwrap();
    }
    assert_eq!(seen(&rig, "openPositions?count=500").await, None);
    assert_eq!(rig.api().positions().await.unwrap().len(), 101);
}
