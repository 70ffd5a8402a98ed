//! The `triage` command. Each run of it is a new process, which finds all it needs in one SQLite file.
//!
//! Start reading at `workflow.rs`.

mod case;
mod cli;
mod desk;
mod dossier;
mod judgement;
mod record;
mod script;
mod state;
mod view;
mod workflow;

use std::io::{stderr, stdout};
use std::process::ExitCode;

use clap::Parser;
use throughline::{Decision, Result, State};

use crate::case::Case;
use crate::cli::{Cli, Command};
use crate::desk::Desk;
use crate::dossier::CaseStatus;
use crate::state::Triage;

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = run(Cli::parse()).await else { return ExitCode::SUCCESS };
    _ = view::print(stderr(), [format!("error: {error}")]);
    ExitCode::FAILURE
}

async fn run(cli: Cli) -> Result<()> {
    let desk = Desk::open(&cli.db, cli.model()?, cli.wait, cli.budget()).await?;
    let result = obey(&desk, cli.command).await;
    desk.close().await;
    result
}

async fn obey(desk: &Desk, command: Command) -> Result<()> {
    match command {
        Command::Add { case, title, text } => add(desk, &[Case { id: case, title, text }]).await,
        Command::Load { file } => add(desk, &file.map_or_else(Case::sample, |file| Case::read(&file))?).await,
        Command::List => {
            for case in Case::all(&desk.db).await? {
                view::print(stdout(), [view::row(&desk.dossier(case).await?)])?;
            }
            Ok(())
        }
        Command::Start { case } => report(desk, &case, desk.start(&case).await).await,
        Command::Execute { case } => report(desk, &case, desk.execute(&case).await).await,
        Command::Approve { gate, reason } => {
            let why = Triage::update().approval_reason(reason.unwrap_or_default());
            let decision = Decision::approve_with(gate.id, why).by(gate.by);
            report(desk, &gate.case, desk.decide(&gate.case, decision).await).await
        }
        Command::Reject { gate, reason } => {
            let decision = Decision::reject(gate.id, reason).by(gate.by);
            report(desk, &gate.case, desk.decide(&gate.case, decision).await).await
        }
        Command::Resume { case } => report(desk, &case, desk.resume(&case).await).await,
        Command::Show { case } => view::print(stdout(), view::case(&desk.find(&case).await?)),
        Command::Events { case } => view::print(stdout(), view::events(&desk.find(&case).await?)),
        Command::Usage { case } => view::print(stdout(), view::usage(&desk.find(&case).await?)),
    }
}

async fn add(desk: &Desk, cases: &[Case]) -> Result<()> {
    let added = Case::add_all(&desk.db, cases).await?;
    view::print(stdout(), [format!("Added {added} of {}.", cases.len())])
}

/// Shows where a case stands and what to do next, whether or not the command worked.
async fn report(desk: &Desk, case: &str, result: Result<()>) -> Result<()> {
    let dossier = desk.find(case).await?;
    view::print(stdout(), view::case(&dossier))?;
    result?;
    match dossier.status() {
        CaseStatus::GaveUp(event) => Err(format!("gave up: {}", event.detail).into()),
        _ => Ok(()),
    }
}
