//! Where threads and [`Rows`] are kept. The [`Checkpointer`] trait and its types are for those who write a new store.

mod alerts;
mod checkpointer;
mod cipher;
pub(crate) mod heartbeat;
mod memory;
mod query;
mod rows;
mod sealed;
mod space;
mod table;
pub(crate) mod topics;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use crate::ctx::Commit;
pub(crate) use alerts::Alerts;
use backon::{BackoffBuilder, ExponentialBuilder};
pub use checkpointer::{
    Append, Checkpointer, Entry, Fence, Head, Letter, Loaded, Posted, Renewal, Rewrite, StoreError, Then,
};
pub(crate) use cipher::Cipher;
#[cfg(feature = "encryption")]
pub use cipher::Keyring;
use futures_util::future::BoxFuture;
pub use memory::Memory;
pub use query::{Query, ThreadInfo};
pub use rows::{ROW_KEY_BYTES, Rows, Scan, to_value};
pub use table::{RowWrite, Table};
use tokio::sync::watch;

use self::heartbeat::Heartbeat;
use crate::error::error;
use crate::log::{Mail, Page};
use crate::stored::Cache;
use crate::{Error, Status};

/// How long a store may be out of reach before a call gives up.
const PATIENCE: Duration = Duration::from_secs(30);

/// A checkpointer, with the heartbeat that keeps this process's leases alive. Clones share both.
///
/// Any [`Checkpointer`] converts into it.
#[derive(Clone)]
pub struct Storage {
    heartbeat: Arc<Heartbeat>,
    pub(crate) cipher: Cipher,
    pub(crate) cache: Option<Arc<Cache>>,
    /// Tells this process's workers that something has become due.
    work: Arc<watch::Sender<()>>,
}

impl<C: Checkpointer> From<C> for Storage {
    fn from(checkpointer: C) -> Self {
        let heartbeat = Heartbeat::start(Arc::new(checkpointer), Duration::from_secs(15));
        Self { heartbeat, cipher: Cipher::default(), cache: None, work: Arc::default() }
    }
}

impl Storage {
    /// Sets how long after its owner's death a thread can be recovered: 15 seconds by default, and from 10
    /// milliseconds to a day. A live owner renews its lease however long a node takes.
    #[must_use]
    pub fn with_lease(self, lease: Duration) -> Self {
        let lease = lease.clamp(Duration::from_millis(10), Duration::from_hours(24));
        Self { heartbeat: Heartbeat::start(self.heartbeat.checkpointer.clone(), lease), ..self }
    }

    /// Encrypts every record, message and row that is written from now on. What is there in the clear can still be read.
    ///
    /// Ids, keys, the names of graphs, signals and topics, statuses, times and metadata stay in the clear.
    #[cfg(feature = "encryption")]
    #[must_use]
    pub fn with_encryption(self, keys: Keyring) -> Self {
        // What these keys open must not reach a handle that lacks them.
        let cache = self.cache.map(|cache| cache.emptied().into());
        Self { cipher: Cipher(Some(Arc::new(keys))), cache, ..self }
    }

    /// Lists a page of threads, of any graph, in the order of their ids or [newest first](Query::newest_first).
    pub async fn threads(&self, query: &Query) -> Result<Vec<ThreadInfo>, Error> {
        query.check()?;
        self.call(|store| store.list(query)).await
    }

    /// Counts the threads that match, whatever the query's limit. A status that none has is left out.
    pub async fn count(&self, query: &Query) -> Result<BTreeMap<Status, u64>, Error> {
        query.check()?;
        self.call(|store| store.count(query)).await
    }

    /// Closes the connections. On SQLite this folds the write-ahead log into the database file.
    pub async fn close(&self) {
        self.heartbeat.checkpointer.close().await;
    }

    /// The store itself.
    pub fn checkpointer(&self) -> &dyn Checkpointer {
        &*self.heartbeat.checkpointer
    }

    pub(crate) fn heartbeat(&self) -> &Arc<Heartbeat> {
        &self.heartbeat
    }

    pub(crate) fn wake_workers(&self) {
        self.work.send_replace(());
    }

    pub(crate) fn watch_for_work(&self) -> watch::Receiver<()> {
        self.work.subscribe()
    }

    pub(crate) fn post<'a>(
        &'a self,
        thread: &'a str,
        key: Option<&'a str>,
        mail: &'a Mail,
    ) -> BoxFuture<'a, Result<Posted, Error>> {
        Box::pin(async move {
            let body = Page::holding(mail).seal(thread, &self.cipher)?.body;
            let posted = self.call(|store| store.post(thread, key, &body)).await?;
            self.heartbeat.poke(thread);
            self.wake_workers();
            Ok(posted)
        })
    }

    /// A thread's inbox, each message with its id.
    pub(crate) async fn letters(&self, thread: &str) -> Result<Vec<(i64, Page)>, Error> {
        let open = |Letter { id, body }| Ok((id, Page::open_message(body, thread, &self.cipher)?));
        self.call(|store| store.inbox(thread)).await?.into_iter().map(open).collect()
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
                Err(transient @ StoreError::Transient(_)) => transient,
                Err(error) => return Err(error.into()),
            };
            // Boxed, so that the usual call's future stays small.
            let (since, delays) = &mut **patience.get_or_insert_with(|| {
                let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(5)).with_jitter();
                let delays = delays.with_max_delay(Duration::from_millis(500)).without_max_times().build();
                Box::new((tokio::time::Instant::now(), delays))
            });
            match delays.next().filter(|_| since.elapsed() < PATIENCE) {
                Some(delay) => Box::pin(tokio::time::sleep(delay)).await,
                None => return Err(cause.into()),
            }
        }
    }
}

impl std::fmt::Debug for Storage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Storage").field("lease", &self.heartbeat.lease).finish_non_exhaustive()
    }
}

/// Every lost race is someone else's win, so only a great crowd on one key or thread can use these up.
pub(crate) const RACES: usize = 1_000;

pub(crate) fn busy() -> Error {
    error!(Busy, "it is busy: someone else is running it")
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Refused => busy(),
            StoreError::Transient(cause) => error!(Storage, "storage is out of reach").caused_by(cause),
            StoreError::Fatal(cause) => error!(Storage, "storage failed").caused_by(cause),
        }
    }
}
