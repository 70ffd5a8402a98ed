//! Gemini's Interactions API, which genai writes and reads. It is never streamed.

use genai::chat::{self, ChatMessage, ChatOptions, ChatRequest, ChatResponse, ChatRole, ContentPart, MessageContent};
use serde_json::{Value, json};

use super::chat::Question;
use super::retry::Failure;
use super::turn::Turn;
use super::{ProviderModel, dialect};
use crate::text::text_of;
use crate::{Part, Reply, Response, ToolCall, ToolResult};

impl ProviderModel {
    pub(super) async fn interact(&self, question: &Question<'_>) -> Result<Response, Failure> {
        let options = self.options(question);
        let answered = self.client.exec_chat(self.target(self.api), encode(question), Some(&options)).await;
        self.decode(answered.map_err(|error| self.explain(error))?)
    }

    fn options(&self, question: &Question) -> ChatOptions {
        // genai would swap a tool with a name such as `file_search` for Gemini's own.
        let tools = Value::from_iter(question.request.tools.iter().map(dialect::flat_function));
        let tools = dialect::without_blanks(json!({ "tools": tools }));
        let mut options = ChatOptions::default().with_capture_raw_body(true).with_extra_body(tools);
        (options.max_tokens, options.temperature) = (self.max_tokens, self.temperature);
        options.response_format =
            question.schema.as_ref().map(|it| chat::JsonSpec::new("reply", it.schema.clone()).into());
        options
    }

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

fn encode(question: &Question) -> ChatRequest {
    let result = |it: &ToolResult| {
        let text = if it.failed { json!({ "error": it.content }).to_string() } else { text_of(&it.content) };
        chat::ToolResponse::new(&it.call_id, text).with_fn_name(&it.name).into()
    };
    let messages = question.turns.iter().map(|turn| {
        let (role, parts) = match turn {
            Turn::User(text) => (ChatRole::User, vec![ContentPart::from_text(text)]),
            Turn::Model(reply) => (ChatRole::Assistant, reply.parts.iter().cloned().map(encode_part).collect()),
            Turn::Results(results) => (ChatRole::Tool, results.iter().map(result).collect()),
        };
        ChatMessage::new(role, MessageContent::from_parts(parts))
    });
    // Each request has the whole conversation, so Google need keep none.
    let mut chat = ChatRequest::new(messages.collect()).with_store(false);
    chat.system = question.system().map(Into::into);
    chat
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
