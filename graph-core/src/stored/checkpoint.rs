//! Points in a thread's past.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::error;
use crate::{Error, Timestamp};

/// A point in a thread's history, at which its state can be read, forked or rolled back to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkpoint {
    /// Its id within the thread.
    pub id: CheckpointId,
    /// When it was written.
    pub time: Timestamp,
    /// What led to it.
    pub kind: CheckpointKind,
    /// Which run it is part of, from 1.
    pub run: u64,
    /// How many steps that run had taken.
    pub step: u64,
    /// The nodes that ran, if a step led to it.
    pub ran: Vec<String>,
    /// A node's name for each task that was pending.
    pub next: Vec<String>,
    /// Where it came from, if it starts a branch.
    pub parent: Option<Parent>,
}

impl Checkpoint {
    /// The point that this one goes on from, given the checkpoint before it in the log. That is where a rollback went
    /// back to, and for a thread's first input or edit it is the [origin](CheckpointId::ORIGIN).
    pub fn follows(&self, previous: Option<CheckpointId>) -> Option<CheckpointId> {
        // A fork's parent is in another log, and a fork starts its own.
        match (&self.parent, self.id.entry) {
            (None, 1) => previous.or(Some(CheckpointId::ORIGIN)),
            (Some(parent), 2..) => parent.checkpoint.or(previous),
            _ => previous,
        }
    }
}

/// What led to a [`Checkpoint`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckpointKind {
    /// A run's input was applied.
    Input,
    /// A step of the root graph merged.
    Step,
    /// The run paused. What its open tasks had recorded is part of the checkpoint.
    Pause,
    /// A rejection, a deadline or a cancel sent the run to another node.
    Diversion,
    /// The state was edited.
    Edit,
    /// The thread was forked, copied or rolled back.
    Branch,
}

/// Identifies a checkpoint within its thread. Later ones compare greater. As text it looks like `12.3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct CheckpointId {
    pub(crate) entry: u64,
    pub(crate) position: usize,
}

impl CheckpointId {
    /// The state that a thread was made with, before any update. No history lists it, but until it is pruned it can be
    /// read, forked and rolled back to.
    pub const ORIGIN: Self = Self { entry: 1, position: 0 };

    /// The least id that is greater, so that the history [`before`](crate::History::before) it starts with this one.
    #[must_use]
    pub fn just_after(self) -> Self {
        Self { position: self.position.saturating_add(1), ..self }
    }

    /// As text that sorts as the ids do, and parses like the short form.
    pub fn padded(self) -> String {
        format!("{:010}.{:08}", self.entry, self.position)
    }
}

impl fmt::Display for CheckpointId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.entry, self.position)
    }
}

impl FromStr for CheckpointId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = |(entry, position): (&str, &str)| {
            Some(Self { entry: entry.parse().ok()?, position: position.parse().ok()? })
        };
        text.split_once('.')
            .and_then(parse)
            .ok_or_else(|| error!(InvalidInput, "`{}` is no checkpoint id", text.escape_debug()))
    }
}

impl From<CheckpointId> for String {
    fn from(id: CheckpointId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for CheckpointId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

/// Where a fork, a copy or a rollback came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Parent {
    /// The thread.
    pub thread: String,
    /// The checkpoint, or `None` for a copy, or for input that rolled a run back.
    pub checkpoint: Option<CheckpointId>,
}
