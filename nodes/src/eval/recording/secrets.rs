//! What must not be written to a recording.

use serde_json::Value;

/// Stands in for a secret, and for what a replay ignores.
pub(super) const HIDDEN: &str = "[hidden]";

const SECRET_NAMES: [&str; 4] = ["KEY", "TOKEN", "SECRET", "PASSWORD"];
/// A shorter value, such as `postgres`, may well be an ordinary word of a prompt.
const SHORTEST: usize = 16;

/// Longest first, so that one which holds another goes whole.
#[derive(Clone)]
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    /// A provider's key is no part of a request, but a tool's result or an error can quote one.
    pub(super) fn in_environment() -> Self {
        let is_secret = |name: &str| name.to_uppercase().split('_').any(|word| SECRET_NAMES.contains(&word));
        std::env::vars_os()
            .filter(|(name, _)| is_secret(&name.to_string_lossy()))
            .filter_map(|(_, value)| Some(value.to_str()?.trim().to_owned()))
            .filter(|value| value.len() >= SHORTEST)
            .fold(Self(Vec::new()), Self::and)
    }

    pub(super) fn and(mut self, secret: String) -> Self {
        self.0.extend(Some(secret).filter(|secret| !secret.is_empty()));
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        self
    }

    pub(super) fn hide(&self, value: &mut Value) {
        let hide = |text: &mut String| {
            for secret in &self.0 {
                if text.contains(secret) {
                    *text = text.replace(secret, HIDDEN);
                }
            }
        };
        match value {
            Value::String(text) => hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide(item)),
            Value::Object(fields) => {
                for (mut key, mut field) in std::mem::take(fields) {
                    hide(&mut key);
                    self.hide(&mut field);
                    fields.insert(key, field);
                }
            }
            _ => {}
        }
    }
}
