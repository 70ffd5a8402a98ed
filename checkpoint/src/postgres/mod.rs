//! Threads in Postgres.

mod append;

use std::time::Duration;

use sqlx::error::DatabaseError;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection, PgPool, query, query_as, query_scalar, raw_sql};
use throughline_core::storage::{Append, Fence};
use throughline_core::{Error, ErrorKind, Name};

use crate::SqlStore;
use crate::open::IfMissing;
use crate::sql::dialect::{Dialect, Locks, SCHEMA_VERSION, check_version};
use crate::sql::statements::Tables;

/// Keeps threads in Postgres. It holds no transaction or lock across a node, so it works through a transaction pooler.
///
/// If the pooler cannot carry prepared statements, as PgBouncer before 1.21 cannot, add `statement-cache-capacity=0`
/// to the URL.
pub type Postgres = SqlStore<sqlx::Postgres>;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The advisory lock under which tables are created: "thrghlin" in ASCII. It ends with its transaction.
const SETUP_LOCK: i64 = 0x7468_7267_686c_696e;

const LOCK_TIMEOUT: &str = "55P03";

impl Postgres {
    /// Connects to a `postgres://` URL, and creates the tables in its current schema if they are missing.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        Self::reach(url, IfMissing::Create).await
    }

    pub(crate) async fn reach(url: &str, missing: IfMissing) -> Result<Self, Error> {
        let invalid = |cause| Error::new(ErrorKind::InvalidInput, "the Postgres URL is not valid").caused_by(cause);
        let options: PgConnectOptions = url.parse().map_err(invalid)?;
        // A pool would retry a refused connection until its timeout, and then hide the reason.
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, options.connect()).await;
        let connected = connected.unwrap_or_else(|_| Err(sqlx::Error::Io(std::io::ErrorKind::TimedOut.into())));
        let connection = connected.map_err(|cause| cannot_open(&options, cause))?;
        // The engine repeats a call that meets a dead connection, which is cheaper than a ping before each.
        let pool = PgPoolOptions::new().max_connections(4).test_before_acquire(false).acquire_timeout(CONNECT_TIMEOUT);
        let pool = pool.connect_with(options.clone()).await.map_err(|cause| cannot_open(&options, cause))?;
        Self::prepare(pool, connection, None, missing).await.map(Self::owning_pool)
    }

    /// Uses the application's pool, with the tables in its current schema.
    pub async fn from_pool(pool: PgPool) -> Result<Self, Error> {
        Self::share(pool, None).await
    }

    /// Uses the application's pool, with the tables in `schema`, which is created if it is missing.
    pub async fn from_pool_in(pool: PgPool, schema: &str) -> Result<Self, Error> {
        // Postgres would cut a longer name short, and two schemas could then be one.
        if schema.is_empty() || schema.len() > 63 || schema.contains('\0') {
            return Err(Error::new(ErrorKind::InvalidInput, "a schema's name must have 1 to 63 bytes and no NUL"));
        }
        Self::share(pool, Some(schema)).await
    }

    async fn share(pool: PgPool, schema: Option<&str>) -> Result<Self, Error> {
        let writer =
            sqlx::Postgres::writer(&pool).await.map_err(|cause| cannot_open(&pool.connect_options(), cause))?;
        Self::prepare(pool, writer, schema, IfMissing::Create).await
    }

    async fn prepare(
        pool: PgPool,
        mut writer: PgConnection,
        schema: Option<&str>,
        missing: IfMissing,
    ) -> Result<Self, Error> {
        let prepared = prepare_tables(&mut writer, schema, missing).await;
        let Some((tables, version)) = prepared.map_err(|cause| cannot_open(&pool.connect_options(), cause))? else {
            return Err(Error::new(ErrorKind::InvalidInput, "that Postgres schema is not a Throughline database"));
        };
        check_version(version, "the Postgres database")?;
        let uncached = writer.cached_statements_size() == 0;
        if uncached || missing == IfMissing::Refuse {
            return Ok(Self::new(pool, tables, writer, uncached));
        }
        // A role or a standby that can only read fails here, and is still of use.
        _ = sqlx::Postgres::warm(&mut writer, &tables).await;
        let store = Self::new(pool, tables, writer, uncached);
        store.warm_loads().await?;
        Ok(store)
    }
}

