//! Single statements, on a connection that is kept at hand or else through the pool.

use sqlx::query::QueryAs;
use sqlx::{Connection, Executor, FromRow, IntoArguments, Pool};
use throughline_core::storage::StoreError;
use tokio::sync::Mutex;

use super::dialect::{Dialect, bounded, classify};
use super::writer::Session;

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

    pub(super) fn is_idle(&self) -> bool {
        self.at_hand.try_lock().is_ok()
    }

    pub(super) async fn close(&self) {
        if let Some(connection) = self.at_hand.try_lock().ok().and_then(|mut slot| slot.take()) {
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
        let (mut slot, mut pooled) = (self.at_hand.try_lock().ok(), None);
        let mut own = slot.as_mut().and_then(|slot| slot.take());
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
