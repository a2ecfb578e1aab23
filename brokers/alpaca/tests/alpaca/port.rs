//! What the drop-in port makes of a request, and what it sends on.

use base64::prelude::{BASE64_STANDARD, Engine};
use mamori_core::Action::{Amend, Cancel, Other, Place};
use mamori_core::Effect::{Close, Open};
use mamori_core::Side::{Buy, Sell};
use mamori_core::adapter::Coverage;
use mamori_core::{Caller, Cause, ClientId, Intent, Route, Stamp};

use crate::*;

const ORDER: &str = r#"{"id":"1","status":"new"}"#;

fn route(request: &Request) -> String {
    match Rig::new([]).port.route(request) {
        Route::Read(endpoint) => format!("read {}", endpoint.name),
        Route::Once(endpoint) => format!("once {}", endpoint.name),
        Route::Write(endpoint, _) => format!("write {}", endpoint.name),
        Route::Foreign { write } => format!("foreign {}", write.is_some()),
        Route::Answer(reply) => format!("answer {}", json_of(&reply)["code"]),
        Route::Upgrade(..) => "upgrade".to_owned(),
        _ => "other".to_owned(),
    }
}

fn intent(line: &str, body: impl ToString) -> Intent {
    let Route::Write(_, intent) = Rig::new([]).port.route(&native(line, body)) else {
        panic!("{line} is no write")
    };
    *intent
}

#[tokio::test]
async fn each_path_has_its_route_and_host() {
    for (line, expected, port) in [
        ("GET /v2/account", "read account", 1),
        ("GET /v2/orders:by_client_order_id?client_order_id=a", "read order", 1),
        ("GET /v2/options/contracts", "read contracts", 1),
        ("GET /v2/corporate_actions/announcements", "read other", 1),
        ("GET /v1/locates", "read other", 1),
        ("GET /v2beta1/events/activities", "read other", 1),
        ("GET /v1/corporate-actions", "read other-data", 2),
        ("GET /v2/stocks/AAPL/quotes/latest", "read stock-quotes", 2),
        ("GET /v2/stocks/bars?symbols=A", "read stock-history", 2),
        ("GET /v1beta1/options/snapshots/AAPL?feed=opra", "read opra", 2),
        ("GET /v1beta3/crypto/us/latest/quotes", "read crypto", 2),
        ("PUT /v2/watchlists/1", "once watchlists", 1),
        ("DELETE /v2/watchlists:by_name?name=a", "once watchlists", 1),
        ("PATCH /v2/account/configurations", "once configurations", 1),
        ("POST /v2/orders/", "write place", 1),
        ("POST /v2/positions/X/exercise", "write other-write", 1),
        ("POST /v9/something-new", "write other-write", 1),
    ] {
        let (rig, request) = (Rig::new([reply(200, "{}")]), native(line, ""));
        assert_eq!(route(&request), expected, "{line}");
        rig.port.forward(&request, &Caller::default()).await.unwrap();
        assert_eq!(rig.urls(), [format!("http://127.0.0.1:{port}{}", request.uri())]);
    }
}

#[test]
fn a_path_cannot_climb_from_a_watchlist_to_an_order() {
    for path in
        ["../orders", "%2E%2e/orders", "..\\orders", "x%2F..%2F..%2Forders", "..%5corders", "."]
    {
        assert_eq!(route(&native(&format!("POST /v2/watchlists/{path}"), "")), "answer 40090000");
    }
}

#[test]
fn only_the_configured_key_is_guarded() {
    let basic = |secret| format!("Basic {}", BASE64_STANDARD.encode(format!("{KEY}:{secret}")));
    let (key, secret) = (("apca-api-key-id", KEY), ("apca-api-secret-key", SECRET));
    let (order, crypto) = ("POST /v2/orders", "GET /v1beta3/crypto/us/bars");
    for (line, headers, expected) in [
        (order, &[key, secret][..], "write place"),
        (order, &[("authorization", &basic(SECRET))], "write place"),
        (order, &[("authorization", &basic("wrong"))], "foreign true"),
        (order, &[("authorization", "Bearer token")], "foreign true"),
        (order, &[key, ("apca-api-secret-key", "wrong")], "foreign true"),
        ("GET /v2/account", &[key], "foreign false"),
        (order, &[], "answer 40190000"),
        ("GET /v2/stocks/bars", &[], "answer 40190000"),
        (crypto, &[], "foreign false"),
    ] {
        let mut request = native(line, "");
        *request.headers_mut() = Canned::reply(200, headers, "").headers;
        assert_eq!(route(&request), expected, "{headers:?}");
    }
}

