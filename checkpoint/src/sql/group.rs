//! Requests that arrive while a statement is under way share the next one, and a lone request waits for nothing.
//!
//! There is no task that serves them. Whoever waits polls the statement in flight, which saves two thread switches a
//! request and means that no caller depends on another's future being polled. Those far back in a long queue sleep
//! until they are near its front, or each statement would wake them all.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

const MAX_REQUESTS: usize = 64;
const MAX_BYTES: usize = 8 << 20;
/// A queue that has not moved for this long may have nobody at its front who is being polled.
const STALL: Duration = Duration::from_millis(250);

type Flight = Shared<BoxFuture<'static, ()>>;

/// Batches requests of type `T`, each of which gets an `R`.
pub(super) struct Group<T, R>(Mutex<Queue<T, R>>);

struct Queue<T, R> {
    waiting: VecDeque<Waiter<T, R>>,
    flight: Option<Flight>,
    /// How many requests the last flight had.
    served: usize,
    launched: u64,
}

struct Waiter<T, R> {
    request: T,
    bytes: usize,
    reply: oneshot::Sender<R>,
    /// Dropping it wakes a caller that sleeps.
    alarm: Option<oneshot::Sender<()>>,
}

impl<T, R: Send + 'static> Group<T, R> {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Queue { waiting: VecDeque::new(), flight: None, served: 0, launched: 0 }))
    }

    pub(super) fn is_idle(&self) -> bool {
        self.0.lock().flight.as_ref().is_none_or(|flight| flight.peek().is_some())
    }

    /// Returns once some call of `serve` that began after this one has dealt with `request`, which has so many `bytes`.
    pub(super) async fn submit<F>(&self, request: T, bytes: usize, serve: impl Fn(Vec<T>) -> F) -> R
    where
        F: Future<Output = Vec<R>> + Send + 'static,
    {
        let (reply, mut outcome) = oneshot::channel();
        let called = {
            let mut queue = self.0.lock();
            let (alarm, called) = (queue.waiting.len() >= 2 * MAX_REQUESTS).then(oneshot::channel).unzip();
            queue.waiting.push_back(Waiter { request, bytes, reply, alarm });
            called
        };
        if let Some(called) = called {
            Box::pin(self.sleep_until(called)).await;
        }
        let mut may_yield = true;
        loop {
            let flight = {
                let mut queue = self.0.lock();
                // Read before the outcome: once a flight has ended, all its replies have been sent.
                let current = queue.flight.clone().filter(|flight| flight.peek().is_none());
                if let Ok(outcome) = outcome.try_recv() {
                    return outcome;
                }
                // Those whom the last flight served have just been woken, and most will be back at once.
                let is_early = queue.waiting.len() < queue.served / 2;
                current.or_else(|| (!(is_early && mem::take(&mut may_yield))).then(|| queue.launch(&serve)))
            };
            match flight {
                Some(flight) => {
                    let mut unattended = Unattended(Some(flight.clone()));
                    flight.await;
                    unattended.0 = None;
                }
                None => tokio::task::yield_now().await,
            }
        }
    }

    async fn sleep_until(&self, mut called: oneshot::Receiver<()>) {
        loop {
            let launched = self.0.lock().launched;
            if tokio::time::timeout(STALL, &mut called).await.is_ok() || self.0.lock().launched == launched {
                return;
            }
        }
    }
}

impl<T, R: Send + 'static> Queue<T, R> {
    fn launch<F: Future<Output = Vec<R>> + Send + 'static>(&mut self, serve: impl Fn(Vec<T>) -> F) -> Flight {
        let (mut batch, mut replies, mut total) = (Vec::new(), Vec::new(), 0);
        while batch.len() < MAX_REQUESTS
            && total < MAX_BYTES
            && let Some(Waiter { request, bytes, reply, .. }) = self.waiting.pop_front()
        {
            // An append that its caller gave up must not land at some later time.
            if !reply.is_closed() {
                total += bytes;
                batch.push(request);
                replies.push(reply);
            }
        }
        self.waiting.iter_mut().take(MAX_REQUESTS).for_each(|next| next.alarm = None);
        (self.served, self.launched) = (batch.len(), self.launched + 1);
        let flight = serve(batch).map(|outcomes| {
            replies.into_iter().zip(outcomes).for_each(|(reply, outcome)| _ = reply.send(outcome));
        });
        self.flight.insert(flight.boxed().shared()).clone()
    }
}

/// Sees a statement through if its caller goes away. Left half run, it would keep its snapshot or its locks.
struct Unattended(Option<Flight>);

impl Drop for Unattended {
    fn drop(&mut self) {
        if let Some(flight) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(flight);
        }
    }
}
