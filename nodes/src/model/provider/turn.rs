//! A conversation as one model may be shown it.

use std::collections::VecDeque;

use serde_json::json;

use crate::{Message, Part, Reply, ToolCall, ToolResult};

/// What one side says before the other speaks. Many chat templates insist that they alternate.
pub(super) enum Turn {
    User(String),
    Model(Reply),
    Results(Vec<ToolResult>),
}

pub(super) fn turns(messages: &[Message], reader: &str) -> Vec<Turn> {
    let mut turns = Vec::new();
    // The id of each call that awaits its result, as stored and as sent.
    let mut awaited = VecDeque::new();
    for (position, message) in messages.iter().enumerate() {
        match message {
            Message::User { content, .. } | Message::Note { content, .. } | Message::Summary { content, .. } => {
                match turns.last_mut() {
                    Some(Turn::User(text)) => text.extend(["\n\n", content]),
                    _ => turns.push(Turn::User(content.clone())),
                }
            }
            Message::Assistant(stored) => {
                let sent = sendable(stored, position, reader);
                awaited = stored.tool_calls().zip(sent.tool_calls()).map(|(a, b)| (&a.id, b.id.clone())).collect();
                if sent.parts.iter().any(|part| matches!(part, Part::Text(_) | Part::ToolCall(_))) {
                    turns.push(Turn::Model(sent));
                }
            }
            Message::Tool(result) => {
                let call = awaited.iter().position(|(id, _)| **id == result.call_id).and_then(|at| awaited.remove(at));
                let call_id = call.map_or_else(|| result.call_id.clone(), |(_, sent)| sent);
                let result = ToolResult { call_id, ..ToolResult::clone(result) };
                match turns.last_mut() {
                    Some(Turn::Results(results)) => results.push(result),
                    _ => turns.push(Turn::Results(vec![result])),
                }
            }
        }
    }
    turns
}

/// Another model's reply loses its reasoning, whose signatures would be refused, and gets new call ids, since each
/// provider has its own rules for them.
fn sendable(reply: &Reply, position: usize, reader: &str) -> Reply {
    let own = reply.model.as_deref() == Some(reader);
    Reply::new(reply.parts.iter().enumerate().filter_map(|(index, part)| match part {
        Part::Text(text) => (!text.trim().is_empty()).then(|| part.clone()),
        Part::ToolCall(call) => Some(Part::ToolCall(ToolCall {
            id: if own && !call.id.is_empty() { call.id.clone() } else { call_id(position, index) },
            name: call.name.clone(),
            args: if call.args.is_object() { call.args.clone() } else { json!({}) },
        })),
        Part::Reasoning(_) | Part::Signature(_) | Part::Opaque(_) => own.then(|| part.clone()),
    }))
}

/// Mistral's models take nothing but nine letters or digits, which suits the others too.
fn call_id(position: usize, index: usize) -> String {
    format!("c{position:05x}{index:03x}")
}
