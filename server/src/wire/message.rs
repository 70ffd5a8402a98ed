//! One message, to and from LangChain's shape.

use serde_json::{Value, json};
use throughline_nodes::{Message, Part, Reply, ToolCall};

/// LangChain's name for the message's kind, and its text.
pub(super) fn essence(message: &Message) -> (&'static str, String) {
    match message {
        Message::User { content, .. } => ("human", content.clone()),
        Message::Assistant(reply) => ("ai", reply.content()),
        Message::Tool(result) => {
            ("tool", result.content.as_str().map_or_else(|| result.content.to_string(), Into::into))
        }
        Message::Note { content, .. } | Message::Summary { content, .. } => ("system", content.clone()),
        _ => ("system", String::new()),
    }
}

pub(super) fn write(message: &Message, id: &str) -> Value {
    let (kind, content) = essence(message);
    let mut shown = json!({
        "type": kind, "id": id, "content": content, "name": null, "additional_kwargs": {}, "response_metadata": {},
    });
    match message {
        Message::Assistant(reply) => {
            let (valid, invalid): (Vec<_>, Vec<_>) = reply.tool_calls().partition(|call| call.args.is_object());
            let calls = |calls: Vec<&ToolCall>, kind: &str| -> Value {
                calls.iter().map(|it| json!({ "id": it.id, "name": it.name, "args": it.args, "type": kind })).collect()
            };
            shown["tool_calls"] = calls(valid, "tool_call");
            shown["invalid_tool_calls"] = calls(invalid, "invalid_tool_call");
            shown["name"] = json!(reply.speaker);
            if let Some(model) = &reply.model {
                shown["response_metadata"] = json!({ "model_name": model });
            }
        }
        Message::Tool(result) => {
            shown["name"] = json!(result.name);
            shown["tool_call_id"] = json!(result.call_id);
            shown["status"] = json!(if result.failed { "error" } else { "success" });
        }
        _ => {}
    }
    shown
}

/// Reads any of the forms that LangChain takes for a message.
pub(crate) fn read(given: &Value) -> Result<Message, String> {
    let (role, content, fields) = match given {
        Value::String(_) => (Some("human"), given, &Value::Null),
        Value::Array(pair) if pair.len() == 2 => (pair[0].as_str(), &pair[1], &Value::Null),
        // An instance of a JavaScript class names it last in `id`.
        _ if given["type"] == "constructor" => {
            let class = given["id"].as_array().and_then(|path| path.last()?.as_str());
            (class, &given["kwargs"]["content"], &given["kwargs"])
        }
        _ => (given["role"].as_str().or(given["type"].as_str()), &given["content"], given),
    };
    let role = role.ok_or("it needs a `role` or a `type`")?;
    let message = match role.to_lowercase().trim_end_matches("chunk").trim_end_matches("message") {
        "human" | "user" if content.is_null() => return Err("it needs `content`".into()),
        "human" | "user" => Message::user(text(content)?),
        "system" | "developer" => Message::note(text(content)?),
        "ai" | "assistant" => {
            let said = Some(text(content)?).filter(|text| !text.is_empty()).map(|text| Ok(Part::Text(text)));
            let calls = fields["tool_calls"].as_array().into_iter().flatten().map(|it| call(it).map(Part::ToolCall));
            Message::from(Reply::new(said.into_iter().chain(calls).collect::<Result<Vec<_>, _>>()?))
        }
        "tool" => {
            let id = fields["tool_call_id"].as_str().ok_or("it needs a `tool_call_id`")?;
            let call = ToolCall::new(fields["name"].as_str().unwrap_or_default(), Value::Null).with_id(id);
            let content = text(content)?.into();
            if fields["status"] == "error" { call.fail(content) } else { call.answer(content) }
        }
        _ => return Err(format!("`{}` messages are not supported", role.escape_debug())),
    };
    Ok(fields["id"].as_str().into_iter().fold(message, Message::with_id))
}

fn text(content: &Value) -> Result<String, String> {
    let block = |block: &Value| match block.as_str().or(block["text"].as_str().filter(|_| block["type"] == "text")) {
        Some(text) => Ok(text.to_owned()),
        None => Err(format!("content of type {} is not supported, only text", block["type"])),
    };
    match content {
        Value::Null => Ok(String::new()),
        Value::Array(blocks) => blocks.iter().map(block).collect(),
        single => block(single),
    }
}

/// LangChain's form, or OpenAI's.
fn call(given: &Value) -> Result<ToolCall, String> {
    let function = given.get("function").unwrap_or(given);
    let args = match function["arguments"].as_str() {
        Some(text) => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
        None => function["args"].clone(),
    };
    let name = function["name"].as_str().ok_or("a tool call needs a `name`")?;
    Ok(ToolCall::new(name, args).with_id(given["id"].as_str().unwrap_or_default()))
}
