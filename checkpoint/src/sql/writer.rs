//! The two connections that a store keeps for itself, and what it does on them.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::{Connection, Pool};
use throughline_core::Name;
use throughline_core::storage::{Append, Fence, Renewal, StoreError};

use super::dialect::{Dialect, classify};
use super::group::Outcomes;
use super::statements::Tables;

pub(super) struct Writer<DB: Dialect> {
    pub(super) pool: Pool<DB>,
    pub(super) tables: Tables,
    /// A connection is out of its slot while in use, so one that fails or is abandoned mid-statement is not used again.
    appends: Mutex<Option<DB::Connection>>,
    renewals: Mutex<Option<DB::Connection>>,
}

impl<DB: Dialect> Writer<DB> {
    pub(super) fn new(pool: Pool<DB>, tables: Tables, connection: DB::Connection) -> Self {
        Self { pool, tables, appends: Mutex::new(Some(connection)), renewals: Mutex::new(None) }
    }

    /// Commits a batch. If it fails as a whole, its halves are tried, so that one thread's trouble stays its own.
    pub(super) async fn commit(&self, batch: &[Append]) -> Outcomes {
        match self.write(batch).await {
            Ok(applied) => {
                applied.into_iter().map(|applied| applied.then_some(()).ok_or(StoreError::Refused)).collect()
            }
            Err(error) if batch.len() == 1 => vec![Err(error)],
            Err(StoreError::Transient(cause)) => {
                batch.iter().map(|_| Err(StoreError::Transient(cause.to_string().into()))).collect()
            }
            Err(_) => {
                let (first, second) = batch.split_at(batch.len() / 2);
                let mut outcomes = Box::pin(self.commit(first)).await;
                outcomes.extend(Box::pin(self.commit(second)).await);
                outcomes
            }
        }
    }

    async fn write(&self, batch: &[Append]) -> Result<Vec<bool>, StoreError> {
        let idle = self.appends.lock().take();
        let mut connection = match idle {
            Some(connection) => connection,
            None => DB::writer(&self.pool).await.map_err(classify::<DB>)?,
        };
        let written = DB::write(&mut connection, &self.tables, batch).await.map_err(classify::<DB>);
        if !matches!(written, Err(StoreError::Transient(_))) {
            *self.appends.lock() = Some(connection);
        }
        written
    }

    pub(super) async fn renew(&self, leases: &[(Name, Fence)], lease: Duration) -> sqlx::Result<Vec<Renewal>> {
        let idle = self.renewals.lock().take();
        let mut connection = match idle {
            Some(connection) => connection,
            None => DB::renewer(&self.pool).await?,
        };
        let held = DB::renew(&mut connection, &self.tables, leases, lease.as_millis() as i64).await?;
        *self.renewals.lock() = Some(connection);
        let mail: HashMap<_, _> = held.into_iter().collect();
        let renewal =
            |fence: &Fence| mail.get(&fence.0).map_or(Renewal::Lost, |&mail| Renewal::Held { has_mail: mail > 0 });
        Ok(leases.iter().map(|(_, fence)| renewal(fence)).collect())
    }

    pub(super) async fn close(&self) {
        let connections = [self.renewals.lock().take(), self.appends.lock().take()];
        for connection in connections.into_iter().flatten() {
            // All that was acknowledged is on disk already.
            _ = connection.close().await;
        }
    }
}
