//! Limits on what a run or a thread may use.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Cost, Ctx, Usage};

/// Limits for [`StateGraph::budget`](crate::StateGraph::budget) and `thread_budget`. A new one limits nothing.
///
/// A budget is checked before each step and each call, and never cuts one short. So counts of calls are exact, while
/// tokens, dollars and time can pass their limit by what the calls under way go on to use.
///
/// ```
/// # use throughline::prelude::*;
/// let budget = Budget::new().model_calls(20).dollars(0.50).running_time(std::time::Duration::from_secs(120));
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Budget(Vec<Limit>);

impl Budget {
    /// A budget with no limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits steps, those of subgraphs included.
    pub fn steps(self, steps: u64) -> Self {
        self.with(Limit::Steps(steps))
    }

    /// Limits calls of models.
    pub fn model_calls(self, calls: u64) -> Self {
        self.with(Limit::ModelCalls(calls))
    }

    /// Limits calls of tools.
    pub fn tool_calls(self, calls: u64) -> Self {
        self.with(Limit::ToolCalls(calls))
    }

    /// Limits tokens, sent and written together.
    pub fn tokens(self, tokens: u64) -> Self {
        self.with(Limit::Tokens(tokens))
    }

    /// Limits cost. Calling a model that has no price is then an error.
    pub fn dollars(self, dollars: f64) -> Self {
        self.with(Limit::Cost(Cost::dollars(dollars)))
    }

    /// Limits the time spent running, which leaves out pauses.
    pub fn running_time(self, time: Duration) -> Self {
        self.with(Limit::RunningTime(time))
    }

    /// Takes every limit that `other` sets, in place of this budget's own of that kind.
    pub fn and(self, other: Self) -> Self {
        other.0.into_iter().fold(self, Self::with)
    }

    /// Adds the limits of `other`, so that of two of a kind the lower holds.
    pub fn within(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self.0.sort_by(|a, b| b.cmp(a));
        Self::new().and(self)
    }

    fn with(mut self, limit: Limit) -> Self {
        self.0.retain(|old| std::mem::discriminant(old) != std::mem::discriminant(&limit));
        self.0.push(limit);
        self
    }

    pub(crate) fn limits(&self) -> &[Limit] {
        &self.0
    }
}

/// One limit of a [`Budget`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    /// On steps.
    Steps(u64),
    /// On calls of models.
    ModelCalls(u64),
    /// On calls of tools.
    ToolCalls(u64),
    /// On tokens.
    Tokens(u64),
    /// On cost.
    #[serde(rename = "nanodollars")]
    Cost(Cost),
    /// On running time.
    RunningTime(Duration),
}

impl Limit {
    /// Whether it leaves no room for `wanted`, which is one step or one call.
    pub(crate) fn refuses(self, spent: &Usage, wanted: &Usage) -> bool {
        match self {
            Self::Steps(limit) => wanted.steps > 0 && spent.steps >= limit,
            Self::ModelCalls(limit) => wanted.model_calls > 0 && spent.model_calls >= limit,
            Self::ToolCalls(limit) => wanted.tool_calls > 0 && spent.tool_calls >= limit,
            Self::Tokens(limit) => wanted.model_calls > 0 && spent.tokens() >= limit,
            Self::Cost(limit) => wanted.model_calls > 0 && spent.cost >= limit,
            Self::RunningTime(limit) => Duration::from_millis(spent.running_ms) >= limit,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, what) = match *self {
            Self::Steps(count) => (count, "step"),
            Self::ModelCalls(count) => (count, "model call"),
            Self::ToolCalls(count) => (count, "tool call"),
            Self::Tokens(count) => (count, "token"),
            Self::Cost(cost) => return cost.fmt(f),
            Self::RunningTime(time) => return write!(f, "{time:?} of running time"),
        };
        write!(f, "{count} {what}{}", if count == 1 { "" } else { "s" })
    }
}

/// A budget that had no room for the next step or call.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Overrun {
    /// The limit that was reached.
    pub limit: Limit,
    /// What had been used under that budget.
    pub spent: Usage,
    /// Whether it is the budget for the thread's whole life, and not for a run.
    pub lifetime: bool,
    /// The nodes that lead from the root graph to the graph whose budget it is.
    pub subgraph: Vec<String>,
}

impl Overrun {
    /// Whether the task is under this budget itself. If not, it is that of a graph which the task called.
    pub fn binds(&self, ctx: &Ctx) -> bool {
        self.subgraph.len() <= ctx.path().len()
    }
}

impl fmt::Display for Overrun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subgraph[..] {
            _ if self.lifetime => f.write_str("the thread"),
            [] => f.write_str("the run"),
            path => write!(f, "the graph called at `{}`", path.join("/")),
        }?;
        write!(f, " has used up its budget of {}", self.limit)
    }
}

impl std::error::Error for Overrun {}
