//! A thread's past.

use std::fmt;
use std::str::FromStr;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::Thread;
use crate::error::error;
use crate::log::{Image, replay};
use crate::{Error, State, Status, ThreadState, Timestamp};

/// A point in a thread's history, at which its state can be read, forked or rolled back to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkpoint {
    /// Its id within the thread.
    pub id: CheckpointId,
    /// When it was written.
    pub time: Timestamp,
    /// What led to it.
    pub kind: CheckpointKind,
    /// Which run it is part of, from 1.
    pub run: u64,
    /// How many steps that run had taken.
    pub step: u64,
    /// The nodes that ran, if a step led to it.
    pub ran: Vec<String>,
    /// A node's name for each task that was pending.
    pub next: Vec<String>,
    /// Where it came from, if it starts a branch.
    pub parent: Option<Parent>,
}

/// What led to a [`Checkpoint`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckpointKind {
    /// A run's input was applied.
    Input,
    /// A step of the root graph merged.
    Step,
    /// The run paused. What its open tasks had recorded is part of the checkpoint.
    Pause,
    /// A rejection, a deadline or a cancel sent the run to another node.
    Diversion,
    /// The state was edited.
    Edit,
    /// The thread was forked, copied or rolled back.
    Branch,
}

/// Identifies a checkpoint within its thread. Later ones compare greater. As text it looks like `12.3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct CheckpointId {
    pub(crate) entry: u64,
    pub(crate) position: usize,
}

impl fmt::Display for CheckpointId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.entry, self.position)
    }
}

impl FromStr for CheckpointId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = |(entry, position): (&str, &str)| {
            Some(Self { entry: entry.parse().ok()?, position: position.parse().ok()? })
        };
        text.split_once('.')
            .and_then(parse)
            .ok_or_else(|| error!(InvalidInput, "`{}` is no checkpoint id", text.escape_debug()))
    }
}

impl From<CheckpointId> for String {
    fn from(id: CheckpointId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for CheckpointId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

/// Where a fork, a copy or a rollback came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Parent {
    /// The thread.
    pub thread: String,
    /// The checkpoint, or `None` for a copy, or for input that rolled a run back.
    pub checkpoint: Option<CheckpointId>,
}

/// The future that [`Thread::history`] returns.
#[must_use = "await it for the page"]
pub struct History<S: State> {
    thread: Thread<S>,
    before: Option<CheckpointId>,
    limit: usize,
}

impl<S: State> History<S> {
    /// Starts just before this checkpoint: pass the last of one page to get the next.
    pub fn before(self, checkpoint: CheckpointId) -> Self {
        Self { before: Some(checkpoint), ..self }
    }

    /// Sets the size of the page. The default is 100.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    async fn page(&self) -> Result<Vec<Checkpoint>, Error> {
        let mut page = Vec::new();
        // Each load reaches back to a snapshot, so a page costs what it holds, however long the thread is.
        let walk = self.thread.walk_back(self.before.map(|before| before.entry), |segment| {
            let found = replay::checkpoints(&segment.pages, segment.last)?.into_iter().rev();
            page.extend(found.filter(|found| self.before.is_none_or(|before| found.id < before)));
            Ok(page.len() < self.limit)
        });
        walk.await?;
        page.truncate(self.limit);
        Ok(page)
    }
}

impl<S: State> IntoFuture for History<S> {
    type Output = Result<Vec<Checkpoint>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.thread.named(self.page()).await })
    }
}

impl<S: State> Thread<S> {
    /// A page of the thread's checkpoints, newest first. What a rollback has undone stays listed.
    pub fn history(&self) -> History<S> {
        History { thread: self.clone(), before: None, limit: 100 }
    }

    /// The thread as it was at a checkpoint.
    pub async fn state_at(&self, checkpoint: CheckpointId) -> Result<ThreadState<S>, Error> {
        self.named(async {
            let (image, _) = self.image_at(checkpoint).await?;
            let unended = if image.root.tasks.is_empty() { Status::Done } else { Status::Stopped };
            self.view(&image, image.end.as_ref().map_or(unended, |end| end.status()))
        })
        .await
    }

    /// The image at a checkpoint, with as much time left to each deadline as it had then.
    pub(super) async fn revive(&self, checkpoint: CheckpointId) -> Result<Image, Error> {
        self.image_at(checkpoint).await.map(|(image, then)| image.postponed(Timestamp::now().since(then)))
    }

    async fn image_at(&self, checkpoint: CheckpointId) -> Result<(Image, Timestamp), Error> {
        let segment = self.segment(Some(checkpoint.entry)).await?.filter(|segment| segment.last == checkpoint.entry);
        replay::image_at(&segment.ok_or_else(|| replay::unknown(checkpoint))?.pages, checkpoint)
    }
}
