//! Translation between our messages and genai's.

use std::collections::HashMap;

use genai::chat::{self, ChatMessage, ChatRequest, ChatResponse, ChatRole, ContentPart, MessageContent, StopReason};
use serde_json::{Value, json};

use super::Provider;
use crate::{Finish, Message, Part, Reply, Request, Response, ToolCall};

pub(super) fn encode(request: &Request, provider: Provider, author: &str) -> ChatRequest {
    let mut messages: Vec<ChatMessage> = Vec::new();
    let mut call_ids = HashMap::new();
    for (position, message) in request.messages.iter().enumerate() {
        let (role, parts) = match message {
            Message::User { content } | Message::Note { content } | Message::Summary { content, .. } => {
                (ChatRole::User, vec![ContentPart::from_text(content)])
            }
            Message::Assistant(reply) => (ChatRole::Assistant, encode_reply(reply, position, author, &mut call_ids)),
            Message::Tool(result) => {
                let id = call_ids.get(result.call_id.as_str()).unwrap_or(&result.call_id);
                let response = chat::ToolResponse::new(id, result.content.to_string()).with_fn_name(&result.name);
                (ChatRole::Tool, vec![response.into()])
            }
        };
        // Many chat templates insist that roles alternate. genai's Ollama adapter, though, keeps only a message's
        // last tool result, and joins texts with nothing between them.
        match messages.last_mut() {
            _ if parts.is_empty() => {}
            Some(last) if last.role == role && role != ChatRole::Assistant && provider != Provider::Ollama => {
                last.content.extend(parts);
            }
            _ => messages.push(ChatMessage::new(role, MessageContent::from_parts(parts))),
        }
    }

    let tools = request.tools.iter().map(|tool| {
        chat::Tool::new(tool.name.as_str()).with_description(&tool.description).with_schema(tool.parameters.clone())
    });
    let mut chat = ChatRequest::new(messages);
    chat.system = Some(request.system.clone()).filter(|system| !system.is_empty());
    chat.tools = Some(tools.collect::<Vec<_>>()).filter(|tools| !tools.is_empty());
    chat
}

/// Another model's reply loses its reasoning, whose signatures would be refused, and gets new call ids, since each
/// provider has its own rules for them.
fn encode_reply<'a>(
    reply: &'a Reply,
    position: usize,
    author: &str,
    call_ids: &mut HashMap<&'a str, String>,
) -> Vec<ContentPart> {
    let own = reply.model.as_deref() == Some(author);
    let encode = |(index, part): (usize, &'a Part)| match part {
        Part::Text(text) => (!text.is_empty()).then(|| ContentPart::from_text(text)),
        Part::ToolCall(call) => {
            let call_id = if own { call.id.clone() } else { format!("call_{position}_{index}") };
            call_ids.insert(&call.id, call_id.clone());
            let fn_arguments = if call.args.is_object() { call.args.clone() } else { json!({}) };
            Some(chat::ToolCall { call_id, fn_name: call.name.clone(), fn_arguments, thought_signatures: None }.into())
        }
        _ if !own => None,
        Part::Reasoning(text) => Some(ContentPart::ReasoningContent(text.clone())),
        Part::Signature(signature) => Some(ContentPart::ThoughtSignature(signature.clone())),
        Part::Opaque(data) => Some(ContentPart::from_custom(data.clone(), None)),
    };
    reply.parts.iter().enumerate().filter_map(encode).collect()
}

/// Fails with the body if it held no reply at all, as when a gateway reports an error with status 200.
pub(super) fn decode(response: ChatResponse) -> Result<Response, String> {
    let body = response.captured_raw_body.unwrap_or_default();
    if response.content.parts().is_empty() && response.stop_reason.is_none() {
        return Err(body.to_string());
    }
    let message = |field: &str| Some(body["choices"][0]["message"][field].as_str()?.to_owned());
    // Servers that write this field want it back beside their tool calls, and others refuse it.
    let reasoning = message("reasoning_content").map(Part::Reasoning);
    let parts = response.content.into_iter().filter_map(|part| match part {
        ContentPart::Text(text) => (!text.is_empty()).then_some(Part::Text(text)),
        ContentPart::ToolCall(call) => {
            Some(Part::ToolCall(ToolCall { id: call.call_id, name: call.fn_name, args: call.fn_arguments }))
        }
        ContentPart::ReasoningContent(text) => Some(Part::Reasoning(text)),
        ContentPart::ThoughtSignature(signature) => Some(Part::Signature(signature)),
        ContentPart::Custom(custom) => Some(Part::Opaque(custom.data)),
        ContentPart::Binary(_) | ContentPart::ToolResponse(_) => None,
    });
    let refusal = message("refusal").map(Part::Text);
    let reply = Reply::new(reasoning.into_iter().chain(parts).chain(refusal));
    let count = |tokens: Option<i32>| tokens.and_then(|tokens| tokens.try_into().ok()).unwrap_or(0);
    Ok(Response::from(reply)
        .with_finish(finish(response.stop_reason))
        .with_tokens(count(response.usage.prompt_tokens), count(response.usage.completion_tokens)))
}

/// Reads an OpenAI reply whose tool calls lack a field or hold broken JSON. genai refuses such a reply whole.
pub(super) fn salvage(error: &genai::Error) -> Option<Response> {
    let genai::Error::ChatResponseGeneration { response_body: body, .. } = error else { return None };
    // Chat completions first, then the Responses API.
    let first = |value: &Value, pointers: [&str; 2]| pointers.into_iter().find_map(|at| value.pointer(at)).cloned();
    let text = |value: &Value, pointers| Some(first(value, pointers)?.as_str()?.to_owned());
    let count = |pointers| first(body, pointers).and_then(|tokens| tokens.as_u64()).unwrap_or(0);

    let items = first(body, ["/choices/0/message/tool_calls", "/output"])?;
    let calls = items.as_array()?.iter().filter_map(|item| {
        let written = first(item, ["/function/arguments", "/arguments"]).unwrap_or_default();
        Some(ToolCall {
            id: text(item, ["/call_id", "/id"]).unwrap_or_default(),
            name: text(item, ["/function/name", "/name"])?,
            args: written.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(written),
        })
    });
    let reply = Some(Reply::calls(calls)).filter(|reply| !reply.parts.is_empty())?;
    let stop = text(body, ["/choices/0/finish_reason", "/status"]).map(StopReason::from);
    let input = count(["/usage/prompt_tokens", "/usage/input_tokens"]);
    let output = count(["/usage/completion_tokens", "/usage/output_tokens"]);
    Some(Response::from(reply).with_finish(finish(stop)).with_tokens(input, output))
}

fn finish(stop: Option<StopReason>) -> Finish {
    match stop {
        Some(StopReason::MaxTokens(_)) => Finish::Length,
        Some(StopReason::ContentFilter(_)) => Finish::Filtered,
        _ => Finish::Complete,
    }
}
