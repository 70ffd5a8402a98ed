//! What can be done to a thread without its graph's code.

mod activity;
mod cache;
mod checkpoint;
mod fold;
mod fork;
mod history;
mod open;
mod retention;
mod rotation;
mod shapes;
mod signal;
mod timeline;
mod trail;
mod transfer;
pub(crate) mod view;

pub use activity::{Activity, CallKind, CallMade, DecisionMade, Failure, Ruling};
pub(crate) use cache::Cache;
pub use checkpoint::{Checkpoint, CheckpointId, CheckpointKind, Parent};
pub(crate) use fold::{Fold, Known, Present};
use futures_util::TryFutureExt;
pub use history::{History, Past, PastState};
pub(crate) use open::{Opened, Segment, exists_if_busy, unknown};
pub use retention::Keep;
pub use signal::Post;
pub use timeline::{Moment, Timeline};
pub use trail::{Hop, Trail};

use crate::error::error;
use crate::limits::{check_metadata, check_name};
use crate::log::{End, Image, Mail, Record};
use crate::run::{Halt, end_for};
use crate::storage::{Posted, RACES, busy};
use crate::{Decision, Error, ErrorKind, Metadata, Name, Storage, Timestamp};

/// A thread in a store, as a process that lacks its graph's code sees it. [`Storage::thread`] makes one.
///
/// A [`Thread`](crate::Thread) dereferences to this, and so has all these methods.
#[derive(Clone, Debug)]
pub struct StoredThread {
    pub(crate) storage: Option<Storage>,
    pub(crate) id: Name,
}

impl Storage {
    /// A handle on the thread with this id, whatever its graph.
    pub fn thread(&self, id: impl Into<Name>) -> StoredThread {
        StoredThread { storage: Some(self.clone()), id: id.into() }
    }
}

impl StoredThread {
    /// The thread's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Records a decision, as [`resume`](crate::Thread::resume) does, and leaves the running to a
    /// [`Worker`](crate::Worker) or to `recover`. An edit in it must be for the state's stored version.
    ///
    /// Decisions on different waits can come at once. It is `Busy` only while a run is under way.
    pub async fn decide(&self, decision: Decision) -> Result<(), Error> {
        self.named(async {
            for _ in 0..RACES {
                let mut opened = self.open_with_mail().await?;
                // Only `retry` takes up a run that has failed.
                let failed = opened.book.image().end.clone().filter(|end| matches!(end, End::Failed(_)));
                decision.clone().record(&mut opened.book)?;
                let end = |image: &Image| failed.unwrap_or_else(|| end_for(image, &Ok(Halt::Waiting)));
                match self.commit(opened.unless_held()?, end).await {
                    // Someone else wrote first, and may only have decided something else.
                    Err(error) if error.kind() == ErrorKind::Busy => {}
                    written => return written.map(drop),
                }
            }
            Err(busy())
        })
        .await
    }

    /// Stops the thread's run, and returns whether it had one to stop. `recover` takes it up again.
    ///
    /// A run under way drops its tasks; in another process it hears of this within about a second. A paused run no
    /// longer wakes or takes decisions. A graph with [`on_cancel`](crate::StateGraph::on_cancel) goes there instead,
    /// once its step has finished; a second cancel drops that step.
    pub async fn cancel(&self) -> Result<bool, Error> {
        self.named(async {
            let mut opened = self.open().await?;
            let mail = Mail::Cancel { run: opened.book.image().run };
            if opened.book.image().cancel_would().is_none() {
                return Ok(false);
            }
            if !opened.held {
                opened.take_idle(|book| book.take_mail(vec![(mail.clone(), Timestamp::now())]))?;
                match self.let_go(opened, Ok(Halt::Stopped)).await {
                    Err(error) if error.kind() == ErrorKind::Busy => {}
                    written => return written.map(|_| true),
                }
            }
            self.post_once(&mail).await?;
            Ok(true)
        })
        .await
    }

