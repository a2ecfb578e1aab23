//! What a native write would do.

use mamori_core::transport::Request;
use mamori_core::{Action, ClientId, Decimal, Effect, Intent, Side, decimal, fingerprint};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::client::Alpaca;
use crate::endpoints::Write;
use crate::{symbol, wire};

/// How to look for a write whose reply was lost.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Clue {
    /// It makes an order with a client id.
    ClientId,
    /// It closes the position that the path named so.
    Close(String),
    CloseAll {
        cancel_orders: bool,
    },
    Transfer {
        asset: String,
        address: String,
    },
}

impl Alpaca {
    pub fn intent_of(&self, request: &Request) -> Intent {
        let body = serde_json::from_slice(request.body()).ok().filter(Value::is_object);
        let (intent, clue) = match (Write::of(request), &body) {
            (Write::Place, Some(body)) => (self.order(body), Some(Clue::ClientId)),
            (Write::Replace(id), Some(body)) => (replacement(id, body), Some(Clue::ClientId)),
            (Write::Cancel(id), _) => return Intent::cancel(id),
            (Write::CancelAll, _) => (Intent { action: Action::Cancel, ..Intent::default() }, None),
            (Write::Close(name), _) => {
                let name = percent_decode_str(name).decode_utf8_lossy().into_owned();
                (self.close(&name, request), Some(Clue::Close(name)))
            }
            (Write::CloseAll, _) => {
                let cancel_orders = wire::flag(request, "cancel_orders");
                (whole_close(), Some(Clue::CloseAll { cancel_orders }))
            }
            (Write::Transfer, Some(body)) => {
                let [asset, address] = ["asset", "address"].map(|key| text(body, key).to_owned());
                let intent = Intent { quantity: decimal(&body["amount"]), ..Intent::default() };
                (intent, Some(Clue::Transfer { asset, address }))
            }
            _ => (Intent::default(), None),
        };
        let canonical = body.map(|mut body| {
            body.sort_all_objects();
            body.to_string()
        });
        Intent {
            fingerprint: fingerprint(&[
                request.method().as_str().as_bytes(),
                request.uri().to_string().as_bytes(),
                canonical.as_ref().map_or(request.body(), String::as_bytes),
            ]),
            clues: serde_json::to_value(clue).unwrap_or_default(),
            ..intent
        }
    }

    fn order(&self, body: &Value) -> Intent {
        let (symbol, side, effect) = match body["legs"].as_array() {
            Some(legs) if !legs.is_empty() => (Some(spread(legs)), None, spread_effect(legs)),
            _ => {
                let (symbol, side) = (self.held_as(text(body, "symbol")), side(body));
                let effect = match symbol.as_deref().and_then(symbol::pair).and(side) {
                    // Crypto cannot be sold short.
                    Some(Side::Buy) => Some(Effect::Open),
                    Some(Side::Sell) => Some(Effect::Close),
                    None if text(body, "order_class") == "oco" => Some(Effect::Close),
                    None => marked(body),
                };
                (symbol, side, effect)
            }
        };
        let rests = text(body, "type") != "market";
        Intent { action: Action::Place, symbol, side, effect, rests, ..sized(body) }
    }

    fn close(&self, name: &str, request: &Request) -> Intent {
        let [quantity, percentage] = ["qty", "percentage"].map(|key| wire::parameter(request, key));
        let number = |text: &str| decimal(&text.into());
        let all = percentage.is_none_or(|share| number(&share) == Some(Decimal::ONE_HUNDRED));
        Intent {
            symbol: self.held_as(name),
            side: symbol::pair(name).map(|_| Side::Sell),
            whole_position: quantity.is_none() && all,
            quantity: quantity.as_deref().and_then(number),
            ..whole_close()
        }
    }

    /// The symbol as positions spell it; `None` for the id of an asset not known to be held.
    fn held_as(&self, name: &str) -> Option<String> {
        if symbol::is_uuid(name) {
            self.held_assets.lock().get(&name.to_ascii_lowercase()).cloned()
        } else {
            Some(symbol::held_as(name))
        }
    }
}

fn replacement(id: &str, body: &Value) -> Intent {
    Intent { action: Action::Amend, targets: vec![id.to_owned()], rests: true, ..sized(body) }
}

fn whole_close() -> Intent {
    let effect = Some(Effect::Close);
    Intent { action: Action::Place, effect, whole_position: true, ..Intent::default() }
}

/// What a new order and a replacement have in common.
fn sized(body: &Value) -> Intent {
    Intent {
        quantity: decimal(&body["qty"]),
        price: decimal(&body["limit_price"]).or_else(|| decimal(&body["stop_price"])),
        client_id: match &body["client_order_id"] {
            Value::String(id) if !id.is_empty() => ClientId::Own(id.clone()),
            Value::String(_) | Value::Null => ClientId::Wanted,
            _ => ClientId::Unavailable,
        },
        ..Intent::default()
    }
}

/// One name for the legs of a spread, so that an unknown one blocks its repeats and no other.
fn spread(legs: &[Value]) -> String {
    let name = |leg| {
        let sign = if side(leg) == Some(Side::Sell) { '-' } else { '+' };
        format!("{sign}{}", symbol::held_as(text(leg, "symbol")))
    };
    let mut names: Vec<_> = legs.iter().map(name).collect();
    names.sort();
    names.concat()
}

fn spread_effect(legs: &[Value]) -> Option<Effect> {
    if legs.iter().any(|leg| marked(leg) == Some(Effect::Open)) {
        return Some(Effect::Open);
    }
    legs.iter().all(|leg| marked(leg).is_some()).then_some(Effect::Close)
}

fn marked(order: &Value) -> Option<Effect> {
    match text(order, "position_intent") {
        "buy_to_open" | "sell_to_open" => Some(Effect::Open),
        "buy_to_close" | "sell_to_close" => Some(Effect::Close),
        _ => None,
    }
}

fn side(order: &Value) -> Option<Side> {
    wire::side(text(order, "side"))
}

pub fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}
