//! What can be done to a thread without its graph's code.

mod open;
mod retention;
mod transfer;
pub(crate) mod view;

use futures_util::future::BoxFuture;
pub(crate) use open::{Opened, Segment, unknown};
pub use retention::Keep;

use crate::error::error;
use crate::json::Json;
use crate::limits::check_name;
use crate::log::Mail;
use crate::run::Halt;
use crate::storage::Posted;
use crate::{Decision, Error, ErrorKind, Name, Signal, Storable, Storage};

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
    /// [`Worker`](crate::Worker) or to `recover`.
    pub async fn decide(&self, decision: Decision) -> Result<(), Error> {
        self.named(async {
            let mut opened = self.open_with_mail().await?;
            decision.record(&mut opened.book)?;
            self.let_go(opened.unless_held()?, Ok(Halt::Waiting), false).await.map(drop)
        })
        .await
    }

    /// Sends a message, which the thread keeps until a node [`receive`](crate::Ctx::receive)s it.
    ///
    /// The thread must exist, and may be running. If it waits for this signal, it becomes due.
    pub fn signal<T: Storable>(&self, signal: &Signal<T>, message: T) -> Post {
        let mail = Json::round_trip(&message).map(|(value, _)| Mail::Signal { name: signal.name().into(), value });
        Post { thread: self.clone(), name: signal.name().into(), mail, key: None }
    }

    /// Stops the thread's run, and returns whether it had one to stop. `recover` takes it up again.
    ///
    /// A run under way drops its tasks; in another process it hears of this within about a second. A paused run no
    /// longer wakes or takes decisions. A graph with [`on_cancel`](crate::StateGraph::on_cancel) goes there instead.
    pub async fn cancel(&self) -> Result<bool, Error> {
        self.named(async {
            let mut opened = self.open().await?;
            let run = opened.book.image().run;
            if !opened.book.can_cancel() {
                return Ok(false);
            }
            if !opened.held {
                let stops = opened.book.cancel()? == crate::log::Demand::Stop;
                match self.let_go(opened, Ok(Halt::Waiting), stops).await {
                    Err(error) if error.kind() == ErrorKind::Busy => {}
                    written => return written.map(|_| true),
                }
            }
            self.post(None, &Mail::Cancel { run }).await?;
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

    /// Removes the thread and all its history. Returns whether it existed. A running thread is `Busy`.
    pub async fn delete(&self) -> Result<bool, Error> {
        self.named(async { self.storage()?.call(|store| store.delete(&self.id, None)).await }).await
    }

    pub(crate) async fn post(&self, key: Option<&str>, mail: &Mail) -> Result<(), Error> {
        let posted = self.storage()?.post(&self.id, key, mail).await?;
        if posted == Posted::UnknownThread { Err(unknown()) } else { Ok(()) }
    }

    pub(crate) fn storage(&self) -> Result<&Storage, Error> {
        check_name("a thread's id", &self.id)?;
        self.storage
            .as_ref()
            .ok_or_else(|| error!(NoCheckpointer, "the graph needs `with_checkpointer` to have threads"))
    }

    /// Puts this thread's id on the error.
    pub(crate) async fn named<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        work.await.map_err(|error| if error.thread().is_some() { error } else { error.in_thread(&self.id) })
    }
}

/// The future that [`StoredThread::signal`] returns. The message is on disk when it completes.
#[must_use = "nothing is sent until this is awaited"]
pub struct Post {
    thread: StoredThread,
    name: Name,
    mail: Result<Mail, Error>,
    key: Option<String>,
}

impl Post {
    /// Drops the message if the thread has ever had this signal with this key.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    async fn send(&self) -> Result<(), Error> {
        // Without a key, a post that is repeated after a lost reply would arrive twice.
        let key = self.key.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        check_name("a signal's name", &self.name)?;
        check_name("a key", &key)?;
        let key = format!("signal/{}/{}/{key}", self.name.len(), self.name);
        self.thread.post(Some(&key), self.mail.as_ref().map_err(Error::clone)?).await
    }
}

impl IntoFuture for Post {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.thread.named(self.send()).await })
    }
}
