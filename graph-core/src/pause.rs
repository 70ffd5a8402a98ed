//! What a paused thread waits for. All of it is plain data.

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
    pub(crate) timers: Vec<Timer>,
    pub(crate) listeners: Vec<Listener>,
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

    /// The tasks that sleep, or wait to be retried.
    pub fn timers(&self) -> &[Timer] {
        &self.timers
    }

    /// The tasks that wait for a signal or a topic.
    pub fn listeners(&self) -> &[Listener] {
        &self.listeners
    }
}

/// The id of a pause, or of one gate, question or doubt in it. No id recurs. It is not a secret or a credential.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PauseId(String);

impl PauseId {
    /// The id that [`bits`](Self::bits) gave this number for.
    pub fn from_bits(bits: u128) -> Self {
        Self(format!("{:016x}-{}", bits >> 64, bits as u64))
    }

    /// The id as one number, or `None` if it was made from text that is no id.
    pub fn bits(&self) -> Option<u128> {
        let (life, number) = self.split_once('-').filter(|(life, _)| life.len() == 16)?;
        Some(u128::from(u64::from_str_radix(life, 16).ok()?) << 64 | u128::from(number.parse::<u64>().ok()?))
    }
}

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
    /// Whether it is [`named_only`](crate::Gate::named_only).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub named_only: bool,
    /// When it stops waiting.
    pub deadline: Option<Timestamp>,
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
    /// Tells apart the tasks of a fan-out. It starts with the id that the task's events have.
    pub task: String,
    /// The key that the node gave.
    pub key: String,
    /// What the node wants to know.
    pub payload: Value,
    /// When it stops waiting.
    pub deadline: Option<Timestamp>,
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

/// A task that waits for a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Timer {
    /// The nodes that lead from the root graph to the node's graph.
    pub subgraph: Vec<String>,
    /// The node that waits.
    pub node: String,
    /// The key that the node gave, or `retry`.
    pub key: String,
    /// When it goes on.
    pub until: Timestamp,
}

/// A task that waits for a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Listener {
    /// The nodes that lead from the root graph to the node's graph.
    pub subgraph: Vec<String>,
    /// The node that waits.
    pub node: String,
    /// The name of the signal or the topic.
    pub name: String,
    /// Whether that is a topic.
    pub topic: bool,
    /// When it stops waiting.
    pub deadline: Option<Timestamp>,
    /// Why the last message did not count.
    pub problem: Option<String>,
}
