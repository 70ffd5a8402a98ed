//! One task: its attempts, under the node's cache, timeout, retries and error handler.

use std::any::Any;
use std::sync::Arc;
use std::task::Poll;

use tracing::{Instrument, info_span};

use super::Place;
use crate::ctx::Scope;
use crate::error::{error, guard};
use crate::events::Happening;
use crate::graph::plan::{NodePlan, Plan};
use crate::log::Path;
use crate::machine::Task;
use crate::{Cause, Command, Ctx, Error, ErrorKind, State};

pub(super) enum Ending<S: State> {
    /// With the error that a handler turned into this result.
    Finished(Command<S>, Option<Box<Cause>>),
    Waiting,
    Failed(Error),
}

pub(super) struct Job<'a, S: State> {
    pub(super) plan: &'a Plan<S>,
    pub(super) state: &'a Arc<S>,
    pub(super) place: &'a Arc<Place>,
    pub(super) step: u64,
    pub(super) index: usize,
    pub(super) task: &'a Task,
}

impl<S: State> Job<'_, S> {
    fn node(&self) -> &NodePlan<S> {
        &self.plan.nodes[self.task.node]
    }

    fn path(&self) -> Path {
        self.place.path.task(self.step, self.index)
    }

    pub(super) async fn run(&self) -> Ending<S> {
        let span = info_span!("node", node = self.node().name.as_str());
        if self.node().is_plain() && !self.place.is_watched() && span.is_disabled() {
            return self.attempt(1).await;
        }
        // Boxed, so that the usual task's future stays small.
        Box::pin(self.run_in_full().instrument(span)).await
    }

    async fn run_in_full(&self) -> Ending<S> {
        self.emit(Happening::TaskStarted).await;
        let ending = self.cached().await.unwrap_or_else(Ending::Failed);
        if !self.place.recording && self.node().policy.retry.is_some() && !matches!(ending, Ending::Waiting) {
            self.place.run.journal.forget(&self.path());
        }
        match ending {
            Ending::Failed(error) if is_the_nodes_own(&error) => self.handle(error).unwrap_or_else(Ending::Failed),
            ending => ending,
        }
    }

    async fn emit(&self, kind: Happening) {
        if self.place.is_watched() {
            self.place.emit(Some((self.node().name.clone(), self.path())), kind).await;
        }
    }

    async fn cached(&self) -> Result<Ending<S>, Error> {
        let Some(cache) = &self.node().cache else { return self.retried().await };
        let key = cache.key(self.task.input.as_deref().map_or(&**self.state as &dyn Any, |input| input))?;
        // Another thread's result cannot settle a doubt in this one.
        let in_doubt = || self.place.run.journal.read(|book| book.image().has_doubt(&self.path()));
        if let Some(command) = cache.get(&key).filter(|_| !in_doubt()) {
            return Ok(Ending::Finished(command, None));
        }
        let ending = self.retried().await?;
        if let Ending::Finished(command, _) = &ending {
            cache.put(key, command.clone());
        }
        Ok(ending)
    }

    async fn retried(&self) -> Result<Ending<S>, Error> {
        let Some(retry) = &self.node().policy.retry else { return Ok(self.attempt(1).await) };
        let (mut delays, mut attempt) = (retry.delays(), 1);
        loop {
            let error = match self.attempt(attempt).await {
                Ending::Failed(error) if is_the_nodes_own(&error) => error,
                ending => return Ok(ending),
            };
            let wanted = guard("the retry predicate", || (retry.when)(&error))?;
            let Some(delay) = delays.next().filter(|_| wanted) else { return Err(error) };
            tracing::warn!(attempt, %error, "retrying");
            self.emit(Happening::TaskRetrying { attempt, error }).await;
            tokio::time::sleep(delay).await;
            attempt += 1;
        }
    }

    async fn attempt(&self, attempt: u32) -> Ending<S> {
        let node = self.node();
        let scope = Arc::new(Scope::new(self.place, node, self.task, (self.step, self.index), attempt));
        let started =
            guard("it", || node.runner.start(self.state, self.task.input.as_deref(), Ctx::new(scope.clone())));
        let mut timeout = node.policy.timeout.map(|limit| (limit, Box::pin(tokio::time::sleep(limit))));
        let ending = match started {
            Err(panic) => Ending::Failed(panic),
            Ok(mut work) => {
                let watch = move |cx: &mut std::task::Context<'_>, scope: &Scope| match guard("it", || {
                    work.as_mut().poll(cx)
                }) {
                    Ok(Poll::Ready(Ok(command))) => Poll::Ready(Ending::Finished(command, None)),
                    Ok(Poll::Ready(Err(error))) => Poll::Ready(Ending::Failed(Error::from_user(error))),
                    Err(panic) => Poll::Ready(Ending::Failed(panic)),
                    Ok(Poll::Pending) if scope.is_suspended(cx.waker()) => Poll::Ready(Ending::Waiting),
                    Ok(Poll::Pending) => timeout.as_mut().map_or(Poll::Pending, |(limit, timer)| {
                        timer
                            .as_mut()
                            .poll(cx)
                            .map(|()| Ending::Failed(error!(Timeout, "it timed out after {limit:?}")))
                    }),
                };
                let (mut watch, scope) = (watch, &*scope);
                std::future::poll_fn(move |cx| watch(cx, scope)).await
            }
        };
        if scope.close() { conclude(&scope, ending).unwrap_or_else(Ending::Failed) } else { ending }
    }

    fn handle(&self, error: Error) -> Result<Ending<S>, Error> {
        let Some(handler) = &self.node().handler else { return Err(error) };
        let node = self.node().name.to_string();
        let cause = match error.kind() {
            ErrorKind::Timeout => Cause::TimedOut { node },
            _ => Cause::Failed { node, error: error.to_string() },
        };
        let command = guard("its error handler", || (handler.handle)(self.state, error))?.map_err(Error::from_user)?;
        Ok(Ending::Finished(command, Some(Box::new(cause))))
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
fn is_the_nodes_own(error: &Error) -> bool {
    !matches!(
        error.kind(),
        ErrorKind::Rejected
            | ErrorKind::Storage
            | ErrorKind::LeaseLost
            | ErrorKind::Mismatch
            | ErrorKind::NoCheckpointer
    )
}
