//! Building, checking and drawing graphs.

mod builder;
mod cache;
pub(crate) mod check;
mod draft;
mod draw;
mod gate;
pub(crate) mod node;
pub(crate) mod plan;
mod policy;
pub(crate) mod route;
mod shape;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use builder::StateGraph;
pub use gate::Gate;
pub use node::{IntoNode, Node};
pub use policy::{Policy, Retry};
pub use route::{Command, END, Route, START, Target, dispatch};
pub use shape::{Edge, EdgeKind, NodeShape, Shape};

use self::plan::Plan;
use crate::run::{Exchange, Hosts, Owner};
use crate::state::codec;
use crate::{Durability, Error, ErrorKind, Events, Input, Name, Outcome, State, Storage, Thread};

/// A compiled graph. It is cheap to clone, and any number of runs can share it.
#[derive(Clone)]
pub struct Graph<S: State> {
    pub(crate) plan: Arc<Plan<S>>,
    pub(crate) storage: Option<Storage>,
    pub(crate) durability: Durability,
    pub(crate) hosts: Option<Arc<Hosts>>,
    /// Set on the copy that a fleet's worker runs.
    pub(crate) exchange: Option<Arc<Exchange>>,
    /// Set once a run has taken the shape to `storage`.
    pub(crate) shape_saved: Arc<AtomicBool>,
}

impl<S: State> Graph<S> {
    fn new(plan: Plan<S>) -> Self {
        let (storage, durability, hosts, exchange, shape_saved) = Default::default();
        Self { plan: Arc::new(plan), storage, durability, hosts, exchange, shape_saved }
    }

    /// Keeps this graph's threads in `storage`.
    #[must_use]
    pub fn with_checkpointer(self, storage: impl Into<Storage>) -> Self {
        Self { storage: Some(storage.into()), shape_saved: Arc::default(), ..self }
    }

    /// Sets when steps reach the disk. A single call can choose otherwise.
    #[must_use]
    pub fn with_durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// When its steps reach the disk, unless a call chooses otherwise.
    pub fn durability(&self) -> Durability {
        self.durability
    }

    /// A handle on the thread with this id, which need not exist yet. An id has 1 to 512 bytes and no NUL.
    pub fn thread(&self, id: impl Into<Name>) -> Thread<S> {
        Thread::new(self.clone(), id.into())
    }

    /// Runs the graph to its end with no thread, storing nothing. A pause or a missed deadline is then an error.
    pub async fn invoke(&self, input: impl Into<Input<S>>) -> Result<S, Error> {
        let outcome = Owner::unstored(self.plan.clone(), input.into(), None)?.run().await?;
        match outcome {
            Outcome::TimedOut(_, timeout) => Err(Error::new(ErrorKind::Expired, "").caused_by(timeout).of_a_run()),
            outcome => Ok(outcome.done().expect("a run without a thread cannot pause or be cancelled")),
        }
    }

    /// Like [`invoke`](Self::invoke), as a stream of events.
    pub fn stream(&self, input: impl Into<Input<S>>) -> Events<S> {
        let (plan, input) = (self.plan.clone(), input.into());
        Events::new(async move |sink| Owner::unstored(plan, input, Some(sink))?.run().await)
    }

    /// The graph's nodes and edges, which can be drawn.
    pub fn shape(&self) -> &Shape {
        &self.plan.shape
    }

    /// Whether an update in JSON can have this key.
    pub fn has_field(&self, name: &str) -> bool {
        codec::has_field::<S>(name)
    }
}

impl<S: State> std::fmt::Debug for Graph<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Graph").field("name", &self.plan.name).finish_non_exhaustive()
    }
}
