//! The `assistant` command.

mod cli;
mod mcp;
mod output;
mod serve;

use std::process::ExitCode;

use assistant::{Assistant, Store};
use clap::Parser;
use throughline::Result;
use throughline::nodes::{Person, Terminal};

use crate::cli::{Cli, Command};
use crate::output::{JsonLines, complain, say, show};

#[tokio::main]
async fn main() -> ExitCode {
    match run(&Cli::parse()).await {
        Ok(code) => code,
        Err(error) => {
            complain(&error);
            ExitCode::FAILURE
        }
    }
}

async fn run(cli: &Cli) -> Result<ExitCode> {
    if let Some(Command::Eval(evaluation)) = &cli.command {
        return evaluation.run(cli.now, cli.json, |clock| cli.model(clock)).await;
    }
    let clock = cli.clock()?;
    let model = match cli.command {
        None | Some(Command::Serve { .. }) => Some(cli.model(&clock)?),
        Some(_) => None,
    };
    let store = Store::open(&cli.db, clock).await?;
    let mut servers = Vec::new();
    let work = async {
        if let Some(Command::Import { files }) = &cli.command {
            let imported = store.import(files).await?;
            imported.problems().iter().for_each(|problem| complain(problem));
            say(imported.to_string(), cli.json)?;
            return Ok(if imported.problems().is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        let Some(model) = model else {
            return say(store.load_demo().await?, cli.json).map(|()| ExitCode::SUCCESS);
        };
        let assistant = Assistant::new(&store, model, store.tools(), &cli.thread)?;
        cli.mcp.connect(assistant.tools(), &mut servers).await?;
        if let Some(Command::Serve { port }) = cli.command {
            return serve::serve(&assistant, store.storage(), port).await.map(|()| ExitCode::SUCCESS);
        }
        if cli.message.is_empty() {
            return converse(&assistant, cli.json).await;
        }
        show(&assistant.turn(&cli.message.join(" "), cli.pause.as_deref()).await?, cli.json).map(|()| ExitCode::SUCCESS)
    };
    let result = work.await;
    for server in servers {
        server.close().await;
    }
    store.close().await;
    result
}

async fn converse(assistant: &Assistant, as_json: bool) -> Result<ExitCode> {
    let mut terminal = Terminal::new()?;
    if terminal.is_present() {
        eprintln!(
            "Ask about your calendar, tasks or mail. Type \"help\" for examples, /help for commands, or \"exit\"."
        );
    }
    if as_json {
        assistant.repl().run(&mut JsonLines(terminal)).await
    } else {
        assistant.repl().run(&mut terminal).await
    }
}
