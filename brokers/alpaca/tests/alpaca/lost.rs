//! Every kind of write is found after its reply is lost, and nothing else is taken for it.

use std::time::Duration;

use mamori_core::{Effect, Lost, OrderRequest, Side};
use tokio::time::sleep;

use crate::*;

/// Sends a write that is carried out with no reply, and expects the ordinary one all the same.
async fn recovered(desk: &Desk, line: &str, body: impl ToString) -> (u16, Value) {
    let writes = desk.simulation.counts().writes;
    lose_reply(desk);
    let reply = through(desk, line, body).await;
    assert_eq!(reply.header("x-mamori-outcome"), Some("recovered"), "{line}");
    assert_eq!(desk.simulation.counts().writes, writes + 1);
    (reply.status.as_u16(), reply.parse().unwrap_or_default())
}

/// Sends a write of which no copy is carried out, and expects it to be called unknown.
async fn unknown(desk: &Desk, line: &str, body: impl ToString) {
    desk.simulation.inject(Script::new(Mishap::Reset).on(Target::Writes));
    let reply = through(desk, line, body).await;
    desk.simulation.clear();
    assert_eq!(reply.header("x-mamori-outcome"), Some("unknown"), "{line}");
    assert_eq!((reply.status.as_u16(), &json_of(&reply)["code"]), (500, &json!(50090000)));
}

#[tokio::test(start_paused = true)]
async fn orders_of_every_shape() {
    let desk = desk_holding(&[("MSFT", 5)]).await;
    let exits =
        json!({ "take_profit": { "limit_price": 500 }, "stop_loss": { "stop_price": 100 } });
    for (order, legs) in [
        (with(market("buy", 1, "AAPL"), json!({ "client_order_id": "a b&c=d" })), 0),
        (with(market("buy", 1, "BTC/USD"), json!({ "qty": null, "notional": "60" })), 0),
        (
            with(
                market("buy", 1, "TSLA"),
                with(exits.clone(), json!({ "order_class": "bracket" })),
            ),
            2,
        ),
        (
            with(
                market("sell", 5, "MSFT"),
                with(exits, json!({ "order_class": "oco", "type": "limit" })),
            ),
            1,
        ),
        (spread("buy", "sell"), 2),
    ] {
        let (status, found) = recovered(&desk, "POST /v2/orders", order).await;
        assert_eq!((status, found["legs"].as_array().map_or(0, Vec::len)), (200, legs));
    }
}

#[tokio::test(start_paused = true)]
async fn a_replacement_and_cancels() {
    let desk = desk_holding(&[]).await;
    let first = through(&desk, "POST /v2/orders", resting_buy()).await;
    let second = through(&desk, "POST /v2/orders", resting_buy()).await;
    let (_, new) =
        recovered(&desk, &format!("PATCH {}", path_of(&first)), json!({ "qty": "2" })).await;
    assert_eq!((&new["replaces"], &new["qty"]), (&json_of(&first)["id"], &json!("2")));

    let cancel = format!("DELETE {}", path_of(&second));
    unknown(&desk, &cancel, "").await;
    unknown(&desk, "DELETE /v2/orders", "").await;
    lose_reply(&desk);
    assert_eq!((through(&desk, &cancel, "").await.status.as_u16(), desk.working()), (204, 1));
    lose_reply(&desk);
    assert_eq!(through(&desk, "DELETE /v2/orders", "").await.status, 207);
    assert_eq!(desk.working(), 0);
}

#[tokio::test(start_paused = true)]
async fn position_closes() {
    let desk = desk_holding(&[("AAPL", 10), ("BTCUSD", 2), ("MSFT", -3), ("TSLA", 1)]).await;
    through(&desk, "DELETE /v2/positions/AAPL?qty=2", "").await;
    assert_eq!(recovered(&desk, "DELETE /v2/positions/AAPL?qty=2", "").await.1["qty"], "2");
    assert_eq!(recovered(&desk, "DELETE /v2/positions/AAPL?percentage=50", "").await.1["qty"], "3");
    assert_eq!(recovered(&desk, "DELETE /v2/positions/BTCUSD", "").await.1["symbol"], "BTC/USD");
    assert_eq!((held(&desk, "AAPL"), held(&desk, "BTCUSD")), (3.into(), 0.into()));

    sleep(Duration::from_secs(10)).await;
    through(&desk, "POST /v2/orders", resting_buy()).await;
    let (status, rows) = recovered(&desk, "DELETE /v2/positions?cancel_orders=True", "").await;
    assert_eq!((status, rows.as_array().unwrap().len(), desk.working()), (207, 3, 0));
}

