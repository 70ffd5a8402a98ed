//! The binary, on a database of its own that holds the sample.

use std::process::{Child, Command, Stdio};

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, Row};
use tempfile::TempDir;

pub(crate) struct App {
    pub(crate) dir: TempDir,
    pub(crate) env: Vec<(&'static str, String)>,
}

impl App {
    pub(crate) fn new() -> Self {
        let app = Self { dir: TempDir::new().unwrap(), env: vec![("USER", "ana".into())] };
        app.ok(&["load"]);
        app
    }

    pub(crate) fn spawn(&self, args: &[&str]) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_triage"));
        command.current_dir(&self.dir).env_clear().envs(self.env.clone()).args(args);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// The standard output of a command that succeeds.
    #[track_caller]
    pub(crate) fn ok(&self, args: &[&str]) -> String {
        let output = self.spawn(args).wait_with_output().unwrap();
        assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a command that must fail for this reason, and returns its standard output.
    #[track_caller]
    pub(crate) fn fails(&self, args: &[&str], why: &str) -> String {
        let output = self.spawn(args).wait_with_output().unwrap();
        assert!(!output.status.success(), "{args:?} succeeded");
        assert_has(&String::from_utf8(output.stderr).unwrap(), why);
        String::from_utf8(output.stdout).unwrap()
    }

    /// Takes C-1 to its second gate, and returns that gate's id.
    pub(crate) fn planned(&self) -> String {
        let priority = gate(&self.ok(&["start", "C-1"]));
        gate(&self.ok(&["approve", "C-1", &priority]))
    }

    pub(crate) fn status(&self) -> String {
        field(&self.ok(&["show", "C-1"]), "Status").into()
    }

    /// The kind of each of C-1's events.
    pub(crate) fn events(&self) -> Vec<String> {
        self.ok(&["events", "C-1"]).lines().map(|line| line.split_whitespace().nth(1).unwrap().into()).collect()
    }

    /// The first column of each row.
    pub(crate) async fn sql(&self, sql: &'static str) -> Vec<String> {
        let mut db = SqliteConnectOptions::new().filename(self.dir.path().join("triage.db")).connect().await.unwrap();
        let rows = sqlx::raw_sql(sql).fetch_all(&mut db).await.unwrap();
        db.close().await.unwrap();
        rows.iter().map(|row| row.get(0)).collect()
    }

    /// How many records and audit lines there are.
    pub(crate) async fn written(&self) -> (usize, usize) {
        (self.sql("SELECT case_id FROM records").await.len(), self.sql("SELECT line FROM audit").await.len())
    }
}

#[track_caller]
pub(crate) fn field<'a>(shown: &'a str, label: &str) -> &'a str {
    shown.lines().find_map(|line| line.strip_prefix(label)).unwrap_or_else(|| panic!("no {label} in {shown}")).trim()
}

/// The id that a person is told to approve.
#[track_caller]
pub(crate) fn gate(shown: &str) -> String {
    assert_has(field(shown, "Next"), "triage approve");
    field(shown, "Next").rsplit(' ').next().unwrap().into()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
