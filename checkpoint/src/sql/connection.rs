//! Connections that a store keeps for itself, and how one statement uses one.

use parking_lot::Mutex;
use sqlx::{Connection, Transaction};

use super::dialect::Dialect;

/// A connection is out of its slot while in use, so one that fails or is abandoned mid-statement is not used again.
pub(super) struct Slot<DB: Dialect>(Mutex<Option<DB::Connection>>);

impl<DB: Dialect> Slot<DB> {
    pub(super) fn new(connection: Option<DB::Connection>) -> Self {
        Self(Mutex::new(connection))
    }

    pub(super) async fn take_or<F>(&self, connect: impl FnOnce() -> F) -> sqlx::Result<DB::Connection>
    where
        F: Future<Output = sqlx::Result<DB::Connection>>,
    {
        let idle = self.0.lock().take();
        match idle {
            Some(connection) => Ok(connection),
            None => connect().await,
        }
    }

    pub(super) fn put_back(&self, connection: DB::Connection) {
        *self.0.lock() = Some(connection);
    }

    pub(super) async fn close(&self) {
        let idle = self.0.lock().take();
        if let Some(connection) = idle {
            // All that was acknowledged is on disk already.
            _ = connection.close().await;
        }
    }
}

/// The span of one statement on a connection.
pub(super) enum Session<'c, DB: Dialect> {
    Bare(&'c mut DB::Connection),
    Wrapped(Transaction<'c, DB>),
}

impl<'c, DB: Dialect> Session<'c, DB> {
    pub(super) async fn on(connection: &'c mut DB::Connection, uncached: bool) -> sqlx::Result<Self> {
        if uncached { connection.begin().await.map(Self::Wrapped) } else { Ok(Self::Bare(connection)) }
    }

    pub(super) fn connection(&mut self) -> &mut DB::Connection {
        match self {
            Self::Bare(connection) => connection,
            Self::Wrapped(transaction) => transaction,
        }
    }

    pub(super) async fn end(self) -> sqlx::Result<()> {
        if let Self::Wrapped(transaction) = self { transaction.commit().await } else { Ok(()) }
    }
}
