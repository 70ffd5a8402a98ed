//! Reading a thread.

use serde::Serialize;

use super::Thread;
use crate::log::{End, Image, Path};
use crate::state::codec;
use crate::{Error, Metadata, Parent, Pause, Rejection, State, Status, strings};

/// A thread at one moment.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ThreadState<S> {
    /// The state as of the last finished step.
    pub values: S,
    /// Where the thread stands.
    pub status: Status,
    /// A node's name for each task that is yet to finish.
    pub next: Vec<String>,
    /// What it waits for, if it is paused.
    pub pause: Option<Pause>,
    /// The error's text, if it has failed.
    pub error: Option<String>,
    /// The rejection, if that ended its run.
    pub rejection: Option<Rejection>,
    /// The graphs that its unfinished tasks have called, parents first.
    pub subgraphs: Vec<SubgraphState>,
    /// What its runs have attached to it.
    pub metadata: Metadata,
    /// Which run this is, from 1.
    pub run: u64,
    /// How many steps the run has taken.
    pub step: u64,
    /// Where its last fork, copy or rollback came from.
    pub parent: Option<Parent>,
}

/// A subgraph that is under way.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SubgraphState {
    pub(super) id: Path,
    /// The nodes that lead to it from the root graph.
    pub path: Vec<String>,
    /// Its state, as JSON.
    pub values: serde_json::Value,
    /// A node's name for each of its tasks that is yet to finish.
    pub next: Vec<String>,
}

impl<S: State> Thread<S> {
    /// Reads the thread as it stands. It works while someone else runs it.
    pub async fn state(&self) -> Result<ThreadState<S>, Error> {
        self.named(async {
            let opened = self.open().await?;
            view(opened.book.image(), status(opened.book.image(), opened.held))
        })
        .await
    }

    /// Reads only where the thread stands.
    pub async fn status(&self) -> Result<Status, Error> {
        self.named(self.open()).await.map(|opened| status(opened.book.image(), opened.held))
    }
}

pub(super) fn status(image: &Image, held: bool) -> Status {
    image.end.as_ref().map_or(if held { Status::Running } else { Status::Crashed }, End::status)
}

pub(super) fn view<S: State>(image: &Image, status: Status) -> Result<ThreadState<S>, Error> {
    let subgraphs = image.children.iter().map(|(path, frame)| SubgraphState {
        id: path.clone(),
        path: strings(&frame.subgraph),
        values: serde_json::from_str(&frame.state.text()).unwrap_or_default(),
        next: frame.next(),
    });
    Ok(ThreadState {
        values: codec::from_document(&image.root.state)?,
        status,
        next: image.root.next(),
        pause: image.pause(),
        error: if let Some(End::Failed(error)) = &image.end { Some(error.clone()) } else { None },
        rejection: if let Some(End::Rejected(rejection)) = &image.end { Some(rejection.clone()) } else { None },
        subgraphs: subgraphs.collect(),
        metadata: image.metadata.clone(),
        run: image.run,
        step: image.root.taken,
        parent: image.parent.clone(),
    })
}
