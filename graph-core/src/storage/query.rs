//! Finding threads.

use serde::{Deserialize, Serialize};

use crate::{Metadata, Status, Timestamp};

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
    /// Only ids after this one.
    pub after: Option<String>,
    /// The size of the page.
    pub limit: u32,
}

impl Default for Query {
    fn default() -> Self {
        Self { graph: None, status: None, metadata: Metadata::new(), due: false, after: None, limit: 100 }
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

    /// Sets the size of the page.
    pub fn limit(self, limit: u32) -> Self {
        Self { limit, ..self }
    }
}

/// A thread's row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
