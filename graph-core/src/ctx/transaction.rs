//! Steps whose effect and record commit together.

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Ctx;
use super::step::{misfit, replayed, unstorable};
use crate::Result;
use crate::error::error;
use crate::json::Json;
use crate::log::{Memo, Record};
use crate::storage::{Append, StoreError};

/// Applies an append inside a transaction that is open, and commits both.
pub type Commit = Box<dyn FnOnce(Append) -> BoxFuture<'static, Result<(), StoreError>> + Send>;

tokio::task_local! {
    pub(super) static IN_TRANSACTION: ();
}

impl Ctx {
    /// For checkpointers: a [`step`](Self::step) whose work opens a transaction on the thread's own database and
    /// returns the means to commit it with the step's record. Users call `step` on their SQL store.
    ///
    /// The run's other commits wait meanwhile. If the commit fails, the run stops as if it had crashed.
    pub async fn step_in_transaction<T: Serialize + DeserializeOwned + Send + 'static>(
        &self,
        key: &str,
        work: impl Future<Output = Result<(T, Commit)>> + Send + 'static,
    ) -> Result<T> {
        self.refuse_if_placed("make a SQL step")?;
        let (scope, path) = (self.scope.clone(), self.take_key(key)?);
        match scope.memo(&path)? {
            Some(Memo::Result(value)) => return replayed(key, &value),
            Some(_) => return Err(misfit(key).into()),
            None if self.thread().is_none() => return Err(error!(NoCheckpointer, "step `{key}` needs a thread").into()),
            None => {}
        }
        let (_running, key) = (self.scope.run(&path), key.to_owned());
        // On a task of its own, since it holds locks that the node's other futures may be waiting for.
        let transact = async move {
            // Taken before the transaction starts: on SQLite, its lock would block an append that it then waited for.
            let turn = scope.place.run.journal.reserve().await?;
            let (value, commit) = IN_TRANSACTION.scope((), work).await?;
            let (json, value) = Json::round_trip(&value).map_err(|cause| unstorable(&key, cause))?;
            scope.write(Record::Result { path, value: json })?;
            turn.commit(commit).await?;
            Ok(value)
        };
        self.scope.place.spawn(transact).await?
    }
}
