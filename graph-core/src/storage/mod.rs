//! Where threads are kept. The [`Checkpointer`] trait and its types are for those who write a new store.

mod checkpointer;
pub(crate) mod heartbeat;
mod memory;

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
pub use checkpointer::{
    Append, Checkpointer, Entry, Fence, Head, Letter, Loaded, Posted, Query, Renewal, StoreError, Then, ThreadInfo,
};
pub use memory::Memory;

use self::heartbeat::Heartbeat;
use crate::Error;
use crate::error::error;

/// How long a store may be out of reach before a call gives up.
const PATIENCE: Duration = Duration::from_secs(10);

/// A checkpointer, with the heartbeat that keeps this process's leases alive. Clones share both.
///
/// Any [`Checkpointer`] converts into it.
#[derive(Clone)]
pub struct Storage(Arc<Heartbeat>);

impl<C: Checkpointer> From<C> for Storage {
    fn from(checkpointer: C) -> Self {
        Self(Heartbeat::start(Arc::new(checkpointer), Duration::from_secs(15)))
    }
}

impl Storage {
    /// Sets how long after its owner's death a thread can be recovered: 15 seconds by default, and from 10
    /// milliseconds to a day. A live owner renews its lease however long a node takes.
    #[must_use]
    pub fn with_lease(self, lease: Duration) -> Self {
        let lease = lease.clamp(Duration::from_millis(10), Duration::from_hours(24));
        Self(Heartbeat::start(self.0.checkpointer.clone(), lease))
    }

    /// Lists a page of threads, of any graph, in the order of their ids.
    pub async fn threads(&self, query: &Query) -> Result<Vec<ThreadInfo>, Error> {
        [&query.graph, &query.after].into_iter().flatten().try_for_each(|name| check_name("a filter", name))?;
        self.call(|store| store.list(query)).await
    }

    /// Closes the connections. On SQLite this folds the write-ahead log into the database file.
    pub async fn close(&self) {
        self.0.checkpointer.close().await;
    }

    /// The store itself.
    pub fn checkpointer(&self) -> &dyn Checkpointer {
        &*self.0.checkpointer
    }

    pub(crate) fn heartbeat(&self) -> &Arc<Heartbeat> {
        &self.0
    }

    /// Calls the store, again after a transient failure. Every call is safe to repeat.
    pub(crate) async fn call<'a, T, F>(&'a self, call: impl Fn(&'a dyn Checkpointer) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let mut patience = None;
        loop {
            let cause = match call(self.checkpointer()).await {
                Ok(value) => return Ok(value),
                Err(StoreError::Refused) => return Err(busy()),
                Err(StoreError::Fatal(cause)) => return Err(error!(Storage, "storage failed").caused_by(cause)),
                Err(StoreError::Transient(cause)) => cause,
            };
            let (since, delays) = patience.get_or_insert_with(|| {
                let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(5)).with_jitter();
                (tokio::time::Instant::now(), delays.with_max_delay(PATIENCE / 10).without_max_times().build())
            });
            match delays.next().filter(|_| since.elapsed() < PATIENCE) {
                Some(delay) => tokio::time::sleep(delay).await,
                None => return Err(error!(Storage, "storage is out of reach").caused_by(cause)),
            }
        }
    }
}

impl std::fmt::Debug for Storage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Storage").field("lease", &self.0.lease).finish_non_exhaustive()
    }
}

pub(crate) fn busy() -> Error {
    error!(Busy, "it is busy: someone else is running it")
}

/// Thread ids, graph names and keys go into text columns and indexes.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), Error> {
    const LIMIT: usize = 512;
    if name.is_empty() || name.len() > LIMIT || name.contains('\0') {
        return Err(error!(InvalidInput, "{what} must have 1 to {LIMIT} bytes and no NUL"));
    }
    Ok(())
}
