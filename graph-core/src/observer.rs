//! Hearing from a worker's runs what their logs will not hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use uuid::Uuid;

use crate::events::{Happening, Unknown};
use crate::{Event, Name};

/// Is told of each run of a [`Worker`](crate::Worker) as it goes. A [`Tail`](crate::service::Tail) reads the rest.
pub trait Observer: Send + Sync + 'static {
    /// Says that something has happened on `thread` since its log's entry `after` was sent to the store.
    ///
    /// The run waits for the future.
    fn notice<'a>(&'a self, thread: &'a str, after: u64, notice: Notice) -> BoxFuture<'a, ()>;
}

/// What an [`Observer`] is told.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Notice {
    /// The worker has taken the thread.
    Started,
    /// The log may have grown.
    Progressed,
    /// A task has sent something.
    Sent(Sent),
    /// The worker has let the thread go, or lost it.
    Stopped,
}

/// What a task sent to its run's stream.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sent {
    /// The nodes that lead from the root graph to the task's graph.
    pub subgraph: Arc<[Name]>,
    /// The task's node.
    pub node: Name,
    /// The task's id, as in [`Event::task`].
    pub task: String,
    /// What it sent.
    pub payload: Payload,
    pub(crate) incarnation: Uuid,
}

/// The kinds of [`Sent`], as in [`EventKind`](crate::EventKind).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Payload {
    /// A piece of a model's reply.
    Token(String),
    /// The task's latest reply is void.
    TokensRetracted,
    /// What a node passed to [`Ctx::emit`](crate::Ctx::emit).
    Custom(Value),
}

/// One run's line to an observer.
pub(crate) struct Line {
    observer: Arc<dyn Observer>,
    thread: Name,
    /// The last entry that the run's book has given out.
    pub(crate) entry: Arc<AtomicU64>,
    pub(crate) incarnation: Mutex<Uuid>,
}

impl Line {
    pub(crate) fn new(observer: Arc<dyn Observer>, thread: Name) -> Arc<Self> {
        Arc::new(Self { observer, thread, entry: Arc::default(), incarnation: Mutex::default() })
    }

    pub(crate) async fn tell(&self, notice: Notice) {
        self.observer.notice(&self.thread, self.entry.load(Ordering::SeqCst), notice).await;
    }

    pub(crate) async fn pass_on(&self, Event { subgraph, task, kind }: Event<Unknown>) {
        let payload = match kind {
            Happening::Token(text) => Some(Payload::Token(text)),
            Happening::TokensRetracted => Some(Payload::TokensRetracted),
            Happening::Custom(value) => Some(Payload::Custom(value)),
            _ => None,
        };
        let sent = |((node, task), payload): ((_, crate::log::Path), _)| {
            Notice::Sent(Sent {
                subgraph,
                node,
                task: task.as_str().into(),
                payload,
                incarnation: *self.incarnation.lock(),
            })
        };
        self.tell(task.zip(payload).map_or(Notice::Progressed, sent)).await;
    }
}
