//! OpenAI's Responses API. genai writes most of the request.

use serde_json::{Value, json};

use super::{Ending, Question, Reader, arguments, items, text, without_blanks};
use crate::{Part, ToolCall};

/// genai would swap a tool named `web_search` for OpenAI's own, and send every schema as a strict one.
pub(in crate::model::provider) fn overrides(question: &Question) -> Value {
    let tools = question.request.tools.iter().map(|tool| {
        let mut function = json!(tool);
        (function["type"], function["strict"]) = ("function".into(), false.into());
        function
    });
    let text = question.schema.as_ref().map(
        |it| json!({ "format": { "type": "json_schema", "name": "reply", "strict": it.strict, "schema": it.schema } }),
    );
    without_blanks(json!({ "tools": Value::from_iter(tools), "text": text }))
}

#[derive(Default)]
pub(super) struct Output(Vec<Part>);

impl Reader for Output {
    fn add(&mut self, event: &Value, ending: &mut Ending) -> String {
        // The last event holds the whole reply.
        let response = match text(&event["type"]) {
            "response.output_text.delta" | "response.refusal.delta" => return text(&event["delta"]).into(),
            "response.completed" | "response.incomplete" | "response.failed" => &event["response"],
            "" => event,
            _ => return String::new(),
        };
        ending.closed = true;
        let why = &response["incomplete_details"]["reason"];
        ending.stop(if why == "content_filter" { why } else { &response["status"] });
        ending.count(&response["usage"], &["input_tokens"], &["output_tokens"]);
        self.0 = items(&response["output"]).iter().flat_map(parts).collect();
        String::new()
    }

    fn into_parts(self: Box<Self>) -> Vec<Part> {
        self.0
    }
}

fn parts(item: &Value) -> Vec<Part> {
    let said = |content: &Value| Part::Text(text(content.get("refusal").unwrap_or(&content["text"])).into());
    match text(&item["type"]) {
        "message" => items(&item["content"]).iter().map(said).collect(),
        "reasoning" => Vec::from_iter(item["encrypted_content"].as_str().map(|sealed| Part::Signature(sealed.into()))),
        "function_call" => {
            let (id, name) = (text(&item["call_id"]).into(), text(&item["name"]).into());
            vec![Part::ToolCall(ToolCall { id, name, args: arguments(text(&item["arguments"])) })]
        }
        _ => Vec::new(),
    }
}
