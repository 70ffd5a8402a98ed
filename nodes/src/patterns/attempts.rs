//! The state of an evaluator-optimizer.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use throughline::{State, Storable};

/// The state of a [`Refine`](super::Refine) graph: a task `I`, and the attempts at a `T` for it.
#[derive(State, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
#[non_exhaustive]
pub struct Refinement<I: Storable, T: Storable> {
    /// What is wanted.
    pub task: I,
    /// The draft that waits to be evaluated.
    #[state(per_run)]
    pub draft: Option<T>,
    /// The attempts that have been evaluated, oldest first.
    #[state(append, per_run)]
    pub attempts: Vec<Attempt<T>>,
}

/// One draft, and what was made of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt<T> {
    /// The draft, unless the model's reply was cut off or invalid.
    pub draft: Option<T>,
    /// Whether it passed every check, and the judge if there is one.
    pub passed: bool,
    /// How many checks it failed.
    pub failed_checks: usize,
    /// The judge's score, if it gave one.
    pub score: Option<u8>,
    /// What the generator is told.
    pub feedback: String,
}

/// A judgement of a draft.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    /// What the writer should change, if anything.
    pub feedback: String,
    /// How well the draft meets the criteria, from 0 to 10.
    #[schemars(range(max = 10))]
    pub score: u8,
    /// Whether it meets them all.
    pub passed: bool,
}

/// No attempt passed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("no draft passed in {attempts} attempts: {feedback}")]
#[non_exhaustive]
pub struct GaveUp<T> {
    /// The draft of the [best](Refinement::best) attempt, which may have failed a check.
    pub best: Option<T>,
    /// What was wrong with it.
    pub feedback: String,
    /// How many attempts were made.
    pub attempts: usize,
}

impl<I: Storable, T: Storable> Refinement<I, T> {
    /// The input for a task.
    pub fn of(task: I) -> Self {
        Self { task, draft: None, attempts: Vec::new() }
    }

    /// The attempt that passed, or else the one with the fewest failed checks, the highest score and the latest place.
    pub fn best(&self) -> Option<&Attempt<T>> {
        self.attempts.iter().max_by_key(|it| (it.passed, it.draft.is_some(), Reverse(it.failed_checks), it.score))
    }

    /// The draft that passed, or else the best of those that did not.
    pub fn result(&self) -> Result<T, GaveUp<T>> {
        match self.best().cloned().unwrap_or_else(|| Attempt::failed(None, String::new())) {
            Attempt { passed: true, draft: Some(draft), .. } => Ok(draft),
            Attempt { draft, feedback, .. } => Err(GaveUp { best: draft, feedback, attempts: self.attempts.len() }),
        }
    }
}

impl<T> Attempt<T> {
    pub(super) fn failed(draft: Option<T>, feedback: String) -> Self {
        Self { draft, passed: false, failed_checks: 0, score: None, feedback }
    }
}
