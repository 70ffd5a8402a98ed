//! Loading a thread, and writing to one that runs no node.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{Known, Present, StoredThread};
use crate::error::error;
use crate::log::{Book, Demand, End, Image, LoadCost, Page, Record, replay};
use crate::run::{Halt, Journal, Ledger, end_for};
use crate::storage::{Entry, Fence, Head, Loaded, busy};
use crate::{Durability, Error, ErrorKind};

/// A thread as it was loaded, and what has been written to it since.
pub(crate) struct Opened {
    /// Boxed, since each future that it passes through keeps room for it.
    pub(crate) book: Box<Book>,
    pub(crate) head: Head,
    pub(crate) held: bool,
    pub(crate) has_mail: bool,
}

impl Opened {
    /// An image that was not loaded from this thread, to be written whole after `head`.
    pub(crate) fn fresh(image: Image, head: Head) -> Self {
        Self { book: Book::fresh(image).into(), head, held: false, has_mail: false }
    }

    pub(crate) fn unless_held(self) -> Result<Self, Error> {
        if self.held { Err(busy()) } else { Ok(self) }
    }

    /// Whether its last run let go of it, and so neither is under way nor has crashed.
    pub(super) fn is_at_rest(&self) -> bool {
        !self.held && self.book.image().end.is_some()
    }

    /// Takes mail on a thread that has no owner to act on it.
    pub(super) fn take_idle(
        &mut self,
        take: impl FnOnce(&mut Book) -> Result<Vec<Demand>, Error>,
    ) -> Result<(), Error> {
        let cancelled = take(&mut self.book)?.iter().any(|demand| matches!(demand, Demand::Cancel(_)));
        // A doubt keeps its pause, and the cancel waits behind it.
        let end = cancelled.then(|| end_for(self.book.image(), &Ok(Halt::Stopped)));
        match end.filter(|end| !matches!((end, &self.book.image().end), (End::Paused, Some(End::Paused)))) {
            Some(end) => self.book.write(Record::End(end)),
            None => Ok(()),
        }
    }
}

impl From<Present> for Opened {
    fn from(Present { known: Known { fold, head, cost, .. }, held, has_mail }: Present) -> Self {
        Self { book: Book::loaded(Arc::unwrap_or_clone(fold).image, cost).into(), head, held, has_mail }
    }
}

/// The entries from one snapshot up to some later point.
pub(crate) struct Segment {
    pub(crate) pages: Vec<Page>,
    pub(crate) last: u64,
}

impl Segment {
    pub(crate) fn image(&self) -> Result<Image, Error> {
        replay::image(&self.pages, self.last)
    }

    /// The entry before this segment, if a log can have one.
    pub(crate) fn before(&self) -> Option<u64> {
        self.pages.first().map(|first| first.sequence - 1).filter(|&before| before > 0)
    }
}

impl StoredThread {
    pub(crate) async fn load(&self, until: Option<u64>) -> Result<Option<Loaded>, Error> {
        self.storage()?.call(|store| store.load(&self.id, until)).await
    }

    pub(crate) async fn load_after(&self, seen: Head, until: u64) -> Result<Option<Loaded>, Error> {
        self.storage()?.call(|store| store.load_after(&self.id, seen, until)).await
    }

    pub(crate) fn pages(&self, entries: Vec<Entry>) -> Result<Vec<Page>, Error> {
        let cipher = &self.storage()?.cipher;
        entries.into_iter().map(|entry| Page::open(entry, &self.id, cipher)).collect()
    }

    /// The segment that ends at `until` or at the head, or `None` if it has been pruned.
    pub(crate) fn segment(&self, until: Option<u64>) -> BoxFuture<'_, Result<Option<Segment>, Error>> {
        Box::pin(async move {
            let Loaded { head, entries, .. } = self.load(until).await?.ok_or_else(unknown)?;
            let last = until.map_or(head.sequence, |until| until.min(head.sequence));
            let pruned = entries.is_empty() && last < head.sequence;
            Ok((!pruned).then_some(Segment { pages: self.pages(entries)?, last }))
        })
    }

    /// Goes back through the log, one segment at a time from `until`, for as long as `visit` returns true.
    pub(crate) async fn walk_back(
        &self,
        mut until: Option<u64>,
        mut visit: impl FnMut(Segment) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        while let Some(segment) = self.segment(until).await? {
            until = segment.before();
            if !visit(segment)? || until.is_none() {
                break;
            }
        }
        Ok(())
    }

    pub(crate) fn open_if_exists(&self) -> BoxFuture<'_, Result<Option<Opened>, Error>> {
        Box::pin(async move {
            if self.storage()?.cache.is_some() {
                return Ok(self.present().await?.map(Opened::from));
            }
            // Only the image is wanted, and `present` would also describe every checkpoint on the way.
            let Some(Loaded { head, held, has_mail, entries }) = self.load(None).await? else { return Ok(None) };
            let pages = self.pages(entries)?;
            let book = Book::loaded(replay::image(&pages, head.sequence)?, LoadCost::default().after(&pages));
            Ok(Some(Opened { book: book.into(), head, held, has_mail }))
        })
    }

    pub(crate) async fn open(&self) -> Result<Opened, Error> {
        self.open_if_exists().await?.ok_or_else(unknown)
    }

    pub(crate) async fn open_with_mail(&self) -> Result<Opened, Error> {
        self.take_mail(self.open().await?).await
    }

    /// Moves the inbox of a thread that nobody holds into its book. It is consumed only if the book is committed.
    pub(crate) fn take_mail(&self, mut opened: Opened) -> BoxFuture<'_, Result<Opened, Error>> {
        Box::pin(async move {
            if opened.has_mail && !opened.held {
                let letters = self.storage()?.letters(&self.id).await?;
                opened.take_idle(|book| book.take_letters(letters))?;
            }
            Ok(opened)
        })
    }

    pub(crate) fn journal(&self, opened: Opened, durability: Durability) -> Result<Journal, Error> {
        let ledger = Ledger {
            storage: self.storage()?.clone(),
            thread: self.id.clone(),
            fence: Fence::random(),
            durability,
            alerts: Default::default(),
            placing: None,
        };
        Ok(Journal::new(*opened.book, opened.head, Some(ledger)))
    }

    /// Commits what has been written, in one append that does not hold the thread.
    pub(crate) async fn commit(&self, opened: Opened, end: impl FnOnce(&Image) -> End) -> Result<Journal, Error> {
        let journal = self.journal(opened, Durability::default())?;
        journal.release(|book| end(book.image())).await.map(|()| journal)
    }

    pub(crate) async fn let_go(&self, opened: Opened, halt: Result<Halt, Error>) -> Result<Journal, Error> {
        self.commit(opened, |image| end_for(image, &halt)).await
    }
}

pub(crate) fn unknown() -> Error {
    error!(UnknownThread, "there is no such thread")
}

pub(super) fn exists() -> Error {
    error!(ThreadExists, "it exists already")
}

/// A store refuses a new thread's first commit only if the id is taken.
pub(crate) fn exists_if_busy(error: Error) -> Error {
    if error.kind() == ErrorKind::Busy { exists() } else { error }
}
