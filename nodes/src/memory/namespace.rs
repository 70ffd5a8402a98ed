//! Namespaces, and how one is spelled in the key of a row.
//!
//! Each label is followed by `LABEL_END`, and the last by `KEY_START` and the item's key. Text is escaped so that all
//! of it sorts above both marks. Rows therefore sort as lists of labels do, and a namespace is a prefix of keys.

use throughline::storage::ROW_KEY_BYTES;
use throughline::{Error, ErrorKind};

const KEY_START: char = '\u{1}';
const LABEL_END: char = '\u{2}';
/// Stands, with a digit, for NUL, the two marks and itself.
const ESCAPE: char = '\u{3}';

/// A list of labels, such as `["users", "42"]`. A label is any text, and is only ever compared whole.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Namespace(Vec<String>);

impl<const N: usize> From<[&str; N]> for Namespace {
    fn from(labels: [&str; N]) -> Self {
        Self(labels.map(Into::into).into())
    }
}

impl<L: AsRef<str>> From<&[L]> for Namespace {
    fn from(labels: &[L]) -> Self {
        Self(labels.iter().map(|label| label.as_ref().into()).collect())
    }
}

impl From<&Vec<String>> for Namespace {
    fn from(labels: &Vec<String>) -> Self {
        Self(labels.clone())
    }
}

impl From<Vec<String>> for Namespace {
    fn from(labels: Vec<String>) -> Self {
        Self(labels)
    }
}

/// The start of the keys of all rows in a namespace and below it.
#[derive(Clone, Debug, Default)]
pub(super) struct Prefix(String);

impl Prefix {
    pub(super) fn join(&self, namespace: impl Into<Namespace>) -> Self {
        let mut text = self.0.clone();
        for label in namespace.into().0 {
            escape(&label, &mut text);
            text.push(LABEL_END);
        }
        Self(text)
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    /// The row of an item in this very namespace. That of the empty key is a prefix of all the others.
    pub(super) fn row(&self, key: &str) -> Result<String, Error> {
        let mut row = format!("{}{KEY_START}", self.0);
        escape(key, &mut row);
        if row.len() > ROW_KEY_BYTES {
            let message = format!("a namespace and a key together are past the limit of {ROW_KEY_BYTES} bytes");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        Ok(row)
    }

    /// Sorts after this namespace's own items, and before those of the namespaces below it.
    pub(super) fn past_items(&self) -> String {
        format!("{}{LABEL_END}", self.0)
    }

    /// Sorts after all that has this prefix, which has a label, and before all else that follows.
    pub(super) fn past_all(&self) -> String {
        format!("{}{ESCAPE}", self.0.strip_suffix(LABEL_END).unwrap_or_default())
    }

    /// The labels after this prefix, and the key, of a row that has it.
    pub(super) fn locate(&self, row: &str) -> (Vec<String>, String) {
        let (labels, key) = row[self.0.len()..].split_once(KEY_START).unwrap_or_default();
        (labels.split_terminator(LABEL_END).map(unescape).collect(), unescape(key))
    }
}

fn escape(text: &str, out: &mut String) {
    for character in text.chars() {
        match character {
            ..=ESCAPE => out.extend([ESCAPE, char::from(b'0' + character as u8)]),
            _ => out.push(character),
        }
    }
}

fn unescape(text: &str) -> String {
    let mut characters = text.chars();
    let next = || match characters.next()? {
        ESCAPE => characters.next()?.to_digit(4).and_then(char::from_u32),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}
