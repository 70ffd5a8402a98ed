//! Runs a step's tasks on every core.
//!
//! Spawning costs more than a quick task does. So a few lanes, one a worker thread, take the tasks in turn, and only
//! a task that has to wait is spawned by itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;
use std::time::{Duration, Instant};

use smallvec::{SmallVec, smallvec};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::Place;
use super::task::{Ending, Job};
use crate::error::error;
use crate::graph::plan::{NodeId, Plan};
use crate::machine::{Machine, Task};
use crate::{Error, State};

/// How long a lane keeps its thread before the runtime's other tasks get a turn.
const TIME_SLICE: Duration = Duration::from_millis(1);

type Endings<S> = SmallVec<[(usize, Ending<S>); 1]>;

/// Dropping it aborts the tasks.
pub(super) struct Batch<S: State> {
    lanes: JoinSet<()>,
    endings: mpsc::UnboundedReceiver<Endings<S>>,
    remaining: usize,
}

struct Work<S: State> {
    plan: Arc<Plan<S>>,
    state: Arc<S>,
    place: Arc<Place>,
    step: u64,
    tasks: Vec<(usize, Task)>,
    next: AtomicUsize,
    limits: HashMap<NodeId, Semaphore>,
    endings: mpsc::UnboundedSender<Endings<S>>,
    _running: watch::Receiver<()>,
}

impl<S: State> Batch<S> {
    pub(super) fn start(machine: &Machine<S>, place: &Arc<Place>) -> Self {
        let tasks: Vec<_> = machine.open_tasks().map(|index| (index, machine.tasks[index].clone())).collect();
        let mut limits = HashMap::new();
        for (_, Task { node, .. }) in &tasks {
            if let Some(limit) = machine.plan.nodes[*node].policy.concurrency {
                limits.entry(*node).or_insert_with(|| Semaphore::new(limit.min(tasks.len())));
            }
        }
        let ((sender, endings), remaining) = (mpsc::unbounded_channel(), tasks.len());
        let work = Arc::new(Work {
            plan: machine.plan.clone(),
            state: machine.state.clone(),
            place: place.clone(),
            step: machine.step,
            tasks,
            next: AtomicUsize::new(0),
            limits,
            endings: sender,
            _running: place.run.spawned.subscribe(),
        });
        let threads = tokio::runtime::Handle::current().metrics().num_workers();
        let lanes = (0..threads.min(remaining)).map(|_| work.clone().lane().in_current_span()).collect();
        Self { lanes, endings, remaining }
    }

    /// Waits for tasks to end.
    pub(super) async fn next(&mut self) -> Option<Endings<S>> {
        let endings = if self.has_more() { self.endings.recv().await } else { None };
        endings.inspect(|endings| self.remaining -= endings.len())
    }

    /// More tasks that have ended, unless a slice of time has passed `since` the first that is yet to be committed.
    pub(super) fn next_ready(&mut self, since: Instant) -> Option<Endings<S>> {
        // The clock costs more than a quick task does, so it is not read for each.
        let is_late = self.remaining.is_multiple_of(16) && since.elapsed() > TIME_SLICE;
        let endings = if is_late { None } else { self.endings.try_recv().ok() };
        endings.inspect(|endings| self.remaining -= endings.len())
    }

    pub(super) fn has_more(&self) -> bool {
        self.remaining > 0
    }

    /// Waits until the lanes have let go of the state, which the merge would otherwise have to clone.
    pub(super) async fn finish(mut self) -> Result<(), Error> {
        while self.lanes.join_next().await.is_some() {}
        if self.has_more() { Err(error!(Failed, "the runtime dropped this step's tasks")) } else { Ok(()) }
    }
}

impl<S: State> Work<S> {
    async fn lane(self: Arc<Self>) {
        // Results that are recorded or streamed must not wait behind a task that blocks.
        let eager = self.place.recording || self.place.is_watched();
        let (mut waiting, mut ended, mut slice) = (JoinSet::new(), Endings::new(), Instant::now());
        loop {
            let position = self.next.fetch_add(1, Ordering::Relaxed);
            if position >= self.tasks.len() {
                break;
            }
            let mut task = Box::pin(self.clone().run(position));
            match std::future::poll_fn(|cx| Poll::Ready(task.as_mut().poll(cx))).await {
                Poll::Ready(ending) if eager => self.report(smallvec![ending]),
                Poll::Ready(ending) => ended.push(ending),
                Poll::Pending => {
                    let work = self.clone();
                    waiting.spawn(async move { work.report(smallvec![task.await]) }.in_current_span());
                }
            }
            if slice.elapsed() > TIME_SLICE {
                tokio::task::yield_now().await;
                slice = Instant::now();
            }
        }
        self.report(ended);
        while waiting.join_next().await.is_some() {}
    }

    async fn run(self: Arc<Self>, position: usize) -> (usize, Ending<S>) {
        let Self { plan, state, place, step, .. } = &*self;
        let (index, task) = &self.tasks[position];
        let _permit = match self.limits.get(&task.node) {
            Some(limit) => limit.acquire().await.ok(),
            None => None,
        };
        (*index, Job { plan, state, place, step: *step, index: *index, task }.run().await)
    }

    fn report(&self, endings: Endings<S>) {
        if !endings.is_empty() {
            // The receiver is gone only if the step was abandoned.
            _ = self.endings.send(endings);
        }
    }
}
