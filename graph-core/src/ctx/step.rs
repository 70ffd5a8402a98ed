//! Work inside a node that is recorded, and so not repeated.

use std::ops::Deref;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Ctx;
use super::transaction::IN_TRANSACTION;
use crate::error::error;
use crate::json::Json;
use crate::log::{Memo, Path, Record};
use crate::{BoxError, Error, Result, limits};

tokio::task_local! {
    /// The step whose work is being polled. Work that uses the node's own `Ctx` is nested in it all the same.
    static ENCLOSING: Ctx;
}

impl Ctx {
    /// Runs `work` and records its result. When the node starts again, after a pause, a retry or a crash, the step
    /// returns that result and `work` does not run.
    ///
    /// A key is used once in a task; each round of a loop is a new task. Steps can run concurrently, nest and ask.
    /// An error is not recorded. A crash between an effect and its record repeats the work, so pass [`Step::key`] to
    /// a service that takes idempotency keys, or use [`at_most_once`](RecordedStep::at_most_once).
    ///
    /// ```
    /// # use throughline::prelude::*;
    /// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
    /// # struct Order { cents: u64, receipt: String }
    /// # async fn pay(cents: u64, key: String) -> Result<String> { Ok(format!("paid {cents} as {key}")) }
    /// async fn charge(order: Arc<Order>, ctx: Ctx) -> Result<OrderUpdate> {
    ///     let receipt = ctx.step("pay", |step| pay(order.cents, step.key())).await?;
    ///     Ok(Order::update().receipt(receipt))
    /// }
    /// # StateGraph::<Order>::new("orders").add_node("charge", charge).add_edge(START, "charge").compile().unwrap();
    /// ```
    pub fn step<'a, T, F>(
        &'a self,
        key: impl Into<String>,
        work: impl FnOnce(Step) -> F + Send + 'a,
    ) -> RecordedStep<'a, T>
    where
        T: Serialize + DeserializeOwned + Send + 'a,
        F: Future<Output = Result<T>> + Send + 'a,
    {
        let key = key.into();
        RecordedStep {
            start: Some(Box::new(move |once| Box::pin(self.run_step(key, once, work)))),
            once: false,
            running: None,
        }
    }

    /// Whether a step has a result, and so would not run its work. Each of `keys` is nested in the one before it.
    pub fn has_result(&self, keys: &[&str]) -> bool {
        self.enclosing().is_ok_and(|within| {
            let memo = self.scope.memo(&keys.iter().fold(within, |path, key| path.key(key)));
            matches!(memo, Ok(Some(Memo::Result(_) | Memo::Resolved { .. })))
        })
    }

    /// The innermost step that this call is part of, or else the task.
    pub(super) fn enclosing(&self) -> Result<Path, Error> {
        if IN_TRANSACTION.try_with(|()| ()).is_ok() {
            return Err(error!(
                InvalidInput,
                "a SQL step cannot hold other steps or waits: its transaction must be short"
            ));
        }
        let polled = ENCLOSING.try_with(|ctx| ctx.within.clone().filter(|_| Arc::ptr_eq(&ctx.scope, &self.scope)));
        Ok(polled.ok().flatten().or_else(|| self.within.clone()).unwrap_or_else(|| self.scope.path()))
    }

    pub(super) fn take_key(&self, key: &str) -> Result<Path, Error> {
        limits::check("a key's size in bytes", key.len(), limits::NAME_BYTES)?;
        self.scope
            .take(self.enclosing()?.key(key))
            .ok_or_else(|| error!(InvalidInput, "the key `{key}` is used twice in one task: give each use its own"))
    }

    async fn run_step<T, F>(&self, key: String, once: bool, work: impl FnOnce(Step) -> F) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T>>,
    {
        let (scope, path) = (&self.scope, self.take_key(&key)?);
        let journal = &scope.place.run.journal;
        let problem = match scope.memo(&path)? {
            Some(Memo::Result(value)) => return replayed(&key, &value),
            Some(Memo::Waiting { .. } | Memo::Given { .. }) => return Err(misfit(&key).into()),
            Some(Memo::Intent { .. }) => return scope.wait(path).await,
            Some(Memo::Resolved { value, .. }) => match value.decode() {
                Ok(value) => return Ok(value),
                Err(cause) => format!("the value given for it has the wrong type: {cause}"),
            },
            None => {
                let _running = scope.run(&path);
                journal.check_lease().await?;
                if once {
                    scope.write(Record::Intent { path: path.clone(), origin: scope.origin(&key) })?;
                    journal.commit().await?;
                }
                let inner = Ctx { scope: scope.clone(), within: Some(path.clone()) };
                let done = ENCLOSING.scope(inner.clone(), async { work(Step(inner)).await }).await;
                if done.is_ok() && self.is_streaming() {
                    scope.place.run.drafts.discard(&path);
                }
                let (record, result) = match self.record_of(&key, &path, once, done) {
                    Ok(recorded) => recorded,
                    Err(doubt) => return self.doubt(&key, path, doubt.to_string()).await,
                };
                if let Some(record) = record {
                    scope.write(record)?;
                    journal.checkpoint().await?;
                }
                return result;
            }
        };
        self.doubt(&key, path, problem).await
    }

    /// What to write and what to return for finished work, or else the error that leaves it in doubt.
    fn record_of<T>(&self, key: &str, path: &Path, once: bool, done: Result<T>) -> Result<(Option<Record>, Result<T>)>
    where
        T: Serialize + DeserializeOwned,
    {
        let withdrawal = once.then(|| Record::Withdraw { path: path.clone() });
        let error = match done {
            Ok(value) if !self.scope.recording => return Ok((withdrawal, Ok(value))),
            Ok(value) => match Json::round_trip(&value) {
                Ok((json, value)) => return Ok((Some(Record::Result { path: path.clone(), value: json }), Ok(value))),
                Err(cause) => unstorable(key, cause).into(),
            },
            Err(error) => match error.downcast::<DidNotHappen>() {
                Ok(harmless) => return Ok((withdrawal, Err(harmless.0))),
                Err(error) => error,
            },
        };
        if once { Err(error) } else { Ok((None, Err(error))) }
    }

    async fn doubt<T>(&self, key: &str, path: Path, problem: String) -> Result<T> {
        self.scope.write(Record::Doubt { path: path.clone(), origin: self.scope.origin(key), problem })?;
        self.scope.wait(path).await
    }
}

