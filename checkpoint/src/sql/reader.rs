//! Single statements, on a connection that is kept at hand or else through the pool.

use sqlx::query::QueryAs;
use sqlx::{Connection, Executor, FromRow, IntoArguments, Pool};
use throughline_core::storage::StoreError;
use tokio::sync::{Mutex, MutexGuard};

use super::dialect::{Dialect, bounded, classify};
use super::writer::Session;

type Slot<'a, DB> = MutexGuard<'a, Option<<DB as sqlx::Database>::Connection>>;

pub(super) struct Reader<DB: Dialect> {
    pool: Pool<DB>,
    uncached: bool,
    /// The pool tests each connection that comes back, which costs as much as a load. Nobody waits for this lock, and
    /// the connection is out of its slot while in use, so one that fails or is abandoned is not used again.
    at_hand: Mutex<Option<DB::Connection>>,
}

impl<DB: Dialect> Reader<DB> {
    pub(super) fn new(pool: Pool<DB>, uncached: bool) -> Self {
        Self { pool, uncached, at_hand: Mutex::default() }
    }

    /// The connection at hand, unless it is in use.
    pub(super) fn slot(&self) -> Option<Slot<'_, DB>> {
        self.at_hand.try_lock().ok()
    }

    pub(super) async fn close(&self) {
        if let Some(connection) = self.slot().and_then(|mut slot| slot.take()) {
            _ = connection.close().await;
        }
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
        self.fetch_on(self.slot(), statement).await
    }

    pub(super) async fn fetch_on<R>(
        &self,
        mut slot: Option<Slot<'_, DB>>,
        statement: QueryAs<'_, DB, R, DB::Arguments>,
    ) -> Result<Vec<R>, StoreError>
    where
        R: for<'r> FromRow<'r, DB::Row> + Send + Unpin,
    {
        let (mut own, mut pooled) = (slot.as_mut().and_then(|slot| slot.take()), None);
        let connection = match &mut own {
            Some(connection) => connection,
            None => match self.pool.acquire().await.map_err(classify::<DB>)? {
                connection if slot.is_some() => own.insert(connection.detach()),
                connection => &mut **pooled.insert(connection),
            },
        };
        let fetch = async {
            let mut session = Session::<DB>::on(connection, self.uncached).await?;
            let rows = statement.fetch_all(session.connection()).await?;
            session.end().await.map(|()| rows)
        };
        let rows = bounded(fetch).await;
        match (&rows, slot, &mut pooled) {
            (Ok(_), Some(mut slot), _) => *slot = own,
            (Err(_), _, Some(pooled)) => pooled.close_on_drop(),
            _ => {}
        }
        rows.map_err(classify::<DB>)
    }
}
