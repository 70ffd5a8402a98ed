//! The only way to the terminal. Whatever passes here has lost its control characters.

use std::io::{Write, stderr, stdout};

use serde::Serialize;
use throughline::nodes::printable;
use throughline::{Error, ErrorKind, Result};

use crate::database::{KEYS, without_urls};
use crate::text::line;

/// Who reads the result.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Output {
    Text,
    Json,
}

impl Output {
    /// Prints `value` for a script, or else what `text` makes for a person.
    pub(crate) fn print(self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        match self {
            Self::Json => write(&(escaped(serde_json::to_string(value)?) + "\n")),
            Self::Text => write(&(printable(text().trim_end()) + "\n")),
        }
    }
}

/// Unlike `print!`, it does not panic on a closed pipe.
pub(crate) fn write(text: &str) -> Result<()> {
    let mut stdout = stdout().lock();
    Ok(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())?)
}

/// Tells the person something that is no part of the result.
pub(crate) fn note(text: &str) {
    _ = writeln!(stderr(), "{}", printable(text.trim_end()));
}

pub(crate) fn complain(error: &(dyn std::error::Error + 'static)) {
    let locked = error.downcast_ref::<Error>().is_some_and(|error| error.kind() == ErrorKind::Encrypted);
    let hint = if locked { format!("; this command takes its keys from {KEYS}") } else { String::new() };
    note(&format!("error: {}{hint}", line(&without_urls(error.to_string()))));
}

/// The same JSON, with escapes for the control characters that JSON allows as they are.
pub(crate) fn escaped(json: String) -> String {
    if printable(&json) == json {
        return json;
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        match c > '~' && !printable(c.encode_utf8(&mut [0; 4])).starts_with(c) {
            true => safe.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => safe.push(c),
        }
    }
    safe
}
