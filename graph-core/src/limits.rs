//! The stated limits. Each is far above real use, and input past it is refused with `LimitExceeded`.

use std::collections::BTreeMap;

use crate::error::error;
use crate::json::Json;
use crate::{Error, Metadata};

/// One field's value or update, one step's result, one message.
pub(crate) const VALUE_BYTES: usize = 64 << 20;
/// One commit, and so one snapshot. SQLite and Postgres both stop at about a gigabyte.
pub(crate) const ENTRY_BYTES: usize = 512 << 20;
/// A thread's metadata, which is rewritten with its row.
pub(crate) const METADATA_BYTES: usize = 64 << 10;
/// Thread ids, names and keys, which go into indexes.
pub(crate) const NAME_BYTES: usize = 512;
/// serde_json reads 128 levels; the rest is room for the record around the value.
pub(crate) const VALUE_DEPTH: u32 = 100;
/// Makes endless recursion an error before it uses up memory.
pub(crate) const GRAPH_DEPTH: usize = 500;
pub(crate) const TASKS_IN_A_STEP: usize = 1_000_000;

#[inline]
pub(crate) fn check(what: &str, amount: usize, limit: usize) -> Result<(), Error> {
    if amount > limit { Err(error!(LimitExceeded, "{what} is past the limit of {limit}")) } else { Ok(()) }
}

/// For text that goes into a text column.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), Error> {
    if name.is_empty() || name.len() > NAME_BYTES || name.contains('\0') {
        return Err(error!(InvalidInput, "{what} must have 1 to {NAME_BYTES} bytes and no NUL"));
    }
    Ok(())
}

/// For a thread's metadata once keys have been added to it.
pub(crate) fn check_metadata(present: &Metadata, added: &Metadata) -> Result<(), Error> {
    let merged: BTreeMap<_, _> = present.iter().chain(added).collect();
    check("the metadata's size in bytes", Json::encode(&merged)?.text().len(), METADATA_BYTES)
}
