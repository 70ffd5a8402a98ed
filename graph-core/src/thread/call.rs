//! A call that runs a thread, and its options.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::{Begun, Request, RunHandle, Thread};
use crate::error::error;
use crate::events::Sink;
use crate::service::Ticket;
use crate::worker::Shift;
use crate::{Durability, Error, Events, Metadata, Outcome, PauseId, State, WorkerHandle};

/// A call that runs a thread. Await it for the [`Outcome`], or [`stream`](Self::stream) or [`detach`](Self::detach) it.
///
/// Dropping the future cancels the run: its tasks are aborted, and the thread is released as cancelled.
#[must_use = "a call does nothing until it is awaited"]
pub struct Call<S: State, Mode = Attached> {
    thread: Thread<S>,
    request: Request<S>,
    options: Options,
    worker: Option<Arc<Shift>>,
    mode: PhantomData<Mode>,
}

/// Marks a [`Call`] that returns when the run stops.
pub struct Attached;

/// Marks a [`Call`] that returns a [`RunHandle`] once its input or decision is on disk.
pub struct Detached;

/// What new input does to a thread whose run has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IfBusy {
    /// It is refused: as `Busy` while someone runs the thread, and otherwise as `Unfinished`.
    #[default]
    Reject,
    /// It is stored, and starts once all earlier runs have ended for good. A call that waits for it runs it if no
    /// [`Worker`](crate::Worker) does. Its stream has only the last event.
    ///
    /// With [`supersede`](Call::supersede), it starts as soon as the run before it is no longer running, due or asleep.
    Enqueue,
    /// It cancels the run and supersedes it, keeping the steps that had finished.
    Interrupt,
    /// It cancels the run, and starts from the state before that run's input.
    RollBack,
}

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(crate) key: Option<String>,
    pub(crate) supersede: bool,
    /// The pause that the thread must be at.
    pub(crate) pause: Option<PauseId>,
    pub(crate) if_busy: IfBusy,
    pub(crate) deadline: Option<Duration>,
    pub(crate) metadata: Metadata,
    pub(crate) durability: Option<Durability>,
    pub(crate) ticket: Option<Box<Ticket>>,
    /// Commits the input or decision and lets go at once, leaving the thread due.
    pub(crate) leave: bool,
}

impl Options {
    pub(super) fn is_for_input(&self) -> bool {
        self.key.is_some() || self.supersede || self.if_busy != IfBusy::Reject || self.deadline.is_some()
    }
}

impl<S: State> Call<S> {
    pub(super) fn new(thread: Thread<S>, request: Request<S>) -> Self {
        Self { thread, request, options: Options::default(), worker: None, mode: PhantomData }
    }

    /// Runs in the background. The call returns once its input or decision is on disk.
    pub fn detach(self) -> Call<S, Detached> {
        Call {
            thread: self.thread,
            request: self.request,
            options: self.options,
            worker: self.worker,
            mode: PhantomData,
        }
    }

    /// Runs as a stream of events.
    pub fn stream(self) -> Events<S> {
        Events::new(|sink| self.run(Some(sink)))
    }

    /// Hands the call to a worker, and returns once its input or decision is on disk, in one commit with `ticket`.
    ///
    /// If the worker has room, the run has started by then. If not, it is due for any worker. New input takes the
    /// ticket's key as its [`key`](Self::key), and is `Busy`, whatever it may supersede, where it would drop a run that
    /// is due or asleep and its [`IfBusy`] is `Reject`. A `retry` with nothing to run is `Stale`, while a `recover`
    /// always runs, if only to pause or end again.
    pub async fn submit(self, worker: &WorkerHandle, ticket: Ticket) -> Result<(), Error> {
        let Self { thread, request, mut options, .. } = self;
        if matches!(request, Request::Input(_)) {
            options.key = Some(ticket.key.clone());
        }
        worker.0.take(thread, request, Options { ticket: Some(ticket.into()), ..options }).await.map(drop)
    }

    async fn run(self, sink: Option<Sink>) -> Result<Outcome<S>, Error> {
        if let Some(worker) = self.worker.clone() {
            return Box::pin(self.hand_to(worker)).await?.await;
        }
        let Self { thread, request, options, .. } = self;
        // Boxed, so that a run which waits keeps no room for its beginning.
        let begun = Box::pin(thread.begin(request, options, sink)).await?;
        match begun {
            Begun::Claimed(owner) => owner.run().await,
            Begun::Standing(outcome) => Ok(outcome),
            Begun::Elsewhere { key, .. } => thread.follow(key).await,
            Begun::Left => thread.watch(None).await,
        }
    }
}

impl<S: State, Mode> Call<S, Mode> {
    /// Has `worker` run it, or any of its [fleet](crate::Worker::fleet), and not the caller.
    ///
    /// The run then goes on if the call is dropped or this process dies. Its outcome is read from the log, so a failure
    /// is of the kind `Failed`, and its stream has only the last event. A call that is not new input reports how the
    /// thread stands when it next stops.
    pub fn on(self, worker: &WorkerHandle) -> Self {
        Self { worker: Some(worker.0.clone()), ..self }
    }

    async fn hand_to(self, worker: Arc<Shift>) -> Result<RunHandle<S>, Error> {
        let Self { thread, request, mut options, .. } = self;
        if options.durability.is_some() {
            return Err(error!(InvalidInput, "a worker runs a call with its graph's durability: set it there"));
        }
        let new_key = || uuid::Uuid::new_v4().to_string();
        let key = matches!(request, Request::Input(_)).then(|| options.key.get_or_insert_with(new_key).clone());
        worker.take(thread.clone(), request, options).await.map(|begun| RunHandle::watching(thread, begun, key))
    }

    /// Makes new input safe to send twice: a repeat with the same key starts nothing, and finds the first call's run.
    ///
    /// A thread remembers its last 1,000 keys. Decisions need none, since each can be spent only once.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.options.key = Some(key.into());
        self
    }

    /// Lets new input drop the pending work of a run that is paused, failed or stopped. A step in doubt still refuses.
    pub fn supersede(mut self) -> Self {
        self.options.supersede = true;
        self
    }

    /// Like [`supersede`](Self::supersede), but only while the thread is at this pause. Otherwise it is `Stale`.
    pub fn supersede_pause(mut self, pause: impl AsRef<str>) -> Self {
        self.options.pause = Some(pause.as_ref().to_owned().into());
        self.supersede()
    }

    /// Sets what new input does if the thread's run has not ended. No choice skips a step in doubt.
    pub fn if_busy(mut self, if_busy: IfBusy) -> Self {
        self.options.if_busy = if_busy;
        self
    }

    /// Gives the run that new input starts this long from now, in place of its graph's
    /// [`deadline`](crate::StateGraph::deadline).
    pub fn deadline(mut self, within: Duration) -> Self {
        self.options.deadline = Some(within);
        self
    }

    /// Attaches a value to the thread, by which [`Storage::threads`](crate::Storage::threads) can find it.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
        self.options.metadata.insert(key.into(), value.into());
        self
    }

    /// Sets when this call's steps reach the disk.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.options.durability = Some(durability);
        self
    }
}

impl<S: State> IntoFuture for Call<S> {
    type Output = Result<Outcome<S>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run(None))
    }
}

impl<S: State> IntoFuture for Call<S, Detached> {
    type Output = Result<RunHandle<S>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        if let Some(worker) = self.worker.clone() {
            return Box::pin(self.hand_to(worker));
        }
        let Self { thread, request, options, .. } = self;
        Box::pin(async { thread.begin(request, options, None).await.map(|begun| RunHandle::new(thread, begun)) })
    }
}
