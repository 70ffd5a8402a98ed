//! Keeping keys and tokens out of errors and results.

use std::cmp::Reverse;

#[cfg(any(feature = "http", feature = "mcp"))]
use serde_json::Value;

const MAX_EXCERPT_CHARS: usize = 1000;

/// Texts to hide, longest first, since one may contain another.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub(crate) fn add(&mut self, secret: &str) {
        self.0.extend(Some(secret.trim().to_owned()).filter(|secret| !secret.is_empty()));
        self.0.sort_by_key(|secret| Reverse(secret.len()));
    }

    #[cfg(feature = "http")]
    pub(crate) fn extend(&mut self, others: &Self) {
        others.0.iter().for_each(|secret| self.add(secret));
    }

    pub(crate) fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, secret| text.replace(secret, "[redacted]"))
    }

    #[cfg(any(feature = "http", feature = "mcp"))]
    pub(crate) fn hide_in(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.hide(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.hide_in(item)).collect(),
            Value::Object(fields) => fields.into_iter().map(|(key, it)| (self.hide(&key), self.hide_in(it))).collect(),
            other => other,
        }
    }

    /// One short line of what a server said, fit for a terminal.
    pub(crate) fn excerpt(&self, text: &str) -> String {
        let text = self.hide(text);
        let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        words.flat_map(|word| " ".chars().chain(word.chars())).skip(1).take(MAX_EXCERPT_CHARS).collect()
    }
}
