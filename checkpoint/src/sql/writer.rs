//! The two connections that a store keeps for itself, and what it does on them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use sqlx::Pool;
use throughline_core::Name;
use throughline_core::storage::{Fence, Renewal, StoreError};

use super::connection::{Session, Slot};
use super::dialect::{Dialect, bounded, classify, is_transient};
use super::statements::Tables;
use super::work::Batched;

/// Postgres keeps a plan until it next analyses the table, and one that was made for a few threads reads them all. So
/// that a burst of new threads does not take quadratic time, statements are planned afresh after this many writes.
const REPLAN_AFTER: usize = 8_192;

pub(super) struct Writer<DB: Dialect> {
    pub(super) pool: Pool<DB>,
    pub(super) tables: Tables,
    /// Statements are not cached, as a pooler that cannot carry them over asks. sqlx prepares and runs one in two
    /// exchanges, and only a transaction keeps both on one server connection.
    pub(super) uncached: bool,
    appends: Slot<DB>,
    renewals: Slot<DB>,
    writes: AtomicUsize,
}

impl<DB: Dialect> Writer<DB> {
    pub(super) fn new(pool: Pool<DB>, tables: Tables, connection: DB::Connection, uncached: bool) -> Self {
        Self {
            pool,
            tables,
            uncached,
            appends: Slot::new(Some(connection)),
            renewals: Slot::new(None),
            writes: AtomicUsize::new(0),
        }
    }

    /// Commits a batch. If it fails as a whole, its halves are tried, so that one thread's trouble stays its own.
    pub(super) async fn commit(&self, batch: &[impl Batched]) -> Vec<Result<(), StoreError>> {
        if batch.is_empty() {
            return Vec::new();
        }
        match self.write(batch).await {
            Ok(applied) => {
                applied.into_iter().map(|applied| applied.then_some(()).ok_or(StoreError::Refused)).collect()
            }
            Err(error) if batch.len() == 1 => vec![Err(classify::<DB>(error))],
            Err(error) if !is_one_threads::<DB>(&error) => {
                batch.iter().map(|_| Err(StoreError::Transient(error.to_string().into()))).collect()
            }
            Err(_) => {
                let (first, second) = batch.split_at(batch.len() / 2);
                let mut outcomes = Box::pin(self.commit(first)).await;
                outcomes.extend(Box::pin(self.commit(second)).await);
                outcomes
            }
        }
    }

    async fn write<T: Batched>(&self, batch: &[T]) -> sqlx::Result<Vec<bool>> {
        let mut connection = self.appends.take_or(|| DB::writer(&self.pool)).await?;
        let written = async {
            if self.writes.fetch_add(batch.len(), Ordering::Relaxed) % REPLAN_AFTER + batch.len() >= REPLAN_AFTER {
                Box::pin(DB::forget_plans(&mut connection)).await?;
            }
            let mut session = Session::<DB>::on(&mut connection, self.uncached).await?;
            let applied = T::write::<DB>(session.connection(), &self.tables, batch).await?;
            session.end().await.map(|()| applied)
        };
        let written = bounded(written).await;
        // A failed transaction is rolled back only at its connection's next use, or when that is dropped.
        if written.as_ref().err().is_none_or(|error| !self.uncached && is_one_threads::<DB>(error)) {
            self.appends.put_back(connection);
        }
        written
    }

    pub(super) async fn renew(&self, leases: &[(Name, Fence)], lease: Duration) -> sqlx::Result<Vec<Renewal>> {
        let mut connection = self.renewals.take_or(|| DB::renewer(&self.pool)).await?;
        let mut session = Session::<DB>::on(&mut connection, self.uncached).await?;
        let held = DB::renew(session.connection(), &self.tables, leases, lease.as_millis() as i64).await?;
        session.end().await?;
        self.renewals.put_back(connection);
        let mail: HashMap<_, _> = held.into_iter().collect();
        let renewal = |fence: &Fence| match mail.get(&fence.0) {
            Some(Some(mail)) => Renewal::Held { has_mail: *mail > 0 },
            Some(None) => Renewal::Contended,
            None => Renewal::Lost,
        };
        Ok(leases.iter().map(|(_, fence)| renewal(fence)).collect())
    }

    pub(super) async fn close(&self) {
        self.renewals.close().await;
        self.appends.close().await;
    }
}

/// Whether the error may be down to one append of a batch, and leaves the connection sound.
fn is_one_threads<DB: Dialect>(error: &sqlx::Error) -> bool {
    !is_transient::<DB>(error) || error.as_database_error().is_some_and(DB::gave_way)
}
