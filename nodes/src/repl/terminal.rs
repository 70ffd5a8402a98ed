//! The person at a terminal.

use std::io::{IsTerminal, Write, stderr, stdin, stdout};

use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};
use throughline::{Result, Usage};

use super::{Output, Person};
use crate::printable;

/// How much of a tool's arguments is shown as it is called. A question for approval is never shortened.
const ARGUMENT_CHARS: usize = 120;

/// Reads standard input, with line editing and history. Ctrl-C stops a turn, and Ctrl-D leaves.
///
/// Replies and questions go to standard output, and tool calls, usage and errors to standard error. Control characters
/// reach neither.
pub struct Terminal {
    editor: Option<DefaultEditor>,
    interactive: bool,
    /// Standard output's last line has not ended.
    mid_line: bool,
}

impl Terminal {
    /// Takes over standard input.
    pub fn new() -> Result<Self> {
        let editor = DefaultEditor::with_config(Config::builder().auto_add_history(true).build())?;
        Ok(Self { editor: Some(editor), interactive: stdin().is_terminal(), mid_line: false })
    }

    /// Writing can fail, as when the reader of a pipe has gone, and `println!` would panic.
    fn write(&mut self, text: &str) -> Result<()> {
        self.mid_line = !text.ends_with('\n');
        // A `\r\n` can fall across two tokens.
        stdout().write_all(printable(text.strip_suffix('\r').unwrap_or(text)).as_bytes())?;
        Ok(stdout().flush()?)
    }

    fn end_line(&mut self) -> Result<()> {
        if self.mid_line { self.write("\n") } else { Ok(()) }
    }

    fn aside(&mut self, text: &str) -> Result<()> {
        self.end_line()?;
        Ok(writeln!(stderr(), "{}", printable(text))?)
    }
}

impl Person for Terminal {
    async fn read(&mut self) -> Result<Option<String>> {
        let mut editor = self.editor.take().ok_or("an earlier read still holds the terminal")?;
        let prompt = if self.interactive { "> " } else { "" };
        let (line, editor) = tokio::task::spawn_blocking(move || (editor.readline(prompt), editor)).await?;
        self.editor = Some(editor);
        match line {
            Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
            Err(ReadlineError::Eof) => Ok(None),
            line => Ok(Some(line?)),
        }
    }

    async fn show(&mut self, output: Output<'_>) -> Result<()> {
        match output {
            Output::Token(text) => self.write(text),
            Output::Speaker(name) => self.end_line().and_then(|()| self.write(&format!("{name}: "))),
            Output::Text(text) | Output::Question(text) => {
                self.end_line().and_then(|()| self.write(&format!("{text}\n")))
            }
            Output::Retracted => self.aside("[That reply broke off. It starts again.]"),
            Output::ToolCall { name, arguments } => {
                let arguments = arguments.to_string();
                let more = arguments.chars().nth(ARGUMENT_CHARS).map_or("", |_| "…");
                self.aside(&format!("  {name} {arguments:.ARGUMENT_CHARS$}{more}"))
            }
            Output::End(turn) if turn.usage == Usage::default() => self.end_line(),
            Output::End(turn) => self.aside(&format!("  [{}]", turn.usage)),
            Output::Error(error) => self.aside(&format!("error: {error}")),
        }
    }

    /// For a script, Ctrl-C keeps its usual meaning.
    fn interruption(&mut self) -> impl Future<Output = ()> + Send + 'static {
        let interactive = self.interactive;
        async move {
            if !interactive || tokio::signal::ctrl_c().await.is_err() {
                std::future::pending().await
            }
        }
    }

    fn is_present(&self) -> bool {
        self.interactive
    }
}

impl std::fmt::Debug for Terminal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Terminal").field("interactive", &self.interactive).finish_non_exhaustive()
    }
}
