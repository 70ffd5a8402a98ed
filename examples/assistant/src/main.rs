//! The `assistant` command.

mod cli;
mod mcp;
mod repl;

use std::io::Write;
use std::process::ExitCode;

use assistant::{Assistant, Store, Turn};
use clap::Parser;
use serde_json::json;
use throughline::nodes::printable;
use throughline::{Result, Usage};

use crate::cli::{Cli, Command};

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
        Some(_) => None,
        None => Some(cli.model(&clock)?),
    };
    let store = Store::open(&cli.db, clock).await?;
    let mut servers = Vec::new();
    let work = async {
        if let Some(Command::Import { files }) = &cli.command {
            let imported = store.import(files).await?;
            imported.problems().iter().for_each(|problem| complain(problem));
            show(cli, Turn::saying(imported.to_string()))?;
            return Ok(if imported.problems().is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        let Some(model) = model else {
            return show(cli, Turn::saying(store.load_demo().await?)).map(|()| ExitCode::SUCCESS);
        };
        let assistant = Assistant::new(&store, model, store.tools(), &cli.thread)?;
        cli.mcp.connect(assistant.tools(), &mut servers).await?;
        if cli.message.is_empty() {
            return repl::run(cli, &assistant).await;
        }
        show(cli, assistant.turn(&cli.message.join(" "), cli.pause.as_deref()).await?).map(|()| ExitCode::SUCCESS)
    };
    let result = work.await;
    for server in servers {
        server.close().await;
    }
    store.close().await;
    result
}

/// Writing can fail, as when the reader of a pipe has gone, and `println!` would panic.
fn show(cli: &Cli, turn: Turn) -> Result<()> {
    let mut line = printable(&turn.reply);
    if cli.json {
        let status = if turn.pause.is_some() { "paused" } else { "done" };
        let Turn { pause, path, usage: Usage { model_calls, input_tokens, output_tokens, .. }, .. } = turn;
        let usage = json!({ "model_calls": model_calls, "input_tokens": input_tokens, "output_tokens": output_tokens });
        line = json!({ "status": status, "reply": line, "pause": pause, "path": path, "usage": usage }).to_string();
    }
    Ok(writeln!(std::io::stdout(), "{line}")?)
}

fn complain(error: &dyn std::fmt::Display) {
    eprintln!("error: {}", printable(&error.to_string()));
}
