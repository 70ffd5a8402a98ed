//! Renews this process's leases from a thread of its own, so that a busy or blocked runtime cannot lose them.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};

use super::{Alerts, Checkpointer, Fence, Renewal};
use crate::{Name, Timestamp};

static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().expect("the heartbeat runtime starts");
    let handle = runtime.handle().clone();
    let thread = std::thread::Builder::new().name("throughline-heartbeat".into());
    thread.spawn(move || runtime.block_on(std::future::pending::<()>())).expect("the heartbeat thread starts");
    handle
});

type Holder = (Fence, Arc<Alerts>);

pub(crate) struct Heartbeat {
    pub(super) checkpointer: Arc<dyn Checkpointer>,
    pub(crate) lease: Duration,
    /// An owner that has been replaced may not know it yet, so a thread can have several.
    held: Mutex<HashMap<Name, Vec<Holder>>>,
}

/// Renewal goes on until this is dropped.
pub(crate) struct Lease(Arc<Heartbeat>, Name, Fence);

impl Lease {
    /// Ends the lease now, if the store can still be told, so that nobody need wait for it to run out.
    pub(crate) fn give_up(self) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let (checkpointer, lease) = (self.0.checkpointer.clone(), [(self.1.clone(), self.2)]);
            drop(self);
            let expire = async move {
                tokio::time::timeout(Duration::from_secs(1), checkpointer.renew(&lease, Duration::ZERO)).await
            };
            _ = RUNTIME.spawn(expire).await;
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut held = self.0.held.lock();
        let others = held.get_mut(&self.1).map(|holders| {
            holders.retain(|(fence, _)| *fence != self.2);
            holders.len()
        });
        if others == Some(0) {
            held.remove(&self.1);
        }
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
        self.held.lock().entry(thread.clone()).or_default().push((fence, alerts));
        Lease(self.clone(), thread, fence)
    }

    /// Returns once this process holds the thread and could not renew its lease in time.
    pub(crate) async fn lapse_of(&self, thread: &str) {
        let has_lapsed = |holders: &Vec<Holder>| holders.iter().all(|(_, alerts)| !alerts.is_leased());
        while !self.held.lock().get(thread).is_some_and(has_lapsed) {
            tokio::time::sleep(self.lease / 4).await;
        }
    }

    /// Tells an owner in this process that it has mail, sooner than the next beat would.
    pub(crate) fn poke(&self, thread: &str) {
        self.held.lock().get(thread).into_iter().flatten().for_each(|(_, alerts)| alerts.raise(|alerts| &alerts.mail));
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
        let (mut leases, mut owners) = (Vec::new(), Vec::new());
        for (thread, holders) in &*self.held.lock() {
            leases.extend(holders.iter().map(|(fence, _)| (thread.clone(), *fence)));
            owners.extend(holders.iter().map(|(_, alerts)| alerts.clone()));
        }
        if leases.is_empty() {
            return;
        }
        let until = Timestamp::now().after(self.lease);
        let renewals = match self.checkpointer.renew(&leases, self.lease).await {
            Ok(renewals) => renewals,
            Err(error) => return tracing::warn!(%error, "could not renew leases"),
        };
        for (alerts, renewal) in owners.iter().zip(renewals) {
            match renewal {
                Renewal::Lost => alerts.raise(|alerts| &alerts.lost),
                Renewal::Contended => {}
                Renewal::Held { has_mail } => {
                    alerts.extend_lease(until);
                    has_mail.then(|| alerts.raise(|alerts| &alerts.mail));
                }
            }
        }
    }
}
