//! Waiting inside a node: for an answer, a message or a time.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Ctx;
use super::step::misfit;
use crate::error::error;
use crate::json::Json;
use crate::limits::check_name;
use crate::log::{Awaited, Memo, Path, Record, Wait};
use crate::{Channel, Error, Result, Timestamp};

/// A sleep this short is cheaper in place than as a pause.
const SLEEP_IN_PLACE: Duration = Duration::from_secs(1);

impl Ctx {
    /// Pauses the thread until someone answers, and then returns the answer.
    ///
    /// The node starts again from its first line once answered, so put what comes before in a [`step`](Self::step).
    /// The answer is bound to `key` and `payload`: if the payload has changed by then, the question is asked again.
    /// A node can ask several questions, in turn or at once.
    ///
    /// ```
    /// # use throughline::prelude::*;
    /// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
    /// # struct Trip { seats: u32 }
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// async fn book(_: Arc<Trip>, ctx: Ctx) -> Result<TripUpdate> {
    ///     let seats: u32 = ctx.ask("seats", "How many seats?").await?;
    ///     Ok(Trip::update().seats(seats))
    /// }
    ///
    /// let graph = StateGraph::<Trip>::new("trips").add_node("book", book).add_edge(START, "book").compile()?;
    /// let thread = graph.with_checkpointer(Memory::new()).thread("trip-1");
    /// let pause = thread.invoke(Trip::default()).await?.paused().unwrap();
    /// let outcome = thread.resume(Decision::answer(&pause.questions()[0].id, 2)).await?;
    /// assert_eq!(outcome.state().seats, 2);
    /// # Ok(()) }
    /// ```
    pub fn ask<T: DeserializeOwned + Send>(
        &self,
        key: impl Into<String>,
        payload: impl Serialize,
    ) -> impl Future<Output = Result<T>> + Send {
        always(self.question(key.into(), Json::encode(&payload), None))
    }

    /// Like [`ask`](Self::ask), but returns `None` if nobody has answered `within` this time of its first being asked.
    pub fn ask_within<T: DeserializeOwned + Send>(
        &self,
        key: impl Into<String>,
        payload: impl Serialize,
        within: Duration,
    ) -> impl Future<Output = Result<Option<T>>> + Send {
        self.question(key.into(), Json::encode(&payload), Some(within))
    }

    async fn question<T: DeserializeOwned>(
        &self,
        key: String,
        payload: Result<Json, Error>,
        within: Option<Duration>,
    ) -> Result<Option<T>> {
        let payload = payload.map_err(|cause| cause.about(format!("question `{key}`")))?;
        self.wait_for(self.take_key(&key)?, &key, Awaited::Answer(payload), deadline(within)).await
    }

    /// Returns the next message on a [`Signal`](crate::Signal) or a [`Topic`](crate::Topic), and pauses the thread until
    /// there is one. A [`Worker`](crate::Worker) or `recover` then starts the node again.
    ///
    /// A message of the wrong type is passed over, and shows as the listener's `problem`.
    pub async fn receive<C: Channel>(&self, channel: &C) -> Result<C::Message> {
        always(self.message(channel, None)).await
    }

    /// Like [`receive`](Self::receive), but returns `None` if nothing was sent `within` this time.
    pub async fn receive_within<C: Channel>(&self, channel: &C, within: Duration) -> Result<Option<C::Message>> {
        self.message(channel, Some(within)).await
    }

    async fn message<C: Channel>(&self, channel: &C, within: Option<Duration>) -> Result<Option<C::Message>> {
        self.refuse_if_placed("receive a message")?;
        let (name, topic) = channel.address();
        check_name("the name of a signal or a topic", name)?;
        let (kind, on) =
            if topic { ("topic", Awaited::Topic(name.into())) } else { ("signal", Awaited::Signal(name.into())) };
        let path = self.scope.take_next(self.enclosing()?.own_key(kind, name));
        self.wait_for(path, name, on, deadline(within)).await
    }

