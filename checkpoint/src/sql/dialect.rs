//! What differs between databases. All other logic is written once, over this trait.

use std::time::Duration;

use sqlx::error::DatabaseError;
use sqlx::{Database, Pool, Transaction};
use throughline_core::storage::{Append, Fence, StoreError};
use throughline_core::{Error, ErrorKind, Name};

use super::statements::Tables;
use super::work::RowWrites;

/// The version of the tables. That of the records inside them is in each entry.
pub(crate) const SCHEMA_VERSION: i64 = 1;

/// What to do about a row that someone else has locked.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Locks {
    Await,
    /// Fail soon, since other threads' appends are waiting behind this one.
    GiveWay,
}

pub trait Dialect: Database {
    /// The database's clock, in milliseconds since the Unix epoch.
    const NOW: &str;
    /// The function that gives the position of one text in another, or 0.
    const FIND: &str;
    /// The function that turns the JSON array `$2` into rows of text, in a column called `value`.
    const TEXTS: &str;
    /// The sequence of the log row `l`.
    const SEQUENCE: &str;
    /// The indexed column that orders one thread's log rows.
    const ORDER: &str;
    /// The highest sequence that a log can reach.
    const LAST_SEQUENCE: &str;

    /// The condition that the log row `l` is of thread number `thread`, with a sequence from `first` to `last`.
    fn entries(thread: &str, first: &str, last: &str) -> String;

    /// A query that is run for each row `w` of [`TEXTS`](Self::TEXTS), however small its tables were when it was planned.
    fn for_each_text(columns: &str, source: &str) -> String;

    /// The columns that identify a log row, and their values for thread number `$1` and sequence `$2`.
    const ENTRY_KEY: (&str, &str);

    /// A write of up to this many rows of the keyed table queues with the appends. Where a database has one lock for
    /// all writers, they would otherwise sleep in turn while the others hold it.
    const QUEUED_ROWS: usize = 0;

    /// Like `write`, for those.
    fn write_rows(_: &mut Self::Connection, _: &[RowWrites]) -> impl Future<Output = sqlx::Result<Vec<bool>>> + Send {
        async { Err(sqlx::Error::Configuration("this database queues no rows".into())) }
    }

    fn is_transient(error: &dyn DatabaseError) -> bool;

    /// Whether a write gave way to a lock. It is transient, but only for the thread whose row that was.
    fn gave_way(_: &dyn DatabaseError) -> bool {
        false
    }

    /// A connection outside the pool's count, for appends.
    fn writer(pool: &Pool<Self>) -> impl Future<Output = sqlx::Result<Self::Connection>> + Send;

    /// A connection that depends on neither the pool nor the runtime that made it.
    fn renewer(pool: &Pool<Self>) -> impl Future<Output = sqlx::Result<Self::Connection>> + Send;

    /// A transaction of the pool's, in which `write` can be called.
    fn begin_step(pool: &Pool<Self>) -> impl Future<Output = sqlx::Result<Transaction<'static, Self>>> + Send;

    /// Applies a batch in one statement, and says which appends took effect. An error means that none did, or, if it is
    /// transient, that nobody knows.
    fn write(
        connection: &mut Self::Connection,
        tables: &Tables,
        batch: &[Append],
        locks: Locks,
    ) -> impl Future<Output = sqlx::Result<Vec<bool>>> + Send;

    /// Readies the usual statements of `write` on a connection, and changes nothing.
    fn warm(connection: &mut Self::Connection, tables: &Tables) -> impl Future<Output = sqlx::Result<()>> + Send;

    /// Has each statement planned afresh when it next runs, if plans depend on the size of a table.
    fn forget_plans(_: &mut Self::Connection) -> impl Future<Output = sqlx::Result<()>> + Send {
        async { Ok(()) }
    }

    /// Extends leases, and returns each fence that still holds its thread, with how much mail that has, or with
    /// `None` if its row was locked and so not renewed.
    fn renew(
        connection: &mut Self::Connection,
        tables: &Tables,
        leases: &[(Name, Fence)],
        millis: i64,
    ) -> impl Future<Output = sqlx::Result<Vec<(i64, Option<i64>)>>> + Send;
}

pub(crate) fn is_transient<DB: Dialect>(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Database(error) => DB::is_transient(&**error),
        sqlx::Error::Io(_) | sqlx::Error::Protocol(_) | sqlx::Error::PoolTimedOut => true,
        _ => false,
    }
}

pub(crate) fn classify<DB: Dialect>(error: sqlx::Error) -> StoreError {
    if is_transient::<DB>(&error) { StoreError::Transient(error.into()) } else { StoreError::Fatal(error.into()) }
}

/// Fails a call that takes so long that its connection has probably died without a word.
pub(crate) fn bounded<T>(call: impl Future<Output = sqlx::Result<T>>) -> impl Future<Output = sqlx::Result<T>> {
    within(Duration::from_mins(1), call)
}

/// Like [`bounded`], for work that grows with the length of a thread.
pub(crate) fn bounded_bulk<T>(call: impl Future<Output = sqlx::Result<T>>) -> impl Future<Output = sqlx::Result<T>> {
    within(Duration::from_mins(15), call)
}

async fn within<T>(limit: Duration, call: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    let timed_out = |_| Err(sqlx::Error::Io(std::io::ErrorKind::TimedOut.into()));
    tokio::time::timeout(limit, call).await.unwrap_or_else(timed_out)
}

pub(crate) fn check_version(version: i64, database: &str) -> Result<(), Error> {
    if version == SCHEMA_VERSION {
        return Ok(());
    }
    let message = format!("{database} has format version {version}, and this build reads {SCHEMA_VERSION}");
    Err(match version > SCHEMA_VERSION {
        true => Error::new(ErrorKind::NewerFormat, format!("{message}: upgrade Throughline")),
        false => Error::new(ErrorKind::Corrupt, message),
    })
}
