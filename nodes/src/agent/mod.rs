//! An agent, and the graphs that it makes: plan, confirm, execute; a tool-calling loop; and a team.

mod confirm;
mod context;
mod delegate;
mod execute;
pub(crate) mod handoff;
mod meta;
mod planner;
mod react;
mod route;
mod state;
mod stop;
mod synthesize;
mod team;
mod turn;

use std::sync::Arc;

use throughline::{Budget, END, Gate, START, StateGraph};

pub use self::context::Context;
use self::handoff::Handoff;
pub(crate) use self::meta::INVOKE;
pub use self::meta::invoke_tool;
pub use self::state::{Chat, ChatUpdate, PlanState, Progress};
pub use self::team::Team;
use self::turn::{Turn, Work};
use crate::{Effect, Model, Tool, Toolbox};

const CUT_OFF_CALLS: &str = "the reply was cut off, so none of its calls was made: make them again, fewer at once";
const NO_REPLY: &str = "[The model wrote no reply.]";

/// The names of the nodes in [`Agent::graph`], [`Agent::react`] and [`Team::graph`].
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
    /// Calls a tool-calling agent's model.
    pub const MODEL: &str = "model";
    /// Runs the tools that it called.
    pub const TOOLS: &str = "tools";
    /// Ends a turn whose budget is used up.
    pub const OVER_BUDGET: &str = "over_budget";
    /// Chooses which member of a team speaks.
    pub const NEXT_SPEAKER: &str = "next_speaker";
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

/// A model, its tools and their limits, from which [`react`](Self::react) and [`graph`](Self::graph) make graphs.
///
/// Clones share the model and the tools.
#[derive(Clone)]
pub struct Agent {
    model: Arc<dyn Model>,
    tools: Toolbox,
    instructions: Arc<dyn Fn() -> String + Send + Sync>,
    confirm: Confirm,
    dry_run: bool,
    max_rounds: Option<usize>,
    max_actions: usize,
    concurrency: usize,
    history_turns: usize,
    context: Context,
    patience: usize,
    budget: Budget,
    handoffs: Vec<Handoff>,
    /// Its name in a team.
    name: Option<String>,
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
            max_rounds: None,
            max_actions: 200,
            concurrency: 8,
            history_turns: 20,
            context: Context::Trim(100_000),
            patience: 4,
            budget: Budget::new(),
            handoffs: Vec::new(),
            name: None,
        }
    }

    /// Starts its system prompts with the application's own text.
    #[must_use]
    pub fn instructions(self, instructions: impl Into<String>) -> Self {
        let instructions = instructions.into();
        self.instructions_with(move || instructions.clone())
    }

    /// Like [`instructions`](Self::instructions), with text that is made afresh each time, and so can tell the time.
    #[must_use]
    pub fn instructions_with(self, instructions: impl Fn() -> String + Send + Sync + 'static) -> Self {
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
    ///
    /// For [`react`](Self::react), it is a budget of that many model calls.
    #[must_use]
    pub fn max_rounds(self, max_rounds: usize) -> Self {
        Self { max_rounds: Some(max_rounds), ..self }
    }

    /// Limits the actions in a plan (200), which changes nothing if it asks for more, and the calls in one reply.
    #[must_use]
    pub fn max_actions(self, max_actions: usize) -> Self {
        Self { max_actions, ..self }
    }

    /// Limits how many tools run at once (8, and at least 1).
    #[must_use]
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: concurrency.max(1), ..self }
    }

    /// Limits how many earlier turns the model is sent (20), unless they are summarised. The thread keeps them all.
    #[must_use]
    pub fn history_turns(self, history_turns: usize) -> Self {
        Self { history_turns, ..self }
    }

    /// Limits the size of each request (`Context::Trim(100_000)`).
    #[must_use]
    pub fn context(self, context: Context) -> Self {
        Self { context, ..self }
    }

    /// Stops the model after this many rounds in a row (4, and at least 3) in which every call failed or repeated an
    /// earlier one with the same result. It is warned first.
    #[must_use]
    pub fn patience(self, rounds: usize) -> Self {
        Self { patience: rounds.max(3), ..self }
    }

    /// Limits each run of its graphs. Limits that `budget` does not set stay as they were.
    #[must_use]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget: self.budget.clone().and(budget), ..self }
    }

    /// Its tools, which can be changed while it runs.
    pub fn tools(&self) -> &Toolbox {
        &self.tools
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
            .budget(self.budget.clone())
            .on_over_budget(SYNTHESIZE_RESPONSE)
    }

    /// The gate for `confirm_actions`, whose prompt is a [`Confirmation`](crate::Confirmation).
    ///
    /// The executors accept an approval of this prompt and no other, whichever node the gate stands before.
    pub fn gate<S: PlanState>() -> Gate<S> {
        Gate::before().prompt(|state: &S| state.plan().confirmation())
    }

    fn needs_approval(&self, tool: &Tool) -> bool {
        let lowest = match self.confirm {
            Confirm::Changes => Effect::Write,
            Confirm::Destructive => Effect::Destructive,
        };
        tool.effect() >= lowest && !tool.delegates() && !self.dry_run
    }

    fn system_prompt(&self, role: &str) -> String {
        format!("{}\n\n{role}", (self.instructions)()).trim().into()
    }
}
