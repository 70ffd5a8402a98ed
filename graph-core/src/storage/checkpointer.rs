//! The contract between the engine and a database.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Query, Table, ThreadInfo};
use crate::{BoxError, Metadata, Name, Status, Timestamp};

/// Stores threads as bytes: for each, a log of entries, an inbox and one row.
///
/// Every method is atomic, and durable when it returns. Leases expire by the store's own clock. Test an implementation
/// with the conformance suite in `throughline-checkpoint`.
///
/// The types that it is given are exhaustive, since a store must act on every field and variant.
#[async_trait]
pub trait Checkpointer: Table {
    /// Reads, consistently, the row and the entries from the last snapshot up to `until`, or else up to the head.
    async fn load(&self, thread: &str, until: Option<u64>) -> Result<Option<Loaded>, StoreError>;

    /// Like [`load`](Self::load), but the entries start just after `seen`, wherever the snapshots are.
    ///
    /// It is `None` too unless the log has that entry from that writer. With the default fence, that is not checked.
    async fn load_after(&self, thread: &str, seen: Head, until: u64) -> Result<Option<Loaded>, StoreError>;

    /// [Loads](Self::load) several threads up to their heads, in any order, where that is quicker than one by one.
    ///
    /// It may leave out any of them, such as those that are large, and by default leaves out all.
    async fn load_some(&self, _threads: &[String]) -> Result<Vec<(String, Loaded)>, StoreError> {
        Ok(Vec::new())
    }

    /// Adds one entry, and holds or releases the thread in the same commit.
    ///
    /// It is [`StoreError::Refused`] unless the head is `append.after` and nobody else holds a live lease. Repeating
    /// an append that has been applied succeeds and changes nothing, whatever has happened since.
    async fn append(&self, append: &Append) -> Result<(), StoreError>;

    /// Extends each lease that its fence still holds, and reports on each in order.
    ///
    /// The engine calls this from a runtime of its own. It must not wait for the user's runtime or pool.
    async fn renew(&self, leases: &[(Name, Fence)], lease: Duration) -> Result<Vec<Renewal>, StoreError>;

    /// Puts a message in a thread's inbox and makes the thread due, without a lease.
    async fn post(&self, thread: &str, key: Option<&str>, body: &[u8]) -> Result<Posted, StoreError>;

    /// The messages that no append has consumed, oldest first.
    async fn inbox(&self, thread: &str) -> Result<Vec<Letter>, StoreError>;

    /// The threads that match, in byte order of their ids unless the query says otherwise.
    async fn list(&self, query: &Query) -> Result<Vec<ThreadInfo>, StoreError>;

    /// How many threads match, whatever the query's limit, for each status that any of them has.
    async fn count(&self, query: &Query) -> Result<BTreeMap<Status, u64>, StoreError>;

    /// Changes old entries, beside any run. It is refused unless the thread and the expected entries are there.
    async fn rewrite(&self, thread: &str, rewrite: &Rewrite) -> Result<(), StoreError>;

    /// Removes a thread with its log and inbox, and says whether it existed. A live lease refuses it, and with
    /// `if_idle_at`, so does any other head, or mail.
    async fn delete(&self, thread: &str, if_idle_at: Option<Head>) -> Result<bool, StoreError>;

    /// Closes connections and tidies files. The store is not used afterwards.
    async fn close(&self) {}
}

/// Why a checkpointer's call failed.
#[derive(Debug)]
#[non_exhaustive]
pub enum StoreError {
    /// The thread has moved on, or someone else holds it, or a row is not as a write expected.
    Refused,
    /// The call may or may not have been applied, and is worth repeating.
    Transient(BoxError),
    /// Repeating the call will not help.
    Fatal(BoxError),
}

impl std::fmt::Display for StoreError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Refused => f.write_str("the thread has moved on, or someone else holds it"),
            Self::Transient(cause) | Self::Fatal(cause) => cause.fmt(f),
        }
    }
}

impl std::error::Error for StoreError {}

/// A random number that stands for one owner's hold on one thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fence(pub i64);

impl Fence {
    /// A fence that nobody has used.
    pub fn random() -> Self {
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        Self((high ^ low).cast_signed() | 1)
    }
}

