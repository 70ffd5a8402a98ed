//! Providers refuse a conversation unless each tool call is followed at once by its result.

use std::collections::HashMap;

use serde_json::json;

use super::{Message, Reply, ToolCall};

pub(crate) const INTERRUPTED: &str =
    "the turn was interrupted before this call returned, so it may or may not have been made";

fn calls(message: &Message) -> impl Iterator<Item = &ToolCall> {
    message.as_reply().into_iter().flat_map(Reply::tool_calls)
}

fn failure(call: &ToolCall, why: &str) -> Message {
    call.fail(json!({ "failed": why }))
}

/// Each call in order, with the position of its result. Ids can recur, so a result is for the latest call before it.
fn matches<'a>(messages: impl Iterator<Item = &'a Message>) -> Vec<(&'a ToolCall, Option<usize>)> {
    let (mut matches, mut open) = (Vec::new(), HashMap::<&str, Vec<usize>>::new());
    for (position, message) in messages.enumerate() {
        let first = matches.len();
        matches.extend(calls(message).map(|call| (call, None)));
        (first..matches.len()).rev().for_each(|index| open.entry(&matches[index].0.id).or_default().push(index));
        if let Some(index) = message.as_tool_result().and_then(|result| open.get_mut(&*result.call_id)?.pop()) {
            matches[index].1 = Some(position);
        }
    }
    matches
}

/// Whether each call is followed by its result and every result follows its call, as is usual and quick to tell.
fn is_paired<'a>(mut messages: impl Iterator<Item = &'a Message>) -> bool {
    while let Some(message) = messages.next() {
        let is_answered = |call: &ToolCall| {
            messages.next().and_then(Message::as_tool_result).is_some_and(|result| result.call_id == call.id)
        };
        if message.as_tool_result().is_some() || !calls(message).all(is_answered) {
            return false;
        }
    }
    true
}

/// A failure for each call that has no result.
pub(crate) fn missing_results(messages: &[&Message], why: &str) -> Vec<Message> {
    if is_paired(messages.iter().copied()) {
        return Vec::new();
    }
    matches(messages.iter().copied())
        .into_iter()
        .filter(|(_, result)| result.is_none())
        .map(|(call, _)| failure(call, why))
        .collect()
}

/// Puts each result straight after its call, supplies those that are missing, and drops those that have no call.
pub(crate) fn paired(messages: Vec<Message>) -> Vec<Message> {
    if is_paired(messages.iter()) {
        return messages;
    }
    let mut results = matches(messages.iter()).into_iter().map(|(_, result)| result).collect::<Vec<_>>().into_iter();
    let mut unplaced: Vec<_> = messages.into_iter().map(Some).collect();
    let mut paired = Vec::with_capacity(unplaced.len());
    for position in 0..unplaced.len() {
        let Some(message) = unplaced[position].take_if(|message| message.as_tool_result().is_none()) else { continue };
        let answer = |(call, result): (_, Option<usize>)| {
            result.and_then(|position| unplaced[position].take()).unwrap_or_else(|| failure(call, INTERRUPTED))
        };
        let answers: Vec<_> = calls(&message).zip(&mut results).map(answer).collect();
        paired.push(message);
        paired.extend(answers);
    }
    paired
}
