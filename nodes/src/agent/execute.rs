//! `execute_parallel` and `execute_sequential`, and the one scheduler behind them and the planner's reads.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::Deserialize;
use serde_json::Value;
use throughline::{Error, Node, Result};

use super::{Agent, PlanState, Progress, Turn, Work};
use crate::{Action, ActionResult, Confirmation, Effect, Plan, Tool};

impl Agent {
    /// The node `execute_parallel`: runs the actions that have no result, several at once.
    ///
    /// An action that needs a yes runs only if the run's log holds an approval that showed it with these arguments.
    /// A failed action skips those that depend on it. A cycle or an unknown dependency fails the node before anything
    /// runs.
    pub fn execute_parallel<S: PlanState>(&self) -> impl Node<S> + use<S> {
        self.node(Execute { at_once: self.concurrency })
    }

    /// The node `execute_sequential`: as [`execute_parallel`](Self::execute_parallel), but one at a time, in the
    /// plan's order except where a dependency comes later.
    pub fn execute_sequential<S: PlanState>(&self) -> impl Node<S> + use<S> {
        self.node(Execute { at_once: 1 })
    }
}

struct Execute {
    at_once: usize,
}

impl Work for Execute {
    async fn run(&self, turn: Turn<'_>) -> Result<Progress> {
        turn.plan.check()?;
        let mut plan = turn.plan.clone();
        // Judged before anything runs, while the plan stands as it did when the person saw it.
        for action in unapproved(turn) {
            plan.results.insert(action.id.clone(), ActionResult::Refused("no approval showed this call".into()));
        }
        Executor::of_all(turn, self.at_once).run(&mut plan, BTreeSet::new()).await?;
        Ok(Progress::replacing(turn.plan, plan))
    }
}

/// An edit voids approvals, but a call that ran before it must still give its result, or it would be made again.
pub(super) fn unapproved(Turn { agent, tools, plan, ctx, .. }: Turn<'_>) -> impl Iterator<Item = &Action> {
    let shown = LazyCell::new(|| {
        ctx.approvals().iter().filter_map(|it| Confirmation::deserialize(&it.prompt).ok()).collect::<Vec<_>>()
    });
    plan.pending().filter(move |action| {
        tools.get(&action.tool).is_some_and(|tool| agent.needs_approval(tool) && !tool.has_run(ctx, &action.id))
            && !shown.iter().any(|confirmation| confirmation.covers(plan, action))
    })
}

/// Starts each action once its dependencies have results.
pub(super) struct Executor<'a> {
    turn: Turn<'a>,
    at_once: usize,
    /// Actions with a greater effect are left for later.
    up_to: Effect,
}

impl<'a> Executor<'a> {
    pub(super) fn of_reads(turn: Turn<'a>) -> Self {
        Self { turn, at_once: turn.agent.concurrency, up_to: Effect::Read }
    }

    pub(super) fn of_all(turn: Turn<'a>, at_once: usize) -> Self {
        Self { turn, at_once, up_to: Effect::Destructive }
    }

    /// Runs the pending actions, apart from those in `held`.
    pub(super) async fn run(&self, plan: &mut Plan, held: BTreeSet<String>) -> Result<()> {
        let mut started = held;
        let mut running = FuturesUnordered::new();
        let mut first_error = None;
        loop {
            while first_error.is_none() && running.len() < self.at_once {
                let Some(action) = plan.pending().find(|it| !started.contains(&it.id) && self.is_ready(plan, it))
                else {
                    break;
                };
                let id = action.id.clone();
                started.insert(id.clone());
                match self.prepare(plan, action) {
                    Ok((tool, args)) => {
                        running.push(async move { (tool.call(self.turn.ctx, &id, &args).await, tool, id) })
                    }
                    Err(result) => _ = plan.results.insert(id, result),
                }
            }
            // After an error the calls in flight still finish: dropping one would leave it in doubt.
            let Some((called, tool, id)) = running.next().await else { return first_error.map_or(Ok(()), Err) };
            // Failing on an overrun would lose what the other calls have done.
            let called = called.or_else(|error| match error.downcast_ref().and_then(Error::overrun) {
                Some(overrun) => {
                    plan.met_budget = true;
                    Ok(ActionResult::Failed(overrun.to_string()))
                }
                None => Err(error),
            });
            match called {
                Ok(ActionResult::Failed(why)) if tool.delegates() && tool.effect() != Effect::Read => {
                    plan.results.insert(id, ActionResult::Failed(format!("{why}; it may have done part of the task")));
                }
                Ok(result) => _ = plan.results.insert(id, result),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
    }

    fn is_ready(&self, plan: &Plan, action: &Action) -> bool {
        let tool = self.turn.tools.get(&action.tool);
        tool.is_none_or(|tool| tool.effect() <= self.up_to) && plan.awaited(action).is_empty()
    }

    /// The call to make, or the result of not making it.
    fn prepare(&self, plan: &Plan, action: &Action) -> Result<(&'a Tool, Value), ActionResult> {
        let agent = self.turn.agent;
        let tool = self.turn.tools.get(&action.tool);
        let tool = tool.ok_or_else(|| ActionResult::Failed(format!("there is no tool `{}`", action.tool)))?;
        let rehearsed = agent.dry_run && tool.effect() != Effect::Read;
        for id in action.dependencies() {
            match plan.results.get(&id) {
                Some(ActionResult::Done(_)) => {}
                Some(ActionResult::DryRun(_)) if rehearsed => {}
                _ => return Err(ActionResult::Skipped(format!("it depends on {id}, which was not done"))),
            }
        }
        let args = plan.bind(&action.args).map_err(ActionResult::Failed)?.args;
        if rehearsed { Err(ActionResult::DryRun(args)) } else { Ok((tool, args)) }
    }
}
