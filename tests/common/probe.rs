//! A checkpointer that stands between the engine and a real one, to count calls and to inject faults.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures_util::FutureExt;
use throughline::prelude::*;
use throughline::storage::{
    Append, Checkpointer, Fence, Head, Letter, Loaded, Posted, Renewal, Rewrite, RowWrite, StoreError, Table, Then,
};
use throughline::{Name, ThreadInfo};

/// Calls count from 0. Heartbeats are not counted, since they come at any time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    None,
    /// The process dies rather than make an append past this many.
    DiesAfterAppends(usize),
    /// The process dies just before this call, or just after it has taken effect.
    Dies {
        call: usize,
        applied: bool,
    },
    /// This call fails once: before it has taken effect, or after, so that its reply is lost.
    Stumbles {
        call: usize,
        applied: bool,
    },
    /// Every other call loses its reply.
    LosesReplies,
    /// Every call takes longer than a step that does nothing.
    Lags,
}

#[derive(Clone)]
pub(crate) struct Probe {
    inner: Storage,
    fault: Fault,
    counts: Arc<Counts>,
}

#[derive(Default)]
pub(crate) struct Counts {
    calls: AtomicUsize,
    appends: AtomicUsize,
    bytes: AtomicUsize,
    rows_read: AtomicUsize,
    entries_read: AtomicUsize,
}

impl Probe {
    pub(crate) fn new(inner: impl Into<Storage>, fault: Fault) -> Self {
        Self { inner: inner.into(), fault, counts: Arc::default() }
    }

    pub(crate) fn calls(&self) -> usize {
        self.counts.calls.load(SeqCst)
    }

    pub(crate) fn entries_read(&self) -> usize {
        self.counts.entries_read.load(SeqCst)
    }

    fn tally(&self, loaded: Option<Loaded>) -> Option<Loaded> {
        loaded.inspect(|loaded| _ = self.counts.entries_read.fetch_add(loaded.entries.len(), SeqCst))
    }

    pub(crate) fn appends(&self) -> usize {
        self.counts.appends.load(SeqCst)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.counts.bytes.load(SeqCst)
    }

    pub(crate) fn rows_read(&self) -> usize {
        self.counts.rows_read.load(SeqCst)
    }

    /// The leases of a process that is to die have always just expired, so that no test waits for one.
    fn lease(&self, asked: Duration) -> Duration {
        if matches!(self.fault, Fault::DiesAfterAppends(_) | Fault::Dies { .. }) { Duration::ZERO } else { asked }
    }

    async fn pass<T>(&self, work: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
        let number = self.counts.calls.fetch_add(1, SeqCst);
        let (died, lost) = (StoreError::Fatal("the process died".into()), StoreError::Transient("lost".into()));
        let (error, applied) = match self.fault {
            Fault::DiesAfterAppends(lifetime) if self.appends() > lifetime => (died, false),
            Fault::Dies { call, applied } if number >= call => (died, applied && number == call),
            Fault::Stumbles { call, applied } if number == call => (lost, applied),
            Fault::LosesReplies if number.is_multiple_of(2) => (lost, true),
            Fault::Lags => return tokio::time::sleep(Duration::from_millis(1)).then(|()| work).await,
            _ => return work.await,
        };
        if applied {
            work.await?;
        }
        Err(error)
    }
}

#[async_trait::async_trait]
impl Checkpointer for Probe {
    async fn append(&self, append: &Append) -> Result<(), StoreError> {
        self.counts.appends.fetch_add(1, SeqCst);
        self.counts.bytes.fetch_add(append.body.len(), SeqCst);
        let mut append = append.clone();
        if let Then::Hold(lease) = &mut append.then {
            *lease = self.lease(*lease);
        }
        self.pass(self.inner.checkpointer().append(&append)).await
    }

    async fn renew(&self, leases: &[(Name, Fence)], lease: Duration) -> Result<Vec<Renewal>, StoreError> {
        self.inner.checkpointer().renew(leases, self.lease(lease)).await
    }

    async fn load(&self, thread: &str, until: Option<u64>) -> Result<Option<Loaded>, StoreError> {
        self.pass(self.inner.checkpointer().load(thread, until)).await.map(|loaded| self.tally(loaded))
    }

    async fn load_after(&self, thread: &str, seen: Head, until: u64) -> Result<Option<Loaded>, StoreError> {
        self.pass(self.inner.checkpointer().load_after(thread, seen, until)).await.map(|loaded| self.tally(loaded))
    }

    async fn post(&self, thread: &str, key: Option<&str>, body: &[u8]) -> Result<Posted, StoreError> {
        self.pass(self.inner.checkpointer().post(thread, key, body)).await
    }

    async fn inbox(&self, thread: &str) -> Result<Vec<Letter>, StoreError> {
        self.pass(self.inner.checkpointer().inbox(thread)).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<ThreadInfo>, StoreError> {
        self.pass(self.inner.checkpointer().list(query)).await
    }

    async fn count(&self, query: &Query) -> Result<BTreeMap<Status, u64>, StoreError> {
        self.pass(self.inner.checkpointer().count(query)).await
    }

    async fn rewrite(&self, thread: &str, rewrite: &Rewrite) -> Result<(), StoreError> {
        self.pass(self.inner.checkpointer().rewrite(thread, rewrite)).await
    }

    async fn delete(&self, thread: &str, if_idle_at: Option<Head>) -> Result<bool, StoreError> {
        self.pass(self.inner.checkpointer().delete(thread, if_idle_at)).await
    }
}

#[async_trait::async_trait]
impl Table for Probe {
    async fn get(&self, space: &str, keys: &[&str]) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        self.counts.rows_read.fetch_add(keys.len(), SeqCst);
        self.pass(self.inner.checkpointer().get(space, keys)).await
    }

    async fn scan(
        &self,
        space: &str,
        from: &str,
        until: Option<&str>,
        limit: u32,
    ) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let rows = self.pass(self.inner.checkpointer().scan(space, from, until, limit)).await?;
        self.counts.rows_read.fetch_add(rows.len(), SeqCst);
        Ok(rows)
    }

    async fn write(&self, space: &str, writes: &[(String, RowWrite)]) -> Result<(), StoreError> {
        self.pass(self.inner.checkpointer().write(space, writes)).await
    }

    async fn next_space(&self, after: &str) -> Result<Option<String>, StoreError> {
        self.pass(self.inner.checkpointer().next_space(after)).await
    }
}
