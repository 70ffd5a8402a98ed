//! Forks, copies and rollbacks. Each starts a new incarnation, under which no earlier approval or id counts.

use super::open::Opened;
use super::{Thread, ThreadState};
use crate::error::error;
use crate::log::{Book, End, Image, Record, replay};
use crate::storage::{Append, Entry, Fence, Head, Then};
use crate::{CheckpointId, Error, ErrorKind, Name, Parent, State};

impl<S: State> Thread<S> {
    /// Makes a new thread that stands where this one did at `checkpoint`, and runs nothing.
    ///
    /// It pauses anew at any gate, and otherwise waits for [`recover`](Self::recover). Work after the checkpoint runs
    /// again there, at-most-once steps included, under new idempotency keys.
    ///
    /// ```
    /// # use throughline::prelude::*;
    /// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
    /// # struct Essay { topic: String, text: String }
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let graph = StateGraph::<Essay>::new("essays")
    /// #     .add_node("write", async |essay: Arc<Essay>| Ok(Essay::update().text(format!("On {}", essay.topic))))
    /// #     .add_edge(START, "write")
    /// #     .compile()?
    /// #     .with_checkpointer(Memory::new());
    /// let thread = graph.thread("essay-1");
    /// thread.invoke(Essay::update().topic("cats")).await?;
    ///
    /// let history = thread.history().await?;
    /// let before_writing = history.iter().find(|checkpoint| checkpoint.next == ["write"]).unwrap();
    /// let fork = thread.fork(before_writing.id, "essay-2").await?;
    /// fork.update_state(Essay::update().topic("dogs")).await?;
    /// assert_eq!(fork.recover().await?.state().text, "On dogs");
    /// assert_eq!(thread.state().await?.values.text, "On cats");
    /// # Ok(()) }
    /// ```
    pub async fn fork(&self, checkpoint: CheckpointId, id: impl Into<Name>) -> Result<Self, Error> {
        let (fork, image) = (self.graph.thread(id), self.named(self.image_at(checkpoint)).await?);
        let written = async {
            let (opened, machine) =
                fork.restored(self.branch(image, &fork.id, Some(checkpoint), Head::default())?)?;
            fork.settle(Fence::random(), opened, machine, None).await.map_err(taken)
        };
        fork.named(written).await?;
        Ok(fork)
    }

    /// Puts this thread back where it stood at `checkpoint`, as [`fork`](Self::fork) would, keeping all its history.
    ///
    /// It undoes nothing outside the thread. A step in doubt must be resolved first.
    pub async fn roll_back(&self, checkpoint: CheckpointId) -> Result<ThreadState<S>, Error> {
        self.named(async {
            let Opened { book, head, .. } = self.open().await?.unless_held()?;
            let present = book.into_image();
            present.refuse_doubt()?;
            let past = self.image_at(checkpoint).await?.rolled_back_from(present, head.sequence);
            let (opened, machine) = self.restored(self.branch(past, &self.id, Some(checkpoint), head)?)?;
            self.settle_and_view(opened, machine, None).await
        })
        .await
    }

    /// Makes a new thread with this one's state and all its history. It pauses anew at any gate.
    pub async fn copy(&self, id: impl Into<Name>) -> Result<Self, Error> {
        let (copy, (image, segments)) = (self.graph.thread(id), self.named(self.whole_log()).await?);
        let written = async {
            let (storage, fence) = (copy.storage()?, Fence::random());
            let ended = image.end.clone().filter(|end| !matches!(end, End::Paused));
            let (mut opened, machine) = copy.restored(self.branch(image, &copy.id, None, Head::default())?)?;
            for (position, entry) in segments.into_iter().rev().flat_map(|segment| segment.into_iter().enumerate()) {
                let append = Append {
                    thread: copy.id.clone(),
                    graph: self.graph.plan.name.clone(),
                    after: opened.head,
                    fence,
                    body: entry.body,
                    snapshot: position == 0,
                    metadata: None,
                    consume: Vec::new(),
                    then: Then::Hold(storage.heartbeat().lease),
                };
                storage.call(|store| store.append(&append)).await.map_err(taken)?;
                opened.head = append.head();
            }
            copy.settle(fence, opened, machine, ended).await
        };
        copy.named(written).await?;
        Ok(copy)
    }

    /// The present image, and the log in runs of entries that each start at a snapshot, newest first.
    async fn whole_log(&self) -> Result<(Image, Vec<Vec<Entry>>), Error> {
        let latest = self.load_existing(None).await?;
        let image = replay::image(&latest.entries, latest.head.sequence)?;
        let mut segments = vec![latest.entries];
        while let Some(first) = segments.last().and_then(|segment| segment.first()).filter(|first| first.sequence > 1) {
            let last = first.sequence - 1;
            let earlier = self.load_existing(Some(last)).await?.entries;
            replay::image(&earlier, last)?;
            segments.push(earlier);
        }
        Ok((image, segments))
    }

    fn branch(&self, image: Image, id: &Name, checkpoint: Option<CheckpointId>, after: Head) -> Result<Opened, Error> {
        let mut book = Book::fresh(image.branch(id.clone()));
        book.write(Record::Branch(Parent { thread: self.id.to_string(), checkpoint }))?;
        Ok(Opened::unheld(book, after))
    }
}

/// A store refuses a first entry for an id that it has.
fn taken(error: Error) -> Error {
    if error.kind() == ErrorKind::Busy { error!(ThreadExists, "it exists already") } else { error }
}
