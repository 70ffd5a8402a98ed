//! A thread's past, a page at a time.

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::view::{past_status, view};
use super::{Segment, StoredThread};
use crate::delta::Deltas;
use crate::log::{Image, Page, replay};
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
pub struct PastState<S = Value> {
    /// The checkpoint.
    pub checkpoint: Checkpoint,
    /// The thread, with its state as JSON.
    pub state: ThreadState<S>,
}

/// The entries that a page is replayed from.
pub(super) struct Span {
    /// Oldest first, from a snapshot on.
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
        self.read(|checkpoint, image| Ok(PastState { checkpoint, state: inspect(image)? })).await
    }

    /// Like [`states`](Self::states), with each state as text, which is far quicker to pass on.
    pub async fn raw_states(self) -> Result<Vec<PastState<Box<RawValue>>>, Error> {
        let state = |image: &Image| image.root.state.to_raw().map(|values| view(image, values, past_status(image)));
        self.read(|checkpoint, image| Ok(PastState { checkpoint, state: state(image)? })).await
    }

    async fn read<T>(&self, read: impl Fn(Checkpoint, &Image) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        let page = async {
            let (Span { entries, after }, mut image, mut page) = (self.span().await?, Image::default(), Vec::new());
            for entry in entries {
                for record in replay::records(&entry)? {
                    let (id, record) = record?;
                    if let Some(kind) = replay::apply(&mut image, id, record)?
                        && Some(id) > after
                        && self.reaches(id)
                    {
                        page.push(read(replay::describe(id, entry.time, kind, &image), &image)?);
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
        let (mut segments, mut wanted, mut after) = (Vec::new(), self.limit, None);
        let visit = |Segment { pages, last }| {
            replay::check(&pages, last)?;
            'entries: for entry in pages.iter().rev() {
                for id in replay::ids(entry)?.into_iter().rev().filter(|&id| self.reaches(id)) {
                    if wanted == 0 {
                        after = Some(id);
                        break 'entries;
                    }
                    wanted -= 1;
                }
            }
            segments.push(pages);
            Ok(after.is_none())
        };
        self.thread.walk_back(self.before.map(|before| before.entry), visit).await?;
        Ok(Span { entries: segments.into_iter().rev().flatten().collect(), after })
    }
}

impl IntoFuture for History {
    type Output = Result<Vec<Checkpoint>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.read(|checkpoint, _| Ok(checkpoint)).await })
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
        replay::image_at(&segment.ok_or_else(|| replay::unknown(checkpoint))?.pages, checkpoint)
    }
}

fn inspect(image: &Image) -> Result<ThreadState<Value>, Error> {
    Ok(view(image, image.root.state.to_value()?, past_status(image)))
}
