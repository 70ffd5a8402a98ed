//! One attempt of one task: which keys it has used, what it is running and what it waits for.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use parking_lot::Mutex;

use crate::error::error;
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
    used: BTreeSet<Path>,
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

    /// Takes `key` inside `within`, or else at the top of the task.
    pub(super) fn take_key(&self, within: Option<&Path>, key: &str) -> Result<Path, Error> {
        self.place.run.journal.expect_memos();
        let path = within.map_or_else(|| self.path().key(key), |within| within.key(key));
        if !self.with_activity(|activity| activity.used.insert(path.clone())) {
            return Err(error!(InvalidInput, "the key `{key}` is used twice in one task: give each use its own"));
        }
        Ok(path)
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
        let targets = self.activity.lock().take()?.handoff;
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

    /// Ends the attempt, and says whether it needs settling.
    #[inline]
    pub(crate) fn close(&self) -> bool {
        self.closed.store(true, Ordering::SeqCst);
        self.place.run.journal.has_memos()
    }

    /// Says whether the task must wait, and withdraws the questions that this attempt no longer asked.
    pub(crate) fn settle(&self, failed: bool) -> Result<bool, Error> {
        let waiting = self.activity.lock().as_mut().map(|activity| std::mem::take(&mut activity.waiting));
        let (task, waiting) = (self.path(), waiting.unwrap_or_default());
        self.place.with_book(|book| {
            let waits = book.image().has_doubt(&task) || (!failed && !waiting.is_empty());
            let is_asked = |path: &Path| waiting.range(..=path).next_back().is_some_and(|wait| wait.contains(path));
            let questions =
                book.image().memos.range(task.subtree()).filter(|(_, memo)| matches!(memo, Memo::Question { .. }));
            let dropped: Vec<_> =
                questions.map(|(path, _)| path.clone()).filter(|path| waits && !is_asked(path)).collect();
            dropped.into_iter().try_for_each(|path| book.write(Record::Withdraw { path })).map(|()| waits)
        })
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.change(|activity| activity.running.remove(&self.1));
    }
}
