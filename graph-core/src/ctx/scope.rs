//! One attempt of one task: which keys it has used, what it is running and what it waits for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use parking_lot::Mutex;

use crate::graph::plan::NodePlan;
use crate::graph::route::Jump;
use crate::log::{Book, Memo, Origin, Path, Record};
use crate::machine::Task;
use crate::run::{Place, task_over};
use crate::{Cause, Error, Name, State};

pub(crate) struct Scope {
    pub(crate) place: Arc<Place>,
    pub(super) node: Name,
    pub(super) cause: Option<Arc<Cause>>,
    pub(super) attempt: u32,
    /// Whether anything could ever read this task's recorded steps.
    pub(super) recording: bool,
    /// The step's number and the task's place in it.
    position: (u64, usize),
    closed: AtomicBool,
    activity: Mutex<Option<Box<Activity>>>,
}

#[derive(Default)]
struct Activity {
    uses: BTreeMap<Path, u32>,
    running: BTreeSet<Path>,
    waiting: BTreeSet<Path>,
    /// Steps and questions may be on tasks that the node spawned, which the node's own poll would not see.
    waker: Option<Waker>,
    handoff: Vec<Name>,
}

/// Marks a step or a called graph as running, which keeps its task from suspending.
pub(super) struct Running<'a>(&'a Scope, Path);

impl Scope {
    #[inline]
    pub(crate) fn new<S: State>(
        place: &Arc<Place>,
        node: &NodePlan<S>,
        task: &Task,
        position: (u64, usize),
        attempt: u32,
    ) -> Self {
        Self {
            place: place.clone(),
            node: node.name.clone(),
            cause: task.cause.clone(),
            attempt,
            recording: place.recording || node.policy.retry.is_some(),
            position,
            closed: AtomicBool::new(false),
            activity: Mutex::new(None),
        }
    }

    pub(super) fn path(&self) -> Path {
        self.place.path.task(self.position.0, self.position.1)
    }

    pub(super) fn origin(&self, key: &str) -> Origin {
        Origin { subgraph: self.place.subgraph.to_vec(), node: self.node.clone(), key: key.into() }
    }

    fn with_activity<T>(&self, work: impl FnOnce(&mut Activity) -> T) -> T {
        work(self.activity.lock().get_or_insert_default())
    }

    /// Takes a path for its one use in this attempt.
    pub(super) fn take(&self, path: Path) -> Option<Path> {
        (self.count_use(&path) == 1).then_some(path)
    }

    /// Takes the next of a numbered series of paths.
    pub(super) fn take_next(&self, series: Path) -> Path {
        series.key(&self.count_use(&series).to_string())
    }

    fn count_use(&self, path: &Path) -> u32 {
        self.place.run.journal.expect_memos();
        self.with_activity(|activity| *activity.uses.entry(path.clone()).and_modify(|uses| *uses += 1).or_insert(1))
    }

    pub(super) fn with_book<T>(&self, work: impl FnOnce(&mut Book) -> Result<T, Error>) -> Result<T, Error> {
        self.place.with_book(|book| if self.is_closed() { Err(task_over()) } else { work(book) })
    }

    pub(super) fn write(&self, record: Record) -> Result<(), Error> {
        self.with_book(|book| book.write(record))
    }

    pub(super) fn memo(&self, path: &Path) -> Result<Option<Memo>, Error> {
        self.with_book(|book| Ok(book.image().memos.get(path).cloned()))
    }

    pub(super) fn run(&self, path: &Path) -> Running<'_> {
        self.with_activity(|activity| activity.running.insert(path.clone()));
        Running(self, path.clone())
    }

    /// Never returns, so that node code has no error to swallow. The task is dropped once it has nothing else to do.
    pub(super) async fn wait<T>(&self, path: Path) -> T {
        self.change(|activity| activity.waiting.insert(path));
        std::future::pending().await
    }

    fn change(&self, change: impl FnOnce(&mut Activity) -> bool) {
        let waker = self.with_activity(|activity| {
            change(activity);
            activity.waker.take_if(|_| !activity.waiting.is_empty())
        });
        waker.into_iter().for_each(Waker::wake);
    }

    pub(super) fn hand_off(&self, targets: &[Name]) {
        self.with_activity(|activity| activity.handoff.extend_from_slice(targets));
    }

    /// Where a called graph has told this task to go.
    pub(crate) fn handoff(&self) -> Option<Box<Jump>> {
        let mut targets = self.activity.lock().take().map(|activity| activity.handoff).unwrap_or_default();
        // A call inside a recorded step is not made again, so its frame has to speak for it.
        if self.recording {
            let depth = self.place.subgraph.len() + 1;
            targets = self.place.run.journal.read(|book| {
                let called = book.image().children.range(self.path().beneath()).map(|(_, frame)| frame);
                called.filter(|frame| frame.subgraph.len() == depth).flat_map(|frame| frame.handoff.clone()).collect()
            });
        }
        (!targets.is_empty()).then(|| Box::new(Jump::Here(targets.into())))
    }

    /// Whether the task waits for something, and every step that it has open is waiting too.
    pub(crate) fn is_suspended(&self, waker: &Waker) -> bool {
        self.with_activity(|activity| {
            activity.waker = Some(waker.clone());
            let is_waiting = |step: &Path| activity.waiting.range(step.subtree()).next().is_some();
            !activity.waiting.is_empty() && activity.running.iter().all(is_waiting)
        })
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::SeqCst)
    }

    pub(crate) fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
    }

    /// Says whether the task must wait, and withdraws the waits that this attempt no longer had.
    pub(crate) fn settle(&self, failed: bool) -> Result<bool, Error> {
        let waiting = self.activity.lock().as_mut().map(|activity| std::mem::take(&mut activity.waiting));
        let (task, waiting) = (self.path(), waiting.unwrap_or_default());
        self.place.with_book(|book| {
            let waits = book.image().has_doubt(&task) || (!failed && !waiting.is_empty());
            let is_awaited = |path: &Path| path.ancestors().any(|path| waiting.contains(&path));
            let open =
                book.image().memos.range(task.subtree()).filter(|(_, memo)| matches!(memo, Memo::Waiting { .. }));
            let dropped: Vec<_> =
                open.map(|(path, _)| path.clone()).filter(|path| waits && !is_awaited(path)).collect();
            dropped.into_iter().try_for_each(|path| book.write(Record::Withdraw { path })).map(|()| waits)
        })
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.change(|activity| activity.running.remove(&self.1));
    }
}
