//! An agent's nodes, apart from the type of the state that they run in.

use std::sync::Arc;

use throughline::{Command, Ctx, Node, Result};

use super::{Agent, PlanState, Progress};
use crate::tool::Tools;
use crate::{Message, Plan};

/// What a node does.
pub(super) trait Work: Send + Sync + 'static {
    fn run(&self, turn: Turn<'_>) -> impl Future<Output = Result<Progress>> + Send;
}

/// All that a node can see.
#[derive(Clone, Copy)]
pub(super) struct Turn<'a> {
    pub(super) agent: &'a Agent,
    pub(super) tools: &'a Tools,
    pub(super) messages: &'a [Message],
    pub(super) plan: &'a Plan,
    pub(super) ctx: &'a Ctx,
}

impl Turn<'_> {
    pub(super) fn require_message(&self) -> Result<()> {
        let missing = "there is no message to answer: start the turn by appending the person's";
        if self.messages.is_empty() { Err(missing.into()) } else { Ok(()) }
    }

    pub(super) fn new_plan(&self) -> Plan {
        Plan { origin: self.ctx.task(), ..Plan::default() }
    }
}

impl Agent {
    pub(super) fn node<S: PlanState, W: Work>(&self, work: W) -> impl Node<S> + use<S, W> {
        Stage { agent: self.clone(), work }
    }
}

struct Stage<W> {
    agent: Agent,
    work: W,
}

impl<S: PlanState, W: Work> Node<S> for Stage<W> {
    async fn run(&self, state: Arc<S>, ctx: Ctx) -> Result<Command<S>> {
        let agent = &self.agent;
        let tools = &agent.tools.snapshot().with(agent.handoffs.iter().map(|handoff| &handoff.tool));
        let turn = Turn { agent, tools, messages: state.messages(), plan: state.plan(), ctx: &ctx };
        Ok(S::record(self.work.run(turn).await?).into())
    }
}
