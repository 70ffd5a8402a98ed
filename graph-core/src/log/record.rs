//! The records of a log. They hold data, never the names of reducers or routers to call.
//!
//! The order of the fields of a task, a step and their parts is part of the format: see `line.rs`.

use serde::{Deserialize, Deserializer, Serialize};
use smallvec::SmallVec;

use super::{Cancel, Frame, Image, Path, Ticket, Wait, is_default};
use crate::json::Json;
use crate::{Cause, Metadata, Name, Parent, PartialText, PauseId, Rejection, Side, Spent, Status, Timeout, Timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Record {
    /// The whole thread. Nothing before it needs to be read.
    Snapshot(Box<Image>),
    /// Follows the snapshot that a fork, a copy or a rollback starts from, and names where that came from.
    Branch(Parent),
    /// Starts a run, whose first step drops whatever the last one left pending.
    Run(Start),
    /// Takes up a run that had stopped.
    Resume,
    /// Takes up a run whose owner died.
    Recover,
    /// The owner is about to stop, and wants another to carry on.
    Yield,
    Metadata(Metadata),
    Task {
        index: usize,
        result: Finished,
        #[serde(default, skip_serializing_if = "Path::is_root")]
        path: Path,
    },
    Step(Step),
    /// Changes the state and keeps the pending tasks.
    Edit {
        path: Path,
        writes: Writes,
        results: Writes,
    },
    /// Gates hold the next step.
    Hold {
        path: Path,
        gates: Vec<Shown>,
    },
    /// Sets a frame whole: when a task calls a graph, or when the code has changed. A new version voids approvals.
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
    /// A task waits for an answer, a message or a time.
    Wait {
        path: Path,
        wait: Box<Wait>,
    },
    /// A task has slept out its wait in place.
    Elapse {
        path: Path,
    },
    /// A step's value from a resolved doubt had the wrong type, so it is in doubt again.
    Doubt {
        path: Path,
        origin: Origin,
        problem: String,
    },
    /// Withdraws an intent that did not happen, or a wait that the task no longer has.
    Withdraw {
        path: Path,
    },
    Decision(Ruling),
    /// The graph at `path` has acted on its deadline or on a cancel.
    Heed {
        path: Path,
    },
    /// Every deadline up to this time has passed.
    Expire(Timestamp),
    Signal {
        name: String,
        key: u64,
        value: Json,
    },
    /// A topic's message, for the waits that were registered when it was published.
    Publication {
        name: String,
        waits: Vec<PauseId>,
        value: Json,
    },
    Queue(Box<Queued>),
    /// The first queued input has failed to start.
    Blocked,
    Cancel(Cancel),
    /// A call of a model, or of `tool`.
    Spend {
        path: Path,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tool: Option<String>,
        spent: Box<Spent>,
    },
    /// The graph at `path` has run for this many more milliseconds.
    Ran {
        #[serde(default, skip_serializing_if = "Path::is_root")]
        path: Path,
        ms: u64,
    },
    /// The graph at `path` is going to its `on_over_budget` node.
    WrapUp {
        path: Path,
    },
    /// What had been streamed of work that did not finish.
    Partial(Vec<PartialText>),
    /// A submitted call starts.
    Ticket(Box<Ticket>),
    /// A submitted call has ended. If it is cancelled while queued, it leaves the queue.
    Close {
        key: String,
        status: Status,
        at: Timestamp,
    },
    /// Forgets the ticket with this key, if it has closed.
    Discard(String),
    /// Mail that changes nothing, and why.
    Ignore(String),
    /// The owner lets go of the thread.
    End(End),
}

impl Record {
    /// Whether it leaves a pause or an ending as it stands.
    pub(super) fn is_news(&self) -> bool {
        use Record::*;
        matches!(self, Expire(_) | Signal { .. } | Publication { .. } | Queue(_) | Cancel(_) | Ignore(_))
            || matches!(self, Enter { .. } | Ran { .. } | Partial(_) | Metadata(_) | Close { .. } | Discard(_))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Start {
    pub(crate) key: Option<String>,
    /// The last entry before this run.
    pub(crate) after: u64,
    /// The entry whose state this run starts from: `after`, unless its input rolled a run back.
    pub(crate) base: u64,
    /// Resets the `per_run` fields.
    pub(crate) reset: Writes,
    pub(crate) routes_cancel: bool,
}

/// Input that waits its turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Queued {
    pub(crate) key: String,
    /// The state version that `writes` were made for.
    pub(crate) version: u32,
    pub(crate) writes: Writes,
    pub(crate) metadata: Metadata,
    pub(crate) deadline: Option<Timestamp>,
    /// It starts once the run before it is at rest, and need not wait for that to end for good.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) supersedes: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ticket: Option<Ticket>,
}

/// One operation on one field.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Write(pub(crate) Name, pub(crate) Op, pub(crate) Json);

/// Most updates touch one field, which then needs no allocation.
pub(crate) type Writes = SmallVec<Write, 1>;

impl Write {
    #[inline]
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
    pub(crate) writes: Writes,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) goto: Option<Vec<Pending>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) handoff: Vec<Name>,
    /// The error that a handler turned into this result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) handled: Option<Box<Cause>>,
}

/// A task that is yet to finish.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pending {
    pub(crate) node: Name,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub(crate) input: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<Box<Cause>>,
}

/// Reads null as a value, and not as the lack of one.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}

/// Merges the finished tasks' writes, or its own, and names the next tasks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Step {
    pub(crate) next: SmallVec<Pending, 1>,
    #[serde(skip_serializing_if = "Writes::is_empty")]
    pub(crate) results: Writes,
    #[serde(skip_serializing_if = "Path::is_root")]
    pub(crate) path: Path,
    #[serde(skip_serializing_if = "Source::is_tasks")]
    pub(crate) source: Source,
    #[serde(skip_serializing_if = "Writes::is_empty")]
    pub(crate) writes: Writes,
    /// Drops the finished tasks' writes too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) discard: bool,
    /// The run's, on its first step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) deadline: Option<Timestamp>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) mark: Vec<Mark>,
    /// Applied before `mark`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) unmark: Vec<Mark>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) handoff: Vec<Name>,
}

/// What closed a step. All but `Tasks` discard the tasks that have not finished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    #[default]
    Tasks,
    Input,
    EditAs(Name),
    /// A rejection, a deadline or a cancel. The finished tasks' writes still merge.
    Diversion,
}

impl Source {
    #[inline]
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
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) named_only: bool,
    pub(crate) deadline: Option<Timestamp>,
}

/// Where a wait or a doubt arose, in the user's terms.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Origin {
    pub(crate) subgraph: Vec<Name>,
    pub(crate) node: Name,
    pub(crate) key: String,
}

impl Origin {
    pub(super) fn describe(&self) -> (Vec<String>, String, String) {
        (crate::strings(&self.subgraph), self.node.to_string(), self.key.clone())
    }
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
    TimedOut(Timeout),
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
            Self::TimedOut(_) => Status::TimedOut,
            Self::Failed(_) => Status::Failed,
            Self::Cancelled => Status::Cancelled,
            Self::Stopped => Status::Stopped,
        }
    }

    /// Whether the run is over for good, so that the thread takes new input.
    pub(crate) fn is_final(&self) -> bool {
        matches!(self, Self::Done | Self::Rejected(_) | Self::TimedOut(_))
    }
}
