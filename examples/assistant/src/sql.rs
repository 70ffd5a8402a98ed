//! Statements in which only the program's own text can be SQL.

use serde::{Deserialize, Serialize};

use crate::text::terms;

/// A statement and its parameters. Each `?` in a fragment becomes the next `$n`, which both databases read.
#[derive(Debug, Default)]
pub(crate) struct Sql {
    text: String,
    params: Vec<Param>,
}

/// A null keeps its type, because Postgres checks it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Param {
    Int(Option<i64>),
    Text(Option<String>),
}

impl Sql {
    pub(crate) fn new<const N: usize>(fragment: &'static str, params: [Param; N]) -> Self {
        Self::default().then(fragment, params)
    }

    pub(crate) fn then<const N: usize>(mut self, fragment: &'static str, params: [Param; N]) -> Self {
        let mut pieces = fragment.split('?');
        self.text.extend([" ", pieces.next().unwrap_or_default()]);
        for (param, piece) in params.into_iter().zip(pieces) {
            self.params.push(param);
            self.text.push_str(&format!("${}{piece}", self.params.len()));
        }
        self
    }

    pub(crate) fn list(mut self, columns: &[&'static str]) -> Self {
        self.text.push_str(&columns.join(", "));
        self
    }

    /// Adds `(?, ?), (?, ?)`, with one pair of brackets for each row.
    pub(crate) fn rows(mut self, rows: impl IntoIterator<Item = impl IntoIterator<Item = Param>>) -> Self {
        for (nth, row) in rows.into_iter().enumerate() {
            self = self.then(if nth == 0 { "(" } else { ", (" }, []);
            for (nth, param) in row.into_iter().enumerate() {
                self = self.then(if nth == 0 { "?" } else { ", ?" }, [param]);
            }
            self = self.then(")", []);
        }
        self
    }

    /// Requires `column`, which [`index`] filled, to hold every word of `query`, whole: John is not Johnson.
    pub(crate) fn and_mentions(self, column: &'static str, query: Option<&str>) -> Self {
        let query = query.unwrap_or_default().trim();
        let terms = terms(query);
        // A query of mere punctuation must not turn into no filter.
        if terms.is_empty() && !query.is_empty() {
            return self.then("AND 1 = 0", []);
        }
        terms.into_iter().fold(self, |sql, term| {
            let literal = term.replace('|', "||").replace('%', "|%").replace('_', "|_");
            sql.then("AND", []).then(column, []).then("LIKE ? ESCAPE '|'", [format!("% {literal} %").into()])
        })
    }

    pub(crate) fn into_parts(self) -> (String, Vec<Param>) {
        (self.text, self.params)
    }
}

/// The value of a `words` column. Folding happens here, since the databases disagree on case and accents.
pub(crate) fn index(text: &str) -> String {
    format!(" {} ", terms(text).join(" "))
}

impl From<i64> for Param {
    fn from(value: i64) -> Self {
        Self::Int(Some(value))
    }
}

impl From<String> for Param {
    fn from(value: String) -> Self {
        Self::Text(Some(value))
    }
}

impl From<&str> for Param {
    fn from(value: &str) -> Self {
        value.to_owned().into()
    }
}
