//! Keeping a store small. All of it is safe beside live runs.

use std::time::Duration;

use super::{StoredThread, unknown};
use crate::log::{Page, replay};
use crate::storage::{Loaded, Rewrite};
use crate::{Error, ErrorKind, Query, Status, Storage, ThreadInfo, Timestamp};

/// How much of a thread's history to keep. Its present state and pause are always kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keep {
    /// At least this many of the newest checkpoints. Those that were committed together stay together.
    Last(usize),
    /// What was written within this time.
    NewerThan(Duration),
}

impl StoredThread {
    /// Drops old history, and frees its space for reuse.
    pub async fn prune(&self, keep: Keep) -> Result<(), Error> {
        self.named(until_undisturbed(|| self.prune_once(keep))).await
    }

    async fn prune_once(&self, keep: Keep) -> Result<(), Error> {
        let Some(first) = self.first_to_keep(keep).await? else { return Ok(()) };
        let mut entries = self.load(Some(first)).await?.ok_or_else(unknown)?.entries;
        let Some(kept) = entries.pop().filter(|entry| entry.sequence == first) else { return Ok(()) };
        let (storage, mut put) = (self.storage()?, Vec::new());
        let page = Page::open(kept.clone(), &self.id, &storage.cipher)?;
        if !page.starts_with_snapshot() {
            let before = replay::image(&self.pages(entries)?, first - 1)?;
            put.push((page.after_snapshot(&before).seal(&self.id, &storage.cipher)?, true));
        }
        let rewrite = Rewrite { expect: vec![kept], put, drop_before: first };
        storage.call(|store| store.rewrite(&self.id, &rewrite)).await
    }

    /// The oldest entry to keep, if any lies before it.
    async fn first_to_keep(&self, keep: Keep) -> Result<Option<u64>, Error> {
        let (now, mut seen, mut first, mut more) = (Timestamp::now(), 0, None, false);
        let visit = |segment: super::open::Segment| {
            let checkpoints = replay::checkpoints(&segment.pages, segment.last)?;
            let mut checkpoints = checkpoints.iter().rev().peekable();
            for page in segment.pages.iter().rev() {
                more = first.is_some()
                    && match keep {
                        Keep::Last(count) => seen >= count,
                        Keep::NewerThan(age) => now.since(page.time) >= age,
                    };
                if more {
                    return Ok(false);
                }
                first = Some(page.sequence);
                seen += std::iter::from_fn(|| checkpoints.next_if(|it| it.id.entry == page.sequence)).count();
            }
            Ok(true)
        };
        self.walk_back(None, visit).await.map(|()| first.filter(|_| more))
    }

    /// Deletes the thread if [`Storage::expire`] would, and says whether it did.
    pub async fn expire(&self, age: Duration) -> Result<bool, Error> {
        match self.named(self.expire_if_idle(age)).await {
            Err(error) if error.kind() == ErrorKind::Busy => Ok(false),
            expired => expired,
        }
    }

    async fn expire_if_idle(&self, age: Duration) -> Result<bool, Error> {
        let Loaded { head, entries, .. } = self.load(None).await?.ok_or_else(unknown)?;
        let pages = self.pages(entries)?;
        let image = replay::image(&pages, head.sequence)?;
        let old = pages.last().is_some_and(|last| Timestamp::now().since(last.time) >= age);
        if !(old && image.is_finished() && image.queue.is_empty()) {
            return Ok(false);
        }
        self.storage()?.call(|store| store.delete(&self.id, Some(head))).await
    }
}

/// A rewrite is refused if another has changed the same entries, and is then worked out again.
pub(super) async fn until_undisturbed<F: Future<Output = Result<(), Error>>>(
    work: impl Fn() -> F,
) -> Result<(), Error> {
    for _ in 0..10 {
        match work().await {
            Err(error) if error.kind() == ErrorKind::Busy => {}
            done => return done,
        }
    }
    work().await
}

impl Storage {
    /// [Prunes](StoredThread::prune) every thread. If some fail, the rest are still done, and the first error returned.
    pub async fn prune(&self, keep: Keep) -> Result<(), Error> {
        self.for_each(Query::new(), async |thread: StoredThread, _| thread.prune(keep).await.map(|()| true))
            .await
            .map(drop)
    }

    /// Deletes the threads that finished, were rejected or timed out at least `age` ago, and returns how many.
    ///
    /// A thread that has mail or queued input, or that gets new input meanwhile, stays.
    pub async fn expire(&self, age: Duration) -> Result<usize, Error> {
        let expire = async |thread: StoredThread, info: ThreadInfo| {
            Ok(Timestamp::now().since(info.updated_at) >= age && thread.expire(age).await?)
        };
        let mut counts = Vec::new();
        for status in [Status::Done, Status::Rejected, Status::TimedOut] {
            counts.push(self.for_each(Query::new().status(status), expire).await);
        }
        counts.into_iter().sum()
    }

    /// Counts the threads for which `work` says true. One that was deleted meanwhile is passed over.
    pub(super) async fn for_each<F>(
        &self,
        mut query: Query,
        work: impl Fn(StoredThread, ThreadInfo) -> F,
    ) -> Result<usize, Error>
    where
        F: Future<Output = Result<bool, Error>>,
    {
        let (mut count, mut failure) = (0, None);
        loop {
            let page = self.threads(&query).await?;
            let Some(last) = page.last() else { return failure.map_or(Ok(count), Err) };
            query.after = Some(last.id.clone());
            for info in page {
                match work(self.thread(&info.id), info).await {
                    Ok(done) => count += usize::from(done),
                    Err(error) if error.kind() == ErrorKind::UnknownThread => {}
                    Err(error) => _ = failure.get_or_insert(error),
                }
            }
        }
    }
}
