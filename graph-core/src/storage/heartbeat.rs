//! Renews this process's leases from a thread of its own, so that a busy or blocked runtime cannot lose them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio::sync::Notify;

use super::{Checkpointer, Fence, Renewal};
use crate::Name;

static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().expect("the heartbeat runtime starts");
    let handle = runtime.handle().clone();
    let thread = std::thread::Builder::new().name("throughline-heartbeat".into());
    thread.spawn(move || runtime.block_on(std::future::pending::<()>())).expect("the heartbeat thread starts");
    handle
});

pub(crate) struct Heartbeat {
    pub(super) checkpointer: Arc<dyn Checkpointer>,
    pub(crate) lease: Duration,
    held: Mutex<HashMap<Fence, (Name, Arc<Alerts>)>>,
}

/// What the outside has to say to a running owner.
#[derive(Default)]
pub(crate) struct Alerts {
    pub(crate) lost: AtomicBool,
    pub(crate) mail: AtomicBool,
    pub(crate) cancel: AtomicBool,
    pub(crate) drain: AtomicBool,
    pub(crate) raised: Notify,
}

impl Alerts {
    #[inline]
    pub(crate) fn stops_the_run(&self) -> bool {
        [&self.lost, &self.cancel, &self.drain].into_iter().any(|flag| flag.load(Ordering::Relaxed))
    }

    pub(crate) fn raise(&self, flag: impl FnOnce(&Self) -> &AtomicBool) {
        flag(self).store(true, Ordering::SeqCst);
        self.raised.notify_one();
    }
}

/// Renewal goes on until this is dropped.
pub(crate) struct Lease(Arc<Heartbeat>, Fence);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.held.lock().remove(&self.1);
    }
}

impl Heartbeat {
    pub(super) fn start(checkpointer: Arc<dyn Checkpointer>, lease: Duration) -> Arc<Self> {
        let heartbeat = Arc::new(Self { checkpointer, lease, held: Mutex::default() });
        // A beat also fetches word of a cancel, so it comes every second even under a long lease.
        RUNTIME.spawn(Self::run(Arc::downgrade(&heartbeat), (lease / 4).min(Duration::from_secs(1))));
        heartbeat
    }

    pub(crate) fn keep(self: &Arc<Self>, thread: Name, fence: Fence, alerts: Arc<Alerts>) -> Lease {
        self.held.lock().insert(fence, (thread, alerts));
        Lease(self.clone(), fence)
    }

    /// The alerts of an owner in this process.
    pub(crate) fn local(&self, fence: Fence) -> Option<Arc<Alerts>> {
        self.held.lock().get(&fence).map(|(_, alerts)| alerts.clone())
    }

    async fn run(this: Weak<Self>, period: Duration) {
        loop {
            tokio::time::sleep(period).await;
            let Some(this) = this.upgrade() else { return };
            // A connection that hangs must not end all later beats.
            _ = tokio::time::timeout(this.lease.max(Duration::from_secs(5)), this.beat()).await;
        }
    }

    async fn beat(&self) {
        let leases: Vec<_> = self.held.lock().iter().map(|(fence, (thread, _))| (thread.clone(), *fence)).collect();
        if leases.is_empty() {
            return;
        }
        let renewals = match self.checkpointer.renew(&leases, self.lease).await {
            Ok(renewals) => renewals,
            Err(error) => return tracing::warn!(%error, "could not renew leases"),
        };
        for ((_, fence), renewal) in leases.iter().zip(renewals) {
            match (self.local(*fence), renewal) {
                (Some(alerts), Renewal::Lost) => alerts.raise(|alerts| &alerts.lost),
                (Some(alerts), Renewal::Held { has_mail: true }) => alerts.raise(|alerts| &alerts.mail),
                _ => {}
            }
        }
    }
}
