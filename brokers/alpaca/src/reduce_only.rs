//! Marks an order as one that only closes, and leaves every other byte as it was.

use std::collections::HashMap;
use std::ops::Range;

use mamori_core::adapter::with_json_field;
use serde_json::value::RawValue;

use crate::{symbol, wire};

/// The marked order, or `None` if it is not a JSON object.
pub fn only_to_close(order: &str) -> Option<String> {
    let fields = fields(order)?;
    let text = |name| serde_json::from_str::<String>(fields.get(name)?.get()).ok();
    let legs = fields.get("legs").and_then(|legs| serde_json::from_str(legs.get()).ok());
    let legs: Vec<&RawValue> = legs.unwrap_or_default();
    let mut marked = order.to_owned();
    for leg in legs.iter().rev() {
        marked.replace_range(place_of(leg, order), &mark(leg.get())?);
    }
    // Crypto cannot be sold short, so its side says it all.
    let crypto = text("symbol").is_some_and(|symbol| symbol::pair(&symbol).is_some());
    if crypto || !legs.is_empty() { Some(marked) } else { mark(order) }
}

fn mark(order: &str) -> Option<String> {
    let side = fields(order)?.get("side").map(|side| side.get().trim_matches('"'));
    match side.and_then(wire::side) {
        Some(side) => fill_in(order, "position_intent", &format!("{side}_to_close")),
        None => Some(order.to_owned()),
    }
}

/// Gives `object` this field, unless it already has a value for it.
fn fill_in(object: &str, name: &str, value: &str) -> Option<String> {
    let blank = fields(object)?.get(name).is_none_or(|old| matches!(old.get(), "null" | "\"\""));
    if !blank {
        return Some(object.to_owned());
    }
    String::from_utf8(with_json_field(object.as_bytes(), name, &value.into())?).ok()
}

fn fields(object: &str) -> Option<HashMap<String, &RawValue>> {
    serde_json::from_str(object).ok()
}

/// Where a value stands in the text that it was borrowed from.
fn place_of(value: &RawValue, text: &str) -> Range<usize> {
    let start = value.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + value.get().len()
}
