//! Setting a server up, and running it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::http::request::Parts;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Extension, Router};
use futures_util::FutureExt;
use throughline_core::fleet::Fleet;
use throughline_core::{Graph, Result, State, Storage, Worker};
use throughline_nodes::Store;
use tokio::net::{TcpListener, ToSocketAddrs};
use tokio::sync::watch;

use crate::app::Shared;
use crate::guard::{self, Guard};
use crate::served::Served;
use crate::stream::Feeds;
use crate::{ApiError, App, Caller, api, inspector, metrics};

const BODY_BYTES: usize = 16 << 20;
const CACHE_BYTES: usize = 128 << 20;
const CONCURRENCY: usize = 2_048;
/// How long a shutdown waits for steps to finish and for clients to go. A run that is left is recovered later.
const GRACE: Duration = Duration::from_secs(25);

/// Serves graphs, and whatever else is in their storage, over HTTP.
///
/// ```no_run
/// # use throughline_core::{Graph, Result, State, Storage};
/// # use throughline_server::Server;
/// # async fn example<S: State>(storage: Storage, graph: Graph<S>) -> Result<()> {
/// Server::new(storage).graph(&graph).serve("127.0.0.1:2024").await
/// # }
/// ```
#[must_use = "call `serve` or `start`"]
pub struct Server {
    storage: Storage,
    graphs: Vec<Arc<dyn Served>>,
    store: Store,
    ignored: Vec<String>,
    worker: Worker,
    guard: Guard,
}

impl Server {
    /// A server with no graphs yet. As it is, it shows the threads in `storage` and records decisions on them.
    pub fn new(storage: impl Into<Storage>) -> Self {
        let (storage, (graphs, ignored, guard)) = (storage.into().with_cache(CACHE_BYTES), Default::default());
        let (store, worker) = (Store::new(storage.clone()), Worker::new().concurrency(CONCURRENCY));
        Self { storage, graphs, store, ignored, worker, guard }
    }

    /// Serves a graph under its name, with its threads in the server's storage.
    pub fn graph<S: State>(mut self, graph: &Graph<S>) -> Self {
        let graph = graph.clone().with_checkpointer(self.storage.clone());
        self.graphs.push(Arc::new(graph.clone()));
        Self { worker: self.worker.graph(&graph), ..self }
    }

    /// Serves this memory, such as one with an embedder, in place of a plain one in the server's storage.
    pub fn store(self, store: Store) -> Self {
        Self { store, ..self }
    }

    /// Executes at most this many runs at once. The default is 2,048. Others are accepted, and wait on disk.
    pub fn concurrency(self, runs: usize) -> Self {
        Self { worker: self.worker.concurrency(runs), ..self }
    }

    /// Hands every run to `fleet`, such as Temporal, in which this server is one worker.
    pub fn fleet(self, fleet: impl Fleet) -> Self {
        Self { worker: self.worker.fleet(fleet), ..self }
    }

    /// Lets runs carry this key in their `config`, `configurable` or `context`, though it has no effect here.
    pub fn ignore_config(mut self, key: impl Into<String>) -> Self {
        self.ignored.push(key.into());
        self
    }

