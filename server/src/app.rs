//! What every route shares.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use throughline_core::{Decision, Shape, Storage, StoredThread, ThreadState};

use crate::{ApiError, Caller};

/// The state of the router. Clones share it.
#[derive(Clone)]
pub(crate) struct App(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) storage: Storage,
    pub(crate) shapes: BTreeMap<String, Shape>,
}

impl std::ops::Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl App {
    /// The names of the graphs that this server runs.
    pub(crate) fn graph_names(&self) -> impl Iterator<Item = &str> {
        self.shapes.keys().map(String::as_str)
    }

    /// The shape of a graph that this server runs.
    pub(crate) fn shape(&self, graph: &str) -> Option<&Shape> {
        self.shapes.get(graph)
    }

    /// A thread of the engine's and how it stands, if it is the caller's to see.
    pub(crate) async fn inspect(
        &self,
        caller: &Caller,
        id: &str,
    ) -> Result<(StoredThread, ThreadState<Value>), ApiError> {
        let thread = self.storage.thread(id.to_owned());
        let state = thread.inspect().await?;
        caller.may_see(&state.metadata).then_some((thread, state)).ok_or_else(|| ApiError::not_found("thread", id))
    }

    /// Records a decision in the caller's name. A worker that has the thread's graph, here or elsewhere, runs on.
    pub(crate) async fn decide(&self, caller: &Caller, id: &str, decision: Decision) -> Result<(), ApiError> {
        let (thread, _) = self.inspect(caller, id).await?;
        Ok(thread.decide(decision.by(caller.name())).await?)
    }
}
