//! JSON bodies: written, compared, and changed in one field.

use std::borrow::Cow;
use std::collections::BTreeMap;

use mamori_model::{exact_json, with_json_field};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Decimal;

/// A decimal as a JSON number, for a broker that asks for one. If a float would alter it, it is a
/// string, because an order must never go out with other digits.
pub fn number(number: Decimal) -> Value {
    exact_json(number.normalize().to_string().as_bytes()).unwrap_or_default()
}

/// The same bytes for JSON objects that differ only in spacing and in the order of their fields.
/// Any other body stays as it is.
///
/// Stored fingerprints are made from this, so it must never change: it is the plain `serde_json`
/// reading, floats and all.
pub fn canonical_json(body: &[u8]) -> Cow<'_, [u8]> {
    let Some(mut object) = serde_json::from_slice(body).ok().filter(Value::is_object) else {
        return body.into();
    };
    object.sort_all_objects();
    object.to_string().into_bytes().into()
}

/// `object` with `text` in the field at this dotted path, and every other byte kept. Objects that
/// are missing on the way are made. `None` if something else is in the way.
pub(super) fn with_text_at(object: &[u8], path: &str, text: &str) -> Option<Vec<u8>> {
    let Some((name, rest)) = path.split_once('.') else {
        return with_json_field(object, path, &text.into());
    };
    let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(object).ok()?;
    let Some(inner) = fields.get(name).map(|inner| inner.get()).filter(|&inner| inner != "null")
    else {
        let nest = |value, name: &str| Value::from_iter([(name, value)]);
        return with_json_field(object, name, &rest.rsplit('.').fold(text.into(), nest));
    };
    // A raw value borrows from `object`, so its address tells where it lies.
    let start = inner.as_ptr().addr() - object.as_ptr().addr();
    let changed = with_text_at(inner.as_bytes(), rest, text)?;
    Some([&object[..start], &changed, &object[start + inner.len()..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nested_field_is_set_and_every_other_byte_is_kept() {
        for (before, after) in [
            (
                r#"{"a": {"b": {"id": "old"}, "n": 1.10}}"#,
                r#"{"a": {"b": {"id": "x"}, "n": 1.10}}"#,
            ),
            (r#"{"a": {"n": 1.10}}"#, r#"{"a": {"b":{"id":"x"},"n": 1.10}}"#),
            (r#"{"a": null}"#, r#"{"a": {"b":{"id":"x"}}}"#),
        ] {
            assert_eq!(with_text_at(before.as_bytes(), "a.b.id", "x").unwrap(), after.as_bytes());
        }
        assert_eq!(with_text_at(br#"{"a": [1]}"#, "a.b.id", "x"), None);
    }
}
