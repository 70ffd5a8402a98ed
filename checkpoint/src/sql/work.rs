//! What waits its turn for the connection that writes.

use std::time::Duration;

use throughline_core::storage::{Append, RowWrite, StoreError};
use tokio::sync::MutexGuard;

use super::SqlStore;
use super::dialect::{Dialect, Locks};
use super::statements::Tables;

pub(super) enum Work {
    Append(Append),
    Rows(RowWrites),
}

/// One call of `Table::write`.
pub struct RowWrites {
    #[cfg_attr(not(feature = "sqlite"), expect(dead_code))]
    pub(crate) space: String,
    pub(crate) writes: Vec<(String, RowWrite)>,
}

/// Work of one kind, of which a batch is one statement.
pub(super) trait Batched: Sized + Sync {
    fn write<DB: Dialect>(
        connection: &mut DB::Connection,
        tables: &Tables,
        batch: &[Self],
    ) -> impl Future<Output = sqlx::Result<Vec<bool>>> + Send;
}

impl Batched for Append {
    async fn write<DB: Dialect>(
        connection: &mut DB::Connection,
        tables: &Tables,
        batch: &[Self],
    ) -> sqlx::Result<Vec<bool>> {
        DB::write(connection, tables, batch, Locks::GiveWay).await
    }
}

impl Batched for RowWrites {
    async fn write<DB: Dialect>(
        connection: &mut DB::Connection,
        _: &Tables,
        batch: &[Self],
    ) -> sqlx::Result<Vec<bool>> {
        DB::write_rows(connection, batch).await
    }
}

impl<DB: Dialect> SqlStore<DB> {
    /// Where a database has one lock for all writers, this store's transactions wait here, and not by sleeping on that.
    ///
    /// It only saves time, so nobody waits long for a holder that is not being polled.
    pub(super) async fn turn(&self) -> Option<MutexGuard<'_, ()>> {
        if DB::QUEUED_ROWS == 0 {
            return None;
        }
        tokio::time::timeout(Duration::from_secs(1), self.turns.lock()).await.ok()
    }

    /// Returns once the work has been committed, perhaps with that of others, or has failed.
    pub(super) async fn enqueue(&self, work: Work) -> Result<(), StoreError> {
        let bytes = match &work {
            Work::Append(append) => append.body.len(),
            Work::Rows(rows) => rows.writes.iter().filter_map(|(_, write)| write.outcome()).map(<[u8]>::len).sum(),
        };
        let commit = |batch: Vec<Work>| {
            let writer = self.writer.clone();
            async move {
                let kinds: Vec<_> = batch.iter().map(|work| usize::from(matches!(work, Work::Rows(_)))).collect();
                let (mut appends, mut rows) = (Vec::new(), Vec::new());
                batch.into_iter().for_each(|work| match work {
                    Work::Append(append) => appends.push(append),
                    Work::Rows(writes) => rows.push(writes),
                });
                let mut outcomes = [writer.commit(&appends).await, writer.commit(&rows).await].map(Vec::into_iter);
                kinds.into_iter().filter_map(|kind| outcomes[kind].next()).collect()
            }
        };
        self.group.submit(work, bytes, commit).await
    }
}
