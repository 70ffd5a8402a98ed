//! Watching a run as it goes.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use futures_util::{Stream, StreamExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::Instrument;

use crate::error::error;
use crate::log::Path;
use crate::observer::Line;
use crate::{Dynamic, Error, Name, Outcome, Pause, Spent, State};

/// How many events can wait for the reader before the run does.
const BUFFER: usize = 256;

/// Something that happened in a run, and where.
#[derive(Clone, Debug)]
pub struct Event<S: State> {
    pub(crate) subgraph: Arc<[Name]>,
    pub(crate) task: Option<(Name, Path)>,
    /// What happened.
    pub kind: EventKind<S>,
}

impl<S: State> Event<S> {
    /// The nodes that lead from the root graph to the graph in which it happened.
    pub fn path(&self) -> &[Name] {
        &self.subgraph
    }

    /// How many subgraphs deep it happened: 0 in the root graph.
    pub fn depth(&self) -> usize {
        self.subgraph.len()
    }

    /// The node, for an event of a task.
    pub fn node(&self) -> Option<&str> {
        self.task.as_ref().map(|(node, _)| node.as_str())
    }

    /// An id that tells apart tasks of the same node. Those of a subgraph's tasks start with the calling task's.
    pub fn task(&self) -> Option<&str> {
        self.task.as_ref().map(|(_, path)| path.as_str())
    }
}

/// What happened. By default, a result is reported only once it is on disk.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum EventKind<S: State> {
    /// The run has started, or has been taken up again.
    RunStarted,
    /// A step's tasks are about to start.
    #[non_exhaustive]
    StepStarted {
        /// Counts from 1 in each run of each graph.
        step: u64,
        /// A name for each task.
        nodes: Vec<Name>,
    },
    /// A step's updates have merged.
    #[non_exhaustive]
    StepFinished {
        /// As in `StepStarted`.
        step: u64,
    },
    /// A task has started.
    TaskStarted,
    /// An attempt failed, and another will follow.
    #[non_exhaustive]
    TaskRetrying {
        /// The attempt that failed, from 1.
        attempt: u32,
        /// Why.
        error: Error,
    },
    /// A task has finished. Its update came just before.
    TaskFinished,
    /// A task has failed for good.
    TaskFailed(Error),
    /// What a task of the root graph returned.
    Update(S::Update),
    /// The root graph's state, at the start and after each step. Ask for it with [`Events::values`].
    Values(Arc<S>),
    /// Like `Update`, in a subgraph.
    SubgraphUpdate(Dynamic),
    /// Like `Values`, in a subgraph.
    SubgraphValues(Dynamic),
    /// A piece of a model's reply.
    Token(String),
    /// The task's latest reply is void, as when its call failed midway and is made again.
    TokensRetracted,
    /// A call of a model or a tool has ended, and used this.
    Spent(Spent),
    /// A tool is being called.
    #[non_exhaustive]
    ToolCall {
        /// The tool.
        name: String,
        /// The call's id.
        id: String,
        /// Its arguments.
        arguments: Value,
    },
    /// What a node passed to [`Ctx::emit`](crate::Ctx::emit).
    Custom(Value),
    /// The run has paused. `Finished` follows.
    Paused(Pause),
    /// The last event of a run that did not fail.
    Finished(Outcome<S>),
}

/// Stands in for the root's state type on the way from a graph at any depth to the reader.
#[derive(crate::State, Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Unknown {}

pub(crate) type Happening = EventKind<Unknown>;

impl Event<Unknown> {
    fn typed<S: State>(self) -> Option<Event<S>> {
        use EventKind::*;
        let at_root = self.subgraph.is_empty();
        let kind = match self.kind {
            SubgraphUpdate(update) if at_root => Update(Arc::unwrap_or_clone(update.downcast()?)),
            SubgraphValues(state) if at_root => Values(state.downcast()?),
            SubgraphUpdate(update) => SubgraphUpdate(update),
            SubgraphValues(state) => SubgraphValues(state),
            RunStarted => RunStarted,
            StepStarted { step, nodes } => StepStarted { step, nodes },
            StepFinished { step } => StepFinished { step },
            TaskStarted => TaskStarted,
            TaskRetrying { attempt, error } => TaskRetrying { attempt, error },
            TaskFinished => TaskFinished,
            TaskFailed(error) => TaskFailed(error),
            Token(text) => Token(text),
            TokensRetracted => TokensRetracted,
            Spent(spent) => Spent(spent),
            ToolCall { name, id, arguments } => ToolCall { name, id, arguments },
            Custom(value) => Custom(value),
            Paused(pause) => Paused(pause),
            Update(_) | Values(_) | Finished(_) => return None,
        };
        Some(Event { subgraph: self.subgraph, task: self.task, kind })
    }
}

