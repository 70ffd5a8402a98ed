//! Threads in a SQLite file.

mod append;
mod rows;

use std::path::Path;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use sqlx::error::DatabaseError;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, SqliteConnection, SqlitePool, query, query_as, query_scalar, raw_sql,
};
use throughline_core::storage::{Append, Fence};
use throughline_core::{Error, ErrorKind, Name};

use crate::SqlStore;
use crate::open::IfMissing;
use crate::sql::dialect::{Dialect, Locks, SCHEMA_VERSION, check_version};
use crate::sql::statements::Tables;
use crate::sql::work::RowWrites;

/// Keeps threads in a SQLite file, in WAL mode with `synchronous=FULL`. Processes on one machine can share it.
pub type Sqlite = SqlStore<sqlx::Sqlite>;

/// How long to wait for another process's write.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// The write-ahead log starts over after this many pages. Syncing a file that has grown takes twice as long as syncing
/// one that is overwritten, and each first connection starts with an empty log.
const WAL_PAGES: u32 = 128;

/// A log row's id is its thread's number times 2^32 plus its sequence. That keeps a thread's entries together and needs
/// no index, so a step dirties two pages. Threads are kept in the order of their ids, so a listing reads few.
const TABLES: &str = "
    CREATE TABLE throughline_schema (version INTEGER NOT NULL);
    CREATE TABLE throughline_threads (
        id TEXT PRIMARY KEY,
        number INTEGER NOT NULL UNIQUE CHECK (number < 2147483648),
        graph TEXT NOT NULL,
        head INTEGER NOT NULL CHECK (head < 4294967296),
        base INTEGER NOT NULL,
        fence INTEGER NOT NULL,
        lease_until INTEGER,
        status TEXT NOT NULL,
        wake_at INTEGER,
        mail INTEGER NOT NULL DEFAULT 0,
        created_at INTEGER NOT NULL,
        updated_at INTEGER NOT NULL,
        metadata TEXT NOT NULL DEFAULT '{}'
    ) WITHOUT ROWID;
    CREATE INDEX throughline_threads_status ON throughline_threads (status, id);
    CREATE INDEX throughline_threads_wake ON throughline_threads (wake_at) WHERE wake_at IS NOT NULL;
    CREATE TABLE throughline_log (id INTEGER PRIMARY KEY, fence INTEGER NOT NULL, snapshot INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE TABLE throughline_inbox (id INTEGER PRIMARY KEY AUTOINCREMENT, thread INTEGER NOT NULL, key TEXT, body BLOB);
    CREATE UNIQUE INDEX throughline_inbox_key ON throughline_inbox (thread, key);
    CREATE INDEX throughline_inbox_unread ON throughline_inbox (thread) WHERE body IS NOT NULL;
    CREATE TABLE throughline_keyed (space TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (space, key));";

impl Sqlite {
    /// Opens or creates the file at a path or a `sqlite:` URL.
    ///
    /// A database that holds only someone else's tables is refused, as a likely slip. To share one, use
    /// [`from_pool`](Self::from_pool).
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::reach(path.as_ref(), IfMissing::Create).await
    }

    pub(crate) async fn reach(path: &Path, missing: IfMissing) -> Result<Self, Error> {
        // A URL's options may hold a key.
        let name = format!("`{}`", path.to_string_lossy().split('?').next().unwrap_or_default());
        let options = match path.to_str() {
            Some("" | ":memory:") => return Err(Error::new(ErrorKind::InvalidInput, "a SQLite database needs a path")),
            Some(url) if url.starts_with("sqlite:") => url.parse().map_err(|cause| cannot_open(&name, cause))?,
            // It may hold a password, so it is not repeated.
            Some(url) if is_for_a_server(url) => {
                return Err(Error::new(ErrorKind::InvalidInput, "a database is a file's path or a `postgres://` URL"));
            }
            _ => SqliteConnectOptions::new().filename(path),
        };
        // SQLite takes a file of one byte for an empty database, and would write over it.
        if options.get_filename().metadata().is_ok_and(|file| file.len() == 1) {
            return Err(Error::new(ErrorKind::InvalidInput, format!("{name} is not a database")));
        }
        if missing == IfMissing::Refuse && matches!(options.get_filename().try_exists(), Ok(false)) {
            return Err(Error::new(ErrorKind::InvalidInput, format!("there is no database at {name}")));
        }
        let options = options
            .create_if_missing(missing == IfMissing::Create)
            .busy_timeout(BUSY_TIMEOUT)
            .synchronous(SqliteSynchronous::Full);
        let pool = SqlitePoolOptions::new().max_connections(4).test_before_acquire(false).connect_lazy_with(options);
        Self::prepare(pool, &name, Neighbours::Refused, missing).await.map(Self::owning_pool)
    }

    /// Adds Throughline's tables to the application's own database, and puts that in WAL mode.
    pub async fn from_pool(pool: SqlitePool) -> Result<Self, Error> {
        Self::prepare(pool, "the SQLite database", Neighbours::Welcome, IfMissing::Create).await
    }

    async fn prepare(pool: SqlitePool, name: &str, neighbours: Neighbours, missing: IfMissing) -> Result<Self, Error> {
        let failed = |cause| cannot_open(name, cause);
        let mut connection = pool.acquire().await.map_err(failed)?;
        // Nothing is written until the file is known to be ours, or free to use.
        let found = inspect(&mut connection).await.map_err(failed)?;
        match found {
            Contents::Ours(version) => check_version(version, name)?,
            _ if missing == IfMissing::Refuse => {
                return Err(Error::new(ErrorKind::InvalidInput, format!("{name} is not a Throughline database")));
            }
            Contents::Foreign if neighbours == Neighbours::Refused => {
                let message = format!("{name} is not a Throughline database; to share it, use `Sqlite::from_pool`");
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
            Contents::Foreign | Contents::Empty => {}
        }
        drop(connection);
        // SQLite does not wait for the lock that changing the mode takes.
        let retries = ConstantBuilder::new().with_delay(Duration::from_millis(10)).with_jitter().with_max_times(1_000);
        let busy = |error: &sqlx::Error| error.as_database_error().is_some_and(sqlx::Sqlite::is_transient);
        (|| query("PRAGMA journal_mode = WAL").execute(&pool)).retry(retries).when(busy).await.map_err(failed)?;
        let (mut writer, tables) = (pool.acquire().await.map_err(failed)?.detach(), Tables::new(""));
        if !matches!(found, Contents::Ours(_)) {
            create_tables(&mut writer).await.map_err(failed)?;
        }
        equip(&mut writer).await.map_err(failed)?;
        sqlx::Sqlite::warm(&mut writer, &tables).await.map_err(failed)?;
        let store = Self::new(pool, tables, writer, false);
        if missing == IfMissing::Create {
            store.warm_loads().await?;
        }
        Ok(store)
    }
}

#[derive(PartialEq)]
enum Neighbours {
    Welcome,
    Refused,
}

#[derive(Clone, Copy)]
enum Contents {
    Empty,
    Foreign,
    Ours(i64),
}

async fn inspect(connection: &mut SqliteConnection) -> sqlx::Result<Contents> {
    let names: Vec<String> = query_scalar("SELECT name FROM sqlite_schema").fetch_all(&mut *connection).await?;
    if !names.iter().any(|name| name == "throughline_schema") {
        return Ok(if names.is_empty() { Contents::Empty } else { Contents::Foreign });
    }
    query_scalar("SELECT coalesce(max(version), 0) FROM throughline_schema")
        .fetch_one(connection)
        .await
        .map(Contents::Ours)
}

async fn create_tables(connection: &mut SqliteConnection) -> sqlx::Result<()> {
    let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
    // Another process may have got here first.
    if !matches!(inspect(&mut transaction).await?, Contents::Ours(_)) {
        raw_sql(TABLES).execute(&mut *transaction).await?;
        query("INSERT INTO throughline_schema VALUES ($1)").bind(SCHEMA_VERSION).execute(&mut *transaction).await?;
    }
    transaction.commit().await
}

/// Makes a connection the one that writes.
async fn equip(connection: &mut SqliteConnection) -> sqlx::Result<()> {
    let (timeout, views) = (BUSY_TIMEOUT.as_millis(), append::views());
    let statements = format!(
        "PRAGMA synchronous = FULL; PRAGMA busy_timeout = {timeout}; PRAGMA temp_store = MEMORY;
         PRAGMA wal_autocheckpoint = {WAL_PAGES}; {views}; {}",
        rows::VIEW
    );
    raw_sql(AssertSqlSafe(statements)).execute(connection).await.map(drop)
}

/// A URL, a mistyped one, or libpq's `key=value` form. Taken for a path, it would put a password in a file's name.
fn is_for_a_server(location: &str) -> bool {
    let location = location.to_ascii_lowercase();
    ["://", "postgres:", "postgresql:", "password=", "dbname="].iter().any(|sign| location.contains(sign))
}

fn cannot_open(name: &str, cause: sqlx::Error) -> Error {
    Error::new(ErrorKind::Storage, format!("cannot open {name}")).caused_by(cause)
}

impl Dialect for sqlx::Sqlite {
    const NOW: &str = "CAST(round(unixepoch('subsec') * 1000) AS INTEGER)";
    const FIND: &str = "instr";
    const TEXTS: &str = "json_each($2)";
    const SEQUENCE: &str = "l.id % 4294967296";
    const ORDER: &str = "l.id";
    const LAST_SEQUENCE: &str = "4294967295";

    const ENTRY_KEY: (&str, &str) = ("id", "$1 * 4294967296 + $2");

    const QUEUED_ROWS: usize = 64;

    async fn write_rows(connection: &mut SqliteConnection, batch: &[RowWrites]) -> sqlx::Result<Vec<bool>> {
        rows::write(connection, batch).await
    }

    fn entries(thread: &str, first: &str, last: &str) -> String {
        format!("l.id BETWEEN {thread} * 4294967296 + {first} AND {thread} * 4294967296 + {last}")
    }

    fn for_each_text(columns: &str, source: &str) -> String {
        format!("SELECT {columns} FROM {} w CROSS JOIN {source}", Self::TEXTS)
    }

    fn is_transient(error: &dyn DatabaseError) -> bool {
        // The low byte of an extended code is its primary code: SQLITE_BUSY, SQLITE_LOCKED or SQLITE_PROTOCOL.
        error.code().and_then(|code| code.parse::<u32>().ok()).is_some_and(|code| matches!(code & 0xff, 5 | 6 | 15))
    }

    async fn writer(pool: &SqlitePool) -> sqlx::Result<SqliteConnection> {
        let mut connection = pool.acquire().await?.detach();
        equip(&mut connection).await.map(|()| connection)
    }

    async fn renewer(pool: &SqlitePool) -> sqlx::Result<SqliteConnection> {
        SqliteConnectOptions::clone(&pool.connect_options()).busy_timeout(BUSY_TIMEOUT).connect().await
    }

    async fn begin_step(pool: &SqlitePool) -> sqlx::Result<sqlx::SqliteTransaction<'static>> {
        // A transaction that read first could not wait for the write lock later.
        let mut transaction = pool.begin_with("BEGIN IMMEDIATE").await?;
        raw_sql(AssertSqlSafe(append::views())).execute(&mut *transaction).await?;
        Ok(transaction)
    }

    async fn write(
        connection: &mut SqliteConnection,
        tables: &Tables,
        batch: &[Append],
        _: Locks,
    ) -> sqlx::Result<Vec<bool>> {
        append::write(connection, tables, batch).await
    }

    async fn warm(connection: &mut SqliteConnection, tables: &Tables) -> sqlx::Result<()> {
        append::warm(connection, tables).await
    }

    async fn renew(
        connection: &mut SqliteConnection,
        _: &Tables,
        leases: &[(Name, Fence)],
        millis: i64,
    ) -> sqlx::Result<Vec<(i64, Option<i64>)>> {
        let statement = format!(
            "UPDATE throughline_threads SET lease_until = {} + $1
             WHERE lease_until IS NOT NULL AND (id, fence) IN (SELECT value ->> 0, value ->> 1 FROM json_each($2))
             RETURNING fence, mail",
            Self::NOW
        );
        let leases = serde_json::json!(leases).to_string();
        query_as(AssertSqlSafe(statement)).bind(millis).bind(leases).fetch_all(connection).await
    }
}
