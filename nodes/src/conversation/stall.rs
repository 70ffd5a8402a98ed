//! Noticing a model that goes round in circles.

use std::collections::{HashMap, HashSet};

use crate::{Message, Reply};

/// The latest rounds of tool calls that brought nothing new: each call failed, or had been made with that result.
#[derive(Default)]
pub(crate) struct Stall {
    pub(crate) rounds: usize,
    repeats: bool,
}

impl Stall {
    /// One failure is ordinary, and the model is left to mend it.
    pub(crate) fn warning(&self) -> Option<Message> {
        let what = match self {
            Self { repeats: true, .. } => "You have repeated a call and got the same result.",
            Self { rounds: 2.., .. } => "Your last calls have brought no progress.",
            _ => return None,
        };
        Some(Message::note(format!("{what} Change course, or answer with what you have, or you will be stopped.")))
    }
}

/// Looks at the rounds since anyone last spoke.
pub(crate) fn stall<'a>(conversation: impl DoubleEndedIterator<Item = &'a Message>) -> Stall {
    let spoke = |message: &Message| message.as_user().is_some() || message.as_reply().is_some_and(Reply::is_answer);
    let turn: Vec<_> = conversation.rev().take_while(|message| !spoke(message)).collect();
    let (mut stall, mut seen, mut calls) = (Stall::default(), HashSet::new(), HashMap::new());
    for message in turn.into_iter().rev() {
        if let Some(reply) = message.as_reply() {
            calls = reply.tool_calls().map(|call| (&call.id, call)).collect();
            stall = Stall { rounds: stall.rounds + 1, repeats: false };
        }
        let Some((result, call)) = message.as_tool_result().and_then(|it| Some((it, calls.get(&it.call_id)?))) else {
            continue;
        };
        // The planner puts a read's result beside a new id.
        let content = result.content.get("done").filter(|_| call.name == crate::agent::INVOKE);
        match seen.insert((&call.name, &call.args, content.unwrap_or(&result.content))) {
            true if result.failed => {}
            true => stall = Stall::default(),
            false => stall.repeats = stall.rounds > 0,
        }
    }
    stall
}
