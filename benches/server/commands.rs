//! The `throughline` command, from its start to its exit.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use throughline::Result;

use crate::process::scratch;
use crate::seed::{self, CROWDS, THREADS};
use crate::table::Table;

/// `$T` stands for the thread.
const OF_A_THREAD: &[&str] = &["show $T", "show $T --json", "history $T", "history $T --all", "usage $T", "export $T"];
const OF_A_CROWD: &[&str] =
    &["threads", "threads --all", "threads --count", "threads --meta team:=7", "graph jobs", "pending", "usage"];

/// A team has one thread in a hundred.
const OF_A_TEAM: [&str; 4] = [
    "export --meta team:=7",
    "import team.jsonl --create --db new.db",
    "prune --meta team:=7 --keep-last 1",
    "prune --meta team:=7 --delete-ended 0s",
];

struct Shell<'a> {
    binary: &'a Path,
    database: PathBuf,
    scratch: TempDir,
}

impl<'a> Shell<'a> {
    fn on_a_copy(binary: &'a Path, folder: &Path, database: &str) -> Result<Self> {
        let scratch = scratch()?;
        Ok(Self { binary, database: seed::copy(folder, database, scratch.path())?, scratch })
    }

    fn output(&self, line: &str) -> Result<Vec<u8>> {
        let mut command = Command::new(std::path::absolute(self.binary)?);
        let done =
            command.args(line.split(' ')).env("THROUGHLINE_DB", &self.database).current_dir(&self.scratch).output()?;
        match done.status.success() {
            true => Ok(done.stdout),
            false => Err(format!("{line}: {}", String::from_utf8_lossy(&done.stderr)).into()),
        }
    }

    fn json(&self, line: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&self.output(&format!("{line} --json"))?)?)
    }

    async fn run(&self, line: &str) -> Result<()> {
        self.output(line).map(drop)
    }
}

async fn threads(folder: &Path, binary: &Path, mut table: Table<'_>) -> Result<()> {
    let shell = Shell::on_a_copy(binary, folder, "threads")?;
    for (thread, ..) in THREADS {
        table.start_column(thread);
        for line in OF_A_THREAD {
            table.time(line, async || shell.run(&line.replace("$T", thread)).await).await?;
        }
        let older = shell.json(&format!("history {thread} -n 2"))?["moments"][1]["id"].take();
        let diff = format!("diff {thread} {}", older.as_str().unwrap_or_default());
        table.time("diff $T CHECKPOINT", async || shell.run(&diff).await).await?;
        shell.run(&format!("export {thread} --output {thread}.jsonl")).await?;
        table.once("import", shell.run(&format!("import {thread}.jsonl --create --db {thread}.db"))).await?;
        table.once("prune $T --keep-last 1", shell.run(&format!("prune {thread} --keep-last 1"))).await?;
    }
    table.print("one thread");
    Ok(())
}

async fn crowds(folder: &Path, binary: &Path, mut table: Table<'_>) -> Result<()> {
    for size in CROWDS {
        table.start_column(size);
        let shell = Shell::on_a_copy(binary, folder, size)?;
        for line in OF_A_CROWD {
            table.time(line, async || shell.run(line).await).await?;
        }
        let pending = shell.json("pending -n 2")?;
        for (nth, verb) in ["approve", "reject --reason no"].into_iter().enumerate() {
            let [thread, id] = ["thread", "id"].map(|key| pending[nth][key].as_str().unwrap_or_default());
            table.once(verb, shell.run(&format!("{verb} {thread} {id}"))).await?;
        }
        shell.run("export --meta team:=7 --output team.jsonl").await?;
        for line in OF_A_TEAM {
            table.once(line, shell.run(line)).await?;
        }
    }
    table.print("by the number of threads");
    Ok(())
}

pub(crate) async fn time(folder: &Path, binary: &Path, filter: &str) -> Result<()> {
    threads(folder, binary, Table::new(filter)).await?;
    crowds(folder, binary, Table::new(filter)).await
}
