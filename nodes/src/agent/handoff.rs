//! Handing a conversation over for good.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Agent;
use crate::{Effect, Tool, ToolCall};

const PREFIX: &str = "transfer_to_";

#[derive(Clone)]
pub(super) struct Handoff {
    pub(super) node: String,
    pub(super) tool: Tool,
}

#[derive(Deserialize, JsonSchema)]
struct Transfer {
    /// What they need to know. They do not see your tool calls.
    #[expect(dead_code, reason = "it is read from the conversation")]
    note: Option<String>,
}

impl Agent {
    /// Lets the model hand the turn to `node`, which is there for `purpose`. Control does not come back.
    ///
    /// Add that node, or a subgraph, to the graph from [`react`](Self::react). In a [`Team`](crate::Team) it can be
    /// another member.
    #[must_use]
    pub fn hands_off_to(mut self, node: &str, purpose: &str) -> Self {
        let plain = node.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '_' });
        let mut name: String = PREFIX.chars().chain(plain).take(60).collect();
        if target(&self, &name).is_some() {
            name += &self.handoffs.len().to_string();
        }
        let tool = Tool::new(&name, Effect::Read, async |_: Transfer| Ok("transferred"))
            .with_description(format!("Hand the conversation to {node}: {purpose}"));
        self.handoffs.push(Handoff { node: node.into(), tool });
        self
    }
}

/// The node that the tool of this name hands off to.
pub(super) fn target<'a>(agent: &'a Agent, tool: &str) -> Option<&'a str> {
    agent.handoffs.iter().find(|handoff| handoff.tool.name() == tool).map(|handoff| handoff.node.as_str())
}

/// What a call says to whoever it hands off to.
pub(crate) fn note(call: &ToolCall) -> Option<&str> {
    call.args["note"].as_str().filter(|_| call.name.starts_with(PREFIX))
}
