//! Work that several tasks wait for, and that whichever of them is awake polls.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use futures_util::task::AtomicWaker;

/// No task's cancellation can strand the others.
#[derive(Clone)]
pub(super) struct Flight<T>(Shared<BoxFuture<'static, T>>);

impl<T: Clone> Flight<T> {
    pub(super) fn new(work: BoxFuture<'static, T>) -> Self {
        Self(work.shared())
    }

    /// `Shared` wakes even the task that completes it, which makes tokio rouse another thread for nothing. So a
    /// wake-up during a poll is passed on only if that poll is pending.
    pub(super) async fn landed(mut self) -> T {
        let relay = Arc::new(Relay::default());
        let waker = Waker::from(relay.clone());
        poll_fn(|cx| {
            relay.task.take();
            relay.woken.store(false, Ordering::SeqCst);
            let poll = self.0.poll_unpin(&mut Context::from_waker(&waker));
            if poll.is_pending() {
                relay.task.register(cx.waker());
                if relay.woken.load(Ordering::SeqCst) {
                    relay.task.wake();
                }
            }
            poll
        })
        .await
    }
}

#[derive(Default)]
struct Relay {
    task: AtomicWaker,
    woken: AtomicBool,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Ordering::SeqCst);
        self.task.wake();
    }
}
