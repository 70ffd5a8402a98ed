//! Requests that arrive while a statement is under way share the next one, and a lone request waits for nothing.
//!
//! There is no task that serves them. Whoever waits polls the statement in flight, which saves two thread switches a
//! request and means that no caller depends on another's future being polled.

use std::collections::VecDeque;
use std::mem;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

const MAX_REQUESTS: usize = 64;
const MAX_BYTES: usize = 8 << 20;

type Flight = Shared<BoxFuture<'static, ()>>;

/// Batches requests of type `T`, each of which gets an `R`.
pub(super) struct Group<T, R>(Mutex<Queue<T, R>>);

struct Queue<T, R> {
    waiting: VecDeque<(T, usize, oneshot::Sender<R>)>,
    flight: Option<Flight>,
    /// How many requests the last flight had.
    served: usize,
}

impl<T, R: Send + 'static> Group<T, R> {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Queue { waiting: VecDeque::new(), flight: None, served: 0 }))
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
        self.0.lock().waiting.push_back((request, bytes, reply));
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
}

impl<T, R: Send + 'static> Queue<T, R> {
    fn launch<F: Future<Output = Vec<R>> + Send + 'static>(&mut self, serve: impl Fn(Vec<T>) -> F) -> Flight {
        let (mut batch, mut replies, mut total) = (Vec::new(), Vec::new(), 0);
        while batch.len() < MAX_REQUESTS
            && total < MAX_BYTES
            && let Some((request, bytes, reply)) = self.waiting.pop_front()
        {
            // An append that its caller gave up must not land at some later time.
            if !reply.is_closed() {
                total += bytes;
                batch.push(request);
                replies.push(reply);
            }
        }
        self.served = batch.len();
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
