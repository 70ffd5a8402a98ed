//! A run's book, shared by its tasks, and the appends that carry it to the store.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::flight::Flight;
use super::placed::{Exchange, Placing, Uplink};
use crate::error::{error, guard};
use crate::log::{Book, End, Path, Record};
use crate::storage::Alerts;
use crate::storage::{Append, Commit, Fence, Head, StoreError, Then};
use crate::{Error, ErrorKind, Name, Storage, Timestamp};

/// When a run's steps reach the disk.
///
/// In every mode a run's input, a pause, a decision and the intent of an at-most-once step are on disk, with all that
/// came before them, before they take effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// Each step is on disk before the next starts or the caller hears of it.
    #[default]
    EachStep,
    /// Steps are written while later ones run. A crash repeats the last few.
    WriteBehind,
    /// Steps are written when the run stops. A crash repeats all since the call began.
    AtExit,
}

/// In the lax modes, this much unwritten data makes the run wait for a commit.
const MAX_UNSENT: usize = 4 << 20;

/// Where a journal writes.
pub(crate) struct Ledger {
    pub(crate) storage: Storage,
    pub(crate) thread: Name,
    pub(crate) fence: Fence,
    pub(crate) durability: Durability,
    pub(crate) alerts: Arc<Alerts>,
    pub(crate) placing: Option<Placing>,
}

pub(crate) struct Journal {
    pub(crate) ledger: Option<Arc<Ledger>>,
    pub(crate) alerts: Arc<Alerts>,
    desk: Mutex<Desk>,
    unreserved: Notify,
    /// Lets a run that records no steps or questions skip the lock as each task ends.
    has_memos: AtomicBool,
}

struct Desk {
    book: Book,
    /// The head as of the last append that was acknowledged.
    head: Head,
    flight: Option<Flight<Result<Head, Error>>>,
    /// A transaction is to carry the next append.
    reserved: bool,
    released: bool,
    failure: Option<Error>,
    flushing: bool,
}

impl Ledger {
    fn uplink(&self) -> Option<&Uplink> {
        self.placing.as_ref()?.uplink.as_ref()
    }

    async fn send(&self, append: &Append, transaction: Option<Commit>) -> Result<Head, Error> {
        let applied = match transaction {
            None => match self.uplink() {
                None => self.storage.call(|store| store.append(append)).await,
                Some(uplink) => Box::pin(uplink.append(append, &self.storage, &self.alerts)).await,
            },
            Some(commit) => commit(append.clone()).await.map_err(|error| match error {
                StoreError::Refused => {
                    error!(LeaseLost, "a SQL step was refused: the thread is in another store, or its lease expired")
                }
                error => error.into(),
            }),
        };
        let owned = append.after.fence == append.fence;
        applied.map_err(|error| if owned && error.kind() == ErrorKind::Busy { lease_lost() } else { error })?;
        match append.then {
            Then::Hold(lease) => self.alerts.extend_lease(append.sent.after(lease)),
            Then::Release { wake_at: Some(at), .. } if at <= append.sent => self.storage.wake_workers(),
            Then::Release { .. } => {}
        }
        Ok(append.head())
    }
}

impl Journal {
    pub(crate) fn new(book: Book, head: Head, ledger: Option<Ledger>) -> Self {
        let has_memos = AtomicBool::new(!book.image().memos.is_empty());
        let desk = Desk { book, head, flight: None, reserved: false, released: false, failure: None, flushing: false };
        let alerts = ledger.as_ref().map(|ledger| ledger.alerts.clone()).unwrap_or_default();
        Self { ledger: ledger.map(Arc::new), alerts, desk: Mutex::new(desk), unreserved: Notify::new(), has_memos }
    }

    /// Sends this run's placed tasks to a fleet. It must come before any commit.
    pub(crate) fn place_through(&mut self, exchange: Arc<Exchange>) {
        if let Some(ledger) = &mut self.ledger {
            Arc::get_mut(ledger).expect("no append has shared it").placing = Some(Placing { exchange, uplink: None });
        }
    }

    /// The way to the thread's owner, if this is the journal of a task that was placed here.
    pub(crate) fn uplink(&self) -> Option<&Uplink> {
        self.ledger.as_ref()?.uplink()
    }

