//! What a worker's graphs share: its slots, its observer and its shutdown.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot, watch};

use super::relay::Relay;
use crate::error::error;
use crate::events::Sink;
use crate::fleet::Fleet;
use crate::observer::Line;
use crate::run::Owner;
use crate::service::{Notice, Observer};
use crate::thread::{Begun, Options, Request};
use crate::{Error, ErrorKind, Name, State, Thread};

pub(crate) struct Shift {
    pub(super) concurrency: usize,
    pub(super) slots: Arc<Semaphore>,
    /// Threads that may be killing this process run one at a time, so that each death is charged to the right one.
    pub(super) suspect_slot: Arc<Semaphore>,
    pub(super) poll_interval: Duration,
    observer: Option<Arc<dyn Observer>>,
    /// Whatever a shutdown must wait for holds a receiver.
    pub(super) stopping: watch::Sender<bool>,
    pub(super) fleet: Option<Arc<dyn Fleet>>,
    /// In a fleet, by graph.
    pub(super) relays: Mutex<HashMap<Name, Arc<Relay>>>,
}

impl Shift {
    pub(super) fn new(
        concurrency: usize,
        poll_interval: Duration,
        observer: Option<Arc<dyn Observer>>,
        fleet: Option<Arc<dyn Fleet>>,
    ) -> Arc<Self> {
        let (slots, suspect_slot) = (Arc::new(Semaphore::new(concurrency)), Arc::new(Semaphore::new(1)));
        let (stopping, relays) = Default::default();
        Arc::new(Self { concurrency, slots, suspect_slot, poll_interval, observer, stopping, fleet, relays })
    }

    /// Begins a call. A fleet is then told of it, and a worker with none runs it if there is room.
    pub(crate) async fn take<S: State>(
        self: &Arc<Self>,
        mut thread: Thread<S>,
        request: Request<S>,
        options: Options,
    ) -> Result<Begun<S>, Error> {
        let (shift, (answer, answered)) = (self.clone(), oneshot::channel());
        // On a task of its own, since a caller who stops waiting must not cancel what has been committed.
        self.spawn(async move {
            let runs_here = shift.fleet.is_none() && !*shift.stopping.borrow();
            let slot = runs_here.then(|| shift.slots.clone().try_acquire_owned().ok()).flatten();
            let relay = shift.relays.lock().get(&thread.graph.plan.name).cloned();
            if let Some(relay) = &relay {
                relay.expect(thread.id());
                thread.graph.exchange = Some(relay.exchange.clone());
            }
            let sink = shift.sink(thread.id());
            match thread.begin(request, Options { leave: slot.is_none(), ..options }, sink.clone()).await {
                Ok(Begun::Claimed(owner)) => _ = shift.run(*owner, sink, || _ = answer.send(Ok(Begun::Left))).await,
                begun => {
                    let is_due = matches!(begun, Ok(Begun::Left | Begun::Elsewhere { duplicate: false, .. }));
                    _ = answer.send(begun);
                    if let Some(relay) = relay.filter(|_| is_due) {
                        relay.wake(thread.id()).await;
                    }
                }
            }
        });
        answered.await.map_err(|cause| error!(Failed, "the call was lost").caused_by(cause))?
    }

    pub(super) async fn stopped(&self) {
        _ = self.stopping.subscribe().wait_for(|stopping| *stopping).await;
    }

    /// Starts work that a shutdown waits for.
    pub(super) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let at_work = self.stopping.subscribe();
        tokio::spawn(async { (work.await, at_work).0 });
    }

    pub(super) fn sink(&self, thread: &str) -> Option<Sink> {
        self.observer.clone().map(|observer| Sink::observed(Line::new(observer, thread.into())))
    }

    /// A run that fails has said so in its thread, so that is no error here.
    pub(super) async fn run<S: State>(
        &self,
        owner: Owner<S>,
        sink: Option<Sink>,
        started: impl FnOnce(),
    ) -> Result<(), Error> {
        let tell = async |notice| {
            if let Some(line) = sink.as_ref().and_then(Sink::line) {
                line.tell(notice).await;
            }
        };
        tell(Notice::Started).await;
        started();
        let alerts = owner.alerts();
        let hand_over = async {
            self.stopped().await;
            alerts.raise(|alerts| &alerts.hand_over);
            std::future::pending().await
        };
        let (outcome, _) = select(std::pin::pin!(hand_over), std::pin::pin!(owner.run())).await.factor_first();
        tell(Notice::Stopped).await;
        match outcome {
            Err(error) if error.kind() == ErrorKind::Mismatch => return Err(error),
            Err(error) => tracing::warn!(%error, "a worker's run failed"),
            Ok(_) => {}
        }
        Ok(())
    }
}
