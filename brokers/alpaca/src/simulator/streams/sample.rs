//! How the sample bot listens.

use std::time::Duration;

use mamori_core::Fault;
use mamori_testkit::{Heard, Interest, Listen};
use serde_json::{Value, json};

use super::TRADE_UPDATES;
use crate::simulator::{KEY, SECRET, render};

/// Time for the answer to each command, which this bot does not wait for.
const PAUSE: Duration = Duration::from_millis(100);

pub fn listen(address: &str, interest: Interest) -> Result<Listen, Fault> {
    let (listen, subscribe) = match interest {
        Interest::Prices(symbols) => (
            Listen::new("iex", &format!("http://{address}/v2/iex"), read_prices)?,
            json!({ "action": "subscribe", "quotes": symbols }),
        ),
        Interest::Orders => (
            Listen::new(TRADE_UPDATES, &format!("http://{address}/stream"), read_update)?,
            json!({ "action": "listen", "data": { "streams": [TRADE_UPDATES] } }),
        ),
    };
    let auth = json!({ "action": "auth", "key": KEY, "secret": SECRET });
    Ok(Listen {
        commands: vec![auth.to_string(), subscribe.to_string()],
        pause: PAUSE,
        execution_id: |fill| render::Id::Execution.of(fill.id),
        ..listen
    })
}

fn read_prices(batch: &Value) -> Vec<Heard> {
    let read = |message: &Value| match message["T"].as_str()? {
        "q" => Some(Heard::Price {
            symbol: message["S"].as_str()?.to_owned(),
            at: message["t"].as_str()?.parse().ok()?,
        }),
        "error" => Some(Heard::Error(message.to_string())),
        _ => None,
    };
    batch.as_array().into_iter().flatten().filter_map(read).collect()
}

fn read_update(message: &Value) -> Vec<Heard> {
    let data = &message["data"];
    let text = |value: &Value| value.as_str().map(str::to_owned);
    vec![match (text(&data["order"]["id"]), text(&data["execution_id"])) {
        (Some(order_id), Some(execution_id)) => Heard::Fill { order_id, execution_id },
        (Some(order_id), None) => Heard::Order { order_id },
        _ if message["stream"] == "listening" || data["status"] == "authorized" => return vec![],
        _ => Heard::Error(message.to_string()),
    }]
}
