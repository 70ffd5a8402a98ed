//! The flags that a running owner watches.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use tokio::sync::Notify;

use crate::Timestamp;

/// What the outside has to say to a running owner.
#[derive(Default)]
pub(crate) struct Alerts {
    pub(crate) lost: AtomicBool,
    pub(crate) mail: AtomicBool,
    pub(crate) cancel: AtomicBool,
    pub(crate) drain: AtomicBool,
    /// A drain after which another worker is to carry on.
    pub(crate) hand_over: AtomicBool,
    /// A cancel that the graph routes.
    pub(crate) divert: AtomicBool,
    /// The tasks are to be dropped, though the run goes on.
    pub(crate) abort: AtomicBool,
    pub(crate) raised: Notify,
    /// On the wall clock, which runs on while a machine is suspended.
    leased_until: AtomicI64,
}

impl Alerts {
    #[inline]
    pub(crate) fn stops_the_run(&self) -> bool {
        [&self.lost, &self.cancel, &self.drain, &self.hand_over].into_iter().any(|flag| flag.load(Ordering::Relaxed))
    }

    pub(crate) fn is_leased(&self) -> bool {
        Timestamp::now().as_millis() < self.leased_until.load(Ordering::Relaxed)
    }

    pub(crate) fn lease_left(&self) -> Duration {
        Timestamp::from_millis(self.leased_until.load(Ordering::Relaxed)).since(Timestamp::now())
    }

    /// `until` counts from when the request was sent, so it is never later than the store's own expiry.
    pub(crate) fn extend_lease(&self, until: Timestamp) {
        if self.leased_until.load(Ordering::Relaxed) < until.as_millis() {
            self.leased_until.fetch_max(until.as_millis(), Ordering::Relaxed);
        }
    }

    pub(crate) fn raise(&self, flag: impl FnOnce(&Self) -> &AtomicBool) {
        flag(self).store(true, Ordering::SeqCst);
        self.raised.notify_one();
    }
}
