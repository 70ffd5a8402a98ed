//! Single statements, on a connection that is kept at hand or else through the pool.

use futures_util::TryFutureExt;
use sqlx::pool::PoolConnection;
use sqlx::query::QueryAs;
use sqlx::{Executor, FromRow, IntoArguments, Pool};
use throughline_core::storage::StoreError;
use tokio::sync::{Mutex, MutexGuard};

use super::connection::{Session, Slot};
use super::dialect::{Dialect, bounded, classify};

/// The right to the connection at hand.
type Claim<'a> = MutexGuard<'a, ()>;

pub(super) struct Reader<DB: Dialect> {
    pool: Pool<DB>,
    uncached: bool,
    /// The pool tests each connection that comes back, which costs as much as a load.
    at_hand: Slot<DB>,
    /// Nobody waits for this lock.
    in_use: Mutex<()>,
}

impl<DB: Dialect> Reader<DB> {
    pub(super) fn new(pool: Pool<DB>, uncached: bool) -> Self {
        Self { pool, uncached, at_hand: Slot::new(None), in_use: Mutex::default() }
    }

    /// Claims the connection at hand, unless it is in use.
    pub(super) fn claim(&self) -> Option<Claim<'_>> {
        self.in_use.try_lock().ok()
    }

    pub(super) async fn close(&self) {
        self.at_hand.close().await;
    }
}

impl<DB: Dialect> Reader<DB>
where
    for<'c> &'c mut DB::Connection: Executor<'c, Database = DB>,
    DB::Arguments: IntoArguments<DB>,
{
    pub(super) async fn fetch<R>(&self, statement: QueryAs<'_, DB, R, DB::Arguments>) -> Result<Vec<R>, StoreError>
    where
        R: for<'r> FromRow<'r, DB::Row> + Send + Unpin,
    {
        self.fetch_on(self.claim(), statement).await
    }

    pub(super) async fn fetch_on<R>(
        &self,
        claim: Option<Claim<'_>>,
        statement: QueryAs<'_, DB, R, DB::Arguments>,
    ) -> Result<Vec<R>, StoreError>
    where
        R: for<'r> FromRow<'r, DB::Row> + Send + Unpin,
    {
        if claim.is_none() {
            let mut pooled = self.pool.acquire().await.map_err(classify::<DB>)?;
            return self.run(&mut pooled, statement).await.inspect_err(|_| pooled.close_on_drop());
        }
        let own = self.at_hand.take_or(|| self.pool.acquire().map_ok(PoolConnection::detach));
        let mut own = own.await.map_err(classify::<DB>)?;
        self.run(&mut own, statement).await.inspect(|_| self.at_hand.put_back(own))
    }

    async fn run<R>(
        &self,
        connection: &mut DB::Connection,
        statement: QueryAs<'_, DB, R, DB::Arguments>,
    ) -> Result<Vec<R>, StoreError>
    where
        R: for<'r> FromRow<'r, DB::Row> + Send + Unpin,
    {
        let fetch = async {
            let mut session = Session::<DB>::on(connection, self.uncached).await?;
            let rows = statement.fetch_all(session.connection()).await?;
            session.end().await.map(|()| rows)
        };
        bounded(fetch).await.map_err(classify::<DB>)
    }
}
