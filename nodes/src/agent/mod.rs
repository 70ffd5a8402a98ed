//! The six nodes, singly and as one graph.

mod confirm;
mod execute;
mod history;
mod meta;
mod planner;
mod route;
mod state;
mod synthesize;

use std::sync::Arc;

use throughline::{Ctx, END, Gate, Node, Result, START, StateGraph};

pub use self::meta::invoke_tool;
pub use self::state::{Chat, ChatUpdate, PlanState, Progress};
use crate::{Effect, Message, Model, Plan, Toolbox};

/// The names of the nodes in [`Agent::graph`], which the routers return.
pub mod names {
    /// Lets the model choose actions, and runs the reads among them.
    pub const PLAN_ACTIONS: &str = "plan_actions";
    /// Checks the plan, and leads to the gate or to an executor.
    pub const ROUTE_EXECUTION: &str = "route_execution";
    /// Stands behind the gate.
    pub const CONFIRM_ACTIONS: &str = "confirm_actions";
    /// Runs actions at the same time.
    pub const EXECUTE_PARALLEL: &str = "execute_parallel";
    /// Runs actions one at a time.
    pub const EXECUTE_SEQUENTIAL: &str = "execute_sequential";
    /// Writes the reply.
    pub const SYNTHESIZE_RESPONSE: &str = "synthesize_response";
}

/// Which actions wait for a person's yes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Confirm {
    /// All that are not reads.
    #[default]
    Changes,
    /// Only destructive ones.
    Destructive,
}

/// A model, its tools and their limits: the source of the six nodes. Clones share the model and the tools.
#[derive(Clone)]
pub struct Agent {
    model: Arc<dyn Model>,
    tools: Toolbox,
    instructions: Arc<dyn Fn() -> String + Send + Sync>,
    confirm: Confirm,
    dry_run: bool,
    max_rounds: usize,
    max_actions: usize,
    concurrency: usize,
    history_turns: usize,
}

impl Agent {
    /// An agent that asks before every change.
    pub fn new(model: impl Model, tools: Toolbox) -> Self {
        Self {
            model: Arc::new(model),
            tools,
            instructions: Arc::new(String::new),
            confirm: Confirm::default(),
            dry_run: false,
            max_rounds: 12,
            max_actions: 200,
            concurrency: 8,
            history_turns: 20,
        }
    }

    /// Starts both system prompts with the application's own text. It is made afresh, so it can tell the time.
    #[must_use]
    pub fn instructions(self, instructions: impl Fn() -> String + Send + Sync + 'static) -> Self {
        Self { instructions: Arc::new(instructions), ..self }
    }

    /// Chooses which actions need a yes.
    #[must_use]
    pub fn confirm(self, confirm: Confirm) -> Self {
        Self { confirm, ..self }
    }

    /// Reports changes without making them, and so asks for no approval. Reads still run.
    #[must_use]
    pub fn dry_run(self) -> Self {
        Self { dry_run: true, ..self }
    }

    /// Limits the planner's model calls in a turn (12). A plan that is unfinished by then changes nothing.
    #[must_use]
    pub fn max_rounds(self, max_rounds: usize) -> Self {
        Self { max_rounds, ..self }
    }

    /// Limits the actions in a turn (200). A plan that asks for more changes nothing.
    #[must_use]
    pub fn max_actions(self, max_actions: usize) -> Self {
        Self { max_actions, ..self }
    }

    /// Limits how many tools run at once (8, and at least 1).
    #[must_use]
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: concurrency.max(1), ..self }
    }

    /// Limits how many earlier turns the model is sent (20). The thread keeps them all.
    #[must_use]
    pub fn history_turns(self, history_turns: usize) -> Self {
        Self { history_turns, ..self }
    }

    /// All six nodes, wired and gated. It can be extended before it is compiled.
    pub fn graph<S: PlanState>(&self, name: &str) -> StateGraph<S> {
        use names::*;
        StateGraph::new(name)
            .add_node(PLAN_ACTIONS, self.plan_actions())
            .add_node(ROUTE_EXECUTION, self.route_execution())
            .add_node(CONFIRM_ACTIONS, self.confirm_actions())
            .add_node(EXECUTE_PARALLEL, self.execute_parallel())
            .add_node(EXECUTE_SEQUENTIAL, self.execute_sequential())
            .add_node(SYNTHESIZE_RESPONSE, self.synthesize_response())
            .add_edge(START, PLAN_ACTIONS)
            .add_edge(PLAN_ACTIONS, ROUTE_EXECUTION)
            .add_conditional_edges(
                ROUTE_EXECUTION,
                [CONFIRM_ACTIONS, EXECUTE_PARALLEL, EXECUTE_SEQUENTIAL],
                self.router(),
            )
            .add_conditional_edges(CONFIRM_ACTIONS, [EXECUTE_PARALLEL, EXECUTE_SEQUENTIAL], Self::executor)
            .add_edge(EXECUTE_PARALLEL, SYNTHESIZE_RESPONSE)
            .add_edge(EXECUTE_SEQUENTIAL, SYNTHESIZE_RESPONSE)
            .add_edge(SYNTHESIZE_RESPONSE, END)
            .gate(CONFIRM_ACTIONS, Self::gate().on_reject(SYNTHESIZE_RESPONSE))
    }

    /// The gate for `confirm_actions`, whose prompt is a [`Confirmation`](crate::Confirmation).
    ///
    /// The executors accept an approval of this prompt and no other, whichever node the gate stands before.
    pub fn gate<S: PlanState>() -> Gate<S> {
        Gate::before().prompt(|state: &S| state.plan().confirmation())
    }

    fn needs_approval(&self, effect: Effect) -> bool {
        let lowest = match self.confirm {
            Confirm::Changes => Effect::Write,
            Confirm::Destructive => Effect::Destructive,
        };
        effect >= lowest && !self.dry_run
    }

    fn system_prompt(&self, role: &str) -> String {
        format!("{}\n\n{role}", (self.instructions)()).trim_start().into()
    }

    /// Makes a node of work that knows nothing of the state's type.
    fn node<S: PlanState, W: Work>(&self, work: W) -> impl Node<S> + use<S, W> {
        Stage { agent: self.clone(), work }
    }
}

/// What a node does, apart from the state that it does it in.
trait Work: Send + Sync + 'static {
    fn run(&self, turn: Turn<'_>) -> impl Future<Output = Result<Progress>> + Send;
}

/// All that a node can see.
#[derive(Clone, Copy)]
struct Turn<'a> {
    agent: &'a Agent,
    messages: &'a [Message],
    plan: &'a Plan,
    ctx: &'a Ctx,
}

struct Stage<W> {
    agent: Agent,
    work: W,
}

impl<S: PlanState, W: Work> Node<S> for Stage<W> {
    async fn run(&self, state: Arc<S>, ctx: Ctx) -> Result<throughline::Command<S>> {
        let turn = Turn { agent: &self.agent, messages: state.messages(), plan: state.plan(), ctx: &ctx };
        Ok(S::record(self.work.run(turn).await?).into())
    }
}
