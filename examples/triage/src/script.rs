//! A stand-in for a model, so that the application runs with no key. Each of its answers says what it is.

use serde_json::{Value, json};
use throughline::nodes::{Message, Reply, Request, ScriptedModel};

use crate::judgement::READ_CASE;

const KEYWORDS: [(&str, &str); 3] = [("outage", "urgent"), ("refund", "high"), ("typo", "low")];

pub(crate) fn model() -> ScriptedModel {
    ScriptedModel::from_fn(|request| if request.tools.is_empty() { plan(request) } else { assess(request) })
}

fn assess(request: &Request) -> Reply {
    let Some(case) = request.messages.iter().find_map(Message::as_tool_result) else {
        return Reply::call(READ_CASE, json!({}));
    };
    let text = case.content.to_string().to_lowercase();
    let (keyword, priority) =
        KEYWORDS.into_iter().find(|(keyword, _)| text.contains(keyword)).unwrap_or(("no keyword", "normal"));
    Reply::json(json!({ "priority": priority, "reason": format!("[scripted model] The case mentions {keyword}.") }))
}

fn plan(request: &Request) -> Reply {
    let brief: Value = serde_json::from_str(request.last_user_text()).unwrap_or_default();
    let mut steps = vec![json!("Confirm the report."), json!("Fix the cause."), json!("Tell the reporter.")];
    steps.extend(brief["returned_because"].as_array().cloned().unwrap_or_default());
    let summary = format!("[scripted model] Resolve: {}", brief["case"]["title"].as_str().unwrap_or_default());
    Reply::json(json!({ "summary": summary, "steps": steps, "risks": ["The cause may lie elsewhere."] }))
}
