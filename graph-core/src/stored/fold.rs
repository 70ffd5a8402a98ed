//! A thread as of some entry of its log, from which a reader can go on.

use std::sync::Arc;

use super::{Cache, StoredThread, unknown};
use crate::log::{Image, LoadCost, Page, Record, replay};
use crate::storage::{Head, Loaded};
use crate::{Checkpoint, CheckpointId, Error, Timestamp};

/// A cached thread that is further behind than this many entries is loaded from its last snapshot.
pub(super) const REACH: u64 = 1_024;
/// A cached thread is also kept as of the last two entries whose numbers this divides, if a load would read more than
/// `CHEAP`. Its newest history and its last runs are replayed from those.
const SPACING: u64 = 64;
const CHEAP: usize = 16 << 10;

#[derive(Clone, Debug, Default)]
pub(crate) struct Fold {
    pub(crate) image: Image,
    /// The last checkpoint that was passed, and the id of the one before.
    pub(crate) checkpoint: Option<Checkpoint>,
    pub(crate) previous: Option<CheckpointId>,
    /// The last ticket to have closed, and the entry in which it did.
    pub(crate) closed: Option<(String, u64)>,
}

/// A thread as of a head.
#[derive(Clone, Default)]
pub(crate) struct Known {
    pub(crate) fold: Arc<Fold>,
    pub(crate) head: Head,
    pub(crate) cost: LoadCost,
    /// Earlier folds, oldest first, each with its entry and cost.
    pub(super) waymarks: Vec<(u64, Arc<Fold>, usize)>,
}

/// A thread as it stands.
pub(crate) struct Present {
    pub(crate) known: Known,
    pub(crate) held: bool,
    pub(crate) has_mail: bool,
}

impl Fold {
    pub(crate) fn apply(&mut self, id: CheckpointId, time: Timestamp, record: Record) -> Result<(), Error> {
        if let Record::Close { key, .. } = &record {
            self.closed = Some((key.clone(), id.entry));
        }
        if let Some(kind) = replay::apply(&mut self.image, id, record)? {
            self.previous = self.checkpoint.replace(replay::describe(id, time, kind, &self.image)).map(|it| it.id);
        }
        Ok(())
    }
}

impl Loaded {
    /// Whether it has every entry after `seen`, up to `until` or its head.
    pub(crate) fn is_unbroken(&self, seen: u64, until: u64) -> bool {
        self.entries.iter().map(|entry| entry.sequence).eq(seen + 1..=self.head.sequence.min(until))
    }
}

impl Known {
    /// The thread as of each entry at which it is known, oldest first.
    pub(crate) fn folds(&self) -> impl DoubleEndedIterator<Item = (u64, &Fold)> {
        self.waymarks.iter().map(|(entry, fold, _)| (*entry, &**fold)).chain([(self.head.sequence, &*self.fold)])
    }

    fn advance(&mut self, pages: &[Page], head: Head, is_cached: bool) -> Result<(), Error> {
        let is_recent = |entry: u64| is_cached && entry + 2 * SPACING > head.sequence;
        self.waymarks.retain(|(entry, ..)| is_recent(*entry));
        for page in pages {
            let fold = Arc::make_mut(&mut self.fold);
            for record in replay::records(page)? {
                record.and_then(|(id, record)| fold.apply(id, page.time, record))?;
            }
            self.cost = self.cost.after(std::slice::from_ref(page));
            if page.sequence.is_multiple_of(SPACING) && is_recent(page.sequence) && self.cost.bytes > CHEAP {
                self.waymarks.push((page.sequence, self.fold.clone(), self.cost.bytes));
            }
        }
        self.head = head;
        Ok(())
    }
}

impl StoredThread {
    /// Reads the thread, or only what has been written to it since it was cached.
    pub(crate) async fn present(&self) -> Result<Option<Present>, Error> {
        let cache = self.storage()?.cache.as_deref();
        let mut start = self.cached();
        let mut loaded = None;
        if let Some(Known { head: seen, .. }) = start {
            let is_whole = |it: &Loaded| it.is_unbroken(seen.sequence, u64::MAX);
            loaded = self.load_after(seen, seen.sequence + REACH).await?.filter(is_whole);
            // This also spares the fold a copy, unless someone is reading it.
            if loaded.as_ref().is_none_or(|loaded| loaded.head != seen) {
                cache.and_then(|cache| cache.remove(&self.id));
            }
        }
        if loaded.is_none() {
            (start, loaded) = (None, self.load(None).await?);
        }
        loaded.map(|loaded| self.catch_up(start, loaded, cache)).transpose()
    }

    /// It is not cached, since a pass over many threads would push out those that are in use.
    pub(crate) fn present_in(&self, loaded: Loaded) -> Result<Present, Error> {
        self.catch_up(None, loaded, None)
    }

    /// Folds what was loaded onto `start`, or else from its snapshot.
    fn catch_up(&self, start: Option<Known>, loaded: Loaded, cache: Option<&Cache>) -> Result<Present, Error> {
        let Loaded { head, held, has_mail, entries } = loaded;
        let pages = self.pages(entries)?;
        let mut known = match start {
            Some(known) if pages.is_empty() => return Ok(Present { known, held, has_mail }),
            Some(known) => known,
            None => replay::check(&pages, head.sequence).map(|()| Known::default())?,
        };
        known.advance(&pages, head, cache.is_some())?;
        cache.inspect(|cache| cache.put(&self.id, known.clone()));
        Ok(Present { known, held, has_mail })
    }

    pub(crate) fn cached(&self) -> Option<Known> {
        self.storage.as_ref()?.cache.as_ref()?.get(&self.id)
    }

    /// The entries after one of `known`'s [folds](Known::folds) and the log's head, if it still has them all.
    pub(crate) async fn since(
        &self,
        known: &Known,
        entry: u64,
        until: u64,
    ) -> Result<Option<(Vec<Page>, Head)>, Error> {
        let seen = if entry == known.head.sequence { known.head } else { Head { sequence: entry, ..Head::default() } };
        let loaded = self.load_after(seen, until).await?.filter(|loaded| loaded.is_unbroken(entry, until));
        let Some(Loaded { head, entries, .. }) = loaded else { return Ok(None) };
        // Only a head's writer is known. If that entry is still there, the thread was not replaced before the read.
        let is_same = [seen, head].contains(&known.head) || self.load_after(known.head, 0).await?.is_some();
        is_same.then(|| Ok((self.pages(entries)?, head))).transpose()
    }

    pub(crate) async fn existing(&self) -> Result<Present, Error> {
        self.present().await?.ok_or_else(unknown)
    }
}
