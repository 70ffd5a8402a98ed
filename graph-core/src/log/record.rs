//! The records of a log. They hold data, never the names of reducers or routers to call.

use serde::{Deserialize, Serialize};

use super::{Frame, Image, Path};
use crate::json::Json;
use crate::{Cause, Metadata, Name, Parent, Rejection, Side, Status, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Record {
    /// The whole thread. Nothing before it needs to be read.
    Snapshot(Box<Image>),
    /// Follows the snapshot that a fork, a copy or a rollback starts from, and names where that came from.
    Branch(Parent),
    /// Starts a run, after entry `after`, and drops whatever the last one left pending.
    Run {
        key: Option<String>,
        after: u64,
        reset: Vec<Write>,
    },
    /// Takes up a run that had stopped.
    Resume,
    Metadata(Metadata),
    Task {
        #[serde(default, skip_serializing_if = "Path::is_root")]
        path: Path,
        index: usize,
        result: Finished,
    },
    Step(Step),
    /// Changes the state and keeps the pending tasks.
    Edit {
        path: Path,
        writes: Vec<Write>,
        results: Vec<Write>,
    },
    /// Gates hold the next step.
    Hold {
        path: Path,
        gates: Vec<Shown>,
    },
    /// Sets a frame whole: when a task calls a graph, or when the fields of a state have changed in the code.
    Enter {
        path: Path,
        frame: Box<Frame>,
    },
    /// An at-most-once step is about to run.
    Intent {
        path: Path,
        origin: Origin,
    },
    /// A step's work has finished.
    Result {
        path: Path,
        value: Json,
    },
    /// With `problem`, reopens a question whose answer had the wrong type.
    Question {
        path: Path,
        origin: Origin,
        payload: Json,
        problem: Option<String>,
    },
    /// A step's value from a resolved doubt had the wrong type, so it is in doubt again.
    Doubt {
        path: Path,
        origin: Origin,
        problem: String,
    },
    /// Withdraws an intent that did not happen, or a question that is no longer asked.
    Withdraw {
        path: Path,
    },
    Decision(Ruling),
    /// The owner lets go of the thread.
    End(End),
}

/// One operation on one field.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Write(pub(crate) Name, pub(crate) Op, pub(crate) Json);

impl Write {
    pub(crate) fn new(field: &'static str, op: Op, value: Json) -> Self {
        Self(Name::new_static(field), op, value)
    }
}

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    Set,
    Append,
    Merge,
    /// Its step's results hold the `At` that says where each edit landed.
    ById,
    At,
    /// Its step's results hold a `Set` of the outcome, as they do for `Reduce`.
    Add,
    Reduce,
}

/// What a task returned.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Finished {
    pub(crate) writes: Vec<Write>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) goto: Option<Vec<Pending>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) handoff: Vec<Name>,
    /// The error that a handler turned into this result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) handled: Option<Cause>,
}

/// A task that is yet to finish.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pending {
    pub(crate) node: Name,
    /// A list of at most one, because an `Option` could not tell a null input from none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) input: Vec<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<Box<Cause>>,
}

/// Merges the finished tasks' writes, or its own, and names the next tasks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Step {
    #[serde(skip_serializing_if = "Path::is_root")]
    pub(crate) path: Path,
    #[serde(skip_serializing_if = "Source::is_tasks")]
    pub(crate) source: Source,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) writes: Vec<Write>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) results: Vec<Write>,
    pub(crate) next: Vec<Pending>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) mark: Vec<Mark>,
    /// Applied before `mark`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) unmark: Vec<Mark>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) handoff: Vec<Name>,
}

/// What closed a step. All but `Tasks` discard the pending tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    #[default]
    Tasks,
    Input,
    EditAs(Name),
    Rejection,
}

impl Source {
    pub(crate) fn is_tasks(&self) -> bool {
        matches!(self, Self::Tasks)
    }
}

/// Progress towards a node that is not yet pending.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Mark {
    /// `from` has reached join number `nth` of those that lead to `to`.
    Join {
        to: Name,
        nth: usize,
        from: Name,
    },
    Deferred {
        node: Name,
        cause: Option<Cause>,
    },
}

/// A gate, as it was shown.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Shown {
    pub(crate) node: Name,
    pub(crate) side: Side,
    pub(crate) prompt: Json,
}

/// Where a question or a doubt arose, in the user's terms.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Origin {
    pub(crate) subgraph: Vec<Name>,
    pub(crate) node: Name,
    pub(crate) key: String,
}

/// A decision on what waits at `path`. `named` is the number of the id that the caller gave.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ruling {
    pub(crate) path: Path,
    pub(crate) named: u64,
    pub(crate) verdict: Verdict,
    pub(crate) by: Option<String>,
    pub(crate) at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Approve,
    Reject(String),
    Answer(Json),
    Happened(Json),
    DidNotHappen,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum End {
    Done,
    Paused,
    Rejected(Rejection),
    Failed(String),
    Cancelled,
    Stopped,
}

impl End {
    pub(crate) fn status(&self) -> Status {
        match self {
            Self::Done => Status::Done,
            Self::Paused => Status::Paused,
            Self::Rejected(_) => Status::Rejected,
            Self::Failed(_) => Status::Failed,
            Self::Cancelled => Status::Cancelled,
            Self::Stopped => Status::Stopped,
        }
    }

    /// Whether the run is over for good, so that the thread takes new input.
    pub(crate) fn is_final(&self) -> bool {
        matches!(self, Self::Done | Self::Rejected(_))
    }
}
