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

/// Only the ends of words count: `PGPASSWORD` is one, and `TOKENIZER` is not.
fn is_secret(name: &str) -> bool {
    name.to_uppercase().split('_').any(|word| SECRET_NAMES.iter().any(|end| word.ends_with(end)))
}

impl Secrets {
    /// A provider's key is no part of a request, but a tool's result or an error can quote one.
    pub(super) fn in_environment() -> Self {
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

#[cfg(test)]
mod tests {
    #[test]
    fn a_word_that_ends_like_a_secret_names_one() {
        let names = ["PGPASSWORD", "apikey", "AWS_SECRET_ID", "TOKENIZER", "PATH"];
        assert_eq!(names.map(super::is_secret), [true, true, true, false, false]);
    }
}
