//! Threads: starting, resuming, reading, editing and branching them.

mod branch;
mod call;
mod edit;
mod handle;
mod history;
mod open;
mod view;

pub use call::{Attached, Call, Detached};
pub use edit::Edit;
pub use handle::RunHandle;
pub use history::{Checkpoint, CheckpointId, CheckpointKind, History, Parent};
pub use view::{SubgraphState, ThreadState};

use self::call::Request;
use crate::log::Record;
use crate::run::{Control, Halt, end_for};
use crate::storage::Fence;
use crate::{Decision, Error, Graph, Input, Name, State};

/// One durable conversation or job: a state, its history, and the run that may be under way on it.
///
/// The handle holds nothing but the graph and the id. Any process with the same graph and store can make it again.
/// One process at a time runs a thread, and the others get an error of the kind `Busy`.
#[derive(Clone, Debug)]
pub struct Thread<S: State> {
    graph: Graph<S>,
    id: Name,
}

impl<S: State> Thread<S> {
    pub(crate) fn new(graph: Graph<S>, id: Name) -> Self {
        Self { graph, id }
    }

    /// The thread's id.
    pub fn id(&self) -> &str {
        &self.id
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

    /// Records a decision on the thread's pause, and runs on. Of any number of callers, one succeeds.
    pub fn resume(&self, decision: Decision) -> Call<S> {
        Call::new(self.clone(), Request::Decide(decision))
    }

    /// Takes up a run that crashed, was cancelled or is stopped. It never stands in for a decision.
    ///
    /// On a thread that is paused, finished or failed, it runs nothing and reports how things stand.
    pub fn recover(&self) -> Call<S> {
        Call::new(self.clone(), Request::Recover)
    }

    /// Like [`recover`](Self::recover), and also runs again the tasks of a failed run that did not finish.
    pub fn retry(&self) -> Call<S> {
        Call::new(self.clone(), Request::Retry)
    }

    /// Asks the run under way to stop at once, dropping its tasks. Returns whether there was one.
    ///
    /// A run in another process hears of it within about a second. A crashed run is marked as cancelled.
    pub async fn cancel(&self) -> Result<bool, Error> {
        self.named(self.stop(Control::Cancel)).await
    }

    /// Like [`cancel`](Self::cancel), but lets the current step finish first.
    ///
    /// ```
    /// # use throughline::prelude::*;
    /// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
    /// # struct Count { #[state(add)] n: u32 }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
    /// # let graph = StateGraph::<Count>::new("count")
    /// #     .add_node("add", async || Ok(Count::update().add_n(1)))
    /// #     .add_edge(START, "add")
    /// #     .compile()?
    /// #     .with_checkpointer(Memory::new());
    /// let thread = graph.thread("job-1");
    /// let run = thread.start(Count::default()).await?;
    /// thread.drain().await?;
    /// assert_eq!(run.await?.status(), Status::Stopped);
    /// assert_eq!(thread.recover().await?.status(), Status::Done);
    /// # Ok(()) }
    /// ```
    pub async fn drain(&self) -> Result<bool, Error> {
        self.named(self.stop(Control::Drain)).await
    }

    async fn stop(&self, control: fn(Fence) -> Control) -> Result<bool, Error> {
        let (storage, mut opened) = (self.storage()?, self.open().await?);
        let control = control(opened.head.fence);
        if opened.book.image().end.is_some() {
            return Ok(false);
        }
        if !opened.held {
            opened.book.write(Record::Resume)?;
            let (journal, cancelled) = (self.journal(opened, None)?, matches!(control, Control::Cancel(_)));
            journal.release(|book| end_for(book.image(), &Ok(Halt::Waiting), cancelled)).await?;
        } else if let Some(alerts) = storage.heartbeat().local(control.fence()) {
            control.deliver(&alerts);
        } else {
            let body = serde_json::to_vec(&control).expect("a control is a name and a number");
            storage.call(|store| store.post(&self.id, None, &body)).await?;
        }
        Ok(true)
    }

    /// Removes the thread and all its history. Returns whether it existed. A running thread is `Busy`.
    pub async fn delete(&self) -> Result<bool, Error> {
        self.named(async { self.storage()?.call(|store| store.delete(&self.id)).await }).await
    }

    /// Puts this thread's id on the error.
    async fn named<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        work.await.map_err(|error| if error.thread().is_some() { error } else { error.in_thread(&self.id) })
    }
}
