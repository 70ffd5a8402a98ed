//! One database, for the checkpoints and the assistant's own tables.

use std::path::PathBuf;
use std::time::Duration;

use throughline::checkpoint::{Postgres, Sqlite};
use throughline::nodes::Tool;
use throughline::{Result, Storage};

use crate::db::Db;
use crate::import::{self, Imported};
use crate::time::Clock;
use crate::tools::Desk;
use crate::{demo, schema};

/// How long a killed process keeps its thread. Short, because a person is waiting.
pub(crate) const LEASE: Duration = Duration::from_secs(3);

/// An open database.
#[derive(Clone)]
pub struct Store {
    pub(crate) storage: Storage,
    pub(crate) desk: Desk,
}

impl Store {
    /// Opens a SQLite file or a `postgres://` URL, and creates the tables that are missing.
    pub async fn open(location: &str, clock: Clock) -> Result<Self> {
        let scheme = location.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        // The checkpointer goes first: it refuses a file that is not ours before anything is written to it.
        let (db, storage): (_, Storage) = match scheme.as_deref() {
            Some("postgres" | "postgresql") => {
                let postgres = Postgres::connect(location).await?;
                (Db::Postgres(postgres.pool().clone()), postgres.into())
            }
            _ => {
                let sqlite = Sqlite::open(location).await?;
                (Db::Sqlite(sqlite.pool().clone()), sqlite.into())
            }
        };
        schema::create(&db).await.map_err(|error| format!("cannot create the assistant's tables: {error}"))?;
        Ok(Self { storage: storage.with_lease(LEASE), desk: Desk { db, clock } })
    }

    /// Where the conversations are kept.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The calendar, task and mail tools over this database.
    pub fn tools(&self) -> Vec<Tool> {
        self.desk.tools()
    }

    /// Loads the sample data in place of any earlier sample, and says what it loaded.
    pub async fn load_demo(&self) -> Result<String> {
        demo::load(&self.desk).await
    }

    /// Loads calendar and mail files, and folders of them, with a progress bar if standard error is a terminal.
    ///
    /// What cannot be read is listed in the result. Only the database makes it fail, and what was stored by then stays.
    /// It is safe to repeat, and to run in several processes at once.
    pub async fn import(&self, paths: &[PathBuf]) -> Result<Imported> {
        import::run(&self.desk, paths).await
    }

    /// Waits for the database to close, which leaves a SQLite database as one file.
    pub async fn close(self) {
        self.storage.close().await;
    }
}
