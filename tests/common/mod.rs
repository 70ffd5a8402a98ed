//! What several test binaries share. Each uses only a part of it.
#![allow(dead_code)]

pub(crate) mod probe;

use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use throughline::prelude::*;
use throughline::storage::Fence;

pub(crate) async fn eventually<F: Future<Output = bool>>(condition: impl Fn() -> F) {
    for _ in 0..10_000 {
        if condition().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(3)).await;
    }
    panic!("the condition never came true");
}

/// An empty database that can be opened many times, as separate processes would.
pub(crate) enum Database {
    Memory(Memory),
    Sqlite(tempfile::TempDir),
    Postgres(String),
}

impl Database {
    pub(crate) fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    pub(crate) async fn postgres() -> Self {
        let url = std::env::var("THROUGHLINE_TEST_POSTGRES").expect("scripts/test sets THROUGHLINE_TEST_POSTGRES");
        let name = format!("test_{}", Fence::random().0.unsigned_abs());
        let mut admin = PgConnection::connect(&url).await.unwrap();
        sqlx::query(AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&mut admin).await.unwrap();
        Self::Postgres(format!("{}/{name}", url.rsplit_once('/').unwrap().0))
    }

    pub(crate) fn location(&self) -> String {
        match self {
            Self::Memory(_) => ":memory:".into(),
            Self::Sqlite(folder) => folder.path().join("threads.db").display().to_string(),
            Self::Postgres(url) => url.clone(),
        }
    }

    pub(crate) async fn open(&self) -> Storage {
        match self {
            Self::Memory(memory) => memory.clone().into(),
            _ => checkpoint::open(self.location()).await.unwrap(),
        }
    }

    /// Reads one of Postgres's counters. A connection reports to them as it ends, so this waits until all have.
    pub(crate) async fn statistic(&self, sql: &'static str) -> i64 {
        let pool = sqlx::postgres::PgPoolOptions::new().max_connections(1).connect(&self.location()).await.unwrap();
        let number = async |sql: &'static str| sqlx::query_scalar::<_, i64>(sql).fetch_one(&pool).await.unwrap();
        let clients = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'";
        eventually(async || number(clients).await == 1).await;
        number(sql).await
    }

    /// Runs SQL behind the engine's back.
    pub(crate) async fn execute(&self, sql: &str) {
        let (location, sql) = (self.location(), AssertSqlSafe(sql));
        match self {
            Self::Postgres(_) => {
                _ = sqlx::raw_sql(sql).execute(&mut PgConnection::connect(&location).await.unwrap()).await.unwrap()
            }
            _ => {
                let mut connection =
                    sqlx::SqliteConnection::connect(&format!("sqlite:{location}?mode=rwc")).await.unwrap();
                sqlx::raw_sql(sql).execute(&mut connection).await.unwrap();
                connection.close().await.unwrap();
            }
        }
    }
}
