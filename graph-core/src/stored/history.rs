//! A thread's past, a page at a time.

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::fold::REACH;
use super::view::{past_status, view};
use super::{Segment, StoredThread};
use crate::delta::Deltas;
use crate::error::error;
use crate::log::{Image, Page, replay};
use crate::storage::Head;
use crate::{Checkpoint, CheckpointId, Delta, Error, ThreadState, Timestamp};

/// A page of a thread's past, newest first. [`StoredThread::history`] makes one.
///
/// Await it for the checkpoints alone, or ask for their [`states`](Self::states) or [`timeline`](Self::timeline).
/// Each is one replay from the snapshot before the page.
#[must_use = "await it for the page"]
pub struct History {
    pub(super) thread: StoredThread,
    pub(super) before: Option<CheckpointId>,
    limit: usize,
}

/// A checkpoint, with the thread as it was there.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PastState {
    /// The checkpoint.
    pub checkpoint: Checkpoint,
    /// The thread, with its state as JSON.
    pub state: ThreadState<Value>,
}

/// A checkpoint, from which only what is wanted of the thread need be built. [`History::map`] gives these.
#[non_exhaustive]
pub struct Past<'a> {
    /// The checkpoint.
    pub checkpoint: Checkpoint,
    /// The point that it [follows](Checkpoint::follows). If the page reaches back to where that was pruned, it is the
    /// checkpoint before it in the log.
    pub follows: Option<CheckpointId>,
    image: &'a Image,
}

impl Past<'_> {
    /// The thread, apart from its [`values`](Self::values).
    pub fn state(&self) -> ThreadState<()> {
        view(self.image, (), past_status(self.image))
    }

    /// Its state, as JSON.
    pub fn values(&self) -> Result<Box<RawValue>, Error> {
        self.image.root.state.to_raw()
    }
}

/// The entries that a page is replayed from.
pub(super) struct Span {
    /// The thread before them, unless they start with a snapshot.
    pub(super) image: Image,
    /// Oldest first.
    pub(super) entries: Vec<Page>,
    /// The checkpoint before the page's oldest, if the log has one.
    pub(super) after: Option<CheckpointId>,
}

impl History {
    /// Starts just before this checkpoint: pass the last of one page to get the next.
    pub fn before(self, checkpoint: impl Into<Option<CheckpointId>>) -> Self {
        Self { before: checkpoint.into(), ..self }
    }

    /// Sets the size of the page. The default is 100.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// The page with a whole state for each checkpoint, so keep it short if the state is large.
    pub async fn states(self) -> Result<Vec<PastState>, Error> {
        let read = |Past { checkpoint, image, .. }: Past<'_>| Ok(PastState { checkpoint, state: inspect(image)? });
        self.thread.named(async { self.map(read).await?.into_iter().collect() }).await
    }

    /// The page, with what `read` makes of each checkpoint. It is called for the oldest first.
    pub async fn map<T>(&self, mut read: impl FnMut(Past<'_>) -> T) -> Result<Vec<T>, Error> {
        let page = async {
            let Span { mut image, entries, after } = self.span().await?;
            let (mut previous, mut page) = (after, Vec::new());
            let oldest = entries.first().filter(|_| after.is_none()).map_or(0, |entry| entry.sequence);
            for entry in entries {
                for record in replay::records(&entry)? {
                    let (id, record) = record?;
                    if let Some(kind) = replay::apply(&mut image, id, record)?
                        && Some(id) > after
                        && self.reaches(id)
                    {
                        let checkpoint = replay::describe(id, entry.time, kind, &image);
                        let follows = checkpoint.follows(previous).filter(|it| it.entry >= oldest).or(previous);
                        page.push(read(Past { checkpoint, follows, image: &image }));
                        previous = Some(id);
                    }
                }
            }
            page.reverse();
            Ok(page)
        };
        self.thread.named(page).await
    }

    pub(super) fn reaches(&self, id: CheckpointId) -> bool {
        self.before.is_none_or(|before| id < before)
    }

    pub(super) async fn span(&self) -> Result<Span, Error> {
        if let Some(span) = self.recent_span().await? {
            return Ok(span);
        }
        let (mut segments, mut wanted, mut after) = (Vec::new(), self.limit, None);
        let visit = |Segment { pages, last }| {
            replay::check(&pages, last)?;
            after = self.count_back(&pages, &mut wanted)?;
            segments.push(pages);
            Ok(after.is_none())
        };
        self.thread.walk_back(self.before.map(|before| before.entry), visit).await?;
        Ok(Span { image: Image::default(), entries: segments.into_iter().rev().flatten().collect(), after })
    }

    /// The span, if the cache has the thread as of just before it.
    async fn recent_span(&self) -> Result<Option<Span>, Error> {
        let (Some(known), until) = (self.thread.cached(), self.before.map_or(u64::MAX, |before| before.entry)) else {
            return Ok(None);
        };
        // Most entries have one checkpoint or none.
        let has_room = |entry: u64| until.min(known.head.sequence).saturating_sub(entry) > self.limit as u64;
        let Some((entry, fold)) = known.folds().next().filter(|(entry, _)| has_room(*entry)) else {
            return Ok(None);
        };
        let reach = until.min(known.head.sequence + REACH);
        let read = self.thread.since(&known, entry, reach).await?.filter(|(_, head)| head.sequence.min(until) <= reach);
        let Some((entries, _)) = read else { return Ok(None) };
        let after = self.count_back(&entries, &mut self.limit.clone())?;
        Ok(after.map(|_| Span { image: fold.image.clone(), entries, after }))
    }

    /// The checkpoint before the last `wanted` of the page's. If the entries have too few, it counts those off.
    fn count_back(&self, entries: &[Page], wanted: &mut usize) -> Result<Option<CheckpointId>, Error> {
        for entry in entries.iter().rev() {
            for id in replay::ids(entry)?.into_iter().rev().filter(|&id| self.reaches(id)) {
                let Some(left) = wanted.checked_sub(1) else { return Ok(Some(id)) };
                *wanted = left;
            }
        }
        Ok(None)
    }
}

impl IntoFuture for History {
    type Output = Result<Vec<Checkpoint>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.map(|past| past.checkpoint).await })
    }
}

