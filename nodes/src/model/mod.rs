//! Language models, behind one trait.

mod message;
#[cfg(feature = "providers")]
mod provider;
mod scripted;

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use throughline::{Ctx, Result, Summable};

pub use message::{Message, Part, Reply, ToolCall, ToolResult};
#[cfg(feature = "providers")]
pub use provider::{Provider, ProviderError, ProviderModel};
pub use scripted::ScriptedModel;

const USAGE_EVENT: &str = "model_usage";

/// Anything that continues a conversation. Implement it with `#[async_trait]`.
#[async_trait]
pub trait Model: Send + Sync + 'static {
    /// Writes the next reply. An error's text is stored with the thread, so it must hold no secret.
    async fn complete(&self, request: &Request) -> Result<Response>;
}

#[async_trait]
impl<M: Model + ?Sized> Model for Arc<M> {
    async fn complete(&self, request: &Request) -> Result<Response> {
        (**self).complete(request).await
    }
}

/// Calls a model as the step `key`, so that a node which starts again gets the same reply and pays once.
///
/// Each call that is really made puts its cost on the run's stream, where [`Usage::in_event`] finds it.
pub async fn call_model(ctx: &Ctx, key: &str, model: &dyn Model, request: &Request) -> Result<Response> {
    ctx.step(key, |_| async {
        let response = model.complete(request).await?;
        ctx.emit(json!({ USAGE_EVENT: response.usage })).await;
        Ok(response)
    })
    .await
}

/// What a model is asked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    /// The system prompt.
    pub system: String,
    /// The conversation, oldest first.
    pub messages: Vec<Message>,
    /// The tools that the model may call.
    pub tools: Vec<ToolSpec>,
}

impl Request {
    /// A request that offers no tools.
    pub fn new(system: impl Into<String>, messages: impl IntoIterator<Item = Message>) -> Self {
        Self { system: system.into(), messages: messages.into_iter().collect(), tools: Vec::new() }
    }

    /// Offers tools.
    #[must_use]
    pub fn with_tools(mut self, tools: impl IntoIterator<Item = ToolSpec>) -> Self {
        self.tools.extend(tools);
        self
    }
}

/// A tool as a model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// The name to call.
    pub name: String,
    /// What the tool is for.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

/// What a model answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Response {
    /// The message.
    pub reply: Reply,
    /// Why the model stopped.
    pub finish: Finish,
    /// What the call cost.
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
    pub fn with_tokens(self, input_tokens: u64, output_tokens: u64) -> Self {
        Self { usage: Usage { input_tokens, output_tokens, ..self.usage }, ..self }
    }
}

/// A complete reply that counts as one model call and no tokens.
impl From<Reply> for Response {
    fn from(reply: Reply) -> Self {
        Self { reply, finish: Finish::Complete, usage: Usage { model_calls: 1, ..Usage::default() } }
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

/// The cost of model calls. A state can total it with `#[state(add)]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// How many times a model was called.
    pub model_calls: u64,
    /// Tokens sent, cached ones included.
    pub input_tokens: u64,
    /// Tokens written, reasoning included.
    pub output_tokens: u64,
}

impl Usage {
    /// The cost in a custom event, if [`call_model`] sent it.
    ///
    /// A total in the state misses what a node spent before it failed or was dropped. These events do not.
    pub fn in_event(custom: &Value) -> Option<Self> {
        Self::deserialize(custom.get(USAGE_EVENT)?).ok()
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.model_calls = self.model_calls.saturating_add(other.model_calls);
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

impl Summable for Usage {
    fn checked_sum(&self, other: &Self) -> Option<Self> {
        let mut sum = *self;
        sum += *other;
        Some(sum)
    }
}
