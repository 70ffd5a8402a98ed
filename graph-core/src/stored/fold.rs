//! A thread as of some entry of its log, from which a reader can go on.

use std::sync::Arc;

use super::{StoredThread, unknown};
use crate::log::{Image, Page, Record, cost_after, replay};
use crate::storage::{Head, Loaded};
use crate::{Checkpoint, CheckpointId, Error, Timestamp};

/// A cached thread that is further behind than this many entries is loaded from its last snapshot.
const REACH: u64 = 1_024;

#[derive(Clone, Debug, Default)]
pub(crate) struct Fold {
    pub(crate) image: Image,
    /// The last checkpoint that was passed, and the id of the one before.
    pub(crate) checkpoint: Option<Checkpoint>,
    pub(crate) previous: Option<CheckpointId>,
}

/// A thread as of a head.
#[derive(Clone, Default)]
pub(crate) struct Known {
    pub(crate) fold: Arc<Fold>,
    pub(crate) head: Head,
    /// What a load would read.
    pub(crate) cost: usize,
}

/// A thread as it stands.
pub(crate) struct Present {
    pub(crate) known: Known,
    pub(crate) held: bool,
    pub(crate) has_mail: bool,
}

impl Fold {
    pub(crate) fn apply(&mut self, id: CheckpointId, time: Timestamp, record: Record) -> Result<(), Error> {
        if let Some(kind) = replay::apply(&mut self.image, id, record)? {
            self.previous = self.checkpoint.replace(replay::describe(id, time, kind, &self.image)).map(|it| it.id);
        }
        Ok(())
    }
}

impl Known {
    fn advance(&mut self, pages: &[Page], head: Head) -> Result<(), Error> {
        let fold = Arc::make_mut(&mut self.fold);
        for page in pages {
            for record in replay::records(page)? {
                record.and_then(|(id, record)| fold.apply(id, page.time, record))?;
            }
        }
        (self.head, self.cost) = (head, cost_after(self.cost, pages));
        Ok(())
    }
}

impl StoredThread {
    /// Reads the thread, or only what has been written to it since it was cached.
    pub(crate) async fn present(&self) -> Result<Option<Present>, Error> {
        let cache = self.storage()?.cache.as_deref();
        let mut start = cache.and_then(|cache| cache.get(&self.id));
        let mut loaded = None;
        if let Some(Known { head: seen, .. }) = start {
            let is_whole = |it: &Loaded| it.head.sequence == seen.sequence + it.entries.len() as u64;
            loaded = self.load_after(seen, seen.sequence + REACH).await?.filter(is_whole);
            // This also spares the fold a copy, unless someone is reading it.
            if loaded.as_ref().is_none_or(|loaded| loaded.head != seen) {
                cache.and_then(|cache| cache.remove(&self.id));
            }
        }
        if loaded.is_none() {
            (start, loaded) = (None, self.load(None).await?);
        }
        let Some(Loaded { head, held, has_mail, entries }) = loaded else { return Ok(None) };
        let pages = self.pages(entries)?;
        let mut known = match start {
            Some(known) if pages.is_empty() => return Ok(Some(Present { known, held, has_mail })),
            Some(known) => known,
            None => replay::check(&pages, head.sequence).map(|()| Known::default())?,
        };
        known.advance(&pages, head)?;
        cache.inspect(|cache| cache.put(&self.id, known.clone()));
        Ok(Some(Present { known, held, has_mail }))
    }

    pub(crate) async fn existing(&self) -> Result<Present, Error> {
        self.present().await?.ok_or_else(unknown)
    }
}
