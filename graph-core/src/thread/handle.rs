//! Runs that go on in the background.

use std::time::Duration;

use futures_util::future::BoxFuture;
use tracing::Instrument;

use super::Thread;
use super::call::{Begun, standing};
use crate::error::error;
use crate::log::replay;
use crate::{Error, ErrorKind, Outcome, State};

/// A run in the background. Await it for its outcome. Dropping it leaves the run going; [`Thread::cancel`] stops it.
pub struct RunHandle<S: State> {
    outcome: BoxFuture<'static, Result<Outcome<S>, Error>>,
    duplicate: bool,
}

impl<S: State> RunHandle<S> {
    pub(super) fn new(thread: Thread<S>, begun: Begun<S>) -> Self {
        let duplicate = matches!(begun, Begun::Duplicate(_));
        let outcome: BoxFuture<'static, _> = match begun {
            Begun::Claimed(owner) => {
                let task = tokio::spawn(owner.run().in_current_span());
                Box::pin(async { task.await.map_err(|cause| error!(Failed, "").caused_by(cause))? })
            }
            Begun::Standing(outcome) => Box::pin(async { Ok(outcome) }),
            Begun::Duplicate(key) => Box::pin(async move { thread.follow(key).await }),
        };
        Self { outcome, duplicate }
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

impl<S: State> Thread<S> {
    /// Waits for the outcome of the run that has `key`, and takes that run up if its owner has died.
    pub(super) async fn follow(&self, key: String) -> Result<Outcome<S>, Error> {
        let mut delay = Duration::from_millis(5);
        loop {
            if let Some(outcome) = self.named(self.outcome_of(&key)).await? {
                return Ok(outcome);
            }
            tokio::time::sleep(delay).await;
            delay = (delay * 2).min(Duration::from_millis(500));
        }
    }

    async fn outcome_of(&self, key: &str) -> Result<Option<Outcome<S>>, Error> {
        let opened = self.open().await?;
        let image = opened.book.image();
        let run = image.keys.iter().find(|run| run.key == key);
        if let Some(last) = run.ok_or_else(|| error!(Stale, "it no longer remembers the run with this key"))?.until {
            return standing(&replay::image(&self.load_existing(Some(last)).await?.entries, last)?).map(Some);
        }
        match (&image.end, opened.held) {
            (Some(_), _) => standing(image).map(Some),
            (None, true) => Ok(None),
            (None, false) => match self.recover().await {
                Err(error) if error.kind() == ErrorKind::Busy => Ok(None),
                recovered => recovered.map(Some),
            },
        }
    }
}
