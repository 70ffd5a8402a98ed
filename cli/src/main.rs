//! The `throughline` command. It works on any Throughline database, without the code of its graphs.

mod cli;
mod database;
mod decide;
mod graph;
mod history;
mod new;
mod output;
mod pending;
mod prune;
mod selection;
mod show;
mod text;
mod threads;
mod transfer;
mod ui;
mod usage;

use std::io::ErrorKind::BrokenPipe;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use throughline::{Result, Storage};

use crate::cli::{Cli, Command, OnDatabase};
use crate::database::Access;
use crate::decide::{Answer, Approve, Reject};
use crate::output::Output;

#[tokio::main]
async fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(mistake) if mistake.use_stderr() => {
            output::note(&database::without_urls(mistake.to_string()));
            return ExitCode::from(2);
        }
        Err(help) => help.exit(),
    };
    match run(cli).await {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has all that it wanted, as with `| head`.
        Err(error) if error.downcast_ref::<std::io::Error>().is_some_and(|it| it.kind() == BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            output::complain(&*error);
            ExitCode::FAILURE
        }
    }
}

async fn run(Cli { db, json, command }: Cli) -> Result<()> {
    let out = if json { Output::Json } else { Output::Text };
    match command {
        Command::New(new) => new.run(out),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "throughline", &mut script);
            output::write(&String::from_utf8(script)?)
        }
        Command::OnDatabase(command) => {
            let db = db.ok_or("name a database with `--db PATH|URL` or THROUGHLINE_DB")?;
            let storage = database::open(&db, command.access()).await?;
            let outcome = command.run(&storage, out).await;
            storage.close().await;
            outcome
        }
    }
}

impl OnDatabase {
    fn access(&self) -> Access<'_> {
        match self {
            Self::Import(import) if import.create => Access::Create,
            Self::Approve(Approve { target })
            | Self::Reject(Reject { target, .. })
            | Self::Answer(Answer { target, .. }) => Access::Decide(&target.thread),
            Self::Import(_) | Self::Prune(_) | Self::Ui(_) => Access::Write,
            Self::Threads(_) | Self::Show(_) | Self::History(_) | Self::Diff(_) => Access::Read,
            Self::Graph(_) | Self::Pending(_) | Self::Usage(_) | Self::Export(_) => Access::Read,
        }
    }

    async fn run(self, storage: &Storage, out: Output) -> Result<()> {
        match self {
            Self::Threads(command) => command.run(storage, out).await,
            Self::Show(command) => command.run(storage, out).await,
            Self::History(command) => command.run(storage, out).await,
            Self::Diff(command) => command.run(storage, out).await,
            Self::Graph(command) => command.run(storage, out).await,
            Self::Pending(command) => command.run(storage, out).await,
            Self::Approve(command) => command.run(storage, out).await,
            Self::Reject(command) => command.run(storage, out).await,
            Self::Answer(command) => command.run(storage, out).await,
            Self::Usage(command) => command.run(storage, out).await,
            Self::Export(command) => command.run(storage, out).await,
            Self::Import(command) => command.run(storage, out).await,
            Self::Prune(command) => command.run(storage, out).await,
            Self::Ui(command) => command.run(storage, out).await,
        }
    }
}
