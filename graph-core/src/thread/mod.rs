//! Threads: starting, resuming, reading, editing and branching them.

mod begin;
mod branch;
mod call;
mod edit;
mod follow;
mod handle;
mod input;

use std::sync::Arc;

pub(crate) use begin::{Begun, Request};
pub(crate) use call::Options;
pub use call::{Attached, Call, Detached, IfBusy};
pub use edit::Edit;
pub use handle::RunHandle;

use crate::log::Image;
use crate::machine::{Pending, evolved};
use crate::state::codec;
use crate::stored::view::{past_status, status, view};
use crate::{
    CheckpointId, Decision, Error, Graph, Input, IntoNode, Name, Outcome, State, Status, StoredThread, ThreadState,
};

/// One durable conversation or job: a state, its history, and the run that may be under way on it.
///
/// The handle holds nothing but the graph and the id. Any process with the same graph and store can make it again.
/// One process at a time runs a thread, and the others get an error of the kind `Busy`.
#[derive(Clone, Debug)]
pub struct Thread<S: State> {
    pub(crate) graph: Graph<S>,
    stored: StoredThread,
}

impl<S: State> std::ops::Deref for Thread<S> {
    type Target = StoredThread;

    fn deref(&self) -> &StoredThread {
        &self.stored
    }
}

impl<S: State> Thread<S> {
    pub(crate) fn new(graph: Graph<S>, id: Name) -> Self {
        Self { stored: StoredThread { storage: graph.storage.clone(), id }, graph }
    }

    /// Starts a run from `START`, making the thread if need be, and waits until it finishes or pauses.
    ///
    /// A thread whose last run has not ended refuses input, unless the call says to [`supersede`](Call::supersede).
    pub fn invoke(&self, input: impl Into<Input<S>>) -> Call<S> {
        Call::new(self.clone(), Request::Input(input.into()))
    }

    /// Like [`invoke`](Self::invoke), but returns once the input is on disk, while the run goes on in the background.
    ///
    /// ```
    /// # use throughline::prelude::*;
    /// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
    /// # struct Order { #[state(add)] charges: u32 }
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let graph = StateGraph::<Order>::new("orders")
    /// #     .add_node("charge", async || Ok(Order::update().add_charges(1)))
    /// #     .add_edge(START, "charge")
    /// #     .compile()?
    /// #     .with_checkpointer(Memory::new());
    /// let thread = graph.thread("order-7");
    /// let first = thread.start(Order::update()).key("request-1").await?;
    /// let repeat = thread.start(Order::update()).key("request-1").await?;
    /// assert!(repeat.is_duplicate());
    /// assert_eq!((first.await?.state().charges, repeat.await?.state().charges), (1, 1));
    /// # Ok(()) }
    /// ```
    pub fn start(&self, input: impl Into<Input<S>>) -> Call<S, Detached> {
        self.invoke(input).detach()
    }

    /// Like [`invoke`](Self::invoke), but the run is of `node` alone, as for upkeep that is no part of the graph.
    ///
    /// The graph cannot take such a run up again: if it pauses, fails or crashes, supersede it.
    pub fn run_alone<Form: 'static>(
        &self,
        name: &str,
        node: impl IntoNode<S, Arc<S>, (), Form>,
        input: S::Update,
    ) -> Result<Call<S>, Error> {
        Ok(Self { graph: self.graph.alone(name, node)?, stored: self.stored.clone() }.invoke(Input::Update(input)))
    }

    /// Records a decision on the thread's pause, and runs on. Of any number of callers, one succeeds.
    pub fn resume(&self, decision: Decision) -> Call<S> {
        Call::new(self.clone(), Request::Decide(decision))
    }

    /// Takes up a run that crashed, was cancelled, is stopped or is due, or else starts queued input. It never stands in for a decision.
    ///
    /// On a thread that still waits, has finished or has failed, it runs nothing and reports how things stand.
    pub fn recover(&self) -> Call<S> {
        Call::new(self.clone(), Request::Recover)
    }

    /// Like [`recover`](Self::recover), and also runs again the tasks of a failed run that did not finish.
    pub fn retry(&self) -> Call<S> {
        Call::new(self.clone(), Request::Retry)
    }

    /// Reads the thread as it stands. It works while someone else runs it.
    pub async fn state(&self) -> Result<ThreadState<S>, Error> {
        self.named(async {
            let opened = self.open().await?;
            self.view(opened.book.image(), status(opened.book.image(), opened.held))
        })
        .await
    }

    /// The thread as it was at a checkpoint.
    pub async fn state_at(&self, checkpoint: CheckpointId) -> Result<ThreadState<S>, Error> {
        self.named(async {
            let (image, _) = self.image_at(checkpoint).await?;
            self.view(&image, past_status(&image))
        })
        .await
    }

    fn view(&self, image: &Image, status: Status) -> Result<ThreadState<S>, Error> {
        let mut view = view(image, self.values(image)?, status);
        let gates = view.pause.iter_mut().flat_map(|pause| &mut pause.gates).filter(|gate| gate.subgraph.is_empty());
        for node in gates.map(|gate| &mut gate.node).chain(&mut view.next) {
            self.graph.plan.rules.aliases.get(node.as_str()).into_iter().for_each(|new| *node = new.to_string());
        }
        Ok(view)
    }

    fn outcome(&self, image: &Image) -> Result<Outcome<S>, Error> {
        crate::run::outcome(image, self.values(image)?)
    }

    /// The root's state, migrated in memory if need be.
    fn values(&self, image: &Image) -> Result<S, Error> {
        let evolved = evolved(&self.graph.plan, &image.root, Pending::Dropped)?;
        codec::from_document(&evolved.as_ref().unwrap_or(&image.root).state)
    }
}
