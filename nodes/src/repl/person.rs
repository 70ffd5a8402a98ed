//! The person's side of a conversation.

use serde_json::Value;
use throughline::Result;

use super::Turn;

/// A front end for a [`Repl`](super::Repl): a terminal, a chat service, a test.
pub trait Person: Send {
    /// The next line, or `None` once the person has left.
    fn read(&mut self) -> impl Future<Output = Result<Option<String>>> + Send;

    /// Shows something. Its text can come from a model or a tool, so it must not be taken as markup.
    fn show(&mut self, output: Output<'_>) -> impl Future<Output = Result<()>> + Send;

    /// Completes when the person wants the turn under way stopped. It is asked for anew for each run.
    fn interruption(&mut self) -> impl Future<Output = ()> + Send + 'static {
        std::future::pending()
    }

    /// Whether someone reads each reply before writing the next line, which is not so for a script.
    fn is_present(&self) -> bool {
        true
    }
}

/// What a [`Person`] is shown.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Output<'a> {
    /// This member of a team starts to speak.
    Speaker(&'a str),
    /// A piece of a reply.
    Token(&'a str),
    /// The reply so far is void, and starts again.
    Retracted,
    /// A tool is being called.
    ToolCall {
        /// The tool.
        name: &'a str,
        /// Its arguments.
        arguments: &'a Value,
    },
    /// A whole text: a reply that was not streamed, a command's output or a notice.
    Text(&'a str),
    /// What the thread waits for. The next line answers it.
    Question(&'a str),
    /// A line has been dealt with. This has its usage, and all its text again.
    End(&'a Turn),
    /// A line has failed.
    Error(&'a str),
}

/// Nobody: says nothing, and sees nothing.
impl Person for () {
    async fn read(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    async fn show(&mut self, _: Output<'_>) -> Result<()> {
        Ok(())
    }
}
