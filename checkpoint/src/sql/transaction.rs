//! Steps whose own SQL commits with their record.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::{Database, Transaction};
use throughline_core::storage::{Append, Commit, StoreError};
use throughline_core::{Ctx, Result};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::SqlStore;
use super::dialect::{Dialect, Locks, classify};

/// The open transaction of a [`SqlStore::step`]. Pass `&mut *tx` to sqlx.
pub struct Tx<DB: Database>(OwnedMutexGuard<Transaction<'static, DB>>);

impl<DB: Database> Deref for Tx<DB> {
    type Target = DB::Connection;

    fn deref(&self) -> &DB::Connection {
        &self.0
    }
}

impl<DB: Database> DerefMut for Tx<DB> {
    fn deref_mut(&mut self) -> &mut DB::Connection {
        &mut self.0
    }
}

impl<DB: Dialect> SqlStore<DB> {
    /// A step whose statements take effect exactly once: they commit in one transaction with the step's record.
    ///
    /// The thread must be in this store. An error rolls the statements back, as does a lost lease. Keep the work short
    /// and to SQL: the run's other commits wait for it, and on SQLite so does every other writer. It runs on a
    /// task of its own, so it owns what it uses.
    ///
    /// ```
    /// # use throughline::prelude::*;
    /// # use throughline::checkpoint::Sqlite;
    /// # #[derive(State, Clone, Default, serde::Serialize, serde::Deserialize)]
    /// # struct Order { cents: i64 }
    /// async fn book(order: Arc<Order>, ctx: Ctx, store: Arc<Sqlite>) -> Result<()> {
    ///     store.step(&ctx, "book", async move |mut tx| {
    ///         sqlx::query("INSERT INTO ledger (cents) VALUES ($1)").bind(order.cents).execute(&mut *tx).await?;
    ///         Ok(())
    ///     })
    ///     .await
    /// }
    /// # fn graph(store: Sqlite) -> StateGraph<Order, Sqlite> { StateGraph::new("orders").with_deps(store).add_node("book", book) }
    /// ```
    pub async fn step<T, F>(&self, ctx: &Ctx, key: &str, work: impl FnOnce(Tx<DB>) -> F + Send + 'static) -> Result<T>
    where
        T: Serialize + DeserializeOwned + Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let writer = self.writer.clone();
        let in_transaction = async move {
            let transaction = Arc::new(Mutex::new(DB::begin_step(&writer.pool).await?));
            let value = work(Tx(transaction.clone().lock_owned().await)).await?;
            let mut transaction = Arc::into_inner(transaction).ok_or("a `Tx` has outlived its step")?.into_inner();
            let commit =
                async move |append: Append| match DB::write(&mut transaction, &writer.tables, &[append], Locks::Await)
                    .await
                    .map_err(classify::<DB>)?[..]
                {
                    [true] => transaction.commit().await.map_err(classify::<DB>),
                    _ => Err(StoreError::Refused),
                };
            let commit: Commit = Box::new(|append| Box::pin(commit(append)));
            Ok((value, commit))
        };
        ctx.step_in_transaction(key, in_transaction).await
    }
}
