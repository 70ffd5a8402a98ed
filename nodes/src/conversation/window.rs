//! The messages that are still in view.

use crate::{Message, Part};

/// The end of a conversation: its last few turns, or its latest summary and what that does not cover.
pub(crate) struct Window<'a> {
    pub(crate) messages: Vec<&'a Message>,
    /// How many come before the unbroken end: a summary, and a request that it would otherwise hide.
    pub(crate) head: usize,
}

impl<'a> Window<'a> {
    /// It starts where the person speaks, `earlier_turns` turns before this one, and reads no further back.
    pub(crate) fn of(conversation: impl DoubleEndedIterator<Item = &'a Message>, earlier_turns: usize) -> Self {
        let mut newest_first = conversation.rev();
        let (mut messages, mut summary, mut left, mut turns) = (Vec::new(), None, usize::MAX, 0);
        while left > 0 && turns <= earlier_turns {
            match newest_first.next() {
                Some(message @ Message::Summary { keeps, .. }) if summary.is_none() => {
                    (summary, left) = (Some(message), *keeps);
                }
                Some(Message::Summary { .. }) => {}
                Some(message) => {
                    messages.push(message);
                    (left, turns) = (left - 1, turns + usize::from(message.as_user().is_some()));
                }
                None => break,
            }
        }
        let end = messages.len();
        // A summary that keeps nothing falls between turns, and hides their requests too.
        if matches!(summary, Some(Message::Summary { keeps: 1.., .. })) && turns == 0 {
            messages.extend(newest_first.find(|message| message.as_user().is_some()));
        }
        messages.extend(summary);
        messages.reverse();
        Self { head: messages.len() - end, messages }
    }
}

const CLEARED: &str = "The user ran the command /clear, so you no longer see the earlier conversation.";

impl Message {
    /// A summary that hides all before it, and tells nothing of it.
    pub(crate) fn cleared() -> Self {
        Self::Summary { content: CLEARED.into(), keeps: 0 }
    }

    pub(crate) fn is_cleared(&self) -> bool {
        matches!(self, Self::Summary { content, keeps: 0 } if content == CLEARED)
    }
}

/// A message as one member of a team sees it. What another said is a note, and another's tool calls are left out,
/// since a model takes every reply in its history for its own.
pub(crate) fn seen_by(member: Option<&str>, message: &Message) -> Option<Message> {
    let other = |reply: &&crate::Reply| reply.speaker.is_some() && reply.speaker.as_deref() != member;
    let Some(reply) = message.as_reply().filter(other) else { return Some(message.clone()) };
    let said = reply.parts.iter().filter_map(|part| match part {
        Part::Text(text) => Some(text.as_str()),
        Part::ToolCall(call) => crate::agent::handoff::note(call),
        _ => None,
    });
    let said = said.collect::<Vec<_>>().join("\n");
    (!said.trim().is_empty()).then(|| Message::note(format!("{} said: {said}", reply.speaker.as_deref().unwrap_or(""))))
}