    /// Reads or writes the book, unless the thread has been let go or lost.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Book) -> Result<T, Error>) -> Result<T, Error> {
        let mut desk = self.desk.lock();
        match (&desk.failure, desk.released) {
            (Some(failure), _) => Err(failure.clone()),
            (None, true) => Err(super::task_over()),
            (None, false) => work(&mut desk.book),
        }
    }

    pub(crate) fn read<T>(&self, look: impl FnOnce(&Book) -> T) -> T {
        look(&self.desk.lock().book)
    }

    pub(crate) fn forget(&self, task: &Path) {
        self.desk.lock().book.forget(task);
    }

    pub(crate) fn count_step(&self, graph: &Path) {
        self.desk.lock().book.count_step(graph);
    }

    pub(crate) fn expect_memos(&self) {
        self.has_memos.store(true, Ordering::SeqCst);
    }

    #[inline]
    pub(crate) fn has_memos(&self) -> bool {
        self.has_memos.load(Ordering::SeqCst)
    }

    /// Whether the lease cannot have expired yet, by this process's clock.
    #[inline]
    pub(crate) fn has_lease(&self) -> bool {
        self.ledger.is_none() || self.alerts.is_leased()
    }

    /// Keeps a process that was frozen past its lease from starting anything: a commit shows whether it was replaced.
    pub(crate) async fn check_lease(&self) -> Result<(), Error> {
        if self.has_lease() {
            return Ok(());
        }
        self.with(|book| book.write(Record::Ignore("a check of the lease".into())))?;
        self.commit().await
    }

    /// Stops all further writes.
    pub(crate) fn fail(&self, error: Error) -> Error {
        self.desk.lock().failure.get_or_insert(error).clone()
    }

    /// Whether nothing remains to be written: the release has landed, or cannot.
    pub(crate) fn is_settled(&self) -> bool {
        let desk = self.desk.lock();
        desk.failure.is_some() || (desk.released && desk.needed() == desk.head.sequence)
    }

    /// Makes what has been written as durable as the run's mode asks.
    pub(crate) async fn checkpoint(self: &Arc<Self>) -> Result<(), Error> {
        let Some(ledger) = &self.ledger else { return Ok(()) };
        if ledger.durability == Durability::EachStep || self.with(|book| Ok(book.unsent_bytes() > MAX_UNSENT))? {
            return self.commit().await;
        }
        if ledger.durability == Durability::WriteBehind && !mem::replace(&mut self.desk.lock().flushing, true) {
            self.clone().flush_behind();
        }
        Ok(())
    }

    fn flush_behind(self: Arc<Self>) {
        tokio::spawn(async move {
            // A failure stays on the desk, where the run's next write finds it.
            while self.commit().await.is_ok() {
                let mut desk = self.desk.lock();
                desk.flushing = desk.book.unsent_bytes() > 0;
                if !desk.flushing {
                    return;
                }
            }
        });
    }

    /// Returns once all that has been written is in the store. Concurrent callers share an append.
    pub(crate) async fn commit(&self) -> Result<(), Error> {
        let Some(ledger) = &self.ledger else { return Ok(()) };
        let mut needed = None;
        self.fly_until(|desk| {
            let needed = *needed.get_or_insert(desk.needed());
            if needed > desk.head.sequence && desk.flight.is_none() && !desk.reserved {
                desk.launch(ledger, None);
            }
            needed <= desk.head.sequence
        })
        .await
    }

    /// Sees appends through, or waits out a reservation, until `done` says so.
    async fn fly_until(&self, mut done: impl FnMut(&mut Desk) -> bool) -> Result<(), Error> {
        let mut landed = None;
        loop {
            let wait = {
                let mut desk = self.desk.lock();
                landed.into_iter().for_each(|landed| desk.land(landed));
                if desk.failure.is_none() && done(&mut desk) {
                    return Ok(());
                }
                desk.failure.clone().map_or(Ok(()), Err)?;
                desk.flight.clone().ok_or_else(|| Box::pin(self.unreserved.notified()))
            };
            landed = match wait {
                Ok(flight) => Some(Box::pin(flight.landed()).await),
                Err(unreserved) => unreserved.map(|()| None).await,
            };
        }
    }

    /// Waits until no append is under way, and keeps the next one for the caller.
    pub(crate) async fn reserve(&self) -> Result<Turn<'_>, Error> {
        self.fly_until(|desk| desk.flight.is_none() && !mem::replace(&mut desk.reserved, true)).await?;
        Ok(Turn(self))
    }

    /// Writes the last record, unless the run's ending still stands, and lets go of the thread in the same commit.
    ///
    /// A second call only waits for the first.
    pub(crate) async fn release(&self, end: impl FnOnce(&mut Book) -> End) -> Result<(), Error> {
        let (topics, snapshot) = self.read(|book| (book.image().topic_waits(), book.is_far_past_snapshot()));
        if snapshot && self.alerts.is_leased() {
            self.commit().await?;
        }
        // A fork or an import has waits that no node has registered under this id.
        if let Some(ledger) = self.ledger.as_ref().filter(|_| !topics.is_empty() && self.read(Book::is_fresh)) {
            ledger.storage.listen(&ledger.thread, topics).await?;
        }
        {
            let mut desk = self.desk.lock();
            if !mem::replace(&mut desk.released, true) && desk.book.image().end.is_none() {
                let end = end(&mut desk.book);
                desk.book.write(Record::End(end))?;
            }
        }
        self.commit().await
    }
}

