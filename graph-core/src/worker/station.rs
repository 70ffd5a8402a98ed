//! A worker's service of one graph, when a fleet says what to run.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join, select};
use tokio::runtime::Handle;

use super::relay::Relay;
use super::service::Service;
use crate::error::error;
use crate::fleet::{Advanced, Errand, Fleet, Station};
use crate::log::{End, Mail};
use crate::run::Exchange;
use crate::storage::topics::starts;
use crate::{Error, ErrorKind, State, Timestamp};

/// How often a paused thread is looked at unasked, so that the fleet forgets one that has been deleted.
const LONGEST_WAIT: Duration = Duration::from_hours(24);

struct Member<S: State> {
    service: Arc<Service<S>>,
    exchange: Arc<Exchange>,
    /// Nodes run where the worker was started, whichever runtime the fleet calls from.
    runtime: Handle,
}

impl<S: State> Service<S> {
    /// Connects to the fleet, and gives the loop that serves it.
    pub(super) async fn join(mut self, fleet: &dyn Fleet) -> Result<BoxFuture<'static, ()>, Error> {
        let (name, storage, shift) = (self.graph.plan.name.clone(), self.storage.clone(), self.shift.clone());
        let link = fleet.connect(&name, &storage, storage.heartbeat().lease).await?;
        let exchange = Exchange::new(storage.clone(), link.clone(), Box::new(self.graph.clone()));
        let relay = Relay::new(name.clone(), storage, link.clone(), exchange.clone());
        if shift.relays.lock().insert(name.clone(), relay.clone()).is_some() {
            return Err(error!(
                InvalidInput,
                "two graphs are named `{name}`: in a fleet, give each a worker of its own"
            ));
        }
        self.graph.exchange = Some(exchange.clone());
        let member = Arc::new(Member { service: Arc::new(self), exchange, runtime: Handle::current() });
        Ok(Box::pin(async move {
            let (stopped, relaying) = (pin!(shift.stopped()), pin!(relay.run(shift.poll_interval)));
            join(link.serve(member), async { _ = select(stopped, relaying).await }).await;
        }))
    }

    async fn advance(self: Arc<Self>, id: String) -> Result<Advanced, Error> {
        // A thread that is due and could not be run here is left a moment, for another process to take.
        let (mut has_run, moment) = (false, Duration::from_millis(250));
        // The worker's other graphs may have filled it.
        let slot = tokio::time::timeout(4 * moment, self.shift.slots.acquire()).await;
        if slot.is_ok() && !*self.shift.stopping.borrow() {
            let delivery = match self.graph.plan.rules.subscriptions.is_empty() {
                true => None,
                false => self.storage.space(starts(&self.graph.plan.name)).get(&[&id]).await?.remove(&id),
            };
            match self.run(&id, delivery).await {
                Ok(ran) => has_run = ran,
                Err(error) => match error.kind() {
                    ErrorKind::Busy | ErrorKind::Failed | ErrorKind::Unfinished | ErrorKind::UnknownThread => {}
                    _ => return Err(error),
                },
            }
        }
        let as_of = Timestamp::now();
        let opened = self.graph.thread(&id).open_if_exists().await?;
        let again_in = opened.and_then(|opened| match opened.book.image() {
            _ if opened.held => Some(self.storage.heartbeat().lease),
            image if opened.has_mail || image.is_due(as_of) => Some(if has_run { Duration::ZERO } else { moment }),
            image if matches!(image.end, Some(End::Paused)) => {
                Some(image.wake_at().map_or(LONGEST_WAIT, |at| at.since(Timestamp::now()).min(LONGEST_WAIT)))
            }
            _ => None,
        });
        Ok(Advanced { as_of, again_in })
    }
}

impl<S: State> Member<S> {
    /// The work goes on if the fleet stops waiting: the lease, and not the fleet, says who runs a thread.
    async fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        let at_work = self.service.shift.stopping.subscribe();
        let task = self.runtime.spawn(async { (work.await, at_work).0 });
        task.await.map_err(|cause| error!(Failed, "the work was lost").caused_by(cause))?
    }
}

#[async_trait]
impl<S: State> Station for Member<S> {
    async fn advance(&self, thread: &str) -> Result<Advanced, Error> {
        // A process that is cut off from the store must not keep the fleet from giving the thread to another.
        let lapse = self.service.storage.heartbeat().lapse_of(thread);
        let lapse = lapse.map(|()| Err(error!(LeaseLost, "its lease could not be renewed")));
        select(pin!(lapse), pin!(self.spawn(self.service.clone().advance(thread.into())))).await.factor_first().0
    }

    async fn perform(&self, errand: &Errand) -> Result<(), Error> {
        let (exchange, errand) = (self.exchange.clone(), errand.clone());
        self.spawn(async move { exchange.perform(&errand).await }).await
    }

    async fn cancel(&self, thread: &str, key: &str) -> Result<(), Error> {
        let (thread, key) = (self.service.storage.thread(thread), format!("fleet/cancel/{key}"));
        let cancel = async move {
            let run = thread.open().await?.book.image().run;
            thread.post(Some(&key), &Mail::Cancel { run }).await
        };
        match self.spawn(cancel).await {
            Err(error) if error.kind() != ErrorKind::UnknownThread => Err(error),
            _ => Ok(()),
        }
    }

    fn concurrency(&self) -> usize {
        self.service.shift.concurrency
    }

    async fn stopped(&self) {
        self.service.shift.stopped().await;
    }
}
