//! What Alpaca really answers, through the guard and against the simulator.

use std::time::Duration;

use mamori_core::adapter::Price;
use mamori_core::status::Entries;
use mamori_core::{Caller, Cause, Effect, Lost, OrderRequest, OrderStatus, Receipt, Route, Side};
use mamori_testkit::PartialFill;
use tokio::time::sleep;

use crate::*;

/// A write as the search would be given it, if it were sent now.
fn lost(desk: &Desk, line: &str, body: impl ToString, client_id: Option<&str>) -> Lost {
    let Route::Write(_, intent) = Rig::new([]).port.route(&native(line, body)) else {
        panic!("{line} is no write")
    };
    let now = desk.simulation.now();
    Lost::new(*intent, client_id.map(Into::into), now..=now)
}

async fn find(desk: &Desk, lost: &Lost) -> Result<Vec<Receipt>, Cause> {
    let adapter = desk.plugin.adapter("127.0.0.1:1", &desk.context).unwrap();
    adapter.api.find(lost).await.map_err(|fault| fault.cause)
}

fn close_market(desk: &Desk, closed: bool) {
    desk.simulation.venue(|venue| venue.closed = closed);
}

#[tokio::test(start_paused = true)]
async fn a_long_json_number_keeps_its_digits_and_its_order_is_found() {
    for digits in ["238038562.24708402", "238038562.123456789"] {
        let desk = desk_holding(&[("BTCUSD", 300_000_000)]).await;
        let sale = format!(
            r#"{{"symbol":"BTC/USD","side":"sell","qty":{digits},"type":"market",
                "time_in_force":"gtc","client_order_id":"mine"}}"#
        );
        lose_reply(&desk);
        let reply = through(&desk, "POST /v2/orders", &sale).await;
        assert_eq!(reply.header("x-mamori-outcome"), Some("recovered"));
        assert_eq!((&json_of(&reply)["qty"], desk.placed()), (&json!(digits), 1));
        let journal = desk.broker.history(Default::default()).await.unwrap();
        assert_eq!(journal[0].intent.quantity.unwrap().to_string(), digits);
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_id_finds_its_order_on_any_terms_and_tells_when_it_is_anothers() {
    let desk = desk_holding(&[]).await;
    let order = |fields| named(with(resting_buy(), fields), "mine");
    directly(&desk, "POST /v2/orders", order(json!({}))).await;
    let search = async |order: Value| {
        let found = find(&desk, &lost(&desk, "POST /v2/orders", order, Some("mine"))).await?;
        Ok(found.iter().map(|receipt| receipt.price).collect::<Vec<_>>())
    };
    for reworded in [
        json!({ "limit_price": "101" }),
        json!({ "type": "market", "limit_price": null }),
        json!({ "qty": "1.0000000004" }),
    ] {
        assert_eq!(search(order(reworded)).await, Ok(vec![Some(Price::At(100.into()))]));
    }
    for other in [json!({ "qty": 2 }), json!({ "side": "sell" }), json!({ "symbol": "MSFT" })] {
        assert_eq!(search(order(other)).await, Err(Cause::DuplicateId));
    }
}

