//! A graph with its state's type erased. This is the one place where the server runs or changes a thread.

use async_trait::async_trait;
use serde_json::{Value, json};
use throughline_core::service::Ticket;
use throughline_core::{
    CheckpointId, Decision, Durability, Error, ErrorKind, Graph, IfBusy, Input, Metadata, Shape, State, Update,
    WorkerHandle,
};
use throughline_nodes::{Message, Plan};

/// What a run is to do.
pub(crate) enum Order {
    Input {
        values: Value,
        if_busy: IfBusy,
        is_first: bool,
    },
    Decide(Decision),
    /// Takes up a run that failed, was cancelled or is stopped.
    CarryOn,
    /// Runs on from where an edit or a rollback has left the thread, even if that is at a pause or the end.
    Replay,
}

/// All that makes a run.
pub(crate) struct Submission {
    pub(crate) thread: String,
    pub(crate) order: Order,
    pub(crate) ticket: Ticket,
    pub(crate) metadata: Metadata,
}

#[async_trait]
pub(crate) trait Served: Send + Sync {
    fn shape(&self) -> &Shape;

    fn has_field(&self, name: &str) -> bool;

    fn durability(&self) -> Durability;

    /// The default state, if there is one.
    fn initial(&self) -> Option<Value>;

    /// Says why `values` is no update.
    fn check(&self, values: &Value) -> Result<(), Error>;

    fn approve_with(&self, id: &str, edit: &Value) -> Result<Decision, Error>;

    /// Commits a run. `worker` executes it or tells its fleet, and meanwhile the thread is due for any worker.
    async fn submit(&self, worker: &WorkerHandle, submission: Submission) -> Result<(), Error>;

    async fn seed(&self, thread: &str, values: &Value, metadata: Metadata) -> Result<(), Error>;

    async fn edit(&self, thread: &str, values: &Value, as_node: Option<&str>) -> Result<(), Error>;

    async fn roll_back(&self, thread: &str, checkpoint: CheckpointId) -> Result<(), Error>;

    async fn undo(&self, thread: &str, run: &str) -> Result<(), Error>;

    async fn copy(&self, thread: &str, to: &str) -> Result<(), Error>;
}

impl dyn Served {
    /// Whether the state's `messages` are [`Message`]s. A field's type shows in what it takes and what it refuses.
    pub(crate) fn is_chat(&self) -> bool {
        self.takes("messages", json!([Message::assistant("")]))
            && !self.takes("messages", json!([{ "role": "assistant", "parts": 0 }]))
    }

    /// Whether a field holds an agent's [`Plan`], which clients neither see nor set.
    pub(crate) fn is_internal(&self, field: &str) -> bool {
        let plan = json!(Plan::default());
        let mut spoilt = plan.clone();
        spoilt["actions"] = 0.into();
        self.takes(field, plan) && !self.takes(field, spoilt)
    }

    fn takes(&self, field: &str, value: Value) -> bool {
        self.check(&json!({ field: value })).is_ok()
    }
}

#[async_trait]
impl<S: State> Served for Graph<S> {
    fn shape(&self) -> &Shape {
        Graph::shape(self)
    }

    fn has_field(&self, name: &str) -> bool {
        Graph::has_field(self, name)
    }

    fn durability(&self) -> Durability {
        Graph::durability(self)
    }

    fn initial(&self) -> Option<Value> {
        serde_json::to_value(S::initial()?).ok()
    }

    fn check(&self, values: &Value) -> Result<(), Error> {
        S::Update::from_json(values).map(drop)
    }

    fn approve_with(&self, id: &str, edit: &Value) -> Result<Decision, Error> {
        Ok(Decision::approve_with(id, S::Update::from_json(edit)?))
    }

    async fn submit(&self, worker: &WorkerHandle, submission: Submission) -> Result<(), Error> {
        let Submission { thread, order, ticket, metadata } = submission;
        let thread = self.thread(thread);
        let call = match order {
            Order::Input { values, if_busy, is_first } => {
                thread.invoke(input::<S>(&values, is_first)?).if_busy(if_busy).supersede()
            }
            Order::Decide(decision) => thread.resume(decision),
            Order::CarryOn => thread.retry(),
            Order::Replay => thread.recover(),
        };
        metadata.into_iter().fold(call, |call, (key, value)| call.metadata(key, value)).submit(worker, ticket).await
    }

    async fn seed(&self, thread: &str, values: &Value, metadata: Metadata) -> Result<(), Error> {
        self.thread(thread).seed(input::<S>(values, true)?, metadata).await.map(drop)
    }

    async fn edit(&self, thread: &str, values: &Value, as_node: Option<&str>) -> Result<(), Error> {
        let edit = self.thread(thread).update_state(S::Update::from_json(values)?);
        as_node.into_iter().fold(edit, |edit, node| edit.as_node(node)).await.map(drop)
    }

    async fn roll_back(&self, thread: &str, checkpoint: CheckpointId) -> Result<(), Error> {
        self.thread(thread).roll_back(checkpoint).await.map(drop)
    }

    async fn undo(&self, thread: &str, run: &str) -> Result<(), Error> {
        self.thread(thread).undo_ticket(run).await.map(drop)
    }

    async fn copy(&self, thread: &str, to: &str) -> Result<(), Error> {
        self.thread(thread).copy(to).await.map(drop)
    }
}

/// A state with no default takes its first input as the whole of it.
fn input<S: State>(values: &Value, is_first: bool) -> Result<Input<S>, Error> {
    let update = S::Update::from_json(values)?;
    if !is_first || S::initial().is_some() {
        return Ok(Input::Update(update));
    }
    let lacking = |cause| Error::new(ErrorKind::InvalidInput, "a first input must be a whole state").caused_by(cause);
    S::deserialize(values).map(Input::State).map_err(lacking)
}
