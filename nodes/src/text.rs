//! JSON as a model or a person reads it.

use serde_json::Value;

/// A string stays as it is, since quoting would escape each of its line ends.
pub(crate) fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
