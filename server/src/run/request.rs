//! What a client asks of a run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use throughline_core::{CheckpointId, Metadata};

use crate::ApiError;
use crate::api::{OneOrMany, Unsupported};
use crate::stream::{Mode, Modes};

/// A run to start.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct RunRequest {
    /// An assistant's id, or a graph's name.
    pub(crate) assistant_id: String,
    /// Fields of the state. With no input and no command, the thread carries on.
    pub(crate) input: Option<Map<String, Value>>,
    pub(crate) command: Option<Command>,
    /// Each key of its `configurable` is a default for the input's field of that name. `recursion_limit` caps its steps.
    pub(crate) config: Map<String, Value>,
    /// Defaults for the input's fields.
    pub(crate) context: Map<String, Value>,
    pub(crate) metadata: Metadata,
    #[serde(flatten)]
    at: Address,
    stream_mode: Option<OneOrMany<Mode>>,
    stream_subgraphs: bool,
    pub(crate) multitask_strategy: Strategy,
    pub(crate) if_not_exists: Option<IfMissing>,
    pub(crate) on_disconnect: Option<OnDisconnect>,
    pub(crate) on_completion: Option<OnCompletion>,
    pub(crate) after_seconds: f64,
    /// Every stream can be resumed.
    stream_resumable: bool,
    /// Every resume is strict.
    strict_resume: bool,
    /// The least that the client accepts. The graph's own setting holds, which by default is the safest.
    durability: Option<Durability>,
    checkpoint_during: bool,
    #[serde(flatten, skip_serializing)]
    #[schemars(skip)]
    _rest: Unsupported,
}

/// What to do on a paused thread.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Command {
    /// A yes or a no for a gate, or an answer to a question. Or an object of those by interrupt id.
    pub(crate) resume: Option<Value>,
    /// An edit of the state, which goes with an approval.
    pub(crate) update: Option<Map<String, Value>>,
    #[serde(flatten, skip_serializing)]
    #[schemars(skip)]
    _rest: Unsupported,
}

/// A checkpoint, in either of the ways that clients give one.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Address {
    pub(crate) checkpoint: Option<Map<String, Value>>,
    pub(crate) checkpoint_id: Option<String>,
}

impl Address {
    pub(crate) fn id(&self) -> Result<Option<CheckpointId>, ApiError> {
        let field = |name| self.checkpoint.as_ref()?.get(name)?.as_str();
        if field("checkpoint_ns").is_some_and(|namespace| !namespace.is_empty()) {
            return Err(ApiError::invalid("a subgraph has no checkpoints of its own: leave `checkpoint_ns` empty"));
        }
        let parse = |id: &str| id.parse().map_err(|_| ApiError::not_found("checkpoint", id));
        self.checkpoint_id.as_deref().or(field("checkpoint_id")).map(parse).transpose()
    }
}

/// What new input does to a thread that is busy.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Strategy {
    #[default]
    Enqueue,
    Reject,
    Interrupt,
    Rollback,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum IfMissing {
    Create,
    Reject,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OnDisconnect {
    Cancel,
    Continue,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OnCompletion {
    Delete,
    Keep,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Durability {
    Sync,
    Async,
    Exit,
}

impl RunRequest {
    pub(super) fn check_durability(&self, given: throughline_core::Durability) -> Result<(), ApiError> {
        use throughline_core::Durability::{EachStep, WriteBehind};
        match (self.durability, given) {
            (None | Some(Durability::Exit), _) | (_, EachStep) | (Some(Durability::Async), WriteBehind) => Ok(()),
            _ => Err(ApiError::invalid("the graph is served with a weaker `durability` than that")),
        }
    }

    pub(crate) fn modes(&self) -> Modes {
        Modes::new(self.stream_mode.clone().map(Vec::from).unwrap_or_default(), self.stream_subgraphs)
    }

    pub(crate) fn configured(&self, key: &str) -> Option<&Value> {
        self.config.get("configurable")?.get(key)
    }

    pub(crate) fn checkpoint(&self) -> Result<Option<CheckpointId>, ApiError> {
        let checkpoint = self.config.get("configurable").and_then(Value::as_object).cloned();
        self.at.id()?.map_or_else(|| Address { checkpoint, checkpoint_id: None }.id(), |id| Ok(Some(id)))
    }

    /// Whether it comes from a node of a LangGraph graph, which sends all of its own state and config.
    pub(crate) fn is_from_a_node(&self) -> bool {
        self.config.get("metadata").is_some_and(|metadata| metadata.get("langgraph_node").is_some())
    }

    pub(crate) fn cancels_on_disconnect(&self) -> bool {
        self.on_disconnect == Some(OnDisconnect::Cancel)
    }
}
