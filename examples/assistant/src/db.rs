//! The assistant's own tables, beside the checkpoints in SQLite or Postgres.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, FromRow, PgPool, Postgres, Sqlite, SqlitePool};
use throughline::Result;

use crate::sql::{Param, Sql};

/// The number is arbitrary.
const LOCK_EXCLUSIVE: &str = "SELECT pg_advisory_xact_lock(7243019555)";

/// A pool for either database. The same SQL runs on both.
#[derive(Clone, Debug)]
pub(crate) enum Db {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

/// An open transaction. Dropping it rolls it back.
pub(crate) enum Transaction {
    Sqlite(sqlx::Transaction<'static, Sqlite>),
    Postgres(sqlx::Transaction<'static, Postgres>),
}

/// A row that either database can return.
pub(crate) trait Row: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin {}

impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> Row for T {}

/// Compiles `$body` once for each database, which is far shorter than the bounds that generic code would need.
macro_rules! on_either {
    ($this:expr, $inner:pat => $body:expr) => {
        match $this {
            Self::Sqlite($inner) => $body,
            Self::Postgres($inner) => $body,
        }
    };
}

macro_rules! rows {
    ($row:ty, $sql:expr, $on:expr) => {{
        let (text, params) = $sql.into_parts();
        let query =
            params.into_iter().fold(sqlx::query_as::<_, $row>(AssertSqlSafe(text)), |query, param| match param {
                Param::Int(value) => query.bind(value),
                Param::Text(value) => query.bind(value),
            });
        query.fetch_all($on).await
    }};
}

impl Db {
    pub(crate) async fn script(&self, script: String) -> Result<()> {
        on_either!(self, pool => _ = sqlx::raw_sql(AssertSqlSafe(script)).execute(pool).await?);
        Ok(())
    }

    /// Starts a transaction once no other that was started this way is open, in any process.
    pub(crate) async fn exclusive(&self) -> Result<Transaction> {
        match self {
            Self::Sqlite(pool) => Ok(Transaction::Sqlite(pool.begin_with("BEGIN IMMEDIATE").await?)),
            Self::Postgres(pool) => {
                let mut transaction = Transaction::Postgres(pool.begin().await?);
                transaction.script(LOCK_EXCLUSIVE.into()).await?;
                Ok(transaction)
            }
        }
    }

    pub(crate) async fn fetch<T: Row>(&self, sql: Sql) -> Result<Vec<T>> {
        Ok(on_either!(self, pool => rows!(T, sql, pool))?)
    }

    /// Runs all of the statements or none.
    pub(crate) async fn transact(&self, statements: Vec<Sql>) -> Result<()> {
        on_either!(self, pool => {
            let mut transaction = pool.begin().await?;
            for sql in statements {
                rows!((), sql, &mut *transaction)?;
            }
            Ok(transaction.commit().await?)
        })
    }

    /// Runs a statement that returns the row it changed, once for each `key`: a repeat gets the first answer.
    pub(crate) async fn write_once<T: Row + Serialize + DeserializeOwned>(
        &self,
        key: &str,
        sql: Sql,
    ) -> Result<Option<T>> {
        // Claiming the key comes first, so a rival with the same key waits here and then reads what was stored.
        let claim = Sql::new("INSERT INTO assistant_writes (step_key, result) VALUES (?, '')", [key.into()])
            .then("ON CONFLICT (step_key) DO UPDATE SET result = assistant_writes.result RETURNING result", []);
        on_either!(self, pool => {
            let mut transaction = pool.begin().await?;
            let earlier = rows!((String,), claim, &mut *transaction)?.pop().filter(|(result,)| !result.is_empty());
            if let Some((result,)) = earlier {
                return Ok(serde_json::from_str(&result)?);
            }
            let row = rows!(T, sql, &mut *transaction)?.pop();
            let result = serde_json::to_string(&row)?;
            let store = Sql::new("UPDATE assistant_writes SET result = ?", [result.into()])
                .then("WHERE step_key = ?", [key.into()]);
            rows!((), store, &mut *transaction)?;
            transaction.commit().await?;
            Ok(row)
        })
    }
}

impl Transaction {
    pub(crate) async fn script(&mut self, script: String) -> Result<()> {
        on_either!(self, open => _ = sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut **open).await?);
        Ok(())
    }

    pub(crate) async fn fetch<T: Row>(&mut self, sql: Sql) -> Result<Vec<T>> {
        Ok(on_either!(self, open => rows!(T, sql, &mut **open))?)
    }

    pub(crate) async fn commit(self) -> Result<()> {
        Ok(on_either!(self, open => open.commit().await)?)
    }
}
