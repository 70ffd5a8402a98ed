//! What a graph needs to know about the run that it is part of.

use std::iter::successors;
use std::sync::{Arc, OnceLock};

use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::drafts::Drafts;
use super::interrupts::Interrupts;
use super::{Account, Budgets, Journal};
use crate::ctx::Scope;
use crate::error::error;
use crate::events::{Happening, Sink};
use crate::log::{Book, Path, Record};
use crate::storage::Alerts;
use crate::{Error, Event, Name};

/// Shared by every graph and task of one run.
pub(crate) struct Run {
    pub(crate) journal: Arc<Journal>,
    pub(crate) alerts: Arc<Alerts>,
    pub(crate) sink: Option<Sink>,
    pub(crate) drafts: Drafts,
    /// Each spawned task holds a receiver, so the sender can tell when all have stopped.
    pub(crate) spawned: watch::Sender<()>,
}

/// Where in a run a graph is: at the root, or inside a task.
pub(crate) struct Place {
    pub(crate) run: Arc<Run>,
    pub(crate) path: Path,
    pub(crate) subgraph: Arc<[Name]>,
    pub(crate) parent: Option<Arc<Scope>>,
    /// Whether this graph's steps are recorded: for a store, or for a retry of an enclosing task.
    pub(crate) recording: bool,
    pub(crate) account: Arc<Account>,
    /// Set by the graph's driver, if it routes any.
    pub(crate) routes: OnceLock<Interrupts>,
}

impl Place {
    pub(super) fn root(journal: Journal, sink: Option<Sink>, budgets: Option<Arc<Budgets>>) -> Arc<Self> {
        let (recording, alerts, (drafts, spawned)) =
            (journal.ledger.is_some(), journal.alerts.clone(), Default::default());
        let run = Arc::new(Run { alerts, journal: Arc::new(journal), sink, drafts, spawned });
        let account = Arc::new(Account::new(Path::ROOT, Arc::default(), budgets, None));
        Arc::new(Self {
            run,
            path: Path::ROOT,
            subgraph: Arc::default(),
            parent: None,
            recording,
            account,
            routes: OnceLock::new(),
        })
    }

    pub(crate) fn book_time(&self) -> Result<(), Error> {
        self.with_book(|book| self.account.book_time(book, &self.path))
    }

    /// Writes what the root knows only once its tasks have stopped: how long it ran, and what text was cut short.
    pub(super) fn wind_up(&self) -> Result<(), Error> {
        if !self.recording {
            return Ok(());
        }
        self.with_book(|book| {
            let partial = self.run.drafts.take();
            if partial != book.image().partial {
                book.write(Record::Partial(partial))?;
            }
            self.account.book_time(book, &self.path)
        })
    }

    /// Writes to the book, unless an enclosing task has ended: what it left running has no place in the log.
    pub(crate) fn with_book<T>(&self, work: impl FnOnce(&mut Book) -> Result<T, Error>) -> Result<T, Error> {
        self.run.journal.with(|book| {
            let mut enclosing = successors(self.parent.as_ref(), |scope| scope.place.parent.as_ref());
            if enclosing.any(|scope| scope.is_closed()) { Err(task_over()) } else { work(book) }
        })
    }

    /// Runs `work` on a task of its own, which is aborted if this future is dropped, and which a release waits for.
    pub(crate) async fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Error> {
        let (mut task, spawned) = (JoinSet::new(), self.run.spawned.subscribe());
        task.spawn(async { (work.await, spawned).0 }.in_current_span());
        let joined = task.join_next().await.expect("the set has a task");
        joined.map_err(|cause| error!(Failed, "").caused_by(cause))
    }

    #[inline]
    pub(crate) fn is_watched(&self) -> bool {
        self.run.sink.is_some()
    }

    /// Sends an event, and waits while the reader is behind. `task` is the node and path of the task that it concerns.
    pub(crate) async fn emit(&self, task: Option<(Name, Path)>, kind: Happening) {
        if let Some(sink) = &self.run.sink {
            sink.send(Event { subgraph: self.subgraph.clone(), task, kind }).await;
        }
    }
}

pub(crate) fn task_over() -> Error {
    error!(InvalidInput, "this `Ctx` has outlived its task: await what a node starts before the node returns")
}
