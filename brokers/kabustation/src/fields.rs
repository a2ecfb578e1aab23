//! A request's body, read as leniently as the app reads it: keys in any letter case, and numbers
//! and strings standing in for each other.

use std::collections::BTreeMap;

use mamori_core::adapter::decimal;
use mamori_core::{Decimal, Side};
use serde_json::{Map, Value};

/// A JSON object. Anything else reads as an object with no fields.
#[derive(Clone, Copy)]
pub struct Fields<'a>(Option<&'a Map<String, Value>>);

impl<'a> Fields<'a> {
    pub fn of(value: &'a Value) -> Self {
        Self(value.as_object())
    }

    /// A field that is not null. Given twice with different values, it is anyone's guess.
    pub fn get(self, name: &str) -> Option<&'a Value> {
        let spellings = self.0?.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
        let mut values = spellings.map(|(_, value)| value);
        values.next().filter(|&first| !first.is_null() && values.all(|other| other == first))
    }

    pub fn number(self, name: &str) -> Option<Decimal> {
        number(self.get(name)?)
    }

    pub fn integer(self, name: &str) -> Option<i64> {
        self.number(name).filter(Decimal::is_integer)?.try_into().ok()
    }

    pub fn text(self, name: &str) -> Option<String> {
        match self.get(name)? {
            Value::String(text) => Some(text.trim().to_owned()),
            Value::Number(_) => self.number(name).map(|number| number.to_string()),
            _ => None,
        }
    }

    pub fn object(self, name: &str) -> Self {
        Self(self.get(name).and_then(Value::as_object))
    }

    pub fn list(self, name: &str) -> Option<impl Iterator<Item = Self>> {
        Some(self.get(name)?.as_array()?.iter().map(Self::of))
    }

    pub fn side(self) -> Option<Side> {
        match self.integer("Side")? {
            1 => Some(Side::Sell),
            2 => Some(Side::Buy),
            _ => None,
        }
    }
}

/// A body without the byte order mark that .NET and PowerShell put in front, and the app skips.
pub fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

/// The app's `Side`.
pub fn side_code(side: Side) -> &'static str {
    match side {
        Side::Sell => "1",
        Side::Buy => "2",
    }
}

/// The same for all bodies that the app reads alike, and free of passwords.
pub fn canonical(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let fields = fields.iter().map(|(key, value)| (key.to_lowercase(), value));
            let kept = fields.filter(|(key, value)| !value.is_null() && !key.contains("password"));
            kept.collect::<BTreeMap<_, _>>().into_iter().map(|(k, v)| (k, canonical(v))).collect()
        }
        Value::Array(items) => items.iter().map(canonical).collect(),
        other => number(other).map_or_else(|| other.clone(), |number| number.to_string().into()),
    }
}

fn number(value: &Value) -> Option<Decimal> {
    match value {
        Value::String(text) => decimal(&text.trim().into()),
        other => decimal(other),
    }
}
