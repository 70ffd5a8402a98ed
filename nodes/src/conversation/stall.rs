//! Noticing a model that goes round in circles.

use serde_json::Value;

use crate::{Message, Reply, ToolCall, ToolResult};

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

/// Looks at the rounds since anyone last spoke, from the latest back to the first that brought something new.
pub(crate) fn stall<'a>(conversation: impl DoubleEndedIterator<Item = &'a Message>) -> Stall {
    let spoke = |message: &Message| message.as_user().is_some() || message.as_reply().is_some_and(Reply::is_answer);
    let newest_first: Vec<_> = conversation.rev().take_while(|message| !spoke(message)).collect();
    let (mut stall, mut repeats) = (Stall::default(), false);
    for (place, message) in newest_first.iter().enumerate() {
        if message.as_reply().is_some() {
            stall = Stall { rounds: stall.rounds + 1, repeats };
        }
        let Some((result, call)) = message.as_tool_result().zip(call_of(&newest_first[place..])) else { continue };
        let is_same = |earlier: usize| {
            newest_first[earlier].as_tool_result().is_some_and(|it| it.name == result.name && gist(it) == gist(result))
                && call_of(&newest_first[earlier..]).is_some_and(|it| it.args == call.args)
        };
        match (place + 1..newest_first.len()).any(is_same) {
            true => repeats |= stall.rounds == 0,
            false if result.failed => {}
            false => break,
        }
    }
    stall
}

/// The call that the first of these messages answers, if it is in the reply of that round.
fn call_of<'a>(newest_first: &[&'a Message]) -> Option<&'a ToolCall> {
    let id = &newest_first.first()?.as_tool_result()?.call_id;
    newest_first.iter().find_map(|message| message.as_reply())?.tool_calls().find(|call| call.id == *id)
}

/// The planner puts a read's result beside a new id.
fn gist(result: &ToolResult) -> &Value {
    let done = (result.name == crate::agent::INVOKE).then(|| result.content.get("done"));
    done.flatten().unwrap_or(&result.content)
}
