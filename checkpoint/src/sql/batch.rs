//! A batch of appends, as statements see it.

use throughline_core::storage::{Append, Then};
use throughline_core::{Metadata, Status};

/// What a batch does. A database sets up each part of a statement on every run, so one has only the parts it needs.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Parts {
    pub(crate) creates: bool,
    pub(crate) moves: bool,
    pub(crate) consumes: bool,
    pub(crate) shapes: bool,
}

impl Parts {
    pub(crate) const MOVES: Self = Self { creates: false, moves: true, consumes: false, shapes: false };

    pub(crate) fn of(batch: &[Append]) -> Self {
        batch.iter().fold(Self::default(), |parts, append| Self {
            creates: parts.creates || append.after.is_new(),
            moves: parts.moves || !append.after.is_new(),
            consumes: parts.consumes || append.consume.is_some(),
            shapes: parts.shapes || append.shape.is_some(),
        })
    }
}

/// An append as the columns that both databases bind.
#[derive(Default)]
pub(crate) struct Columns<'a> {
    pub(crate) thread: &'a str,
    pub(crate) graph: &'a str,
    pub(crate) sequence: i64,
    /// 0 creates the thread.
    pub(crate) after_fence: i64,
    pub(crate) fence: i64,
    pub(crate) snapshot: bool,
    pub(crate) status: String,
    pub(crate) lease: Option<i64>,
    pub(crate) wake_at: Option<i64>,
    pub(crate) metadata: Option<String>,
    pub(crate) consume: Option<i64>,
    pub(crate) shape: Option<&'a [u8]>,
    pub(crate) body: &'a [u8],
}

/// Their names and Postgres types, in the order in which they are bound.
pub(crate) const COLUMNS: [(&str, &str); 13] = [
    ("thread", "text"),
    ("graph", "text"),
    ("sequence", "int8"),
    ("after_fence", "int8"),
    ("fence", "int8"),
    ("snapshot", "bool"),
    ("status", "text"),
    ("lease", "int8"),
    ("wake_at", "int8"),
    ("metadata", "text"),
    ("consume", "int8"),
    ("shape", "bytea"),
    ("body", "bytea"),
];

/// Calls the macro `$each` with the name of each of the [`COLUMNS`].
macro_rules! for_each_column {
    ($each:ident) => {
        $each!(thread graph sequence after_fence fence snapshot status lease wake_at metadata consume shape body)
    };
}
pub(crate) use for_each_column;

pub(crate) fn column_names() -> String {
    COLUMNS.map(|(name, _)| name).join(", ")
}

impl<'a> From<&'a Append> for Columns<'a> {
    fn from(append: &'a Append) -> Self {
        let (status, lease, wake_at) = match append.then {
            Then::Hold(lease) => (Status::Running, Some(lease.as_millis() as i64), None),
            Then::Release { status, wake_at } => (status, None, wake_at.map(|time| time.as_millis())),
        };
        Self {
            thread: &append.thread,
            graph: &append.graph,
            sequence: append.head().sequence.cast_signed(),
            after_fence: append.after.fence.0,
            fence: append.fence.0,
            snapshot: append.snapshot,
            status: status.to_string(),
            lease,
            wake_at,
            metadata: append.metadata.as_ref().map(|metadata| format!("{{{}}}", pairs(metadata).join(","))),
            consume: append.consume,
            shape: append.shape.as_deref(),
            body: &append.body,
        }
    }
}

/// Each pair of the metadata object on a line of its own. JSON escapes newlines and NUL, so a search for one such line
/// is an exact match of key and value, on any database.
pub(crate) fn pairs(metadata: &Metadata) -> Vec<String> {
    let line = |(key, value): (&String, &serde_json::Value)| {
        let mut value = value.clone();
        value.sort_all_objects();
        format!("\n{}:{value}\n", serde_json::Value::from(key.as_str()))
    };
    metadata.iter().map(line).collect()
}
