//! Sub-accounts, and the lists that the adapter reads for the guard.

use mamori_broker_kabustation::simulator::FUTURE;
use mamori_core::adapter::Coverage;
use mamori_core::{Adapter, Caller, DropIn, Effect, Lost, OrderRequest, OrderStatus, Side, Stamp};
use serde_json::{Value, json};

use crate::rig::*;

fn order(effect: Effect, side: Side, symbol: &str, options: Value) -> OrderRequest {
    let options = serde_json::from_value(options).unwrap();
    OrderRequest { options, ..OrderRequest::market(effect, side, symbol, 100) }
}

async fn place(rig: &Rig, adapter: &Adapter, order: &OrderRequest) -> Lost {
    let now = rig.app.now();
    adapter.api.place(order, &Stamp::default()).await.unwrap();
    let intent = adapter.api.intent(order).unwrap();
    Lost::new(intent, None, now..=now)
}

#[tokio::test(start_paused = true)]
async fn a_close_names_the_sub_account_and_the_position_that_it_acts_on() {
    for (symbol, mut options, account) in [
        ("7203", json!({}), "specified/cash"),
        ("7203", json!({ "AccountType": 2 }), "general/cash"),
        ("7203", json!({ "MarginTradeType": 1 }), "specified/standard-margin"),
        ("7203", json!({ "MarginTradeType": 3 }), "specified/day-trade-margin"),
        (FUTURE, json!({ "Product": "future" }), "derivatives"),
    ] {
        let rig = Rig::open().await;
        let adapter = rig.unguarded();
        place(&rig, &adapter, &order(Effect::Open, Side::Buy, symbol, options.clone())).await;
        let held = adapter.api.positions().await.unwrap().remove(0);
        assert_eq!(held.account.as_deref(), Some(account));

        options["ClosePositions"] = json!([{ "HoldID": held.id, "Qty": 100 }]);
        let close = adapter.api.intent(&order(Effect::Close, Side::Sell, symbol, options)).unwrap();
        assert_eq!((close.account, close.positions), (held.account, Vec::from_iter(held.id)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_filtered_list_speaks_only_for_what_it_could_have_shown() {
    let rig = Rig::open().await;
    let Some(DropIn::Http(port)) = rig.unguarded().drop_in else { unreachable!() };
    rig.hold("7203", None, 100);
    rig.hold("6758", Some("margin"), -200);
    let (cash, short) = ("7203 specified/cash 100", "6758 specified/standard-margin -200");
    let no_cash = ["6758 general/cash 0", "6758 specified/cash 0", "6758 corporate/cash 0"];
    for (query, coverage, expected) in [
        ("", Coverage::All, &[cash, short][..]),
        ("?product=0&symbol=&addinfo=false", Coverage::All, &[cash, short]),
        ("?symbol=7203", Coverage::Symbol("7203".into()), &[cash]),
        ("?Product=2", Coverage::Listed, &[short]),
        ("?side=2", Coverage::Listed, &[cash]),
        ("?product=1&symbol=6758", Coverage::Listed, &no_cash),
    ] {
        let read = request("", &format!("GET positions{query}"), None, &Value::Null);
        let reply = port.forward(&read, &Caller::default()).await.unwrap().start;
        let shown = port.positions_in(&read, &reply).unwrap().into_iter();
        let shown =
            shown.map(|it| format!("{} {} {}", it.symbol, it.account.unwrap(), it.quantity));
        assert_eq!(Vec::from_iter(shown), expected, "{query}");
        assert_eq!(port.lists_positions(&read), Some(coverage), "{query}");
    }
    assert_eq!(port.lists_positions(&request("", "GET orders", None, &Value::Null)), None);
}

#[tokio::test(start_paused = true)]
async fn one_read_finds_every_lost_order_and_keeps_cash_and_margin_apart() {
    let rig = Rig::open().await;
    let adapter = rig.unguarded();
    let mut lost = Vec::new();
    for (symbol, options) in
        [("7203", json!({})), ("7203", json!({ "MarginTradeType": 1 })), ("6758", json!({}))]
    {
        lost.push(place(&rig, &adapter, &order(Effect::Open, Side::Buy, symbol, options)).await);
    }
    let reads = rig.calls("orders");
    let found = adapter.api.find_all(&lost).await.unwrap();
    assert_eq!((rig.calls("orders") - reads, found.len()), (1, 3));
    for (number, found) in (1..).zip(found) {
        let found = Vec::from_iter(found.unwrap().into_iter().map(|it| (it.order_id, it.status)));
        assert_eq!(found, [(Some(format!("20270113A01N{number:08}")), OrderStatus::Filled)]);
    }
}
