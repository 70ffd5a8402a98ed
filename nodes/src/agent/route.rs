//! `route_execution`: to the gate, or to the executor that the dependencies call for.

use throughline::{Node, Result};

use super::{Agent, PlanState, Progress, Turn, Work, names};
use crate::Action;

impl Agent {
    /// The node `route_execution`. It fails on a plan that cannot be ordered, so that nobody is asked to approve one.
    /// Give it the edges of [`router`](Self::router).
    pub fn route_execution<S: PlanState>(&self) -> impl Node<S> + use<S> {
        self.node(RouteExecution)
    }

    /// Routes to `confirm_actions` if any unfinished action needs a yes, and otherwise as [`executor`](Self::executor).
    pub fn router<S: PlanState>(&self) -> impl Fn(&S) -> &'static str + Send + Sync + use<S> {
        let agent = self.clone();
        move |state| {
            let needs_yes = |it: &Action| agent.tools.get(&it.tool).is_some_and(|it| agent.needs_approval(&it));
            if state.plan().pending().any(needs_yes) { names::CONFIRM_ACTIONS } else { Self::executor(state) }
        }
    }

    /// Routes to `execute_sequential` if the plan has dependencies, and otherwise to `execute_parallel`.
    pub fn executor<S: PlanState>(state: &S) -> &'static str {
        if state.plan().has_dependencies() { names::EXECUTE_SEQUENTIAL } else { names::EXECUTE_PARALLEL }
    }
}

struct RouteExecution;

impl Work for RouteExecution {
    async fn run(&self, turn: Turn<'_>) -> Result<Progress> {
        turn.plan.check()?;
        Ok(Progress::default())
    }
}