/// The run's end of a stream.
#[derive(Clone)]
pub(crate) struct Sink {
    reader: Reader,
    pub(crate) wants_values: bool,
}

#[derive(Clone)]
enum Reader {
    Stream(mpsc::Sender<Event<Unknown>>),
    Observer(Arc<Line>),
}

impl Sink {
    pub(crate) fn observed(line: Arc<Line>) -> Self {
        Self { reader: Reader::Observer(line), wants_values: false }
    }

    pub(crate) fn line(&self) -> Option<&Line> {
        if let Reader::Observer(line) = &self.reader { Some(line) } else { None }
    }

    pub(crate) async fn send(&self, event: Event<Unknown>) {
        match &self.reader {
            // A reader that has gone has cancelled the run.
            Reader::Stream(sender) => _ = sender.send(event).await,
            Reader::Observer(line) => Box::pin(line.pass_on(event)).await,
        }
    }
}

type Start<S> = Box<dyn FnOnce(Sink) -> BoxFuture<'static, Result<Outcome<S>, Error>> + Send>;

/// A run as a [`Stream`] of events, which ends with [`EventKind::Finished`] or with the run's error.
///
/// The run starts at the first poll and is cancelled if the stream is dropped. It waits whenever the reader is 256
/// events behind.
///
/// ```
/// # use throughline::prelude::*;
/// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
/// # struct Poem { text: String }
/// # #[tokio::main] async fn main() -> Result<()> {
/// async fn write(_: Arc<Poem>, ctx: Ctx) -> Result<PoemUpdate> {
///     ctx.emit_token("Roses ").await;
///     ctx.emit_token("are red").await;
///     Ok(Poem::update().text("Roses are red"))
/// }
///
/// let graph = StateGraph::<Poem>::new("poems").add_node("write", write).add_edge(START, "write").compile()?;
/// let (mut events, mut shown) = (graph.stream(Poem::default()), String::new());
/// while let Some(event) = events.next().await {
///     match event?.kind {
///         EventKind::Token(text) => shown += &text,
///         EventKind::Finished(outcome) => assert_eq!(outcome.state().text, shown),
///         _ => {}
///     }
/// }
/// # Ok(()) }
/// ```
#[must_use = "the run starts when the stream is polled"]
pub struct Events<S: State> {
    start: Option<(Start<S>, Sink)>,
    events: mpsc::Receiver<Event<Unknown>>,
    /// Holds the run's task, and aborts it when dropped.
    run: JoinSet<Result<Outcome<S>, Error>>,
    last: Option<Result<Outcome<S>, Error>>,
}

impl<S: State> Events<S> {
    pub(crate) fn new<F>(start: impl FnOnce(Sink) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Outcome<S>, Error>> + Send + 'static,
    {
        let (sender, events) = mpsc::channel(BUFFER);
        let start: Start<S> = Box::new(|sink| Box::pin(start(sink)));
        let sink = Sink { reader: Reader::Stream(sender), wants_values: false };
        Self { start: Some((start, sink)), events, run: JoinSet::new(), last: None }
    }

    /// Also reports the whole state after each step. That costs a clone of it whenever the reader still holds the last.
    pub fn values(mut self) -> Self {
        self.start.iter_mut().for_each(|(_, sink)| sink.wants_values = true);
        self
    }

    /// The next event, without importing `StreamExt`.
    pub async fn next(&mut self) -> Option<Result<Event<S>, Error>> {
        StreamExt::next(self).await
    }
}

impl<S: State> Unpin for Events<S> {}

impl<S: State> Stream for Events<S> {
    type Item = Result<Event<S>, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some((start, sink)) = self.start.take() {
            self.run.spawn(start(sink).in_current_span());
        }
        loop {
            match self.events.poll_recv(cx) {
                Poll::Ready(Some(event)) => match event.typed() {
                    Some(event) => return Poll::Ready(Some(Ok(event))),
                    None => continue,
                },
                Poll::Ready(None) if self.run.is_empty() => break,
                Poll::Pending if self.run.is_empty() => return Poll::Pending,
                Poll::Ready(None) | Poll::Pending => {}
            }
            let ended = ready!(self.run.poll_join_next(cx));
            self.last = ended.map(|ended| ended.unwrap_or_else(|cause| Err(error!(Failed, "").caused_by(cause))));
            // A `Ctx` that outlives its task must not keep the stream open.
            self.events.close();
        }
        let finished = |outcome| Event { subgraph: Arc::default(), task: None, kind: EventKind::Finished(outcome) };
        Poll::Ready(self.last.take().map(|last| last.map(finished)))
    }
}