fn cannot_open(options: &PgConnectOptions, cause: sqlx::Error) -> Error {
    let message = format!("cannot open Postgres at {}:{}", options.get_host(), options.get_port());
    // A prepared statement that exists already, or does not, is the sign of a pooler that cannot carry them.
    let pooled =
        cause.as_database_error().and_then(|error| error.code()).is_some_and(|it| it == "42P05" || it == "26000");
    let message =
        message + if pooled { " (behind this pooler, add `?statement-cache-capacity=0` to the URL)" } else { "" };
    Error::new(ErrorKind::Storage, message).caused_by(cause)
}

async fn prepare_tables(
    connection: &mut PgConnection,
    schema: Option<&str>,
    missing: IfMissing,
) -> sqlx::Result<Option<(Tables, i64)>> {
    let mut transaction = connection.begin_with("BEGIN ISOLATION LEVEL READ COMMITTED").await?;
    query("SELECT pg_advisory_xact_lock($1)").bind(SETUP_LOCK).execute(&mut *transaction).await?;
    let (schema, has_schema, has_tables): (String, bool, bool) = query_as(
        "SELECT quote_ident(name), EXISTS (SELECT FROM pg_namespace WHERE nspname = name),
                EXISTS (SELECT FROM pg_tables WHERE schemaname = name AND tablename = 'throughline_schema')
         FROM coalesce($1, current_schema()::text, 'public') AS name",
    )
    .bind(schema)
    .fetch_one(&mut *transaction)
    .await?;
    if !has_tables && missing == IfMissing::Refuse {
        return transaction.rollback().await.map(|()| None);
    }
    let tables = Tables::new(&format!("{schema}."));
    // `IF NOT EXISTS` would need the right to create even when there is nothing to do.
    if !has_schema {
        raw_sql(AssertSqlSafe(format!("CREATE SCHEMA {schema}"))).execute(&mut *transaction).await?;
    }
    if !has_tables {
        raw_sql(AssertSqlSafe(create_tables(&tables))).execute(&mut *transaction).await?;
        // The default compression takes longer than a large entry's commit does.
        let lz4 = "SELECT FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)";
        if query(lz4).fetch_optional(&mut *transaction).await?.is_some() {
            let compress = format!("ALTER TABLE {} ALTER body SET COMPRESSION lz4", tables.log);
            raw_sql(AssertSqlSafe(compress)).execute(&mut *transaction).await?;
        }
    }
    let version = format!("SELECT coalesce(max(version), 0) FROM {}", tables.schema);
    let version = query_scalar(AssertSqlSafe(version)).fetch_one(&mut *transaction).await?;
    transaction.commit().await.map(|()| Some((tables, version)))
}

/// The spare room in `threads` lets a step rewrite its row in place, touching no index. Each run leaves
/// dead index entries that a poll must step over, hence the frequent vacuums.
fn create_tables(Tables { threads, log, inbox, keyed, schema, .. }: &Tables) -> String {
    format!(
        r#"CREATE TABLE {schema} (version bigint NOT NULL);
        INSERT INTO {schema} VALUES ({SCHEMA_VERSION});
        CREATE TABLE {threads} (
            number bigint GENERATED ALWAYS AS IDENTITY,
            head bigint NOT NULL,
            base bigint NOT NULL,
            fence bigint NOT NULL,
            lease_until bigint,
            wake_at bigint,
            mail bigint NOT NULL DEFAULT 0,
            created_at bigint NOT NULL,
            updated_at bigint NOT NULL,
            id text COLLATE "C" PRIMARY KEY,
            graph text NOT NULL,
            status text NOT NULL,
            metadata text NOT NULL
        ) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.02);
        CREATE INDEX ON {threads} (status, id);
        CREATE INDEX ON {threads} (wake_at) WHERE wake_at IS NOT NULL;
        CREATE TABLE {log} (
            thread bigint, sequence bigint, fence bigint NOT NULL, snapshot boolean NOT NULL, body bytea NOT NULL,
            PRIMARY KEY (thread, sequence)
        );
        CREATE TABLE {inbox} (
            id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, thread bigint NOT NULL, key text, body bytea,
            UNIQUE (thread, key)
        );
        CREATE INDEX ON {inbox} (thread) WHERE body IS NOT NULL;
        CREATE TABLE {keyed} (space text COLLATE "C", key text COLLATE "C", value bytea NOT NULL, PRIMARY KEY (space, key))"#
    )
}

