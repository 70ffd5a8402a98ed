//! One task: its attempts, under the node's cache, timeout, retries and error handler.

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Sleep;
use tracing::{Instrument, info_span};

use super::placed::{Placing, Remote};
use super::{Place, is_traced};
use crate::ctx::Scope;
use crate::error::{error, guard};
use crate::events::Happening;
use crate::graph::plan::{NodePlan, Plan};
use crate::log::{Awaited, Memo, Origin, Path, Record, Wait};
use crate::machine::Task;
use crate::{Cause, Command, Ctx, Error, ErrorKind, State, Timestamp};

/// A longer wait for a retry pauses the thread. The default backoff never gets there.
const RETRY_IN_PLACE: Duration = Duration::from_secs(120);

pub(super) enum Ending<S: State> {
    /// With the error that a handler turned into this result.
    Finished(Command<S>, Option<Box<Cause>>),
    Waiting,
    Failed(Error),
}

pub(super) struct Job<'a, S: State> {
    pub(super) plan: &'a Plan<S>,
    /// A worker's task that is placed here comes without it.
    pub(super) state: Option<&'a Arc<S>>,
    pub(super) place: &'a Arc<Place>,
    pub(super) step: u64,
    pub(super) index: usize,
    pub(super) task: &'a Task,
}

impl<S: State> Job<'_, S> {
    pub(super) fn node(&self) -> &NodePlan<S> {
        &self.plan.nodes[self.task.node]
    }

    pub(super) fn path(&self) -> Path {
        self.place.path.task(self.step, self.index)
    }

    pub(super) async fn run(&self) -> Ending<S> {
        if self.node().is_plain() && !self.place.is_watched() && !is_traced() && self.place.run.journal.has_lease() {
            return self.attempt(1).await;
        }
        // Boxed, so that the usual task's future stays small.
        Box::pin(self.run_in_full().instrument(info_span!("node", node = self.node().name.as_str()))).await
    }

    async fn run_in_full(&self) -> Ending<S> {
        self.emit(Happening::TaskStarted).await;
        let ending = self.cached().await.unwrap_or_else(Ending::Failed);
        if !self.place.recording && self.node().policy.retry.is_some() && !matches!(ending, Ending::Waiting) {
            self.place.run.journal.forget(&self.path());
        }
        if self.place.is_watched() && matches!(ending, Ending::Finished(..)) {
            self.place.run.drafts.discard(&self.path());
        }
        match ending {
            Ending::Failed(error) if self.would_handle(&error) => self.handle(error).unwrap_or_else(Ending::Failed),
            ending => ending,
        }
    }

    async fn emit(&self, kind: Happening) {
        if self.place.is_watched() {
            self.place.emit(Some((self.node().name.clone(), self.path())), kind).await;
        }
    }

    async fn cached(&self) -> Result<Ending<S>, Error> {
        let (Some(cache), Some(state)) = (&self.node().cache, self.state) else { return self.placed().await };
        let key = cache.key(self.task.input.as_deref().map_or(&**state as &dyn Any, |input| input))?;
        // What a person said to one task, or has yet to say, must not be taken from another or given to it.
        if self.place.run.journal.read(|book| book.image().is_under_way(&self.path())) {
            return self.placed().await;
        }
        if let Some(command) = cache.get(&key) {
            return Ok(Ending::Finished(command, None));
        }
        let ending = self.placed().await?;
        if let Ending::Finished(command, None) = &ending {
            cache.put(key, command.clone());
        }
        Ok(ending)
    }

    async fn placed(&self) -> Result<Ending<S>, Error> {
        if let (Some(queue), Some(ledger)) = (&self.node().policy.queue, &self.place.run.journal.ledger)
            && let Some(Placing { exchange, uplink }) = &ledger.placing
            // A task that waited for its own queue could wait for the slot that it holds.
            && uplink.as_ref().is_none_or(|uplink| uplink.queue != *queue)
        {
            return Box::pin(self.elsewhere(ledger, exchange, queue)).await;
        }
        self.retried().await
    }

    pub(super) async fn retried(&self) -> Result<Ending<S>, Error> {
        let Some(retry) = &self.node().policy.retry else { return self.leased_attempt(1).await };
        let (path, journal) = (self.path().own_key("retry", ""), &self.place.run.journal);
        let write = |record| self.place.with_book(|book| book.write(record));
        // The attempts that have failed, and what is left of the wait after the last.
        let (mut failed, mut wait) = match journal.read(|book| book.image().memos.get(&path).cloned()) {
            Some(Memo::Waiting { wait, .. }) => (wait.attempt(), wait.deadline.map(|at| at.since(Timestamp::now()))),
            Some(Memo::Given { wait, .. }) => (wait.attempt(), None),
            _ => (0, None),
        };
        loop {
            if let Some(wait) = wait {
                if wait > RETRY_IN_PLACE && journal.ledger.is_some() {
                    return Ok(Ending::Waiting);
                }
                journal.checkpoint().await?;
                tokio::time::sleep(wait).await;
                write(Record::Elapse { path: path.clone() })?;
            }
            let error = match self.leased_attempt(failed + 1).await? {
                Ending::Failed(error) if can_be_mended(&error) => error,
                ending => return Ok(ending),
            };
            let wanted = guard("the retry predicate", || (retry.when)(&error))?;
            wait = retry.delays().nth(failed as usize).filter(|_| wanted);
            let Some(delay) = wait else {
                // The count starts afresh if someone retries the thread.
                return (failed > 0).then(|| write(Record::Withdraw { path })).transpose().and(Err(error));
            };
            failed += 1;
            journal.expect_memos();
            let origin =
                Origin { subgraph: self.place.subgraph.to_vec(), node: self.node().name.clone(), key: "retry".into() };
            let next = Wait {
                origin,
                on: Awaited::Retry(failed),
                deadline: Some(Timestamp::now().after(delay)),
                problem: None,
            };
            write(Record::Wait { path: path.clone(), wait: Box::new(next) })?;
            tracing::warn!(attempt = failed, %error, "retrying");
            self.emit(Happening::TaskRetrying { attempt: failed, error }).await;
        }
    }

    async fn leased_attempt(&self, attempt: u32) -> Result<Ending<S>, Error> {
        self.place.run.journal.check_lease().await?;
        if self.place.is_watched() && self.place.run.drafts.discard(&self.path()) {
            self.emit(Happening::TokensRetracted).await;
        }
        Ok(self.attempt(attempt).await)
    }

    async fn attempt(&self, attempt: u32) -> Ending<S> {
        let node = self.node();
        let new_scope = || Arc::new(Scope::new(self.place, node, self.task, (self.step, self.index), attempt));
        let mut scope = Closing(None);
        let mut ctx = || Ctx::new(scope.0.insert(new_scope()).clone());
        let ending = match guard("it", || node.runner.start(self.state, self.task.input.as_deref(), &mut ctx)) {
            Ok(work) => {
                let timeout = node.policy.timeout.map(|limit| (limit, Box::pin(tokio::time::sleep(limit))));
                Attempt { work, scope: scope.0.as_deref(), timeout }.await
            }
            Err(panic) => Ending::Failed(panic),
        };
        let scope = scope.close();
        if !self.place.run.journal.has_memos() {
            return ending;
        }
        conclude(&scope.unwrap_or_else(new_scope), ending).unwrap_or_else(Ending::Failed)
    }

    /// The task's own error from another process has been before the handler there, where its causes still had their
    /// types. One that names a node is from within a subgraph, and has not.
    pub(super) fn would_handle(&self, error: &Error) -> bool {
        let was_offered = error.node().is_none() && error.find::<Remote>().is_some();
        let is_a_callees = error.overrun().is_some_and(|overrun| overrun.subgraph.len() > self.place.subgraph.len());
        self.node().handler.is_some() && (can_be_mended(error) || is_a_callees) && !was_offered
    }

    pub(super) fn handle(&self, error: Error) -> Result<Ending<S>, Error> {
        let (Some(handler), Some(state)) = (&self.node().handler, self.state) else { return Err(error) };
        let node = self.node().name.to_string();
        let cause = match error.kind() {
            ErrorKind::Timeout | ErrorKind::Expired => Cause::TimedOut { node },
            _ => Cause::Failed { node, error: error.to_string() },
        };
        let command = guard("its error handler", || (handler.handle)(state, error))?.map_err(Error::from_user)?;
        Ok(Ending::Finished(command, Some(Box::new(cause))))
    }
}

