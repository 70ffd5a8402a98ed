//! The state of plan-and-execute, and what its models see of it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use throughline::{Overrun, State};

use crate::Stop;

/// The bytes of results in one prompt: about 20,000 tokens.
const ROOM: usize = 60_000;

/// The state of a [`PlanAndExecute`](super::PlanAndExecute) graph.
#[derive(State, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mission {
    /// What is wanted.
    pub goal: String,
    /// The steps that are still to come, next first.
    #[state(per_run)]
    pub plan: Vec<String>,
    /// The steps that were carried out, oldest first.
    #[state(append, per_run)]
    pub done: Vec<StepReport>,
    /// The answer, or why there is none, once the run has ended.
    #[state(per_run)]
    pub outcome: Option<Result<String, Unfinished>>,
}

/// A step, and what came of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepReport {
    /// The step, as the planner wrote it.
    pub step: String,
    /// The agent's answer, or why it stopped before it had one.
    pub result: Result<String, Stop>,
}

/// Why a [`Mission`] has no answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unfinished {
    /// The planner says that the goal cannot be reached, for this reason.
    #[error("the planner gave up: {0}")]
    Impossible(String),
    /// The limit on steps was reached, and the plan holds what is left.
    #[error("the limit on steps was reached")]
    OutOfSteps,
    /// The planner's replies were invalid, or kept repeating a step that brought nothing new.
    #[error("the planner gave no usable plan: {0}")]
    NoPlan(String),
    /// A budget was used up. The plan's first step may be partly done.
    #[error("{0}")]
    OverBudget(Box<Overrun>),
}

impl Mission {
    /// The input for a run.
    pub fn of(goal: impl Into<String>) -> MissionUpdate {
        Self::update().goal(goal)
    }

    /// The answer, with a run that has none as an error.
    pub fn answer(&self) -> throughline::Result<&str> {
        Ok(self.outcome.as_ref().ok_or("the run has not ended")?.as_deref().map_err(Clone::clone)?)
    }

    /// The goal, the plan and every step. From the latest back, each result may take half of the room that is left.
    pub(super) fn briefing(&self) -> String {
        let mut room = ROOM;
        let mut done: Vec<_> = self.done.iter().rev().map(|report| report.shown(&mut room)).collect();
        done.reverse();
        json!({ "goal": self.goal, "done": done, "plan": self.plan }).to_string()
    }

    /// Whether the last two steps were `step`, with the same result.
    pub(super) fn is_stuck_on(&self, step: &str) -> bool {
        matches!(self.done.as_slice(), [.., before, last] if before == last && last.step == step)
    }
}

impl StepReport {
    fn shown(&self, room: &mut usize) -> Value {
        let text = match &self.result {
            Ok(text) => text,
            Err(stop) => return json!({ "step": self.step, "failed": format!("{stop}; it may be partly done") }),
        };
        let kept = &text[..text.floor_char_boundary(*room / 2)];
        *room -= kept.len();
        let field = if kept.len() < text.len() { "start_of_result" } else { "result" };
        json!({ "step": self.step, field: kept })
    }
}
