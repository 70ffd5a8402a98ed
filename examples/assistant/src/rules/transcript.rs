//! What the conversation says about one turn.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use throughline::nodes::{Message, Part, ToolCall};

use super::intent::Intent;

pub(super) const AUTHOR: &str = "rules";

/// How a message was understood, and when. It rides in the turn's first reply, as a model's reasoning does.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Memory {
    pub(super) now: Timestamp,
    pub(super) intents: Vec<Intent>,
}

impl Memory {
    pub(super) fn to_part(&self) -> Part {
        Part::Opaque(json!(self))
    }
}

pub(super) struct Transcript<'a> {
    pub(super) said: &'a str,
    after: &'a [Message],
}

impl<'a> Transcript<'a> {
    pub(super) fn latest_first(messages: &'a [Message]) -> impl Iterator<Item = Self> {
        let turns = messages.chunk_by(|_, next| next.as_user().is_none()).rev();
        turns.filter_map(|turn| Some(Self { said: turn[0].as_user()?, after: &turn[1..] }))
    }

    pub(super) fn memory(&self) -> Option<Memory> {
        let reply = self.after.first()?.as_reply().filter(|reply| reply.model.as_deref() == Some(AUTHOR))?;
        reply
            .parts
            .iter()
            .find_map(|part| if let Part::Opaque(data) = part { Memory::deserialize(data).ok() } else { None })
    }

    /// What the same call was answered, if it has been made.
    pub(super) fn answer_to(&self, wanted: &ToolCall) -> Option<&'a Value> {
        let mut calls = self.after.iter().filter_map(Message::as_reply).flat_map(|reply| reply.tool_calls());
        let call = calls.find(|call| call.args == wanted.args)?;
        let mut results = self.after.iter().filter_map(Message::as_tool_result);
        results.find(|result| result.call_id == call.id).map(|result| &result.content)
    }
}
