//! What the nodes need of a state, and a state that has just that.

use serde::{Deserialize, Serialize};
use throughline::State;

use crate::{Message, Plan, Reply, Usage};

/// A state that the six nodes can work in. [`Chat`] is the smallest one, and its source shows how to write another.
pub trait PlanState: State {
    /// The conversation so far. A turn starts by appending the person's message to it.
    fn messages(&self) -> &[Message];

    /// This turn's plan.
    fn plan(&self) -> &Plan;

    /// Turns a node's progress into an update.
    fn record(progress: Progress) -> Self::Update;
}

/// What one of the six nodes changed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Progress {
    /// Messages to append.
    pub messages: Vec<Message>,
    /// The plan that replaces the stored one, if it changed.
    pub plan: Option<Plan>,
    /// What the node's model calls cost.
    pub usage: Usage,
}

impl Progress {
    pub(super) fn replacing(before: &Plan, after: Plan) -> Self {
        Self { plan: Some(after).filter(|after| after != before), ..Self::default() }
    }
}

/// A conversation with tools.
#[derive(State, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Chat {
    /// Every turn's messages. Each tool call in it has its answer.
    #[state(append)]
    pub messages: Vec<Message>,
    /// This turn's actions and results.
    #[state(per_run)]
    pub plan: Plan,
    /// The cost of this turn's finished nodes.
    #[state(add, per_run)]
    pub usage: Usage,
}

impl Chat {
    /// The input for a turn.
    pub fn say(text: impl Into<String>) -> ChatUpdate {
        Self::update().push_messages(Message::user(text))
    }

    /// The text of the last message, if that is the assistant's.
    pub fn reply(&self) -> Option<String> {
        self.messages.last()?.as_reply().map(Reply::content)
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
        let update = Self::update().extend_messages(progress.messages).add_usage(progress.usage);
        match progress.plan {
            Some(plan) => update.plan(plan),
            None => update,
        }
    }
}
