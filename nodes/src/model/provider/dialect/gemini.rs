//! Gemini's `generateContent`.

use serde_json::{Value, json};

use super::{Ending, Post, ProviderModel, Question, Reader, items, text, without_blanks};
use crate::model::provider::turn::Turn;
use crate::text::text_of;
use crate::{Part, Reply, ToolCall, ToolResult};

/// Begins the id of a call that Gemini gave none, which is not sent back.
const MADE_UP: &str = "call#";
/// From Gemini 3, a reply's first call must be signed. This stands in for another model's signature.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub(super) fn post(model: &ProviderModel, question: &Question) -> Post {
    let must_sign = model.model.starts_with("gemini-") && !model.model.starts_with("gemini-2");
    let contents = question.turns.iter().map(|turn| match turn {
        Turn::User(text) => json!({ "role": "user", "parts": [{ "text": text }] }),
        Turn::Model(reply) => json!({ "role": "model", "parts": parts(reply, must_sign.then_some(UNSIGNED)) }),
        Turn::Results(results) => json!({ "role": "user", "parts": Value::from_iter(results.iter().map(result)) }),
    });
    let tools = &question.request.tools;
    let functions = (tools.iter())
        .map(|it| json!({ "name": it.name, "description": it.description, "parametersJsonSchema": it.parameters }));
    let body = json!({
        "systemInstruction": question.system().map(|text| json!({ "parts": [{ "text": text }] })),
        "contents": Value::from_iter(contents),
        "tools": (!tools.is_empty()).then(|| json!([{ "functionDeclarations": Value::from_iter(functions) }])),
        "generationConfig": without_blanks(json!({
            "responseMimeType": question.schema.as_ref().map(|_| "application/json"),
            "responseJsonSchema": question.schema.as_ref().map(|it| &it.schema),
            "temperature": model.temperature,
            "maxOutputTokens": model.max_tokens,
        })),
    });
    let method = if question.streamed { "streamGenerateContent" } else { "generateContent" };
    Post {
        path: format!("models/{}:{method}", model.model),
        query: question.streamed.then_some(("alt", "sse")),
        body: without_blanks(body),
    }
}

fn parts<'a>(reply: &'a Reply, mut stand_in: Option<&'a str>) -> Value {
    let mut signature = None;
    let parts = reply.parts.iter().filter_map(|part| match part {
        Part::Signature(next) => {
            signature = Some(next.as_str());
            None
        }
        Part::Text(text) => Some(json!({ "text": text, "thoughtSignature": signature.take() })),
        Part::ToolCall(ToolCall { id, name, args }) => {
            let call = without_blanks(json!({ "id": given(id), "name": name, "args": args }));
            Some(json!({ "functionCall": call, "thoughtSignature": signature.take().or(stand_in.take()) }))
        }
        Part::Reasoning(_) | Part::Opaque(_) => None,
    });
    parts.map(without_blanks).collect()
}

fn result(result: &ToolResult) -> Value {
    let outcome = if result.failed { "error" } else { "output" };
    let (id, response) = (given(&result.call_id), json!({ outcome: text_of(&result.content) }));
    json!({ "functionResponse": without_blanks(json!({ "id": id, "name": result.name, "response": response })) })
}

fn given(id: &str) -> Option<&str> {
    Some(id).filter(|id| !id.starts_with(MADE_UP))
}

#[derive(Default)]
pub(super) struct Candidate {
    parts: Vec<Part>,
    calls: usize,
}

impl Reader for Candidate {
    fn add(&mut self, event: &Value, ending: &mut Ending) -> String {
        let (candidate, usage) = (&event["candidates"][0], &event["usageMetadata"]);
        ending.stop(&candidate["finishReason"]);
        if event["promptFeedback"]["blockReason"].is_string() {
            ending.reason = Some("SAFETY".into());
        }
        ending.count(usage, &["promptTokenCount"], &["candidatesTokenCount", "thoughtsTokenCount"]);
        items(&candidate["content"]["parts"]).iter().map(|part| self.add_part(part)).collect()
    }

    fn into_parts(self: Box<Self>) -> Vec<Part> {
        self.parts
    }
}

impl Candidate {
    fn add_part<'a>(&mut self, part: &'a Value) -> &'a str {
        let signature = part["thoughtSignature"].as_str().map(|signature| Part::Signature(signature.into()));
        if let Some(call) = part.get("functionCall") {
            let name = text(&call["name"]).into();
            let id = call["id"].as_str().map_or_else(|| format!("{MADE_UP}{name}#{}", self.calls), Into::into);
            let args = call.get("args").cloned().unwrap_or_else(|| json!({}));
            self.parts.extend(signature.into_iter().chain([Part::ToolCall(ToolCall { id, name, args })]));
            self.calls += 1;
            return "";
        }
        let piece = if part["thought"] == true { "" } else { text(&part["text"]) };
        // A stream signs a text in its last piece, and a plain answer signs it whole.
        let is_signed = matches!(self.parts[..], [.., Part::Signature(_), Part::Text(_)]);
        let earlier = self.parts.pop_if(|last| matches!(last, Part::Text(_)) && !(is_signed && signature.is_some()));
        let so_far = if let Some(Part::Text(text)) = earlier { text } else { String::new() };
        self.parts.extend(signature.into_iter().chain([Part::Text(so_far + piece)]));
        piece
    }
}
