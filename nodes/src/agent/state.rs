//! What the nodes need of a state, and a state that has just that.

use serde::{Deserialize, Serialize};
use throughline::State;

use crate::{Message, Plan, Stop};

/// A state that an agent's nodes can work in. [`Chat`] is the smallest one, and its source shows how to write another.
pub trait PlanState: State {
    /// The conversation so far. A turn starts by appending the person's message to it.
    fn messages(&self) -> &[Message];

    /// This turn's plan.
    fn plan(&self) -> &Plan;

    /// Turns a node's progress into an update.
    fn record(progress: Progress) -> Self::Update;
}

/// What one of an agent's nodes changed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// Messages to append.
    pub messages: Vec<Message>,
    /// The plan that replaces the stored one, if it changed.
    pub plan: Option<Plan>,
}

impl Progress {
    pub(super) fn replacing(before: &Plan, after: Plan) -> Self {
        Self { plan: Some(after).filter(|after| after != before), ..Self::default() }
    }
}

/// A conversation with tools.
#[derive(State, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Chat {
    /// Every turn's messages. A tool call that an interruption left without a result gets one in the next turn.
    #[state(append)]
    pub messages: Vec<Message>,
    /// This turn's actions and results.
    #[state(per_run)]
    pub plan: Plan,
}

impl Chat {
    /// The input for a turn.
    pub fn say(text: impl Into<String>) -> ChatUpdate {
        Self::update().push_messages(Message::user(text))
    }

    /// The text of the last message, if that is the assistant's and is more than tool calls.
    pub fn reply(&self) -> Option<String> {
        let reply = self.messages.last()?.as_reply()?;
        let text = reply.content();
        (!text.is_empty() || reply.tool_calls().next().is_none()).then_some(text)
    }

    /// Why this turn ended before the agent had answered, if it did.
    pub fn stopped(&self) -> Option<&Stop> {
        self.plan.stopped.as_ref()
    }
}

impl PlanState for Chat {
    fn messages(&self) -> &[Message] {
        &self.messages
    }

    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn record(progress: Progress) -> ChatUpdate {
        let update = Self::update().extend_messages(progress.messages);
        match progress.plan {
            Some(plan) => update.plan(plan),
            None => update,
        }
    }
}
