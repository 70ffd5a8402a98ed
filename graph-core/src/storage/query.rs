//! Finding threads.

use serde::{Deserialize, Serialize};

use crate::limits::check_name;
use crate::{Error, Metadata, Status, Timestamp};

/// Which threads to list. Each filter narrows the result.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct Query {
    /// Only threads of this graph.
    pub graph: Option<String>,
    /// Only threads with this status.
    pub status: Option<Status>,
    /// Only threads whose metadata has each of these keys with exactly this value.
    pub metadata: Metadata,
    /// Only threads that nobody holds and that have crashed, have mail or have reached their wake time.
    /// If more are due than a page holds, it may hold any of them, so work through it and ask again.
    pub due: bool,
    /// Only threads that were let go with a time to wake, past or future, or that have mail.
    pub waking: bool,
    /// Only ids after this one.
    pub after: Option<String>,
    /// Whether the threads that were written last come first. Those of one millisecond stay in the order of their ids.
    pub newest_first: bool,
    /// Only threads that come after this time and id in that order.
    pub older_than: Option<(Timestamp, String)>,
    /// The size of the page.
    pub limit: u32,
}

impl Default for Query {
    fn default() -> Self {
        Self {
            graph: None,
            status: None,
            metadata: Metadata::new(),
            due: false,
            waking: false,
            after: None,
            newest_first: false,
            older_than: None,
            limit: 100,
        }
    }
}

impl Query {
    /// The first 100 threads.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the threads of one graph.
    pub fn graph(self, name: impl Into<String>) -> Self {
        Self { graph: Some(name.into()), ..self }
    }

    /// Keeps the threads with one status.
    pub fn status(self, status: Status) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Keeps the threads whose metadata has this key with this value. Both are matched literally.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Keeps the threads that need someone to run them.
    pub fn due(self) -> Self {
        Self { due: true, ..self }
    }

    /// Starts after the last id of the page before.
    pub fn after(self, thread: impl Into<String>) -> Self {
        Self { after: Some(thread.into()), ..self }
    }

    /// Lists the threads that were written last first. Page with [`older_than`](Self::older_than).
    ///
    /// No index holds this order, since every step would have to update it, so a page looks at each thread that matches.
    pub fn newest_first(self) -> Self {
        Self { newest_first: true, ..self }
    }

    /// Lists the newest first, starting after the `updated_at` and `id` of the last thread of the page before.
    ///
    /// A thread that is written meanwhile moves to the first page, so none is listed twice.
    pub fn older_than(self, updated_at: Timestamp, thread: impl Into<String>) -> Self {
        Self { older_than: Some((updated_at, thread.into())), ..self.newest_first() }
    }

    /// Sets the size of the page.
    pub fn limit(self, limit: u32) -> Self {
        Self { limit, ..self }
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let names = self.graph.iter().chain(&self.after).chain(self.older_than.iter().map(|(_, id)| id));
        names.into_iter().try_for_each(|name| check_name("a filter", name))
    }
}

/// A thread's row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ThreadInfo {
    /// The thread's id.
    pub id: String,
    /// The name of its graph.
    pub graph: String,
    /// Where it stands.
    pub status: Status,
    /// What its runs have attached to it.
    pub metadata: Metadata,
    /// When it was made.
    pub created_at: Timestamp,
    /// When it was last written.
    pub updated_at: Timestamp,
}

impl ThreadInfo {
    /// For a [`Checkpointer`](super::Checkpointer) to list. The times are when it was made and last written.
    pub fn new(
        id: String,
        graph: String,
        status: Status,
        metadata: Metadata,
        (created_at, updated_at): (Timestamp, Timestamp),
    ) -> Self {
        Self { id, graph, status, metadata, created_at, updated_at }
    }
}
