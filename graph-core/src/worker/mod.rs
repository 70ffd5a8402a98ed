//! Carrying on whatever is due.

mod relay;
mod service;
mod shift;
mod station;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;

use self::service::Service;
pub(crate) use self::shift::Shift;
use crate::fleet::Fleet;
use crate::service::Observer;
use crate::{Error, Graph, State};

/// Runs whatever is due for its graphs: crashed runs, timers and deadlines, signals, queued input, subscriptions, and
/// decisions that another process recorded. Any number of workers can share a database.
///
/// ```
/// # use throughline::prelude::*;
/// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
/// # struct Order { paid: u32 }
/// # #[tokio::main] async fn main() -> Result<()> {
/// const PAYMENT: Signal<u32> = Signal::new("payment");
///
/// let orders = StateGraph::<Order>::new("orders")
///     .add_node("collect", async |_: Arc<Order>, ctx: Ctx| Ok(Order::update().paid(ctx.receive(&PAYMENT).await?)))
///     .add_edge(START, "collect")
///     .compile()?
///     .with_checkpointer(Memory::new());
/// let worker = Worker::new().graph(&orders).start().await?;
///
/// let order = orders.thread("order-7");
/// order.invoke(Order::default()).await?;
/// order.signal(&PAYMENT, 120).await?;
/// while order.status().await? != Status::Done {
///     tokio::task::yield_now().await;
/// }
/// assert_eq!(order.state().await?.values.paid, 120);
/// worker.shutdown().await;
/// # Ok(()) }
/// ```
#[must_use = "call `start`"]
pub struct Worker {
    graphs: Vec<Launch>,
    concurrency: usize,
    poll_interval: Duration,
    observer: Option<Arc<dyn Observer>>,
    fleet: Option<Arc<dyn Fleet>>,
}

/// Registers a graph's subscriptions, and gives the loop that serves it.
type Launch = Box<dyn FnOnce(Arc<Shift>) -> BoxFuture<'static, Result<BoxFuture<'static, ()>, Error>> + Send>;

impl Default for Worker {
    fn default() -> Self {
        Self {
            graphs: Vec::new(),
            concurrency: 64,
            poll_interval: Duration::from_millis(250),
            observer: None,
            fleet: None,
        }
    }
}

impl Worker {
    /// A worker with no graphs yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Serves the threads of `graph`, in its own checkpointer.
    pub fn graph<S: State>(mut self, graph: &Graph<S>) -> Self {
        let graph = graph.clone();
        self.graphs.push(Box::new(|shift| {
            Box::pin(async {
                let storage = graph.thread("-").storage()?.clone();
                let topics: Vec<_> = graph.plan.rules.subscriptions.iter().map(|(topic, _)| topic).collect();
                storage.subscribe(&graph.plan.name, &topics).await?;
                match (shift.fleet.clone(), Service::new(graph, storage, shift)) {
                    (Some(fleet), service) => service.join(&*fleet).await,
                    (None, service) => Ok(Box::pin(Arc::new(service).serve()) as BoxFuture<'_, _>),
                }
            })
        }));
        self
    }

    /// Runs at most this many threads at once, and at least one. The default is 64.
    pub fn concurrency(self, threads: usize) -> Self {
        Self { concurrency: threads.clamp(1, Semaphore::MAX_PERMITS), ..self }
    }

    /// How often to look for work. The default is 250 ms. Messages sent through the same `Storage` are seen at once.
    pub fn poll_interval(self, poll_interval: Duration) -> Self {
        Self { poll_interval, ..self }
    }

    /// Tells `observer` of every run as it goes, with its tokens and custom events.
    pub fn observe(self, observer: Arc<dyn Observer>) -> Self {
        Self { observer: Some(observer), ..self }
    }

    /// Takes its work from `fleet`, such as Temporal, which also carries the tasks of
    /// [placed](crate::StateGraph::place) nodes. All the workers of a graph should do so, or none.
    pub fn fleet(self, fleet: impl Fleet) -> Self {
        Self { fleet: Some(Arc::new(fleet)), ..self }
    }

    /// Registers the graphs' subscriptions, and starts working in the background.
    pub async fn start(self) -> Result<WorkerHandle, Error> {
        let shift = Shift::new(self.concurrency, self.poll_interval, self.observer, self.fleet);
        let loops =
            futures_util::future::try_join_all(self.graphs.into_iter().map(|launch| launch(shift.clone()))).await?;
        loops.into_iter().for_each(|serve| shift.spawn(serve));
        Ok(WorkerHandle(shift))
    }
}

/// A worker at work. Dropping it shuts the worker down without waiting.
#[must_use = "the worker stops when this is dropped"]
pub struct WorkerHandle(pub(crate) Arc<Shift>);

impl WorkerHandle {
    /// Takes no more work, and returns once each run has finished its current step. Those runs stay due.
    pub async fn shutdown(self) {
        self.stop().await;
    }

    /// Like [`shutdown`](Self::shutdown), for a handle that is shared. It takes effect even if it is not awaited.
    pub fn stop(&self) -> impl Future<Output = ()> + Send {
        self.0.stopping.send_replace(true);
        self.0.stopping.closed()
    }
}

impl Drop for WorkerHandle {
    fn drop(&mut self) {
        drop(self.stop());
    }
}

impl std::fmt::Debug for WorkerHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("WorkerHandle").finish_non_exhaustive()
    }
}
