//! A checkpointer over any sqlx database that has a dialect.

pub(crate) mod dialect;
mod group;
pub(crate) mod statements;
mod table;
mod transaction;
pub(crate) mod work;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use sqlx::query::QueryAs;
use sqlx::{ColumnIndex, Decode, Encode, Executor, FromRow, IntoArguments, Pool, Type, query, query_as, query_scalar};
use throughline_core::storage::{
    Append, Checkpointer, Entry, Fence, Head, Letter, Loaded, Posted, Renewal, Rewrite, StoreError,
};
use throughline_core::{BoxError, Name, Query, Status, ThreadInfo, Timestamp};

use self::dialect::{Dialect, bounded, classify};
use self::group::Group;
use self::statements::{Statements, Tables};
pub use self::transaction::Tx;
use self::work::Work;
use self::writer::{Session, Writer};

/// A thread with an entry of this many bytes is loaded by itself.
const SMALL_ENTRY: i64 = 32 << 10;

/// A checkpointer on a SQL database. Make one through the `Sqlite` or `Postgres` alias.
///
/// It reads through a pool. It keeps one more connection for appends, and opens another for heartbeats once a run has
/// lasted a second.
pub struct SqlStore<DB: Dialect> {
    writer: Arc<Writer<DB>>,
    statements: Arc<Statements>,
    group: Arc<Group<Work, Result<(), StoreError>>>,
    turns: Arc<tokio::sync::Mutex<()>>,
    owns_pool: bool,
}