#[tokio::test]
async fn a_foreign_request_never_gets_the_configured_credentials() {
    let (rig, mut request) = (Rig::new([reply(401, "{}")]), native("GET /v2/account", ""));
    request.headers_mut().clear();
    assert_eq!(rig.port.pass(&request).await.unwrap().start.status, 401);
    assert!(rig.wire.requests()[0].headers().is_empty());
}

#[test]
fn each_write_says_what_it_does() {
    let (post, none) = ("POST /v2/orders", Value::Null);
    let sale = |fields| with(market("sell", 4, "aapl"), fields);
    let mut closing = spread("sell", "buy");
    closing["legs"][0]["position_intent"] = json!("sell_to_close");
    let half_marked = closing.clone();
    closing["legs"][1]["position_intent"] = json!("buy_to_close");
    let (aapl, btc) = (Some("AAPL"), Some("BTCUSD"));
    let legs = Some("+AAPL300118C00210000-AAPL300118C00200000");
    #[rustfmt::skip]
    let cases = [
        (post, sale(json!({})), (Place, aapl, Some(Sell), Some(4), None, false)),
        (post, sale(json!({ "position_intent": "sell_to_close" })), (Place, aapl, Some(Sell), Some(4), Some(Close), false)),
        (post, sale(json!({ "position_intent": "sell_to_open" })), (Place, aapl, Some(Sell), Some(4), Some(Open), false)),
        (post, sale(json!({ "order_class": "oco" })), (Place, aapl, Some(Sell), Some(4), Some(Close), false)),
        (post, sale(json!({ "qty": null, "notional": 50.0 })), (Place, aapl, Some(Sell), None, None, false)),
        (post, market("sell", 1, "BTC/USD"), (Place, btc, Some(Sell), Some(1), Some(Close), false)),
        (post, market("buy", 1, "BTCUSD"), (Place, btc, Some(Buy), Some(1), Some(Open), false)),
        (post, closing, (Place, legs, None, Some(1), Some(Close), false)),
        (post, half_marked, (Place, legs, None, Some(1), None, false)),
        (post, json!("no object"), (Other, None, None, None, None, false)),
        ("DELETE /v2/positions/AAPL", none.clone(), (Place, aapl, None, None, Some(Close), true)),
        ("DELETE /v2/positions/AAPL?qty=4", none.clone(), (Place, aapl, None, Some(4), Some(Close), false)),
        ("DELETE /v2/positions/AAPL?percentage=50", none.clone(), (Place, aapl, None, None, Some(Close), false)),
        ("DELETE /v2/positions/AAPL?percentage=100.0", none.clone(), (Place, aapl, None, None, Some(Close), true)),
        ("DELETE /v2/positions/BTC%2FUSD", none.clone(), (Place, btc, Some(Sell), None, Some(Close), true)),
        ("DELETE /v2/positions", none.clone(), (Place, None, None, None, Some(Close), true)),
        ("PATCH /v2/orders/7", json!({ "qty": "5" }), (Amend, None, None, Some(5), None, false)),
        ("DELETE /v2/orders/7", none.clone(), (Cancel, None, None, None, None, false)),
        ("DELETE /v2/orders", none, (Cancel, None, None, None, None, false)),
        ("POST /v2/wallets/transfers", json!({ "amount": "2" }), (Other, None, None, None, None, false)),
    ];
    for (line, body, (action, symbol, side, quantity, effect, whole)) in cases {
        let got = intent(line, &body);
        assert_eq!(
            (
                got.action,
                got.symbol.as_deref(),
                got.side,
                got.quantity,
                got.effect,
                got.whole_position
            ),
            (action, symbol, side, quantity.map(Decimal::from), effect, whole),
            "{line} {body}",
        );
        assert_eq!(got.targets == ["7"], line.ends_with("/7"));
    }
}

