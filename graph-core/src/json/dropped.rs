//! Finds stored fields that decoding has dropped unseen. serde buffers what is inside a tagged or untagged enum, or
//! a flattened struct, and then tells nobody of the fields that it ignores there.

use serde::Serialize;
use serde::de::Error as _;
use serde_json::{Error, Value};

pub(crate) fn check_nothing_dropped(stored: &str, decoded: &impl Serialize) -> Result<(), Error> {
    let again = serde_json::to_string(decoded)?;
    if again.len() == stored.len() {
        return Ok(());
    }
    let dropped = dropped_key(&serde_json::from_str(stored)?, &serde_json::from_str(&again)?);
    dropped.map_or(Ok(()), |key| Err(Error::custom(format!("unknown field `{key}`"))))
}

fn dropped_key(stored: &Value, again: &Value) -> Option<String> {
    match (stored, again) {
        // A set writes its items in any order, and a list of another length is no list of the same items.
        (Value::Array(stored), Value::Array(again)) if stored.len() == again.len() => {
            let mut unmatched = stored.iter().zip(again).filter_map(|(stored, again)| dropped_key(stored, again));
            unmatched.find(|key| count(stored, key) > count(again, key))
        }
        (Value::Object(stored), Value::Object(again)) => stored.iter().find_map(|(key, value)| match again.get(key) {
            Some(same) => dropped_key(value, same),
            // An alias moves a value to a new key, and `skip_serializing_if` leaves out a blank one.
            None if is_blank(value) || again.iter().any(|(new, moved)| moved == value && !stored.contains_key(new)) => {
                None
            }
            None => Some(key.clone()),
        }),
        _ => None,
    }
}

/// How often `key` stands anywhere in `values`.
fn count<'a>(values: impl IntoIterator<Item = &'a Value>, key: &str) -> usize {
    let within = |value: &Value| match value {
        Value::Array(items) => count(items, key),
        Value::Object(fields) => usize::from(fields.contains_key(key)) + count(fields.values(), key),
        _ => 0,
    };
    values.into_iter().map(within).sum()
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(true) => false,
    }
}
