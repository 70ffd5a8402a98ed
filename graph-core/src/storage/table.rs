//! The contract of the keyed table.

use async_trait::async_trait;

use super::StoreError;

/// Bytes by key, in named spaces, for what belongs to no one thread. Names and keys have no NUL.
///
/// No call may cost more as rows that it does not touch are added. Applications use [`Rows`](super::Rows).
#[async_trait]
pub trait Table: Send + Sync + 'static {
    /// The rows that have these keys, in any order, from one consistent read. No key is given twice.
    async fn get(&self, space: &str, keys: &[&str]) -> Result<Vec<(String, Vec<u8>)>, StoreError>;

    /// Up to `limit` rows in byte order of their keys, starting at `from` and stopping short of `until`.
    async fn scan(
        &self,
        space: &str,
        from: &str,
        until: Option<&str>,
        limit: u32,
    ) -> Result<Vec<(String, Vec<u8>)>, StoreError>;

    /// Makes all of the writes in one commit, or none: if a condition fails, it is [`StoreError::Refused`].
    ///
    /// The keys rise, so that two batches cannot deadlock.
    async fn write(&self, space: &str, writes: &[(String, RowWrite)]) -> Result<(), StoreError>;

    /// The first space after `after`, in byte order, that has a row.
    async fn next_space(&self, after: &str) -> Result<Option<String>, StoreError>;
}

/// What [`Table::write`] does to one key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RowWrite {
    /// Sets the value, whatever was there.
    Put(Vec<u8>),
    /// Removes the row, if there is one.
    Remove,
    /// Adds the row, on condition that there is none.
    Insert(Vec<u8>),
    /// Changes the row, on condition that it holds `old`.
    Swap {
        /// The bytes that were read.
        old: Vec<u8>,
        /// The bytes to write. `None` removes the row.
        new: Option<Vec<u8>>,
    },
}

impl RowWrite {
    /// Whether the write may be made on a key that holds `found`.
    pub fn allows(&self, found: Option<&[u8]>) -> bool {
        match self {
            Self::Put(_) | Self::Remove => true,
            Self::Insert(_) => found.is_none(),
            Self::Swap { old, .. } => found == Some(old),
        }
    }

    /// What the key holds afterwards.
    pub fn outcome(&self) -> Option<&[u8]> {
        match self {
            Self::Put(value) | Self::Insert(value) => Some(value),
            Self::Remove => None,
            Self::Swap { new, .. } => new.as_deref(),
        }
    }
}
