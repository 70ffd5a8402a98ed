//! Headers for one server, and keeping their values out of errors and results.

use std::cmp::Reverse;
use std::fmt;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

const MAX_EXCERPT_CHARS: usize = 1000;

/// The headers that a developer set. `Debug` shows their names only.
#[derive(Clone, Default)]
pub(crate) struct Credentials {
    headers: Vec<(String, String)>,
    pub(crate) secrets: Secrets,
}

impl Credentials {
    pub(crate) fn add_public(&mut self, name: &str, value: &str) {
        self.headers.retain(|(earlier, _)| !earlier.eq_ignore_ascii_case(name));
        // A key that was read from a file ends in a line break.
        self.headers.push((name.into(), value.trim().into()));
    }

    pub(crate) fn add_secret(&mut self, name: &str, value: &str) {
        self.add_public(name, value);
        // A server that echoes `Bearer abc` may leave out the scheme.
        let scheme = value.trim().split_once(' ').filter(|_| name.eq_ignore_ascii_case("authorization"));
        self.secrets.add(scheme.map_or(value, |(_, secret)| secret));
    }

    pub(crate) fn add_token(&mut self, token: &str) {
        self.add_secret("authorization", &format!("Bearer {}", token.trim()));
    }

    pub(crate) fn headers(&self) -> Result<HeaderMap, String> {
        let header = |(name, value): &(String, String)| {
            let name = HeaderName::try_from(name).map_err(|_| "a header's name is not valid")?;
            let mut value = HeaderValue::try_from(value).map_err(|_| format!("the header `{name}` has a bad value"))?;
            value.set_sensitive(true);
            Ok((name, value))
        };
        self.headers.iter().map(header).collect()
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.headers.iter().map(|(name, _)| name)).finish()
    }
}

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
