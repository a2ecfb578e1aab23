//! What a native write would do.

use mamori_core::adapter::{Leg, decimal, exact_json, spread_name};
use mamori_core::transport::Request;
use mamori_core::{Action, ClientId, Decimal, Effect, Intent, Side, kit};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::client::Alpaca;
use crate::endpoints::Write;
use crate::symbol;
use crate::wire::{self, text};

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
}

impl Alpaca {
    pub fn intent_of(&self, request: &Request) -> Intent {
        let body = exact_json(request.body()).ok().filter(Value::is_object);
        let (intent, clue) = match (Write::of(request), &body) {
            (Write::Place, Some(body)) => (self.order(body), Some(Clue::ClientId)),
            (Write::Replace(id), Some(body)) => (replacement(id, body), Some(Clue::ClientId)),
            (Write::Cancel(id), _) => return Intent::cancel(&id),
            (Write::CancelAll, _) => (Intent { action: Action::Cancel, ..Intent::default() }, None),
            (Write::Close(name), _) => (self.close(&name, request), Some(Clue::Close(name))),
            (Write::CloseAll, _) => {
                let cancel_orders = wire::flag(request, "cancel_orders");
                (whole_close(), Some(Clue::CloseAll { cancel_orders }))
            }
            // It can only keep a position from being opened, so it goes as an exit does.
            (Write::DoNotExercise(contract), _) => {
                let symbol = self.held_as(&contract);
                (Intent { symbol, effect: Some(Effect::Close), ..Intent::default() }, None)
            }
            _ => (Intent::default(), None),
        };
        Intent { clues: serde_json::to_value(clue).unwrap_or_default(), ..intent }
    }

    fn order(&self, body: &Value) -> Intent {
        let order = match body["legs"].as_array() {
            Some(legs) if !legs.is_empty() => spread(legs, sized(body)),
            _ => self.single(body),
        };
        let kind = text(body, "type");
        let order = Intent {
            action: Action::Place,
            other_size: decimal(&body["notional"]).map(|dollars| format!("${dollars}")),
            rests: kind != "market",
            stop: matches!(kind, "stop" | "stop_limit" | "trailing_stop"),
            ..order
        };
        if text(body, "order_class") != "oco" {
            return order;
        }
        // Alpaca lists the pair under its target, and its other half is a stop.
        Intent {
            effect: Some(Effect::Close),
            price: decimal(&body["take_profit"]["limit_price"]).or(order.price),
            stop: true,
            trigger: decimal(&body["stop_loss"]["stop_price"]),
            ..order
        }
    }

    fn single(&self, body: &Value) -> Intent {
        let (symbol, side) = (self.held_as(text(body, "symbol")), side(body));
        let crypto = is_crypto(symbol.as_deref());
        let effect = match side.filter(|_| crypto) {
            // Crypto cannot be sold short.
            Some(Side::Buy) => Some(Effect::Open),
            Some(Side::Sell) => Some(Effect::Close),
            None => marked(body),
        };
        Intent { symbol, side, effect, always_open: crypto, ..sized(body) }
    }

    fn close(&self, name: &str, request: &Request) -> Intent {
        let [quantity, percentage] = ["qty", "percentage"].map(|key| kit::parameter(request, key));
        let number = |text: &str| decimal(&text.into());
        let share = percentage.as_deref().map(number);
        let part = share.filter(|&share| share != Some(Decimal::ONE_HUNDRED));
        let symbol = self.held_as(name);
        let crypto = is_crypto(symbol.as_deref());
        Intent {
            symbol,
            side: crypto.then_some(Side::Sell),
            always_open: crypto,
            whole_position: quantity.is_none() && part.is_none(),
            quantity: quantity.as_deref().and_then(number),
            other_size: part.flatten().map(|share| format!("{share}%")),
            ..whole_close()
        }
    }

    /// The symbol as positions spell it; `None` for the id of an asset not known to be held.
    pub fn held_as(&self, name: &str) -> Option<String> {
        if symbol::is_uuid(name) {
            self.held_assets.lock().get(&name.to_ascii_lowercase()).cloned()
        } else {
            Some(symbol::held_as(name))
        }
    }
}

fn is_crypto(symbol: Option<&str>) -> bool {
    symbol.and_then(symbol::pair).is_some()
}

fn replacement(id: String, body: &Value) -> Intent {
    Intent {
        action: Action::Amend,
        targets: vec![id],
        rests: true,
        stop: !(body["stop_price"].is_null() && body["trail"].is_null()),
        ..sized(body)
    }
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
        trigger: decimal(&body["stop_price"]),
        client_id: match &body["client_order_id"] {
            Value::String(id) if !id.is_empty() => ClientId::Own(id.clone()),
            Value::String(_) | Value::Null => ClientId::Wanted,
            _ => ClientId::Unavailable,
        },
        ..Intent::default()
    }
}

fn spread(legs: &[Value], sized: Intent) -> Intent {
    let name = |leg: &Value| symbol::held_as(text(leg, "symbol"));
    let read = |leg: &Value| {
        let ratio = decimal(&leg["ratio_qty"]);
        let quantity = ratio.zip(sized.quantity).and_then(|(ratio, qty)| ratio.checked_mul(qty));
        Some(Leg { symbol: name(leg), side: leg_side(leg)?, quantity })
    };
    let signed = legs.iter().map(|leg| (name(leg), leg_side(leg).unwrap_or(Side::Buy)));
    Intent {
        symbol: Some(spread_name(signed)),
        effect: spread_effect(legs),
        // With a leg left out, the rest could pass for an exit.
        legs: legs.iter().map(read).collect::<Option<_>>().unwrap_or_default(),
        ..sized
    }
}

/// A leg may give its `position_intent` in place of its side.
fn leg_side(leg: &Value) -> Option<Side> {
    side(leg).or_else(|| wire::side(text(leg, "position_intent").split('_').next()?))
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
