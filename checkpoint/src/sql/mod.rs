//! A checkpointer over any sqlx database that has a dialect.

pub(crate) mod batch;
mod connection;
pub(crate) mod dialect;
mod group;
mod loads;
mod reader;
pub(crate) mod statements;
mod table;
mod transaction;
pub(crate) mod work;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use sqlx::{ColumnIndex, Decode, Encode, Executor, IntoArguments, Pool, Type, query, query_as, query_scalar};
use throughline_core::storage::{
    Append, Checkpointer, Entry, Fence, Head, Letter, Loaded, Posted, Renewal, Rewrite, StoreError,
};
use throughline_core::{BoxError, Name, Query, Status, ThreadInfo, Timestamp};

use self::dialect::{Dialect, bounded, bounded_bulk, classify};
use self::group::Group;
use self::loads::{Found, loaded};
use self::reader::Reader;
use self::statements::{PUT_SIZES, Statements, Tables};
pub use self::transaction::Tx;
use self::work::Work;
use self::writer::Writer;

/// A checkpointer on a SQL database. Make one through the `Sqlite` or `Postgres` alias.
///
/// Besides its pool it keeps a connection for appends and two for reads, and opens another for heartbeats once a run
/// has lasted a second.
pub struct SqlStore<DB: Dialect> {
    writer: Arc<Writer<DB>>,
    reader: Arc<Reader<DB>>,
    batch_reader: Arc<Reader<DB>>,
    statements: Arc<Statements>,
    loads: Arc<Group<String, Found>>,
    group: Arc<Group<Work, Result<(), StoreError>>>,
    turns: Arc<tokio::sync::Mutex<()>>,
    owns_pool: bool,
}

impl<DB: Dialect> SqlStore<DB> {
    pub(crate) fn new(pool: Pool<DB>, tables: Tables, writer: DB::Connection, uncached: bool) -> Self {
        let statements = Arc::new(Statements::new::<DB>(&tables));
        Self {
            reader: Arc::new(Reader::new(pool.clone(), uncached)),
            batch_reader: Arc::new(Reader::new(pool.clone(), uncached)),
            loads: Arc::new(Group::new()),
            writer: Arc::new(Writer::new(pool, tables, writer, uncached)),
            statements,
            group: Arc::new(Group::new()),
            turns: Arc::default(),
            owns_pool: false,
        }
    }

    /// Makes `close` close the pool too.
    pub(crate) fn owning_pool(self) -> Self {
        Self { owns_pool: true, ..self }
    }

    /// The pool, for an application that keeps its own tables in the same database.
    pub fn pool(&self) -> &Pool<DB> {
        &self.writer.pool
    }
}

impl<DB: Dialect> Clone for SqlStore<DB> {
    fn clone(&self) -> Self {
        Self {
            writer: self.writer.clone(),
            reader: self.reader.clone(),
            batch_reader: self.batch_reader.clone(),
            loads: self.loads.clone(),
            statements: self.statements.clone(),
            group: self.group.clone(),
            turns: self.turns.clone(),
            ..*self
        }
    }
}

/// Leaves out the pool, whose options hold the password.
impl<DB: Dialect> std::fmt::Debug for SqlStore<DB> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct(DB::NAME).finish_non_exhaustive()
    }
}