/// Closes the scope however the attempt ends, so that nothing which the node left running can write to the log.
struct Closing(Option<Arc<Scope>>);

impl Closing {
    #[inline]
    fn close(&mut self) -> Option<Arc<Scope>> {
        let scope = self.0.take()?;
        if Arc::strong_count(&scope) > 1 {
            scope.close();
        }
        Some(scope)
    }
}

impl Drop for Closing {
    #[inline]
    fn drop(&mut self) {
        self.close();
    }
}

/// Polls a node until it returns, panics, has nothing to do but wait, or runs out of time.
struct Attempt<'a, S: State> {
    work: BoxFuture<'a, crate::Result<Command<S>>>,
    scope: Option<&'a Scope>,
    timeout: Option<(Duration, Pin<Box<Sleep>>)>,
}

impl<S: State> Future for Attempt<'_, S> {
    type Output = Ending<S>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Ending<S>> {
        Poll::Ready(match guard("it", || self.work.as_mut().poll(cx)) {
            Ok(Poll::Ready(Ok(command))) => Ending::Finished(command, None),
            Ok(Poll::Ready(Err(error))) => Ending::Failed(Error::from_user(error)),
            Err(panic) => Ending::Failed(panic),
            Ok(Poll::Pending) if self.scope.is_some_and(|scope| scope.is_suspended(cx.waker())) => Ending::Waiting,
            Ok(Poll::Pending) => {
                let Some((limit, timer)) = &mut self.timeout else { return Poll::Pending };
                ready!(timer.as_mut().poll(cx));
                Ending::Failed(error!(Timeout, "it timed out after {limit:?}"))
            }
        })
    }
}

/// Settles an attempt that used its context. However the node returned, it cannot leave a question or a doubt behind.
fn conclude<S: State>(scope: &Scope, ending: Ending<S>) -> Result<Ending<S>, Error> {
    let failed = matches!(ending, Ending::Failed(_));
    if scope.settle(failed)? {
        return Ok(Ending::Waiting);
    }
    Ok(match ending {
        Ending::Finished(mut command, _) => {
            command.jump = command.jump.or_else(|| scope.handoff());
            Ending::Finished(command, None)
        }
        ending => ending,
    })
}

/// A rejection, or trouble with the thread itself, is not for a node's retries or handler to mend.
pub(super) fn is_the_nodes_own(error: &Error) -> bool {
    !matches!(
        error.kind(),
        ErrorKind::Rejected | ErrorKind::LeaseLost | ErrorKind::Mismatch | ErrorKind::NoCheckpointer
    )
}

/// Neither a retry nor a handler may hide that a budget is used up, though a handler may answer for a called graph's.
fn can_be_mended(error: &Error) -> bool {
    is_the_nodes_own(error) && error.kind() != ErrorKind::OverBudget
}
