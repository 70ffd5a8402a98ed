//! Requests that genai makes: to Gemini, and to OpenAI's Responses API.
//!
//! The answers are read here, because genai's streams lose the order of parts, and take a broken one for a whole one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;

use futures_util::stream::{self, Stream, StreamExt};
use genai::adapter::AdapterKind;
use genai::chat::{self, ChatMessage, ChatOptions, ChatRequest, ChatResponse, ChatRole, ContentPart, MessageContent};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::chat::{Answer, Question};
use super::retry::Failure;
use super::turn::Turn;
use super::{Provider, ProviderModel, dialect};
use crate::text::text_of;
use crate::{Part, Reply, Response, ToolCall, ToolResult};

type Frames = Arc<Mutex<VecDeque<String>>>;

impl ProviderModel {
    pub(super) async fn ask_genai(&self, question: &Question<'_>) -> Result<Answer<'_>, Failure> {
        let (target, request) = (self.target(self.api), self.encode(question));
        let options = self.options(question).with_capture_raw_body(true);
        if question.streamed {
            let frames = Frames::default();
            let sink = frames.clone();
            let options = options.with_raw_frame_fn(move |_, frame| {
                sink.lock().extend((!frame.data.is_empty()).then(|| frame.data.to_owned()));
            });
            let opened = self.client.exec_chat_stream(target, request, Some(&options)).await;
            return Ok(Answer::Events(self.raw(opened.map_err(|error| self.explain(error))?.stream, frames).boxed()));
        }
        match self.client.exec_chat(target, request, Some(&options)).await {
            Ok(response) if self.api == AdapterKind::GeminiIx => self.decode(response).map(Answer::Read),
            Ok(response) => Ok(Answer::Whole(response.captured_raw_body.unwrap_or_default())),
            // genai refuses a reply whose last tool call was cut off, and one whose prompt was blocked.
            Err(genai::Error::ChatResponseGeneration { response_body, .. }) => Ok(Answer::Whole(*response_body)),
            Err(error) => Err(self.explain(error)),
        }
    }

    /// The events as the server sent them, which genai puts in `frames` while `driver` is polled.
    fn raw(&self, driver: chat::ChatStream, frames: Frames) -> impl Stream<Item = Result<String, Failure>> {
        let (mut driver, mut failure) = (driver.fuse(), None);
        stream::poll_fn(move |context| {
            let mut idle = None;
            loop {
                if let Some(frame) = frames.lock().pop_front() {
                    return Poll::Ready(Some(Ok(frame)));
                }
                if let Some(failure) = failure.take() {
                    return Poll::Ready(Some(Err(failure)));
                }
                if let Some(idle) = idle {
                    return idle;
                }
                match driver.poll_next_unpin(context) {
                    Poll::Ready(Some(Err(
                        error @ (genai::Error::WebStream { .. } | genai::Error::HttpError { .. }),
                    ))) => {
                        failure = Some(self.explain(error));
                    }
                    Poll::Ready(Some(_)) => {}
                    Poll::Ready(None) => idle = Some(Poll::Ready(None)),
                    Poll::Pending => idle = Some(Poll::Pending),
                }
            }
        })
    }

    fn options(&self, question: &Question) -> ChatOptions {
        let mut options = ChatOptions::default();
        (options.max_tokens, options.temperature) = (self.max_tokens, self.temperature);
        if self.provider == Provider::OpenAi {
            // With no effort set, genai takes one from the end of a name such as `gpt-5.1-codex-max`, and cuts it off.
            // It sends OpenAI no budget, so this changes nothing else.
            options.reasoning_effort = Some(chat::ReasoningEffort::Budget(0));
            return options.with_extra_body(dialect::responses::overrides(question));
        }
        options.response_format =
            question.schema.as_ref().map(|it| chat::JsonSpec::new("reply", it.schema.clone()).into());
        options
    }

    fn encode(&self, question: &Question) -> ChatRequest {
        let result = |result: &ToolResult| {
            // Gemini is told of a failure by this key.
            let text = match (result.failed, self.provider) {
                (true, Provider::Gemini) => json!({ "error": result.content }).to_string(),
                _ => text_of(&result.content),
            };
            chat::ToolResponse::new(&result.call_id, text).with_fn_name(&result.name).into()
        };
        let messages = question.turns.iter().map(|turn| {
            let (role, parts) = match turn {
                Turn::User(text) => (ChatRole::User, vec![ContentPart::from_text(text)]),
                Turn::Model(reply) => (ChatRole::Assistant, reply.parts.iter().cloned().map(encode_part).collect()),
                Turn::Results(results) => (ChatRole::Tool, results.iter().map(result).collect()),
            };
            ChatMessage::new(role, MessageContent::from_parts(parts))
        });
        let tools = question.request.tools.iter().map(|tool| {
            chat::Tool::new(tool.name.as_str()).with_description(&tool.description).with_schema(tool.parameters.clone())
        });
        let mut chat = ChatRequest::new(messages.collect());
        chat.system = Some(question.request.system.clone()).filter(|system| !system.is_empty());
        chat.tools = Some(tools.collect::<Vec<_>>()).filter(|tools| !tools.is_empty());
        chat
    }

    /// Gemini's Interactions API is never streamed, so genai's own reading of it will do.
    fn decode(&self, response: ChatResponse) -> Result<Response, Failure> {
        let Some(stop) = response.stop_reason else {
            return Err(self.unreadable(&response.captured_raw_body.unwrap_or(Value::Null).to_string()));
        };
        let finish = dialect::finish(stop.raw()).map_err(|cause| self.interrupted(&cause))?;
        let count = |tokens: Option<i32>| tokens.and_then(|tokens| tokens.try_into().ok()).unwrap_or(0);
        Ok(Response::from(Reply::new(response.content.into_iter().filter_map(decode_part)))
            .with_finish(finish)
            .with_tokens(count(response.usage.prompt_tokens), count(response.usage.completion_tokens)))
    }
}

fn encode_part(part: Part) -> ContentPart {
    match part {
        Part::Text(text) => ContentPart::Text(text),
        Part::ToolCall(ToolCall { id, name, args }) => {
            chat::ToolCall { call_id: id, fn_name: name, fn_arguments: args, thought_signatures: None }.into()
        }
        Part::Reasoning(text) => ContentPart::ReasoningContent(text),
        Part::Signature(signature) => ContentPart::ThoughtSignature(signature),
        Part::Opaque(data) => ContentPart::from_custom(data, None),
    }
}

fn decode_part(part: ContentPart) -> Option<Part> {
    match part {
        ContentPart::Text(text) => (!text.is_empty()).then_some(Part::Text(text)),
        ContentPart::ToolCall(call) => {
            Some(Part::ToolCall(ToolCall { id: call.call_id, name: call.fn_name, args: call.fn_arguments }))
        }
        ContentPart::ReasoningContent(text) => Some(Part::Reasoning(text)),
        ContentPart::ThoughtSignature(signature) => Some(Part::Signature(signature)),
        ContentPart::Custom(custom) => Some(Part::Opaque(custom.data)),
        ContentPart::Binary(_) | ContentPart::ToolResponse(_) => None,
    }
}
