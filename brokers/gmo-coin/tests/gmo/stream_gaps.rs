//! What the private stream missed, read back from REST.

use std::time::Duration;

use mamori_core::Side;
use mamori_testkit::{
    Booking, Mishap, PartialFill, Script, StreamFault, StreamScript, Target, Ticket,
};
use serde_json::{Value, json};

use crate::guarded::Guarded;
use crate::rig::{CRYPTO, FX, Rig, body, number, wait, with};
use crate::socket::{PRIVATE_CHANNELS, Socket};

async fn unlimited(kind: &str) -> Guarded {
    Guarded::with_settings(Rig::unlimited(kind), "rate_limit = 'off'").await
}

fn cut(gmo: &Guarded) {
    gmo.gmo.inject_stream(StreamScript::new(StreamFault::Cut).lasting(Duration::from_secs(3)));
}

/// A symbol that has positions, and an order for it.
fn leveraged(gmo: &Guarded, fields: Value) -> Value {
    let symbol = if gmo.plugin.kind == FX { "USD_JPY" } else { "BTC_JPY" };
    with(fields, json!({ "symbol": symbol }))
}

fn outline(socket: &Socket) -> Vec<String> {
    let line = |it: &Value| {
        let id = it.get("orderId").map(|id| format!(" {id}")).unwrap_or_default();
        format!("{}{id}", it["msgType"].as_str().unwrap())
    };
    socket.take().iter().map(line).collect()
}

/// The messages of a fill, a new order, an amendment and a cancel.
async fn messages(kind: &str, is_cut: bool) -> Vec<Value> {
    let gmo = unlimited(kind).await;
    let socket = gmo.private(&PRIVATE_CHANNELS).await;
    for size in [1, 2] {
        let size = gmo.plugin.quantity * number(&size.to_string());
        gmo.lands("order", &with(gmo.resting(), json!({ "size": size }))).await;
    }
    wait(10).await;
    socket.take();
    if is_cut {
        cut(&gmo);
    }
    wait(1).await;
    gmo.lands("order", &leveraged(&gmo, gmo.market("SELL"))).await;
    gmo.lands("order", &gmo.resting()).await;
    gmo.lands("changeOrder", &json!({ "orderId": 1, "price": "101" })).await;
    let (endpoint, fields) = gmo.cancel_of(2);
    gmo.lands(endpoint, &fields).await;
    wait(120).await;
    assert!(socket.is_open());
    assert_eq!((gmo.gmo.streams().opened("private"), gmo.told().len()), (1 + u64::from(is_cut), 0));
    socket.take()
}

