//! Gemini's `generateContent`. genai writes the request.

use serde_json::{Value, json};

use super::{Ending, Reader, items, text};
use crate::{Part, ToolCall};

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
            // genai knows an id of this form for one that Gemini did not give, and does not send it back.
            let id = call["id"].as_str().map_or_else(|| format!("call#{name}#{}", self.calls), Into::into);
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