#[test]
fn an_intent_says_what_a_retry_is_matched_by() {
    let post = |fields| intent("POST /v2/orders", with(market("sell", 4, "AAPL"), fields));
    let terms = |order: Intent| (order.stop, order.price, order.trigger);
    let (low, high) = (Some(90.into()), Some(95.into()));
    let exits = json!({ "take_profit": { "limit_price": 95 }, "stop_loss": { "stop_price": 90 } });
    for (fields, expected) in [
        (json!({ "type": "limit", "limit_price": 95 }), (false, high, None)),
        (json!({ "type": "stop", "stop_price": 90 }), (true, low, low)),
        (json!({ "type": "stop_limit", "stop_price": 95, "limit_price": 90 }), (true, low, high)),
        (json!({ "type": "trailing_stop", "trail_percent": 1 }), (true, None, None)),
        (with(exits.clone(), json!({ "order_class": "oco" })), (true, high, low)),
        (with(exits, json!({ "order_class": "bracket" })), (false, None, None)),
    ] {
        assert_eq!(terms(post(fields.clone())), expected, "{fields}");
    }

    for dollars in [json!(50), json!(50.0), json!("50.00")] {
        assert_eq!(post(json!({ "qty": null, "notional": dollars })).other_size.unwrap(), "$50");
    }
    let close = |target| intent(&format!("DELETE /v2/positions/{target}"), "");
    assert_eq!(close("AAPL?percentage=50.0").other_size.unwrap(), "50%");
    assert_eq!(close("AAPL?percentage=100").other_size, None);
    assert!(close("BTCUSD").always_open && post(json!({ "symbol": "BTC/USD" })).always_open);
    assert!(!close("AAPL").always_open && !post(json!({})).always_open);

    let mut ratio = with(spread("buy", "sell"), json!({ "qty": 3 }));
    ratio["legs"][1] = json!({ "symbol": "x", "ratio_qty": 2, "position_intent": "sell_to_open" });
    let legs = intent("POST /v2/orders", ratio).legs;
    let legs: Vec<_> = legs.iter().map(|leg| (&*leg.symbol, leg.side, leg.quantity)).collect();
    assert_eq!(legs, [(CALL, Buy, Some(3.into())), ("X", Sell, Some(6.into()))]);
}

#[test]
fn a_fingerprint_is_the_one_that_stored_keys_have() {
    let body = r#"{"symbol": "AAPL", "qty": 1e-05, "side": "buy", "limit_price": 10.50}"#;
    let canonical = br#"{"limit_price":10.5,"qty":0.00001,"side":"buy","symbol":"AAPL"}"#;
    let stored = mamori_core::fingerprint(&[b"POST", b"/v2/orders", canonical]);
    assert_eq!(intent("POST /v2/orders", body).fingerprint, stored);
}

#[tokio::test(start_paused = true)]
async fn every_read_of_a_position_says_what_it_showed() {
    let (desk, port) = (desk_holding(&[("AAPL", 10), ("BTCUSD", 1)]).await, Rig::new([]).port);
    let one = |symbol: &str| Some(Coverage::Symbol(symbol.to_owned()));
    for (path, coverage, shown) in [
        ("/v2/positions", Some(Coverage::All), Some(2)),
        ("/v2/positions/AAPL", one("AAPL"), Some(1)),
        ("/v2/positions/MSFT", one("MSFT"), Some(0)),
        // Alpaca does not find it under this spelling, although it is held.
        ("/v2/positions/BTC%2FUSD", Some(Coverage::Listed), Some(0)),
        ("/v2/positions/BTC/USD", Some(Coverage::Listed), None),
    ] {
        let line = format!("GET {path}");
        let (request, reply) = (native(&line, ""), directly(&desk, &line, "").await);
        assert_eq!(port.lists_positions(&request), coverage, "{path}");
        assert_eq!(port.positions_in(&request, &reply).map(|held| held.len()), shown, "{path}");
    }
    assert_eq!(port.lists_positions(&native("DELETE /v2/positions", "")), None);
    assert_eq!(port.lists_positions(&native("GET /v2/orders", "")), None);
}

