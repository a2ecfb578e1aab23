//! The simulator keeps the rules of Alpaca's that the other tests lean on.

use crate::*;

#[tokio::test(start_paused = true)]
async fn an_order_cannot_cross_zero_or_sell_shares_that_another_holds() {
    let desk = desk_holding(&[("AAPL", 10)]).await;
    let order = async |order| json_of(&directly(&desk, "POST /v2/orders", order).await);
    assert_eq!(order(market("sell", 15, "AAPL")).await["available"], "10");
    order(with(market("sell", 4, "AAPL"), json!({ "type": "stop", "stop_price": 100 }))).await;
    assert_eq!(order(market("sell", 10, "AAPL")).await["held_for_orders"], "4");
    let marked = with(market("sell", 1, "MSFT"), json!({ "position_intent": "sell_to_close" }));
    assert_eq!(order(marked).await["code"], 42210000);
    assert_eq!(order(market("sell", 1, "MSFT")).await["position_intent"], "sell_to_open");
}

#[tokio::test(start_paused = true)]
async fn a_brackets_moved_stop_fires_and_takes_the_target_with_it() {
    let desk = desk_holding(&[]).await;
    let exits = json!({
        "order_class": "bracket",
        "take_profit": { "limit_price": 250 },
        "stop_loss": { "stop_price": 150 },
    });
    let bracket = directly(&desk, "POST /v2/orders", with(market("buy", 10, "AAPL"), exits)).await;
    let stop = format!("PATCH /v2/orders/{}", json_of(&bracket)["legs"][1]["id"].as_str().unwrap());
    assert_eq!(directly(&desk, &stop, json!({ "stop_price": 190 })).await.status, 200);
    assert_eq!(desk.working(), 2);

    desk.simulation.venue(|venue| venue.set_price("AAPL", 180.into())).unwrap();
    assert_eq!((held(&desk, "AAPL"), desk.working()), (Decimal::ZERO, 0));
}

#[tokio::test(start_paused = true)]
async fn odd_values_get_an_answer_and_a_refused_order_leaves_nothing_behind() {
    let desk = desk_holding(&[("AAPL", 10)]).await;
    let largest = "79228162514264337593543950335";
    let odd = [json!(largest), json!(-1), json!(1e300), json!("1e-28"), json!([[]]), json!("é")];
    let exits = json!({ "take_profit": { "limit_price": 500 }, "stop_loss": { "stop_price": 1 } });
    let orders = [
        resting_buy(),
        spread("buy", "sell"),
        with(market("sell", 1, "AAPL"), json!({ "type": "trailing_stop", "trail_percent": 1 })),
        with(market("buy", 1, "MSFT"), with(exits, json!({ "order_class": "bracket" }))),
    ];
    let fields = [
        "/qty",
        "/symbol",
        "/limit_price",
        "/trail_percent",
        "/legs/1/ratio_qty",
        "/stop_loss/stop_price",
    ];
    for (order, field, value) in orders
        .iter()
        .flat_map(|o| fields.map(|f| (o, f)))
        .flat_map(|(o, f)| odd.iter().map(move |v| (o, f, v)))
    {
        let (mut order, before) = (order.clone(), desk.placed());
        let Some(place) = order.pointer_mut(field) else { continue };
        *place = value.clone();
        let status = directly(&desk, "POST /v2/orders", &order).await.status;
        assert_eq!(status.is_success(), desk.placed() > before, "{order}");
    }
    let close = format!("DELETE /v2/positions/AAPL?percentage={largest}");
    for line in [&close, "GET /v2/orders?after=x", "GET /", "PATCH /v2/orders/%ff"] {
        assert!(directly(&desk, line, "").await.status.is_client_error(), "{line}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_bracket_whose_target_leaves_nothing_for_its_stop_is_refused_whole() {
    let desk = desk_holding(&[]).await;
    let exits = json!({
        "order_class": "bracket",
        "take_profit": { "limit_price": 100 },
        "stop_loss": { "stop_price": 90 },
    });
    let reply = directly(&desk, "POST /v2/orders", with(market("buy", 1, "AAPL"), exits)).await;
    assert_eq!((reply.status.as_u16(), desk.placed()), (403, 0));
}
