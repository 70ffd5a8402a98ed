//! Carrying on whatever is due.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, select};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::error::{error, guard};
use crate::events::Sink;
use crate::log::Page;
use crate::observer::Line;
use crate::run::Owner;
use crate::storage::Entry;
use crate::storage::topics::{Delivery, starts};
use crate::thread::{Begun, Options, Request};
use crate::{Error, ErrorKind, Graph, Notice, Observer, Query, State, Storage, Thread};

const PAGE: u32 = 256;
/// How long a thread that this worker cannot run, such as one of a newer version, is left alone.
const SET_ASIDE: Duration = Duration::from_secs(30);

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
}

/// Registers a graph's subscriptions, and gives the loop that serves it.
type Launch = Box<dyn FnOnce(Arc<Shift>) -> BoxFuture<'static, Result<BoxFuture<'static, ()>, Error>> + Send>;

/// What a worker's graphs share.
struct Shift {
    slots: Arc<Semaphore>,
    /// Threads that may be killing this process run one at a time, so that each death is charged to the right one.
    suspect_slot: Arc<Semaphore>,
    poll_interval: Duration,
    observer: Option<Arc<dyn Observer>>,
    /// Whatever a shutdown must wait for holds a receiver.
    stopping: watch::Sender<bool>,
}

impl Default for Worker {
    fn default() -> Self {
        Self { graphs: Vec::new(), concurrency: 64, poll_interval: Duration::from_millis(250), observer: None }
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
                Ok(Box::pin(Arc::new(Service { graph, storage, shift, taken: Mutex::default() }).serve())
                    as BoxFuture<'_, _>)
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

    /// Registers the graphs' subscriptions, and starts working in the background.
    pub async fn start(self) -> Result<WorkerHandle, Error> {
        let Self { poll_interval, observer, .. } = self;
        let (slots, suspect_slot) = (Arc::new(Semaphore::new(self.concurrency)), Arc::new(Semaphore::new(1)));
        let shift =
            Arc::new(Shift { slots, suspect_slot, poll_interval, observer, stopping: watch::Sender::new(false) });
        let loops =
            futures_util::future::try_join_all(self.graphs.into_iter().map(|launch| launch(shift.clone()))).await?;
        loops.into_iter().for_each(|serve| shift.spawn(serve));
        Ok(WorkerHandle(shift))
    }
}

/// A worker at work. Dropping it shuts the worker down without waiting.
#[must_use = "the worker stops when this is dropped"]
pub struct WorkerHandle(Arc<Shift>);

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

    /// Begins a call, and runs it here if there is room.
    pub(crate) async fn take<S: State>(
        &self,
        thread: Thread<S>,
        request: Request<S>,
        options: Options,
    ) -> Result<(), Error> {
        let (shift, (answer, answered)) = (self.0.clone(), tokio::sync::oneshot::channel());
        // On a task of its own, since a caller who stops waiting must not cancel what has been committed.
        self.0.spawn(async move {
            let slot = shift.slots.clone().try_acquire_owned().ok().filter(|_| !*shift.stopping.borrow());
            let sink = shift.sink(thread.id());
            match thread.begin(request, Options { leave: slot.is_none(), ..options }, sink.clone()).await {
                Ok(Begun::Claimed(owner)) => _ = shift.run(*owner, sink, || _ = answer.send(Ok(()))).await,
                begun => _ = answer.send(begun.map(drop)),
            }
        });
        answered.await.map_err(|cause| error!(Failed, "the call was lost").caused_by(cause))?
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

impl Shift {
    async fn stopped(&self) {
        _ = self.stopping.subscribe().wait_for(|stopping| *stopping).await;
    }

    /// Starts work that a shutdown waits for.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let at_work = self.stopping.subscribe();
        tokio::spawn(async { (work.await, at_work).0 });
    }

    fn sink(&self, thread: &str) -> Option<Sink> {
        self.observer.clone().map(|observer| Sink::observed(Line::new(observer, thread.into())))
    }

    /// A run that fails has said so in its thread, so that is no error here.
    async fn run<S: State>(&self, owner: Owner<S>, sink: Option<Sink>, started: impl FnOnce()) -> Result<(), Error> {
        let tell = async |notice| {
            if let Some(line) = sink.as_ref().and_then(Sink::line) {
                line.tell(notice).await;
            }
        };
        tell(Notice::Started).await;
        started();
        let alerts = owner.alerts();
        let hand_over = async {
            self.stopped().await;
            alerts.raise(|alerts| &alerts.hand_over);
            std::future::pending().await
        };
        let (outcome, _) = select(std::pin::pin!(hand_over), std::pin::pin!(owner.run())).await.factor_first();
        tell(Notice::Stopped).await;
        match outcome {
            Err(error) if error.kind() == ErrorKind::Mismatch => return Err(error),
            Err(error) => tracing::warn!(%error, "a worker's run failed"),
            Ok(_) => {}
        }
        Ok(())
    }
}

/// A worker's service of one graph.
struct Service<S: State> {
    graph: Graph<S>,
    storage: Storage,
    shift: Arc<Shift>,
    /// Threads that are being run, or else are set aside until the time given.
    taken: Mutex<HashMap<String, Option<Instant>>>,
}

impl<S: State> Service<S> {
    async fn serve(self: Arc<Self>) {
        let mut runs = JoinSet::new();
        let polling = async {
            let mut news = self.storage.watch_for_work();
            loop {
                news.mark_unchanged();
                self.taken.lock().retain(|_, until| until.is_none_or(|until| until > Instant::now()));
                match self.poll(&mut runs).await {
                    Ok(true) => continue,
                    Ok(false) => {}
                    Err(error) => tracing::warn!(%error, "a worker could not look for work"),
                }
                _ = tokio::time::timeout(self.shift.poll_interval, news.changed()).await;
            }
        };
        select(std::pin::pin!(self.shift.stopped()), std::pin::pin!(polling)).await;
        while runs.join_next().await.is_some() {}
    }

    /// Starts a page of work, and says whether there may be more.
    async fn poll(self: &Arc<Self>, runs: &mut JoinSet<()>) -> Result<bool, Error> {
        let name = &*self.graph.plan.name;
        // Threads that are set aside stay due, and must not fill the page.
        let limit = PAGE.saturating_add(self.taken.lock().len() as u32);
        let due = self.storage.threads(&Query::new().graph(name).due().limit(limit)).await?;
        let mut work: HashSet<_> = due.into_iter().map(|thread| (thread.id, None)).collect();
        if !self.graph.plan.rules.subscriptions.is_empty() {
            let deliveries = self.storage.space(starts(name)).cursor("").page(limit).await?;
            work.extend(deliveries.into_iter().map(|(id, delivery)| (id, Some(delivery))));
        }
        let more = work.len() >= limit as usize;
        // A set's order differs between processes, so workers that share a database seldom reach for one thread.
        for (id, delivery) in work {
            if self.taken.lock().contains_key(&id) {
                continue;
            }
            let slot = self.shift.slots.clone().acquire_owned().await.expect("the semaphore is never closed");
            while runs.try_join_next().is_some() {}
            self.taken.lock().insert(id.clone(), None);
            runs.spawn(self.clone().work_on(id, delivery, slot));
        }
        Ok(more)
    }

    async fn work_on(self: Arc<Self>, id: String, delivery: Option<Vec<u8>>, _slot: OwnedSemaphorePermit) {
        let (mut suspect_slot, sink) = (None, self.shift.sink(&id));
        let begun = match delivery {
            Some(delivery) => self.start(&id, delivery, sink.clone()).await,
            None => self.attend(&id, &mut suspect_slot, &sink).await,
        };
        let ran = match begun {
            Ok(Begun::Claimed(owner)) => self.shift.run(*owner, sink, || ()).await.map(|()| true),
            idle => idle.map(|_| false),
        };
        let rest = match &ran {
            Err(error) if error.kind() == ErrorKind::Unfinished => Some(self.shift.poll_interval),
            Err(error) if !matches!(error.kind(), ErrorKind::Busy | ErrorKind::Failed) => {
                tracing::warn!(thread = id, %error, "a worker cannot run this thread");
                Some(SET_ASIDE)
            }
            // It may be due by the database's clock and not yet by this one.
            Ok(false) => Some(self.shift.poll_interval / 2),
            _ => None,
        };
        match rest {
            Some(rest) => self.taken.lock().insert(id, Instant::now().checked_add(rest)),
            None => self.taken.lock().remove(&id),
        };
        // Mail may have come as the run was letting go.
        if matches!(ran, Ok(true)) {
            self.storage.wake_workers();
        }
    }

    async fn attend(
        &self,
        id: &str,
        suspect_slot: &mut Option<OwnedSemaphorePermit>,
        sink: &Option<Sink>,
    ) -> Result<Begun<S>, Error> {
        let thread = self.graph.thread(id);
        let attend = |suspects| thread.begin(Request::Attend { suspects }, Options::default(), sink.clone());
        match attend(false).await {
            Err(error) if error.kind() == ErrorKind::Unfinished => {
                *suspect_slot = Some(self.shift.suspect_slot.clone().try_acquire_owned().map_err(|_| error)?);
                attend(true).await
            }
            begun => begun,
        }
    }

    /// Starts the thread for a published message. Its id is the run's key too, so a repeat starts nothing.
    async fn start(&self, id: &str, sealed: Vec<u8>, sink: Option<Sink>) -> Result<Begun<S>, Error> {
        let page = Page::open(Entry { sequence: 0, body: sealed }, id, &self.storage.cipher)?;
        let Delivery { topic, message } = page.message()?;
        let misfit = || error!(Mismatch, "a message on `{topic}` cannot start this graph");
        let (_, input) =
            self.graph.plan.rules.subscriptions.iter().find(|(name, _)| *name == topic).ok_or_else(misfit)?;
        let input = guard("the subscription", || input(&message)).map_err(|cause| misfit().caused_by(cause))?;
        let input = input.map_err(|cause| misfit().caused_by(cause))?;
        let options = Options {
            key: Some(id.into()),
            metadata: [("topic".into(), topic.as_str().into())].into(),
            ..Options::default()
        };
        let begun = self.graph.thread(id).begin(Request::Input(input), options, sink).await;
        let begun =
            begun.map_err(|error| if error.kind() == ErrorKind::Busy { error } else { misfit().caused_by(error) })?;
        // If this fails, the next poll finds the key used and tries again.
        _ = self.storage.space(starts(&self.graph.plan.name)).remove(id).await;
        Ok(begun)
    }
}