#[tokio::test(start_paused = true)]
async fn an_order_is_read_back_as_it_stands() {
    let desk = desk_holding(&[("AAPL", 10)]).await;
    let partial =
        PartialFill { quantity: 4.into(), wait: Duration::from_secs(5), completes: false };
    desk.simulation.venue(|venue| venue.partial_fill = Some(partial));
    let mut close = lost(&desk, "DELETE /v2/positions/AAPL", "", None);
    let reply = directly(&desk, "DELETE /v2/positions/AAPL", "").await;
    close.order_id = json_of(&reply)["id"].as_str().map(Into::into);
    for rest_ended in [false, true] {
        let [found] = &find(&desk, &close).await.unwrap()[..] else { panic!("expected one") };
        assert_eq!((found.status, found.filled), (OrderStatus::PartlyFilled, Some(4.into())));
        assert_eq!((found.rest_ended, found.price), (rest_ended, Some(Price::Market)));
        sleep(Duration::from_secs(6)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_is_found_once_it_shows() {
    let desk = desk_holding(&[]).await;
    let order = directly(&desk, "POST /v2/orders", resting_buy()).await;
    let cancel = format!("DELETE {}", path_of(&order));
    let [one, all] = [&*cancel, "DELETE /v2/orders"].map(|line| lost(&desk, line, "", None));
    assert_eq!((find(&desk, &one).await, find(&desk, &all).await), (Ok(vec![]), Ok(vec![])));

    directly(&desk, &cancel, "").await;
    assert_eq!(find(&desk, &one).await.unwrap()[0].reply.status, 204);
    let rows = json_of(&find(&desk, &all).await.unwrap()[0].reply);
    assert_eq!(rows, json!([{ "id": json_of(&order)["id"], "status": 200 }]));
}

#[tokio::test(start_paused = true)]
async fn a_partial_close_is_found_although_alpaca_cut_its_decimals() {
    let desk = desk_holding(&[("AAPL", 10)]).await;
    lose_reply(&desk);
    let reply = through(&desk, "DELETE /v2/positions/AAPL?qty=3.3333333333333335", "").await;
    assert_eq!(reply.header("x-mamori-outcome"), Some("recovered"));
    assert_eq!((&json_of(&reply)["qty"], desk.placed()), (&json!("3.333333333"), 1));
}

#[tokio::test(start_paused = true)]
async fn a_queued_close_is_dated_by_its_creation_and_not_its_release() {
    let desk = desk_holding(&[("AAPL", 10)]).await;
    let line = "DELETE /v2/positions/AAPL?qty=4";
    close_market(&desk, true);
    let at_night = lost(&desk, line, "", None);
    directly(&desk, line, "").await;
    sleep(Duration::from_secs(3600)).await;
    close_market(&desk, false);
    let at_the_open = lost(&desk, line, "", None);

    let [found] = &find(&desk, &at_night).await.unwrap()[..] else { panic!("expected one") };
    let order = json_of(&found.reply);
    assert_eq!(found.status, OrderStatus::Filled);
    assert_ne!(order["created_at"], order["submitted_at"]);
    assert_eq!(find(&desk, &at_the_open).await, Ok(Vec::new()));
}

#[tokio::test]
async fn a_search_that_runs_out_of_pages_has_not_shown_that_nothing_is_there() {
    let order = json!({ "id": "1", "status": "new", "submitted_at": "1970-01-01T00:00:01Z" });
    let rig = Rig::new(vec![reply(200, json!(vec![order; 500])); 10]);
    let Route::Write(_, intent) = rig.port.route(&native("DELETE /v2/positions/AAPL", "")) else {
        panic!("no write")
    };
    let sent = Default::default()..=Default::default();
    let lost = Lost::new(*intent, None, sent);
    assert_eq!(rig.api.find(&lost).await.unwrap_err().cause, Cause::StaleData);
}

#[tokio::test(start_paused = true)]
async fn a_working_spread_is_listed_under_the_id_that_cancels_it() {
    let (desk, caller) = (desk_holding(&[]).await, Caller::default());
    close_market(&desk, true);
    let parent = json_of(&directly(&desk, "POST /v2/orders", spread("buy", "sell")).await);
    let leg = format!("DELETE /v2/orders/{}", parent["legs"][0]["id"].as_str().unwrap());
    assert_eq!(directly(&desk, &leg, "").await.status, 422);

    let listed = desk.broker.orders(&caller).await.unwrap();
    let rows: Vec<_> = listed.iter().map(|row| (&*row.id, &*row.symbol, row.side)).collect();
    let id = parent["id"].as_str().unwrap();
    assert_eq!(rows, [(id, CALL, Side::Buy), (id, HIGHER_CALL, Side::Sell)]);
    desk.broker.cancel(&caller, id).await.unwrap();
    assert_eq!(desk.working(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_order_with_a_change_pending_is_still_working() {
    for change in ["cancel", "replace"] {
        let desk = desk_holding(&[]).await;
        let order = named(resting_buy(), "mine");
        let placed = directly(&desk, "POST /v2/orders", &order).await;
        desk.simulation.control("pending", &json!(change)).unwrap();
        let shown = json_of(&directly(&desk, &format!("GET {}", path_of(&placed)), "").await);
        assert_eq!(shown["status"], format!("pending_{change}"));

        let listed = desk.broker.orders(&Caller::default()).await.unwrap();
        assert_eq!(listed[0].status, OrderStatus::Open);
        let found = find(&desk, &lost(&desk, "POST /v2/orders", order, Some("mine"))).await;
        assert!(found.unwrap()[0].is_working());
    }
}

#[tokio::test(start_paused = true)]
async fn in_safe_state_an_option_can_be_left_unexercised_and_cannot_be_exercised() {
    let desk = desk_holding(&[(CALL, 1)]).await;
    desk.broker.halt("a test").await.unwrap();
    let instruct =
        async |what| through(&desk, &format!("POST /v2/positions/{CALL}/{what}"), "").await;
    assert_eq!(instruct("do-not-exercise").await.status, 200);
    assert_eq!(instruct("exercise").await.header("x-mamori-outcome"), Some("refused"));
    let counts = desk.simulation.counts();
    assert_eq!((counts.of("do-not-exercise"), counts.writes), (1, 1));
    assert_eq!(through(&desk, &format!("DELETE /v2/positions/{CALL}"), "").await.status, 200);
}

#[tokio::test(start_paused = true)]
async fn recent_options_history_that_the_plan_lacks_pauses_no_other_history() {
    let desk = desk_holding(&[]).await;
    let recent = format!("GET /v1beta1/options/bars?symbols={CALL}&timeframe=1Day");
    for _ in 0..10 {
        let refusal = through(&desk, &recent, "").await;
        assert_eq!(json_of(&refusal), json!({ "message": "OPRA agreement is not signed" }));
        let older = through(&desk, &format!("{recent}&end=2027-01-12T00:00:00Z"), "").await;
        assert_eq!(older.status, 200);
    }
    assert_eq!(desk.broker.status().entries, Entries::Allowed);
}

#[tokio::test(start_paused = true)]
async fn a_refused_replacement_is_a_success_if_it_took_effect_and_otherwise_passes_at_once() {
    for (fate, status, placed) in [("taken", 200, 2), ("refused", 422, 1)] {
        let desk = desk_holding(&[]).await;
        let old = through(&desk, "POST /v2/orders", resting_buy()).await;
        desk.simulation.control("replace-error", &json!(fate)).unwrap();
        let began = tokio::time::Instant::now();
        let replace = format!("PATCH {}", path_of(&old));
        let reply = through(&desk, &replace, json!({ "limit_price": "101" })).await;
        assert_eq!((reply.status.as_u16(), desk.placed()), (status, placed));
        assert_eq!(json_of(&reply)["replaces"] == json_of(&old)["id"], fate == "taken");
        assert!(began.elapsed() < Duration::from_secs(1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_replacement_without_our_id_is_found_through_the_old_order_by_its_terms() {
    let desk = desk_holding(&[]).await;
    let replace =
        format!("PATCH {}", path_of(&directly(&desk, "POST /v2/orders", resting_buy()).await));
    let to = |price| lost(&desk, &replace, json!({ "limit_price": price }), Some("ours"));
    assert_eq!(find(&desk, &to(101)).await, Ok(Vec::new()));
    let new = directly(&desk, &replace, json!({ "limit_price": 101 })).await;
    let found = find(&desk, &to(101)).await.unwrap();
    assert_eq!(found[0].order_id.as_deref(), json_of(&new)["id"].as_str());
    assert_eq!(find(&desk, &to(102)).await, Ok(Vec::new()));
}

#[tokio::test(start_paused = true)]
async fn a_unified_stop_on_an_option_outlasts_the_day() {
    let desk = desk_holding(&[(CALL, 2)]).await;
    let stop = OrderRequest::market(Effect::Close, Side::Sell, CALL, 2).stop(5);
    desk.broker.place(&Caller::default(), stop).await.unwrap();
    let details = desk.simulation.venue(|venue| venue.order(1).unwrap().ticket.details.clone());
    assert_eq!((&details["type"], &details["time_in_force"]), (&json!("stop"), &json!("gtc")));
}

#[tokio::test(start_paused = true)]
async fn a_withdrawal_gets_alpacas_own_answer_that_there_is_no_such_call() {
    let desk = desk_holding(&[]).await;
    let reply = through(&desk, "POST /v2/wallets/transfers", json!({ "amount": "1" })).await;
    assert_eq!((reply.status.as_u16(), &json_of(&reply)["code"]), (404, &json!(40410000)));
    assert_eq!(desk.broker.status().entries, Entries::Allowed);
}
