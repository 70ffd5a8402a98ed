//! Setting a server up, and running it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::http::request::Parts;
use axum::middleware::from_fn_with_state;
use throughline_core::{Graph, Result, Shape, State, Storage, Worker, WorkerHandle};
use tokio::net::{TcpListener, ToSocketAddrs};

use crate::app::Shared;
use crate::guard::{self, Guard};
use crate::{ApiError, App, Caller, inspector};

/// Serves graphs, and whatever else is in their storage, over HTTP.
#[must_use = "call `serve` or `start`"]
pub struct Server {
    storage: Storage,
    shapes: BTreeMap<String, Shape>,
    worker: Worker,
    guard: Guard,
}

impl Server {
    /// A server with no graphs yet. As it is, it shows the threads in `storage` and records decisions on them.
    pub fn new(storage: impl Into<Storage>) -> Self {
        Self { storage: storage.into(), shapes: BTreeMap::new(), worker: Worker::new(), guard: Guard::default() }
    }

    /// Serves a graph under its name, with its threads in the server's storage.
    pub fn graph<S: State>(mut self, graph: &Graph<S>) -> Self {
        let graph = graph.clone().with_checkpointer(self.storage.clone());
        self.shapes.insert(graph.shape().name.to_string(), graph.shape().clone());
        Self { worker: self.worker.graph(&graph), ..self }
    }

    /// Admits requests that carry this key, as `x-api-key` or as a bearer token. Call it again for a second key.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.guard.keys.push(key.into());
        self
    }

    /// Asks `hook` who sent each request that has none of the API keys.
    pub fn auth<F>(mut self, hook: impl Fn(Parts) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Caller, ApiError>> + Send + 'static,
    {
        self.guard.hook = Some(Box::new(move |request| Box::pin(hook(request))));
        self
    }

    /// Answers to this `Host`, such as `agents.example.com`, as well as to loopback.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.guard.hosts.push(host.into());
        self
    }

    /// Lets pages from this `Origin`, such as `https://app.example.com`, call the server.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.guard.origins.push(origin.into());
        self
    }

    /// Starts the background work, for an application that mounts the [router](Service::router) itself.
    pub async fn start(self) -> Result<Service> {
        let app = App(Arc::new(Shared { storage: self.storage, shapes: self.shapes }));
        let guard = Arc::new(self.guard);
        let router = inspector::routes()
            .layer(from_fn_with_state(guard.clone(), guard::authenticate))
            .merge(inspector::assets())
            .layer(guard::cors())
            .layer(from_fn_with_state(guard, guard::check_site));
        Ok(Service { router: router.with_state(app), worker: self.worker.start().await? })
    }

    /// Listens on `address` until Ctrl-C. Any address but loopback needs an API key or an auth hook.
    pub async fn serve(self, address: impl ToSocketAddrs) -> Result<()> {
        self.serve_on(TcpListener::bind(address).await?, async { _ = tokio::signal::ctrl_c().await }).await
    }

    /// Like [`serve`](Self::serve), on a listener that is bound already, until `stop` completes.
    pub async fn serve_on(self, listener: TcpListener, stop: impl Future<Output = ()> + Send + 'static) -> Result<()> {
        let address = listener.local_addr()?;
        if !address.ip().is_loopback() && !self.guard.authenticates() {
            return Err(format!("{address} is not loopback, so the server needs an `api_key` or `auth`").into());
        }
        let service = self.start().await?;
        let routes = service.router().into_make_service_with_connect_info::<SocketAddr>();
        axum::serve(listener, routes).with_graceful_shutdown(stop).await?;
        service.shutdown().await;
        Ok(())
    }
}

/// A server at work. Dropping it stops the background work without waiting.
#[must_use = "background work stops when this is dropped"]
pub struct Service {
    router: Router,
    worker: WorkerHandle,
}

impl Service {
    /// All the routes, to serve or to nest in an application's own router.
    pub fn router(&self) -> Router {
        self.router.clone()
    }

    /// Takes no more work, and returns once each run has finished its step. Those runs go on at the next start.
    pub async fn shutdown(self) {
        self.worker.shutdown().await;
    }
}
