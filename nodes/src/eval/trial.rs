//! One case's run: driving it through its pauses, and what scorers see of it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use throughline::{Call, Decision, EventKind, Input, Outcome, Pause, Result, State, Thread, Usage};

use crate::ToolCall;

/// A case that has run, as a scorer sees it.
#[non_exhaustive]
pub struct Trial<C, S, F = ()> {
    /// The case.
    pub case: Arc<C>,
    /// What [`Eval::per_case`](super::Eval::per_case) made beside the graph.
    pub fixture: F,
    /// How the run ended. It is still paused if the case had no answer left.
    pub outcome: Outcome<S>,
    /// The nodes in the order in which they finished. One in a subgraph is named like `research/model`.
    pub path: Vec<String>,
    /// The tools that ran, in the order in which they started.
    pub tool_calls: Vec<ToolCall>,
    /// Each time that the run paused.
    pub pauses: Vec<Pause>,
    /// What its calls of models and tools used.
    pub usage: Usage,
}

impl<C, S, F> Trial<C, S, F> {
    /// The state that the run ended on.
    pub fn state(&self) -> &S {
        self.outcome.state()
    }
}

/// What a case says to a pause. In JSON it is `"approve"`, `{"reject": "why"}` or `{"value": …}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// Approves a gate.
    Approve,
    /// Rejects a gate, with a reason.
    Reject(String),
    /// Answers a question.
    Value(Value),
}

impl Answer {
    fn decide(self, pause: &Pause) -> Result<Decision> {
        Ok(match (self, pause.gates().first(), pause.questions().first()) {
            (Self::Approve, Some(gate), _) => Decision::approve(&gate.id),
            (Self::Reject(why), Some(gate), _) => Decision::reject(&gate.id, why),
            (Self::Value(value), _, Some(question)) => Decision::answer(&question.id, value),
            (Self::Value(_), ..) => return Err("the next answer is for a question, but none is waiting".into()),
            _ => return Err("the next answer is for a gate, but none is waiting".into()),
        })
    }
}

/// What has been seen of a run. It is kept apart from the run's future, so that a failure or a timeout loses none of it.
#[derive(Default)]
pub(super) struct Trace {
    pub(super) path: Vec<String>,
    pub(super) tool_calls: Vec<ToolCall>,
    pub(super) pauses: Vec<Pause>,
    pub(super) usage: Usage,
}

impl Trace {
    /// Runs until the end, or until a pause for which no answer is left. Answers that were not needed stay in `answers`.
    pub(super) async fn drive<S: State>(
        &mut self,
        thread: &Thread<S>,
        input: Input<S>,
        answers: &mut impl Iterator<Item = Answer>,
    ) -> Result<Outcome<S>> {
        let mut outcome = self.follow(thread.invoke(input)).await?;
        while let Outcome::Paused(pause) = &outcome {
            self.pauses.push(Pause::clone(pause));
            let Some(answer) = answers.next() else { break };
            outcome = self.follow(thread.resume(answer.decide(pause)?)).await?;
        }
        Ok(outcome)
    }

    pub(super) async fn follow<S: State>(&mut self, call: Call<S>) -> Result<Outcome<S>> {
        let mut events = call.stream();
        while let Some(event) = events.next().await {
            let event = event?;
            match event.kind {
                EventKind::TaskFinished => {
                    let names: Vec<_> = event.path().iter().map(|name| name.as_str()).chain(event.node()).collect();
                    self.path.push(names.join("/"));
                }
                EventKind::ToolCall { name, id, arguments, .. } => {
                    self.tool_calls.push(ToolCall { id, name, args: arguments });
                }
                EventKind::Spent(spent) => self.usage += spent.usage,
                EventKind::Finished(outcome) => return Ok(outcome),
                _ => {}
            }
        }
        Err("the run ended without an outcome".into())
    }
}