    /// Waits for `duration` from when this task first got here, across any restart.
    ///
    /// A sleep of more than a second pauses the thread, which then holds no memory or connection until a
    /// [`Worker`](crate::Worker) or `recover` starts the node again. A run with no thread sleeps in place.
    pub async fn sleep(&self, key: &str, duration: Duration) -> Result<()> {
        self.sleep_until(key, Timestamp::now().after(duration)).await
    }

    /// Like [`sleep`](Self::sleep), until a `SystemTime` or a [`Timestamp`].
    pub async fn sleep_until(&self, key: &str, time: impl Into<Timestamp>) -> Result<()> {
        let (path, until) = (self.take_key(key)?, time.into());
        if !self.scope.recording {
            tokio::time::sleep(until.since(Timestamp::now())).await;
            return Ok(());
        }
        self.wait_for::<()>(path, key, Awaited::Time, Some(until)).await.map(drop)
    }

    /// Returns what was given for this wait, or `None` if its deadline came first.
    async fn wait_for<T: DeserializeOwned>(
        &self,
        path: Path,
        key: &str,
        on: Awaited,
        deadline: Option<Timestamp>,
    ) -> Result<Option<T>> {
        let (scope, journal) = (&self.scope, &self.scope.place.run.journal);
        let is_this = |wait: &Wait| wait.on == on && wait.deadline.is_some() == deadline.is_some();
        // A signal that was kept is given as soon as the wait is written, so look again after each write.
        let (number, deadline) = loop {
            let wait = match scope.memo(&path)? {
                Some(Memo::Waiting { wait, .. }) if is_this(&wait) && journal.read(|it| it.image().has_signal(&on)) => {
                    *wait
                }
                Some(Memo::Waiting { number, wait }) if is_this(&wait) => break (number, wait.deadline),
                Some(Memo::Given { number, wait, value }) if is_this(&wait) => {
                    if let (Awaited::Topic(topic), Some(ledger), []) = (&on, &journal.ledger, value.as_slice()) {
                        let id = journal.read(|book| book.image().id(number));
                        ledger.storage.unlisten(&ledger.thread, vec![(topic.clone(), id)]).await?;
                    }
                    match value.first().map(Json::decode).transpose() {
                        Ok(given) => return Ok(given),
                        Err(cause) => {
                            Wait { problem: Some(format!("what was given has the wrong type: {cause}")), ..*wait }
                        }
                    }
                }
                Some(Memo::Waiting { .. } | Memo::Given { .. }) | None => {
                    Wait { origin: scope.origin(key), on: on.clone(), deadline, problem: None }
                }
                Some(_) => return Err(misfit(key).into()),
            };
            scope.write(Record::Wait { path: path.clone(), wait: Box::new(wait) })?;
        };
        let left = deadline.map(|deadline| deadline.since(Timestamp::now()));
        match (on, left, &journal.ledger) {
            (Awaited::Time, Some(left), ledger) if left <= SLEEP_IN_PLACE || ledger.is_none() => {
                let _running = scope.run(&path);
                tokio::time::sleep(left).await;
                return Ok(scope.write(Record::Elapse { path }).map(|()| None)?);
            }
            // Registered now, so that what a sibling task publishes is not missed.
            (Awaited::Topic(topic), _, Some(ledger)) => {
                let _running = scope.run(&path);
                journal.commit().await?;
                ledger
                    .storage
                    .listen(&ledger.thread, vec![(topic, journal.read(|book| book.image().id(number)))])
                    .await?;
            }
            _ => {}
        }
        scope.wait(path).await
    }
}

fn deadline(within: Option<Duration>) -> Option<Timestamp> {
    within.map(|within| Timestamp::now().after(within))
}

async fn always<T>(wait: impl Future<Output = Result<Option<T>>>) -> Result<T> {
    Ok(wait.await?.ok_or_else(|| error!(Corrupt, "a wait with no deadline has expired"))?)
}