pub(super) fn replayed<T: DeserializeOwned>(key: &str, result: &Json) -> Result<T> {
    Ok(result.decode().map_err(|cause| misfit(key).caused_by(cause))?)
}

pub(super) fn misfit(key: &str) -> Error {
    error!(Mismatch, "what was recorded under the key `{key}` does not fit this code")
}

pub(super) fn unstorable(key: &str, cause: Error) -> Error {
    cause.about(format!("step `{key}`"))
}

/// What a step's work receives. It dereferences to a [`Ctx`] whose keys are nested in the step's.
#[derive(Clone, Debug)]
pub struct Step(Ctx);

impl Step {
    /// The step's idempotency key, a UUID. It is the same in every attempt, and no other step anywhere has it.
    pub fn key(&self) -> String {
        let path = self.0.within.as_ref().expect("a step's context is within that step");
        self.0.scope.place.run.journal.read(|book| book.image().idempotency_key(path)).to_string()
    }

    /// Where the step is in its run. Unlike its key, that is the same in any run that takes the same course.
    pub fn place(&self) -> &str {
        self.0.within.as_ref().expect("a step's context is within that step").as_str()
    }
}

impl Deref for Step {
    type Target = Ctx;

    fn deref(&self) -> &Ctx {
        &self.0
    }
}

type Start<'a, T> = Box<dyn FnOnce(bool) -> BoxFuture<'a, Result<T>> + Send + 'a>;

/// The future that [`Ctx::step`] returns.
#[must_use = "a step does nothing until it is awaited"]
pub struct RecordedStep<'a, T> {
    start: Option<Start<'a, T>>,
    once: bool,
    running: Option<BoxFuture<'a, Result<T>>>,
}

impl<T> RecordedStep<'_, T> {
    /// Never runs the work twice unasked. Its intent is on disk before it starts.
    ///
    /// If it then ends without a result, through a crash, a timeout, a cancel or an error not wrapped in
    /// [`did_not_happen`], it is in doubt: the thread pauses until someone decides whether it
    /// [happened](crate::Decision::happened). A question inside the work cuts it short too, so ask before it.
    pub fn at_most_once(self) -> Self {
        Self { once: true, ..self }
    }
}

impl<T> Future for RecordedStep<'_, T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        if let Some(start) = self.start.take() {
            self.running = Some(start(self.once));
        }
        self.running.as_mut().map_or(Poll::Pending, |running| running.as_mut().poll(cx))
    }
}

/// Marks an error from an at-most-once step as having had no effect, such as a refused connection or a declined card.
///
/// The step returns the error as it was, and may run again.
pub fn did_not_happen(error: impl Into<BoxError>) -> BoxError {
    Box::new(DidNotHappen(error.into()))
}

#[derive(Debug)]
struct DidNotHappen(BoxError);

impl std::fmt::Display for DidNotHappen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for DidNotHappen {}
