//! What came of a pause, and why a node runs.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Overrun, PauseId, Side, Timestamp};

/// A gate's approval, as the log holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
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
#[serde(deny_unknown_fields)]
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

/// A deadline that ended a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Timeout {
    /// The node whose gate nobody decided, or `None` if it was the run's own deadline.
    pub gate: Option<String>,
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.gate {
            Some(node) => write!(f, "nobody decided the gate at `{node}` in time"),
            None => f.write_str("the run passed its deadline"),
        }
    }
}

impl std::error::Error for Timeout {}

/// Why a node runs, when it was not reached in the ordinary way.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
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
    /// A node outlasted its timeout and its error handler led here, or its gate passed its deadline.
    TimedOut {
        /// That node.
        node: String,
    },
    /// The run passed its deadline.
    Overdue,
    /// A budget had no room for the next step or call.
    OverBudget(Box<Overrun>),
    /// The run was cancelled.
    Cancelled,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(rejection) => rejection.fmt(f),
            Self::Failed { node, error } => write!(f, "`{node}` failed: {error}"),
            Self::TimedOut { node } => write!(f, "`{node}` timed out"),
            Self::Overdue => Timeout { gate: None }.fmt(f),
            Self::OverBudget(overrun) => overrun.fmt(f),
            Self::Cancelled => f.write_str("the run was cancelled"),
        }
    }
}
