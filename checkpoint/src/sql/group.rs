//! Group commit: appends that arrive during a commit share the next one, and a lone append waits for nothing.
//!
//! There is no writer task. Whoever waits polls the commit in flight, which saves two thread switches an append and
//! means that no caller depends on another's future being polled.

use std::collections::VecDeque;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use throughline_core::storage::{Append, StoreError};
use tokio::sync::oneshot;

const MAX_APPENDS: usize = 64;
const MAX_BYTES: usize = 8 << 20;

pub(super) type Outcomes = Vec<Result<(), StoreError>>;
type Flight = Shared<BoxFuture<'static, ()>>;

#[derive(Default)]
pub(super) struct Group(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<(Append, oneshot::Sender<Result<(), StoreError>>)>,
    flight: Option<Flight>,
}

impl Group {
    /// Returns once some call of `commit` has dealt with `append`.
    pub(super) async fn submit<F>(&self, append: Append, commit: impl Fn(Vec<Append>) -> F) -> Result<(), StoreError>
    where
        F: Future<Output = Outcomes> + Send + 'static,
    {
        let (reply, mut outcome) = oneshot::channel();
        self.0.lock().waiting.push_back((append, reply));
        loop {
            let flight = {
                let mut queue = self.0.lock();
                // Read before the outcome: once a flight has ended, all its replies have been sent.
                let current = queue.flight.clone().filter(|flight| flight.peek().is_none());
                if let Ok(outcome) = outcome.try_recv() {
                    return outcome;
                }
                current.unwrap_or_else(|| queue.launch(&commit))
            };
            flight.await;
        }
    }
}

impl Queue {
    fn launch<F: Future<Output = Outcomes> + Send + 'static>(&mut self, commit: impl Fn(Vec<Append>) -> F) -> Flight {
        let (mut batch, mut replies, mut bytes) = (Vec::new(), Vec::new(), 0);
        while batch.len() < MAX_APPENDS
            && bytes < MAX_BYTES
            && let Some((append, reply)) = self.waiting.pop_front()
        {
            // An append that its caller gave up must not land at some later time.
            if !reply.is_closed() {
                bytes += append.body.len();
                batch.push(append);
                replies.push(reply);
            }
        }
        let flight = commit(batch).map(|outcomes| {
            replies.into_iter().zip(outcomes).for_each(|(reply, outcome)| _ = reply.send(outcome));
        });
        self.flight.insert(flight.boxed().shared()).clone()
    }
}
