//! Waiting for the outcome of a run that someone else may be running.

use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Instant;
use tracing::Instrument;

use super::{Begun, Options, Request, Thread};
use crate::error::error;
use crate::storage::Head;
use crate::stored::Opened;
use crate::{Error, ErrorKind, Outcome, State, Timestamp};

impl<S: State> Thread<S> {
    /// Waits for the outcome of the run that has `key`. Meanwhile it does a worker's job for this thread.
    pub(super) fn follow(&self, key: String) -> BoxFuture<'_, Result<Outcome<S>, Error>> {
        Box::pin(async move {
            let mut polling = Polling::default();
            loop {
                let opened = self.named(self.open()).await?;
                if let Some(outcome) = self.outcome_of(Some(&key), &opened).await? {
                    return Ok(outcome);
                }
                let due = opened.book.image().is_due(Timestamp::now());
                if (due || opened.has_mail) && !opened.held && self.attend().await? {
                    polling = Polling::default();
                } else {
                    polling.wait().await;
                }
            }
        })
    }

    /// Waits for workers to finish the run that has `key`, or else the latest.
    pub(super) fn watch(&self, key: Option<String>) -> BoxFuture<'_, Result<Outcome<S>, Error>> {
        Box::pin(async move {
            let (since, mut seen) = (Instant::now(), None);
            loop {
                let waited = since.elapsed() / 8;
                tokio::time::sleep(waited.clamp(Duration::from_millis(2), Duration::from_millis(250))).await;
                // The row alone says whether the log is worth reading. A key's run may be over while a later one goes on.
                let row = self.named(self.load(Some(0))).await?.map(|row| (row.head, row.held));
                let is_news = |(head, held): (Head, bool)| match seen {
                    Some(seen) => head != seen && (!held || head.fence != seen.fence),
                    None => true,
                };
                if row.is_none_or(is_news) {
                    let opened = self.named(self.open()).await?;
                    if let Some(outcome) = self.outcome_of(key.as_deref(), &opened).await? {
                        return Ok(outcome);
                    }
                    seen = Some(opened.head);
                }
            }
        })
    }

    /// The outcome of the run that has `key`, or else of the latest, if it has one yet.
    async fn outcome_of(&self, key: Option<&str>, opened: &Opened) -> Result<Option<Outcome<S>>, Error> {
        let image = opened.book.image();
        let forgotten = || error!(Stale, "it no longer remembers the run with this key");
        let until =
            key.map_or(Some(None), |key| image.keys.iter().find(|run| run.key.as_str() == key).map(|run| run.until));
        self.named(async {
            match (until, key) {
                (Some(Some(last)), _) => self.outcome(&self.segment(Some(last)).await?.ok_or_else(forgotten)?.image()?),
                (Some(None), _) if !image.is_due(Timestamp::now()) || image.is_finished() => self.outcome(image),
                (None, Some(key)) if image.is_blocked() && image.queue[0].key == key => self.outcome(image),
                (None, Some(key)) if !image.has_key(key) && !opened.has_mail => Err(forgotten()),
                _ => return Ok(None),
            }
            .map(Some)
        })
        .await
    }

    /// Says whether it ran something. That may be someone else's input, so it goes on if this future is dropped.
    pub(super) fn attend(&self) -> BoxFuture<'_, Result<bool, Error>> {
        Box::pin(async move {
            match self.named(self.take_up(&Request::Attend { suspects: true }, Options::default(), None)).await {
                Ok(Begun::Claimed(owner)) => Ok(tokio::spawn(owner.run().in_current_span()).await.is_ok()),
                Err(error) if !matches!(error.kind(), ErrorKind::Busy | ErrorKind::Failed) => Err(error),
                _ => Ok(false),
            }
        })
    }
}

/// Looks again soon at first, and then four times a second.
#[derive(Default)]
pub(super) struct Polling(Duration);

impl Polling {
    pub(super) async fn wait(&mut self) {
        self.0 = (self.0 * 2).clamp(Duration::from_millis(2), Duration::from_millis(250));
        tokio::time::sleep(self.0).await;
    }
}
