//! A worker's service of one graph: it looks for what is due, and runs it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select;
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::Shift;
use crate::error::{error, guard};
use crate::events::Sink;
use crate::storage::topics::{Delivery, starts};
use crate::thread::{Begun, Options, Request};
use crate::{Error, ErrorKind, Graph, Query, State, Storage};

const PAGE: u32 = 256;
/// How long a thread that this worker cannot run, such as one of a newer version, is left alone.
const SET_ASIDE: Duration = Duration::from_secs(30);

pub(super) struct Service<S: State> {
    pub(super) graph: Graph<S>,
    pub(super) storage: Storage,
    pub(super) shift: Arc<Shift>,
    /// Threads that are being run, or else are set aside until the time given.
    taken: Mutex<HashMap<String, Option<Instant>>>,
}

impl<S: State> Service<S> {
    pub(super) fn new(graph: Graph<S>, storage: Storage, shift: Arc<Shift>) -> Self {
        Self { graph, storage, shift, taken: Mutex::default() }
    }

    pub(super) async fn serve(self: Arc<Self>) {
        let mut runs = JoinSet::new();
        let polling = async {
            let mut news = self.storage.watch_for_work();
            loop {
                news.mark_unchanged();
                self.taken.lock().retain(|_, until| until.is_none_or(|until| until > Instant::now()));
                match self.poll(&mut runs).await {
                    Ok(true) => continue,
                    Ok(false) => {}
                    Err(error) => tracing::warn!(%error, "a worker could not look for work"),
                }
                _ = tokio::time::timeout(self.shift.poll_interval, news.changed()).await;
            }
        };
        select(std::pin::pin!(self.shift.stopped()), std::pin::pin!(polling)).await;
        while runs.join_next().await.is_some() {}
    }

    /// Starts a page of work, and says whether there may be more.
    async fn poll(self: &Arc<Self>, runs: &mut JoinSet<()>) -> Result<bool, Error> {
        let name = &*self.graph.plan.name;
        // Threads that are set aside stay due, and must not fill the page.
        let limit = PAGE.saturating_add(self.taken.lock().len() as u32);
        let due = self.storage.threads(&Query::new().graph(name).due().limit(limit)).await?;
        let mut work: HashSet<_> = due.into_iter().map(|thread| (thread.id, None)).collect();
        if !self.graph.plan.rules.subscriptions.is_empty() {
            let deliveries = self.storage.space(starts(name)).cursor("").page(limit).await?;
            work.extend(deliveries.into_iter().map(|(id, delivery)| (id, Some(delivery))));
        }
        let more = work.len() >= limit as usize;
        // A set's order differs between processes, so workers that share a database seldom reach for one thread.
        for (id, delivery) in work {
            if self.taken.lock().contains_key(&id) {
                continue;
            }
            let slot = self.shift.slots.clone().acquire_owned().await.expect("the semaphore is never closed");
            while runs.try_join_next().is_some() {}
            self.taken.lock().insert(id.clone(), None);
            runs.spawn(self.clone().work_on(id, delivery, slot));
        }
        Ok(more)
    }

    async fn work_on(self: Arc<Self>, id: String, delivery: Option<Vec<u8>>, _slot: OwnedSemaphorePermit) {
        let ran = self.run(&id, delivery).await;
        let rest = match &ran {
            Err(error) if error.kind() == ErrorKind::Unfinished => Some(self.shift.poll_interval),
            Err(error) if !matches!(error.kind(), ErrorKind::Busy | ErrorKind::Failed) => {
                tracing::warn!(thread = id, %error, "a worker cannot run this thread");
                Some(SET_ASIDE)
            }
            // It may be due by the database's clock and not yet by this one.
            Ok(false) => Some(self.shift.poll_interval / 2),
            _ => None,
        };
        match rest {
            Some(rest) => self.taken.lock().insert(id, Instant::now().checked_add(rest)),
            None => self.taken.lock().remove(&id),
        };
        // Mail may have come as the run was letting go.
        if matches!(ran, Ok(true)) {
            self.storage.wake_workers();
        }
    }

    /// Runs the thread if it is due, or starts it for a message, and says whether anything ran.
    pub(super) async fn run(&self, id: &str, delivery: Option<Vec<u8>>) -> Result<bool, Error> {
        let (mut suspect_slot, sink) = (None, self.shift.sink(id));
        let begun = match delivery {
            Some(delivery) => self.start(id, delivery, sink.clone()).await,
            None => self.attend(id, &mut suspect_slot, &sink).await,
        };
        match begun {
            Ok(Begun::Claimed(owner)) => self.shift.run(*owner, sink, || ()).await.map(|()| true),
            idle => idle.map(|_| false),
        }
    }

    async fn attend(
        &self,
        id: &str,
        suspect_slot: &mut Option<OwnedSemaphorePermit>,
        sink: &Option<Sink>,
    ) -> Result<Begun<S>, Error> {
        let thread = self.graph.thread(id);
        let attend = |suspects| thread.begin(Request::Attend { suspects }, Options::default(), sink.clone());
        match attend(false).await {
            Err(error) if error.kind() == ErrorKind::Unfinished => {
                *suspect_slot = Some(self.shift.suspect_slot.clone().try_acquire_owned().map_err(|_| error)?);
                attend(true).await
            }
            begun => begun,
        }
    }

    /// Starts the thread for a published message. Its id is the run's key too, so a repeat starts nothing.
    async fn start(&self, id: &str, sealed: Vec<u8>, sink: Option<Sink>) -> Result<Begun<S>, Error> {
        let starts = self.storage.space(starts(&self.graph.plan.name));
        let Delivery { topic, message } = starts.open(id, sealed)?.message()?;
        let misfit = || error!(Mismatch, "a message on `{topic}` cannot start this graph");
        let (_, input) =
            self.graph.plan.rules.subscriptions.iter().find(|(name, _)| *name == topic).ok_or_else(misfit)?;
        let input = guard("the subscription", || input(&message)).map_err(|cause| misfit().caused_by(cause))?;
        let input = input.map_err(|cause| misfit().caused_by(cause))?;
        let options = Options {
            key: Some(id.into()),
            metadata: [("topic".into(), topic.as_str().into())].into(),
            ..Options::default()
        };
        let begun = self.graph.thread(id).begin(Request::Input(input), options, sink).await;
        let begun =
            begun.map_err(|error| if error.kind() == ErrorKind::Busy { error } else { misfit().caused_by(error) })?;
        // If this fails, the next poll finds the key used and tries again.
        _ = starts.remove(id).await;
        Ok(begun)
    }
}
