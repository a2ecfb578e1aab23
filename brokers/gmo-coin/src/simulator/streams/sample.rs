//! How the sample bot listens.

use std::time::Duration;

use mamori_core::Fault;
use mamori_testkit::{Heard, Listen};
use serde_json::{Value, json};

use super::{PRIVATE, PRIVATE_PATH, PUBLIC, PUBLIC_PATH};

/// What real bots leave between two commands.
const PAUSE: Duration = Duration::from_millis(1_100);

pub fn listen_to_prices(address: &str, symbols: &[String]) -> Result<Listen, Fault> {
    let listen = Listen::new(PUBLIC, &format!("http://{address}{PUBLIC_PATH}"), read)?;
    let subscribe = |symbol| {
        json!({ "command": "subscribe", "channel": "ticker", "symbol": symbol }).to_string()
    };
    Ok(Listen { commands: symbols.iter().map(subscribe).collect(), pause: PAUSE, ..listen })
}

pub fn listen_to_orders(address: &str, token: &str) -> Result<Listen, Fault> {
    let listen = Listen::new(PRIVATE, &format!("http://{address}{PRIVATE_PATH}{token}"), read)?;
    let subscribe = |channel| json!({ "command": "subscribe", "channel": channel }).to_string();
    let commands = ["executionEvents", "orderEvents"].map(subscribe).into();
    Ok(Listen { commands, pause: PAUSE, ..listen })
}

fn read(message: &Value) -> Vec<Heard> {
    let order_id = message["orderId"].to_string();
    let price = || {
        let symbol = message["symbol"].as_str()?.to_owned();
        Some(Heard::Price { symbol, at: message["timestamp"].as_str()?.parse().ok()? })
    };
    vec![match message["channel"].as_str() {
        Some("executionEvents") => {
            Heard::Fill { order_id, execution_id: message["executionId"].to_string() }
        }
        Some("orderEvents") => Heard::Order { order_id },
        _ => price().unwrap_or_else(|| Heard::Error(message.to_string())),
    }]
}
