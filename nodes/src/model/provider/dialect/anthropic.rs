//! Anthropic's Messages API.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Ending, ProviderModel, Question, Reader, arguments, items, text, without_blanks};
use crate::model::provider::turn::Turn;
use crate::text::text_of;
use crate::{Part, Reply, ToolCall, ToolResult};

/// The API wants a limit, and every model since Claude 4 allows this one.
const DEFAULT_MAX_TOKENS: u32 = 32_000;
const INPUT_TOKENS: [&str; 3] = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];

pub(super) fn body(model: &ProviderModel, question: &Question) -> Value {
    let messages = question.turns.iter().map(|turn| match turn {
        Turn::User(text) => json!({ "role": "user", "content": text }),
        Turn::Model(reply) => json!({ "role": "assistant", "content": blocks(reply) }),
        Turn::Results(results) => json!({ "role": "user", "content": Value::from_iter(results.iter().map(result)) }),
    });
    let tools = (question.request.tools.iter())
        .map(|tool| json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters }));
    let format = question.schema.as_ref().map(|it| json!({ "format": { "type": "json_schema", "schema": it.schema } }));
    json!({
        "system": question.system(),
        "messages": Value::from_iter(messages),
        "tools": Value::from_iter(tools),
        "output_config": format,
        "temperature": model.temperature,
        "max_tokens": model.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
    })
}

fn blocks(reply: &Reply) -> Value {
    // Some servers that imitate the API show their model a list as it is written.
    if let [Part::Text(text)] = &reply.parts[..] {
        return text.as_str().into();
    }
    let mut signature = None;
    let blocks = reply.parts.iter().filter_map(|part| match part {
        Part::Signature(next) => {
            signature = Some(next);
            None
        }
        Part::Reasoning(text) => Some(json!({ "type": "thinking", "thinking": text, "signature": signature.take()? })),
        Part::Text(text) => Some(json!({ "type": "text", "text": text })),
        Part::ToolCall(it) => Some(json!({ "type": "tool_use", "id": it.id, "name": it.name, "input": it.args })),
        Part::Opaque(block) => Some(block.clone()),
    });
    blocks.collect()
}

fn result(result: &ToolResult) -> Value {
    // An error with no content is refused.
    let content = Some(text_of(&result.content)).filter(|text| !(text.is_empty() && result.failed));
    without_blanks(json!({
        "type": "tool_result",
        "tool_use_id": result.call_id,
        "content": content.as_deref().unwrap_or("failed"),
        "is_error": result.failed.then_some(true),
    }))
}

#[derive(Default)]
pub(super) struct Blocks(BTreeMap<u64, Block>);

#[derive(Default)]
struct Block {
    start: Value,
    /// Its text, its reasoning or its arguments.
    written: String,
    signature: String,
}

impl Reader for Blocks {
    fn add(&mut self, event: &Value, ending: &mut Ending) -> String {
        let index = event["index"].as_u64().unwrap_or(0);
        match text(&event["type"]) {
            "message_start" => return self.add(&event["message"], ending),
            "content_block_start" => return self.start(index, &event["content_block"]),
            "content_block_delta" => return self.0.entry(index).or_default().add(&event["delta"]),
            "message_stop" => ending.closed = true,
            _ => {}
        }
        ending.stop(&event.get("delta").unwrap_or(event)["stop_reason"]);
        ending.count(&event["usage"], &INPUT_TOKENS, &["output_tokens"]);
        (0..).zip(items(&event["content"])).map(|(index, block)| self.start(index, block)).collect()
    }

    fn into_parts(self: Box<Self>) -> Vec<Part> {
        let parts = |Block { start, written, signature }| match start["type"].as_str() {
            Some("text") | None => vec![Part::Text(written)],
            Some("thinking") => vec![Part::Signature(signature), Part::Reasoning(written)],
            Some("tool_use") => {
                let args = start.get("input").filter(|_| written.is_empty()).cloned();
                let args = args.unwrap_or_else(|| arguments(&written));
                vec![Part::ToolCall(ToolCall {
                    id: text(&start["id"]).into(),
                    name: text(&start["name"]).into(),
                    args,
                })]
            }
            Some(_) => vec![Part::Opaque(start)],
        };
        self.0.into_values().flat_map(parts).collect()
    }
}

impl Blocks {
    fn start(&mut self, index: u64, start: &Value) -> String {
        let block = self.0.entry(index).or_default();
        block.start = start.clone();
        block.add(start)
    }
}

impl Block {
    fn add(&mut self, piece: &Value) -> String {
        self.written.extend(["text", "thinking", "partial_json"].map(|field| text(&piece[field])));
        if let Some(signature) = piece["signature"].as_str() {
            self.signature = signature.into();
        }
        text(&piece["text"]).into()
    }
}