/// The last entry of a log and who wrote it. The default is the head of a thread that does not exist.
///
/// The fence tells a thread from one that was deleted and has grown to the same length under the same id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    /// Entries count from 1.
    pub sequence: u64,
    /// The writer of that entry.
    pub fence: Fence,
}

impl Head {
    /// Whether an append after this head creates its thread. With a sequence above 0, it leaves room for a history.
    pub fn is_new(&self) -> bool {
        self.fence == Fence::default()
    }
}

/// One entry of a log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its place in the log.
    pub sequence: u64,
    /// Its bytes.
    pub body: Vec<u8>,
}

/// What [`Checkpointer::load`] reads.
#[derive(Clone, Debug)]
pub struct Loaded {
    /// The log's head, whatever `until` was.
    pub head: Head,
    /// Whether someone holds a live lease.
    pub held: bool,
    /// Whether the inbox has messages.
    pub has_mail: bool,
    /// The entries, oldest first.
    pub entries: Vec<Entry>,
}

/// One commit on one thread.
#[derive(Clone, Debug)]
pub struct Append {
    /// The thread, which the first entry creates.
    pub thread: Name,
    /// The name of its graph, which the first entry sets.
    pub graph: Name,
    /// The head that the writer has seen. The new entry follows it.
    pub after: Head,
    /// The writer.
    pub fence: Fence,
    /// When it was sent, by this process's clock. A store that is elsewhere uses its own.
    pub sent: Timestamp,
    /// The entry.
    pub body: Vec<u8>,
    /// Whether a load can start at this entry. The first always is one.
    pub snapshot: bool,
    /// Replaces the row's metadata.
    pub metadata: Option<Metadata>,
    /// Uses up the inbox messages up to the one with this id.
    pub consume: Option<i64>,
    /// The graph's shape, to put in the [`Table`] under its name, in the space [`SHAPES`](Self::SHAPES).
    pub shape: Option<Vec<u8>>,
    /// Whether the writer keeps the thread.
    pub then: Then,
}

impl Append {
    /// The space of the keyed table that holds graphs' shapes.
    pub const SHAPES: &str = "rows/throughline.shapes";

    /// The head once this append is applied.
    pub fn head(&self) -> Head {
        Head { sequence: self.after.sequence + 1, fence: self.fence }
    }
}

/// What becomes of a thread's lease after an append.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Then {
    /// The writer claims or keeps the thread for this long. Its status is running, and it is due if the lease expires.
    Hold(Duration),
    /// The writer lets go.
    Release {
        /// The status to list the thread under.
        status: Status,
        /// When the thread becomes due. Messages left in its inbox make it due at once.
        wake_at: Option<Timestamp>,
    },
}

/// What became of a lease that was to be renewed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Renewal {
    /// The fence still holds the thread.
    Held {
        /// Whether the inbox has messages.
        has_mail: bool,
    },
    /// Someone else was writing to the row, so the lease is as it was.
    Contended,
    /// The thread was released, taken or deleted.
    Lost,
}

/// What became of a posted message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Posted {
    /// It is in the inbox.
    Accepted,
    /// The thread has had a message with this key, consumed or not.
    Duplicate,
    /// There is no such thread.
    UnknownThread,
}

/// A message in an inbox.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Letter {
    /// A thread's messages have rising ids, in the order in which they were committed.
    pub id: i64,
    /// Its bytes.
    pub body: Vec<u8>,
}

/// A change to entries that have been written: pruning, re-encrypting, or filling in a copy's history.
#[derive(Clone, Debug)]
pub struct Rewrite {
    /// Entries that must be there with exactly these bytes, or else with those that `put` gives them.
    pub expect: Vec<Entry>,
    /// Entries to replace or insert, none past the head, each with whether it is a snapshot. One that is replaced
    /// keeps its writer.
    pub put: Vec<(Entry, bool)>,
    /// Entries before this one are deleted.
    pub drop_before: u64,
}

impl Rewrite {
    /// Whether an entry that is expected may have these bytes. Taking the new ones too makes a repeat succeed.
    pub fn accepts(&self, expected: &Entry, found: &[u8]) -> bool {
        expected.body == found || self.put.iter().any(|(new, _)| new.sequence == expected.sequence && new.body == found)
    }
}
