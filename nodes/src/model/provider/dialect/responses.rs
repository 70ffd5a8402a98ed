//! OpenAI's Responses API.

use serde_json::{Value, json};

use super::{Ending, ProviderModel, Question, Reader, arguments, flat_function, items, text, without_blanks};
use crate::model::provider::turn::Turn;
use crate::text::text_of;
use crate::{Part, Reply, ToolCall, ToolResult};

pub(super) fn body(model: &ProviderModel, question: &Question) -> Value {
    let input = question.turns.iter().flat_map(|turn| match turn {
        Turn::User(text) => vec![json!({ "role": "user", "content": text })],
        Turn::Model(reply) => said(reply),
        Turn::Results(results) => results.iter().map(result).collect(),
    });
    let tools = question.request.tools.iter().map(flat_function).map(|mut function| {
        function["strict"] = false.into();
        function
    });
    let text = question.schema.as_ref().map(
        |it| json!({ "format": { "type": "json_schema", "name": "reply", "strict": it.strict, "schema": it.schema } }),
    );
    json!({
        "instructions": question.system(),
        "input": Value::from_iter(input),
        "tools": Value::from_iter(tools),
        "text": text,
        "temperature": model.temperature,
        "max_output_tokens": model.max_tokens,
        "store": false,
    })
}

fn said(reply: &Reply) -> Vec<Value> {
    let mut phase = None;
    let items = reply.parts.iter().filter_map(|part| match part {
        Part::Opaque(next) => {
            phase = next.get("phase");
            None
        }
        Part::Text(text) => Some(without_blanks(
            json!({ "type": "message", "role": "assistant", "content": text, "phase": phase.take() }),
        )),
        Part::Signature(sealed) => Some(json!({ "type": "reasoning", "encrypted_content": sealed, "summary": [] })),
        Part::ToolCall(ToolCall { id, name, args }) => {
            Some(json!({ "type": "function_call", "call_id": id, "name": name, "arguments": args.to_string() }))
        }
        Part::Reasoning(_) => None,
    });
    items.collect()
}

fn result(result: &ToolResult) -> Value {
    json!({ "type": "function_call_output", "call_id": result.call_id, "output": text_of(&result.content) })
}

pub(super) struct Output {
    /// Whether the text is to be read as data, which commentary would be taken for.
    answer_only: bool,
    /// The items that a stream has finished, for a last event that does not repeat them.
    done: Vec<Value>,
    parts: Vec<Part>,
}

impl Output {
    pub(super) fn new(question: &Question) -> Self {
        Self { answer_only: question.request.schema.is_some(), done: Vec::new(), parts: Vec::new() }
    }
}

impl Reader for Output {
    fn add(&mut self, event: &Value, ending: &mut Ending) -> String {
        let response = match text(&event["type"]) {
            "response.output_text.delta" | "response.refusal.delta" => return text(&event["delta"]).into(),
            "response.completed" | "response.incomplete" | "response.failed" => &event["response"],
            "response.output_item.done" => {
                self.done.push(event["item"].clone());
                return String::new();
            }
            "" => event,
            _ => return String::new(),
        };
        ending.closed = true;
        let why = &response["incomplete_details"]["reason"];
        ending.stop(if why == "content_filter" { why } else { &response["status"] });
        ending.count(&response["usage"], &["input_tokens"], &["output_tokens"]);
        let output = response["output"].as_array().filter(|output| !output.is_empty()).unwrap_or(&self.done);
        let is_aside = |item: &Value| item["phase"].as_str().is_some_and(|phase| phase != "final_answer");
        self.parts = output.iter().filter(|item| !(self.answer_only && is_aside(item))).flat_map(parts).collect();
        String::new()
    }

    fn into_parts(self: Box<Self>) -> Vec<Part> {
        self.parts
    }
}

fn parts(item: &Value) -> Vec<Part> {
    match text(&item["type"]) {
        "message" => {
            let pieces = items(&item["content"]).iter().map(|it| text(it.get("refusal").unwrap_or(&it["text"])));
            let phase = item["phase"].as_str().map(|phase| Part::Opaque(json!({ "phase": phase })));
            phase.into_iter().chain([Part::Text(pieces.collect())]).collect()
        }
        "reasoning" => Vec::from_iter(item["encrypted_content"].as_str().map(|sealed| Part::Signature(sealed.into()))),
        "function_call" => {
            let (id, name) = (text(&item["call_id"]).into(), text(&item["name"]).into());
            vec![Part::ToolCall(ToolCall { id, name, args: arguments(text(&item["arguments"])) })]
        }
        _ => Vec::new(),
    }
}
