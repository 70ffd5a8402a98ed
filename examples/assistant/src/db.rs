//! The assistant's own tables, beside the checkpoints in SQLite or Postgres.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, FromRow, PgPool, SqlitePool};
use throughline::Result;

use crate::sql::{Param, Sql};

/// Times are seconds since the Unix epoch. A `words` column holds the row's search terms between spaces. Ids are never
/// reused, so an approval cannot come to mean another row.
const TABLES: &str = "
CREATE TABLE IF NOT EXISTS assistant_events (
    id {id}, title TEXT NOT NULL, words TEXT NOT NULL, starts_at BIGINT NOT NULL, ends_at BIGINT NOT NULL,
    sample BIGINT NOT NULL DEFAULT 0);
CREATE TABLE IF NOT EXISTS assistant_tasks (
    id {id}, title TEXT NOT NULL, words TEXT NOT NULL, created_at BIGINT NOT NULL, due TEXT,
    done BIGINT NOT NULL DEFAULT 0, sample BIGINT NOT NULL DEFAULT 0);
CREATE TABLE IF NOT EXISTS assistant_mail (
    id {id}, sender TEXT NOT NULL, sender_words TEXT NOT NULL, subject TEXT NOT NULL, body TEXT NOT NULL,
    words TEXT NOT NULL, received_at BIGINT NOT NULL, unread BIGINT NOT NULL, sample BIGINT NOT NULL DEFAULT 0);
CREATE TABLE IF NOT EXISTS assistant_writes (step_key TEXT PRIMARY KEY, result TEXT NOT NULL)";

/// `IF NOT EXISTS` races with itself on Postgres. The number is arbitrary.
const LOCK_TABLES: &str = "SELECT pg_advisory_xact_lock(7243019554)";

/// A pool for either database. The same SQL runs on both.
#[derive(Clone, Debug)]
pub(crate) enum Db {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

/// A row that either database can return.
pub(crate) trait Row: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin {}

impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> Row for T {}

/// Compiles `$body` once for each kind of pool, which is far shorter than the bounds that generic code would need.
macro_rules! with_pool {
    ($db:expr, $pool:ident => $body:expr) => {
        match $db {
            Db::Sqlite($pool) => $body,
            Db::Postgres($pool) => $body,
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
    pub(crate) async fn create_tables(&self) -> Result<()> {
        let script = match self {
            Self::Sqlite(_) => TABLES.replace("{id}", "INTEGER PRIMARY KEY AUTOINCREMENT"),
            // A script is one transaction there, which holds the lock to its end.
            Self::Postgres(_) => {
                format!("{LOCK_TABLES};{}", TABLES.replace("{id}", "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"))
            }
        };
        with_pool!(self, pool => _ = sqlx::raw_sql(AssertSqlSafe(script)).execute(pool).await?);
        Ok(())
    }

    pub(crate) async fn fetch<T: Row>(&self, sql: Sql) -> Result<Vec<T>> {
        Ok(with_pool!(self, pool => rows!(T, sql, pool))?)
    }

    /// Runs all of the statements or none.
    pub(crate) async fn transact(&self, statements: Vec<Sql>) -> Result<()> {
        with_pool!(self, pool => {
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
        with_pool!(self, pool => {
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
