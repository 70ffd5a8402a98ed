//! What a model answers.

use serde::{Deserialize, Serialize};
use throughline::Usage;

use super::Reply;

/// What a model answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Response {
    /// The message.
    pub reply: Reply,
    /// Why the model stopped.
    pub finish: Finish,
    /// What the call used.
    pub usage: Usage,
}

impl Response {
    /// Sets why the model stopped.
    #[must_use]
    pub fn with_finish(self, finish: Finish) -> Self {
        Self { finish, ..self }
    }

    /// Sets the tokens that the call read and wrote.
    #[must_use]
    pub fn with_tokens(mut self, input_tokens: u64, output_tokens: u64) -> Self {
        (self.usage.input_tokens, self.usage.output_tokens) = (input_tokens, output_tokens);
        self
    }

    /// The reply's text. One that was cut off or withheld is an error, so that it cannot pass for a whole one.
    pub fn text(&self) -> throughline::Result<String> {
        match self.finish {
            Finish::Complete => Ok(self.reply.content()),
            Finish::Length => Err("the model's reply was cut off by its length limit".into()),
            Finish::Filtered => Err("the provider withheld the model's reply".into()),
        }
    }
}

/// A complete reply that counts as one model call and no tokens.
impl From<Reply> for Response {
    fn from(reply: Reply) -> Self {
        Self { reply, finish: Finish::Complete, usage: Usage::model_call(0, 0) }
    }
}

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// It had said all it meant to, tool calls included.
    Complete,
    /// It reached its token limit, so the reply may stop in the middle of a tool call.
    Length,
    /// The provider withheld some or all of the reply.
    Filtered,
}
