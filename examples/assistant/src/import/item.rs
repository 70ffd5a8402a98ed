//! What a file says of one thing, as rows for the assistant's tables.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use crate::sql::Param;
use crate::tools::mail;

/// An email, a to-do, or an event with all its occurrences.
#[derive(PartialEq)]
pub(super) struct Item {
    pub(super) kind: Kind,
    /// The same in every export that holds the item.
    pub(super) key: String,
    pub(super) revision: Revision,
    pub(super) parts: Parts,
    /// Whether a part that is not listed is gone. An invitation may hold one occurrence and say nothing of the rest.
    pub(super) whole: bool,
    /// The last year that is listed, if the item repeats beyond it.
    pub(super) last_year: Option<i16>,
}

/// Of two exports of an item, the newer has the greater.
pub(super) type Revision = (i64, i64);

/// A value for each of [`Kind::columns`].
pub(super) type Values = Vec<Param>;

/// An item's rows, each under a name that later exports give it too. `None` is a row that was cancelled.
pub(super) type Parts = BTreeMap<String, Option<Values>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Event,
    Task,
    Mail,
}

impl Item {
    pub(super) fn new(kind: Kind, identity: &[&str], revision: Revision, parts: Parts) -> Self {
        let digest = Sha256::digest(format!("{}\0{}", kind.table(), identity.join("\0")));
        let key = digest[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        Self { kind, key, revision, parts, whole: true, last_year: None }
    }

    /// Roughly the bytes that storing it takes.
    pub(super) fn size(&self) -> usize {
        let text = |value: &Param| if let Param::Text(Some(text)) = value { text.len() } else { 0 };
        1000 * self.parts.len().max(1) + self.parts.values().flatten().flatten().map(text).sum::<usize>()
    }
}

impl Kind {
    pub(super) const ALL: [Self; 3] = [Self::Event, Self::Task, Self::Mail];

    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Event => "event",
            Self::Task => "task",
            Self::Mail => "email",
        }
    }

    pub(super) fn table(self) -> &'static str {
        match self {
            Self::Event => "assistant_events",
            Self::Task => "assistant_tasks",
            Self::Mail => "assistant_mail",
        }
    }

    pub(super) fn columns(self) -> &'static [&'static str] {
        match self {
            Self::Event => &["title", "words", "starts_at", "ends_at"],
            Self::Task => &["title", "words", "due", "done", "created_at"],
            Self::Mail => &mail::COLUMNS,
        }
    }

    /// The first columns, which a newer export or the person may change.
    pub(super) fn changeable(self) -> &'static [&'static str] {
        &self.columns()[..if self == Self::Mail { 1 } else { 4 }]
    }
}