    /// Admits requests that carry this key, as `x-api-key` or as a bearer token. Call it again for a second key.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.guard.keys.push(key.into());
        self
    }

    /// Asks `hook` who sent each request that has none of the API keys.
    pub fn auth<F>(mut self, hook: impl FnOnce(Parts) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Caller, ApiError>> + Send + 'static,
    {
        self.guard.hook = Some(Box::new(move |request| Box::pin(hook.clone()(request))));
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
        let Self { storage, graphs: listed, store, ignored, worker, guard } = self;
        if guard.keys.iter().any(|key| key.trim().is_empty()) {
            return Err("an API key cannot be blank".into());
        }
        let mut graphs = BTreeMap::new();
        for graph in listed {
            if let Some(twin) = graphs.insert(graph.shape().name.to_string(), graph) {
                return Err(format!("two graphs are named `{}`", twin.shape().name).into());
            }
        }
        let (feeds, guard, (close, closing)) = (Arc::<Feeds>::default(), Arc::new(guard), watch::channel(false));
        let (worker, metrics) = (worker.observe(feeds.clone()).start().await?, Default::default());
        let app = App(Arc::new(Shared { storage, graphs, store, worker, feeds, metrics, ignored, closing }));
        app.start_upkeep();
        let router = api::routes()
            .merge(inspector::routes())
            .method_not_allowed_fallback(api::no_such_method)
            .route_layer(from_fn_with_state(guard.clone(), guard::authenticate))
            .merge(inspector::assets())
            .route("/ok", get(api::health))
            .layer(DefaultBodyLimit::max(BODY_BYTES))
            .layer(from_fn_with_state(app.clone(), metrics::measure))
            .with_state(app.clone());
        Ok(Service { router, guard, work: Arc::new(Work { app, close }) })
    }

    /// Listens on `address` until Ctrl-C or SIGTERM. Any address but loopback needs an API key or an auth hook.
    pub async fn serve(self, address: impl ToSocketAddrs) -> Result<()> {
        let addresses: Vec<_> = tokio::net::lookup_host(address).await?.collect();
        addresses.iter().try_for_each(|address| self.check_address(*address))?;
        self.serve_on(TcpListener::bind(&addresses[..]).await?, told_to_stop()).await
    }

    fn check_address(&self, address: SocketAddr) -> Result<()> {
        if address.ip().is_loopback() || self.guard.authenticates() {
            return Ok(());
        }
        Err(format!("{address} is not loopback, so the server needs an `api_key` or `auth`").into())
    }

    /// Like [`serve`](Self::serve), on a listener that is bound already, until `stop` completes.
    pub async fn serve_on(self, listener: TcpListener, stop: impl Future<Output = ()> + Send + 'static) -> Result<()> {
        self.check_address(listener.local_addr()?)?;
        let service = self.start().await?;
        let routes = service.guarded(service.router.clone().fallback(api::no_such_route));
        // A stream's events are small, and must not wait for one another.
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let stop = stop.shared();
        let serving = axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>());
        let stopped = async {
            tokio::join!(serving.with_graceful_shutdown(stop.clone()), stop.clone().then(|()| service.shutdown()))
        };
        tokio::select! {
            (served, ()) = stopped => served?,
            () = stop.clone().then(|()| tokio::time::sleep(GRACE)) => tracing::warn!("the server stopped with work under way"),
        }
        Ok(())
    }
}

/// Completes at Ctrl-C, or at the SIGTERM with which a process manager asks a server to stop.
pub fn told_to_stop() -> impl Future<Output = ()> + Send + 'static {
    #[cfg(unix)]
    let terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate());
    async {
        #[cfg(unix)]
        if let Ok(mut terminate) = terminate {
            return tokio::select! { _ = terminate.recv() => (), _ = tokio::signal::ctrl_c() => () };
        }
        _ = tokio::signal::ctrl_c().await;
    }
}

/// A server at work. Dropping it and all its routers stops the background work without waiting.
#[must_use = "background work stops when this is dropped"]
pub struct Service {
    router: Router,
    guard: Arc<Guard>,
    work: Arc<Work>,
}

struct Work {
    app: App,
    close: watch::Sender<bool>,
}

impl Drop for Work {
    fn drop(&mut self) {
        drop(self.app.worker.stop());
    }
}

impl Service {
    /// All the routes, to serve or to nest in an application's own router.
    pub fn router<S>(&self) -> Router<S> {
        // The routes keep the work alive, or they would accept runs that nothing executes.
        self.guarded(self.router.clone()).layer(Extension(self.work.clone())).with_state(())
    }

    fn guarded(&self, router: Router) -> Router {
        router.layer(guard::cors()).layer(from_fn_with_state(self.guard.clone(), guard::check_site))
    }

    /// Takes no more work, and returns once each run has finished its step. Those runs go on in another server
    /// or at the next start. Open streams are then cut, so that their clients reconnect.
    pub async fn shutdown(self) {
        self.work.app.worker.stop().await;
        self.work.close.send_replace(true);
    }
}