#[test]
fn a_repeat_is_known_whatever_the_order_of_its_keys() {
    let order = |body| intent("POST /v2/orders", body);
    let first = order(r#"{"qty":1e-05,"side":"buy"}"#);
    assert_eq!((first.quantity, first.client_id), (Some(Decimal::new(1, 5)), ClientId::Wanted));
    assert_eq!(first.fingerprint, order(r#"{ "side": "buy", "qty": 1e-05 }"#).fingerprint);
    assert_ne!(first.fingerprint, order(r#"{"qty":2e-05,"side":"buy"}"#).fingerprint);
    assert_eq!(order(r#"{"client_order_id":"a"}"#).client_id, ClientId::Own("a".to_owned()));
    let close = |qty| intent(&format!("DELETE /v2/positions/AAPL?qty={qty}"), "").fingerprint;
    assert_ne!(close(1), close(2));
}

#[tokio::test]
async fn a_stamp_changes_no_other_byte() {
    let stamp = Stamp { client_id: Some("m1".to_owned()), reduce_only: true, deadline: None };
    for (body, sent) in [
        (
            "{ \"qty\": 1.10e0,\n \"side\":\"sell\", \"x\":{\"client_order_id\":null} }\n",
            "{\"client_order_id\":\"m1\",\"position_intent\":\"sell_to_close\", \
             \"qty\": 1.10e0,\n \"side\":\"sell\", \"x\":{\"client_order_id\":null} }\n",
        ),
        (
            r#"{"position_intent": null, "client_order_id": "", "side": "buy"}"#,
            r#"{"position_intent": "buy_to_close", "client_order_id": "m1", "side": "buy"}"#,
        ),
        (
            r#"{"legs":[{"side":"buy"}, {"side":"sell"}],"client_order_id":"mine"}"#,
            r#"{"legs":[{"position_intent":"buy_to_close","side":"buy"}, {"position_intent":"sell_to_close","side":"sell"}],"client_order_id":"m1"}"#,
        ),
        ("{}", r#"{"client_order_id":"m1"}"#),
        ("[1", "[1"),
    ] {
        let (rig, request) =
            (Rig::new([reply(200, ORDER), reply(200, ORDER)]), native("POST /v2/orders", body));
        rig.port.submit(&request, &stamp).await.unwrap();
        rig.port.submit(&request, &Stamp::default()).await.unwrap();
        let bodies: Vec<_> = rig.wire.requests().into_iter().map(Request::into_body).collect();
        assert_eq!(bodies, [sent, body]);
    }
}

#[tokio::test]
async fn a_failed_row_in_a_close_of_everything_is_a_failed_exit() {
    let rows = reply(
        207,
        json!([
            { "symbol": "AAPL", "status": 200, "body": {} },
            { "symbol": "TSLA", "status": 403, "body": { "code": 40310000, "message": "insufficient qty" } },
        ]),
    );
    let (rig, request) = (Rig::new([rows.clone()]), native("DELETE /v2/positions", ""));
    let fault = rig.port.submit(&request, &Stamp::default()).await.unwrap_err();
    assert_eq!(
        (fault.cause, &*fault.message),
        (Cause::Rejected, "TSLA did not close: insufficient qty")
    );
    assert_eq!(fault.reply.as_deref(), Some(&rows));
    assert_eq!(*fault.left_open, ["TSLA"]);
}

#[tokio::test(start_paused = true)]
async fn a_sale_by_asset_id_is_an_exit_in_safe_state() {
    let desk = desk_holding(&[("AAPL", 10)]).await;
    let asset = json_of(&directly(&desk, "GET /v2/assets/AAPL", "").await)["id"].clone();
    desk.broker.halt("test").await.unwrap();
    let sale = market("sell", 10, asset.as_str().unwrap());
    assert_eq!(through(&desk, "POST /v2/orders", &sale).await.status, 200);
    assert!(through(&desk, "POST /v2/orders", &sale).await.status.is_client_error());
    assert_eq!(held(&desk, "AAPL"), Decimal::ZERO);
}

#[tokio::test(start_paused = true)]
async fn in_safe_state_an_unmarked_spread_can_close_and_cannot_open() {
    let desk = desk_holding(&[("AAPL300118C00200000", 1), ("AAPL300118C00210000", -1)]).await;
    desk.broker.halt("test").await.unwrap();
    assert!(
        through(&desk, "POST /v2/orders", spread("buy", "sell")).await.status.is_client_error()
    );
    assert_eq!(through(&desk, "POST /v2/orders", spread("sell", "buy")).await.status, 200);
    assert_eq!(desk.simulation.venue(|venue| venue.holdings().len()), 0);
}
