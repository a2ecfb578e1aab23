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

async fn read(desk: &Desk, target: &str) -> Value {
    json_of(&directly(desk, &format!("GET {target}"), "").await)
}

#[tokio::test(start_paused = true)]
async fn fills_are_listed_in_pages_in_either_direction() {
    let desk = desk_holding(&[]).await;
    let mut times = Vec::new();
    for (side, quantity) in [("buy", 1), ("buy", 2), ("sell", 3), ("sell", 4)] {
        tokio::time::advance(std::time::Duration::from_secs(1)).await;
        let order = directly(&desk, "POST /v2/orders", market(side, quantity, "NFLX")).await;
        times.push(json_of(&order)["filled_at"].as_str().unwrap().to_owned());
    }
    let fills = async |query: &str| {
        let rows = read(&desk, &format!("/v2/account/activities/FILL?{query}")).await;
        rows.as_array().unwrap().clone()
    };
    let sizes = |rows: &[Value]| Vec::from_iter(rows.iter().map(|row| row["qty"].clone()));

    let newest = fills("").await;
    assert_eq!(sizes(&newest), ["4", "3", "2", "1"]);
    assert_eq!((&newest[0]["side"], &newest[1]["side"]), (&json!("sell_short"), &json!("sell")));

    let query = format!("after={}&direction=asc&page_size=2", times[0]);
    let first = fills(&query).await;
    assert_eq!(sizes(&first), ["2", "3"]);
    let token = first[1]["id"].as_str().unwrap();
    assert_eq!(sizes(&fills(&format!("{query}&page_token={token}")).await), ["4"]);
    assert_eq!(sizes(&fills(&format!("page_token={token}")).await), ["2", "1"]);
    assert_eq!(read(&desk, "/v2/account/activities?activity_types=DIV").await, json!([]));
}

#[tokio::test(start_paused = true)]
async fn pages_of_bars_make_up_the_whole_and_skip_closed_days() {
    let desk = desk_holding(&[]).await;
    for sort in ["asc", "desc"] {
        // New Year's Day and a weekend lie between the two trading days.
        let target = format!(
            "/v2/stocks/bars?symbols=NFLX,AAPL&timeframe=1Hour&start=2026-12-31&end=2027-01-04&sort={sort}"
        );
        let whole = read(&desk, &target).await["bars"].clone();
        assert_eq!(whole["NFLX"].as_array().unwrap().len(), 14);

        let (mut pieced, mut token) = (json!({ "AAPL": [], "NFLX": [] }), json!(""));
        while let Some(next) = token.as_str() {
            let page = read(&desk, &format!("{target}&limit=7&page_token={next}")).await;
            for (symbol, bars) in page["bars"].as_object().unwrap() {
                pieced[symbol].as_array_mut().unwrap().extend(bars.as_array().unwrap().clone());
            }
            token = page["next_page_token"].clone();
        }
        assert_eq!(pieced, whole);
    }
}

#[tokio::test(start_paused = true)]
async fn a_moved_price_shows_as_a_gain_on_the_day_before() {
    let desk = desk_holding(&[("AAPL", 10)]).await;
    desk.simulation.venue(|venue| venue.set_price("AAPL", 300.into())).unwrap();
    let figure = |value: &Value| value.as_str().unwrap().parse::<f64>().unwrap();
    let account = read(&desk, "/v2/account").await;
    let gain = figure(&account["portfolio_value"]) - figure(&account["last_equity"]);
    assert!((gain - 1_000.0).abs() < 1.0, "{account}");
    let position = read(&desk, "/v2/positions/AAPL").await;
    assert!((figure(&position["unrealized_plpc"]) - 0.5).abs() < 0.01, "{position}");
    let today = &read(&desk, "/v2/stocks/AAPL/snapshot").await["dailyBar"];
    assert!(today["l"] == 200.0 && today["c"].as_f64().unwrap() >= 300.0, "{today}");
}

#[tokio::test(start_paused = true)]
async fn an_error_names_the_field() {
    let desk = desk_holding(&[]).await;
    let half_a_bracket = json!({ "order_class": "bracket", "take_profit": { "limit_price": 300 } });
    for (change, field) in [
        (json!({ "qty": "ten" }), "qty"),
        (json!({ "qty": null, "notional": -1 }), "notional"),
        (json!({ "symbol": null }), "symbol"),
        (json!({ "type": "limit", "limit_price": 0 }), "limit_price"),
        (half_a_bracket, "stop_loss.stop_price"),
    ] {
        let order = with(market("buy", 1, "AAPL"), change);
        let error = json_of(&directly(&desk, "POST /v2/orders", order).await);
        assert!(error["message"].as_str().unwrap().contains(field), "{error}");
    }
    for (target, field) in [
        ("/v2/orders?status=done", "status"),
        ("/v2/calendar?start=soon", "start"),
        ("/v2/stocks/AAPL/bars?timeframe=60Min", "timeframe"),
        ("/v2/stocks/AAPL/bars?timeframe=1D&limit=10001", "limit"),
        ("/v2/account/activities?page_token=1", "page_token"),
        ("/v2/account/portfolio/history?period=1Q", "period"),
    ] {
        let error = read(&desk, target).await;
        assert!(error["message"].as_str().unwrap().contains(field), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn history_is_answered_at_the_ends_of_time() {
    let desk = desk_holding(&[]).await;
    let (first, last) = ("0001-01-01", "9999-12-30T00:00:00Z");
    for path in ["calendar?", "stocks/A/bars?timeframe=12Month&", "account/portfolio/history?"] {
        for (start, end) in [(first, last), (last, first), (last, last), (first, first)] {
            let line = format!("GET /v2/{path}start={start}&end={end}");
            assert_eq!(directly(&desk, &line, "").await.status, 200, "{line}");
        }
    }
}