impl<DB: Dialect> SqlStore<DB> {
    pub(crate) fn new(pool: Pool<DB>, tables: Tables, writer: DB::Connection, uncached: bool) -> Self {
        let statements = Arc::new(Statements::new::<DB>(&tables));
        Self {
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

impl<DB: Dialect> SqlStore<DB>
where
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
    DB::Arguments: IntoArguments<DB>,
{
    /// Runs one statement through the pool.
    async fn fetch<R>(&self, statement: QueryAs<'_, DB, R, DB::Arguments>) -> Result<Vec<R>, StoreError>
    where
        R: for<'r> FromRow<'r, DB::Row> + Send + Unpin,
    {
        let mut connection = self.pool().acquire().await.map_err(classify::<DB>)?;
        let fetch = async {
            let mut session = Session::<DB>::on(&mut connection, self.writer.uncached).await?;
            let rows = statement.fetch_all(session.connection()).await?;
            session.end().await.map(|()| rows)
        };
        let rows = bounded(fetch).await;
        rows.inspect_err(|_| connection.close_on_drop()).map_err(classify::<DB>)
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
        let statement = match until {
            None => query_as(self.statements.load.clone()).bind(thread.to_owned()),
            Some(until) => query_as(self.statements.load_until.clone())
                .bind(thread.to_owned())
                .bind(until.try_into().unwrap_or(i64::MAX)),
        };
        Ok(loaded(self.fetch(statement).await?))
    }

    async fn load_after(&self, thread: &str, seen: Head, until: u64) -> Result<Option<Loaded>, StoreError> {
        let statement = query_as(self.statements.load_after.clone()).bind(thread.to_owned());
        let statement = statement.bind(until.try_into().unwrap_or(i64::MAX)).bind(seen.sequence.cast_signed());
        Ok(loaded(self.fetch(statement.bind(seen.fence.0)).await?))
    }

    async fn load_some(&self, threads: &[String]) -> Result<Vec<(String, Loaded)>, StoreError> {
        let statement = query_as(self.statements.load_some.clone()).bind(SMALL_ENTRY);
        type Row = (String, i64, i64, i64, bool, i64, Option<i64>, Option<Vec<u8>>);
        let rows: Vec<Row> = self.fetch(statement.bind(serde_json::json!(threads).to_string())).await?;
        let mut by_thread = BTreeMap::<_, Vec<_>>::new();
        for (id, base, head, fence, held, mail, sequence, body) in rows {
            by_thread.entry((id, head - base + 1)).or_default().push((head, fence, held, mail, sequence, body));
        }
        let whole = by_thread.into_iter().filter(|((_, length), rows)| rows.len() as i64 == *length);
        Ok(whole.filter_map(|((id, _), rows)| Some((id, loaded(rows)?))).collect())
    }

    async fn append(&self, append: &Append) -> Result<(), StoreError> {
        match self.enqueue(Work::Append(append.clone())).await {
            Err(StoreError::Refused) => {}
            settled => return settled,
        }
        // It may be a repeat of an append whose reply was lost.
        let statement = query_as(self.statements.writer_of.clone()).bind(append.thread.to_string());
        let writer = self.fetch::<(i64,)>(statement.bind(append.head().sequence.cast_signed())).await?;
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
        post.await.map_err(classify::<DB>)
    }

    async fn inbox(&self, thread: &str) -> Result<Vec<Letter>, StoreError> {
        let statement = query_as(self.statements.inbox.clone()).bind(thread.to_owned());
        let rows = self.fetch(statement).await?;
        Ok(rows.into_iter().map(|(id, body)| Letter { id, body }).collect())
    }

    async fn list(&self, query: &Query) -> Result<Vec<ThreadInfo>, StoreError> {
        let (statement, texts) = statements::list::<DB>(&self.writer.tables, query);
        let statement =
            texts.into_iter().fold(query_as(statement).bind(i64::from(query.limit)), |it, text| it.bind(text));
        let rows = self.fetch(statement).await?;
        rows.into_iter().map(thread_info).collect::<Result<_, _>>().map_err(StoreError::Fatal)
    }

    async fn count(&self, query: &Query) -> Result<BTreeMap<Status, u64>, StoreError> {
        let (statement, texts) = statements::count::<DB>(&self.writer.tables, query);
        let rows = self.fetch(texts.into_iter().fold(query_as(statement), |it, text| it.bind(text))).await?;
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
            for (entry, snapshot) in &rewrite.put {
                let put = query(statements.put_entry.clone()).bind(number).bind(sequence(entry));
                put.bind(*snapshot).bind(entry.body.clone()).execute(&mut *transaction).await?;
            }
            let base = rewrite.put.iter().filter(|(_, snapshot)| *snapshot).map(|(entry, _)| sequence(entry)).max();
            let raise = query(statements.raise_base.clone()).bind(thread.to_owned()).bind(base.unwrap_or(0));
            raise.execute(&mut *transaction).await?;
            let drop = query(statements.drop_entries.clone()).bind(number).bind(rewrite.drop_before.cast_signed());
            drop.execute(&mut *transaction).await?;
            transaction.commit().await.map(Ok)
        };
        work.await.map_err(classify::<DB>)?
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
        delete.await.map_err(classify::<DB>)?
    }

    async fn close(&self) {
        if self.owns_pool {
            self.pool().close().await;
        }
        self.writer.close().await;
    }
}

/// A thread's head, fence, lease and mail, with one of its entries if any was asked for.
type LoadedRow = (i64, i64, bool, i64, Option<i64>, Option<Vec<u8>>);

fn loaded(rows: Vec<LoadedRow>) -> Option<Loaded> {
    let &(head, fence, held, mail, ..) = rows.first()?;
    let entry = |(.., sequence, body): LoadedRow| Some(Entry { sequence: sequence?.cast_unsigned(), body: body? });
    let mut entries: Vec<_> = rows.into_iter().filter_map(entry).collect();
    // Sorted here, where it moves no bodies.
    entries.sort_by_key(|entry| entry.sequence);
    let head = Head { sequence: head.cast_unsigned(), fence: Fence(fence) };
    Some(Loaded { head, held, has_mail: mail > 0, entries })
}

fn thread_info(row: (String, String, String, String, i64, i64)) -> Result<ThreadInfo, BoxError> {
    let (id, graph, status, metadata, created_at, updated_at) = row;
    Ok(ThreadInfo {
        id,
        graph,
        status: status.parse()?,
        metadata: serde_json::from_str(&metadata)?,
        created_at: Timestamp::from_millis(created_at),
        updated_at: Timestamp::from_millis(updated_at),
    })
}