/// The right to make the next append.
pub(crate) struct Turn<'a>(&'a Journal);

impl Turn<'_> {
    pub(crate) async fn commit(self, transaction: Commit) -> Result<(), Error> {
        let journal = self.0;
        if let Some(ledger) = &journal.ledger {
            let mut desk = journal.desk.lock();
            desk.launch(ledger, Some(transaction));
            // The transaction is open, so it must end even if nobody comes to wait for this append.
            desk.flight.clone().map(|flight| tokio::spawn(flight.landed()));
        }
        drop(self);
        journal.commit().await
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.desk.lock().reserved = false;
        self.0.unreserved.notify_waiters();
    }
}

impl Desk {
    /// Sends what has been written, through the store or else through `transaction`.
    fn launch(&mut self, ledger: &Arc<Ledger>, transaction: Option<Commit>) {
        let mut entry = self.book.take_entry().expect("a commit is needed only for an unsent entry");
        let (image, sent) = (self.book.image(), Timestamp::now());
        (entry.page.sequence, entry.page.time, entry.page.run) = (self.head.sequence + 1, sent, image.run);
        let body = match entry.page.seal(&ledger.thread, &ledger.storage.cipher) {
            Ok(sealed) => sealed.body,
            Err(error) => return self.land(Err(error)),
        };
        let append = Append {
            thread: ledger.thread.clone(),
            graph: image.root.graph.clone(),
            after: self.head,
            fence: ledger.fence,
            sent,
            body,
            snapshot: entry.snapshot,
            metadata: (entry.changes_metadata || self.head.is_new()).then(|| image.metadata.clone()),
            consume: entry.consume,
            shape: entry.shape,
            then: match image.end.as_ref().filter(|_| self.released) {
                Some(end) => Then::Release { status: end.status(), wake_at: image.wake_at() },
                None => Then::Hold(ledger.storage.heartbeat().lease),
            },
        };
        let ledger = ledger.clone();
        let mut flight = Box::pin(async move { ledger.send(&append, transaction).await });
        // A store that answers at once needs no sharing. A panic must not leave the entry neither sent nor failed.
        match guard("the checkpointer", || flight.as_mut().now_or_never()).unwrap_or_else(|panic| Some(Err(panic))) {
            Some(landed) => self.land(landed),
            None => self.flight = Some(Flight::new(flight)),
        }
    }

    /// The head's sequence once all that has been written has landed.
    fn needed(&self) -> u64 {
        self.head.sequence + u64::from(self.flight.is_some()) + u64::from(self.book.unsent_bytes() > 0)
    }

    fn land(&mut self, landed: Result<Head, Error>) {
        match landed {
            Ok(head) if head.sequence > self.head.sequence => (self.head, self.flight) = (head, None),
            Ok(_) => {}
            Err(error) => _ = self.failure.get_or_insert(error),
        }
    }
}

pub(super) fn lease_lost() -> Error {
    error!(LeaseLost, "this run's lease expired and someone else took the thread")
}