    /// Asks the run under way to stop once its current step has finished, and returns whether there was one.
    ///
    /// ```
    /// # use throughline::prelude::*;
    /// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
    /// # struct Count { #[state(add)] n: u32 }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
    /// # let graph = StateGraph::<Count>::new("count")
    /// #     .add_node("add", async || Ok(Count::update().add_n(1)))
    /// #     .add_edge(START, "add")
    /// #     .compile()?
    /// #     .with_checkpointer(Memory::new());
    /// let thread = graph.thread("job-1");
    /// let run = thread.start(Count::default()).await?;
    /// thread.drain().await?;
    /// assert_eq!(run.await?.status(), Status::Stopped);
    /// assert_eq!(thread.recover().await?.status(), Status::Done);
    /// # Ok(()) }
    /// ```
    pub async fn drain(&self) -> Result<bool, Error> {
        self.named(async {
            let Opened { head, held, .. } = self.open().await?;
            if held {
                self.post(None, &Mail::Drain(head.fence)).await?;
            }
            Ok(held)
        })
        .await
    }

    /// Sets keys of the thread's metadata. On a running thread, a [`Query`](crate::Query) sees them after its step.
    pub async fn set_metadata(&self, metadata: Metadata) -> Result<(), Error> {
        self.named(async {
            let mut opened = self.open_with_mail().await?;
            check_metadata(&opened.book.image().metadata, &metadata)?;
            if opened.is_at_rest() {
                opened.book.write(Record::Metadata(metadata.clone()))?;
                match self.let_go(opened, Ok(Halt::Waiting)).await {
                    Err(error) if error.kind() == ErrorKind::Busy => {}
                    written => return written.map(drop),
                }
            }
            self.post(None, &Mail::Metadata(metadata)).await
        })
        .await
    }

    /// Like [`cancel`](Self::cancel), for one ticket's call and no other. Input that is queued leaves the queue.
    ///
    /// The thread's owner, or else a [`Worker`](crate::Worker), acts on it. A ticket that has closed is left alone.
    pub async fn cancel_ticket(&self, key: &str) -> Result<(), Error> {
        self.named(self.post_once(&Mail::Revoke(key.into()))).await
    }

    /// Forgets a ticket that has closed. What its call did stays.
    pub async fn discard_ticket(&self, key: &str) -> Result<(), Error> {
        self.named(self.post(None, &Mail::Discard(key.into()))).await
    }

    /// Removes the thread and all its history. Returns whether it existed. A running thread is `Busy`.
    pub async fn delete(&self) -> Result<bool, Error> {
        self.named(async {
            // A damaged thread can be deleted too, and then leaves its listeners to the next publisher.
            let topics = self.open().await.map(|opened| opened.book.image().topic_waits()).unwrap_or_default();
            let existed = self.storage()?.call(|store| store.delete(&self.id, None)).await?;
            self.storage()?.cache.as_ref().and_then(|cache| cache.remove(&self.id));
            self.storage()?.unlisten(&self.id, topics).await.map(|()| existed)
        })
        .await
    }

    pub(crate) async fn post(&self, key: Option<&str>, mail: &Mail) -> Result<(), Error> {
        let posted = self.storage()?.post(&self.id, key, mail).await?;
        if posted == Posted::UnknownThread { Err(unknown()) } else { Ok(()) }
    }

    /// A second cancel drops the step that the first lets finish, so a repeat after a lost reply must not count as one.
    async fn post_once(&self, mail: &Mail) -> Result<(), Error> {
        self.post(Some(&format!("once/{}", uuid::Uuid::new_v4())), mail).await
    }

    pub(crate) fn storage(&self) -> Result<&Storage, Error> {
        check_name("a thread's id", &self.id)?;
        self.storage
            .as_ref()
            .ok_or_else(|| error!(NoCheckpointer, "the graph needs `with_checkpointer` to have threads"))
    }

    /// Puts this thread's id on the error. As an `async fn`, it would hold `work` twice.
    pub(crate) fn named<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> impl Future<Output = Result<T, Error>> {
        work.map_err(|error| if error.thread().is_some() { error } else { error.in_thread(&self.id) })
    }
}
