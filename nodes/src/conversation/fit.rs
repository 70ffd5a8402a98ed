//! Keeping a request within a size.

use std::borrow::Borrow;

use serde_json::Value;

use super::{size, size_of_all};
use crate::Message;
use crate::text::text_of;

/// English prose has about four bytes to a token, and JSON and most other scripts fewer.
pub(crate) const BYTES_IN_A_TOKEN: usize = 3;
const LEFT_OUT: &str = "Earlier messages of this turn are left out here, for lack of room.";
/// Enough for the note that something is left out, or that a result is cut.
const NOTE_BYTES: usize = 160;

pub(crate) fn bytes_for(tokens: usize) -> usize {
    tokens.saturating_mul(BYTES_IN_A_TOKEN)
}

/// Drops the oldest turns, then the oldest rounds of this turn, and at last shortens the newest results.
///
/// A summary, the request, the first words of the reply to it, which tend to be the plan, and the latest round stay.
/// Cuts fall before a message that is no tool's result, so a call and its result stay or go together.
pub(crate) fn fit(mut messages: Vec<Message>, room: usize) -> Result<Vec<Message>, String> {
    if size_of_all(&messages) <= room {
        return Ok(messages);
    }
    let summary: Vec<_> =
        messages.extract_if(..1.min(messages.len()), |it| matches!(it, Message::Summary { .. })).collect();
    let is_request = |message: &Message| message.as_user().is_some();
    if let Some(start) = earliest(&messages, room.saturating_sub(size_of_all(&summary)), is_request) {
        return Ok(summary.into_iter().chain(messages.drain(start..)).collect());
    }

    let request = messages.iter().rposition(is_request);
    let mut rounds = messages.split_off(request.map_or(0, |request| request + 1));
    let mut kept: Vec<_> = summary.into_iter().chain(messages.pop()).collect();
    let is_reply = |message: &Message| message.as_reply().is_some();
    let plan = rounds.iter().find_map(Message::as_reply).map(|reply| reply.content()).filter(|it| !it.is_empty());
    let plan = plan.map(Message::assistant);
    let left = room.saturating_sub(size_of_all(&kept) + size(&plan) + NOTE_BYTES);
    // What teammates say comes as notes, any number of which can follow an answer.
    let calling =
        rounds.iter().rposition(is_reply).filter(|at| rounds[*at].as_reply().is_some_and(|it| !it.is_answer()));
    let latest = calling.unwrap_or(rounds.len().saturating_sub(1));
    let start = earliest(&rounds, left, |it| it.as_tool_result().is_none()).map_or(latest, |start| start.min(latest));
    if start > 0 {
        let drops_a_reply = rounds.drain(..start).any(|message| is_reply(&message));
        kept.extend(plan.filter(|_| drops_a_reply).into_iter().chain([Message::note(LEFT_OUT)]));
    }
    kept.extend(rounds);
    shorten_results(&mut kept, room);
    match size_of_all(&kept) {
        size if size <= room => Ok(kept),
        size => Err(format!(
            "the request alone takes about {} tokens, and the agent's context has room for {}",
            size / BYTES_IN_A_TOKEN,
            room / BYTES_IN_A_TOKEN
        )),
    }
}

/// The first message that `starts` accepts and from which on all fit.
pub(super) fn earliest<M: Borrow<Message>>(messages: &[M], room: usize, starts: impl Fn(&M) -> bool) -> Option<usize> {
    let mut total = 1;
    let fitting = messages.iter().enumerate().rev().take_while(|(_, message)| {
        total += (*message).borrow().size() + 1;
        total <= room
    });
    fitting.filter(|(_, message)| starts(message)).map(|(index, _)| index).last()
}

/// Shortens the tools' results among `messages` as far as it takes for all to fit in `room`.
pub(super) fn shorten_results(messages: &mut [Message], room: usize) {
    let excess = size_of_all(messages).saturating_sub(room);
    let results = messages.iter_mut().filter_map(|it| if let Message::Tool(result) = it { Some(result) } else { None });
    shorten(results.map(|result| &mut result.content), excess);
}

/// Takes `excess` bytes off the largest of `contents`, so that small ones stay whole.
pub(crate) fn shorten<'a>(contents: impl Iterator<Item = &'a mut Value>, excess: usize) {
    if excess == 0 {
        return;
    }
    let mut contents: Vec<_> = contents.map(|content| (size(content), content)).collect();
    contents.sort_by_key(|(size, _)| *size);
    let mut left = contents.iter().map(|(size, _)| size).sum::<usize>().saturating_sub(excess);
    for (waiting, (whole, content)) in (1..=contents.len()).rev().zip(contents) {
        if whole > (left / waiting).max(NOTE_BYTES) {
            *content = shortened(content, left / waiting).into();
        }
        left = left.saturating_sub(size(content));
    }
}

fn shortened(content: &Value, room: usize) -> String {
    let text = text_of(content);
    let mut left = room.saturating_sub(NOTE_BYTES);
    let fits = |character: &char| left.checked_sub(size(character) - 2).map(|rest| left = rest).is_some();
    let start: String = text.chars().take_while(fits).collect();
    format!("{start}\n[Cut for lack of room: this is the first {} of {} bytes.]", start.len(), text.len())
}