#[async_trait]
impl<DB: Dialect> Checkpointer for SqlStore<DB>
where
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
    DB::Arguments: IntoArguments<DB>,
    usize: ColumnIndex<DB::Row>,
    for<'a> bool: Type<DB> + Encode<'a, DB> + Decode<'a, DB>,
    for<'a> i64: Type<DB> + Encode<'a, DB> + Decode<'a, DB>,
    for<'a> String: Type<DB> + Encode<'a, DB> + Decode<'a, DB>,
    for<'a> Vec<u8>: Type<DB> + Encode<'a, DB> + Decode<'a, DB>,
    for<'a> Option<String>: Encode<'a, DB>,
{
    async fn load(&self, thread: &str, until: Option<u64>) -> Result<Option<Loaded>, StoreError> {
        let Some(until) = until else { return self.load_head(thread).await };
        let statement = query_as(self.statements.load_until.clone()).bind(thread.to_owned());
        Ok(loaded(self.reader.fetch(statement.bind(bound(until))).await?))
    }

    async fn load_after(&self, thread: &str, seen: Head, until: u64) -> Result<Option<Loaded>, StoreError> {
        let statement = query_as(self.statements.load_after.clone()).bind(thread.to_owned());
        let statement = statement.bind(bound(until)).bind(seen.sequence.cast_signed());
        Ok(loaded(self.reader.fetch(statement.bind(seen.fence.0)).await?))
    }

    async fn load_some(&self, threads: &[String]) -> Result<Vec<(String, Loaded)>, StoreError> {
        let found = Self::find(&self.reader, self.statements.load_some.clone(), threads).await?;
        let whole = |(thread, found): (&String, _)| match found {
            Found::Whole(loaded) => Some((thread.clone(), loaded)),
            Found::Nothing | Found::Unknown => None,
        };
        Ok(threads.iter().zip(found).filter_map(whole).collect())
    }

    async fn append(&self, append: &Append) -> Result<(), StoreError> {
        match self.enqueue(Work::Append(append.clone())).await {
            Err(StoreError::Refused) => {}
            settled => return settled,
        }
        // It may be a repeat of an append whose reply was lost.
        let statement = query_as(self.statements.writer_of.clone()).bind(append.thread.to_string());
        // Boxed, so that an append which waits for its commit keeps no room for this.
        let writer =
            Box::pin(self.reader.fetch::<(i64,)>(statement.bind(append.head().sequence.cast_signed()))).await?;
        if writer == [(append.fence.0,)] { Ok(()) } else { Err(StoreError::Refused) }
    }

    async fn renew(&self, leases: &[(Name, Fence)], lease: Duration) -> Result<Vec<Renewal>, StoreError> {
        self.writer.renew(leases, lease).await.map_err(classify::<DB>)
    }

    async fn post(&self, thread: &str, key: Option<&str>, body: &[u8]) -> Result<Posted, StoreError> {
        let post = async {
            let _turn = self.turn().await;
            let mut transaction = self.pool().begin().await?;
            // The row counts its mail, so that a racing release sees it. Its lock also makes ids rise in commit order.
            let due = query_scalar(self.statements.make_due.clone()).bind(thread.to_owned());
            let Some(number): Option<i64> = due.fetch_all(&mut *transaction).await?.pop() else {
                return transaction.rollback().await.map(|()| Posted::UnknownThread);
            };
            let insert =
                query(self.statements.post.clone()).bind(number).bind(key.map(str::to_owned)).bind(body.to_vec());
            if insert.fetch_all(&mut *transaction).await?.is_empty() {
                return transaction.rollback().await.map(|()| Posted::Duplicate);
            }
            transaction.commit().await.map(|()| Posted::Accepted)
        };
        bounded(post).await.map_err(classify::<DB>)
    }

    async fn inbox(&self, thread: &str) -> Result<Vec<Letter>, StoreError> {
        let statement = query_as(self.statements.inbox.clone()).bind(thread.to_owned());
        let rows = self.reader.fetch(statement).await?;
        Ok(rows.into_iter().map(|(id, body)| Letter { id, body }).collect())
    }

    async fn list(&self, query: &Query) -> Result<Vec<ThreadInfo>, StoreError> {
        let (statement, texts) = statements::list::<DB>(&self.writer.tables, query);
        let statement =
            texts.into_iter().fold(query_as(statement).bind(i64::from(query.limit)), |it, text| it.bind(text));
        let rows = self.reader.fetch(statement).await?;
        rows.into_iter().map(thread_info).collect::<Result<_, _>>().map_err(StoreError::Fatal)
    }

    async fn count(&self, query: &Query) -> Result<BTreeMap<Status, u64>, StoreError> {
        let (statement, texts) = statements::count::<DB>(&self.writer.tables, query);
        let rows = self.reader.fetch(texts.into_iter().fold(query_as(statement), |it, text| it.bind(text))).await?;
        let read = |(status, count): (String, i64)| Ok((status.parse()?, count.cast_unsigned()));
        rows.into_iter().map(read).collect::<Result<_, BoxError>>().map_err(StoreError::Fatal)
    }

    async fn rewrite(&self, thread: &str, rewrite: &Rewrite) -> Result<(), StoreError> {
        let (statements, sequence) = (&self.statements, |entry: &Entry| entry.sequence.cast_signed());
        let work = async {
            let _turn = self.turn().await;
            let mut transaction = self.pool().begin().await?;
            let row = query_scalar(statements.lock_row.clone()).bind(thread.to_owned());
            let Some(number): Option<i64> = row.fetch_all(&mut *transaction).await?.pop() else {
                return transaction.rollback().await.map(|()| Err(StoreError::Refused));
            };
            for entry in &rewrite.expect {
                let found = query_scalar(statements.entry.clone()).bind(number).bind(sequence(entry));
                let found: Option<Vec<u8>> = found.fetch_optional(&mut *transaction).await?;
                if !found.is_some_and(|found| rewrite.accepts(entry, &found)) {
                    return transaction.rollback().await.map(|()| Err(StoreError::Refused));
                }
            }
            let mut unput = rewrite.put.as_slice();
            while !unput.is_empty() {
                // Large entries go one by one, since a statement's size has a limit.
                let small = unput.iter().take(PUT_SIZES[0]).take_while(|(entry, _)| entry.body.len() < 1 << 20).count();
                let choice = PUT_SIZES.iter().position(|&size| size <= small.max(1)).expect("the last size is 1");
                let (entries, rest) = unput.split_at(PUT_SIZES[choice]);
                let put = query(statements.put_entries[choice].clone()).bind(number);
                let put = entries.iter().fold(put, |put, (entry, snapshot)| {
                    put.bind(sequence(entry)).bind(*snapshot).bind(entry.body.clone())
                });
                put.execute(&mut *transaction).await?;
                unput = rest;
            }
            let base = rewrite.put.iter().filter(|(_, snapshot)| *snapshot).map(|(entry, _)| sequence(entry)).max();
            let raise = query(statements.raise_base.clone()).bind(thread.to_owned()).bind(base.unwrap_or(0));
            raise.execute(&mut *transaction).await?;
            let drop = query(statements.drop_entries.clone()).bind(number).bind(rewrite.drop_before.cast_signed());
            drop.execute(&mut *transaction).await?;
            transaction.commit().await.map(Ok)
        };
        bounded_bulk(work).await.map_err(classify::<DB>)?
    }

    async fn delete(&self, thread: &str, if_idle_at: Option<Head>) -> Result<bool, StoreError> {
        let Head { sequence, fence } = if_idle_at.unwrap_or_default();
        let delete = async {
            let _turn = self.turn().await;
            let mut transaction = self.pool().begin().await?;
            let row = query_scalar(self.statements.delete_row.clone()).bind(thread.to_owned());
            let row = row.bind(sequence.cast_signed()).bind(fence.0);
            let Some(number): Option<i64> = row.fetch_all(&mut *transaction).await?.pop() else {
                let held = query(self.statements.exists.clone()).bind(thread.to_owned());
                let held = held.fetch_optional(&mut *transaction).await?.is_some();
                return transaction.rollback().await.map(|()| if held { Err(StoreError::Refused) } else { Ok(false) });
            };
            for statement in &self.statements.delete_rest {
                query(statement.clone()).bind(number).execute(&mut *transaction).await?;
            }
            transaction.commit().await.map(|()| Ok(true))
        };
        bounded_bulk(delete).await.map_err(classify::<DB>)?
    }

    async fn close(&self) {
        if self.owns_pool {
            self.pool().close().await;
        }
        self.reader.close().await;
        self.batch_reader.close().await;
        self.writer.close().await;
    }
}

/// A reader may ask for entries up to any number, and a column is signed.
fn bound(until: u64) -> i64 {
    until.try_into().unwrap_or(i64::MAX)
}

fn thread_info(row: (String, String, String, String, i64, i64)) -> Result<ThreadInfo, BoxError> {
    let (id, graph, status, metadata, created_at, updated_at) = row;
    let times = (Timestamp::from_millis(created_at), Timestamp::from_millis(updated_at));
    Ok(ThreadInfo::new(id, graph, status.parse()?, serde_json::from_str(&metadata)?, times))
}
