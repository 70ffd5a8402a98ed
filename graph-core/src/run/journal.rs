//! A run's book, shared by its tasks, and the appends that carry it to the store.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use crate::error::error;
use crate::log::{Book, End, Path, Record, envelope};
use crate::storage::{Append, Fence, Head, Then};
use crate::{Error, ErrorKind, Name, Status, Storage};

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
}

pub(crate) struct Journal {
    pub(crate) ledger: Option<Ledger>,
    desk: Mutex<Desk>,
    /// Lets a run that records no steps or questions skip the lock as each task ends.
    has_memos: AtomicBool,
}

/// Whoever needs the append polls it, so no task's cancellation can strand the others.
type Flight = Shared<BoxFuture<'static, Result<Head, Error>>>;

struct Desk {
    book: Book,
    /// The head as of the last append that was acknowledged.
    head: Head,
    flight: Option<Flight>,
    consume: Vec<i64>,
    release: Option<Status>,
    failure: Option<Error>,
    flushing: bool,
}

impl Journal {
    pub(crate) fn new(book: Book, head: Head, ledger: Option<Ledger>) -> Self {
        let has_memos = AtomicBool::new(!book.image().memos.is_empty());
        let desk =
            Desk { book, head, flight: None, consume: Vec::new(), release: None, failure: None, flushing: false };
        Self { ledger, desk: Mutex::new(desk), has_memos }
    }

    /// Reads or writes the book, unless the thread has been let go or lost.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Book) -> Result<T, Error>) -> Result<T, Error> {
        let mut desk = self.desk.lock();
        match (&desk.failure, desk.release) {
            (Some(failure), _) => Err(failure.clone()),
            (None, Some(_)) => Err(super::task_over()),
            (None, None) => work(&mut desk.book),
        }
    }

    pub(crate) fn read<T>(&self, look: impl FnOnce(&Book) -> T) -> T {
        look(&self.desk.lock().book)
    }

    pub(crate) fn forget(&self, task: &Path) {
        self.desk.lock().book.forget(task);
    }

    pub(crate) fn expect_memos(&self) {
        self.has_memos.store(true, Ordering::SeqCst);
    }

    #[inline]
    pub(crate) fn has_memos(&self) -> bool {
        self.has_memos.load(Ordering::SeqCst)
    }

    /// Uses up an inbox message with the next append.
    pub(crate) fn consume(&self, letter: i64) {
        let consume = &mut self.desk.lock().consume;
        if !consume.contains(&letter) {
            consume.push(letter);
        }
    }

    /// Stops all further writes.
    pub(crate) fn fail(&self, error: Error) -> Error {
        self.desk.lock().failure.get_or_insert(error).clone()
    }

    /// Whether nothing remains to be written: the release has landed, or cannot.
    pub(crate) fn is_settled(&self) -> bool {
        let desk = self.desk.lock();
        desk.failure.is_some() || (desk.release.is_some() && desk.needed() == desk.head.sequence)
    }

    /// Makes what has been written as durable as the run's mode asks.
    pub(crate) async fn checkpoint(self: &Arc<Self>) -> Result<(), Error> {
        let Some(ledger) = &self.ledger else { return Ok(()) };
        if ledger.durability == Durability::EachStep || self.with(|book| Ok(book.unsent_bytes() > MAX_UNSENT))? {
            return self.commit().await;
        }
        if ledger.durability == Durability::WriteBehind && !mem::replace(&mut self.desk.lock().flushing, true) {
            tokio::spawn(self.clone().flush_behind());
        }
        Ok(())
    }

    async fn flush_behind(self: Arc<Self>) {
        // A failure stays on the desk, where the run's next write finds it.
        while self.commit().await.is_ok() {
            let mut desk = self.desk.lock();
            desk.flushing = desk.book.unsent_bytes() > 0;
            if !desk.flushing {
                return;
            }
        }
    }

    /// Returns once all that has been written is in the store. Concurrent callers share an append.
    pub(crate) async fn commit(&self) -> Result<(), Error> {
        let Some(ledger) = &self.ledger else { return Ok(()) };
        let (mut needed, mut landed) = (None, None);
        loop {
            let flight = {
                let mut desk = self.desk.lock();
                landed.take().into_iter().for_each(|landed| desk.land(landed));
                desk.failure.clone().map_or(Ok(()), Err)?;
                if *needed.get_or_insert(desk.needed()) <= desk.head.sequence {
                    return Ok(());
                }
                desk.flight.clone().unwrap_or_else(|| desk.launch(ledger))
            };
            landed = Some(flight.await);
        }
    }

    /// Writes the last record and lets go of the thread, in one commit. A second call only waits for the first.
    pub(crate) async fn release(&self, end: impl FnOnce(&Book) -> End) -> Result<(), Error> {
        if self.read(Book::is_far_past_snapshot) {
            self.commit().await?;
        }
        {
            let mut desk = self.desk.lock();
            if desk.release.is_none() {
                let end = end(&desk.book);
                desk.release = Some(end.status());
                desk.book.write(Record::End(end))?;
            }
        }
        self.commit().await
    }
}

impl Desk {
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

    fn launch(&mut self, ledger: &Ledger) -> Flight {
        let mut entry = self.book.take_entry().expect("a commit is needed only for an unsent entry");
        let (image, storage) = (self.book.image(), ledger.storage.clone());
        envelope::seal(&mut entry.body, self.head.sequence + 1, image.run);
        let append = Append {
            thread: ledger.thread.clone(),
            graph: image.root.graph.clone(),
            after: self.head,
            fence: ledger.fence,
            body: entry.body,
            snapshot: entry.snapshot,
            metadata: entry.changes_metadata.then(|| image.metadata.clone()),
            consume: mem::take(&mut self.consume),
            then: match self.release {
                Some(status) => Then::Release { status, wake_at: None },
                None => Then::Hold(storage.heartbeat().lease),
            },
        };
        let flight = async move {
            match storage.call(|store| store.append(&append)).await {
                Ok(()) => Ok(append.head()),
                Err(error) if error.kind() == ErrorKind::Busy && append.after.fence == append.fence => {
                    Err(lease_lost())
                }
                Err(error) => Err(error),
            }
        };
        self.flight.insert(flight.boxed().shared()).clone()
    }
}

pub(super) fn lease_lost() -> Error {
    error!(LeaseLost, "this run's lease expired and someone else took the thread")
}
