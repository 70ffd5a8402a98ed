//! Ollama's own chat API.

use serde_json::{Value, json};

use super::visible::Visible;
use super::{Ending, ProviderModel, Question, Reader, UNFINISHED, completions, function, items, text, without_blanks};
use crate::text::text_of;
use crate::{Part, Reply, ToolCall, ToolResult};

pub(super) fn body(model: &ProviderModel, question: &Question) -> Value {
    let result = |it: &ToolResult| json!({ "role": "tool", "content": text_of(&it.content), "tool_name": it.name });
    json!({
        "messages": completions::messages(question, assistant, result),
        "tools": Value::from_iter(question.request.tools.iter().map(function)),
        "format": question.schema.as_ref().map(|it| &it.schema),
        "options": without_blanks(json!({ "temperature": model.temperature, "num_predict": model.max_tokens })),
    })
}

fn assistant(reply: &Reply) -> Value {
    let calls = reply.tool_calls().map(|call| json!({ "function": { "name": call.name, "arguments": call.args } }));
    json!({
        "role": "assistant",
        "content": reply.content(),
        "thinking": completions::reasoning(reply),
        "tool_calls": Value::from_iter(calls),
    })
}

#[derive(Default)]
pub(super) struct Chat {
    thinking: String,
    visible: Visible,
    calls: Vec<Part>,
}

impl Reader for Chat {
    fn add(&mut self, event: &Value, ending: &mut Ending) -> String {
        if let Some(done) = event["done"].as_bool() {
            (ending.closed, ending.reason) = (done, Some(if done { "stop" } else { UNFINISHED }.into()));
        }
        ending.stop(&event["done_reason"]);
        ending.count(event, &["prompt_eval_count"], &["eval_count"]);
        for call in items(&event["message"]["tool_calls"]) {
            let id = call["id"].as_str().map_or_else(|| format!("call_{}", self.calls.len()), Into::into);
            let (name, args) = (text(&call["function"]["name"]).into(), call["function"]["arguments"].clone());
            self.calls.push(Part::ToolCall(ToolCall { id, name, args: if args.is_null() { json!({}) } else { args } }));
        }
        self.thinking += text(&event["message"]["thinking"]);
        self.visible.add(text(&event["message"]["content"]))
    }

    fn flush(&mut self) -> String {
        self.visible.flush()
    }

    fn into_parts(self: Box<Self>) -> Vec<Part> {
        let Self { thinking, visible, calls } = *self;
        let thinking = (!thinking.is_empty()).then_some(Part::Reasoning(thinking));
        thinking.into_iter().chain([Part::Text(visible.text)]).chain(calls).collect()
    }
}
