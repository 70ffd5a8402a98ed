//! What every route shares.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use throughline_core::{Shape, Storage, StoredThread, ThreadState, WorkerHandle};
use throughline_nodes::Store;
use tokio::sync::watch;

use crate::metrics::Metrics;
use crate::served::Served;
use crate::stream::Feeds;
use crate::{ApiError, Caller};

/// The state of the router. Clones share it.
#[derive(Clone)]
pub(crate) struct App(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) storage: Storage,
    pub(crate) graphs: BTreeMap<String, Arc<dyn Served>>,
    pub(crate) store: Store,
    pub(crate) worker: WorkerHandle,
    pub(crate) feeds: Arc<Feeds>,
    pub(crate) metrics: Metrics,
    /// Keys of a run's `config` or `context` that are let through to no effect.
    pub(crate) ignored: Vec<String>,
    pub(crate) closing: watch::Receiver<bool>,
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
        self.graphs.keys().map(String::as_str)
    }

    /// The shape of a graph that this server runs.
    pub(crate) fn shape(&self, graph: &str) -> Option<&Shape> {
        self.graphs.get(graph).map(|graph| graph.shape())
    }

    pub(crate) fn graph(&self, name: &str) -> Result<&Arc<dyn Served>, ApiError> {
        self.graphs.get(name).ok_or_else(|| ApiError::not_found("graph on this server named", name))
    }

    /// Every wait of the server's is one of these, so that a shutdown ends it.
    pub(crate) async fn sleep(&self, time: Duration) -> Result<(), ApiError> {
        match tokio::time::timeout(time, self.closing.clone().wait_for(|closing| *closing)).await {
            Ok(_) => Err(closing()),
            Err(_) => Ok(()),
        }
    }

    pub(crate) fn check_open(&self) -> Result<(), ApiError> {
        if *self.closing.borrow() || self.closing.has_changed().is_err() { Err(closing()) } else { Ok(()) }
    }

    /// A thread of the engine's and how it stands, if it is the caller's to see.
    pub(crate) async fn inspect(&self, caller: &Caller, id: &str) -> Result<(StoredThread, ThreadState<()>), ApiError> {
        let thread = self.storage.thread(id);
        let state = thread.survey().await?.state;
        caller.may_see(&state.metadata).then_some((thread, state)).ok_or_else(|| ApiError::not_found("thread", id))
    }
}

fn closing() -> ApiError {
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the server is shutting down")
}
