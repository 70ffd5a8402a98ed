//! The part of a conversation that a model is sent.

use super::Turn;
use crate::Message;

impl Turn<'_> {
    /// This turn and the last few. It is cut where the person speaks, so a tool call never loses its answer.
    pub(super) fn recent(&self) -> &[Message] {
        let starts = self.messages.iter().enumerate().rev().filter(|(_, message)| message.as_user().is_some());
        &self.messages[starts.map(|(index, _)| index).nth(self.agent.history_turns).unwrap_or(0)..]
    }

    /// What the person has said and been told. A request that offers no tools may not hold tool calls.
    pub(super) fn dialogue(&self) -> impl Iterator<Item = Message> {
        let spoken = self.recent().iter().filter(|message| match message {
            Message::User { .. } => true,
            Message::Assistant(reply) => reply.tool_calls().next().is_none(),
            Message::Tool(_) => false,
        });
        spoken.cloned()
    }
}