#[tokio::test(start_paused = true)]
async fn what_is_read_back_is_what_the_stream_would_have_sent() {
    for kind in [CRYPTO, FX] {
        let [mut live, mut rebuilt] = [messages(kind, false).await, messages(kind, true).await];
        // GMO may not tell of a market order that fills, so no such message is rebuilt.
        live.retain(|it| !(it["msgType"] == "NOR" && it["executionType"] == "MARKET"));
        for message in &mut rebuilt {
            assert_eq!(message.as_object_mut().unwrap().remove("mamori").unwrap(), "recovered");
        }
        for messages in [&mut live, &mut rebuilt] {
            messages.sort_by_key(|it| it["msgType"].to_string());
            for fields in messages.iter_mut().filter_map(Value::as_object_mut) {
                // REST knows more of a crypto order, and a position's profit moves.
                fields.retain(|name, _| name != "clientOrderId" || kind == FX);
                fields.remove("lossGain").unwrap_or_default();
            }
        }
        assert_eq!(live.len(), 5);
        assert_eq!(rebuilt, live, "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_from_before_the_daemon_that_fills_in_a_gap_is_told_with_its_position() {
    for kind in [CRYPTO, FX] {
        let rig = Rig::new(kind);
        let symbol = if kind == FX { "EUR_JPY" } else { "ETH_JPY" };
        let (now, size) = (rig.gmo.now(), rig.plugin.quantity);
        rig.hold(symbol, &size.to_string());
        let booking = Booking::Close(Vec::new());
        let stop = Ticket { booking, ..Ticket::market(symbol, Side::Sell, size) };
        let stop = Ticket { stop_price: Some(number("100")), ..stop };
        rig.gmo.venue(|venue| venue.place(now, stop)).unwrap();
        let gmo = Guarded::with_settings(rig, "").await;
        let socket = gmo.private(&PRIVATE_CHANNELS).await;
        cut(&gmo);
        gmo.gmo.venue(|venue| venue.set_price(symbol, number("50"))).unwrap();
        wait(120).await;
        assert_eq!(outline(&socket), ["ER 1", "CPR"], "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_fill_that_is_read_back_counts_those_before_it_even_of_another_day() {
    let gmo = Guarded::new(CRYPTO).await;
    let rest_waits = Duration::from_hours(25);
    let partial = PartialFill { quantity: number("0.004"), wait: rest_waits, completes: true };
    gmo.gmo.venue(|venue| venue.partial_fill = Some(partial));
    gmo.lands("order", &with(gmo.market("BUY"), json!({ "size": "0.01" }))).await;
    wait(rest_waits.as_secs() - 7).await;
    let socket = gmo.private(&["executionEvents"]).await;
    cut(&gmo);
    wait(60).await;
    let fills = socket.take();
    let sizes =
        fills.iter().map(|it| [&it["mamori"], &it["executionSize"], &it["orderExecutedSize"]]);
    assert_eq!(json!(Vec::from_iter(sizes)), json!([["recovered", "0.006", "0.010"]]));
}

#[tokio::test(start_paused = true)]
async fn each_leg_of_an_fx_bracket_is_told_once() {
    let gmo = Guarded::new(FX).await;
    let socket = gmo.private(&PRIVATE_CHANNELS).await;
    let bracket = json!({
        "symbol": "USD_JPY", "firstSide": "BUY", "firstExecutionType": "LIMIT",
        "firstSize": "10000", "firstPrice": "149", "secondSize": "10000",
        "secondLimitPrice": "152", "secondStopPrice": "147",
    });
    gmo.lands("ifoOrder", &bracket).await;
    wait(60).await;
    assert_eq!(outline(&socket), ["NOR 1", "NOR 2", "NOR 3"]);
    for (price, told) in [("148", &["ER 1", "OPR"][..]), ("146", &["ER 3", "CPR", "COR 2"])] {
        cut(&gmo);
        gmo.gmo.venue(|venue| venue.set_price("USD_JPY", number(price))).unwrap();
        wait(120).await;
        assert_eq!(outline(&socket), told);
    }
    assert_eq!(gmo.gmo.streams().opened("private"), 3);
}

#[tokio::test(start_paused = true)]
async fn an_order_that_rested_before_the_stream_began_is_told_when_a_gap_hides_its_cancel() {
    for kind in [CRYPTO, FX] {
        let gmo = Guarded::new(kind).await;
        gmo.lands("order", &gmo.resting()).await;
        wait(600).await;
        let socket = gmo.private(&PRIVATE_CHANNELS).await;
        cut(&gmo);
        let now = gmo.gmo.now();
        gmo.gmo.venue(|venue| venue.cancel(now, 1)).unwrap();
        wait(120).await;
        assert_eq!(outline(&socket), ["COR 1"], "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_that_begins_and_ends_in_a_gap_is_told_as_ended() {
    for kind in [CRYPTO, FX] {
        let gmo = Guarded::new(kind).await;
        let socket = gmo.private(&PRIVATE_CHANNELS).await;
        cut(&gmo);
        gmo.lands("order", &gmo.resting()).await;
        let (endpoint, fields) = gmo.cancel_of(1);
        gmo.lands(endpoint, &fields).await;
        wait(120).await;
        assert_eq!(outline(&socket), ["COR 1"], "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_price_that_comes_back_is_no_repeat_and_a_working_link_misses_nothing() {
    for kind in [CRYPTO, FX] {
        let gmo = Guarded::new(kind).await;
        let socket = gmo.private(&PRIVATE_CHANNELS).await;
        gmo.lands("order", &gmo.resting()).await;
        for (price, is_cut) in [("101", false), ("100", false), ("101", true), ("100", false)] {
            wait(40).await;
            if is_cut {
                cut(&gmo);
            }
            gmo.lands("changeOrder", &json!({ "orderId": 1, "price": price })).await;
        }
        wait(120).await;
        assert_eq!(socket.take_field("orderPrice"), ["100", "101", "100", "101", "100"], "{kind}");
        assert_eq!(gmo.gmo.streams().opened("private"), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_channel_that_is_added_later_brings_nothing_from_before() {
    let gmo = Guarded::new(FX).await;
    gmo.lands("order", &gmo.resting()).await;
    let _fills = gmo.private(&["executionEvents"]).await;
    wait(60).await;
    let (endpoint, fields) = gmo.cancel_of(1);
    gmo.lands(endpoint, &fields).await;
    gmo.lands("order", &gmo.market("BUY")).await;
    wait(2).await;
    let later = gmo.private(&["orderEvents", "positionEvents"]).await;
    wait(120).await;
    assert_eq!((later.take(), gmo.gmo.streams().opened("private")), (vec![], 1));
}

#[tokio::test(start_paused = true)]
async fn a_silent_link_is_found_by_a_fill_that_it_did_not_tell() {
    for kind in [CRYPTO, FX] {
        let gmo = Guarded::new(kind).await;
        let socket = gmo.private(&["executionEvents"]).await;
        gmo.gmo.inject_stream(StreamScript::new(StreamFault::Silent));
        for id in 1..=2 {
            gmo.lands("order", &gmo.market("BUY")).await;
            wait(59).await;
            assert_eq!(outline(&socket), [format!("ER {id}")], "{kind}");
        }
        assert_eq!(gmo.gmo.streams().opened("private"), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_gap_that_cannot_be_read_back_closes_the_socket_and_pauses_nothing() {
    let gmo = Guarded::new(CRYPTO).await;
    gmo.control("forbid", json!(["latestExecutions"]));
    let socket = gmo.private(&["executionEvents"]).await;
    gmo.lands("order", &gmo.market("BUY")).await;
    wait(120).await;
    assert_eq!(outline(&socket), ["ER 1"]);
    cut(&gmo);
    wait(30).await;
    assert!(!socket.is_open());

    let socket = gmo.private(&["executionEvents"]).await;
    gmo.lands("order", &gmo.market("BUY")).await;
    wait(2).await;
    assert_eq!(outline(&socket), ["ER 2"]);
}

#[tokio::test(start_paused = true)]
async fn an_fx_order_whose_reply_is_lost_is_found_from_its_event_though_no_list_shows_it() {
    let gmo = Guarded::new(FX).await;
    let _socket = gmo.private(&PRIVATE_CHANNELS).await;
    gmo.gmo.inject(Script::new(Mishap::Hang).on(Target::Endpoint("activeOrders".into())));
    gmo.loses_the_next_reply();
    let reply = body(&gmo.lands("order", &gmo.resting()).await);
    assert_eq!((&reply["data"][0]["orderId"], gmo.orders().len()), (&json!(1), 1));
}