impl Dialect for sqlx::Postgres {
    const NOW: &str = "(date_part('epoch', statement_timestamp()) * 1000)::int8";
    const FIND: &str = "strpos";
    const TEXTS: &str = "json_array_elements_text($2::text::json)";
    const SEQUENCE: &str = "l.sequence";
    const ORDER: &str = "l.sequence";
    const LAST_SEQUENCE: &str = "9223372036854775807";

    const ENTRY_KEY: (&str, &str) = ("thread, sequence", "$1, $2");

    fn entries(thread: &str, first: &str, last: &str) -> String {
        format!("l.thread = {thread} AND l.sequence BETWEEN {first} AND {last}")
    }

    fn for_each_text(columns: &str, source: &str) -> String {
        format!("SELECT found.* FROM {} w, LATERAL (SELECT {columns} FROM {source} OFFSET 0) found", Self::TEXTS)
    }

    fn is_transient(error: &dyn DatabaseError) -> bool {
        // Connection trouble, a server that has become a standby, a serialisation failure, a deadlock, too many
        // connections, a lock timeout, and the server stopping, starting or ending a session for one of its timeouts.
        let transient = ["08", "25006", "40001", "40003", "40P01", "53300", LOCK_TIMEOUT];
        let ended = ["25P03", "25P04", "57P01", "57P02", "57P03", "57P05"];
        error.code().is_some_and(|code| transient.iter().chain(&ended).any(|class| code.starts_with(class)))
    }

    fn gave_way(error: &dyn DatabaseError) -> bool {
        error.code().as_deref() == Some(LOCK_TIMEOUT)
    }

    async fn writer(pool: &PgPool) -> sqlx::Result<PgConnection> {
        Ok(pool.acquire().await?.detach())
    }

    async fn renewer(pool: &PgPool) -> sqlx::Result<PgConnection> {
        pool.connect_options().connect().await
    }

    async fn begin_step(pool: &PgPool) -> sqlx::Result<sqlx::PgTransaction<'static>> {
        pool.begin().await
    }

    async fn write(
        connection: &mut PgConnection,
        tables: &Tables,
        batch: &[Append],
        locks: Locks,
    ) -> sqlx::Result<Vec<bool>> {
        append::write(connection, tables, batch, locks).await
    }

    async fn warm(connection: &mut PgConnection, tables: &Tables) -> sqlx::Result<()> {
        append::warm(connection, tables).await
    }

    async fn forget_plans(connection: &mut PgConnection) -> sqlx::Result<()> {
        connection.clear_cached_statements().await
    }

    async fn renew(
        connection: &mut PgConnection,
        Tables { threads, .. }: &Tables,
        leases: &[(Name, Fence)],
        millis: i64,
    ) -> sqlx::Result<Vec<(i64, Option<i64>)>> {
        // Skipping locked rows rules out a deadlock with a batch of appends, which renews those rows itself.
        let mine =
            format!("FROM {threads} WHERE lease_until IS NOT NULL AND (id, fence) IN (SELECT * FROM unnest($2, $3))");
        let statement = format!(
            "WITH renewed AS (
                UPDATE {threads} SET lease_until = {} + $1 WHERE id IN (SELECT id {mine} FOR UPDATE SKIP LOCKED)
                RETURNING id)
             SELECT fence, CASE WHEN id IN (SELECT id FROM renewed) THEN mail END {mine}",
            Self::NOW
        );
        let (ids, fences): (Vec<_>, Vec<_>) = leases.iter().map(|(id, fence)| (id.as_str(), fence.0)).unzip();
        query_as(AssertSqlSafe(statement)).bind(millis).bind(ids).bind(fences).fetch_all(connection).await
    }
}
