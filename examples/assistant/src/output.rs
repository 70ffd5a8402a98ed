//! What the command prints.

use std::io::Write;

use serde_json::json;
use throughline::nodes::{Output, Person, Terminal, Turn, printable};
use throughline::{Result, Usage};

/// Writing can fail, as when the reader of a pipe has gone, and `println!` would panic.
pub(crate) fn show(turn: &Turn, as_json: bool) -> Result<()> {
    let mut line = printable(&turn.reply);
    if as_json {
        let status = if turn.pause.is_some() { "paused" } else { "done" };
        let Turn { pause, path, usage: Usage { model_calls, input_tokens, output_tokens, .. }, .. } = turn;
        let usage = json!({ "model_calls": model_calls, "input_tokens": input_tokens, "output_tokens": output_tokens });
        line = json!({ "status": status, "reply": line, "pause": pause, "path": path, "usage": usage }).to_string();
    }
    Ok(writeln!(std::io::stdout(), "{line}")?)
}

/// Shows a reply for which no node ran.
pub(crate) fn say(reply: String, as_json: bool) -> Result<()> {
    let mut turn = Turn::default();
    turn.reply = reply;
    show(&turn, as_json)
}

pub(crate) fn complain(error: &dyn std::fmt::Display) {
    eprintln!("error: {}", printable(&error.to_string()));
}

/// A terminal that prints one object for each turn, and errors as ever.
pub(crate) struct JsonLines(pub(crate) Terminal);

impl Person for JsonLines {
    async fn read(&mut self) -> Result<Option<String>> {
        self.0.read().await
    }

    async fn show(&mut self, output: Output<'_>) -> Result<()> {
        match output {
            Output::End(turn) => show(turn, true),
            Output::Error(_) => self.0.show(output).await,
            _ => Ok(()),
        }
    }

    fn interruption(&mut self) -> impl Future<Output = ()> + Send + 'static {
        self.0.interruption()
    }

    fn is_present(&self) -> bool {
        self.0.is_present()
    }
}
