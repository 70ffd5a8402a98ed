//! Runs a step's tasks on every core.
//!
//! Spawning costs more than a quick task does. So a few lanes, one a worker thread, take the tasks in turn, and only
//! a task that has to wait is spawned by itself. Waking the lanes costs more than a few quick tasks do, so the driver
//! starts on the tasks itself if their nodes have been quick of late.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use smallvec::SmallVec;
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

/// About what it costs to wake another thread.
const QUICK: Duration = Duration::from_micros(20);
/// So many quick tasks in a row make a node count as quick.
const STREAK: u8 = 8;

/// How long a node's latest tasks kept their thread before they first waited or ended.
#[derive(Default)]
pub(crate) struct Pace(AtomicU8);

impl Pace {
    fn is_quick(&self) -> bool {
        self.0.load(Ordering::Relaxed) == STREAK
    }

    fn note(&self, took: Duration) {
        let before = self.0.load(Ordering::Relaxed);
        let streak = if took < QUICK { STREAK.min(before + 1) } else { 0 };
        if streak != before {
            self.0.store(streak, Ordering::Relaxed);
        }
    }
}

type Ended<S> = (usize, Ending<S>);
type Endings<S> = SmallVec<Ended<S>, 1>;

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
        let mut lanes = JoinSet::new();
        if work.tasks.iter().all(|(_, task)| work.plan.nodes[task.node].pace.is_quick()) {
            work.run_quick(&mut lanes);
        }
        let left = remaining.saturating_sub(work.next.load(Ordering::Relaxed));
        for _ in 0..tokio::runtime::Handle::current().metrics().num_workers().min(left) {
            lanes.spawn(work.clone().lane().in_current_span());
        }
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
    /// Runs tasks on this thread, until one proves slow or a slice of time has passed.
    fn run_quick(self: &Arc<Self>, waiting: &mut JoinSet<()>) {
        let (mut ended, slice) = (Endings::new(), Instant::now());
        let mut now = slice;
        while let Some((ending, took)) = self.start_next(waiting, &mut now) {
            ended.extend(ending);
            if took >= QUICK || now - slice > TIME_SLICE {
                break;
            }
        }
        self.report(ended);
    }

    async fn lane(self: Arc<Self>) {
        // Results that are recorded or streamed must not wait behind a task that blocks.
        let eager = self.place.recording || self.place.is_watched();
        let (mut waiting, mut ended, mut slice) = (JoinSet::new(), Endings::new(), Instant::now());
        let mut now = slice;
        while let Some((ending, _)) = self.start_next(&mut waiting, &mut now) {
            ended.extend(ending);
            if eager {
                self.report(std::mem::take(&mut ended));
            }
            if now - slice > TIME_SLICE {
                tokio::task::yield_now().await;
                now = Instant::now();
                slice = now;
            }
        }
        self.report(ended);
        while waiting.join_next().await.is_some() {}
    }

    /// Polls the next task once, and spawns it if it waits. Returns its ending if not, and the time since `now`.
    fn start_next(
        self: &Arc<Self>,
        waiting: &mut JoinSet<()>,
        now: &mut Instant,
    ) -> Option<(Option<Ended<S>>, Duration)> {
        let position = self.next.fetch_add(1, Ordering::Relaxed);
        let pace = &self.plan.nodes[self.tasks.get(position)?.1.node].pace;
        let mut task = Box::pin(self.clone().run(position));
        let polled = task.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        let before = std::mem::replace(now, Instant::now());
        let took = *now - before;
        pace.note(took);
        if let Poll::Ready(ending) = polled {
            return Some((Some(ending), took));
        }
        let work = self.clone();
        waiting.spawn(async move { work.report(SmallVec::inline([task.await])) }.in_current_span());
        *now = Instant::now();
        Some((None, took))
    }

    async fn run(self: Arc<Self>, position: usize) -> Ended<S> {
        let Self { plan, state, place, step, .. } = &*self;
        let (index, task) = &self.tasks[position];
        let _permit = match self.limits.get(&task.node) {
            Some(limit) => limit.acquire().await.ok(),
            None => None,
        };
        (*index, Job { plan, state: Some(state), place, step: *step, index: *index, task }.run().await)
    }

    fn report(&self, endings: Endings<S>) {
        if !endings.is_empty() {
            // The receiver is gone only if the step was abandoned.
            _ = self.endings.send(endings);
        }
    }
}
