//! The harness: a database of its own, and the binary run against it.

use std::process::{Child, Command, Output, Stdio};

use assistant::{Clock, Store};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;
use sqlx::{AssertSqlSafe, Connection, PgConnection, SqliteConnection};
use tempfile::TempDir;
use throughline::Usage;

/// A Wednesday, four days before the clocks go forward.
pub(crate) const NOW: &str = "2027-03-10T09:30:00-05:00";
const ZONE: &str = "America/New_York";

/// The sample's meeting with John, as the assistant names it.
pub(crate) const JOHN: &str = "\"Meeting with John\" on Thursday 11 March 2027, 10:00 AM to 11:00 AM";

pub(crate) fn clock() -> Clock {
    Clock::new(NOW.parse().ok(), TimeZone::get(ZONE).unwrap())
}

pub(crate) struct App {
    pub(crate) db: String,
    /// Arguments for every run.
    pub(crate) args: Vec<String>,
    pub(crate) dir: TempDir,
}

/// What `--json` prints.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Printed {
    pub(crate) status: String,
    pub(crate) reply: String,
    pub(crate) pause: Option<String>,
    pub(crate) path: Vec<String>,
    pub(crate) usage: Usage,
}

impl App {
    pub(crate) fn on_sqlite() -> Self {
        let dir = TempDir::new().unwrap();
        Self { db: dir.path().join("assistant.db").to_str().unwrap().into(), args: Vec::new(), dir }
    }

    pub(crate) async fn on_postgres() -> Self {
        let server = std::env::var("THROUGHLINE_TEST_POSTGRES").expect("THROUGHLINE_TEST_POSTGRES is not set");
        let mut app = Self { db: server, ..Self::on_sqlite() };
        let unique = app.dir.path().file_name().unwrap().to_str().unwrap().to_lowercase().replace('.', "");
        let name = format!("assistant_{}_{unique}", Timestamp::now().as_second());
        app.sql(&format!("CREATE DATABASE {name}")).await;
        app.db = format!("{}{}dbname={name}", app.db, if app.db.contains('?') { '&' } else { '?' });
        app
    }

    pub(crate) fn with_demo(self) -> Self {
        self.run(&["demo"]);
        self
    }

    pub(crate) async fn store(&self) -> Store {
        Store::open(&self.db, clock()).await.unwrap()
    }

    /// The environment is emptied, so that no key of the developer's can choose a real provider.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_assistant"));
        command.env_clear().env("TZ", ZONE).current_dir(&self.dir);
        command.args(["--db", &self.db]).args(&self.args).args(args);
        if !args.contains(&"--now") {
            command.arg(format!("--now={NOW}"));
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn start(&self, message: &str) -> Child {
        self.command(&["--json", message]).spawn().unwrap()
    }

    pub(crate) fn run(&self, args: &[&str]) -> Printed {
        printed(&self.command(args).arg("--json").output().unwrap())
    }

    pub(crate) fn say(&self, message: &str) -> Printed {
        self.run(&[message])
    }

    pub(crate) fn fail(&self, args: &[&str]) -> String {
        failure(&self.command(args).output().unwrap())
    }

    /// Runs a statement behind the assistant's back, and returns its one column of text.
    pub(crate) async fn sql(&self, statement: &str) -> Vec<String> {
        let statement = AssertSqlSafe(statement.to_owned());
        let rows = if self.db.starts_with("postgres") {
            sqlx::query_scalar(statement).fetch_all(&mut PgConnection::connect(&self.db).await.unwrap()).await
        } else {
            let mut connection = SqliteConnection::connect(&self.db).await.unwrap();
            let rows = sqlx::query_scalar(statement).fetch_all(&mut connection).await;
            connection.close().await.unwrap();
            rows
        };
        rows.unwrap()
    }

    pub(crate) async fn has_event(&self, title: &str) -> bool {
        self.sql("SELECT title FROM assistant_events").await.iter().any(|stored| stored == title)
    }

    /// How many times a tool has changed something.
    pub(crate) async fn writes(&self) -> usize {
        self.sql("SELECT step_key FROM assistant_writes").await.len()
    }
}

pub(crate) fn printed(output: &Output) -> Printed {
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The error of a run that must fail cleanly, with nothing on standard output.
pub(crate) fn failure(output: &Output) -> String {
    assert!(matches!(output.status.code(), Some(1 | 2)) && output.stdout.is_empty(), "{output:?}");
    String::from_utf8(output.stderr.clone()).unwrap()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}

/// The path of a turn that needs no approval.
pub(crate) fn through(executor: &str) -> [&str; 4] {
    ["plan_actions", "route_execution", executor, "synthesize_response"]
}
