//! Reading a thread.

use serde::{Deserialize, Serialize};

use super::StoredThread;
use crate::log::{End, Image, Path};
use crate::{Error, Metadata, Parent, Pause, Rejection, Spending, Status, Timeout, Timestamp, strings};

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
    /// The deadline that ended its run, if one did.
    pub timeout: Option<Timeout>,
    /// When its run's time is up.
    pub deadline: Option<Timestamp>,
    /// How many inputs wait their turn, apart from any that are still in its inbox.
    pub queued: usize,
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
    /// What it has used.
    pub usage: Spending,
    /// What had been streamed of the replies that were cut short when it last stopped, as by a cancel.
    pub partial: Vec<PartialText>,
}

/// The start of a reply that was never finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PartialText {
    /// The nodes that lead from the root graph to the node's graph.
    pub subgraph: Vec<String>,
    /// The node that streamed it.
    pub node: String,
    /// The tokens, joined.
    pub text: String,
}

/// A subgraph that is under way.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SubgraphState {
    pub(crate) id: Path,
    /// The nodes that lead to it from the root graph.
    pub path: Vec<String>,
    /// Its state, as JSON.
    pub values: serde_json::Value,
    /// A node's name for each of its tasks that is yet to finish.
    pub next: Vec<String>,
}

impl StoredThread {
    /// Reads the thread as it stands, with its state as JSON.
    pub async fn inspect(&self) -> Result<ThreadState<serde_json::Value>, Error> {
        self.named(async {
            let opened = self.open().await?;
            let image = opened.book.image();
            Ok(view(image, image.root.state.to_value()?, status(image, opened.held)))
        })
        .await
    }

    /// Reads only what the thread has used.
    pub async fn usage(&self) -> Result<Spending, Error> {
        self.named(self.open()).await.map(|opened| opened.book.image().meter.spending.clone())
    }

    /// Reads only where the thread stands.
    pub async fn status(&self) -> Result<Status, Error> {
        self.named(self.open()).await.map(|opened| status(opened.book.image(), opened.held))
    }
}

pub(crate) fn status(image: &Image, held: bool) -> Status {
    image.end.as_ref().map_or(if held { Status::Running } else { Status::Crashed }, End::status)
}

/// Nobody runs a thread as it was at a checkpoint.
pub(crate) fn past_status(image: &Image) -> Status {
    let unended = if image.root.tasks.is_empty() { Status::Done } else { Status::Stopped };
    image.end.as_ref().map_or(unended, End::status)
}

pub(crate) fn view<S>(image: &Image, values: S, status: Status) -> ThreadState<S> {
    let subgraphs = image.children.iter().map(|(path, frame)| SubgraphState {
        id: path.clone(),
        path: strings(&frame.subgraph),
        values: serde_json::from_str(&frame.state.text()).unwrap_or_default(),
        next: frame.next(),
    });
    ThreadState {
        values,
        status,
        next: image.root.next(),
        pause: image.pause(),
        error: if let Some(End::Failed(error)) = &image.end { Some(error.clone()) } else { None },
        rejection: if let Some(End::Rejected(rejection)) = &image.end { Some(rejection.clone()) } else { None },
        timeout: if let Some(End::TimedOut(timeout)) = &image.end { Some(timeout.clone()) } else { None },
        deadline: image.root.deadline,
        queued: image.queue.len(),
        subgraphs: subgraphs.collect(),
        metadata: image.metadata.clone(),
        run: image.run,
        step: image.root.taken,
        parent: image.parent.clone(),
        usage: image.meter.spending.clone(),
        partial: image.partial.clone(),
    }
}
