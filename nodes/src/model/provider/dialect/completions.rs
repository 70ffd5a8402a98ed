//! OpenAI's chat completions, as its many imitators speak it too.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::visible::Visible;
use super::{Ending, ProviderModel, Question, Reader, arguments, function, items, text, without_blanks};
use crate::model::provider::turn::Turn;
use crate::text::text_of;
use crate::{Part, Reply, ToolCall, ToolResult};

/// These refuse `max_tokens`, the only name for the limit that most other servers know.
const REASONING_MODELS: [&str; 5] = ["gpt-5", "gpt-6", "o1", "o3", "o4"];

pub(super) fn body(model: &ProviderModel, question: &Question) -> Value {
    let renamed = REASONING_MODELS.iter().any(|prefix| model.model.starts_with(prefix));
    let limit = if renamed { "max_completion_tokens" } else { "max_tokens" };
    let format = question.schema.as_ref().map(|it| {
        json!({ "type": "json_schema", "json_schema": { "name": "reply", "strict": it.strict, "schema": it.schema } })
    });
    let result =
        |it: &ToolResult| json!({ "role": "tool", "content": text_of(&it.content), "tool_call_id": it.call_id });
    json!({
        "messages": messages(question, assistant, result),
        "tools": Value::from_iter(question.request.tools.iter().map(function)),
        "response_format": format,
        "stream_options": question.streamed.then(|| json!({ "include_usage": true })),
        "temperature": model.temperature,
        limit: model.max_tokens,
    })
}

pub(super) fn messages(
    question: &Question,
    assistant: fn(&Reply) -> Value,
    result: fn(&ToolResult) -> Value,
) -> Vec<Value> {
    let mut messages = Vec::from_iter(question.system().map(|system| json!({ "role": "system", "content": system })));
    for turn in &question.turns {
        match turn {
            Turn::User(text) => messages.push(json!({ "role": "user", "content": text })),
            Turn::Model(reply) => messages.push(without_blanks(assistant(reply))),
            Turn::Results(results) => messages.extend(results.iter().map(result)),
        }
    }
    messages
}

fn assistant(reply: &Reply) -> Value {
    let mut extra: Option<Value> = None;
    let calls = reply.parts.iter().filter_map(|part| match part {
        Part::Signature(next) => {
            extra = serde_json::from_str(next).ok();
            None
        }
        Part::ToolCall(ToolCall { id, name, args }) => {
            let (function, extra) = (json!({ "name": name, "arguments": args.to_string() }), extra.take());
            Some(without_blanks(json!({ "type": "function", "id": id, "function": function, "extra_content": extra })))
        }
        _ => None,
    });
    let details = reply.parts.iter().filter_map(|part| if let Part::Opaque(it) = part { Some(it) } else { None });
    json!({
        "role": "assistant",
        "content": reply.content(),
        "tool_calls": Value::from_iter(calls),
        "reasoning_content": reasoning(reply),
        "reasoning_details": Value::from_iter(details.cloned()),
    })
}

pub(super) fn reasoning(reply: &Reply) -> Option<&String> {
    reply.parts.iter().find_map(|part| if let Part::Reasoning(it) = part { Some(it) } else { None })
}

#[derive(Default)]
pub(super) struct Choice {
    /// Servers that write `reasoning_content` want it back beside their tool calls, and others refuse it.
    reasoning: Option<String>,
    /// OpenRouter's `reasoning_details`.
    details: Vec<Value>,
    visible: Visible,
    refusal: String,
    calls: Vec<Call>,
    /// Which of `calls` each index in the stream now stands for.
    indices: HashMap<Option<u64>, usize>,
}

#[derive(Default)]
struct Call {
    id: String,
    name: String,
    written: String,
    /// Its `extra_content` as JSON. Gemini signs a call there, and refuses one that comes back unsigned.
    signature: Option<String>,
}

impl Reader for Choice {
    fn add(&mut self, event: &Value, ending: &mut Ending) -> String {
        for usage in [&event["usage"], &event["x_groq"]["usage"]] {
            ending.count(usage, &["prompt_tokens"], &["completion_tokens"]);
            // Some servers count reasoning only in the total.
            if let (Some(total), Some(input)) = (usage["total_tokens"].as_u64(), usage["prompt_tokens"].as_u64()) {
                ending.output_tokens = ending.output_tokens.max(total.saturating_sub(input));
            }
        }
        let choice = &event["choices"][0];
        ending.stop(&choice["finish_reason"]);
        let is_whole = !choice["delta"].is_object();
        let message = &choice[if is_whole { "message" } else { "delta" }];

        if let Some(reasoning) = message["reasoning_content"].as_str() {
            self.reasoning.get_or_insert_default().push_str(reasoning);
        }
        items(&message["reasoning_details"]).iter().for_each(|detail| self.add_detail(detail));
        items(&message["tool_calls"]).iter().for_each(|call| self.add_call(call, is_whole));
        self.refusal += text(&message["refusal"]);

        let content = &message["content"];
        let chunks = items(content).iter().filter(|chunk| chunk["type"] == "text").map(|chunk| &chunk["text"]);
        chunks.chain([content]).map(|piece| self.visible.add(text(piece))).collect::<String>()
            + text(&message["refusal"])
    }

    fn flush(&mut self) -> String {
        self.visible.flush()
    }

    fn into_parts(self: Box<Self>) -> Vec<Part> {
        let call = |Call { id, name, written, signature }| {
            let call = Part::ToolCall(ToolCall { id, name, args: arguments(&written) });
            signature.map(Part::Signature).into_iter().chain([call])
        };
        (self.reasoning.map(Part::Reasoning).into_iter())
            .chain(self.details.into_iter().map(Part::Opaque))
            .chain([Part::Text(self.visible.text + &self.refusal)])
            .chain(self.calls.into_iter().flat_map(call))
            .collect()
    }
}

impl Choice {
    fn add_call(&mut self, piece: &Value, is_whole: bool) {
        let (index, id, name) = (piece["index"].as_u64(), text(&piece["id"]), text(&piece["function"]["name"]));
        // Some servers give all calls one index, or none. Others repeat the id or the name in every piece.
        let goes_on = |at: &usize| match (id, &*self.calls[*at].id) {
            ("", _) | (_, "") => index.is_some() || name.is_empty(),
            (id, earlier) => id == earlier || name.is_empty(),
        };
        let at = self.indices.get(&index).copied().filter(|at| !is_whole && goes_on(at)).unwrap_or_else(|| {
            self.calls.push(Call::default());
            self.calls.len() - 1
        });
        self.indices.insert(index, at);

        let call = &mut self.calls[at];
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                *field = value.into();
            }
        }
        if piece["extra_content"].is_object() {
            call.signature = Some(piece["extra_content"].to_string());
        }
        match &piece["function"]["arguments"] {
            Value::Null => {}
            Value::String(written) => call.written += written,
            parsed => call.written = parsed.to_string(),
        }
    }

    fn add_detail(&mut self, detail: &Value) {
        let Some(fields) = detail.as_object() else { return };
        let goes_on = |last: &&mut Value| {
            last["type"] == detail["type"] && last["index"] == detail["index"] && detail["data"].is_null()
        };
        let Some(last) = self.details.last_mut().filter(goes_on) else { return self.details.push(detail.clone()) };
        for (name, value) in fields {
            match (name.as_str(), &mut last[name]) {
                ("text" | "summary", Value::String(so_far)) => *so_far += text(value),
                (_, field) if !value.is_null() && value != "" => *field = value.clone(),
                _ => {}
            }
        }
    }
}