#[tokio::test(start_paused = true)]
async fn a_close_is_not_mistaken_for_an_earlier_one_or_for_a_bots_own_sale() {
    let desk = desk_holding(&[("AAPL", 10)]).await;
    directly(&desk, "DELETE /v2/positions/AAPL?qty=2", "").await;
    sleep(Duration::from_secs(10)).await;
    directly(
        &desk,
        "POST /v2/orders",
        with(market("sell", 2, "AAPL"), json!({ "client_order_id": "x" })),
    )
    .await;
    directly(&desk, "DELETE /v2/positions/AAPL?qty=3", "").await;
    unknown(&desk, "DELETE /v2/positions/AAPL?qty=2", "").await;
    unknown(&desk, "DELETE /v2/positions", "").await;
}

#[tokio::test(start_paused = true)]
async fn a_lost_close_of_everything_is_not_called_done_by_positions_that_lag() {
    let desk = desk_holding(&[]).await;
    let once = |mishap| Script::new(mishap).on(Target::Writes).times(1);
    desk.simulation.inject(once(Mishap::LateVisibility(Duration::from_secs(3))));
    through(&desk, "POST /v2/orders", market("buy", 10, "AAPL")).await;
    desk.simulation.inject(once(Mishap::Reset));
    assert_eq!(through(&desk, "DELETE /v2/positions", "").await.status, 207);
    sleep(Duration::from_secs(5)).await;
    assert_eq!((desk.placed(), held(&desk, "AAPL")), (2, 0.into()));
}

#[tokio::test(start_paused = true)]
async fn a_close_is_found_behind_a_full_page_of_later_orders() {
    let desk = desk_holding(&[("AAPL", 10)]).await;
    let late =
        Script::new(Mishap::LateVisibility(Duration::from_secs(30))).on(Target::Writes).times(1);
    desk.simulation.inject(late);
    lose_reply(&desk);
    assert_eq!(through(&desk, "DELETE /v2/positions/AAPL?qty=4", "").await.status, 500);
    sleep(Duration::from_secs(20)).await;
    for _ in 0..600 {
        directly(&desk, "POST /v2/orders", market("buy", 1, "SPY")).await;
    }
    sleep(Duration::from_secs(10)).await;
    let again = through(&desk, "DELETE /v2/positions/AAPL?qty=4", "").await;
    assert_eq!(
        (again.header("x-mamori-outcome"), held(&desk, "AAPL")),
        (Some("replayed"), 6.into())
    );
}

#[tokio::test(start_paused = true)]
async fn a_client_id_that_the_bot_spent_on_another_order_is_no_match() {
    let desk = desk_holding(&[]).await;
    let named = |qty| with(market("buy", qty, "AAPL"), json!({ "client_order_id": "x" }));
    directly(&desk, "POST /v2/orders", named(1)).await;
    desk.simulation.inject(Script::new(Mishap::Reset).on(Target::Writes).times(1));
    let reply = through(&desk, "POST /v2/orders", named(2)).await;
    assert!(json_of(&reply)["message"].as_str().unwrap().contains("another order"));
    assert_eq!((reply.status.is_client_error(), desk.placed()), (true, 1));
}

#[tokio::test(start_paused = true)]
async fn a_lapsed_order_that_turns_up_is_not_doubled_whichever_check_comes_first() {
    for late_check in [false, true] {
        let desk = desk_holding(&[]).await;
        desk.simulation.control("late-duplicate-check", &json!(late_check)).unwrap();
        let hidden = Mishap::LateVisibility(Duration::from_secs(200));
        desk.simulation.inject(Script::new(hidden).on(Target::Writes).times(1));
        lose_reply(&desk);
        // It takes most of the money, so a repeat can be refused for want of it.
        let order = market("buy", 4_000, "AAPL");
        assert_eq!(through(&desk, "POST /v2/orders", &order).await.status, 500);

        sleep(Duration::from_secs(150)).await;
        assert!(!through(&desk, "POST /v2/orders", &order).await.status.is_success());
        sleep(Duration::from_secs(120)).await;
        assert_eq!(desk.placed(), 1);
        assert_eq!(desk.broker.status().unknown_orders, 0);
    }
}

#[tokio::test]
async fn only_order_not_found_means_that_nothing_was_found() {
    let missing = |message| reply(404, json!({ "code": 40410000, "message": message }));
    let rig = Rig::new([missing("order not found for m1"), missing("endpoint not found")]);
    let intent = rig.api.intent(&OrderRequest::market(Effect::Open, Side::Buy, "AAPL", 1)).unwrap();
    let lost = Lost::new(intent, Some("m1".to_owned()), Default::default()..=Default::default());
    assert_eq!(rig.api.find(&lost).await, Ok(Vec::new()));
    assert!(rig.api.find(&lost).await.is_err());
}
