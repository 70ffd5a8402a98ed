//! One call of a chat model, streamed or not.

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use genai::adapter::AdapterKind;
use serde_json::Value;
use throughline::Result;

use super::dialect::{Draft, Flaw, Post};
use super::retry::Failure;
use super::turn::{self, Turn};
use super::{ProviderError, ProviderModel, schema};
use crate::conversation::{BYTES_IN_A_TOKEN, size};
use crate::{Model, Request, Response, Tokens, ToolCall};

/// A request, ready to be put in a dialect.
pub(super) struct Question<'a> {
    pub(super) request: &'a Request,
    pub(super) turns: Vec<Turn>,
    pub(super) schema: Option<schema::Native>,
    pub(super) streamed: bool,
}

/// What a server sent, whichever was asked for.
pub(super) enum Answer<'a> {
    Whole(Value),
    Events(BoxStream<'a, Result<String, Failure>>),
}

#[async_trait]
impl Model for ProviderModel {
    async fn complete(&self, request: &Request) -> Result<Response> {
        self.require_key()?;
        let mut question = Question {
            request,
            turns: turn::turns(&request.messages, &self.name),
            schema: request.schema.as_ref().and_then(|schema| schema::native(schema, self)),
            streamed: match self.api {
                // A long reply outlasts what Anthropic allows a plain call, so its own clients insist on a stream.
                AdapterKind::Anthropic => true,
                AdapterKind::GeminiIx => false,
                _ => request.tokens.are_wanted(),
            },
        };
        loop {
            match self.retrying(|| self.attempt(&question)).await {
                Ok(mut response) => {
                    response.reply.model = Some(self.name.clone());
                    return Ok(with_usage(response, request));
                }
                Err(error) if question.do_without(&error) => {
                    tracing::warn!(%error, model = self.name, "asking again without what the server refused");
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl Question<'_> {
    pub(super) fn system(&self) -> Option<&str> {
        Some(self.request.system.as_str()).filter(|system| !system.is_empty())
    }

    /// Gives up streaming or the native schema, if the server may have refused it. A refused request costs nothing.
    fn do_without(&mut self, error: &ProviderError) -> bool {
        let ProviderError::Status { status: 400 | 422 | 501, detail, .. } = error else { return false };
        let names_streams =
            detail.split(|c: char| !c.is_alphabetic()).any(|it| it.to_lowercase().starts_with("stream"));
        // Gemini does not say when it is the schema that it refuses.
        (names_streams && std::mem::take(&mut self.streamed)) || self.schema.take().is_some()
    }
}

impl ProviderModel {
    async fn attempt(&self, question: &Question<'_>) -> Result<Response, Failure> {
        let Some(post) = Post::of(self, question) else { return self.patiently(self.interact(question)).await? };
        let (tokens, mut draft) = (&question.request.tokens, Draft::new(self.api, question));
        match self.patiently(self.post(post)).await?? {
            Answer::Whole(body) => draft.add(&body).and_then(|_| draft.finish()).map_err(|flaw| match flaw {
                Flaw::Abandoned(cause) => self.interrupted(&cause),
                Flaw::Empty | Flaw::Reported(_) => self.unreadable(&body.to_string()),
            }),
            Answer::Events(events) => {
                let followed = self.follow(events, draft, tokens).await;
                if followed.is_err() {
                    tokens.retract().await;
                }
                followed
            }
        }
    }

    async fn follow(
        &self,
        mut events: BoxStream<'_, Result<String, Failure>>,
        mut draft: Draft,
        tokens: &Tokens,
    ) -> Result<Response, Failure> {
        let explain = |flaw| match flaw {
            Flaw::Abandoned(cause) | Flaw::Reported(cause) => self.interrupted(&cause),
            Flaw::Empty => self.interrupted("the stream held no reply"),
        };
        while !draft.is_closed() {
            match self.patiently(events.next()).await?.transpose()?.as_deref().map(str::trim) {
                None if draft.has_stopped() => break,
                None => return Err(self.interrupted("the stream ended early")),
                Some("[DONE]") => break,
                Some(data) => {
                    let event = serde_json::from_str(data).map_err(|_| self.interrupted("an event was not JSON"))?;
                    tokens.send(&draft.add(&event).map_err(explain)?).await;
                }
            }
        }
        tokens.send(&draft.flush()).await;
        let has_stopped = draft.has_stopped();
        let response = draft.finish().map_err(explain)?;
        // Simple servers end a stream without giving a reason. Then only its arguments show that a call is whole.
        let is_whole = |call: &ToolCall| call.args.as_object().is_some_and(|args| !args.is_empty());
        if !has_stopped && !response.reply.tool_calls().all(is_whole) {
            return Err(self.interrupted("the stream ended in a tool call"));
        }
        Ok(response)
    }
}

/// Estimates each count that the server left out, since a budget that is told of no tokens would never run out.
fn with_usage(mut response: Response, request: &Request) -> Response {
    let estimate = |bytes: usize| bytes.div_ceil(BYTES_IN_A_TOKEN) as u64;
    if response.usage.input_tokens == 0 {
        response.usage.input_tokens = estimate(size(request));
    }
    if response.usage.output_tokens == 0 && !response.reply.parts.is_empty() {
        response.usage.output_tokens = estimate(size(&response.reply.parts));
    }
    response
}
