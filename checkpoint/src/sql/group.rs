//! Group commit: appends that arrive during a commit share the next one, and a lone append waits for nothing.
//!
//! There is no writer task. Whoever waits polls the commit in flight, which saves two thread switches an append and
//! means that no caller depends on another's future being polled.

use std::collections::VecDeque;
use std::pin::pin;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, WeakShared, select};
use parking_lot::Mutex;
use throughline_core::storage::{Append, StoreError};
use tokio::sync::oneshot;

const MAX_APPENDS: usize = 64;
const MAX_BYTES: usize = 8 << 20;

pub(super) type Outcomes = Vec<Result<(), StoreError>>;

#[derive(Default)]
pub(super) struct Group(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<(Append, oneshot::Sender<Result<(), StoreError>>)>,
    flight: Option<WeakShared<BoxFuture<'static, ()>>>,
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
                let current = queue.flight.as_ref().and_then(WeakShared::upgrade).filter(|it| it.peek().is_none());
                current.unwrap_or_else(|| {
                    let (batch, replies) = queue.take_batch();
                    let outcomes = (!batch.is_empty()).then(|| commit(batch));
                    let flight = async {
                        let Some(outcomes) = outcomes else { return };
                        replies.into_iter().zip(outcomes.await).for_each(|(reply, outcome)| _ = reply.send(outcome));
                    };
                    let flight = flight.boxed().shared();
                    queue.flight = flight.downgrade();
                    flight
                })
            };
            if let Either::Left((outcome, _)) = select(&mut outcome, pin!(flight)).await {
                return outcome.unwrap_or_else(|_| Err(StoreError::Transient("the commit was abandoned".into())));
            }
        }
    }
}

impl Queue {
    fn take_batch(&mut self) -> (Vec<Append>, Vec<oneshot::Sender<Result<(), StoreError>>>) {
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
        (batch, replies)
    }
}
