//! A database, a ledger of effects outside the engine, and the processes that act on both.

use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;

use serde::{Deserialize, Serialize};
use throughline::checkpoint::{Postgres, Sqlite};
use throughline::prelude::*;
use tokio::process::{Child, Command};

use crate::common::{Database, eventually};

#[derive(State, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Work {
    #[state(append)]
    pub(crate) done: Vec<String>,
    #[state(add)]
    pub(crate) round: u32,
}

pub(crate) struct Stage {
    pub(crate) database: Database,
    pub(crate) actor: Actor,
    _folder: tempfile::TempDir,
}

/// What each process knows.
#[derive(Clone)]
pub(crate) struct Actor {
    pub(crate) location: String,
    ledger: PathBuf,
}

impl Stage {
    pub(crate) fn new(database: Database) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let actor = Actor { location: database.location(), ledger: folder.path().join("ledger") };
        Self { database, actor, _folder: folder }
    }

    pub(crate) fn spawn(&self, role: &str) -> Child {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .env("CRASH_ROLE", role)
            .env("CRASH_DATABASE", &self.actor.location)
            .env("CRASH_LEDGER", &self.actor.ledger);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap()
    }
}

/// Waits for a process, and returns what it complained of if it failed.
pub(crate) async fn complaint(child: Child) -> Option<String> {
    let output = child.wait_with_output().await.unwrap();
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into())
}

impl Actor {
    pub(crate) fn from_env() -> Self {
        let location = std::env::var("CRASH_DATABASE").expect("CRASH_DATABASE names the database");
        Self { location, ledger: std::env::var_os("CRASH_LEDGER").unwrap_or_default().into() }
    }

    /// One write to a file in append mode, which a kill cannot cut in two or undo.
    pub(crate) fn note(&self, line: impl std::fmt::Display) {
        let mut ledger = std::fs::File::options().create(true).append(true).open(&self.ledger).unwrap();
        ledger.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub(crate) fn ledger(&self) -> Vec<String> {
        std::fs::read_to_string(&self.ledger).unwrap_or_default().lines().map(Into::into).collect()
    }

    pub(crate) fn has_noted(&self, line: &str) -> bool {
        self.ledger().iter().any(|noted| noted == line)
    }

    pub(crate) async fn wait_for(&self, line: &str) {
        eventually(async || self.has_noted(line)).await;
    }

    pub(crate) async fn store(&self) -> Result<Store> {
        Ok(match self.location.starts_with("postgres") {
            true => Store::Postgres(Postgres::connect(&self.location).await?),
            false => Store::Sqlite(Sqlite::open(&self.location).await?),
        })
    }
}

#[derive(Clone)]
pub(crate) enum Store {
    Sqlite(Sqlite),
    Postgres(Postgres),
}

macro_rules! on_either {
    ($either:expr, $store:ident => $body:expr) => {
        match $either {
            Store::Sqlite($store) => $body,
            Store::Postgres($store) => $body,
        }
    };
}

impl Store {
    pub(crate) fn storage(&self) -> Storage {
        on_either!(self, store => store.clone().into())
    }

    /// Adds a row to the application's table `booked`, in a SQL step.
    pub(crate) async fn book(&self, ctx: &Ctx, label: &str) -> Result<()> {
        let label = label.to_owned();
        on_either!(self, store => store.step(ctx, "book", async move |mut tx| {
            sqlx::query("INSERT INTO booked VALUES ($1)").bind(label).execute(&mut *tx).await?;
            Ok(())
        }).await)
    }

    pub(crate) async fn booked(&self) -> Vec<String> {
        on_either!(self, store => sqlx::query_scalar("SELECT label FROM booked").fetch_all(store.pool()).await.unwrap())
    }
}
