//! What an owner and a runner say to each other, and the rows that carry it.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::graph::plan::Plan;
use crate::graph::route::{Jump, Payload};
use crate::json::Json;
use crate::log::{Document, Image, Page, Path, Record, Writes};
use crate::run::task::Ending;
use crate::state::codec;
use crate::storage::Fence;
use crate::{Cause, Command, Error, ErrorKind, Name, Overrun, Rejection, State, Storage, Target, Timeout, Usage};

/// Keyed by the owner's exchange, the runner and the report's number.
pub(super) const REPORTS: &str = "placed/reports";
/// Keyed by the runner.
pub(super) const ANSWERS: &str = "placed/answers";

/// Names one task of a placed node, for a [`Link`](crate::fleet::Link) to carry. It holds only ids.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Errand {
    pub(super) id: Fence,
    pub(super) queue: Name,
    pub(super) thread: Name,
    pub(super) owner: Fence,
    pub(super) exchange: Fence,
    pub(super) subgraph: Arc<[Name]>,
    pub(super) graph: Name,
    pub(super) versions: Vec<u32>,
    pub(super) node: Name,
}

impl Errand {
    /// An id that no other errand has.
    pub fn id(&self) -> String {
        hex(self.id)
    }

    /// The queue that its node is placed on.
    pub fn queue(&self) -> &str {
        &self.queue
    }
}

pub(super) fn hex(id: Fence) -> String {
    format!("{:016x}", id.0)
}

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) errand: Fence,
    pub(super) runner: Fence,
    /// Counts from 1. A runner has one report unanswered at most.
    pub(super) number: u64,
    pub(super) streamed: Vec<Streamed>,
    pub(super) request: Request,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Brief,
    Commit(Vec<Record>),
    /// Room in the budgets for a call, with the name of its model if that has no price.
    Permit(Usage, Option<String>),
    /// That room was not used.
    GiveBack(Usage),
    /// The state, for a worker's error handler.
    State,
    /// Only a sign of life.
    Nothing,
    /// It gets no answer.
    End(Ended),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) number: u64,
    pub(super) reply: Reply,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Brief(Box<Brief>),
    Done,
    /// The commit is done, and the run has been told to stop after its step.
    Stop,
    State(Document),
    Refused(Failure),
    /// The task is no longer this runner's. It holds whatever its number.
    Withdrawn,
}

/// All that a runner needs, which is no more than its task reads.
#[derive(Serialize, Deserialize)]
pub(crate) struct Brief {
    pub(super) graph: Path,
    pub(super) position: (u64, usize),
    pub(super) given: Given,
    pub(super) cause: Option<Arc<Cause>>,
    pub(super) image: Image,
    pub(super) lease_left: Duration,
    pub(super) is_watched: bool,
    pub(super) is_limited: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Given {
    State(Document),
    Input(Json),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Streamed {
    pub(super) subgraph: Arc<[Name]>,
    pub(super) node: Name,
    pub(super) task: Path,
    pub(super) piece: Piece,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Piece {
    Token(String),
    TokensRetracted,
    Custom(Json),
}

/// An [`Ending`] without its types.
#[derive(Serialize, Deserialize)]
pub(crate) enum Ended {
    Finished { writes: Writes, jump: Option<Goto>, handled: Option<Box<Cause>> },
    Waiting,
    Failed(Failure),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Goto {
    /// Each input is a list of at most one, because an `Option` could not tell a null input from none.
    Here(Vec<(Name, Vec<Json>)>),
    Parent(Name),
}

impl Ended {
    pub(super) fn of<S: State>(ending: Ending<S>) -> Result<Self, Error> {
        let (Command { mut update, jump }, handled) = match ending {
            Ending::Finished(command, handled) => (command, handled),
            Ending::Waiting => return Ok(Self::Waiting),
            Ending::Failed(error) => return Err(error),
        };
        let target = |Target { node, input }| -> Result<_, Error> {
            Ok((node, Vec::from_iter(input.as_deref().map(Payload::round_trip).transpose()?.map(|(json, _)| json))))
        };
        let jump = match jump.map(|jump| *jump) {
            Some(Jump::Here(route)) => Some(Goto::Here(route.0.into_iter().map(target).collect::<Result<_, _>>()?)),
            Some(Jump::Parent(node)) => Some(Goto::Parent(node)),
            None => None,
        };
        Ok(Self::Finished { writes: codec::encode::<S>(&mut update)?, jump, handled })
    }

    pub(super) fn typed<S: State>(self, plan: &Plan<S>) -> Result<Ending<S>, Error> {
        let (writes, jump, handled) = match self {
            Self::Finished { writes, jump, handled } => (writes, jump, handled),
            Self::Waiting => return Ok(Ending::Waiting),
            Self::Failed(failure) => return Err(failure.into()),
        };
        // An input that does not fit stays JSON, for routing to refuse.
        let target = |(node, input): (Name, Vec<Json>)| {
            let expected = plan.find(&node).and_then(|node| plan.nodes[node].input);
            let typed = |json: &Json| expected.and_then(|expected| (expected.decode)(json).ok());
            Target { node, input: input.first().map(|json| typed(json).unwrap_or_else(|| Arc::new(json.to_value()))) }
        };
        let jump = jump.map(|jump| match jump {
            Goto::Here(targets) => Box::new(Jump::Here(targets.into_iter().map(target).collect())),
            Goto::Parent(node) => Box::new(Jump::Parent(node)),
        });
        Ok(Ending::Finished(Command { update: codec::decode::<S>(&writes)?, jump }, handled))
    }
}

/// An error's kind and text, and the causes that the engine acts on.
#[derive(Serialize, Deserialize)]
pub(crate) struct Failure {
    kind: ErrorKind,
    text: String,
    rejection: Option<Box<Rejection>>,
    timeout: Option<Timeout>,
    overrun: Option<Box<Overrun>>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (rejection, overrun) = (error.find().cloned().map(Box::new), error.find().cloned().map(Box::new));
        Self { kind: error.kind(), text: error.to_string(), rejection, timeout: error.find().cloned(), overrun }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::new(failure.kind, "").caused_by(Remote(failure))
    }
}

/// The cause of an error that arose in another process.
pub(crate) struct Remote(Failure);

impl std::fmt::Display for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.text)
    }
}

impl std::fmt::Debug for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Remote {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let Failure { rejection, timeout, overrun, .. } = &self.0;
        let rejection = rejection.as_deref().map(|cause| cause as _);
        rejection.or(timeout.as_ref().map(|cause| cause as _)).or(overrun.as_deref().map(|cause| cause as _))
    }
}

/// Writes a message, sealed as a log's entries are.
pub(super) async fn put(storage: &Storage, space: &str, key: &str, message: &impl Serialize) -> Result<(), Error> {
    let sealed = Page::holding(message).seal(key, &storage.cipher)?;
    storage.space(space).put(key, sealed.body).await
}

pub(super) fn page(storage: &Storage, key: &str, body: Vec<u8>) -> Result<Page, Error> {
    Page::open_message(body, key, &storage.cipher)
}

pub(super) fn read<T: DeserializeOwned>(storage: &Storage, key: &str, body: Vec<u8>) -> Result<T, Error> {
    page(storage, key, body)?.message()
}