impl StoredThread {
    /// A page of the thread's checkpoints, newest first. What a rollback has undone stays listed.
    pub fn history(&self) -> History {
        History { thread: self.clone(), before: None, limit: 100 }
    }

    /// The thread as it was at a checkpoint, with its state as JSON.
    pub async fn inspect_at(&self, checkpoint: CheckpointId) -> Result<ThreadState<Value>, Error> {
        self.named(async { inspect(&self.image_at(checkpoint).await?.0) }).await
    }

    /// The thread as a submitted call with [`IfBusy::RollBack`](crate::IfBusy::RollBack) would find it, once the run
    /// under way had been taken back.
    pub async fn inspect_before_run(&self) -> Result<ThreadState<Value>, Error> {
        self.named(async {
            let present = self.open().await?;
            let present = present.book.image();
            inspect(&self.image_before_run(present, present.carried_on_after()).await?)
        })
        .await
    }

    /// The image from which the latest run started, or from which it was carried on after the entry `resumed`.
    pub(crate) async fn image_before_run(&self, present: &Image, resumed: Option<u64>) -> Result<Image, Error> {
        let gone = || error!(UnknownCheckpoint, "its history does not reach back to before this run");
        let base = resumed.or(present.run_after).ok_or_else(gone)?;
        let segment = self.segment(Some(base.max(1))).await?.ok_or_else(gone)?;
        if base == 0 { replay::first_snapshot(&segment.pages) } else { segment.image() }
    }

    /// Whether the log still has the commit that made this checkpoint, which a [prune](Self::prune) may have dropped.
    pub async fn has_kept(&self, checkpoint: CheckpointId) -> Result<bool, Error> {
        let before = Head { sequence: checkpoint.entry.saturating_sub(1), ..Head::default() };
        let loaded = self.named(self.load_after(before, checkpoint.entry)).await?;
        Ok(loaded.is_some_and(|loaded| !loaded.entries.is_empty()))
    }

    /// What turns the state at one checkpoint into that at another, which may be earlier or later.
    pub async fn diff(&self, from: CheckpointId, to: CheckpointId) -> Result<Vec<Delta>, Error> {
        Ok(Deltas::between(self.inspect_at(from).await?.values, self.inspect_at(to).await?.values).0)
    }

    /// The image at a checkpoint, with as much time left to each deadline as it had then.
    pub(crate) async fn revive(&self, checkpoint: CheckpointId) -> Result<Image, Error> {
        self.image_at(checkpoint).await.map(|(image, then)| image.postponed(Timestamp::now().since(then)))
    }

    pub(crate) async fn image_at(&self, checkpoint: CheckpointId) -> Result<(Image, Timestamp), Error> {
        let segment = self.segment(Some(checkpoint.entry)).await?.filter(|segment| segment.last == checkpoint.entry);
        let pages = segment.ok_or_else(|| replay::unknown(checkpoint))?.pages;
        match pages.first() {
            Some(first) if checkpoint == CheckpointId::ORIGIN => Ok((replay::first_snapshot(&pages)?, first.time)),
            _ => replay::image_at(&pages, checkpoint),
        }
    }
}

fn inspect(image: &Image) -> Result<ThreadState<Value>, Error> {
    Ok(view(image, image.root.state.to_value()?, past_status(image)))
}
