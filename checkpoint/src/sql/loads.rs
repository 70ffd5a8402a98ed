//! Loading threads: one by itself, or several short ones in one statement.

use std::collections::HashMap;

use sqlx::{ColumnIndex, Decode, Encode, Executor, IntoArguments, Type, query_as};
use throughline_core::storage::{Entry, Fence, Head, Loaded, StoreError};

use super::SqlStore;
use super::dialect::Dialect;

/// A thread with an entry of this many bytes is loaded by itself.
const SMALL_ENTRY: i64 = 32 << 10;

/// A thread's head, fence, lease and mail, with one of its entries if any was asked for.
type Row = (i64, i64, bool, i64, Option<i64>, Option<Vec<u8>>);

/// What a shared statement says of a thread.
#[derive(Clone)]
pub(super) enum Found {
    Whole(Loaded),
    Nothing,
    /// It must be loaded by itself.
    Unknown,
}

impl<DB: Dialect> SqlStore<DB>
where
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
    DB::Arguments: IntoArguments<DB>,
    usize: ColumnIndex<DB::Row>,
    for<'a> bool: Type<DB> + Decode<'a, DB>,
    for<'a> i64: Type<DB> + Encode<'a, DB> + Decode<'a, DB>,
    for<'a> String: Type<DB> + Encode<'a, DB> + Decode<'a, DB>,
    for<'a> Vec<u8>: Type<DB> + Decode<'a, DB>,
{
    /// Loads that come while something else is being read share a statement.
    pub(super) async fn load_head(&self, thread: &str) -> Result<Option<Loaded>, StoreError> {
        let mut claim = self.reader.claim().filter(|_| self.loads.is_idle());
        if claim.is_none() {
            let load = |threads: Vec<String>| {
                let (reader, statement) = (self.batch_reader.clone(), self.statements.load_some.clone());
                async move {
                    // Each meets a failure again by itself, and learns its cause.
                    let found = Self::find(&reader, statement, &threads).await;
                    found.unwrap_or_else(|_| vec![Found::Unknown; threads.len()])
                }
            };
            claim = match self.loads.submit(thread.to_owned(), 0, load).await {
                Found::Whole(loaded) => return Ok(Some(loaded)),
                Found::Nothing => return Ok(None),
                Found::Unknown => self.reader.claim(),
            };
        }
        let statement = query_as(self.statements.load.clone()).bind(thread.to_owned());
        Ok(loaded(self.reader.fetch_on(claim, statement).await?))
    }

    pub(super) async fn find(
        reader: &super::Reader<DB>,
        statement: sqlx::SqlStr,
        threads: &[String],
    ) -> Result<Vec<Found>, StoreError> {
        let distinct: std::collections::HashSet<_> = threads.iter().collect();
        let statement = query_as(statement).bind(SMALL_ENTRY).bind(serde_json::json!(distinct).to_string());
        let mut rows = HashMap::<String, Vec<Row>>::new();
        for (id, head, fence, held, mail, sequence, body) in reader.fetch(statement).await? {
            rows.entry(id).or_default().push((head, fence, held, mail, sequence, body));
        }
        let found = |thread| match rows.get_mut(thread).map(std::mem::take) {
            None => Found::Nothing,
            Some(rows) if rows.iter().any(|row| row.5.is_none()) => Found::Unknown,
            // The rows are gone if an earlier request has named the same thread.
            Some(rows) => loaded(rows).map_or(Found::Unknown, Found::Whole),
        };
        Ok(threads.iter().map(found).collect())
    }

    /// Opens the connections that loads use, and readies their statements.
    pub(crate) async fn warm_loads(&self) -> Result<(), StoreError> {
        let shared = Self::find(&self.batch_reader, self.statements.load_some.clone(), &[]);
        futures_util::future::try_join(self.load_head(""), shared).await.map(drop)
    }
}

pub(super) fn loaded(rows: Vec<Row>) -> Option<Loaded> {
    let &(head, fence, held, mail, ..) = rows.first()?;
    let entry = |(.., sequence, body): Row| Some(Entry { sequence: sequence?.cast_unsigned(), body: body? });
    let mut entries: Vec<_> = rows.into_iter().filter_map(entry).collect();
    // Sorted here, where it moves no bodies.
    entries.sort_by_key(|entry| entry.sequence);
    let head = Head { sequence: head.cast_unsigned(), fence: Fence(fence) };
    Some(Loaded { head, held, has_mail: mail > 0, entries })
}
