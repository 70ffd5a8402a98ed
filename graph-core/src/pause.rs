//! What a paused thread waits for, and what came of earlier pauses. All of it is plain data.

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Timestamp;

/// Everything that a thread waits for at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub(crate) id: PauseId,
    pub(crate) gates: Vec<WaitingGate>,
    pub(crate) questions: Vec<Question>,
    pub(crate) doubts: Vec<Doubt>,
}

impl Pause {
    /// The id to decide on. It stands for all the pause's gates, or for its only question or doubt.
    pub fn id(&self) -> &PauseId {
        &self.id
    }

    /// The gates that wait for an approval or a rejection.
    pub fn gates(&self) -> &[WaitingGate] {
        &self.gates
    }

    /// The questions that wait for an answer.
    pub fn questions(&self) -> &[Question] {
        &self.questions
    }

    /// The at-most-once steps that may or may not have happened.
    pub fn doubts(&self) -> &[Doubt] {
        &self.doubts
    }
}

/// The id of a pause, or of one gate, question or doubt in it. No id recurs. It is not a secret or a credential.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PauseId(String);

impl Deref for PauseId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for PauseId {
    fn as_ref(&self) -> &str {
        self
    }
}

impl From<String> for PauseId {
    fn from(id: String) -> Self {
        Self(id)
    }
}

impl fmt::Display for PauseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Which side of its node a gate is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// The node has not run.
    Before,
    /// The node has run and its update has been applied.
    After,
}

/// A gate that has fired.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WaitingGate {
    /// Shared by the gates that hold the same step of the same graph, which are decided together.
    pub id: PauseId,
    /// The nodes that lead from the root graph to the gate's graph.
    pub subgraph: Vec<String>,
    /// The gated node.
    pub node: String,
    /// Which side of the node the gate is on.
    pub side: Side,
    /// What the gate's prompt function returned, or null.
    pub prompt: Value,
}

/// A question from [`Ctx::ask`](crate::Ctx::ask).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Question {
    /// The id to answer.
    pub id: PauseId,
    /// The nodes that lead from the root graph to the asking node's graph.
    pub subgraph: Vec<String>,
    /// The node that asks.
    pub node: String,
    /// The key that the node gave.
    pub key: String,
    /// What the node wants to know.
    pub payload: Value,
    /// Why the last answer did not count.
    pub problem: Option<String>,
}

/// An at-most-once step that started and has no result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Doubt {
    /// The id to resolve.
    pub id: PauseId,
    /// The nodes that lead from the root graph to the step's graph.
    pub subgraph: Vec<String>,
    /// The node that ran the step.
    pub node: String,
    /// The key that the node gave.
    pub key: String,
    /// The step's idempotency key, by which the outside service may know it.
    pub idempotency_key: String,
    /// The error that the step's work returned, or why the last value given for it did not count.
    pub problem: Option<String>,
}

/// A gate's approval, as the log holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Approval {
    /// The id that was approved.
    pub id: PauseId,
    /// The nodes that lead from the root graph to the gate's graph.
    pub subgraph: Vec<String>,
    /// The gated node.
    pub node: String,
    /// Which side of the node the gate is on.
    pub side: Side,
    /// What the approver was shown.
    pub prompt: Value,
    /// Who approved, if they said.
    pub by: Option<String>,
    /// When.
    pub at: Timestamp,
}

/// A gate's rejection.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rejection {
    /// The gated node.
    pub node: String,
    /// Why.
    pub reason: String,
    /// Who rejected, if they said.
    pub by: Option<String>,
    /// When.
    pub at: Timestamp,
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the gate at `{}` was rejected: {}", self.node, self.reason)
    }
}

impl std::error::Error for Rejection {}

/// Why a node runs, when it was not reached in the ordinary way.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// A gate that names this node in `on_reject` was rejected.
    Rejected(Rejection),
    /// A node failed, and its error handler led here.
    Failed {
        /// The node that failed.
        node: String,
        /// The error's text.
        error: String,
    },
    /// A node outlasted its timeout, and its error handler led here.
    TimedOut {
        /// The node that timed out.
        node: String,
    },
}
