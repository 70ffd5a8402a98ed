//! A conversation in the terminal.

use std::io::IsTerminal;
use std::process::ExitCode;

use assistant::Assistant;
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};
use throughline::Result;

use crate::cli::Cli;
use crate::{complain, show};

/// A failed turn does not end the conversation. With piped input, it does fail the exit code.
pub(crate) async fn run(cli: &Cli, assistant: &Assistant) -> Result<ExitCode> {
    let interactive = std::io::stdin().is_terminal();
    let mut editor = DefaultEditor::with_config(Config::builder().auto_add_history(true).build())?;
    if interactive {
        eprintln!("Ask about your calendar, tasks or mail. Type \"help\" for examples, or \"exit\" to leave.");
    }
    let mut shown = if interactive { remind(cli, assistant).await? } else { None };
    let mut failed = false;
    loop {
        let prompt = if interactive { "> " } else { "" };
        let line = match tokio::task::block_in_place(|| editor.readline(prompt)) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(error.into()),
        };
        match line.trim() {
            "" => {}
            "exit" | "quit" => break,
            // A yes is for the question on this screen, whatever another process has asked since.
            message => match assistant.turn(message, shown.take().as_deref()).await {
                Ok(turn) => {
                    shown = turn.pause.clone();
                    show(cli, turn)?;
                }
                Err(error) => {
                    complain(&error);
                    failed = true;
                    shown = if interactive { remind(cli, assistant).await.unwrap_or_default() } else { None };
                }
            },
        }
    }
    Ok(if failed && !interactive { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Shows the question that is waiting, if there is one, and returns its pause's id.
async fn remind(cli: &Cli, assistant: &Assistant) -> Result<Option<String>> {
    let Some(question) = assistant.waiting().await? else { return Ok(None) };
    let id = question.pause.clone();
    show(cli, question).map(|()| id)
}
