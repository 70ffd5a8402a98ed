//! Runs that go on in the background.

use futures_util::future::BoxFuture;
use tracing::Instrument;

use super::{Begun, Thread};
use crate::error::error;
use crate::{Error, Outcome, State};

/// A run in the background. Await it for its outcome. Dropping it leaves the run going.
pub struct RunHandle<S: State> {
    outcome: BoxFuture<'static, Result<Outcome<S>, Error>>,
    duplicate: bool,
}

impl<S: State> RunHandle<S> {
    pub(super) fn new(thread: Thread<S>, begun: Begun<S>) -> Self {
        let duplicate = matches!(begun, Begun::Elsewhere { duplicate: true, .. });
        let outcome: BoxFuture<'static, _> = match begun {
            Begun::Claimed(owner) => {
                let task = tokio::spawn(owner.run().in_current_span());
                Box::pin(async { task.await.map_err(|cause| error!(Failed, "").caused_by(cause))? })
            }
            Begun::Standing(outcome) => Box::pin(async { Ok(outcome) }),
            Begun::Elsewhere { key, .. } => Box::pin(async move { thread.follow(key).await }),
            Begun::Left => Box::pin(async move { thread.watch(None).await }),
        };
        Self { outcome, duplicate }
    }

    /// For a call that a worker has taken, and whose running is left to workers.
    pub(super) fn watching(thread: Thread<S>, begun: Begun<S>, key: Option<String>) -> Self {
        let duplicate = matches!(begun, Begun::Elsewhere { duplicate: true, .. });
        match begun {
            Begun::Left | Begun::Elsewhere { .. } => {
                Self { outcome: Box::pin(async move { thread.watch(key).await }), duplicate }
            }
            begun => Self::new(thread, begun),
        }
    }

    /// Whether an earlier call had the same key, so that this one started nothing.
    pub fn is_duplicate(&self) -> bool {
        self.duplicate
    }
}

impl<S: State> IntoFuture for RunHandle<S> {
    type Output = Result<Outcome<S>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.outcome
    }
}

impl<S: State> std::fmt::Debug for RunHandle<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RunHandle").field("duplicate", &self.duplicate).finish_non_exhaustive()
    }
}
